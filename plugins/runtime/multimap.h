/* An immutable multimap from dense integer keys to integers, in compressed sparse row form. */
#ifndef RUNTIME_MULTIMAP_H
#define RUNTIME_MULTIMAP_H

#include <desim/indices.h>

struct multimap_entry {
    uint32_t key, value;
};

typedef DS_ARRAY(struct multimap_entry) multimap_entries;

struct id_span {
    const uint32_t *items;
    uint32_t count;
};

static inline void add_multimap_entry(ds_context *ctx, multimap_entries *entries, uint32_t key,
                                      uint32_t value)
{
    *DS_PUSH(ctx, entries) = (struct multimap_entry){key, value};
}

/* Frees `entries`. A key's values keep their order. An empty multimap allocates nothing. */
static inline ds_adjacency create_multimap(ds_context *ctx, multimap_entries entries,
                                           size_t key_count)
{
    if (entries.count == 0) {
        return (ds_adjacency){};
    }
    ds_adjacency multimap = DS_GROUP_BY(ctx, &entries, struct multimap_entry, key, key_count);

    for (size_t i = 0; i < entries.count; i++) {
        multimap.ids[i] = entries.items[multimap.ids[i]].value;
    }
    ds_free(ctx, entries.items);
    return multimap;
}

static inline struct id_span get_values(const ds_adjacency *multimap, uint32_t key)
{
    if (!multimap->first) {
        return (struct id_span){};
    }
    return (struct id_span){multimap->ids + multimap->first[key],
                            multimap->first[key + 1] - multimap->first[key]};
}

#endif
