/* Cycle detection in a directed graph, by iterative depth-first search in O(nodes + edges). */
#ifndef INTERNAL_CYCLE_SEARCH_H
#define INTERNAL_CYCLE_SEARCH_H

#include <assert.h>
#include <desim/indices.h>

/* Returns the next successor of `node`, or DS_NONE after the last. `*cursor` is 0 at the first call
 * for a node; the function stores its position there. */
typedef uint32_t successor_iterator(void *graph, uint32_t node, uint64_t *cursor);

/* Searches from node 0 upward. Returns the nodes of the first cycle in edge order, starting with
 * the one that was visited first; an empty array if the graph is acyclic. ds_free() the items. */
static inline ds_counts find_cycle(ds_context *ctx, void *graph, size_t node_count,
                                   successor_iterator *get_next_successor)
{
    enum : uint8_t { UNVISITED, ON_PATH, FINISHED } *states = ds_alloc(ctx, node_count, 1);
    DS_ARRAY(uint64_t) cursors = {};
    ds_counts path = {};
    uint32_t root = 0;

    while (path.count > 0 || root < node_count) {
        uint32_t next = path.count == 0 ? root++
                                        : get_next_successor(graph, path.items[path.count - 1],
                                                             &cursors.items[path.count - 1]);

        assert(next == DS_NONE || next < node_count);
        if (next == DS_NONE) {
            states[path.items[--path.count]] = FINISHED;
            cursors.count--;
        } else if (states[next] == UNVISITED) {
            states[next] = ON_PATH;
            *DS_PUSH(ctx, &path) = next;
            *DS_PUSH(ctx, &cursors) = 0;
        } else if (states[next] == ON_PATH) {
            size_t cycle_length = 0;

            for (size_t i = 0; i < path.count; i++) {
                if (cycle_length > 0 || path.items[i] == next) {
                    path.items[cycle_length++] = path.items[i];
                }
            }
            path.count = cycle_length;
            break;
        }
    }
    ds_free(ctx, states);
    ds_free(ctx, cursors.items);
    return path;
}

/* ---- For a graph that is a list of edges ---- */

struct directed_edge {
    uint32_t from, to;
};

typedef DS_ARRAY(struct directed_edge) edge_array;

static inline uint32_t get_next_list_item(void *adjacency, uint32_t node, uint64_t *cursor)
{
    const ds_adjacency *successors = adjacency;
    uint64_t index = successors->first[node] + (*cursor)++;

    return index < successors->first[node + 1] ? successors->ids[index] : DS_NONE;
}

static inline ds_counts find_cycle_in_edges(ds_context *ctx, const edge_array *edges,
                                            size_t node_count)
{
    ds_adjacency successors = DS_GROUP_BY(ctx, edges, struct directed_edge, from, node_count);

    for (size_t i = 0; i < edges->count; i++) {
        successors.ids[i] = edges->items[successors.ids[i]].to;
    }
    ds_counts cycle = find_cycle(ctx, &successors, node_count, get_next_list_item);

    ds_free(ctx, successors.first);
    ds_free(ctx, successors.ids);
    return cycle;
}

#endif
