/* workload/dnn: inference or data-parallel training of a neural network on every rank.
 *
 * A training iteration is the forward pass of every layer, the input and weight gradients from the
 * last layer to the first, an all-reduce of the gradients, and an update of one addition per
 * parameter. With gradient bucketing, each all-reduce starts when its bucket is full, and overlaps
 * the remaining backward passes. Not modeled: activation functions, normalization, pooling, biases
 * and data loading. */
#include "layers.h"
#include <desim/operator.h>
#include <desim/tasks.h>
#include <glib.h>
#include <inttypes.h>
#include <math.h>

enum mode { INFERENCE, TRAINING };
enum rounding { ROUND_UP, ROUND_DOWN };
enum stream { COMPUTE_STREAM, COMMUNICATION_STREAM };
enum category { FORWARD, BACKWARD, UPDATE, ALLREDUCE };

constexpr int OPERAND_BYTES = 2; /* the element size in the ds_operator form of a pass */

struct dnn {
    const char *layers;
    enum mode mode;
    enum rounding round;
    uint32_t samples, iterations;
    uint64_t gradient, bucket, dataset;
    ds_runtime runtime;

    layer_list layer_list;
    ds_counts live_ranks;
    ds_task_graph *graph;
    ds_program *program;
    uint32_t last_allreduce; /* a task id */

    uint32_t ranks, layer_count, buckets;
    uint64_t parameters;
    double forward_macs, samples_per_second;
    ds_time iteration_ps, epoch_ps, compute_ps, exposed_communication_ps;
    ds_time forward_ps, backward_ps, update_ps, allreduce_ps;
};

/* The work of a task in both forms of ds_work, so that any accelerator can model it. */
struct task_work {
    ds_work work;
    ds_layer_pass pass; /* zero for the update */
    ds_operator op;
};

static uint32_t add_compute_task(ds_context *ctx, struct dnn *dnn, enum category category,
                                 const char *name, ds_operator op, ds_layer_pass pass)
{
    struct task_work *copy = DS_NEW(ctx, struct task_work, 1);
    ds_work work = {
        .layer = pass.layer ? &copy->pass : nullptr, .operators = &copy->op, .operator_count = 1};

    *copy = (struct task_work){work, pass, op};
    return ds_task_add(dnn->graph, dnn->program,
                       (ds_task){.kind = DS_TASK_COMPUTE,
                                 .stream = COMPUTE_STREAM,
                                 .category = category,
                                 .name = name,
                                 .work = &copy->work});
}

static uint32_t add_pass(ds_context *ctx, struct dnn *dnn, const ds_layer *layer, ds_pass_kind pass)
{
    ds_product product = ds_pass_product(layer, pass);
    double input_elements = (double)layer->y.input * layer->x.input * layer->channels;
    double output_elements = (double)ds_pass_product(layer, DS_PASS_FORWARD).m * layer->filters;
    bool reduces_over_samples = pass == DS_PASS_WEIGHT_GRADIENT;
    ds_operator op = {
        .name = layer->name,
        .kind = DS_OPERATOR_MATRIX,
        .flops = 2.0 * dnn->samples * (double)ds_layer_macs(layer),
        .bytes = OPERAND_BYTES * (dnn->samples * (input_elements + output_elements) +
                                  (double)ds_layer_parameters(layer)),
        .m = (double)product.m * (reduces_over_samples ? 1 : dnn->samples),
        .k = (double)product.k * (reduces_over_samples ? dnn->samples : 1),
        .n = (double)product.n,
        .kernels = 1,
    };

    return add_compute_task(ctx, dnn, pass == DS_PASS_FORWARD ? FORWARD : BACKWARD,
                            ds_printf(ctx, "%s %s", layer->name, ds_pass_name(pass)), op,
                            (ds_layer_pass){.layer = layer, .pass = pass, .samples = dnn->samples});
}

static void add_allreduce(struct dnn *dnn, uint64_t bytes, uint32_t gradient_task)
{
    dnn->last_allreduce = ds_task_add(dnn->graph, dnn->program,
                                      (ds_task){.kind = DS_TASK_COLLECTIVE,
                                                .stream = COMMUNICATION_STREAM,
                                                .category = ALLREDUCE,
                                                .name = "gradients",
                                                .op = DS_ALLREDUCE,
                                                .bytes = bytes,
                                                .element_bytes = (uint32_t)dnn->gradient});
    ds_task_after(dnn->graph, dnn->program, dnn->last_allreduce, gradient_task);
    dnn->buckets++;
}

/* The update reads each weight and its gradient, and writes the weight. */
static void add_update(ds_context *ctx, struct dnn *dnn)
{
    ds_operator op = {.name = "update",
                      .kind = DS_OPERATOR_VECTOR,
                      .flops = (double)dnn->parameters,
                      .bytes = 3 * (double)(dnn->parameters * dnn->gradient),
                      .kernels = 1};
    uint32_t task = add_compute_task(ctx, dnn, UPDATE, op.name, op, (ds_layer_pass){});

    ds_task_after(dnn->graph, dnn->program, task, dnn->last_allreduce);
}

