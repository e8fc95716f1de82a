/* Converts spanning trees into schedule steps: a reduction toward the root, a broadcast from it, or
 * both. Every operation except all-to-all can be written as one tree per piece:
 *
 *     ds_tree_block(schedule, &options, piece_elements, 0);
 *     ds_tree tree = {.root = owner};
 *     ds_tree_add(ctx, &tree, parent, child, step, &link, 1);  // for each other member
 *     ds_tree_run(schedule, &tree, piece);
 *     ds_tree_clear(ctx, &tree);
 */
#ifndef DESIM_TREES_H
#define DESIM_TREES_H

#include <desim/schedule.h>

/* A tree edge. ABI: frozen. */
typedef struct ds_branch {
    uint32_t parent, child; /* members */
    uint32_t step;          /* its queue position, greater than its parent edge's; or DS_NONE */
    uint32_t path, hops;    /* offset and length in the tree's `links`; routed if hops is 0 */
} ds_branch;

/* A zeroed tree consists of member 0. ABI: new members are taken from `reserved`. */
typedef struct ds_tree {
    uint32_t root;
    /* Whether paths lead from child to parent. Data that moves against a path uses the reverse
     * links, with the same lanes where they exist, and is routed if a reverse link is missing. */
    bool inward;
    DS_ARRAY(ds_branch) branches; /* a member's parent edge precedes the edges to its children */
    ds_counts links;
    uint64_t reserved[2];
} ds_tree;

/* Adds an edge from `parent`, which is in the tree, to the new member `child`. Copies `path`. */
void ds_tree_add(ds_context *ctx, ds_tree *tree, uint32_t parent, uint32_t child, uint32_t step,
                 const uint32_t *path, uint32_t hop_count);

/* Frees the edges. `root` and `inward` do not change. */
void ds_tree_clear(ds_context *ctx, ds_tree *tree);

/* Reduces `piece` toward the root, in descending order of `step`. Returns the sum, which is not yet
 * marked as an output. Members that were passed to ds_exclude() only forward. */
ds_val ds_tree_reduce(ds_schedule *schedule, const ds_tree *tree, uint32_t piece);

/* Sends the root's `value` to every member, in ascending order of `step`, and marks each copy as an
 * output. */
void ds_tree_broadcast(ds_schedule *schedule, const ds_tree *tree, ds_val value);

/* Adds the steps of the schedule's operation for one piece. All-reduce reduces in phase 0 and
 * broadcasts in phase 1; the other operations have only phase 0. */
void ds_tree_run(ds_schedule *schedule, const ds_tree *tree, uint32_t piece);

/* Unpins every multi-hop path that the routing function would not take, and appends their number
 * to the remark. The remaining paths cannot deadlock a network with finite buffers. */
void ds_unpin_off_route_paths(ds_schedule *schedule);

/* The two assumptions of the SuperMesh paper, as plugin parameters:
 * DS_FIELDS(state_type, member, ds_tree_fields). ABI: new members are taken from `reserved`. */
typedef struct ds_tree_options {
    bool barrier, pad;
    uint64_t reserved[2];
} ds_tree_options;

extern const ds_field ds_tree_fields[];

/* Reports whether the parameter `barrier` has an effect on `op`: see ds_report_effect(). */
void ds_report_barrier_effect(ds_context *ctx, ds_op op);

/* Begins a block for pieces of at most `piece_elements`, pipelined in rounds of at most
 * `chunk_bytes`, or in one round if that is 0. With options->pad, every transfer is padded to the
 * chunk size (the largest piece, if chunk_bytes is 0), rounded up to full packets. Returns false
 * with an input error if the number of rounds does not fit in 32 bits. */
bool ds_tree_block(ds_schedule *schedule, const ds_tree_options *options, uint64_t piece_elements,
                   uint64_t chunk_bytes);

#endif
