/* An incremental solver for max-min fair rates. A flow uses a list of resources, each with a
 * capacity. Starting or ending a flow only marks the affected resources as dirty; max_min_solve()
 * then updates the flows that those changes can reach. Rates are in bytes per picosecond. */
#ifndef FLOW_MAX_MIN_H
#define FLOW_MAX_MIN_H

#include "bucket_queue.h"
#include "completion_heap.h"

#include "plugins/common/pool.h"

/* An entry in a resource's list of flows. Deletion is lazy: the entry of an ended flow is stale,
 * which its generation shows. */
struct flow_ref {
    uint32_t flow_id, generation;
};

struct resource {
    double capacity;
    double load;                 /* the sum of its flows' allocated rates */
    uint32_t flow_count;         /* active flows, each once per occurrence in its path */
    uint32_t bottlenecked_count; /* distinct flows whose bottleneck it is */
    double fair_share;           /* the lowest allocated rate among those */
    bool is_dirty;
    uint32_t queued_bucket; /* in the solver's bucket queue, or NO_BUCKET */
    uint32_t ref_count, ref_capacity;
    struct flow_ref *refs;
};

/* The part of a flow that the solver's inner loops read. It is separate for cache locality. */
struct allocation {
    double rate; /* tentative: it may change several times in one solve */
    uint32_t bottleneck_id;
    uint32_t generation; /* the number of flows with this id that have ended */
};

struct flow {
    double remaining_bytes; /* at `update_time` */
    double rate;            /* since `update_time`; 0 until the first solve */
    ds_time update_time;
    size_t path_offset; /* of its resource ids in the solver's `paths` */
    uint32_t path_length, path_capacity;
    bool is_changed; /* it is in the solver's `changed_flow_ids` */
};

struct max_min_solver {
    ds_context *ctx;
    struct resource *resources;
    POOL(struct flow) flows;
    DS_ARRAY(struct allocation) allocations; /* by flow id */
    ds_counts paths;
    struct completion_heap completions;
    bool needs_solve;             /* rates and `completions` are stale until max_min_solve() */
    ds_counts dirty_resource_ids; /* may need rebalancing, and are not yet queued for it */
    ds_counts changed_flow_ids;   /* their allocated rates may differ from their current ones */
    struct bucket_queue queue;    /* resources to rebalance, by fair share */

    /* Scratch arrays, as long as the longest list of flows. */
    double *demands;
    uint32_t *reallocated_flow_ids;
    uint32_t scratch_capacity;
};

/* `solver` must be zero-initialized. */
void max_min_init(ds_context *ctx, struct max_min_solver *solver, const double *capacities,
                  size_t resource_count);

/* Creates a flow over the resources of `path` and, unless it is DS_NONE, `extra_resource_id`.
 * Returns its id: that of an ended flow if there is one, otherwise the next unused id. */
uint32_t max_min_create_flow(struct max_min_solver *solver, const uint32_t *path,
                             uint32_t hop_count, uint32_t extra_resource_id);

void max_min_start_flow(struct max_min_solver *solver, uint32_t flow_id, ds_time now, double bytes);

/* The flow must have a rate. Its data stays readable until the next flow is created. */
void max_min_end_flow(struct max_min_solver *solver, uint32_t flow_id);

/* Updates all rates and completion times. */
void max_min_solve(struct max_min_solver *solver, ds_time now);

static inline const uint32_t *max_min_get_path(const struct max_min_solver *solver,
                                               uint32_t flow_id)
{
    return &solver->paths.items[solver->flows.items[flow_id].path_offset];
}

#endif
