/* The reader of CSV tables. It accepts commas, semicolons or tabs as the separator, quoted cells,
 * any line endings, empty rows and # comments. csv_read.c splits a file into cells, csv_number.c
 * parses numbers, and csv_table.c looks up rows and columns. */
#ifndef COMMON_CSV_TABLE_H
#define COMMON_CSV_TABLE_H

#include <desim/plugin.h>

/* Cells are trimmed, and trailing empty cells are dropped. */
typedef struct csv_row {
    uint32_t line; /* the first line of the row in the file, from 1 */
    ds_texts cells;
} csv_row;

typedef struct csv_table {
    ds_context *ctx; /* owns the memory and receives the errors */
    const char *path;
    char separator;
    bool decimal_comma;     /* some cell has a decimal comma, as in 12,5 */
    bool decimal_point;     /* some cell has a decimal point, as in 12.5 */
    DS_ARRAY(csv_row) rows; /* without empty rows, comments and rows of dashes */
    size_t header;          /* the index of the header row; the data rows follow it */
    /* The last # comment above the first row, split into cells. NumPy writes its header so. */
    csv_row commented_header;
} csv_table;

/* Rejects a file without rows, or with more than 64 MiB or 4,096 columns, and returns nullptr. */
csv_table *csv_read_table(ds_context *ctx, const char *path);

/* Sets table->header to the first row that has a column `name`, which skips any title. Returns
 * false, and records no error, if there is no such row. */
bool csv_find_header(csv_table *table, const char *name);

/* Returns the index of the header's column that matches `name` by ds_keys_match(), or DS_NONE. */
uint32_t csv_find_column(const csv_table *table, const char *name);

/* Returns "" for a missing cell, also if `column` is DS_NONE. */
const char *csv_get_cell(const csv_row *row, uint32_t column);

/* Removes the last row, with a note, if it is after `first_row` and is the only row from there on
 * whose cell in `column` is `Total`, `Totals` or `Grand total`. */
void csv_remove_totals(csv_table *table, size_t first_row, uint32_t column);

/* Records DS_BAD_INPUT as "file:line: message". Returns false. */
DS_PRINTF(3, 4)
bool csv_reject_row(const csv_table *table, const csv_row *row, const char *format, ...);

/* These parse numbers as a spreadsheet writes them: 12.0, 1.2E+3, 12,5 or 1,234,567. They reject an
 * invalid or ambiguous number with its file, line and column. */
bool csv_parse_integer(const csv_table *table, const csv_row *row, uint32_t column, uint64_t *out);
bool csv_parse_real(const csv_table *table, const csv_row *row, uint32_t column, double *out);

/* For a cell that may be a quantity or a label. Returns a quantity in the syntax of
 * parse_any_quantity(), such as 1234.5ms for 1.234,5 ms, and other text unchanged. Rejects a number
 * that is ambiguous or not ASCII, and returns nullptr. */
const char *csv_normalize_cell(const csv_table *table, const csv_row *row, uint32_t column);

/* Sets table->decimal_comma or table->decimal_point if `cell` is a quantity with that mark. */
void csv_detect_decimal_mark(csv_table *table, const char *cell);

/* A number, size, time, rate or frequency in its base unit: "", "B", "ps", "B/s" or "Hz". For any
 * other text, `value` is NaN and `unit` is nullptr. */
typedef struct parsed_quantity {
    double value;
    const char *unit;
} parsed_quantity;

parsed_quantity parse_any_quantity(const char *text);

#endif
