/* desim plot: draws a figure from a table. Besides the images, it writes the gnuplot script, the
 * plotted data and the errors against any reference values. */
#include "plugins/commands/common/chart.h"

#include <desim/command.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

static const char *const image_formats[] = {"svg", "png", "pdf", nullptr};

static void append_error_row(ds_value *rows, const char *name, struct error_summary errors)
{
    ds_value *row = ds_append(rows, ds_new_map());

    ds_put(row, "compared", ds_new_integer(errors.point_count));
    ds_put(row, "series", create_single_line_text(name));
    ds_put(row, "mean_error_fraction", ds_new_real(errors.mean));
    ds_put(row, "worst_error_fraction", ds_new_real(errors.point_count ? errors.worst : NAN));
}

static char *format_error_table(const struct chart *chart)
{
    DS_AUTO ds_value *rows = ds_new_list();

    for (uint32_t i = 0; i < chart->series.count; i++) {
        append_error_row(rows, chart->series.items[i], summarize_errors(chart, DS_NONE, i));
    }
    append_error_row(rows, "all", summarize_errors(chart, DS_NONE, DS_NONE));
    return ds_value_format(rows, DS_FORMAT_CSV, nullptr);
}

static void report_missing_and_averaged_points(const struct chart *chart)
{
    size_t point_counts[MAX_SERIES_COUNT] = {};
    size_t missing_counts[MAX_SERIES_COUNT] = {};
    uint32_t max_row_count = 0;

    for (size_t i = 0; i < chart->points.count; i++) {
        const struct data_point *point = &chart->points.items[i];

        point_counts[point->series_index]++;
        if (point->row_count == 0) {
            missing_counts[point->series_index]++;
        } else if (point->y_max > point->y_min) {
            max_row_count = MAX(max_row_count, point->row_count);
        }
    }
    for (size_t i = 0; i < chart->series.count; i++) {
        if (missing_counts[i] > 0) {
            ds_note(chart->ctx, "%s: %zu of %zu data points of '%s' have no value, and are omitted",
                    chart->name, missing_counts[i], point_counts[i], chart->series.items[i]);
        }
    }
    if (max_row_count > 1) {
        ds_note(chart->ctx,
                "%s: a data point is the mean of up to %u rows; error bars show their range",
                chart->name, max_row_count);
    }
}

/* Replaces the images, the script, the data and the error table together or not at all. */
static bool write_figure_files(const struct chart *chart, const char *stem)
{
    ds_context *ctx = chart->ctx;
    const ds_texts *formats = &chart->options.formats;
    g_autofree char *script = format_gnuplot_script(chart);
    const char *data = format_gnuplot_data(chart);
    g_autofree char *error_table = chart->has_reference ? format_error_table(chart) : nullptr;
    const char *error_table_path = ds_printf(ctx, "%s.errors.csv", stem);
    ds_file_content *files = DS_NEW(ctx, ds_file_content, formats->count + 3);
    size_t file_count = 0;

    if (!run_gnuplot(ctx, script, data, formats, files)) {
        return false;
    }
    for (size_t i = 0; i < formats->count; i++) {
        files[file_count++].path = ds_printf(ctx, "%s.%s", stem, formats->items[i]);
    }
    files[file_count++] = (ds_file_content){ds_printf(ctx, "%s.gp", stem), script, strlen(script)};
    files[file_count++] =
        (ds_file_content){ds_printf(ctx, "%s.data.csv", stem), data, strlen(data)};
    if (error_table) {
        files[file_count++] = (ds_file_content){error_table_path, error_table, strlen(error_table)};
    }
    if (!ds_file_write_all(files, file_count, ds_error_of(ctx))) {
        return false;
    }
    if (!error_table) {
        unlink(error_table_path); /* an earlier figure of this name may have had one */
    }
    return true;
}

/* Completes `formats` from the extension of `output_path`, or else by default. Returns the path
 * without that extension, or nullptr after an error. */
static const char *resolve_formats(ds_context *ctx, ds_texts *formats, const char *output_path)
{
    const char *dot = strrchr(output_path, '.');

    for (size_t i = 0; i < formats->count; i++) {
        if (!g_strv_contains(image_formats, formats->items[i])) {
            ds_refuse(ctx, "formats", "expected svg, png or pdf, not '%s'", formats->items[i]);
            return nullptr;
        }
    }
    if (dot && g_strv_contains(image_formats, dot + 1)) {
        *DS_PUSH(ctx, formats) = dot + 1;
        return ds_printf(ctx, "%.*s", (int)(dot - output_path), output_path);
    }
    if (formats->count == 0) {
        *formats = (ds_texts){.items = (const char **)image_formats,
                              .count = G_N_ELEMENTS(image_formats) - 1};
    }
    return output_path;
}

