/* The timing of flits and credits between ports.
 *
 * A flit starts on a link when the link is free, and arrives at the first cycle boundary after its
 * serialization time and the link's latency. Its credit takes the latency plus one cycle.
 *
 * A fixed-latency channel carries a flit in every cycle, so flits.h appends its flits directly to
 * the timing wheel. A channel that is slow, long, observed or scheduled to fail is serialized: each
 * flit is timed separately, and waits, with its credit consumed, until the link is free. */
#ifndef FLIT_CHANNELS_H
#define FLIT_CHANNELS_H

#include "packet_pool.h"
#include "regions.h"
#include "wiring.h"

/* The tolerance for floating-point error when cycles are rounded or compared. */
constexpr double CYCLE_EPSILON = 1e-6;

/* The bytes that a router port moves per cycle; port_width.c chooses them. */
struct port_width {
    uint64_t bytes;
    uint64_t max_payload;             /* of a simulated packet */
    double min_cycles_per_byte;       /* of the fastest link */
    double injection_cycles_per_byte; /* of the parameter `injection`; 0 if it is unset */
    bool has_slow_links;              /* `bytes` take over a cycle on some link, or to inject */
    bool has_narrow_ports;
};

/* Times are in cycles. */
struct flit_channel {
    double cycles_per_byte; /* 0 between a rank and its own router */
    double delay;           /* from a flit's start to its arrival */
    double free_cycle, failure_cycle;
    /* Back-to-back body flits wait behind their head during its extra pipeline stages. A slow link
     * spaces them out so that they would not, and this delay is added to them instead. */
    uint32_t body_delay;
    uint32_t receiver_region;
    /* The busy interval that is not yet published to the observers. */
    double busy_start_cycle;
    uint64_t busy_bytes;
};

struct credit_channel {
    uint64_t delay;
    uint32_t receiver_region;
};

struct channels {
    /* Set before init_channels(). */
    ds_network_model *model;
    struct wiring *wiring;
    struct packet_pool *packets;
    struct port_width width;
    double cycle_ps;

    bool is_observed;                       /* some observer records link activity */
    struct flit_channel *flit_channels;     /* by output */
    struct credit_channel *credit_channels; /* by input */
    uint64_t *last_arrivals;                /* by output VC; nullptr if no channel is serialized */
};

struct port_width compute_port_width(const ds_network_model *model, double cycle_ps,
                                     bool is_buffer_set);

/* Whether some flit may occupy a link of this speed for more than one cycle. */
bool can_flit_exceed_cycle(const struct port_width *width, double cycles_per_byte);

/* Computes the delays, sizes the buffers, and initializes and connects the regions' wheels. */
void init_channels(struct channels *channels, const struct regions *regions,
                   const ds_router_traits *traits);

/* For an empty network: fails the run unless every credit has returned. */
void check_credit_conservation(const struct channels *channels);

/* Publishes the pending busy interval of an output's link, if it has one. */
void publish_busy_interval(struct channels *channels, uint32_t port);

/* Saturates at 2^61. */
static inline uint64_t round_up_cycles(double cycles)
{
    return cycles < 0x1p61 ? (uint64_t)(int64_t)(cycles + (1 - CYCLE_EPSILON)) : UINT64_C(1) << 61;
}

static inline ds_time convert_cycles_to_time(double cycles, double cycle_ps)
{
    return ds_time_ceil(cycles * cycle_ps);
}

static inline double compute_cycles_per_byte(ds_rate rate, double cycle_ps)
{
    return (double)DS_SECOND / cycle_ps / rate;
}

#endif
