/* Selects the rows of a table, and groups them into data points by panel, series and x. */
#include "chart.h"
#include "plugins/common/csv_table.h"
#include "plugins/common/pair_key.h"

#include <assert.h>
#include <math.h>
#include <string.h>

/* One --where condition. */
struct row_filter {
    uint32_t column;
    const char *text;
    double value; /* NaN unless `text` is a quantity */
};

struct chart_reader {
    struct chart *chart;
    csv_table *table;
    uint32_t x_column, saturation_column;
    ds_counts y_columns; /* those of --y, then those of --also */
    ds_counts series_columns, panel_columns;
    DS_ARRAY(struct row_filter) filters;
    GString *group_name; /* scratch space */
    /* These map a name, or a pair key, to 1 + its index in the chart's array. */
    GHashTable *panel_indices, *series_indices, *tick_indices, *point_indices;
};

/* A cell, and its canonical text as the name of a tick, a series or a panel. */
struct cell_label {
    const csv_table *table;
    const csv_row *row;
    uint32_t column;
    const char *text;
    char number[G_ASCII_DTOSTR_BUF_SIZE]; /* `text` points here if the cell is a plain number */
};

/* Returns DS_NONE if `key` is absent. */
static uint32_t find_index(GHashTable *indices, const void *key)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(indices, key)) - 1;
}

/* NOLINTBEGIN(performance-no-int-to-ptr): GHashTable stores integers as pointers. */
static uint32_t intern_name(ds_context *ctx, GHashTable *indices, ds_texts *names, const char *name)
{
    uint32_t index = find_index(indices, name);

    if (index == DS_NONE) {
        index = (uint32_t)names->count;
        *DS_PUSH(ctx, names) = ds_printf(ctx, "%s", name);
        g_hash_table_insert(indices, (char *)names->items[index], GUINT_TO_POINTER(index + 1));
    }
    return index;
}

/* The pointer is valid until the next call. */
static struct data_point *find_or_add_point(const struct chart_reader *reader, uint32_t panel_index,
                                            uint32_t series_index, uint32_t tick_index)
{
    assert(panel_index < MAX_PANEL_COUNT && series_index < MAX_SERIES_COUNT);
    struct chart *chart = reader->chart;
    void *key = make_pair_key(tick_index, panel_index * MAX_SERIES_COUNT + series_index);
    uint32_t index = find_index(reader->point_indices, key);

    if (index == DS_NONE) {
        index = (uint32_t)chart->points.count;
        *DS_PUSH(chart->ctx, &chart->points) =
            (struct data_point){panel_index,  series_index,       tick_index,         .y_min = NAN,
                                .y_max = NAN, .reference_y = NAN, .saturation_x = NAN};
        g_hash_table_insert(reader->point_indices, key, GUINT_TO_POINTER(index + 1));
    }
    return &chart->points.items[index];
}
/* NOLINTEND(performance-no-int-to-ptr) */

/* Returns the cell in Unicode NFC, without the apostrophe that escapes a spreadsheet formula. */
static const char *get_cell_text(const csv_table *table, const csv_row *row, uint32_t column)
{
    const char *cell = csv_get_cell(row, column);

    if (!g_str_is_ascii(cell)) {
        g_autofree char *composed = g_utf8_normalize(cell, -1, G_NORMALIZE_NFC);

        cell = ds_printf(table->ctx, "%s", composed);
    }
    bool is_escaped = cell[0] == '\'' && cell[1] && strchr("=+-@", cell[1]);

    return is_escaped ? cell + 1 : cell;
}

/* Returns a quantity in the syntax of parse_any_quantity(), and any other cell as its text.
 * Rejects an ambiguous number, and returns nullptr. */
static const char *read_normalized_cell(const csv_table *table, const csv_row *row, uint32_t column)
{
    const char *normalized = csv_normalize_cell(table, row, column);

    return normalized == csv_get_cell(row, column) ? get_cell_text(table, row, column) : normalized;
}

/* Sets the text of a struct cell_label. Equal numbers, such as 0.10 and 0,1, get the same text.
 * Rejects an ambiguous number. */
