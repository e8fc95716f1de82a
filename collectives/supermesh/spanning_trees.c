/* Builds the SuperMesh trees: straight runs of links by the paper's rules, and then a greedy
 * completion for the ranks that those runs miss. */
#include "spanning_trees.h"

#include <assert.h>
#include <string.h>

bool init_tree_set(ds_context *ctx, const ds_collective *collective, struct tree_set *set)
{
    *set = (struct tree_set){.ctx = ctx};
    if (!init_link_map(ctx, collective, &set->map)) {
        return false;
    }
    for (struct spanning_tree *tree = set->trees; tree < set->trees + MAX_TREES; tree++) {
        tree->depths = DS_NEW(ctx, uint32_t, collective->members);
        tree->has_interior_child = DS_NEW(ctx, bool, collective->members);
    }
    return true;
}

void free_tree_set(struct tree_set *set)
{
    for (struct spanning_tree *tree = set->trees; tree < set->trees + MAX_TREES; tree++) {
        FREE_ALL(set->ctx, tree->depths, tree->has_interior_child, tree->ranks.items);
        ds_tree_clear(set->ctx, &tree->output);
    }
    FREE_ALL(set->ctx, set->map.outputs, set->map.grid.members);
}

/* ---- Claiming links ---- */

static void set_orientation(const struct tree_set *set, struct spanning_tree *tree,
                            uint32_t orientation)
{
    tree->orientation = orientation;
    tree->root_cell = get_rank_cell(&set->map, orientation, tree->root);
    tree->last_cell = get_last_cell(&set->map, orientation);
}

/* Releases every link, and starts tree i at roots[i] in orientation i. */
static void reset_trees(struct tree_set *set, const uint32_t *roots, uint32_t count, bool is_inward)
{
    uint32_t rank_count = set->map.grid.fabric->ranks;

    reset_link_map(&set->map, is_inward);
    set->count = count;
    for (uint32_t i = 0; i < count; i++) {
        struct spanning_tree *tree = &set->trees[i];

        ds_tree_clear(set->ctx, &tree->output);
        tree->output = (ds_tree){.root = set->map.grid.members[roots[i]], .inward = is_inward};
        tree->root = roots[i];
        set_orientation(set, tree, i);
        fill_with_none(tree->depths, rank_count);
        memset(tree->has_interior_child, 0, rank_count * sizeof *tree->has_interior_child);
        tree->depths[tree->root] = 0;
        tree->ranks.count = 0;
        *DS_PUSH(set->ctx, &tree->ranks) = tree->root;
    }
}

static bool can_claim(const struct spanning_tree *tree, const struct output_link *output)
{
    return output->link != DS_NONE && tree->depths[output->to] == DS_NONE;
}

static void claim_link(struct tree_set *set, struct spanning_tree *tree, struct output_link *output)
{
    const struct grid *grid = &set->map.grid;
    uint32_t depth = tree->depths[output->from] + 1;
    /* Two trees use a fused link at different depths, so a fixed queue order would stall both. */
    bool is_fused = grid->fabric->links.items[output->link].width >= 2;

    assert(tree->depths[output->from] != DS_NONE && can_claim(tree, output));
    tree->depths[output->to] = depth;
    if (is_interior_rank(&set->map, output->to)) {
        tree->has_interior_child[output->from] = true;
    }
    *DS_PUSH(set->ctx, &tree->ranks) = output->to;
    ds_tree_add(set->ctx, &tree->output, grid->members[output->from], grid->members[output->to],
                is_fused ? DS_NONE : depth, &output->link, 1);
    output->link = DS_NONE;
}

/* Returns a link between two adjacent cells that the tree can claim, or nullptr. The added lane has
 * priority. */
static struct output_link *find_link_between(const struct tree_set *set,
                                             const struct spanning_tree *tree, struct cell from,
                                             struct cell to)
{
    uint32_t from_rank = get_cell_rank(&set->map, tree->orientation, from);
    uint32_t to_rank = get_cell_rank(&set->map, tree->orientation, to);

