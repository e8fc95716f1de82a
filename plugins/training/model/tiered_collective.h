/* The "tiered-collective" interface. An algorithm provides it to have each collective of a training
 * step split by the dimensions (tiers) of the fabric, and to give its time on one tier. */
#ifndef MODEL_TIERED_COLLECTIVE_H
#define MODEL_TIERED_COLLECTIVE_H

#include "plugins/common/nested_simulation.h"

/* A collective in all process groups at once, or a point-to-point transfer between two stages. */
typedef struct strided_communication communication;

/* One dimension of a cluster. Each group of `size` ranks has a switch or is fully connected. */
struct tier {
    uint32_t size;
    bool has_switch;
    ds_rate bandwidth; /* of one link; 0 if the dimension has another shape */
    double latency;    /* of one link, in seconds */
};

/* The seconds that a communication takes on the links, without software overheads. */
struct wire_time {
    double total;
    double latency; /* the part of `total` that does not depend on the size */
};

struct tiered_collective_ops {
    struct wire_time (*estimate_wire_time)(const struct tier *tier, const communication *comm);
};

typedef DS_BINDING(struct tiered_collective_ops) tiered_collective;

/* An all-reduce has two phases: a reduce-scatter and an all-gather. */
static inline double count_phases(const communication *comm)
{
    return comm->op == DS_ALLREDUCE && !comm->is_point_to_point ? 2 : 1;
}

static inline double count_ring_steps(const communication *comm)
{
    return comm->is_point_to_point ? 1 : count_phases(comm) * (comm->group_size - 1);
}

/* The alpha-beta model of collective/cluster: a ring through a switch, or else direct sends. It is
 * defined here because `desim calibrate` evaluates it without a graph. */
static inline struct wire_time estimate_cluster_wire_time(const struct tier *tier,
                                                          const communication *comm)
{
    double shard_seconds =
        (double)comm->bytes / (comm->is_point_to_point ? 1 : comm->group_size) / tier->bandwidth;

    if (!tier->has_switch) {
        return (struct wire_time){count_phases(comm) * (shard_seconds + tier->latency),
                                  count_phases(comm) * tier->latency};
    }
    double latency = 2 * tier->latency * (comm->op == DS_ALLTOALL ? 1 : count_ring_steps(comm));
    return (struct wire_time){count_ring_steps(comm) * shard_seconds + latency, latency};
}

#endif
