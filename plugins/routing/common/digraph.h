/* The directed graph in which routes are searched, in compressed sparse row form, and two
 * breadth-first searches for all shortest paths in it. Its vertices form groups of `group_size`
 * consecutive ids. The target of a search is a group, and a path may end at any of its vertices. */
#ifndef ROUTING_COMMON_DIGRAPH_H
#define ROUTING_COMMON_DIGRAPH_H

#include <desim/plugin.h>

/* The arcs of vertex v have the indices first[v] .. first[v + 1] - 1. */
struct arc_lists {
    uint32_t *first;
    uint32_t *neighbors; /* by arc: its other end */
};

struct digraph {
    uint32_t vertex_count, group_size;
    struct arc_lists out, in;
    uint32_t *out_indices; /* by arc of `in`: the index of the same arc in `out` */
};

static inline uint32_t digraph_count_arcs(const struct digraph *graph)
{
    return graph->out.first[graph->vertex_count];
}

/* Fills `in` and `out_indices` from `out`. */
void digraph_build_in_arcs(ds_context *ctx, struct digraph *graph);

enum { TARGETS_PER_TABLE = 64 };

/* Sets bit t of table[arc] if that arc of graph->out starts a shortest path to the group
 * targets[t]. `table` must be zeroed. Returns the number of arcs examined. It is one bit-parallel
 * search, backward from all targets; targets that are close together share most steps. */
uint64_t fill_routing_table(ds_context *ctx, const struct digraph *graph, const uint32_t *targets,
                            uint32_t target_count, uint64_t *table);

/* The search from one end. */
struct bfs_side {
    struct arc_lists arcs;
    uint32_t *levels;  /* by vertex: 1 + its distance from this end, or 0 if unvisited */
    uint32_t *visited; /* in visit order; the vertices from `frontier_start` on are the frontier */
    uint32_t frontier_start, visited_count, frontier_arc_count;
};

/* A search from one vertex to one target, which expands the side with fewer frontier arcs first. On
 * a random graph of n vertices it visits about sqrt(n). Only the last search's result is stored. */
struct bidirectional_bfs {
    uint32_t group_size, target;
    struct bfs_side forward, backward;
};

struct bidirectional_bfs bidirectional_bfs_create(ds_context *ctx, const struct digraph *graph);

/* `source` must not be in the group `target`. Returns the number of arcs examined. */
uint64_t bidirectional_bfs_run(struct bidirectional_bfs *bfs, uint32_t source, uint32_t target);

/* Returns 1 + the distance from `vertex` to `target`, or 0 if the last search did not determine it.
 * If it is known for a vertex, it is known for every vertex on that vertex's shortest paths. */
static inline uint32_t bidirectional_bfs_get_level(const struct bidirectional_bfs *bfs,
                                                   uint32_t vertex, uint32_t target)
{
    return bfs->target == target ? bfs->backward.levels[vertex] : 0;
}

#endif
