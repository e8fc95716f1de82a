/* The completion lists: the only mechanism by which a module reports to one above it.
 *
 * Work that has ended is pushed here instead of being handled at once, so calls go only downward
 * and nothing recurses. Before an event handler returns, runtime.c drains the lists, so they are
 * empty between events. Each is a stack, and is popped only while the earlier ones are empty. That
 * order determines the order of simultaneous events, and so the results. */
#ifndef RUNTIME_COMPLETIONS_H
#define RUNTIME_COMPLETIONS_H

#include <desim/stages.h>

struct execution;

/* A node of a compiled schedule, at one shift of its block's rotation. */
struct firing {
    uint32_t node, shift;
};

/* A task of a rank's program. */
struct task_ref {
    uint32_t rank, task;
};

/* One round of a node that took no time. */
struct firing_completion {
    struct execution *execution;
    struct firing firing;
};

/* `member` of `parent` has finished one chunk of `stage`. */
struct chunk_completion {
    struct execution *parent;
    const ds_stage *stage;
    uint32_t member;
};

struct completions {
    DS_ARRAY(struct firing_completion) firings;
    DS_ARRAY(struct chunk_completion) chunks;
    DS_ARRAY(struct task_ref) tasks;
};

static inline bool has_pending_completions(const struct completions *completions)
{
    return (completions->firings.count | completions->chunks.count | completions->tasks.count) != 0;
}

#endif
