/* Routing on a grid, computed from coordinates.
 *
 * Dimension-order routing corrects one coordinate after another. On a ring it takes the shorter
 * direction, and the virtual channels (VCs) form two classes. On a bidirectional ring a packet uses
 * the upper class for the whole axis if it enters at a position above its destination's, and
 * otherwise the lower class; the minimal routes of one class never close the ring. On a
 * unidirectional ring it changes to the lower class at the wraparound link (the dateline). */
#ifndef ROUTING_COMMON_GRID_H
#define ROUTING_COMMON_GRID_H

#include "hops.h"

struct grid_routing {
    const ds_fabric *fabric;
    uint64_t all_vcs, class_vcs[2];
    uint64_t reciprocals[DS_MAX_DIMENSIONS]; /* of the axis sizes, in fixed point */
};

/* Which of the axes with a coordinate to correct a packet may move along. */
enum axis_selection { LOWEST_AXIS, HIGHEST_AXIS, ALL_AXES };

/* Reports an input error if `fabric` is not a grid. */
bool grid_prepare(ds_context *ctx, struct grid_routing *routing, const ds_fabric *fabric,
                  uint32_t vc_count, ds_routing_traits *traits);

/* Returns whether dimension-order routing needs two VCs to be deadlock-free. */
bool grid_needs_dateline(const ds_grid *grid);

/* Returns 2 if some axis is a ring, otherwise 1. */
uint32_t grid_count_vc_classes(const ds_grid *grid);

static inline bool grid_has_switch_axis(const ds_fabric *fabric)
{
    return fabric->grid.axis_count > 0 &&
           fabric->node_count > fabric->grid.first + fabric->grid.points;
}

/* Writes the minimal hops from `node` toward `dst` on the selected axes. Returns their number. */
uint32_t grid_list_hops(const struct grid_routing *routing, uint32_t node, uint32_t dst,
                        uint32_t phase, enum axis_selection selection, ds_hop *hops);

#endif
