/* What the flit network gives a router plugin: the wiring, the packets, and the channels.
 *
 * UNSTABLE: this header inlines the network's timing wheel for speed, so its structs may change in
 * any release, and a router must be rebuilt for each. The network rejects a router that was built
 * with another DS_FLITS_ABI.
 *
 * Ports are numbered across the fabric, router by router in arbitration order, inputs and outputs
 * separately. Virtual channel (VC) v of port p has the id p << vc_bits | v. Flits carry no data:
 * those of a packet follow its head in order, on the same VCs, so a buffer is only a count. */
#ifndef DESIM_FLITS_H
#define DESIM_FLITS_H

#include <desim/router.h>
#include <desim/routing.h>

/* Incremented at each change of this header or of ds_router_traits. */
constexpr uint32_t DS_FLITS_ABI = 1;

/* An output that a head flit may take: a result of route computation. */
typedef struct ds_output_candidate {
    uint64_t vc_mask; /* bit v: the packet may use VC v; never 0 */
    uint32_t port;
    uint32_t route_stage; /* the packet's route.stage after this hop */
    uint32_t priority;    /* higher is preferred */
    bool needs_empty_vc;  /* only a VC whose credits have all returned may be allocated */
} ds_output_candidate;

/* Only the router that holds the head flit may write to a packet. */
typedef struct ds_packet {
    uint64_t wire_bytes;
    uint32_t flit_count;
    uint32_t next;        /* free for the router's use, to link packets into a queue */
    uint32_t hop_count;   /* links taken so far */
    uint32_t random_seed; /* private to the network */
    ds_route route;
    uint16_t candidate_count;
    bool has_fixed_hops;              /* private to the network */
    ds_output_candidate candidates[]; /* of several, the last is an escape channel */
} ds_packet;

typedef struct ds_input_port {
    uint32_t upstream_vc; /* VC 0 of the output that feeds it */
    uint32_t node;
    uint32_t ejection_port; /* the output for its packets whose destination is this node */
} ds_input_port;

typedef struct ds_output_port {
    uint32_t downstream_vc; /* VC 0 of the input that it feeds */
    uint32_t node;
    uint32_t link; /* DS_NONE for a channel between a rank and its own router */
    uint64_t wire_bytes;
} ds_output_port;

/* Private to the network: where an output's flits or an input's credits are delivered. */
typedef struct ds_channel_target {
    uint32_t vc_offset;    /* the receiver's VC id minus the sender's, modulo 2^32 */
    int32_t bucket_offset; /* from the wheel's current slot; -1 if the delay varies or is long */
} ds_channel_target;

typedef struct ds_ports {
    uint32_t vc_count, vc_bits; /* per port */
    uint32_t buffer_size;       /* flits per VC */
    uint64_t all_vcs_mask;
    /* The routers' ports. Node n has the inputs first_input[n] .. first_input[n + 1] - 1, and
     * likewise for outputs. */
    uint32_t node_count, input_count, output_count;
    uint32_t *first_input, *first_output;
    ds_input_port *inputs;
    ds_output_port *outputs;
    ds_channel_target *flit_targets, *credit_targets; /* by output; by input */
    uint32_t *credits; /* by output VC; initially buffer_size, then maintained by the router */
    char *packets;     /* may be reallocated between cycles */
    size_t packet_size;
} ds_ports;

/* Private to the network: a growable array of the flits or credits that arrive in one cycle. */
typedef struct ds_wheel_bucket {
    ds_flit *first, *next, *end;
} ds_wheel_bucket;

/* Private to the network: a circular array of slots, one for each future cycle, each with
 * 1 << slot_bits buckets. */
typedef struct ds_timing_wheel {
    ds_wheel_bucket *buckets;
    uint8_t *is_occupied; /* by bucket */
    size_t current_index; /* of the current slot's first bucket */
    size_t index_mask, slot_bits;
    void (*grow_bucket)(ds_wheel_bucket *bucket);
} ds_timing_wheel;

typedef struct ds_region ds_region;

