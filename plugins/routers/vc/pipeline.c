/* One cycle of the router, and the stages that every flit passes: buffer write, credit handling,
 * switch allocation and switch traversal. */
#include "vc.h"

static void receive_bodies(struct vc_routers *routers, const ds_flit *flits, size_t count)
{
    struct input_vc *inputs = routers->inputs;
    struct request *next_request = routers->switch_requests + routers->switch_request_count;

    for (const ds_flit *flit = flits; flit < flits + count; flit++) {
        struct input_vc *input = &inputs[flit->vc];

        assert((input->occupancy & ~(BLOCKED | HEAD_PENDING)) < routers->wiring->buffer_size);
        *next_request = input->switch_request;
        next_request += input->occupancy++ == 0;
    }
    routers->switch_request_count = (size_t)(next_request - routers->switch_requests);
}

static inline void free_output_vc(struct vc_routers *routers, uint32_t output_vc)
{
    uint32_t vc_bits = routers->wiring->vc_bits, port = output_vc >> vc_bits;
    struct output_state *output = &routers->outputs[port];

    routers->owners[output_vc] = DS_NONE;
    output->free_vc_mask |= UINT64_C(1) << (output_vc - (port << vc_bits));
    if (output->first_waiter != DS_NONE) {
        wake_vc_waiters(routers, output);
    }
}

/* Unblocks the owners of output VCs whose credit count has risen from 0. */
static void unblock_owners(struct vc_routers *routers, const uint32_t *output_vcs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t owner = routers->owners[output_vcs[i]];

        if (owner < DRAINING) {
            struct input_vc *input = &routers->inputs[owner];

            routers->switch_requests[routers->switch_request_count] = input->switch_request;
            input->occupancy &= ~BLOCKED;
            routers->switch_request_count += input->occupancy > 0;
        }
    }
}

static void receive_credits(struct vc_routers *routers, const ds_flit *flits, size_t count)
{
    uint32_t *credits = routers->wiring->credits, *replenished = routers->replenished_vcs;

    for (const ds_flit *flit = flits; flit < flits + count; flit++) {
        uint32_t output_vc = flit->vc;

        assert(credits[output_vc] < routers->wiring->buffer_size);
        *replenished = output_vc;
        replenished += credits[output_vc]++ == 0;
    }
    unblock_owners(routers, routers->replenished_vcs,
                   (size_t)(replenished - routers->replenished_vcs));
    if (!routers->parameters.tail_credit) {
        return;
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t output_vc = flits[i].vc;

        if (credits[output_vc] == routers->wiring->buffer_size &&
            routers->owners[output_vc] == DRAINING) {
            free_output_vc(routers, output_vc);
        }
    }
}

void vc_receive_flits(void *state, ds_flit_kind kind, const ds_flit *flits, size_t count)
{
    if (kind == DS_FLIT_HEAD) {
        receive_heads(state, flits, count);
    } else if (kind == DS_FLIT_BODY) {
        receive_bodies(state, flits, count);
    } else {
        receive_credits(state, flits, count);
    }
}

/* Adds a flit to a batch of the switch. Returns the cycles until it is put on its link. */
static uint32_t reserve_batched_switch(const struct vc_routers *routers, uint32_t output_vc)
{
    uint32_t port = output_vc >> routers->wiring->vc_bits;
    uint64_t *batch_end = &routers->switch_batch_ends[routers->wiring->outputs[port].node];
    uint64_t cycle = routers->region->cycle;
    uint64_t departure_cycle = join_batch(batch_end, cycle + 1, routers->parameters.switch_cycles);

    departure_cycle = ds_max(departure_cycle, routers->output_free_cycles[port]);
    routers->output_free_cycles[port] = departure_cycle + 1;
    return (uint32_t)(departure_cycle - cycle);
}

/* Forwards the front flit of each granted input VC. Lists those that sent a tail in tail_vcs, and
 * returns their number. */
[[gnu::always_inline]] static inline size_t traverse_switch(struct vc_routers *routers,
                                                            size_t grant_count, bool is_batched)
{
    const ds_channels channels = ds_get_channels(routers->region);
    const uint32_t switch_cycles = routers->parameters.switch_cycles;
    struct input_vc *inputs = routers->inputs;
    uint32_t *credits = routers->wiring->credits, *next_tail = routers->tail_vcs;
    struct request *next_request = routers->switch_requests + routers->switch_request_count;

    for (const struct request *grant = routers->switch_grants, *end = grant + grant_count;
         grant < end; grant++) {
        uint32_t input_vc = grant->requester;
        struct input_vc *input = &inputs[input_vc];
        uint32_t output_vc = input->output_vc, old_occupancy = input->occupancy;

        assert(routers->owners[output_vc] == input_vc && credits[output_vc] > 0);
        uint32_t remaining_flits = --input->remaining_flits, credit_count = --credits[output_vc];
        /* Only for speed: sets BLOCKED without a branch. */
        uint32_t is_blocked = (remaining_flits == 0) | (credit_count == 0);
        uint32_t occupancy =
            ((old_occupancy & ~(BLOCKED | HEAD_PENDING)) - 1) | BLOCKED * is_blocked;

        input->occupancy = occupancy;
        *next_request = *grant;
        next_request += (int32_t)occupancy > 0;
        *next_tail = input_vc;
        next_tail += remaining_flits == 0;
        ds_forward_flit(&channels, (ds_flit){output_vc, input->packet_id},
                        old_occupancy & HEAD_PENDING ? DS_FLIT_HEAD : DS_FLIT_BODY,
                        remaining_flits == 0,
                        is_batched ? reserve_batched_switch(routers, output_vc) : switch_cycles);
        ds_return_credit(&channels, input_vc);
    }
    routers->switch_request_count = (size_t)(next_request - routers->switch_requests);
    routers->region->flit_hops += grant_count;
    return (size_t)(next_tail - routers->tail_vcs);
}