/* A bucket never splits a layer, so it may exceed dnn->bucket bytes. */
static void add_backward_passes(ds_context *ctx, struct dnn *dnn)
{
    uint64_t pending_bytes = 0;

    for (size_t i = dnn->layer_list.count; i-- > 0;) {
        const ds_layer *layer = &dnn->layer_list.items[i];

        add_pass(ctx, dnn, layer, DS_PASS_INPUT_GRADIENT);
        uint32_t gradient_task = add_pass(ctx, dnn, layer, DS_PASS_WEIGHT_GRADIENT);
        pending_bytes += ds_layer_parameters(layer) * dnn->gradient;
        if (i == 0 || (dnn->bucket && pending_bytes >= dnn->bucket)) {
            add_allreduce(dnn, pending_bytes, gradient_task);
            pending_bytes = 0;
        }
    }
}

static bool is_yaml_path(const char *path)
{
    g_autofree char *lowercase = g_ascii_strdown(path, -1);

    return g_str_has_suffix(lowercase, ".yaml") || g_str_has_suffix(lowercase, ".yml") ||
           g_str_has_suffix(lowercase, ".json");
}

static bool read_layers(ds_context *ctx, struct dnn *dnn)
{
    if (is_yaml_path(dnn->layers)) {
        ds_report_effect(ctx, "round", false, "the layers of a YAML file state their padding");
        if (!read_yaml_layers(ctx, dnn->layers, &dnn->layer_list)) {
            return false;
        }
    } else if (!read_table_layers(ctx, dnn->layers, dnn->round == ROUND_UP, &dnn->layer_list)) {
        return false;
    }
    if (dnn->layer_list.count == 0) {
        return ds_refuse(ctx, "layers", "%s holds no layer", dnn->layers);
    }
    dnn->layer_count = (uint32_t)dnn->layer_list.count;
    for (size_t i = 0; i < dnn->layer_list.count; i++) {
        dnn->forward_macs += (double)ds_layer_macs(&dnn->layer_list.items[i]);
        dnn->parameters += ds_layer_parameters(&dnn->layer_list.items[i]);
        if (dnn->parameters > DS_SIZE_MAX / dnn->gradient) {
            return ds_refuse(ctx, "layers", "the parameters take more than 2^60 bytes");
        }
    }
    return true;
}

/* A rank that the algorithm excludes from the all-reduce does not train. */
static uint32_t count_training_ranks(const struct dnn *dnn)
{
    const ds_task *allreduce = &dnn->program->tasks.items[dnn->last_allreduce];
    const ds_schedule *schedule =
        dnn->runtime.calls->schedule(dnn->runtime.state, dnn->live_ranks.items[0], allreduce);

    return (uint32_t)(dnn->live_ranks.count - (schedule ? schedule->excluded.count : 0));
}

static bool dnn_setup(ds_context *ctx, void *state)
{
    struct dnn *dnn = state;
    const ds_fabric *fabric = &dnn->runtime.calls->network(dnn->runtime.state)->fabric;

    if (!read_layers(ctx, dnn)) {
        return false;
    }
    ds_report_effect(ctx, "gradient bucket", dnn->mode == TRAINING, "inference has no gradients");
    dnn->live_ranks = ds_live_ranks(ctx, fabric);
    dnn->graph = ds_task_graph_new(ctx, fabric->ranks);
    dnn->program = ds_program_new(dnn->graph);
    dnn->program->iterations = dnn->iterations;
    for (size_t i = 0; i < dnn->live_ranks.count; i++) {
        dnn->graph->programs[dnn->live_ranks.items[i]] = dnn->program;
    }
    for (size_t i = 0; i < dnn->layer_list.count; i++) {
        add_pass(ctx, dnn, &dnn->layer_list.items[i], DS_PASS_FORWARD);
    }
    if (dnn->mode == TRAINING) {
        add_backward_passes(ctx, dnn);
        add_update(ctx, dnn);
    }
    if (!dnn->runtime.calls->load(dnn->runtime.ctx, dnn->runtime.state, dnn->graph)) {
        return false;
    }
    dnn->ranks =
        dnn->mode == TRAINING ? count_training_ranks(dnn) : (uint32_t)dnn->live_ranks.count;
    return true;
}

static bool dnn_check(ds_context *, void *state, ds_value *report)
{
    const struct dnn *dnn = state;
    ds_value *rows = ds_put(report, "layers", ds_new_list());

    for (size_t i = 0; i < dnn->layer_list.count; i++) {
        const ds_layer *layer = &dnn->layer_list.items[i];
        ds_value *row = ds_append(rows, ds_new_map());

        ds_put_text(row, "name", layer->name);
        ds_put(row, "input",
               ds_new_text("%ux%ux%u", layer->y.input, layer->x.input, layer->channels));
        ds_put(row, "output",
               ds_new_text("%" PRIu64 "x%" PRIu64 "x%u", ds_slide_outputs(&layer->y),
                           ds_slide_outputs(&layer->x), layer->filters));
        ds_put(row, "parameters", ds_new_integer((int64_t)ds_layer_parameters(layer)));
        ds_put(row, "macs", ds_new_integer((int64_t)ds_layer_macs(layer)));
    }
    return true;
}

