/* Validates and indexes a task graph, and plans its collectives: once for each distinct list of
 * ranks and signature. The cost grows with the number of distinct tasks, not with tasks times
 * ranks. Errors in the graph are reported against the workload. */
#include "loader.h"
#include "plugins/common/intern_table.h"

#include <inttypes.h>

struct grouping {
    ds_counts ranks;   /* of all its groups, concatenated */
    size_t group_size; /* of its last group */
    bool is_uneven;    /* its groups differ in size */
};

struct loader {
    ds_context *ctx, *workload;
    struct loaded_graph *graph;
    const struct backend *backend;
    ds_algorithm algorithm;
    uint32_t in_flight_limit;

    struct grouping *groupings;
    GHashTable *programs;      /* ds_program -> struct program */
    GHashTable *signatures;    /* interns the parameters of collectives */
    GHashTable *schedule_keys; /* interns (signature, ranks), as indices into graph->schedules */
    GHashTable *accepted_work; /* the set of ds_work that the accelerator has accepted */
    bool has_compute;          /* some task takes longer on a slow rank */
};

/* ---- Programs ---- */

static bool validate_work(struct loader *loader, const ds_work *work)
{
    const ds_accelerator *accelerator = loader->backend->accelerators;

    if (loader->backend->accelerator_count == 0) {
        return ds_refuse(loader->workload, nullptr,
                         "it has compute tasks, and the graph has no accelerator");
    }
    if (!work || !accelerator->calls->compute) {
        return ds_refuse(accelerator->ctx, nullptr, "cannot run the compute tasks of %s",
                         ds_name(loader->workload));
    }
    bool is_new = g_hash_table_add(loader->accepted_work, (void *)work);

    if (is_new && accelerator->calls->accepts) {
        return accelerator->calls->accepts(accelerator->ctx, accelerator->state, work);
    }
    return true;
}

static bool validate_task(struct loader *loader, const ds_program *source, uint32_t index)
{
    const ds_task *task = &source->tasks.items[index];
    uint32_t grouping_count = loader->graph->source->groupings;
    uint32_t element_bytes = MAX(task->element_bytes, 1);
    bool has_valid_stream =
        task->stream < DS_MAX_STREAMS || (source->dataflow && task->stream == DS_NO_STREAM);

    if (!has_valid_stream || task->category >= DS_MAX_CATEGORIES ||
        task->grouping >= grouping_count) {
        return ds_refuse(loader->workload, nullptr,
                         "task %u has stream %u, category %u and grouping %u; expected values "
                         "below %d, %d and %u",
                         index, task->stream, task->category, task->grouping, DS_MAX_STREAMS,
                         DS_MAX_CATEGORIES, grouping_count);
    }
    if (is_arbitrated(loader->graph, task) &&
        (!source->dataflow || source->iterations > 1 || task->repeat > 1)) {
        return ds_refuse(loader->workload, nullptr,
                         "task %u is on the arbitrated stream, which needs a dataflow program "
                         "without iterations or repeat",
                         index);
    }
    if (task->bytes > DS_SIZE_MAX ||
        (task->kind == DS_TASK_COLLECTIVE && task->bytes % element_bytes != 0)) {
        return ds_refuse(loader->workload, nullptr,
                         "task %u has a size of %" PRIu64 " bytes; expected a multiple of the "
                         "element size, %u bytes, and at most 2^60 bytes",
                         index, task->bytes, element_bytes);
    }
    if (task->kind == DS_TASK_COMPUTE) {
        return validate_work(loader, task->work);
    }
    return true;
}

/* Returns DS_NONE for a send or a receive. */
static uint32_t intern_signature(struct loader *loader, const ds_task *task)
{
    if (task->kind != DS_TASK_COLLECTIVE) {
        return DS_NONE;
    }
    uint64_t key[] = {task->op, ds_op_has_root(task->op) ? task->peer : 0, task->bytes,
                      MAX(task->element_bytes, 1), (uintptr_t)task->counts};

    return intern_key(loader->signatures, key, sizeof key);
}