/* After a tail has left: releases its output VC, and moves the next packet to the front. */
static void finish_packet(struct vc_routers *routers, uint32_t input_vc)
{
    struct input_vc *input = &routers->inputs[input_vc];

    if (routers->parameters.tail_credit) {
        routers->owners[input->output_vc] = DRAINING;
    } else {
        free_output_vc(routers, input->output_vc);
    }
    input->output_vc = input->packet_id = DS_NONE;
    if (input->occupancy != BLOCKED) {
        struct input_queue *queue = &routers->input_queues[input_vc];
        uint32_t packet_id = queue->first_packet;

        assert(packet_id != DS_NONE);
        input->packet_id = packet_id;
        queue->first_packet = packet_id == queue->last_packet
                                  ? DS_NONE
                                  : ds_get_packet(routers->wiring, packet_id)->next;
        routers->new_heads[routers->new_head_count++] = (ds_flit){input_vc, packet_id};
    }
}

/* A speculative grant is valid only if the head has also won a VC of that port, with a credit.
 * Returns the number of grants that remain. */
static size_t drop_misspeculated_grants(struct vc_routers *routers, size_t grant_count)
{
    const struct input_vc *inputs = routers->inputs;
    struct request *next_grant = routers->switch_grants;

    for (const struct request *grant = next_grant, *end = grant + grant_count; grant < end;
         grant++) {
        const struct input_vc *input = &inputs[grant->requester & ~SPECULATIVE];
        bool is_valid = ((int32_t)input->occupancy > 0) &
                        (input->switch_request.arbiters[OUTPUT] == grant->arbiters[OUTPUT]);

        *next_grant = input->switch_request;
        next_grant += is_valid;
    }
    return (size_t)(next_grant - routers->switch_grants);
}

/* Drops the speculative requests, which last one cycle. A head with a valid speculative grant also
 * has a regular request from its VC grant; marking it BLOCKED until its traversal drops that. */
static void drop_expired_requests(struct vc_routers *routers, size_t grant_count)
{
    struct input_vc *inputs = routers->inputs;
    struct request *next_request = routers->switch_requests;

    static_assert(SPECULATIVE == BLOCKED, "one test covers both flags");
    for (size_t i = 0; i < grant_count; i++) {
        inputs[routers->switch_grants[i].requester].occupancy |= BLOCKED;
    }
    for (const struct request *request = next_request,
                              *end = request + routers->switch_request_count;
         request < end; request++) {
        uint32_t requester = request->requester;

        *next_request = *request;
        next_request += ((requester | inputs[requester & ~SPECULATIVE].occupancy) & BLOCKED) == 0;
    }
    routers->switch_request_count = (size_t)(next_request - routers->switch_requests);
}

/* Every stage must see the state at the start of the cycle. So the switch is allocated before the
 * VCs, and VCs are freed last. */
bool vc_step_routers(void *state)
{
    struct vc_routers *routers = state;
    const struct vc_parameters *parameters = &routers->parameters;
    bool is_routing = (routers->new_head_count | routers->routing_head_count) != 0;

    start_route_computation(routers);
    if (parameters->route_cycles == 0) {
        finish_route_computation(routers);
    }
    if (parameters->speculative) {
        add_speculative_requests(routers);
    }
    size_t grant_count = allocate_requests(&routers->switch_allocator, routers->switch_requests,
                                           &routers->switch_request_count, routers->switch_grants);
    bool has_granted_vc = allocate_vcs(routers);
    bool has_progressed = is_routing || has_granted_vc || grant_count > 0;

    if (parameters->route_cycles > 0) {
        finish_route_computation(routers);
    }
    if (parameters->speculative) {
        grant_count = drop_misspeculated_grants(routers, grant_count);
        drop_expired_requests(routers, grant_count);
    }
    size_t tail_count = routers->switch_batch_ends ? traverse_switch(routers, grant_count, true)
                                                   : traverse_switch(routers, grant_count, false);

    for (size_t i = 0; i < tail_count; i++) {
        finish_packet(routers, routers->tail_vcs[i]);
    }
    return has_progressed;
}
