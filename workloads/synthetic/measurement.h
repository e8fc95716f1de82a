/* The phases of a run: warm-up, the measurement window, and drain. Each is a series of sample
 * periods. A packet is measured if it is injected in the window, or later but was created before
 * the window's end. */
#ifndef SYNTHETIC_MEASUREMENT_H
#define SYNTHETIC_MEASUREMENT_H

#include "latency_statistics.h"
#include "saturation.h"

enum phase { WARMING_UP, MEASURING, DRAINING, ENDED };

struct measurement {
    const struct synthetic_config *config;
    const struct senders *senders;
    struct saturation_detector detector;

    enum phase phase;
    uint64_t window_end_cycle, drain_end_cycle;
    uint32_t warmup_period_count, steady_period_count;
    uint32_t batch_index; /* of the window's current or last period */
    /* Measured packets in flight, plus the senders that have one to inject after the window. */
    uint64_t outstanding_count;

    /* The running estimates, which restart every second warm-up period and with the window. */
    uint64_t start_cycle, start_bytes, elapsed_cycles;
    double mean_latency_cycles, accepted_flit_rate;
    struct latency_sum warmup_latency;

    /* Of the measured packets. */
    struct latency_statistics latencies;
    struct latency_sum network_latency_ps;
    uint64_t hop_sum, router_sum;
};

/* Each period ends with a PERIOD_TIMER event whose data is the argument for end_period(). */
void start_measurement(ds_context *ctx, struct measurement *measurement, struct senders *senders);
void end_period(ds_context *ctx, struct measurement *measurement, uint64_t cycle);
void record_arrival(ds_context *ctx, struct measurement *measurement, const struct packet *packet,
                    ds_time now);

#endif
