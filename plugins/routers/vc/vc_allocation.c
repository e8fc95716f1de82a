/* The stages that only a head flit passes: route computation and the allocation of an output VC. */
#include "vc.h"

#include <glib.h>

void receive_heads(struct vc_routers *routers, const ds_flit *heads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ds_flit head = heads[i];
        struct input_vc *input = &routers->inputs[head.vc];

        input->occupancy++;
        if (input->packet_id == DS_NONE) {
            input->packet_id = head.packet;
            routers->new_heads[routers->new_head_count++] = head;
            continue;
        }
        struct input_queue *queue = &routers->input_queues[head.vc];

        if (queue->first_packet == DS_NONE) {
            queue->first_packet = head.packet;
        } else {
            ds_get_packet(routers->wiring, queue->last_packet)->next = head.packet;
        }
        queue->last_packet = head.packet;
    }
}

void start_route_computation(struct vc_routers *routers)
{
    const ds_ports *wiring = routers->wiring;
    uint64_t cycle = routers->region->cycle;
    uint32_t route_cycles = routers->parameters.route_cycles;

    routers->region->compute_routes(routers->region, routers->new_heads, routers->new_head_count);
    if (route_cycles <= 1) {
        return;
    }
    for (size_t i = 0; i < routers->new_head_count; i++) {
        ds_flit head = routers->new_heads[i];
        uint64_t ready_cycle = cycle + route_cycles;

        if (routers->parameters.stages == BATCHED) {
            uint32_t node = wiring->inputs[head.vc >> wiring->vc_bits].node;

            ready_cycle = join_batch(&routers->route_batch_ends[node], cycle, route_cycles) + 1;
        }
        routers->routing_heads[routers->routing_head_count++] =
            (struct routing_head){head, ready_cycle};
    }
    routers->new_head_count = 0;
}

/* Adds `change`, 1 or -1, to the requester_count of each candidate port of a packet. */
static inline void update_requester_counts(const struct vc_routers *routers, uint32_t packet_id,
                                           int32_t change)
{
    const ds_packet *packet = ds_get_packet(routers->wiring, packet_id);
    uint32_t i = 0;

    do {
        routers->outputs[packet->candidates[i].port].requester_count += (uint32_t)change;
    } while (++i < packet->candidate_count);
}

static inline void add_vc_requester(struct vc_routers *routers, ds_flit head)
{
    routers->vc_requesters[routers->vc_requester_count++] = head;
    update_requester_counts(routers, head.packet, 1);
}

void finish_route_computation(struct vc_routers *routers)
{
    size_t remaining_count = 0;

    for (size_t i = 0, count = routers->new_head_count; i < count; i++) {
        add_vc_requester(routers, routers->new_heads[i]);
    }
    routers->new_head_count = 0;
    for (size_t i = 0; i < routers->routing_head_count; i++) {
        struct routing_head entry = routers->routing_heads[i];

        if (entry.ready_cycle <= routers->region->cycle + 1) {
            add_vc_requester(routers, entry.head);
        } else {
            routers->routing_heads[remaining_count++] = entry;
        }
    }
    routers->routing_head_count = remaining_count;
}

/* Returns the mask of a candidate's VCs that could be granted now. */
static uint64_t get_available_vcs(const struct vc_routers *routers,
                                  const ds_output_candidate *candidate)
{
    const ds_ports *wiring = routers->wiring;
    const uint32_t *credits = &wiring->credits[candidate->port << wiring->vc_bits];
    uint64_t mask = candidate->vc_mask & routers->outputs[candidate->port].free_vc_mask;

    if (candidate->needs_empty_vc) {
        for (uint32_t i = 0; i < wiring->vc_count; i++) {
            mask &= ~((uint64_t)(credits[i] != wiring->buffer_size) << i); /* Only for speed. */
        }
    }
    return mask;
}

static bool has_available_vc_with_credit(const struct vc_routers *routers,
                                         const ds_output_candidate *candidate)
{
    const ds_ports *wiring = routers->wiring;
    const uint32_t *credits = &wiring->credits[candidate->port << wiring->vc_bits];

    for (uint64_t mask = get_available_vcs(routers, candidate); mask; mask &= mask - 1) {
        if (credits[__builtin_ctzll(mask)] > 0) {
            return true;
        }
    }
    return false;
}

