/* Kite-Small, as in the SuperMesh paper: a ring around the border, and every unit diagonal. */
#include "topologies/common/concentrated_grid.h"

#include <glib.h>

static void add_router_links(ds_fabric *fabric, int x, int y)
{
    int cols = (int)fabric->grid.axes[0].size;
    int rows = (int)fabric->grid.axes[1].size;
    uint32_t first = fabric->grid.first;

    for (int to_y = MAX(y - 1, 0); to_y <= y + 1 && to_y < rows; to_y++) {
        for (int to_x = MAX(x - 1, 0); to_x <= x + 1 && to_x < cols; to_x++) {
            bool is_diagonal = to_x != x && to_y != y;
            bool is_on_border = (to_x != x && (y == 0 || y == rows - 1)) ||
                                (to_y != y && (x == 0 || x == cols - 1));

            if (is_diagonal || is_on_border) {
                ds_link_add(fabric, first + (uint32_t)(y * cols + x),
                            first + (uint32_t)(to_y * cols + to_x));
            }
        }
    }
}

static bool kite_build(ds_context *, void *state, ds_fabric *fabric)
{
    if (!create_concentrated_nodes(state, DS_WIRING_LINE, fabric)) {
        return false;
    }
    for (uint32_t point = 0; point < fabric->grid.points; point++) {
        uint32_t cols = fabric->grid.axes[0].size;

        add_router_links(fabric, (int)(point % cols), (int)(point / cols));
    }
    attach_concentrated_ranks(state, fabric);
    fabric->grid.axis_count = 0; /* dimension-order routing does not apply */
    return true;
}

DS_TOPOLOGY(kite, struct concentrated_grid, kite_build, .fields = concentrated_grid_fields,
            .summary = "Kite-Small: routers joined by diagonals and a border ring");