    for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
        for (enum lane lane = LANE_COUNT; lane-- > 0;) {
            struct output_link *output = get_output(&set->map, from_rank, direction, lane);

            if (output->to == to_rank && can_claim(tree, output)) {
                return output;
            }
        }
    }
    return nullptr;
}

static uint32_t step_toward(uint32_t from, uint32_t to)
{
    if (from == to) {
        return from;
    }
    return from < to ? from + 1 : from - 1;
}

/* Claims links in a straight line from `cell` while it can. Returns whether it reached `end`. */
static bool claim_line(struct tree_set *set, struct spanning_tree *tree, struct cell cell,
                       struct cell end)
{
    if (tree->depths[get_cell_rank(&set->map, tree->orientation, cell)] == DS_NONE) {
        return false;
    }
    while (cell.y != end.y || cell.x != end.x) {
        struct cell next = {step_toward(cell.y, end.y), step_toward(cell.x, end.x)};
        struct output_link *output = find_link_between(set, tree, cell, next);

        if (!output) {
            return false;
        }
        claim_link(set, tree, output);
        cell = next;
    }
    return true;
}

/* Returns the first link from `rank` that the tree can claim, in the paper's scan order. */
static struct output_link *find_first_link(const struct tree_set *set,
                                           const struct spanning_tree *tree, uint32_t rank)
{
    static const enum direction base_order[] = {NORTH, SOUTH, WEST, EAST};
    static const enum direction bi_order[] = {WEST, EAST, SOUTH, NORTH};
    static const enum direction alter_order[] = {SOUTH, NORTH, WEST, EAST};
    const enum direction *added_order = set->map.wiring == WIRING_ALTER ? alter_order : bi_order;

    for (enum lane lane = LANE_COUNT; lane-- > 0;) {
        const enum direction *order = lane == ADDED_LANE ? added_order : base_order;

        for (uint32_t i = 0; i < DIRECTION_COUNT; i++) {
            struct output_link *output = get_output(&set->map, rank, order[i], lane);

            if (can_claim(tree, output)) {
                return output;
            }
        }
    }
    return nullptr;
}

/* ---- The rules ---- */

static void claim_path_to_top(struct tree_set *set, struct spanning_tree *tree)
{
    claim_line(set, tree, tree->root_cell, (struct cell){0, tree->root_cell.x});
}

static void claim_root_column(struct tree_set *set, struct spanning_tree *tree)
{
    claim_line(set, tree, tree->root_cell, (struct cell){tree->last_cell.y - 1, tree->root_cell.x});
    claim_path_to_top(set, tree);
}

static void claim_top_row(struct tree_set *set, struct spanning_tree *tree)
{
    struct cell start = {0, tree->root_cell.x};

    claim_line(set, tree, start, (struct cell){0, 0});
    claim_line(set, tree, start, (struct cell){0, tree->last_cell.x});
}

/* From row 0 down to `last_row`. */
static void claim_column(struct tree_set *set, struct spanning_tree *tree, uint32_t x,
                         uint32_t last_row)
{
    claim_line(set, tree, (struct cell){0, x}, (struct cell){last_row, x});
}

static void claim_columns(struct tree_set *set, struct spanning_tree *tree)
{
    for (uint32_t x = 0; x <= tree->last_cell.x; x++) {
        if (x != tree->root_cell.x || !is_interior_rank(&set->map, tree->root)) {
            claim_column(set, tree, x, tree->last_cell.y - 1);
        }
    }
}

/* Claims an L-shaped path, which reaches two cells of column `side_x`: along row `y` from column
 * `from_x`, and then one link down. */
static void claim_l_path(struct tree_set *set, struct spanning_tree *tree, uint32_t y,
                         uint32_t from_x, uint32_t side_x)
{
    if (claim_line(set, tree, (struct cell){y, from_x}, (struct cell){y, side_x})) {
        claim_line(set, tree, (struct cell){y, side_x}, (struct cell){y + 1, side_x});
    }
}

