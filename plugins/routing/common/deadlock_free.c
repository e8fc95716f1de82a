/* Chooses a deadlock-free routing method, and dispatches to it. */
#include "deadlock_free.h"

/* Returns the VC count that dimension order or the topology's routing function needs, or 0 if
 * neither applies. */
static uint32_t count_structured_vcs(const struct deadlock_free_routing *routing,
                                     const ds_fabric *fabric)
{
    if (routing->must_search || fabric->severed) {
        return 0;
    }
    if (fabric->grid.axis_count > 0) {
        return grid_needs_dateline(&fabric->grid) ? 2 : 1;
    }
    return fabric->guide.step ? fabric->guide.layers : 0;
}

uint32_t deadlock_free_count_min_vcs(ds_context *ctx, const struct deadlock_free_routing *routing,
                                     const ds_fabric *fabric)
{
    uint32_t vc_count = count_structured_vcs(routing, fabric);

    return vc_count > 0 ? vc_count : graph_routing_count_min_vcs(ctx, fabric);
}

uint32_t deadlock_free_count_vc_classes(ds_context *ctx,
                                        const struct deadlock_free_routing *routing,
                                        const ds_fabric *fabric)
{
    if (count_structured_vcs(routing, fabric) == 0) {
        return graph_routing_count_vc_classes(ctx, fabric);
    }
    return fabric->grid.axis_count > 0 ? grid_count_vc_classes(&fabric->grid)
                                       : fabric->guide.layers;
}

bool deadlock_free_prepare(ds_context *ctx, struct deadlock_free_routing *routing,
                           const ds_fabric *fabric, uint32_t vc_count, ds_routing_traits *traits)
{
    uint32_t min_vc_count = count_structured_vcs(routing, fabric);

    routing->fabric = fabric;
    routing->vc_count = vc_count;
    traits->detours = true;
    if (min_vc_count == 0 || (vc_count > 0 && vc_count < min_vc_count)) {
        routing->graph = graph_routing_create(ctx, fabric, vc_count, UP_DOWN_PATHS, traits);
        return routing->graph != nullptr;
    }
    if (fabric->grid.axis_count > 0) {
        return grid_prepare(ctx, &routing->grid, fabric, vc_count, traits);
    }
    traits->max_hops = find_max_out_degree(fabric);
    return true;
}

uint32_t list_guide_hops(const ds_fabric *fabric, uint32_t vc_count, uint32_t node, uint32_t dst,
                         ds_hop *hops)
{
    if (node == dst) {
        return 0;
    }

    ds_guide_step step = fabric->guide.step(fabric->guide.state, node, dst);
    uint64_t vcs = get_class_vcs(vc_count, step.layer, fabric->guide.layers);
    uint32_t end = fabric->by_dst.first[node + 1];
    uint32_t count = 0;

    for (uint32_t i = ds_neighbour_place(fabric, node, step.first);
         i < end && fabric->neighbours[i] <= step.last; i++) {
        hops[count++] = (ds_hop){.link = fabric->by_dst.ids[i], .vcs = vcs};
    }
    return count;
}

uint32_t deadlock_free_list_hops(const struct deadlock_free_routing *routing, uint32_t node,
                                 uint32_t dst, uint32_t phase, ds_hop *hops)
{
    if (routing->grid.fabric) {
        return grid_list_hops(&routing->grid, node, dst, phase, LOWEST_AXIS, hops);
    }
    if (routing->graph) {
        return graph_routing_list_hops(routing->graph, node, dst, phase, hops);
    }
    return list_guide_hops(routing->fabric, routing->vc_count, node, dst, hops);
}
