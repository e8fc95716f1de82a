/* Maps the columns of a layer table to fields. Under a header, every column is mapped by its
 * heading or rejected; only a table without a header is read by position. */
#include "columns.h"
#include <glib.h>
#include <string.h>

enum { MIN_KNOWN_HEADINGS = 3, MAX_HEADER_CANDIDATES = 100 };

/* The header decides which headings apply, because some letters have several meanings. */
enum notation {
    NOTATION_CONVOLUTION = 1 << 0,
    NOTATION_RS = 1 << 1, /* a convolution whose filter is R x S */
    NOTATION_GEMM = 1 << 2,
    NOTATION_ANY_CONVOLUTION = NOTATION_CONVOLUTION | NOTATION_RS,
    NOTATION_ANY = NOTATION_ANY_CONVOLUTION | NOTATION_GEMM,
};

#define INPUT "(ifmap|input|in|image|img|i)"
#define OUTPUT "(ofmap|output|out|o)"
#define FILTER "(filter|kernel|filt|f|k)(size)?"
#define HEIGHT "(height|h|y|rows)"
#define WIDTH "(width|w|x|cols|columns)"
#define CHANNELS "(channels?|ch|c)"
#define NUMBER_OF "(num|number|numberof|noof|n)?"

/* Patterns match an entire heading, reduced to lower-case letters and digits. The first entry of a
 * field gives its standard name. */
static const struct {
    enum field field;
    enum notation notations;
    const char *name, *pattern;
} headings[] = {
    {FIELD_NAME, NOTATION_ANY, "Layer name", "(layer|op|operator|module)(name)?|name|l"},
    {FIELD_INPUT_HEIGHT, NOTATION_ANY_CONVOLUTION, "IFMAP Height", INPUT HEIGHT "|height|h|hin"},
    {FIELD_INPUT_WIDTH, NOTATION_ANY_CONVOLUTION, "IFMAP Width", INPUT WIDTH "|width|w|win"},
    {FIELD_INPUT_SIZE, NOTATION_ANY_CONVOLUTION, "input_size", INPUT "size|resolution"},
    {FIELD_FILTER_HEIGHT, NOTATION_ANY_CONVOLUTION, "Filter Height", FILTER HEIGHT "|r"},
    {FIELD_FILTER_WIDTH, NOTATION_ANY_CONVOLUTION, "Filter Width", FILTER WIDTH},
    {FIELD_FILTER_WIDTH, NOTATION_RS, nullptr, "s"},
    {FIELD_FILTER_SIZE, NOTATION_ANY_CONVOLUTION, "kernel_size",
     "(filter|kernel|k)(size|shape)|kernel|filter"},
    {FIELD_CHANNELS, NOTATION_ANY_CONVOLUTION, "Channels", NUMBER_OF INPUT "?" CHANNELS "|cin"},
    {FIELD_FILTERS, NOTATION_ANY_CONVOLUTION, "Num Filter",
     NUMBER_OF "(filters?|kernels?|filt)|n|nf"},
    {FIELD_FILTERS, NOTATION_RS, nullptr, "k|m"},
    {FIELD_OUTPUT_CHANNELS, NOTATION_ANY_CONVOLUTION, "out_channels",
     NUMBER_OF OUTPUT CHANNELS "|cout"},
    {FIELD_STRIDE, NOTATION_ANY_CONVOLUTION, "Strides", "strides?|u"},
    {FIELD_STRIDE, NOTATION_CONVOLUTION, nullptr, "s"},
    {FIELD_STRIDE_HEIGHT, NOTATION_ANY_CONVOLUTION, "stride_h",
     "(strides?|s)" HEIGHT "|(h|vertical|row)stride"},
    {FIELD_STRIDE_WIDTH, NOTATION_ANY_CONVOLUTION, "stride_w",
     "(strides?|s)" WIDTH "|(w|horizontal|col|column)stride|strides?(2|across)"},
    {FIELD_PADDING, NOTATION_ANY_CONVOLUTION, "padding", "pad(s|ding)?"},
    {FIELD_PADDING_HEIGHT, NOTATION_ANY_CONVOLUTION, "padding_h", "(pad(ding)?|p)" HEIGHT},
    {FIELD_PADDING_WIDTH, NOTATION_ANY_CONVOLUTION, "padding_w", "(pad(ding)?|p)" WIDTH},
    {FIELD_GROUPS, NOTATION_ANY_CONVOLUTION, "groups", NUMBER_OF "groups?|g"},
    {FIELD_DILATION, NOTATION_ANY_CONVOLUTION, "dilation", "dilation(s|rate)?"},
    {FIELD_M, NOTATION_GEMM, "M", "(gemm)?m|tokens"},
    {FIELD_N, NOTATION_GEMM, "N", "(gemm)?n|out(put)?features"},
    {FIELD_K, NOTATION_GEMM, "K", "(gemm)?k|in(put)?features"},
    {FIELD_GEMM_COUNT, NOTATION_GEMM, "batch",
     "batch(count)?|b|" NUMBER_OF "(groups|heads|channels)"},
    {FIELD_BATCH_SIZE, NOTATION_ANY, "batch size", "batch(size)?"},
    {FIELD_REPEAT, NOTATION_ANY, "repeat", "repeats?|count"},
    {FIELD_SPARSITY, NOTATION_ANY, "Sparsity", "sparsity(ratio)?"},
    /* The only columns that are ignored. SCALE-Sim's Resnet50.csv derives Eh, Ew and e2. */
    {FIELD_COMMENT, NOTATION_ANY, "comment",
     "comments?|notes?|remarks?|description|(layer)?(id|index)|layer(no|number)|eh|ew|e2"},
};

