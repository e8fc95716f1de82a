/* Virtual channels (VCs) for the explicit paths of a schedule.
 *
 * A path that the routing could take uses the routing's VCs, and so is as deadlock-free as the
 * routing. Any other path is off-route. If the network chooses the number of VCs, off-route paths
 * get layers of VCs above the routing's. Each layer permits a set of turns (pairs of consecutive
 * links) whose channel dependency graph is acyclic, and a packet moves up one layer at any other
 * turn. So no mix of paths and routed traffic can deadlock. If the router sets `vcs`, there are no
 * layers: an off-route hop takes any VC, and only `desim check` tells whether it can deadlock.
 *
 * `hops` is always scratch space for routing_traits.max_hops + 1 entries. */
#ifndef FLIT_EXPLICIT_PATHS_H
#define FLIT_EXPLICIT_PATHS_H

#include <desim/network.h>
#include <glib.h>

struct explicit_path {
    const uint32_t *links;
    uint32_t hop_count;
    bool is_layered; /* from needs_path_layers() */
};

struct explicit_paths {
    DS_ARRAY(struct explicit_path) declared;
    const ds_network_model *model;
    uint64_t routing_vc_mask;
    uint32_t layer_count, vcs_per_layer;
    GHashTable *permitted_turns; /* of all layers; may be nullptr */
};

/* Builds the layers for paths->declared. Returns false after an input error. */
bool build_path_layers(struct explicit_paths *paths, const ds_network_model *model,
                       ds_router_traits traits);

bool needs_path_layers(const struct explicit_paths *paths, struct explicit_path path, ds_hop *hops);

/* Returns hop `index` of `path`, with the VCs that it may use. On a layered path, the stage of the
 * route and of the hop is the layer. */
ds_hop get_explicit_hop(const struct explicit_paths *paths, struct explicit_path path,
                        uint32_t index, const ds_route *route, ds_hop *hops);

/* ds_network_check(), with the channel dependencies of the declared paths. */
bool check_explicit_paths(const struct explicit_paths *paths, ds_value *report);

#endif
