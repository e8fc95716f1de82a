/* Chooses the number of pieces in a shard, and the number of pipeline rounds. */
#ifndef OPTIMAL_CHUNK_SELECTION_H
#define OPTIMAL_CHUNK_SELECTION_H

#include "problem.h"

struct chunking {
    uint32_t part_count; /* pieces in each shard */
    /* The maximum over the arcs of pieces / capacity. Multiplied by the bytes of a piece, it is the
     * time for which the busiest arc transmits. */
    double congestion;
    double dilation; /* the links on the longest route of a piece */
};

struct pipelining {
    uint32_t round_count;
    double cost; /* the estimated seconds, with a penalty for the number of simulated events */
};

constexpr int MAX_CHUNKINGS = 4;

/* Fills `chunkings` with those worth packing, best first, each with its target congestion. Returns
 * their number. */
size_t propose_chunkings(struct problem *problem, struct chunking chunkings[MAX_CHUNKINGS]);

struct pipelining choose_pipelining(const struct problem *problem, struct chunking chunking);

/* The number of whole pieces that an arc can carry without exceeding `congestion`. */
static inline double count_slots(double congestion, ds_rate capacity)
{
    return (double)(int64_t)(congestion * capacity + 1e-6);
}

#endif
