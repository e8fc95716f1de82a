/* Cycle counts of a systolic array. On R x C cells, a fold of T steps takes T + R + C - 2 cycles up
 * to its last accumulate, and R more if a stationary operand is loaded first. A partial fold takes
 * as long as a full one.
 *
 * With `overlap`, a fold starts when the previous one has left the first cell, so folds start
 * max(T, R) cycles apart: it takes R cycles to load the next stationary operand or to drain the
 * previous results. Not modeled: sparsity and SRAM bank conflicts. */
#include "array.h"
#include <assert.h>
#include <glib.h>
#include <math.h>

uint64_t get_buffer_words(const struct array *array, enum operand operand)
{
    const uint64_t bytes[] = {array->input_sram, array->filter_sram, array->output_sram};

    return ds_max(1, bytes[operand] / array->element / 2);
}

struct mapping map_gemm(const struct array *array, ds_product gemm)
{
    struct mapping mapping = {.spatial_rows = gemm.m, .spatial_cols = gemm.n, .step_count = gemm.k};

    if (array->dataflow == WEIGHT_STATIONARY) {
        mapping.spatial_rows = gemm.k;
        mapping.step_count = gemm.m;
    } else if (array->dataflow == INPUT_STATIONARY) {
        mapping.spatial_rows = gemm.k;
        mapping.spatial_cols = gemm.m;
        mapping.step_count = gemm.n;
    }
    mapping.row_folds = ds_ceil_div(mapping.spatial_rows, array->rows);
    mapping.col_folds = ds_ceil_div(mapping.spatial_cols, array->cols);
    return mapping;
}

/* The stationary matrix moves once. Each other matrix moves once per fold of the spatial dimension
 * that it does not have. */
uint64_t count_sram_accesses(const struct array *array, const struct mapping *mapping,
                             enum operand operand)
{
    const uint64_t counts[][OPERAND_COUNT] = {
        [OUTPUT_STATIONARY] = {mapping->col_folds, mapping->row_folds, 1},
        [WEIGHT_STATIONARY] = {mapping->col_folds, 1, mapping->row_folds},
        [INPUT_STATIONARY] = {1, mapping->col_folds, mapping->row_folds},
    };

    assert(array->dataflow < G_N_ELEMENTS(counts));
    // NOLINTNEXTLINE(*.ArrayBound): there is a row for each dataflow
    return counts[array->dataflow][operand];
}

double compute_fold_cycles(const struct array *array, double fold_count, double step_count)
{
    double load_cycles = array->dataflow == OUTPUT_STATIONARY ? 0 : array->rows;
    double latency = load_cycles + step_count + array->rows + array->cols - 2;
    double initiation_interval = array->overlap ? MAX(step_count, array->rows) : latency;

    return latency + (fold_count - 1) * initiation_interval;
}

/* As in SCALE-Sim's total cycles, the first buffer of each input is filled before the work begins,
 * and the last two buffers of the output drain after it ends. The last input buffer is computed
 * after it has arrived. */
double compute_stall_cycles(const struct array *array, double cycles,
                            const double words[static OPERAND_COUNT])
{
    double bandwidth = (double)array->interface_bandwidth;
    double total = cycles;

    for (enum operand operand = INPUT; bandwidth > 0 && operand < OPERAND_COUNT; operand++) {
        double buffer = (double)get_buffer_words(array, operand);

        if (operand == OUTPUT) {
            total = fmax(total, (words[operand] - 2 * buffer) / bandwidth);
        } else if (words[operand] > buffer) {
            total = fmax(total,
                         (words[operand] - buffer) / bandwidth + cycles * buffer / words[operand]);
        }
    }
    return ceil(total - cycles);
}

/* The overlapped output-stationary array of the SuperMesh paper, in which a partial fold is shorter
 * than a full one. A pass ends when the row inputs and the column inputs have entered and the
 * results have drained. A result can start to drain after `result_latency` steps. */
static int64_t compute_overlapped_cycles(const struct array *array, const struct mapping *mapping,
                                         ds_pass_kind pass, int64_t result_latency)
{
    int64_t rows = array->rows;
    int64_t cols = array->cols;
    int64_t row_folds = (int64_t)mapping->row_folds;
    int64_t col_folds = (int64_t)mapping->col_folds;
    int64_t steps_per_fold = (int64_t)mapping->step_count;
    int64_t last_step = col_folds * row_folds * steps_per_fold - 1;
    /* The size of the last fold, which may be partial. */
    int64_t last_rows = (int64_t)mapping->spatial_rows - (row_folds - 1) * rows;
    int64_t last_cols = (int64_t)mapping->spatial_cols - (col_folds - 1) * cols;
    /* The skew of an earlier, full fold may outlast that of the last fold. */
    int64_t row_skew = row_folds > 1 ? MAX(last_rows, rows - steps_per_fold) : last_rows;
    int64_t col_skew =
        col_folds > 1 ? MAX(last_cols, cols - row_folds * steps_per_fold) : last_cols;
    int64_t drain_end =
        result_latency - 1 + col_folds * (row_folds - 1) * MAX(result_latency, rows) + last_rows;
    int64_t gap = result_latency - last_rows + 1; /* between the drains of two column folds */

    if (pass != DS_PASS_FORWARD) {
        int64_t first_rows = row_folds > 1 ? rows : last_rows;

        drain_end += first_rows + (col_folds - 1) * MAX(last_rows, gap + first_rows - cols);
    } else if (col_folds > 1) {
        drain_end +=
            cols + (col_folds - 2) * MAX(last_rows, gap) + MAX(last_rows, gap + last_cols - cols);
    } else {
        drain_end += last_cols;
    }
    int64_t end = MAX(last_step + row_skew, drain_end);

    return pass == DS_PASS_WEIGHT_GRADIENT ? end : MAX(end, last_step + col_skew);
}

double compute_pass_cycles(const struct array *array, const ds_layer *layer, ds_pass_kind pass)
{
    struct mapping mapping = map_gemm(array, ds_pass_product(layer, pass));

    if (array->overlap && array->dataflow == OUTPUT_STATIONARY) {
        uint64_t tap_count = (uint64_t)layer->y.filter * layer->x.filter;
        uint64_t result_latency = pass == DS_PASS_INPUT_GRADIENT ? tap_count : mapping.step_count;

        return (double)compute_overlapped_cycles(array, &mapping, pass, (int64_t)result_latency);
    }
    return compute_fold_cycles(array, (double)(mapping.row_folds * mapping.col_folds),
                               (double)mapping.step_count);
}
