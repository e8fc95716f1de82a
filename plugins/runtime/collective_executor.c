/* Maps collective tasks to executions, and checks that the members agree on each collective.
 *
 * In a schedule of stages (desim/stages.h), each chunk of each stage is a child execution, which
 * may have stages itself. The parent only tracks each member's progress: a member starts a chunk in
 * a stage once it has finished that chunk in the previous stage, and the previous chunk in this. */
#include "collective_executor.h"

static void start_member(struct token_engine *engine, struct execution *execution, uint32_t member);

static struct schedule_state create_schedule_state(struct collective_executor *executor,
                                                   const struct compiled_schedule *compiled)
{
    ds_context *ctx = executor->graph->ctx;
    const ds_stages *stages = compiled->source->stages;
    struct schedule_state state = {.compiled = compiled};

    if (stages) {
        state.stage_states = DS_NEW(ctx, struct schedule_state, stages->list.count);
        for (size_t i = 0; i < stages->list.count; i++) {
            state.stage_states[i] = create_schedule_state(executor, compiled->stage_schedules[i]);
        }
    }
    if (executor->engine.windows.link_limit > 0) {
        state.node_windows = DS_NEW(ctx, struct send_window *, compiled->node_count);
    }
    state.connection = ++executor->connection_count;
    return state;
}

void init_collective_executor(struct collective_executor *executor, struct backend *backend,
                              struct completions *completions, const struct loaded_graph *graph,
                              uint32_t in_flight_limit)
{
    executor->graph = graph;
    executor->schedule_states = DS_NEW(graph->ctx, struct schedule_state, graph->schedules.count);
    executor->group_open_lists = DS_NEW(graph->ctx, struct execution *, graph->group_count);
    executor->engine = create_token_engine(backend, completions, in_flight_limit);
    for (size_t i = 0; i < graph->schedules.count; i++) {
        executor->schedule_states[i] = create_schedule_state(executor, graph->schedules.items[i]);
    }
}

void destroy_collective_executor(struct collective_executor *executor)
{
    destroy_send_windows(&executor->engine.windows);
}

static void start_chunk(struct token_engine *engine, struct execution *parent, uint32_t member,
                        size_t slot_index)
{
    const struct stage_slot *slot = &parent->compiled->stage_slots[slot_index];
    uint32_t chunk = parent->stage_progress[slot_index].started_count++;
    struct stage_membership membership =
        chunk < slot->first_chunks.stage->chunks ? slot->first_chunks : slot->longer_chunks;
    ptrdiff_t stage_index = membership.stage - parent->compiled->source->stages->list.items;
    struct execution *child = match_execution(&engine->table, &parent->open_stages[stage_index],
                                              &parent->schedule_state->stage_states[stage_index],
                                              membership.member, parent->members[member].task);

    child->parent = parent;
    child->stage = membership.stage;
    start_member(engine, child, membership.member);
}

static void start_ready_chunks(struct token_engine *engine, struct execution *parent,
                               uint32_t member)
{
    const ds_stages *stages = parent->compiled->source->stages;

    for (uint32_t order = 0; order < stages->levels.ways; order++) {
        size_t first_slot = get_stage_slot(stages, member, order, 0);
        uint32_t ready_count = stages->levels.chunks;

        for (size_t slot = first_slot; slot < first_slot + stages->turns; slot++) {
            const struct stage_progress *progress = &parent->stage_progress[slot];

            if (!parent->compiled->stage_slots[slot].first_chunks.stage) {
                continue;
            }
            if (progress->started_count == progress->finished_count &&
                progress->started_count < ready_count) {
                start_chunk(engine, parent, member, slot);
            }
            ready_count = progress->finished_count;
        }
    }
}

/* Starts a member that has just joined `execution`, whether that has stages or steps. */
static void start_member(struct token_engine *engine, struct execution *execution, uint32_t member)
{
    if (execution->members[member].remaining_count == 0) {
        finish_member(&engine->table, execution, member);
    } else if (execution->compiled->source->stages) {
        start_ready_chunks(engine, execution, member);
    } else {
        start_member_nodes(engine, execution, member);
    }
}

static void complete_chunk(struct token_engine *engine, struct chunk_completion completion)
{
    struct execution *parent = completion.parent;
    size_t slot = get_stage_slot(parent->compiled->source->stages, completion.member,
                                 completion.stage->way, completion.stage->turn);
    struct stage_progress *progress = &parent->stage_progress[slot];

    assert(progress->started_count == progress->finished_count + 1);
    progress->finished_count++;
    if (--parent->members[completion.member].remaining_count == 0) {
        finish_member(&engine->table, parent, completion.member);
    } else {
        start_ready_chunks(engine, parent, completion.member);
    }
}

void start_collective(struct collective_executor *executor, struct task_ref ref,
                      struct execution **open_list)
{
    const struct loaded_graph *graph = executor->graph;
    struct execution_table *table = &executor->engine.table;
    const struct membership *membership = get_membership(graph, ref);
    const struct group *group = membership->group;

    if (group->ranks.count == 1) {
        *DS_PUSH(graph->ctx, &table->completions->tasks) = ref;
        return;
    }
    uint32_t signature = get_signature(graph, ref);
    struct execution *execution =
        match_execution(table, open_list ? open_list : &executor->group_open_lists[group->index],
                        &executor->schedule_states[find_schedule_index(group, signature)],
                        membership->member, ref.task);

    if (execution->first_joined_task.task == DS_NONE) {
        execution->first_joined_task = ref;
    }
    struct task_ref first = execution->first_joined_task;

    if (get_signature(graph, first) != signature) {
        ds_fail(graph->ctx, "ranks disagree at %s: rank %u starts %s, where rank %u started %s",
                ds_show_time(ds_now(graph->ctx)).text, ref.rank, format_task(graph, ref),
                first.rank, format_task(graph, first));
        return;
    }
    start_member(&executor->engine, execution, membership->member);
}

void drain_collective_completions(struct collective_executor *executor)
{
    struct completions *completions = executor->engine.table.completions;

    while (completions->firings.count > 0 || completions->chunks.count > 0) {
        if (completions->firings.count > 0) {
            struct firing_completion completion =
                completions->firings.items[--completions->firings.count];

            complete_firing(&executor->engine, completion.execution, completion.firing);
        } else {
            complete_chunk(&executor->engine,
                           completions->chunks.items[--completions->chunks.count]);
        }
    }
}

double sum_collective_progress(const struct collective_executor *executor)
{
    const struct execution_table *table = &executor->engine.table;
    double sum = 0;

    for (size_t id = 0; id < table->executions.count; id++) {
        const struct execution *execution = table->executions.items[id];
        const uint64_t *total_counts = execution->compiled->member_completion_counts;

        if (!is_running_collective(execution)) {
            continue;
        }
        for (uint32_t member = 0; member < get_member_count(execution->compiled); member++) {
            uint64_t remaining_count = execution->members[member].remaining_count;

            if (remaining_count > 0) {
                sum += 1 - (double)remaining_count / (double)total_counts[member];
            }
        }
    }
    return sum;
}
