/* The DRAM traffic of each operand, by SCALE-Sim's reuse rule: a buffer collects the words that the
 * array reads, and when it is full the buffers swap and its contents are discarded.
 *
 * An operand that fits one buffer is read once. A larger one is read again in every sweep. If its
 * filter windows overlap, sram_simulation.c counts how much of that reuse the swaps lose. */
#include "array.h"
#include <math.h>

static struct axis create_axis(const ds_slide *slide, ds_pass_kind pass)
{
    /* A transposed convolution: the filter slides over the output gradient, which has stride - 1
     * zeros inserted between its pixels. */
    if (pass == DS_PASS_INPUT_GRADIENT) {
        return (struct axis){.window_count = slide->input,
                             .tap_count = slide->filter,
                             .stride = 1,
                             .padding = (int64_t)slide->filter - 1 - slide->pad_before,
                             .pixel_count = ds_slide_outputs(slide),
                             .spacing = slide->stride};
    }
    return (struct axis){.window_count = ds_slide_outputs(slide),
                         .tap_count = slide->filter,
                         .stride = slide->stride,
                         .padding = slide->pad_before,
                         .pixel_count = slide->input,
                         .spacing = 1};
}

static bool has_overlapping_windows(const struct axis *axis)
{
    return axis->window_count > 1 && axis->tap_count > axis->stride;
}

static uint64_t count_input_reads(const struct array *array, const struct mapping *mapping,
                                  const ds_layer *layer, ds_pass_kind pass)
{
    bool is_transposed = pass == DS_PASS_INPUT_GRADIENT;
    bool is_stationary = array->dataflow == INPUT_STATIONARY;
    /* Bands divide K if weights are stationary, and otherwise M. The windows are K in a weight
     * gradient, and otherwise M. */
    bool divides_k = array->dataflow == WEIGHT_STATIONARY;
    const struct access_pattern pattern = {
        .y = create_axis(&layer->y, pass),
        .x = create_axis(&layer->x, pass),
        .channel_count = (is_transposed ? layer->filters : layer->channels) / layer->groups,
        .sweep_count = is_stationary ? 1 : mapping->col_folds,
        .band_width = is_stationary ? array->cols : array->rows,
        .has_row_bands = divides_k == (pass == DS_PASS_WEIGHT_GRADIENT),
        .buffer_words = get_buffer_words(array, INPUT),
    };
    uint64_t pixel_count = is_transposed
                               ? pattern.y.pixel_count * pattern.x.pixel_count
                               : ds_slide_covered(&layer->y) * ds_slide_covered(&layer->x);
    uint64_t words = pixel_count * pattern.channel_count;

    if (words <= pattern.buffer_words) {
        return words;
    }
    if (!has_overlapping_windows(&pattern.y) && !has_overlapping_windows(&pattern.x)) {
        return words * pattern.sweep_count;
    }
    /* An extrapolated miss count may be below the minimum for any buffer of this size. */
    uint64_t lower_bound = words + (pattern.sweep_count - 1) * (words - pattern.buffer_words);

    return ds_max(lower_bound, (uint64_t)llround(simulate_sram_misses(&pattern)));
}

static uint64_t count_filter_reads(const struct array *array, const struct mapping *mapping,
                                   uint64_t words)
{
    uint64_t buffer = get_buffer_words(array, FILTER);

    if (words <= buffer || array->dataflow == WEIGHT_STATIONARY) {
        return words;
    }
    if (array->dataflow == INPUT_STATIONARY) {
        return words * mapping->col_folds;
    }
    /* Output-stationary: each column fold has a panel of the filter matrix, which every row fold
     * reads. A panel that fits the buffer is read once, plus the part that a swap discards. */
    uint64_t panel = mapping->step_count * array->cols;
    uint64_t partial_panel = mapping->step_count * (mapping->spatial_cols % array->cols);

    if (mapping->spatial_cols < array->cols || panel > buffer) {
        uint64_t read_once = partial_panel <= buffer ? partial_panel : 0;

        return (words - read_once) * mapping->row_folds + read_once;
    }
    uint64_t swap_count = mapping->row_folds > 1 ? (mapping->col_folds - 1) / (buffer / panel) : 0;

    return words + swap_count * (buffer % panel);
}

uint64_t count_dram_words(const struct array *array, const ds_layer *layer, ds_pass_kind pass,
                          enum operand operand)
{
    ds_product gemm = ds_pass_product(layer, pass);
    struct mapping mapping = map_gemm(array, gemm);

    if (operand == INPUT) {
        return count_input_reads(array, &mapping, layer, pass);
    }
    if (operand == FILTER) {
        return count_filter_reads(array, &mapping, gemm.k * gemm.n);
    }
    return gemm.m * gemm.n * count_sram_accesses(array, &mapping, OUTPUT); /* with partial sums */
}
