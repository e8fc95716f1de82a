/* The runtime plugin: executes a workload's task graph on the network and the accelerators. Ranks
 * learn of deliveries and barriers at no cost: no acknowledgement is simulated.
 *
 * This file dispatches events to the modules, and drains the completion lists. A module calls only
 * those listed below it, and reports upward through completions.h.
 *
 *   loader, rank_usage, stall_report
 *   task_scheduler
 *   collective_executor, point_to_point, arbiter
 *   token_engine
 *   execution, send_window, backend, loaded_graph, schedule_compile */
#include "loader.h"
#include "task_scheduler.h"

#include <desim/desim.h>

struct runtime {
    struct task_scheduler scheduler;
    struct backend backend;
    struct loaded_graph graph; /* graph.source is nullptr until a workload loads one */

    /* Parameters. */
    uint32_t in_flight;
    ds_network network;
    ds_algorithm collective;
    DS_ARRAY(ds_accelerator) accelerator;
    ds_observers observers;

    /* Statistics. */
    uint64_t tasks, transfers;
    uint32_t schedules_verified;
    const char *late_rank, *slowest_rank;
};

/* ---- Events ---- */

[[gnu::noinline]] static void drain_completions(struct task_scheduler *scheduler)
{
    struct completions *completions = &scheduler->completions;

    while (has_pending_completions(completions)) {
        if (completions->firings.count > 0 || completions->chunks.count > 0) {
            drain_collective_completions(&scheduler->executor);
        } else {
            finish_task(scheduler, completions->tasks.items[--completions->tasks.count]);
        }
    }
}

/* Only for speed: most events leave no completions, and so skip the call. */
static inline void finish_event(struct runtime *runtime)
{
    if (has_pending_completions(&runtime->scheduler.completions)) {
        drain_completions(&runtime->scheduler);
    }
}

static void runtime_on_delivered(ds_context *, void *state, const ds_event *event)
{
    struct runtime *runtime = state;

    handle_transfer_delivered(&runtime->scheduler.executor.engine, event);
    finish_event(runtime);
}

static void runtime_on_sent(ds_context *, void *state, const ds_event *event)
{
    struct runtime *runtime = state;

    handle_transfer_sent(&runtime->scheduler.executor.engine, event);
    finish_event(runtime);
}

static void runtime_on_reduced(ds_context *, void *state, const ds_event *event)
{
    struct runtime *runtime = state;

    handle_reduction_done(&runtime->scheduler.executor.engine, event);
    finish_event(runtime);
}

static void runtime_on_task_ended(ds_context *, void *state, const ds_event *event)
{
    struct runtime *runtime = state;

    finish_task(&runtime->scheduler, (struct task_ref){event->tag, (uint32_t)event->data});
    finish_event(runtime);
}

static void runtime_on_message_arrived(ds_context *, void *state, const ds_event *event)
{
    struct runtime *runtime = state;

    handle_message_arrived(&runtime->scheduler.p2p, event->tag);
    finish_event(runtime);
}

static void runtime_on_rank_start(ds_context *, void *state, const ds_event *event)
{
    struct runtime *runtime = state;

    handle_rank_start(&runtime->scheduler, event->tag);
    finish_event(runtime);
}

static void runtime_on_arbitrate(ds_context *, void *state, const ds_event *event)
{
    struct runtime *runtime = state;

    handle_arbitration(&runtime->scheduler, event->tag);
    finish_event(runtime);
}

static ds_handler runtime_on_observed;

static const ds_port ports[] = {
    [PORT_DELIVERED] = DS_TIMER("delivered", runtime_on_delivered),
    [PORT_SENT] = DS_TIMER("sent", runtime_on_sent),
    [PORT_REDUCED] = DS_TIMER("added", runtime_on_reduced),
    [PORT_TASK_ENDED] = DS_TIMER("task", runtime_on_task_ended),
    [PORT_MESSAGE_ARRIVED] = DS_TIMER("message", runtime_on_message_arrived),
    [PORT_RANK_START] = DS_TIMER("start", runtime_on_rank_start),
    [PORT_ARBITRATE] = DS_TIMER("arbitrate", runtime_on_arbitrate),
    [PORT_OBSERVED] = DS_TIMER("observed", runtime_on_observed),
    DS_END,
};

