/* Finds the ranks that only relay, and the ranks that two workloads cannot share. */
#include "loader.h"

/* Returns nullptr if the rank computes nothing for this graph. */
static const struct program *find_computing_program(const struct loaded_graph *graph, uint32_t rank)
{
    if (rank >= graph->source->ranks || graph->is_excluded[rank]) {
        return nullptr;
    }
    const struct program *program = graph->programs[rank];

    return program && (program->has_delay || program->has_accelerator_work) ? program : nullptr;
}

static bool is_excluded_from_task(const struct loaded_graph *graph, struct task_ref ref)
{
    const struct membership *membership = get_membership(graph, ref);
    uint32_t index = find_schedule_index(membership->group, get_signature(graph, ref));

    return index != DS_NONE &&
           ds_is_excluded(graph->schedules.items[index]->source, membership->member);
}

static bool mark_rank_if_excluded(struct loaded_graph *graph, uint32_t rank,
                                  const char *algorithm_name)
{
    const ds_counts *tasks = &graph->programs[rank]->distinct_communications;
    struct task_ref excluding_task = {rank, DS_NONE};
    bool has_other_communication = false;

    for (size_t i = 0; i < tasks->count; i++) {
        struct task_ref ref = {rank, tasks->items[i]};

        if (is_excluded_from_task(graph, ref)) {
            excluding_task = ref;
        } else if (get_membership(graph, ref)->group->ranks.count > 1) {
            has_other_communication = true;
        }
    }
    if (excluding_task.task == DS_NONE) {
        return true;
    }
    if (has_other_communication) {
        return ds_refuse(graph->source->ctx, nullptr,
                         "%s excludes rank %u from the %s, but the rank computes and takes part in "
                         "other communication; choose an algorithm that serves every rank",
                         algorithm_name, rank, format_task(graph, excluding_task));
    }
    graph->is_excluded[rank] = true;
    ds_note(graph->ctx, "%s excludes rank %u, so the rank only relays and skips its compute",
            algorithm_name, rank);
    return true;
}

bool mark_excluded_ranks(struct loaded_graph *graph, const char *algorithm_name)
{
    for (uint32_t rank = 0; rank < graph->source->ranks; rank++) {
        if (find_computing_program(graph, rank) &&
            !mark_rank_if_excluded(graph, rank, algorithm_name)) {
            return false;
        }
    }
    return true;
}

bool validate_shared_ranks(const struct loaded_graph *graph, const struct loaded_graph *other)
{
    for (uint32_t rank = 0; rank < graph->source->ranks; rank++) {
        const struct program *program = find_computing_program(graph, rank);
        const struct program *other_program = find_computing_program(other, rank);

        if (program && other_program && (program->has_delay || other_program->has_delay)) {
            return ds_refuse(graph->source->ctx, nullptr,
                             "rank %u also computes for %s, and %s has tasks of a fixed duration, "
                             "which cannot share a rank; run the workloads on different ranks or "
                             "in separate graphs",
                             rank, ds_name(other->source->ctx),
                             ds_name(program->has_delay ? graph->source->ctx : other->source->ctx));
        }
    }
    return true;
}
