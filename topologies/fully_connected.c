/* A link from every rank to every other. */
#include "topologies/common/grid_builder.h"

struct clique {
    uint32_t ranks;
};

static bool fully_connected_build(ds_context *, void *state, ds_fabric *fabric)
{
    const struct clique *clique = state;

    return build_single_axis_fabric(fabric, clique->ranks, DS_WIRING_CLIQUE);
}

static const ds_field fields[] = {
    DS_COUNT(struct clique, ranks, "64", "Ranks", .min = 1, .max = 4096),
    DS_END,
};

DS_TOPOLOGY(fully_connected, struct clique, fully_connected_build, .fields = fields,
            .summary = "A link from every rank to every other");
