/* MultiTree (Huang et al., ISCA 2021): one tree for each member, all grown together in time steps.
 * In a step, each link is used at most once, and only members that joined in earlier steps may be
 * parents. The trees claim one link each in round-robin order, by descending eccentricity of their
 * roots. A tree claims the first free link, in scan order, of its earliest member. Link speeds are
 * ignored. */
#include "collectives/common/greedy.h"

#include <desim/indices.h>
#include <stdlib.h>

/* An arc whose head was outside the tree when it was last examined. */
struct frontier_arc {
    uint32_t arc, to;
};

struct tree_state {
    uint32_t root, eccentricity;
    bool *has_member;
    size_t parent_count;   /* the branches of earlier steps, whose children may be parents */
    size_t expanded_count; /* the branches whose children's arcs have entered the frontier */
    DS_ARRAY(struct frontier_arc) frontier; /* by parent in order of joining, then in scan order */
    /* Each step compacts the frontier in place, while it scans it once. */
    size_t read_index, write_index;
};

struct multitree {
    struct forest *forest;
    uint32_t step;
    uint32_t *last_steps; /* by arc: the last step that used it */
};

static void expand_frontier(const struct forest *forest, struct tree_state *tree, uint32_t member)
{
    for (uint32_t arc = forest->first_arcs[member]; arc < forest->first_arcs[member + 1]; arc++) {
        uint32_t to = forest->arcs.items[arc].to;

        *DS_PUSH(forest->ctx, &tree->frontier) = (struct frontier_arc){arc, to};
        tree->frontier.count -= tree->has_member[to]; /* Only for speed: drops it with no branch. */
    }
}

/* Claims the next frontier arc that is free in this step, and drops those whose head has joined. */
static bool claim_frontier_arc(const struct multitree *multitree, struct tree_state *tree)
{
    struct frontier_arc *frontier = tree->frontier.items;
    size_t write_index = tree->write_index;

    for (size_t i = tree->read_index; i < tree->frontier.count; i++) {
        struct frontier_arc entry = frontier[i];
        bool is_outside = !tree->has_member[entry.to];

        /* Only for speed: `&` and `+=` leave the loop one branch, which is predictable. */
        if (is_outside & (multitree->last_steps[entry.arc] != multitree->step)) {
            struct forest *forest = multitree->forest;

            multitree->last_steps[entry.arc] = multitree->step;
            tree->has_member[entry.to] = true;
            tree->read_index = i + 1;
            tree->write_index = write_index;
            add_branch(forest, tree->root, &forest->arcs.items[entry.arc], multitree->step);
            return true;
        }
        frontier[write_index] = entry;
        write_index += is_outside;
    }
    tree->frontier.count = tree->read_index = tree->write_index = write_index;
    return false;
}

/* The frontier is expanded lazily, because a member of a dense fabric has many arcs. */
static bool try_add_branch(const struct multitree *multitree, struct tree_state *tree)
{
    const struct forest *forest = multitree->forest;
    const ds_tree *output = &forest->trees[tree->root];

    while (output->branches.count + 1 < forest->member_count) {
        if (claim_frontier_arc(multitree, tree)) {
            return true;
        }
        if (tree->expanded_count == tree->parent_count) {
            break;
        }
        expand_frontier(forest, tree, output->branches.items[tree->expanded_count++].child);
    }
    return false;
}

static int compare_trees_by_priority(const void *left, const void *right)
{
    const struct tree_state *a = left;
    const struct tree_state *b = right;
    int order = ds_compare(b->eccentricity, a->eccentricity);

    return order != 0 ? order : ds_compare(b->root, a->root);
}

/* Adds branches until no tree can add one. Returns whether any did. `active` is scratch space. */
static bool run_step(struct multitree *multitree, struct tree_state *trees, uint32_t *active)
{
    uint32_t tree_count = multitree->forest->member_count;
    bool has_grown = false;

    fill_identity(active, tree_count);
    for (uint32_t active_count = tree_count; active_count > 0;) {
        uint32_t grown_count = 0;

        for (uint32_t i = 0; i < active_count; i++) {
            if (try_add_branch(multitree, &trees[active[i]])) {
                active[grown_count++] = active[i];
            }
        }
        active_count = grown_count;
        has_grown = has_grown || grown_count > 0;
    }
    for (uint32_t i = 0; i < tree_count; i++) {
        trees[i].parent_count = multitree->forest->trees[trees[i].root].branches.count;
        trees[i].read_index = trees[i].write_index = 0;
    }
    return has_grown;
}

static void build_forest(struct forest *forest)
{
    ds_context *ctx = forest->ctx;
    uint32_t member_count = forest->member_count;
    struct multitree multitree = {
        .forest = forest, .step = 1, .last_steps = DS_NEW(ctx, uint32_t, forest->arcs.count)};
    struct tree_state *trees = DS_NEW(ctx, struct tree_state, member_count);
    uint32_t *scratch = DS_NEW(ctx, uint32_t, 2 * (size_t)member_count);

    for (uint32_t root = 0; root < member_count; root++) {
        trees[root].root = root;
        trees[root].eccentricity =
            compute_hop_counts(forest, root, scratch, scratch + member_count);
        trees[root].has_member = DS_NEW(ctx, bool, member_count);
        trees[root].has_member[root] = true;
        expand_frontier(forest, &trees[root], root);
    }
    qsort(trees, member_count, sizeof *trees, compare_trees_by_priority);
    while (run_step(&multitree, trees, scratch)) {
        multitree.step++;
    }
    for (uint32_t i = 0; i < member_count; i++) {
        FREE_ALL(ctx, trees[i].has_member, trees[i].frontier.items);
    }
    FREE_ALL(ctx, trees, scratch, multitree.last_steps);
}

static bool multitree_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    struct forest_options options = {.trees = *(ds_tree_options *)state, .chunks = 1};

    return plan_forest(ctx, schedule, &options, build_forest);
}

static bool multitree_supports(ds_context *ctx, void *, const ds_collective *collective,
                               ds_error *error)
{
    return can_plan_forest(ctx, collective, 1, error);
}

static ds_algorithm_traits multitree_get_traits(ds_context *, void *, const ds_collective *)
{
    return (ds_algorithm_traits){.max_group_size = MAX_AUTOTUNED_FOREST_MEMBERS};
}

static const ds_algorithm_calls calls = {
    .plan = multitree_plan, .supports = multitree_supports, .get_traits = multitree_get_traits};

DS_ALGORITHM_WITH_CALLS(
    multitree, ds_tree_options, calls, .fields = ds_tree_fields,
    .summary = "MultiTree: one tree per rank, grown in round-robin order over free links");
