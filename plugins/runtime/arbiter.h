/* The arbiter chooses each rank's next task on the arbitrated stream (desim/tasks.h). The task
 * scheduler submits tasks as they become ready and reports when they finish. It then calls
 * pop_arbitrated_task() until that returns false, and starts each task that it gets. */
#ifndef RUNTIME_ARBITER_H
#define RUNTIME_ARBITER_H

#include "backend.h"
#include "loaded_graph.h"
#include "plugins/sdk/internal/heap.h"

#include <glib.h>

struct arbiter {
    ds_context *ctx;
    struct backend *backend;
    const struct loaded_graph *graph;
    struct arbitrated_stream *streams; /* indexed by rank; nullptr without such a stream */
    GHashTable *match_classes;
    ds_counts pending_ranks; /* a FIFO queue, from pending_head, of the ranks to arbitrate */
    size_t pending_head;
};

struct arbiter create_arbiter(struct backend *backend, const struct loaded_graph *graph);
void destroy_arbiter(struct arbiter *arbiter);

void submit_arbitrated_task(struct arbiter *arbiter, struct task_ref ref);
void finish_arbitrated_task(struct arbiter *arbiter, struct task_ref ref);

/* The event of PORT_ARBITRATE. */
void resume_arbitration(struct arbiter *arbiter, uint32_t rank);

/* Stores the next task to start in `ref`. Returns false if there is none. */
bool pop_arbitrated_task(struct arbiter *arbiter, struct task_ref *ref);

/* The `open_list` of start_collective() for a collective that pop_arbitrated_task() returned. */
struct execution **get_match_open_list(const struct arbiter *arbiter, struct task_ref ref);

/* Ready tasks wait in min-heaps of task indices, both here and in the task scheduler. */
static inline bool is_earlier_task(const void *a, const void *b, const void *)
{
    return *(const uint32_t *)a < *(const uint32_t *)b;
}

static inline void push_task(ds_context *ctx, ds_counts *heap, uint32_t task)
{
    HEAP_PUSH(ctx, heap, &task, is_earlier_task);
}

static inline uint32_t pop_first_task(ds_counts *heap)
{
    uint32_t task = heap->items[0];

    HEAP_POP(heap, is_earlier_task);
    return task;
}

#endif
