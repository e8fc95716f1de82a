/* The runtime's interface to the network, the accelerators, the timers and the observers. Every
 * operation completes by posting a reply to one of the runtime's ports.
 *
 * If an observer subscribes to tasks or transfers, each reply is redirected to PORT_OBSERVED. That
 * carries the id of the causing activity across the delay, without changing the event order. */
#ifndef RUNTIME_BACKEND_H
#define RUNTIME_BACKEND_H

#include "plugins/common/pool.h"

#include <desim/accelerator.h>
#include <desim/network.h>

enum port {
    PORT_DELIVERED,       /* tag: an execution; data: a firing */
    PORT_SENT,            /* the same */
    PORT_REDUCED,         /* the same */
    PORT_TASK_ENDED,      /* tag: a rank; data: a task */
    PORT_MESSAGE_ARRIVED, /* tag: a point-to-point message */
    PORT_RANK_START,      /* tag: a rank */
    PORT_ARBITRATE,       /* tag: a rank */
    PORT_OBSERVED,        /* tag: an observed reply */
    PORT_COUNT,
};

struct observed_reply {
    ds_reply reply;
    ds_activity activity; /* its id is the cause of whatever the reply starts */
};

struct backend {
    ds_context *ctx;
    ds_network network;
    const ds_network_model *model;
    const ds_accelerator *accelerators; /* none, one for all ranks, or one per rank */
    size_t accelerator_count;
    const ds_observers *observers;
    bool is_observed;
    uint32_t port_targets[PORT_COUNT];

    /* State, only if is_observed. */
    POOL(struct observed_reply) observed_replies;
    uint64_t last_activity_id;
    uint64_t cause_id; /* the activity that led to the current event, or 0 */

    uint64_t message_count;
};

/* Stores `reply`, and returns one to PORT_OBSERVED that stands for it. */
ds_reply observe_reply(struct backend *backend, ds_reply reply);

/* Redirects the replies of `message`, so that its delivery is published as a transfer. */
void observe_message(struct backend *backend, ds_message *message);

/* Handles an event of PORT_OBSERVED. Restores the original tag and data in `event`, and returns the
 * port that is to handle it. */
enum port resolve_observed_event(struct backend *backend, ds_event *event);

static inline ds_reply create_reply(const struct backend *backend, enum port port, uint32_t tag,
                                    uint64_t data)
{
    return (ds_reply){backend->port_targets[port], tag, data};
}

/* Call it on every reply that is not part of a message. */
static inline ds_reply attach_cause(struct backend *backend, ds_reply reply)
{
    return backend->is_observed ? observe_reply(backend, reply) : reply;
}

static inline void send_message(struct backend *backend, ds_message *message)
{
    if (backend->is_observed) {
        observe_message(backend, message);
    }
    backend->message_count++;
    backend->network.calls->send(backend->network.ctx, backend->network.state, message);
}

static inline const ds_accelerator *get_accelerator(const struct backend *backend, uint32_t rank)
{
    assert(backend->accelerator_count == 1 || rank < backend->accelerator_count);
    return &backend->accelerators[backend->accelerator_count > 1 ? rank : 0];
}

#endif
