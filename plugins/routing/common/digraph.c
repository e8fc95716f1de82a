/* Breadth-first searches for all shortest paths in a digraph: see digraph.h. */
#include "digraph.h"

#include <assert.h>
#include <desim/indices.h>

void digraph_build_in_arcs(ds_context *ctx, struct digraph *graph)
{
    uint32_t arc_count = digraph_count_arcs(graph);
    ds_adjacency arcs_by_head =
        ds_group_by(ctx, graph->out.neighbors, arc_count, sizeof(uint32_t), 0, graph->vertex_count);
    uint32_t *tails = DS_NEW(ctx, uint32_t, arc_count);

    for (uint32_t vertex = 0; vertex < graph->vertex_count; vertex++) {
        for (uint32_t arc = graph->out.first[vertex]; arc < graph->out.first[vertex + 1]; arc++) {
            tails[arc] = vertex;
        }
    }
    graph->out_indices = arcs_by_head.ids;
    graph->in = (struct arc_lists){arcs_by_head.first, DS_NEW(ctx, uint32_t, arc_count)};
    for (uint32_t arc = 0; arc < arc_count; arc++) {
        graph->in.neighbors[arc] = tails[graph->out_indices[arc]];
    }
    ds_free(ctx, tails);
}

/* ---- Multi-source bit-parallel search ---- */

/* For one vertex, masks of the targets by their distance relative to the current level. */
struct target_masks {
    uint64_t closer, current;
};

struct frontier_entry {
    uint64_t targets; /* those whose distance from `vertex` is the frontier's level */
    uint32_t vertex;
};

uint64_t fill_routing_table(ds_context *ctx, const struct digraph *graph, const uint32_t *targets,
                            uint32_t target_count, uint64_t *table)
{
    const struct arc_lists in = graph->in;
    const uint32_t *out_indices = graph->out_indices;
    struct target_masks *masks = DS_NEW(ctx, struct target_masks, graph->vertex_count);
    struct frontier_entry *frontier =
        ds_resize(ctx, nullptr, graph->vertex_count, sizeof *frontier);
    /* The vertices with a nonzero `current` mask, which form the next frontier. */
    uint32_t *reached = ds_resize(ctx, nullptr, graph->vertex_count + 1, sizeof *reached);
    uint32_t reached_count = target_count * graph->group_size;
    uint64_t examined_count = 0;

    assert(target_count <= TARGETS_PER_TABLE);
    for (uint32_t i = 0; i < reached_count; i++) {
        uint32_t bit = i / graph->group_size;

        reached[i] = targets[bit] * graph->group_size + i % graph->group_size;
        assert(masks[reached[i]].current == 0); /* the targets are distinct */
        masks[reached[i]].current = UINT64_C(1) << bit;
    }
    while (reached_count > 0) {
        const uint32_t frontier_count = reached_count;

        for (uint32_t i = 0; i < frontier_count; i++) {
            struct target_masks *mask = &masks[reached[i]];

            frontier[i] = (struct frontier_entry){mask->current, reached[i]};
            *mask = (struct target_masks){.closer = mask->closer | mask->current};
        }
        reached_count = 0;
        for (uint32_t i = 0; i < frontier_count; i++) {
            const struct frontier_entry entry = frontier[i];
            const uint32_t end = in.first[entry.vertex + 1];

            examined_count += end - in.first[entry.vertex];
            /* Only for speed, this loop has no branch. */
            for (uint32_t arc = in.first[entry.vertex]; arc < end; arc++) {
                struct target_masks *mask = &masks[in.neighbors[arc]];
                uint64_t new_targets = entry.targets & ~mask->closer;

                reached[reached_count] = in.neighbors[arc];
                reached_count += (new_targets != 0) & (mask->current == 0);
                mask->current |= new_targets;
                table[out_indices[arc]] |= new_targets;
            }
        }
    }
    ds_free(ctx, masks);
    ds_free(ctx, frontier);
    ds_free(ctx, reached);
    return examined_count;
}

/* ---- Bidirectional search ---- */

static struct bfs_side create_side(ds_context *ctx, uint32_t vertex_count, struct arc_lists arcs)
{
    return (struct bfs_side){.arcs = arcs,
                             .levels = DS_NEW(ctx, uint32_t, vertex_count),
                             .visited = DS_NEW(ctx, uint32_t, vertex_count + 1)};
}

