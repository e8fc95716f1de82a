/* The timing wheel that event_queue.h describes. */
#include "event_queue.h"

enum {
    MIN_BATCH_EVENTS = 256,
    MAX_BATCH_EVENTS = 6000, /* two arrays of these fit a second-level cache */
    PENDING_EVENTS_PER_BATCH_EVENT = 64,
    BUCKET_BITS = 15,
    MIN_CHUNK_ALLOCATION = 64,
};

static struct chunk *allocate_chunks(struct event_queue *queue)
{
    size_t count = MIN_CHUNK_ALLOCATION + queue->count / CHUNK_EVENTS / 2;
    struct chunk *chunks = DS_NEW(queue->owner, struct chunk, count);

    for (size_t i = 0; i + 1 < count; i++) {
        chunks[i].next = &chunks[i + 1];
    }
    return chunks;
}

static void append_chunk(struct event_queue *queue, struct slot *slot)
{
    struct chunk *chunk = queue->free_chunks ? queue->free_chunks : allocate_chunks(queue);
    size_t index = (size_t)(slot - queue->slots);

    queue->free_chunks = chunk->next;
    if (slot->count == 0) {
        slot->first = chunk;
    } else {
        slot->last->next = chunk;
    }
    slot->last = chunk;
    queue->occupied[index / SLOTS_PER_LEVEL] |= UINT64_C(1) << index % SLOTS_PER_LEVEL;
}

static inline ds_event *insert_into_wheel(struct event_queue *queue, ds_time time)
{
    assert(time >= queue->cursor);
    unsigned level = (unsigned)(63 - __builtin_clzll((time ^ queue->cursor) | 1)) / DIGIT_BITS;
    struct slot *slot = &queue->slots[(size_t)level * SLOTS_PER_LEVEL +
                                      (time >> (level * DIGIT_BITS)) % SLOTS_PER_LEVEL];

    if (slot->count % CHUNK_EVENTS == 0) {
        append_chunk(queue, slot);
    }
    return &slot->last->events[slot->count++ % CHUNK_EVENTS];
}

static void flush_insert_buffer(struct event_queue *queue)
{
    for (size_t i = 0, count = queue->buffered_count; i < count; i++) {
        *insert_into_wheel(queue, queue->insert_buffer[i].time) = queue->insert_buffer[i];
    }
    queue->buffered_count = 0;
}

static void resize_event_array(struct event_queue *queue, event_array *array, size_t count)
{
    if (array->capacity < count) {
        ds_free(queue->owner, array->items);
        array->capacity = count + count / 4 + MIN_BATCH_EVENTS;
        array->items = ds_resize(queue->owner, nullptr, array->capacity, sizeof(ds_event));
    }
    array->count = count;
}

/* The heap is written out here because the caller fills in the event after its insertion. */
static ds_event *insert_into_heap(struct event_queue *queue, ds_time time, uint64_t order)
{
    const ds_event event = {.time = time, .order = order};
    size_t index = queue->heap.count;

    (void)DS_PUSH(queue->owner, &queue->heap);
    ds_event *heap = queue->heap.items;
    for (; index > 0 && is_event_before(&event, &heap[(index - 1) / 2]); index = (index - 1) / 2) {
        heap[index] = heap[(index - 1) / 2];
    }
    return &heap[index];
}

static const ds_event *pop_heap(struct event_queue *queue)
{
    ds_event *heap = queue->heap.items;
    size_t count = --queue->heap.count;
    size_t index = 0;

    queue->popped = heap[0];
    for (size_t child = 1; child < count; index = child, child = 2 * child + 1) {
        /* Only for speed: arithmetic instead of an unpredictable branch. */
        child += child + 1 < count && is_event_before(&heap[child + 1], &heap[child]);
        if (!is_event_before(&heap[child], &heap[count])) {
            break;
        }
        heap[index] = heap[child];
    }
    heap[index] = heap[count];
    queue->bypass_count--;
    return &queue->popped;
}

ds_event *push_event(struct event_queue *queue, ds_time time, uint64_t order)
{
    assert(time >= queue->now);
    queue->count++;
    if (time > queue->cursor) {
        flush_insert_buffer(queue);
        return insert_into_wheel(queue, time);
    }
    queue->bypass_count++;
    return time == queue->now ? DS_PUSH(queue->owner, &queue->next_delta_cycle)
                              : insert_into_heap(queue, time, order);
}

static struct slot take_earliest_slot(struct event_queue *queue, ds_time *start)
{
    unsigned level = 0;

