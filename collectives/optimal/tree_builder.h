/* Builds one spanning tree of the members that minimizes the cost of its arcs plus the sum of the
 * members' depths: from scratch (prim.c), or by improving a tree (edge_exchange.c). */
#ifndef OPTIMAL_TREE_BUILDER_H
#define OPTIMAL_TREE_BUILDER_H

#include "problem.h"

/* The trees of one piece or, in an all-to-all, its path. */
struct route {
    uint32_t root, target; /* only all-to-all has a target */
    double weight;         /* the piece's size, as a fraction of the largest */
    /* Each list is a sequence of paths from member to member, parents before children. */
    ds_counts arcs[DIRECTION_COUNT];
    uint32_t dilation; /* the links on the longest chain of transfers; 0 until it is routed */
    double depth_sum;  /* of the members, in links */
};

struct tree_node {
    uint32_t parent, parent_arc; /* the arc leads from the parent */
    uint32_t subtree_size;
};

/* The caller sets `arc_costs`. The rest is scratch space. */
struct tree_builder {
    const struct problem *problem;
    double *arc_costs; /* by arc: the cost of one more piece */
    ds_search forward, backward;
    uint32_t *depths;     /* by member, in links; DS_NONE outside the tree */
    double *min_in_costs; /* by node: of a member's cheapest incoming arc; 0 for a switch */
    uint32_t *node_order;
    struct tree_node *nodes; /* by member */
};

struct tree_builder create_tree_builder(const struct problem *problem);
void free_tree_builder(struct tree_builder *builder);

/* Called for each arc that a tree takes. It may change `arc_costs`. */
typedef void arc_callback(void *user, uint32_t arc);

/* Fills the empty route->arcs[direction], and adds to the route's dilation and depth_sum. `on_arc`
 * may be nullptr. */
void grow_tree(struct tree_builder *builder, struct route *route, enum direction direction,
               arc_callback *on_arc, void *user);

/* Improves route->arcs[DOWNWARD], and sets the route's dilation and depth_sum to that tree's. The
 * problem must have reverse arcs and no switches. */
void exchange_edges(struct tree_builder *builder, struct route *route);

#endif
