/* accelerator/systolic: one or more systolic arrays per rank. array.c models the cycles of a layer,
 * reuse.c its DRAM traffic, and double_buffering.c the stalls on a connected memory. Without a
 * memory, only the bandwidth of a SCALE-Sim file causes stalls.
 *
 * A reduction of two vectors of n elements takes ceil(ceil(n / arrays) / max(rows, cols)) cycles
 * plus `reduce_latency`. A rank runs one reduction at a time, concurrently with its other work. */
#include "systolic.h"
#include <desim/memory.h>

/* Limits on one ds_work. */
constexpr double MAX_CYCLES = 0x1p53; /* a double counts exactly up to here */
constexpr double MAX_TILES = 0x1p26;
constexpr double MAX_MEMORY_BYTES = 0x1p50;

static bool assign_memories(ds_context *ctx, struct systolic *systolic)
{
    uint32_t memory_count = ds_peers(ctx, MEMORY_PORT);

    if (memory_count % systolic->rank_count) {
        return ds_refuse(ctx, nullptr,
                         "its %u ranks cannot share %u memories equally; give the memory a count "
                         "that is a multiple of %u",
                         systolic->rank_count, memory_count, systolic->rank_count);
    }
    systolic->memories_per_rank = memory_count / systolic->rank_count;
    ds_report_effect(ctx, "reduce_in_memory", memory_count > 0,
                     "the port `memory` is not connected");
    ds_report_effect(ctx, "interleave", systolic->memories_per_rank > 1,
                     "a rank has fewer than two memories");
    if (memory_count == 0) {
        systolic->reduce_in_memory = false;
        systolic->publishes_memory_traffic =
            ds_observers_want(&systolic->observers) & DS_ACTIVITY_MEMORY;
    }
    return true;
}

static bool systolic_setup(ds_context *ctx, void *state)
{
    struct systolic *systolic = state;
    const struct systolic *first_instance = ds_element(ctx, 0);
    const ds_fabric *fabric = &systolic->network.calls->model(systolic->network.state)->fabric;

    systolic->pass_costs = systolic == first_instance
                               ? g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
                                                       (GDestroyNotify)g_bytes_unref, g_free)
                               : g_hash_table_ref(first_instance->pass_costs);
    systolic->rank_count = ds_array_size(ctx) > 1 ? 1 : fabric->ranks;
    if (!configure_array(ctx, &systolic->array, systolic->config, ds_peers(ctx, MEMORY_PORT) > 0) ||
        !assign_memories(ctx, systolic)) {
        return false;
    }
    systolic->cycle_ps = DS_SECOND / ds_clock_Hz(ctx);
    systolic->publishes_compute = ds_observers_want(&systolic->observers) & DS_ACTIVITY_COMPUTE;
    systolic->ranks = DS_NEW(ctx, struct rank, systolic->rank_count);
    for (uint32_t i = 0; i < systolic->rank_count; i++) {
        systolic->ranks[i].reduction_activity.sum = (ds_activity){
            .kind = DS_ACTIVITY_COMPUTE, .where = ds_index(ctx) + i, .name = "reduction"};
    }
    systolic->passes = systolic->list_passes ? ds_new_list() : nullptr;
    systolic->last_reduction_time = compute_reduction_time(systolic, 0);
    return true;
}

static struct rank *get_rank(const struct systolic *systolic, uint32_t rank_id)
{
    assert(systolic->rank_count == 1 || rank_id < systolic->rank_count);
    return &systolic->ranks[systolic->rank_count > 1 ? rank_id : 0];
}

static bool systolic_accepts(ds_context *ctx, void *state, const ds_work *work)
{
    const struct systolic *systolic = state;
    struct work_cost cost = compute_work_cost(systolic, work);
    double cycles = cost.cycles + cost.interface_stall_cycles;
    double bytes = cost.read_bytes + cost.written_bytes;
    const char *name = work->layer ? work->layer->layer->name : "an operator";

    if (systolic->list_passes) {
        ds_report_effect(ctx, "list_passes", work->layer, "the workload has no layers");
    }
    /* The negated comparisons also reject NaN. */
    if (!(cycles < MAX_CYCLES)) {
        return ds_refuse(ctx, nullptr, "%s takes %.3g cycles, past the limit of 2^53", name,
                         cycles);
    }
    if (systolic->memories_per_rank > 0 &&
        !(cost.tile_count <= MAX_TILES && bytes <= MAX_MEMORY_BYTES)) {
        return ds_refuse(ctx, nullptr,
                         "%s moves %.3g bytes in %.3g tiles, past the limit of 2^50 bytes or 2^26 "
                         "tiles; enlarge the SRAMs, or remove the memory",
                         name, bytes, cost.tile_count);
    }
    return true;
}

