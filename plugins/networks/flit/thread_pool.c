/* Each parallel fork starts a generation, in which threads claim tasks by compare-and-swap. */
#include "thread_pool.h"

#include <assert.h>
#include <glib.h>
#include <stdatomic.h>

/* A waiting worker spins, then yields its core, and finally sleeps. */
enum { SPIN_COUNT = 2000, YIELD_COUNT = 500 };

enum fork_state { JOINED, FORKED_SERIAL, FORKED_PARALLEL };

struct task {
    /* 2g - 1 while it runs in generation g, and 2g when it has finished. */
    alignas(CACHE_LINE_SIZE) atomic_uint_fast64_t progress;
    struct thread_pool *pool;
    GThread *worker; /* nullptr for task 0, or if the thread could not be created */
};

struct thread_pool {
    alignas(CACHE_LINE_SIZE) atomic_uint_fast64_t generation;
    atomic_bool is_closing;
    alignas(CACHE_LINE_SIZE) atomic_uint sleeper_count;
    GMutex lock;
    GCond generation_changed;
    task_function *run_task;
    void *state;
    uint32_t task_count;
    alignas(CACHE_LINE_SIZE) enum fork_state fork_state; /* private to the calling thread */
    struct task tasks[];
};

static void back_off(uint32_t attempt)
{
    if (attempt >= SPIN_COUNT) {
        g_thread_yield();
    }
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static void run_task_if_unclaimed(struct thread_pool *pool, uint32_t task_index,
                                  uint_fast64_t generation)
{
    atomic_uint_fast64_t *progress = &pool->tasks[task_index].progress;
    uint_fast64_t unclaimed = 2 * generation - 2;

    if (atomic_load_explicit(progress, memory_order_relaxed) == unclaimed &&
        atomic_compare_exchange_strong(progress, &unclaimed, 2 * generation - 1)) {
        pool->run_task(pool->state, task_index);
        atomic_store_explicit(progress, 2 * generation, memory_order_release);
    }
}

static uint_fast64_t wait_for_next_generation(struct thread_pool *pool, uint_fast64_t previous)
{
    for (uint32_t i = 0; i < SPIN_COUNT + YIELD_COUNT && pool->generation == previous; i++) {
        back_off(i);
    }
    if (pool->generation == previous) {
        g_mutex_lock(&pool->lock);
        pool->sleeper_count++;
        while (pool->generation == previous) {
            g_cond_wait(&pool->generation_changed, &pool->lock);
        }
        pool->sleeper_count--;
        g_mutex_unlock(&pool->lock);
    }
    return pool->generation;
}

static void *run_worker(void *argument)
{
    const struct task *task = argument;
    struct thread_pool *pool = task->pool;

    for (uint_fast64_t generation = wait_for_next_generation(pool, 0); !pool->is_closing;
         generation = wait_for_next_generation(pool, generation)) {
        run_task_if_unclaimed(pool, (uint32_t)(task - pool->tasks), generation);
    }
    return nullptr;
}

struct thread_pool *create_thread_pool(ds_context *ctx, uint32_t task_count,
                                       task_function *run_task, void *state)
{
    size_t size = sizeof(struct thread_pool) + task_count * sizeof(struct task);
    struct thread_pool *pool = align_to_cache_line(ds_alloc(ctx, 1, size + CACHE_LINE_SIZE));

    *pool = (struct thread_pool){.run_task = run_task, .state = state, .task_count = task_count};
    g_mutex_init(&pool->lock);
    g_cond_init(&pool->generation_changed);
    for (uint32_t i = 0; i < task_count; i++) {
        pool->tasks[i] = (struct task){.pool = pool};
        if (i > 0) {
            pool->tasks[i].worker = g_thread_try_new("flit", run_worker, &pool->tasks[i], nullptr);
        }
    }
    return pool;
}

static void start_generation(struct thread_pool *pool)
{
    pool->generation++;
    if (pool->sleeper_count > 0) {
        g_mutex_lock(&pool->lock);
        g_cond_broadcast(&pool->generation_changed);
        g_mutex_unlock(&pool->lock);
    }
}

void fork_tasks(struct thread_pool *pool, bool use_workers)
{
    assert(pool->fork_state == JOINED);
    pool->fork_state = FORKED_SERIAL;
    if (use_workers && pool->task_count > 1) {
        pool->fork_state = FORKED_PARALLEL;
        start_generation(pool);
    }
}

void join_tasks(struct thread_pool *pool)
{
    if (pool->fork_state == FORKED_SERIAL) {
        for (uint32_t i = 0; i < pool->task_count; i++) {
            pool->run_task(pool->state, i);
        }
    } else if (pool->fork_state == FORKED_PARALLEL) {
        uint_fast64_t generation = atomic_load_explicit(&pool->generation, memory_order_relaxed);

        for (uint32_t i = 0; i < pool->task_count; i++) {
            run_task_if_unclaimed(pool, i, generation);
        }
        for (uint32_t i = 0, attempt = 0; i < pool->task_count; i++) {
            while (pool->tasks[i].progress != 2 * generation) {
                back_off(attempt++);
            }
        }
    }
    pool->fork_state = JOINED;
}

void destroy_thread_pool(struct thread_pool *pool)
{
    pool->is_closing = true;
    start_generation(pool);
    for (uint32_t i = 0; i < pool->task_count; i++) {
        if (pool->tasks[i].worker) {
            g_thread_join(pool->tasks[i].worker);
        }
    }
    g_mutex_clear(&pool->lock);
    g_cond_clear(&pool->generation_changed);
}