void add_speculative_requests(struct vc_routers *routers)
{
    for (size_t i = 0; i < routers->vc_requester_count; i++) {
        ds_flit head = routers->vc_requesters[i];
        const ds_packet *packet = ds_get_packet(routers->wiring, head.packet);

        for (uint32_t j = 0; j < packet->candidate_count; j++) {
            if (has_available_vc_with_credit(routers, &packet->candidates[j])) {
                struct request request =
                    make_switch_request(routers, head.vc, packet->candidates[j].port);

                request.requester |= SPECULATIVE;
                routers->switch_requests[routers->switch_request_count++] = request;
                break;
            }
        }
    }
}

static inline void grant_vc(struct vc_routers *routers, uint32_t input_vc, ds_packet *packet,
                            const ds_output_candidate *candidate, uint32_t vc_index)
{
    const ds_ports *wiring = routers->wiring;
    struct input_vc *input = &routers->inputs[input_vc];
    uint32_t output_vc = candidate->port << wiring->vc_bits | vc_index;
    bool has_credit = wiring->credits[output_vc] > 0;
    struct request request = make_switch_request(routers, input_vc, candidate->port);

    assert(routers->owners[output_vc] == DS_NONE && input->output_vc == DS_NONE);
    input->switch_request = request;
    routers->switch_requests[routers->switch_request_count] = request;
    routers->switch_request_count += has_credit;
    routers->outputs[candidate->port].free_vc_mask &= ~(UINT64_C(1) << vc_index);
    routers->owners[output_vc] = input_vc;
    input->output_vc = output_vc;
    input->remaining_flits = packet->flit_count;
    /* Only for speed: clears BLOCKED without a branch. */
    input->occupancy = (input->occupancy & ~(BLOCKED * has_credit)) | HEAD_PENDING;
    ds_record_hop(wiring, packet, candidate);
}

/* Returns the arbiter of VC 0 of an output, in the VC allocator. */
static inline uint32_t get_first_vc_arbiter(const struct vc_routers *routers, uint32_t port)
{
    return routers->first_output_vc_arbiter + (port << routers->wiring->vc_bits);
}

/* Returns the index in `vc_mask` that the arbiter of `input_vc` selects, among one port's VCs. */
static inline uint32_t select_vc(const struct vc_routers *routers, uint32_t input_vc,
                                 uint32_t first_arbiter, uint64_t vc_mask)
{
    uint32_t start = routers->vc_allocator.arbiters[input_vc].pointer - first_arbiter;

    /* Only for speed: starts at 0, without a branch, if the pointer is at another port. */
    return ds_select_round_robin(vc_mask, start & -(uint32_t)(start < DS_MAX_VCS));
}

/* Only for speed: the result of any allocator for the only head that requests an output. */
static inline void grant_uncontended_vc(struct vc_routers *routers, uint32_t input_vc,
                                        ds_packet *packet, uint64_t vc_mask)
{
    struct arbiter *arbiters = routers->vc_allocator.arbiters;
    uint32_t first_arbiter = get_first_vc_arbiter(routers, packet->candidates[0].port);
    uint32_t vc_index = select_vc(routers, input_vc, first_arbiter, vc_mask);

    arbiters[input_vc].pointer = first_arbiter + vc_index + 1;
    arbiters[first_arbiter + vc_index].pointer = input_vc + 1;
    grant_vc(routers, input_vc, packet, &packet->candidates[0], vc_index);
}

static uint32_t get_priority_bits(const ds_output_candidate *candidate)
{
    enum { MAX_PRIORITY = 7 }; /* the fourth bit is SPECULATIVE */

    return (MAX_PRIORITY - (uint32_t)ds_min(candidate->priority, MAX_PRIORITY)) << PRIORITY_SHIFT;
}

/* Returns the mask of a candidate's VCs that earlier candidates request at the same priority. */
static uint64_t get_duplicate_vcs(const struct vc_routers *routers, const ds_packet *packet,
                                  const ds_output_candidate *candidate)
{
    uint64_t mask = 0;

    for (const ds_output_candidate *other = packet->candidates; other < candidate; other++) {
        if (other->port == candidate->port &&
            get_priority_bits(other) == get_priority_bits(candidate)) {
            mask |= get_available_vcs(routers, other);
        }
    }
    return mask;
}

/* Appends a request for each VC that a head may take to the `count` in vc_requests. Returns the new
 * count. */
