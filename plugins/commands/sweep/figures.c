/* Runs desim plot for each figure of a study, lists the figures in contents.json, and runs
 * desim report on the output directory. */
#include "sweep.h"

#include <errno.h>

/* Implements `unfold`: repeats each row of `table` for each entry of the list-valued `statistic`,
 * with that entry's keys as further columns. */
static bool write_exploded_table(const struct sweep *sweep, const struct figure *figure,
                                 const ds_value *table, const char *statistic, const char *path)
{
    DS_AUTO ds_value *exploded_table = ds_new_list();

    for (size_t i = 0; i < sweep->rows.count; i++) {
        const struct row *row = &sweep->rows.items[i];

        if (figure->part_index != DS_NONE && row->point.part_index != figure->part_index) {
            continue;
        }
        DS_AUTO ds_value *record = parse_record(row->record);
        const ds_value *entries = ds_lookup(ds_lookup(record, "result.results"), statistic);

        for (size_t entry_index = 0; entry_index < MAX(ds_length(entries), 1); entry_index++) {
            const ds_value *entry = ds_item(entries, entry_index);
            ds_value *cells = ds_append(exploded_table, ds_value_copy(ds_item(table, i)));

            for (size_t k = 0; ds_key(entry, k); k++) {
                ds_put(cells, ds_key(entry, k), ds_value_copy(ds_item(entry, k)));
            }
        }
    }
    return ds_value_write(exploded_table, DS_FORMAT_CSV, path, ds_error_of(sweep->ctx));
}

static void add_part_filter(ds_value *plot_options, const char *part_name)
{
    ds_value *where = ds_take(plot_options, "where");
    ds_value *filters = ds_type_of(where) == DS_VALUE_LIST ? where : ds_new_list();

    if (where && where != filters) {
        ds_append(filters, where);
    }
    ds_append(filters, ds_new_text("part=%s", part_name));
    ds_put(plot_options, "where", filters);
}

static bool run_nested_command(const struct sweep *sweep, const char *name, const ds_value *options,
                               const char *operand, const char *output, ds_error *error)
{
    ds_invocation invocation = {.operands = {.items = &operand, .count = 1},
                                .output = output,
                                .options = sweep->invocation->options,
                                .is_nested = true};

    return ds_command_run(name, options, &invocation, error);
}

/* Fills in `entry`, which describes the figure in contents.json. */
static void plot_figure(const struct sweep *sweep, const struct figure *figure,
                        const ds_value *table, ds_value *entry)
{
    DS_AUTO ds_value *options = ds_value_copy(figure->options);
    DS_AUTO ds_value *statistic = ds_take(options, "unfold");
    const char *name = ds_as_text(ds_put(entry, "name", ds_take(options, "name")));
    const char *stem = ds_printf(sweep->ctx, "%s/%s", get_output_path(sweep, "figures"), name);
    const char *table_path = get_output_path(sweep, "results.csv");
    ds_error error = {};

    if (ds_get(options, "caption")) {
        ds_put(entry, "caption", ds_take(options, "caption"));
    }
    if (ds_get(options, "title")) {
        ds_put(entry, "title", ds_value_copy(ds_get(options, "title")));
    }
    if (figure->part_index != DS_NONE) {
        add_part_filter(options, sweep->study.parts.items[figure->part_index].name);
    }
    if (ds_as_text(statistic)) {
        table_path = ds_printf(sweep->ctx, "%s.table.csv", stem);
        if (!write_exploded_table(sweep, figure, table, ds_as_text(statistic), table_path)) {
            return;
        }
    }
    if (!run_nested_command(sweep, "plot", options, table_path, stem, &error)) {
        ds_put_text(entry, "error", error.message);
        ds_error_set(ds_error_of(sweep->ctx), error.status,
                     "the results are written, but not figure %s: %s", name, error.message);
    }
}

bool write_figures_and_report(const struct sweep *sweep, const ds_value *table)
{
    const struct study *study = &sweep->study;
    ds_error *error = ds_error_of(sweep->ctx);
    DS_AUTO ds_value *contents = ds_new_map();
    const char *figure_directory = get_output_path(sweep, "figures");
    const char *report_path = get_output_path(sweep, "report.html");
    bool has_previous_report = g_file_test(report_path, G_FILE_TEST_EXISTS);

    if (study->figures.count && g_mkdir_with_parents(figure_directory, 0777) != 0) {
        return ds_error_set(error, DS_FAILED, "%s: %s", figure_directory, g_strerror(errno));
    }
    ds_put(contents, "desim", ds_new_integer(DS_FORMAT_VERSION));
    ds_put_text(contents, "title", study->title);
    ds_put_text(contents, "description", study->description);
    ds_put_text(contents, "inputs", study->inputs_description);
    ds_value *entries = ds_put(contents, "figures", ds_new_list());

    for (size_t i = 0; i < study->figures.count; i++) {
        plot_figure(sweep, &study->figures.items[i], table, ds_append(entries, ds_new_map()));
    }
    /* A full disk must not replace a report by one without figures. */
    if (error->status == DS_FAILED && has_previous_report) {
        return false;
    }
    if (!ds_value_write(contents, DS_FORMAT_JSON, get_output_path(sweep, "contents.json"), error)) {
        return false;
    }
    if (study->figures.count || has_previous_report) {
        run_nested_command(sweep, "report", nullptr, sweep->invocation->output, report_path, error);
    }
    return error->status == DS_OK;
}
