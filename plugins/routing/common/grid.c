/* Minimal hops along the axes of a grid: see grid.h. */
#include "grid.h"

/* Multiplying by a reciprocal of this precision divides exactly, up to DS_MAX_RANKS. */
enum { RECIPROCAL_BITS = 42 };
enum { RING_PHASE_COUNT = 3 }; /* see list_ring_hops() */

/* A packet's current and destination coordinates on one axis. */
struct axis_offset {
    const ds_axis *axis;
    uint32_t from, to;
};

static bool is_ring(const ds_axis *axis)
{
    return axis->wiring == DS_WIRING_RING || axis->wiring == DS_WIRING_ONE_WAY_RING ||
           axis->wiring == DS_WIRING_FOLDED_RING;
}

bool grid_needs_dateline(const ds_grid *grid)
{
    for (uint32_t dimension = 0; dimension < grid->axis_count; dimension++) {
        const ds_axis *axis = &grid->axes[dimension];

        if (is_ring(axis) && axis->size > (axis->wiring == DS_WIRING_ONE_WAY_RING ? 2 : 3)) {
            return true;
        }
    }
    return false;
}

uint32_t grid_count_vc_classes(const ds_grid *grid)
{
    for (uint32_t dimension = 0; dimension < grid->axis_count; dimension++) {
        if (is_ring(&grid->axes[dimension])) {
            return 2;
        }
    }
    return 1;
}

bool grid_prepare(ds_context *ctx, struct grid_routing *routing, const ds_fabric *fabric,
                  uint32_t vc_count, ds_routing_traits *traits)
{
    if (fabric->grid.axis_count == 0) {
        return ds_refuse(ctx, nullptr,
                         "%s routing needs a grid such as a mesh, torus or ring, and topology "
                         "'%s' is not one; auto and shortest-path support any fabric",
                         ds_type_name(ctx), fabric->family);
    }
    *routing = (struct grid_routing){
        .fabric = fabric,
        .all_vcs = get_all_vcs(vc_count),
        .class_vcs = {get_class_vcs(vc_count, 0, 2), get_class_vcs(vc_count, 1, 2)}};
    traits->max_hops = find_max_out_degree(fabric);
    traits->stages =
        vc_count >= 2 && grid_count_vc_classes(&fabric->grid) == 2 ? RING_PHASE_COUNT : 1;
    for (uint32_t dimension = 0; dimension < fabric->grid.axis_count; dimension++) {
        routing->reciprocals[dimension] =
            ds_ceil_div(UINT64_C(1) << RECIPROCAL_BITS, fabric->grid.axes[dimension].size);
    }
    return true;
}

static uint32_t get_ring_position(const ds_axis *axis, uint32_t coordinate)
{
    if (axis->wiring != DS_WIRING_FOLDED_RING) {
        return coordinate;
    }
    return coordinate % 2 ? axis->size - 1 - coordinate / 2 : coordinate / 2;
}

/* The inverse of get_ring_position(). */
static uint32_t get_ring_coordinate(const ds_axis *axis, uint32_t position)
{
    if (axis->wiring != DS_WIRING_FOLDED_RING) {
        return position;
    }
    return 2 * position < axis->size ? 2 * position : 2 * (axis->size - 1 - position) + 1;
}

static inline void set_repeats(ds_hop *hops, uint32_t hop_count, uint32_t repeat_count)
{
    for (uint32_t i = 0; i < hop_count; i++) {
        hops[i].repeats = repeat_count;
    }
}

/* The phase is 0 between axes. Within a bidirectional ring it is 1 + the packet's VC class. */
static uint32_t list_ring_hops(const struct grid_routing *routing, uint32_t node,
                               struct axis_offset offset, uint32_t phase, ds_hop *hops)
{
    const ds_axis *axis = offset.axis;
    uint32_t from = get_ring_position(axis, offset.from);
    uint32_t to = get_ring_position(axis, offset.to);
    uint32_t forward_distance = to > from ? to - from : to + axis->size - from;
    bool is_one_way = axis->wiring == DS_WIRING_ONE_WAY_RING;
    bool keeps_class = !is_one_way && routing->class_vcs[0] != routing->class_vcs[1];
    uint32_t entry_class = from > to ? 1 : 0;
    uint32_t vc_class = phase > 0 ? phase - 1 : entry_class;
    const struct {
        bool is_minimal;
        uint32_t next_position;
        uint32_t straight_count; /* hops until the packet arrives or the ring wraps around */
    } directions[] = {
        {.is_minimal = !is_one_way && axis->size > 2 && 2 * forward_distance >= axis->size,
         .next_position = (from > 0 ? from : axis->size) - 1,
         .straight_count = to < from ? from - to : from},
        {.is_minimal = is_one_way || 2 * forward_distance <= axis->size,
         .next_position = from + 1 < axis->size ? from + 1 : 0,
         .straight_count = (to > from ? to : axis->size - 1) - from},
    };
    uint32_t hop_count = 0;

