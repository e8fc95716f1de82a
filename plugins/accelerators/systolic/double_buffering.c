/* The double-buffered pipeline between a rank's arrays and its memory. A tile is fetched when an
 * input buffer has space for it, computed when it has arrived and an output buffer has space, and
 * then stored. A job ends with its last store. Reads and writes are sequential, each in an address
 * region of its own.
 *
 * With `reduce_in_memory`, a reduction reads the local vector, adds the received one, and writes
 * the sum. */
#include "systolic.h"
#include <desim/memory.h>

constexpr uint64_t REGION_BYTES = UINT64_C(1) << 32;
enum { ALIGNMENT = 64 };

enum transfer_kind { FETCH_TILE, STORE_TILE, READ_VECTOR, WRITE_SUM };

/* Its id in systolic->transfers is the id of its memory requests. */
struct transfer {
    enum transfer_kind kind;
    uint32_t pending_responses;
    struct rank *rank;

    /* Only for a reduction. */
    uint64_t element_count;
    uint32_t element_bytes;
    ds_reply done;
};

static void start_transfer(ds_context *ctx, struct systolic *systolic, struct transfer transfer,
                           uint64_t bytes, ds_time delay)
{
    struct rank *rank = transfer.rank;
    bool is_write = transfer.kind == STORE_TILE || transfer.kind == WRITE_SUM;
    uint64_t *offset = is_write ? &rank->write_offset : &rank->read_offset;
    uint64_t address = is_write ? REGION_BYTES + *offset : *offset;
    ds_memory_map map = {.port = MEMORY_PORT,
                         .first_peer =
                             (uint32_t)(rank - systolic->ranks) * systolic->memories_per_rank,
                         .peers = systolic->memories_per_rank,
                         .interleave = systolic->interleave};
    uint32_t id = POOL_ACQUIRE(ctx, &systolic->transfers);

    assert(bytes > 0);
    if (id >= DS_MEMORY_MAX_ID) {
        ds_fail(ctx, "more than %u memory transfers are outstanding", DS_MEMORY_MAX_ID);
        return;
    }
    transfer.pending_responses = ds_memory_transfer(ctx, &map, delay, address, bytes, is_write, id);
    *offset = (*offset + ds_ceil_div(bytes, ALIGNMENT) * ALIGNMENT) % REGION_BYTES;
    systolic->transfers.items[id] = transfer;
}

/* Starts to fetch or store `tile`. Returns false if the tile has no bytes to transfer. */
static bool transfer_tile(ds_context *ctx, struct systolic *systolic, struct rank *rank,
                          enum transfer_kind kind, uint64_t tile)
{
    const struct work_cost *cost = &rank->pipeline.cost;
    uint64_t total_bytes = (uint64_t)(kind == FETCH_TILE ? cost->read_bytes : cost->written_bytes);
    uint64_t bytes = total_bytes / rank->pipeline.tile_count;

    if (tile < total_bytes % rank->pipeline.tile_count) {
        bytes++;
    }
    if (bytes > 0) {
        start_transfer(ctx, systolic, (struct transfer){.kind = kind, .rank = rank}, bytes, 0);
    }
    return bytes > 0;
}

static void start_first_job(ds_context *ctx, struct systolic *systolic, struct rank *rank)
{
    const struct job *job = &rank->jobs.items[rank->first_job];
    const struct work_cost *cost = get_work_cost(systolic, job->work);

    rank->pipeline = (struct pipeline){
        .cost = *cost,
        .start = ds_now(ctx),
        .tile_ps = cost->cycles * systolic->cycle_ps * job->slowdown / cost->tile_count,
        .tile_count = (uint64_t)cost->tile_count,
        .buffered_tiles = (uint64_t)cost->buffered_tiles,
    };
}

/* Ends the current job if all its tiles are stored, and starts every fetch and compute for which
 * there is buffer space. */
