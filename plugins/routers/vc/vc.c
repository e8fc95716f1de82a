/* An input-queued wormhole router with virtual channels (VCs) and credits, equal cycle for cycle to
 * the default router of BookSim2.
 *
 * A head flit takes `route_cycles` for route computation, one cycle each for VC allocation and
 * switch allocation (one for both, if `speculative`), and `switch_cycles` for switch traversal, of
 * which the last is also its first on the link. Other flits need only the switch and a credit. Not
 * modeled: speedup, shared buffers, traffic classes, and allocators of more than one cycle. */
#include "vc.h"
#include "plugins/routers/common/flit_settings.h"

#include <glib.h>

enum { MAX_STAGE_CYCLES = 128 };

struct vc_router {
    struct vc_parameters parameters;
    struct vc_routers *last_region;
};

static ds_router_traits vc_get_traits(void *state)
{
    const struct vc_parameters *parameters = &((const struct vc_router *)state)->parameters;

    return (ds_router_traits){
        .vcs = parameters->vcs,
        .buffer = parameters->buffer,
        .credit_cycles = parameters->credit_cycles,
        .head_cycles = parameters->route_cycles + (parameters->speculative ? 0 : 1),
        /* A batched flit waits for the running batch, for its own, and for the link. */
        .max_switch_cycles = parameters->switch_cycles * (parameters->stages == BATCHED ? 3 : 1),
        .tail_credit = parameters->tail_credit,
    };
}

static ds_router_delay vc_get_delay(ds_context *ctx, void *state)
{
    const struct vc_router *router = state;

    return ds_compute_router_delay(ctx, vc_get_traits(state).head_cycles +
                                            router->parameters.switch_cycles);
}

/* Creates 1 << port_bits arbiters for each port. Each points at its router's first arbiter of the
 * other side. Returns the index of the first output arbiter. */
static uint32_t create_arbiters(ds_context *ctx, struct allocator *allocator,
                                const ds_ports *wiring, uint32_t port_bits)
{
    uint32_t input_count = wiring->input_count << port_bits;
    uint32_t output_count = wiring->output_count << port_bits;
    struct arbiter *arbiters = DS_NEW(ctx, struct arbiter, input_count + output_count);

    for (uint32_t i = 0; i < input_count; i++) {
        uint32_t first_output = wiring->first_output[wiring->inputs[i >> port_bits].node];

        arbiters[i] = (struct arbiter){input_count + (first_output << port_bits), NO_REQUEST};
    }
    for (uint32_t i = 0; i < output_count; i++) {
        uint32_t first_input = wiring->first_input[wiring->outputs[i >> port_bits].node];

        arbiters[input_count + i] = (struct arbiter){first_input << port_bits, NO_REQUEST};
    }
    allocator->arbiters = arbiters;
    allocator->vc_pointers = DS_NEW(ctx, uint32_t, input_count);
    if (allocator->iteration_count > 1) {
        allocator->last_grant_calls = DS_NEW(ctx, uint64_t, input_count + output_count);
    }
    return input_count;
}

static void create_allocators(ds_context *ctx, struct vc_routers *routers)
{
    const struct vc_parameters *parameters = &routers->parameters;
    const ds_ports *wiring = routers->wiring;
    /* Only the separable allocator prefers regular requests to speculative ones of other ports. */
    uint32_t speculation_mask = parameters->switch_allocator == SEPARABLE ? PRIORITY_MASK : 0;

    routers->vc_allocator = (struct allocator){
        .first_side = parameters->vc_allocator == ISLIP ? OUTPUT : INPUT,
        .has_priorities = true,
        .priority_masks = {[INPUT] = PRIORITY_MASK},
        .iteration_count = parameters->vc_iterations,
    };
    routers->switch_allocator = (struct allocator){
        .first_side = parameters->switch_allocator == ISLIP ? OUTPUT : INPUT,
        .has_priorities = parameters->speculative,
        .priority_masks = {speculation_mask, speculation_mask},
        .iteration_count = parameters->switch_iterations,
    };
    routers->first_output_vc_arbiter =
        create_arbiters(ctx, &routers->vc_allocator, wiring, wiring->vc_bits);
    routers->first_output_port_arbiter =
        create_arbiters(ctx, &routers->switch_allocator, wiring, 0);
}

