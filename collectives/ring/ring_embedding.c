/* Each ring is the best of a few fixed patterns that suit rings, meshes, tori and clusters. If all
 * of them have gaps, a bounded search looks for a Hamiltonian cycle. */
#include "ring_embedding.h"
#include "plugins/common/pair_key.h"

#include <desim/indices.h>
#include <stdlib.h>
#include <string.h>

/* The work of a search is the number of members moved plus the number of links examined. */
constexpr int MAX_SEARCH_WORK = 4000000;
constexpr int MAX_SEARCH_WORK_PER_MEMBER = 3000;

struct embedder {
    ds_context *ctx;
    const ds_collective *collective;
    const ds_fabric *fabric;
    uint32_t member_count;
    struct group_hierarchy group;
    GHashTable *use_counts;     /* by unordered pair of members: the steps of earlier rings */
    uint32_t *candidate, *best; /* orders of the members */
    uint32_t best_gap_count;
};

static uint32_t get_successor(const struct embedder *embedder, const uint32_t *order,
                              uint32_t index)
{
    return order[(index + 1) % embedder->member_count];
}

static uint32_t get_use_count(const struct embedder *embedder, uint32_t a, uint32_t b)
{
    return GPOINTER_TO_UINT(
        g_hash_table_lookup(embedder->use_counts, make_pair_key(MIN(a, b), MAX(a, b))));
}

static bool has_free_link(const struct embedder *embedder, uint32_t src, uint32_t dst)
{
    const uint32_t *ranks = embedder->collective->ranks;

    return ds_link_count(embedder->fabric, ranks[src], ranks[dst]) >
           get_use_count(embedder, src, dst);
}

/* Makes the candidate the best order if it has fewer gaps. */
static void evaluate_candidate(struct embedder *embedder)
{
    const uint32_t *order = embedder->candidate;
    uint32_t gap_count = 0;

    for (uint32_t i = 0; i < embedder->member_count && gap_count < embedder->best_gap_count; i++) {
        if (!has_free_link(embedder, order[i], get_successor(embedder, order, i))) {
            gap_count++;
        }
    }
    if (gap_count < embedder->best_gap_count) {
        embedder->best_gap_count = gap_count;
        memcpy(embedder->best, order, embedder->member_count * sizeof *order);
    }
}

/* ---- Patterns ---- */

/* Returns the switch at the end of the member's only link, or DS_NONE. */
static uint32_t find_leaf_switch(const struct embedder *embedder, uint32_t member)
{
    const ds_fabric *fabric = embedder->fabric;
    uint32_t rank = embedder->collective->ranks[member];

    if (fabric->out.first[rank + 1] - fabric->out.first[rank] != 1) {
        return DS_NONE;
    }
    uint32_t node = fabric->links.items[fabric->out.ids[fabric->out.first[rank]]].dst;

    return node >= fabric->ranks ? node : DS_NONE;
}

static int compare_members_by_switch(const void *left, const void *right, void *embedder)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    int order = ds_compare(find_leaf_switch(embedder, a), find_leaf_switch(embedder, b));

    return order != 0 ? order : ds_compare(a, b);
}

/* The members of one leaf switch are adjacent, so that the ring enters that switch only once. */
static void try_numeric_order(struct embedder *embedder)
{
    fill_identity(embedder->candidate, embedder->member_count);
    qsort_r(embedder->candidate, embedder->member_count, sizeof *embedder->candidate,
            compare_members_by_switch, embedder);
    evaluate_candidate(embedder);
}

/* Views the group as a 2D grid. The columns are the innermost level. The rows pass through all
 * other levels in a reflected Gray code, so consecutive rows differ by 1 in one coordinate. */
static uint32_t get_grid_member(const struct group_hierarchy *group, uint32_t row, uint32_t col)
{
    uint32_t index = col;
    uint32_t stride = group->extent[0];

    for (uint32_t level = 1; level < group->level_count; level++) {
        uint32_t extent = group->extent[level];
        uint32_t coordinate = row % extent;

        row /= extent;
        index += stride * (row % 2 ? extent - 1 - coordinate : coordinate);
        stride *= extent;
    }
    return group->members[index];
}

