/* Declares and computes the statistics that all memory models report. */
#include "statistics.h"
#include <math.h>

const ds_field memory_stats_fields[] = {
    DS_NEEDS_OBSERVERS(struct memory_stats, observers),
    DS_STAT(struct memory_stats, bandwidth_Bps, "Completed bytes divided by the simulated time"),
    DS_STAT(struct memory_stats, use_fraction, "Data bus utilization, excluding queued writes",
            .combine = DS_MEAN),
    DS_STAT(struct memory_stats, read_latency_ps,
            "Mean time from admitting a read to its last data", .combine = DS_MEAN,
            .weight = "reads"),
    DS_STAT(struct memory_stats, reads, "Completed reads"),
    DS_STAT(struct memory_stats, writes, "Completed writes"),
    DS_STAT(struct memory_stats, read_bytes, "Bytes of the completed reads"),
    DS_STAT(struct memory_stats, written_bytes, "Bytes of the completed writes"),
    DS_END,
};

void init_memory_stats(ds_context *ctx, struct memory_stats *stats)
{
    stats->is_observed = ds_observers_want(&stats->observers) & DS_ACTIVITY_MEMORY;
    stats->aggregator.sum = (ds_activity){.kind = DS_ACTIVITY_MEMORY, .where = ds_index(ctx)};
}

void finish_memory_stats(ds_context *ctx, struct memory_stats *stats, ds_rate peak_bandwidth)
{
    double seconds = (double)ds_now(ctx) / DS_SECOND;
    double bytes = (double)(stats->read_bytes + stats->written_bytes);

    stats->bandwidth_Bps = seconds > 0 ? bytes / seconds : 0;
    stats->use_fraction = stats->bandwidth_Bps / peak_bandwidth;
    stats->read_latency_ps = stats->reads ? stats->read_latency_sum_ps / (double)stats->reads : NAN;
}
