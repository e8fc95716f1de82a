/* The cycles and memory traffic of a ds_work on all the arrays of a rank. In a pass of a layer,
 * each array processes one sample at a time and moves its own operands. The folds of an operator
 * are distributed evenly over the arrays. */
#include "systolic.h"
#include <desim/operator.h>
#include <math.h>

/* Even work that fits one buffer is tiled, so that compute overlaps its fetch. */
enum { MIN_TILES = 16 };

/* The cost of a pass for one sample. */
struct pass_cost {
    double cycles, fold_count;
    double sram_words[OPERAND_COUNT], dram_words[OPERAND_COUNT];
};

/* Element-wise operations use only the longer edge of each array. */
static double compute_vector_cycles(const struct systolic *systolic, uint64_t element_count)
{
    return (double)ds_ceil_div(ds_ceil_div(element_count, systolic->arrays),
                               ds_max(systolic->array.rows, systolic->array.cols));
}

ds_time compute_reduction_time(const struct systolic *systolic, uint64_t element_count)
{
    return ds_time_ceil(compute_vector_cycles(systolic, element_count) * systolic->cycle_ps) +
           systolic->reduce_latency;
}

static struct pass_cost compute_pass_cost(const struct array *array, const ds_layer *layer,
                                          ds_pass_kind pass)
{
    ds_product gemm = ds_pass_product(layer, pass);
    struct mapping mapping = map_gemm(array, gemm);
    uint64_t groups = layer->groups;
    const uint64_t words[OPERAND_COUNT] = {gemm.m * gemm.k, gemm.k * gemm.n, gemm.m * gemm.n};
    struct pass_cost cost = {.cycles = (double)groups * compute_pass_cycles(array, layer, pass),
                             .fold_count =
                                 (double)(groups * mapping.row_folds * mapping.col_folds)};

    for (enum operand i = INPUT; i < OPERAND_COUNT; i++) {
        cost.sram_words[i] = (double)(groups * words[i] * count_sram_accesses(array, &mapping, i));
        cost.dram_words[i] = (double)(groups * count_dram_words(array, layer, pass, i));
    }
    return cost;
}

/* Memoized, because the SRAM simulation is slow and networks repeat their layer shapes. */
static const struct pass_cost *get_pass_cost(const struct systolic *systolic, const ds_layer *layer,
                                             ds_pass_kind pass)
{
    const struct {
        ds_slide y, x;
        uint32_t channels, filters, groups, pass;
    } shape = {layer->y, layer->x, layer->channels, layer->filters, layer->groups, pass};
    static_assert(sizeof shape == 14 * sizeof(uint32_t), "a key must have no padding bytes");
    g_autoptr(GBytes) key = g_bytes_new(&shape, sizeof shape);
    struct pass_cost *cost = g_hash_table_lookup(systolic->pass_costs, key);

    if (!cost) {
        cost = g_new(struct pass_cost, 1);
        *cost = compute_pass_cost(&systolic->array, layer, pass);
        g_hash_table_insert(systolic->pass_costs, g_bytes_ref(key), cost);
    }
    return cost;
}

/* `buffer_fills` is the DRAM traffic of the work in units of one buffer. */
static void divide_into_tiles(struct work_cost *cost, double buffer_fills, double fold_count)
{
    buffer_fills = fmax(buffer_fills, 1e-9);
    cost->tile_count = fmax(ceil(buffer_fills), fmin(fmax(fold_count, 1), MIN_TILES));
    cost->buffered_tiles = fmin(floor(2 * cost->tile_count / buffer_fills), cost->tile_count);
}

static struct work_cost compute_layer_cost(const struct systolic *systolic,
                                           const ds_layer_pass *pass)
{
    const struct array *array = &systolic->array;
    const struct pass_cost *sample = get_pass_cost(systolic, pass->layer, pass->pass);
    double samples_per_array = (double)ds_ceil_div(pass->samples, systolic->arrays);
    struct work_cost cost = {.cycles = samples_per_array * sample->cycles,
                             .macs = pass->samples * (double)ds_layer_macs(pass->layer)};
    double buffer_fills = 0;

    for (enum operand i = INPUT; i < OPERAND_COUNT; i++) {
        cost.sram_words[i] = pass->samples * sample->sram_words[i];
        cost.dram_words[i] = pass->samples * sample->dram_words[i];
        cost.sram_bytes += cost.sram_words[i] * (double)array->element;
        buffer_fills =
            fmax(buffer_fills, sample->dram_words[i] / (double)get_buffer_words(array, i));
    }
    cost.interface_stall_cycles =
        samples_per_array * compute_stall_cycles(array, sample->cycles, sample->dram_words);
    cost.read_bytes = (cost.dram_words[INPUT] + cost.dram_words[FILTER]) * (double)array->element;
    cost.written_bytes = cost.dram_words[OUTPUT] * (double)array->element;
    divide_into_tiles(&cost, samples_per_array * buffer_fills,
                      samples_per_array * sample->fold_count);
    return cost;
}

