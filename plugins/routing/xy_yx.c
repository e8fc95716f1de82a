/* O1TURN routing. The first router chooses either ascending dimension order (XY), on the lower half
 * of the virtual channels, or descending order (YX), on the upper half. */
#include "plugins/routing/common/grid.h"

enum xy_yx_phase { UNDECIDED, ASCENDING, DESCENDING, PHASE_COUNT };

struct xy_yx {
    bool adaptive;
    struct grid_routing grid;
};

static uint32_t xy_yx_count_vcs(ds_context *, void *, const ds_fabric *, uint32_t vcs_per_class)
{
    return 2 * vcs_per_class;
}

static bool xy_yx_prepare(ds_context *ctx, void *state, const ds_fabric *fabric, uint32_t vc_count,
                          ds_routing_traits *traits)
{
    struct xy_yx *routing = state;

    if (!grid_prepare(ctx, &routing->grid, fabric, vc_count, traits)) {
        return false;
    }
    if (grid_has_switch_axis(fabric)) {
        return ds_refuse(ctx, nullptr, "xy-yx routing needs a grid with no switch along its axes");
    }
    if (vc_count > 0 && grid_needs_dateline(&fabric->grid)) {
        return ds_refuse(
            ctx, nullptr,
            "xy-yx routing has no datelines, which the rings of '%s' need; use dimension-order",
            fabric->family);
    }
    ds_report_effect(ctx, "adaptive", vc_count > 0,
                     "this network spreads messages over both orders by load");
    traits->pick = routing->adaptive ? DS_PICK_LEAST_LOADED : DS_PICK_RANDOM;
    traits->max_hops *= 2;
    traits->stages = PHASE_COUNT;
    return true;
}

static uint32_t list_ordered_hops(const struct grid_routing *grid, uint32_t node, uint32_t dst,
                                  enum xy_yx_phase order, ds_hop *hops)
{
    bool is_descending = order == DESCENDING;
    uint32_t count =
        grid_list_hops(grid, node, dst, 0, is_descending ? HIGHEST_AXIS : LOWEST_AXIS, hops);

    for (uint32_t i = 0; i < count; i++) {
        hops[i].stage = order;
        hops[i].vcs = grid->class_vcs[is_descending ? 1 : 0];
    }
    return count;
}

static uint32_t xy_yx_next(void *state, uint32_t node, const ds_route *route, ds_hop *hops)
{
    const struct grid_routing *grid = &((const struct xy_yx *)state)->grid;

    if (route->stage != UNDECIDED) {
        return list_ordered_hops(grid, node, route->dst, route->stage, hops);
    }
    if (!grid->fabric->nodes[node].relays) {
        return grid_list_hops(grid, node, route->dst, 0, LOWEST_AXIS, hops);
    }

    uint32_t count = list_ordered_hops(grid, node, route->dst, DESCENDING, hops);

    return count + list_ordered_hops(grid, node, route->dst, ASCENDING, hops + count);
}

static const ds_field fields[] = {
    DS_BOOL(struct xy_yx, adaptive, "false",
            "Whether the less loaded first hop decides the order, instead of a random choice"),
    DS_END,
};

DS_ROUTING_WITH_VC_CLASSES(xy_yx, struct xy_yx, xy_yx_prepare, xy_yx_next, xy_yx_count_vcs,
                           .fields = fields,
                           .summary = "XY or YX order for each packet, on a mesh");