static bool dnn_finish(ds_context *ctx, void *state)
{
    struct dnn *dnn = state;
    const ds_rank_account *last_rank =
        ds_account_of(dnn->runtime, ds_last_rank(dnn->runtime, dnn->graph->ranks));
    uint64_t global_batch = (uint64_t)dnn->ranks * dnn->samples;

    dnn->iteration_ps = last_rank->end / dnn->iterations;
    dnn->compute_ps = last_rank->compute / dnn->iterations;
    dnn->exposed_communication_ps = last_rank->exposed / dnn->iterations;
    dnn->forward_ps = last_rank->category[FORWARD] / dnn->iterations;
    dnn->backward_ps = last_rank->category[BACKWARD] / dnn->iterations;
    dnn->update_ps = last_rank->category[UPDATE] / dnn->iterations;
    dnn->allreduce_ps = last_rank->category[ALLREDUCE] / dnn->iterations;
    dnn->samples_per_second =
        dnn->iteration_ps ? (double)global_batch * DS_SECOND / (double)dnn->iteration_ps : NAN;
    if (dnn->mode == INFERENCE) {
        dnn->exposed_communication_ps = dnn->backward_ps = dnn->update_ps = dnn->allreduce_ps =
            DS_NEVER;
        dnn->buckets = DS_NONE;
    }
    uint64_t iteration_count = ds_ceil_div(dnn->dataset, global_batch);
    if ((double)iteration_count * (double)dnn->iteration_ps > (double)DS_TIME_MAX) {
        return ds_refuse(ctx, "dataset", "an epoch would take longer than the limit of 53 days");
    }
    dnn->epoch_ps = iteration_count ? iteration_count * dnn->iteration_ps : DS_NEVER;
    return true;
}

static const ds_field fields[] = {
    DS_INPUT_PATH(struct dnn, layers, DS_REQUIRED,
                  "A table such as a SCALE-Sim topology file, or a .yaml file such as "
                  "networks/resnet50.yaml"),
    DS_CHOICE(struct dnn, mode, "inference|training", "inference", "Inference or training"),
    DS_COUNT(struct dnn, samples, "1", "Batch size of each rank", .min = 1),
    DS_COUNT(struct dnn, iterations, "1", "Iterations to simulate", .min = 1),
    DS_SIZE(struct dnn, gradient, "4B", "Size of one parameter's gradient", .min = 1, .max = 16),
    DS_SIZE(struct dnn, bucket, "0B",
            "Bytes of gradients per all-reduce; 0 is one all-reduce after the backward pass"),
    DS_CHOICE(struct dnn, round, "up|down", "up",
              "Output sizes in a table without padding: up as in SCALE-Sim, down as in the "
              "SuperMesh paper"),
    DS_INTEGER(struct dnn, dataset, DS_OPTIONAL, "Samples in an epoch, for epoch_ps"),
    DS_NEEDS_RUNTIME(struct dnn, runtime),
    DS_STAT(struct dnn, iteration_ps, "Mean time of an iteration, to the end of the last rank"),
    DS_STAT(struct dnn, compute_ps, "Compute time of that rank, including stalls"),
    DS_STAT(struct dnn, exposed_communication_ps, "Its all-reduce time outside compute"),
    DS_STAT(struct dnn, forward_ps, "Time of its forward passes"),
    DS_STAT(struct dnn, backward_ps, "Time of its gradient passes"),
    DS_STAT(struct dnn, update_ps, "Time of its parameter update"),
    DS_STAT(struct dnn, allreduce_ps, "Time of its all-reduces, overlapped or exposed"),
    DS_STAT(struct dnn, epoch_ps, "iteration_ps times ceil(dataset / global batch size)"),
    DS_STAT(struct dnn, samples_per_second, "Global batch size over iteration_ps"),
    DS_STAT(struct dnn, ranks, "Ranks that compute: all but those that the all-reduce excludes"),
    DS_STAT(struct dnn, layer_count, "Layers of the network"),
    DS_STAT(struct dnn, parameters, "Weights of the network"),
    DS_STAT(struct dnn, forward_macs, "Multiply-accumulates of one sample's forward passes"),
    DS_STAT(struct dnn, buckets, "All-reduces in an iteration"),
    DS_END,
};

DS_PLUGIN(workload, dnn, struct dnn,
          .summary = "Inference or data-parallel training of a network of layers", .fields = fields,
          .setup = dnn_setup, .check = dnn_check, .finish = dnn_finish);