static void index_tasks(struct loader *loader, struct program *program)
{
    const ds_program *source = program->source;
    g_autoptr(GHashTable) communications = create_intern_table();
    uint32_t *stream_tails[DS_MAX_STREAMS];

    program->next_tasks = DS_NEW(loader->ctx, uint32_t, source->tasks.count);
    program->signatures = DS_NEW(loader->ctx, uint32_t, source->tasks.count);
    for (uint32_t stream = 0; stream < DS_MAX_STREAMS; stream++) {
        program->first_tasks[stream] = DS_NONE;
        stream_tails[stream] = &program->first_tasks[stream];
    }
    for (uint32_t index = 0; index < source->tasks.count; index++) {
        const ds_task *task = &source->tasks.items[index];

        program->task_run_count += MAX(task->repeat, 1);
        if (task->kind == DS_TASK_COLLECTIVE) {
            program->collective_run_count += MAX(task->repeat, 1);
        }
        program->has_delay |= task->kind == DS_TASK_DELAY && task->duration > 0;
        program->has_accelerator_work |= task->kind == DS_TASK_COMPUTE;
        program->next_tasks[index] = DS_NONE;
        if (task->stream != DS_NO_STREAM) {
            program->stream_count = MAX(program->stream_count, task->stream + 1);
            *stream_tails[task->stream] = index;
            stream_tails[task->stream] = &program->next_tasks[index];
        }
        if (!is_compute_task(task)) {
            program->signatures[index] = intern_signature(loader, task);
            uint32_t key[] = {task->grouping, task->peer, program->signatures[index]};
            uint32_t id = intern_key(communications, key, sizeof key);

            if (id == program->distinct_communications.count) {
                *DS_PUSH(loader->ctx, &program->distinct_communications) = index;
            }
        }
    }
}

static bool index_dependencies(struct loader *loader, struct program *program)
{
    const ds_program *source = program->source;
    multimap_entries predecessors = {};
    multimap_entries successors = {};

    for (size_t i = 0; i < source->orders.count; i++) {
        ds_order order = source->orders.items[i];

        if (MAX(order.earlier, order.later) >= source->tasks.count) {
            return ds_refuse(loader->workload, nullptr,
                             "task %u waits for task %u, but there are only %zu", order.later,
                             order.earlier, source->tasks.count);
        }
        add_multimap_entry(loader->ctx, &predecessors, order.later, order.earlier);
        if (source->dataflow) {
            add_multimap_entry(loader->ctx, &successors, order.earlier, order.later);
        }
    }
    program->predecessors = create_multimap(loader->ctx, predecessors, source->tasks.count);
    program->successors = create_multimap(loader->ctx, successors, source->tasks.count);
    return true;
}

/* Returns nullptr on an error. Ranks that share `source` share the result. */
static const struct program *load_program(struct loader *loader, const ds_program *source)
{
    struct program *program = g_hash_table_lookup(loader->programs, source);

    if (program) {
        return program;
    }
    for (uint32_t index = 0; index < source->tasks.count; index++) {
        if (!validate_task(loader, source, index)) {
            return nullptr;
        }
    }
    program = DS_NEW(loader->ctx, struct program, 1);
    program->source = source;
    index_tasks(loader, program);
    g_hash_table_insert(loader->programs, (void *)source, program);
    loader->has_compute |= program->has_delay || program->has_accelerator_work;
    return index_dependencies(loader, program) ? program : nullptr;
}

/* ---- Groups ---- */

static bool add_to_grouping(struct loader *loader, const ds_group *group)
{
    const ds_task_graph *source = loader->graph->source;

    for (size_t member = 0; member < group->ranks.count; member++) {
        uint32_t rank = group->ranks.items[member];

        if (rank >= source->ranks || group->grouping >= source->groupings ||
            loader->backend->model->fabric.nodes[rank].dead) {
            return ds_refuse(loader->workload, nullptr,
                             "a group names rank %u, which is dead or not among the %u ranks", rank,
                             source->ranks);
        }
        struct grouping *grouping = &loader->groupings[group->grouping];

        if (grouping->group_size > 0 && grouping->group_size != group->ranks.count) {
            grouping->is_uneven = true;
        }
        grouping->group_size = group->ranks.count;
        *DS_PUSH(loader->ctx, &grouping->ranks) = rank;
    }
    return true;
}

static struct membership_table create_membership_table(ds_context *ctx, ds_counts ranks)
{
    uint32_t first_rank = ranks.count > 0 ? ranks.items[0] : 0;
    uint32_t end_rank = 0;

    for (size_t i = 0; i < ranks.count; i++) {
        first_rank = MIN(first_rank, ranks.items[i]);
        end_rank = MAX(end_rank, ranks.items[i] + 1);
    }
    return (struct membership_table){DS_NEW(ctx, struct membership, end_rank - first_rank),
                                     first_rank, end_rank - first_rank};
}

