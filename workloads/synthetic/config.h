/* The synthetic workload's parameters, and the constants that set-up derives from them. */
#ifndef SYNTHETIC_CONFIG_H
#define SYNTHETIC_CONFIG_H

#include "patterns.h"

#include <desim/network.h>
#include <math.h>

enum timer { CREATE_TIMER, ARRIVE_TIMER, PERIOD_TIMER, VERDICT_TIMER };

/* Measurement may end after so many consecutive periods within the stop thresholds. */
enum { STEADY_PERIOD_COUNT = 3 };

struct synthetic_config {
    struct traffic traffic;
    double rate;
    uint32_t packet_flits;
    ds_time warmup, measure, period, drain, latency_limit, verdict_limit;
    double settle_latency, settle_rate, stop_latency, stop_rate;
    ds_network network;

    /* Set by resolve_synthetic_config(). */
    const ds_network_model *model;
    double cycle_ps;
    double injection_probability; /* per rank and cycle */
    double crossing_cycles;       /* the zero-load latency of about the longest path */
    uint64_t flit_bytes, packet_bytes;
    uint64_t period_cycles, warmup_cycles, measure_cycles, drain_cycles, verdict_limit_cycles;
};

extern const ds_field synthetic_config_fields[];

/* Returns false after an input error. */
bool resolve_synthetic_config(ds_context *ctx, struct synthetic_config *config);

static inline ds_time get_cycle_time(const struct synthetic_config *config, uint64_t cycle)
{
    return ds_time_ceil((double)cycle * config->cycle_ps);
}

static inline uint64_t round_to_cycles(const struct synthetic_config *config, ds_time time)
{
    return (uint64_t)llround((double)time / config->cycle_ps);
}

static inline bool has_settle_thresholds(const struct synthetic_config *config)
{
    return config->settle_latency > 0 && config->settle_rate > 0;
}

#endif
