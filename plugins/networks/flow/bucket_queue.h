/* An approximate priority queue of resource ids, keyed by a rate. Buckets are logarithmic, less
 * than 1% wide, and FIFO. A two-level bitmap finds the lowest nonempty one, so every operation
 * takes constant time. */
#ifndef FLOW_BUCKET_QUEUE_H
#define FLOW_BUCKET_QUEUE_H

#include <assert.h>
#include <desim/plugin.h>
#include <string.h>

enum { BUCKET_MANTISSA_BITS = 7 }; /* 128 buckets per factor of two */
enum { BUCKET_COUNT = 64 * 64, NO_BUCKET = BUCKET_COUNT };

struct bucket_item {
    uint32_t resource_id;
    uint32_t next; /* index in `items`, or DS_NONE */
};

/* A zero-initialized queue is empty. Set `max_key` before use. */
struct bucket_queue {
    uint64_t max_key;              /* quantize_rate() of the highest bucket */
    uint64_t nonempty_buckets[64]; /* one bit per bucket */
    uint64_t nonempty_words;       /* one bit per word of `nonempty_buckets` */
    uint32_t heads[BUCKET_COUNT], tails[BUCKET_COUNT];
    DS_ARRAY(struct bucket_item) items; /* its owner may clear it while the queue is empty */
};

/* Positive doubles have the same order as their bit patterns, which end in 52 mantissa bits. */
static inline uint64_t quantize_rate(double rate)
{
    uint64_t bits;

    memcpy(&bits, &rate, sizeof bits);
    return bits >> (52 - BUCKET_MANTISSA_BITS);
}

/* Rates outside the range of the buckets are clamped. */
static inline uint32_t bucket_queue_find_bucket(const struct bucket_queue *queue, double rate)
{
    uint64_t distance_from_max = queue->max_key - ds_min(quantize_rate(rate), queue->max_key);

    return BUCKET_COUNT - 1 - (uint32_t)ds_min(distance_from_max, BUCKET_COUNT - 1);
}

static inline void bucket_queue_push(ds_context *ctx, struct bucket_queue *queue,
                                     uint32_t resource_id, uint32_t bucket)
{
    uint32_t index = (uint32_t)queue->items.count;

    assert(bucket < BUCKET_COUNT);
    *DS_PUSH(ctx, &queue->items) = (struct bucket_item){resource_id, DS_NONE};
    if (queue->nonempty_buckets[bucket / 64] >> bucket % 64 & 1) {
        queue->items.items[queue->tails[bucket]].next = index;
    } else {
        queue->heads[bucket] = index;
    }
    queue->tails[bucket] = index;
    queue->nonempty_buckets[bucket / 64] |= UINT64_C(1) << bucket % 64;
    queue->nonempty_words |= UINT64_C(1) << bucket / 64;
}

/* Returns the lowest nonempty bucket, or NO_BUCKET. */
static inline uint32_t bucket_queue_find_lowest(const struct bucket_queue *queue)
{
    if (queue->nonempty_words == 0) {
        return NO_BUCKET;
    }
    uint32_t word = (uint32_t)__builtin_ctzll(queue->nonempty_words);

    return word * 64 + (uint32_t)__builtin_ctzll(queue->nonempty_buckets[word]);
}

/* Removes and returns the first resource id of a nonempty `bucket`. */
static inline uint32_t bucket_queue_pop(struct bucket_queue *queue, uint32_t bucket)
{
    struct bucket_item item = queue->items.items[queue->heads[bucket]];

    queue->heads[bucket] = item.next;
    /* Only for speed: clears the bits of an emptied bucket and word without branches. */
    queue->nonempty_buckets[bucket / 64] ^= (uint64_t)(item.next == DS_NONE) << bucket % 64;
    queue->nonempty_words ^= (uint64_t)(queue->nonempty_buckets[bucket / 64] == 0) << bucket / 64;
    return item.resource_id;
}

#endif
