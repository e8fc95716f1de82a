/* Deadlock-free routing on any fabric, by the cheapest method that applies: dimension order on an
 * intact grid, the topology's own routing function (ds_guide) on an intact fabric that has one, and
 * otherwise graph search (graph_routing.h). */
#ifndef ROUTING_COMMON_DEADLOCK_FREE_H
#define ROUTING_COMMON_DEADLOCK_FREE_H

#include "graph_routing.h"
#include "grid.h"

struct deadlock_free_routing {
    bool must_search; /* its owner may set this, to use graph search on any fabric */
    const ds_fabric *fabric;
    uint32_t vc_count;           /* it uses VCs 0 .. vc_count - 1 */
    struct grid_routing grid;    /* in use if grid.fabric is set */
    struct graph_routing *graph; /* in use if set */
};

bool deadlock_free_prepare(ds_context *ctx, struct deadlock_free_routing *routing,
                           const ds_fabric *fabric, uint32_t vc_count, ds_routing_traits *traits);

/* Returns the minimum VC count of the cheapest method. */
uint32_t deadlock_free_count_min_vcs(ds_context *ctx, const struct deadlock_free_routing *routing,
                                     const ds_fabric *fabric);

/* Returns the number of VC classes that deadlock_free_prepare() uses if it has enough VCs. */
uint32_t deadlock_free_count_vc_classes(ds_context *ctx,
                                        const struct deadlock_free_routing *routing,
                                        const ds_fabric *fabric);

/* Writes the permitted hops from `node` toward rank `dst`, and returns their number. */
uint32_t deadlock_free_list_hops(const struct deadlock_free_routing *routing, uint32_t node,
                                 uint32_t dst, uint32_t phase, ds_hop *hops);

/* The same for the topology's own routing function. */
uint32_t list_guide_hops(const ds_fabric *fabric, uint32_t vc_count, uint32_t node, uint32_t dst,
                         ds_hop *hops);

#endif