static bool add_memberships(struct loader *loader, const ds_group *source)
{
    struct group *group = DS_NEW(loader->ctx, struct group, 1);

    group->index = loader->graph->group_count++;
    group->ranks = source->ranks;
    for (uint32_t member = 0; member < source->ranks.count; member++) {
        const struct membership_table *table = &loader->graph->membership_tables[source->grouping];
        uint32_t rank = source->ranks.items[member];
        struct membership *membership = &table->items[rank - table->first_rank];

        if (membership->group) {
            return ds_refuse(loader->workload, nullptr,
                             "rank %u is twice in the groups of one grouping", rank);
        }
        *membership = (struct membership){group, member};
    }
    return true;
}

static bool load_groups(struct loader *loader)
{
    struct loaded_graph *graph = loader->graph;
    const ds_task_graph *source = graph->source;
    ds_group world = {.grouping = 0};

    loader->groupings = DS_NEW(loader->ctx, struct grouping, source->groupings);
    graph->membership_tables = DS_NEW(loader->ctx, struct membership_table, source->groupings);
    for (uint32_t rank = 0; rank < source->ranks; rank++) {
        if (!source->programs[rank]) {
            continue;
        }
        if (loader->backend->model->fabric.nodes[rank].dead) {
            return ds_refuse(loader->workload, nullptr, "it has work for rank %u, which is dead",
                             rank);
        }
        *DS_PUSH(loader->ctx, &world.ranks) = rank;
    }
    for (size_t i = 0; i <= source->groups.count; i++) {
        if (!add_to_grouping(loader, i == 0 ? &world : &source->groups.items[i - 1])) {
            return false;
        }
    }
    for (uint32_t i = 0; i < source->groupings; i++) {
        graph->membership_tables[i] =
            create_membership_table(loader->ctx, loader->groupings[i].ranks);
    }
    for (size_t i = 0; i <= source->groups.count; i++) {
        if (!add_memberships(loader, i == 0 ? &world : &source->groups.items[i - 1])) {
            return false;
        }
    }
    return true;
}

/* ---- Collectives ---- */

static void declare_paths(const ds_network *network, const ds_schedule *schedule)
{
    for (size_t i = 0; schedule->stages && i < schedule->stages->list.count; i++) {
        declare_paths(network, schedule->stages->list.items[i].part);
    }
    for (size_t i = 0; i < schedule->steps.count; i++) {
        const ds_step *step = &schedule->steps.items[i];

        if (step->hops > 1) {
            network->calls->declare_path(network->ctx, network->state,
                                         &schedule->paths.items[step->path], step->hops);
        }
    }
}

static ds_collective describe_collective(const struct loader *loader, const struct group *group,
                                         struct task_ref ref)
{
    const ds_task *task = get_task(loader->graph, ref);
    const struct program *program = loader->graph->programs[ref.rank];
    const struct grouping *grouping = &loader->groupings[task->grouping];
    uint32_t element_bytes = MAX(task->element_bytes, 1);

    return (ds_collective){
        .op = task->op,
        .members = (uint32_t)group->ranks.count,
        .ranks = group->ranks.items,
        .root = ds_op_has_root(task->op) ? task->peer : 0,
        .elements = task->bytes / element_bytes,
        .element_bytes = element_bytes,
        .counts = task->counts,
        .network = loader->backend->model,
        .grouping = grouping->is_uneven ? (ds_counts){} : grouping->ranks,
        .in_flight = loader->in_flight_limit,
        .runs = program->collective_run_count * MAX(program->source->iterations, 1),
    };
}

/* Plans and compiles `collective`, and appends the result to graph->schedules. */
static bool add_schedule(struct loader *loader, ds_collective collective)
{
    const struct backend *backend = loader->backend;
    const ds_schedule *schedule = ds_schedule_plan(loader->ctx, loader->algorithm, &collective);

    if (!schedule) {
        return false;
    }
    for (size_t i = 0; i < backend->observers->count; i++) {
        const ds_observer *observer = &backend->observers->items[i];

        if (observer->calls->schedule) {
            observer->calls->schedule(observer->ctx, observer->state, schedule);
        }
    }
    if (ds_error_of(loader->ctx)->status != DS_OK) {
        return false;
    }
    const struct compiled_schedule *compiled = compile_schedule(loader->ctx, schedule);

    if (!compiled) {
        return false;
    }
    *DS_PUSH(loader->ctx, &loader->graph->schedules) = compiled;
    if (backend->network.calls->declare_path) {
        declare_paths(&backend->network, schedule);
    }
    return true;
}