bool is_numeric_cell(const char *cell)
{
    return g_ascii_isdigit(cell[strspn(cell, "+-.")]);
}

uint32_t count_leading_numbers(const csv_row *row)
{
    uint32_t count = 0;

    while (is_numeric_cell(csv_get_cell(row, count + 1))) {
        count++;
    }
    return count;
}

const char *get_field_name(const struct columns *columns, enum field field)
{
    const char *heading = csv_get_cell(&columns->header, columns->indices[field]);

    for (size_t i = 0; !*heading; i++) {
        heading = headings[i].field == field ? headings[i].name : "";
    }
    return heading;
}

/* The compiled patterns of `headings`, in the same order. */
static GPtrArray *compile_patterns(void)
{
    GPtrArray *patterns = g_ptr_array_new_with_free_func((GDestroyNotify)g_regex_unref);

    for (size_t i = 0; i < G_N_ELEMENTS(headings); i++) {
        g_autofree char *pattern = g_strdup_printf("^(%s)$", headings[i].pattern);

        g_ptr_array_add(patterns, g_regex_new(pattern, 0, 0, nullptr));
    }
    return patterns;
}

/* FIELD_COUNT for an unknown heading. A suffix in brackets, such as a unit, is not compared. */
static enum field find_field(const GPtrArray *patterns, const char *heading, enum notation notation)
{
    g_autoptr(GString) key = g_string_new(nullptr);

    for (const char *character = heading; *character && *character != '(' && *character != '[';
         character++) {
        if (g_ascii_isalnum(*character)) {
            g_string_append_c(key, g_ascii_tolower(*character));
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(headings); i++) {
        if ((headings[i].notations & notation) &&
            g_regex_match(patterns->pdata[i], key->str, 0, nullptr)) {
            return headings[i].field;
        }
    }
    return FIELD_COUNT;
}

static uint32_t count_known_headings(const GPtrArray *patterns, const csv_row *row,
                                     enum notation notation)
{
    uint32_t count = 0;

    for (size_t i = 0; i < row->cells.count; i++) {
        if (find_field(patterns, row->cells.items[i], notation) != FIELD_COUNT) {
            count++;
        }
    }
    return count;
}

static enum notation choose_notation(const GPtrArray *patterns, const csv_row *header)
{
    enum notation notation = NOTATION_CONVOLUTION;