static size_t add_vc_requests(struct vc_routers *routers, ds_flit head, size_t count)
{
    const struct vc_parameters *parameters = &routers->parameters;
    const ds_packet *packet = ds_get_packet(routers->wiring, head.packet);
    size_t max_count = count + (size_t)packet->candidate_count * routers->wiring->vc_count + 1;

    if (max_count > routers->vc_request_capacity) {
        routers->vc_request_capacity = 2 * max_count;
        routers->vc_requests = g_renew(struct request, routers->vc_requests, 2 * max_count);
        routers->vc_grants = g_renew(struct request, routers->vc_grants, 2 * max_count);
    }
    for (uint32_t i = 0; i < packet->candidate_count; i++) {
        const ds_output_candidate *candidate = &packet->candidates[i];
        uint32_t first_arbiter = get_first_vc_arbiter(routers, candidate->port);
        uint32_t requester = head.vc | get_priority_bits(candidate);
        uint64_t mask =
            get_available_vcs(routers, candidate) & ~get_duplicate_vcs(routers, packet, candidate);

        /* Only for speed: in one input-first iteration, its other requests cannot be granted. */
        if (mask && parameters->vc_allocator == SEPARABLE && parameters->vc_iterations == 1) {
            mask = UINT64_C(1) << select_vc(routers, head.vc, first_arbiter, mask);
        }
        for (; mask; mask &= mask - 1) {
            routers->vc_requests[count++] = (struct request){
                {head.vc, first_arbiter + (uint32_t)__builtin_ctzll(mask)}, requester, 0};
        }
    }
    return count;
}

static void apply_vc_grant(struct vc_routers *routers, const struct request *grant)
{
    uint32_t input_vc = grant->arbiters[INPUT], packet_id = routers->inputs[input_vc].packet_id;
    uint32_t output_vc = grant->arbiters[OUTPUT] - routers->first_output_vc_arbiter;
    uint32_t port = output_vc >> routers->wiring->vc_bits;
    uint32_t vc_index = output_vc - (port << routers->wiring->vc_bits);
    ds_packet *packet = ds_get_packet(routers->wiring, packet_id);
    const ds_output_candidate *candidate = packet->candidates;

    while (candidate->port != port || !(candidate->vc_mask >> vc_index & 1)) {
        candidate++;
    }
    update_requester_counts(routers, packet_id, -1);
    grant_vc(routers, input_vc, packet, candidate, vc_index);
}

/* Runs the allocator for vc_requesters, and removes the winners. Returns whether there were any. */
[[gnu::noinline]] static bool allocate_contended_vcs(struct vc_routers *routers)
{
    size_t request_count = 0, remaining_count = 0;

    for (size_t i = 0; i < routers->vc_requester_count; i++) {
        request_count = add_vc_requests(routers, routers->vc_requesters[i], request_count);
    }
    if (request_count == 0) {
        return false;
    }
    size_t grant_count = allocate_requests(&routers->vc_allocator, routers->vc_requests,
                                           &request_count, routers->vc_grants);

    for (size_t i = 0; i < grant_count; i++) {
        apply_vc_grant(routers, &routers->vc_grants[i]);
    }
    for (size_t i = 0; i < routers->vc_requester_count; i++) {
        ds_flit head = routers->vc_requesters[i];

        routers->vc_requesters[remaining_count] = head;
        remaining_count += routers->inputs[head.vc].output_vc == DS_NONE;
    }
    routers->vc_requester_count = remaining_count;
    return true;
}

bool allocate_vcs(struct vc_routers *routers)
{
    size_t requester_count = routers->vc_requester_count, contender_count = 0;
    bool has_granted = false;

    for (size_t i = 0; i < requester_count; i++) {
        ds_flit head = routers->vc_requesters[i];
        ds_packet *packet = ds_get_packet(routers->wiring, head.packet);
        struct output_state *output = &routers->outputs[packet->candidates[0].port];
        uint64_t vc_mask = packet->candidates[0].vc_mask & output->free_vc_mask;

        assert(output->requester_count > 0);
        if (packet->candidate_count > 1 || (vc_mask && output->requester_count > 1)) {
            routers->vc_requesters[contender_count++] = head;
            continue;
        }
        output->requester_count--;
        if (vc_mask) {
            grant_uncontended_vc(routers, head.vc, packet, vc_mask);
            has_granted = true;
        } else {
            routers->input_queues[head.vc].next_waiter = output->first_waiter;
            output->first_waiter = head.vc;
        }
    }
    routers->vc_requester_count = contender_count;
    if (contender_count > 0) {
        has_granted |= allocate_contended_vcs(routers);
    }
    return has_granted;
}

void wake_vc_waiters(struct vc_routers *routers, struct output_state *output)
{
    for (uint32_t vc = output->first_waiter; vc != DS_NONE;
         vc = routers->input_queues[vc].next_waiter) {
        add_vc_requester(routers, (ds_flit){vc, routers->inputs[vc].packet_id});
    }
    output->first_waiter = DS_NONE;
}
