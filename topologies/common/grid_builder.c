/* Builds the nodes and links of n-dimensional grids. */
#include "grid_builder.h"

#include <assert.h>

ds_link *add_link(ds_fabric *fabric, uint32_t src, uint32_t dst, struct link_attributes attributes)
{
    ds_link *link = ds_link_add(fabric, src, dst);

    link->class = attributes.class;
    link->bandwidth = attributes.bandwidth;
    link->latency = attributes.latency;
    return link;
}

ds_link *add_edge(ds_fabric *fabric, uint32_t a, uint32_t b, struct link_attributes attributes)
{
    add_link(fabric, a, b, attributes);
    return add_link(fabric, b, a, attributes) - 1;
}

ds_link *add_terminal(ds_fabric *fabric, uint32_t rank, uint32_t router,
                      struct link_attributes attributes)
{
    fabric->nodes[rank].relays = false;
    return add_edge(fabric, rank, router, attributes);
}

uint64_t multiply_saturating(uint64_t a, uint64_t b)
{
    const uint64_t limit = DS_MAX_NODES + 1;

    return ds_min(ds_min(a, limit) * ds_min(b, limit), limit);
}

void add_grid_axis(ds_fabric *fabric, uint32_t size, ds_wiring wiring)
{
    ds_grid *grid = &fabric->grid;
    uint32_t stride = grid->axis_count ? grid->points : 1;

    assert(grid->axis_count < DS_MAX_DIMENSIONS);
    grid->axes[grid->axis_count++] = (ds_axis){.size = size, .wiring = wiring, .stride = stride};
    grid->points = (uint32_t)multiply_saturating(stride, size);
}

/* Even dimensions are horizontal and odd ones vertical. Each repeats the layout of the lower
 * dimensions, with a gap from the third dimension on. */
static void lay_out_grid_points(ds_fabric *fabric)
{
    const ds_grid *grid = &fabric->grid;
    ds_node *points = &fabric->nodes[grid->first];
    float extents[2] = {1, 1};

    for (uint32_t dimension = 0; dimension < grid->axis_count; dimension++) {
        const ds_axis *axis = &grid->axes[dimension];
        float step = extents[dimension % 2] + (dimension >= 2 ? 1.0F : 0.0F);

        for (uint32_t point = axis->stride; point < axis->stride * axis->size; point++) {
            points[point].x = points[point - axis->stride].x + (dimension % 2 ? 0 : step);
            points[point].y = points[point - axis->stride].y + (dimension % 2 ? step : 0);
        }
        extents[dimension % 2] += step * (float)(axis->size - 1);
    }
}

bool create_grid_nodes(ds_fabric *fabric, uint32_t concentration)
{
    ds_grid *grid = &fabric->grid;
    uint64_t rank_count = multiply_saturating(grid->points, concentration);
    uint64_t node_count = concentration > 1 ? rank_count + grid->points : rank_count;
    uint64_t link_count = concentration > 1 ? 2 * rank_count : 0;

    grid->first = concentration > 1 ? (uint32_t)rank_count : 0;
    for (uint32_t dimension = 0; dimension < grid->axis_count; dimension++) {
        ds_axis *axis = &grid->axes[dimension];
        bool is_clique = axis->wiring == DS_WIRING_CLIQUE || axis->size <= 2;

        if (axis->wiring == DS_WIRING_SWITCH && axis->size > 1) {
            axis->first_switch = (uint32_t)node_count;
            node_count += grid->points / axis->size;
        }
        link_count += (uint64_t)grid->points * (is_clique ? axis->size - 1 : 2);
    }
    if (!ds_fabric_nodes(fabric, rank_count, node_count - rank_count) ||
        !ds_fabric_reserve(fabric, link_count)) {
        return false;
    }
    fabric->dimensions = 0;
    if (concentration > 1) {
        fabric->extent[fabric->dimensions++] = concentration;
        grid->router_of = DS_NEW(fabric->ctx, uint32_t, rank_count);
    }
    for (uint32_t dimension = 0; dimension < grid->axis_count; dimension++) {
        fabric->extent[fabric->dimensions++] = grid->axes[dimension].size;
    }
    lay_out_grid_points(fabric);
    return true;
}

static void connect_to_axis_switch(ds_fabric *fabric, const ds_axis *axis, uint32_t point,
                                   struct link_attributes attributes)
{
    uint32_t line = point / axis->stride / axis->size * axis->stride + point % axis->stride;
    const ds_node *node = &fabric->nodes[fabric->grid.first + point];
    ds_node *axis_switch = &fabric->nodes[axis->first_switch + line];

    /* The switch is drawn near the centroid of its line of points. */
    axis_switch->x += (node->x + 0.5F) / (float)axis->size;
    axis_switch->y += (node->y + 0.5F) / (float)axis->size;
    add_edge(fabric, fabric->grid.first + point, axis->first_switch + line, attributes);
}

static void add_point_links(ds_fabric *fabric, uint32_t dimension, uint32_t point,
                            struct link_attributes attributes)
{
    const ds_axis *axis = &fabric->grid.axes[dimension];
    uint32_t coordinate = point / axis->stride % axis->size;
    uint32_t node = fabric->grid.first + point;
    uint32_t origin = node - coordinate * axis->stride;
    bool has_wraparound = axis->wiring != DS_WIRING_LINE && axis->size > 2;
    size_t first_link = fabric->links.count;

    if (axis->wiring == DS_WIRING_SWITCH) {
        connect_to_axis_switch(fabric, axis, point, attributes);
    } else if (axis->wiring == DS_WIRING_CLIQUE) {
        for (uint32_t other = 0; other < axis->size; other++) {
            if (other != coordinate) {
                add_link(fabric, node, origin + other * axis->stride, attributes);
            }
        }
    } else if (coordinate + 1 < axis->size || has_wraparound) {
        uint32_t next_node = origin + (coordinate + 1) % axis->size * axis->stride;

        add_link(fabric, node, next_node, attributes)->dst_port = 1;
        if (axis->wiring != DS_WIRING_ONE_WAY_RING || axis->size == 2) {
            add_link(fabric, next_node, node, attributes)->src_port = 1;
        }
    }
    for (size_t i = first_link; i < fabric->links.count; i++) {
        fabric->links.items[i].src_port += 2 * dimension;
        fabric->links.items[i].dst_port += 2 * dimension;
    }
}

void add_axis_links(ds_fabric *fabric, uint32_t dimension, struct link_attributes attributes)
{
    for (uint32_t point = 0; fabric->grid.axes[dimension].size > 1 && point < fabric->grid.points;
         point++) {
        add_point_links(fabric, dimension, point, attributes);
    }
}

void attach_rank_to_grid(ds_fabric *fabric, uint32_t rank, uint32_t point)
{
    ds_grid *grid = &fabric->grid;
    ds_link *pair = add_terminal(fabric, rank, grid->first + point, CLASS_ATTRIBUTES("terminal"));

    pair[0].dst_port = pair[1].src_port = 2 * grid->axis_count;
    grid->router_of[rank] = grid->first + point;
}

bool build_single_axis_fabric(ds_fabric *fabric, uint32_t rank_count, ds_wiring wiring)
{
    add_grid_axis(fabric, rank_count, wiring);
    if (!create_grid_nodes(fabric, 1)) {
        return false;
    }
    add_axis_links(fabric, 0, CLASS_ATTRIBUTES("default"));
    lay_out_circle(fabric, 0, rank_count);
    return true;
}
