/* Matches the collectives of the arbitrated stream as they become ready, and selects each rank's
 * next task so that the stream cannot deadlock.
 *
 * A task is eligible once it is ready, and a collective once it is ready on every member. An idle
 * stream takes its eligible task of the lowest index. The first member to take a collective commits
 * it: every member then runs it before any other task, in the order of commitment. That order is
 * total, so the oldest committed collective always has all of its members.
 *
 * A rank with no eligible task starts one ready collective early, to send what needs no other
 * member. That collective does not occupy the stream until it is committed. */
#include "arbiter.h"

/* One collective, as the task of each member of its group. */
struct match {
    const ds_counts *ranks;
    struct execution *open_list; /* for start_collective() */
    uint32_t ready_count, finished_count;
    bool is_committed;
    bool is_awaited;  /* a member selects no task until all have finished */
    uint32_t tasks[]; /* indexed by member */
};

/* The collectives that can match each other. Each member's k-th to become ready is matches[k]. */
struct match_class {
    const struct group *group;
    uint32_t signature, tag;
    DS_ARRAY(struct match *) matches;
    uint32_t ready_counts[]; /* indexed by member */
};

struct arbitrated_task {
    struct match *match; /* nullptr unless it is a collective that is ready */
    bool is_started, is_finished;
};

/* One rank's stream. Stale entries of `eligible` and `incomplete` are deleted lazily. */
struct arbitrated_stream {
    struct arbitrated_task *tasks;
    ds_counts newly_ready; /* heap: ready since the last arbitration */
    ds_counts eligible;    /* heap */
    ds_counts incomplete;  /* heap: collectives that are not yet ready on every member */
    ds_counts committed;   /* FIFO, from committed_head */
    size_t committed_head;
    uint32_t running_task, early_task; /* or DS_NONE */
    struct match *last_match;          /* of the collective that last ran, or nullptr */
    ds_time deferral_end;              /* when its last deferral ended, or DS_NEVER */
    bool is_deferred;                  /* waits for a PORT_ARBITRATE event */
    bool is_pending;                   /* in arbiter->pending_ranks */
};

static unsigned hash_match_class(const void *key)
{
    const struct match_class *class = key;

    return (unsigned)ds_hash((uintptr_t)class->group +
                             ds_hash((uint64_t)class->signature << 32 | class->tag));
}

static int is_same_match_class(const void *left, const void *right)
{
    const struct match_class *a = left;
    const struct match_class *b = right;

    return a->group == b->group && a->signature == b->signature && a->tag == b->tag;
}

struct arbiter create_arbiter(struct backend *backend, const struct loaded_graph *graph)
{
    const ds_task_graph *source = graph->source;
    struct arbiter arbiter = {.ctx = graph->ctx, .backend = backend, .graph = graph};

    if (source->arbitrated_stream == DS_NO_STREAM) {
        return arbiter;
    }
    arbiter.streams = DS_NEW(graph->ctx, struct arbitrated_stream, source->ranks);
    for (uint32_t rank = 0; rank < source->ranks; rank++) {
        size_t task_count = source->programs[rank] ? source->programs[rank]->tasks.count : 0;

        arbiter.streams[rank] = (struct arbitrated_stream){
            .tasks = DS_NEW(graph->ctx, struct arbitrated_task, task_count),
            .running_task = DS_NONE,
            .early_task = DS_NONE,
            .deferral_end = DS_NEVER,
        };
    }
    arbiter.match_classes = g_hash_table_new(hash_match_class, is_same_match_class);
    return arbiter;
}

void destroy_arbiter(struct arbiter *arbiter)
{
    g_clear_pointer(&arbiter->match_classes, g_hash_table_unref);
}

static void request_arbitration(struct arbiter *arbiter, uint32_t rank)
{
    struct arbitrated_stream *stream = &arbiter->streams[rank];

    if (!stream->is_pending) {
        stream->is_pending = true;
        *DS_PUSH(arbiter->ctx, &arbiter->pending_ranks) = rank;
    }
}

/* ---- Matching ---- */

static struct match_class *get_match_class(struct arbiter *arbiter, struct task_ref ref)
{
    const ds_task *task = get_task(arbiter->graph, ref);
    struct match_class key = {.group = get_membership(arbiter->graph, ref)->group,
                              .signature = get_signature(arbiter->graph, ref),
                              .tag = task->tag};
    struct match_class *class = g_hash_table_lookup(arbiter->match_classes, &key);

