/* The analytic model of one systolic array: the cycles and memory traffic of a GEMM. */
#ifndef SYSTOLIC_ARRAY_H
#define SYSTOLIC_ARRAY_H

#include <desim/layer.h>
#include <desim/plugin.h>

enum dataflow { OUTPUT_STATIONARY, WEIGHT_STATIONARY, INPUT_STATIONARY };

/* The three matrices of a GEMM, named for the forward pass. Each has a double-buffered SRAM. */
enum operand { INPUT, FILTER, OUTPUT, OPERAND_COUNT };

struct array {
    uint32_t rows, cols;
    enum dataflow dataflow;
    bool overlap;
    uint64_t element; /* the bytes of a word */
    uint64_t input_sram, filter_sram, output_sram;
    /* Words per cycle of each operand's DRAM interface, from a SCALE-Sim file; 0 is unlimited. */
    uint64_t interface_bandwidth;
};

/* A GEMM mapped onto the array: two spatial dimensions and a temporal one, as in SCALE-Sim.
 * Column folds are the outer loop, and row folds the inner loop. */
struct mapping {
    uint64_t spatial_rows, spatial_cols, step_count;
    uint64_t row_folds, col_folds;
};

/* ---- config.c ---- */

extern const ds_field array_fields[];

/* Fills the parameters that the graph does not set: from the SCALE-Sim .cfg file `path`, or from
 * the defaults if `path` is nullptr. A connected memory overrides the file's bandwidth. */
bool configure_array(ds_context *ctx, struct array *array, const char *path, bool has_memory);

/* ---- array.c ---- */

/* The capacity of one of the two buffers of an SRAM. */
uint64_t get_buffer_words(const struct array *array, enum operand operand);

struct mapping map_gemm(const struct array *array, ds_product gemm);

/* How many times each word of `operand` moves between its SRAM and the array. */
uint64_t count_sram_accesses(const struct array *array, const struct mapping *mapping,
                             enum operand operand);

/* The cycles of consecutive folds that use every row and column. */
double compute_fold_cycles(const struct array *array, double fold_count, double step_count);

/* The cycles of `pass` for one group of one sample. */
double compute_pass_cycles(const struct array *array, const ds_layer *layer, ds_pass_kind pass);

/* The stall cycles of work that computes for `cycles` while the DRAM interfaces move `words`. */
double compute_stall_cycles(const struct array *array, double cycles,
                            const double words[static OPERAND_COUNT]);

/* ---- reuse.c ---- */

/* The words of `operand` that `pass` moves from or to DRAM, for one group of one sample. */
uint64_t count_dram_words(const struct array *array, const ds_layer *layer, ds_pass_kind pass,
                          enum operand operand);

/* ---- sram_simulation.c ---- */

/* Tap t of window w is at coordinate w * stride + t - padding. Pixel i of the tensor is at
 * coordinate i * spacing; any other coordinate is a zero that is not stored. */
struct axis {
    uint64_t window_count, tap_count, stride;
    int64_t padding;
    uint64_t pixel_count, spacing;
};

/* A tensor's im2col matrix has a row for each window. Within a row the channel varies fastest, then
 * x, then y. A sweep reads the entire matrix in bands of rows or of columns, each band from end to
 * end. */
struct access_pattern {
    struct axis y, x;
    uint64_t channel_count, sweep_count;
    uint64_t band_width;
    bool has_row_bands;
    uint64_t buffer_words;
};

/* Returns the words that miss the SRAM buffer in all sweeps. */
double simulate_sram_misses(const struct access_pattern *pattern);

#endif