static void systolic_compute(ds_context *ctx, void *state, uint32_t rank_id, const ds_work *work,
                             double slowdown, ds_reply done)
{
    struct systolic *systolic = state;
    struct rank *rank = get_rank(systolic, rank_id);
    struct job job = {work, slowdown, done};

    if (systolic->memories_per_rank > 0) {
        queue_tiled_job(ctx, systolic, rank, job);
        return;
    }
    const struct work_cost *cost = get_work_cost(systolic, work);
    double cycles = cost->cycles + cost->interface_stall_cycles;
    ds_time start = ds_serve(&rank->arrays, ds_now(ctx), cycles * systolic->cycle_ps * slowdown);

    record_job(systolic, rank, &job, cost, start, rank->arrays.free_at);
    ds_reply_at(ctx, done, rank->arrays.free_at);
}

static void systolic_reduce(ds_context *ctx, void *state, uint32_t rank_id, uint64_t element_count,
                            uint32_t element_bytes, ds_reply done)
{
    struct systolic *systolic = state;
    struct rank *rank = get_rank(systolic, rank_id);

    if (systolic->reduce_in_memory && element_count > 0) {
        start_memory_reduction(ctx, systolic, rank, element_count, element_bytes, done);
    } else {
        ds_reply_at(ctx, done,
                    queue_reduction(systolic, rank, ds_now(ctx), element_count, element_bytes));
    }
}

static ds_time systolic_estimate(ds_context *, void *state, const ds_work *work)
{
    const struct systolic *systolic = state;
    struct work_cost cost = compute_work_cost(systolic, work);

    return ds_time_ceil((cost.cycles + cost.interface_stall_cycles) * systolic->cycle_ps);
}

static bool systolic_stalls(void *state)
{
    return ((const struct systolic *)state)->memories_per_rank > 0;
}

static void systolic_stop(ds_context *, void *state)
{
    struct systolic *systolic = state;

    for (uint32_t i = 0; i < systolic->rank_count; i++) {
        flush_aggregated_activity(&systolic->ranks[i].reduction_activity, &systolic->observers);
    }
}

static void systolic_release(void *state)
{
    struct systolic *systolic = state;

    g_clear_pointer(&systolic->pass_costs, g_hash_table_unref);
}

static const ds_accelerator_calls calls = {systolic_accepts, systolic_compute, systolic_reduce,
                                           systolic_estimate, systolic_stalls};
static const ds_offer offers[] = {DS_OFFER("accelerator", calls), DS_END};

static const ds_port ports[] = {
    [MEMORY_PORT] = DS_DUPLEX("memory", handle_memory_response,
                              "To memories, which are divided equally among the ranks, in order"),
    [TILE_TIMER] = DS_TIMER("tile", handle_tile_computed),
    DS_END,
};

static const ds_field fields[] = {
    DS_FIELDS(struct systolic, array, array_fields),
    DS_INPUT_PATH(struct systolic, config, DS_OPTIONAL,
                  "A SCALE-Sim .cfg file, for the shape, dataflow and SRAMs that are not set, and "
                  "for the bandwidth where no memory is connected"),
    DS_COUNT(struct systolic, arrays, "1", "Arrays in each rank", .min = 1, .max = 65536),
    DS_TIME(struct systolic, reduce_latency, "0ns", "Added to each reduction"),
    DS_BOOL(struct systolic, reduce_in_memory, "false",
            "A reduction reads one vector from the memory, and writes the sum back"),
    DS_MEMORY_INTERLEAVE(struct systolic, interleave),
    DS_BOOL(struct systolic, list_passes, "false", "List the passes of the first rank"),
    DS_NEEDS_NETWORK(struct systolic, network),
    DS_NEEDS_OBSERVERS(struct systolic, observers),
    DS_STAT(struct systolic, compute_cycles,
            "Cycles of the busiest rank, without stalls and reductions", .combine = DS_MAX),
    DS_STAT(struct systolic, stall_cycles, "Memory stall cycles of the rank with the most",
            .combine = DS_MAX),
    DS_STAT(struct systolic, macs, "Multiply-accumulates, of all ranks"),
    DS_STAT(struct systolic, use_fraction,
            "Utilization: MACs over cells times compute and stall cycles", .combine = DS_MEAN),
    DS_STAT(struct systolic, sram_input_reads, "Words of layer inputs, from SRAM"),
    DS_STAT(struct systolic, sram_filter_reads, "Words of filters, from SRAM"),
    DS_STAT(struct systolic, sram_output_writes, "Words of outputs and partial sums, to SRAM"),
    DS_STAT(struct systolic, dram_input_reads, "Words of inputs, from memory"),
    DS_STAT(struct systolic, dram_filter_reads, "Words of filters, from memory"),
    DS_STAT(struct systolic, dram_output_writes, "Words of outputs and partial sums, to memory"),
    DS_STAT(struct systolic, reductions, "Vectors added for collectives"),
    DS_STAT(struct systolic, passes, "With list_passes: the cycles and traffic of each pass"),
    DS_END,
};

DS_PLUGIN(accelerator, systolic, struct systolic,
          .summary = "Systolic arrays with double-buffered SRAMs", .fields = fields, .ports = ports,
          .offers = offers, .is_hardware = true, .setup = systolic_setup, .stop = systolic_stop,
          .finish = systolic_finish, .release = systolic_release);
