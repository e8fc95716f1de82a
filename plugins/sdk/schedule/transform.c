/* Derived forms of a finished schedule: its unrolled copy, its transfer count and its queues. */
#include "pieces.h"

#include <desim/stages.h>
#include <glib.h>
#include <string.h>

#define APPEND_ARRAY(ctx, to, from)                      \
    for (size_t item = 0; item < (from).count; item++) { \
        *DS_PUSH(ctx, &(to)) = (from).items[item];       \
    }

/* Appends the steps of one copy of `block` to `unrolled`. */
static void append_block_copy(ds_schedule *unrolled, const ds_schedule *schedule,
                              const ds_block *block, uint32_t copy)
{
    ds_val offset = (ds_val)unrolled->steps.count - block->first;

    for (ds_val value = block->first; value < block->end; value++) {
        ds_step step = schedule->steps.items[value];

        if (block->rotates) {
            ds_rotation rotation = ds_rotation_of(schedule, block);

            step.member = ds_rotate_member(&rotation, step.member, copy);
            step.piece = ds_rotate_piece(&rotation, step.piece, copy);
        }
        step.a += step.a == DS_NONE ? 0 : offset;
        step.b += step.b == DS_NONE ? 0 : offset;
        *DS_PUSH(schedule->ctx, &unrolled->steps) = step;
    }
}

/* Returns the id in `unrolled` of one copy of `value`, which belongs to `block` of `schedule`. */
static ds_val get_unrolled_value(const ds_schedule *unrolled, const ds_schedule *schedule,
                                 const ds_block *block, ds_val value, uint32_t copy)
{
    ds_val first = unrolled->blocks.items[block - schedule->blocks.items].first;

    return first + copy * (block->end - block->first) + (value - block->first);
}

ds_schedule *ds_schedule_unrotate(const ds_schedule *schedule)
{
    ds_context *ctx = schedule->ctx;
    ds_schedule *unrolled = ds_schedule_new(ctx, &schedule->collective);

    unrolled->barrier = schedule->barrier;
    unrolled->remark = schedule->remark;
    unrolled->parts = schedule->parts;
    unrolled->misuse = schedule->misuse;
    unrolled->spell_label = schedule->spell_label;
    unrolled->source = schedule->source;
    APPEND_ARRAY(ctx, unrolled->pieces, schedule->pieces);
    APPEND_ARRAY(ctx, unrolled->paths, schedule->paths);
    APPEND_ARRAY(ctx, unrolled->excluded, schedule->excluded);
    for (size_t i = 0; i < schedule->blocks.count; i++) {
        const ds_block *block = &schedule->blocks.items[i];

        ds_block_begin(unrolled,
                       (ds_block){.rounds = block->rounds, .pad_bytes = block->pad_bytes});
        for (uint32_t copy = 0; copy < ds_block_copies(schedule, block); copy++) {
            append_block_copy(unrolled, schedule, block, copy);
        }
        unrolled->blocks.items[i].end = (ds_val)unrolled->steps.count;
    }
    for (size_t i = 0; i < schedule->kept.count; i++) {
        ds_val output = schedule->kept.items[i];
        const ds_block *block = find_block(schedule, output);

        for (uint32_t copy = 0; copy < ds_block_copies(schedule, block); copy++) {
            *DS_PUSH(ctx, &unrolled->kept) =
                get_unrolled_value(unrolled, schedule, block, output, copy);
        }
    }
    for (size_t i = 0; i < schedule->orders.count; i++) {
        ds_order dependency = schedule->orders.items[i];
        const ds_block *block = find_block(schedule, dependency.later);

        for (uint32_t copy = 0; copy < ds_block_copies(schedule, block); copy++) {
            *DS_PUSH(ctx, &unrolled->orders) =
                (ds_order){get_unrolled_value(unrolled, schedule, block, dependency.earlier, copy),
                           get_unrolled_value(unrolled, schedule, block, dependency.later, copy)};
        }
    }
    return unrolled;
}

