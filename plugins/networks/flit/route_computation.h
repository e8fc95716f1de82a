/* Route computation and output selection: turns the routing's hops into a packet's candidates. */
#ifndef FLIT_ROUTE_COMPUTATION_H
#define FLIT_ROUTE_COMPUTATION_H

#include "packet_pool.h"
#include "regions.h"
#include "wiring.h"

/* Sets the route_unit and the compute_routes callback of a router region. */
void create_route_unit(struct region *region, const ds_network_model *model,
                       const struct wiring *wiring, const struct packet_pool *packets,
                       const struct explicit_paths *paths);

static inline uint32_t list_hops(const ds_network_model *model, uint32_t node,
                                 const ds_route *route, ds_hop *hops)
{
    return model->routing.calls->next(model->routing.state, node, route, hops);
}

/* Returns the index of the hop whose link has the lowest load. Reservoir sampling breaks ties. */
static inline uint32_t select_least_loaded_hop(const ds_hop *hops, uint32_t count,
                                               uint64_t (*get_load)(const void *, uint32_t link),
                                               const void *state, ds_random *random)
{
    uint32_t best_index = 0, tie_count = 0;
    uint64_t min_load = UINT64_MAX;

    for (uint32_t i = 0; i < count; i++) {
        uint64_t load = get_load(state, hops[i].link);

        if (load < min_load) {
            min_load = load;
            best_index = i;
            tie_count = 1;
        } else if (load == min_load) {
            tie_count++;
            if (ds_random_below(random, tie_count) == 0) {
                best_index = i;
            }
        }
    }
    return best_index;
}

#endif
