/* Routes all pieces of a chunking so that the congestion approaches its target. */
#ifndef OPTIMAL_TREE_PACKING_H
#define OPTIMAL_TREE_PACKING_H

#include "chunk_selection.h"
#include "tree_builder.h"

struct packing {
    struct chunking chunking; /* with the congestion and dilation that `routes` achieve */
    struct pipelining pipelining;
    struct route *routes; /* by piece: shard * part_count + part */
    size_t route_count;
};

/* Visits about `*remaining_work` arcs at most, and subtracts the number that it visited. */
struct packing pack_routes(const struct problem *problem, struct chunking target,
                           double *remaining_work);
void free_packing(ds_context *ctx, struct packing *packing);

/* unpin_paths.c: leaves to the routing the packed paths that could deadlock, or that would stall
 * under in_flight. */
void unpin_paths(ds_schedule *schedule);

#endif