static void runtime_on_observed(ds_context *ctx, void *state, const ds_event *event)
{
    struct runtime *runtime = state;
    ds_event original = *event;
    enum port port = resolve_observed_event(&runtime->backend, &original);

    ports[port].handler(ctx, state, &original);
}

/* ---- The runtime interface ---- */

static const ds_network_model *runtime_network(void *state)
{
    const struct runtime *runtime = state;

    return runtime->backend.model;
}

static bool validate_other_runtimes(ds_context *ctx, const struct runtime *runtime)
{
    for (size_t i = 0;; i++) {
        const struct runtime *other = ds_get_sibling_state(ctx, i);

        if (!other) {
            return true;
        }
        bool shares_ranks =
            other != runtime && other->graph.source &&
            other->backend.model->topology.state == runtime->backend.model->topology.state;

        if (shares_ranks && !validate_shared_ranks(&runtime->graph, &other->graph)) {
            return false;
        }
    }
}

static void report_effects(ds_context *ctx, const struct runtime *runtime)
{
    static const char reason[] = "the workload runs no collective among two or more ranks";
    bool has_collectives = runtime->graph.schedules.count > 0;
    ds_context *algorithm = runtime->collective.ctx;

    ds_report_effect(ctx, "in_flight", has_collectives, "%s", reason);
    /* A bundled algorithm reads its parameters only when it plans. A user's may read them
     * elsewhere, and a second runtime may share the algorithm. */
    if (!has_collectives && !ds_get_sibling_state(ctx, 1) &&
        ds_is_bundled_type(ds_printf(ctx, "collective/%s", ds_type_name(algorithm)))) {
        ds_report_effect(algorithm, "*", false, "%s", reason);
    }
}

static bool runtime_load(ds_context *ctx, void *state, const ds_task_graph *source)
{
    struct runtime *runtime = state;
    struct loaded_graph *graph = &runtime->graph;
    struct backend *backend = &runtime->backend;

    if (graph->source) {
        return ds_refuse(source->ctx, nullptr,
                         "the runtime already runs %s; give each workload a runtime of its own",
                         ds_name(graph->source->ctx));
    }
    if (!load_task_graph(graph, source, backend, runtime->collective, runtime->in_flight) ||
        !mark_excluded_ranks(graph, ds_name(runtime->collective.ctx)) ||
        !validate_other_runtimes(ctx, runtime)) {
        return false;
    }
    init_task_scheduler(&runtime->scheduler, backend, graph, runtime->in_flight);
    report_effects(ctx, runtime);
    return true;
}

static const ds_schedule *runtime_schedule(void *state, uint32_t rank, const ds_task *task)
{
    const struct runtime *runtime = state;
    const struct group *group = find_group(&runtime->graph, task->grouping, rank);

    for (size_t i = 0; group && i < group->schedules.count; i++) {
        uint32_t index = group->schedules.items[i].schedule_index;
        const ds_schedule *schedule = runtime->graph.schedules.items[index]->source;
        const ds_collective *collective = &schedule->collective;

        if (collective->op == task->op && ds_collective_bytes(collective) == task->bytes &&
            collective->counts == task->counts &&
            (!ds_op_has_root(task->op) || collective->root == task->peer)) {
            return schedule;
        }
    }
    return nullptr;
}

static const ds_rank_account *runtime_account(void *state, uint32_t rank)
{
    const struct runtime *runtime = state;

    return &runtime->scheduler.ranks[rank].account;
}

/* ---- Hooks ---- */

static bool runtime_setup(ds_context *ctx, void *state)
{
    struct runtime *runtime = state;
    uint32_t observed_kinds = ds_observers_want(&runtime->observers);

    runtime->backend = (struct backend){
        .ctx = ctx,
        .network = runtime->network,
        .model = runtime->network.calls->model(runtime->network.state),
        .accelerators = runtime->accelerator.items,
        .accelerator_count = runtime->accelerator.count,
        .observers = &runtime->observers,
        .is_observed = (observed_kinds & (DS_ACTIVITY_TASK | DS_ACTIVITY_TRANSFER)) != 0,
    };
    for (uint32_t port = 0; port < PORT_COUNT; port++) {
        runtime->backend.port_targets[port] = ds_reply_to(ctx, port, 0, 0).target;
    }
    return true;
}

