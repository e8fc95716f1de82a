/* The statistics and the observers that all memory models have. */
#ifndef MEMORY_COMMON_STATISTICS_H
#define MEMORY_COMMON_STATISTICS_H

#include "plugins/common/activity_aggregator.h"

struct memory_stats {
    ds_observers observers;
    bool is_observed;
    activity_aggregator aggregator;
    double read_latency_sum_ps;
    uint64_t reads, writes, read_bytes, written_bytes;
    double bandwidth_Bps, read_latency_ps, use_fraction;
};

extern const ds_field memory_stats_fields[];

void init_memory_stats(ds_context *ctx, struct memory_stats *stats);

/* Computes the bandwidth, the utilization and the mean read latency from the counters. */
void finish_memory_stats(ds_context *ctx, struct memory_stats *stats, ds_rate peak_bandwidth);

#endif
