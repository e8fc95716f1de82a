/* Looks up the header, columns and cells of a CSV table, and reports errors in its rows. */
#include "csv_table.h"

#include <assert.h>
#include <glib.h>
#include <string.h>

/* An exact match takes precedence, because a row may have both time_ms and time_Ms. */
static uint32_t find_column(const csv_row *row, const char *name)
{
    uint32_t found = DS_NONE;

    for (uint32_t i = 0; i < row->cells.count; i++) {
        if (strcmp(row->cells.items[i], name) == 0) {
            return i;
        }
        if (found == DS_NONE && ds_keys_match(row->cells.items[i], name)) {
            found = i;
        }
    }
    return found;
}

bool csv_find_header(csv_table *table, const char *name)
{
    for (size_t i = 0; i < table->rows.count; i++) {
        if (find_column(&table->rows.items[i], name) != DS_NONE) {
            table->header = i;
            return true;
        }
    }
    return false;
}

uint32_t csv_find_column(const csv_table *table, const char *name)
{
    assert(table->header < table->rows.count);
    return find_column(&table->rows.items[table->header], name);
}

const char *csv_get_cell(const csv_row *row, uint32_t column)
{
    return column < row->cells.count ? row->cells.items[column] : "";
}

bool csv_reject_row(const csv_table *table, const csv_row *row, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return ds_error_set(ds_error_of(table->ctx), DS_BAD_INPUT, "%s:%u: %s", table->path, row->line,
                        message);
}

static bool is_totals_label(const char *label)
{
    g_autofree char *key = g_strdelimit(g_strdup(label), ":", ' ');

    return ds_keys_match(key, "total") || ds_keys_match(key, "totals") ||
           ds_keys_match(key, "grand total") || ds_keys_match(key, "grand totals");
}

void csv_remove_totals(csv_table *table, size_t first_row, uint32_t column)
{
    const csv_row *last_row = &table->rows.items[table->rows.count - 1];
    const char *label = csv_get_cell(last_row, column);

    if (table->rows.count < first_row + 2 || !is_totals_label(label)) {
        return;
    }
    for (const csv_row *row = &table->rows.items[first_row]; row < last_row; row++) {
        if (g_ascii_strcasecmp(csv_get_cell(row, column), label) == 0) {
            return;
        }
    }
    ds_note(table->ctx, "%s:%u: skipped as a row of totals", table->path, last_row->line);
    table->rows.count--;
}
