/* Local search on a spanning tree by edge exchange. Prim's algorithm never revises a choice, so it
 * follows a chain of cheap edges and builds a deep tree. Here a non-tree edge replaces an edge of
 * the cycle that it closes, whenever that lowers the cost of the arcs plus the sum of depths. */
#include "tree_builder.h"

#include <assert.h>
#include <glib.h>

/* Computes the parents, depths and sizes in the subtree of `top` from the parent arcs, and lists
 * its members in `node_order`, breadth first. */
static void update_subtree(struct tree_builder *builder, uint32_t top)
{
    const ds_capacity *graph = &builder->problem->graph;
    struct tree_node *nodes = builder->nodes;
    uint32_t *order = builder->node_order;
    uint32_t count = 1;

    order[0] = top;
    for (uint32_t i = 0; i < count; i++) {
        uint32_t node = order[i];

        nodes[node].subtree_size = 1;
        for (uint32_t k = graph->out.first[node]; k < graph->out.first[node + 1]; k++) {
            uint32_t arc = graph->out.ids[k];
            uint32_t child = graph->arcs.items[arc].to;

            if (nodes[child].parent_arc == arc) {
                nodes[child].parent = node;
                builder->depths[child] = builder->depths[node] + 1;
                order[count++] = child;
            }
        }
    }
    for (uint32_t i = count - 1; i > 0; i--) {
        nodes[nodes[order[i]].parent].subtree_size += nodes[order[i]].subtree_size;
    }
}

/* Tries `new_arc` in place of each edge from its head up to the lowest common ancestor of its ends.
 * Returns the child end of the best edge, or DS_NONE if none gains. A member whose path to the root
 * joins that path at `node` gets deeper by depth(tail) + 1 + depth(head) - 2 depth(node). */
static uint32_t find_best_exchange(const struct tree_builder *builder, uint32_t new_arc,
                                   double max_arc_cost)
{
    const ds_arc *arc = &builder->problem->graph.arcs.items[new_arc];
    const struct tree_node *nodes = builder->nodes;
    uint32_t tail_ancestor = arc->from;
    uint32_t tail_ancestor_depth = builder->depths[arc->from];
    uint32_t depth = builder->depths[arc->to];
    uint32_t moved_count = 0;
    double end_depth_sum = tail_ancestor_depth + 1.0 + depth;
    double added_cost = builder->arc_costs[new_arc];
    double best_gain = 1e-6;
    uint32_t best_node = DS_NONE;

    for (uint32_t node = arc->to;; node = nodes[node].parent, depth--) {
        added_cost += (nodes[node].subtree_size - moved_count) * (end_depth_sum - 2.0 * depth);
        moved_count = nodes[node].subtree_size;
        /* Only for speed: from here on, added_cost can only grow. */
        if (end_depth_sum >= 2.0 * depth && max_arc_cost - added_cost <= best_gain) {
            return best_node;
        }
        for (; tail_ancestor_depth > depth; tail_ancestor_depth--) {
            tail_ancestor = nodes[tail_ancestor].parent;
        }
        if (tail_ancestor == node) {
            return best_node;
        }
        double gain = builder->arc_costs[nodes[node].parent_arc] - added_cost;

        if (gain > best_gain) {
            best_gain = gain;
            best_node = node;
        }
    }
}

/* Detaches the subtree of `top`, re-roots it at the head of `new_arc`, and attaches it there. */
static void move_subtree(struct tree_builder *builder, uint32_t top, uint32_t new_arc)
{
    const ds_arc *arcs = builder->problem->graph.arcs.items;
    struct tree_node *nodes = builder->nodes;
    uint32_t size = nodes[top].subtree_size;
    uint32_t old_ancestor = nodes[top].parent;
    uint32_t new_ancestor = arcs[new_arc].from;
    uint32_t new_top = arcs[new_arc].to;

    while (old_ancestor != new_ancestor) {
        if (builder->depths[old_ancestor] > builder->depths[new_ancestor]) {
            nodes[old_ancestor].subtree_size -= size;
            old_ancestor = nodes[old_ancestor].parent;
        } else {
            nodes[new_ancestor].subtree_size += size;
            new_ancestor = nodes[new_ancestor].parent;
        }
    }
    for (uint32_t arc = new_arc, node = DS_NONE; node != top;) {
        node = arcs[arc].to;
        uint32_t arc_to_old_parent = builder->problem->reverse_arcs[nodes[node].parent_arc];

        nodes[node].parent_arc = arc;
        arc = arc_to_old_parent;
    }
    nodes[new_top].parent = arcs[new_arc].from;
    builder->depths[new_top] = builder->depths[arcs[new_arc].from] + 1;
    update_subtree(builder, new_top);
    assert(nodes[new_top].subtree_size == size);
}

static void try_non_tree_arcs(struct tree_builder *builder, uint32_t root)
{
    const ds_capacity *graph = &builder->problem->graph;
    const struct tree_node *nodes = builder->nodes;
    double max_arc_cost = 0;

    for (uint32_t member = 0; member < graph->members; member++) {
        if (member != root) {
            max_arc_cost = MAX(builder->arc_costs[nodes[member].parent_arc], max_arc_cost);
        }
    }
    for (uint32_t id = 0; id < graph->arcs.count; id++) {
        const ds_arc *arc = &graph->arcs.items[id];

        if (nodes[arc->to].parent_arc == id ||
            nodes[arc->from].parent_arc == builder->problem->reverse_arcs[id]) {
            continue;
        }
        uint32_t top = find_best_exchange(builder, id, max_arc_cost);

        if (top != DS_NONE) {
            move_subtree(builder, top, id);
        }
    }
}

void exchange_edges(struct tree_builder *builder, struct route *route)
{
    const ds_capacity *graph = &builder->problem->graph;
    uint32_t *tree_arcs = route->arcs[DOWNWARD].items;

    assert(builder->problem->reverse_arcs && !has_switches(builder->problem));
    builder->nodes[route->root].parent_arc = DS_NONE;
    for (uint32_t i = 0; i + 1 < graph->members; i++) {
        builder->nodes[graph->arcs.items[tree_arcs[i]].to].parent_arc = tree_arcs[i];
    }
    builder->depths[route->root] = 0;
    update_subtree(builder, route->root);
    try_non_tree_arcs(builder, route->root);
    update_subtree(builder, route->root);
    assert(builder->nodes[route->root].subtree_size == graph->members);
    route->depth_sum = 0;
    for (uint32_t i = 1; i < graph->members; i++) {
        uint32_t member = builder->node_order[i];

        tree_arcs[i - 1] = builder->nodes[member].parent_arc;
        route->dilation = builder->depths[member]; /* the last member is the deepest */
        route->depth_sum += builder->depths[member];
    }
}
