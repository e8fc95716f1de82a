/* Reads CSV rows through field tables, so that cells and YAML keys have the same validation. */
#ifndef INPUTS_CSV_FIELDS_H
#define INPUTS_CSV_FIELDS_H

#include "plugins/common/csv_table.h"

/* A parameter without such an entry is a column under its own name. */
struct column {
    const char *title;
    const char *key;      /* the parameter that it sets, if that has another name */
    const char *synonyms; /* other titles, separated by spaces */
};

struct table_format {
    const char *required_title;    /* identifies the header row */
    const struct column *columns;  /* ends with DS_END */
    const ds_field *parameters[4]; /* ends with nullptr */
};

/* Reads a table, and replaces each synonym in its header by the column's title. Rejects a duplicate
 * column, and an unknown one unless its title marks it as an annotation. */
csv_table *open_table(ds_context *ctx, const char *path, const struct table_format *format);

/* `columns` may be nullptr. */
const char *get_column_title(const struct column *columns, const char *key);

/* Returns "" if the table has no column `title`. */
const char *get_cell_by_title(const csv_table *table, const csv_row *row, const char *title);

/* Reads a row as ds_fields_read() reads a map; an empty cell takes the default. `columns`, which
 * may be nullptr, gives the titles that differ from their field's name. */
bool read_row_fields(const csv_table *table, const csv_row *row, const ds_field *fields,
                     const struct column *columns, void *object);

/* Whether `text` is empty, false for a boolean field, or the default of a count. */
bool is_default_text(const ds_field *field, const char *text);

#endif
