/* A spinning fork-join thread pool, for a fixed set of tasks that run once per simulated cycle.
 *
 * Task 0 belongs to the calling thread, and each other task has a worker. The caller also runs any
 * task that its worker has not claimed, so a sleeping or preempted worker causes no delay. */
#ifndef FLIT_THREAD_POOL_H
#define FLIT_THREAD_POOL_H

#include <desim/plugin.h>

/* The data of different threads is kept in different cache lines, to prevent false sharing. */
enum { CACHE_LINE_SIZE = 64 };

/* Rounds up, so the block needs CACHE_LINE_SIZE - 1 bytes of padding. */
static inline void *align_to_cache_line(void *block)
{
    return (char *)block + (-(uintptr_t)block & (CACHE_LINE_SIZE - 1));
}

typedef void task_function(void *state, uint32_t task_index);

struct thread_pool *create_thread_pool(ds_context *ctx, uint32_t task_count,
                                       task_function *run_task, void *state);
void destroy_thread_pool(struct thread_pool *pool);

/* Returns at once. Unless `use_workers`, all tasks are left to join_tasks(). */
void fork_tasks(struct thread_pool *pool, bool use_workers);

/* Returns when every task has run once since fork_tasks(). Repeating it has no effect. */
void join_tasks(struct thread_pool *pool);

#endif
