/* Runs send and receive tasks. As in MPI, a receive matches the oldest unmatched send of the same
 * source, destination and tag. Sends are eager: the send task ends on delivery, and the receive
 * task once it is matched and the data has arrived. Both are then pushed on the completion list. */
#ifndef RUNTIME_POINT_TO_POINT_H
#define RUNTIME_POINT_TO_POINT_H

#include "backend.h"
#include "loaded_graph.h"

#include <glib.h>

/* Exists from when its first task starts until its receive task ends. */
struct message {
    struct task_ref send, receive; /* `task` is DS_NONE until that task starts */
    uint32_t next_unmatched;       /* in its match queue, or DS_NONE */
    bool has_arrived;
};

struct point_to_point {
    struct backend *backend;
    struct completions *completions;
    const struct loaded_graph *graph;
    POOL(struct message) messages; /* a released message has both of its tasks */
    GHashTable *match_queues;      /* the set of nonempty queues */
    object_pool idle_queues;
};

struct point_to_point create_point_to_point(struct backend *backend,
                                            struct completions *completions,
                                            const struct loaded_graph *graph);
void destroy_point_to_point(struct point_to_point *p2p);

void start_send(struct point_to_point *p2p, struct task_ref ref);
void start_receive(struct point_to_point *p2p, struct task_ref ref);

/* The event of PORT_MESSAGE_ARRIVED. */
void handle_message_arrived(struct point_to_point *p2p, uint32_t message_id);

#endif
