/* An indexed priority queue of graph nodes, and Dijkstra's algorithm on it. */
#include "plugins/sdk/internal/arrays.h"
#include "plugins/sdk/internal/heap.h"

#include <desim/capacity.h>

ds_search ds_search_new(const ds_capacity *graph)
{
    return (ds_search){
        .key = DS_NEW(graph->ctx, double, graph->nodes),
        .via = DS_NEW(graph->ctx, uint32_t, graph->nodes),
        .heap = DS_NEW(graph->ctx, uint32_t, graph->nodes),
        .slot = DS_NEW(graph->ctx, uint32_t, graph->nodes),
        .offered = DS_NEW(graph->ctx, uint64_t, graph->nodes),
    };
}

void ds_search_free(const ds_capacity *graph, ds_search *search)
{
    FREE_ALL(graph->ctx, search->key, search->via, search->heap, search->slot, search->offered);
}

/* Only for speed: unlike a ds_search, a local copy of these pointers stays in registers. */
struct node_arrays {
    const double *keys;
    uint32_t *heap_indices;
};

static bool has_smaller_key(const void *a, const void *b, const void *context)
{
    const struct node_arrays *arrays = context;

    return arrays->keys[*(const uint32_t *)a] < arrays->keys[*(const uint32_t *)b];
}

static void set_heap_index(const void *node, size_t index, void *context)
{
    struct node_arrays *arrays = context;

    arrays->heap_indices[*(const uint32_t *)node] = (uint32_t)index;
}

static struct heap_order get_heap_order(struct node_arrays *arrays)
{
    return (struct heap_order){sizeof(uint32_t), has_smaller_key, set_heap_index, arrays};
}

void ds_search_offer(ds_search *search, uint32_t node, double key, uint32_t via)
{
    struct node_arrays arrays = {search->key, search->slot};
    bool is_queued = search->offered[node] == search->epoch && search->slot[node] != DS_NONE;
    uint32_t index = is_queued ? search->slot[node] : search->size++;

    assert(!is_queued || (search->heap[index] == node && key <= search->key[node]));
    search->offered[node] = search->epoch;
    search->key[node] = key;
    search->via[node] = via;
    heap_sift_up(search->heap, index, &node, get_heap_order(&arrays));
}

uint32_t ds_search_next(ds_search *search)
{
    struct node_arrays arrays = {search->key, search->slot};

    if (search->size == 0) {
        return DS_NONE;
    }
    uint32_t first = search->heap[0];
    uint32_t last = search->heap[--search->size];

    if (search->size > 0) {
        heap_sift_down(search->heap, search->size, 0, &last, get_heap_order(&arrays));
    }
    search->slot[first] = DS_NONE;
    return first;
}

/* Only for speed: `flatten` inlines the two heap operations. */
[[gnu::flatten]] uint32_t ds_search_paths(ds_search *search, const ds_capacity *graph,
                                          uint32_t source, const double *lengths, uint32_t *order)
{
    uint32_t settled_count = 0;
    uint32_t unsettled_member_count = graph->members;

    ds_search_start(search);
    ds_search_offer(search, source, 0, DS_NONE);
    while (unsettled_member_count > 0 && search->size > 0) {
        uint32_t node = ds_search_next(search);

        order[settled_count++] = node;
        if (node < graph->members) {
            unsettled_member_count--;
        }
        for (uint32_t i = graph->out.first[node]; i < graph->out.first[node + 1]; i++) {
            uint32_t arc = graph->out.ids[i];
            double distance = search->key[node] + lengths[arc];

            if (ds_search_improves(search, graph->arcs.items[arc].to, distance)) {
                ds_search_offer(search, graph->arcs.items[arc].to, distance, arc);
            }
        }
    }
    return settled_count;
}
