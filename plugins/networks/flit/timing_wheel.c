/* Schedules, cascades and delivers the entries of a timing wheel. */
#include "timing_wheel.h"

#include <assert.h>
#include <glib.h>
#include <string.h>

/* At the start of epoch e, the overflow entries of epoch e + 1 fit into the wheel. */
enum { EPOCH_CYCLES = MAX_SLOT_COUNT / 2 };

static_assert(SOURCE_TIMER < 1 << ENTRY_KIND_BITS);

static void grow_bucket(ds_wheel_bucket *bucket)
{
    size_t count = bucket->first ? (size_t)(bucket->end - bucket->first) : 0;
    size_t capacity = 2 * count + 8;

    bucket->first = g_renew(ds_flit, bucket->first, capacity);
    bucket->next = bucket->first + count;
    bucket->end = bucket->first + capacity;
}

void init_timing_wheel(ds_context *ctx, struct timing_wheel *wheel, uint32_t region_index,
                       uint32_t region_count, uint32_t slot_count,
                       const struct timing_wheel *shared_wheel)
{
    size_t slot_bits = g_bit_storage(region_count - 1) + ENTRY_KIND_BITS;
    size_t bucket_count = (size_t)slot_count << slot_bits;
    size_t padded_count = bucket_count + CACHE_LINE_SIZE + CACHE_LINE_SIZE;

    assert(region_index < region_count && region_count <= MAX_REGION_COUNT);
    assert((slot_count & (slot_count - 1)) == 0 && slot_count <= MAX_SLOT_COUNT);
    wheel->slot_count = slot_count;
    wheel->region_index = region_index;
    wheel->first_overflow_cycle = DS_NEVER;
    if (shared_wheel) {
        wheel->slots = shared_wheel->slots;
    } else {
        wheel->slots = (ds_timing_wheel){
            .buckets = align_to_cache_line(DS_NEW(ctx, ds_wheel_bucket, padded_count)),
            .is_occupied = align_to_cache_line(DS_NEW(ctx, uint8_t, padded_count)),
            .index_mask = bucket_count - 1,
            .slot_bits = slot_bits,
            .grow_bucket = grow_bucket,
        };
        wheel->owns_buckets = true;
    }
    connect_timing_wheels(wheel, wheel);
}

void destroy_timing_wheel(struct timing_wheel *wheel)
{
    for (size_t i = 0; wheel->owns_buckets && i <= wheel->slots.index_mask; i++) {
        g_free(wheel->slots.buckets[i].first);
    }
    g_free(wheel->overflow.items);
}

void connect_timing_wheels(struct timing_wheel *receiver, const struct timing_wheel *sender)
{
    for (uint32_t i = 0; i < receiver->sender_count; i++) {
        if (receiver->senders[i].buckets == sender->slots.buckets) {
            return;
        }
    }
    receiver->senders[receiver->sender_count++] = sender->slots;
}

void schedule_wheel_entry(struct timing_wheel *wheel, uint64_t cycle, uint32_t bucket, ds_flit flit)
{
    uint64_t delay = cycle - wheel->cycle;

    assert(cycle > wheel->cycle);
    if (delay < wheel->slot_count) {
        *ds_append_wheel_entry(&wheel->slots, (delay << wheel->slots.slot_bits) + bucket) = flit;
        return;
    }
    assert(wheel->slot_count == MAX_SLOT_COUNT);
    if (wheel->overflow.count == wheel->overflow.capacity) {
        wheel->overflow.capacity = 2 * wheel->overflow.capacity + 64;
        wheel->overflow.items =
            g_renew(struct overflow_entry, wheel->overflow.items, wheel->overflow.capacity);
    }
    wheel->overflow.items[wheel->overflow.count++] = (struct overflow_entry){cycle, bucket, flit};
    wheel->first_overflow_cycle = ds_min(wheel->first_overflow_cycle, cycle);
}

/* Moves the overflow entries of the next epoch into the wheel. */
[[gnu::noinline]] static void cascade_overflow(struct timing_wheel *wheel)
{
    uint64_t horizon = (wheel->cycle / EPOCH_CYCLES + 2) * EPOCH_CYCLES;
    size_t remaining_count = 0;

    wheel->first_overflow_cycle = DS_NEVER;
    for (size_t i = 0; i < wheel->overflow.count; i++) {
        struct overflow_entry entry = wheel->overflow.items[i];

        if (entry.cycle < horizon) {
            schedule_wheel_entry(wheel, entry.cycle, entry.bucket, entry.flit);
        } else {
            wheel->overflow.items[remaining_count++] = entry;
            wheel->first_overflow_cycle = ds_min(wheel->first_overflow_cycle, entry.cycle);
        }
    }
    wheel->overflow.count = remaining_count;
}

void advance_timing_wheel(struct timing_wheel *wheel, uint64_t cycle, wheel_entry_handler *handler,
                          void *state)
{
    assert(cycle >= wheel->cycle);
    wheel->cycle = cycle;
    wheel->slots.current_index = (cycle << wheel->slots.slot_bits) & wheel->slots.index_mask;
    if (wheel->first_overflow_cycle / EPOCH_CYCLES <= cycle / EPOCH_CYCLES + 1) {
        cascade_overflow(wheel);
    }
    size_t first_index = wheel->slots.current_index + get_bucket_index(wheel->region_index, 0);

    for (uint32_t i = 0; i < wheel->sender_count; i++) {
        uint8_t *is_occupied = &wheel->senders[i].is_occupied[first_index];
        ds_wheel_bucket *buckets = &wheel->senders[i].buckets[first_index];

        for (uint32_t kind = 0; kind < 1 << ENTRY_KIND_BITS; kind++) {
            if (is_occupied[kind]) {
                ds_wheel_bucket *bucket = &buckets[kind];

                is_occupied[kind] = 0;
                handler(state, (ds_flit_kind)kind, bucket->first,
                        (size_t)(bucket->next - bucket->first));
                bucket->next = bucket->first;
            }
        }
    }
}

uint64_t find_next_wheel_cycle(const struct timing_wheel *wheel, uint64_t first_cycle)
{
    const ds_timing_wheel *slots = &wheel->slots;
    size_t start = (first_cycle << slots->slot_bits) & slots->index_mask;
    const uint8_t *occupied = memchr(slots->is_occupied + start, 1, slots->index_mask + 1 - start);
    uint64_t cascade_cycle = DS_NEVER;

    if (wheel->overflow.count > 0) {
        cascade_cycle = (wheel->first_overflow_cycle / EPOCH_CYCLES - 1) * EPOCH_CYCLES;
    }
    if (!occupied) {
        occupied = memchr(slots->is_occupied, 1, start);
    }
    if (!occupied) {
        return cascade_cycle;
    }
    size_t distance = ((size_t)(occupied - slots->is_occupied) - start) & slots->index_mask;

    return ds_min(cascade_cycle, first_cycle + (distance >> slots->slot_bits));
}
