/* A timing wheel for flits, credits and source timers, and the only connection between regions.
 *
 * Each region writes to its own wheel, which has one slot per future cycle, and in each slot one
 * bucket per (receiving region, entry kind). A region reads its buckets of the current slot in the
 * wheels that are connected to it. An entry's delay is at least one cycle, so no locks are needed.
 * An entry whose delay is at least slot_count goes to an overflow list, which is moved into the
 * wheel at most once every MAX_SLOT_COUNT / 2 cycles. */
#ifndef FLIT_TIMING_WHEEL_H
#define FLIT_TIMING_WHEEL_H

#include "thread_pool.h"

#include <desim/flits.h>

enum {
    MAX_REGION_COUNT = 16,
    MAX_SLOT_COUNT = 1024,
    SOURCE_TIMER = DS_FLIT_CREDIT + 1, /* an entry kind, after those of ds_flit_kind */
    ENTRY_KIND_BITS = 2,
};

struct overflow_entry {
    uint64_t cycle;
    uint32_t bucket; /* within a slot */
    ds_flit flit;
};

struct timing_wheel {
    ds_timing_wheel slots; /* routers append to these through flits.h */
    uint64_t cycle;
    uint32_t slot_count; /* a power of two; MAX_SLOT_COUNT if any delay can reach it */
    uint32_t region_index;
    bool owns_buckets;
    DS_ARRAY(struct overflow_entry) overflow; /* allocated with GLib, since workers grow it */
    uint64_t first_overflow_cycle;            /* DS_NEVER if the list is empty */
    /* Copies of the senders' `slots`, whose originals other threads write in every cycle. */
    uint32_t sender_count;
    ds_timing_wheel senders[MAX_REGION_COUNT];
};

typedef void wheel_entry_handler(void *state, ds_flit_kind kind, const ds_flit *entries,
                                 size_t count);

static inline uint32_t get_bucket_index(uint32_t receiver_region, uint32_t kind)
{
    return receiver_region << ENTRY_KIND_BITS | kind;
}

/* Initializes a zeroed wheel. Unless `shared_wheel` is nullptr, it uses that wheel's buckets, and
 * both must be used on one thread. */
void init_timing_wheel(ds_context *ctx, struct timing_wheel *wheel, uint32_t region_index,
                       uint32_t region_count, uint32_t slot_count,
                       const struct timing_wheel *shared_wheel);
void destroy_timing_wheel(struct timing_wheel *wheel);

/* Makes `receiver` read the entries that `sender` schedules for it. Repeating it has no effect. */
void connect_timing_wheels(struct timing_wheel *receiver, const struct timing_wheel *sender);

/* `cycle` is later than wheel->cycle, and `bucket` is from get_bucket_index(). */
void schedule_wheel_entry(struct timing_wheel *wheel, uint64_t cycle, uint32_t bucket,
                          ds_flit flit);

/* Begins `cycle`, and passes the region's entries of that cycle to `handler`. */
void advance_timing_wheel(struct timing_wheel *wheel, uint64_t cycle, wheel_entry_handler *handler,
                          void *state);

/* Returns the first cycle from `first_cycle` on to which all wheels must advance because of this
 * wheel's entries, or DS_NEVER. */
uint64_t find_next_wheel_cycle(const struct timing_wheel *wheel, uint64_t first_cycle);

#endif
