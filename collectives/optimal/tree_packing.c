/* Packs trees and paths by negotiated congestion, as the PathFinder router does. In each pass,
 * every piece is ripped up and rerouted at the current arc costs. One more piece on an arc costs
 *
 *     max(0, multiplier + penalty * (load + 1 - slots)) + a small term that grows with the load
 *
 * After each pass, the multipliers of overloaded arcs rise: this is the method of multipliers. The
 * penalty starts low, which favors short and shallow routes, and grows until the loads fit. */
#include "tree_packing.h"

#include <desim/indices.h>
#include <glib.h>
#include <math.h>

constexpr int MIN_PASSES = 3;
constexpr int MAX_PASSES = 200;
constexpr double BASE_PENALTY = 50.0;   /* in links of depth, at twice an arc's target load */
constexpr double PENALTY_GROWTH = 50.0; /* the last pass's penalty over the base penalty */
constexpr double MULTIPLIER_STEP = 0.3;

struct packer {
    const struct problem *problem;
    struct tree_builder builder;
    struct packing current;
    struct route candidate;              /* scratch space for rerouting one piece */
    double *loads, *slots, *multipliers; /* by arc; loads and slots are in pieces */
    double target_congestion, penalty;
    ds_random random;
};

/* ---- Arc costs ---- */

/* The last two terms favor short paths and idle arcs even where nothing is overloaded. */
static double compute_directed_cost(const struct packer *packer, uint32_t arc)
{
    double load = packer->loads[arc] + 1;
    double cost = packer->multipliers[arc] + packer->penalty * (load - packer->slots[arc]);

    return MAX(cost, 0) + 0.25 + 0.25 * load / (packer->slots[arc] + 1);
}

static void update_arc_cost(struct packer *packer, uint32_t arc)
{
    const uint32_t *reverse_arcs = packer->problem->reverse_arcs;
    double cost = compute_directed_cost(packer, arc);

    if (reverse_arcs) {
        cost = (cost + compute_directed_cost(packer, reverse_arcs[arc])) / 2;
        packer->builder.arc_costs[reverse_arcs[arc]] = cost;
    }
    packer->builder.arc_costs[arc] = cost;
}

static void add_load(struct packer *packer, uint32_t arc, double weight)
{
    packer->loads[arc] += weight;
    if (packer->problem->reverse_arcs) {
        packer->loads[packer->problem->reverse_arcs[arc]] += weight;
    }
    update_arc_cost(packer, arc);
}

static void add_unit_load(void *packer, uint32_t arc)
{
    add_load(packer, arc, 1);
}

static void commit_route(struct packer *packer, const struct route *route)
{
    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
        for (size_t i = 0; i < route->arcs[direction].count; i++) {
            add_load(packer, route->arcs[direction].items[i], route->weight);
        }
    }
}

/* Removes the route's load. Returns the cost of committing it again, or INFINITY if it is empty. */
static double rip_up_route(struct packer *packer, const struct route *route)
{
    double cost = route->depth_sum;

    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
        for (size_t i = 0; i < route->arcs[direction].count; i++) {
            add_load(packer, route->arcs[direction].items[i], -route->weight);
            cost += packer->builder.arc_costs[route->arcs[direction].items[i]];
        }
    }
    return route->dilation > 0 ? cost : INFINITY;
}

/* ---- One pass ---- */

/* Returns an empty route for the same piece as `route`. */
static struct route *reset_candidate(struct packer *packer, const struct route *route)
{
    struct route *candidate = &packer->candidate;

    candidate->root = route->root;
    candidate->target = route->target;
    candidate->weight = route->weight;
    candidate->arcs[DOWNWARD].count = candidate->arcs[UPWARD].count = 0;
    candidate->depth_sum = candidate->dilation = 0;
    return candidate;
}

/* A swap, so that the next candidate reuses the arrays of the old route. */
static void accept_candidate(struct packer *packer, struct route *route)
{
    struct route old_route = *route;

    *route = packer->candidate;
    packer->candidate = old_route;
}