/* Creates the arrays that all regions share. */
static void create_shared_state(ds_context *ctx, struct vc_routers *routers)
{
    const ds_ports *wiring = routers->wiring;
    uint32_t input_vc_count = wiring->input_count << wiring->vc_bits;
    uint32_t output_vc_count = wiring->output_count << wiring->vc_bits;
    char *block = ds_alloc(ctx, input_vc_count + 1, sizeof(struct input_vc));

    /* The alignment keeps each input VC within one cache line. */
    routers->inputs = (void *)(block + -(uintptr_t)block % sizeof(struct input_vc));
    routers->input_queues = DS_NEW(ctx, struct input_queue, input_vc_count);
    for (uint32_t vc = 0; vc < input_vc_count; vc++) {
        routers->inputs[vc] =
            (struct input_vc){.occupancy = BLOCKED, .output_vc = DS_NONE, .packet_id = DS_NONE};
        routers->input_queues[vc].first_packet = DS_NONE;
    }
    routers->outputs = DS_NEW(ctx, struct output_state, wiring->output_count);
    for (uint32_t port = 0; port < wiring->output_count; port++) {
        routers->outputs[port] = (struct output_state){wiring->all_vcs_mask, DS_NONE, 0};
    }
    routers->owners = DS_NEW(ctx, uint32_t, output_vc_count);
    for (uint32_t vc = 0; vc < output_vc_count; vc++) {
        routers->owners[vc] = DS_NONE;
    }
    create_allocators(ctx, routers);
    if (routers->parameters.stages == BATCHED) {
        routers->route_batch_ends = DS_NEW(ctx, uint64_t, wiring->node_count);
    }
    if (routers->parameters.stages == BATCHED && routers->parameters.switch_cycles > 1) {
        routers->switch_batch_ends = DS_NEW(ctx, uint64_t, wiring->node_count);
        routers->output_free_cycles = DS_NEW(ctx, uint64_t, wiring->output_count);
    }
}

static void *vc_create_routers(ds_context *ctx, void *state, ds_region *region)
{
    struct vc_router *router = state;
    const ds_ports *wiring = region->wiring;
    size_t input_count =
        wiring->first_input[region->end_node] - wiring->first_input[region->first_node];
    size_t output_count =
        wiring->first_output[region->end_node] - wiring->first_output[region->first_node];
    size_t list_capacity = input_count * wiring->vc_count + 1;
    struct vc_routers *routers = DS_NEW(ctx, struct vc_routers, 1);

    if (router->last_region) {
        *routers = *router->last_region;
    } else {
        *routers = (struct vc_routers){.parameters = router->parameters, .wiring = wiring};
        create_shared_state(ctx, routers);
    }
    routers->region = region;
    routers->previous_region = router->last_region;
    routers->new_heads = DS_NEW(ctx, ds_flit, list_capacity);
    routers->routing_heads = DS_NEW(ctx, struct routing_head, list_capacity);
    routers->vc_requesters = DS_NEW(ctx, ds_flit, list_capacity);
    /* Within a cycle, a head may have both a speculative and a regular request. */
    routers->switch_requests = DS_NEW(ctx, struct request, 2 * list_capacity);
    routers->switch_grants = DS_NEW(ctx, struct request, input_count + 1);
    routers->tail_vcs = DS_NEW(ctx, uint32_t, input_count + 1);
    routers->replenished_vcs = DS_NEW(ctx, uint32_t, output_count * wiring->vc_count + 1);
    router->last_region = routers;
    return routers;
}

