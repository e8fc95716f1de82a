/* Splits a CSV file into rows and cells. libcsv receives one line at a time, so that each row has a
 * line number and comments need not be valid CSV. */
#include "csv_table.h"

#include <assert.h>
#include <csv.h>
#include <desim/file.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BYTES = 64 << 20, MAX_COLUMNS = 4096, MAX_SAMPLE_LINES = 1000 };

struct reader {
    csv_table *table;
    char *next_cell, *storage_end; /* the unused part of the storage for all cells */

    /* The current row. */
    const char *cells[MAX_COLUMNS];
    size_t cell_count;
    size_t trimmed_count; /* without trailing empty cells */
    uint32_t first_line;
    bool is_open;     /* a quoted cell may continue on the next line */
    bool has_content; /* some cell has a character other than a dash */
};

/* Includes the line ending: LF, CR or CR LF. */
static size_t measure_line(const char *line)
{
    size_t length = strcspn(line, "\r\n");

    if (line[length] == '\r') {
        length++;
    }
    return line[length] == '\n' ? length + 1 : length;
}

/* Whether the line is a # comment or Excel's `sep=` line. #N/A, and a code in capitals such as
 * #REF! or #NAME? before a separator, are cells: the caller must reject the row. */
static bool is_comment(const char *line)
{
    line += strspn(line, " ");
    if (*line != '#') {
        return g_ascii_strncasecmp(line, "sep=", 4) == 0;
    }
    const char *code_end = line + 1 + strspn(line + 1, G_CSET_A_2_Z "/0");
    bool is_code =
        code_end > line + 1 && strspn(code_end, "!?") == 1 && strspn(code_end + 1, ",;\t") > 0;

    return !is_code && g_ascii_strncasecmp(line, "#N/A", 4) != 0;
}

/* Ignores quoted text. A tab next to another separator or a line ending is only padding. */
static bool has_separator(const char *line, char separator)
{
    bool is_quoted = false;

    for (size_t i = 0; line[i] && line[i] != '\r' && line[i] != '\n'; i++) {
        if (line[i] == '"') {
            is_quoted = !is_quoted;
        }
        if (is_quoted || line[i] != separator) {
            continue;
        }
        bool is_padding = i == 0 || strchr(",;\t", line[i - 1]) || strchr(",;\r\n", line[i + 1]);

        if (separator != '\t' || !is_padding) {
            return true;
        }
    }
    return false;
}

/* Returns the separator that occurs in most lines. The comma loses ties, because it also occurs
 * in numbers. */
static char detect_separator(const char *text)
{
    char best = ',';
    size_t best_count = 1;

    for (const char *candidate = ",;\t"; *candidate; candidate++) {
        size_t line_count = 0;
        const char *line = text;

        for (size_t i = 0; *line && i < MAX_SAMPLE_LINES; i++, line += measure_line(line)) {
            if (!is_comment(line) && has_separator(line, *candidate)) {
                line_count++;
            }
        }
        if (line_count >= best_count) {
            best_count = line_count;
            best = *candidate;
        }
    }
    return best;
}

static void add_cell(void *bytes, size_t length, void *user_data)
{
    struct reader *reader = user_data;
    char *cell = reader->next_cell;

    reader->next_cell += length + 1;
    assert(reader->next_cell <= reader->storage_end);
    if (length > 0) {
        memcpy(cell, bytes, length);
    }
    cell[length] = '\0';
    g_strstrip(cell);
    if (reader->cell_count < MAX_COLUMNS) {
        reader->cells[reader->cell_count] = cell;
    }
    reader->cell_count++;
    if (*cell) {
        reader->trimmed_count = reader->cell_count;
        reader->has_content |= cell[strspn(cell, "-")] != '\0';
        csv_detect_decimal_mark(reader->table, cell);
    }
}

