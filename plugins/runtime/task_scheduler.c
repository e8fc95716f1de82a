/* Schedules the tasks of each rank. An in-order program needs only a cursor for each stream: a task
 * has ended if its stream's cursor is past it. A dataflow program counts each task's predecessors
 * that have not ended. */
#include "task_scheduler.h"

static bool is_dataflow(const struct rank_state *state)
{
    return state->program->source->dataflow;
}

void init_task_scheduler(struct task_scheduler *scheduler, struct backend *backend,
                         const struct loaded_graph *graph, uint32_t in_flight_limit)
{
    init_collective_executor(&scheduler->executor, backend, &scheduler->completions, graph,
                             in_flight_limit);
    scheduler->p2p = create_point_to_point(backend, &scheduler->completions, graph);
    scheduler->arbiter = create_arbiter(backend, graph);
    scheduler->backend = backend;
    scheduler->graph = graph;
    scheduler->ranks = DS_NEW(graph->ctx, struct rank_state, graph->source->ranks);
    for (uint32_t rank = 0; rank < graph->source->ranks; rank++) {
        struct rank_state *state = &scheduler->ranks[rank];
        const struct program *program = graph->programs[rank];

        if (!program) {
            continue;
        }
        size_t task_count = program->source->tasks.count;

        state->program = program;
        state->remaining_iterations = task_count > 0 ? MAX(program->source->iterations, 1) : 1;
        state->account.is_excluded = graph->is_excluded[rank];
        state->cursors = DS_NEW(graph->ctx, uint32_t, program->stream_count);
        if (is_dataflow(state)) {
            state->slots = DS_NEW(graph->ctx, struct task_slot, task_count);
            state->ready_tasks = DS_NEW(graph->ctx, ds_counts, program->stream_count);
        } else {
            state->slots = DS_NEW(graph->ctx, struct task_slot, program->stream_count);
        }
    }
}

void destroy_task_scheduler(struct task_scheduler *scheduler)
{
    destroy_arbiter(&scheduler->arbiter);
    destroy_point_to_point(&scheduler->p2p);
    destroy_collective_executor(&scheduler->executor);
}

static struct task_slot *get_slot(const struct rank_state *state, uint32_t task)
{
    const ds_program *source = state->program->source;

    return &state->slots[source->dataflow ? task : source->tasks.items[task].stream];
}

bool is_task_running(const struct task_scheduler *scheduler, struct task_ref ref)
{
    const struct rank_state *state = &scheduler->ranks[ref.rank];
    uint32_t stream = get_task(scheduler->graph, ref)->stream;

    return get_slot(state, ref.task)->remaining_repeats > 0 &&
           (is_dataflow(state) || state->cursors[stream] == ref.task);
}

/* Accounts the time since the last call, and adds `change` to the count of running tasks. */
static void update_account(struct rank_state *state, const ds_task *task, ds_time now, int change)
{
    if (state->compute_count > 0) {
        state->account.compute += now - state->accounted_until;
    } else if (state->communication_count > 0) {
        state->account.exposed += now - state->accounted_until;
    }
    state->accounted_until = now;
    if (is_compute_task(task)) {
        state->compute_count += change;
    } else if (task->kind != DS_TASK_RECEIVE) {
        state->communication_count += change;
    }
    assert(state->compute_count >= 0 && state->communication_count >= 0);
}

/* ---- Starting tasks ---- */

static void start_compute(struct task_scheduler *scheduler, struct task_ref ref, ds_time now)
{
    struct backend *backend = scheduler->backend;
    const ds_task *task = get_task(scheduler->graph, ref);
    double slowdown = backend->model->fabric.nodes[ref.rank].slowdown;

    if (scheduler->graph->is_excluded[ref.rank]) {
        *DS_PUSH(backend->ctx, &scheduler->completions.tasks) = ref;
        return;
    }
    ds_reply reply =
        attach_cause(backend, create_reply(backend, PORT_TASK_ENDED, ref.rank, ref.task));

    if (task->kind == DS_TASK_DELAY) {
        ds_time duration =
            slowdown == 1 ? task->duration : ds_time_ceil((double)task->duration * slowdown);

        ds_reply_at(backend->ctx, reply, now + ds_min(duration, DS_TIME_MAX + 1));
    } else {
        const ds_accelerator *accelerator = get_accelerator(backend, ref.rank);

        accelerator->calls->compute(accelerator->ctx, accelerator->state, ref.rank, task->work,
                                    slowdown, reply);
    }
}

