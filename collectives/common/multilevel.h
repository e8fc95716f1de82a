/* Planning for the algorithms that run one smaller collective at each level (desim/stages.h). */
#ifndef COLLECTIVES_COMMON_MULTILEVEL_H
#define COLLECTIVES_COMMON_MULTILEVEL_H

#include "hierarchy.h"
#include "planning.h"

#include <desim/stages.h>

struct multilevel {
    ds_context *ctx;
    struct group_hierarchy group;
    ds_algorithm algorithms[DS_MAX_DIMENSIONS]; /* by level */
    uint32_t order_count; /* equal fractions of the data; fraction i starts at level i */
    uint32_t chunk_count; /* of each fraction, pipelined through the levels */
};

/* Frees multilevel->group.members. */
bool plan_levels(struct multilevel *multilevel, ds_schedule *schedule);

/* The state, fields and set-up of the two-dimensional rings, which run `ring` at both levels. */
struct ring_2d {
    uint32_t chunks;
    bool both_directions;
    ds_algorithm ring;
};

extern const ds_field ring_2d_fields[];

bool ring_2d_setup(ds_context *ctx, void *state);

/* Returns `ring` for the first two levels that the topology states, with one order. */
struct multilevel create_ring_levels(ds_context *ctx, const struct ring_2d *ring_2d,
                                     const ds_collective *collective);

#endif
