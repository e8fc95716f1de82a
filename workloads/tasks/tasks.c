/* A workload that is listed in the graph file. Each entry of `tasks` becomes a task on each of its
 * ranks, in list order. Ranks that run the same entries share one program. */
#include "plugins/common/intern_table.h"

#include <desim/operator.h>
#include <desim/tasks.h>

enum { OP_COMPUTE = DS_REDUCE + 1, OP_SEND, OP_RECEIVE };

/* The parameters of one entry; see entry_fields. */
struct entry {
    uint32_t op;
    ds_counts ranks, group;
    const char *name;
    ds_texts after;
    uint32_t stream, repeat;
    ds_time time;
    double flops;
    uint64_t size, element;
    uint32_t peer, tag;
};

struct workload {
    /* Parameters. */
    uint32_t ranks, iterations;
    DS_ARRAY(struct entry) tasks;
    ds_runtime runtime;

    /* Statistics. */
    ds_time time_ps, compute_ps, exposed_communication_ps;
    uint32_t last_rank;
    ds_value *rank_end_ps;
};

/* The task that an entry has become in one program. */
struct instance {
    ds_program *program;
    uint32_t task;
};

typedef DS_ARRAY(struct instance) instance_array;

struct builder {
    ds_context *ctx;
    const struct workload *workload;
    ds_task_graph *graph;
    ds_counts live_ranks;
    uint32_t default_grouping;   /* of live_ranks on stream 0; 0 until it is needed */
    ds_program **owned_programs; /* indexed by rank; only its lowest rank owns a program */
    instance_array *instances;   /* indexed by entry; only of those with `after` */
    GHashTable *groupings;       /* interns (stream, ranks), as grouping - 1 */
    GHashTable *named_tasks;     /* a set of struct named_tasks */
};

static bool is_collective_entry(const struct entry *entry)
{
    return entry->op < OP_COMPUTE;
}

static const ds_counts *get_entry_ranks(const struct builder *builder, const struct entry *entry)
{
    return entry->ranks.count > 0 ? &entry->ranks : &builder->live_ranks;
}

/* ---- Programs ---- */

/* Sets each rank's digest to a hash of the set of entries that it runs, or 0 if it runs none. */
static bool compute_rank_digests(const struct builder *builder, uint64_t *digests)
{
    const struct workload *workload = builder->workload;
    size_t *last_entries = DS_NEW(builder->ctx, size_t, workload->ranks); /* index + 1 */

    for (size_t index = 0; index < workload->tasks.count; index++) {
        const ds_counts *ranks = get_entry_ranks(builder, &workload->tasks.items[index]);

        for (size_t i = 0; i < ranks->count; i++) {
            uint32_t rank = ranks->items[i];

            if (rank >= workload->ranks) {
                return ds_refuse(builder->ctx, "tasks",
                                 "task %zu names rank %u, but there are %u ranks", index, rank,
                                 workload->ranks);
            }
            if (last_entries[rank] == index + 1) {
                return ds_refuse(builder->ctx, "tasks", "task %zu names rank %u twice", index,
                                 rank);
            }
            last_entries[rank] = index + 1;
            digests[rank] += ds_hash(index + 1);
        }
    }
    return true;
}

static bool create_programs(struct builder *builder)
{
    uint32_t rank_count = builder->workload->ranks;
    g_autoptr(GHashTable) digest_programs = g_hash_table_new(g_int64_hash, g_int64_equal);
    uint64_t *digests = DS_NEW(builder->ctx, uint64_t, rank_count);

    if (!compute_rank_digests(builder, digests)) {
        return false;
    }
    builder->owned_programs = DS_NEW(builder->ctx, ds_program *, rank_count);
    for (uint32_t rank = 0; rank < rank_count; rank++) {
        if (digests[rank] == 0) {
            continue;
        }
        ds_program *program = g_hash_table_lookup(digest_programs, &digests[rank]);

        if (!program) {
            program = ds_program_new(builder->graph);
            program->iterations = builder->workload->iterations;
            builder->owned_programs[rank] = program;
            g_hash_table_insert(digest_programs, &digests[rank], program);
        }
        builder->graph->programs[rank] = program;
    }
    return true;
}

