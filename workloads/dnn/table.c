/* Layer tables: SCALE-Sim's topology files, and tables with other common headings. A row is a
 * convolution or a matrix product; rows of one cell are titles. columns.c maps the columns. */
#include "columns.h"
#include "layers.h"
#include <glib.h>
#include <string.h>

enum { MAX_LISTED_NAMES = 32 };
enum { MAX_GEMM_COUNT_COLUMN = 5 }; /* after the name, M, N, K and a sparsity ratio */

enum note { DEPTHWISE, NOT_DEPTHWISE, SPARSE, NOTE_COUNT };

static const char *const note_messages[NOTE_COUNT] = {
    "depthwise because of DP in the name, as in SCALE-Sim (a `groups` column overrides that)",
    "not depthwise despite DP in the name, as the table gives output channels (add a `groups` "
    "column)",
    "run as dense, as in SCALE-Sim without SparsitySupport",
};

/* A comma-separated list of layer names for a note. */
struct name_list {
    const char *text;
    size_t count;
};

struct reader {
    const csv_table *table;
    struct columns columns;
    bool rounds_up;
    const csv_row *row;
    struct name_list noted_layers[NOTE_COUNT];
};

static void add_to_note(struct reader *reader, enum note note, const char *name)
{
    ds_context *ctx = reader->table->ctx;
    struct name_list *list = &reader->noted_layers[note];

    list->count++;
    if (list->count == 1) {
        list->text = ds_printf(ctx, "%.80s", name);
    } else if (list->count <= MAX_LISTED_NAMES + 1) {
        list->text = ds_printf(ctx, "%s, %.80s", list->text,
                               list->count <= MAX_LISTED_NAMES ? name : "and more");
    }
}

static const char *get_cell(const struct reader *reader, enum field field)
{
    return csv_get_cell(reader->row, reader->columns.indices[field]);
}

static bool check_range(const struct reader *reader, const char *name, uint64_t number,
                        uint32_t minimum, uint32_t *out)
{
    if (number < minimum || number > INT32_MAX) {
        return csv_reject_row(reader->table, reader->row, "%s must be from %u to %d", name, minimum,
                              INT32_MAX);
    }
    *out = (uint32_t)number;
    return true;
}

static bool read_number(const struct reader *reader, enum field field, uint32_t minimum,
                        uint32_t *out)
{
    const char *name = get_field_name(&reader->columns, field);
    uint64_t number;

    if (!*get_cell(reader, field)) {
        return csv_reject_row(reader->table, reader->row, "%s is missing", name);
    }
    return csv_parse_integer(reader->table, reader->row, reader->columns.indices[field], &number) &&
           check_range(reader, name, number, minimum, out);
}

/* Leaves `out` unchanged if the cell is empty or the table lacks the column. */
static bool read_optional_number(const struct reader *reader, enum field field, uint32_t *out)
{
    return *get_cell(reader, field) ? read_number(reader, field, 1, out) : true;
}

/* A cell for both axes: 3, 3x5 or (3, 5). */
static bool read_pair(const struct reader *reader, enum field field, uint32_t minimum,
                      uint32_t values[static 2])
{
    const char *cell = get_cell(reader, field);

    if (strpbrk(cell, "xX([")) {
        g_auto(GStrv) parts = g_regex_split_simple(
            "^(?|(\\d+) *x *(\\d+)|[([] *(\\d+) *, *(\\d+) *[])])$", cell, G_REGEX_CASELESS, 0);
        const char *name = get_field_name(&reader->columns, field);

        if (g_strv_length(parts) > 2) {
            return check_range(reader, name, g_ascii_strtoull(parts[1], nullptr, 10), minimum,
                               &values[AXIS_HEIGHT]) &&
                   check_range(reader, name, g_ascii_strtoull(parts[2], nullptr, 10), minimum,
                               &values[AXIS_WIDTH]);
        }
    }
    bool is_read = read_number(reader, field, minimum, &values[AXIS_HEIGHT]);

    values[AXIS_WIDTH] = values[AXIS_HEIGHT];
    return is_read;
}

/* Reads the field whose first column is `height`. A value in an axis's own column overrides the
 * column for both. Without any of the three columns, `values` stays unchanged. */
static bool read_axes(const struct reader *reader, enum field height, uint32_t minimum,
                      uint32_t values[static 2])
{
    bool has_pair = has_column(&reader->columns, height + AXIS_BOTH);

    if (has_pair && !read_pair(reader, height + AXIS_BOTH, minimum, values)) {
        return false;
    }
    for (enum axis axis = AXIS_HEIGHT; axis < AXIS_BOTH; axis++) {
        enum field field = height + axis;
        bool is_given = has_pair ? *get_cell(reader, field) : has_column(&reader->columns, field);

        if (is_given && !read_number(reader, field, minimum, &values[axis])) {
            return false;
        }
    }
    return true;
}

