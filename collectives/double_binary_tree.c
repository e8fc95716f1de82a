/* Two binary trees with half of the data each. No rank has children in both, so in an all-reduce a
 * rank sends twice the vector's size, instead of three times with one tree. */
#include "collectives/common/planning.h"

static bool double_binary_tree_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    return plan_binary_trees(ctx, state, schedule, 2);
}

PIPELINED_ALGORITHM(
    double_binary_tree, struct pipeline, double_binary_tree_plan, .fields = pipeline_fields,
    .summary = "Two binary trees, in which the leaves of one are the other's inner nodes");
