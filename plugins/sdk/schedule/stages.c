/* Decomposes a collective into the stages of a hierarchical schedule: the groups, operations and
 * sizes. desim/stages.h describes the decomposition. A position is an index into levels->members;
 * its mixed-radix digits are the member's coordinates at the levels. */
#include "pieces.h"

#include <desim/stages.h>
#include <glib.h>
#include <string.h>

struct stage_planner {
    ds_schedule *schedule;
    const ds_levels *levels;
    ds_stage_planner *plan;
    void *user_data;
    uint32_t root_position;

    /* The equal-sized chunks that are being planned, and their dimension order. */
    uint32_t order_index, first_chunk, chunk_count;

    /* The current stage index. `level` is at index `depth` of the dimension order. */
    uint32_t stage_index, depth, level;
    ds_op op;
    uint64_t *counts; /* uneven all-to-all: elements by [sender's position * extent + receiver] */
    /* The ranks of all its groups. Never freed: algorithms use the address as a cache key. */
    ds_counts grouping;
};

static uint32_t get_level_stride(const ds_levels *levels, uint32_t level)
{
    uint32_t stride = 1;

    for (uint32_t i = 0; i < level; i++) {
        stride *= levels->extent[i];
    }
    return stride;
}

uint32_t ds_level_digit(const ds_levels *levels, uint32_t position, uint32_t level)
{
    return position / get_level_stride(levels, level) % levels->extent[level];
}

/* How many of `element_count` elements one of the current chunks holds. The last chunks, which are
 * planned separately, also divide the remainder. */
static uint64_t count_chunk_elements(const struct stage_planner *planner, uint64_t element_count)
{
    const ds_levels *levels = planner->levels;
    uint64_t order_elements = get_part_size(element_count, levels->ways, planner->order_index);
    uint64_t remainder = planner->first_chunk > 0 ? order_elements % levels->chunks : 0;

    return order_elements / levels->chunks + remainder / planner->chunk_count;
}

/* The vector size of the group that contains `position`. */
static uint64_t count_group_elements(const struct stage_planner *planner, uint32_t position)
{
    const ds_levels *levels = planner->levels;
    uint64_t element_count = count_chunk_elements(planner, planner->schedule->collective.elements);
    uint64_t sender_count = 1;

    if (ds_op_has_root(planner->op)) {
        return element_count;
    }
    for (uint32_t depth = 0; depth < planner->depth; depth++) {
        uint32_t level = ds_level_after(levels, planner->order_index, depth);

        element_count = get_part_size(element_count, levels->extent[level],
                                      ds_level_digit(levels, position, level));
        sender_count *= levels->extent[level];
    }
    /* In an all-to-all, a member holds its part of the data of every sender of the inner levels. */
    return planner->op == DS_ALLTOALL ? element_count * sender_count : element_count;
}

/* Returns `position` with all coordinates zeroed except those of the levels before `depth`. */
static uint32_t project_on_inner_levels(const struct stage_planner *planner, uint32_t position)
{
    const ds_levels *levels = planner->levels;
    uint32_t projection = 0;

    for (uint32_t depth = 0; depth < planner->depth; depth++) {
        uint32_t level = ds_level_after(levels, planner->order_index, depth);

        projection += ds_level_digit(levels, position, level) * get_level_stride(levels, level);
    }
    return projection;
}

/* Computes planner->counts. The data from src to dst is now at the position that has dst's
 * coordinates at the inner levels, and src's at the others (dimension-order routing). */
static uint64_t *compute_stage_counts(const struct stage_planner *planner)
{
    ds_context *ctx = planner->schedule->ctx;
    const ds_collective *parent = &planner->schedule->collective;
    const ds_levels *levels = planner->levels;
    size_t member_count = parent->members;
    size_t extent = levels->extent[planner->level];
    uint64_t *counts = ds_alloc(ctx, member_count * extent, sizeof *counts);
    uint32_t *projections = DS_NEW(ctx, uint32_t, member_count);

    for (uint32_t position = 0; position < member_count; position++) {
        projections[position] = project_on_inner_levels(planner, position);
    }
    for (uint32_t dst = 0; dst < member_count; dst++) {
        uint32_t receiver = ds_level_digit(levels, dst, planner->level);

        for (uint32_t src = 0; src < member_count; src++) {
            uint32_t sender = src - projections[src] + projections[dst];
            size_t pair = levels->members[src] * member_count + levels->members[dst];

            counts[sender * extent + receiver] +=
                count_chunk_elements(planner, parent->counts[pair]);
        }
    }
    ds_free(ctx, projections);
    return counts;
}

