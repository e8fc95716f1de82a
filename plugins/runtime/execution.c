/* The life cycle of an execution: allocation, matching of its members, and release. */
#include "execution.h"

#include <string.h>

static void allocate_execution_state(struct execution_table *table, struct execution *execution,
                                     struct schedule_state *schedule_state)
{
    ds_context *ctx = table->ctx;
    const struct compiled_schedule *compiled = schedule_state->compiled;
    const ds_schedule *schedule = compiled->source;

    *execution = (struct execution){
        .id = (uint32_t)table->executions.count,
        .schedule_state = schedule_state,
        .compiled = compiled,
        .ranks = schedule->collective.ranks,
        .members = DS_NEW(ctx, struct member_state, schedule->collective.members),
        .counter_words = DS_NEW(ctx, uint32_t, compiled->counter_word_count),
        .queues = DS_NEW(ctx, struct queue_state, compiled->queue_heads.count),
    };
    if (schedule->stages) {
        execution->stage_progress = DS_NEW(ctx, struct stage_progress, count_stage_slots(schedule));
        execution->open_stages = DS_NEW(ctx, struct execution *, schedule->stages->list.count);
    }
    *DS_PUSH(ctx, &table->executions) = execution;
}

static struct execution *acquire_execution(struct execution_table *table,
                                           struct schedule_state *schedule_state)
{
    const struct compiled_schedule *compiled = schedule_state->compiled;
    uint32_t member_count = get_member_count(compiled);
    struct execution *execution =
        acquire_object(table->ctx, &schedule_state->idle_executions, sizeof *execution);

    assert(execution->unjoined_count == 0 && execution->unfinished_count == 0);
    if (!execution->compiled) {
        allocate_execution_state(table, execution, schedule_state);
    } else if (compiled->source->stages) {
        memset(execution->stage_progress, 0,
               count_stage_slots(compiled->source) * sizeof(struct stage_progress));
    } else {
        memset(execution->counter_words, 0, compiled->counter_word_count * sizeof(uint32_t));
    }
    execution->unjoined_count = member_count;
    execution->unfinished_count = member_count;
    execution->first_joined_task.task = DS_NONE;
    execution->next_open = nullptr;
    execution->deferred_tokens.count = 0;
    execution->phase = 0;
    execution->phase_remaining_count = compiled->phase_completion_counts[0];
    for (uint32_t member = 0; member < member_count; member++) {
        execution->members[member] =
            (struct member_state){compiled->member_completion_counts[member], DS_NONE, DS_NONE};
    }
    for (size_t queue = 0; queue < compiled->queue_heads.count; queue++) {
        execution->queues[queue] = (struct queue_state){compiled->queue_heads.items[queue], false};
    }
    return execution;
}

struct execution *match_execution(struct execution_table *table, struct execution **open_list,
                                  struct schedule_state *schedule_state, uint32_t member,
                                  uint32_t task)
{
    struct execution **link = open_list;

    while (*link && has_joined(*link, member)) {
        link = &(*link)->next_open;
    }
    if (!*link) {
        *link = acquire_execution(table, schedule_state);
    }
    struct execution *execution = *link;

    execution->members[member].task = task;
    if (--execution->unjoined_count == 0) {
        *link = execution->next_open;
    }
    return execution;
}

void finish_member(struct execution_table *table, struct execution *execution, uint32_t member)
{
    assert(has_joined(execution, member) && execution->members[member].remaining_count == 0);
    if (execution->parent) {
        *DS_PUSH(table->ctx, &table->completions->chunks) = (struct chunk_completion){
            execution->parent, execution->stage, execution->stage->members[member]};
    } else {
        *DS_PUSH(table->ctx, &table->completions->tasks) =
            (struct task_ref){execution->ranks[member], execution->members[member].task};
    }
    if (--execution->unfinished_count == 0) {
        release_object(table->ctx, &execution->schedule_state->idle_executions, execution);
    }
}
