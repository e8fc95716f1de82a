/* Builds the capacity graph of a group, checks that it is connected, and measures it. */
#include "problem.h"

#include <math.h>

constexpr int LANDMARK_COUNT = 8;
constexpr double MAX_ROUTING_WORK = 2e9; /* arc visits */
constexpr double MAX_ROUND_TRANSFERS = 2e7;

/* ---- Reverse arcs ---- */

static uint32_t find_unpaired_reverse_arc(const ds_capacity *graph, const uint32_t *reverse_arcs,
                                          const ds_arc *arc)
{
    for (uint32_t i = graph->out.first[arc->to]; i < graph->out.first[arc->to + 1]; i++) {
        uint32_t id = graph->out.ids[i];
        const ds_arc *other = &graph->arcs.items[id];

        if (other->to == arc->from && reverse_arcs[id] == DS_NONE &&
            (other->capacity == arc->capacity || arc->link == DS_NONE)) {
            return id;
        }
    }
    return DS_NONE;
}

/* Returns nullptr if some arc has no reverse arc. */
static uint32_t *pair_reverse_arcs(const ds_capacity *graph)
{
    uint32_t *reverse_arcs = NEW_NONE_IDS(graph->ctx, graph->arcs.count);

    for (uint32_t arc = 0; arc < graph->arcs.count; arc++) {
        if (reverse_arcs[arc] == DS_NONE) {
            reverse_arcs[arc] =
                find_unpaired_reverse_arc(graph, reverse_arcs, &graph->arcs.items[arc]);
        }
        if (reverse_arcs[arc] == DS_NONE) {
            ds_free(graph->ctx, reverse_arcs);
            return nullptr;
        }
        reverse_arcs[reverse_arcs[arc]] = arc;
    }
    return reverse_arcs;
}

/* ---- Eccentricities, estimated from the distances to a few landmarks ---- */

struct landmark_search {
    ds_search search;
    uint32_t *node_order;
    double *arc_lengths;                   /* 1 for a link, else 0 */
    double *min_distances, *max_distances; /* by member, over the landmarks so far */
};

static bool add_landmark(const struct problem *problem, struct landmark_search *landmarks,
                         enum direction direction, uint32_t landmark, ds_error *error)
{
    const ds_capacity *graph = get_graph(problem, direction);
    ds_search *search = &landmarks->search;

    ds_search_paths(search, graph, landmark, landmarks->arc_lengths, landmarks->node_order);
    for (uint32_t member = 0; member < graph->members; member++) {
        if (search->offered[member] != search->epoch) {
            return ds_error_set(error, DS_BAD_INPUT, "rank %u cannot reach rank %u",
                                graph->places[direction == DOWNWARD ? landmark : member],
                                graph->places[direction == DOWNWARD ? member : landmark]);
        }
        double distance = search->key[member];

        landmarks->min_distances[member] = fmin(landmarks->min_distances[member], distance);
        landmarks->max_distances[member] = fmax(landmarks->max_distances[member], distance);
    }
    return true;
}

static uint32_t find_max_index(const double *values, uint32_t count)
{
    uint32_t max_index = 0;

    for (uint32_t i = 1; i < count; i++) {
        if (values[i] > values[max_index]) {
            max_index = i;
        }
    }
    return max_index;
}

/* An all-reduce goes to a center and back, so its dilation is twice the radius. */
static void find_centers(struct problem *problem, const double *eccentricities)
{
    double radius = INFINITY;

    for (uint32_t member = 0; member < problem->graph.members; member++) {
        radius = fmin(radius, eccentricities[member]);
    }
    for (uint32_t member = 0; member < problem->graph.members; member++) {
        if (eccentricities[member] == radius) {
            *DS_PUSH(problem->ctx, &problem->centers) = member;
        }
    }
    problem->min_dilation = 2 * radius;
}

/* The landmarks are the root, or else are chosen by farthest-first traversal. */
static bool measure_distances(struct problem *problem, struct landmark_search *landmarks,
                              ds_error *error)
{
    const ds_collective *collective = problem->collective;
    uint32_t member_count = collective->members;
    bool has_root = ds_op_has_root(collective->op);

    for (size_t arc = 0; arc < problem->graph.arcs.count; arc++) {
        landmarks->arc_lengths[arc] = problem->graph.arcs.items[arc].link == DS_NONE ? 0 : 1;
    }
    for (uint32_t member = 0; member < member_count; member++) {
        landmarks->min_distances[member] = INFINITY;
    }
    for (int i = 0; i < (has_root ? 1 : LANDMARK_COUNT); i++) {
        uint32_t landmark =
            has_root ? collective->root : find_max_index(landmarks->min_distances, member_count);

        for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
            if ((problem->has_direction[direction] || !has_root) &&
                !add_landmark(problem, landmarks, direction, landmark, error)) {
                return false;
            }
        }
    }
    const double *eccentricities = landmarks->max_distances;

    if (collective->op == DS_ALLREDUCE) {
        find_centers(problem, eccentricities);
    } else {
        problem->min_dilation = eccentricities[find_max_index(eccentricities, member_count)];
    }
    return true;
}

