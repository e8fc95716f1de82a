/* There are two reasons to leave a path of several links to the routing.
 *
 * With finite buffers, only the routing's own paths are deadlock-free alongside any other traffic.
 * A network that sizes its virtual channels adds some for the other paths. Those paths are then
 * removed only if their channel dependency graph has a cycle, which keeps the added number small.
 *
 * Under in_flight, an explicit path occupies the link to its switch until delivery, whereas a
 * routed transfer waits only for transfers between the same two ranks. */
#include "plugins/sdk/internal/cycle_search.h"
#include "tree_packing.h"

/* A link depends on the next link of an explicit path. */
static bool has_dependency_cycle(const ds_schedule *schedule)
{
    size_t link_count = schedule->collective.network->fabric.links.count;
    edge_array edges = {};

    for (size_t i = 0; i < schedule->steps.count; i++) {
        const ds_step *step = &schedule->steps.items[i];

        for (uint32_t hop = 1; hop < step->hops; hop++) {
            const uint32_t *path = &schedule->paths.items[step->path];

            *DS_PUSH(schedule->ctx, &edges) = (struct directed_edge){path[hop - 1], path[hop]};
        }
    }
    ds_counts cycle = find_cycle_in_edges(schedule->ctx, &edges, link_count);

    FREE_ALL(schedule->ctx, cycle.items, edges.items);
    return cycle.count > 0;
}

/* Removes each path that begins with a link to a switch and that the routing may take itself. */
static void unpin_switched_paths(ds_schedule *schedule)
{
    const ds_network_model *network = schedule->collective.network;
    ds_hop *hops = DS_NEW(schedule->ctx, ds_hop, network->routing_traits.max_hops + 1);

    for (ds_val value = 0; value < schedule->steps.count; value++) {
        const ds_step *step = &schedule->steps.items[value];

        if (step->hops < 2) {
            continue;
        }
        const uint32_t *path = &schedule->paths.items[step->path];

        if (network->fabric.links.items[path[0]].dst >= network->fabric.ranks &&
            ds_is_routed_path(network, path, step->hops, hops)) {
            ds_use_path(schedule, value, nullptr, 0);
        }
    }
    ds_free(schedule->ctx, hops);
}

void unpin_paths(ds_schedule *schedule)
{
    const ds_network_model *network = schedule->collective.network;
    bool has_finite_buffers = network->vcs > 0;

    if (has_finite_buffers && (!network->has_automatic_vcs || has_dependency_cycle(schedule))) {
        ds_unpin_off_route_paths(schedule);
    }
    if (schedule->collective.in_flight > 0) {
        unpin_switched_paths(schedule);
    }
}