    for (size_t i = 0; i < header->cells.count; i++) {
        if (g_ascii_strcasecmp(header->cells.items[i], "R") == 0) {
            notation = NOTATION_RS;
        }
    }
    bool is_gemm = count_known_headings(patterns, header, NOTATION_GEMM) >
                   count_known_headings(patterns, header, notation);
    return is_gemm ? NOTATION_GEMM : notation;
}

static bool is_data_row(const csv_row *row)
{
    uint32_t number_count = 0;

    for (size_t i = 0; i < row->cells.count; i++) {
        if (is_numeric_cell(row->cells.items[i])) {
            number_count++;
        }
    }
    return number_count >= GEMM_NUMBER_COUNT;
}

/* The header is the row above the data with the most known headings, or else a commented
 * header. Without either, it is the last row with more than three cells, whose unknown headings are
 * then rejected. */
static void find_header(const csv_table *table, const GPtrArray *patterns, struct columns *columns)
{
    uint32_t best_count = 0;
    uint32_t candidate_count = 0;

    for (size_t i = 0; i < table->rows.count && candidate_count < MAX_HEADER_CANDIDATES; i++) {
        const csv_row *row = &table->rows.items[i];

        if (is_data_row(row)) {
            break;
        }
        if (row->cells.count < MIN_KNOWN_HEADINGS) {
            continue;
        }
        uint32_t count = count_known_headings(patterns, row, NOTATION_ANY);
        bool is_better = best_count >= MIN_KNOWN_HEADINGS
                             ? count > best_count
                             : count >= MIN_KNOWN_HEADINGS || row->cells.count > GEMM_NUMBER_COUNT;

        candidate_count++;
        if (is_better) {
            best_count = count;
            columns->header = *row;
            columns->first_row = i + 1;
        }
    }
    if (best_count < MIN_KNOWN_HEADINGS &&
        count_known_headings(patterns, &table->commented_header, NOTATION_ANY) >=
            MIN_KNOWN_HEADINGS) {
        columns->header = table->commented_header;
        columns->first_row = 0;
    }
}

/* SCALE-Sim's own files repeat a heading in two ways: "IFMAP Width" also heads the height in its
 * DeepBench files, and a second "Strides" is the horizontal stride. */
static enum field resolve_repeated_heading(struct columns *columns, enum field field,
                                           uint32_t index)
{
    if (index == 0 || columns->indices[field] != index - 1) {
        return field;
    }
    if (field == FIELD_INPUT_WIDTH && !has_column(columns, FIELD_INPUT_HEIGHT)) {
        columns->indices[FIELD_INPUT_HEIGHT] = index - 1;
        columns->indices[FIELD_INPUT_WIDTH] = DS_NONE;
    }
    return field == FIELD_STRIDE ? FIELD_STRIDE_WIDTH : field;
}

static bool map_heading(const csv_table *table, struct columns *columns, uint32_t index,
                        enum field field)
{
    const csv_row *header = &columns->header;

    if (field == FIELD_COUNT) {
        return csv_reject_row(
            table, header, "unknown column '%.80s'; the columns of %s", csv_get_cell(header, index),
            columns->is_gemm ? "a matrix product are name, M, N, K, batch, repeat and comment"
                             : "a convolution are name, height, width, filter height, filter "
                               "width, channels, filters, stride, padding, groups, repeat and "
                               "comment, and those of a matrix product name, M, N and K");
    }
    field = resolve_repeated_heading(columns, field, index);
    if (has_column(columns, field) && field != FIELD_COMMENT) {
        return csv_reject_row(table, header, "the columns '%.80s' and '%.80s' mean the same",
                              get_field_name(columns, field), csv_get_cell(header, index));
    }
    columns->indices[field] = index;
    return true;
}

static bool require_column(const csv_table *table, const struct columns *columns, enum field field)
{
    if (has_column(columns, field)) {
        return true;
    }
    return csv_reject_row(table, &columns->header, "the column '%s' is missing",
                          get_field_name(columns, field));
}

/* Each axis needs its own column or the column for both; an optional field may have neither. */
static bool check_axis_columns(const csv_table *table, const struct columns *columns,
                               enum field height, bool is_required)
{
    bool has_height = has_column(columns, height);
    bool has_width = has_column(columns, height + AXIS_WIDTH);