/* For a torus: goes around each row, and enters the next row in the column where that ended. In a
 * cluster it leaves each node along a rail, through a different GPU for each `ring_index`. */
static void try_spiral_order(struct embedder *embedder, uint32_t ring_index)
{
    uint32_t cols = embedder->group.extent[0];

    for (uint32_t i = 0; i < embedder->member_count; i++) {
        uint32_t row = i / cols;
        uint32_t col = (i + ring_index + cols - row % cols) % cols;

        embedder->candidate[i] = get_grid_member(&embedder->group, row, col);
    }
    evaluate_candidate(embedder);
}

/* For a mesh: along row 0, back and forth through the rows without column 0, and up column 0. With
 * an odd number of rows, the last two are taken column by column, and one step is diagonal. Returns
 * the cell at `index` as row * cols + col. */
static uint32_t get_serpentine_cell(uint32_t rows, uint32_t cols, uint32_t index)
{
    uint32_t width = cols - 1;

    if (index == 0) {
        return 0;
    }
    if (index > rows * width) {
        return (rows * cols - index) * cols;
    }
    uint32_t row = (index - 1) / width;
    uint32_t offset = (index - 1) % width;

    if (rows % 2 == 1 && row + 2 >= rows) {
        offset = index - 1 - (rows - 2) * width;
        return (rows - 2 + (offset + 1) / 2 % 2) * cols + width - offset / 2;
    }
    return row * cols + (row % 2 ? width - offset : offset + 1);
}

static void try_serpentine_order(struct embedder *embedder)
{
    uint32_t cols = embedder->group.extent[0];

    for (uint32_t i = 0; i < embedder->member_count; i++) {
        uint32_t cell = get_serpentine_cell(embedder->member_count / cols, cols, i);

        embedder->candidate[i] = get_grid_member(&embedder->group, cell / cols, cell % cols);
    }
    evaluate_candidate(embedder);
}

/* ---- Posa's rotation-extension search: extend a path, or else reverse a suffix of it ---- */

struct cycle_search {
    ds_counts neighbors;       /* members to which free links run in both directions */
    uint32_t *first_neighbors; /* by member, and one past the last: an index into `neighbors` */
    uint32_t *path, length;
    uint32_t *path_indices; /* by member; DS_NONE outside the path */
    ds_random random;
    int64_t remaining_work;
};

/* Returns false if some member has fewer than the two neighbors that a cycle needs. */
static bool list_neighbors(const struct embedder *embedder, struct cycle_search *search)
{
    const ds_fabric *fabric = embedder->fabric;
    const uint32_t *ranks = embedder->collective->ranks;
    g_autoptr(GHashTable) members = g_hash_table_new(g_int_hash, g_int_equal); /* of &ranks[i] */

    for (uint32_t member = 0; member < embedder->member_count; member++) {
        g_hash_table_add(members, (void *)&ranks[member]);
    }
    for (uint32_t member = 0; member < embedder->member_count; member++) {
        uint32_t rank = ranks[member];

        for (uint32_t i = fabric->out.first[rank]; i < fabric->out.first[rank + 1]; i++) {
            const uint32_t *entry =
                g_hash_table_lookup(members, &fabric->links.items[fabric->out.ids[i]].dst);
            uint32_t other = entry ? (uint32_t)(entry - ranks) : DS_NONE;

            if (other != DS_NONE && has_free_link(embedder, member, other) &&
                has_free_link(embedder, other, member)) {
                *DS_PUSH(embedder->ctx, &search->neighbors) = other;
            }
        }
        search->first_neighbors[member + 1] = (uint32_t)search->neighbors.count;
        if (search->first_neighbors[member + 1] - search->first_neighbors[member] < 2) {
            return false;
        }
    }
    return true;
}

