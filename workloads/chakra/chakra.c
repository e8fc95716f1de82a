/* Replays Chakra execution traces, one file for each rank, by converting each node to a task. As in
 * ASTRA-sim, a node starts once its dependencies have ended, lowest id first, and a rank runs one
 * host operator, one device operator and one send or collective at a time. The runtime matches
 * collectives as they become ready: see ds_task_graph.arbitrated_stream. */
#include "chakra.h"
#include "plugins/common/intern_table.h"

#include <desim/operator.h>
#include <inttypes.h>

enum { STREAM_HOST, STREAM_DEVICE, STREAM_NETWORK };
enum { TIMING_RECORDED, TIMING_MODELED, TIMING_AUTO }; /* `compute` and `collectives` */
enum { COMM_TYPE_BARRIER = 9 };

/* The size of a barrier, and of a send of no data. The network carries no empty message, and these
 * synchronize ranks, so they must cross it. */
constexpr uint64_t SIGNAL_BYTES = 1;

struct chakra {
    /* Parameters. */
    const char *path, *groups;
    uint32_t compute, collectives;
    ds_runtime runtime;
    ds_accelerator accelerator;

    struct group_table group_table;
    GHashTable *name_tags;
    bool is_replicated; /* every rank replays the trace of rank 0 */
    bool has_control_cycle;
    /* Counts of nodes in all files. */
    uint64_t modelable_operator_count;   /* device operators with num_ops or tensor_size */
    uint64_t modelable_collective_count; /* collectives that can run on the network */
    uint64_t untimed_operator_count;     /* with num_ops or tensor_size, yet taking no time */
    uint64_t timed_operator_count;       /* with a duration, or modeled */
    uint64_t absent_dependency_count;

    /* Statistics. */
    uint32_t ranks;
    uint64_t nodes, recorded_collectives;
    ds_time compute_ps, exposed_communication_ps;
};

/* The conversion of one node. `task` starts as a delay of the node's recorded duration. */
struct conversion {
    ds_context *ctx;
    const struct trace *trace;
    const struct trace_node *node;
    uint32_t rank;
    ds_task task;
};

static bool reject_conversion(const struct conversion *conversion, const char *cause)
{
    return reject_node(conversion->ctx, conversion->trace, conversion->node, cause);
}

static uint64_t get_attribute_or_zero(const struct trace_node *node, enum trace_attribute attribute)
{
    return node->attributes[attribute] == ABSENT ? 0 : node->attributes[attribute];
}

/* Returns DS_NONE for gather, scatter and unknown types. */
static uint32_t convert_comm_type(uint64_t comm_type)
{
    static const uint32_t ops[] = {DS_ALLREDUCE,     DS_REDUCE,
                                   DS_ALLGATHER,     DS_NONE,
                                   DS_NONE,          DS_BROADCAST,
                                   DS_ALLTOALL,      DS_REDUCESCATTER,
                                   DS_REDUCESCATTER, [COMM_TYPE_BARRIER] = DS_ALLREDUCE};

    return comm_type < G_N_ELEMENTS(ops) ? ops[comm_type] : DS_NONE;
}

static bool convert_collective(struct chakra *chakra, struct conversion *conversion)
{
    const struct trace_node *node = conversion->node;
    uint32_t op = convert_comm_type(node->attributes[COMM_TYPE]);
    bool is_barrier = node->attributes[COMM_TYPE] == COMM_TYPE_BARRIER;
    bool is_modelable = op != DS_NONE && (node->attributes[COMM_SIZE] != ABSENT || is_barrier);

    if (is_modelable) {
        chakra->modelable_collective_count++;
    }
    if (chakra->collectives == TIMING_RECORDED || !is_modelable) {
        conversion->task.stream = STREAM_NETWORK;
        chakra->recorded_collectives++;
        if (node->duration_us > 0 || (get_attribute_or_zero(node, COMM_SIZE) == 0 && !is_barrier)) {
            return true;
        }
        return reject_conversion(
            conversion, chakra->collectives == TIMING_RECORDED
                            ? "the collective has no duration; set collectives: modelled"
                            : "the collective has no duration, and its comm_type is missing or is "
                              "gather or scatter, which cannot run on the network");
    }
    const struct process_group *group =
        find_node_group(&chakra->group_table, conversion->trace, node, conversion->rank);

    if (!group) {
        return false;
    }
    if (chakra->is_replicated && group->name && group->size < chakra->ranks) {
        return reject_conversion(conversion, "its group omits some ranks, so the trace of rank 0 "
                                             "cannot be replayed on every rank");
    }
    uint64_t bytes = is_barrier ? SIGNAL_BYTES : node->attributes[COMM_SIZE];
    uint32_t shard_count = op == DS_ALLGATHER ? group->size : 1; /* comm_size is the input */

    if (bytes > DS_SIZE_MAX / shard_count) {
        return reject_conversion(conversion,
                                 "comm_size is negative, or exceeds the limit of 2^60 bytes");
    }
    conversion->task = (ds_task){.kind = DS_TASK_COLLECTIVE,
                                 .stream = STREAM_NETWORK,
                                 .name = node->name,
                                 .op = op,
                                 .grouping = group->grouping,
                                 .tag = get_name_tag(chakra->name_tags, node),
                                 .bytes = bytes * shard_count};
    return true;
}