uint64_t ds_schedule_transfers(const ds_schedule *schedule)
{
    uint64_t total = 0;

    for (size_t i = 0; schedule->stages && i < schedule->stages->list.count; i++) {
        const ds_stage *stage = &schedule->stages->list.items[i];

        total += ds_schedule_transfers(stage->part) * stage->chunks;
    }
    for (size_t i = 0; i < schedule->blocks.count; i++) {
        const ds_block *block = &schedule->blocks.items[i];
        uint64_t repeat_count = (uint64_t)block->rounds * ds_block_copies(schedule, block);

        for (ds_val value = block->first; value < block->end; value++) {
            if (schedule->steps.items[value].kind == DS_STEP_TRANSFER) {
                total += repeat_count;
            }
        }
    }
    return total;
}

static uint32_t get_sort_key(const ds_queued *entry, size_t key_offset)
{
    uint32_t key = 0;

    memcpy(&key, (const char *)entry + key_offset, sizeof key);
    return key;
}

/* A stable LSD radix sort by the uint32_t at `key_offset`. It may swap queues->items with
 * `*scratch`, an array of the same length. */
static void sort_queue_entries(ds_queues *queues, ds_queued **scratch, size_t key_offset)
{
    enum { DIGIT_BITS = 11, BUCKET_COUNT = 1 << DIGIT_BITS };
    uint32_t used_bits = 0;

    for (size_t i = 0; i < queues->count; i++) {
        used_bits |= get_sort_key(&queues->items[i], key_offset);
    }
    for (unsigned shift = 0; shift < 32 && used_bits >> shift; shift += DIGIT_BITS) {
        uint32_t starts[BUCKET_COUNT + 1] = {};
        ds_queued *source = queues->items;
        ds_queued *sorted = *scratch;

        for (size_t i = 0; i < queues->count; i++) {
            starts[(get_sort_key(&source[i], key_offset) >> shift) % BUCKET_COUNT + 1]++;
        }
        for (size_t bucket = 0; bucket < BUCKET_COUNT; bucket++) {
            starts[bucket + 1] += starts[bucket];
        }
        for (size_t i = 0; i < queues->count; i++) {
            uint32_t bucket = (get_sort_key(&source[i], key_offset) >> shift) % BUCKET_COUNT;

            sorted[starts[bucket]++] = source[i];
        }
        queues->items = sorted;
        *scratch = source;
    }
}

/* `pair_indices` numbers the (sender, receiver) pairs in order of their first use. */
static uint32_t get_queue_id(const ds_schedule *schedule, const ds_step *transfer,
                             GHashTable *pair_indices)
{
    const ds_network_model *network = schedule->collective.network;
    uint32_t link_count = network ? (uint32_t)network->fabric.links.count : 0;

    if (transfer->hops && network) {
        return schedule->paths.items[transfer->path];
    }
    size_t sender = schedule->steps.items[transfer->a].member;
    // NOLINTBEGIN(performance-no-int-to-ptr): GLib stores integers in pointers
    void *pair = GSIZE_TO_POINTER(sender * schedule->collective.members + transfer->member);

    if (!g_hash_table_contains(pair_indices, pair)) {
        g_hash_table_insert(pair_indices, pair, GUINT_TO_POINTER(g_hash_table_size(pair_indices)));
    }
    // NOLINTEND(performance-no-int-to-ptr)
    return link_count + GPOINTER_TO_UINT(g_hash_table_lookup(pair_indices, pair));
}

ds_queues ds_schedule_queues(const ds_schedule *schedule)
{
    g_autoptr(GHashTable) pair_indices = g_hash_table_new(nullptr, nullptr);
    ds_queues queues = {};

    for (uint32_t i = 0; i < schedule->blocks.count; i++) {
        const ds_block *block = &schedule->blocks.items[i];

        for (ds_val value = block->first; value < block->end; value++) {
            const ds_step *step = &schedule->steps.items[value];

            if (step->place != DS_NONE) {
                *DS_PUSH(schedule->ctx, &queues) = (ds_queued){
                    get_queue_id(schedule, step, pair_indices), step->phase, i, step->place, value};
            }
        }
    }
    ds_queued *scratch = ds_resize(schedule->ctx, nullptr, queues.count, sizeof *scratch);

    sort_queue_entries(&queues, &scratch, offsetof(ds_queued, place));
    sort_queue_entries(&queues, &scratch, offsetof(ds_queued, block));
    sort_queue_entries(&queues, &scratch, offsetof(ds_queued, phase));
    sort_queue_entries(&queues, &scratch, offsetof(ds_queued, queue));
    ds_free(schedule->ctx, scratch);
    queues.capacity = queues.count;
    return queues;
}
