/* Tracks which activity causes which, for the observers. */
#include "backend.h"

ds_reply observe_reply(struct backend *backend, ds_reply reply)
{
    uint32_t id = POOL_ACQUIRE(backend->ctx, &backend->observed_replies);

    backend->observed_replies.items[id] = (struct observed_reply){reply, {.id = backend->cause_id}};
    return create_reply(backend, PORT_OBSERVED, id, 0);
}

void observe_message(struct backend *backend, ds_message *message)
{
    uint64_t activity_id = ++backend->last_activity_id;

    message->delivered = observe_reply(backend, message->delivered);
    backend->observed_replies.items[message->delivered.tag].activity = (ds_activity){
        .kind = DS_ACTIVITY_TRANSFER,
        .start = ds_now(backend->ctx),
        .where = message->src,
        .peer = message->dst,
        .bytes = message->bytes,
        .id = activity_id,
        .cause = backend->cause_id,
    };
    if (message->sent.target) {
        message->sent = observe_reply(backend, message->sent);
        backend->observed_replies.items[message->sent.tag].activity.id = activity_id;
    }
}

enum port resolve_observed_event(struct backend *backend, ds_event *event)
{
    struct observed_reply *observed = &backend->observed_replies.items[event->tag];
    enum port port = 0;

    backend->cause_id = observed->activity.id;
    if (observed->activity.kind != DS_ACTIVITY_NONE) {
        observed->activity.end = event->time;
        ds_publish(backend->observers, &observed->activity);
    }
    POOL_RELEASE(&backend->observed_replies, event->tag);
    event->tag = observed->reply.tag;
    event->data = observed->reply.data;
    while (backend->port_targets[port] != observed->reply.target) {
        port++;
    }
    assert(port < PORT_OBSERVED);
    return port;
}
