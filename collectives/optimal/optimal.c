/* The algorithm `optimal` synthesizes a schedule that loads the links as the cut bound does. It
 * splits the vector into equal pieces (chunk_selection.c), gives each piece its own trees or, in an
 * all-to-all, its own path (tree_packing.c), and writes them as one pipelined block. An all-reduce
 * reduces up each tree while it broadcasts earlier rounds down it. */
#include "tree_packing.h"

#include <desim/indices.h>
#include <math.h>
#include <stdlib.h>

constexpr double MAX_PACKING_WORK = 4e7; /* arc visits: about a second */
/* A further chunking is packed only if its estimate is below this fraction of the best cost. */
constexpr double MAX_COST_RATIO = 0.996;

struct optimal {
    uint64_t runs;
};

struct schedule_writer {
    ds_schedule *schedule;
    const struct problem *problem;
    ds_counts links; /* of the transfer that read_transfer() last read */
};

/* Reads the arcs of one transfer from index `*cursor`, and advances it. Returns the receiver. */
static uint32_t read_transfer(struct schedule_writer *writer, const ds_capacity *graph,
                              ds_counts arcs, size_t *cursor)
{
    const ds_arc *arc = nullptr;

    writer->links.count = 0;
    do {
        arc = &graph->arcs.items[arcs.items[(*cursor)++]];
        if (arc->link != DS_NONE) {
            *DS_PUSH(graph->ctx, &writer->links) = arc->link;
        }
    } while (arc->to >= graph->members);
    return arc->to;
}

static int compare_branches_by_step(const void *a, const void *b)
{
    return ds_compare(((const ds_branch *)a)->step, ((const ds_branch *)b)->step);
}

/* Sorts the branches by depth, and then by the child's distance after the root in member order.
 * Transfers start in the order written, so this keeps all trees from serving one member first. */
static void stagger_branches(ds_context *ctx, ds_tree *tree, uint32_t member_count)
{
    uint32_t *depths = DS_NEW(ctx, uint32_t, member_count);
    ds_branch *branches = tree->branches.items;

    for (size_t i = 0; i < tree->branches.count; i++) {
        uint32_t child = branches[i].child;

        depths[child] = depths[branches[i].parent] + 1;
        branches[i].step = /* only as the sort key */
            depths[child] * member_count + (child + member_count - tree->root) % member_count;
    }
    qsort(branches, tree->branches.count, sizeof *branches, compare_branches_by_step);
    for (size_t i = 0; i < tree->branches.count; i++) {
        branches[i].step = DS_NONE;
    }
    ds_free(ctx, depths);
}

static ds_tree create_tree(struct schedule_writer *writer, const struct route *route,
                           enum direction direction)
{
    const ds_capacity *graph = get_graph(writer->problem, direction);
    ds_counts arcs = route->arcs[direction];
    ds_counts *links = &writer->links;
    ds_tree tree = {.root = route->root, .inward = direction == UPWARD};

    for (size_t cursor = 0; cursor < arcs.count;) {
        uint32_t parent = graph->arcs.items[arcs.items[cursor]].from;
        uint32_t child = read_transfer(writer, graph, arcs, &cursor);

        if (direction == UPWARD) {
            ds_reverse(links->items, links->count);
        }
        ds_tree_add(graph->ctx, &tree, parent, child, DS_NONE, links->items,
                    (uint32_t)links->count);
    }
    if (tree.branches.count > 1 && graph->members <= UINT16_MAX) { /* the key has 32 bits */
        stagger_branches(graph->ctx, &tree, graph->members);
    }
    return tree;
}

static void write_trees(struct schedule_writer *writer, const struct route *route, uint32_t piece)
{
    ds_tree downward = create_tree(writer, route, DOWNWARD);
    ds_tree upward = create_tree(writer, route, UPWARD);

    write_tree_pair(writer->schedule, &upward, &downward, piece);
    ds_tree_clear(writer->problem->ctx, &downward);
    ds_tree_clear(writer->problem->ctx, &upward);
}

static void write_path(struct schedule_writer *writer, const struct route *route, uint32_t piece)
{
    ds_schedule *schedule = writer->schedule;
    ds_counts arcs = route->arcs[DOWNWARD];
    ds_val value = ds_input(schedule, route->root, piece);

    for (size_t cursor = 0; cursor < arcs.count;) {
        uint32_t receiver = read_transfer(writer, &writer->problem->graph, arcs, &cursor);

        value = ds_transfer(schedule, value, receiver);
        ds_use_path(schedule, value, writer->links.items, (uint32_t)writer->links.count);
    }
    ds_keep(schedule, value);
}

/* Returns the piece to write at `position`. Pieces are written part by part. In an all-to-all, each
 * sender takes the receivers in cyclic order from itself, so that no two begin with the same. */
