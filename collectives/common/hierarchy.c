/* Finds a fabric's levels by single-linkage clustering. Links are merged in the order of one metric
 * at a time. Wherever the connected components hold equal numbers of ranks, and nest with the
 * partitions found so far, they are the domains of a level: servers, racks or rows. Failed links
 * and ranks count, so that a fault does not change the levels. */
#include "hierarchy.h"

#include <glib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* In order of precedence. Links with a lower value belong to an inner level. */
enum metric {
    METRIC_INVERSE_BANDWIDTH, /* of all parallel links together */
    METRIC_LATENCY,
    METRIC_HEIGHT,    /* the hops from both ends to their nearest ranks */
    METRIC_CLASS,     /* the index of the class's first link */
    METRIC_RANK_SPAN, /* the range of the rank numbers that the link, or its switch, joins */
    METRIC_COUNT,
};

struct keyed_link {
    double key;
    uint32_t src, dst;
};

struct partition {
    uint32_t domain_size; /* in ranks */
    uint32_t *labels;     /* by node: the lowest node of its domain */
};

struct clustering {
    ds_context *ctx;
    const ds_fabric *fabric;
    uint32_t *heights;                    /* by node: hops from the nearest rank */
    uint32_t *lowest_rank, *highest_rank; /* by switch: of the ranks that send to it */
    GHashTable *first_links;              /* class -> its first link */
    struct keyed_link *links;             /* sorted by the current metric */
    uint32_t *parents;                    /* union-find; each root is its set's lowest node */
    uint32_t partition_count;
    struct partition partitions[DS_MAX_DIMENSIONS]; /* by ascending domain_size */
};

struct hierarchy get_stated_hierarchy(const ds_fabric *fabric)
{
    struct hierarchy hierarchy = {.fabric = fabric, .level_count = fabric->dimensions};

    memcpy(hierarchy.extent, fabric->extent, sizeof hierarchy.extent);
    return hierarchy;
}

/* ---- Metrics ---- */

static void compute_heights(struct clustering *clustering)
{
    const ds_fabric *fabric = clustering->fabric;
    uint32_t *heights = clustering->heights;
    uint32_t *queue = NEW_IDENTITY(clustering->ctx, fabric->node_count);
    uint32_t queue_length = fabric->ranks;

    fill_with_none(heights + fabric->ranks, fabric->node_count - fabric->ranks);
    for (uint32_t head = 0; head < queue_length; head++) {
        uint32_t node = queue[head];

        for (uint32_t i = fabric->by_dst.first[node]; i < fabric->by_dst.first[node + 1]; i++) {
            if (heights[fabric->neighbours[i]] == DS_NONE) {
                heights[fabric->neighbours[i]] = heights[node] + 1;
                queue[queue_length++] = fabric->neighbours[i];
            }
        }
    }
    ds_free(clustering->ctx, queue);
}

static void index_links(struct clustering *clustering)
{
    const ds_fabric *fabric = clustering->fabric;

    for (size_t i = fabric->links.count; i-- > 0;) {
        ds_link *link = &fabric->links.items[i];
        uint32_t low = MIN(link->src, link->dst);
        uint32_t high = MAX(link->src, link->dst);

        g_hash_table_insert(clustering->first_links, (char *)link->class, link);
        if (low < fabric->ranks) {
            clustering->lowest_rank[high] = MIN(clustering->lowest_rank[high], low);
            clustering->highest_rank[high] = MAX(clustering->highest_rank[high], low);
        }
    }
}

static double get_rank_span(const struct clustering *clustering, const ds_link *link)
{
    uint32_t low = MIN(link->src, link->dst);
    uint32_t high = MAX(link->src, link->dst);

    if (high < clustering->fabric->ranks) {
        return high - low;
    }
    if (low < clustering->fabric->ranks) {
        return clustering->highest_rank[high] - clustering->lowest_rank[high];
    }
    return INFINITY;
}

static double measure_link(const struct clustering *clustering, const ds_link *link,
                           enum metric metric)
{
    const ds_fabric *fabric = clustering->fabric;

    switch (metric) {
    case METRIC_INVERSE_BANDWIDTH:
        return 1 /
               (link->bandwidth * (double)ds_max(ds_link_count(fabric, link->src, link->dst), 1));
    case METRIC_LATENCY:
        return (double)link->latency;
    case METRIC_HEIGHT:
        return (double)clustering->heights[link->src] + clustering->heights[link->dst];
    case METRIC_CLASS:
        return (double)((ds_link *)g_hash_table_lookup(clustering->first_links, link->class) -
                        fabric->links.items);
    default:
        return get_rank_span(clustering, link);
    }
}

static int compare_links_by_key(const void *left, const void *right)
{
    const struct keyed_link *a = left;
    const struct keyed_link *b = right;

    return (a->key > b->key) - (a->key < b->key);
}

