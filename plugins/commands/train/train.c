/* desim train: predicts one training step, a search over parallelism configurations, or a table of
 * runs. Each generates a graph with workload/transformer, which --set can change. */
#include "train.h"
#include "plugins/training/inputs/calibration_parameters.h"
#include "plugins/training/inputs/run_table.h"
#include <desim/file.h>
#include <glib.h>

constexpr int DEFAULT_TEXT_TOP = 10; /* of --top, for text output */

struct train {
    struct training_config config;
    const char *hardware, *machines, *runs, *calibration;
    uint32_t seq_length, gpus, top;
    bool search, all_ranks, literal_peaks, use_distributed_optimizer;
};

static ds_value *get_workload(ds_value *graph)
{
    return ds_lookup(graph, "components.workload");
}

static ds_value *create_job_graph(const struct train *train, const struct hardware *hardware,
                                  const struct job *job, uint32_t gpu_count)
{
    ds_value *graph = create_training_graph(hardware, job, gpu_count);

    if (train->all_ranks) {
        ds_put_text(get_workload(graph), "ranks", "all");
    }
    return graph;
}

/* Rejects `option` if a --set has changed the workload parameter `key`, which the option sets. */
static void check_option(ds_context *ctx, const char *option, const char *key,
                         const ds_value *generated, const ds_value *workload)
{
    const char *before = ds_as_text(ds_get(generated, key));
    const char *after = ds_as_text(ds_find_entry(workload, key));

    ds_report_effect(ctx, option, !before || !after || g_ascii_strcasecmp(before, after) == 0,
                     "--set workload.%s overrides it", key);
}

static bool check_options_not_overridden(ds_context *ctx, const ds_value *generated,
                                         const ds_value *workload)
{
    for (const ds_field *field = training_config_fields; field->name; field++) {
        check_option(ctx, field->name, field->name, generated, workload);
    }
    check_option(ctx, "seq_length", "seq_length", generated, workload);
    check_option(ctx, "all_ranks", "ranks", generated, workload);
    check_option(ctx, "top", "top", generated, workload);
    check_option(ctx, "gpus", "search_gpus", generated, workload);
    check_option(ctx, "use_distributed_optimizer", "sharding", generated, workload);
    return ds_error_of(ctx)->status == DS_OK;
}

static bool has_setting(const ds_invocation *invocation, const char *prefix)
{
    for (size_t i = 0; i < invocation->settings.count; i++) {
        if (g_str_has_prefix(invocation->settings.items[i], prefix)) {
            return true;
        }
    }
    return false;
}

/* With one rank per stage, the runtime and the network have no meaningful statistics. */
static void hide_idle_components(ds_value *results)
{
    if (ds_as_integer(ds_lookup(results, "runtime.tasks")) == 0) {
        ds_value_free(ds_take(results, "runtime"));
        ds_value_free(ds_take(results, "network"));
    }
}

/* In CSV format, a search writes only its list of configurations. */
static bool run_or_print_graph(ds_value *graph, const ds_invocation *invocation, ds_error *error)
{
    if (invocation->print_graph) {
        ds_invocation without_settings = *invocation; /* the graph has them already */

        without_settings.settings = (ds_texts){};
        return ds_invocation_simulate(&without_settings, graph, error);
    }
    DS_AUTO ds_value *result = ds_run(graph, &invocation->options, error);
    const ds_value *layouts = ds_lookup(result, "results.workload.layouts");

    if (!result) {
        return false;
    }
    if (invocation->format == DS_FORMAT_TEXT) {
        hide_idle_components(ds_get(result, "results"));
    }
    return ds_invocation_write(
        invocation, layouts && invocation->format == DS_FORMAT_CSV ? layouts : result, error);
}

static void put_measurement(ds_value *row, const char *key, const char *error_key, double predicted,
                            double measured)
{
    ds_put(row, key, ds_new_real(measured));
    ds_put(row, error_key, ds_new_real(predicted / measured - 1));
}

static ds_value *create_prediction_row(const struct run *run, const ds_value *statistics)
{
    static const char *const keys[] = {"step_time_ms", "peak_memory_gb", "tokens_per_second",
                                       "mfu"};
    ds_value *row = ds_new_map();
    const ds_value *oom = ds_lookup(statistics, "bottlenecks.oom");

    ds_put_text(row, "id", run->id);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        ds_put(row, keys[i], ds_new_real(ds_as_real(ds_get(statistics, keys[i]))));
    }
    ds_put(row, "oom", oom ? ds_value_copy(oom) : ds_new_null());
    put_measurement(row, "measured_step_ms", "step_error_fraction",
                    ds_as_real(ds_get(row, "step_time_ms")), run->seconds * 1e3);
    put_measurement(row, "measured_memory_gb", "memory_error_fraction",
                    ds_as_real(ds_get(row, "peak_memory_gb")), run->peak_memory_gb);
    return row;
}