    if (!class) {
        class = ds_alloc(arbiter->ctx, 1, sizeof key + key.group->ranks.count * sizeof(uint32_t));
        *class = key;
        g_hash_table_add(arbiter->match_classes, class);
    }
    return class;
}

static struct match *get_next_match(ds_context *ctx, struct match_class *class, uint32_t member)
{
    const ds_counts *ranks = &class->group->ranks;
    uint32_t index = class->ready_counts[member]++;

    if (index == class->matches.count) {
        struct match *match = ds_alloc(ctx, 1, sizeof *match + ranks->count * sizeof(uint32_t));

        match->ranks = ranks;
        *DS_PUSH(ctx, &class->matches) = match;
    }
    return class->matches.items[index];
}

static void match_collective(struct arbiter *arbiter, struct task_ref ref)
{
    struct arbitrated_stream *stream = &arbiter->streams[ref.rank];
    uint32_t own_member = get_membership(arbiter->graph, ref)->member;
    struct match *match = get_next_match(arbiter->ctx, get_match_class(arbiter, ref), own_member);

    stream->tasks[ref.task].match = match;
    match->tasks[own_member] = ref.task;
    if (++match->ready_count < match->ranks->count) {
        push_task(arbiter->ctx, &stream->incomplete, ref.task);
        return;
    }
    for (uint32_t member = 0; member < match->ranks->count; member++) {
        uint32_t rank = match->ranks->items[member];

        push_task(arbiter->ctx, &arbiter->streams[rank].eligible, match->tasks[member]);
        request_arbitration(arbiter, rank);
    }
}

static void admit_ready_tasks(struct arbiter *arbiter, uint32_t rank)
{
    struct arbitrated_stream *stream = &arbiter->streams[rank];

    while (stream->newly_ready.count > 0) {
        struct task_ref ref = {rank, pop_first_task(&stream->newly_ready)};

        if (get_task(arbiter->graph, ref)->kind == DS_TASK_COLLECTIVE) {
            match_collective(arbiter, ref);
        } else {
            push_task(arbiter->ctx, &stream->eligible, ref.task);
        }
    }
}

/* ---- Selection ---- */

/* Returns DS_NONE if there is none. */
static uint32_t find_first_eligible(struct arbitrated_stream *stream)
{
    for (; stream->eligible.count > 0; pop_first_task(&stream->eligible)) {
        const struct arbitrated_task *task = &stream->tasks[stream->eligible.items[0]];

        if (!task->is_finished && !(task->match && task->match->is_committed)) {
            return stream->eligible.items[0];
        }
    }
    return DS_NONE;
}

/* Returns DS_NONE if there is none. */
static uint32_t find_first_incomplete(struct arbitrated_stream *stream)
{
    for (; stream->incomplete.count > 0; pop_first_task(&stream->incomplete)) {
        const struct arbitrated_task *task = &stream->tasks[stream->incomplete.items[0]];

        if (!task->is_finished && task->match->ready_count < task->match->ranks->count) {
            return stream->incomplete.items[0];
        }
    }
    return DS_NONE;
}

/* Returns DS_NONE if there is none. A collective that started early may have finished. */
static uint32_t pop_committed_task(struct arbitrated_stream *stream)
{
    while (stream->committed_head < stream->committed.count) {
        uint32_t task = stream->committed.items[stream->committed_head++];

        if (!stream->tasks[task].is_finished) {
            return task;
        }
    }
    return DS_NONE;
}

static void commit_match(struct arbiter *arbiter, struct match *match)
{
    match->is_committed = true;
    for (uint32_t member = 0; member < match->ranks->count; member++) {
        uint32_t rank = match->ranks->items[member];

        *DS_PUSH(arbiter->ctx, &arbiter->streams[rank].committed) = match->tasks[member];
        request_arbitration(arbiter, rank);
    }
}

/* Whether an incomplete collective still keeps its priority over the rank's eligible tasks. It does
 * while other members finish the collective before it, and for one delta cycle, so that neither
 * skew nor the order of simultaneous events reorders the stream. Schedules another arbitration. */
