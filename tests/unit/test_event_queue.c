/* The timing wheel against a plain binary heap of (time, delta cycle, order) keys. */
#include "fixture.h"
#include "kernel/core/event_queue.h"
#include "plugins/sdk/internal/heap.h"

enum { EVENT_COUNT = 20000 };

struct event_key {
    ds_time time;
    uint64_t delta_cycle, order;
};

struct queue_test {
    struct event_queue *queue;
    DS_ARRAY(struct event_key) reference;
    ds_random random;
    uint32_t sender_count, max_delay_bits;
    double zero_delay_fraction;
    uint64_t push_count;
};

static bool is_key_before(const void *left, const void *right, const void *)
{
    const struct event_key *a = left;
    const struct event_key *b = right;

    if (a->time != b->time) {
        return a->time < b->time;
    }
    return a->delta_cycle != b->delta_cycle ? a->delta_cycle < b->delta_cycle : a->order < b->order;
}

/* Pushes an event that `cause` sends, with a delay of a random order of magnitude. */
static void push_random_event(struct queue_test *test, struct event_key cause)
{
    uint32_t bits = 1 + ds_random_below(&test->random, test->max_delay_bits);
    bool has_delay = ds_random_real(&test->random) >= test->zero_delay_fraction;
    ds_time delay = has_delay ? ds_random_next(&test->random) >> (64 - bits) : 0;
    uint64_t sender = ds_random_below(&test->random, test->sender_count);
    struct event_key key = {cause.time + delay, delay > 0 ? 0 : cause.delta_cycle + 1,
                            sender << 40 | test->push_count++};
    ds_event *event = try_push_event(test->queue, key.time);

    if (!event) {
        event = push_event(test->queue, key.time, key.order);
    }
    *event = (ds_event){.time = key.time, .order = key.order, .data = ds_hash(key.order)};
    HEAP_PUSH(test->queue->owner, &test->reference, &key, is_key_before);
}

static void check_pop_order(uint32_t population, uint32_t max_delay_bits,
                            double zero_delay_fraction)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    struct queue_test test = {.queue = DS_NEW(fixture.ctx, struct event_queue, 1),
                              .random = {population + max_delay_bits},
                              .sender_count = population,
                              .max_delay_bits = max_delay_bits,
                              .zero_delay_fraction = zero_delay_fraction};
    uint64_t mismatch_count = 0;

    test.queue->owner = fixture.ctx;
    while (test.push_count < population) {
        push_random_event(&test, (struct event_key){});
    }
    while (test.reference.count > 0) {
        struct event_key expected = test.reference.items[0];
        const ds_event *event = pop_event(test.queue);

        HEAP_POP(&test.reference, is_key_before);
        if (event->time != expected.time || event->data != ds_hash(expected.order)) {
            mismatch_count++;
        }
        for (uint32_t i = test.reference.count < population ? 2 : 0;
             i > 0 && test.push_count < EVENT_COUNT; i--) {
            push_random_event(&test, expected);
        }
    }
    cr_assert_eq(mismatch_count, 0, "population %u, delays of %u bits", population, max_delay_bits);
    cr_assert(test.queue->count == 0 && test.push_count >= EVENT_COUNT);
}

Test(event_queue, pops_in_the_order_of_a_binary_heap)
{
    const uint32_t populations[] = {3, 200, 15000};

    for (size_t i = 0; i < sizeof populations / sizeof *populations; i++) {
        check_pop_order(populations[i], 2, 0);
        check_pop_order(populations[i], 3, 0.5);
        check_pop_order(populations[i], 13, 0.1);
        check_pop_order(populations[i], 24, 0);
        check_pop_order(populations[i], 45, 0.02);
    }
}