/* Starts one of the task's `repeat` runs. */
static void start_task_run(struct task_scheduler *scheduler, struct task_ref ref,
                           struct task_slot *slot)
{
    const ds_task *task = get_task(scheduler->graph, ref);

    slot->start = ds_now(scheduler->backend->ctx);
    slot->cause_id = scheduler->backend->cause_id;
    update_account(&scheduler->ranks[ref.rank], task, slot->start, +1);
    if (is_compute_task(task)) {
        start_compute(scheduler, ref, slot->start);
    } else if (task->kind == DS_TASK_SEND) {
        start_send(&scheduler->p2p, ref);
    } else if (task->kind == DS_TASK_RECEIVE) {
        start_receive(&scheduler->p2p, ref);
    } else if (is_arbitrated(scheduler->graph, task)) {
        start_collective(&scheduler->executor, ref, get_match_open_list(&scheduler->arbiter, ref));
    } else {
        start_collective(&scheduler->executor, ref, nullptr);
    }
}

static void start_task(struct task_scheduler *scheduler, struct task_ref ref)
{
    struct task_slot *slot = get_slot(&scheduler->ranks[ref.rank], ref.task);

    assert(slot->remaining_repeats == 0 && slot->blocker_count == 0);
    slot->remaining_repeats = MAX(get_task(scheduler->graph, ref)->repeat, 1);
    start_task_run(scheduler, ref, slot);
}

/* For an in-order program. */
static bool has_unfinished_predecessor(const struct rank_state *state, uint32_t task)
{
    const ds_task *tasks = state->program->source->tasks.items;
    struct id_span predecessors = get_values(&state->program->predecessors, task);

    for (uint32_t i = 0; i < predecessors.count; i++) {
        uint32_t predecessor = predecessors.items[i];

        if (state->cursors[tasks[predecessor].stream] <= predecessor) {
            return true;
        }
    }
    return false;
}

/* For a task of a dataflow program whose predecessors have all ended. */
static void mark_task_ready(struct task_scheduler *scheduler, struct task_ref ref)
{
    const ds_task *task = get_task(scheduler->graph, ref);

    if (task->stream == DS_NO_STREAM) {
        start_task(scheduler, ref);
    } else if (is_arbitrated(scheduler->graph, task)) {
        submit_arbitrated_task(&scheduler->arbiter, ref);
    } else {
        push_task(scheduler->graph->ctx, &scheduler->ranks[ref.rank].ready_tasks[task->stream],
                  ref.task);
    }
}

static void start_idle_streams(struct task_scheduler *scheduler, uint32_t rank)
{
    struct rank_state *state = &scheduler->ranks[rank];

    for (uint32_t stream = 0; stream < state->program->stream_count; stream++) {
        uint32_t *cursor = &state->cursors[stream];

        if (is_dataflow(state)) {
            if (*cursor == DS_NONE && state->ready_tasks[stream].count > 0) {
                *cursor = pop_first_task(&state->ready_tasks[stream]);
                start_task(scheduler, (struct task_ref){rank, *cursor});
            }
        } else if (*cursor != DS_NONE && state->slots[stream].remaining_repeats == 0 &&
                   !has_unfinished_predecessor(state, *cursor)) {
            start_task(scheduler, (struct task_ref){rank, *cursor});
        }
    }
}

static void start_arbitrated_tasks(struct task_scheduler *scheduler)
{
    struct task_ref ref;

    while (pop_arbitrated_task(&scheduler->arbiter, &ref)) {
        start_task(scheduler, ref);
    }
}

