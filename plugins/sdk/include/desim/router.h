/* The router interface. The flit network simulates routers cycle by cycle; the other networks use
 * only their delay. flits.h declares what a cycle-accurate router is given. */
#ifndef DESIM_ROUTER_H
#define DESIM_ROUTER_H

#include <desim/plugin.h>

/* The delay of the injection and ejection channels between a rank and its own router,
 * serialization of one flit included. */
constexpr int DS_LOCAL_CYCLES = 2;

/* The zero-load delay of a packet, apart from link latency and serialization. Injection and
 * ejection apply only at a rank that has a router. Frozen: it is passed by value. */
typedef struct ds_router_delay {
    ds_time crossing; /* for each router on the path */
    ds_time injection, ejection;
} ds_router_delay;

/* What the flit network must know of a router. Unstable, like flits.h. */
typedef struct ds_router_traits {
    uint32_t vcs;               /* virtual channels (VCs) per port; 0: the network chooses */
    uint32_t buffer;            /* flits per VC; 0: enough to keep every link busy */
    uint32_t credit_cycles;     /* from the arrival of a credit until it can be used */
    uint32_t head_cycles;       /* the pipeline stages that only a head flit passes */
    uint32_t max_switch_cycles; /* the largest delay passed to ds_forward_flit(); at most 512 */
    bool tail_credit;           /* a VC is reallocated only when all its credits have returned */
    bool needs_single_output;   /* it cannot choose among outputs, as DS_PICK_ANY requires */
} ds_router_traits;

/* Whether an unset `vcs` also covers the credit loop of `tail_credit`. A user who sets `buffer`
 * models a router of a given size, which need not keep a link busy. */
static inline bool ds_needs_tail_credit_vcs(ds_router_traits traits)
{
    return traits.tail_credit && traits.buffer == 0;
}

/* The minimum number of VCs per port, if the network chooses it. */
constexpr uint32_t DS_MIN_AUTOMATIC_VCS = 4;

/* Returns the number of VCs that a VC class needs to keep a link busy. A VC passes no flit for
 * head_cycles of each packet, so single-flit packets need head_cycles + 1; one more covers the
 * allocator's imperfect matchings. */
static inline uint32_t ds_count_class_vcs(ds_router_traits traits)
{
    return traits.head_cycles + 2;
}

typedef enum ds_flit_kind {
    DS_FLIT_HEAD,
    DS_FLIT_BODY, /* also a tail that is not a head */
    DS_FLIT_CREDIT,
} ds_flit_kind;

/* A flit that arrives at input VC `vc`, or a credit that returns to output VC `vc`. */
typedef struct ds_flit {
    uint32_t vc, packet;
} ds_flit;

struct ds_region;

/* One component models all routers of the fabric, which is partitioned into regions. In each cycle
 * a region gets receive_flits() calls and then one step_routers() call, on any thread. A router's
 * behavior must not depend on the order of arrivals or on the partition. The table grows at the
 * end. */
typedef struct ds_router_calls {
    uint32_t flits_abi; /* DS_FLITS_ABI, if step_routers is set */
    ds_router_delay (*get_delay)(ds_context *ctx, void *state);
    ds_router_traits (*get_traits)(void *state);
    /* Returns the `routers` argument of the calls below: the state of one region's routers. */
    void *(*create_routers)(ds_context *ctx, void *state, struct ds_region *region);
    void (*receive_flits)(void *routers, ds_flit_kind kind, const ds_flit *flits, size_t count);
    /* Simulates one cycle. Returns true to be called in the next even if nothing arrives. */
    bool (*step_routers)(void *routers);
    /* After a deadlock: returns an output VC that a flit in `input_vc` waits for, or DS_NONE. */
    uint32_t (*find_blocking_vc)(void *routers, uint32_t input_vc);
    /* May be nullptr. Reports the settings that have no effect. Unless `is_stepped`, the network
     * uses only get_delay(). */
    void (*report_usage)(ds_context *ctx, void *state, bool is_stepped);
} ds_router_calls;

typedef DS_BINDING(ds_router_calls) ds_router;

/* Returns the delay of a router that a head flit crosses in `cycles`. */
static inline ds_router_delay ds_compute_router_delay(const ds_context *ctx, uint32_t cycles)
{
    double cycle_ps = (double)DS_SECOND / ds_clock_Hz(ctx);
    ds_time local_delay = ds_time_ceil(DS_LOCAL_CYCLES * cycle_ps);

    return (ds_router_delay){ds_time_ceil(cycles * cycle_ps), local_delay, local_delay};
}

#endif