/* Returns a random neighbor, preferably one outside the path. */
static uint32_t draw_neighbor(struct cycle_search *search, uint32_t member)
{
    const uint32_t *neighbors = &search->neighbors.items[search->first_neighbors[member]];
    uint32_t count = search->first_neighbors[member + 1] - search->first_neighbors[member];
    uint32_t start = ds_random_below(&search->random, count);

    for (uint32_t i = 0; i < count; i++) {
        search->remaining_work--;
        if (search->path_indices[neighbors[(start + i) % count]] == DS_NONE) {
            return neighbors[(start + i) % count];
        }
    }
    return neighbors[start];
}

static void reverse_suffix(struct cycle_search *search, uint32_t first_index)
{
    ds_reverse(search->path + first_index, search->length - first_index);
    for (uint32_t i = first_index; i < search->length; i++) {
        search->path_indices[search->path[i]] = i;
    }
    search->remaining_work -= search->length - first_index;
}

/* Returns whether the path has reached every member. It may still end in one gap. */
static bool extend_and_rotate(const struct embedder *embedder, struct cycle_search *search)
{
    uint32_t *path = search->path;

    path[0] = 0;
    search->path_indices[0] = 0;
    search->length = 1;
    while (search->remaining_work > 0) {
        uint32_t last = path[search->length - 1];

        if (search->length == embedder->member_count && has_free_link(embedder, last, path[0])) {
            break;
        }
        uint32_t next = draw_neighbor(search, last);

        if (search->path_indices[next] == DS_NONE) {
            search->path_indices[next] = search->length;
            path[search->length++] = next;
        } else {
            bool is_switching_ends = ds_random_below(&search->random, 16) == 0;

            reverse_suffix(search, is_switching_ends ? 0 : search->path_indices[next] + 1);
        }
    }
    return search->length == embedder->member_count;
}

static void try_cycle_search(struct embedder *embedder)
{
    uint64_t member_count = embedder->member_count;
    struct cycle_search search = {
        .first_neighbors = DS_NEW(embedder->ctx, uint32_t, member_count + 1),
        .path = embedder->candidate,
        .path_indices = NEW_NONE_IDS(embedder->ctx, member_count),
        .remaining_work =
            (int64_t)ds_min(MAX_SEARCH_WORK, MAX_SEARCH_WORK_PER_MEMBER * member_count),
    };

    if (list_neighbors(embedder, &search) && search.neighbors.count > 0 &&
        extend_and_rotate(embedder, &search)) {
        evaluate_candidate(embedder);
    }
    FREE_ALL(embedder->ctx, search.first_neighbors, search.path_indices, search.neighbors.items);
}

/* ---- Selection ---- */

/* A tie goes to the order that is tried first. Only the spiral differs from ring to ring, so it
 * comes first if there are several rings. */
static void find_best_order(struct embedder *embedder, uint32_t ring_index, uint32_t ring_count)
{
    bool is_grid = embedder->group.level_count > 1;

    embedder->best_gap_count = DS_NONE;
    if (is_grid && ring_count > 1) {
        try_spiral_order(embedder, ring_index);
    }
    try_numeric_order(embedder);
    if (is_grid) {
        try_spiral_order(embedder, ring_index);
        try_serpentine_order(embedder);
    }
    if (embedder->best_gap_count > 0) {
        try_cycle_search(embedder);
    }
}

static void mark_links_used(struct embedder *embedder)
{
    for (uint32_t i = 0; i < embedder->member_count; i++) {
        uint32_t a = embedder->best[i];
        uint32_t b = get_successor(embedder, embedder->best, i);
        uint32_t use_count = get_use_count(embedder, a, b) + 1;

        g_hash_table_insert(embedder->use_counts, make_pair_key(MIN(a, b), MAX(a, b)),
                            GUINT_TO_POINTER(use_count)); /* NOLINT(performance-*) */
    }
}

