/* Forked worker processes on this machine, each of which runs one point at a time. A worker that
 * crashes or times out yields a record with that status, and is restarted for the next point. */
#ifndef SWEEP_PROCESS_POOL_H
#define SWEEP_PROCESS_POOL_H

#include "point.h"

struct process_pool {
    const struct study *study;
    uint32_t thread_count; /* of each simulation */
    uint32_t worker_count, busy_count;
    struct worker *workers;
    struct pollfd *poll_entries; /* by worker */
};

void process_pool_init(struct process_pool *pool, ds_context *ctx, const struct study *study,
                       uint32_t worker_count, uint32_t thread_count);
void process_pool_stop(struct process_pool *pool);

/* Requires busy_count < worker_count. */
bool process_pool_submit(struct process_pool *pool, const struct point *point, ds_error *error);

/* Returns the record of a finished point, or nullptr after `timeout_us`. */
GBytes *process_pool_collect(struct process_pool *pool, long timeout_us);

#endif