static void claim_l_paths_in_even_rows(struct tree_set *set, struct spanning_tree *tree,
                                       uint32_t from_x, uint32_t side_x)
{
    for (uint32_t y = 2; y < tree->last_cell.y; y += 2) {
        claim_l_path(set, tree, y, from_x, side_x);
    }
}

/* In every row in which the path's second link is also available. */
static void claim_complete_l_paths(struct tree_set *set, struct spanning_tree *tree,
                                   uint32_t from_x, uint32_t side_x)
{
    for (uint32_t y = 1; y < tree->last_cell.y; y++) {
        if (find_link_between(set, tree, (struct cell){y, side_x}, (struct cell){y + 1, side_x})) {
            claim_l_path(set, tree, y, from_x, side_x);
        }
    }
}

/* Outward from the second and the second to last column, not counting the root's column. */
static void claim_side_columns(struct tree_set *set, struct spanning_tree *tree)
{
    uint32_t last_x = tree->last_cell.x;
    uint32_t left_x = tree->root_cell.x == 1 ? 2 : 1;
    uint32_t right_x = tree->root_cell.x == last_x - 1 ? last_x - 2 : last_x - 1;

    claim_complete_l_paths(set, tree, left_x, left_x - 1);
    claim_complete_l_paths(set, tree, right_x, right_x + 1);
}

/* For a root in row 0. */
static void claim_border_tree(struct tree_set *set, struct spanning_tree *tree)
{
    uint32_t last_x = tree->last_cell.x;
    bool is_corner = tree->root_cell.x == 0;

    claim_top_row(set, tree);
    claim_column(set, tree, last_x, 1);
    claim_column(set, tree, 0, is_corner ? tree->last_cell.y - 1 : 1);
    for (uint32_t x = 1; x < last_x; x++) {
        claim_column(set, tree, x, tree->last_cell.y - 1);
    }
    if (!is_corner) {
        claim_l_paths_in_even_rows(set, tree, 1, 0);
    }
    claim_l_paths_in_even_rows(set, tree, last_x - 1, last_x);
}

static void claim_clockwise_tree(struct tree_set *set, struct spanning_tree *tree)
{
    claim_top_row(set, tree);
    for (uint32_t x = 0; x <= tree->last_cell.x; x++) {
        claim_column(set, tree, x, tree->last_cell.y);
    }
}

/* The transpose of the clockwise tree: column 0, and then every row. */
static void claim_counterclockwise_tree(struct tree_set *set, struct spanning_tree *tree)
{
    claim_column(set, tree, 0, tree->last_cell.y);
    for (uint32_t y = 0; y <= tree->last_cell.y; y++) {
        claim_line(set, tree, (struct cell){y, 0}, (struct cell){y, tree->last_cell.x});
    }
}

static void apply_rule(struct tree_set *set,
                       void (*rule)(struct tree_set *, struct spanning_tree *))
{
    for (uint32_t i = 0; i < set->count; i++) {
        rule(set, &set->trees[i]);
    }
}

/* ---- Greedy completion ---- */

/* In repeated passes, the rank that joined i-th claims one link in each tree, for ascending i. */
static void complete_in_join_order(struct tree_set *set)
{
    for (bool has_grown = true; has_grown;) {
        size_t min_size = SIZE_MAX;

        has_grown = false;
        for (uint32_t i = 0; i < set->count; i++) {
            min_size = ds_min(min_size, set->trees[i].ranks.count);
        }
        for (size_t i = 1; i < min_size; i++) {
            for (struct spanning_tree *tree = set->trees; tree < set->trees + set->count; tree++) {
                struct output_link *output = find_first_link(set, tree, tree->ranks.items[i]);

                if (output) {
                    claim_link(set, tree, output);
                    has_grown = true;
                }
            }
        }
    }
}

