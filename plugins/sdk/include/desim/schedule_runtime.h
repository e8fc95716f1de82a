/* Creation, verification and inspection of schedules, for runtimes, file readers and exporters.
 * An algorithm rarely needs these calls. schedule.h includes this header. */
#ifndef DESIM_SCHEDULE_RUNTIME_H
#define DESIM_SCHEDULE_RUNTIME_H

#include <desim/schedule_types.h>

ds_schedule *ds_schedule_new(ds_context *ctx, const ds_collective *collective);
void ds_schedule_free(ds_schedule *schedule);

/* Checks that every member's outputs hold exactly the required contributions, that every pinned
 * path exists in the fabric, and that there is no dependency cycle. Otherwise sets `error` to
 * DS_FAILED, with a message that names the step. */
bool ds_schedule_verify(const ds_schedule *schedule, ds_error *error);

/* The total number of transfers, over all rounds, copies and stages. */
uint64_t ds_schedule_transfers(const ds_schedule *schedule);

/* The transfer whose message carries an attached value; for any other value, the value itself. */
static inline ds_val ds_carrier(const ds_schedule *schedule, ds_val value)
{
    const ds_step *step = &schedule->steps.items[value];

    return step->kind == DS_STEP_ATTACHED ? step->b : value;
}

/* ---- Rotating (rank-symmetric) blocks ---- */

/* Returns a new, equivalent schedule in which each rotating block is unrolled into one ordinary
 * block that holds all of its copies. */
ds_schedule *ds_schedule_unrotate(const ds_schedule *schedule);

static inline uint32_t ds_block_copies(const ds_schedule *schedule, const ds_block *block)
{
    return block->rotates ? schedule->collective.members : 1;
}

/* Maps the members and pieces of a rotating block to those of its copies. ABI: frozen. */
typedef struct ds_rotation {
    const uint32_t *order, *position; /* ds_block.order, and its inverse permutation */
    uint32_t members, parts;
    bool by_pairs; /* all-to-all: a shard belongs to a pair of members */
} ds_rotation;

ds_rotation ds_rotation_of(const ds_schedule *schedule, const ds_block *block);

static inline uint32_t ds_rotate_member(const ds_rotation *rotation, uint32_t member, uint32_t copy)
{
    uint32_t position = rotation->position[member] + copy;

    return rotation->order[position < rotation->members ? position : position - rotation->members];
}

/* The index of the copy that maps member `from` to member `to`. */
static inline uint32_t ds_copy_moving(const ds_rotation *rotation, uint32_t from, uint32_t to)
{
    uint32_t shift = rotation->position[to] - rotation->position[from];

    return shift < rotation->members ? shift : shift + rotation->members;
}

static inline uint32_t ds_rotate_piece(const ds_rotation *rotation, uint32_t piece, uint32_t copy)
{
    uint32_t member_count = rotation->members;
    uint32_t shard = rotation->parts == 1 ? piece : piece / rotation->parts;
    uint32_t index_in_shard = piece - shard * rotation->parts;

    if (rotation->by_pairs) {
        shard = ds_rotate_member(rotation, shard / member_count, copy) * member_count +
                ds_rotate_member(rotation, shard % member_count, copy);
    } else {
        shard = ds_rotate_member(rotation, shard, copy);
    }
    return shard * rotation->parts + index_in_shard;
}

/* ---- Queues ---- */

/* An entry of a queue of ds_queue(). A link's queue has the link's id, and the queues of member
 * pairs have the ids that follow. `place` is the queue position. ABI: frozen. */
typedef struct ds_queued {
    uint32_t queue, phase, block, place;
    ds_val transfer;
} ds_queued;

typedef DS_ARRAY(ds_queued) ds_queues;

/* Every queued transfer, sorted by queue and then in sending order. ds_free() the items. */
ds_queues ds_schedule_queues(const ds_schedule *schedule);

/* ---- The offsets of the pieces in the vector ---- */

/* In an even all-to-all every sender has the same piece sizes, so the table holds only one
 * sender's pieces. ABI: frozen. */
typedef struct ds_layout {
    uint64_t *starts; /* each piece's offset in elements, and then the total; ds_free() it */
    uint32_t parts;   /* pieces per shard in an even all-to-all, otherwise 0 */
    uint32_t members;
} ds_layout;

ds_layout ds_layout_of(const ds_schedule *schedule);

/* The offset of `piece`, in elements. */
static inline uint64_t ds_layout_start(const ds_layout *layout, uint32_t piece)
{
    if (!layout->parts) {
        return layout->starts[piece];
    }
    uint32_t shard = piece / layout->parts;
    uint32_t src = shard % layout->members;
    const uint64_t *starts = layout->starts + (size_t)(shard / layout->members) * layout->parts;

    /* The data of all earlier receivers, that of earlier senders to this receiver, and the earlier
     * pieces of this shard. For the offset after the last piece, only starts[0] exists. */
    return starts[0] * layout->members + (src ? src * (starts[layout->parts] - starts[0]) : 0) +
           starts[piece % layout->parts] - starts[0];
}

static inline uint64_t ds_layout_elements(const ds_layout *layout, uint32_t piece,
                                          uint32_t piece_count)
{
    return ds_layout_start(layout, piece + piece_count) - ds_layout_start(layout, piece);
}

#endif