/* For a feature that is not modeled: rejects any value of `field` other than 1. */
static bool require_one(const struct reader *reader, enum field field, const char *reason)
{
    uint32_t values[2] = {1, 1};

    if (*get_cell(reader, field) && !read_pair(reader, field, 1, values)) {
        return false;
    }
    if (values[AXIS_HEIGHT] == 1 && values[AXIS_WIDTH] == 1) {
        return true;
    }
    return csv_reject_row(reader->table, reader->row, "%s is %s, but must be 1: %s",
                          get_field_name(&reader->columns, field), get_cell(reader, field), reason);
}

static bool multiply_by_groups(const struct reader *reader, const ds_layer *layer, uint32_t *count)
{
    if ((uint64_t)*count * layer->groups > INT32_MAX) {
        return csv_reject_row(reader->table, reader->row, "%s has more than %d channels or filters",
                              layer->name, INT32_MAX);
    }
    *count *= layer->groups;
    return true;
}

/* Cells without a heading. As in SCALE-Sim, n:m is a sparsity ratio, and a number after M, N and K
 * is `gemm_count`. Text is a comment. Any other number but 1 would be lost, and is rejected. */
static bool read_extra_cells(struct reader *reader, const char *name, uint32_t *gemm_count)
{
    const struct columns *columns = &reader->columns;
    bool accepts_count = columns->is_gemm && !has_column(columns, FIELD_GEMM_COUNT);

    for (uint32_t i = 1; i < reader->row->cells.count; i++) {
        const char *cell = csv_get_cell(reader->row, i);
        bool is_extra =
            i >= columns->end || (columns->header.line && !*csv_get_cell(&columns->header, i));
        bool may_be_ratio = is_extra || i == columns->indices[FIELD_SPARSITY];
        uint64_t number;

        if (!may_be_ratio || !is_numeric_cell(cell) || strcmp(cell, "1:1") == 0) {
            continue;
        }
        if (!is_extra || strchr(cell, ':')) {
            add_to_note(reader, SPARSE, name);
            continue;
        }
        if (!csv_parse_integer(reader->table, reader->row, i, &number)) {
            return false;
        }
        if (accepts_count && i <= MAX_GEMM_COUNT_COLUMN) {
            accepts_count = false;
            if (!check_range(reader, "the batch", number, 1, gemm_count)) {
                return false;
            }
        } else if (number != 1) {
            return csv_reject_row(reader->table, reader->row,
                                  "column %u holds %s, but has no heading that says what it is",
                                  i + 1, cell);
        }
    }
    return true;
}

/* A batched GEMM is a grouped layer. SCALE-Sim takes a DP row's channels from the fifth
 * column, whatever its heading. */
static bool read_gemm(const struct reader *reader, ds_layer *layer)
{
    bool has_channels_as_batch_size =
        strstr(layer->name, "DP") && !has_column(&reader->columns, FIELD_GEMM_COUNT);
    enum field group_field = has_channels_as_batch_size ? FIELD_BATCH_SIZE : FIELD_GEMM_COUNT;

    layer->y = layer->x = (ds_slide){.input = 1, .filter = 1, .stride = 1};
    if (!read_number(reader, FIELD_M, 1, &layer->y.input) ||
        !read_number(reader, FIELD_N, 1, &layer->filters) ||
        !read_number(reader, FIELD_K, 1, &layer->channels) ||
        !read_optional_number(reader, group_field, &layer->groups)) {
        return false;
    }
    if (!has_channels_as_batch_size &&
        !require_one(reader, FIELD_BATCH_SIZE, "set the workload's `samples`")) {
        return false;
    }
    return multiply_by_groups(reader, layer, &layer->channels) &&
           multiply_by_groups(reader, layer, &layer->filters);
}

static bool read_convolution_axes(const struct reader *reader, ds_layer *layer)
{
    uint32_t input[2] = {}, filter[2] = {}, stride[2] = {1, 1}, padding[2] = {};
    ds_slide *slides[] = {&layer->y, &layer->x};

    if (!read_axes(reader, FIELD_INPUT_HEIGHT, 1, input) ||
        !read_axes(reader, FIELD_FILTER_HEIGHT, 1, filter) ||
        !read_axes(reader, FIELD_STRIDE_HEIGHT, 1, stride) ||
        !read_axes(reader, FIELD_PADDING_HEIGHT, 0, padding)) {
        return false;
    }
    for (enum axis axis = AXIS_HEIGHT; axis < AXIS_BOTH; axis++) {
        uint32_t remainder =
            input[axis] > filter[axis] ? (input[axis] - filter[axis]) % stride[axis] : 0;

        *slides[axis] =
            (ds_slide){input[axis], filter[axis], stride[axis], padding[axis], padding[axis]};
        if (reader->rounds_up && remainder > 0) {
            slides[axis]->pad_after = stride[axis] - remainder;
        }
    }
    return true;
}

