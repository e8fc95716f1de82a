/* Builds the task graph of the operations. Each sub-operation in flight has its own stream and
 * grouping, to which the sub-operations are assigned round-robin. Ranks that have the same role in
 * every operation form an equivalence class, and share one program. */
#include "operations.h"

#include <assert.h>

enum role { ROLE_DEFAULT, ROLE_RECEIVER, ROLE_COUNT };

struct builder {
    ds_task_graph *graph;
    uint32_t *rank_classes; /* class 0 is the idle ranks */
    uint32_t class_count;
    ds_program **class_programs;
    uint32_t stream_count;
};

/* The role of operation->ranks.items[index]. */
static enum role get_role(const struct operation *operation, size_t index)
{
    return operation->op == OP_SEND && index % 2 == 1 ? ROLE_RECEIVER : ROLE_DEFAULT;
}

/* Partition refinement: moves the operation's ranks to a new class for each old class and role. */
static void refine_classes(struct builder *builder, const struct operation *operation)
{
    ds_context *ctx = builder->graph->ctx;
    uint32_t (*new_classes)[ROLE_COUNT] = ds_alloc(ctx, builder->class_count, sizeof *new_classes);

    for (size_t i = 0; i < operation->ranks.count; i++) {
        uint32_t *class = &builder->rank_classes[operation->ranks.items[i]];
        uint32_t *new_class = &new_classes[*class][get_role(operation, i)];

        if (*new_class == 0) {
            *new_class = builder->class_count++;
        }
        *class = *new_class;
    }
    ds_free(ctx, new_classes);
}

/* The size of part `index` when `total` is divided as evenly as possible, longer parts first. */
static uint64_t compute_part_size(uint64_t total, uint32_t part_count, uint32_t index)
{
    return total / part_count + (index < total % part_count ? 1 : 0);
}

/* An even operation is split in units of one element per member, so that a member's shards of the
 * sub-operations add up to its shard of the entire operation. */
static ds_task create_piece_task(ds_context *ctx, const struct operation *operation, uint32_t piece)
{
    size_t member_count = operation->member_count;
    uint64_t total_elements = operation->size / operation->element;
    uint64_t unit_count = total_elements / member_count;
    uint64_t elements = compute_part_size(unit_count, operation->pieces, piece) * member_count;
    uint64_t *counts = nullptr;

    if (operation->counts) {
        elements = compute_part_size(total_elements, operation->pieces, piece);
        counts = ds_alloc(ctx, member_count * member_count, sizeof *counts);
        for (size_t i = 0; i < member_count * member_count; i++) {
            counts[i] = compute_part_size(operation->counts[i], operation->pieces, piece);
        }
    } else if (piece == unit_count % operation->pieces) {
        elements += total_elements % member_count;
    }
    return (ds_task){
        .kind = operation->op == OP_SEND ? DS_TASK_SEND : DS_TASK_COLLECTIVE,
        .op = operation->collective_op,
        .peer = operation->op == OP_SEND ? 1 : operation->root_member,
        .bytes = elements * operation->element,
        .element_bytes = (uint32_t)operation->element,
        .counts = counts,
    };
}

static uint32_t add_grouping(ds_task_graph *graph, const struct operation *operation)
{
    uint32_t grouping = ds_grouping_add(graph);

    for (size_t start = 0; start < operation->ranks.count; start += operation->member_count) {
        ds_group_add(graph, grouping, &operation->ranks.items[start], operation->member_count);
    }
    return grouping;
}

/* Appends `tasks` to the program of each class that takes part in the operation. */
static void add_to_programs(struct builder *builder, const struct operation *operation,
                            const ds_task *tasks, size_t task_count)
{
    ds_task_graph *graph = builder->graph;
    bool *has_tasks = DS_NEW(graph->ctx, bool, builder->class_count);

    for (size_t i = 0; i < operation->ranks.count; i++) {
        uint32_t rank = operation->ranks.items[i];
        uint32_t class = builder->rank_classes[rank];

        if (!builder->class_programs[class]) {
            builder->class_programs[class] = ds_program_new(graph);
        }
        for (size_t j = 0; !has_tasks[class] && j < task_count; j++) {
            ds_task task = tasks[j];

            if (get_role(operation, i) == ROLE_RECEIVER) {
                task.kind = DS_TASK_RECEIVE;
                task.peer = 0;
            }
            ds_task_add(graph, builder->class_programs[class], task);
        }
        has_tasks[class] = true;
        graph->programs[rank] = builder->class_programs[class];
    }
    ds_free(graph->ctx, has_tasks);
}

static bool add_operation(struct builder *builder, struct operation *operation)
{
    ds_context *ctx = builder->graph->ctx;
    uint32_t stream_count = (uint32_t)ds_min(operation->pieces, operation->pieces_in_flight);
    uint32_t groupings[DS_MAX_STREAMS] = {};
    DS_ARRAY(ds_task) tasks = {};

    assert(stream_count > 0);
    if (builder->stream_count + stream_count > DS_MAX_STREAMS) {
        return ds_refuse(ctx, "also", "at most %d operations and pieces can be in flight at once",
                         DS_MAX_STREAMS);
    }
    for (uint32_t piece = 0; piece < operation->pieces; piece++) {
        ds_task task = create_piece_task(ctx, operation, piece);

        if (piece > 0 && task.bytes == 0) {
            break;
        }
        uint32_t stream_index = piece % stream_count;

        if (piece < stream_count) {
            groupings[stream_index] = add_grouping(builder->graph, operation);
        }
        task.grouping = groupings[stream_index];
        task.stream = builder->stream_count + stream_index;
        task.tag = task.stream;
        *DS_PUSH(ctx, &tasks) = task;
        operation->first_task = tasks.items[0];
    }
    builder->stream_count += stream_count;
    add_to_programs(builder, operation, tasks.items, tasks.count);
    ds_free(ctx, tasks.items);
    return true;
}

ds_task_graph *build_task_graph(ds_context *ctx, uint32_t rank_count, struct operation *operations,
                                size_t operation_count)
{
    struct builder builder = {.graph = ds_task_graph_new(ctx, rank_count),
                              .rank_classes = DS_NEW(ctx, uint32_t, rank_count),
                              .class_count = 1};

    for (size_t i = 0; i < operation_count; i++) {
        refine_classes(&builder, &operations[i]);
    }
    builder.class_programs = DS_NEW(ctx, ds_program *, builder.class_count);
    for (size_t i = 0; i < operation_count; i++) {
        if (!add_operation(&builder, &operations[i])) {
            return nullptr;
        }
    }
    return builder.graph;
}
