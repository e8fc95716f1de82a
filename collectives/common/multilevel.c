/* Turns a group's levels and their algorithms into the stages of a schedule. */
#include "multilevel.h"

#include <string.h>

static ds_schedule *plan_stage(void *user, uint32_t level, const ds_collective *collective)
{
    const struct multilevel *multilevel = user;
    ds_context *ctx = multilevel->ctx;
    ds_schedule *stage = ds_schedule_plan(ctx, multilevel->algorithms[level], collective);

    if (!stage) {
        ds_error_prefix(ds_error_of(ctx), "level %u of %s: ", level + 1, ds_type_name(ctx));
    }
    return stage;
}

bool plan_levels(struct multilevel *multilevel, ds_schedule *schedule)
{
    const struct group_hierarchy *group = &multilevel->group;
    ds_algorithm innermost = multilevel->algorithms[0];
    ds_levels levels = {.count = group->level_count,
                        .members = group->members,
                        .ways = multilevel->order_count,
                        .chunks = multilevel->chunk_count};

    memcpy(levels.extent, group->extent, levels.count * sizeof *levels.extent);
    bool is_planned = levels.count == 1 && levels.chunks == 1
                          ? innermost.calls->plan(innermost.ctx, innermost.state, schedule)
                          : ds_plan_stages(schedule, &levels, plan_stage, multilevel);

    ds_free(multilevel->ctx, group->members);
    return is_planned;
}

const ds_field ring_2d_fields[] = {
    DS_BOOL(struct ring_2d, both_directions, "false",
            "Send half of the data in the opposite direction"),
    DS_COUNT(struct ring_2d, chunks, "1", "Pipeline chunks that pass through both dimensions",
             .min = 1, .max = DS_MAX_CHUNKS),
    DS_END,
};

bool ring_2d_setup(ds_context *ctx, void *state)
{
    struct ring_2d *ring_2d = state;
    ds_value *spec = ds_adopt(ctx, ds_new_map());

    ds_put_text(spec, "type", "ring");
    ds_put(spec, "both_directions", ds_new_bool(ring_2d->both_directions));
    return ds_instantiate(ctx, "collective", spec, "collective", &ring_2d->ring);
}

struct multilevel create_ring_levels(ds_context *ctx, const struct ring_2d *ring_2d,
                                     const ds_collective *collective)
{
    return (struct multilevel){.ctx = ctx,
                               .group = compute_group_hierarchy(ctx, collective, nullptr),
                               .algorithms = {ring_2d->ring, ring_2d->ring},
                               .order_count = 1,
                               .chunk_count = ring_2d->chunks};
}
