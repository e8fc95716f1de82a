/* Proves a routing deadlock-free by showing that its channel dependency graph is acyclic (Dally and
 * Seitz). A channel is one virtual channel (VC) of one link. For a routing with escape channels, it
 * checks the extended graph (Duato): only escape channels are vertices, and one also depends on
 * another that a packet can request after any number of adaptive hops. */
#include "fabric_internal.h"

#include "plugins/sdk/internal/cycle_search.h"

enum { MAX_PROOF_STEPS = 150000000, MAX_LISTED_CHANNELS = 48 };

struct link_channels {
    DS_ARRAY(ds_channel_dependency) dependencies; /* those with this link as `held_link` */
    uint64_t escape_vcs, adaptive_vcs;
};

struct deadlock_proof {
    const ds_network_model *model;
    struct reachability reachability;
    struct link_channels *links;
    /* Consecutive VCs that every hop treats alike are equivalent. This mask has the first VC of
     * each such range, and only those are searched. */
    uint64_t representative_vcs;
    uint32_t vc_count; /* in the cycle search, a channel's id is link * vc_count + vc */

    /* For the depth-first searches through adaptive hops. */
    ds_counts state_stack;
    uint64_t *last_search_ids; /* by routing state: the last search that reached it */
    uint64_t search_id;
};

/* Returns the highest priority of the state's escape hops. Without DS_PICK_ANY, all hops count. */
static uint32_t get_escape_priority(const struct deadlock_proof *proof,
                                    const struct routing_state *state)
{
    if (proof->model->routing_traits.pick != DS_PICK_ANY) {
        return UINT32_MAX;
    }
    return find_lowest_priority(&proof->reachability.hops.items[state->first_hop],
                                state->hop_count);
}

/* A terminal's link cannot be part of a cycle. */
static bool is_between_routers(const struct deadlock_proof *proof, const ds_hop *hop)
{
    return ds_joins_routers(&proof->model->fabric, &proof->model->fabric.links.items[hop->link]);
}

static void add_vc_boundaries(struct deadlock_proof *proof, uint64_t vcs)
{
    proof->representative_vcs |= vcs ^ (vcs << 1);
}

static inline void add_dependency(struct deadlock_proof *proof, ds_channel_dependency dependency)
{
    struct link_channels *link = &proof->links[dependency.held_link];

    for (size_t i = 0; i < link->dependencies.count; i++) {
        ds_channel_dependency *existing = &link->dependencies.items[i];

        proof->reachability.step_count++;
        if (existing->requested_link == dependency.requested_link &&
            existing->held_vcs == dependency.held_vcs) {
            existing->requested_vcs |= dependency.requested_vcs;
            return;
        }
    }
    *DS_PUSH(proof->model->ctx, &link->dependencies) = dependency;
}

static void push_next_state(struct deadlock_proof *proof, const ds_hop *hop)
{
    uint32_t index = get_next_state_index(&proof->reachability, hop);

    if (proof->last_search_ids[index] != proof->search_id) {
        proof->last_search_ids[index] = proof->search_id;
        *DS_PUSH(proof->model->ctx, &proof->state_stack) = index;
    }
}

/* Adds the direct and indirect dependencies of the escape hop `held`. */
static void add_hop_dependencies(struct deadlock_proof *proof, const ds_hop *held)
{
    proof->search_id++;
    push_next_state(proof, held);
    while (proof->state_stack.count > 0) {
        uint32_t index = proof->state_stack.items[--proof->state_stack.count];
        const struct routing_state *state = &proof->reachability.states.items[index];
        uint32_t escape_priority = get_escape_priority(proof, state);

        proof->reachability.step_count += state->hop_count;
        for (uint32_t i = 0; i < state->hop_count; i++) {
            const ds_hop *hop = &proof->reachability.hops.items[state->first_hop + i];

            if (hop->priority > escape_priority) {
                push_next_state(proof, hop);
            } else if (is_between_routers(proof, hop)) {
                add_dependency(proof,
                               (ds_channel_dependency){held->link, hop->link, held->vcs, hop->vcs});
            }
        }
    }
}

static bool is_step_limit_reached(const struct deadlock_proof *proof)
{
    return proof->reachability.step_count >= MAX_PROOF_STEPS;
}

/* Adds the dependencies of the routing states that were enumerated last. */
static void add_routing_dependencies(struct deadlock_proof *proof)
{
    const struct reachability *reachability = &proof->reachability;

    for (size_t index = 0; index < reachability->states.count && !is_step_limit_reached(proof);
         index++) {
        const struct routing_state *state = &reachability->states.items[index];
        uint32_t escape_priority = get_escape_priority(proof, state);

        for (uint32_t i = 0; i < state->hop_count; i++) {
            const ds_hop *hop = &reachability->hops.items[state->first_hop + i];

            if (!is_between_routers(proof, hop)) {
                continue;
            }
            add_vc_boundaries(proof, hop->vcs);
            if (hop->priority > escape_priority) {
                proof->links[hop->link].adaptive_vcs |= hop->vcs;
            } else {
                proof->links[hop->link].escape_vcs |= hop->vcs;
                add_hop_dependencies(proof, hop);
            }
        }
    }
}

