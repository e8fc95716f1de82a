/* Executions. An execution is the state of one run of a compiled schedule by one group. It is open
 * from when the first member joins it until the last has joined, and is reused once all members
 * have finished. This module creates and matches executions; token_engine.c and
 * collective_executor.c advance them. */
#ifndef RUNTIME_EXECUTION_H
#define RUNTIME_EXECUTION_H

#include "compiled_schedule.h"
#include "completions.h"
#include "plugins/common/pool.h"

/* What the executions of one compiled schedule share. */
struct schedule_state {
    const struct compiled_schedule *compiled;
    uint32_t connection; /* see ds_message: successive executions pipeline in FIFO order */
    struct send_window **node_windows;   /* a cache, indexed by node; nullptr without in_flight */
    struct schedule_state *stage_states; /* indexed like compiled->stage_schedules */
    object_pool idle_executions;
};

struct member_state {
    uint64_t remaining_count; /* counts down from member_completion_counts */
    uint32_t task;            /* DS_NONE until the member joins */
    uint32_t last_deferred;   /* the tail of its circular list in deferred_tokens, or DS_NONE */
};

struct queue_state {
    uint32_t next_node; /* DS_NONE after the last */
    bool is_busy;       /* the previous transfer has not yet left the sender */
};

/* A token for a member that has not joined, as in MPI's unexpected-message queue. If edge.input is
 * DS_NONE, it stands for the arrival of the transfer edge.node. */
struct deferred_token {
    struct edge edge;
    uint32_t shift;
    uint32_t next;
};

/* One member's chunks in one stage slot. */
struct stage_progress {
    uint32_t started_count, finished_count;
};

struct execution {
    uint32_t id;
    struct schedule_state *schedule_state;
    const struct compiled_schedule *compiled;
    const uint32_t *ranks; /* indexed by member */

    struct member_state *members;
    uint32_t unjoined_count, unfinished_count; /* of members; both are 0 while it is idle */
    struct task_ref first_joined_task;         /* its `task` is DS_NONE in a stage */
    struct execution *next_open;

    /* For a schedule of steps. */
    uint32_t *counter_words; /* see struct node_counters */
    struct queue_state *queues;
    DS_ARRAY(struct deferred_token) deferred_tokens;
    uint32_t phase;
    uint64_t phase_remaining_count;

    /* For a schedule of stages. */
    struct stage_progress *stage_progress; /* indexed by stage slot */
    struct execution **open_stages;        /* each stage's list of open executions */

    /* For one chunk of a stage; else nullptr. */
    struct execution *parent;
    const ds_stage *stage;
};

struct execution_table {
    ds_context *ctx;
    struct completions *completions;
    DS_ARRAY(struct execution *) executions; /* indexed by id, idle ones included */
};

/* Joins `member` to the oldest execution of `open_list` that it has not joined, or else to a new
 * execution of `schedule_state`. The caller must then start the member in the result. */
struct execution *match_execution(struct execution_table *table, struct execution **open_list,
                                  struct schedule_state *schedule_state, uint32_t member,
                                  uint32_t task);

/* Pushes the completion of the member's task or chunk. The last member releases the execution. */
void finish_member(struct execution_table *table, struct execution *execution, uint32_t member);

static inline bool has_joined(const struct execution *execution, uint32_t member)
{
    return execution->members[member].task != DS_NONE;
}

/* Whether it is in progress, and is a collective of the task graph, not a stage of one. */
static inline bool is_running_collective(const struct execution *execution)
{
    return execution->unfinished_count > 0 && !execution->parent;
}

#endif
