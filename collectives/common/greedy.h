/* What the greedy synthesizers MultiTree and TACOS share. Each grows one spanning tree for each
 * piece, over the links between members. An all-gather broadcasts down the trees, and a reduction
 * runs them backward. If those links do not connect the group, the members around each switch
 * component (a connected set of switches and other ranks) are also joined in a ring. */
#ifndef COLLECTIVES_COMMON_GREEDY_H
#define COLLECTIVES_COMMON_GREEDY_H

#include "planning.h"

#include <assert.h>

/* A link between two members. For inward trees, the arc points against its link. */
struct arc {
    uint32_t from, to, link;
    bool is_routed; /* it crosses a switch component, and `link` is the one at `from` */
};

struct forest {
    ds_context *ctx;
    const ds_collective *collective;
    const ds_fabric *fabric;
    uint32_t member_count;
    uint32_t trees_per_root;     /* tree t is rooted at member t / trees_per_root */
    uint64_t piece_bytes;        /* including padding */
    DS_ARRAY(struct arc) arcs;   /* by `from`, then in the fabric's scan order */
    uint32_t *first_arcs;        /* by member, and one past the last: an index into `arcs` */
    uint32_t *switch_components; /* by node, or DS_NONE; nullptr if direct links suffice */
    ds_tree *trees;              /* with capacity for all their branches */
};

static inline void add_branch(struct forest *forest, uint32_t tree_index, const struct arc *arc,
                              uint32_t step)
{
    ds_tree *tree = &forest->trees[tree_index];

    assert(tree->branches.count + 1 < forest->member_count);
    tree->branches.items[tree->branches.count++] =
        (ds_branch){arc->from, arc->to, step, arc->link, arc->is_routed ? 0 : 1};
}

/* ---- greedy_arcs.c ---- */

/* Fails if the group is not strongly connected. Otherwise the arcs are listed outward. */
bool connect_members(struct forest *forest, ds_error *error);

void list_arcs(struct forest *forest, bool is_inward);

/* Whether the link of every arc has an opposite link of the same bandwidth. */
bool has_symmetric_links(const struct forest *forest);

/* Breadth-first search. Fills `hop_counts` by member, with DS_NONE for an unreachable one, and
 * returns the largest count. `queue` is scratch space for member_count entries. */
uint32_t compute_hop_counts(const struct forest *forest, uint32_t root, uint32_t *hop_counts,
                            uint32_t *queue);

/* ---- greedy.c ---- */

/* Growing a tree from every member takes time that is quadratic in the group size. */
constexpr uint32_t MAX_AUTOTUNED_FOREST_MEMBERS = 256;

struct forest_options {
    ds_tree_options trees;
    uint32_t chunks; /* trees for each root */
    bool time_synthesis;
};

/* Completes each of forest->trees with add_branch(). */
typedef void forest_builder(struct forest *forest);

bool plan_forest(ds_context *ctx, ds_schedule *schedule, const struct forest_options *options,
                 forest_builder *build);
bool can_plan_forest(ds_context *ctx, const ds_collective *collective, uint32_t trees_per_root,
                     ds_error *error);

#endif
