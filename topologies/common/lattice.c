/* Builds the links of meshes, tori and SuperMesh variants. */
#include "lattice.h"

const ds_field supermesh_fields[] = {
    DS_COUNT(struct lattice, rows, "8", "Rows of ranks", .min = 1, .max = DS_MAX_RANKS),
    DS_COUNT(struct lattice, cols, "8", "Columns of ranks", .min = 1, .max = DS_MAX_RANKS),
    DS_CHOICE(struct lattice, lanes, "parallel|fused", "parallel",
              "Whether a doubled edge is two links, or one of twice the bandwidth"),
    PITCH_FIELD(struct lattice),
    DS_END,
};

const ds_field lattice_fields[] = {
    {.name = "plane", .type = DS_FIELD_TABLE, .table = supermesh_fields},
    DS_COUNTS(struct lattice, sides, DS_OPTIONAL,
              "Ranks along each of any number of dimensions, as 4x4x4, instead of cols and rows",
              .min = 1, .max = DS_MAX_RANKS),
    DS_END,
};

/* A direction is a port number: 2 * dimension, plus 1 toward lower coordinates. */
enum { EAST, WEST, SOUTH, NORTH };

/* Returns DS_NONE at a border without wraparound. */
static uint32_t get_neighbor(const ds_grid *grid, uint32_t node, uint32_t direction)
{
    const ds_axis *axis = &grid->axes[direction / 2];
    uint32_t coordinate = node / axis->stride % axis->size;
    bool is_descending = direction % 2;
    uint32_t wrap_distance = (axis->size - 1) * axis->stride;

    if (coordinate != (is_descending ? 0 : axis->size - 1)) {
        return is_descending ? node - axis->stride : node + axis->stride;
    }
    if (axis->wiring == DS_WIRING_LINE || axis->size == 1) {
        return DS_NONE;
    }
    return is_descending ? node + wrap_distance : node - wrap_distance;
}

/* `index` numbers the edges of one side clockwise. */
static bool is_border_edge_doubled(enum doubling doubling, uint32_t index, bool is_clockwise)
{
    return doubling == DOUBLE_ALL || (doubling == DOUBLE_ALTERNATE && index % 2 == 0) ||
           (doubling == DOUBLE_CLOCKWISE && is_clockwise);
}

static bool is_edge_doubled(const ds_grid *grid, struct lattice_variant variant, uint32_t node,
                            uint32_t direction)
{
    if (variant.doubling == DOUBLE_NONE || get_neighbor(grid, node, direction) == DS_NONE) {
        return false;
    }

    uint32_t cols = grid->axes[0].size;
    uint32_t rows = grid->axes[1].size;
    /* The edge's upper left end. */
    uint32_t x = direction == WEST ? node % cols - 1 : node % cols;
    uint32_t y = direction == NORTH ? node / cols - 1 : node / cols;

    if (direction == EAST || direction == WEST) {
        return (y == 0 && is_border_edge_doubled(variant.doubling, x, direction == EAST)) ||
               (y == rows - 1 && !variant.has_single_bottom &&
                is_border_edge_doubled(variant.doubling, cols - 2 - x, direction == WEST));
    }
    return (x == cols - 1 && is_border_edge_doubled(variant.doubling, y, direction == SOUTH)) ||
           (x == 0 && is_border_edge_doubled(variant.doubling, rows - 2 - y, direction == NORTH));
}

/* Returns nullptr if `node` has no neighbor in that direction. */
static ds_link *add_directed_link(ds_fabric *fabric, uint32_t node, uint32_t direction,
                                  uint32_t lane)
{
    uint32_t neighbor = get_neighbor(&fabric->grid, node, direction);

    if (neighbor == DS_NONE) {
        return nullptr;
    }
    ds_link *link = ds_link_add(fabric, node, neighbor);

    link->src_port = lane * 2 * fabric->grid.axis_count + direction;
    link->dst_port = link->src_port ^ 1;
    return link;
}

static void add_node_links(ds_fabric *fabric, struct lattice_variant variant, enum lanes lanes,
                           uint32_t node)
{
    static const uint32_t default_order[] = {WEST, EAST, SOUTH, NORTH};
    static const uint32_t alternate_order[] = {SOUTH, NORTH, WEST, EAST};
    const uint32_t *scan_order =
        variant.doubling == DOUBLE_ALTERNATE ? alternate_order : default_order;
    bool is_fused = lanes == LANES_FUSED;

    for (uint32_t i = 0; !is_fused && i < 4; i++) {
        if (is_edge_doubled(&fabric->grid, variant, node, scan_order[i])) {
            add_directed_link(fabric, node, scan_order[i], 1);
        }
    }
    for (uint32_t direction = 2 * fabric->grid.axis_count; direction-- > 0;) {
        /* In a ring of two nodes, the wraparound link doubles the only edge. */
        bool is_two_node_ring =
            variant.has_wraparound && fabric->grid.axes[direction / 2].size == 2;

        if (is_fused && is_two_node_ring && direction % 2 == 1) {
            continue;
        }
        ds_link *link = add_directed_link(fabric, node, direction, 0);

        if (link && is_fused &&
            (is_two_node_ring || is_edge_doubled(&fabric->grid, variant, node, direction))) {
            link->width = 2;
        }
    }
}

bool build_lattice(const struct lattice *lattice, struct lattice_variant variant, ds_fabric *fabric)
{
    const uint32_t plane_sides[] = {lattice->cols, lattice->rows};
    const uint32_t *sides = lattice->sides.count ? lattice->sides.items : plane_sides;
    size_t dimension_count = lattice->sides.count ? lattice->sides.count : 2;

    if (dimension_count > DS_MAX_DIMENSIONS) {
        return ds_refuse(fabric->ctx, "sides", "expected at most %d dimensions, not %zu",
                         DS_MAX_DIMENSIONS, dimension_count);
    }
    bool has_parallel_links = variant.doubling != DOUBLE_NONE;
    for (size_t dimension = 0; dimension < dimension_count; dimension++) {
        has_parallel_links |= variant.has_wraparound && sides[dimension] == 2;
        add_grid_axis(fabric, sides[dimension],
                      variant.has_wraparound ? DS_WIRING_RING : DS_WIRING_LINE);
    }
    ds_report_effect(fabric->ctx, "rows cols", lattice->sides.count == 0, "`sides` gives the size");
    ds_report_effect(fabric->ctx, "lanes", has_parallel_links, "this %s has no doubled edge",
                     fabric->family);
    if (!create_grid_nodes(fabric, 1)) {
        return false;
    }
    for (uint32_t node = 0; node < fabric->ranks; node++) {
        add_node_links(fabric, variant, lattice->lanes, node);
    }
    set_link_lengths(fabric, lattice->pitch);
    return true;
}