static bool convert_message(struct chakra *chakra, struct conversion *conversion)
{
    const struct trace_node *node = conversion->node;
    bool is_send = node->type == NODE_SEND;
    uint64_t peer = node->attributes[is_send ? COMM_DST : COMM_SRC];
    uint64_t tag = get_attribute_or_zero(node, COMM_TAG);

    if (peer == ABSENT && node->group_name) {
        const struct process_group *group =
            find_node_group(&chakra->group_table, conversion->trace, node, conversion->rank);

        if (!group) {
            return false;
        }
        if (group->ranks.count == 2) {
            peer = group->ranks.items[group->ranks.items[0] == conversion->rank ? 1 : 0];
        }
    }
    if (peer == ABSENT) {
        return reject_conversion(conversion, is_send
                                                 ? "a send needs comm_dst, or a group of two"
                                                 : "a receive needs comm_src, or a group of two");
    }
    if (chakra->is_replicated || peer >= chakra->ranks) {
        return reject_conversion(conversion, "its peer rank has no trace");
    }
    if (node->attributes[COMM_SIZE] > DS_SIZE_MAX || tag > UINT32_MAX) {
        return reject_conversion(
            conversion, "comm_size is missing, or it or comm_tag is negative or too large");
    }
    conversion->task =
        (ds_task){.kind = is_send ? DS_TASK_SEND : DS_TASK_RECEIVE,
                  .stream = is_send ? STREAM_NETWORK : DS_NO_STREAM,
                  .name = node->name,
                  .peer = (uint32_t)peer,
                  .tag = (uint32_t)tag,
                  .bytes = ds_max(node->attributes[COMM_SIZE], is_send ? SIGNAL_BYTES : 0)};
    return true;
}

/* Keeps the recorded duration, or gives the operator's work to the accelerator. */
static bool convert_operator(struct chakra *chakra, struct conversion *conversion)
{
    const struct trace_node *node = conversion->node;
    uint64_t flops = get_attribute_or_zero(node, NUM_OPS);
    uint64_t bytes = get_attribute_or_zero(node, TENSOR_SIZE);
    bool lacks_duration = (flops > 0 || bytes > 0) && node->duration_us == 0;
    bool is_modelable =
        conversion->task.stream == STREAM_DEVICE &&
        (node->attributes[NUM_OPS] != ABSENT || node->attributes[TENSOR_SIZE] != ABSENT);
    bool is_modeled = is_modelable && (chakra->compute == TIMING_MODELED ||
                                       (chakra->compute == TIMING_AUTO && lacks_duration));

    if (is_modelable) {
        chakra->modelable_operator_count++;
    }
    if (is_modeled || node->duration_us > 0) {
        chakra->timed_operator_count++;
    } else if (lacks_duration) {
        chakra->untimed_operator_count++;
    }
    if (!is_modeled) {
        return true;
    }
    if (!chakra->accelerator.calls) {
        const char *reason =
            lacks_duration ? "it has num_ops or tensor_size but no duration, and " : "";

        return reject_conversion(
            conversion, ds_printf(conversion->ctx,
                                  "%scompute: modelled needs an accelerator; add one, such "
                                  "as {type: roofline, preset: h100}",
                                  reason));
    }
    if (flops == OUT_OF_RANGE || bytes == OUT_OF_RANGE) {
        return reject_conversion(conversion, "num_ops or tensor_size is negative or too large");
    }
    ds_operator *operator = DS_NEW(conversion->ctx, ds_operator, 1);
    ds_work *work = DS_NEW(conversion->ctx, ds_work, 1);

    *operator = (ds_operator){.flops = (double)flops, .bytes = (double)bytes};
    *work = (ds_work){.operators = operator, .operator_count = 1};
    conversion->task = (ds_task){
        .kind = DS_TASK_COMPUTE, .stream = STREAM_DEVICE, .name = node->name, .work = work};
    return true;
}

