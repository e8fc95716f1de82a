/* Routing by graph search on random graphs: both search methods against Bellman-Ford relaxation,
 * and up/down routes against their definition. */
#include "fixture.h"
#include "plugins/routing/common/digraph.h"
#include "plugins/routing/common/graph_routing.h"
#include "plugins/routing/common/up_down.h"

enum { GROUP_COUNT = 70, MAX_VERTICES = 2 * GROUP_COUNT, MAX_DEGREE = 4, UNREACHABLE = 1000 };
enum { ROUTER_COUNT = 12, TERMINAL_COUNT = 4, MAX_LINKS = 64, MAX_VCS = 4, MAX_PHASES = 4 };

/* Some vertices have no arcs, so some targets are unreachable. */
static struct digraph create_random_digraph(ds_context *ctx, uint64_t seed)
{
    ds_random random = {seed};
    struct digraph graph = {.group_size = 1 + seed % 2};

    graph.vertex_count = GROUP_COUNT * graph.group_size;
    graph.out = (struct arc_lists){DS_NEW(ctx, uint32_t, MAX_VERTICES + 1),
                                   DS_NEW(ctx, uint32_t, (size_t)MAX_VERTICES *MAX_DEGREE)};
    for (uint32_t vertex = 0; vertex < graph.vertex_count; vertex++) {
        graph.out.first[vertex + 1] =
            graph.out.first[vertex] + ds_random_below(&random, MAX_DEGREE + 1);
    }
    for (uint32_t arc = 0; arc < digraph_count_arcs(&graph); arc++) {
        graph.out.neighbors[arc] = ds_random_below(&random, graph.vertex_count);
    }
    digraph_build_in_arcs(ctx, &graph);
    return graph;
}

static void compute_distances(const struct digraph *graph, uint32_t target, uint32_t *distances)
{
    for (uint32_t vertex = 0; vertex < graph->vertex_count; vertex++) {
        distances[vertex] = vertex / graph->group_size == target ? 0 : UNREACHABLE;
    }
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (uint32_t vertex = 0; vertex < graph->vertex_count; vertex++) {
            for (uint32_t arc = graph->out.first[vertex]; arc < graph->out.first[vertex + 1];
                 arc++) {
                if (distances[graph->out.neighbors[arc]] + 1 < distances[vertex]) {
                    distances[vertex] = distances[graph->out.neighbors[arc]] + 1;
                    has_changed = true;
                }
            }
        }
    }
}

Test(graph_routing, table_marks_the_arcs_of_all_shortest_paths)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    uint32_t targets[TARGETS_PER_TABLE];
    uint32_t distances[MAX_VERTICES];

    for (uint32_t bit = 0; bit < TARGETS_PER_TABLE; bit++) {
        targets[bit] = GROUP_COUNT - 1 - bit;
    }
    for (uint64_t seed = 0; seed < 6; seed++) {
        struct digraph graph = create_random_digraph(fixture.ctx, seed);
        uint64_t *table = DS_NEW(fixture.ctx, uint64_t, digraph_count_arcs(&graph));
        uint64_t *expected = DS_NEW(fixture.ctx, uint64_t, digraph_count_arcs(&graph));

        for (uint32_t bit = 0; bit < TARGETS_PER_TABLE; bit++) {
            compute_distances(&graph, targets[bit], distances);
            for (uint32_t vertex = 0; vertex < graph.vertex_count; vertex++) {
                for (uint32_t arc = graph.out.first[vertex]; arc < graph.out.first[vertex + 1];
                     arc++) {
                    if (distances[graph.out.neighbors[arc]] + 1 == distances[vertex]) {
                        expected[arc] |= UINT64_C(1) << bit;
                    }
                }
            }
        }
        fill_routing_table(fixture.ctx, &graph, targets, TARGETS_PER_TABLE, table);
        cr_assert_arr_eq(table, expected, digraph_count_arcs(&graph) * sizeof *table);
    }
}

/* Checks the level of `vertex`, and of every vertex on its shortest paths. */
static void check_levels(const struct digraph *graph, const struct bidirectional_bfs *bfs,
                         const uint32_t *distances, uint32_t vertex)
{
    cr_assert_eq(bidirectional_bfs_get_level(bfs, vertex, bfs->target),
                 distances[vertex] == UNREACHABLE ? 0 : distances[vertex] + 1);
    for (uint32_t arc = graph->out.first[vertex]; arc < graph->out.first[vertex + 1]; arc++) {
        if (distances[graph->out.neighbors[arc]] + 1 == distances[vertex]) {
            check_levels(graph, bfs, distances, graph->out.neighbors[arc]);
        }
    }
}

Test(graph_routing, bidirectional_search_finds_all_shortest_paths)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    uint32_t distances[MAX_VERTICES];

    for (uint64_t seed = 0; seed < 6; seed++) {
        struct digraph graph = create_random_digraph(fixture.ctx, seed);
        struct bidirectional_bfs bfs = bidirectional_bfs_create(fixture.ctx, &graph);

        for (uint32_t target = 0; target < GROUP_COUNT; target += 7) {
            compute_distances(&graph, target, distances);
            for (uint32_t source = 0; source < graph.vertex_count; source++) {
                if (distances[source] > 0) {
                    bidirectional_bfs_run(&bfs, source, target);
                    check_levels(&graph, &bfs, distances, source);
                }
            }
        }
    }
}

