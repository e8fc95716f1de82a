/* The task graph builder. It checks nothing: the runtime validates a graph when it loads it. */
#include <desim/tasks.h>

#include <string.h>

ds_task_graph *ds_task_graph_new(ds_context *ctx, uint32_t rank_count)
{
    ds_task_graph *graph = DS_NEW(ctx, ds_task_graph, 1);

    *graph = (ds_task_graph){.ctx = ctx,
                             .ranks = rank_count,
                             .programs = DS_NEW(ctx, const ds_program *, rank_count),
                             .groupings = 1,
                             .arbitrated_stream = DS_NO_STREAM};
    return graph;
}

ds_program *ds_program_new(ds_task_graph *graph)
{
    return DS_NEW(graph->ctx, ds_program, 1);
}

uint32_t ds_task_add(ds_task_graph *graph, ds_program *program, ds_task task)
{
    *DS_PUSH(graph->ctx, &program->tasks) = task;
    return (uint32_t)program->tasks.count - 1;
}

void ds_task_after(ds_task_graph *graph, ds_program *program, uint32_t later, uint32_t earlier)
{
    *DS_PUSH(graph->ctx, &program->orders) = (ds_order){earlier, later};
}

uint32_t ds_grouping_add(ds_task_graph *graph)
{
    return graph->groupings++;
}

void ds_group_add(ds_task_graph *graph, uint32_t grouping, const uint32_t *ranks,
                  uint32_t member_count)
{
    uint32_t *copy = DS_NEW(graph->ctx, uint32_t, member_count);

    memcpy(copy, ranks, member_count * sizeof *copy);
    *DS_PUSH(graph->ctx, &graph->groups) = (ds_group){grouping, {copy, member_count, member_count}};
}

uint32_t ds_last_rank(ds_runtime runtime, uint32_t rank_count)
{
    uint32_t last_rank = 0;

    for (uint32_t rank = 1; rank < rank_count; rank++) {
        const ds_rank_account *account = ds_account_of(runtime, rank);
        const ds_rank_account *last_account = ds_account_of(runtime, last_rank);

        if (!account->is_excluded &&
            (last_account->is_excluded || account->end > last_account->end)) {
            last_rank = rank;
        }
    }
    return last_rank;
}
