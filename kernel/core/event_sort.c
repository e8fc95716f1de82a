/* Sorts events by time and order: an MSD radix sort on the bits that differ, down to buckets that
 * an insertion sort finishes. It is stable, so input that is nearly sorted costs little. */
#include "event_queue.h"

#include <string.h>

enum { MAX_INSERTION_SORT_COUNT = 12, INNER_BITS = 11 };

/* `destination` and `source` may be the same. */
static void insertion_sort(ds_event *destination, const ds_event *source, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ds_event event = source[i];
        size_t index = i;

        for (; index > 0 && is_event_before(&event, &destination[index - 1]); index--) {
            destination[index] = destination[index - 1];
        }
        destination[index] = event;
    }
}

bool are_events_sorted(const ds_event *events, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        if (is_event_before(&events[i], &events[i - 1])) {
            return false;
        }
    }
    return true;
}

static unsigned get_bit_length(uint64_t number)
{
    return 64 - (unsigned)__builtin_clzll(number | 1);
}

static void sort_bucket(ds_event *destination, ds_event *source, size_t count)
{
    uint32_t ends[1 << INNER_BITS];

    sort_events(destination, source, count, (struct radix_counts){ends, INNER_BITS});
}

/* Sorts by time or by order. Returns false, and does nothing, if all events have the same key. */
[[gnu::always_inline]] static inline bool sort_by_key(ds_event *destination, ds_event *source,
                                                      size_t count, struct radix_counts counts,
                                                      bool is_key_time)
{
    uint32_t *ends = counts.ends;
    uint64_t min_key = UINT64_MAX;
    uint64_t max_key = 0;

#define KEY(i) (is_key_time ? source[i].time : source[i].order)
    for (size_t i = 0; i < count; i++) {
        min_key = ds_min(min_key, KEY(i));
        max_key = ds_max(max_key, KEY(i));
    }
    if (min_key == max_key) {
        return false;
    }
    unsigned bits = (unsigned)ds_min(get_bit_length(count) + 1, counts.bits);
    unsigned shift = (unsigned)ds_max(get_bit_length(max_key - min_key), bits) - bits;
    size_t bucket_count = ((max_key - min_key) >> shift) + 1;
    uint32_t start = 0;
    uint32_t max_bucket_size = 0;

    memset(ends, 0, bucket_count * sizeof *ends);
    for (size_t i = 0; i < count; i++) {
        ends[(KEY(i) - min_key) >> shift]++;
    }
    for (size_t bucket = 0; bucket < bucket_count; bucket++) {
        uint32_t size = ends[bucket];

        max_bucket_size = size > max_bucket_size ? size : max_bucket_size;
        ends[bucket] = start;
        start += size;
    }
    for (size_t i = 0; i < count; i++) {
        destination[ends[(KEY(i) - min_key) >> shift]++] = source[i];
    }
#undef KEY

    start = 0;
    for (size_t bucket = 0; max_bucket_size > MAX_INSERTION_SORT_COUNT && bucket < bucket_count;
         start = ends[bucket++]) {
        size_t size = ends[bucket] - start;

        if (size > MAX_INSERTION_SORT_COUNT && !are_events_sorted(destination + start, size)) {
            memcpy(source, destination + start, size * sizeof *destination);
            sort_bucket(destination + start, source, size);
        }
    }
    insertion_sort(destination, destination, count);
    return true;
}

void sort_events(ds_event *destination, ds_event *source, size_t count, struct radix_counts counts)
{
    if (count <= MAX_INSERTION_SORT_COUNT) {
        insertion_sort(destination, source, count);
    } else if (!sort_by_key(destination, source, count, counts, true)) {
        sort_by_key(destination, source, count, counts, false);
    }
}