static bool convert_node(struct chakra *chakra, struct conversion *conversion)
{
    const struct trace_node *node = conversion->node;
    bool is_on_host = get_attribute_or_zero(node, IS_CPU_OP) != 0;

    if (node->type > NODE_COLLECTIVE || node->duration_us > DS_TIME_MAX / DS_US) {
        return reject_conversion(
            conversion, "its type is unknown, or its duration exceeds the limit of 53 days");
    }
    conversion->task = (ds_task){.kind = DS_TASK_DELAY, .stream = DS_NO_STREAM, .name = node->name};
    if (node->type == NODE_INVALID || node->type == NODE_METADATA) {
        return true;
    }
    conversion->task.stream = is_on_host ? STREAM_HOST : STREAM_DEVICE;
    conversion->task.duration = node->duration_us * DS_US;

    /* On the host, a communication node without a size is only the call that launches the real one.
     * A barrier never has a size, so it counts as that call only if it has a recorded duration. */
    bool is_untimed_barrier =
        node->attributes[COMM_TYPE] == COMM_TYPE_BARRIER && node->duration_us == 0;
    bool is_launch = is_on_host && node->attributes[COMM_SIZE] == ABSENT && !is_untimed_barrier;

    if (node->type == NODE_COLLECTIVE && !is_launch) {
        return convert_collective(chakra, conversion);
    }
    if ((node->type == NODE_SEND || node->type == NODE_RECEIVE) && !is_launch) {
        return convert_message(chakra, conversion);
    }
    return convert_operator(chakra, conversion);
}

/* Returns nullptr on an input error. */
static ds_program *load_program(ds_context *ctx, struct chakra *chakra, const char *path,
                                uint32_t rank)
{
    ds_task_graph *graph = chakra->group_table.graph;
    ds_program *program = ds_program_new(graph);
    struct trace trace;

    if (!read_trace(ctx, path, &trace) || !resolve_dependencies(ctx, &trace) ||
        !read_group_metadata(&chakra->group_table, &trace)) {
        return nullptr;
    }
    program->dataflow = true;
    for (uint32_t index = 0; index < trace.nodes.count; index++) {
        const struct trace_node *node = &trace.nodes.items[index];
        struct conversion conversion = {.ctx = ctx, .trace = &trace, .node = node, .rank = rank};

        if (!convert_node(chakra, &conversion)) {
            return nullptr;
        }
        ds_task_add(graph, program, conversion.task);
        for (size_t i = node->first_dependency; i < node->end_dependency; i++) {
            if (trace.dependencies.items[i] != ABSENT) {
                ds_task_after(graph, program, index, (uint32_t)trace.dependencies.items[i]);
            }
        }
    }
    chakra->nodes += trace.nodes.count;
    chakra->absent_dependency_count += trace.absent_dependency_count;
    chakra->has_control_cycle |= trace.has_control_cycle;
    ds_free(ctx, trace.nodes.items);
    ds_free(ctx, trace.dependencies.items);
    return program;
}

static bool load_programs(ds_context *ctx, struct chakra *chakra, ds_texts files)
{
    ds_task_graph *graph = chakra->group_table.graph;
    ds_program **programs = DS_NEW(ctx, ds_program *, files.count);

    graph->arbitrated_stream = STREAM_NETWORK;
    chakra->name_tags = create_intern_table();
    for (uint32_t rank = 0; rank < files.count; rank++) {
        ds_record_input_file(ctx, files.items[rank]);
        programs[rank] = load_program(ctx, chakra, files.items[rank], rank);
        if (!programs[rank]) {
            return false;
        }
    }
    if (!chakra->is_replicated) {
        clear_inconsistent_tags(graph, programs, chakra->ranks);
    }
    for (uint32_t rank = 0; rank < chakra->ranks; rank++) {
        graph->programs[rank] = programs[chakra->is_replicated ? 0 : rank];
    }
    ds_free(ctx, programs);
    return true;
}

static void report_warnings(ds_context *ctx, const struct chakra *chakra)
{
    if (chakra->is_replicated) {
        ds_note(ctx, "only rank 0 has a trace; each of the %u ranks replays it", chakra->ranks);
    }
    if (chakra->has_control_cycle) {
        ds_note(ctx, "control dependencies form cycles, as in PyTorch traces; only data "
                     "dependencies are used");
    }
    if (chakra->absent_dependency_count > 0) {
        ds_note(ctx,
                "%" PRIu64 " data dependencies name nodes that are not in their file, and are "
                "dropped",
                chakra->absent_dependency_count);
    }
    if (chakra->untimed_operator_count > 0) {
        ds_note(ctx,
                "%" PRIu64 " operators have num_ops or tensor_size but no duration, and take no "
                "time; compute: modelled times those that are not on the host",
                chakra->untimed_operator_count);
    }
    if (chakra->recorded_collectives > 0 && chakra->collectives != TIMING_RECORDED) {
        ds_note(ctx,
                "%" PRIu64 " collectives take their recorded time: they are gathers or scatters, "
                "or lack comm_type or comm_size",
                chakra->recorded_collectives);
    }
}

