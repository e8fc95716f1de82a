/* The event loop. */
#include "simulation.h"

enum {
    EVENTS_PER_POLL = 1024, /* between checks of the wall clock and of the delta cycle count */
    PROGRESS_PERIOD_US = 200000,
    MAX_DELTA_CYCLES = 1 << 27,    /* at one instant; more means a zero-delay loop */
    MIN_PREFETCH_INSTANCES = 4096, /* fewer stay in the cache */
    STATE_PREFETCH_DISTANCE = 12,
    POINTER_PREFETCH_DISTANCE = 2 * STATE_PREFETCH_DISTANCE,
};

constexpr uint64_t FNV_PRIME = 0x100000001b3;

/* Only for speed: the sorted batch shows whose state is needed next. Unless it is inlined, GCC
 * removes the call as having no effect. */
[[gnu::always_inline]] static inline void prefetch_targets(const ds_simulation *simulation,
                                                           bool is_new_batch)
{
    const ds_event *next = simulation->queue.next;
    ptrdiff_t remaining = simulation->queue.end - next;

    for (ptrdiff_t i = is_new_batch ? 0 : POINTER_PREFETCH_DISTANCE;
         i <= POINTER_PREFETCH_DISTANCE && i < remaining; i++) {
        __builtin_prefetch(&simulation->contexts[next[i].target >> TARGET_ID_SHIFT]);
    }
    for (ptrdiff_t i = is_new_batch ? 0 : STATE_PREFETCH_DISTANCE;
         i <= STATE_PREFETCH_DISTANCE && i < remaining; i++) {
        __builtin_prefetch(simulation->contexts[next[i].target >> TARGET_ID_SHIFT]);
    }
}

[[gnu::always_inline]] static inline void deliver_event(ds_simulation *simulation,
                                                        const ds_event *event)
{
    if (simulation->cancelled_targets &&
        (simulation->cancelled_targets & get_target_bit(event->target)) &&
        consume_cancellation(simulation, event)) {
        return;
    }
    ds_context *ctx = simulation->contexts[event->target >> TARGET_ID_SHIFT];

    if (event->target & TARGET_SAMPLER) {
        simulation->pending_sampler_count--;
    } else {
        /* The sender's id is omitted, so that adding an observer changes no fingerprint. */
        uint64_t sequence_number = event->order << (64 - ORDER_ID_SHIFT);

        ctx->fingerprint = (ctx->fingerprint ^ event->time ^ sequence_number) * FNV_PRIME;
        simulation->event_count++;
    }
    ctx->component->ports[event->target % MAX_PORTS].handler(ctx, get_state(ctx), event);
}

/* Delivers at most EVENTS_PER_POLL events. Returns whether the loop should continue. */
static bool deliver_until_poll(ds_simulation *simulation, ds_time end_time)
{
    struct event_queue *queue = &simulation->queue;
    const bool should_prefetch = simulation->instance_count > MIN_PREFETCH_INSTANCES;

    for (int i = 0; i < EVENTS_PER_POLL; i++) {
        if (queue->count <= simulation->pending_sampler_count || simulation->error.status) {
            return false;
        }
        const ds_event *event = pop_event(queue);

        if (event->time >= end_time) {
            simulation->deferred_event = event;
            queue->now = end_time;
            return false;
        }
        if (should_prefetch) {
            prefetch_targets(simulation, event == queue->batch.items);
        }
        deliver_event(simulation, event);
    }
    return true;
}

static void report_progress(const ds_simulation *simulation)
{
    ds_time until = simulation->settings.until;
    double fraction_done = until != DS_NEVER ? (double)simulation->queue.now / (double)until : -1;

    for (size_t i = 0; i < simulation->setup_order.count; i++) {
        const struct component *component = simulation->setup_order.items[i];

        if (component->type->plugin.progress) {
            double reported =
                component->type->plugin.progress(get_state(get_instance(component, 0)));

            fraction_done = MAX(fraction_done, reported);
        }
    }
    simulation->options.progress(simulation->options.user, fraction_done, simulation->queue.now,
                                 simulation->event_count);
}

void deliver_events(ds_simulation *simulation, ds_time end_time)
{
    struct event_queue *queue = &simulation->queue;
    const ds_event *deferred = simulation->deferred_event;
    int64_t next_report_us = g_get_monotonic_time() + PROGRESS_PERIOD_US;

    if (deferred && deferred->time >= end_time) {
        queue->now = MAX(queue->now, end_time);
        return;
    }
    if (deferred) {
        simulation->deferred_event = nullptr;
        queue->now = deferred->time;
        deliver_event(simulation, deferred);
    }
    while (deliver_until_poll(simulation, end_time)) {
        if (queue->delta_cycle_count > MAX_DELTA_CYCLES) {
            ds_fail(simulation->contexts[queue->delta_cycle.items[0].target >> TARGET_ID_SHIFT],
                    "zero-delay loop at %s: more than %d delta cycles",
                    ds_show_time(queue->now).text, MAX_DELTA_CYCLES);
        }
        if (simulation->options.progress && g_get_monotonic_time() >= next_report_us) {
            report_progress(simulation);
            next_report_us = g_get_monotonic_time() + PROGRESS_PERIOD_US;
        }
    }
}
