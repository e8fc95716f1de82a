/* Grows a tree by the Prim-Dijkstra rule: the next member is the one with the lowest sum of its
 * arcs' costs and its parent's depth. A switch cannot copy data, so each member behind one gets a
 * path of its own. */
#include "tree_builder.h"

#include <assert.h>
#include <glib.h>
#include <math.h>

struct tree_builder create_tree_builder(const struct problem *problem)
{
    const ds_capacity *graph = &problem->graph;

    return (struct tree_builder){
        .problem = problem,
        .arc_costs = DS_NEW(problem->ctx, double, graph->arcs.count),
        .forward = ds_search_new(graph),
        .backward = ds_search_new(graph),
        .depths = DS_NEW(problem->ctx, uint32_t, graph->members),
        .min_in_costs = DS_NEW(problem->ctx, double, graph->nodes),
        .node_order = DS_NEW(problem->ctx, uint32_t, graph->nodes),
        .nodes = DS_NEW(problem->ctx, struct tree_node, graph->members),
    };
}

void free_tree_builder(struct tree_builder *builder)
{
    ds_search_free(&builder->problem->graph, &builder->forward);
    ds_search_free(&builder->problem->graph, &builder->backward);
    FREE_ALL(builder->problem->ctx, builder->arc_costs, builder->depths, builder->min_in_costs,
             builder->node_order, builder->nodes);
}

/* Every member needs one incoming arc, so only the excess over its cheapest should decide when it
 * joins. These are the reduced costs of Edmonds' algorithm. An undirected tree needs none. */
static void reset_tree(struct tree_builder *builder, const ds_capacity *graph)
{
    for (uint32_t member = 0; member < graph->members; member++) {
        double min_cost = builder->problem->reverse_arcs ? 0 : INFINITY;
        uint32_t end = graph->in.first[member + 1];

        for (uint32_t i = graph->in.first[member]; min_cost > 0 && i < end; i++) {
            min_cost = MIN(builder->arc_costs[graph->in.ids[i]], min_cost);
        }
        builder->min_in_costs[member] = min_cost;
        builder->depths[member] = DS_NONE;
    }
}

static void relax_outgoing_arcs(struct tree_builder *builder, const ds_capacity *graph,
                                uint32_t node, double node_key)
{
    for (uint32_t i = graph->out.first[node]; i < graph->out.first[node + 1]; i++) {
        uint32_t arc = graph->out.ids[i];
        uint32_t head = graph->arcs.items[arc].to;
        double key = node_key + builder->arc_costs[arc] - builder->min_in_costs[head];

        if ((head >= graph->members || builder->depths[head] == DS_NONE) &&
            ds_search_improves(&builder->forward, head, key)) {
            ds_search_offer(&builder->forward, head, key, arc);
        }
    }
}

/* Finds the cheapest path from the tree to `member` by a backward Dijkstra search. Returns its
 * first arc; `backward.via` has the rest. The forward search is stale, because the tree's own paths
 * have raised the costs since. */
static uint32_t find_path_from_tree(struct tree_builder *builder, const ds_capacity *graph,
                                    uint32_t member)
{
    ds_search *search = &builder->backward;
    uint32_t best_arc = DS_NONE;
    double best_key = INFINITY;

    ds_search_start(search);
    ds_search_offer(search, member, 0, DS_NONE);
    for (uint32_t node = ds_search_next(search); node != DS_NONE; node = ds_search_next(search)) {
        double node_key = search->key[node];
        uint32_t end = graph->in.first[node + 1];

        for (uint32_t i = graph->in.first[node]; node_key < best_key && i < end; i++) {
            uint32_t arc = graph->in.ids[i];
            uint32_t tail = graph->arcs.items[arc].from;
            double key = node_key + builder->arc_costs[arc];

            if (tail >= graph->members) {
                if (key < best_key && ds_search_improves(search, tail, key)) {
                    ds_search_offer(search, tail, key, arc);
                }
            } else if (builder->depths[tail] != DS_NONE && key + builder->depths[tail] < best_key) {
                best_key = key + builder->depths[tail];
                best_arc = arc;
            }
        }
    }
    return best_arc;
}

void grow_tree(struct tree_builder *builder, struct route *route, enum direction direction,
               arc_callback *on_arc, void *user)
{
    const ds_capacity *graph = get_graph(builder->problem, direction);
    const ds_arc *arcs = graph->arcs.items;
    uint32_t max_depth = 0;

    assert(route->arcs[direction].count == 0);
    reset_tree(builder, graph);
    builder->depths[route->root] = 0;
    ds_search_start(&builder->forward);
    relax_outgoing_arcs(builder, graph, route->root, 0);
    for (uint32_t missing_count = graph->members - 1; missing_count > 0;) {
        uint32_t node = ds_search_next(&builder->forward);

        assert(node != DS_NONE); /* init_problem() has checked that the group is connected */
        if (node >= graph->members) {
            relax_outgoing_arcs(builder, graph, node, builder->forward.key[node]);
            continue;
        }
        uint32_t arc = builder->forward.via[node];

        if (arcs[arc].from >= graph->members) {
            arc = find_path_from_tree(builder, graph, node);
        }
        uint32_t depth = builder->depths[arcs[arc].from];

        for (;; arc = builder->backward.via[arcs[arc].to]) {
            *DS_PUSH(graph->ctx, &route->arcs[direction]) = arc;
            depth += arcs[arc].link == DS_NONE ? 0 : 1;
            if (on_arc) {
                on_arc(user, arc);
            }
            if (arcs[arc].to == node) {
                break;
            }
        }
        builder->depths[node] = depth;
        max_depth = MAX(max_depth, depth);
        route->depth_sum += depth;
        missing_count--;
        relax_outgoing_arcs(builder, graph, node, depth);
    }
    route->dilation += max_depth;
}
