/* Computes the statistics of a step. Times are those of the stage with the most compute; bytes, of
 * the stage with the most memory. */
#include "plugins/training/model/data_parallel.h"
#include "plugins/training/model/memory_footprint.h"
#include "plugins/training/model/process_groups.h"
#include "transformer.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_LISTED_OPERATORS = 5;

#define STAT(name, help) DS_STAT(struct report, name, help)

const ds_field report_fields[] = {
    STAT(step_time_ms, "Time of the step"),
    STAT(tokens_per_second, "Tokens trained on, by all ranks"),
    STAT(verdict, "Whether the job fits the device's memory"),
    STAT(gpus, "Ranks of the job"),
    STAT(simulated_ranks, "Ranks that were simulated"),
    STAT(reported_stage, "The stage with the most compute, which the times below describe"),
    STAT(compute_ms, "Operators, and waiting for the host to issue them"),
    STAT(forward_ms, "Compute in forward passes"),
    STAT(backward_ms, "Compute in backward passes, including recomputation"),
    STAT(optimizer_ms, "Compute in the optimizer"),
    STAT(collective_total_ms, "The stage's communication without contention, summed"),
    STAT(collective_exposed_ms, "Communication that does not overlap with compute"),
    STAT(bubble_ms,
         "Pipeline stalls; with compute_ms and collective_exposed_ms it sums to the step"),
    STAT(parameters, "Parameters of the model"),
    STAT(model_flops_per_step, "FLOPs of the model, without recomputation"),
    STAT(peak_tflops, "The dense 16-bit peak of one GPU"),
    STAT(achieved_tflops, "Model TFLOP/s per GPU"),
    STAT(mfu, "Model FLOPs utilization: achieved_tflops / peak_tflops"),
    STAT(hfu, "Hardware FLOPs utilization, which includes recomputation"),
    STAT(energy_J, "All GPUs, at board power while they compute and idle power otherwise"),
    STAT(peak_memory_gb, "Tensors on one rank of the stage with the most memory, in 10^9 bytes"),
    STAT(param_bytes, "Weights on that rank"),
    STAT(grad_bytes, "Gradients on that rank"),
    STAT(optimizer_state_bytes, "Optimizer state on that rank"),
    STAT(activation_bytes, "Activations and working tensors on that rank, at their peak"),
    STAT(pp_stage_memory_gb, "Peak memory of each stage"),
    STAT(stage_memory, "Peak memory of each stage, by kind of tensor"),
    STAT(per_pp_rank_step_time_ms, "When each stage ends"),
    STAT(by_op_type_ms, "compute_ms and collective_exposed_ms, by kind of work"),
    STAT(traffic, "The stage's communication: counts, sizes, and times without contention"),
    STAT(bottlenecks, "The longest operators and collective, and the out-of-memory check"),
    DS_END,
};

void clear_report(struct report *report)
{
    for (const ds_field *field = report_fields; field->name; field++) {
        void *member = (char *)report + field->offset;

        if (field->type == DS_FIELD_REAL) {
            *(double *)member = NAN;
        } else if (field->type == DS_FIELD_INTEGER) {
            *(uint64_t *)member = DS_NEVER;
        } else if (field->type == DS_FIELD_COUNT) {
            *(uint32_t *)member = DS_NONE;
        }
    }
}

double compute_mfu(const struct transformer *workload, const struct job *job, double step_seconds)
{
    const ds_roofline *gpu = workload->data_sheet;

    return gpu ? count_model_flops(job) / (step_seconds * workload->gpu_count * gpu->peak) : NAN;
}

double get_usable_bytes(const struct transformer *workload)
{
    const ds_roofline *gpu = workload->data_sheet;

    return gpu && gpu->capacity > 0 ? USABLE_MEMORY_FRACTION * (double)gpu->capacity : INFINITY;
}

struct named_time {
    const char *name;
    double seconds;
};

typedef DS_ARRAY(struct named_time) named_times;

/* The work of one stage in a step. */
struct profile {
    ds_context *ctx;
    named_times operators, types;
    DS_ARRAY(struct traffic) traffic;
    double phase_seconds[PHASE_OPTIMIZER + 1];
};

static void add_named_time(ds_context *ctx, named_times *times, const char *name, double seconds)
{
    for (size_t i = 0; i < times->count; i++) {
        if (strcmp(times->items[i].name, name) == 0) {
            times->items[i].seconds += seconds;
            return;
        }
    }
    *DS_PUSH(ctx, times) = (struct named_time){name, seconds};
}

