/* Presents a sweep: the points without a result, the figures with their errors against reference
 * values, and the start of results.csv. */
#include "report.h"

#include "plugins/common/csv_table.h"
#include <desim/file.h>

enum { MAX_ROW_COUNT = 1000, MAX_REASON_COUNT = 50, MAX_SVG_BYTES = 256 << 20 };

static const char *get_named_cell(const csv_table *table, const csv_row *row, const char *name)
{
    return csv_get_cell(row, csv_find_column(table, name));
}

static void append_percentage_cell(struct html_page *page, const char *fraction, bool is_signed)
{
    double percentage = 100 * g_ascii_strtod(fraction, nullptr);
    const char *sign = is_signed && percentage > 0 ? "+" : "";

    html_append(page, "<td class='number'>%s</td>",
                *fraction ? ds_printf(page->ctx, "%s%.2f%%", sign, percentage) : "");
}

/* `path` is a figure's errors.csv, which exists only if the figure has reference values. */
static bool append_error_table(struct html_page *page, const char *path)
{
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        return true;
    }
    const csv_table *table = csv_read_table(page->ctx, path);

    if (!table) {
        return false;
    }
    html_append(page, "<table><tr><th>Against the published values</th><th>Values compared</th>"
                      "<th>Mean error</th><th>Worst error</th></tr>\n");
    for (size_t i = 1; i < table->rows.count; i++) {
        const csv_row *row = &table->rows.items[i];

        html_append(page, "<tr><td>%s</td><td class='number'>%s</td>",
                    get_named_cell(table, row, "series"), get_named_cell(table, row, "compared"));
        append_percentage_cell(page, get_named_cell(table, row, "mean_error_fraction"), false);
        append_percentage_cell(page, get_named_cell(table, row, "worst_error_fraction"), true);
        html_append(page, "</tr>\n");
    }
    html_append(page, "</table>\n");
    return true;
}

static bool append_figure(struct html_page *page, const char *directory, const ds_value *figure)
{
    const char *name = ds_text_at(figure, "name");
    const char *title = ds_get(figure, "title") ? ds_text_at(figure, "title") : name;
    const char *svg_path = ds_printf(page->ctx, "%s/figures/%s.svg", directory, name);
    size_t size = 0;

    html_append(page, "<h2>%s</h2><p>%s</p>\n", title, ds_text_at(figure, "caption"));
    if (ds_get(figure, "error") || !g_file_test(svg_path, G_FILE_TEST_EXISTS)) {
        html_append(page, "<p>There is no SVG of this figure. %s</p>\n",
                    ds_text_at(figure, "error"));
        return true;
    }
    g_autofree char *svg = ds_file_read(svg_path, MAX_SVG_BYTES, &size, ds_error_of(page->ctx));

    if (!svg) {
        return false;
    }
    html_append_svg(page, svg, size, title);
    return append_error_table(page,
                              ds_printf(page->ctx, "%s/figures/%s.errors.csv", directory, name));
}

static void append_failure_summary(struct html_page *page, const csv_table *table,
                                   const ds_value *contents)
{
    DS_AUTO ds_value *counts = ds_new_map(); /* by "status: reason" */
    uint32_t status_column = csv_find_column(table, "status");
    uint32_t reason_column = csv_find_column(table, "reason");
    size_t failure_count = 0;
    bool has_skipped_point = false;

    for (size_t i = table->header + 1; i < table->rows.count; i++) {
        const csv_row *row = &table->rows.items[i];
        const char *status = csv_get_cell(row, status_column);

        if (!g_str_equal(status, "ok")) {
            g_autofree char *key =
                g_strconcat(status, ": ", csv_get_cell(row, reason_column), nullptr);

            failure_count++;
            has_skipped_point |= g_str_equal(status, "skipped");
            ds_put(counts, key, ds_new_integer(ds_as_integer(ds_get(counts, key)) + 1));
        }
    }
    html_append(page, "<p>%zu points, of which %zu gave no result.",
                table->rows.count - table->header - 1, failure_count);
    if (has_skipped_point && ds_get(contents, "inputs")) {
        html_append(page, " Skipped for lack of input files: %s", ds_text_at(contents, "inputs"));
    }
    html_append(page, "</p><ul>\n");
    for (size_t i = 0; i < MIN(ds_length(counts), MAX_REASON_COUNT); i++) {
        html_append(page, "<li>%s × %s</li>\n", ds_as_text(ds_item(counts, i)), ds_key(counts, i));
    }
    html_append(page, "</ul>\n");
}

static void append_results_table(struct html_page *page, const csv_table *table)
{
    const csv_row *header = &table->rows.items[table->header];
    size_t row_count = MIN(table->rows.count - table->header - 1, MAX_ROW_COUNT);
    uint32_t first_statistic_column = csv_find_column(table, "events");
    uint32_t column_count = MIN(first_statistic_column, (uint32_t)header->cells.count);

    html_append(page,
                "<h2>Points</h2><details><summary>The first %zu rows of results.csv, up to "
                "its statistics</summary><div class='wide'><table>\n",
                row_count);
    for (const csv_row *row = header; row <= header + row_count; row++) {
        const char *tag = row == header ? "th" : "td";

        html_append(page, "<tr>");
        for (uint32_t i = 0; i < column_count; i++) {
            html_append(page, "<%s>%s</%s>", tag, csv_get_cell(row, i), tag);
        }
        html_append(page, "</tr>\n");
    }
    html_append(page, "</table></div></details>\n");
}

bool build_study_page(struct html_page *page, const char *directory)
{
    ds_context *ctx = page->ctx;
    const char *contents_path = ds_printf(ctx, "%s/contents.json", directory);
    csv_table *table = csv_read_table(ctx, ds_printf(ctx, "%s/results.csv", directory));
    const ds_value *contents = nullptr;

    if (table && g_file_test(contents_path, G_FILE_TEST_EXISTS)) {
        contents = ds_adopt(ctx, ds_yaml_read(contents_path, ds_error_of(ctx)));
    }
    if (!table || ds_error_of(ctx)->status != DS_OK) {
        return false;
    }
    if (!csv_find_header(table, "status")) {
        return csv_reject_row(table, table->rows.items, "there is no column status");
    }
    const ds_value *figures = ds_get(contents, "figures");

    html_begin_page(page, ds_get(contents, "title") ? ds_text_at(contents, "title") : "Sweep");
    html_append(page, "<p>%s</p>\n", ds_text_at(contents, "description"));
    append_failure_summary(page, table, contents);
    for (size_t i = 0; i < ds_length(figures); i++) {
        if (!append_figure(page, directory, ds_item(figures, i))) {
            return false;
        }
    }
    append_results_table(page, table);
    return true;
}