static bool runtime_start(ds_context *ctx, void *state)
{
    struct runtime *runtime = state;
    const ds_task_graph *source = runtime->graph.source;
    ds_time max_delay = 0;
    double max_slowdown = 1;

    for (uint32_t rank = 0; source && rank < source->ranks; rank++) {
        const ds_node *node = &runtime->backend.model->fabric.nodes[rank];

        if (!source->programs[rank]) {
            continue;
        }
        ds_wake_at(ctx, PORT_RANK_START, node->late, rank, 0);
        if (node->late > max_delay) {
            max_delay = node->late;
            runtime->late_rank =
                ds_printf(ctx, "rank %u starts %s late", rank, ds_show_time(max_delay).text);
        }
        if (node->slowdown > max_slowdown) {
            max_slowdown = node->slowdown;
            runtime->slowest_rank =
                ds_printf(ctx, "rank %u computes %g times as long", rank, max_slowdown);
        }
    }
    return true;
}

static double runtime_progress(const void *state)
{
    const struct runtime *runtime = state;
    double finished_count = (double)runtime->scheduler.finished_task_count +
                            sum_collective_progress(&runtime->scheduler.executor);

    return runtime->graph.task_run_count > 0 ? finished_count / runtime->graph.task_run_count : -1;
}

static void runtime_waiting(ds_context *, void *state)
{
    const struct runtime *runtime = state;

    if (runtime->graph.source) {
        report_stalled_work(&runtime->scheduler);
    }
}

static bool runtime_finish(ds_context *, void *state)
{
    struct runtime *runtime = state;

    runtime->tasks = runtime->scheduler.finished_task_count;
    runtime->transfers = runtime->backend.message_count;
    runtime->schedules_verified = (uint32_t)runtime->graph.schedules.count;
    return true;
}

static void runtime_release(void *state)
{
    struct runtime *runtime = state;

    destroy_task_scheduler(&runtime->scheduler);
}

static const ds_field fields[] = {
    DS_COUNT(struct runtime, in_flight, "0",
             "Maximum transfers of collectives in flight on a link, or between two ranks that no "
             "link joins; 0 is no limit, and 1 is stop-and-wait",
             .max = 1 << 16),
    DS_NEEDS_NETWORK(struct runtime, network),
    DS_NEED(struct runtime, collective, "collective", "collective/ring",
            "The algorithm of every collective"),
    DS_NEED_ALL(struct runtime, accelerator, "accelerator", DS_OPTIONAL,
                "One for all ranks, or one each; with none, reductions take no time"),
    DS_NEEDS_OBSERVERS(struct runtime, observers),
    DS_STAT(struct runtime, tasks, "Tasks run, over all ranks"),
    DS_STAT(struct runtime, transfers, "Messages sent"),
    DS_STAT(struct runtime, schedules_verified, "Distinct schedules, each verified before the run"),
    DS_STAT(struct runtime, late_rank, "The rank with the longest start delay, if any"),
    DS_STAT(struct runtime, slowest_rank, "The rank with the largest slowdown, if any"),
    DS_END,
};

static const ds_runtime_calls runtime_ops = {.network = runtime_network,
                                             .load = runtime_load,
                                             .schedule = runtime_schedule,
                                             .account = runtime_account};
static const ds_offer offers[] = {DS_OFFER("runtime", runtime_ops), DS_END};

DS_PLUGIN(runtime, tasks, struct runtime, .summary = "Executes task graphs and their collectives",
          .fields = fields, .ports = ports, .offers = offers, .setup = runtime_setup,
          .start = runtime_start, .waiting = runtime_waiting, .finish = runtime_finish,
          .release = runtime_release, .progress = runtime_progress);
