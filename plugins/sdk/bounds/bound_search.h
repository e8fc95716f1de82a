/* The state of the search for the tightest bandwidth bound. The algorithms propose candidate cuts,
 * and the capacity of each is computed from the graph itself, so the bound is valid even if an
 * algorithm stops at the work limit. */
#ifndef BOUNDS_BOUND_SEARCH_H
#define BOUNDS_BOUND_SEARCH_H

#include "plugins/sdk/internal/arrays.h"

#include <desim/bound.h>
#include <desim/capacity.h>
#include <math.h>

/* Relative differences below this are treated as rounding errors. */
constexpr double TOLERANCE = 1e-9;

struct bound_search {
    ds_context *ctx;
    const ds_collective *collective;
    ds_capacity *graph;
    bool is_reversed;       /* `graph` is currently transposed */
    int64_t remaining_work; /* in arc visits; negative once the limit is exceeded */
    bool is_exact;          /* no cut of the kinds searched gives a tighter bound */
    bool is_solver_missing; /* the exact algorithm needs solver/clp, which could not be loaded */

    /* The best bound so far: `bytes` must pass through `capacity`. */
    double bytes, capacity;
    ds_counts cut_arcs;
    char cause[256];
};

static inline double get_bound_seconds(const struct bound_search *search)
{
    return search->capacity > 0 ? search->bytes / search->capacity : 0;
}

static inline bool is_tighter_bound(const struct bound_search *search, double bytes,
                                    double capacity)
{
    return capacity > 0 && bytes / capacity > get_bound_seconds(search) * (1 + TOLERANCE);
}

/* Returns false if the work limit is exceeded. */
static inline bool consume_work(struct bound_search *search, uint64_t arc_visits)
{
    search->remaining_work -= (int64_t)arc_visits;
    return search->remaining_work >= 0;
}

void reverse_search_graph(struct bound_search *search);

/* Each proposal replaces the best bound if it is tighter. A bool result tells whether it did. */

/* `bytes` must enter the set of nodes for which is_inside[node] is true. */
bool propose_cut(struct bound_search *search, const bool *is_inside, double bytes);

/* The cuts around single members: bytes[m] must enter member m. */
void propose_member_cuts(struct bound_search *search, const double *bytes);

/* The vector must be exchanged between the parts of a partition. parts[node] is the id of a
 * representative node of its part. Parts without a member only forward. */
bool propose_partition(struct bound_search *search, const uint32_t *parts);

/* Proposes the partition into single nodes. It applies to every operation except all-to-all. */
void propose_singleton_partition(struct bound_search *search);

/* ---- The data that an operation must move ---- */

/* Reduce-scatter and reduce are all-gather and broadcast on the transposed graph. */
static inline bool is_reverse_gather(const ds_collective *collective)
{
    return collective->op == DS_REDUCESCATTER || collective->op == DS_REDUCE;
}

/* The bytes of `member` that must reach every other member; in a reverse gather, the bytes that it
 * must receive from every other. Not for all-to-all. */
static inline double get_member_bytes(const ds_collective *collective, uint32_t member)
{
    uint64_t elements = collective->elements;

    if (ds_op_has_shards(collective->op)) {
        elements =
            elements / collective->members + (member < elements % collective->members ? 1 : 0);
    } else if (ds_op_has_root(collective->op) && member != collective->root) {
        elements = 0;
    }
    return (double)elements * collective->element_bytes;
}

/* The bytes that `src` sends to `dst` in an all-to-all. An even division is rounded down. */
static inline double get_pair_bytes(const ds_collective *collective, uint32_t src, uint32_t dst)
{
    uint64_t elements = collective->counts
                            ? collective->counts[(size_t)src * collective->members + dst]
                            : collective->elements / collective->members;

    return src == dst ? 0 : (double)elements * collective->element_bytes;
}

/* ---- The bounds, each in the file of its name ---- */

/* Every member must receive the input_bytes[m] of every other member m. */
void search_allgather_bound(struct bound_search *search, const double *input_bytes);

void search_allreduce_bound(struct bound_search *search);

/* Returns whether the bound is known to equal that of the maximum concurrent flow. */
bool search_alltoall_bound(struct bound_search *search);

/* Rounds down to picoseconds, with a tolerance for floating-point error. */
static inline ds_time round_bound_down(double ps)
{
    return ds_time_ceil(floor(ps + 0.001));
}

/* Replaces `bound` by the latency bound if that is greater. `bandwidth_ps` is the bandwidth bound,
 * and `cut_capacity` the capacity of the cut that sets it. May leave `graph` transposed. */
void apply_latency_bound(ds_bound *bound, ds_capacity *graph, const ds_collective *collective,
                         double bandwidth_ps, ds_rate cut_capacity);

/* capacity_graph.c: builds graph->out and graph->in from graph->arcs. */
void index_capacity_graph(ds_capacity *graph);

#endif