static uint32_t get_piece_in_write_order(const struct problem *problem, uint32_t part_count,
                                         uint32_t position)
{
    uint64_t member_count = problem->collective->members;
    uint64_t shard_count = ds_max(problem->shard_count, 1);
    uint64_t shard = position % shard_count;

    if (problem->collective->op == DS_ALLTOALL) {
        uint64_t src = shard % member_count;
        uint64_t dst = (src + shard / member_count) % member_count;

        shard = dst * member_count + src;
    }
    return (uint32_t)(shard * part_count + position / shard_count);
}

static const char *describe_packing(const struct problem *problem, const struct packing *packing)
{
    uint32_t part_count = packing->chunking.part_count;
    uint32_t round_count = packing->pipelining.round_count;
    uint64_t message_bytes = (uint64_t)ceil(problem->shard_bytes / part_count / round_count);

    return ds_printf(problem->ctx, "%u %s%s%s, in %u round%s of %s", part_count,
                     problem->collective->op == DS_ALLTOALL ? "path" : "tree",
                     part_count > 1 ? "s" : "", problem->shard_count > 1 ? " for each shard" : "",
                     round_count, round_count > 1 ? "s" : "", ds_show_size(message_bytes).text);
}

static void write_schedule(ds_schedule *schedule, const struct problem *problem,
                           const struct packing *packing)
{
    struct schedule_writer writer = {.schedule = schedule, .problem = problem};
    uint32_t part_count = packing->chunking.part_count;

    split_into_equal_parts(schedule, part_count);
    ds_block_begin(schedule, (ds_block){.rounds = packing->pipelining.round_count});
    for (uint32_t i = 0; i < packing->route_count; i++) {
        uint32_t piece = get_piece_in_write_order(problem, part_count, i);
        const struct route *route = &packing->routes[piece];

        if (schedule->collective.op != DS_ALLTOALL) {
            write_trees(&writer, route, piece);
        } else if (route->root != route->target) {
            write_path(&writer, route, piece);
        }
    }
    ds_free(problem->ctx, writer.links.items);
    schedule->remark = describe_packing(problem, packing);
}

static struct packing find_best_packing(struct problem *problem)
{
    struct chunking chunkings[MAX_CHUNKINGS];
    size_t chunking_count = propose_chunkings(problem, chunkings);
    /* A workload of many runs usually has many sizes, each of which is synthesized separately. */
    double remaining_work = MAX_PACKING_WORK / problem->group_count / sqrt(problem->run_count);
    struct packing best = pack_routes(problem, chunkings[0], &remaining_work);

    for (size_t i = 1; i < chunking_count && remaining_work > 0; i++) {
        struct chunking best_case = chunkings[i];

        best_case.dilation = fmin(problem->min_dilation, best.chunking.dilation);
        if (choose_pipelining(problem, best_case).cost < best.pipelining.cost * MAX_COST_RATIO) {
            struct packing other = pack_routes(problem, chunkings[i], &remaining_work);

            if (other.pipelining.cost < best.pipelining.cost) {
                free_packing(problem->ctx, &best);
                best = other;
            } else {
                free_packing(problem->ctx, &other);
            }
        }
    }
    return best;
}

static bool optimal_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    const struct optimal *optimal = state;
    uint64_t run_count = optimal->runs ? optimal->runs : schedule->collective.runs;
    struct problem problem = {};
    ds_error error = {};

    if (!init_problem(&problem, ctx, &schedule->collective, run_count, &error)) {
        free_problem(&problem);
        return ds_refuse(ctx, nullptr, "%s", error.message);
    }
    struct packing packing = find_best_packing(&problem);

    write_schedule(schedule, &problem, &packing);
    unpin_paths(schedule);
    free_packing(ctx, &packing);
    free_problem(&problem);
    return true;
}

static bool optimal_supports(ds_context *ctx, void *, const ds_collective *collective,
                             ds_error *error)
{
    struct problem problem = {};
    bool is_supported = init_problem(&problem, ctx, collective, 1, error);

    free_problem(&problem);
    return is_supported;
}

/* With shards, every member is a root, so the work grows with the square of the group size. */
static ds_algorithm_traits optimal_get_traits(ds_context *, void *, const ds_collective *collective)
{
    return (ds_algorithm_traits){.runs_parameter = "runs",
                                 .max_group_size = ds_op_has_shards(collective->op) ? 256 : 4096,
                                 .is_near_optimal = true};
}

static const ds_field fields[] = {
    DS_INTEGER(struct optimal, runs, DS_OPTIONAL,
               "Collectives that a rank runs; a higher number splits each into fewer messages. By "
               "default the workload's number",
               .min = 1),
    DS_END,
};

static const ds_algorithm_calls calls = {
    .plan = optimal_plan, .supports = optimal_supports, .get_traits = optimal_get_traits};

DS_ALGORITHM_WITH_CALLS(
    optimal, struct optimal, calls, .fields = fields,
    .summary = "Synthesizes a schedule near the bound, for any operation and fabric");
