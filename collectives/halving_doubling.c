/* Recursive halving and doubling between partners that differ in one bit. On 2^k ranks an
 * all-reduce takes 2k steps, in which each rank sends 2 (N - 1) / N of the vector's size. Its
 * largest messages go to the nearest partners. Broadcast and reduce use a binomial tree. */
#include "collectives/common/butterfly.h"
#include "collectives/common/planning.h"

static uint32_t get_partner(const void *pattern, uint32_t step, uint32_t virtual_rank)
{
    const ds_collective *collective = pattern;
    uint32_t bit =
        collective->op == DS_ALLREDUCE ? step : floor_log2(collective->members) - 1 - step;

    return virtual_rank ^ UINT32_C(1) << bit;
}

static void write_binomial_tree(ds_schedule *schedule)
{
    uint32_t member_count = schedule->collective.members;
    ds_tree tree = {.root = schedule->collective.root};

    for (uint32_t child = 1; child < member_count; child++) {
        uint32_t parent = child - (UINT32_C(1) << floor_log2(child));

        ds_tree_add(schedule->ctx, &tree, (tree.root + parent) % member_count,
                    (tree.root + child) % member_count, DS_NONE, nullptr, 0);
    }
    ds_tree_run(schedule, &tree, 0);
    ds_tree_clear(schedule->ctx, &tree);
}

static bool halving_doubling_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    const struct pipeline *pipeline = state;
    const ds_collective *collective = &schedule->collective;
    uint32_t virtual_rank_count = UINT32_C(1) << floor_log2(collective->members);

    if (collective->op == DS_ALLTOALL) {
        return ds_refuse(ctx, nullptr, "halving-doubling does every operation but alltoall");
    }
    split_into_equal_parts(schedule, collective->op == DS_ALLREDUCE ? virtual_rank_count : 1);
    ds_block_begin(schedule, (ds_block){.rounds = pipeline->chunks});
    if (ds_op_has_root(collective->op)) {
        write_binomial_tree(schedule);
    } else {
        write_butterfly(schedule, &(struct butterfly){nullptr, get_partner, collective}, 0);
    }
    return true;
}

PIPELINED_ALGORITHM(halving_doubling, struct pipeline, halving_doubling_plan,
                    .fields = pipeline_fields,
                    .summary = "Recursive halving and doubling, on any number of ranks");
