/* A tree is laid out as a binary heap: the children of index i are 2i + 1 and 2i + 2. The second
 * tree numbers the members backward, so that the leaves of one are the inner nodes of the other.
 * Reduce-scatter and all-gather root such trees at every member, each for its own shard. */
#include "planning.h"

static uint32_t get_member(uint32_t member_count, uint32_t root, bool is_backward, uint32_t index)
{
    return (is_backward ? root + member_count - index : root + index) % member_count;
}

bool plan_binary_trees(ds_context *ctx, const struct pipeline *pipeline, ds_schedule *schedule,
                       uint32_t tree_count)
{
    ds_op op = schedule->collective.op;
    uint32_t member_count = schedule->collective.members;

    if (op == DS_ALLTOALL) {
        return ds_refuse(ctx, nullptr, "%s does every operation but alltoall", ds_type_name(ctx));
    }
    split_into_equal_parts(schedule, tree_count);
    ds_block_begin(schedule,
                   (ds_block){.rounds = pipeline->chunks, .rotates = ds_op_has_shards(op)});
    for (uint32_t piece = 0; piece < tree_count; piece++) {
        bool is_backward = piece == 1;
        ds_tree tree = {.root = ds_op_has_root(op) ? schedule->collective.root : 0};

        if (op == DS_ALLREDUCE && is_backward) {
            tree.root = member_count - 1;
        }
        for (uint32_t i = 1; i < member_count; i++) {
            ds_tree_add(ctx, &tree, get_member(member_count, tree.root, is_backward, (i - 1) / 2),
                        get_member(member_count, tree.root, is_backward, i), DS_NONE, nullptr, 0);
        }
        ds_tree_run(schedule, &tree, piece);
        ds_tree_clear(ctx, &tree);
    }
    return true;
}