static void finish_row(int, void *user_data)
{
    struct reader *reader = user_data;
    csv_table *table = reader->table;
    size_t count = reader->trimmed_count;

    if (count > MAX_COLUMNS) {
        return; /* read_rows() reports it */
    }
    if (reader->has_content) {
        ds_texts cells = {DS_NEW(table->ctx, const char *, count), count, count};

        memcpy(cells.items, reader->cells, count * sizeof *cells.items);
        *DS_PUSH(table->ctx, &table->rows) = (csv_row){reader->first_line, cells};
    }
    reader->cell_count = reader->trimmed_count = 0;
    reader->is_open = reader->has_content = false;
}

static void split_commented_header(csv_table *table, const char *comment)
{
    const char separator[] = {table->separator, '\0'};
    const char *text = ds_printf(table->ctx, "%.*s", (int)measure_line(comment), comment);
    g_auto(GStrv) cells = g_strsplit(strchr(text, '#') + 1, separator, MAX_COLUMNS);

    for (char **cell = cells; *cell; cell++) {
        *DS_PUSH(table->ctx, &table->commented_header.cells) =
            ds_printf(table->ctx, "%s", g_strstrip(*cell));
    }
}

/* Replaces libcsv's default, which would also trim tabs. */
static int is_space(unsigned char character)
{
    return character == ' ';
}

/* Returns an error message about the row at reader->first_line, or nullptr. */
static const char *read_rows(struct reader *reader, struct csv_parser *parser, const char *text)
{
    csv_table *table = reader->table;
    const char *header_comment = nullptr;

    for (uint32_t line = 1; *text && reader->trimmed_count <= MAX_COLUMNS; line++) {
        size_t length = measure_line(text);

        if (!reader->is_open && !is_comment(text)) {
            reader->is_open = true;
            reader->first_line = line;
            if (g_str_has_prefix(text, "```")) {
                return "a Markdown fence is not CSV; remove the line";
            }
        }
        if (reader->is_open) {
            if (csv_parse(parser, text, length, add_cell, finish_row, reader) != length) {
                return csv_strerror(csv_error(parser));
            }
        } else if (table->rows.count == 0 && text[strspn(text, " ")] == '#' &&
                   has_separator(text, table->separator)) {
            header_comment = text;
            table->commented_header.line = line;
        }
        text += length;
    }
    if (header_comment) {
        split_commented_header(table, header_comment);
    }
    /* Strict mode applies only to the end of the file: a quote inside a cell is text, but an
     * unclosed quote has consumed all later rows. */
    csv_set_opts(parser, CSV_STRICT | CSV_STRICT_FINI);
    if (csv_fini(parser, add_cell, finish_row, reader) != 0) {
        return "a quote is opened and never closed";
    }
    return reader->trimmed_count > MAX_COLUMNS ? "more than 4,096 columns" : nullptr;
}

static bool parse_table(csv_table *table, const char *text, size_t size)
{
    char *storage = DS_NEW(table->ctx, char, size + 2);
    struct reader reader = {
        .table = table, .next_cell = storage, .storage_end = storage + size + 2};
    struct csv_parser parser;

    table->separator = detect_separator(text);
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)table->separator);
    if (table->separator == '\t') {
        csv_set_space_func(&parser, is_space);
    }
    const char *message = read_rows(&reader, &parser, text);

    csv_free(&parser);
    if (message) {
        return csv_reject_row(table, &(csv_row){.line = reader.first_line}, "%s", message);
    }
    if (table->rows.count == 0) {
        return ds_error_set(ds_error_of(table->ctx), DS_BAD_INPUT, "%s: the table is empty",
                            table->path);
    }
    return true;
}

csv_table *csv_read_table(ds_context *ctx, const char *path)
{
    csv_table *table = DS_NEW(ctx, csv_table, 1);
    size_t size = 0;
    char *text = ds_text_read(path, MAX_BYTES, &size, ds_error_of(ctx));

    if (!text) {
        return nullptr;
    }
    assert(strlen(text) == size); /* ds_text_read() rejects NUL bytes */
    *table = (csv_table){.ctx = ctx, .path = ds_printf(ctx, "%s", path)};
    bool is_valid = parse_table(table, text, size);

    free(text);
    return is_valid ? table : nullptr;
}