static void sort_links(struct clustering *clustering, enum metric metric)
{
    size_t link_count = clustering->fabric->links.count;

    for (size_t i = 0; i < link_count; i++) {
        const ds_link *link = &clustering->fabric->links.items[i];

        clustering->links[i] =
            (struct keyed_link){measure_link(clustering, link, metric), link->src, link->dst};
    }
    qsort(clustering->links, link_count, sizeof *clustering->links, compare_links_by_key);
}

/* ---- Components ---- */

/* Merges the links from `*next_link` that have its key, and advances it. Skips those within one
 * domain of `skipped`, if that is not nullptr. Returns how many sets with ranks were absorbed. */
static uint32_t merge_equal_links(struct clustering *clustering, size_t *next_link,
                                  const uint32_t *skipped)
{
    const struct keyed_link *links = clustering->links;
    double key = links[*next_link].key;
    uint32_t absorbed_count = 0;

    for (; *next_link < clustering->fabric->links.count && links[*next_link].key == key;
         ++*next_link) {
        const struct keyed_link *link = &links[*next_link];
        uint32_t a = ds_leader(clustering->parents, link->src);
        uint32_t b = ds_leader(clustering->parents, link->dst);

        if (a != b && !(skipped && skipped[link->src] == skipped[link->dst])) {
            clustering->parents[MAX(a, b)] = MIN(a, b);
            absorbed_count += MAX(a, b) < clustering->fabric->ranks ? 1 : 0;
        }
    }
    return absorbed_count;
}

static uint32_t *create_labels(struct clustering *clustering)
{
    uint32_t *labels = DS_NEW(clustering->ctx, uint32_t, clustering->fabric->node_count);

    for (uint32_t node = 0; node < clustering->fabric->node_count; node++) {
        labels[node] = ds_leader(clustering->parents, node);
    }
    return labels;
}

/* ---- Levels ---- */

static bool has_equal_domains(const struct clustering *clustering, struct partition partition)
{
    uint32_t *sizes = DS_NEW(clustering->ctx, uint32_t, clustering->fabric->ranks);
    bool is_equal = true;

    for (uint32_t rank = 0; is_equal && rank < clustering->fabric->ranks; rank++) {
        is_equal = ++sizes[partition.labels[rank]] <= partition.domain_size;
    }
    ds_free(clustering->ctx, sizes);
    return is_equal;
}

/* Whether each domain of one partition lies strictly within a domain of the other. */
static bool are_nested(struct partition a, struct partition b, uint32_t rank_count)
{
    const uint32_t *inner = a.domain_size < b.domain_size ? a.labels : b.labels;
    const uint32_t *outer = a.domain_size < b.domain_size ? b.labels : a.labels;

    for (uint32_t rank = 0; rank < rank_count; rank++) {
        if (outer[rank] != outer[inner[rank]]) {
            return false;
        }
    }
    return a.domain_size != b.domain_size;
}

/* Keeps the current components, of `domain_size` ranks on average, if they form a new level. */
static void propose_partition(struct clustering *clustering, uint32_t domain_size)
{
    struct partition *partitions = clustering->partitions;
    struct partition partition = {domain_size, create_labels(clustering)};
    bool is_level = has_equal_domains(clustering, partition);

    for (uint32_t i = 0; is_level && i < clustering->partition_count; i++) {
        is_level = are_nested(partition, partitions[i], clustering->fabric->ranks);
    }
    if (!is_level) {
        ds_free(clustering->ctx, partition.labels);
        return;
    }
    uint32_t index = clustering->partition_count++;

    for (; index > 0 && partitions[index - 1].domain_size > domain_size; index--) {
        partitions[index] = partitions[index - 1];
    }
    partitions[index] = partition;
}

static void cluster_by_metric(struct clustering *clustering, enum metric metric)
{
    uint32_t rank_count = clustering->fabric->ranks;
    uint32_t domain_count = rank_count;

    sort_links(clustering, metric);
    fill_identity(clustering->parents, clustering->fabric->node_count);
    for (size_t next_link = 0; next_link < clustering->fabric->links.count;) {
        uint32_t absorbed_count = merge_equal_links(clustering, &next_link, nullptr);

        domain_count -= absorbed_count;
        if (absorbed_count > 0 && domain_count > 1 && rank_count % domain_count == 0) {
            propose_partition(clustering, rank_count / domain_count);
        }
    }
}

/* ---- Positions ---- */

/* A unit is a domain of the next inner level, or a single rank. Returns whether no current
 * component holds two units of one domain. Both arguments are labels by node. */
static bool are_rails_disjoint(struct clustering *clustering, const uint32_t *units,
                               const uint32_t *domains)
{
    ds_context *ctx = clustering->ctx;
    uint32_t rank_count = clustering->fabric->ranks;
    ds_adjacency domain_ranks =
        ds_group_by(ctx, domains, rank_count, sizeof *domains, 0, rank_count);
    uint32_t *last_ranks = DS_NEW(ctx, uint32_t, rank_count); /* by component, plus 1 */
    bool is_disjoint = true;

    for (uint32_t i = 0; is_disjoint && i < rank_count; i++) {
        uint32_t rank = domain_ranks.ids[i];
        uint32_t *last_rank = &last_ranks[ds_leader(clustering->parents, rank)];

        is_disjoint = *last_rank == 0 || domains[*last_rank - 1] != domains[rank] ||
                      units[*last_rank - 1] == units[rank];
        *last_rank = rank + 1;
    }
    FREE_ALL(ctx, domain_ranks.first, domain_ranks.ids, last_ranks);
    return is_disjoint;
}

