/* A processor-sharing server: each of n jobs is served at 1/n of its rate.
 *
 * As in weighted fair queueing, virtual time is the service that a job present since the last reset
 * would have received, so a job's virtual finish time is known when it starts. Every operation
 * takes amortized O(log n) time or less. */
#ifndef PACKET_FAIR_QUEUE_H
#define PACKET_FAIR_QUEUE_H

#include <desim/plugin.h>

/* One train's request for service at a shared channel. */
struct visit {
    ds_time path_delay; /* the train's path_delay at this channel */
    uint32_t train_id, hop;
    uint32_t entry_id; /* its id in the connection queues, or DS_NONE */
    uint32_t sequence; /* set by fair_queue_push(); equal finish times are served in start order */
};

struct fair_job {
    double virtual_finish_ps;
    struct visit visit;
};

/* A zero-initialized queue is empty. */
struct fair_queue {
    /* Jobs of equal size arrive in finish order, and are appended to `sorted`, which is valid from
     * index `first_sorted` on. A job that finishes before the last of those goes into `heap`. */
    DS_ARRAY(struct fair_job) sorted, heap;
    size_t first_sorted;
    double virtual_time_ps;
    ds_time clock;        /* service is accounted up to this time, except for `unassigned_ps` */
    double unassigned_ps; /* server time before `clock` that no job has received yet */
    uint32_t next_sequence;
};

/* Resets an empty queue, whose service begins at `start`. */
void fair_queue_reset(struct fair_queue *queue, ds_time start);

/* Starts a job with a service demand of `work_ps`, at the current virtual time. */
void fair_queue_push(ds_context *ctx, struct fair_queue *queue, struct visit visit, double work_ps);

/* If a job finishes by `now`, serves until then, removes it, sets *visit and returns true.
 * Otherwise serves until `now` and returns false. */
bool fair_queue_pop_finished(struct fair_queue *queue, ds_time now, struct visit *visit);

static inline size_t fair_queue_count_jobs(const struct fair_queue *queue)
{
    return queue->sorted.count - queue->first_sorted + queue->heap.count;
}

/* Returns the visit of job `index`, which is below the job count. The order is unspecified. */
struct visit *fair_queue_get_visit(struct fair_queue *queue, size_t index);

/* Returns when the next job finishes if no other starts. The queue must not be empty. */
ds_time fair_queue_get_next_finish(const struct fair_queue *queue);

#endif
