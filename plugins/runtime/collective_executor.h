/* The collective executor runs the collective tasks of a loaded graph. When a rank's part of a
 * collective has finished, its task is pushed on the completion list. */
#ifndef RUNTIME_COLLECTIVE_EXECUTOR_H
#define RUNTIME_COLLECTIVE_EXECUTOR_H

#include "loaded_graph.h"
#include "token_engine.h"

struct collective_executor {
    struct token_engine engine;
    const struct loaded_graph *graph;
    struct schedule_state *schedule_states; /* indexed like graph->schedules */
    struct execution **group_open_lists;    /* each group's open executions, oldest first */
    uint32_t connection_count;
};

void init_collective_executor(struct collective_executor *executor, struct backend *backend,
                              struct completions *completions, const struct loaded_graph *graph,
                              uint32_t in_flight_limit);
void destroy_collective_executor(struct collective_executor *executor);

/* Starts a collective task. It joins the group's oldest collective that its rank has not joined,
 * unless the caller has matched it already and passes that match's own `open_list`. */
void start_collective(struct collective_executor *executor, struct task_ref ref,
                      struct execution **open_list);

/* Handles the completions of firings and chunks until none are left. */
void drain_collective_completions(struct collective_executor *executor);

/* The sum, over the collective tasks in progress, of the fraction that is complete. */
double sum_collective_progress(const struct collective_executor *executor);

#endif
