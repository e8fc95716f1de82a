/* Selects the links and nodes that faults apply to, and finds the ranks that they disconnect. */
#ifndef FAULTS_FAULTS_H
#define FAULTS_FAULTS_H

#include <desim/fabric.h>

/* The select_ functions report an input error on the parameter `key`, or on its random_ form, and
 * return false if the selection is invalid. */
struct fault_selector {
    ds_context *ctx;
    const ds_fabric *fabric;
    uint64_t seed; /* used if the parameter `seed` is set */
};

/* Fills `link_ids` with the links in `names`, and then both directions of `random_count` live edges
 * between routers. A name is "5-6" (both directions) or "5->6", optionally followed by "/LANE". One
 * string may hold several names, separated by commas. */
bool select_links(const struct fault_selector *selector, const char *key, ds_texts names,
                  uint32_t random_count, ds_counts *link_ids);

/* Checks that `nodes` are less than `node_limit`, sorts them and removes duplicates, and then
 * appends `random_count` other live ranks. */
bool select_nodes(const struct fault_selector *selector, const char *key, uint32_t node_limit,
                  uint32_t random_count, ds_counts *nodes);

/* Returns the `live_ranks` outside the largest strongly connected component. */
ds_counts find_isolated_ranks(ds_context *ctx, const ds_fabric *fabric, ds_counts live_ranks);

#endif