/* Copies a group's rows of planner->counts, and sets its size to the maximum row sum. */
static void set_group_counts(const struct stage_planner *planner, const uint32_t *positions,
                             ds_collective *group)
{
    size_t extent = group->members;
    uint64_t *counts = ds_alloc(planner->schedule->ctx, extent * extent, sizeof *counts);

    group->counts = counts;
    group->elements = 0;
    for (size_t src = 0; src < extent; src++) {
        const uint64_t *row = &planner->counts[positions[src] * extent];
        uint64_t row_sum = 0;

        for (size_t dst = 0; dst < extent; dst++) {
            counts[src * extent + dst] = row[dst];
            row_sum += row[dst];
        }
        group->elements = ds_max(group->elements, row_sum);
    }
}

/* Lists the positions of the members of all groups, group by group. With a root, only members with
 * the root's coordinates at the inner levels hold the data. */
static ds_counts list_group_positions(const struct stage_planner *planner)
{
    const ds_levels *levels = planner->levels;
    uint32_t stride = get_level_stride(levels, planner->level);
    uint32_t root_projection = project_on_inner_levels(planner, planner->root_position);
    ds_counts positions = {};

    for (uint32_t first = 0; first < planner->schedule->collective.members; first++) {
        if (ds_level_digit(levels, first, planner->level) == 0 &&
            (!ds_op_has_root(planner->op) ||
             project_on_inner_levels(planner, first) == root_projection)) {
            for (uint32_t i = 0; i < levels->extent[planner->level]; i++) {
                *DS_PUSH(planner->schedule->ctx, &positions) = first + i * stride;
            }
        }
    }
    return positions;
}

static bool plan_group(const struct stage_planner *planner, const uint32_t *positions,
                       const uint32_t *ranks)
{
    ds_schedule *schedule = planner->schedule;
    const ds_collective *parent = &schedule->collective;
    const ds_levels *levels = planner->levels;
    uint32_t extent = levels->extent[planner->level];
    uint32_t *members = DS_NEW(schedule->ctx, uint32_t, extent);
    ds_collective group = {
        .op = planner->op,
        .members = extent,
        .ranks = ranks,
        .root = ds_level_digit(levels, planner->root_position, planner->level),
        .elements = count_group_elements(planner, positions[0]),
        .element_bytes = parent->element_bytes,
        .network = parent->network,
        .grouping = planner->grouping,
        .in_flight = parent->in_flight,
        .runs = ds_max(parent->runs, 1) * levels->ways * levels->chunks * schedule->stages->turns,
    };

    for (uint32_t i = 0; i < extent; i++) {
        members[i] = levels->members[positions[i]];
    }
    if (planner->counts) {
        set_group_counts(planner, positions, &group);
    }
    ds_schedule *stage = planner->plan(planner->user_data, planner->level, &group);

    *DS_PUSH(schedule->ctx, &schedule->stages->list) = (ds_stage){stage,
                                                                  members,
                                                                  planner->order_index,
                                                                  planner->stage_index,
                                                                  planner->first_chunk,
                                                                  planner->chunk_count};
    if (stage && stage->excluded.count) {
        return ds_refuse(schedule->ctx, nullptr,
                         "level %u leaves rank %u out; a level must serve every rank",
                         planner->level + 1, ds_member_rank(stage, stage->excluded.items[0]));
    }
    return stage != nullptr;
}

/* Sets the operation, depth and level of planner->stage_index. */
static void select_stage_level(struct stage_planner *planner)
{
    ds_op op = planner->schedule->collective.op;
    uint32_t max_depth = planner->levels->count - 1;

    planner->op = op;
    planner->depth = planner->stage_index;
    if (op == DS_ALLGATHER || op == DS_BROADCAST) {
        planner->depth = max_depth - planner->stage_index;
    } else if (op == DS_ALLREDUCE && planner->stage_index < max_depth) {
        planner->op = DS_REDUCESCATTER;
    } else if (op == DS_ALLREDUCE && planner->stage_index > max_depth) {
        planner->op = DS_ALLGATHER;
        planner->depth = 2 * max_depth - planner->stage_index;
    }
    assert(planner->depth <= max_depth);
    planner->level = ds_level_after(planner->levels, planner->order_index, planner->depth);
}

