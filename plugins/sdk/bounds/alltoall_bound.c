/* The all-to-all bound, from the dual of the maximum concurrent flow problem. For any arc lengths,
 *
 *     T >= (sum over pairs of bytes * distance) / (sum over arcs of capacity * length)
 *
 * and the optimal lengths make it tight. A cut is the special case of lengths 0 and 1.
 *
 * Cuts around members, cuts across dimensions and unit lengths are tried first. A small graph is
 * then solved as a linear program. In a larger one, or without solver/clp, the arcs that shortest
 * paths overload are lengthened iteratively. */
#include "bound_search.h"

#include <glib.h>
#include <math.h>

constexpr uint64_t MAX_LP_VARIABLES = 6000;
constexpr uint32_t MAX_ITERATIONS = 200;

static const char congestion_cause[] = "the busiest links, however the traffic is spread";

struct alltoall_search {
    struct bound_search *bound;
    const ds_collective *collective;
    const ds_capacity *graph;
    ds_search paths;
    uint32_t *node_order;  /* its prefixes are the candidate cuts */
    bool *is_inside;       /* by node; all false between sweeps */
    double *lengths;       /* by arc */
    double *loads;         /* by arc: bytes, with all traffic on shortest paths */
    double *transit_bytes; /* by node: what it forwards for the current source */
};

/* The change in the bytes that must enter the set when `member` is added to it. */
static double compute_demand_change(const struct alltoall_search *search, uint32_t member,
                                    uint32_t inside_member_count)
{
    const ds_collective *collective = search->collective;
    double bytes = 0;

    if (!collective->counts) {
        return get_pair_bytes(collective, 0, 1) *
               (collective->members - 1 - 2.0 * inside_member_count);
    }
    consume_work(search->bound, collective->members / 4);
    for (uint32_t other = 0; other < collective->members; other++) {
        bytes += search->is_inside[other] ? -get_pair_bytes(collective, member, other)
                                          : get_pair_bytes(collective, other, member);
    }
    return bytes;
}

/* The change in the capacity into the set when `node` is added to it. */
static double compute_capacity_change(const struct alltoall_search *search, uint32_t node)
{
    const ds_capacity *graph = search->graph;
    double capacity = 0;

    for (uint32_t i = graph->in.first[node]; i < graph->in.first[node + 1]; i++) {
        const ds_arc *arc = &graph->arcs.items[graph->in.ids[i]];

        capacity += search->is_inside[arc->from] ? 0 : arc->capacity;
    }
    for (uint32_t i = graph->out.first[node]; i < graph->out.first[node + 1]; i++) {
        const ds_arc *arc = &graph->arcs.items[graph->out.ids[i]];

        capacity -= search->is_inside[arc->to] ? arc->capacity : 0;
    }
    return capacity;
}

static void mark_prefix(struct alltoall_search *search, uint32_t node_count, bool is_inside)
{
    for (uint32_t i = 0; i < node_count; i++) {
        search->is_inside[search->node_order[i]] = is_inside;
    }
}

/* A sweep cut: proposes the tightest prefix of the first `node_count` nodes of node_order. */
static void propose_sweep_cut(struct alltoall_search *search, uint32_t node_count)
{
    uint32_t member_count = search->graph->members;
    uint32_t inside_member_count = 0;
    double bytes = 0;
    double capacity = 0;
    double best_bytes = 0;
    double best_seconds = get_bound_seconds(search->bound);
    uint32_t best_length = 0;

    for (uint32_t i = 0; i < node_count && inside_member_count < member_count; i++) {
        uint32_t node = search->node_order[i];

        if (node < member_count) {
            bytes += compute_demand_change(search, node, inside_member_count++);
        }
        capacity += compute_capacity_change(search, node);
        search->is_inside[node] = true;
        if (inside_member_count < member_count && capacity > 0 &&
            bytes > best_seconds * capacity * (1 + TOLERANCE)) {
            best_bytes = bytes;
            best_seconds = bytes / capacity;
            best_length = i + 1;
        }
    }
    mark_prefix(search, node_count, false);
    if (best_length > 0) {
        mark_prefix(search, best_length, true);
        propose_cut(search->bound, search->is_inside, best_bytes);
        mark_prefix(search, best_length, false);
    }
}

