/* A hierarchy of levels, as in the cluster descriptions of SysSim and ASTRA-sim. A rank has one
 * coordinate per level, and the ranks that differ only in that coordinate share a ring, a switch or
 * a clique. The links of level i have the class "level<i>". */
#include "topologies/common/grid_builder.h"

enum shape { SHAPE_SWITCH, SHAPE_RING, SHAPE_CLIQUE, SHAPE_ONE_WAY_RING };

struct level {
    enum shape shape;
    uint32_t size;
    ds_rate bandwidth, link_bandwidth;
    ds_time latency;
};

struct dims {
    DS_ARRAY(struct level) levels;
};

static uint32_t count_links_per_rank(const struct level *level)
{
    if (level->shape == SHAPE_CLIQUE && level->size > 1) {
        return level->size - 1;
    }
    return level->shape == SHAPE_RING && level->size > 2 ? 2 : 1;
}

static bool dims_build(ds_context *ctx, void *state, ds_fabric *fabric)
{
    static const ds_wiring wirings[] = {DS_WIRING_SWITCH, DS_WIRING_RING, DS_WIRING_CLIQUE,
                                        DS_WIRING_ONE_WAY_RING};
    const struct dims *dims = state;

    if (dims->levels.count == 0 || dims->levels.count > DS_MAX_DIMENSIONS) {
        return ds_refuse(ctx, "levels", "expected 1 to %d levels, not %zu", DS_MAX_DIMENSIONS,
                         dims->levels.count);
    }
    for (uint32_t dimension = 0; dimension < dims->levels.count; dimension++) {
        add_grid_axis(fabric, dims->levels.items[dimension].size,
                      wirings[dims->levels.items[dimension].shape]);
    }
    if (!create_grid_nodes(fabric, 1)) {
        return false;
    }
    for (uint32_t dimension = 0; dimension < dims->levels.count; dimension++) {
        const struct level *level = &dims->levels.items[dimension];
        struct link_attributes attributes = {ds_printf(ctx, "level%u", dimension),
                                             level->link_bandwidth, level->latency};

        if (level->bandwidth > 0 && level->link_bandwidth > 0) {
            return ds_refuse(ctx, "levels", "level %u has both bandwidth and link_bandwidth",
                             dimension);
        }
        if (level->bandwidth > 0) {
            attributes.bandwidth = level->bandwidth / count_links_per_rank(level);
        }
        add_axis_links(fabric, dimension, attributes);
    }
    /* Ranks forward between levels. If the fabric is a single switch, they are terminals. */
    for (uint32_t rank = 0; fabric->node_count == fabric->ranks + 1 && rank < fabric->ranks;
         rank++) {
        fabric->nodes[rank].relays = false;
    }
    fabric->has_uniform_tiers = true;
    return true;
}

static const ds_field level_fields[] = {
    DS_CHOICE(struct level, shape, "switch|ring|fully-connected|one-way-ring", DS_REQUIRED,
              "How the ranks of one group are connected"),
    DS_COUNT(struct level, size, DS_REQUIRED, "Ranks in one group of this level", .min = 1,
             .max = DS_MAX_RANKS),
    DS_RATE(struct level, bandwidth, DS_OPTIONAL,
            "Total bandwidth of one rank on this level, divided equally among its links", .min = 1),
    DS_RATE(struct level, link_bandwidth, DS_OPTIONAL,
            "Bandwidth of each link, instead of `bandwidth`; by default the link component's",
            .min = 1),
    DS_TIME(struct level, latency, DS_OPTIONAL,
            "Latency of each link; by default the link component's", .unset_is_never = true),
    DS_END,
};

static const ds_field fields[] = {
    DS_RECORDS(struct dims, levels, level_fields,
               "[{shape: switch, size: 8}, {shape: switch, size: 8}]",
               "The levels, innermost first"),
    DS_END,
};

DS_TOPOLOGY(
    dims, struct dims, dims_build, .fields = fields,
    .summary = "A hierarchy of ring, switch and fully connected levels, each with its own links");