/* The nodes first_node .. end_node - 1, whose routers one thread simulates. */
struct ds_region {
    const ds_ports *wiring;
    uint32_t first_node, end_node;
    uint64_t cycle;
    uint64_t flit_hops; /* the router adds the flits that it forwards */
    /* Fills in the candidates of each head's packet. heads[i].vc is the input VC that holds it. */
    void (*compute_routes)(ds_region *region, const ds_flit *heads, size_t count);

    /* Private to the functions below. */
    const ds_timing_wheel *wheel;
    void (*send_serialized_flit)(ds_region *region, ds_flit flit, ds_flit_kind kind, bool is_tail,
                                 uint32_t delay);
    void (*send_delayed_credit)(ds_region *region, uint32_t input_vc);
};

static inline ds_packet *ds_get_packet(const ds_ports *wiring, uint32_t packet_id)
{
    return (ds_packet *)(wiring->packets + packet_id * wiring->packet_size);
}

/* A router calls this when it has allocated a VC of `candidate` to the packet. */
static inline void ds_record_hop(const ds_ports *wiring, ds_packet *packet,
                                 const ds_output_candidate *candidate)
{
    ds_output_port *output = &wiring->outputs[candidate->port];

    packet->route.stage = candidate->route_stage;
    packet->hop_count += output->link != DS_NONE; /* Only for speed: no branch. */
    output->wire_bytes += packet->wire_bytes;
}

/* What sending needs, valid for one cycle. In a local variable, it stays in registers. */
typedef struct ds_channels {
    ds_region *region;
    const ds_channel_target *flit_targets, *credit_targets;
    ds_timing_wheel wheel;
    uint32_t vc_bits;
} ds_channels;

static inline ds_channels ds_get_channels(ds_region *region)
{
    const ds_ports *wiring = region->wiring;

    return (ds_channels){region, wiring->flit_targets, wiring->credit_targets, *region->wheel,
                         wiring->vc_bits};
}

/* Private to the network. Returns the address of a new entry, for the caller to fill in. */
static inline ds_flit *ds_append_wheel_entry(const ds_timing_wheel *wheel, size_t bucket_offset)
{
    size_t index = (wheel->current_index + bucket_offset) & wheel->index_mask;
    ds_wheel_bucket *bucket = &wheel->buckets[index];

    wheel->is_occupied[index] = 1;
    if (__builtin_expect(bucket->next == bucket->end, 0)) {
        wheel->grow_bucket(bucket);
    }
    return bucket->next++;
}

/* Puts a flit on the channel of output VC flit.vc after `delay` cycles, which is at least 1. The
 * caller has consumed a credit, and sends at most one flit per cycle on each port. */
static inline void ds_forward_flit(const ds_channels *channels, ds_flit flit, ds_flit_kind kind,
                                   bool is_tail, uint32_t delay)
{
    ds_channel_target target = channels->flit_targets[flit.vc >> channels->vc_bits];

    if (__builtin_expect(target.bucket_offset < 0, 0)) {
        channels->region->send_serialized_flit(channels->region, flit, kind, is_tail, delay);
        return;
    }
    size_t bucket_offset =
        (size_t)target.bucket_offset + ((size_t)delay << channels->wheel.slot_bits) + kind;

    *ds_append_wheel_entry(&channels->wheel, bucket_offset) =
        (ds_flit){flit.vc + target.vc_offset, flit.packet};
}

/* Sends upstream the credit for a flit that has left `input_vc`. */
static inline void ds_return_credit(const ds_channels *channels, uint32_t input_vc)
{
    ds_channel_target target = channels->credit_targets[input_vc >> channels->vc_bits];

    if (__builtin_expect(target.bucket_offset < 0, 0)) {
        channels->region->send_delayed_credit(channels->region, input_vc);
        return;
    }
    ds_append_wheel_entry(&channels->wheel, (size_t)target.bucket_offset)->vc =
        input_vc + target.vc_offset;
}

/* Returns the index of the lowest set bit of `mask` that is at least `start`, or else of its lowest
 * set bit. `mask` is not 0. */
static inline uint32_t ds_select_round_robin(uint64_t mask, uint32_t start)
{
    uint64_t upper_mask = start < 64 ? mask >> start << start : 0;

    return (uint32_t)__builtin_ctzll(upper_mask ? upper_mask : mask);
}

#endif
