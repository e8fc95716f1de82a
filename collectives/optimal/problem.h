/* The input of the synthesizer: the group's capacity graph, and values derived from it. */
#ifndef OPTIMAL_PROBLEM_H
#define OPTIMAL_PROBLEM_H

#include "collectives/common/planning.h"

#include <desim/capacity.h>

/* Data moves away from a tree's root or toward it. */
enum direction { DOWNWARD, UPWARD, DIRECTION_COUNT };

struct problem {
    ds_context *ctx;
    const ds_collective *collective;
    /* The simulator runs this many such collectives sequentially, and in so many groups at once. */
    double run_count, group_count;
    /* An upward tree grows from its root in `reversed_graph`. Both have the same arc ids. */
    ds_capacity graph, reversed_graph;
    bool has_direction[DIRECTION_COUNT];
    int direction_count;
    /* By arc, its opposite of equal capacity. nullptr unless every arc has one and the operation is
     * all-reduce, which then reduces and broadcasts along one undirected tree. */
    uint32_t *reverse_arcs;

    uint64_t shard_count;
    double shard_bytes;  /* of the largest shard */
    ds_counts centers;   /* all-reduce: the members of minimum eccentricity, the initial roots */
    double min_dilation; /* the links on a piece's longest route, if it takes shortest paths */
    double mean_hop_delay_s;
    ds_rate mean_bandwidth;
};

/* Fails if the group is too large or not connected. Call free_problem() in either case. */
bool init_problem(struct problem *problem, ds_context *ctx, const ds_collective *collective,
                  uint64_t run_count, ds_error *error);
void free_problem(struct problem *problem);

/* Estimates how many arcs are visited to route one piece of every shard. */
double estimate_routing_work(const struct problem *problem);

static inline const ds_capacity *get_graph(const struct problem *problem, enum direction direction)
{
    return direction == DOWNWARD ? &problem->graph : &problem->reversed_graph;
}

/* In this directory, a switch is any node that only forwards, such as a rank outside the group. */
static inline bool has_switches(const struct problem *problem)
{
    return problem->graph.nodes > problem->graph.members;
}

#endif
