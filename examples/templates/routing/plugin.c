/* A routing: every packet goes around a ring in the direction of ascending ranks. It changes from
 * virtual channel 0 to 1 at the dateline, which keeps the channel dependency graph acyclic.
 * See <desim/routing.h>. */
#include <desim/routing.h>

struct clockwise {
    const ds_fabric *fabric;
};

static uint32_t find_next_link(const ds_fabric *fabric, uint32_t node)
{
    return ds_link_find(fabric, node, (node + 1) % fabric->ranks, 0);
}

static bool clockwise_prepare(ds_context *ctx, void *state, const ds_fabric *fabric,
                              uint32_t vc_count, ds_routing_traits *traits)
{
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        if (find_next_link(fabric, rank) == DS_NONE) {
            return ds_refuse(ctx, nullptr, "rank %u has no link to the next rank", rank);
        }
    }
    if (vc_count == 1) {
        return ds_refuse(ctx, nullptr, "the dateline needs router.vcs of at least 2");
    }
    ((struct clockwise *)state)->fabric = fabric;
    *traits = (ds_routing_traits){.max_hops = 1, .stages = 2};
    return true;
}

/* route->stage is 1 once the packet has crossed the dateline, the link into rank 0. */
static uint32_t clockwise_next(void *state, uint32_t node, const ds_route *route, ds_hop *hops)
{
    const ds_fabric *fabric = ((struct clockwise *)state)->fabric;
    uint32_t phase = node == fabric->ranks - 1 ? 1 : route->stage;

    if (node == route->dst) {
        return 0;
    }
    hops[0] = (ds_hop){.link = find_next_link(fabric, node), .stage = phase, .vcs = 1U << phase};
    return 1;
}

DS_ROUTING(plugin_name, struct clockwise, clockwise_prepare, clockwise_next,
           .summary = "My routing");
