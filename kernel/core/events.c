/* Sending events. */
#include "simulation.h"

static inline void fill_event(ds_event *event, ds_context *ctx, ds_reply reply, ds_time time)
{
    event->time = time;
    event->order = ctx->order++;
    event->target = reply.target;
    event->tag = reply.tag;
    event->data = reply.data;
}

/* Only for speed: with scalar parameters, the fast path need not pack a ds_reply into registers. */
[[gnu::noinline]] static void post_event_slow_path(ds_context *ctx, uint32_t target, uint32_t tag,
                                                   ds_time time, uint64_t data)
{
    ds_reply reply = {target, tag, data};
    struct event_queue *queue = &ctx->simulation->queue;

    if (time > DS_TIME_MAX) {
        ds_refuse(ctx, nullptr, "simulated time exceeds the limit of 2^62 ps (53 days)");
    } else if (time < queue->now) {
        ds_fail(ctx, "sent an event for %s, which is in the past", ds_show_time(time).text);
    } else {
        fill_event(push_event(queue, time, ctx->order), ctx, reply, time);
    }
}

static inline void post_event(ds_context *ctx, ds_reply reply, ds_time time)
{
    ds_event *event = time <= DS_TIME_MAX ? try_push_event(&ctx->simulation->queue, time) : nullptr;

    if (event) {
        fill_event(event, ctx, reply, time);
    } else {
        post_event_slow_path(ctx, reply.target, reply.tag, time, reply.data);
    }
}

static inline const struct connection *get_connection(const ds_context *ctx, uint32_t port)
{
    const struct component *component = ctx->component;
    const struct port *output = &component->ports[port];

    assert(port < component->type->port_count);
    return output->connections ? &output->connections[get_instance_id(ctx) - component->first_id]
                               : &output->shared;
}

ds_time ds_now(const ds_context *ctx)
{
    return ctx->simulation->queue.now;
}

const ds_event *ds_event_ahead(const ds_context *ctx, uint32_t distance)
{
    const struct event_queue *queue = &ctx->simulation->queue;

    return queue->end - queue->next > distance ? queue->next + distance : nullptr;
}

uint32_t ds_peers(const ds_context *ctx, uint32_t port)
{
    return get_connection(ctx, port)->peer_count;
}

void ds_send(ds_context *ctx, uint32_t port, uint32_t peer, ds_time delay, uint32_t tag,
             uint64_t data)
{
    const struct connection *connection = get_connection(ctx, port);

    if (peer >= connection->peer_count) {
        ds_refuse(ctx, nullptr, "sent to peer %u of port %s, which is connected to %u", peer,
                  ctx->component->type->plugin.ports[port].name, connection->peer_count);
        return;
    }
    post_event(ctx, (ds_reply){connection->target + (peer << TARGET_ID_SHIFT), tag, data},
               ds_now(ctx) + connection->latency + ds_min(delay, DS_TIME_MAX + 1));
}

uint32_t ds_sender(const ds_context *ctx, const ds_event *event)
{
    const struct connection *connection = get_connection(ctx, event->target % MAX_PORTS);

    return (uint32_t)(event->order >> ORDER_ID_SHIFT) - (connection->target >> TARGET_ID_SHIFT);
}

void ds_wake_at(ds_context *ctx, uint32_t port, ds_time time, uint32_t tag, uint64_t data)
{
    uint32_t flags = ctx->component->ports[port].flags;

    if (flags & TARGET_SAMPLER) {
        ctx->simulation->pending_sampler_count++;
    }
    post_event(ctx, (ds_reply){get_instance_id(ctx) << TARGET_ID_SHIFT | flags | port, tag, data},
               time);
}

ds_reply ds_reply_to(const ds_context *ctx, uint32_t port, uint32_t tag, uint64_t data)
{
    return (ds_reply){get_instance_id(ctx) << TARGET_ID_SHIFT | port, tag, data};
}

void ds_reply_at(ds_context *ctx, ds_reply reply, ds_time time)
{
    if (reply.target) {
        post_event(ctx, reply, time);
    }
}
