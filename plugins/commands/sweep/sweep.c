/* desim sweep: runs the points of a study that the journal lacks, and then writes the results, the
 * figures and the report. */
#include "sweep.h"
#include "settings.h"

#include <errno.h>

static bool print_first_graph(const struct sweep *sweep)
{
    ds_error *error = ds_error_of(sweep->ctx);
    ds_format format = sweep->invocation->format;
    const char *missing_pattern = nullptr;
    DS_AUTO ds_value *graph =
        create_point_graph(&sweep->study, &(struct point){}, &missing_pattern, nullptr, error);

    if (missing_pattern) {
        return ds_error_set(error, DS_BAD_INPUT, "the first point needs %s from --inputs",
                            missing_pattern);
    }
    if (!graph) {
        return false;
    }
    return ds_value_write(graph, format == DS_FORMAT_TEXT ? DS_FORMAT_YAML : format, nullptr,
                          error);
}

/* Without a journal, the files in the directory are not from a sweep, so they are protected. */
static bool prepare_output_directory(const struct sweep *sweep)
{
    static const char *const output_names[] = {"results.csv", "results.msgpack", "contents.json",
                                               "report.html"};
    const char *directory = sweep->invocation->output;
    ds_error *error = ds_error_of(sweep->ctx);

    if (!directory) {
        return ds_error_set(error, DS_BAD_INPUT, "sweep: give an output directory with -o");
    }
    if (g_mkdir_with_parents(directory, 0777) != 0) {
        return ds_error_set(error, DS_BAD_INPUT, "-o %s: %s", directory, g_strerror(errno));
    }
    if (g_file_test(get_output_path(sweep, "journal.msgpack"), G_FILE_TEST_EXISTS)) {
        return true;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(output_names); i++) {
        if (g_file_test(get_output_path(sweep, output_names[i]), G_FILE_TEST_EXISTS)) {
            return ds_error_set(error, DS_BAD_INPUT,
                                "-o %s: its %s is not from a sweep, and would be overwritten",
                                directory, output_names[i]);
        }
    }
    return true;
}

static bool run_study(struct sweep *sweep)
{
    if (!prepare_output_directory(sweep) ||
        !journal_open(&sweep->journal, sweep->ctx, get_output_path(sweep, "journal.msgpack"))) {
        return false;
    }
    sweep->seen_keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    digest_cache_init(&sweep->digests);
    for (uint32_t part_index = 0; part_index < sweep->study.parts.count; part_index++) {
        const struct part *part = &sweep->study.parts.items[part_index];

        for (uint32_t i = 0; i < part->point_count; i++) {
            *DS_PUSH(sweep->ctx, &sweep->rows) = (struct row){
                .point = {.part_index = part_index, .grid_index = i, .timeout = part->timeout}};
        }
    }
    if (!dispatch_rows(sweep, 0)) {
        return false;
    }
    return find_saturation_loads(sweep);
}

/* Counts the points of each status, and logs the reason of the first failure of each. */
static ds_value *create_summary(const struct sweep *sweep, const ds_value *table)
{
    ds_value *summary = ds_new_map();

    ds_put(summary, "points", ds_new_integer((int64_t)ds_length(table)));
    ds_put(summary, "ok", ds_new_integer(0));
    for (size_t i = 0; i < ds_length(table); i++) {
        const char *status = ds_text_at(ds_item(table, i), "status");
        const ds_value *count = ds_get(summary, status);

        if (!count) {
            ds_note(sweep->ctx, "point %zu: %s: %s", i + 1, status,
                    ds_text_at(ds_item(table, i), "reason"));
        }
        ds_put(summary, status, ds_new_integer(ds_as_integer(count) + 1));
    }
    if (ds_get(summary, "skipped") && sweep->study.inputs_description) {
        ds_note(sweep->ctx, "skipped for lack of input files: %s", sweep->study.inputs_description);
    }
    ds_put_text(summary, "results", get_output_path(sweep, "results.csv"));
    if (sweep->study.figures.count) {
        ds_put_text(summary, "report", get_output_path(sweep, "report.html"));
    }
    return summary;
}

