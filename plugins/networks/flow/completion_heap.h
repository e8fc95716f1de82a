/* A priority queue of flows by completion time. Ties are broken by start order, so results do not
 * depend on the order in which the solver updates flows.
 *
 * It is a binary heap of sorted linked lists (chains). Flows with equal remaining times are
 * inserted in completion order, so they share a chain, and regular traffic keeps the heap small. */
#ifndef FLOW_COMPLETION_HEAP_H
#define FLOW_COMPLETION_HEAP_H

#include "plugins/sdk/internal/heap.h"

enum { CHAIN_HINT_BITS = 8 };

struct completion {
    ds_time time;            /* DS_NEVER while the flow is not in the queue */
    uint32_t sequence;       /* the flow's position in start order */
    uint32_t previous, next; /* flow ids in its chain, or DS_NONE */
    uint32_t heap_index;     /* valid for the head of a chain */
};

struct chain_head {
    ds_time time;
    uint32_t sequence, flow_id;
};

/* A zero-initialized heap is empty. */
struct completion_heap {
    DS_ARRAY(struct completion) completions; /* by flow id */
    DS_ARRAY(struct chain_head) heads;       /* in heap order */
    uint32_t next_sequence;
    /* By hash of the remaining time: the last flow inserted, whose chain the next may extend. */
    uint32_t chain_hints[1 << CHAIN_HINT_BITS];
};

/* Returns the earliest completion time, or DS_NEVER if the heap is empty. */
static inline ds_time completion_heap_get_first_time(const struct completion_heap *heap)
{
    return heap->heads.count > 0 ? heap->heads.items[0].time : DS_NEVER;
}

static inline uint32_t completion_heap_get_first_flow(const struct completion_heap *heap)
{
    return heap->heads.items[0].flow_id;
}

/* Allocates the entry of the next flow id. */
static inline void completion_heap_add_id(ds_context *ctx, struct completion_heap *heap)
{
    *DS_PUSH(ctx, &heap->completions) = (struct completion){.time = DS_NEVER};
}

static inline void completion_heap_record_start(struct completion_heap *heap, uint32_t flow_id)
{
    heap->completions.items[flow_id].sequence = heap->next_sequence++;
}

/* Orders by time, then by sequence. Only for speed, the comparison has no branch. */
static inline bool completes_earlier(const void *a, const void *b, const void *)
{
    const struct chain_head *head_a = a;
    const struct chain_head *head_b = b;

    return head_a->time < head_b->time + (head_a->sequence < head_b->sequence);
}

static inline void set_heap_index(const void *item, size_t index, void *context)
{
    const struct chain_head *head = item;
    struct completion *completions = context;

    completions[head->flow_id].heap_index = (uint32_t)index;
}

/* Stores `head` at the vacant `index`, and restores the heap order. */
static inline void store_head(struct completion_heap *heap, size_t index, struct chain_head head)
{
    struct heap_order order = {sizeof head, completes_earlier, set_heap_index,
                               heap->completions.items};
    struct chain_head *heads = heap->heads.items;

    if (index > 0 && completes_earlier(&head, &heads[(index - 1) / 2], nullptr)) {
        heap_sift_up(heads, index, &head, order);
    } else {
        heap_sift_down(heads, heap->heads.count, index, &head, order);
    }
}

static inline void completion_heap_remove(struct completion_heap *heap, uint32_t flow_id)
{
    struct completion *completions = heap->completions.items;
    const struct completion removed = completions[flow_id];

    assert(removed.time != DS_NEVER);
    completions[flow_id].time = DS_NEVER;
    if (removed.next != DS_NONE) {
        completions[removed.next].previous = removed.previous;
    }
    if (removed.previous != DS_NONE) {
        completions[removed.previous].next = removed.next;
    } else if (removed.next != DS_NONE) {
        const struct completion *next = &completions[removed.next];

        store_head(heap, removed.heap_index,
                   (struct chain_head){next->time, next->sequence, removed.next});
    } else {
        heap->heads.count--;
        if (removed.heap_index < heap->heads.count) {
            store_head(heap, removed.heap_index, heap->heads.items[heap->heads.count]);
        }
    }
}

/* Inserts or moves a flow, so that it completes at now + remaining_time. */
static inline void completion_heap_update(ds_context *ctx, struct completion_heap *heap,
                                          uint32_t flow_id, ds_time now, ds_time remaining_time)
{
    struct completion *completion = &heap->completions.items[flow_id];
    struct chain_head key = {now + remaining_time, completion->sequence, flow_id};
    uint32_t *hint = &heap->chain_hints[remaining_time * DS_RANDOM_STEP >> (64 - CHAIN_HINT_BITS)];
    struct completion *tail = &heap->completions.items[*hint];

    if (completion->time != DS_NEVER) {
        completion_heap_remove(heap, flow_id);
    }

    /* A stale hint is harmless: its flow is not a tail, or its time is DS_NEVER. */
    struct chain_head tail_key = {tail->time, tail->sequence, *hint};
    bool extends_chain = tail->next == DS_NONE && completes_earlier(&tail_key, &key, nullptr);

    *completion = (struct completion){.time = key.time,
                                      .sequence = key.sequence,
                                      .previous = extends_chain ? *hint : DS_NONE,
                                      .next = DS_NONE};
    *hint = flow_id;
    if (extends_chain) {
        tail->next = flow_id;
    } else {
        (void)DS_PUSH(ctx, &heap->heads);
        store_head(heap, heap->heads.count - 1, key);
    }
}

#endif
