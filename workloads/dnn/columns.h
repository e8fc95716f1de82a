/* The columns of a layer table: which column holds each field of a layer. */
#ifndef DNN_COLUMNS_H
#define DNN_COLUMNS_H

#include "plugins/common/csv_table.h"

/* The numbers after the name in SCALE-Sim's two formats. */
enum { CONVOLUTION_NUMBER_COUNT = 7, GEMM_NUMBER_COUNT = 3 };

/* A field with two axes has three consecutive values, in the order of `enum axis`. */
enum axis { AXIS_HEIGHT, AXIS_WIDTH, AXIS_BOTH };

enum field {
    FIELD_INPUT_HEIGHT,
    FIELD_INPUT_WIDTH,
    FIELD_INPUT_SIZE,
    FIELD_FILTER_HEIGHT,
    FIELD_FILTER_WIDTH,
    FIELD_FILTER_SIZE,
    FIELD_STRIDE_HEIGHT,
    FIELD_STRIDE_WIDTH,
    FIELD_STRIDE,
    FIELD_PADDING_HEIGHT,
    FIELD_PADDING_WIDTH,
    FIELD_PADDING,
    FIELD_CHANNELS,
    FIELD_FILTERS,         /* SCALE-Sim's: per channel in a depthwise row */
    FIELD_OUTPUT_CHANNELS, /* always the total */
    FIELD_GROUPS,
    FIELD_DILATION,
    FIELD_M,
    FIELD_N,
    FIELD_K,
    FIELD_GEMM_COUNT, /* the number of independent GEMMs in one row */
    FIELD_NAME,
    FIELD_BATCH_SIZE,
    FIELD_REPEAT,
    FIELD_SPARSITY,
    FIELD_COMMENT,
    FIELD_COUNT,
};

struct columns {
    bool is_gemm;
    uint32_t indices[FIELD_COUNT]; /* by field; DS_NONE if the table lacks it */
    csv_row header;                /* has no cells if the table has no header */
    size_t first_row;              /* of the data */
    uint32_t end;                  /* the columns from here on have neither a heading nor a field */
};

/* Maps columns by the header, or in SCALE-Sim's order if the table has none. Rejects a heading
 * that is unknown or duplicate, and a missing column. */
bool find_columns(const csv_table *table, struct columns *columns);

/* The field's heading in the table, or else its standard name. */
const char *get_field_name(const struct columns *columns, enum field field);

/* The number of consecutive numeric cells after the first cell. */
uint32_t count_leading_numbers(const csv_row *row);

bool is_numeric_cell(const char *cell);

static inline bool has_column(const struct columns *columns, enum field field)
{
    return columns->indices[field] != DS_NONE;
}

#endif