static bool reject_job_options(ds_context *ctx, const ds_invocation *invocation)
{
    static const char reason[] = "with --runs, a column gives it";

    for (const ds_field *field = training_config_fields; field->name; field++) {
        ds_report_effect(ctx, field->name, false, reason);
    }
    ds_report_effect(ctx, "seq_length gpus use_distributed_optimizer", false, reason);
    ds_report_effect(ctx, "search", false, "--runs predicts the configuration of each row");
    if (has_setting(invocation, "trace.")) {
        return ds_refuse(ctx, "runs", "a trace holds one run, so --trace needs a model file");
    }
    if (invocation->operands.count > 0 || invocation->print_graph) {
        return ds_refuse(ctx, "runs", "this takes neither a model nor --print-graph");
    }
    return ds_error_of(ctx)->status == DS_OK;
}

static bool predict_runs(ds_context *ctx, const struct train *train, const hardware_list *machines,
                         const ds_invocation *invocation)
{
    ds_error *error = ds_error_of(ctx);
    DS_AUTO ds_value *rows = ds_new_list();
    run_list runs = {};

    if (!reject_job_options(ctx, invocation) ||
        !read_runs(ctx, train->runs, machines, train->machines != nullptr, &runs)) {
        return false;
    }
    for (const struct run *run = runs.items; run < runs.items + runs.count; run++) {
        const struct hardware *hardware = &machines->items[run->machine_index];
        uint32_t gpu_count = count_job_ranks(&run->job.config);
        DS_AUTO ds_value *graph = create_job_graph(train, hardware, &run->job, gpu_count);
        bool is_valid = apply_graph_settings(ctx, hardware, gpu_count, invocation, graph);
        DS_AUTO ds_value *result = is_valid ? ds_run(graph, &invocation->options, error) : nullptr;

        if (!result) {
            return ds_error_prefix(error, "%s:%u: ", train->runs, run->line);
        }
        ds_append(rows, create_prediction_row(run, ds_lookup(result, "results.workload")));
    }
    return ds_invocation_write(invocation, rows, error);
}

/* The search varies every key that the command line does not set. */
static void add_search(ds_context *ctx, const struct train *train, ds_value *graph,
                       const ds_invocation *invocation)
{
    static const char *const keys[] = {SEARCH_KEY_NAMES};
    ds_value *workload = get_workload(graph);
    ds_value *vary = ds_put(workload, "vary", ds_new_list());
    bool uses_default_top = !ds_is_set(ctx, "top") && invocation->format == DS_FORMAT_TEXT;

    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        if (!ds_is_set(ctx, keys[i]) &&
            !(train->use_distributed_optimizer && g_str_equal(keys[i], "sharding"))) {
            ds_append(vary, ds_new_text("%s", keys[i]));
        }
    }
    ds_put(workload, "search_gpus", ds_new_integer(train->gpus));
    ds_put(workload, "top", ds_new_integer(uses_default_top ? DEFAULT_TEXT_TOP : train->top));
}

static bool read_job(ds_context *ctx, const struct train *train, const char *name, struct job *job)
{
    g_autofree char *found_path = ds_file_find(name);

    job->config = train->config;
    if (train->use_distributed_optimizer && !ds_is_set(ctx, "sharding")) {
        job->config.sharding = SHARDING_ZERO1;
    }
    if (!ds_report_effect(ctx, "use_distributed_optimizer",
                          !train->use_distributed_optimizer ||
                              job->config.sharding == SHARDING_ZERO1,
                          "--sharding overrides it")) {
        return false;
    }
    if (job->config.global_batch == 0 || (job->config.micro_batch == 0 && !train->search)) {
        return ds_refuse(ctx, job->config.global_batch ? "micro_batch" : "global_batch",
                         "this is needed");
    }
    if (train->search && train->gpus == 0) {
        return ds_refuse(ctx, "search", "this needs --gpus");
    }
    if (!read_model(ctx, found_path ? found_path : name, train->seq_length, &job->model)) {
        return false;
    }
    struct job resolved = *job;
    resolve_model(ctx, &resolved.model);
    const char *violation = train->search ? nullptr : validate_job(&resolved);
    if (violation) {
        return ds_refuse(ctx, nullptr, "%s", format_job_error(ctx, &resolved, violation));
    }
    return true;
}

/* Marks `fields` as settings of a file, which the kernel drops with a warning, instead of rejecting
 * them, if a --set leaves them without effect. */
