/* Splits a transfer in an interleaved address space into requests. The part that one peer holds is
 * contiguous in that peer's local addresses. */
#include <desim/memory.h>

/* Returns the number of bytes below `address` that the map's peer `index` holds. */
static uint64_t count_bytes_below(const ds_memory_map *map, uint64_t address, uint64_t index)
{
    uint64_t stripe_bytes = map->interleave * map->peers;
    uint64_t offset = address % stripe_bytes;
    uint64_t block_start = index * map->interleave;

    return address / stripe_bytes * map->interleave +
           (offset > block_start ? ds_min(offset - block_start, map->interleave) : 0);
}

uint32_t ds_memory_transfer(ds_context *ctx, const ds_memory_map *map, ds_time delay,
                            uint64_t address, uint64_t bytes, bool is_write, uint32_t id)
{
    uint64_t first_block = address / map->interleave;
    uint64_t block_count = ds_ceil_div(address + bytes, map->interleave) - first_block;
    uint32_t request_count = 0;

    for (uint64_t i = 0; i < ds_min(block_count, map->peers); i++) {
        uint32_t index = (uint32_t)((first_block + i) % map->peers);
        uint64_t start = count_bytes_below(map, address, index);
        uint64_t end = count_bytes_below(map, address + bytes, index);

        for (; start < end; start += DS_MEMORY_MAX_BYTES) {
            ds_memory_request request = {start % DS_MEMORY_MAX_ADDRESS,
                                         (uint32_t)ds_min(end - start, DS_MEMORY_MAX_BYTES), id,
                                         is_write, DS_MEMORY_DONE};

            ds_memory_send(ctx, map->port, map->first_peer + index, delay, request);
            request_count++;
        }
    }
    return request_count;
}
