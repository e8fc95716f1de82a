/* Runs points on the worker processes of this machine and, under an MPI launcher, on those of the
 * other ranks. Rank 0 submits the points and collects their records; the other ranks serve it. */
#ifndef SWEEP_EXECUTOR_H
#define SWEEP_EXECUTOR_H

#include "plugins/common/cluster_transport.h"
#include "process_pool.h"

struct executor {
    struct process_pool pool;
    DS_BINDING(struct cluster_transport_ops) transport; /* unbound without a launcher */
    uint32_t rank, rank_count;
    uint32_t *in_flight_counts; /* by rank: the points sent there whose records have not arrived */
    long poll_interval_us;
};

/* Every rank calls this. A `worker_count` of 0 selects the default. */
bool executor_init(struct executor *executor, ds_context *ctx, const struct study *study,
                   uint32_t worker_count, uint32_t thread_count);

/* Returns false if all workers are busy, or after recording an error. */
bool executor_submit(struct executor *executor, const struct point *point, ds_error *error);

/* Returns the record of a finished point, or nullptr after at most 0.2 s. */
GBytes *executor_collect(struct executor *executor);

/* The main loop of the other ranks. Returns when rank 0 calls executor_shut_down(). */
void executor_serve(struct executor *executor);
void executor_shut_down(struct executor *executor);

#endif
