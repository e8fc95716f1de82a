/* Cancelled events stay in the event queue, and are discarded when they are due. They are kept as a
 * multiset of ds_event, in which `order` is the multiplicity. */
#include "simulation.h"

static unsigned hash_event(const void *key)
{
    const ds_event *event = key;

    return (unsigned)ds_hash(event->time + DS_RANDOM_STEP * (event->data + ds_hash(event->tag)));
}

static int are_events_equal(const void *left, const void *right)
{
    const ds_event *a = left;
    const ds_event *b = right;

    return a->time == b->time && a->target == b->target && a->tag == b->tag && a->data == b->data;
}

void ds_cancel_reply(ds_context *ctx, ds_reply reply, ds_time time)
{
    ds_simulation *simulation = ctx->simulation;
    ds_event key = {.time = time, .target = reply.target, .tag = reply.tag, .data = reply.data};

    if (!reply.target) {
        return;
    }
    if (!simulation->cancelled) {
        simulation->cancelled =
            g_hash_table_new_full(hash_event, are_events_equal, g_free, nullptr);
    }
    ds_event *entry = g_hash_table_lookup(simulation->cancelled, &key);

    if (!entry) {
        entry = g_memdup2(&key, sizeof key);
        g_hash_table_add(simulation->cancelled, entry);
    }
    entry->order++;
    simulation->cancelled_targets |= get_target_bit(reply.target);
}

bool consume_cancellation(ds_simulation *simulation, const ds_event *event)
{
    ds_event *entry = g_hash_table_lookup(simulation->cancelled, event);

    if (!entry) {
        return false;
    }
    if (--entry->order == 0) {
        g_hash_table_remove(simulation->cancelled, event);
    }
    if (g_hash_table_size(simulation->cancelled) == 0) {
        simulation->cancelled_targets = 0;
    }
    return true;
}