/* ---- Tasks ---- */

/* Streams run in no fixed order, so each matches its collectives in a grouping of its own. If an
 * entry is for only some members, the others may use another stream, so it counts as stream 0. */
static uint32_t get_matching_stream(const struct builder *builder, const struct entry *entry)
{
    bool has_all_members = get_entry_ranks(builder, entry)->count >= entry->group.count;

    return is_collective_entry(entry) && has_all_members ? entry->stream : 0;
}

/* Returns the grouping whose only group is `ranks`, and adds it on first use. */
static uint32_t intern_grouping(struct builder *builder, const ds_counts *ranks, uint32_t stream)
{
    /* Only for speed: every send and receive uses this one, whose key lists every rank. */
    bool is_default = ranks == &builder->live_ranks && stream == 0;

    if (is_default && builder->default_grouping != 0) {
        return builder->default_grouping;
    }
    uint32_t grouping = 1 + intern_labeled_list(builder->groupings, stream, ranks);

    if (grouping == builder->graph->groupings) {
        ds_group_add(builder->graph, ds_grouping_add(builder->graph), ranks->items,
                     (uint32_t)ranks->count);
    }
    if (is_default) {
        builder->default_grouping = grouping;
    }
    return grouping;
}

/* Returns ranks->count if `rank` is absent. */
static uint32_t find_member(const ds_counts *ranks, uint32_t rank)
{
    uint32_t member = 0;

    if (rank < ranks->count && ranks->items[rank] == rank) {
        return rank;
    }
    while (member < ranks->count && ranks->items[member] != rank) {
        member++;
    }
    return member;
}

static void set_compute_cost(ds_context *ctx, const struct entry *entry, ds_task *task)
{
    if (entry->flops <= 0 && entry->size == 0) {
        task->kind = DS_TASK_DELAY;
        return;
    }
    ds_operator *operator = DS_NEW(ctx, ds_operator, 1);
    ds_work *work = DS_NEW(ctx, ds_work, 1);

    *operator = (ds_operator){
        .kind = DS_OPERATOR_MATRIX, .flops = entry->flops, .bytes = (double)entry->size};
    *work = (ds_work){.operators = operator, .operator_count = 1};
    task->kind = DS_TASK_COMPUTE;
    task->work = work;
}

/* Returns false if the entry's peer is not in its group. */
static bool set_communication(struct builder *builder, const struct entry *entry, ds_task *task)
{
    const ds_counts *group = &builder->live_ranks;

    if (is_collective_entry(entry)) {
        group = entry->group.count > 0 ? &entry->group : get_entry_ranks(builder, entry);
        task->kind = DS_TASK_COLLECTIVE;
        task->op = entry->op;
    } else {
        task->kind = entry->op == OP_SEND ? DS_TASK_SEND : DS_TASK_RECEIVE;
    }
    if (!is_collective_entry(entry) || ds_op_has_root(task->op)) {
        task->peer = find_member(group, entry->peer);
    }
    task->grouping = intern_grouping(builder, group, get_matching_stream(builder, entry));
    task->tag = entry->tag;
    task->bytes = entry->size;
    task->element_bytes = (uint32_t)entry->element;
    return task->peer < group->count;
}

static void report_entry_effects(ds_context *ctx, size_t index, const ds_task *task)
{
    bool is_collective = task->kind == DS_TASK_COLLECTIVE;
    bool is_message = task->kind == DS_TASK_SEND || task->kind == DS_TASK_RECEIVE;

    ds_report_record_effect(ctx, "tasks", index, "time", task->kind == DS_TASK_DELAY,
                            "`time` is only for compute without `flops` and `size`");
    ds_report_record_effect(ctx, "tasks", index, "flops", !is_collective && !is_message,
                            "it is only for op compute");
    ds_report_record_effect(ctx, "tasks", index, "group element", is_collective,
                            "it is only for collectives");
    ds_report_record_effect(ctx, "tasks", index, "tag", is_message,
                            "it is only for op send and receive");
    ds_report_record_effect(ctx, "tasks", index, "peer",
                            is_message || (is_collective && ds_op_has_root(task->op)),
                            "it is only for op send, receive, broadcast and reduce");
}

