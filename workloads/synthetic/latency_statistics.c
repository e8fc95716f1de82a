/* Latency statistics from batch sums and a log-linear histogram. */
#include "latency_statistics.h"

#include <math.h>

/* The histogram has 2^PRECISION_BITS buckets for each power of two. */
enum { PRECISION_BITS = 10 };

static size_t get_bucket_index(uint64_t value)
{
    uint64_t shift =
        (uint64_t)(63 - PRECISION_BITS - __builtin_clzll(value | 1U << PRECISION_BITS));

    return (shift << PRECISION_BITS) + (value >> shift);
}

static double get_bucket_minimum(size_t bucket)
{
    size_t shift = ds_max(bucket >> PRECISION_BITS, 1) - 1;

    return (double)((bucket - (shift << PRECISION_BITS)) << shift);
}

void record_latency(ds_context *ctx, struct latency_statistics *statistics, size_t batch_index,
                    double cycles)
{
    size_t bucket =
        get_bucket_index((uint64_t)(int64_t)(cycles + 0.5)); /* NOLINT(*-incorrect-roundings) */

    while (statistics->histogram.count <= bucket) {
        *DS_PUSH(ctx, &statistics->histogram) = 0;
    }
    while (statistics->batches.count <= batch_index) {
        *DS_PUSH(ctx, &statistics->batches) = (struct latency_sum){};
    }
    statistics->histogram.items[bucket]++;
    add_to_latency_sum(&statistics->batches.items[batch_index], cycles);
    add_to_latency_sum(&statistics->total, cycles);
}

double compute_latency_percentile(const struct latency_statistics *statistics, double fraction)
{
    double cumulative_count = 0;

    for (size_t bucket = 0; bucket < statistics->histogram.count; bucket++) {
        cumulative_count += (double)statistics->histogram.items[bucket];
        if (cumulative_count >= fraction * statistics->total.count) {
            return get_bucket_minimum(bucket);
        }
    }
    return NAN;
}

/* The 97.5% quantile of Student's t-distribution: a table, and then a series within 0.2%. */
static double get_student_t_quantile(size_t degrees_of_freedom)
{
    static const double table[] = {12.706, 4.303, 3.182, 2.776, 2.571};
    double n = (double)degrees_of_freedom;

    if (degrees_of_freedom <= 5) {
        return table[degrees_of_freedom - 1];
    }
    return 1.96 + 2.372 / n + 2.823 / (n * n) + 2.556 / (n * n * n);
}

/* Batches differ in size, so this uses the standard error of a ratio estimator. */
double compute_confidence_half_width(const struct latency_statistics *statistics)
{
    size_t count = statistics->batches.count;
    double mean = statistics->total.sum / statistics->total.count, squared_residuals = 0;

    if (count < 2) {
        return NAN;
    }
    for (size_t i = 0; i < count; i++) {
        const struct latency_sum *batch = &statistics->batches.items[i];
        double residual = batch->sum - mean * batch->count;

        squared_residuals += residual * residual;
    }
    return get_student_t_quantile(count - 1) *
           sqrt(squared_residuals * (double)count / (double)(count - 1)) / statistics->total.count;
}