static bool load_collective(struct loader *loader, struct group *group, struct task_ref ref)
{
    uint32_t signature = get_signature(loader->graph, ref);

    if (group->ranks.count == 1 || find_schedule_index(group, signature) != DS_NONE) {
        return true;
    }
    uint32_t index = intern_labeled_list(loader->schedule_keys, signature, &group->ranks);

    add_group_schedule(loader->ctx, group, (struct group_schedule){signature, index});
    if (index < loader->graph->schedules.count) {
        return true;
    }
    return add_schedule(loader, describe_collective(loader, group, ref));
}

static bool load_communication(struct loader *loader, struct task_ref ref)
{
    const ds_task *task = get_task(loader->graph, ref);
    struct group *group = find_group(loader->graph, task->grouping, ref.rank);
    bool has_peer = task->kind != DS_TASK_COLLECTIVE || ds_op_has_root(task->op);

    if (!group) {
        return ds_refuse(loader->workload, nullptr, "rank %u is not in the group of its task %u",
                         ref.rank, ref.task);
    }
    if (has_peer && task->peer >= group->ranks.count) {
        return ds_refuse(loader->workload, nullptr,
                         "rank %u, task %u names member %u of a group of %zu", ref.rank, ref.task,
                         task->peer, group->ranks.count);
    }
    if (task->kind == DS_TASK_COLLECTIVE) {
        return load_collective(loader, group, ref);
    }
    return true;
}

static bool load_rank(struct loader *loader, uint32_t rank)
{
    struct loaded_graph *graph = loader->graph;
    const struct program *program = load_program(loader, graph->source->programs[rank]);

    if (!program) {
        return false;
    }
    graph->programs[rank] = program;
    graph->task_run_count += (double)program->task_run_count * MAX(program->source->iterations, 1);
    for (size_t i = 0; i < program->distinct_communications.count; i++) {
        struct task_ref ref = {rank, program->distinct_communications.items[i]};

        if (!load_communication(loader, ref)) {
            return false;
        }
    }
    return true;
}

bool load_task_graph(struct loaded_graph *graph, const ds_task_graph *source,
                     const struct backend *backend, ds_algorithm algorithm,
                     uint32_t in_flight_limit)
{
    g_autoptr(GHashTable) programs = g_hash_table_new(nullptr, nullptr);
    g_autoptr(GHashTable) signatures = create_intern_table();
    g_autoptr(GHashTable) schedule_keys = create_intern_table();
    g_autoptr(GHashTable) accepted_work = g_hash_table_new(nullptr, nullptr);
    struct loader loader = {.ctx = backend->ctx,
                            .workload = source->ctx,
                            .graph = graph,
                            .backend = backend,
                            .algorithm = algorithm,
                            .in_flight_limit = in_flight_limit,
                            .programs = programs,
                            .signatures = signatures,
                            .schedule_keys = schedule_keys,
                            .accepted_work = accepted_work};

    if (source->ranks > backend->model->fabric.ranks) {
        return ds_refuse(source->ctx, nullptr, "it needs %u ranks, but the topology has %u",
                         source->ranks, backend->model->fabric.ranks);
    }
    if (backend->accelerator_count > 1 && backend->accelerator_count < source->ranks) {
        return ds_refuse(backend->accelerators[0].ctx, "count",
                         "there are %zu accelerators for %u ranks; "
                         "expected one for all, or one each",
                         backend->accelerator_count, source->ranks);
    }
    *graph = (struct loaded_graph){
        .ctx = loader.ctx,
        .source = source,
        .programs = DS_NEW(loader.ctx, const struct program *, source->ranks),
        .is_excluded = DS_NEW(loader.ctx, bool, source->ranks),
    };
    if (!load_groups(&loader)) {
        return false;
    }
    for (uint32_t rank = 0; rank < source->ranks; rank++) {
        if (source->programs[rank] && !load_rank(&loader, rank)) {
            return false;
        }
    }
    ds_network_report_node_usage(
        backend->model,
        (ds_node_usage){.reads_start_delay = true, .reads_slowdown = loader.has_compute});
    return true;
}
