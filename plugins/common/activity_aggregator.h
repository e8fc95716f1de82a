/* Sums activities that are too short and too many to publish individually. It publishes one
 * activity for all those that start within a microsecond of the first. */
#ifndef COMMON_ACTIVITY_AGGREGATOR_H
#define COMMON_ACTIVITY_AGGREGATOR_H

#include <desim/observer.h>

/* To initialize it, set `kind`, `where` and `name` in `sum`, and leave the rest zero. */
typedef struct activity_aggregator {
    ds_activity sum;
    bool has_activity;
} activity_aggregator;

/* Publishes the pending sum, if any. Call this in the stop hook. */
static inline void flush_aggregated_activity(activity_aggregator *aggregator,
                                             const ds_observers *observers)
{
    ds_activity *sum = &aggregator->sum;

    if (aggregator->has_activity) {
        ds_publish(observers, sum);
        aggregator->has_activity = false;
        sum->bytes = 0;
        sum->macs = sum->energy_J = 0;
    }
}

static inline void aggregate_activity(activity_aggregator *aggregator,
                                      const ds_observers *observers, const ds_activity *activity)
{
    ds_activity *sum = &aggregator->sum;

    if (activity->start >= sum->start + DS_US) {
        flush_aggregated_activity(aggregator, observers);
    }
    if (!aggregator->has_activity) {
        aggregator->has_activity = true;
        sum->start = activity->start;
        sum->end = activity->end;
    }
    sum->end = ds_max(sum->end, activity->end);
    sum->bytes += activity->bytes;
    sum->macs += activity->macs;
    sum->energy_J += activity->energy_J;
}

#endif
