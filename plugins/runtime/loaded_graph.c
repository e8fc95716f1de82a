/* Look-ups in a loaded graph. */
#include "loaded_graph.h"

#include <inttypes.h>
#include <stdlib.h>

struct group *find_group(const struct loaded_graph *graph, uint32_t grouping, uint32_t rank)
{
    const struct membership_table *table = &graph->membership_tables[grouping];

    if (rank < table->first_rank || rank - table->first_rank >= table->rank_count) {
        return nullptr;
    }
    return table->items[rank - table->first_rank].group;
}

uint32_t find_schedule_index(const struct group *group, uint32_t signature)
{
    static_assert(offsetof(struct group_schedule, signature) == 0);
    if (group->schedules.count == 0) {
        return DS_NONE;
    }
    const struct group_schedule *entry = bsearch(
        &signature, group->schedules.items, group->schedules.count, sizeof *entry, ds_by_number);

    return entry ? entry->schedule_index : DS_NONE;
}

void add_group_schedule(ds_context *ctx, struct group *group, struct group_schedule entry)
{
    struct group_schedule *slot = DS_PUSH(ctx, &group->schedules);

    for (; slot > group->schedules.items && slot[-1].signature > entry.signature; slot--) {
        slot[0] = slot[-1];
    }
    *slot = entry;
}

const char *format_task(const struct loaded_graph *graph, struct task_ref ref)
{
    ds_context *ctx = graph->ctx;
    const ds_task *task = get_task(graph, ref);
    const char *name =
        task->name ? ds_printf(ctx, "'%.80s'", task->name) : ds_printf(ctx, "task %u", ref.task);

    if (is_compute_task(task)) {
        return ds_printf(ctx, "compute (%s)", name);
    }
    const ds_counts *ranks = &get_membership(graph, ref)->group->ranks;
    const char *size = ds_printf(ctx, "%s", ds_show_size(task->bytes).text);

    if (task->bytes >= 1000) {
        size = ds_printf(ctx, "%s = %" PRIu64 " bytes", size, task->bytes);
    }
    if (task->kind != DS_TASK_COLLECTIVE) {
        return ds_printf(ctx, "%s rank %u, tag %u, %s (%s)",
                         task->kind == DS_TASK_SEND ? "send to" : "receive from",
                         ranks->items[task->peer], task->tag, size, name);
    }
    const char *root =
        ds_op_has_root(task->op) ? ds_printf(ctx, " with root %u", ranks->items[task->peer]) : "";

    return ds_printf(ctx, "%s of %s on %zu ranks%s (%s)", ds_op_name(task->op), size, ranks->count,
                     root, name);
}