/* With a `name` of nullptr, the time is listed only by its `type`. */
static void record_time(struct profile *profile, const char *name, const char *type, double seconds)
{
    if (name) {
        add_named_time(profile->ctx, &profile->operators, name, seconds);
    }
    add_named_time(profile->ctx, &profile->types, type, seconds);
}

static void record_traffic(struct profile *profile, struct traffic traffic, uint64_t repeat_count)
{
    traffic.count *= repeat_count;
    for (size_t i = 0; i < profile->traffic.count; i++) {
        struct traffic *known = &profile->traffic.items[i];

        if (known->name == traffic.name && known->comm.op == traffic.comm.op &&
            known->comm.bytes == traffic.comm.bytes && known->seconds == traffic.seconds) {
            known->count += traffic.count;
            return;
        }
    }
    if (traffic.count > 0) {
        *DS_PUSH(profile->ctx, &profile->traffic) = traffic;
    }
}

static void record_traffic_list(struct profile *profile, const struct traffic_list *list,
                                uint64_t repeat_count)
{
    for (uint32_t i = 0; i < list->count; i++) {
        record_traffic(profile, list->items[i], repeat_count);
    }
}

static void record_block(struct profile *profile, const struct block_plan *block,
                         uint64_t repeat_count)
{
    for (enum segment_kind kind = 0; kind < SEGMENT_COUNT; kind++) {
        const struct segment *segment = &block->segments[kind];

        for (uint32_t i = 0; i < segment->operator_count; i++) {
            const ds_operator *op = &segment->operators[i];

            record_time(profile, op->name, get_operator_type(kind, op),
                        (double)repeat_count * segment->operator_seconds[i]);
        }
        record_traffic_list(profile, &segment->traffic, repeat_count);
    }
    record_time(profile, nullptr, "host", (double)repeat_count * block->host_wait);
    record_traffic_list(profile, &block->zero3_traffic, repeat_count);
}

static void record_chunk(struct profile *profile, const struct step_plan *plan, uint32_t chunk,
                         enum direction direction)
{
    struct block_counts blocks = count_chunk_blocks(plan->job, chunk);
    uint64_t pass_count = count_microbatches(&plan->job->config);
    uint32_t stage = chunk % plan->job->config.pp;
    struct traffic_list dp_traffic;

    for (enum block_kind kind = 0; kind < BLOCK_KIND_COUNT; kind++) {
        const struct block_plan *block = &plan->blocks[kind][direction];

        if (blocks.by_kind[kind] > 0) {
            record_block(profile, block, blocks.by_kind[kind] * pass_count);
        }
        profile->phase_seconds[direction] +=
            block->compute_seconds * blocks.by_kind[kind] * (double)pass_count;
    }
    if (has_input_transfer(&blocks, direction)) {
        record_traffic_list(profile, &plan->input_gather, pass_count);
    }
    if (has_input_transfer(&blocks, reverse_direction(direction))) { /* so it also sends */
        record_traffic(profile, get_pipeline_traffic(plan, stage, direction), pass_count);
    } else {
        record_traffic(profile, get_tied_embedding_traffic(plan), 1);
    }
    list_dp_traffic(plan, chunk, direction, &dp_traffic);
    record_traffic_list(profile, &dp_traffic, 1);
}

/* Replaces the estimates with the times that `rank` measured, including memory stalls. */
static void record_measured_times(struct profile *profile, const struct transformer *workload,
                                  uint32_t rank)
{
    const ds_time *times =
        &ds_account_of(workload->runtime, rank)->category[CATEGORY_FIRST_OPERATOR];

    profile->operators.count = profile->types.count = 0;
    memset(profile->phase_seconds, 0, sizeof profile->phase_seconds);
    for (size_t i = 0; i < workload->operator_categories.count; i++) {
        const struct operator_category *category = &workload->operator_categories.items[i];
        double seconds = (double)times[i] * 1e-12;

        record_time(profile, seconds > 0 ? category->name : nullptr, category->type, seconds);
        profile->phase_seconds[category->phase] += seconds;
    }
}

static ds_value *create_traffic_row(const struct traffic *traffic)
{
    const communication *comm = &traffic->comm;
    ds_value *row = ds_new_map();

    ds_put_text(row, "group", traffic->name);
    ds_put_text(row, "op", comm->is_point_to_point ? "send" : ds_op_name(comm->op));
    ds_put(row, "ranks", ds_new_integer(comm->is_point_to_point ? 2 : comm->group_size));
    ds_put(row, "count", ds_new_integer((int64_t)traffic->count));
    ds_put(row, "size_bytes", ds_new_integer((int64_t)comm->bytes));
    ds_put(row, "time_ms", ds_new_real(traffic->seconds * 1e3));
    return row;
}

