/* Inlines the schedule of a subgroup into an outer schedule, on the values that its members hold.
 *
 * One contiguous range of the subschedule's pieces may be several ranges of the outer schedule's,
 * so it becomes a bundle: a list of values, which is sent as one message. */
#ifndef MSCCL_INLINE_SCHEDULE_H
#define MSCCL_INLINE_SCHEDULE_H

#include <desim/schedule.h>

struct fragment {
    ds_val value;
    uint32_t end_offset; /* the number of the bundle's pieces up to the end of this value */
};

/* A range of a bundle_store's `fragments`. Zeroed, it is empty. */
struct bundle {
    size_t first_fragment;
    uint32_t fragment_count, piece_count;
};

struct bundle_store {
    ds_schedule *schedule; /* the outer one */
    DS_ARRAY(struct fragment) fragments;
};

/* Only the newest bundle of `store` can grow. A value adjacent to its last one is joined to it. */
void append_to_bundle(struct bundle_store *store, struct bundle *bundle, ds_val value);

/* Whether all pieces are equal and no member is excluded. */
bool can_inline_schedule(const ds_schedule *subschedule);

/* Member i of `subschedule` is members[i] of the outer schedule. Its input is
 * member_data[members[i]], which its result replaces. Each piece of `subschedule` must be an
 * integer number of outer pieces. Paths, lanes and dependencies are copied; queues, barriers and
 * padding are not.
 *
 * The input of an all-to-all is ordered by receiver. Its result interleaves the senders: the first
 * `interleave_count` pieces from every sender, then the next, and so on. */
void inline_schedule(struct bundle_store *store, const ds_schedule *subschedule,
                     const uint32_t *members, struct bundle *member_data,
                     uint32_t interleave_count);

#endif
