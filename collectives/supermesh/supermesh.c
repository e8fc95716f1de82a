/* The SuperMesh paper's pipelined collectives. Each round sends one chunk along each tree of a set
 * of link-disjoint spanning trees (spanning_trees.h). All-reduce uses only the set that is rooted
 * at the corners. Reduce-scatter and all-gather use a sequence of sets in which every rank is a
 * root once, from the border inward. */
#include "spanning_trees.h"

/* Reduce-scatter and all-gather store a tree for each rank, so their size grows as side^4. */
constexpr int MAX_SIDE = 40;

/* Lists every rank of a square grid: by distance from the border, then by column, and then the same
 * cell in each orientation. */
static ds_counts list_roots(const struct tree_set *set)
{
    uint32_t side = set->map.grid.cols;
    ds_counts roots = {};

    for (uint32_t y = 0; y < side / 2; y++) {
        for (uint32_t x = y; x + y + 1 < side; x++) {
            for (uint32_t i = 0; i < ORIENTATION_COUNT; i++) {
                *DS_PUSH(set->ctx, &roots) = get_cell_rank(&set->map, i, (struct cell){y, x});
            }
        }
    }
    if (side % 2 == 1) {
        *DS_PUSH(set->ctx, &roots) = side * side / 2;
    }
    return roots;
}

static bool check_sharded_operation(const struct tree_set *set, ds_op op)
{
    const struct grid *grid = &set->map.grid;

    if (set->map.wiring == WIRING_UNI || set->map.is_partial) {
        return ds_refuse(set->ctx, nullptr,
                         "supermesh does %s only where all four sides are doubled in "
                         "both directions, as on supermesh-bi and supermesh-alter",
                         ds_op_name(op));
    }
    if (grid->rows != grid->cols || grid->cols > MAX_SIDE) {
        return ds_refuse(set->ctx, nullptr,
                         "supermesh does %s only on a square grid of at most %ux%u, not %ux%u",
                         ds_op_name(op), MAX_SIDE, MAX_SIDE, grid->rows, grid->cols);
    }
    return true;
}

/* Reduce-scatter or all-gather: one block for each set of trees. */
static bool plan_sharded_operation(const struct tree_pipeline *pipeline, struct tree_set *set,
                                   ds_schedule *schedule)
{
    if (!check_sharded_operation(set, schedule->collective.op)) {
        return false;
    }
    ds_counts roots = list_roots(set);
    uint64_t shard_elements =
        ds_ceil_div(schedule->collective.elements, schedule->collective.members);
    /* With an odd side, the alternating wiring has links for four trees only from the corners. */
    bool lacks_links = set->map.wiring == WIRING_ALTER && set->map.grid.cols % 2 == 1;
    bool is_planned = true;

    for (size_t first = 0; is_planned && first < roots.count; first += set->count) {
        uint32_t max_count = first > 0 && lacks_links ? MAX_TREES - 1 : MAX_TREES;
        uint32_t count = (uint32_t)ds_min(max_count, roots.count - first);

        is_planned = build_trees(set, &roots.items[first], count, false) &&
                     ds_tree_block(schedule, &pipeline->options, shard_elements, pipeline->chunk);
        for (uint32_t i = 0; is_planned && i < count; i++) {
            ds_tree_run(schedule, &set->trees[i].output, set->trees[i].output.root);
        }
    }
    ds_free(set->ctx, roots.items);
    return is_planned;
}

static bool plan_allreduce(const struct tree_pipeline *pipeline, struct tree_set *set,
                           ds_schedule *schedule)
{
    bool is_clockwise = set->map.wiring == WIRING_UNI;
    uint32_t tree_count = set->map.is_partial && !is_clockwise ? MAX_TREES - 1 : MAX_TREES;
    uint64_t piece_elements = ds_ceil_div(schedule->collective.elements, tree_count);
    uint32_t corners[MAX_TREES];

    for (uint32_t i = 0; i < MAX_TREES; i++) {
        corners[i] = get_cell_rank(&set->map, i, (struct cell){0, 0});
    }
    split_into_equal_parts(schedule, tree_count);
    if (!ds_tree_block(schedule, &pipeline->options, piece_elements, pipeline->chunk)) {
        return false;
    }
    if (!build_trees(set, corners, tree_count, is_clockwise)) {
        return false;
    }
    if (!is_clockwise) {
        for (uint32_t i = 0; i < tree_count; i++) {
            ds_tree_run(schedule, &set->trees[i].output, i);
        }
        return true;
    }
    /* On the clockwise wiring, the reduction and the broadcast each have their own set of trees. */
    ds_val sums[MAX_TREES];

    for (uint32_t i = 0; i < MAX_TREES; i++) {
        sums[i] = ds_tree_reduce(schedule, &set->trees[i].output, i);
    }
    if (!build_trees(set, corners, MAX_TREES, false)) {
        return false;
    }
    ds_phase(schedule, 1);
    for (uint32_t i = 0; i < MAX_TREES; i++) {
        ds_tree_broadcast(schedule, &set->trees[i].output, sums[i]);
    }
    return true;
}

static bool supermesh_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    const struct tree_pipeline *pipeline = state;
    ds_op op = schedule->collective.op;
    struct tree_set set = {};

    if (op != DS_ALLREDUCE && op != DS_REDUCESCATTER && op != DS_ALLGATHER) {
        return ds_refuse(ctx, nullptr,
                         "supermesh does allreduce, reducescatter and allgather, not %s",
                         ds_op_name(op));
    }
    ds_report_barrier_effect(ctx, op);
    if (!check_chunk_size(ctx, &schedule->collective, pipeline->chunk) ||
        !init_tree_set(ctx, &schedule->collective, &set)) {
        return false;
    }
    bool is_planned = op == DS_ALLREDUCE ? plan_allreduce(pipeline, &set, schedule)
                                         : plan_sharded_operation(pipeline, &set, schedule);

    free_tree_set(&set);
    return is_planned;
}

static const ds_algorithm_calls calls = {.plan = supermesh_plan,
                                         .get_traits = get_chunk_size_traits};

DS_ALGORITHM_WITH_CALLS(supermesh, struct tree_pipeline, calls, .fields = tree_pipeline_fields,
                        .summary = "Pipelined link-disjoint trees on a mesh with a doubled border");
