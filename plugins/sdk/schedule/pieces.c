/* The division of the vector into shards and pieces: their numbers, their sizes, and their
 * permutation in the copies of a rotating block. */
#include "pieces.h"

#include <math.h>

uint64_t count_shards(const ds_schedule *schedule)
{
    const ds_collective *collective = &schedule->collective;

    if (collective->op == DS_ALLTOALL) {
        return (uint64_t)collective->members * collective->members;
    }
    return schedule->parts || ds_op_has_shards(collective->op) ? collective->members : 1;
}

uint32_t ds_piece_count(const ds_schedule *schedule)
{
    return (uint32_t)(schedule->parts ? count_shards(schedule) * schedule->parts
                                      : schedule->pieces.count);
}

/* Returns the first piece whose shard is at least `shard`. */
static uint32_t find_first_piece(const ds_schedule *schedule, uint64_t shard)
{
    size_t low = 0;
    size_t high = schedule->pieces.count;

    if (schedule->parts) {
        return (uint32_t)(shard * schedule->parts);
    }
    while (low < high) {
        size_t middle = (low + high) / 2;

        if (schedule->pieces.items[middle].shard < shard) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return (uint32_t)low;
}

struct piece_range get_shard_pieces(const ds_schedule *schedule, uint64_t first_shard,
                                    uint64_t end_shard)
{
    return (struct piece_range){find_first_piece(schedule, first_shard),
                                find_first_piece(schedule, end_shard)};
}

uint32_t get_piece_source(const ds_schedule *schedule, uint32_t piece)
{
    const ds_collective *collective = &schedule->collective;

    assert(!ds_op_reduces(collective->op));
    return collective->op == DS_BROADCAST ? collective->root
                                          : ds_piece_shard(schedule, piece) % collective->members;
}

static uint64_t count_shard_elements(const ds_schedule *schedule, uint64_t shard)
{
    const ds_collective *collective = &schedule->collective;

    if (collective->op != DS_ALLTOALL) {
        return get_part_size(collective->elements, count_shards(schedule), shard);
    }
    uint64_t src = shard % collective->members;
    uint64_t dst = shard / collective->members;

    return collective->counts ? collective->counts[src * collective->members + dst]
                              : get_part_size(collective->elements, collective->members, dst);
}

/* Fills starts[1 .. piece_count], given starts[0]. Rounds prefix sums, so no error accumulates. */
static void divide_by_weight(uint64_t *starts, const ds_piece *pieces, uint32_t piece_count,
                             uint64_t element_count)
{
    long double total_weight = 0;
    long double prefix_weight = 0;

    for (uint32_t i = 0; i < piece_count; i++) {
        total_weight += pieces[i].weight;
    }
    for (uint32_t i = 0; i + 1 < piece_count; i++) {
        prefix_weight += pieces[i].weight;
        starts[i + 1] = starts[0] + (uint64_t)roundl(prefix_weight / total_weight * element_count);
    }
    starts[piece_count] = starts[0] + element_count;
}

ds_layout ds_layout_of(const ds_schedule *schedule)
{
    const ds_collective *collective = &schedule->collective;
    ds_layout layout = {.members = collective->members};
    uint32_t stored_piece_count = ds_piece_count(schedule);
    uint64_t shard_stride = 1;

    if (collective->op == DS_ALLTOALL && schedule->parts && !collective->counts) {
        /* All senders have the same piece sizes, so only the shards of sender 0 are stored. */
        layout.parts = schedule->parts;
        stored_piece_count = collective->members * schedule->parts;
        shard_stride = collective->members;
    }
    layout.starts = DS_NEW(schedule->ctx, uint64_t, (size_t)stored_piece_count + 1);
    for (uint32_t piece = 0; piece < stored_piece_count;) {
        uint64_t shard = ds_piece_shard(schedule, piece) * shard_stride;
        uint64_t element_count = count_shard_elements(schedule, shard);

        if (schedule->parts) {
            for (uint32_t i = 0; i < schedule->parts; i++, piece++) {
                layout.starts[piece + 1] =
                    layout.starts[piece] + get_part_size(element_count, schedule->parts, i);
            }
        } else {
            uint32_t end = find_first_piece(schedule, shard + 1);

            divide_by_weight(layout.starts + piece, schedule->pieces.items + piece, end - piece,
                             element_count);
            piece = end;
        }
    }
    return layout;
}

ds_rotation ds_rotation_of(const ds_schedule *schedule, const ds_block *block)
{
    uint32_t member_count = schedule->collective.members;

    /* ds_block_begin() stores the inverse permutation after its copy of the order. */
    return (ds_rotation){block->order, block->order + member_count, member_count, schedule->parts,
                         schedule->collective.op == DS_ALLTOALL};
}

struct piece_range get_rotated_pieces(const ds_schedule *schedule, const ds_block *block,
                                      const ds_step *step, uint32_t member)
{
    assert(block->rotates);
    ds_rotation rotation = ds_rotation_of(schedule, block);
    uint32_t copy = ds_copy_moving(&rotation, step->member, member);
    uint32_t first = ds_rotate_piece(&rotation, step->piece, copy);

    return (struct piece_range){first, first + step->count};
}