static void locate_in_file(ds_value *workload, const ds_field *fields, const char *path)
{
    for (const ds_field *field = fields; field->name; field++) {
        if (ds_get(workload, field->name)) {
            ds_value_locate(ds_get(workload, field->name), path, 1);
        }
    }
}

/* A calibration may leave a parameter without effect, which must not be an error. */
static bool has_all_collective_costs(const struct software_overheads *software)
{
    return software->eager_efficiency < 0.999 && software->rendezvous > 0 && software->node_hop > 0;
}

static bool predict_job(ds_context *ctx, const struct train *train, const struct hardware *hardware,
                        const ds_invocation *invocation)
{
    struct job job = {};

    if (!read_job(ctx, train, invocation->operands.items[0], &job)) {
        return false;
    }
    uint32_t gpu_count = train->search ? train->gpus : count_job_ranks(&job.config);
    if (train->gpus != 0 && train->gpus != gpu_count) {
        return ds_refuse(ctx, "gpus",
                         "tp * cp * dp * pp is %u; add --search to find a configuration",
                         gpu_count);
    }
    const char *violation = has_setting(invocation, "topology")
                                ? nullptr
                                : validate_gpu_count(ctx, hardware, gpu_count);
    if (violation) {
        return ds_refuse(ctx, nullptr, "%s", violation);
    }
    DS_AUTO ds_value *graph = create_job_graph(train, hardware, &job, gpu_count);
    if (train->search) {
        add_search(ctx, train, graph, invocation);
    }
    locate_in_file(get_workload(graph), transformer_model_fields, invocation->operands.items[0]);
    if (has_all_collective_costs(&hardware->software)) {
        locate_in_file(get_workload(graph), software_overhead_fields, hardware->name);
    }
    DS_AUTO ds_value *generated_workload = ds_value_copy(get_workload(graph));
    if (!apply_graph_settings(ctx, hardware, gpu_count, invocation, graph) ||
        !check_options_not_overridden(ctx, generated_workload, get_workload(graph))) {
        return false;
    }
    return run_or_print_graph(graph, invocation, ds_error_of(ctx));
}

static bool train_run(ds_context *ctx, void *state, const ds_invocation *invocation)
{
    const struct train *train = state;
    hardware_list machines = {};

    if (!train->runs && (invocation->operands.count != 1 || !train->hardware)) {
        return ds_refuse(ctx, nullptr, "give one model file and --hardware, or --runs");
    }
    if (!ds_report_effect(ctx, "top", train->search, "only --search lists configurations") ||
        !read_hardware(ctx, train->hardware, train->machines, train->literal_peaks, &machines) ||
        !apply_calibration(ctx, train->calibration, &machines)) {
        return false;
    }
    return train->runs ? predict_runs(ctx, train, &machines, invocation)
                       : predict_job(ctx, train, machines.items, invocation);
}

static const ds_field fields[] = {
    DS_INPUT_PATH(struct train, hardware, DS_OPTIONAL, "SysSim's hardware file"),
    DS_FIELDS(struct train, config, training_config_fields),
    DS_BOOL(struct train, use_distributed_optimizer, "false", "SysSim's name for --sharding zero1"),
    DS_COUNT(struct train, seq_length, DS_OPTIONAL, "Overrides the model's sequence length",
             .min = 1),
    DS_BOOL(struct train, all_ranks, "false", "Simulate every rank, not one per stage"),
    DS_BOOL(struct train, search, "false",
            "Rank the parallelism configurations of --gpus; given options stay fixed"),
    DS_COUNT(struct train, gpus, DS_OPTIONAL, "GPUs of a search", .min = 1, .max = MAX_JOB_RANKS),
    DS_COUNT(struct train, top, DS_OPTIONAL,
             "Configurations to list; 0 is all; by default 10 in text, else all"),
    DS_INPUT_PATH(struct train, runs, DS_OPTIONAL, "A table of runs to predict"),
    DS_INPUT_PATH(struct train, machines, DS_OPTIONAL, "A table of the machines that --runs names"),
    DS_INPUT_PATH(struct train, calibration, DS_OPTIONAL,
                  "A file of `desim calibrate`, instead of the hardware's calibrated_model"),
    DS_BOOL(struct train, literal_peaks, "false",
            "Keep a peak that is known not to be its GPU's dense 16-bit one"),
    DS_END,
};

DS_COMMAND(train, struct train, "[MODEL.yaml]",
           DS_TAKES_SETTINGS DS_TAKES_PRINT_GRAPH DS_TAKES_OUTPUT, train_run, .fields = fields,
           .summary = "Predict the time and memory of a language model's training step");
