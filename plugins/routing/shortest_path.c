/* All paths of fewest hops (ECMP), on any virtual channel. It can deadlock. */
#include "plugins/routing/common/graph_routing.h"

struct shortest_path {
    struct graph_routing *graph;
};

static bool shortest_path_prepare(ds_context *ctx, void *state, const ds_fabric *fabric,
                                  uint32_t vc_count, ds_routing_traits *traits)
{
    struct shortest_path *routing = state;

    routing->graph = graph_routing_create(ctx, fabric, vc_count, SHORTEST_PATHS, traits);
    return true;
}

static uint32_t shortest_path_next(void *state, uint32_t node, const ds_route *route, ds_hop *hops)
{
    const struct shortest_path *routing = state;

    return graph_routing_list_hops(routing->graph, node, route->dst, 0, hops);
}

DS_ROUTING(shortest_path, struct shortest_path, shortest_path_prepare, shortest_path_next,
           .summary = "All paths of fewest hops (ECMP), without deadlock avoidance");
