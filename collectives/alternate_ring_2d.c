/* The 2D ring for a mesh, which has no wraparound links. At the first level, each pair of rows
 * forms one ring. At the second, the ranks of a column in every other row form one. */
#include "collectives/common/multilevel.h"

static bool alternate_ring_2d_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    struct multilevel multilevel = create_ring_levels(ctx, state, &schedule->collective);
    struct group_hierarchy *group = &multilevel.group;

    if (group->level_count != 2 || group->extent[1] % 2 == 1) {
        return ds_refuse(ctx, nullptr,
                         "alternate-ring-2d needs ranks that fill a grid of 2 dimensions, "
                         "with an even number of rows");
    }
    group->extent[0] *= 2;
    group->extent[1] /= 2;
    group->level_count = group->extent[1] > 1 ? 2 : 1;
    return plan_levels(&multilevel, schedule);
}

PIPELINED_ALGORITHM(
    alternate_ring_2d, struct ring_2d, alternate_ring_2d_plan, .fields = ring_2d_fields,
    .setup = ring_2d_setup,
    .summary = "Rings around pairs of rows, then through every second rank of a column");
