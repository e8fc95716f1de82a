/* Models NCCL's choice on one tier of a cluster, which uses all of a rank's links: direct sends in
 * a fully connected group and for all-to-all, a bidirectional ring if only some ranks are adjacent,
 * and a unidirectional ring through a switch. */
#include "plugins/training/model/tiered_collective.h"
#include <desim/schedule.h>
#include <string.h>

enum { DIRECT, BIDIRECTIONAL_RING, RING, ALGORITHM_COUNT };

struct cluster {
    ds_algorithm algorithms[ALGORITHM_COUNT];
};

static bool cluster_setup(ds_context *ctx, void *state)
{
    static const char *const specs[ALGORITHM_COUNT] = {
        [DIRECT] = "{type: direct}",
        [BIDIRECTIONAL_RING] = "{type: ring, both_directions: true}",
        [RING] = "{type: ring}",
    };
    struct cluster *cluster = state;

    for (size_t i = 0; i < ALGORITHM_COUNT; i++) {
        ds_value *spec = ds_yaml_parse(specs[i], strlen(specs[i]), "cluster", ds_error_of(ctx));

        if (!spec || !ds_instantiate(ctx, "collective", ds_adopt(ctx, spec), "collective",
                                     &cluster->algorithms[i])) {
            return false;
        }
    }
    return true;
}

static size_t select_algorithm(const ds_collective *collective)
{
    const ds_fabric *fabric = &collective->network->fabric;
    uint32_t neighbor_count = 0;

    for (uint32_t i = 1; i < collective->members; i++) {
        neighbor_count += ds_link_count(fabric, collective->ranks[0], collective->ranks[i]) > 0;
    }
    if (collective->op == DS_ALLTOALL || neighbor_count + 1 == collective->members) {
        return DIRECT;
    }
    return neighbor_count > 0 && collective->members > 2 ? BIDIRECTIONAL_RING : RING;
}

static bool cluster_plan(ds_context *, void *state, ds_schedule *schedule)
{
    const struct cluster *cluster = state;
    ds_algorithm algorithm = cluster->algorithms[select_algorithm(&schedule->collective)];

    return algorithm.calls->plan(algorithm.ctx, algorithm.state, schedule);
}

static const ds_algorithm_calls algorithm_ops = {.plan = cluster_plan};
static const struct tiered_collective_ops tiered_ops = {estimate_cluster_wire_time};
static const ds_offer offers[] = {DS_OFFER("collective", algorithm_ops),
                                  DS_OFFER("tiered-collective", tiered_ops), DS_END};

DS_PLUGIN(collective, cluster, struct cluster, .offers = offers, .setup = cluster_setup,
          .summary = "Direct sends or rings, by the group's links; training splits by tier");