/* A ring of routers with random chords, and terminals on random routers. Every node is a rank. */
static ds_fabric create_random_fabric(ds_context *ctx, uint64_t seed, bool is_bidirectional)
{
    ds_random random = {seed};
    ds_fabric fabric = {.ctx = ctx};

    ds_fabric_nodes(&fabric, ROUTER_COUNT + TERMINAL_COUNT, 0);
    for (uint32_t i = 0; i < ROUTER_COUNT + seed; i++) {
        bool is_chord = i >= ROUTER_COUNT;
        uint32_t src = is_chord ? ds_random_below(&random, ROUTER_COUNT) : i;
        uint32_t dst =
            (src + (is_chord ? 2 + ds_random_below(&random, ROUTER_COUNT - 2) : 1)) % ROUTER_COUNT;

        ds_link_add(&fabric, src, dst);
        if (is_bidirectional) {
            ds_link_add(&fabric, dst, src);
        }
    }
    for (uint32_t terminal = ROUTER_COUNT; terminal < fabric.ranks; terminal++) {
        fabric.nodes[terminal].relays = false;
        ds_edge_add(&fabric, terminal, ds_random_below(&random, ROUTER_COUNT));
    }
    cr_assert_leq(fabric.links.count, MAX_LINKS);
    ds_fabric_index(&fabric);
    return fabric;
}

struct route_check {
    const ds_fabric *fabric;
    struct graph_routing *routing;
    uint8_t directions[MAX_LINKS];
    /* The channel dependency graph: by held link, held VC and requested VC, the requested links. */
    uint64_t dependencies[MAX_LINKS][MAX_VCS][MAX_VCS];
};

/* Follows every route from `node` to `dst` for a packet that arrived by `held`. */
static void check_routes(struct route_check *check, uint32_t node, uint32_t dst, ds_hop held,
                         uint32_t depth)
{
    ds_hop hops[MAX_LINKS];
    uint32_t hop_count = graph_routing_list_hops(check->routing, node, dst, held.stage, hops);

    cr_assert((hop_count == 0) == (node == dst) && depth <= ROUTER_COUNT * MAX_PHASES);
    for (const ds_hop *hop = hops; hop < hops + hop_count; hop++) {
        const ds_link *link = &check->fabric->links.items[hop->link];

        cr_assert(link->src == node && hop->vcs != 0 && hop->stage >= held.stage &&
                  check->directions[hop->link] & (hop->stage % 2 ? LINK_DOWN : LINK_UP) &&
                  (link->dst == dst || check->fabric->nodes[link->dst].relays));
        for (uint32_t held_vc = 0; held_vc < MAX_VCS; held_vc++) {
            for (uint32_t vc = 0; vc < MAX_VCS; vc++) {
                if (held.vcs >> held_vc & 1 && hop->vcs >> vc & 1) {
                    check->dependencies[held.link][held_vc][vc] |= UINT64_C(1) << hop->link;
                }
            }
        }
        check_routes(check, link->dst, dst, *hop, depth + 1);
    }
}

/* Repeatedly removes the channels that depend on no remaining one, and returns whether all go. */
static bool is_acyclic(const struct route_check *check)
{
    uint64_t remaining_links[MAX_VCS] = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX};

    for (uint32_t round = 0; round < MAX_LINKS * MAX_VCS; round++) {
        for (uint32_t channel = 0; channel < MAX_LINKS * MAX_VCS; channel++) {
            uint64_t blocking_links = 0;

            for (uint32_t vc = 0; vc < MAX_VCS; vc++) {
                blocking_links |= check->dependencies[channel / MAX_VCS][channel % MAX_VCS][vc] &
                                  remaining_links[vc];
            }
            if (blocking_links == 0) {
                remaining_links[channel % MAX_VCS] &= ~(UINT64_C(1) << channel / MAX_VCS);
            }
        }
    }
    return (remaining_links[0] | remaining_links[1] | remaining_links[2] | remaining_links[3]) == 0;
}

/* Checks all routes of `fabric`, and returns whether their channel dependency graph is acyclic. */
static bool check_all_routes(ds_context *ctx, const ds_fabric *fabric, uint32_t vc_count)
{
    struct route_check check = {.fabric = fabric,
                                .routing = graph_routing_create(
                                    ctx, fabric, vc_count, UP_DOWN_PATHS, &(ds_routing_traits){})};

    cr_assert_not_null(check.routing);
    orient_links(ctx, fabric, check.directions);
    for (uint32_t dst = 0; dst < fabric->ranks; dst++) {
        for (uint32_t src = 0; src < fabric->ranks; src++) {
            check_routes(&check, src, dst, (ds_hop){}, 0);
        }
    }
    return is_acyclic(&check);
}

Test(graph_routing, up_down_routes_are_legal_complete_and_deadlock_free)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);

    for (uint64_t seed = 0; seed < 10; seed++) {
        ds_fabric fabric = create_random_fabric(fixture.ctx, seed, seed % 2 == 0);
        uint32_t min_vc_count = graph_routing_count_min_vcs(fixture.ctx, &fabric);

        cr_assert_eq(min_vc_count, seed % 2 == 0 ? 1 : 2);
        for (uint32_t vc_count = min_vc_count; vc_count <= MAX_VCS; vc_count++) {
            cr_assert(check_all_routes(fixture.ctx, &fabric, vc_count));
        }
    }
}