static bool read_label(void *cell_label)
{
    struct cell_label *label = cell_label;
    const char *cell = csv_get_cell(label->row, label->column);
    size_t digit_count = strspn(cell, "0123456789");
    char *end = nullptr;

    /* An integer is canonical already, and keeps all its digits. */
    if (digit_count > 0 && !cell[digit_count] && *cell != '0' &&
        digit_count < sizeof label->number) {
        label->text = memcpy(label->number, cell, digit_count + 1);
        return true;
    }
    const char *text = read_normalized_cell(label->table, label->row, label->column);

    label->text = text;
    if (text && *text && !text[strspn(text, "0123456789+-.eE")]) {
        double number = g_ascii_strtod(text, &end);

        if (!*end && isfinite(number)) {
            label->text = g_ascii_formatd(label->number, sizeof label->number, "%.15g", number);
        }
    }
    return text != nullptr;
}

/* Like read_label(), but an ambiguous number is no error. */
static bool try_read_label(struct cell_label *label)
{
    const char *cell = csv_get_cell(label->row, label->column);

    /* Only for speed: ds_try() copies 12 kB, and an ASCII cell without . or , is never rejected. */
    if (g_str_is_ascii(cell) && !strpbrk(cell, ".,")) {
        return read_label(label);
    }
    return ds_try(label->table->ctx, read_label, label, &(ds_error){});
}

static bool is_value_missing(const char *cell)
{
    return !*cell || g_ascii_strcasecmp(cell, "NaN") == 0;
}

/* Rejects a missing column, and returns DS_NONE for it. */
static uint32_t find_required_column(const csv_table *table, const char *name)
{
    const csv_row *header = &table->rows.items[table->header];
    uint32_t column = csv_find_column(table, name);

    if (column == DS_NONE) {
        csv_reject_row(table, header, "there is no column '%s'%s", name,
                       ds_did_you_mean(name, header->cells.items, header->cells.count).text);
    }
    return column;
}

static void append_columns(const csv_table *table, const ds_texts *names, ds_counts *columns)
{
    for (size_t i = 0; i < names->count; i++) {
        *DS_PUSH(table->ctx, columns) = find_required_column(table, names->items[i]);
    }
}

/* Finds the header row, and the columns that the options name. */
static bool resolve_columns(struct chart_reader *reader)
{
    ds_context *ctx = reader->chart->ctx;
    const struct chart_options *options = &reader->chart->options;
    csv_table *table = reader->table;

    if (!csv_find_header(table, options->x)) {
        csv_find_header(table, options->y.items[0]);
    }
    for (size_t i = 0; i < options->where.count; i++) {
        g_auto(GStrv) sides = g_strsplit(options->where.items[i], "=", 2);

        if (g_strv_length(sides) < 2) {
            return ds_refuse(ctx, "where", "expected COLUMN=VALUE, not '%s'",
                             options->where.items[i]);
        }
        const char *text = ds_printf(ctx, "%s", g_strstrip(sides[1]));

        *DS_PUSH(ctx, &reader->filters) =
            (struct row_filter){find_required_column(table, g_strstrip(sides[0])), text,
                                parse_any_quantity(text).value};
    }
    reader->saturation_column =
        strstr(options->y.items[0], "latency") ? csv_find_column(table, "saturation") : DS_NONE;
    reader->x_column = find_required_column(table, options->x);
    append_columns(table, &options->y, &reader->y_columns);
    append_columns(table, &options->also, &reader->y_columns);
    append_columns(table, &options->series, &reader->series_columns);
    append_columns(table, &options->panel, &reader->panel_columns);
    return ds_error_of(ctx)->status == DS_OK;
}

/* An unquoted 1,024 in a comma-separated row would shift the cells that follow it. */
static bool check_cell_count(const csv_table *table, const csv_row *row)
{
    size_t column_count = table->rows.items[table->header].cells.count;

    if (table->separator == ',' && row->cells.count > column_count) {
        return csv_reject_row(table, row,
                              "the row has %zu cells, but the header has %zu; write numbers "
                              "without commas, and quote text that has one",
                              row->cells.count, column_count);
    }
    return true;
}

/* A cell matches a filter as text or as a quantity. May reject an ambiguous number. */
static bool is_row_selected(const struct chart_reader *reader, const csv_row *row)
{
    for (size_t i = 0; i < reader->filters.count; i++) {
        const struct row_filter *filter = &reader->filters.items[i];

        if (strcmp(get_cell_text(reader->table, row, filter->column), filter->text) == 0) {
            continue;
        }
        if (isnan(filter->value) ||
            parse_any_quantity(read_normalized_cell(reader->table, row, filter->column)).value !=
                filter->value) {
            return false;
        }
    }
    return true;
}

