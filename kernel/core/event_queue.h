/* The pending event set: a hierarchical timing wheel. Push and pop take amortized constant time.
 *
 * An event goes to the level of the highest 6-bit digit in which its time differs from `cursor`,
 * and to the slot of that digit. The earliest slot is either sorted into the batch, from which
 * events are popped, or, if it is large, cascaded to the lower levels. Two kinds of event bypass
 * the wheel: one whose time falls within the batch goes to a binary heap, and one for the current
 * time waits for the next delta cycle. */
#ifndef CORE_EVENT_QUEUE_H
#define CORE_EVENT_QUEUE_H

#include <assert.h>
#include <desim/plugin.h>

enum {
    DIGIT_BITS = 6,
    SLOTS_PER_LEVEL = 1 << DIGIT_BITS,
    LEVEL_COUNT = 11,
    CHUNK_EVENTS = 16,
    INSERT_BUFFER_EVENTS = 128
};

struct chunk {
    ds_event events[CHUNK_EVENTS];
    struct chunk *next;
};

struct slot {
    struct chunk *first, *last; /* only the last may not be full */
    size_t count;
};

typedef DS_ARRAY(ds_event) event_array;

/* Scratch space for one pass of the radix sort: 2^bits counters. */
struct radix_counts {
    uint32_t *ends;
    unsigned bits;
};

/* Zeroed, with `owner` set, it is empty. */
struct event_queue {
    ds_time now;                /* the time of the event that was popped last */
    ds_time cursor;             /* the batch's last time; the wheel holds only later events */
    size_t count;               /* all pending events */
    size_t bypass_count;        /* those in `heap`, `delta_cycle` and `next_delta_cycle` */
    const ds_event *next, *end; /* the rest of the batch */
    struct chunk *free_chunks;
    ds_context *owner; /* of the memory */
    event_array batch, scratch, heap;
    struct radix_counts radix_counts;
    event_array delta_cycle;  /* the current one, sorted */
    size_t delta_cycle_index; /* of its next event */
    event_array next_delta_cycle;
    uint64_t delta_cycle_count; /* so far at `delta_cycle_time` */
    ds_time delta_cycle_time;
    ds_event popped; /* the event that was popped last from the heap */
    /* Only for speed: events are inserted into the wheel many at a time. */
    size_t buffered_count;
    ds_event insert_buffer[INSERT_BUFFER_EVENTS];
    uint64_t occupied[LEVEL_COUNT]; /* a bit for each slot that is not empty */
    struct slot slots[LEVEL_COUNT * SLOTS_PER_LEVEL];
};

static_assert(LEVEL_COUNT * DIGIT_BITS >= 64 && SLOTS_PER_LEVEL <= 64);

static inline bool is_event_before(const ds_event *a, const ds_event *b)
{
    return a->time != b->time ? a->time < b->time : a->order < b->order;
}

bool are_events_sorted(const ds_event *events, size_t count);

/* Sorts `source` into `destination`, and overwrites `source`. */
void sort_events(ds_event *destination, ds_event *source, size_t count, struct radix_counts counts);

const ds_event *pop_event_slow_path(struct event_queue *queue);

/* Returns storage for an event at or after `now`, which the caller fills in. */
ds_event *push_event(struct event_queue *queue, ds_time time, uint64_t order);

/* Only for speed: an inline push_event() for the common case; otherwise returns nullptr. */
static inline ds_event *try_push_event(struct event_queue *queue, ds_time time)
{
    if (time <= queue->cursor || queue->buffered_count == INSERT_BUFFER_EVENTS) {
        return nullptr;
    }
    queue->count++;
    return &queue->insert_buffer[queue->buffered_count++];
}

/* The queue must not be empty. The event stays valid until the next pop. */
static inline const ds_event *pop_event(struct event_queue *queue)
{
    assert(queue->count > 0);
    bool is_in_batch = queue->bypass_count == 0 && queue->next != queue->end;
    const ds_event *event = is_in_batch ? queue->next++ : pop_event_slow_path(queue);

    assert(event->time >= queue->now);
    queue->count--;
    queue->now = event->time;
    return event;
}

#endif