static const char *describe_gaps(const struct embedder *embedder)
{
    const uint32_t *ranks = embedder->collective->ranks;

    if (embedder->best_gap_count == embedder->member_count) {
        return "every step of the ring is routed over several links";
    }
    for (uint32_t i = embedder->member_count; i-- > 0;) {
        uint32_t src = embedder->best[i];
        uint32_t dst = get_successor(embedder, embedder->best, i);

        if (!has_free_link(embedder, src, dst)) {
            return ds_printf(embedder->ctx,
                             "the ring closes from rank %u to rank %u, which are not "
                             "neighbours, by a route of several links (%u of its %u steps)",
                             ranks[src], ranks[dst], embedder->best_gap_count,
                             embedder->member_count);
        }
    }
    return "the ring closes through neighbours only";
}

/* Counts the links on which a transfer can leave: those to `dst`, or else the fastest of `src`. */
static uint32_t count_first_hops(const ds_fabric *fabric, uint32_t src, uint32_t dst)
{
    uint32_t link_count = ds_link_count(fabric, src, dst);
    ds_rate max_bandwidth = 0;

    if (link_count > 0) {
        return link_count;
    }
    for (uint32_t i = fabric->out.first[src]; i < fabric->out.first[src + 1]; i++) {
        ds_rate bandwidth = fabric->links.items[fabric->out.ids[i]].bandwidth;

        if (bandwidth > max_bandwidth) {
            max_bandwidth = bandwidth;
            link_count = 1;
        } else if (bandwidth == max_bandwidth) {
            link_count++;
        }
    }
    return link_count;
}

/* Whether the best order is new, or can use a link that its earlier copies do not. `digests` holds
 * a hash of each earlier ring's steps, and gets this one's at `ring_index`. */
static bool is_ring_distinct(const struct embedder *embedder, uint64_t *digests,
                             uint32_t ring_index)
{
    const uint32_t *ranks = embedder->collective->ranks;
    const uint32_t *order = embedder->best;
    uint32_t copy_count = 0;

    for (uint32_t i = 0; i < embedder->member_count; i++) {
        digests[ring_index] +=
            ds_hash((uint64_t)order[i] << 32 | get_successor(embedder, order, i));
    }
    for (uint32_t earlier = 0; earlier < ring_index; earlier++) {
        copy_count += digests[earlier] == digests[ring_index] ? 1 : 0;
    }
    for (uint32_t i = 0; copy_count > 0 && i < embedder->member_count; i++) {
        uint32_t dst = ranks[get_successor(embedder, order, i)];

        if (count_first_hops(embedder->fabric, ranks[order[i]], dst) > copy_count) {
            return true;
        }
    }
    return copy_count == 0;
}

struct ring_embedding embed_rings(ds_context *ctx, const ds_collective *collective,
                                  uint32_t ring_count, const struct hierarchy *hierarchy)
{
    size_t member_count = collective->members;
    struct ring_embedding embedding = {
        .orders = ds_alloc(ctx, member_count * ring_count, sizeof(uint32_t)),
        .ring_count = ring_count};
    uint64_t *digests = DS_NEW(ctx, uint64_t, ring_count);
    struct embedder embedder = {
        .ctx = ctx,
        .collective = collective,
        .fabric = &collective->network->fabric,
        .member_count = collective->members,
        .group = compute_group_hierarchy(ctx, collective, hierarchy),
        .candidate = DS_NEW(ctx, uint32_t, member_count),
        .use_counts = g_hash_table_new(nullptr, nullptr),
    };

    for (uint32_t i = 0; i < ring_count; i++) {
        embedder.best = &embedding.orders[i * member_count];
        find_best_order(&embedder, i, ring_count);
        if (is_ring_distinct(&embedder, digests, i)) {
            embedding.distinct_count++;
        }
        if (i == 0) {
            embedding.description = describe_gaps(&embedder);
        }
        if (i + 1 < ring_count) {
            mark_links_used(&embedder);
        }
    }
    g_hash_table_destroy(embedder.use_counts);
    FREE_ALL(ctx, digests, embedder.candidate, embedder.group.members);
    return embedding;
}