/* Joins the cells of `columns` into the name of a panel or a series, such as "mesh, rows = 4". */
static GString *format_group_name(const struct chart_reader *reader, const csv_row *row,
                                  const ds_counts *columns, const ds_texts *column_names)
{
    GString *name = g_string_truncate(reader->group_name, 0);

    for (size_t i = 0; i < columns->count; i++) {
        struct cell_label label = {.table = reader->table, .row = row, .column = columns->items[i]};

        if (!try_read_label(&label)) {
            label.text = get_cell_text(reader->table, row, label.column);
        }
        g_string_append(name, i ? ", " : "");
        if (label.text == label.number) {
            g_string_append(name, column_names->items[i]);
            g_string_append(name, " = ");
        }
        g_string_append(name, label.text);
    }
    return name;
}

/* Adds the row's cell in y_columns[y_index] to its data point. */
static bool add_y_value(const struct chart_reader *reader, const csv_row *row, size_t y_index)
{
    struct chart *chart = reader->chart;
    const struct chart_options *options = &chart->options;
    uint32_t y_column = reader->y_columns.items[y_index];
    GString *name = format_group_name(reader, row, &reader->panel_columns, &options->panel);
    uint32_t panel_index =
        intern_name(chart->ctx, reader->panel_indices, &chart->panels, name->str);
    struct cell_label tick = {.table = reader->table, .row = row, .column = reader->x_column};
    double y = 0;

    name = format_group_name(reader, row, &reader->series_columns, &options->series);
    if (y_index >= options->y.count) {
        g_string_assign(name, options->also.items[y_index - options->y.count]);
    } else if (options->y.count > 1) {
        g_string_append(name, name->len ? ", " : "");
        g_string_append(name, options->y.items[y_index]);
    }
    uint32_t series_index =
        intern_name(chart->ctx, reader->series_indices, &chart->series, name->str);

    if (panel_index >= MAX_PANEL_COUNT || series_index >= MAX_SERIES_COUNT) {
        return csv_reject_row(reader->table, row,
                              "more than %d panels or %d series; choose some with --where",
                              MAX_PANEL_COUNT, MAX_SERIES_COUNT);
    }
    bool has_tick = read_label(&tick);
    const char *saturation = read_normalized_cell(reader->table, row, reader->saturation_column);

    if (!has_tick || !saturation) {
        return false;
    }
    uint32_t tick_index = intern_name(chart->ctx, reader->tick_indices, &chart->ticks, tick.text);
    struct data_point *point = find_or_add_point(reader, panel_index, series_index, tick_index);

    point->saturation_x = parse_any_quantity(saturation).value;
    if (is_value_missing(csv_get_cell(row, y_column))) {
        return true;
    }
    if (!csv_parse_real(reader->table, row, y_column, &y)) {
        return false;
    }
    point->row_count++;
    point->y_sum += y;
    point->y_min = fmin(point->y_min, y);
    point->y_max = fmax(point->y_max, y);
    return true;
}

static bool has_column(const ds_counts *columns, uint32_t column)
{
    for (size_t i = 0; i < columns->count; i++) {
        if (columns->items[i] == column) {
            return true;
        }
    }
    return false;
}

/* Removes a last row with `Total` in a numeric x column or in the first column. That row is data
 * if `Total` names a category, a series or a panel, or if --where tests that column. */
static void remove_totals_row(const struct chart_reader *reader)
{
    csv_table *table = reader->table;
    size_t row_count = table->rows.count;
    const csv_row *first_row = &table->rows.items[MIN(table->header + 1, row_count - 1)];
    struct cell_label first_tick = {.table = table, .row = first_row, .column = reader->x_column};
    bool is_first_column_used = reader->x_column == 0 || has_column(&reader->series_columns, 0) ||
                                has_column(&reader->panel_columns, 0);

    for (size_t i = 0; i < reader->filters.count; i++) {
        is_first_column_used |= reader->filters.items[i].column == 0;
    }
    if (try_read_label(&first_tick) && parse_any_quantity(first_tick.text).unit) {
        csv_remove_totals(table, table->header + 1, reader->x_column);
    }
    if (table->rows.count == row_count && !is_first_column_used) {
        csv_remove_totals(table, table->header + 1, 0);
    }
}