static bool can_exchange_edges(const struct problem *problem)
{
    return problem->reverse_arcs && !has_switches(problem);
}

/* The tree is grown once, and then follows the costs by edge exchange. */
static void improve_tree(struct packer *packer, struct route *route)
{
    if (rip_up_route(packer, route) == INFINITY) {
        grow_tree(&packer->builder, route, DOWNWARD, nullptr, nullptr);
    }
    exchange_edges(&packer->builder, route);
    route->dilation *= 2; /* up and down */
    commit_route(packer, route);
}

static void regrow_trees(struct packer *packer, struct route *route)
{
    const struct problem *problem = packer->problem;
    double old_cost = rip_up_route(packer, route);
    struct route *candidate = reset_candidate(packer, route);

    /* On one-way links, the root decides which arcs an all-reduce's two trees must cross. */
    if (problem->centers.count > 0 && !problem->reverse_arcs && route->dilation > 0 &&
        ds_random_below(&packer->random, 2)) {
        candidate->root = ds_random_below(&packer->random, problem->collective->members);
    }
    if (problem->has_direction[DOWNWARD]) {
        grow_tree(&packer->builder, candidate, DOWNWARD, add_unit_load, packer);
    }
    if (problem->reverse_arcs) {
        candidate->dilation *= 2; /* the upward tree is the reverse of the downward one */
    } else if (problem->has_direction[UPWARD]) {
        grow_tree(&packer->builder, candidate, UPWARD, add_unit_load, packer);
    }
    if (rip_up_route(packer, candidate) <= old_cost) {
        accept_candidate(packer, route);
    }
    commit_route(packer, route);
}

/* Moves a piece to the path that the last search found, if that path is still the cheaper one. */
static void reroute_path(struct packer *packer, struct route *route)
{
    const ds_arc *arcs = packer->problem->graph.arcs.items;
    const uint32_t *via = packer->builder.forward.via;
    double gain = rip_up_route(packer, route);
    struct route *candidate = reset_candidate(packer, route);
    ds_counts *path = &candidate->arcs[DOWNWARD];

    for (uint32_t node = route->target; node != route->root; node = arcs[via[node]].from) {
        *DS_PUSH(packer->problem->ctx, path) = via[node];
        gain -= packer->builder.arc_costs[via[node]];
        candidate->dilation += arcs[via[node]].link == DS_NONE ? 0 : 1;
    }
    ds_reverse(path->items, path->count);
    if (gain > 0) {
        accept_candidate(packer, route);
    }
    commit_route(packer, route);
}

/* One Dijkstra search serves all the pieces that a member sends in one part. */
static void reroute_all_paths(struct packer *packer)
{
    const ds_capacity *graph = &packer->problem->graph;
    struct tree_builder *builder = &packer->builder;
    size_t part_count = packer->current.chunking.part_count;

    for (size_t part = 0; part < part_count; part++) {
        for (uint32_t src = 0; src < graph->members; src++) {
            size_t first_dst = ds_random_below(&packer->random, graph->members);

            ds_search_paths(&builder->forward, graph, src, builder->arc_costs, builder->node_order);
            for (size_t i = 0; i < graph->members; i++) {
                size_t dst = (first_dst + i) % graph->members;
                size_t shard = dst * graph->members + src;

                if (dst != src) {
                    reroute_path(packer, &packer->current.routes[shard * part_count + part]);
                }
            }
        }
    }
}

static void run_pass(struct packer *packer)
{
    const struct problem *problem = packer->problem;
    size_t part_count = packer->current.chunking.part_count;

    for (uint32_t arc = 0; arc < problem->graph.arcs.count; arc++) {
        ds_rate capacity = problem->graph.arcs.items[arc].capacity;

        /* The pieces of an uneven all-to-all have fractional weights. */
        packer->slots[arc] = problem->collective->counts
                                 ? packer->target_congestion * capacity
                                 : count_slots(packer->target_congestion, capacity);
    }
    for (uint32_t arc = 0; arc < problem->graph.arcs.count; arc++) {
        update_arc_cost(packer, arc);
    }
    if (problem->collective->op == DS_ALLTOALL) {
        reroute_all_paths(packer);
        return;
    }
    for (size_t part = 0; part < part_count; part++) {
        for (size_t shard = 0; shard < problem->shard_count; shard++) {
            struct route *route = &packer->current.routes[shard * part_count + part];

            if (can_exchange_edges(problem)) {
                improve_tree(packer, route);
            } else {
                regrow_trees(packer, route);
            }
        }
    }
}

