/* In any order and over any routes, a schedule's messages form an uneven all-to-all, whose bound
 * therefore applies. Only rotating blocks are counted: they are what makes a trial large. */
#include "candidate.h"

#include <desim/bound.h>

/* Adds the block's elements to counts[src * members + dst]. */
static void add_block_traffic(const ds_schedule *schedule, const ds_block *block,
                              const ds_layout *layout, uint64_t *counts)
{
    size_t member_count = schedule->collective.members;
    const ds_step *steps = schedule->steps.items;
    ds_rotation rotation = ds_rotation_of(schedule, block);

    for (const ds_step *step = &steps[block->first]; step < &steps[block->end]; step++) {
        for (uint32_t copy = 0; step->kind == DS_STEP_TRANSFER && copy < member_count; copy++) {
            uint32_t src = ds_rotate_member(&rotation, steps[step->a].member, copy);
            uint32_t dst = ds_rotate_member(&rotation, step->member, copy);
            uint32_t piece = ds_rotate_piece(&rotation, step->piece, copy);

            counts[src * member_count + dst] += ds_layout_elements(layout, piece, step->count);
        }
    }
}

ds_time compute_traffic_bound(ds_context *ctx, const ds_schedule *schedule)
{
    ds_collective alltoall = schedule->collective;
    size_t pair_count = (size_t)alltoall.members * alltoall.members;

    if (schedule->stages || ds_schedule_transfers(schedule) < pair_count / 2) {
        return 0;
    }
    uint64_t *counts = DS_NEW(ctx, uint64_t, pair_count);
    ds_layout layout = ds_layout_of(schedule);

    for (size_t i = 0; i < schedule->blocks.count; i++) {
        if (schedule->blocks.items[i].rotates) {
            add_block_traffic(schedule, &schedule->blocks.items[i], &layout, counts);
        }
    }
    alltoall.op = DS_ALLTOALL;
    alltoall.counts = counts;
    ds_time lower_bound = ds_bound_of(ctx, &alltoall).time;

    ds_free(schedule->ctx, layout.starts);
    ds_free(ctx, counts);
    return lower_bound;
}
