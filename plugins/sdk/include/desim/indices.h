/* Helpers for arrays of indices: comparators, compressed sparse row (CSR) lists and union-find. */
#ifndef DESIM_INDICES_H
#define DESIM_INDICES_H

#include <desim/plugin.h>

/* Returns the sign of a - b, for use in qsort() comparators. */
static inline int ds_compare(uint64_t a, uint64_t b)
{
    if (a < b) {
        return -1;
    }
    return a > b ? 1 : 0;
}

/* Compares two uint32_t values, for qsort() and bsearch(). */
static inline int ds_by_number(const void *a, const void *b)
{
    return ds_compare(*(const uint32_t *)a, *(const uint32_t *)b);
}

static inline void ds_reverse(uint32_t *items, size_t count)
{
    for (size_t i = 0; i < count / 2; i++) {
        uint32_t item = items[i];

        items[i] = items[count - 1 - i];
        items[count - 1 - i] = item;
    }
}

/* Lists of ids in CSR form, such as links by node. The list of `key` is
 * ids[first[key]] .. ids[first[key + 1] - 1]. ABI: frozen. */
typedef struct ds_adjacency {
    uint32_t *first, *ids;
} ds_adjacency;

/* Groups the indices of `items` by key, with a stable counting sort. An item's key is the uint32_t
 * at `key_offset`: less than `key_count`, or DS_NONE to omit the item. Both arrays of the result
 * are allocated from `ctx`. */
ds_adjacency ds_group_by(ds_context *ctx, const void *items, size_t item_count, size_t item_size,
                         size_t key_offset, size_t key_count);

/* ds_group_by() for a DS_ARRAY of `type`, with `member` as the key. */
#define DS_GROUP_BY(ctx, array, type, member, key_count)                                   \
    ds_group_by(ctx, (array)->items, (array)->count, sizeof(type), offsetof(type, member), \
                key_count)

/* Union-find with path halving: returns the representative of the set that contains `item`. A
 * representative is its own entry in `parent`. */
static inline uint32_t ds_leader(uint32_t *parent, uint32_t item)
{
    while (parent[item] != item) {
        parent[item] = parent[parent[item]];
        item = parent[item];
    }
    return item;
}

/* Merges the sets of `a` and `b`. The representative of b's set represents the union. */
static inline void ds_unite(uint32_t *parent, uint32_t a, uint32_t b)
{
    uint32_t representative = ds_leader(parent, b);

    parent[ds_leader(parent, a)] = representative;
}

#endif