static void report_traffic(struct report *report, const struct profile *profile)
{
    const struct traffic *longest = nullptr;

    report->traffic = ds_new_list();
    report->collective_total_ms = 0;
    for (size_t i = 0; i < profile->traffic.count; i++) {
        const struct traffic *traffic = &profile->traffic.items[i];

        ds_append(report->traffic, create_traffic_row(traffic));
        report->collective_total_ms += (double)traffic->count * traffic->seconds * 1e3;
        longest = !longest || traffic->seconds > longest->seconds ? traffic : longest;
    }
    ds_put(report->bottlenecks, "longest_collective",
           longest ? create_traffic_row(longest) : ds_new_null());
}

static int compare_times_descending(const void *left, const void *right)
{
    const struct named_time *a = left;
    const struct named_time *b = right;

    if (a->seconds == b->seconds) {
        return strcmp(a->name, b->name);
    }
    return a->seconds < b->seconds ? 1 : -1;
}

static void report_operators(struct report *report, struct profile *profile)
{
    named_times *operators = &profile->operators;
    named_times *types = &profile->types;
    ds_value *list = ds_put(report->bottlenecks, "top_ops_by_time", ds_new_list());

    qsort(operators->items, operators->count, sizeof(struct named_time), compare_times_descending);
    for (size_t i = 0; i < ds_min(MAX_LISTED_OPERATORS, operators->count); i++) {
        ds_value *pair = ds_append(list, ds_new_list());

        ds_append(pair, ds_new_text("%s", operators->items[i].name));
        ds_append(pair, ds_new_real(operators->items[i].seconds * 1e3));
    }
    record_time(profile, nullptr, "exposed_collective", report->collective_exposed_ms / 1e3);
    qsort(types->items, types->count, sizeof(struct named_time), compare_times_descending);
    report->by_op_type_ms = ds_new_map();
    for (size_t i = 0; i < types->count; i++) {
        ds_put(report->by_op_type_ms, types->items[i].name,
               ds_new_real(types->items[i].seconds * 1e3));
    }
    ds_put_text(report->bottlenecks, "dominant_op_type", ds_key(report->by_op_type_ms, 0));
}

static void scale_times(named_times *times, double factor)
{
    for (size_t i = 0; i < times->count; i++) {
        times->items[i].seconds *= factor;
    }
}

static void report_stage(struct transformer *workload, uint32_t stage)
{
    const struct training_config *config = &workload->job.config;
    const struct stage_time *time = &workload->stage_times[stage];
    struct report *report = &workload->report;
    struct profile profile = {.ctx = workload->ctx};
    double *phases = profile.phase_seconds;
    ds_operator optimizer = create_optimizer_operator(&workload->job, stage);

    for (uint32_t chunk = stage; chunk < config->pp * config->vpp; chunk += config->pp) {
        record_chunk(&profile, workload->plan, chunk, FORWARD);
        record_chunk(&profile, workload->plan, chunk, BACKWARD);
    }
    phases[PHASE_OPTIMIZER] = workload->costs.estimate_operator(workload, &optimizer);
    record_time(&profile, "optimizer", "optimizer", phases[PHASE_OPTIMIZER]);
    if (has_memory_stalls(workload)) {
        record_measured_times(&profile, workload, workload->busiest_ranks[stage]);
    }

    /* A straggler scales every estimate by the same factor. */
    double slowdown =
        time->compute / (phases[PHASE_FORWARD] + phases[PHASE_BACKWARD] + phases[PHASE_OPTIMIZER]);
    scale_times(&profile.operators, slowdown);
    scale_times(&profile.types, slowdown);
    report->reported_stage = stage;
    report->compute_ms = time->compute * 1e3;
    report->forward_ms = phases[PHASE_FORWARD] * (1e3 * slowdown);
    report->backward_ms = phases[PHASE_BACKWARD] * (1e3 * slowdown);
    report->optimizer_ms = phases[PHASE_OPTIMIZER] * (1e3 * slowdown);
    report->bubble_ms = (time->stall + workload->step_seconds - time->end) * 1e3;
    report->collective_exposed_ms =
        profile.traffic.count > 0 ? fmax(0, time->end - time->compute - time->stall) * 1e3 : 0;
    report_operators(report, &profile);
    report_traffic(report, &profile);
}

