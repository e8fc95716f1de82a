/* Enumerates a routing's states breadth-first, and checks that it connects all ranks. */
#include "fabric_internal.h"

#include <assert.h>

/* Beyond this many steps, a missing route is reported only when a message needs it. */
enum { MAX_CHECK_STEPS = 20000000 };

struct reachability create_reachability(const ds_network_model *model)
{
    size_t slot_count = (size_t)model->fabric.node_count * model->routing_traits.stages;

    return (struct reachability){.model = model,
                                 .live_ranks = ds_live_ranks(model->ctx, &model->fabric),
                                 .state_slots = DS_NEW(model->ctx, uint32_t, slot_count)};
}

static uint32_t *get_state_slot(const struct reachability *reachability, uint32_t node,
                                uint32_t phase)
{
    size_t phase_count = reachability->model->routing_traits.stages;

    return &reachability->state_slots[node * phase_count + phase];
}

uint32_t get_next_state_index(const struct reachability *reachability, const ds_hop *hop)
{
    uint32_t next_node = reachability->model->fabric.links.items[hop->link].dst;
    uint32_t slot = *get_state_slot(reachability, next_node, hop->stage);

    assert(slot > 0);
    return slot - 1;
}

static void add_state(struct reachability *reachability, uint32_t node, uint32_t phase,
                      uint32_t src)
{
    uint32_t *slot = get_state_slot(reachability, node, phase);

    if (*slot == 0) {
        *DS_PUSH(reachability->model->ctx, &reachability->states) =
            (struct routing_state){.node = node, .phase = phase, .src = src};
        *slot = (uint32_t)reachability->states.count;
    }
}

static bool is_valid_hop(const ds_network_model *model, uint32_t node, const ds_hop *hop)
{
    const ds_fabric *fabric = &model->fabric;

    return hop->link < fabric->links.count && fabric->links.items[hop->link].src == node &&
           !fabric->links.items[hop->link].dead && hop->stage < model->routing_traits.stages;
}

/* Lists the hops of states[index], and adds the states that they lead to. */
static bool expand_state(struct reachability *reachability, size_t index, ds_route route)
{
    const ds_network_model *model = reachability->model;
    struct routing_state state = reachability->states.items[index];
    size_t required_capacity = reachability->hops.count + model->routing_traits.max_hops + 1;

    if (required_capacity > reachability->hops.capacity) {
        reachability->hops.capacity = 2 * required_capacity;
        reachability->hops.items = ds_resize(model->ctx, reachability->hops.items,
                                             reachability->hops.capacity, sizeof(ds_hop));
    }

    ds_hop *hops = &reachability->hops.items[reachability->hops.count];

    route.stage = state.phase;
    state.first_hop = (uint32_t)reachability->hops.count;
    state.hop_count = model->routing.calls->next(model->routing.state, state.node, &route, hops);
    if (state.hop_count == 0 && state.node != route.dst) {
        return report_missing_route(model, state.src, route.dst, state.node);
    }
    reachability->states.items[index] = state;
    reachability->hops.count += state.hop_count;
    reachability->step_count += state.hop_count + 1;
    for (uint32_t i = 0; i < state.hop_count; i++) {
        if (!is_valid_hop(model, state.node, &hops[i])) {
            return ds_fail(model->routing.ctx,
                           "invalid hop from %s toward rank %u: link %u must be a live link from "
                           "that node, and stage %u must be less than traits.stages (%u)",
                           ds_show_node(&model->fabric, state.node).text, route.dst, hops[i].link,
                           hops[i].stage, model->routing_traits.stages);
        }
        add_state(reachability, model->fabric.links.items[hops[i].link].dst, hops[i].stage,
                  state.src);
    }
    return true;
}

bool enumerate_routing_states(struct reachability *reachability, uint32_t dst, uint32_t via)
{
    for (size_t i = 0; i < reachability->states.count; i++) {
        const struct routing_state *state = &reachability->states.items[i];

        *get_state_slot(reachability, state->node, state->phase) = 0;
    }
    reachability->states.count = 0;
    reachability->hops.count = 0;
    for (size_t i = 0; i < reachability->live_ranks.count; i++) {
        uint32_t src = reachability->live_ranks.items[i];

        if (src != dst) {
            add_state(reachability, src, 0, src);
        }
    }
    for (size_t i = 0; i < reachability->states.count; i++) {
        if (!expand_state(reachability, i, (ds_route){.dst = dst, .via = via})) {
            return false;
        }
    }
    return true;
}

/* Skips a `node` that is not a live rank, and every node once the step limit is reached. */
static bool check_routes_to_node(struct reachability *reachability, uint32_t node)
{
    const ds_network_model *model = reachability->model;

    if (node >= model->fabric.ranks || model->fabric.nodes[node].dead ||
        reachability->step_count >= MAX_CHECK_STEPS) {
        return true;
    }
    return enumerate_routing_states(reachability, node,
                                    model->routing_traits.indirect ? node : DS_NONE);
}

bool check_routes_exist(const ds_network_model *model)
{
    const ds_fabric *fabric = &model->fabric;
    struct reachability reachability = create_reachability(model);

    /* The destinations of failed links are the most likely to be unreachable, so they go first. */
    for (size_t id = 0; id < fabric->links.count; id++) {
        const ds_link *link = &fabric->links.items[id];

        if (link->dead && !check_routes_to_node(&reachability, link->dst)) {
            return false;
        }
    }
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        if (!check_routes_to_node(&reachability, rank)) {
            return false;
        }
    }
    return true;
}
