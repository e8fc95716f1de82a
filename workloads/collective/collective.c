/* One collective operation, or several concurrent ones, timed from 0 until the last rank ends.
 *
 * As in nccl-tests, algorithm bandwidth = size / time. Bus bandwidth multiplies that by the
 * fraction of the vector that each rank must send, so that it is comparable with a link's
 * bandwidth. */
#include "operations.h"

#include <desim/bound.h>
#include <math.h>

/* Each bound searches the entire fabric, and the bound of any one group holds for all together. */
constexpr size_t MAX_BOUNDED_GROUPS = 16;

struct workload {
    /* Parameters. */
    struct operation first;
    DS_ARRAY(struct operation) also;
    bool bound;
    ds_runtime runtime;

    /* Statistics. */
    uint32_t ranks;
    ds_time time_ps, bound_ps;
    double algorithm_bandwidth_Bps, bus_bandwidth_Bps, above_bound_fraction;
    const char *bus_bandwidth_formula, *bound_cause, *remark;
    bool verified;
};

/* Raises the workload's bound to that of the group `ranks`, without the members that its schedule
 * excludes. The first group also sets the statistics `ranks` and `remark`. */
static void add_group_bound(ds_context *ctx, struct workload *workload,
                            const struct operation *operation, const uint32_t *ranks)
{
    ds_runtime runtime = workload->runtime;
    const ds_schedule *schedule = nullptr;
    ds_counts included_ranks = {};
    ds_bound bound = {.time = workload->bound ? 0 : DS_NEVER};

    if (operation->op != OP_SEND) {
        schedule = runtime.calls->schedule(runtime.state, ranks[0], &operation->first_task);
    }
    for (uint32_t member = 0; member < operation->member_count; member++) {
        if (!schedule || !ds_is_excluded(schedule, member)) {
            *DS_PUSH(ctx, &included_ranks) = ranks[member];
        }
    }
    ds_collective collective = {
        .op = operation->collective_op,
        .members = (uint32_t)included_ranks.count,
        .ranks = included_ranks.items,
        .root = operation->root_member,
        .elements = operation->size / operation->element,
        .element_bytes = (uint32_t)operation->element,
        .counts = operation->counts,
        .network = runtime.calls->network(runtime.state),
    };

    if (workload->bound && collective.members > 1) {
        bound = ds_bound_of(ctx, &collective);
    }
    if (workload->ranks == 0) {
        workload->ranks = collective.members;
        workload->remark = schedule ? schedule->remark : nullptr;
    }
    if (!workload->bound_cause || bound.time > workload->bound_ps) {
        workload->bound_ps = bound.time;
        workload->bound_cause = bound.cause;
    }
    ds_free(ctx, included_ranks.items);
}

static bool collective_setup(ds_context *ctx, void *state)
{
    struct workload *workload = state;
    ds_runtime runtime = workload->runtime;
    const ds_fabric *fabric = &runtime.calls->network(runtime.state)->fabric;
    size_t operation_count = 1 + workload->also.count;
    struct operation *operations = DS_NEW(ctx, struct operation, operation_count);

    if (!prepare_operation(ctx, &workload->first, fabric, DS_NONE)) {
        return false;
    }
    operations[0] = workload->first;
    for (uint32_t i = 0; i < workload->also.count; i++) {
        operations[i + 1] = workload->also.items[i];
        if (!prepare_operation(ctx, &operations[i + 1], fabric, i)) {
            return false;
        }
    }
    const ds_task_graph *graph = build_task_graph(ctx, fabric->ranks, operations, operation_count);

    if (!graph || !runtime.calls->load(runtime.ctx, runtime.state, graph)) {
        return false;
    }
    for (size_t i = 0; i < operation_count; i++) {
        const struct operation *operation = &operations[i];
        size_t end = ds_min(operation->ranks.count, MAX_BOUNDED_GROUPS * operation->member_count);

        for (size_t start = 0; start < end; start += operation->member_count) {
            add_group_bound(ctx, workload, operation, &operation->ranks.items[start]);
        }
    }
    return ds_error_of(ctx)->status == DS_OK;
}

static void compute_bandwidths(struct workload *workload)
{
    double remote_fraction = (workload->ranks - 1.0) / workload->ranks;
    double bus_factor = workload->ranks > 1 ? 1 : 0;

    workload->bus_bandwidth_formula = "size / time";
    if (workload->first.collective_op == DS_ALLREDUCE) {
        bus_factor = 2 * remote_fraction;
        workload->bus_bandwidth_formula = "size / time x 2 (ranks - 1) / ranks";
    } else if (ds_op_has_shards(workload->first.collective_op)) {
        bus_factor = remote_fraction;
        workload->bus_bandwidth_formula = "size / time x (ranks - 1) / ranks";
    }
    workload->algorithm_bandwidth_Bps =
        workload->time_ps ? (double)workload->first.size * DS_SECOND / (double)workload->time_ps
                          : 0;
    workload->bus_bandwidth_Bps = workload->algorithm_bandwidth_Bps * bus_factor;
}

static bool collective_finish(ds_context *, void *state)
{
    struct workload *workload = state;
    ds_runtime runtime = workload->runtime;
    uint32_t rank_count = runtime.calls->network(runtime.state)->fabric.ranks;

    workload->time_ps = ds_account_of(runtime, ds_last_rank(runtime, rank_count))->end;
    workload->verified = true; /* the runtime loads only schedules that pass verification */
    workload->above_bound_fraction = NAN;
    workload->algorithm_bandwidth_Bps = NAN;
    workload->bus_bandwidth_Bps = NAN;
    if (workload->bound && workload->bound_ps > 0) {
        workload->above_bound_fraction = (double)workload->time_ps / (double)workload->bound_ps - 1;
    }
    if (workload->also.count == 0) {
        compute_bandwidths(workload);
    }
    return true;
}

static const ds_field fields[] = {
    DS_FIELDS(struct workload, first, operation_fields),
    DS_RECORDS(struct workload, also, operation_fields, DS_OPTIONAL,
               "Further operations that run concurrently, each with the keys above"),
    DS_BOOL(struct workload, bound, "true", "Compute the lower bound"),
    DS_NEEDS_RUNTIME(struct workload, runtime),
    DS_STAT(struct workload, ranks,
            "Ranks in each group of the first operation, excluded ones aside"),
    DS_STAT(struct workload, time_ps, "When the last rank ends"),
    DS_STAT(struct workload, algorithm_bandwidth_Bps, "size / time; omitted with `also`"),
    DS_STAT(struct workload, bus_bandwidth_Bps, "The bytes that one rank must send / time"),
    DS_STAT(struct workload, bus_bandwidth_formula, "The formula of the bus bandwidth"),
    DS_STAT(struct workload, bound_ps,
            "A lower bound on the time of any algorithm for these ranks, headers included"),
    DS_STAT(struct workload, bound_cause, "The bottleneck that sets the bound"),
    DS_STAT(struct workload, above_bound_fraction, "The optimality gap: time / bound - 1"),
    DS_STAT(struct workload, verified, "Every rank ends with each contribution exactly once"),
    DS_STAT(struct workload, remark, "The algorithm's description of its schedule"),
    DS_END,
};

DS_PLUGIN(workload, collective, struct workload, .fields = fields, .setup = collective_setup,
          .finish = collective_finish, .summary = "A collective operation, or several at once");
