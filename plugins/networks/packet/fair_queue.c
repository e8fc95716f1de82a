/* The processor-sharing server that fair_queue.h describes. */
#include "fair_queue.h"

#include "plugins/sdk/internal/heap.h"

static inline bool finishes_earlier(const void *a, const void *b, const void *)
{
    const struct fair_job *job_a = a;
    const struct fair_job *job_b = b;

    if (job_a->virtual_finish_ps != job_b->virtual_finish_ps) {
        return job_a->virtual_finish_ps < job_b->virtual_finish_ps;
    }
    return job_a->visit.sequence < job_b->visit.sequence;
}

void fair_queue_reset(struct fair_queue *queue, ds_time start)
{
    assert(fair_queue_count_jobs(queue) == 0);
    *queue = (struct fair_queue){.sorted = queue->sorted, .heap = queue->heap, .clock = start};
}

void fair_queue_push(ds_context *ctx, struct fair_queue *queue, struct visit visit, double work_ps)
{
    struct fair_job job = {queue->virtual_time_ps + work_ps, visit};

    job.visit.sequence = queue->next_sequence++;
    if (queue->sorted.count > 0 &&
        finishes_earlier(&job, &queue->sorted.items[queue->sorted.count - 1], nullptr)) {
        HEAP_PUSH(ctx, &queue->heap, &job, finishes_earlier);
    } else {
        *DS_PUSH(ctx, &queue->sorted) = job;
    }
}

/* The last sorted job finishes after every job in the heap, so `sorted` empties last. */
static const struct fair_job *find_first_job(const struct fair_queue *queue)
{
    assert(queue->first_sorted < queue->sorted.count);
    const struct fair_job *sorted_job = &queue->sorted.items[queue->first_sorted];

    if (queue->heap.count > 0 && finishes_earlier(queue->heap.items, sorted_job, nullptr)) {
        return queue->heap.items;
    }
    return sorted_job;
}

/* Returns the time from `clock` to the finish of `first_job`, which may be negative. */
static double compute_remaining_ps(const struct fair_queue *queue, const struct fair_job *first_job)
{
    double service_ps = first_job->virtual_finish_ps - queue->virtual_time_ps;

    return service_ps * (double)(int64_t)fair_queue_count_jobs(queue) - queue->unassigned_ps;
}

bool fair_queue_pop_finished(struct fair_queue *queue, ds_time now, struct visit *visit)
{
    size_t job_count = fair_queue_count_jobs(queue);

    if (job_count == 0 || now < queue->clock) {
        return false;
    }
    queue->unassigned_ps += (double)(int64_t)(now - queue->clock);
    queue->clock = now;

    const struct fair_job *first_job = find_first_job(queue);
    double remaining_ps = compute_remaining_ps(queue, first_job);

    if (remaining_ps > 0 && ds_time_ceil(remaining_ps) > 0) {
        queue->virtual_time_ps += queue->unassigned_ps / (double)(int64_t)job_count;
        queue->unassigned_ps = 0;
        return false;
    }
    queue->virtual_time_ps = first_job->virtual_finish_ps;
    queue->unassigned_ps = -remaining_ps;
    *visit = first_job->visit;
    if (first_job == queue->heap.items) {
        HEAP_POP(&queue->heap, finishes_earlier);
        return true;
    }
    queue->first_sorted++;
    if (2 * queue->first_sorted >= queue->sorted.count) {
        queue->sorted.count -= queue->first_sorted;
        memmove(queue->sorted.items, queue->sorted.items + queue->first_sorted,
                queue->sorted.count * sizeof *queue->sorted.items);
        queue->first_sorted = 0;
    }
    return true;
}

struct visit *fair_queue_get_visit(struct fair_queue *queue, size_t index)
{
    if (index < queue->heap.count) {
        return &queue->heap.items[index].visit;
    }
    return &queue->sorted.items[queue->first_sorted + index - queue->heap.count].visit;
}

ds_time fair_queue_get_next_finish(const struct fair_queue *queue)
{
    double remaining_ps = compute_remaining_ps(queue, find_first_job(queue));

    return queue->clock + (remaining_ps > 0 ? ds_time_ceil(remaining_ps) : 0);
}
