/* A quantity, such as energy, summed over consecutive time windows of equal length. Window i covers
 * [i * interval, (i + 1) * interval). */
#ifndef COMMON_TIME_WINDOWS_H
#define COMMON_TIME_WINDOWS_H

#include <assert.h>
#include <desim/plugin.h>

constexpr int MAX_WINDOW_COUNT = 100000;

typedef DS_ARRAY(double) time_windows;

/* Appends zeroed windows until there are `window_count`. Past MAX_WINDOW_COUNT, it rejects the
 * component's `interval` parameter and returns false. */
static inline bool extend_time_windows(ds_context *ctx, time_windows *windows, ds_time interval,
                                       uint64_t window_count)
{
    if (window_count > MAX_WINDOW_COUNT) {
        return ds_refuse(ctx, "interval", "the run is longer than %d windows of %s; lengthen them",
                         MAX_WINDOW_COUNT, ds_show_time(interval).text);
    }
    while (windows->count < window_count) {
        *DS_PUSH(ctx, windows) = 0;
    }
    return true;
}

/* Distributes `amount` uniformly over the time [start, end). */
static inline void add_to_time_windows(ds_context *ctx, time_windows *windows, ds_time interval,
                                       ds_time start, ds_time end, double amount)
{
    assert(start < end);
    uint64_t last_index = (end - 1) / interval;
    double amount_per_ps = amount / (double)(end - start);

    if (!extend_time_windows(ctx, windows, interval, last_index + 1)) {
        return;
    }
    for (uint64_t i = start / interval; i <= last_index; i++) {
        ds_time overlap = ds_min(end, (i + 1) * interval) - ds_max(start, i * interval);

        windows->items[i] += amount_per_ps * (double)overlap;
    }
}

#endif