struct named_tasks {
    const ds_program *program;
    const char *name;
    ds_counts indices;
};

static unsigned hash_named_tasks(const void *key)
{
    const struct named_tasks *tasks = key;

    return g_str_hash(tasks->name) ^ (unsigned)ds_hash((uintptr_t)tasks->program);
}

static int are_named_tasks_equal(const void *left, const void *right)
{
    const struct named_tasks *a = left;
    const struct named_tasks *b = right;

    return a->program == b->program && g_str_equal(a->name, b->name);
}

/* Returns the indices of the program's tasks that have `name`, in an array that may be extended. */
static ds_counts *get_named_tasks(struct builder *builder, const ds_program *program,
                                  const char *name)
{
    struct named_tasks key = {.program = program, .name = name};
    struct named_tasks *tasks = g_hash_table_lookup(builder->named_tasks, &key);

    if (!tasks) {
        tasks = g_memdup2(&key, sizeof key);
        g_hash_table_add(builder->named_tasks, tasks);
    }
    return &tasks->indices;
}

static bool add_entry_tasks(struct builder *builder, size_t index)
{
    const struct entry *entry = &builder->workload->tasks.items[index];
    const ds_counts *ranks = get_entry_ranks(builder, entry);
    ds_task task = {.stream = entry->stream,
                    .repeat = entry->repeat,
                    .name = entry->name,
                    .duration = entry->time};

    if (entry->op == OP_COMPUTE) {
        set_compute_cost(builder->ctx, entry, &task);
    } else if (!set_communication(builder, entry, &task)) {
        return ds_refuse(builder->ctx, "tasks", "task %zu: its peer, rank %u, is not in its group",
                         index, entry->peer);
    }
    report_entry_effects(builder->ctx, index, &task);
    for (size_t i = 0; i < ranks->count; i++) {
        ds_program *program = builder->owned_programs[ranks->items[i]];

        if (!program) {
            continue;
        }
        uint32_t task_index = ds_task_add(builder->graph, program, task);

        if (entry->name) {
            *DS_PUSH(builder->ctx, get_named_tasks(builder, program, entry->name)) = task_index;
        }
        if (entry->after.count > 0) {
            *DS_PUSH(builder->ctx, &builder->instances[index]) =
                (struct instance){program, task_index};
        }
    }
    return true;
}

/* Makes each of the entry's tasks wait for its own program's tasks that `after` names. */
static bool add_entry_dependencies(struct builder *builder, size_t index)
{
    const ds_texts *names = &builder->workload->tasks.items[index].after;
    const instance_array *instances = &builder->instances[index];

    for (size_t i = 0; i < names->count; i++) {
        bool is_found = false;

        for (size_t j = 0; j < instances->count; j++) {
            struct instance instance = instances->items[j];
            const ds_counts *tasks = get_named_tasks(builder, instance.program, names->items[i]);

            for (size_t k = 0; k < tasks->count; k++) {
                ds_task_after(builder->graph, instance.program, instance.task, tasks->items[k]);
                is_found = true;
            }
        }
        if (!is_found) {
            return ds_refuse(builder->ctx, "tasks",
                             "task %zu comes after '%s', but none of its ranks has a task of that "
                             "name",
                             index, names->items[i]);
        }
    }
    return true;
}

static bool tasks_setup(ds_context *ctx, void *state)
{
    struct workload *workload = state;
    ds_runtime runtime = workload->runtime;
    const ds_fabric *fabric = &runtime.calls->network(runtime.state)->fabric;
    g_autoptr(GHashTable) groupings = create_intern_table();
    g_autoptr(GHashTable) named_tasks =
        g_hash_table_new_full(hash_named_tasks, are_named_tasks_equal, g_free, nullptr);

    if (workload->ranks == 0) {
        workload->ranks = fabric->ranks;
    }
    if (workload->ranks > fabric->ranks) {
        return ds_refuse(ctx, "ranks", "it needs %u ranks, but the topology has %u",
                         workload->ranks, fabric->ranks);
    }
    struct builder builder = {.ctx = ctx,
                              .workload = workload,
                              .graph = ds_task_graph_new(ctx, workload->ranks),
                              .instances = DS_NEW(ctx, instance_array, workload->tasks.count),
                              .groupings = groupings,
                              .named_tasks = named_tasks};

    for (uint32_t rank = 0; rank < workload->ranks; rank++) {
        if (!fabric->nodes[rank].dead) {
            *DS_PUSH(ctx, &builder.live_ranks) = rank;
        }
    }
    if (!create_programs(&builder)) {
        return false;
    }
    for (size_t i = 0; i < workload->tasks.count; i++) {
        if (!add_entry_tasks(&builder, i)) {
            return false;
        }
    }
    for (size_t i = 0; i < workload->tasks.count; i++) {
        if (!add_entry_dependencies(&builder, i)) {
            return false;
        }
    }
    return runtime.calls->load(runtime.ctx, runtime.state, builder.graph);
}

