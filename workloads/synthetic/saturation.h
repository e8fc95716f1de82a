/* Saturation detection. It samples a time series from the start of the measurement window, and
 * extends the traffic past the window while the verdict is undecided.
 *
 * The series is the worst delay: the age of the oldest packet in the network plus the longest wait
 * in a source queue. It is stationary below saturation. One overloaded source, link or port makes
 * it grow linearly, however small that resource's fraction of the traffic is. Near the limit it is
 * a random walk for a long time, and the verdict is undecided until the series is long enough. */
#ifndef SYNTHETIC_SATURATION_H
#define SYNTHETIC_SATURATION_H

#include "senders.h"

enum { MAX_SAMPLE_COUNT = 64 };
enum verdict { UNDECIDED, STABLE, SATURATED };

struct delay_sample {
    double delay_cycles;
    double backlog; /* packets that have been created and have not arrived */
};

struct saturation_detector {
    struct senders *senders;
    enum verdict verdict;
    bool has_reached_limit;       /* the verdict was forced, and is uncertain */
    ds_time next_sample_time;     /* DS_NEVER outside the series */
    uint64_t start_cycle;         /* of the series */
    uint64_t extension_end_cycle; /* traffic runs at least until then; 0 once it is decided */
    uint64_t interval_cycles, next_sample_cycle;
    double max_source_wait_cycles;
    /* Equally spaced. When the array is full, every second sample is discarded. */
    struct delay_sample samples[MAX_SAMPLE_COUNT];
    uint32_t sample_count;
};

void start_delay_series(struct saturation_detector *detector, uint64_t cycle,
                        uint64_t window_end_cycle);
void record_delay_samples(struct saturation_detector *detector, ds_time now);

/* Call this before each change of a packet or a sender. Sampling then needs no events. */
static inline void update_delay_series(struct saturation_detector *detector, ds_time now)
{
    if (now >= detector->next_sample_time) {
        record_delay_samples(detector, now);
    }
}

void set_verdict(struct saturation_detector *detector, enum verdict verdict);

/* Sets the verdict if the series decides it, or if `is_final`. */
void evaluate_verdict(struct saturation_detector *detector, uint64_t cycle, bool is_final);

/* Sets the verdict, or extends the traffic until a VERDICT_TIMER event whose data is its cycle. */
void decide_or_extend_traffic(ds_context *ctx, struct saturation_detector *detector,
                              uint64_t cycle);

#endif
