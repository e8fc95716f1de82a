/* One switch, with a link to and from each rank. A message crosses two links. */
#include "topologies/common/grid_builder.h"

struct star {
    uint32_t ranks;
};

static bool switch_build(ds_context *, void *state, ds_fabric *fabric)
{
    const struct star *star = state;

    if (!build_single_axis_fabric(fabric, star->ranks, DS_WIRING_SWITCH)) {
        return false;
    }
    for (uint32_t rank = 0; rank < star->ranks; rank++) {
        fabric->nodes[rank].relays = false;
    }
    lay_out_row(fabric, star->ranks, fabric->node_count - star->ranks, 1, 0);
    return true;
}

static const ds_field fields[] = {
    DS_COUNT(struct star, ranks, "64", "Ranks on the switch", .min = 1, .max = DS_MAX_RANKS),
    DS_END,
};

DS_TOPOLOGY(switch, struct star, switch_build, .fields = fields,
            .summary = "One switch, with a link to and from every rank");