static void report_effects(ds_context *ctx, const struct chakra *chakra)
{
    /* `recorded` is also right for a trace without num_ops, where it equals the default. */
    ds_report_effect(ctx, "compute",
                     chakra->compute != TIMING_MODELED || chakra->modelable_operator_count > 0,
                     "no device operator of the traces has num_ops or tensor_size");
    ds_report_effect(ctx, "collectives", chakra->modelable_collective_count > 0,
                     "the traces have no collective that can run on the network");
    ds_report_effect(ctx, "groups", chakra->group_table.is_file_used,
                     "no node that runs on the network names one of its groups in pg_name");
}

static bool chakra_setup(ds_context *ctx, void *state)
{
    struct chakra *chakra = state;
    ds_runtime runtime = chakra->runtime;
    const ds_fabric *fabric = &runtime.calls->network(runtime.state)->fabric;
    ds_task_graph *graph = ds_task_graph_new(ctx, fabric->ranks);
    ds_texts files = {};

    if (!find_trace_files(ctx, chakra->path, fabric->ranks, &files)) {
        return false;
    }
    chakra->ranks = files.count == 1 ? fabric->ranks : (uint32_t)files.count;
    chakra->is_replicated = chakra->ranks > files.count;
    chakra->group_table =
        (struct group_table){.graph = graph,
                             .fabric = fabric,
                             .rank_count = chakra->ranks,
                             .named_groups = g_hash_table_new(g_str_hash, g_str_equal),
                             .grouping_masks = DS_NEW(ctx, uint64_t, chakra->ranks)};
    if (chakra->groups && !read_group_file(&chakra->group_table, chakra->groups)) {
        return false;
    }
    if (!load_programs(ctx, chakra, files)) {
        return false;
    }
    if (chakra->compute != TIMING_RECORDED && chakra->untimed_operator_count > 0 &&
        chakra->timed_operator_count == 0) {
        return ds_refuse(
            ctx, "path",
            "no operator has a duration, and those with num_ops or tensor_size set is_cpu_op, so "
            "the accelerator cannot model them; set compute: recorded to run without compute");
    }
    report_warnings(ctx, chakra);
    report_effects(ctx, chakra);
    return runtime.calls->load(runtime.ctx, runtime.state, graph);
}

static bool chakra_finish(ds_context *, void *state)
{
    struct chakra *chakra = state;
    const ds_rank_account *account =
        ds_account_of(chakra->runtime, ds_last_rank(chakra->runtime, chakra->ranks));

    chakra->compute_ps = account->compute;
    chakra->exposed_communication_ps = account->exposed;
    return true;
}

static void chakra_release(void *state)
{
    struct chakra *chakra = state;

    g_clear_pointer(&chakra->group_table.named_groups, g_hash_table_unref);
    g_clear_pointer(&chakra->name_tags, g_hash_table_unref);
}

static const ds_field fields[] = {
    DS_INPUT_PATH(struct chakra, path, DS_REQUIRED,
                  "PREFIX of the files PREFIX.RANK.et or PREFIX.RANK.et.gz, or one of them"),
    DS_INPUT_PATH(struct chakra, groups, DS_OPTIONAL,
                  "A JSON file that maps group names to lists of ranks"),
    DS_CHOICE(struct chakra, compute, "recorded|modelled|auto", "auto",
              "Device operators take their recorded time, or the accelerator's for num_ops and "
              "tensor_size; auto models those that have no recorded time"),
    DS_CHOICE(struct chakra, collectives, "recorded|modelled", "modelled",
              "Collectives take their recorded time, or run on the network"),
    DS_NEEDS_RUNTIME(struct chakra, runtime),
    DS_NEED(struct chakra, accelerator, "accelerator", DS_OPTIONAL,
            "The accelerator that times modelled compute"),
    DS_STAT(struct chakra, ranks, "Ranks that replay a trace"),
    DS_STAT(struct chakra, nodes, "Nodes in all the files"),
    DS_STAT(struct chakra, recorded_collectives, "Collective nodes that took their recorded time"),
    DS_STAT(struct chakra, compute_ps, "On the last rank to end: time with an operator running"),
    DS_STAT(struct chakra, exposed_communication_ps,
            "On the same rank: time with only a send or a collective running"),
    DS_END,
};

DS_PLUGIN(workload, chakra, struct chakra, .fields = fields, .setup = chakra_setup,
          .finish = chakra_finish, .release = chakra_release,
          .summary = "Replays Chakra execution traces");