/* ---- Between passes ---- */

static void evaluate_packing(struct packer *packer)
{
    const ds_capacity *graph = &packer->problem->graph;
    struct chunking *chunking = &packer->current.chunking;

    chunking->congestion = 0;
    chunking->dilation = packer->problem->min_dilation;
    for (size_t arc = 0; arc < graph->arcs.count; arc++) {
        chunking->congestion =
            fmax(chunking->congestion, packer->loads[arc] / graph->arcs.items[arc].capacity);
    }
    for (size_t i = 0; i < packer->current.route_count; i++) {
        chunking->dilation = fmax(chunking->dilation, packer->current.routes[i].dilation);
    }
    packer->current.pipelining = choose_pipelining(packer->problem, *chunking);
}

/* Returns how far the congestion exceeds its target, in a mean that the multipliers weight. */
static double update_multipliers(struct packer *packer)
{
    const ds_capacity *graph = &packer->problem->graph;
    double weighted_overload = 0;
    double weighted_capacity = 0;

    for (size_t arc = 0; arc < graph->arcs.count; arc++) {
        double overload = packer->loads[arc] - packer->slots[arc];
        double *multiplier = &packer->multipliers[arc];

        *multiplier = fmax(0, *multiplier + MULTIPLIER_STEP * packer->penalty * overload);
        weighted_overload += *multiplier * overload;
        weighted_capacity += *multiplier * graph->arcs.items[arc].capacity;
    }
    return weighted_capacity > 0 ? weighted_overload / weighted_capacity
                                 : -packer->target_congestion / 100;
}

/* Replaces each arc by its reverse, unless `reverse_arcs` is nullptr. */
static void copy_arcs(ds_context *ctx, ds_counts *to, const ds_counts *from,
                      const uint32_t *reverse_arcs)
{
    to->count = 0;
    for (size_t i = 0; i < from->count; i++) {
        *DS_PUSH(ctx, to) = reverse_arcs ? reverse_arcs[from->items[i]] : from->items[i];
    }
}

static void save_packing(const struct packer *packer, struct packing *saved)
{
    ds_context *ctx = packer->problem->ctx;
    const uint32_t *reverse_arcs = packer->problem->reverse_arcs;

    saved->chunking = packer->current.chunking;
    saved->pipelining = packer->current.pipelining;
    for (size_t i = 0; i < saved->route_count; i++) {
        const struct route *from = &packer->current.routes[i];
        struct route *to = &saved->routes[i];

        to->root = from->root;
        copy_arcs(ctx, &to->arcs[DOWNWARD], &from->arcs[DOWNWARD], nullptr);
        copy_arcs(ctx, &to->arcs[UPWARD], &from->arcs[reverse_arcs ? DOWNWARD : UPWARD],
                  reverse_arcs);
    }
}

/* Returns a packing of empty routes, at infinite cost. */
static struct packing create_packing(const struct problem *problem, struct chunking chunking)
{
    const ds_collective *collective = problem->collective;
    size_t route_count = problem->shard_count * chunking.part_count;
    struct route *routes = DS_NEW(problem->ctx, struct route, route_count);

    for (size_t i = 0; i < route_count; i++) {
        struct route *route = &routes[i];

        route->root = (uint32_t)(i / chunking.part_count % collective->members);
        route->target = (uint32_t)(i / chunking.part_count / collective->members);
        route->weight = 1;
        if (problem->centers.count > 0) {
            route->root = problem->centers.items[i % problem->centers.count];
        } else if (ds_op_has_root(collective->op)) {
            route->root = collective->root;
        } else if (collective->counts) {
            size_t pair = (size_t)route->root * collective->members + route->target;

            route->weight =
                (double)collective->counts[pair] * collective->element_bytes / problem->shard_bytes;
        }
    }
    return (struct packing){chunking, {.round_count = 1, .cost = INFINITY}, routes, route_count};
}

