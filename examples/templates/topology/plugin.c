/* A topology: a two-way ring, with a chord from each rank r to rank r + `chord`. The plugin only
 * builds a fabric; desim derives the routes and the timing from it. See <desim/fabric.h>. */
#include <desim/fabric.h>

struct settings {
    uint32_t ranks, chord;
};

static bool build_fabric(ds_context *ctx, void *state, ds_fabric *fabric)
{
    const struct settings *settings = state;
    uint32_t rank_count = settings->ranks;

    if (settings->chord >= rank_count) {
        return ds_refuse(ctx, "chord", "expected less than the %u ranks", rank_count);
    }
    if (!ds_fabric_nodes(fabric, rank_count, 0)) {
        return false;
    }
    for (uint32_t rank = 0; rank < rank_count; rank++) {
        ds_edge_add(fabric, rank, (rank + 1) % rank_count);
        ds_edge_add(fabric, rank, (rank + settings->chord) % rank_count);
    }
    return true;
}

static const ds_field fields[] = {
    DS_COUNT(struct settings, ranks, "64", "Ranks on the ring", .min = 3),
    DS_COUNT(struct settings, chord, "8", "Distance along the ring between the ends of a chord",
             .min = 2),
    DS_END,
};

DS_TOPOLOGY(plugin_name, struct settings, build_fabric, .summary = "My topology", .fields = fields);
