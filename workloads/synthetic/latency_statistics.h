/* Packet latencies: their mean, percentiles and confidence interval. */
#ifndef SYNTHETIC_LATENCY_STATISTICS_H
#define SYNTHETIC_LATENCY_STATISTICS_H

#include <desim/plugin.h>

struct latency_sum {
    double sum, count;
};

/* Zeroed, it is empty. */
struct latency_statistics {
    struct latency_sum total;
    DS_ARRAY(struct latency_sum) batches;
    DS_ARRAY(uint64_t) histogram;
};

static inline void add_to_latency_sum(struct latency_sum *sum, double latency)
{
    sum->sum += latency;
    sum->count++;
}

void record_latency(ds_context *ctx, struct latency_statistics *statistics, size_t batch_index,
                    double cycles);

/* Exact to a cycle up to 2,048 cycles, and within 0.1% above. NaN without samples. */
double compute_latency_percentile(const struct latency_statistics *statistics, double fraction);

/* For a confidence level of 95%, by the method of batch means. NaN with fewer than two batches. */
double compute_confidence_half_width(const struct latency_statistics *statistics);

#endif