static uint32_t vc_find_blocking_vc(void *state, uint32_t input_vc)
{
    const struct vc_routers *routers = state;
    const struct input_vc *input = &routers->inputs[input_vc];

    if ((input->occupancy & ~BLOCKED) == 0) {
        return DS_NONE;
    }
    if (input->output_vc != DS_NONE) {
        return input->output_vc;
    }
    const ds_packet *packet = ds_get_packet(routers->wiring, input->packet_id);
    const ds_output_candidate *escape = &packet->candidates[packet->candidate_count - 1];

    return escape->port << routers->wiring->vc_bits | ds_select_round_robin(escape->vc_mask, 0);
}

static void vc_report_usage(ds_context *ctx, void *, bool is_stepped)
{
    static const char *const keys[] = {
        "vcs",           "buffer",           "credit_cycles",     "stages",      "vc_allocator",
        "vc_iterations", "switch_allocator", "switch_iterations", "tail_credit", nullptr};

    report_flit_settings(ctx, keys, is_stepped);
}

static void vc_release(void *state)
{
    const struct vc_router *router = state;

    for (struct vc_routers *routers = router->last_region; routers;
         routers = routers->previous_region) {
        g_free(routers->vc_requests);
        g_free(routers->vc_grants);
    }
}

static const ds_field parameter_fields[] = {
    DS_COUNT(struct vc_parameters, vcs, DS_OPTIONAL, VCS_HELP, .min = 1, .max = DS_MAX_VCS),
    DS_COUNT(struct vc_parameters, buffer, DS_OPTIONAL,
             "Flits that each virtual channel holds; by default 8, or as many more as the longest "
             "credit loop needs to keep its link busy",
             .min = 1, .max = 1e9),
    DS_COUNT(struct vc_parameters, route_cycles, "1",
             "Cycles of route computation; 0 is lookahead routing", .max = MAX_STAGE_CYCLES),
    DS_COUNT(struct vc_parameters, switch_cycles, "1", "Cycles of switch traversal", .min = 1,
             .max = MAX_STAGE_CYCLES),
    DS_COUNT(struct vc_parameters, credit_cycles, "0", CREDIT_CYCLES_HELP, .max = 1e6),
    DS_CHOICE(struct vc_parameters, stages, "pipelined|batched", "pipelined",
              "Whether a stage of several cycles starts new work in every cycle, or, as in "
              "BookSim2, only once its last batch has ended"),
    DS_CHOICE(struct vc_parameters, vc_allocator, "islip|separable", "islip",
              "Virtual-channel allocator: iSLIP, or separable input-first"),
    DS_COUNT(struct vc_parameters, vc_iterations, "1", "Iterations of `vc_allocator` per cycle",
             .min = 1, .max = 64),
    DS_CHOICE(struct vc_parameters, switch_allocator, "islip|separable", "islip",
              "Switch allocator: iSLIP, or separable input-first"),
    DS_COUNT(struct vc_parameters, switch_iterations, "1",
             "Iterations of `switch_allocator` per cycle", .min = 1, .max = 64),
    DS_BOOL(struct vc_parameters, speculative, "false",
            "Whether a head flit requests the switch and a virtual channel in the same cycle"),
    DS_BOOL(struct vc_parameters, tail_credit, "false",
            "Whether a virtual channel is reallocated only once its tail's credit has returned"),
    DS_END,
};

static const ds_field fields[] = {DS_FIELDS(struct vc_router, parameters, parameter_fields),
                                  DS_END};
static const ds_router_calls calls = {DS_FLITS_ABI,        vc_get_delay,     vc_get_traits,
                                      vc_create_routers,   vc_receive_flits, vc_step_routers,
                                      vc_find_blocking_vc, vc_report_usage};
static const ds_offer offers[] = {DS_OFFER("router", calls), DS_END};

DS_PLUGIN(router, vc, struct vc_router,
          .summary = "Input-queued router with virtual channels and credits", .fields = fields,
          .offers = offers, .is_hardware = true, .release = vc_release);
