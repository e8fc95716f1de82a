/* Routing on any fabric, by breadth-first search.
 *
 * At first each route is searched on demand, so sparse traffic on a large fabric needs no all-pairs
 * table. Destinations are grouped into batches of nearby ranks. A batch gets a table once its
 * searches have cost a quarter as much as the table will. Both searches (digraph.h) give the same
 * routes.
 *
 * In up/down routing (up_down.h), which is deadlock-free, a packet's phase never decreases; it uses
 * only up links in an even phase and only down links in an odd one. A second pair of phases, on its
 * own virtual channels (VCs), permits one down-to-up turn, which makes most routes minimal. */
#ifndef ROUTING_COMMON_GRAPH_ROUTING_H
#define ROUTING_COMMON_GRAPH_ROUTING_H

#include "hops.h"

struct graph_routing;

enum path_policy { SHORTEST_PATHS, UP_DOWN_PATHS };

/* If `vc_count` is 0, buffers are unbounded and either policy permits all shortest paths. Reports
 * an input error and returns nullptr if there are too few VCs for UP_DOWN_PATHS. */
struct graph_routing *graph_routing_create(ds_context *ctx, const ds_fabric *fabric,
                                           uint32_t vc_count, enum path_policy policy,
                                           ds_routing_traits *traits);

/* Returns 1, or 2 if up and down links need separate VCs. */
uint32_t graph_routing_count_min_vcs(ds_context *ctx, const ds_fabric *fabric);

/* Returns the number of VC classes that it uses if it has enough VCs. */
uint32_t graph_routing_count_vc_classes(ds_context *ctx, const ds_fabric *fabric);

/* Writes the permitted hops from `node` toward rank `dst`, and returns their number. `hops` needs
 * capacity for the out-degree of `node`. */
uint32_t graph_routing_list_hops(struct graph_routing *routing, uint32_t node, uint32_t dst,
                                 uint32_t phase, ds_hop *hops);

#endif