static ds_value *create_memory_breakdown(const struct footprint *footprint)
{
    ds_value *map = ds_new_map();

    ds_put(map, "param_gb", ds_new_real(footprint->weights / 1e9));
    ds_put(map, "grad_gb", ds_new_real(footprint->gradients / 1e9));
    ds_put(map, "optimizer_state_gb", ds_new_real(footprint->optimizer / 1e9));
    ds_put(map, "activation_gb", ds_new_real(footprint->activations / 1e9));
    return map;
}

static uint64_t round_up_count(double count)
{
    return (uint64_t)fmin(ceil(count), (double)DS_SIZE_MAX);
}

static void report_memory(struct transformer *workload)
{
    static const char *const block_names[] = {[BLOCK_EMBEDDING] = "embedding",
                                              [BLOCK_DENSE] = "layer",
                                              [BLOCK_MOE] = "expert layer",
                                              [BLOCK_HEAD] = "output layer"};
    struct report *report = &workload->report;
    ds_value *bottlenecks = report->bottlenecks;
    struct footprint peak;
    uint32_t peak_stage = find_largest_footprint(&workload->job, &peak);
    double usable = get_usable_bytes(workload);

    report->param_bytes = round_up_count(peak.weights);
    report->grad_bytes = round_up_count(peak.gradients);
    report->optimizer_state_bytes = round_up_count(peak.optimizer);
    report->activation_bytes = round_up_count(peak.activations);
    report->peak_memory_gb = peak.total / 1e9;
    if (isfinite(usable)) {
        report->verdict = peak.total > usable ? "out of memory" : "fits";
    }
    report->pp_stage_memory_gb = ds_new_list();
    report->stage_memory = ds_new_list();
    for (uint32_t stage = 0; stage < workload->job.config.pp; stage++) {
        struct footprint footprint = compute_stage_footprint(&workload->job, stage);

        ds_append(report->pp_stage_memory_gb, ds_new_real(footprint.total / 1e9));
        ds_append(report->stage_memory, create_memory_breakdown(&footprint));
    }
    ds_put_text(bottlenecks, "peak_module", block_names[peak.peak_block]);
    ds_put(bottlenecks, "memory_by_type", create_memory_breakdown(&peak));
    ds_put(bottlenecks, "binding_stage", ds_new_integer(peak_stage));
    ds_put(bottlenecks, "oom", isfinite(usable) ? ds_new_bool(peak.total > usable) : ds_new_null());
    ds_put(bottlenecks, "oom_capacity_gb", ds_new_real(usable / 1e9));
    ds_put(bottlenecks, "oom_required_gb", ds_new_real(peak.total / 1e9));
    ds_put(bottlenecks, "oom_excess_gb", ds_new_real(fmax(0, peak.total - usable) / 1e9));
}

static void report_throughput(struct transformer *workload)
{
    struct report *report = &workload->report;
    const struct job *job = &workload->job;
    const ds_roofline *gpu = workload->data_sheet;
    double seconds = workload->step_seconds;
    double gpu_seconds = seconds * workload->gpu_count;

    report->step_time_ms = seconds * 1e3;
    report->tokens_per_second = job->config.global_batch * (job->model.seq_length / seconds);
    report->gpus = workload->gpu_count;
    report->simulated_ranks = workload->ranks == RANKS_ALL ? workload->gpu_count : job->config.pp;
    report->parameters = round_up_count(count_model_parameters(&job->model));
    report->model_flops_per_step = count_model_flops(job);
    report->achieved_tflops = report->model_flops_per_step / gpu_seconds / 1e12;
    report->mfu = compute_mfu(workload, job, seconds);
    report->hfu = report->mfu * (1 + count_recomputed_flops(job) / report->model_flops_per_step);
    if (gpu) {
        report->peak_tflops = gpu->peak / 1e12;
        report->energy_J = gpu->power * workload->busy_seconds +
                           gpu->idle_power * (gpu_seconds - workload->busy_seconds);
    }
}

void fill_report(struct transformer *workload)
{
    const struct stage_time *times = workload->stage_times;
    struct report *report = &workload->report;
    uint32_t busiest_stage = 0;

    report->bottlenecks = ds_new_map();
    report->per_pp_rank_step_time_ms = ds_new_list();
    for (uint32_t stage = 0; stage < workload->job.config.pp; stage++) {
        ds_append(report->per_pp_rank_step_time_ms, ds_new_real(times[stage].end * 1e3));
        busiest_stage = times[stage].compute > times[busiest_stage].compute ? stage : busiest_stage;
    }
    report_throughput(workload);
    report_stage(workload, busiest_stage);
    report_memory(workload);
}