void free_packing(ds_context *ctx, struct packing *packing)
{
    for (size_t i = 0; i < packing->route_count; i++) {
        FREE_ALL(ctx, packing->routes[i].arcs[DOWNWARD].items,
                 packing->routes[i].arcs[UPWARD].items);
    }
    ds_free(ctx, packing->routes);
}

/* In these cases trees that meet the cut bound exist, by the theorems of Edmonds (arborescences)
 * and Nash-Williams (spanning trees). In the others, the target may have to be relaxed. */
static bool is_target_feasible(const struct problem *problem)
{
    return !has_switches(problem) && problem->collective->op != DS_ALLTOALL &&
           (problem->reverse_arcs || problem->collective->op != DS_ALLREDUCE);
}

/* True if even the target congestion would save no time, as when latency dominates. */
static bool is_cost_minimal(const struct problem *problem, struct chunking target,
                            const struct packing *best)
{
    target.dilation = best->chunking.dilation;
    return best->pipelining.cost <= choose_pipelining(problem, target).cost * 1.001;
}

static void run_passes(struct packer *packer, struct chunking target, struct packing *best,
                       double *remaining_work)
{
    const struct problem *problem = packer->problem;
    double pass_work =
        estimate_routing_work(problem) * target.part_count * (can_exchange_edges(problem) ? 3 : 1);
    uint32_t pass_count = (uint32_t)fmax(MIN_PASSES, fmin(MAX_PASSES, *remaining_work / pass_work));
    double base_penalty = BASE_PENALTY / fmax(1, target.congestion * problem->mean_bandwidth);
    uint64_t piece_bytes = (uint64_t)ceil(problem->shard_bytes / target.part_count);
    double piece_s =
        (double)ds_wire_bytes(problem->collective->network, piece_bytes) / problem->mean_bandwidth;
    /* If a piece takes less time than a hop, queueing is better than a detour. */
    double min_penalty = fmin(base_penalty, piece_s / problem->mean_hop_delay_s);
    double max_penalty = base_penalty * PENALTY_GROWTH;

    for (uint32_t pass = 0; pass < pass_count; pass++) {
        packer->penalty =
            min_penalty * pow(max_penalty / min_penalty, (double)pass / (pass_count - 1));
        run_pass(packer);
        *remaining_work -= pass_work;
        evaluate_packing(packer);
        if (packer->current.pipelining.cost < best->pipelining.cost) {
            save_packing(packer, best);
        }
        if (packer->current.chunking.congestion <= target.congestion * 1.001 ||
            is_cost_minimal(problem, target, best)) {
            break;
        }
        double excess = update_multipliers(packer);

        if (!is_target_feasible(problem) && pass >= pass_count / 3) {
            packer->target_congestion =
                fmax(target.congestion, packer->target_congestion + excess / 2);
        }
    }
}

struct packing pack_routes(const struct problem *problem, struct chunking target,
                           double *remaining_work)
{
    ds_context *ctx = problem->ctx;
    struct packing best = create_packing(problem, target);
    struct packer packer = {
        .problem = problem,
        .builder = create_tree_builder(problem),
        .current = create_packing(problem, target),
        .loads = DS_NEW(ctx, double, problem->graph.arcs.count),
        .slots = DS_NEW(ctx, double, problem->graph.arcs.count),
        .multipliers = DS_NEW(ctx, double, problem->graph.arcs.count),
        .target_congestion = target.congestion,
    };

    run_passes(&packer, target, &best, remaining_work);
    free_tree_builder(&packer.builder);
    free_packing(ctx, &packer.current);
    FREE_ALL(ctx, packer.candidate.arcs[DOWNWARD].items, packer.candidate.arcs[UPWARD].items,
             packer.loads, packer.slots, packer.multipliers);
    return best;
}