/* Returns a link of the earliest border rank that has one, or else of the earliest interior rank.
 * If `limits_fanout`, an interior rank with an interior child leaves its links to other trees. */
static struct output_link *find_best_link(const struct tree_set *set,
                                          const struct spanning_tree *tree, bool limits_fanout)
{
    struct output_link *interior_output = nullptr;

    for (size_t i = 0; i < tree->ranks.count; i++) {
        uint32_t rank = tree->ranks.items[i];

        if (!is_interior_rank(&set->map, rank)) {
            struct output_link *output = find_first_link(set, tree, rank);

            if (output) {
                return output;
            }
        } else if (!interior_output && !(limits_fanout && tree->has_interior_child[rank])) {
            interior_output = find_first_link(set, tree, rank);
        }
    }
    return interior_output;
}

static void complete_round_robin(struct tree_set *set, bool limits_fanout)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (struct spanning_tree *tree = set->trees; tree < set->trees + set->count; tree++) {
            struct output_link *output = find_best_link(set, tree, limits_fanout);

            if (output) {
                claim_link(set, tree, output);
                has_grown = true;
            }
        }
    }
}

/* A border root takes the orientation that has it in row 0, before the last column. An interior
 * root takes the first that no earlier tree uses. */
static void choose_orientations(struct tree_set *set)
{
    bool is_used[ORIENTATION_COUNT] = {};

    for (struct spanning_tree *tree = set->trees; tree < set->trees + set->count; tree++) {
        for (uint32_t orientation = 0; orientation < ORIENTATION_COUNT; orientation++) {
            set_orientation(set, tree, orientation);
            bool is_on_top = tree->root_cell.y == 0 && tree->root_cell.x < tree->last_cell.x;

            if (is_interior_rank(&set->map, tree->root) ? !is_used[orientation] : is_on_top) {
                break;
            }
        }
        is_used[tree->orientation] = true;
    }
}

static bool check_trees_span_grid(const struct tree_set *set)
{
    const struct grid *grid = &set->map.grid;

    for (const struct spanning_tree *tree = set->trees; tree < set->trees + set->count; tree++) {
        for (uint32_t rank = 0; rank < grid->fabric->ranks; rank++) {
            if (tree->depths[rank] == DS_NONE) {
                return ds_refuse(
                    set->ctx, nullptr,
                    "supermesh needs %u spanning trees that share no link, but on this "
                    "%ux%u %s the one from rank %u finds no free link into rank %u",
                    set->count, grid->rows, grid->cols, grid->fabric->family, tree->root, rank);
            }
        }
    }
    return true;
}

bool build_trees(struct tree_set *set, const uint32_t *roots, uint32_t count, bool is_inward)
{
    const struct link_map *map = &set->map;
    bool has_corner_roots = roots[0] == 0;
    /* The L-shaped paths need a fully doubled border, or for other roots an even side length. */
    bool has_l_paths = has_corner_roots ? !map->is_partial : map->grid.cols % 2 == 0;

    reset_trees(set, roots, count, is_inward);
    if (map->wiring == WIRING_UNI) {
        apply_rule(set, is_inward ? claim_counterclockwise_tree : claim_clockwise_tree);
        return check_trees_span_grid(set);
    }
    if (!has_l_paths) {
        choose_orientations(set);
        apply_rule(set, claim_path_to_top);
        apply_rule(set, claim_top_row);
        apply_rule(set, claim_columns);
        complete_round_robin(set, map->wiring == WIRING_BI && !map->is_partial);
    } else if (is_interior_rank(map, roots[0])) {
        apply_rule(set, claim_root_column);
        apply_rule(set, claim_top_row);
        apply_rule(set, claim_columns);
        apply_rule(set, claim_side_columns);
        complete_in_join_order(set);
    } else {
        apply_rule(set, claim_border_tree);
        complete_in_join_order(set);
    }
    complete_round_robin(set, false);
    return check_trees_span_grid(set);
}
