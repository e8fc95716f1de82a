/* Minimal adaptive routing with escape channels (Duato's protocol). A packet may take any minimal
 * hop on the upper virtual channels (VCs). It may also take the hop of routing/auto on the lowest
 * VCs, the escape channels, and then stays on those. Phase 0 is adaptive, and phase p of the escape
 * routing is phase p + 1 here.
 *
 * On a grid with switch axes the escape routing uses graph search, because a packet that escapes at
 * the switch of a higher axis would violate dimension order. */
#include "plugins/routing/common/deadlock_free.h"

struct minimal_adaptive {
    struct deadlock_free_routing escape;
    struct graph_routing *shortest_paths; /* nullptr if `escape` routes on a grid */
    uint64_t adaptive_vcs;
    uint32_t min_escape_vc_count; /* 0 if router.vcs is set */
};

/* An adaptive VC takes one packet per credit round trip, so the escape channels alone must be able
 * to saturate a link. */
static uint32_t minimal_adaptive_count_vcs(ds_context *ctx, void *state, const ds_fabric *fabric,
                                           uint32_t vcs_per_class)
{
    struct minimal_adaptive *routing = state;

    routing->escape.must_search = grid_has_switch_axis(fabric);
    uint32_t class_count = deadlock_free_count_vc_classes(ctx, &routing->escape, fabric);
    uint32_t class_size = (uint32_t)ds_min(vcs_per_class, DS_MAX_VCS / (class_count + 1));

    routing->min_escape_vc_count = class_count * class_size;
    return routing->min_escape_vc_count + class_size;
}

static bool minimal_adaptive_prepare(ds_context *ctx, void *state, const ds_fabric *fabric,
                                     uint32_t vc_count, ds_routing_traits *traits)
{
    struct minimal_adaptive *routing = state;
    ds_routing_traits search_traits = {};
    uint32_t escape_vc_count = 0;

    if (vc_count > 0) {
        routing->escape.must_search = grid_has_switch_axis(fabric);
        escape_vc_count =
            (uint32_t)ds_max(routing->min_escape_vc_count,
                             deadlock_free_count_min_vcs(ctx, &routing->escape, fabric));
        if (vc_count <= escape_vc_count) {
            return ds_refuse(ctx, nullptr,
                             "minimal-adaptive routing needs at least %u virtual channels on this "
                             "fabric, %u of them as escape channels, not %u",
                             escape_vc_count + 1, escape_vc_count, vc_count);
        }
    }
    if (!deadlock_free_prepare(ctx, &routing->escape, fabric, escape_vc_count, traits)) {
        return false;
    }
    if (!routing->escape.grid.fabric) {
        routing->shortest_paths =
            graph_routing_create(ctx, fabric, vc_count, SHORTEST_PATHS, &search_traits);
    }
    routing->adaptive_vcs = get_all_vcs(vc_count) & UINT64_MAX << escape_vc_count;
    traits->pick = DS_PICK_ANY;
    traits->max_hops *= 2;
    traits->stages += 1;
    traits->caches = traits->caches || search_traits.caches;
    return true;
}

static uint32_t minimal_adaptive_next(void *state, uint32_t node, const ds_route *route,
                                      ds_hop *hops)
{
    const struct minimal_adaptive *routing = state;
    bool has_escaped = route->stage > 0;
    uint32_t count = 0;

    if (has_escaped || routing->escape.fabric->nodes[node].relays) {
        count = deadlock_free_list_hops(&routing->escape, node, route->dst,
                                        has_escaped ? route->stage - 1 : 0, hops);
    }
    for (uint32_t i = 0; i < count; i++) {
        hops[i].stage++;
    }
    if (has_escaped) {
        return count;
    }
    uint32_t escape_count = count;

    if (routing->shortest_paths) {
        count +=
            graph_routing_list_hops(routing->shortest_paths, node, route->dst, 0, hops + count);
    } else {
        count += grid_list_hops(&routing->escape.grid, node, route->dst, 0, ALL_AXES, hops + count);
    }
    for (uint32_t i = escape_count; i < count; i++) {
        hops[i] = (ds_hop){.link = hops[i].link, .vcs = routing->adaptive_vcs, .priority = 1};
    }
    return count;
}

DS_ROUTING_WITH_VC_CLASSES(minimal_adaptive, struct minimal_adaptive, minimal_adaptive_prepare,
                           minimal_adaptive_next, minimal_adaptive_count_vcs,
                           .summary = "Any minimal hop, with escape channels against deadlock");
