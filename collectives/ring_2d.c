/* Rings along the rows and the columns of a grid. Half of the data takes the rows first and half
 * the columns, so both are busy throughout. On a k x k torus an all-reduce takes 4 (k - 1) steps,
 * and sends (N - 1) / N of the vector's size over each link that it uses. */
#include "collectives/common/multilevel.h"

static bool ring_2d_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    struct multilevel multilevel = create_ring_levels(ctx, state, &schedule->collective);

    if (multilevel.group.level_count != 2) {
        return ds_refuse(
            ctx, nullptr,
            "ring-2d needs ranks that fill a grid of 2 dimensions, but these %u fill %u",
            schedule->collective.members, multilevel.group.level_count);
    }
    multilevel.order_count = 2;
    return plan_levels(&multilevel, schedule);
}

PIPELINED_ALGORITHM(ring_2d, struct ring_2d, ring_2d_plan, .fields = ring_2d_fields,
                    .setup = ring_2d_setup,
                    .summary = "Rings along both dimensions of a grid at once");