struct bidirectional_bfs bidirectional_bfs_create(ds_context *ctx, const struct digraph *graph)
{
    return (struct bidirectional_bfs){.group_size = graph->group_size,
                                      .forward = create_side(ctx, graph->vertex_count, graph->out),
                                      .backward = create_side(ctx, graph->vertex_count, graph->in)};
}

/* Clears the previous search, and makes `count` vertices from `first_vertex` on the frontier. */
static void reset_side(struct bfs_side *side, uint32_t first_vertex, uint32_t count)
{
    const uint32_t visited_count = side->visited_count;

    for (uint32_t i = 0; i < visited_count; i++) {
        side->levels[side->visited[i]] = 0;
    }
    for (uint32_t i = 0; i < count; i++) {
        side->visited[i] = first_vertex + i;
        side->levels[first_vertex + i] = 1;
    }
    side->frontier_start = 0;
    side->visited_count = count;
    side->frontier_arc_count =
        side->arcs.first[first_vertex + count] - side->arcs.first[first_vertex];
}

/* Advances `side` by one level. Returns whether it has reached a vertex that `opposite` visited. */
static bool expand_frontier(struct bfs_side *side, const struct bfs_side *opposite)
{
    const struct bfs_side old = *side;
    const uint32_t level = old.levels[old.visited[old.frontier_start]] + 1;
    uint32_t visited_count = old.visited_count;
    uint32_t frontier_arc_count = 0;
    uint32_t opposite_levels = 0; /* their bitwise or */

    for (uint32_t i = old.frontier_start; i < old.visited_count; i++) {
        const uint32_t end = old.arcs.first[old.visited[i] + 1];

        /* Only for speed: no branch, because whether a vertex is new is unpredictable. */
        for (uint32_t arc = old.arcs.first[old.visited[i]]; arc < end; arc++) {
            uint32_t neighbor = old.arcs.neighbors[arc];
            uint32_t is_new = old.levels[neighbor] == 0;

            old.levels[neighbor] += is_new * level;
            old.visited[visited_count] = neighbor;
            visited_count += is_new;
        }
    }
    for (uint32_t i = old.visited_count; i < visited_count; i++) {
        frontier_arc_count += old.arcs.first[old.visited[i] + 1] - old.arcs.first[old.visited[i]];
        opposite_levels |= opposite->levels[old.visited[i]];
    }
    side->frontier_start = old.visited_count;
    side->visited_count = visited_count;
    side->frontier_arc_count = frontier_arc_count;
    return opposite_levels != 0;
}

/* Once the sides have met, extends the backward search to the source along shortest paths. */
static void extend_to_source(struct bfs_side *backward, const struct bfs_side *forward)
{
    for (uint32_t i = backward->frontier_start; i < backward->visited_count; i++) {
        uint32_t vertex = backward->visited[i];
        uint32_t forward_level = forward->levels[vertex];

        if (forward_level <= 1) {
            continue;
        }
        for (uint32_t arc = backward->arcs.first[vertex]; arc < backward->arcs.first[vertex + 1];
             arc++) {
            uint32_t predecessor = backward->arcs.neighbors[arc];

            if (forward->levels[predecessor] == forward_level - 1 &&
                backward->levels[predecessor] == 0) {
                backward->levels[predecessor] = backward->levels[vertex] + 1;
                backward->visited[backward->visited_count++] = predecessor;
            }
        }
    }
}

uint64_t bidirectional_bfs_run(struct bidirectional_bfs *bfs, uint32_t source, uint32_t target)
{
    struct bfs_side *forward = &bfs->forward;
    struct bfs_side *backward = &bfs->backward;
    uint64_t examined_count = 0;

    assert(source / bfs->group_size != target);
    bfs->target = target;
    reset_side(forward, source, 1);
    reset_side(backward, target * bfs->group_size, bfs->group_size);
    while (forward->frontier_arc_count > 0 && backward->frontier_arc_count > 0) {
        bool is_forward = forward->frontier_arc_count <= backward->frontier_arc_count;
        struct bfs_side *side = is_forward ? forward : backward;

        examined_count += side->frontier_arc_count;
        if (expand_frontier(side, is_forward ? backward : forward)) {
            extend_to_source(backward, forward);
            break;
        }
    }
    return examined_count;
}
