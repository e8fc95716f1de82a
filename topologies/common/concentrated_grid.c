/* Builds two-dimensional grids of routers that several ranks share. */
#include "concentrated_grid.h"

#include <desim/indices.h>
#include <glib.h>
#include <stdlib.h>

const ds_field concentrated_grid_fields[] = {
    DS_COUNT(struct concentrated_grid, rows, "8", "Rows of ranks", .min = 1, .max = DS_MAX_RANKS),
    DS_COUNT(struct concentrated_grid, cols, "8", "Columns of ranks", .min = 1,
             .max = DS_MAX_RANKS),
    DS_COUNT(struct concentrated_grid, concentration, "4",
             "Ranks per router, in the most nearly square tile; with 1, each rank is a router",
             .min = 1, .max = 4096),
    PITCH_FIELD(struct concentrated_grid),
    DS_END,
};

/* The largest divisor of `concentration` that is at most its square root. */
static uint32_t get_tile_rows(uint32_t concentration)
{
    uint32_t rows = 1;

    for (uint32_t i = 2; i * i <= concentration; i++) {
        if (concentration % i == 0) {
            rows = i;
        }
    }
    return rows;
}

bool create_concentrated_nodes(const struct concentrated_grid *parameters, ds_wiring wiring,
                               ds_fabric *fabric)
{
    uint32_t tile_rows = get_tile_rows(parameters->concentration);
    uint32_t tile_cols = parameters->concentration / tile_rows;

    if (parameters->rows % tile_rows || parameters->cols % tile_cols) {
        return ds_refuse(fabric->ctx, "concentration",
                         "blocks of %ux%u ranks do not tile %u rows and %u columns", tile_rows,
                         tile_cols, parameters->rows, parameters->cols);
    }
    add_grid_axis(fabric, parameters->cols / tile_cols, wiring);
    add_grid_axis(fabric, parameters->rows / tile_rows, wiring);
    if (!create_grid_nodes(fabric, parameters->concentration)) {
        return false;
    }
    fabric->dimensions = 2;
    fabric->extent[0] = parameters->cols;
    fabric->extent[1] = parameters->rows;
    for (uint32_t router = fabric->ranks; router < fabric->node_count; router++) {
        ds_node *node = &fabric->nodes[router];

        node->x = (node->x + 0.5F) * (float)tile_cols - 0.5F;
        node->y = (node->y + 0.5F) * (float)tile_rows - 0.5F;
    }
    return true;
}

void attach_concentrated_ranks(const struct concentrated_grid *parameters, ds_fabric *fabric)
{
    uint32_t tile_rows = get_tile_rows(parameters->concentration);
    uint32_t tile_cols = parameters->concentration / tile_rows;

    for (uint32_t rank = 0; parameters->concentration > 1 && rank < fabric->ranks; rank++) {
        uint32_t x = rank % parameters->cols;
        uint32_t y = rank / parameters->cols;

        fabric->nodes[rank].x = (float)x;
        fabric->nodes[rank].y = (float)y;
        attach_rank_to_grid(fabric, rank,
                            y / tile_rows * fabric->grid.axes[0].size + x / tile_cols);
    }
    set_link_lengths(fabric, parameters->pitch);
}

static int compare_links_by_endpoints(const void *a, const void *b)
{
    const ds_link *left = a;
    const ds_link *right = b;

    return left->src != right->src ? ds_compare(left->src, right->src)
                                   : ds_compare(left->dst, right->dst);
}

bool build_concentrated_grid(const struct concentrated_grid *parameters, ds_wiring wiring,
                             ds_fabric *fabric)
{
    if (!create_concentrated_nodes(parameters, wiring, fabric)) {
        return false;
    }
    add_axis_links(fabric, 0, CLASS_ATTRIBUTES("default"));
    add_axis_links(fabric, 1, CLASS_ATTRIBUTES("default"));
    if (fabric->links.count > 0) { /* into the SuperMesh paper's scan order */
        qsort(fabric->links.items, fabric->links.count, sizeof(ds_link),
              compare_links_by_endpoints);
    }
    attach_concentrated_ranks(parameters, fabric);
    return true;
}

bool build_4x4_design(const struct concentrated_grid *parameters, const char *const neighbors[16],
                      ds_fabric *fabric)
{
    ds_grid *grid = &fabric->grid;

    if (!create_concentrated_nodes(parameters, DS_WIRING_LINE, fabric)) {
        return false;
    }
    if (grid->axes[0].size != 4 || grid->axes[1].size != 4) {
        return ds_refuse(fabric->ctx, nullptr,
                         "%s is a design for 4x4 routers, but rows, cols and concentration make "
                         "%ux%u",
                         fabric->family, grid->axes[1].size, grid->axes[0].size);
    }
    for (uint32_t router = 0; router < 16; router++) {
        for (const char *digit = neighbors[router]; *digit; digit++) {
            ds_link_add(fabric, grid->first + router,
                        grid->first + (uint32_t)g_ascii_xdigit_value(*digit));
        }
    }
    attach_concentrated_ranks(parameters, fabric);
    grid->axis_count = 0; /* dimension-order routing does not apply */
    return true;
}
