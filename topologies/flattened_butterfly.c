/* A flattened butterfly: a grid of routers that is fully connected along each dimension. */
#include "topologies/common/concentrated_grid.h"

struct butterfly {
    struct concentrated_grid plane;
    ds_counts sides;
};

static bool flattened_butterfly_build(ds_context *ctx, void *state, ds_fabric *fabric)
{
    const struct butterfly *butterfly = state;
    uint32_t concentration = butterfly->plane.concentration;

    ds_report_effect(ctx, "rows cols", butterfly->sides.count == 0, "`sides` gives the size");
    if (butterfly->sides.count == 0) {
        return build_concentrated_grid(&butterfly->plane, DS_WIRING_CLIQUE, fabric);
    }
    if (butterfly->sides.count >= DS_MAX_DIMENSIONS) {
        return ds_refuse(ctx, "sides", "expected fewer than %d dimensions", DS_MAX_DIMENSIONS);
    }
    for (size_t dimension = 0; dimension < butterfly->sides.count; dimension++) {
        add_grid_axis(fabric, butterfly->sides.items[dimension], DS_WIRING_CLIQUE);
    }
    if (!create_grid_nodes(fabric, concentration)) {
        return false;
    }
    for (uint32_t dimension = 0; dimension < butterfly->sides.count; dimension++) {
        add_axis_links(fabric, dimension, CLASS_ATTRIBUTES("default"));
    }
    for (uint32_t rank = 0; concentration > 1 && rank < fabric->ranks; rank++) {
        const ds_node *router = &fabric->nodes[fabric->ranks + rank / concentration];

        fabric->nodes[rank].x = router->x + (float)(rank % concentration) / (float)concentration;
        fabric->nodes[rank].y = router->y + 0.4F;
        attach_rank_to_grid(fabric, rank, rank / concentration);
    }
    set_link_lengths(fabric, butterfly->plane.pitch);
    return true;
}

static const ds_field fields[] = {
    DS_FIELDS(struct butterfly, plane, concentrated_grid_fields),
    DS_COUNTS(struct butterfly, sides, DS_OPTIONAL,
              "Routers along each of any number of dimensions, instead of cols and rows", .min = 1,
              .max = DS_MAX_RANKS),
    DS_END,
};

DS_TOPOLOGY(flattened_butterfly, struct butterfly, flattened_butterfly_build, .fields = fields,
            .summary = "A grid of shared routers, fully connected along each dimension");
