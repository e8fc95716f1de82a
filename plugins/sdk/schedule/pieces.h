/* Helpers on shards, pieces and steps that the files of this directory share. */
#ifndef SCHEDULE_PIECES_H
#define SCHEDULE_PIECES_H

#include "plugins/sdk/internal/arrays.h"

#include <assert.h>
#include <desim/schedule.h>

/* The pieces first .. end - 1. */
struct piece_range {
    uint32_t first, end;
};

static inline struct piece_range get_step_pieces(const ds_step *step)
{
    return (struct piece_range){step->piece, step->piece + step->count};
}

static inline bool has_piece(struct piece_range range, uint32_t piece)
{
    return piece >= range.first && piece < range.end;
}

/* The number of data operands, which are `a` and then `b`. */
static inline unsigned count_operands(const ds_step *step)
{
    if (step->kind == DS_STEP_INPUT) {
        return 0;
    }
    return step->kind == DS_STEP_SUM || step->kind == DS_STEP_JOIN ? 2 : 1;
}

static inline ds_val get_operand(const ds_step *step, unsigned index)
{
    assert(index < count_operands(step));
    return index == 0 ? step->a : step->b;
}

/* The size of part `index` when `total` is divided evenly. The first parts take the remainder. */
static inline uint64_t get_part_size(uint64_t total, uint64_t part_count, uint64_t index)
{
    return total / part_count + (index < total % part_count ? 1 : 0);
}

uint64_t count_shards(const ds_schedule *schedule);

/* The pieces of the shards first_shard .. end_shard - 1. */
struct piece_range get_shard_pieces(const ds_schedule *schedule, uint64_t first_shard,
                                    uint64_t end_shard);

/* The member whose input contains `piece`, in an operation without reduction. */
uint32_t get_piece_source(const ds_schedule *schedule, uint32_t piece);

/* The pieces of `step` in the copy of the rotating `block` that puts the step at `member`. */
struct piece_range get_rotated_pieces(const ds_schedule *schedule, const ds_block *block,
                                      const ds_step *step, uint32_t member);

/* The block that contains the step `value`, by binary search. */
const ds_block *find_block(const ds_schedule *schedule, ds_val value);

#endif
