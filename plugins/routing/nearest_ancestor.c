/* Nearest-common-ancestor routing in a fat tree: up by any link until the destination is in the
 * subtree, and then down. */
#include "plugins/routing/common/deadlock_free.h"

struct nearest_ancestor {
    bool adaptive;
    const ds_fabric *fabric;
    uint32_t vc_count;
};

/* Returns whether some switch has several hops toward the first rank or the last. */
static bool has_multiple_up_links(ds_context *ctx, const ds_fabric *fabric)
{
    ds_hop *hops = DS_NEW(ctx, ds_hop, find_max_out_degree(fabric));

    for (uint32_t node = fabric->ranks; node < fabric->node_count; node++) {
        if (list_guide_hops(fabric, 0, node, 0, hops) > 1 ||
            list_guide_hops(fabric, 0, node, fabric->ranks - 1, hops) > 1) {
            return true;
        }
    }
    return false;
}

static bool nearest_ancestor_prepare(ds_context *ctx, void *state, const ds_fabric *fabric,
                                     uint32_t vc_count, ds_routing_traits *traits)
{
    struct nearest_ancestor *routing = state;

    if (!fabric->guide.step || fabric->guide.layers != 1) {
        return ds_refuse(ctx, nullptr,
                         "nearest-ancestor routing needs a fat tree or a cluster, not '%s'; auto "
                         "and shortest-path support any fabric",
                         fabric->family);
    }
    ds_report_effect(ctx, "adaptive", vc_count > 0 && has_multiple_up_links(ctx, fabric), "%s",
                     vc_count > 0 ? "no switch has more than one up link"
                                  : "this network spreads messages over the up links by load");
    routing->fabric = fabric;
    routing->vc_count = vc_count;
    traits->pick = routing->adaptive ? DS_PICK_BETTER_OF_TWO : DS_PICK_RANDOM;
    traits->max_hops = find_max_out_degree(fabric);
    return true;
}

static uint32_t nearest_ancestor_next(void *state, uint32_t node, const ds_route *route,
                                      ds_hop *hops)
{
    const struct nearest_ancestor *routing = state;

    return list_guide_hops(routing->fabric, routing->vc_count, node, route->dst, hops);
}

static const ds_field fields[] = {
    DS_BOOL(struct nearest_ancestor, adaptive, "false",
            "Whether to take the less loaded of two random up links, instead of one random link"),
    DS_END,
};

DS_ROUTING(nearest_ancestor, struct nearest_ancestor, nearest_ancestor_prepare,
           nearest_ancestor_next, .fields = fields,
           .summary = "Up to a nearest common ancestor and down, in a fat tree");