static bool write_outputs(const struct sweep *sweep)
{
    ds_error *error = ds_error_of(sweep->ctx);
    ds_format format = sweep->invocation->format;
    const ds_value *table = write_results(sweep);

    if (!table) {
        return false;
    }
    DS_AUTO ds_value *summary = create_summary(sweep, table);

    ds_note(sweep->ctx, "%zu run, %zu taken from earlier sweeps", sweep->run_count,
            sweep->reused_count);
    if (ds_as_integer(ds_get(summary, "ok")) == 0) {
        bool has_failure =
            ds_get(summary, "failed") || ds_get(summary, "crashed") || ds_get(summary, "timeout");

        return ds_error_set(error, has_failure ? DS_FAILED : DS_BAD_INPUT,
                            "no point gave a result; %s has the reasons",
                            ds_text_at(summary, "results"));
    }
    if (!write_figures_and_report(sweep, table)) {
        return false;
    }
    return ds_value_write(format == DS_FORMAT_TEXT ? summary : table, format, nullptr, error);
}

static bool sweep_run(ds_context *ctx, void *state, const ds_invocation *invocation)
{
    struct sweep *sweep = state;

    sweep->ctx = ctx;
    sweep->invocation = invocation;
    if (!read_study(ctx, invocation, &sweep->options, &sweep->study)) {
        return false;
    }
    if (invocation->print_graph) {
        return print_first_graph(sweep);
    }
    if (!executor_init(&sweep->executor, ctx, &sweep->study, sweep->jobs,
                       invocation->options.threads)) {
        return false;
    }
    if (sweep->executor.rank != 0) {
        executor_serve(&sweep->executor);
        return true;
    }
    bool is_complete = run_study(sweep);

    executor_shut_down(&sweep->executor);
    if (!is_complete) {
        return false;
    }
    return write_outputs(sweep);
}

static void sweep_release(void *state)
{
    struct sweep *sweep = state;

    process_pool_stop(&sweep->executor.pool);
    journal_close(&sweep->journal);
    digest_cache_release(&sweep->digests);
    g_clear_pointer(&sweep->seen_keys, g_hash_table_unref);
    for (size_t i = 0; i < sweep->rows.count; i++) {
        g_bytes_unref(sweep->rows.items[i].record);
    }
}

static const ds_field option_fields[] = {
    DS_TEXTS(struct study_options, vary, DS_OPTIONAL,
             "KEY=A,B,C or KEY=1MiB..1GiB:x2 or KEY=0.1..0.5:+0.1; every combination is run"),
    DS_COUNT(struct study_options, seeds, DS_OPTIONAL, "Runs every point with this many seeds",
             .min = 1, .max = MAX_POINT_COUNT),
    DS_TEXTS(struct study_options, baseline, DS_OPTIONAL,
             "KEY=VALUE: the points to which the column `speedup` compares the others"),
    DS_TEXT(struct study_options, saturation, DS_OPTIONAL,
            "The key that sets the load; finds where each curve saturates"),
    DS_TIME(struct study_options, timeout, DS_OPTIONAL, "Wall-clock limit of each point"),
    DS_TEXTS(struct study_options, inputs, DS_OPTIONAL,
             "A directory to search for the files that the study names as input:PATTERN"),
    DS_TEXTS(struct study_options, only, DS_OPTIONAL, "Runs only this part of the study"),
    DS_END,
};

static const ds_field fields[] = {
    DS_FIELDS(struct sweep, options, option_fields),
    DS_COUNT(struct sweep, jobs, DS_OPTIONAL,
             "Worker processes; by default one for each core, or under MPI one for each rank",
             .min = 1, .max = 1000, .letter = 'j'),
    DS_END,
};

DS_COMMAND(sweep, struct sweep, "[STUDY] -o DIR", DS_TAKES_ALL, sweep_run, .fields = fields,
           .release = sweep_release,
           .summary = "Run a graph over many settings, and resume where an earlier sweep stopped");
