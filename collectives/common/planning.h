/* What the bundled algorithms share: pipelining parameters, and common steps of planning. */
#ifndef COLLECTIVES_COMMON_PLANNING_H
#define COLLECTIVES_COMMON_PLANNING_H

#include "plugins/sdk/internal/arrays.h"

#include <desim/trees.h>

/* Whether data moves away from its owner or root, after any reduction. True for all-to-all. */
static inline bool has_broadcast_phase(ds_op op)
{
    return op != DS_REDUCESCATTER && op != DS_REDUCE;
}

/* Splits each shard into equal pieces; or the whole vector, if the operation has no shards. */
static inline void split_into_equal_parts(ds_schedule *schedule, uint32_t part_count)
{
    if (ds_op_has_shards(schedule->collective.op)) {
        ds_split(schedule, part_count);
        return;
    }
    for (uint32_t part = 0; part < part_count; part++) {
        ds_piece_add(schedule, 0, 1);
    }
}

/* ds_tree_run() with a separate tree for each phase. An operation of one phase reads only one. */
static inline void write_tree_pair(ds_schedule *schedule, const ds_tree *reduction_tree,
                                   const ds_tree *broadcast_tree, uint32_t piece)
{
    ds_op op = schedule->collective.op;

    if (op != DS_ALLREDUCE) {
        ds_tree_run(schedule, ds_op_reduces(op) ? reduction_tree : broadcast_tree, piece);
        return;
    }
    ds_phase(schedule, 0);
    ds_val sum = ds_tree_reduce(schedule, reduction_tree, piece);

    ds_phase(schedule, 1);
    ds_tree_broadcast(schedule, broadcast_tree, sum);
}

/* ---- chunk_parameter.c: `chunks` is a number of rounds, and `chunk` a size ---- */

struct pipeline {
    uint32_t chunks;
};

struct tree_pipeline {
    uint64_t chunk;
    ds_tree_options options;
};

extern const ds_field pipeline_fields[];
extern const ds_field tree_pipeline_fields[];

/* For ds_algorithm_calls.get_traits. They declare `chunks` and `chunk` tunable, respectively. */
ds_algorithm_traits get_chunk_count_traits(ds_context *, void *, const ds_collective *);
ds_algorithm_traits get_chunk_size_traits(ds_context *, void *, const ds_collective *);

/* DS_ALGORITHM() for an algorithm whose parameter `chunks` is tunable. */
#define PIPELINED_ALGORITHM(name, state_type, plan_function, ...)                   \
    static const ds_algorithm_calls calls = {.plan = (plan_function),               \
                                             .get_traits = get_chunk_count_traits}; \
    DS_ALGORITHM_WITH_CALLS(name, state_type, calls, __VA_ARGS__)

/* Rejects a chunk size below one element. */
bool check_chunk_size(ds_context *ctx, const ds_collective *collective, uint64_t chunk_bytes);

/* ---- binary_tree.c ---- */

/* Plans on one binary tree, or on two that carry half of the data each. */
bool plan_binary_trees(ds_context *ctx, const struct pipeline *pipeline, ds_schedule *schedule,
                       uint32_t tree_count);

/* ---- grid.c: a group that covers a two-dimensional grid ---- */

struct grid {
    const ds_fabric *fabric;
    uint32_t rows, cols;
    uint32_t *members; /* by rank, which is y * cols + x; the caller frees it with ds_free() */
};

/* Rejects a fabric that is not such a grid, and a group that lacks some of its ranks. */
bool init_grid(ds_context *ctx, const ds_collective *collective, struct grid *grid);

#endif
