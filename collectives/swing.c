/* Swing: a halving-doubling all-reduce for rings and tori, with nearer partners. In step k along a
 * dimension, an even rank pairs with the rank at distance 1 - 2 + 4 - ... + (-2)^k. The steps take
 * the dimensions in round-robin order. To use every port, 2 D copies of the algorithm split the
 * data: one that starts in each of the D dimensions, and its mirror image.
 *
 * A group whose size is not a power of two is treated as one ring. */
#include "collectives/common/butterfly.h"
#include "collectives/common/hierarchy.h"
#include "collectives/common/planning.h"

constexpr int MAX_STEPS = 32;

struct swing_step {
    uint32_t stride, extent; /* of its dimension */
    uint32_t distance;       /* modulo 2^32, which every extent divides */
};

static uint32_t get_partner(const void *pattern, uint32_t step_index, uint32_t virtual_rank)
{
    const struct swing_step *step = (const struct swing_step *)pattern + step_index;
    uint32_t coordinate = virtual_rank / step->stride % step->extent;
    uint32_t partner_coordinate =
        (coordinate % 2 ? coordinate - step->distance : coordinate + step->distance) % step->extent;

    return virtual_rank - coordinate * step->stride + partner_coordinate * step->stride;
}

static void list_steps(const struct group_hierarchy *group, uint32_t first_level, bool is_mirrored,
                       struct swing_step *steps)
{
    uint32_t distance = 0;
    uint32_t term = is_mirrored ? (uint32_t)-1 : 1;

    for (uint32_t k = 0; k < MAX_STEPS; k++, term *= (uint32_t)-2) {
        distance += term;
        for (uint32_t i = 0; i < group->level_count; i++) {
            uint32_t level = (first_level + i) % group->level_count;
            uint32_t stride = 1;

            for (uint32_t inner = 0; inner < level; inner++) {
                stride *= group->extent[inner];
            }
            if (k < floor_log2(group->extent[level])) {
                *steps++ = (struct swing_step){stride, group->extent[level], distance};
            }
        }
    }
}

static bool swing_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    const struct pipeline *pipeline = state;
    const ds_collective *collective = &schedule->collective;
    uint32_t virtual_rank_count = UINT32_C(1) << floor_log2(collective->members);

    if (collective->op != DS_ALLREDUCE) {
        return ds_refuse(ctx, nullptr, "swing does only allreduce, not %s",
                         ds_op_name(collective->op));
    }
    struct group_hierarchy group = compute_group_hierarchy(ctx, collective, nullptr);

    if (virtual_rank_count != collective->members) {
        group.level_count = 1;
        group.extent[0] = virtual_rank_count;
    }
    split_into_equal_parts(schedule, 2 * group.level_count * virtual_rank_count);
    for (uint32_t copy = 0; copy < 2 * group.level_count; copy++) {
        struct swing_step steps[MAX_STEPS];

        list_steps(&group, copy / 2, copy % 2 == 1, steps);
        ds_block_begin(schedule, (ds_block){.rounds = pipeline->chunks});
        write_butterfly(schedule, &(struct butterfly){group.members, get_partner, steps},
                        copy * virtual_rank_count);
    }
    ds_free(ctx, group.members);
    return true;
}

PIPELINED_ALGORITHM(
    swing, struct pipeline, swing_plan, .fields = pipeline_fields,
    .summary = "All-reduce for tori, in logarithmic steps of alternating direction");