static void advance_pipeline(ds_context *ctx, struct systolic *systolic, struct rank *rank)
{
    struct pipeline *pipeline = &rank->pipeline;
    auto tiles = &pipeline->tiles;

    assert(tiles->stored <= tiles->computed && tiles->computed <= tiles->started &&
           tiles->started <= tiles->fetched && tiles->fetched <= tiles->requested);
    if (tiles->stored == pipeline->tile_count) {
        const struct job *job = &rank->jobs.items[rank->first_job++];

        record_job(systolic, rank, job, &pipeline->cost, pipeline->start, ds_now(ctx));
        ds_reply_at(ctx, job->done, ds_now(ctx));
        if (rank->first_job == rank->jobs.count) {
            rank->first_job = rank->jobs.count = 0;
            return;
        }
        start_first_job(ctx, systolic, rank);
    }
    uint64_t fetch_limit = ds_min(pipeline->tile_count, tiles->computed + pipeline->buffered_tiles);

    for (; tiles->requested < fetch_limit; tiles->requested++) {
        if (!transfer_tile(ctx, systolic, rank, FETCH_TILE, tiles->requested)) {
            tiles->fetched++;
        }
    }
    if (tiles->started == tiles->computed &&
        tiles->started < ds_min(tiles->fetched, tiles->stored + pipeline->buffered_tiles)) {
        tiles->started++;
        ds_serve(&rank->arrays, ds_now(ctx), pipeline->tile_ps);
        ds_wake_at(ctx, TILE_TIMER, rank->arrays.free_at, (uint32_t)(rank - systolic->ranks), 0);
    }
}

void queue_tiled_job(ds_context *ctx, struct systolic *systolic, struct rank *rank, struct job job)
{
    *DS_PUSH(ctx, &rank->jobs) = job;
    if (rank->jobs.count == 1) {
        start_first_job(ctx, systolic, rank);
        advance_pipeline(ctx, systolic, rank);
    }
}

void handle_tile_computed(ds_context *ctx, void *state, const ds_event *event)
{
    struct systolic *systolic = state;
    struct rank *rank = &systolic->ranks[event->tag];
    uint64_t tile = rank->pipeline.tiles.computed++;

    if (!transfer_tile(ctx, systolic, rank, STORE_TILE, tile)) {
        rank->pipeline.tiles.stored++;
    }
    advance_pipeline(ctx, systolic, rank);
}

void start_memory_reduction(ds_context *ctx, struct systolic *systolic, struct rank *rank,
                            uint64_t element_count, uint32_t element_bytes, ds_reply done)
{
    struct transfer transfer = {.kind = READ_VECTOR,
                                .rank = rank,
                                .element_count = element_count,
                                .element_bytes = element_bytes,
                                .done = done};

    start_transfer(ctx, systolic, transfer, element_count * element_bytes, 0);
}

void handle_memory_response(ds_context *ctx, void *state, const ds_event *event)
{
    struct systolic *systolic = state;
    uint32_t id = (uint32_t)event->data;

    assert(systolic->transfers.items[id].pending_responses > 0);
    if (--systolic->transfers.items[id].pending_responses > 0) {
        return;
    }
    struct transfer transfer = systolic->transfers.items[id];
    struct rank *rank = transfer.rank;

    POOL_RELEASE(&systolic->transfers, id);
    switch (transfer.kind) {
    case FETCH_TILE:
        rank->pipeline.tiles.fetched++;
        advance_pipeline(ctx, systolic, rank);
        break;
    case STORE_TILE:
        rank->pipeline.tiles.stored++;
        advance_pipeline(ctx, systolic, rank);
        break;
    case READ_VECTOR: {
        ds_time end = queue_reduction(systolic, rank, event->time, transfer.element_count,
                                      transfer.element_bytes);

        transfer.kind = WRITE_SUM;
        start_transfer(ctx, systolic, transfer, transfer.element_count * transfer.element_bytes,
                       end - event->time);
        break;
    }
    case WRITE_SUM:
        ds_reply_at(ctx, transfer.done, event->time);
        break;
    }
}