/* Labels the rails: the largest sets that the lowest links between domains form without joining two
 * units of one domain. The links must be sorted by height. */
static uint32_t *find_rails(struct clustering *clustering, const uint32_t *units,
                            const uint32_t *domains)
{
    memcpy(clustering->parents, units, clustering->fabric->node_count * sizeof *units);
    uint32_t *rails = create_labels(clustering);

    for (size_t next_link = 0; next_link < clustering->fabric->links.count;) {
        if (merge_equal_links(clustering, &next_link, domains) == 0) {
            continue;
        }
        if (!are_rails_disjoint(clustering, units, domains)) {
            break;
        }
        ds_free(clustering->ctx, rails);
        rails = create_labels(clustering);
    }
    return rails;
}

/* Sort keys by rank, least significant first. */
struct rank_keys {
    uint32_t count;
    uint32_t *keys[2 * DS_MAX_DIMENSIONS + 1];
};

static int compare_ranks_by_keys(const void *left, const void *right, void *context)
{
    const struct rank_keys *rank_keys = context;
    int order = 0;

    for (uint32_t i = rank_keys->count; order == 0 && i-- > 0;) {
        order = ds_compare(rank_keys->keys[i][*(const uint32_t *)left],
                           rank_keys->keys[i][*(const uint32_t *)right]);
    }
    return order;
}

/* Orders the units of each domain by rail, so that the ranks of an outer level's group share one.
 * Frees the labels of the partitions. */
static uint32_t *compute_positions(struct clustering *clustering)
{
    ds_context *ctx = clustering->ctx;
    uint32_t rank_count = clustering->fabric->ranks;
    uint32_t *positions = DS_NEW(ctx, uint32_t, rank_count);
    uint32_t *ranks = NEW_IDENTITY(ctx, rank_count);
    struct rank_keys rank_keys = {.count = 1};

    sort_links(clustering, METRIC_HEIGHT);
    rank_keys.keys[0] = NEW_IDENTITY(ctx, clustering->fabric->node_count);
    for (uint32_t i = 0; i < clustering->partition_count; i++) {
        const uint32_t *units = rank_keys.keys[rank_keys.count - 1];
        uint32_t *domains = clustering->partitions[i].labels;

        rank_keys.keys[rank_keys.count++] = find_rails(clustering, units, domains);
        rank_keys.keys[rank_keys.count++] = domains;
    }
    qsort_r(ranks, rank_count, sizeof *ranks, compare_ranks_by_keys, &rank_keys);
    for (uint32_t position = 0; position < rank_count; position++) {
        positions[ranks[position]] = position;
    }
    for (uint32_t i = 0; i < rank_keys.count; i++) {
        ds_free(ctx, rank_keys.keys[i]);
    }
    ds_free(ctx, ranks);
    return positions;
}

void find_hierarchy(ds_context *ctx, const ds_fabric *fabric, struct hierarchy *hierarchy)
{
    if (hierarchy->fabric == fabric) {
        return;
    }
    if (has_stated_levels(fabric)) {
        *hierarchy = get_stated_hierarchy(fabric);
        return;
    }
    g_autoptr(GHashTable) first_links = g_hash_table_new(g_str_hash, g_str_equal);
    struct clustering clustering = {
        .ctx = ctx,
        .fabric = fabric,
        .heights = DS_NEW(ctx, uint32_t, fabric->node_count),
        .lowest_rank = NEW_NONE_IDS(ctx, fabric->node_count),
        .highest_rank = DS_NEW(ctx, uint32_t, fabric->node_count),
        .first_links = first_links,
        .links = DS_NEW(ctx, struct keyed_link, fabric->links.count),
        .parents = DS_NEW(ctx, uint32_t, fabric->node_count),
    };
    uint32_t inner_size = 1;

    compute_heights(&clustering);
    index_links(&clustering);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        cluster_by_metric(&clustering, metric);
    }
    *hierarchy = (struct hierarchy){.fabric = fabric};
    for (uint32_t i = 0; i < clustering.partition_count; i++) {
        hierarchy->extent[hierarchy->level_count++] =
            clustering.partitions[i].domain_size / inner_size;
        inner_size = clustering.partitions[i].domain_size;
    }
    if (clustering.partition_count > 0) {
        hierarchy->extent[hierarchy->level_count++] = fabric->ranks / inner_size;
        hierarchy->positions = compute_positions(&clustering);
    }
    FREE_ALL(ctx, clustering.heights, clustering.lowest_rank, clustering.highest_rank,
             clustering.links, clustering.parents);
}
