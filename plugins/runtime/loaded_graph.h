/* A task graph after validation, with indexes for its execution and the compiled schedules of its
 * collectives. loader.c builds it, and it does not change during the run. */
#ifndef RUNTIME_LOADED_GRAPH_H
#define RUNTIME_LOADED_GRAPH_H

#include "compiled_schedule.h"
#include "completions.h"

#include <desim/tasks.h>

struct program {
    const ds_program *source;
    uint32_t stream_count;
    uint32_t first_tasks[DS_MAX_STREAMS]; /* indexed by stream; DS_NONE if it has no task */
    uint32_t *next_tasks;                 /* each task's successor on its stream, or DS_NONE */
    ds_adjacency predecessors;            /* keyed by task */
    ds_adjacency successors;              /* the same; only for a dataflow program */
    /* Indexed by task. Collectives of equal operation, root and size have equal signatures. */
    uint32_t *signatures;
    ds_counts distinct_communications; /* one task for each grouping, peer and signature */
    uint64_t task_run_count, collective_run_count; /* in one iteration, repeats included */
    bool has_delay;                                /* a delay task of nonzero duration */
    bool has_accelerator_work;
};

struct group_schedule {
    uint32_t signature;
    uint32_t schedule_index; /* into loaded_graph.schedules */
};

struct group {
    uint32_t index;
    ds_counts ranks;                           /* indexed by member */
    DS_ARRAY(struct group_schedule) schedules; /* sorted by signature */
};

struct membership {
    struct group *group; /* nullptr if the rank is in no group of the grouping */
    uint32_t member;
};

/* The memberships of one grouping, from its lowest rank to its highest. */
struct membership_table {
    struct membership *items;
    uint32_t first_rank, rank_count;
};

struct loaded_graph {
    ds_context *ctx; /* the runtime's */
    const ds_task_graph *source;
    const struct program **programs;            /* indexed by rank; nullptr for an idle rank */
    bool *is_excluded;                          /* indexed by rank: see ds_rank_account */
    struct membership_table *membership_tables; /* indexed by grouping */
    uint32_t group_count;
    DS_ARRAY(const struct compiled_schedule *) schedules;
    double task_run_count; /* over all ranks and iterations */
};

static inline const ds_task *get_task(const struct loaded_graph *graph, struct task_ref ref)
{
    return &graph->source->programs[ref.rank]->tasks.items[ref.task];
}

static inline uint32_t get_signature(const struct loaded_graph *graph, struct task_ref ref)
{
    return graph->programs[ref.rank]->signatures[ref.task];
}

static inline bool is_compute_task(const ds_task *task)
{
    return task->kind == DS_TASK_DELAY || task->kind == DS_TASK_COMPUTE;
}

static inline bool is_arbitrated(const struct loaded_graph *graph, const ds_task *task)
{
    return task->stream != DS_NO_STREAM && task->stream == graph->source->arbitrated_stream;
}

/* The loader has checked that the rank of each communication task is in a group. */
static inline const struct membership *get_membership(const struct loaded_graph *graph,
                                                      struct task_ref ref)
{
    const struct membership_table *table =
        &graph->membership_tables[get_task(graph, ref)->grouping];

    return &table->items[ref.rank - table->first_rank];
}

/* Returns nullptr if `rank` is in no group of `grouping`. */
struct group *find_group(const struct loaded_graph *graph, uint32_t grouping, uint32_t rank);

/* Returns an index into loaded_graph.schedules, or DS_NONE. */
uint32_t find_schedule_index(const struct group *group, uint32_t signature);
void add_group_schedule(ds_context *ctx, struct group *group, struct group_schedule entry);

/* For messages: "allreduce of 1 KiB = 1024 bytes on 8 ranks (task 0)". */
const char *format_task(const struct loaded_graph *graph, struct task_ref ref);

#endif
