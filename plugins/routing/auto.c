/* The default routing: deadlock-free on any fabric (see common/deadlock_free.h). */
#include "plugins/routing/common/deadlock_free.h"

static uint32_t auto_count_vcs(ds_context *ctx, void *state, const ds_fabric *fabric,
                               uint32_t vcs_per_class)
{
    return deadlock_free_count_vc_classes(ctx, state, fabric) * vcs_per_class;
}

static bool auto_prepare(ds_context *ctx, void *state, const ds_fabric *fabric, uint32_t vc_count,
                         ds_routing_traits *traits)
{
    traits->pick = DS_PICK_LEAST_LOADED;
    return deadlock_free_prepare(ctx, state, fabric, vc_count, traits);
}

/* Keeps the hops that the topology's routing function permits, unless it permits none of them.
 * Returns the new count. */
static uint32_t filter_guide_hops(const ds_fabric *fabric, uint32_t node, uint32_t dst,
                                  ds_hop *hops, uint32_t count)
{
    ds_guide_step step = fabric->guide.step(fabric->guide.state, node, dst);
    uint32_t match_count = 0;

    for (uint32_t i = 0; i < count; i++) {
        uint32_t next_node = fabric->links.items[hops[i].link].dst;

        if (next_node >= step.first && next_node <= step.last) {
            hops[match_count++] = hops[i];
        }
    }
    return match_count > 0 ? match_count : count;
}

static uint32_t auto_next(void *state, uint32_t node, const ds_route *route, ds_hop *hops)
{
    const struct deadlock_free_routing *routing = state;
    uint32_t count = deadlock_free_list_hops(routing, node, route->dst, route->stage, hops);

    /* After a fault, the search also finds hops that the intact fabric does not use. Source routing
     * cannot see that those collide later in the path, as at a host's NICs. */
    if (count > 1 && routing->graph && routing->vc_count == 0 && routing->fabric->guide.step) {
        return filter_guide_hops(routing->fabric, node, route->dst, hops, count);
    }
    return count;
}

DS_ROUTING_WITH_VC_CLASSES(
    auto, struct deadlock_free_routing, auto_prepare, auto_next, auto_count_vcs,
    .summary = "Short, deadlock-free routes on any fabric, with or without faults");
