/* Explains why a run has stalled, from the state of the other modules after the last event. */
#include "task_scheduler.h"

enum { MAX_REPORTED_RANKS = 8, MAX_REPORTED_TASKS = 8 };

static void report_unmatched_message(const struct loaded_graph *graph,
                                     const struct message *message)
{
    if (message->send.task == DS_NONE) {
        ds_waiting(graph->ctx, "rank %u waits in a %s, which no send matches",
                   message->receive.rank, format_task(graph, message->receive));
    } else if (message->receive.task == DS_NONE) {
        ds_waiting(graph->ctx, "rank %u has made a %s, which no receive matches",
                   message->send.rank, format_task(graph, message->send));
    }
}

static void report_collective(const struct loaded_graph *graph, const struct execution *execution)
{
    g_autoptr(GString) rank_list = g_string_new(nullptr);
    bool is_open = execution->unjoined_count > 0;
    uint32_t awaited_count = 0;

    for (uint32_t member = 0; member < get_member_count(execution->compiled); member++) {
        bool is_awaited = is_open ? !has_joined(execution, member)
                                  : execution->members[member].remaining_count > 0;

        if (!is_awaited) {
            continue;
        }
        if (awaited_count < MAX_REPORTED_RANKS) {
            g_string_append_printf(rank_list, "%s%u", awaited_count > 0 ? ", " : "",
                                   execution->ranks[member]);
        }
        awaited_count++;
    }
    if (awaited_count > MAX_REPORTED_RANKS) {
        g_string_append_printf(rank_list, " and %u more", awaited_count - MAX_REPORTED_RANKS);
    }
    ds_waiting(graph->ctx, "the %s waits for %s %s to %s",
               format_task(graph, execution->first_joined_task),
               awaited_count == 1 ? "rank" : "ranks", rank_list->str, is_open ? "join" : "finish");
}

static bool has_task_ended(const struct rank_state *state, uint32_t task)
{
    const ds_program *source = state->program->source;

    if (source->dataflow) {
        return state->slots[task].blocker_count == 0 && state->slots[task].remaining_repeats == 0;
    }
    return state->cursors[source->tasks.items[task].stream] > task;
}

/* Returns an unfinished task that `task` waits for, or DS_NONE. */
static uint32_t find_blocker(const struct rank_state *state, uint32_t task)
{
    const ds_program *source = state->program->source;
    struct id_span predecessors = get_values(&state->program->predecessors, task);

    for (uint32_t i = 0; i < predecessors.count; i++) {
        if (!has_task_ended(state, predecessors.items[i])) {
            return predecessors.items[i];
        }
    }
    return source->dataflow ? DS_NONE : state->cursors[source->tasks.items[task].stream];
}

static void report_rank(const struct task_scheduler *scheduler, uint32_t rank)
{
    const struct loaded_graph *graph = scheduler->graph;
    const struct rank_state *state = &scheduler->ranks[rank];
    size_t task_count = state->program->source->tasks.count;
    uint32_t reported_count = 0;

    if (state->remaining_tasks == 0) {
        ds_waiting(graph->ctx, "rank %u has not started", rank);
        return;
    }
    for (struct task_ref ref = {rank, 0}; ref.task < task_count; ref.task++) {
        if (is_task_running(scheduler, ref)) {
            ds_waiting(graph->ctx, "rank %u is in its %s", rank, format_task(graph, ref));
            return;
        }
    }
    /* No task is running, so the rank's own tasks have a dependency cycle. */
    for (uint32_t task = 0; task < task_count && reported_count < MAX_REPORTED_TASKS; task++) {
        uint32_t blocker = has_task_ended(state, task) ? DS_NONE : find_blocker(state, task);

        if (blocker != DS_NONE) {
            ds_waiting(graph->ctx, "rank %u is in a cycle: its %s waits for its %s", rank,
                       format_task(graph, (struct task_ref){rank, task}),
                       format_task(graph, (struct task_ref){rank, blocker}));
            reported_count++;
        }
    }
}

void report_stalled_work(const struct task_scheduler *scheduler)
{
    const struct loaded_graph *graph = scheduler->graph;
    const struct execution_table *table = &scheduler->executor.engine.table;
    uint32_t reported_count = 0;

    for (uint32_t id = 0; id < scheduler->p2p.messages.ids.count; id++) {
        report_unmatched_message(graph, &scheduler->p2p.messages.items[id]);
    }
    for (size_t id = 0; id < table->executions.count; id++) {
        if (is_running_collective(table->executions.items[id])) {
            report_collective(graph, table->executions.items[id]);
        }
    }
    for (uint32_t rank = 0; rank < graph->source->ranks && reported_count < MAX_REPORTED_RANKS;
         rank++) {
        const struct rank_state *state = &scheduler->ranks[rank];

        if (state->remaining_tasks > 0 || state->remaining_iterations > 0) {
            report_rank(scheduler, rank);
            reported_count++;
        }
    }
}