static uint64_t ceil_to_integer(double value)
{
    return (uint64_t)fmin(ceil(value), 0x1p62);
}

/* Computes only `cycles`, `macs` and `sram_bytes`. A GEMM of unknown shape uses every cell. */
static struct work_cost compute_operator_cost(const struct systolic *systolic,
                                              const ds_operator *op)
{
    if (op->kind == DS_OPERATOR_VECTOR) {
        return (struct work_cost){.cycles =
                                      compute_vector_cycles(systolic, ceil_to_integer(op->flops)),
                                  .sram_bytes = op->bytes};
    }
    const struct array *array = &systolic->array;
    struct work_cost cost = {.macs = op->flops / 2};
    double words;

    if (op->m > 0 && op->k > 0 && op->n > 0 && cost.macs > 0) {
        ds_product gemm = {ceil_to_integer(op->m), ceil_to_integer(op->k), ceil_to_integer(op->n)};
        struct mapping mapping = map_gemm(array, gemm);
        double gemm_count = cost.macs / (op->m * op->k * op->n);
        double fold_count = gemm_count * (double)mapping.row_folds * (double)mapping.col_folds;

        cost.cycles = compute_fold_cycles(array, ceil(fold_count / systolic->arrays),
                                          (double)mapping.step_count);
        words = gemm_count * (op->m * op->k * (double)count_sram_accesses(array, &mapping, INPUT) +
                              op->k * op->n * (double)count_sram_accesses(array, &mapping, FILTER) +
                              op->m * op->n * (double)count_sram_accesses(array, &mapping, OUTPUT));
    } else {
        cost.cycles = ceil(cost.macs / systolic->arrays / array->rows / array->cols);
        words = cost.macs / array->rows + cost.macs / array->cols;
    }
    cost.sram_bytes = fmax(op->bytes, words * (double)array->element);
    return cost;
}

/* op->bytes assumes that the operands fit on chip. With S words of storage, here the cells and the
 * input and filter SRAMs, every tiling of a GEMM moves at least 2 MACs / sqrt(S) - 2 S words: the
 * I/O lower bound of matrix multiplication. */
static double compute_memory_bytes(const struct systolic *systolic, const ds_operator *op)
{
    const struct array *array = &systolic->array;
    double element = (double)array->element;
    double storage_words =
        systolic->arrays * (double)(array->input_sram + array->filter_sram) / element +
        (double)systolic->arrays * array->rows * array->cols;
    bool is_gemm = op->kind == DS_OPERATOR_MATRIX && op->m > 0;

    return fmax(op->bytes,
                is_gemm ? element * (op->flops / sqrt(storage_words) - 2 * storage_words) : 0);
}

struct work_cost compute_work_cost(const struct systolic *systolic, const ds_work *work)
{
    if (work->layer) {
        return compute_layer_cost(systolic, work->layer);
    }
    const struct array *array = &systolic->array;
    double buffer_bytes = (double)(array->input_sram + array->filter_sram) / 2 * systolic->arrays;
    struct work_cost total = {};

    for (uint32_t i = 0; i < work->operator_count; i++) {
        struct work_cost cost = compute_operator_cost(systolic, &work->operators[i]);
        double bytes = compute_memory_bytes(systolic, &work->operators[i]);
        /* The input and the filter interface of each array read equal amounts. */
        double words = bytes / (double)array->element / systolic->arrays / 2;

        total.cycles += cost.cycles;
        total.macs += cost.macs;
        total.sram_bytes += cost.sram_bytes;
        total.read_bytes += bytes;
        total.interface_stall_cycles +=
            compute_stall_cycles(array, cost.cycles, (double[]){words, words, 0});
    }
    divide_into_tiles(&total, total.read_bytes / buffer_bytes, total.cycles);
    return total;
}

const struct work_cost *get_work_cost(struct systolic *systolic, const ds_work *work)
{
    if (work != systolic->last_work) {
        systolic->last_work = work;
        systolic->last_cost = compute_work_cost(systolic, work);
    }
    return &systolic->last_cost;
}
