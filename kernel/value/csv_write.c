/* The CSV writer: a header, and one row for each map. */
#include "value_internal.h"

#include <csv.h>
#include <string.h>

static bool is_container(const ds_value *value)
{
    return ds_type_of(value) == DS_VALUE_LIST || ds_type_of(value) == DS_VALUE_MAP;
}

static void flatten_value(ds_value *row, const char *prefix, const ds_value *value)
{
    if (!is_container(value)) {
        ds_put(row, prefix ? prefix : "value", ds_value_copy(value));
    }
    for (size_t i = 0; i < ds_length(value); i++) {
        g_autofree char *key =
            ds_key(value, i) ? g_strdup(ds_key(value, i)) : g_strdup_printf("%zu", i);
        g_autofree char *name = prefix ? g_strconcat(prefix, ".", key, nullptr) : g_strdup(key);

        flatten_value(row, name, ds_item(value, i));
    }
}

static ds_value *create_row(const ds_value *value)
{
    ds_value *row = ds_new_map();

    if (!is_result(value)) {
        flatten_value(row, nullptr, value);
        return row;
    }
    for (size_t i = 0; i < ds_length(value); i++) {
        if (ds_as_text(ds_item(value, i))) {
            flatten_value(row, ds_key(value, i), ds_item(value, i));
        }
    }
    flatten_value(row, "clock", ds_lookup(value, "graph.clock"));
    flatten_value(row, nullptr, ds_get(value, "results"));
    return row;
}

static bool is_flat_map(const ds_value *value)
{
    for (size_t i = 0; i < ds_length(value); i++) {
        if (is_container(ds_item(value, i))) {
            return false;
        }
    }
    return ds_type_of(value) == DS_VALUE_MAP;
}

/* Whether a spreadsheet would evaluate `text` instead of displaying it. */
static bool is_spreadsheet_formula(const char *text)
{
    char *end = nullptr;

    if (!*text || !strchr("=+-@\t\r", *text)) {
        return false;
    }
    g_ascii_strtod(text, &end);
    return *end != '\0';
}

static void write_cell(GString *out, const char *text, size_t column)
{
    g_autofree char *escaped =
        is_spreadsheet_formula(text) ? g_strconcat("'", text, nullptr) : nullptr;
    const char *cell = escaped ? escaped : text;
    size_t length = strlen(cell);

    if (column) {
        g_string_append_c(out, ',');
    }
    if (strpbrk(cell, ",;\"\t\r\n")) {
        size_t start = out->len;

        g_string_set_size(out, start + csv_write(nullptr, 0, cell, length));
        csv_write(out->str + start, out->len - start, cell, length);
    } else {
        g_string_append(out, cell);
    }
}

void write_csv(GString *out, const ds_value *value)
{
    size_t row_count = get_list_length(value);
    g_autofree const ds_value **rows = g_new(const ds_value *, row_count);
    DS_AUTO ds_value *flattened = ds_new_list(); /* owns the rows that were not flat */
    DS_AUTO ds_value *columns = ds_new_map();

    for (size_t row = 0; row < row_count; row++) {
        const ds_value *item = get_list_item(value, row);

        rows[row] = is_flat_map(item) ? item : ds_append(flattened, create_row(item));
        for (size_t column = 0; column < ds_length(rows[row]); column++) {
            if (!ds_get(columns, ds_key(rows[row], column))) {
                ds_put(columns, ds_key(rows[row], column), nullptr);
            }
        }
    }
    for (size_t column = 0; column < ds_length(columns); column++) {
        write_cell(out, ds_key(columns, column), column);
    }
    g_string_append_c(out, '\n');
    for (size_t row = 0; row < row_count; row++) {
        for (size_t column = 0; column < ds_length(columns); column++) {
            write_cell(out, ds_text_at(rows[row], ds_key(columns, column)), column);
        }
        g_string_append_c(out, '\n');
    }
}
