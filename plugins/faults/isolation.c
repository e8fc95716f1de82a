/* Strongly connected components of ranks, by forward and backward breadth-first search. */
#include "faults.h"

#include <string.h>

/* Keeps only the members with paths both to and from `origin`, and returns the farthest of them.
 * `distances` is scratch space. */
static uint32_t keep_connected_ranks(const ds_fabric *fabric, uint32_t origin, bool *is_member,
                                     uint32_t *distances)
{
    uint32_t farthest_rank = origin;

    for (int direction = 0; direction < 2; direction++) {
        ds_fabric_distances(fabric, origin, direction == 1, distances);
        for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
            is_member[rank] = is_member[rank] && distances[rank] != DS_NONE;
        }
    }
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        if (is_member[rank] && distances[rank] > distances[farthest_rank]) {
            farthest_rank = rank;
        }
    }
    return farthest_rank;
}

ds_counts find_isolated_ranks(ds_context *ctx, const ds_fabric *fabric, ds_counts live_ranks)
{
    uint32_t *distances = DS_NEW(ctx, uint32_t, fabric->node_count);
    bool *is_member = DS_NEW(ctx, bool, fabric->ranks);
    bool *is_in_largest = DS_NEW(ctx, bool, fabric->ranks);
    bool *is_visited = DS_NEW(ctx, bool, fabric->ranks);
    size_t largest_size = 0;
    ds_counts isolated_ranks = {};

    /* A component with more than half of the ranks is the largest. */
    for (size_t i = 0; i < live_ranks.count && 2 * largest_size <= live_ranks.count; i++) {
        uint32_t origin = live_ranks.items[i];
        bool has_links = fabric->out.first[origin + 1] > fabric->out.first[origin];
        size_t size = 0;

        if (is_visited[origin] || (!has_links && largest_size > 0)) {
            continue;
        }
        memset(is_member, true, fabric->ranks);
        uint32_t farthest_rank = keep_connected_ranks(fabric, origin, is_member, distances);

        /* Terminals forward no traffic, so reachability is not transitive: a GPU that has lost its
         * NIC still reaches the GPUs of its own server. A second search removes such ranks. */
        keep_connected_ranks(fabric, farthest_rank, is_member, distances);
        for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
            if (is_member[rank]) {
                is_visited[rank] = true;
                size++;
            }
        }
        if (size > largest_size) {
            largest_size = size;
            memcpy(is_in_largest, is_member, fabric->ranks);
        }
    }
    for (size_t i = 0; i < live_ranks.count; i++) {
        if (!is_in_largest[live_ranks.items[i]]) {
            *DS_PUSH(ctx, &isolated_ranks) = live_ranks.items[i];
        }
    }
    return isolated_ranks;
}