/* Builds and measures both graphs without `excluded_ranks`. Fails if they are not connected. */
static bool build_graphs(struct problem *problem, ds_counts excluded_ranks, ds_error *error)
{
    ds_context *ctx = problem->ctx;
    const ds_capacity *graph = &problem->graph;

    problem->graph = ds_capacity_of(ctx, problem->collective, excluded_ranks);
    problem->reversed_graph = ds_capacity_of(ctx, problem->collective, excluded_ranks);
    ds_capacity_reverse(&problem->reversed_graph);

    struct landmark_search landmarks = {
        .search = ds_search_new(graph),
        .node_order = DS_NEW(ctx, uint32_t, graph->nodes),
        .arc_lengths = DS_NEW(ctx, double, graph->arcs.count),
        .min_distances = DS_NEW(ctx, double, graph->members),
        .max_distances = DS_NEW(ctx, double, graph->members),
    };
    bool is_connected = measure_distances(problem, &landmarks, error);

    ds_search_free(graph, &landmarks.search);
    FREE_ALL(ctx, landmarks.node_order, landmarks.arc_lengths, landmarks.min_distances,
             landmarks.max_distances);
    return is_connected;
}

/* ---- The problem ---- */

static void compute_link_means(struct problem *problem)
{
    double link_count = 0;

    for (size_t i = 0; i < problem->graph.arcs.count; i++) {
        const ds_arc *arc = &problem->graph.arcs.items[i];

        if (arc->link != DS_NONE) {
            link_count++;
            problem->mean_bandwidth += arc->capacity;
            problem->mean_hop_delay_s +=
                (double)ds_path_delay(problem->collective->network, &arc->link, 1) / DS_SECOND;
        }
    }
    problem->mean_bandwidth /= link_count;
    problem->mean_hop_delay_s /= link_count;
}

static void measure_shards(struct problem *problem)
{
    const ds_collective *collective = problem->collective;
    uint64_t member_count = collective->members;
    uint64_t max_elements = collective->elements;

    problem->shard_count = 1;
    if (ds_op_has_shards(collective->op)) {
        problem->shard_count = member_count * (collective->op == DS_ALLTOALL ? member_count : 1);
        max_elements = collective->counts ? 0 : ds_ceil_div(collective->elements, member_count);
    }
    for (uint64_t pair = 0; collective->counts && pair < problem->shard_count; pair++) {
        if (pair / member_count != pair % member_count) {
            max_elements = ds_max(max_elements, collective->counts[pair]);
        }
    }
    problem->shard_bytes = (double)ds_max(max_elements, 1) * collective->element_bytes;
}

double estimate_routing_work(const struct problem *problem)
{
    const ds_capacity *graph = &problem->graph;
    double root_count = problem->shard_count > 1 ? graph->members : 1;
    double max_switch_degree = 0;
    double inter_switch_arc_count = 0;

    for (uint32_t node = graph->members; node < graph->nodes; node++) {
        max_switch_degree =
            fmax(max_switch_degree, graph->in.first[node + 1] - graph->in.first[node]);
    }
    for (size_t i = 0; i < graph->arcs.count; i++) {
        if (ds_min(graph->arcs.items[i].from, graph->arcs.items[i].to) >= graph->members) {
            inter_switch_arc_count++;
        }
    }
    /* Adding a member to a tree scans all arcs of its switch, and some between switches. */
    double work_per_member = problem->collective->op == DS_ALLTOALL
                                 ? problem->min_dilation
                                 : max_switch_degree + inter_switch_arc_count / 6;

    return root_count * ((double)graph->arcs.count + graph->members * work_per_member);
}

bool init_problem(struct problem *problem, ds_context *ctx, const ds_collective *collective,
                  uint64_t run_count, ds_error *error)
{
    ds_op op = collective->op;
    ds_error ignored = {};

    *problem = (struct problem){
        .ctx = ctx,
        .collective = collective,
        .run_count = (double)ds_max(run_count, 1),
        .group_count = ds_collective_groups(collective),
        .has_direction = {[DOWNWARD] = has_broadcast_phase(op), [UPWARD] = ds_op_reduces(op)},
        .direction_count = op == DS_ALLREDUCE ? 2 : 1,
    };
    measure_shards(problem);
    /* Concurrent groups need their own links, so their ranks forward only if nothing else can. */
    if (!build_graphs(problem, collective->grouping, &ignored)) {
        ds_capacity_free(&problem->graph);
        ds_capacity_free(&problem->reversed_graph);
        if (!build_graphs(problem, (ds_counts){}, error)) {
            return false;
        }
    }
    double shard_transfers = op == DS_ALLTOALL ? problem->min_dilation / 2 : collective->members;

    if (estimate_routing_work(problem) > MAX_ROUTING_WORK ||
        (double)problem->shard_count * shard_transfers > MAX_ROUND_TRANSFERS) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "%s on %u ranks of this fabric is too large to synthesize",
                            ds_op_name(op), collective->members);
    }
    compute_link_means(problem);
    problem->reverse_arcs = op == DS_ALLREDUCE ? pair_reverse_arcs(&problem->graph) : nullptr;
    return true;
}

void free_problem(struct problem *problem)
{
    ds_capacity_free(&problem->graph);
    ds_capacity_free(&problem->reversed_graph);
    FREE_ALL(problem->ctx, problem->reverse_arcs, problem->centers.items);
}
