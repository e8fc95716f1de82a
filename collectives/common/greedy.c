/* Checks a collective, has a greedy synthesizer grow its trees, and writes their transfers. */
#include "greedy.h"

#include <glib.h>

constexpr uint64_t MAX_BRANCHES = UINT64_C(1) << 25;

/* Call free_forest() even if this fails. */
static bool init_forest(struct forest *forest, ds_context *ctx, const ds_collective *collective,
                        uint32_t trees_per_root, ds_error *error)
{
    ds_op op = collective->op;
    uint32_t member_count = collective->members;

    *forest = (struct forest){.ctx = ctx,
                              .collective = collective,
                              .fabric = &collective->network->fabric,
                              .member_count = member_count,
                              .trees_per_root = trees_per_root};
    if (op != DS_ALLREDUCE && op != DS_REDUCESCATTER && op != DS_ALLGATHER) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "%s does allreduce, reducescatter and allgather, not %s",
                            ds_type_name(ctx), ds_op_name(op));
    }
    if ((uint64_t)member_count * trees_per_root * (member_count - 1) > MAX_BRANCHES) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "%s needs more than 2^25 transfers for %u trees on each of %u ranks",
                            ds_type_name(ctx), trees_per_root, member_count);
    }
    forest->first_arcs = DS_NEW(ctx, uint32_t, member_count + 1);
    forest->arcs.items = ds_resize(ctx, nullptr, forest->fabric->links.count, sizeof(struct arc));
    return connect_members(forest, error);
}

static void free_forest(struct forest *forest)
{
    FREE_ALL(forest->ctx, forest->arcs.items, forest->first_arcs, forest->switch_components);
}

bool can_plan_forest(ds_context *ctx, const ds_collective *collective, uint32_t trees_per_root,
                     ds_error *error)
{
    struct forest forest = {};
    bool is_supported = init_forest(&forest, ctx, collective, trees_per_root, error);

    free_forest(&forest);
    return is_supported;
}

/* The trees share two arrays: one of branches, and `link_ids`, in which link_ids[i] == i serves as
 * the path over link i. */
static ds_tree *grow_trees(struct forest *forest, const struct forest_options *options,
                           forest_builder *build, bool is_inward, uint32_t *link_ids)
{
    gint64 start_us = g_get_monotonic_time();
    uint32_t tree_count = forest->member_count * forest->trees_per_root;
    size_t branch_count = forest->member_count - 1;
    ds_branch *branches =
        ds_resize(forest->ctx, nullptr, tree_count * branch_count, sizeof *branches);

    list_arcs(forest, is_inward);
    forest->trees = DS_NEW(forest->ctx, ds_tree, tree_count);
    for (uint32_t i = 0; i < tree_count; i++) {
        forest->trees[i] = (ds_tree){.root = i / forest->trees_per_root,
                                     .inward = is_inward,
                                     .branches.items = branches + i * branch_count,
                                     .links.items = link_ids};
    }
    build(forest);
    if (options->time_synthesis) {
        ds_note(forest->ctx, "synthesis took %.3f ms",
                (double)(g_get_monotonic_time() - start_us) / 1e3);
    }
    return forest->trees;
}

/* If links differ from their opposites, the reduction gets inward trees of its own. */
static void write_trees(ds_schedule *schedule, struct forest *forest,
                        const struct forest_options *options, forest_builder *build)
{
    ds_op op = schedule->collective.op;
    uint32_t *link_ids = NEW_IDENTITY(forest->ctx, forest->fabric->links.count);
    bool is_inward = ds_op_reduces(op) && !has_symmetric_links(forest);
    ds_tree *trees = grow_trees(forest, options, build, is_inward, link_ids);
    ds_tree *broadcast_trees = trees;

    if (is_inward && op == DS_ALLREDUCE) {
        broadcast_trees = grow_trees(forest, options, build, false, link_ids);
    }
    for (uint32_t piece = 0; piece < forest->member_count * forest->trees_per_root; piece++) {
        write_tree_pair(schedule, &trees[piece], &broadcast_trees[piece], piece);
    }
    if (broadcast_trees != trees) {
        FREE_ALL(forest->ctx, broadcast_trees->branches.items, broadcast_trees);
    }
    FREE_ALL(forest->ctx, trees->branches.items, trees, link_ids);
}

bool plan_forest(ds_context *ctx, ds_schedule *schedule, const struct forest_options *options,
                 forest_builder *build)
{
    const ds_collective *collective = &schedule->collective;
    uint64_t piece_elements =
        ds_ceil_div(collective->elements, (uint64_t)collective->members * options->chunks);
    struct forest forest = {};
    ds_error error = {};

    if (!init_forest(&forest, ctx, collective, options->chunks, &error)) {
        free_forest(&forest);
        return ds_refuse(ctx, nullptr, "%s", error.message);
    }
    ds_report_barrier_effect(ctx, collective->op);
    if (forest.switch_components) {
        schedule->remark = "the ranks on each network of switches are joined as a ring";
    }
    ds_split(schedule, options->chunks);
    ds_tree_block(schedule, &options->trees, piece_elements, 0); /* one round, so it cannot fail */
    forest.piece_bytes =
        ds_max(schedule->blocks.items[0].pad_bytes, piece_elements * collective->element_bytes);
    write_trees(schedule, &forest, options, build);
    if (collective->network->vcs > 0 && !collective->network->has_automatic_vcs) {
        ds_unpin_off_route_paths(schedule);
    }
    free_forest(&forest);
    return true;
}
