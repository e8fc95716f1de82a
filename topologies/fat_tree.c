/* A k-ary n-tree, numbered as in BookSim2: level 0 is the top, and each level has k^(n-1)
 * switches. Ports 0 .. k-1 lead down, and the next k up. */
#include "topologies/common/grid_builder.h"

enum { MAX_LEVELS = 20 };

struct fat_tree {
    uint32_t arity, levels;
    uint32_t ranks, switches_per_level;
    uint32_t subtree_sizes[MAX_LEVELS]; /* by level: the ranks below one down port of a switch */
};

static uint32_t get_switch_node(const struct fat_tree *tree, uint32_t level, uint32_t position)
{
    return tree->ranks + level * tree->switches_per_level + position;
}

/* Replaces the base-arity digit of `position` whose place value is `weight`. */
static uint32_t replace_digit(const struct fat_tree *tree, uint32_t position, uint32_t weight,
                              uint32_t digit)
{
    return position + (digit - position / weight % tree->arity) * weight;
}

/* Routes up, over any port, to a nearest common ancestor, and then down the only path. */
static ds_guide_step get_next_hops(const void *state, uint32_t node, uint32_t dst)
{
    const struct fat_tree *tree = state;

    if (node < tree->ranks) {
        return make_single_hop(get_switch_node(tree, tree->levels - 1, node / tree->arity), 0);
    }

    uint32_t level = (node - tree->ranks) / tree->switches_per_level;
    uint32_t position = (node - tree->ranks) % tree->switches_per_level;
    uint32_t weight = tree->subtree_sizes[level];

    if (position / weight != dst / weight / tree->arity) {
        return (ds_guide_step){.first = get_switch_node(tree, level - 1, 0),
                               .last = get_switch_node(tree, level, 0) - 1};
    }
    if (level == tree->levels - 1) {
        return make_single_hop(dst, 0);
    }
    position =
        replace_digit(tree, position, tree->subtree_sizes[level + 1], dst / weight % tree->arity);
    return make_single_hop(get_switch_node(tree, level + 1, position), 0);
}

static void add_down_links(const struct fat_tree *tree, uint32_t level, uint32_t position,
                           ds_fabric *fabric)
{
    uint32_t node = get_switch_node(tree, level, position);

    for (uint32_t port = 0; port < tree->arity; port++) {
        ds_link *pair; /* up, then down */

        if (level == tree->levels - 1) {
            pair = add_terminal(fabric, position * tree->arity + port, node,
                                CLASS_ATTRIBUTES("terminal"));
        } else {
            uint32_t weight = tree->subtree_sizes[level + 1];

            pair = ds_edge_add(
                fabric,
                get_switch_node(tree, level + 1, replace_digit(tree, position, weight, port)),
                node);
            pair[0].src_port = pair[1].dst_port = tree->arity + position / weight % tree->arity;
        }
        pair[0].dst_port = pair[1].src_port = port;
    }
}

static bool fat_tree_build(ds_context *, void *state, ds_fabric *fabric)
{
    struct fat_tree *tree = state;

    tree->ranks = 1;
    for (uint32_t level = tree->levels; level-- > 0;) {
        tree->subtree_sizes[level] = tree->ranks;
        tree->ranks = (uint32_t)multiply_saturating(tree->ranks, tree->arity);
    }
    tree->switches_per_level = tree->subtree_sizes[0];
    if (!ds_fabric_nodes(fabric, tree->ranks, (uint64_t)tree->levels * tree->switches_per_level) ||
        !ds_fabric_reserve(fabric, UINT64_C(2) * tree->levels * tree->ranks)) {
        return false;
    }
    for (uint32_t level = 0; level < tree->levels; level++) {
        for (uint32_t position = 0; position < tree->switches_per_level; position++) {
            add_down_links(tree, level, position, fabric);
        }
        lay_out_tier(fabric, get_switch_node(tree, level, 0), tree->switches_per_level,
                     tree->levels - level);
        fabric->extent[level] = tree->arity;
    }
    lay_out_tier(fabric, 0, tree->ranks, 0);
    fabric->dimensions = tree->levels;
    fabric->guide = (ds_guide){.step = get_next_hops, .state = tree, .layers = 1};
    return true;
}

static const ds_field fields[] = {
    DS_COUNT(struct fat_tree, arity, "4", "Down links of each switch, and also its up links",
             .min = 2, .max = DS_MAX_RANKS),
    DS_COUNT(struct fat_tree, levels, "3", "Levels of switches; there are arity^levels ranks",
             .min = 1, .max = MAX_LEVELS),
    DS_END,
};

DS_TOPOLOGY(fat_tree, struct fat_tree, fat_tree_build, .fields = fields,
            .summary = "A fat tree of full bisection bandwidth");
