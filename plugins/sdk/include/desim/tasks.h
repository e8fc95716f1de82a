/* Task graphs, which a workload builds and the runtime executes.
 *
 * Ranks with the same tasks share one program (SPMD). Each task is on a stream, and each stream of
 * a rank runs its tasks one at a time, in program order. ds_task_after() adds other dependencies.
 *
 * A task refers to other ranks through a grouping: a set of disjoint groups, like the communicators
 * that MPI_Comm_split() creates. A member is an index into the rank's own group, so one program
 * serves every group. Grouping 0 has one group: the ranks that have a program, in ascending order.
 * A group's collectives are matched in the order in which each member starts them, so concurrent
 * collectives that start in no fixed order each need their own grouping. */
#ifndef DESIM_TASKS_H
#define DESIM_TASKS_H

#include <desim/accelerator.h>
#include <desim/schedule.h>

constexpr int DS_MAX_STREAMS = 64;
constexpr int DS_MAX_CATEGORIES = 48;
/* Only in a dataflow program: any number of tasks without a stream run concurrently. */
constexpr uint32_t DS_NO_STREAM = DS_NONE;

typedef enum ds_task_kind : uint32_t {
    DS_TASK_DELAY,      /* takes `duration` times the rank's slowdown */
    DS_TASK_COMPUTE,    /* runs `work` on the accelerator */
    DS_TASK_COLLECTIVE, /* ends on a rank when that rank's transfers and reductions are complete */
    DS_TASK_SEND,       /* eager: does not wait for the receive task; ends on delivery */
    DS_TASK_RECEIVE,    /* ends when the next message from `peer` with `tag` has arrived */
} ds_task_kind;

/* ABI: new members are taken from `reserved`. */
typedef struct ds_task {
    ds_task_kind kind;
    uint32_t stream;
    uint32_t category; /* an index into ds_rank_account.category, with the workload's own meaning */
    uint32_t repeat;   /* the number of consecutive runs; 0 means 1 */
    const char *name;  /* for messages and traces; may be nullptr */
    ds_time duration;
    const ds_work *work;
    ds_op op;
    uint32_t grouping;
    uint32_t peer; /* a member of the rank's group: the root, the destination or the source */
    uint32_t tag;
    uint64_t bytes;         /* of a collective: as in ds_collective, a multiple of element_bytes */
    uint32_t element_bytes; /* 0 means 1 */
    const uint64_t *counts; /* as in ds_collective */
    uint64_t reserved[2];   /* zero */
} ds_task;

/* ABI: allocated by ds_program_new(); grows at the end. */
typedef struct ds_program {
    DS_ARRAY(ds_task) tasks;
    DS_ARRAY(ds_order) orders; /* the dependencies of ds_task_after() */
    uint32_t iterations;       /* each starts when the previous one has ended; 0 means 1 */
    /* Out-of-order execution: an idle stream starts its first task whose dependencies have ended.
     * This costs memory for each task on each rank. */
    bool dataflow;
} ds_program;

/* ABI: frozen. */
typedef struct ds_group {
    uint32_t grouping;
    ds_counts ranks; /* indexed by member */
} ds_group;

/* ABI: allocated by ds_task_graph_new(); grows at the end. */
typedef struct ds_task_graph {
    ds_context *ctx; /* the workload, which errors in the graph are reported against */
    uint32_t ranks;
    const ds_program **programs; /* indexed by rank; nullptr for an idle rank */
    uint32_t groupings;
    DS_ARRAY(ds_group) groups;
    /* DS_NO_STREAM by default. On this stream of dataflow programs, members need not agree on the
     * order of their collectives: those of one group, operation, size and tag match in the order in
     * which they become ready, and one that waits for a member blocks no other task. */
    uint32_t arbitrated_stream;
} ds_task_graph;

ds_task_graph *ds_task_graph_new(ds_context *ctx, uint32_t rank_count);
ds_program *ds_program_new(ds_task_graph *graph);

/* Returns the task's index in `program`. */
uint32_t ds_task_add(ds_task_graph *graph, ds_program *program, ds_task task);
/* Makes task `later` wait until task `earlier` of the same rank has ended. */
void ds_task_after(ds_task_graph *graph, ds_program *program, uint32_t later, uint32_t earlier);

/* Returns the index of a new grouping, which has no groups yet. */
uint32_t ds_grouping_add(ds_task_graph *graph);
/* Adds a group whose member i is ranks[i]. `ranks` is copied. */
void ds_group_add(ds_task_graph *graph, uint32_t grouping, const uint32_t *ranks,
                  uint32_t member_count);

/* ---- The runtime interface ---- */

/* The time breakdown of one rank. ABI: new members are taken from `reserved`. */
typedef struct ds_rank_account {
    ds_time start, end;
    ds_time compute; /* time with a compute or delay task running */
    ds_time exposed; /* time with neither, but with a collective or a send running */
    ds_time category[DS_MAX_CATEGORIES]; /* the total duration of the tasks of each category */
    bool is_excluded;     /* the collective algorithm excludes the rank, so it skips its compute */
    uint64_t reserved[4]; /* zero */
} ds_rank_account;

/* ABI: grows at the end. */
typedef struct ds_runtime_calls {
    const ds_network_model *(*network)(void *state);
    /* Validates `graph`, and plans and verifies its collectives. Call it once, during set-up. The
     * graph runs from time 0. */
    bool (*load)(ds_context *ctx, void *state, const ds_task_graph *graph);
    /* After load(): the schedule of a collective task of `rank`; nullptr in a group of one. */
    const ds_schedule *(*schedule)(void *state, uint32_t rank, const ds_task *task);
    /* The result is final in the finish hook. */
    const ds_rank_account *(*account)(void *state, uint32_t rank);
} ds_runtime_calls;

typedef DS_BINDING(ds_runtime_calls) ds_runtime;

static inline const ds_rank_account *ds_account_of(ds_runtime runtime, uint32_t rank)
{
    return runtime.calls->account(runtime.state, rank);
}

/* After the run: returns the rank below `rank_count` that ended last, the lowest in a tie. Excluded
 * ranks are ignored. */
uint32_t ds_last_rank(ds_runtime runtime, uint32_t rank_count);

#define DS_NEEDS_RUNTIME(type, member) \
    DS_NEED(type, member, "runtime", "runtime/tasks", "The runtime that executes the tasks")

#endif
