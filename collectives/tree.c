/* Reduces up a binary tree and broadcasts down it. An all-reduce takes 2 floor(log2 N) steps. */
#include "collectives/common/planning.h"

static bool tree_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    return plan_binary_trees(ctx, state, schedule, 1);
}

PIPELINED_ALGORITHM(tree, struct pipeline, tree_plan, .fields = pipeline_fields,
                    .summary = "A binary tree");
