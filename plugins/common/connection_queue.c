/* Per-connection FIFO queues: see connection_queue.h. */
#include "connection_queue.h"

#include <assert.h>

enum { MIN_BUCKET_COUNT = 1024 };

static inline uint32_t hash_key(const connection_queues *queues, connection_key key)
{
    /* Consecutive destinations map to consecutive buckets, which share a cache line. */
    uint64_t cache_line =
        key.connection * DS_RANDOM_STEP + ((uint64_t)key.link << 16) + key.dst / 16;

    return (uint32_t)(((cache_line * DS_RANDOM_STEP >> 32) + key.dst) & (queues->bucket_count - 1));
}

static inline bool is_same_key(connection_key a, connection_key b)
{
    return a.dst == b.dst && a.link == b.link && a.connection == b.connection;
}

static inline bool is_queue_tail(const struct connection_entry *entry)
{
    return entry->key.connection != 0 && entry->successor == DS_NONE;
}

static void grow_buckets(ds_context *ctx, connection_queues *queues)
{
    ds_free(ctx, queues->buckets);
    queues->bucket_count = ds_max(MIN_BUCKET_COUNT, 4 * queues->bucket_count);
    queues->buckets = DS_NEW(ctx, uint32_t, queues->bucket_count);
    for (uint32_t id = 0; id < queues->entries.count; id++) {
        struct connection_entry *entry = &queues->entries.items[id];

        if (is_queue_tail(entry)) {
            entry->bucket = hash_key(queues, entry->key);
            entry->next_in_bucket = queues->buckets[entry->bucket];
            queues->buckets[entry->bucket] = id + 1;
        }
    }
}

bool connection_enqueue(ds_context *ctx, connection_queues *queues, uint32_t id, connection_key key)
{
    while (id >= queues->entries.count) {
        if (4 * queues->entries.count >= queues->bucket_count) {
            grow_buckets(ctx, queues);
        }
        *DS_PUSH(ctx, &queues->entries) = (struct connection_entry){};
    }

    struct connection_entry *entries = queues->entries.items;

    assert(entries[id].key.connection == 0);
    entries[id] = (struct connection_entry){
        .key = key, .successor = DS_NONE, .bucket = hash_key(queues, key)};
    if (key.connection == 0) {
        return true;
    }

    uint32_t *chain_slot = &queues->buckets[entries[id].bucket];

    while (*chain_slot && !is_same_key(entries[*chain_slot - 1].key, key)) {
        chain_slot = &entries[*chain_slot - 1].next_in_bucket;
    }

    uint32_t old_tail = *chain_slot; /* 1 + its id, or 0 */

    *chain_slot = id + 1;
    if (old_tail) {
        entries[old_tail - 1].successor = id;
        entries[id].next_in_bucket = entries[old_tail - 1].next_in_bucket;
    }
    return old_tail == 0;
}

uint32_t connection_dequeue(connection_queues *queues, uint32_t id)
{
    struct connection_entry *entry = &queues->entries.items[id];

    if (is_queue_tail(entry)) {
        uint32_t *chain_slot = &queues->buckets[entry->bucket];

        while (*chain_slot != id + 1) {
            assert(*chain_slot != 0);
            chain_slot = &queues->entries.items[*chain_slot - 1].next_in_bucket;
        }
        *chain_slot = entry->next_in_bucket;
    }
    entry->key.connection = 0;
    return entry->successor;
}

void connection_prefetch(const connection_queues *queues, connection_key key)
{
    if (queues->buckets) {
        __builtin_prefetch(&queues->buckets[hash_key(queues, key)]);
    }
}
