/* Incremental maximum flow from many sources, each with a finite or infinite supply, to one sink at
 * a time. */
#ifndef BOUNDS_MAX_FLOW_H
#define BOUNDS_MAX_FLOW_H

#include <desim/capacity.h>

/* The caller sets `supply` and `residual`, and may change them between calls. */
struct flow_network {
    const ds_capacity *graph;
    double *supply;   /* by node: the amount that it can still inject */
    double *residual; /* residual capacities: [2 * arc] forward, [2 * arc + 1] backward */

    /* The last breadth-first search from the sink. */
    uint32_t *reached, reached_count; /* nodes, in visiting order */
    struct flow_tree_node *tree;      /* parallel to `reached` */
    bool *is_visited;                 /* by node; all false between searches */
};

/* All supplies and residual capacities start at 0. */
struct flow_network create_flow_network(const ds_capacity *graph);
void free_flow_network(struct flow_network *network);

/* Augments the flow until `demand` has arrived at `sink`, and subtracts the arcs visited from
 * *remaining_work. Returns false if the demand is not met. Unless *remaining_work is then negative,
 * `reached` is the sink side of a minimum cut. */
bool augment_flow(struct flow_network *network, uint32_t sink, double demand,
                  int64_t *remaining_work);

#endif