/* Sweeps along each dimension of the fabric. The search's heap sorts the ranks by coordinate. */
static void propose_dimension_cuts(struct alltoall_search *search)
{
    const ds_fabric *fabric = &search->collective->network->fabric;
    uint32_t stride = 1;

    for (uint32_t dimension = 0; dimension < fabric->dimensions; dimension++) {
        uint32_t node_count = 0;

        ds_search_start(&search->paths);
        for (uint32_t node = 0; node < search->graph->nodes; node++) {
            uint32_t rank = search->graph->places[node];
            uint64_t coordinate = rank / stride % fabric->extent[dimension];

            if (rank < fabric->ranks) {
                ds_search_offer(&search->paths, node, (double)(coordinate * fabric->ranks + rank),
                                DS_NONE);
            }
        }
        while (search->paths.size > 0) {
            search->node_order[node_count++] = ds_search_next(&search->paths);
        }
        propose_sweep_cut(search, node_count);
        stride *= fabric->extent[dimension];
    }
}

/* Proposes the cut into each member and then, on the transposed graph, the cut out of it. */
static void propose_endpoint_cuts(struct bound_search *search)
{
    const ds_collective *collective = search->collective;
    double *bytes = DS_NEW(search->ctx, double, collective->members);
    double even_bytes = get_pair_bytes(collective, 0, 1) * (collective->members - 1);

    for (int direction = 0; direction < 2; direction++) {
        for (uint32_t member = 0; member < collective->members; member++) {
            bytes[member] = collective->counts ? 0 : even_bytes;
            for (uint32_t other = 0; collective->counts && other < collective->members; other++) {
                bytes[member] += search->is_reversed ? get_pair_bytes(collective, member, other)
                                                     : get_pair_bytes(collective, other, member);
            }
        }
        propose_member_cuts(search, bytes);
        reverse_search_graph(search);
    }
    ds_free(search->ctx, bytes);
}

/* Adds the traffic of `source`, on shortest paths, to `loads`, and proposes the sweep cut by
 * distance from it. Returns its sum of bytes * distance. */
static double route_source_traffic(struct alltoall_search *search, uint32_t source)
{
    const ds_capacity *graph = search->graph;
    uint32_t node_count =
        ds_search_paths(&search->paths, graph, source, search->lengths, search->node_order);
    double volume = 0;

    for (uint32_t i = node_count - 1; i > 0; i--) {
        uint32_t node = search->node_order[i];
        uint32_t arc = search->paths.via[node];
        double delivered =
            node < graph->members ? get_pair_bytes(search->collective, source, node) : 0;
        double arc_bytes = search->transit_bytes[node] + delivered;

        volume += delivered * search->paths.key[node];
        search->loads[arc] += arc_bytes;
        search->transit_bytes[graph->arcs.items[arc].from] += arc_bytes;
        search->transit_bytes[node] = 0;
    }
    search->transit_bytes[source] = 0;
    if (search->bound->remaining_work >= 0) { /* with uneven sizes, a sweep reads every pair */
        propose_sweep_cut(search, node_count);
    }
    return volume;
}

/* Proposes the bound of the current arc lengths, and updates `loads`. */
static void propose_lengths(struct alltoall_search *search, const char *cause)
{
    struct bound_search *bound = search->bound;
    double volume = 0;
    double capacity = 0;
    double max_length = 0;

    for (size_t arc = 0; arc < search->graph->arcs.count; arc++) {
        search->loads[arc] = 0;
        capacity += search->lengths[arc] * search->graph->arcs.items[arc].capacity;
        max_length = fmax(max_length, search->lengths[arc]);
    }
    for (uint32_t source = 0; source < search->graph->members; source++) {
        volume += route_source_traffic(search, source);
    }
    if (is_tighter_bound(bound, volume, capacity)) {
        /* Lengths are scaled to at most 1, so that a header on one arc adds at most its size. */
        bound->bytes = volume / max_length;
        bound->capacity = capacity / max_length;
        bound->cut_arcs.count = 0;
        g_strlcpy(bound->cause, cause, sizeof bound->cause);
    }
}

static double compute_max_busy_seconds(const ds_capacity *graph, const double *loads)
{
    double seconds = 0;

    for (size_t arc = 0; arc < graph->arcs.count; arc++) {
        seconds = fmax(seconds, loads[arc] / graph->arcs.items[arc].capacity);
    }
    return seconds;
}

struct solver_request {
    ds_context *ctx;
    ds_flow_solver solver;
};

static bool instantiate_solver(void *argument)
{
    struct solver_request *request = argument;
    DS_AUTO ds_value *type = ds_new_text("clp");

    return ds_instantiate(request->ctx, "solver", type, "flow-solver", &request->solver);
}

