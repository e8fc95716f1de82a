/* The token engine advances executions of schedules of steps: it fires the nodes, sends their
 * transfers, and passes tokens along the edges. */
#ifndef RUNTIME_TOKEN_ENGINE_H
#define RUNTIME_TOKEN_ENGINE_H

#include "backend.h"
#include "execution.h"
#include "send_window.h"

struct token_engine {
    struct backend *backend;
    struct execution_table table;
    struct send_windows windows;
    const uint32_t *link_ids; /* link_ids[i] is i: the storage of all paths of one link */
};

struct token_engine create_token_engine(struct backend *backend, struct completions *completions,
                                        uint32_t in_flight_limit);

/* Fires the nodes of a member that has just joined, and delivers its deferred tokens. */
void start_member_nodes(struct token_engine *engine, struct execution *execution, uint32_t member);

/* Passes on the tokens of one round, and counts it toward its phase and its members. */
void complete_firing(struct token_engine *engine, struct execution *execution,
                     struct firing firing);

/* The events of PORT_DELIVERED, PORT_SENT and PORT_REDUCED. */
void handle_transfer_delivered(struct token_engine *engine, const ds_event *event);
void handle_transfer_sent(struct token_engine *engine, const ds_event *event);
void handle_reduction_done(struct token_engine *engine, const ds_event *event);

#endif