    for (size_t i = 0; i < 2; i++) {
        if (!directions[i].is_minimal) {
            continue;
        }
        uint32_t position = directions[i].next_position;
        uint32_t neighbor =
            node + (get_ring_coordinate(axis, position) - offset.from) * axis->stride;
        uint32_t next_phase = keeps_class && position != to ? 1 + vc_class : 0;
        uint32_t lane_count = list_hops_to_neighbor(routing->fabric, node, neighbor, next_phase,
                                                    routing->class_vcs[vc_class], hops + hop_count);

        if (axis->wiring != DS_WIRING_FOLDED_RING && directions[i].straight_count > 0) {
            set_repeats(hops + hop_count, lane_count, directions[i].straight_count - 1);
        }
        hop_count += lane_count;
    }
    return hop_count;
}

static uint32_t list_axis_hops(const struct grid_routing *routing, uint32_t node,
                               struct axis_offset offset, uint32_t phase, ds_hop *hops)
{
    const ds_axis *axis = offset.axis;
    uint32_t point = node - routing->fabric->grid.first;
    uint32_t neighbor;
    uint32_t repeat_count = 0;

    switch (axis->wiring) {
    case DS_WIRING_LINE:
        neighbor = offset.to > offset.from ? node + axis->stride : node - axis->stride;
        repeat_count =
            (offset.to > offset.from ? offset.to - offset.from : offset.from - offset.to) - 1;
        break;
    case DS_WIRING_CLIQUE:
        neighbor = node + (offset.to - offset.from) * axis->stride;
        break;
    case DS_WIRING_SWITCH:
        neighbor = axis->first_switch + point / (axis->stride * axis->size) * axis->stride +
                   point % axis->stride;
        break;
    default:
        return list_ring_hops(routing, node, offset, phase, hops);
    }
    uint32_t hop_count =
        list_hops_to_neighbor(routing->fabric, node, neighbor, 0, routing->all_vcs, hops);

    set_repeats(hops, hop_count, repeat_count);
    return hop_count;
}

/* Returns the node to which the switch of a DS_WIRING_SWITCH axis forwards packets for
 * `dst_router`. */
static uint32_t find_node_after_switch(const ds_grid *grid, uint32_t switch_node,
                                       uint32_t dst_router)
{
    const ds_axis *axis = &grid->axes[grid->axis_count - 1];

    while (axis->first_switch == 0 || axis->first_switch > switch_node) {
        assert(axis > grid->axes);
        axis--;
    }

    uint32_t line = switch_node - axis->first_switch;
    uint32_t coordinate = (dst_router - grid->first) / axis->stride % axis->size;

    return grid->first + (line / axis->stride * axis->size + coordinate) * axis->stride +
           line % axis->stride;
}

/* A terminal, the destination's router and a switch each have only one possible next node. Returns
 * that node, or DS_NONE for any other `node`. */
static uint32_t find_forced_neighbor(const ds_grid *grid, uint32_t node, uint32_t dst,
                                     uint32_t dst_router)
{
    if (node < grid->first) {
        return grid->router_of[node];
    }
    if (node == dst_router) {
        return dst;
    }
    return node - grid->first < grid->points ? DS_NONE
                                             : find_node_after_switch(grid, node, dst_router);
}

uint32_t grid_list_hops(const struct grid_routing *routing, uint32_t node, uint32_t dst,
                        uint32_t phase, enum axis_selection selection, ds_hop *hops)
{
    const ds_grid *grid = &routing->fabric->grid;

    if (node == dst) {
        return 0;
    }

    uint32_t dst_router = grid->first > 0 ? grid->router_of[dst] : dst;
    uint32_t forced_neighbor = find_forced_neighbor(grid, node, dst, dst_router);
    /* Point indices, from which each iteration removes the least significant coordinate. */
    uint32_t from = node - grid->first;
    uint32_t to = dst_router - grid->first;
    uint32_t hop_count = 0;

    if (forced_neighbor != DS_NONE) {
        return list_hops_to_neighbor(routing->fabric, node, forced_neighbor, 0, routing->all_vcs,
                                     hops);
    }
    for (uint32_t dimension = 0; from != to; dimension++) {
        assert(dimension < grid->axis_count);
        struct axis_offset offset = {&grid->axes[dimension], from, to};

        from = (uint32_t)(from * routing->reciprocals[dimension] >> RECIPROCAL_BITS);
        to = (uint32_t)(to * routing->reciprocals[dimension] >> RECIPROCAL_BITS);
        offset.from -= from * offset.axis->size;
        offset.to -= to * offset.axis->size;
        if (offset.from != offset.to && (selection != HIGHEST_AXIS || from == to)) {
            hop_count += list_axis_hops(routing, node, offset, phase, hops + hop_count);
            if (selection == LOWEST_AXIS) {
                break;
            }
        }
    }
    return hop_count;
}