/* A study's figure shows only the points that were run, so there it is no error if an option has
 * no effect on the data. */
static bool check_option_effects(const struct chart *chart, bool is_study_figure)
{
    ds_context *ctx = chart->ctx;
    const struct chart_options *options = &chart->options;

    if (is_study_figure && options->reference && !chart->has_reference) {
        ds_note(ctx, "%s has no value for any data point of %s", options->reference, chart->name);
    }
    ds_report_effect(ctx, "columns", options->panel.count > 0,
                     "the figure has one panel without --panel");
    ds_report_effect(ctx, "y_max", options->y_max > 0, "it must be above 0");
    ds_report_effect(ctx, "log_x", chart->is_x_numeric || is_study_figure,
                     "the x axis shows categories");
    ds_report_effect(ctx, "reference", chart->has_reference || is_study_figure,
                     "no row matches a data point's figure ('%s'), panel, series and x",
                     chart->name);
    return ds_error_of(ctx)->status == DS_OK;
}

static bool plot_run(ds_context *ctx, void *state, const ds_invocation *invocation)
{
    struct chart *chart = state;

    if (invocation->operands.count != 1 || !invocation->output || chart->options.y.count == 0) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                            "plot: give one table, its columns with --x and --y, and -o FIGURE");
    }
    const char *stem = resolve_formats(ctx, &chart->options.formats, invocation->output);

    if (!stem) {
        return false;
    }
    chart->ctx = ctx;
    chart->name = strrchr(stem, '/') ? strrchr(stem, '/') + 1 : stem;
    if (!*chart->name) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT, "-o %s: name a file",
                            invocation->output);
    }
    if (!read_chart(chart, invocation->operands.items[0]) ||
        !check_option_effects(chart, invocation->is_nested)) {
        return false;
    }
    report_missing_and_averaged_points(chart);
    return write_figure_files(chart, stem);
}

static const ds_field option_fields[] = {
    DS_TEXT(struct chart_options, x, DS_REQUIRED, "The column of the x axis"),
    DS_TEXTS(struct chart_options, y, DS_REQUIRED,
             "The column of the y axis; if repeated, each is a series"),
    DS_TEXTS(struct chart_options, also, DS_OPTIONAL,
             "A further column, drawn once for all the series, such as workload.bound_ps"),
    DS_TEXTS(struct chart_options, series, DS_OPTIONAL, "Columns whose values are a series each"),
    DS_TEXTS(struct chart_options, panel, DS_OPTIONAL, "Columns whose values are a panel each"),
    DS_TEXTS(struct chart_options, where, DS_OPTIONAL,
             "COLUMN=VALUE: selects the rows with this value"),
    DS_CHOICE(struct chart_options, style, "auto|lines|bars", "auto",
              "auto is lines for a numeric x axis, and bars for a categorical one"),
    DS_TEXT(struct chart_options, title, DS_OPTIONAL, "The title of the figure"),
    DS_TEXT(struct chart_options, x_label, DS_OPTIONAL, "The label of the x axis"),
    DS_TEXT(struct chart_options, y_label, DS_OPTIONAL,
            "The label of the y axis; the unit of the column's suffix is appended"),
    DS_BOOL(struct chart_options, log_x, DS_OPTIONAL,
            "A logarithmic x axis; by default if x grows geometrically"),
    DS_BOOL(struct chart_options, log_y, "false", "A logarithmic y axis"),
    DS_REAL(struct chart_options, y_max, DS_OPTIONAL,
            "The upper limit of the y axis, in the table's unit"),
    DS_COUNT(struct chart_options, columns, "2", "Panels per row", .min = 1, .max = 8),
    DS_INPUT_PATH(struct chart_options, reference, DS_OPTIONAL,
                  "Published values to compare with: a table of figure, panel, series, x and y"),
    DS_TEXTS(struct chart_options, formats, DS_OPTIONAL,
             "svg, png or pdf; by default the extension of -o, or without one all three"),
    DS_END,
};

static const ds_field fields[] = {DS_FIELDS(struct chart, options, option_fields), DS_END};

DS_COMMAND(plot, struct chart, "TABLE.csv -o FIGURE", DS_TAKES_OUTPUT_PATH, plot_run,
           .fields = fields, .summary = "Draw a figure from a table, with gnuplot");
