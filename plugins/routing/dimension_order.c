/* Dimension-order routing, lowest axis first, with datelines on rings (see common/grid.h). */
#include "plugins/routing/common/grid.h"

static uint32_t dimension_order_count_vcs(ds_context *, void *, const ds_fabric *fabric,
                                          uint32_t vcs_per_class)
{
    return grid_count_vc_classes(&fabric->grid) * vcs_per_class;
}

static bool dimension_order_prepare(ds_context *ctx, void *state, const ds_fabric *fabric,
                                    uint32_t vc_count, ds_routing_traits *traits)
{
    return grid_prepare(ctx, state, fabric, vc_count, traits);
}

static uint32_t dimension_order_next(void *state, uint32_t node, const ds_route *route,
                                     ds_hop *hops)
{
    return grid_list_hops(state, node, route->dst, route->stage, LOWEST_AXIS, hops);
}

DS_ROUTING_WITH_VC_CLASSES(dimension_order, struct grid_routing, dimension_order_prepare,
                           dimension_order_next, dimension_order_count_vcs,
                           .summary = "XY routing on any grid, with datelines on rings");
