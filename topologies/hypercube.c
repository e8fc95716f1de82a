/* A hypercube: two ranks are adjacent if their numbers differ in one bit. */
#include "topologies/common/grid_builder.h"

struct hypercube {
    uint32_t ranks;
};

static bool hypercube_build(ds_context *ctx, void *state, ds_fabric *fabric)
{
    const struct hypercube *cube = state;

    if (cube->ranks & (cube->ranks - 1)) {
        return ds_refuse(ctx, "ranks", "expected a power of two, not %u", cube->ranks);
    }
    for (uint32_t bit = 1; bit < cube->ranks; bit *= 2) {
        add_grid_axis(fabric, 2, DS_WIRING_LINE);
    }
    if (!create_grid_nodes(fabric, 1)) {
        return false;
    }
    for (uint32_t rank = 0; rank < cube->ranks; rank++) {
        for (uint32_t dimension = 0; dimension < fabric->grid.axis_count; dimension++) {
            ds_link *link = ds_link_add(fabric, rank, rank ^ (UINT32_C(1) << dimension));

            link->src_port = link->dst_port = dimension;
        }
    }
    return true;
}

static const ds_field fields[] = {
    DS_COUNT(struct hypercube, ranks, "64", "Ranks, a power of two", .min = 2, .max = 1 << 19),
    DS_END,
};

DS_TOPOLOGY(hypercube, struct hypercube, hypercube_build, .fields = fields,
            .summary = "A binary hypercube");
