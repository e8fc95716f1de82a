/* The SuperMesh paper's sets of up to four link-disjoint spanning trees.
 *
 * Each tree is built in its own orientation (link_map.h). It takes row 0, and from there every
 * column down to the row before the last. It reaches the last row and the side columns over links
 * that the other trees leave unclaimed. */
#ifndef SUPERMESH_SPANNING_TREES_H
#define SUPERMESH_SPANNING_TREES_H

#include "link_map.h"

constexpr uint32_t MAX_TREES = ORIENTATION_COUNT;

struct spanning_tree {
    uint32_t root, orientation;
    struct cell root_cell, last_cell; /* in that orientation */
    uint32_t *depths;                 /* by rank; DS_NONE outside the tree */
    bool *has_interior_child;         /* by rank */
    ds_counts ranks;                  /* in order of joining, the root first */
    ds_tree output;
};

struct tree_set {
    ds_context *ctx;
    struct link_map map;
    uint32_t count;
    struct spanning_tree trees[MAX_TREES];
};

/* Rejects what init_link_map() rejects. */
bool init_tree_set(ds_context *ctx, const ds_collective *collective, struct tree_set *set);
void free_tree_set(struct tree_set *set);

/* Replaces the trees by `count` new ones with the given root ranks. Rejects the collective unless
 * each spans the grid. On the clockwise wiring the roots must be the four corners, and a reduction
 * cannot reverse the broadcast, so it needs a set with `is_inward`. */
bool build_trees(struct tree_set *set, const uint32_t *roots, uint32_t count, bool is_inward);

#endif
