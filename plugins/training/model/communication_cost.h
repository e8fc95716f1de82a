/* The costs of a machine, and the time of a communication operation on it. Times are seconds. */
#ifndef MODEL_COMMUNICATION_COST_H
#define MODEL_COMMUNICATION_COST_H

#include "tiered_collective.h"
#include <desim/operator.h>

constexpr int MAX_TIERS = 8;

struct cluster_tiers {
    uint32_t count; /* 0 if collectives are not split by tier */
    struct tier items[MAX_TIERS];
};

/* The overheads of NCCL and of the framework. A collective of s steps takes
 *
 *     collective_launch + max(s * step latency, link latency)
 *         + min(serialization / eager_efficiency, rendezvous + serialization)
 *
 * where the step latency is node_hop or network_hop, and the minimum selects the faster of a
 * low-latency protocol and a full-bandwidth one. */
struct software_overheads {
    uint32_t node_ranks;
    double collective_launch, node_hop, network_hop, eager_efficiency, rendezvous;
    double overlap_loss, fsdp_passes, host_layer, host_collective;
};

extern const ds_field software_overhead_fields[];

struct machine_costs {
    struct software_overheads software;
    struct cluster_tiers tiers;
    void *user;
    double (*estimate_operator)(void *user, const ds_operator *op);
    /* The time on the links comes from `closed_form`, or if that is nullptr from a simulation. */
    const struct tiered_collective_ops *closed_form;
    struct wire_time (*simulate_wire_time)(void *user, const communication *comm);
    /* Evaluate closed_form for the fastest process group, which bounds a step's time below. */
    bool use_lower_bound;
};

/* A collective runs as one part for each tier that it spans, and the parts overlap. */
struct communication_plan {
    uint32_t part_count; /* 0 in a group of one rank */
    communication parts[MAX_TIERS];
    struct wire_time wire; /* the maximum over the parts */
    double seconds;        /* with the software overheads */
};

void plan_communication(const struct machine_costs *costs, const communication *comm,
                        struct communication_plan *plan);

/* Returns a bit mask of the tiers that `comm` uses. A fabric without tiers has only bit 0. */
uint32_t find_used_tiers(const struct cluster_tiers *tiers, const communication *comm);

#endif
