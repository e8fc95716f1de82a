/* Valiant's routing. The first leg goes to the router of a random rank on the lower half of the
 * virtual channels (VCs), and the second leg to the destination on the upper half. A first leg that
 * passes through the destination continues, on its own VCs. */
#include "plugins/routing/common/deadlock_free.h"

struct valiant {
    struct deadlock_free_routing leg;
    uint32_t leg_phase_count; /* the second leg's phases follow the first leg's */
};

static uint32_t valiant_count_vcs(ds_context *ctx, void *state, const ds_fabric *fabric,
                                  uint32_t vcs_per_class)
{
    const struct valiant *valiant = state;

    return 2 * deadlock_free_count_vc_classes(ctx, &valiant->leg, fabric) * vcs_per_class;
}

static bool valiant_prepare(ds_context *ctx, void *state, const ds_fabric *fabric,
                            uint32_t vc_count, ds_routing_traits *traits)
{
    struct valiant *valiant = state;

    if (vc_count == 1) {
        return ds_refuse(ctx, nullptr,
                         "valiant routing needs at least 2 virtual channels, one for each leg");
    }
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        const uint32_t *first = &fabric->by_dst.first[rank];

        if (!fabric->nodes[rank].relays && first[1] > first[0] &&
            fabric->neighbours[first[0]] != fabric->neighbours[first[1] - 1]) {
            return ds_refuse(
                ctx, nullptr,
                "valiant routing needs each rank to have one router, but rank %u is on several",
                rank);
        }
    }
    if (!deadlock_free_prepare(ctx, &valiant->leg, fabric, vc_count / 2, traits)) {
        return false;
    }
    valiant->leg_phase_count = traits->stages;
    traits->stages *= 2;
    traits->indirect = true;
    return true;
}

static uint32_t valiant_next(void *state, uint32_t node, const ds_route *route, ds_hop *hops)
{
    const struct valiant *valiant = state;
    const ds_fabric *fabric = valiant->leg.fabric;
    uint32_t phase = route->stage - valiant->leg_phase_count;
    uint32_t count;

    if (route->stage < valiant->leg_phase_count) {
        count = deadlock_free_list_hops(&valiant->leg, node, route->via, route->stage, hops);
        if (count > 0 && fabric->nodes[fabric->links.items[hops[0].link].dst].relays) {
            return count;
        }
        phase = 0; /* this is the router of `via`, where the second leg starts */
    }
    count = deadlock_free_list_hops(&valiant->leg, node, route->dst, phase, hops);
    for (uint32_t i = 0; i < count; i++) {
        hops[i].stage += valiant->leg_phase_count;
        hops[i].vcs <<= valiant->leg.vc_count;
    }
    return count;
}

DS_ROUTING_WITH_VC_CLASSES(
    valiant, struct valiant, valiant_prepare, valiant_next, valiant_count_vcs,
    .summary = "Through a random intermediate rank, which balances any traffic pattern");