/* By SCALE-Sim's rule, DP in the name gives each channel its own set of filters. A row that states
 * its groups or its output channels needs no such rule. */
static bool read_convolution(struct reader *reader, ds_layer *layer)
{
    bool has_output_channels = has_column(&reader->columns, FIELD_OUTPUT_CHANNELS);

    if (!read_convolution_axes(reader, layer) ||
        !read_number(reader, FIELD_CHANNELS, 1, &layer->channels) ||
        !read_number(reader, has_output_channels ? FIELD_OUTPUT_CHANNELS : FIELD_FILTERS, 1,
                     &layer->filters) ||
        !read_optional_number(reader, FIELD_GROUPS, &layer->groups) ||
        !require_one(reader, FIELD_DILATION, "dilated convolutions are not modelled") ||
        !require_one(reader, FIELD_BATCH_SIZE, "set the workload's `samples`")) {
        return false;
    }
    if (!strstr(layer->name, "DP") || *get_cell(reader, FIELD_GROUPS)) {
        return true;
    }
    if (has_output_channels) {
        add_to_note(reader, NOT_DEPTHWISE, layer->name);
        return true;
    }
    add_to_note(reader, DEPTHWISE, layer->name);
    layer->groups = layer->channels;
    return multiply_by_groups(reader, layer, &layer->filters);
}

static bool add_row_layers(struct reader *reader, layer_list *layers)
{
    const csv_table *table = reader->table;
    const char *name = get_cell(reader, FIELD_NAME);
    ds_layer layer = {.name = *name ? name : ds_printf(table->ctx, "line %u", reader->row->line),
                      .groups = 1};
    uint32_t repeat_count = 1;
    ds_error error = {};

    if (reader->columns.is_gemm && !reader->columns.header.line &&
        count_leading_numbers(reader->row) >= CONVOLUTION_NUMBER_COUNT) {
        return csv_reject_row(table, reader->row,
                              "expected M, N and K as in the rows above, but found a convolution");
    }
    if (!read_extra_cells(reader, layer.name, &layer.groups)) {
        return false;
    }
    bool is_read =
        reader->columns.is_gemm ? read_gemm(reader, &layer) : read_convolution(reader, &layer);

    if (!is_read || !read_optional_number(reader, FIELD_REPEAT, &repeat_count)) {
        return false;
    }
    if (!ds_layer_check(&layer, &error)) {
        return csv_reject_row(table, reader->row, "%s: %s", layer.name, error.message);
    }
    if (layers->count + repeat_count > MAX_LAYERS) {
        return csv_reject_row(table, reader->row, "more than %d layers", MAX_LAYERS);
    }
    for (uint32_t i = 0; i < repeat_count; i++) {
        *DS_PUSH(table->ctx, layers) = layer;
    }
    return true;
}

/* Whether the row is a title, only a comment, or a repeated header. A row of one cell that ends in
 * several numbers is instead a layer with the wrong separator. */
static bool is_title_row(const struct reader *reader)
{
    const csv_row *header = &reader->columns.header;
    bool is_blank = true;
    bool repeats_header = header->line > 0;

    for (enum field field = 0; field < FIELD_COMMENT; field++) {
        const char *cell = get_cell(reader, field);

        is_blank &= !*cell;
        repeats_header &= strcmp(cell, csv_get_cell(header, reader->columns.indices[field])) == 0;
    }
    if (!is_blank && reader->row->cells.count == 1) {
        return !g_regex_match_simple("([\\s,;|]+\\d+){3}[\\s,;|]*$", csv_get_cell(reader->row, 0),
                                     0, 0);
    }
    return is_blank || repeats_header;
}

bool read_table_layers(ds_context *ctx, const char *path, bool round_up, layer_list *layers)
{
    csv_table *table = csv_read_table(ctx, path);
    struct reader reader = {.table = table};

    if (!table || !find_columns(table, &reader.columns)) {
        return false;
    }
    table->header = ds_max(reader.columns.first_row, 1) - 1; /* names the column of a bad number */
    bool can_round = !reader.columns.is_gemm && !has_column(&reader.columns, FIELD_PADDING) &&
                     !has_column(&reader.columns, FIELD_PADDING_HEIGHT);
    ds_report_effect(ctx, "round", can_round,
                     "the table has a padding column or only matrix products");
    reader.rounds_up = round_up && can_round;
    csv_remove_totals(table, reader.columns.first_row, reader.columns.indices[FIELD_NAME]);
    for (size_t i = reader.columns.first_row; i < table->rows.count; i++) {
        reader.row = &table->rows.items[i];
        if (!is_title_row(&reader) && !add_row_layers(&reader, layers)) {
            return false;
        }
    }
    for (enum note note = 0; note < NOTE_COUNT; note++) {
        if (reader.noted_layers[note].count > 0) {
            ds_note(ctx, "%s: %s: %s", table->path, note_messages[note],
                    reader.noted_layers[note].text);
        }
    }
    return true;
}