/* Returns false if the solver finds no optimum. */
static bool solve_linear_program(struct alltoall_search *search, ds_flow_solver solver)
{
    size_t member_count = search->graph->members;
    double *demand = ds_alloc(search->graph->ctx, member_count * member_count, sizeof *demand);

    for (uint32_t src = 0; src < member_count; src++) {
        for (uint32_t dst = 0; dst < member_count; dst++) {
            demand[src * member_count + dst] = get_pair_bytes(search->collective, src, dst);
        }
    }
    bool is_solved = solver.calls->solve(search->graph, demand, search->lengths);

    if (is_solved) {
        propose_lengths(search, congestion_cause);
    }
    ds_free(search->graph->ctx, demand);
    return is_solved;
}

/* The Frank-Wolfe method on a softmax of the arc utilizations, which sharpens in each iteration. */
static void lengthen_congested_arcs(struct alltoall_search *search, uint64_t iteration_work)
{
    const ds_capacity *graph = search->graph;
    double *mean_loads = DS_NEW(graph->ctx, double, graph->arcs.count);

    for (uint32_t i = 0; i < MAX_ITERATIONS && consume_work(search->bound, iteration_work); i++) {
        for (size_t arc = 0; arc < graph->arcs.count; arc++) {
            mean_loads[arc] += (search->loads[arc] - mean_loads[arc]) / (i + 1);
        }
        double max_seconds = compute_max_busy_seconds(graph, mean_loads);

        for (size_t arc = 0; arc < graph->arcs.count; arc++) {
            double capacity = graph->arcs.items[arc].capacity;
            double utilization = mean_loads[arc] / capacity / max_seconds;

            search->lengths[arc] = exp((2 + 0.3 * i) * (utilization - 1)) / capacity;
        }
        propose_lengths(search, congestion_cause);
    }
    ds_free(graph->ctx, mean_loads);
}

/* Even traffic on a complete grid of equal links. There, iterating gains little over the dimension
 * cuts and the unit lengths. */
static bool is_uniform_grid(const struct alltoall_search *search)
{
    const ds_fabric *fabric = &search->collective->network->fabric;
    const ds_capacity *graph = search->graph;
    bool is_uniform = !search->collective->counts && graph->nodes == graph->members &&
                      fabric->dimensions > 1 && graph->arcs.count == fabric->links.count;

    for (size_t arc = 0; is_uniform && arc < graph->arcs.count; arc++) {
        is_uniform = graph->arcs.items[arc].capacity == graph->arcs.items[0].capacity;
    }
    return is_uniform;
}

/* Returns whether the bound is known to be optimal. */
static bool optimize_lengths(struct alltoall_search *search)
{
    const ds_capacity *graph = search->graph;
    /* The variables of the linear program, and the arc visits of one propose_lengths(). */
    uint64_t flow_count = graph->members * (uint64_t)graph->arcs.count;

    if (!consume_work(search->bound, flow_count)) {
        return false;
    }
    for (size_t arc = 0; arc < graph->arcs.count; arc++) {
        search->lengths[arc] = graph->arcs.items[arc].link == DS_NONE ? 0 : 1;
    }
    propose_lengths(search, "all the links, with every message on a shortest path");
    if (compute_max_busy_seconds(graph, search->loads) <=
        get_bound_seconds(search->bound) * (1 + TOLERANCE)) {
        return true; /* shortest-path routing attains the bound */
    }
    if (flow_count <= MAX_LP_VARIABLES) {
        struct solver_request request = {.ctx = graph->ctx};
        ds_error load_error = {};

        if (ds_try(graph->ctx, instantiate_solver, &request, &load_error)) {
            return solve_linear_program(search, request.solver);
        }
        search->bound->is_solver_missing = true;
    }
    if (!is_uniform_grid(search)) {
        lengthen_congested_arcs(search, flow_count);
    }
    return false;
}

bool search_alltoall_bound(struct bound_search *search)
{
    ds_context *ctx = search->ctx;
    const ds_capacity *graph = search->graph;
    struct alltoall_search alltoall = {
        .bound = search,
        .collective = search->collective,
        .graph = graph,
        .paths = ds_search_new(graph),
        .node_order = DS_NEW(ctx, uint32_t, graph->nodes),
        .is_inside = DS_NEW(ctx, bool, graph->nodes),
        .lengths = DS_NEW(ctx, double, graph->arcs.count + 1),
        .loads = DS_NEW(ctx, double, graph->arcs.count + 1),
        .transit_bytes = DS_NEW(ctx, double, graph->nodes),
    };
    bool is_exact = true;

    propose_endpoint_cuts(search);
    propose_dimension_cuts(&alltoall);
    if (get_bound_seconds(search) > 0) {
        is_exact = optimize_lengths(&alltoall);
    }
    ds_search_free(graph, &alltoall.paths);
    FREE_ALL(ctx, alltoall.node_order, alltoall.is_inside, alltoall.lengths, alltoall.loads,
             alltoall.transit_bytes);
    return is_exact;
}