static bool read_rows(const struct chart_reader *reader)
{
    const csv_table *table = reader->table;
    const struct chart *chart = reader->chart;
    const ds_error *error = ds_error_of(chart->ctx);
    size_t skipped_count = 0;

    for (size_t i = table->header + 1; i < table->rows.count && error->status == DS_OK; i++) {
        const csv_row *row = &table->rows.items[i];

        if (!check_cell_count(table, row) || !is_row_selected(reader, row)) {
            continue;
        }
        if (is_value_missing(csv_get_cell(row, reader->x_column))) {
            skipped_count++;
            continue;
        }
        for (size_t y_index = 0; y_index < reader->y_columns.count; y_index++) {
            if (!add_y_value(reader, row, y_index)) {
                return false;
            }
        }
    }
    if (skipped_count > 0) {
        ds_note(chart->ctx, "%s: %zu rows have no %s, and are omitted", chart->name, skipped_count,
                chart->options.x);
    }
    return error->status == DS_OK;
}

/* The table of --reference has the columns x and y, and optionally figure, panel and series. A row
 * that matches no panel, series or tick of this chart is ignored. */
static bool read_reference_values(const struct chart_reader *reader)
{
    struct chart *chart = reader->chart;
    csv_table *table = csv_read_table(chart->ctx, chart->options.reference);

    if (!table) {
        return false;
    }
    csv_find_header(table, "x");
    uint32_t x_column = find_required_column(table, "x");
    uint32_t y_column = find_required_column(table, "y");
    uint32_t figure_column = csv_find_column(table, "figure");
    uint32_t panel_column = csv_find_column(table, "panel");
    uint32_t series_column = csv_find_column(table, "series");

    if (x_column == DS_NONE || y_column == DS_NONE) {
        return false;
    }
    for (size_t i = table->header + 1; i < table->rows.count; i++) {
        const csv_row *row = &table->rows.items[i];
        struct cell_label tick = {.table = table, .row = row, .column = x_column};
        double y = 0;

        if (!read_label(&tick) || !check_cell_count(table, row)) {
            return false;
        }
        uint32_t panel_index =
            find_index(reader->panel_indices, get_cell_text(table, row, panel_column));
        uint32_t series_index =
            find_index(reader->series_indices, get_cell_text(table, row, series_column));
        uint32_t tick_index = find_index(reader->tick_indices, tick.text);

        if (panel_index == DS_NONE || series_index == DS_NONE || tick_index == DS_NONE ||
            (figure_column != DS_NONE &&
             strcmp(get_cell_text(table, row, figure_column), chart->name) != 0)) {
            continue;
        }
        if (!csv_parse_real(table, row, y_column, &y)) {
            return false;
        }
        struct data_point *point = find_or_add_point(reader, panel_index, series_index, tick_index);

        if (!isnan(point->reference_y) && point->reference_y != y) {
            return csv_reject_row(table, row,
                                  "an earlier row has another y for x = %s; distinguish them by "
                                  "the columns figure, panel and series",
                                  tick.text);
        }
        point->reference_y = y;
        chart->has_reference = true;
    }
    return true;
}

bool read_chart(struct chart *chart, const char *path)
{
    g_autoptr(GString) group_name = g_string_new(nullptr);
    g_autoptr(GHashTable) panels = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) series = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) ticks = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) points = g_hash_table_new(nullptr, nullptr);
    struct chart_reader reader = {
        chart, csv_read_table(chart->ctx, path), .group_name = group_name, panels, series, ticks,
        points};

    if (!reader.table || !resolve_columns(&reader)) {
        return false;
    }
    remove_totals_row(&reader);
    if (!read_rows(&reader)) {
        return false;
    }
    if (chart->options.reference && !read_reference_values(&reader)) {
        return false;
    }
    bool has_values = chart->has_reference;

    for (size_t i = 0; i < chart->points.count; i++) {
        has_values |= chart->points.items[i].row_count > 0;
    }
    if (!has_values) {
        return ds_error_set(ds_error_of(chart->ctx), DS_BAD_INPUT, "%s: no row has both %s and %s",
                            path, chart->options.x, chart->options.y.items[0]);
    }
    return compute_chart_axes(chart);
}