    if (has_column(columns, height + AXIS_BOTH)) {
        if (!has_height || !has_width) {
            return true;
        }
        return csv_reject_row(table, &columns->header, "'%s' and '%s' override the column '%s'",
                              get_field_name(columns, height),
                              get_field_name(columns, height + AXIS_WIDTH),
                              get_field_name(columns, height + AXIS_BOTH));
    }
    if (!is_required && !has_height && !has_width) {
        return true;
    }
    return require_column(table, columns, height) &&
           require_column(table, columns, height + AXIS_WIDTH);
}

static bool check_columns(const csv_table *table, const struct columns *columns)
{
    if (columns->is_gemm) {
        return require_column(table, columns, FIELD_M) && require_column(table, columns, FIELD_N) &&
               require_column(table, columns, FIELD_K);
    }
    bool has_output_channels = has_column(columns, FIELD_OUTPUT_CHANNELS);

    if (has_output_channels && has_column(columns, FIELD_FILTERS)) {
        return csv_reject_row(table, &columns->header, "the columns '%s' and '%s' mean the same",
                              get_field_name(columns, FIELD_FILTERS),
                              get_field_name(columns, FIELD_OUTPUT_CHANNELS));
    }
    return check_axis_columns(table, columns, FIELD_INPUT_HEIGHT, true) &&
           check_axis_columns(table, columns, FIELD_FILTER_HEIGHT, true) &&
           check_axis_columns(table, columns, FIELD_STRIDE_HEIGHT, false) &&
           check_axis_columns(table, columns, FIELD_PADDING_HEIGHT, false) &&
           require_column(table, columns, FIELD_CHANNELS) &&
           require_column(table, columns,
                          has_output_channels ? FIELD_OUTPUT_CHANNELS : FIELD_FILTERS);
}

static bool map_named_columns(const csv_table *table, const GPtrArray *patterns,
                              struct columns *columns)
{
    const csv_row *header = &columns->header;
    enum notation notation = choose_notation(patterns, header);

    columns->is_gemm = notation == NOTATION_GEMM;
    columns->end = (uint32_t)header->cells.count;
    for (uint32_t i = 0; i < header->cells.count; i++) {
        const char *heading = header->cells.items[i];

        if (*heading && !map_heading(table, columns, i, find_field(patterns, heading, notation))) {
            return false;
        }
    }
    /* A data frame's index has no heading. */
    if (!*csv_get_cell(header, 0) && !has_column(columns, FIELD_NAME)) {
        columns->indices[FIELD_NAME] = 0;
    }
    return check_columns(table, columns);
}

/* The first row with numbers selects SCALE-Sim's convolution or GEMM format. */
static bool map_positional_columns(const csv_table *table, struct columns *columns)
{
    static const enum field gemm_fields[] = {FIELD_NAME, FIELD_M, FIELD_N, FIELD_K};
    static const enum field convolution_fields[] = {
        FIELD_NAME,         FIELD_INPUT_HEIGHT, FIELD_INPUT_WIDTH, FIELD_FILTER_HEIGHT,
        FIELD_FILTER_WIDTH, FIELD_CHANNELS,     FIELD_FILTERS,     FIELD_STRIDE};

    for (; columns->first_row < table->rows.count; columns->first_row++) {
        const csv_row *row = &table->rows.items[columns->first_row];

        if (count_leading_numbers(row) > 0 || is_data_row(row)) {
            break;
        }
    }
    if (columns->first_row == table->rows.count) {
        return ds_error_set(ds_error_of(table->ctx), DS_BAD_INPUT,
                            "%s: no row is a layer: a name and then 7 or 3 numbers, separated by "
                            "commas, semicolons or tabs",
                            table->path);
    }
    const csv_row *row = &table->rows.items[columns->first_row];
    uint32_t number_count = count_leading_numbers(row);

    if (number_count > 0 && strchr(csv_get_cell(row, number_count), ':')) {
        number_count--; /* The last is a sparsity ratio, n:m. */
    }
    columns->is_gemm = number_count == GEMM_NUMBER_COUNT;
    if (!columns->is_gemm && number_count < CONVOLUTION_NUMBER_COUNT) {
        return csv_reject_row(table, row,
                              "expected a name and then 7 numbers (input height and width, filter "
                              "height and width, channels, filters, stride) or 3 (M, N, K), but "
                              "found %u; other columns need a header",
                              number_count);
    }
    const enum field *fields = columns->is_gemm ? gemm_fields : convolution_fields;

    columns->end = columns->is_gemm ? G_N_ELEMENTS(gemm_fields) : G_N_ELEMENTS(convolution_fields);
    for (uint32_t i = 0; i < columns->end; i++) {
        columns->indices[fields[i]] = i;
    }
    return true;
}

bool find_columns(const csv_table *table, struct columns *columns)
{
    g_autoptr(GPtrArray) patterns = compile_patterns();

    *columns = (struct columns){};
    for (enum field field = 0; field < FIELD_COUNT; field++) {
        columns->indices[field] = DS_NONE;
    }
    find_header(table, patterns, columns);
    return columns->header.cells.count > 0 ? map_named_columns(table, patterns, columns)
                                           : map_positional_columns(table, columns);
}
