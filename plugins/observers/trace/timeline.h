/* The activities of a run as slices on tracks (Perfetto's terms), in bounded memory. At the limit,
 * the slices of a track that start in the same time window are merged, and the window length
 * doubles as needed, so the timeline still covers the entire run. */
#ifndef TRACE_TIMELINE_H
#define TRACE_TIMELINE_H

#include <desim/observer.h>

constexpr int ACTIVITY_KIND_COUNT = 5;
static_assert(DS_ACTIVITY_MEMORY == 1 << (ACTIVITY_KIND_COUNT - 1));

struct slice {
    ds_time start, end;
    ds_time busy_time; /* the sum of the durations of its activities */
    uint64_t bytes, activity_count;
    const char *name;
    uint32_t peer; /* the receiver of its transfers; DS_NONE if there is none or several */
};

struct track {
    ds_activity_kind kind;
    uint32_t resource; /* the link, rank or memory: ds_activity.where */
    uint32_t stream;   /* of tasks; otherwise 0 */
    DS_ARRAY(struct slice) slices;
    bool is_unsorted;
    struct track *next_stream; /* of the same kind and resource */
};

/* Zeroed, it is empty. */
struct timeline {
    DS_ARRAY(struct track *) tracks;
    DS_ARRAY(struct track *) tracks_by_resource[ACTIVITY_KIND_COUNT];
    uint64_t slice_count;
    ds_time resolution; /* the window length; 0 until the first merge */
};

/* Returns false if there are too many tracks to stay within `max_slices`. */
bool add_timeline_activity(ds_context *ctx, struct timeline *timeline, const ds_activity *activity,
                           uint32_t max_slices);

/* Sorts the tracks and their slices, and merges the newest slices at the current resolution. */
void finish_timeline(ds_context *ctx, struct timeline *timeline);

#endif
