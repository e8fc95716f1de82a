/* The capacity graph: the fabric as a flow network for one group, for bounds and for synthesis.
 *
 * Nodes 0 .. members - 1 are the members, which store, copy and reduce data. The other nodes only
 * forward: switches, ranks outside the group, and the routers of members with an injection limit.
 * Nodes and links that the group's traffic cannot use are omitted. */
#ifndef DESIM_CAPACITY_H
#define DESIM_CAPACITY_H

#include <desim/collective.h>

/* ABI: frozen. */
typedef struct ds_arc {
    uint32_t from, to;
    uint32_t link; /* the fabric's link id; DS_NONE between a member and its own router */
    ds_rate capacity;
    ds_time delay; /* the link's latency plus the delay of the router at its destination */
} ds_arc;

/* ABI: new members are taken from `reserved`. */
typedef struct ds_capacity {
    ds_context *ctx;
    uint32_t members, nodes; /* counts */
    DS_ARRAY(ds_arc) arcs;
    ds_adjacency out, in; /* arc ids by node */
    uint32_t *places;     /* by node: its id in the fabric */
    uint64_t reserved[4];
} ds_capacity;

/* Builds the graph. It omits the `excluded_ranks` that are not members. */
ds_capacity ds_capacity_of(ds_context *ctx, const ds_collective *collective,
                           ds_counts excluded_ranks);

/* Transposes the graph. Arc ids do not change. */
void ds_capacity_reverse(ds_capacity *graph);

void ds_capacity_free(ds_capacity *graph);

/* ---- Best-first search ---- */

/* An indexed min-heap of nodes with decrease-key, for Dijkstra's algorithm and its variants.
 * ABI: new members are taken from `reserved`. */
typedef struct ds_search {
    double *key;       /* by node; valid once the node has been offered in this search */
    uint32_t *via;     /* by node: the arc that was offered with `key` */
    uint32_t *heap;    /* node ids */
    uint32_t *slot;    /* by node: its index in `heap`, or DS_NONE after its removal */
    uint32_t size;     /* of `heap` */
    uint64_t *offered; /* by node: the last epoch in which it was offered */
    uint64_t epoch;    /* numbers the searches */
    uint64_t reserved[2];
} ds_search;

ds_search ds_search_new(const ds_capacity *graph);
void ds_search_free(const ds_capacity *graph, ds_search *search);

/* Begins a new search, in constant time. */
static inline void ds_search_start(ds_search *search)
{
    search->epoch++;
    search->size = 0;
}

/* Whether `key` is less than every key that was offered for `node` in this search. */
static inline bool ds_search_improves(const ds_search *search, uint32_t node, double key)
{
    return search->offered[node] != search->epoch || key < search->key[node];
}

/* Inserts `node` or decreases its key. ds_search_improves() must hold, unless the node has been
 * removed from the heap; it is then inserted again. */
void ds_search_offer(ds_search *search, uint32_t node, double key, uint32_t via);

/* Removes and returns the node with the minimum key; DS_NONE if the heap is empty. */
uint32_t ds_search_next(ds_search *search);

/* Dijkstra's algorithm from `source`, with the arc `lengths`, until every member is settled. The
 * distances are in `key` and the predecessor arcs in `via`. Writes the settled nodes to `order` by
 * ascending distance, and returns their number. */
uint32_t ds_search_paths(ds_search *search, const ds_capacity *graph, uint32_t source,
                         const double *lengths, uint32_t *order);

/* ---- The bandwidth bound ---- */

/* ABI: new members are taken from `reserved`. */
typedef struct ds_bottleneck {
    double seconds; /* for the payload, without headers */
    ds_counts arcs; /* the arcs of the cut that sets the bound, if one does; ds_free() the items */
    uint64_t reserved[2];
} ds_bottleneck;

/* `graph` must belong to `collective`. The call reverses it temporarily. */
ds_bottleneck ds_bottleneck_of(ds_capacity *graph, const ds_collective *collective);

/* The interface "flow-solver". ABI: it grows at the end. */
typedef struct ds_flow_solver_calls {
    /* Solves the maximum concurrent flow problem for demand[src * members + dst], and writes the
     * optimal dual solution to `lengths`, by arc. Returns false if it finds no optimum. */
    bool (*solve)(const ds_capacity *graph, const double *demand, double *lengths);
} ds_flow_solver_calls;

typedef DS_BINDING(ds_flow_solver_calls) ds_flow_solver;

#endif
