/* TTO: a pipelined all-reduce over three link-disjoint trees of a mesh, rooted at three corners.
 * The arrows show the direction in which a broadcast enters each rank:
 *
 *     R>>>   <<<R   ^^^^
 *     v>>>   <<vv   ^^^^
 *     v>>>   <vvv   ^^^^
 *     v>>>   .vvv   <<<R
 *
 * Only two links enter the fourth corner, too few for three trees. That rank only relays, so this
 * is an all-reduce over the other N - 1 ranks. */
#include "collectives/common/planning.h"

enum corner { TOP_LEFT, TOP_RIGHT, BOTTOM_RIGHT, TREE_COUNT };

static uint32_t get_parent_rank(const struct grid *grid, enum corner root, uint32_t y, uint32_t x)
{
    uint32_t rank = y * grid->cols + x;
    bool is_bottom = y == grid->rows - 1;

    switch (root) {
    case TOP_LEFT:
        return x > 0 ? rank - 1 : rank - grid->cols;
    case TOP_RIGHT:
        return x == 0 || (!is_bottom && x + y < grid->cols - 1) ? rank + 1 : rank - grid->cols;
    default:
        return is_bottom ? rank + 1 : rank + grid->cols;
    }
}

/* Every branch leads away from the root's corner, so a scan from there visits parents first. */
static bool build_tree(ds_context *ctx, const struct grid *grid, enum corner root, ds_tree *tree)
{
    /* The scan from the top right ends at the relay, which that tree omits. */
    uint32_t rank_count = grid->rows * grid->cols - (root == TOP_RIGHT ? 1 : 0);

    for (uint32_t i = 0; i < rank_count; i++) {
        uint32_t row_distance = i / grid->cols;
        uint32_t col_distance = i % grid->cols;
        uint32_t y = root == BOTTOM_RIGHT ? grid->rows - 1 - row_distance : row_distance;
        uint32_t x = root == TOP_LEFT ? col_distance : grid->cols - 1 - col_distance;
        uint32_t rank = y * grid->cols + x;

        if (i == 0) {
            tree->root = grid->members[rank];
            continue;
        }
        uint32_t parent = get_parent_rank(grid, root, y, x);
        uint32_t link = ds_link_find(grid->fabric, parent, rank, 0);

        if (link == DS_NONE) {
            return ds_refuse(
                ctx, nullptr,
                "tto needs the links of a mesh, and this %s has none from rank %u to rank %u",
                grid->fabric->family, parent, rank);
        }
        ds_tree_add(ctx, tree, grid->members[parent], grid->members[rank],
                    row_distance + col_distance, &link, 1);
    }
    return true;
}

static bool tto_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    const struct tree_pipeline *pipeline = state;
    const ds_collective *collective = &schedule->collective;
    struct grid grid = {};

    if (collective->op != DS_ALLREDUCE) {
        return ds_refuse(ctx, nullptr, "tto does only allreduce, not %s",
                         ds_op_name(collective->op));
    }
    if (!check_chunk_size(ctx, collective, pipeline->chunk) || !init_grid(ctx, collective, &grid)) {
        return false;
    }
    uint32_t relay = (grid.rows - 1) * grid.cols;

    ds_exclude(schedule, grid.members[relay]);
    schedule->remark = ds_printf(
        ctx,
        "serves %u of %u ranks: rank %u only relays, and neither contributes nor gets the result",
        grid.fabric->ranks - 1, grid.fabric->ranks, relay);
    split_into_equal_parts(schedule, TREE_COUNT);
    bool is_planned = ds_tree_block(schedule, &pipeline->options,
                                    ds_ceil_div(collective->elements, TREE_COUNT), pipeline->chunk);

    for (enum corner root = 0; is_planned && root < TREE_COUNT; root++) {
        ds_tree tree = {};

        is_planned = build_tree(ctx, &grid, root, &tree);
        if (is_planned) {
            ds_tree_run(schedule, &tree, root);
        }
        ds_tree_clear(ctx, &tree);
    }
    ds_free(ctx, grid.members);
    return is_planned;
}

static const ds_algorithm_calls calls = {.plan = tto_plan, .get_traits = get_chunk_size_traits};

DS_ALGORITHM_WITH_CALLS(
    tto, struct tree_pipeline, calls, .fields = tree_pipeline_fields,
    .summary = "Pipelined all-reduce on three trees of a mesh, over all ranks but one corner");
