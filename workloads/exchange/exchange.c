/* One communication operation of a training step, in isolation: the same collective in all groups
 * concurrently, or one message from each rank of a pipeline stage. The run's time is the result. */
#include "workloads/common/strided_groups.h"

struct exchange {
    uint32_t op, ranks, stride, members, first;
    uint64_t size;
    bool hop;
    ds_runtime runtime;

    ds_value *end_ps;
};

static void write_collective(const struct exchange *exchange, ds_task_graph *graph)
{
    ds_program *program = ds_program_new(graph);
    uint32_t grouping =
        add_strided_grouping(graph, exchange->ranks, exchange->stride, exchange->members);

    ds_task_add(graph, program,
                (ds_task){.kind = DS_TASK_COLLECTIVE,
                          .op = exchange->op,
                          .grouping = grouping,
                          .bytes = exchange->size,
                          .element_bytes = 2});
    for (uint32_t rank = 0; rank < exchange->ranks; rank++) {
        graph->programs[rank] = program;
    }
}

static void write_point_to_point(const struct exchange *exchange, ds_task_graph *graph)
{
    ds_program *sender = ds_program_new(graph);
    ds_program *receiver = ds_program_new(graph);
    ds_task task = {.grouping = ds_grouping_add(graph), .bytes = exchange->size};

    task.kind = DS_TASK_RECEIVE;
    ds_task_add(graph, receiver, task);
    task.kind = DS_TASK_SEND;
    task.peer = 1;
    ds_task_add(graph, sender, task);
    for (uint32_t rank = exchange->first; rank < exchange->first + exchange->members; rank++) {
        uint32_t pair[] = {rank, rank + exchange->stride};

        ds_group_add(graph, task.grouping, pair, 2);
        graph->programs[pair[0]] = sender;
        graph->programs[pair[1]] = receiver;
    }
}

/* Every rank of a training job holds a shard of the model or of the batch. */
static bool check_no_rank_is_excluded(ds_context *ctx, const struct exchange *exchange,
                                      const ds_task_graph *graph)
{
    for (size_t i = 0; i < graph->groups.count; i++) {
        const uint32_t *ranks = graph->groups.items[i].ranks.items;
        const ds_schedule *schedule = exchange->runtime.calls->schedule(
            exchange->runtime.state, ranks[0], graph->programs[ranks[0]]->tasks.items);

        if (schedule && schedule->excluded.count > 0) {
            return ds_refuse(ctx, nullptr,
                             "the collective algorithm excludes rank %u from an %s of %u ranks, "
                             "but the job gives that rank a shard of the model or of the "
                             "batch; choose an algorithm that serves every rank",
                             ranks[schedule->excluded.items[0]], ds_op_name(exchange->op),
                             exchange->members);
        }
    }
    return true;
}

static bool exchange_setup(ds_context *ctx, void *state)
{
    struct exchange *exchange = state;
    uint32_t rank_count = exchange->runtime.calls->network(exchange->runtime.state)->fabric.ranks;

    exchange->ranks = exchange->ranks ? exchange->ranks : rank_count;
    if (exchange->ranks > rank_count) {
        return ds_refuse(ctx, "ranks", "the topology has only %u ranks", rank_count);
    }
    if (exchange->hop &&
        (exchange->stride < exchange->members ||
         (uint64_t)exchange->first + exchange->stride + exchange->members > exchange->ranks)) {
        return ds_refuse(ctx, "stride", "the receivers must follow the senders, within %u ranks",
                         exchange->ranks);
    }
    if (!exchange->hop && exchange->ranks % ((uint64_t)exchange->stride * exchange->members) != 0) {
        return ds_refuse(ctx, "members", "stride * members must divide the %u ranks",
                         exchange->ranks);
    }
    ds_report_effect(ctx, "op ranks", !exchange->hop, "with `hop` there is no collective");
    ds_report_effect(ctx, "first", exchange->hop, "without `hop` there is no first sender");
    ds_task_graph *graph = ds_task_graph_new(ctx, rank_count);
    if (exchange->hop) {
        write_point_to_point(exchange, graph);
    } else {
        write_collective(exchange, graph);
    }
    if (!exchange->runtime.calls->load(exchange->runtime.ctx, exchange->runtime.state, graph)) {
        return false;
    }
    return exchange->hop || check_no_rank_is_excluded(ctx, exchange, graph);
}

static bool exchange_finish(ds_context *, void *state)
{
    struct exchange *exchange = state;

    exchange->end_ps = ds_new_list();
    for (uint32_t i = 0; i < (exchange->hop ? exchange->members : exchange->ranks); i++) {
        const ds_rank_account *breakdown =
            ds_account_of(exchange->runtime, exchange->hop ? exchange->first + i : i);

        ds_append(exchange->end_ps, ds_new_integer((int64_t)breakdown->end));
    }
    return true;
}

static const ds_field fields[] = {
    DS_CHOICE(struct exchange, op, DS_OP_CHOICES, "allreduce", "The collective"),
    DS_SIZE(struct exchange, size, DS_REQUIRED,
            "Size of the vector, whose elements have two bytes"),
    DS_COUNT(struct exchange, members, DS_REQUIRED, "Ranks in a group", .min = 1),
    DS_COUNT(struct exchange, stride, "1", "Distance between a group's ranks", .min = 1),
    DS_COUNT(struct exchange, ranks, DS_OPTIONAL, "Ranks that take part; by default all", .min = 1),
    DS_BOOL(struct exchange, hop, "false",
            "Point-to-point: `members` ranks each send to the rank `stride` higher"),
    DS_COUNT(struct exchange, first, "0", "With `hop`, the first sender"),
    DS_NEEDS_RUNTIME(struct exchange, runtime),
    DS_STAT(struct exchange, end_ps, "End time of each rank; with `hop`, of each sender"),
    DS_END,
};

DS_PLUGIN(workload, exchange, struct exchange, .fields = fields, .setup = exchange_setup,
          .finish = exchange_finish,
          .summary = "One collective in many evenly spaced groups concurrently");
