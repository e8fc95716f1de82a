/* Hierarchical schedules, which consist of stages instead of steps. The members form a grid with
 * one level per dimension. A stage is a smaller collective in one group: the members whose
 * coordinates differ only at one level. The levels are visited in this order:
 *
 *     reduce-scatter, reduce, all-to-all   innermost to outermost
 *     all-gather, broadcast                outermost to innermost
 *     all-reduce                           reduce-scatter outward, all-reduce at the last level,
 *                                          all-gather inward
 *
 * The outer levels, whose links are the slowest, therefore move the least data. Each stage has a
 * schedule of its own, which is verified separately. Chunks are pipelined: a member starts chunk c
 * of stage i when it has finished chunk c of stage i - 1 and chunk c - 1 of stage i. */
#ifndef DESIM_STAGES_H
#define DESIM_STAGES_H

#include <desim/schedule.h>

enum { DS_MAX_CHUNKS = 1 << 16 };

/* ABI: frozen, because plugins initialize it by position. */
typedef struct ds_levels {
    uint32_t count;
    uint32_t extent[DS_MAX_DIMENSIONS]; /* each level's group size, at least 2; innermost first */
    const uint32_t *members; /* the member at each grid position; level 0 varies fastest */
    /* The number of dimension orders, 1 to `count`. Each carries an equal fraction of the data, and
     * order w is the sequence of levels rotated to start at level w. */
    uint32_t ways;
    uint32_t chunks; /* pipeline chunks per dimension order */
} ds_levels;

/* The collective of one group. ABI: frozen. */
typedef struct ds_stage {
    ds_schedule *part;       /* its schedule */
    const uint32_t *members; /* by member of `part`: the member of the parent schedule */
    uint32_t way, turn;      /* its dimension order, and its stage index in that order */
    /* The chunks that it carries. The last chunks may be longer, and then have separate stages. */
    uint32_t first_chunk, chunks;
} ds_stage;

/* ABI: the SDK allocates it, and it grows at the end. */
typedef struct ds_stages {
    ds_levels levels;
    uint32_t turns; /* the number of stage indices in each dimension order */
    /* Sorted by way, first_chunk, turn and group. The count does not depend on the vector size. */
    DS_ARRAY(ds_stage) list;
} ds_stages;

/* Returns the schedule of `group`, which the parent schedule then owns; or nullptr, with the run's
 * error set. */
typedef ds_schedule *ds_stage_planner(void *user_data, uint32_t level, const ds_collective *group);

bool ds_levels_check(const ds_levels *levels, uint32_t member_count, ds_error *error);

/* Fills an empty schedule with stages, calling `plan` for each. `levels` is copied. */
bool ds_plan_stages(ds_schedule *schedule, const ds_levels *levels, ds_stage_planner *plan,
                    void *user_data);

/* The level at index `depth` of the dimension order `order_index`. */
static inline uint32_t ds_level_after(const ds_levels *levels, uint32_t order_index, uint32_t depth)
{
    uint32_t level = order_index + depth;

    return level < levels->count ? level : level - levels->count;
}

/* The coordinate at `level` of a grid position, which is an index into levels->members. */
uint32_t ds_level_digit(const ds_levels *levels, uint32_t position, uint32_t level);

#endif
