/* Stores slices by track, and merges them to stay within a limit. */
#include "timeline.h"

#include <assert.h>
#include <desim/indices.h>
#include <glib.h>
#include <stdlib.h>

static int compare_slices_by_time(const void *left, const void *right)
{
    const struct slice *a = left;
    const struct slice *b = right;

    if (a->start != b->start) {
        return ds_compare(a->start, b->start);
    }
    return a->end != b->end ? ds_compare(a->end, b->end) : ds_compare(a->peer, b->peer);
}

static int compare_tracks_by_resource(const void *left, const void *right)
{
    const struct track *a = *(struct track *const *)left;
    const struct track *b = *(struct track *const *)right;

    if (a->kind != b->kind) {
        return ds_compare(a->kind, b->kind);
    }
    return a->resource != b->resource ? ds_compare(a->resource, b->resource)
                                      : ds_compare(a->stream, b->stream);
}

static void merge_slice(struct slice *merged, const struct slice *slice)
{
    assert(merged->start <= slice->start);
    merged->end = ds_max(merged->end, slice->end);
    merged->busy_time += slice->busy_time;
    merged->bytes += slice->bytes;
    merged->activity_count += slice->activity_count;
    merged->peer = merged->peer == slice->peer ? merged->peer : DS_NONE;
    merged->name = g_strcmp0(merged->name, slice->name) == 0 ? merged->name : "several";
}

static void merge_track(ds_context *ctx, struct track *track, ds_time resolution)
{
    struct slice *slices = track->slices.items;
    size_t merged_count = 0;
    ds_time window_end = 0;

    if (track->is_unsorted) {
        qsort(slices, track->slices.count, sizeof *slices, compare_slices_by_time);
        track->is_unsorted = false;
    }
    for (size_t i = 0; i < track->slices.count; i++) {
        if (slices[i].start < window_end) {
            merge_slice(&slices[merged_count - 1], &slices[i]);
        } else {
            window_end = resolution ? (slices[i].start / resolution + 1) * resolution : 0;
            slices[merged_count++] = slices[i];
        }
    }
    track->slices.count = merged_count;
    /* If tracks are busy one after another, their peak capacities would add up. */
    if (track->slices.capacity > 8 * merged_count) {
        track->slices.capacity = 4 * merged_count;
        track->slices.items = ds_resize(ctx, slices, track->slices.capacity, sizeof *slices);
    }
}

static void merge_all_tracks(ds_context *ctx, struct timeline *timeline)
{
    timeline->slice_count = 0;
    for (size_t i = 0; i < timeline->tracks.count; i++) {
        merge_track(ctx, timeline->tracks.items[i], timeline->resolution);
        timeline->slice_count += timeline->tracks.items[i]->slices.count;
    }
}

/* Lowers the resolution until at most half of `max_slices` remain. */
static void coarsen_timeline(ds_context *ctx, struct timeline *timeline, uint32_t max_slices)
{
    timeline->resolution = ds_max(timeline->resolution, 1 + ds_now(ctx) / max_slices);
    merge_all_tracks(ctx, timeline);
    while (timeline->slice_count > max_slices / 2) {
        timeline->resolution *= 2;
        merge_all_tracks(ctx, timeline);
    }
}

static struct track *find_or_add_track(ds_context *ctx, struct timeline *timeline,
                                       const ds_activity *activity)
{
    uint32_t stream = activity->kind == DS_ACTIVITY_TASK ? activity->peer : 0;
    auto tracks = &timeline->tracks_by_resource[g_bit_nth_lsf(activity->kind, -1)];

    while (tracks->count <= activity->where) {
        *DS_PUSH(ctx, tracks) = nullptr;
    }
    struct track **link = &tracks->items[activity->where];
    while (*link && (*link)->stream != stream) {
        link = &(*link)->next_stream;
    }
    if (!*link) {
        *link = DS_NEW(ctx, struct track, 1);
        **link =
            (struct track){.kind = activity->kind, .resource = activity->where, .stream = stream};
        *DS_PUSH(ctx, &timeline->tracks) = *link;
    }
    return *link;
}

bool add_timeline_activity(ds_context *ctx, struct timeline *timeline, const ds_activity *activity,
                           uint32_t max_slices)
{
    if (timeline->slice_count == max_slices) {
        if (timeline->tracks.count > max_slices / 2) {
            return false;
        }
        coarsen_timeline(ctx, timeline, max_slices);
    }
    struct track *track = find_or_add_track(ctx, timeline, activity);
    struct slice *slice = DS_PUSH(ctx, &track->slices);
    *slice = (struct slice){
        .start = activity->start,
        .end = activity->end,
        .busy_time = activity->end - activity->start,
        .bytes = activity->bytes,
        .activity_count = 1,
        .name = activity->name,
        .peer = activity->kind == DS_ACTIVITY_TRANSFER ? activity->peer : DS_NONE,
    };
    track->is_unsorted |= track->slices.count > 1 && compare_slices_by_time(slice - 1, slice) > 0;
    timeline->slice_count++;
    return true;
}

void finish_timeline(ds_context *ctx, struct timeline *timeline)
{
    merge_all_tracks(ctx, timeline);
    if (timeline->tracks.count) {
        qsort(timeline->tracks.items, timeline->tracks.count, sizeof(struct track *),
              compare_tracks_by_resource);
    }
}