static bool tasks_finish(ds_context *, void *state)
{
    struct workload *workload = state;

    workload->rank_end_ps = ds_new_list();
    for (uint32_t rank = 0; rank < workload->ranks; rank++) {
        ds_append(workload->rank_end_ps,
                  ds_new_integer((int64_t)ds_account_of(workload->runtime, rank)->end));
    }
    workload->last_rank = ds_last_rank(workload->runtime, workload->ranks);
    const ds_rank_account *account = ds_account_of(workload->runtime, workload->last_rank);

    workload->time_ps = account->end;
    workload->compute_ps = account->compute;
    workload->exposed_communication_ps = account->exposed;
    return true;
}

static const ds_field entry_fields[] = {
    DS_CHOICE(struct entry, op, DS_OP_CHOICES "|compute|send|receive", DS_REQUIRED,
              "The operation"),
    DS_COUNTS(struct entry, ranks, DS_OPTIONAL, "The ranks that run it; by default all"),
    DS_COUNTS(struct entry, group, DS_OPTIONAL, "The ranks of a collective; by default `ranks`"),
    DS_TEXT(struct entry, name, DS_OPTIONAL, "For `after`, messages and traces"),
    DS_TEXTS(struct entry, after, DS_OPTIONAL, "Tasks of the same rank that must end first"),
    DS_COUNT(struct entry, stream, "0", "A rank's streams run concurrently",
             .max = DS_MAX_STREAMS - 1),
    DS_COUNT(struct entry, repeat, "1", "The number of consecutive runs", .min = 1),
    DS_TIME(struct entry, time, DS_OPTIONAL, "Compute: its duration"),
    DS_REAL(struct entry, flops, DS_OPTIONAL, "Compute: operations to run on the accelerator"),
    DS_SIZE(struct entry, size, DS_OPTIONAL,
            "The vector, the message, or the memory traffic of compute"),
    DS_SIZE(struct entry, element, "4B", "A collective's element, which is never split", .min = 1,
            .max = 1 << 20),
    DS_COUNT(struct entry, peer, "0", "The destination, source or root rank"),
    DS_COUNT(struct entry, tag, "0", "Matches a send with a receive"),
    DS_END,
};

static const ds_field fields[] = {
    DS_RECORDS(struct workload, tasks, entry_fields, DS_REQUIRED, "The tasks, in order"),
    DS_COUNT(struct workload, ranks, DS_OPTIONAL, "The number of ranks; by default all"),
    DS_COUNT(struct workload, iterations, "1", "How many times each rank runs its tasks", .min = 1),
    DS_NEEDS_RUNTIME(struct workload, runtime),
    DS_STAT(struct workload, ranks, "The number of ranks"),
    DS_STAT(struct workload, time_ps, "When the last rank ends"),
    DS_STAT(struct workload, last_rank, "The rank that ends last"),
    DS_STAT(struct workload, compute_ps, "Its time in compute"),
    DS_STAT(struct workload, exposed_communication_ps,
            "Its time in sends and collectives that no compute overlaps"),
    DS_STAT(struct workload, rank_end_ps, "When each rank ends"),
    DS_END,
};

DS_PLUGIN(workload, tasks, struct workload,
          .summary = "Compute, collectives and messages, as listed in the graph", .fields = fields,
          .setup = tasks_setup, .finish = tasks_finish);
