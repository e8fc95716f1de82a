/* Per-connection FIFO queues of messages, for networks. Each queue is a linked list, and a chained
 * hash table finds its tail by key. Every operation takes expected constant time. */
#ifndef COMMON_CONNECTION_QUEUE_H
#define COMMON_CONNECTION_QUEUE_H

#include <desim/plugin.h>

/* Entries with equal keys share a queue, except that one with `connection` 0 is always alone. */
typedef struct connection_key {
    uint64_t connection;
    uint32_t link, dst;
} connection_key;

struct connection_entry {
    connection_key key; /* `connection` is 0 while the id is unused */
    uint32_t successor; /* the next entry of its queue, or DS_NONE for the tail */
    uint32_t bucket;
    uint32_t next_in_bucket; /* for a tail: 1 + the id of the next tail in the hash chain, or 0 */
};

/* A zero-initialized instance is empty. */
typedef struct connection_queues {
    DS_ARRAY(struct connection_entry) entries; /* by id */
    uint32_t *buckets;   /* 1 + the id of the first tail in each hash chain, or 0 */
    size_t bucket_count; /* a power of two */
} connection_queues;

/* Appends the unused `id` to the queue of `key`, and returns whether it is first there. Memory is
 * proportional to the highest id. */
bool connection_enqueue(ds_context *ctx, connection_queues *queues, uint32_t id,
                        connection_key key);

/* Removes `id`, which must be first in its queue. Returns its successor, or DS_NONE. */
uint32_t connection_dequeue(connection_queues *queues, uint32_t id);

/* Only for speed: prefetches the bucket that connection_enqueue() will read for `key`. */
void connection_prefetch(const connection_queues *queues, connection_key key);

#endif