static void start_iteration(struct task_scheduler *scheduler, uint32_t rank)
{
    struct rank_state *state = &scheduler->ranks[rank];
    const struct program *program = state->program;

    state->remaining_iterations--;
    state->remaining_tasks = (uint32_t)program->source->tasks.count;
    for (uint32_t stream = 0; stream < program->stream_count; stream++) {
        state->cursors[stream] = is_dataflow(state) ? DS_NONE : program->first_tasks[stream];
    }
    for (uint32_t task = 0; is_dataflow(state) && task < program->source->tasks.count; task++) {
        state->slots[task].blocker_count = get_values(&program->predecessors, task).count;
        if (state->slots[task].blocker_count == 0) {
            mark_task_ready(scheduler, (struct task_ref){rank, task});
        }
    }
    start_idle_streams(scheduler, rank);
}

void handle_rank_start(struct task_scheduler *scheduler, uint32_t rank)
{
    struct rank_state *state = &scheduler->ranks[rank];
    ds_time now = ds_now(scheduler->backend->ctx);

    scheduler->backend->cause_id = 0;
    state->account.start = now;
    state->account.end = now;
    state->accounted_until = now;
    start_iteration(scheduler, rank);
    start_arbitrated_tasks(scheduler);
}

void handle_arbitration(struct task_scheduler *scheduler, uint32_t rank)
{
    resume_arbitration(&scheduler->arbiter, rank);
    start_arbitrated_tasks(scheduler);
}

/* ---- Finishing tasks ---- */

static const char *get_activity_name(const ds_task *task)
{
    if (task->name) {
        return task->name;
    }
    if (task->kind == DS_TASK_COLLECTIVE) {
        return ds_op_name(task->op);
    }
    if (is_compute_task(task)) {
        return "compute";
    }
    return task->kind == DS_TASK_SEND ? "send" : "receive";
}

static void publish_task(struct backend *backend, uint32_t rank, const ds_task *task,
                         const struct task_slot *slot)
{
    ds_activity activity = {
        .kind = DS_ACTIVITY_TASK,
        .start = slot->start,
        .end = ds_now(backend->ctx),
        .where = rank,
        .peer = task->stream,
        .bytes = task->bytes,
        .name = get_activity_name(task),
        .id = ++backend->last_activity_id,
        .cause = slot->cause_id,
        .task_kind = task->kind,
    };

    ds_publish(backend->observers, &activity);
    /* After a communication task the cause remains its last transfer, from whichever rank. */
    if (is_compute_task(task)) {
        backend->cause_id = activity.id;
    }
}

static void release_successors(struct task_scheduler *scheduler, struct task_ref ref)
{
    struct rank_state *state = &scheduler->ranks[ref.rank];
    const ds_task *task = get_task(scheduler->graph, ref);

    if (!is_dataflow(state)) {
        state->cursors[task->stream] = state->program->next_tasks[ref.task];
        return;
    }
    if (is_arbitrated(scheduler->graph, task)) {
        finish_arbitrated_task(&scheduler->arbiter, ref);
    } else if (task->stream != DS_NO_STREAM) {
        state->cursors[task->stream] = DS_NONE;
    }
    struct id_span successors = get_values(&state->program->successors, ref.task);

    for (uint32_t i = 0; i < successors.count; i++) {
        if (--state->slots[successors.items[i]].blocker_count == 0) {
            mark_task_ready(scheduler, (struct task_ref){ref.rank, successors.items[i]});
        }
    }
}

void finish_task(struct task_scheduler *scheduler, struct task_ref ref)
{
    struct rank_state *state = &scheduler->ranks[ref.rank];
    const ds_task *task = get_task(scheduler->graph, ref);
    struct task_slot *slot = get_slot(state, ref.task);
    ds_time now = ds_now(scheduler->backend->ctx);

    assert(is_task_running(scheduler, ref));
    scheduler->finished_task_count++;
    update_account(state, task, now, -1);
    state->account.category[task->category] += now - slot->start;
    state->account.end = now;
    if (scheduler->backend->is_observed) {
        publish_task(scheduler->backend, ref.rank, task, slot);
    }
    if (--slot->remaining_repeats > 0) {
        start_task_run(scheduler, ref, slot);
        return;
    }
    release_successors(scheduler, ref);
    if (--state->remaining_tasks > 0) {
        start_idle_streams(scheduler, ref.rank);
    } else if (state->remaining_iterations > 0) {
        start_iteration(scheduler, ref.rank);
    }
    if (scheduler->arbiter.pending_ranks.count > 0) {
        start_arbitrated_tasks(scheduler);
    }
}
