/* The interfaces between the source files of the network model. */
#ifndef FABRIC_FABRIC_INTERNAL_H
#define FABRIC_FABRIC_INTERNAL_H

#include <desim/network.h>

/* Applies the link components and `total_bandwidth` to model->fabric, or reports an input error. */
bool assign_link_parameters(ds_network_model *model);

/* Returns the total bandwidth of the live links. */
ds_rate sum_link_bandwidths(const ds_fabric *fabric);

/* With DS_PICK_ANY, the hops of this priority are the escape hops. */
static inline uint32_t find_lowest_priority(const ds_hop *hops, uint32_t hop_count)
{
    uint32_t priority = UINT32_MAX;

    for (uint32_t i = 0; i < hop_count; i++) {
        priority = (uint32_t)ds_min(priority, hops[i].priority);
    }
    return priority;
}

struct ds_path_selector *create_path_selector(const ds_network_model *model);

/* Reports that a packet from `src` to `dst` has no hop at `node`, and returns false. */
bool report_missing_route(const ds_network_model *model, uint32_t src, uint32_t dst, uint32_t node);

/* Reports an input error and returns false if the routing does not connect all live ranks. */
bool check_routes_exist(const ds_network_model *model);

/* Checks the routing, together with the `dependencies` of explicit paths, and describes the result.
 * If there is a cycle or a missing route, fails the run and returns nullptr. */
const char *prove_deadlock_free(const ds_network_model *model,
                                const ds_channel_dependency *dependencies, size_t dependency_count);

/* Adds the bisection bandwidth to `report`. `live_ranks` must have at least two ranks. */
void report_bisection(const ds_fabric *fabric, ds_counts live_ranks, ds_value *report);

/* ---- The routing states that packets for one destination reach ---- */

/* A node and a routing phase that some packet reaches. */
struct routing_state {
    uint32_t node, phase;
    uint32_t src;                  /* one rank whose packets reach it, for error messages */
    uint32_t first_hop, hop_count; /* its permitted hops, in reachability.hops */
};

struct reachability {
    const ds_network_model *model;
    ds_counts live_ranks;
    uint32_t *state_slots; /* by node * phase count + phase: 1 + its index in `states`, or 0 */
    DS_ARRAY(struct routing_state) states;
    DS_ARRAY(ds_hop) hops;
    uint64_t step_count; /* the states and hops examined, over all destinations */
};

struct reachability create_reachability(const ds_network_model *model);

/* Fills `states` and `hops` for packets from every live rank to `dst`, with `via` as in ds_route.
 * Fails the run and returns false if a state has no hop or an invalid one. */
bool enumerate_routing_states(struct reachability *reachability, uint32_t dst, uint32_t via);

/* Returns the index of the state that `hop`, of the last enumeration, leads to. */
uint32_t get_next_state_index(const struct reachability *reachability, const ds_hop *hop);

#endif