static bool defer_selection(struct arbiter *arbiter, uint32_t rank)
{
    struct arbitrated_stream *stream = &arbiter->streams[rank];
    struct match *last = stream->last_match;
    ds_time now = ds_now(arbiter->ctx);

    if (last && last->finished_count < last->ranks->count) {
        last->is_awaited = true;
        return true;
    }
    if (!stream->is_deferred && stream->deferral_end != now) {
        ds_reply reply = create_reply(arbiter->backend, PORT_ARBITRATE, rank, 0);

        stream->is_deferred = true;
        ds_reply_at(arbiter->ctx, attach_cause(arbiter->backend, reply), now);
    }
    return stream->is_deferred;
}

/* The task that is to occupy an idle stream, or DS_NONE. */
static uint32_t select_next_task(struct arbiter *arbiter, uint32_t rank)
{
    struct arbitrated_stream *stream = &arbiter->streams[rank];
    uint32_t task = pop_committed_task(stream);

    if (task != DS_NONE) {
        return task;
    }
    task = find_first_eligible(stream);
    if (task == DS_NONE) {
        return DS_NONE;
    }
    if (find_first_incomplete(stream) < task && defer_selection(arbiter, rank)) {
        return DS_NONE;
    }
    if (!stream->tasks[task].match) {
        return pop_first_task(&stream->eligible);
    }
    commit_match(arbiter, stream->tasks[task].match);
    return pop_committed_task(stream);
}

/* Returns the task that the rank must start now, or DS_NONE. */
static uint32_t arbitrate_stream(struct arbiter *arbiter, uint32_t rank)
{
    struct arbitrated_stream *stream = &arbiter->streams[rank];

    assert(stream->newly_ready.count == 0);
    if (stream->running_task != DS_NONE) {
        return DS_NONE;
    }
    uint32_t task = select_next_task(arbiter, rank);

    stream->running_task = task;
    if (task == DS_NONE && stream->early_task == DS_NONE) {
        task = find_first_incomplete(stream);
        stream->early_task = task;
    }
    if (task == DS_NONE || stream->tasks[task].is_started) {
        return DS_NONE;
    }
    stream->tasks[task].is_started = true;
    return task;
}

bool pop_arbitrated_task(struct arbiter *arbiter, struct task_ref *ref)
{
    ds_counts *pending = &arbiter->pending_ranks; /* grows during both loops */

    /* All ready tasks are admitted before the first is selected. */
    for (size_t i = 0; arbiter->pending_head == 0 && i < pending->count; i++) {
        admit_ready_tasks(arbiter, pending->items[i]);
    }
    while (arbiter->pending_head < pending->count) {
        uint32_t rank = pending->items[arbiter->pending_head++];

        *ref = (struct task_ref){rank, arbitrate_stream(arbiter, rank)};
        arbiter->streams[rank].is_pending = false;
        if (ref->task != DS_NONE) {
            return true;
        }
    }
    pending->count = 0;
    arbiter->pending_head = 0;
    return false;
}

void resume_arbitration(struct arbiter *arbiter, uint32_t rank)
{
    arbiter->streams[rank].is_deferred = false;
    arbiter->streams[rank].deferral_end = ds_now(arbiter->ctx);
    request_arbitration(arbiter, rank);
}

void submit_arbitrated_task(struct arbiter *arbiter, struct task_ref ref)
{
    push_task(arbiter->ctx, &arbiter->streams[ref.rank].newly_ready, ref.task);
    request_arbitration(arbiter, ref.rank);
}

void finish_arbitrated_task(struct arbiter *arbiter, struct task_ref ref)
{
    struct arbitrated_stream *stream = &arbiter->streams[ref.rank];
    struct match *match = stream->tasks[ref.task].match;

    stream->tasks[ref.task].is_finished = true;
    if (stream->running_task == ref.task) {
        stream->running_task = DS_NONE;
        stream->last_match = match;
    }
    if (stream->early_task == ref.task) {
        stream->early_task = DS_NONE;
    }
    request_arbitration(arbiter, ref.rank);
    if (!match) {
        return;
    }
    if (++match->finished_count == match->ranks->count && match->is_awaited) {
        for (uint32_t member = 0; member < match->ranks->count; member++) {
            request_arbitration(arbiter, match->ranks->items[member]);
        }
    }
}

struct execution **get_match_open_list(const struct arbiter *arbiter, struct task_ref ref)
{
    return &arbiter->streams[ref.rank].tasks[ref.task].match->open_list;
}
