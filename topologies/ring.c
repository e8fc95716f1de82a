/* A ring. Two ranks share a single edge. */
#include "topologies/common/grid_builder.h"

struct ring {
    uint32_t ranks;
    bool one_way;
};

static bool ring_build(ds_context *, void *state, ds_fabric *fabric)
{
    const struct ring *ring = state;

    return build_single_axis_fabric(fabric, ring->ranks,
                                    ring->one_way ? DS_WIRING_ONE_WAY_RING : DS_WIRING_RING);
}

static const ds_field fields[] = {
    DS_COUNT(struct ring, ranks, "64", "Ranks in the ring", .min = 1, .max = DS_MAX_RANKS),
    DS_BOOL(struct ring, one_way, "false", "Whether links run only from each rank to the next"),
    DS_END,
};

DS_TOPOLOGY(ring, struct ring, ring_build, .fields = fields,
            .summary = "A two-way or one-way ring");