    while (queue->occupied[level] == 0) {
        level++;
    }
    struct slot *slot = &queue->slots[(size_t)level * SLOTS_PER_LEVEL +
                                      (unsigned)__builtin_ctzll(queue->occupied[level])];
    struct slot taken = *slot;

    queue->occupied[level] &= queue->occupied[level] - 1;
    slot->count = 0;
    *start = taken.first->events[0].time >> (level * DIGIT_BITS) << (level * DIGIT_BITS);
    return taken;
}

/* Only speed depends on this. A batch should hold a small fraction of the pending events, or many
 * new ones will fall within it. Cascading cannot separate events of equal time; a sample tests
 * that. */
static bool should_cascade(const struct event_queue *queue, const struct slot *slot)
{
    const ds_event *sample = slot->first->events;

    if (slot->count <=
        ds_min(ds_max(queue->count / PENDING_EVENTS_PER_BATCH_EVENT, MIN_BATCH_EVENTS),
               MAX_BATCH_EVENTS)) {
        return false;
    }
    for (size_t i = 1; i < CHUNK_EVENTS; i++) {
        if (sample[i].time != sample[0].time) {
            return true;
        }
    }
    return slot->last->events[0].time != sample[0].time;
}

/* Moves a slot's events into `destination`, or with nullptr cascades them to lower levels. */
static inline void drain_slot(struct event_queue *queue, struct slot slot, ds_event *destination)
{
    for (size_t drained_count = 0; drained_count < slot.count; drained_count += CHUNK_EVENTS) {
        struct chunk *chunk = slot.first;
        size_t chunk_event_count = ds_min(slot.count - drained_count, CHUNK_EVENTS);

        slot.first = chunk->next;
        for (size_t i = 0; chunk != slot.last && i <= CHUNK_EVENTS; i += 2) {
            __builtin_prefetch(slot.first->events + i);
        }
        for (size_t i = 0; i < chunk_event_count; i++) {
            ds_event *copy =
                destination ? destination++ : insert_into_wheel(queue, chunk->events[i].time);

            *copy = chunk->events[i];
        }
        chunk->next = queue->free_chunks;
        queue->free_chunks = chunk;
    }
}

/* Leaves `source` empty. */
static void sort_into(struct event_queue *queue, event_array *destination, event_array *source)
{
    if (are_events_sorted(source->items, source->count)) {
        event_array swapped = *destination;

        *destination = *source;
        *source = swapped;
    } else {
        resize_event_array(queue, destination, source->count);
        if (!queue->radix_counts.ends) {
            queue->radix_counts = (struct radix_counts){
                ds_resize(queue->owner, nullptr, 1 << BUCKET_BITS, sizeof(uint32_t)), BUCKET_BITS};
        }
        sort_events(destination->items, source->items, source->count, queue->radix_counts);
    }
    source->count = 0;
}

static void begin_batch(struct event_queue *queue)
{
    ds_time start = 0;
    flush_insert_buffer(queue);
    struct slot slot = take_earliest_slot(queue, &start);

    while (should_cascade(queue, &slot)) {
        queue->cursor = start;
        drain_slot(queue, slot, nullptr);
        slot = take_earliest_slot(queue, &start);
    }
    resize_event_array(queue, &queue->scratch, slot.count);
    drain_slot(queue, slot, queue->scratch.items);
    sort_into(queue, &queue->batch, &queue->scratch);
    queue->next = queue->batch.items;
    queue->end = queue->batch.items + slot.count;
    queue->cursor = queue->end[-1].time;
    assert(are_events_sorted(queue->next, slot.count));
}

static void begin_delta_cycle(struct event_queue *queue)
{
    sort_into(queue, &queue->delta_cycle, &queue->next_delta_cycle);
    queue->delta_cycle_index = 0;
    queue->delta_cycle_count =
        queue->delta_cycle_time == queue->now ? queue->delta_cycle_count + 1 : 1;
    queue->delta_cycle_time = queue->now;
}

const ds_event *pop_event_slow_path(struct event_queue *queue)
{
    if (queue->delta_cycle_index == queue->delta_cycle.count) {
        const ds_event *first = queue->next != queue->end ? queue->next : nullptr;
        bool is_in_heap =
            queue->heap.count && (!first || is_event_before(queue->heap.items, first));

        first = is_in_heap ? queue->heap.items : first;
        if (queue->next_delta_cycle.count == 0 || (first && first->time == queue->now)) {
            if (!first) {
                begin_batch(queue);
            }
            return is_in_heap ? pop_heap(queue) : queue->next++;
        }
        begin_delta_cycle(queue);
    }
    queue->bypass_count--;
    return &queue->delta_cycle.items[queue->delta_cycle_index++];
}
