/* The state of the virtual-channel (VC) router; vc.c describes the model.
 *
 * For each pipeline stage, a region keeps a list of the input VCs that have work there, so the cost
 * of a cycle is proportional to the flits that move. An input VC is in at most one list.
 *
 * Only for speed, lists grow without a branch, by `list[count] = item; count += condition`. Each
 * therefore has one extra entry. */
#ifndef VC_VC_H
#define VC_VC_H

#include "allocator.h"

#include <assert.h>
#include <desim/flits.h>

/* Flags in an input VC's `occupancy`. */
constexpr uint32_t BLOCKED = UINT32_C(1) << 31;      /* it has no output VC, or no credit */
constexpr uint32_t HEAD_PENDING = UINT32_C(1) << 30; /* it has an output VC, and a head to send */
/* The owner of an output VC whose tail has left, while credits are still outstanding. */
constexpr uint32_t DRAINING = DS_NONE - 1;

struct input_vc {
    struct request switch_request; /* valid while it has an output VC */
    /* Buffered flits, and the flags. It requests the switch if this is positive as an int32_t. */
    uint32_t occupancy;
    /* Of the packet at the front. The first two are DS_NONE if there is none. */
    uint32_t output_vc, packet_id, remaining_flits;
};

static_assert(sizeof(struct input_vc) == 32, "half a cache line: large fabrics are memory-bound");

/* The rest of an input VC, which is accessed only under contention. */
struct input_queue {
    uint32_t first_packet, last_packet; /* behind the packet at the front */
    uint32_t next_waiter;
};

struct output_state {
    uint64_t free_vc_mask;    /* the VCs that no packet holds */
    uint32_t first_waiter;    /* a list of input VCs that sleep until one is freed */
    uint32_t requester_count; /* heads in vc_requesters that have a candidate on this port */
};

struct routing_head {
    ds_flit head;
    uint64_t ready_cycle; /* in which it first requests a VC */
};

enum allocator_type { ISLIP, SEPARABLE };
enum stage_mode { PIPELINED, BATCHED };

struct vc_parameters {
    uint32_t vcs, buffer;
    uint32_t route_cycles, switch_cycles, credit_cycles;
    enum allocator_type vc_allocator, switch_allocator;
    uint32_t vc_iterations, switch_iterations;
    bool speculative, tail_credit;
    enum stage_mode stages;
};

/* The routers of one region. */
struct vc_routers {
    /* The same in all regions; each accesses only its own part of the arrays. */
    struct vc_parameters parameters;
    const ds_ports *wiring;
    struct input_vc *inputs;
    struct input_queue *input_queues; /* by input VC */
    struct output_state *outputs;     /* by port */
    uint32_t *owners;                 /* by output VC: an input VC, DRAINING or DS_NONE */
    /* In each allocator, the inputs' arbiters precede the outputs'. */
    struct allocator vc_allocator, switch_allocator;
    uint32_t first_output_vc_arbiter, first_output_port_arbiter;
    /* Only for batched stages of several cycles. */
    uint64_t *route_batch_ends, *switch_batch_ends; /* by node: the cycle after its last batch */
    uint64_t *output_free_cycles;                   /* by port */

    ds_region *region;
    struct vc_routers *previous_region;

    /* The lists of the pipeline stages. */
    ds_flit *new_heads;                 /* that have just reached the front of their VC */
    struct routing_head *routing_heads; /* in a route computation of several cycles */
    ds_flit *vc_requesters;
    struct request *switch_requests;
    size_t new_head_count, routing_head_count, vc_requester_count, switch_request_count;

    /* Scratch space. The last two are allocated with GLib, since worker threads grow them. */
    struct request *switch_grants;
    uint32_t *tail_vcs, *replenished_vcs;
    struct request *vc_requests, *vc_grants;
    size_t vc_request_capacity;
};

static inline struct request make_switch_request(const struct vc_routers *routers,
                                                 uint32_t input_vc, uint32_t output_port)
{
    uint32_t input_port = input_vc >> routers->wiring->vc_bits;

    return (struct request){
        {input_port, routers->first_output_port_arbiter + output_port}, input_vc, 0};
}

/* Adds work that can start in `cycle` to a batched stage of `length` cycles. Returns the last cycle
 * of its batch. */
static inline uint64_t join_batch(uint64_t *batch_end, uint64_t cycle, uint32_t length)
{
    if (*batch_end < cycle + length) {
        *batch_end = ds_max(*batch_end, cycle) + length;
    }
    return *batch_end - 1;
}

/* ---- vc_allocation.c ---- */

void receive_heads(struct vc_routers *routers, const ds_flit *heads, size_t count);
void start_route_computation(struct vc_routers *routers);

/* Moves the heads whose route computation ends with this cycle to vc_requesters. */
void finish_route_computation(struct vc_routers *routers);

/* Each VC requester requests the switch for its first candidate that has a free VC and a credit. */
void add_speculative_requests(struct vc_routers *routers);

/* Returns whether any VC was granted. */
bool allocate_vcs(struct vc_routers *routers);

/* Moves the waiters of an output back to vc_requesters. */
void wake_vc_waiters(struct vc_routers *routers, struct output_state *output);

/* ---- pipeline.c: the per-cycle operations of ds_router_calls ---- */

void vc_receive_flits(void *state, ds_flit_kind kind, const ds_flit *flits, size_t count);
bool vc_step_routers(void *state);

#endif