/* A packet on an explicit path has no alternative hop, so its channels count as escape channels. */
static void add_path_dependency(struct deadlock_proof *proof, ds_channel_dependency dependency)
{
    add_vc_boundaries(proof, dependency.held_vcs);
    add_vc_boundaries(proof, dependency.requested_vcs);
    proof->links[dependency.held_link].escape_vcs |= dependency.held_vcs;
    proof->links[dependency.requested_link].escape_vcs |= dependency.requested_vcs;
    add_dependency(proof, dependency);
}

/* The successor_iterator of the channel dependency graph. `*cursor` is the dependency's index times
 * DS_MAX_VCS, plus the next VC to try. */
static uint32_t get_next_requested_channel(void *graph, uint32_t channel, uint64_t *cursor)
{
    const struct deadlock_proof *proof = graph;
    const struct link_channels *link = &proof->links[channel / proof->vc_count];
    uint64_t held_vc = proof->representative_vcs & UINT64_C(1) << channel % proof->vc_count;
    uint64_t untried_vcs = UINT64_MAX << *cursor % DS_MAX_VCS;

    for (size_t i = *cursor / DS_MAX_VCS; i < link->dependencies.count; i++) {
        const ds_channel_dependency *dependency = &link->dependencies.items[i];
        uint64_t vcs = dependency->requested_vcs & proof->representative_vcs & untried_vcs;

        if ((dependency->held_vcs & held_vc) && vcs) {
            uint32_t vc = (uint32_t)__builtin_ctzll(vcs);

            *cursor = i * DS_MAX_VCS + vc + 1;
            return dependency->requested_link * proof->vc_count + vc;
        }
        untried_vcs = UINT64_MAX;
    }
    return DS_NONE;
}

/* Fails the run if there is a cycle. `subject_suffix` follows the routing's name in the error. */
static bool check_acyclic(struct deadlock_proof *proof, const char *subject_suffix)
{
    const ds_network_model *model = proof->model;
    const char *channel_list = "";

    proof->vc_count = DS_MAX_VCS - (uint32_t)__builtin_clzll(proof->representative_vcs | 1);
    ds_counts cycle = find_cycle(model->ctx, proof, model->fabric.links.count * proof->vc_count,
                                 get_next_requested_channel);

    if (cycle.count == 0) {
        return true;
    }
    for (size_t i = 0; i < ds_min(cycle.count, MAX_LISTED_CHANNELS); i++) {
        channel_list =
            ds_printf(model->ctx, "%s%s%s vc %u", channel_list, i > 0 ? ", " : "",
                      ds_show_link(&model->fabric, cycle.items[i] / proof->vc_count).text,
                      cycle.items[i] % proof->vc_count);
    }
    return ds_fail(model->routing.ctx,
                   "%s routing%s can deadlock: the channel dependency graph has a cycle of %zu "
                   "channels: %s%s",
                   ds_type_name(model->routing.ctx), subject_suffix, cycle.count, channel_list,
                   cycle.count > MAX_LISTED_CHANNELS ? " ..." : "");
}

static const char *describe_proof(const struct deadlock_proof *proof)
{
    bool has_adaptive_vcs = false;

    if (is_step_limit_reached(proof)) {
        return "not proved: there are too many routes to try them all";
    }
    for (size_t id = 0; id < proof->model->fabric.links.count; id++) {
        if (proof->links[id].escape_vcs & proof->links[id].adaptive_vcs) {
            return "not proved: escape channels are also offered at a higher priority";
        }
        if (proof->links[id].adaptive_vcs) {
            has_adaptive_vcs = true;
        }
    }
    return has_adaptive_vcs ? "proved: the escape channels have no cycle of dependencies"
                            : "proved: the channels have no cycle of dependencies";
}

const char *prove_deadlock_free(const ds_network_model *model,
                                const ds_channel_dependency *dependencies, size_t dependency_count)
{
    const ds_fabric *fabric = &model->fabric;
    struct deadlock_proof proof = {.model = model, .reachability = create_reachability(model)};
    ds_counts ranks = proof.reachability.live_ranks;
    size_t via_count = model->routing_traits.indirect ? ranks.count : 1;

    /* Give up at once if the routing states alone would take too many steps. */
    if ((double)ranks.count * (double)via_count * fabric->node_count > MAX_PROOF_STEPS / 4.0) {
        proof.reachability.step_count = MAX_PROOF_STEPS;
        return describe_proof(&proof);
    }
    proof.links = DS_NEW(model->ctx, struct link_channels, fabric->links.count + 1);
    proof.last_search_ids =
        DS_NEW(model->ctx, uint64_t, (size_t)fabric->node_count * model->routing_traits.stages);
    for (size_t i = 0; i < ranks.count * via_count && !is_step_limit_reached(&proof); i++) {
        uint32_t via = model->routing_traits.indirect ? ranks.items[i % via_count] : DS_NONE;

        if (!enumerate_routing_states(&proof.reachability, ranks.items[i / via_count], via)) {
            return nullptr;
        }
        add_routing_dependencies(&proof);
    }
    if (!check_acyclic(&proof, "")) {
        return nullptr;
    }
    for (size_t i = 0; i < dependency_count; i++) {
        add_path_dependency(&proof, dependencies[i]);
    }
    if (dependency_count > 0 && !check_acyclic(&proof, " with the schedule's explicit paths")) {
        return nullptr;
    }
    return describe_proof(&proof);
}
