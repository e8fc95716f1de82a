/* Maximum flow against the enumeration of cuts, and Dijkstra's algorithm against Bellman-Ford. */
#include "fixture.h"
#include "plugins/sdk/bounds/max_flow.h"

#include <math.h>

enum { MAX_NODES = 40, MAX_FLOW_NODES = 9 };

/* A directed multigraph with integer capacities, so that sums are exact. */
static ds_capacity generate_graph(ds_context *ctx, ds_random *random, uint32_t max_node_count)
{
    ds_capacity graph = {.ctx = ctx, .nodes = 2 + ds_random_below(random, max_node_count - 1)};

    graph.members = 1 + ds_random_below(random, graph.nodes);
    for (uint32_t i = 1 + ds_random_below(random, 5 * graph.nodes); i > 0; i--) {
        ds_arc arc = {.from = ds_random_below(random, graph.nodes)};

        arc.to = (arc.from + 1 + ds_random_below(random, graph.nodes - 1)) % graph.nodes;
        arc.capacity = ds_random_below(random, 10);
        *DS_PUSH(ctx, &graph.arcs) = arc;
    }
    graph.out = DS_GROUP_BY(ctx, &graph.arcs, ds_arc, from, graph.nodes);
    graph.in = DS_GROUP_BY(ctx, &graph.arcs, ds_arc, to, graph.nodes);
    return graph;
}

/* The most that can reach the nodes in the bit set `sink_side`, or start there. */
static double compute_cut_value(const ds_capacity *graph, const double *supply, uint32_t sink_side)
{
    double value = 0;

    for (uint32_t node = 0; node < graph->nodes; node++) {
        value += sink_side >> node & 1 ? supply[node] : 0;
    }
    for (size_t i = 0; i < graph->arcs.count; i++) {
        const ds_arc *arc = &graph->arcs.items[i];

        value += (sink_side >> arc->to & 1) && !(sink_side >> arc->from & 1) ? arc->capacity : 0;
    }
    return value;
}

Test(max_flow, equals_the_minimum_cut)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    ds_random random = {1};

    for (int trial = 0; trial < 2000; trial++) {
        ds_capacity graph = generate_graph(fixture.ctx, &random, MAX_FLOW_NODES);
        struct flow_network network = create_flow_network(&graph);
        double supply[MAX_FLOW_NODES] = {};
        double min_cut = INFINITY;
        int64_t remaining_work = INT64_MAX;
        uint32_t sink_side = 0;

        for (uint32_t node = 0; node < graph.nodes; node++) {
            network.supply[node] = supply[node] =
                ds_random_below(&random, 3) ? 0 : ds_random_below(&random, 20);
        }
        for (size_t arc = 0; arc < graph.arcs.count; arc++) {
            network.residual[2 * arc] = graph.arcs.items[arc].capacity;
        }
        for (uint32_t set = 1; set < UINT32_C(1) << graph.nodes; set += 2) { /* those with node 0 */
            min_cut = fmin(min_cut, compute_cut_value(&graph, supply, set));
        }
        cr_assert(augment_flow(&network, 0, min_cut / 4, &remaining_work));
        cr_assert(augment_flow(&network, 0, 3 * min_cut / 4, &remaining_work));
        cr_assert_not(augment_flow(&network, 0, 0.125, &remaining_work));
        for (uint32_t i = 0; i < network.reached_count; i++) {
            sink_side |= UINT32_C(1) << network.reached[i];
        }
        cr_assert_eq(compute_cut_value(&graph, supply, sink_side), min_cut);
    }
}

static void run_bellman_ford(const ds_capacity *graph, const double *lengths, uint32_t source,
                             double *distances)
{
    for (uint32_t node = 0; node < graph->nodes; node++) {
        distances[node] = node == source ? 0 : INFINITY;
    }
    for (uint32_t pass = 0; pass < graph->nodes; pass++) {
        for (size_t i = 0; i < graph->arcs.count; i++) {
            const ds_arc *arc = &graph->arcs.items[i];

            distances[arc->to] = fmin(distances[arc->to], distances[arc->from] + lengths[i]);
        }
    }
}

static void check_shortest_paths(ds_search *search, const ds_capacity *graph, const double *lengths,
                                 uint32_t source)
{
    uint32_t order[MAX_NODES];
    double expected[MAX_NODES] = {};
    bool is_settled[MAX_NODES] = {};
    uint32_t settled_count = ds_search_paths(search, graph, source, lengths, order);

    run_bellman_ford(graph, lengths, source, expected);
    cr_assert_eq(order[0], source);
    is_settled[source] = true;
    for (uint32_t i = 1; i < settled_count; i++) {
        uint32_t node = order[i];
        const ds_arc *arc = &graph->arcs.items[search->via[node]];

        cr_assert(!is_settled[node] && search->key[node] == expected[node] &&
                  expected[node] >= expected[order[i - 1]]);
        cr_assert(arc->to == node && is_settled[arc->from] &&
                  expected[arc->from] + lengths[search->via[node]] == expected[node]);
        is_settled[node] = true;
    }
    for (uint32_t member = 0; member < graph->members; member++) {
        cr_assert_eq(is_settled[member], expected[member] < INFINITY);
    }
}

Test(dijkstra, distances_equal_those_of_bellman_ford)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    ds_random random = {2};

    for (int trial = 0; trial < 200; trial++) {
        ds_capacity graph = generate_graph(fixture.ctx, &random, MAX_NODES);
        ds_search search = ds_search_new(&graph);
        double *lengths = DS_NEW(fixture.ctx, double, graph.arcs.count);

        for (size_t arc = 0; arc < graph.arcs.count; arc++) {
            lengths[arc] = graph.arcs.items[arc].capacity;
        }
        for (int i = 0; i < 3; i++) { /* the searches share one state */
            check_shortest_paths(&search, &graph, lengths, ds_random_below(&random, graph.nodes));
        }
    }
}
