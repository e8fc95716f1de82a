/* Grows the array of ds_packet with the pool of metadata. Packets are aligned to cache lines, since
 * different threads write to them. */
#include "packet_pool.h"

enum { MAX_PACKET_COUNT = 1 << 30 };

void init_packet_pool(struct packet_pool *pool, const ds_network_model *model, ds_ports *wiring,
                      struct thread_pool *readers)
{
    const ds_routing_traits *routing = &model->routing_traits;
    size_t candidate_count = routing->pick == DS_PICK_ANY ? ds_max(1, routing->max_hops) : 1;
    size_t packet_size = sizeof(ds_packet) + candidate_count * sizeof(ds_output_candidate);

    wiring->packet_size = ds_ceil_div(packet_size, CACHE_LINE_SIZE) * CACHE_LINE_SIZE;
    *pool = (struct packet_pool){.ctx = model->ctx, .wiring = wiring, .readers = readers};
}

[[gnu::noinline]] static uint32_t grow_and_acquire(struct packet_pool *pool)
{
    ds_ports *wiring = pool->wiring;

    join_tasks(pool->readers);
    uint32_t id = POOL_ACQUIRE(pool->ctx, &pool->metadata);
    size_t capacity = pool->metadata.ids.capacity;
    /* One more for the alignment. SIZE_MAX ends the run as out of memory. */
    void *block = ds_alloc(pool->ctx, capacity <= MAX_PACKET_COUNT ? capacity + 1 : SIZE_MAX,
                           wiring->packet_size);

    if (pool->packet_block) {
        memcpy(align_to_cache_line(block), wiring->packets, id * wiring->packet_size);
        ds_free(pool->ctx, pool->packet_block);
    }
    pool->packet_block = block;
    wiring->packets = align_to_cache_line(block);
    return id;
}

uint32_t acquire_packet(struct packet_pool *pool)
{
    const struct pool_ids *ids = &pool->metadata.ids;

    if (ids->free_count == 0 && ids->count == ids->capacity) {
        return grow_and_acquire(pool);
    }
    return POOL_ACQUIRE(pool->ctx, &pool->metadata);
}