/* Plans all groups of planner->stage_index. */
static bool plan_concurrent_groups(struct stage_planner *planner)
{
    const ds_schedule *schedule = planner->schedule;
    const ds_levels *levels = planner->levels;
    ds_counts positions = list_group_positions(planner);
    bool is_planned = true;

    planner->counts = schedule->collective.counts ? compute_stage_counts(planner) : nullptr;
    planner->grouping = (ds_counts){};
    for (size_t i = 0; i < positions.count; i++) {
        *DS_PUSH(schedule->ctx, &planner->grouping) =
            ds_member_rank(schedule, levels->members[positions.items[i]]);
    }
    for (size_t i = 0; is_planned && i < positions.count; i += levels->extent[planner->level]) {
        is_planned = plan_group(planner, &positions.items[i], &planner->grouping.items[i]);
    }
    FREE_ALL(schedule->ctx, planner->counts, positions.items);
    return is_planned;
}

static bool plan_chunks(struct stage_planner *planner, uint32_t first_chunk, uint32_t chunk_count)
{
    planner->first_chunk = first_chunk;
    planner->chunk_count = chunk_count;
    for (uint32_t i = 0; i < planner->schedule->stages->turns; i++) {
        planner->stage_index = i;
        select_stage_level(planner);
        if (!plan_concurrent_groups(planner)) {
            return false;
        }
    }
    return true;
}

/* Each element of the remainder lengthens one of the last chunks; in an uneven all-to-all, the last
 * chunk takes all of them. The last chunk is planned separately even without a remainder, so that
 * the number of stages does not depend on the vector size. */
static bool plan_dimension_order(struct stage_planner *planner)
{
    const ds_collective *parent = &planner->schedule->collective;
    uint32_t chunk_count = planner->levels->chunks;
    uint64_t remainder =
        get_part_size(parent->elements, planner->levels->ways, planner->order_index) % chunk_count;
    uint32_t long_chunk_count = parent->counts || remainder == 0 ? 1 : (uint32_t)remainder;

    if (chunk_count == 1) {
        return plan_chunks(planner, 0, 1);
    }
    return plan_chunks(planner, 0, chunk_count - long_chunk_count) &&
           plan_chunks(planner, chunk_count - long_chunk_count, long_chunk_count);
}

static bool has_valid_extents(const ds_levels *levels, uint32_t member_count)
{
    uint64_t product = 1;

    if (levels->count > DS_MAX_DIMENSIONS) {
        return false;
    }
    for (uint32_t level = 0; level < levels->count; level++) {
        product *= levels->extent[level];
        if (levels->extent[level] < 2 || product > member_count) {
            return false;
        }
    }
    return product == member_count;
}

static bool is_permutation(const uint32_t *members, uint32_t member_count)
{
    bool *is_listed = g_new0(bool, member_count);
    uint32_t i = 0;

    for (; i < member_count && members[i] < member_count && !is_listed[members[i]]; i++) {
        is_listed[members[i]] = true;
    }
    g_free(is_listed);
    return i == member_count;
}

bool ds_levels_check(const ds_levels *levels, uint32_t member_count, ds_error *error)
{
    if (!has_valid_extents(levels, member_count) ||
        !is_permutation(levels->members, member_count)) {
        return ds_error_set(
            error, DS_BAD_INPUT,
            "the levels must hold each of the %u ranks once, in groups of 2 or more", member_count);
    }
    if (levels->ways < 1 || levels->ways > levels->count || levels->chunks < 1 ||
        levels->chunks > DS_MAX_CHUNKS) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "%u ways of %u chunks; expected 1 to %u ways, of 1 to %d chunks",
                            levels->ways, levels->chunks, levels->count, DS_MAX_CHUNKS);
    }
    return true;
}

bool ds_plan_stages(ds_schedule *schedule, const ds_levels *levels, ds_stage_planner *plan,
                    void *user_data)
{
    const ds_collective *parent = &schedule->collective;

    if (!ds_levels_check(levels, parent->members, ds_error_of(schedule->ctx))) {
        return false;
    }
    ds_stages *stages = DS_NEW(schedule->ctx, ds_stages, 1);
    uint32_t *members = DS_NEW(schedule->ctx, uint32_t, parent->members);
    struct stage_planner planner = {
        .schedule = schedule, .levels = &stages->levels, .plan = plan, .user_data = user_data};

    stages->levels = *levels;
    stages->levels.members = memcpy(members, levels->members, parent->members * sizeof *members);
    stages->turns = parent->op == DS_ALLREDUCE ? 2 * levels->count - 1 : levels->count;
    schedule->stages = stages;
    while (ds_op_has_root(parent->op) && members[planner.root_position] != parent->root) {
        planner.root_position++;
    }
    for (; planner.order_index < levels->ways; planner.order_index++) {
        if (!plan_dimension_order(&planner)) {
            return false;
        }
    }
    return true;
}
