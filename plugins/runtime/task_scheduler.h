/* The task scheduler runs each rank's program: it starts tasks when their stream is idle and their
 * dependencies have ended, and keeps each rank's time breakdown. */
#ifndef RUNTIME_TASK_SCHEDULER_H
#define RUNTIME_TASK_SCHEDULER_H

#include "arbiter.h"
#include "collective_executor.h"
#include "point_to_point.h"

struct task_slot {
    uint32_t remaining_repeats; /* 0 unless the task is running */
    uint32_t blocker_count;     /* in a dataflow program: predecessors that have not ended */
    ds_time start;
    uint64_t cause_id;
};

struct rank_state {
    const struct program *program; /* nullptr for an idle rank */
    /* Each stream's first unfinished task; in a dataflow program, its running task; or DS_NONE. */
    uint32_t *cursors;
    struct task_slot *slots;                /* indexed by stream; in a dataflow program, by task */
    ds_counts *ready_tasks;                 /* in a dataflow program: a heap for each stream */
    uint32_t remaining_tasks;               /* of the current iteration */
    uint32_t remaining_iterations;          /* that have not started */
    int compute_count, communication_count; /* of running tasks, receives excluded */
    ds_time accounted_until;
    ds_rank_account account;
};

struct task_scheduler {
    struct collective_executor executor;
    struct point_to_point p2p;
    struct arbiter arbiter;
    struct completions completions;

    struct backend *backend;
    const struct loaded_graph *graph;
    struct rank_state *ranks;
    uint64_t finished_task_count;
};

void init_task_scheduler(struct task_scheduler *scheduler, struct backend *backend,
                         const struct loaded_graph *graph, uint32_t in_flight_limit);
void destroy_task_scheduler(struct task_scheduler *scheduler);

/* The events of PORT_RANK_START and PORT_ARBITRATE. */
void handle_rank_start(struct task_scheduler *scheduler, uint32_t rank);
void handle_arbitration(struct task_scheduler *scheduler, uint32_t rank);

/* Ends one run of a task, and starts the tasks that waited for it. */
void finish_task(struct task_scheduler *scheduler, struct task_ref ref);

bool is_task_running(const struct task_scheduler *scheduler, struct task_ref ref);

/* ---- stall_report.c ---- */

/* Passes the unfinished work to ds_waiting(): first messages and collectives, which are the likely
 * cause, and then the blocked tasks of each rank. Reports nothing if all tasks have ended. */
void report_stalled_work(const struct task_scheduler *scheduler);

#endif
