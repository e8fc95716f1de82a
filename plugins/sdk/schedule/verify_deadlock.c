/* Proves that a schedule is deadlock-free: its wait-for graph has no cycle. Queues are ordered by
 * phase, block and round, and no step depends on a later phase or on another round, so any cycle
 * lies within one round of one block. */
#include "plugins/sdk/internal/cycle_search.h"
#include "verify.h"

#include <glib.h>

constexpr size_t MAX_REPORTED_STEPS = 6;

/* An edge leads from a step to one that it waits for. */
static edge_array list_wait_edges(const ds_schedule *schedule)
{
    ds_context *ctx = schedule->ctx;
    ds_queues queues = ds_schedule_queues(schedule);
    edge_array edges = {};

    for (ds_val value = 0; value < schedule->steps.count; value++) {
        const ds_step *step = &schedule->steps.items[value];

        for (unsigned i = 0; i < count_operands(step); i++) {
            *DS_PUSH(ctx, &edges) =
                (struct directed_edge){ds_carrier(schedule, value), get_operand(step, i)};
        }
        if (step->kind == DS_STEP_ATTACHED) {
            *DS_PUSH(ctx, &edges) = (struct directed_edge){value, step->b};
        }
    }
    for (size_t i = 0; i < schedule->orders.count; i++) {
        ds_order dependency = schedule->orders.items[i];

        *DS_PUSH(ctx, &edges) =
            (struct directed_edge){ds_carrier(schedule, dependency.later), dependency.earlier};
    }
    for (size_t i = 1; i < queues.count; i++) {
        if (queues.items[i].queue == queues.items[i - 1].queue) {
            *DS_PUSH(ctx, &edges) =
                (struct directed_edge){queues.items[i].transfer, queues.items[i - 1].transfer};
        }
    }
    ds_free(ctx, queues.items);
    return edges;
}

static bool verify_phases(const ds_schedule *schedule, const edge_array *edges, ds_error *error)
{
    for (size_t i = 0; i < edges->count; i++) {
        struct directed_edge edge = edges->items[i];
        const ds_step *awaited = &schedule->steps.items[edge.to];

        /* An input is available from the start, whatever its phase. */
        if (awaited->phase > schedule->steps.items[edge.from].phase &&
            awaited->kind != DS_STEP_INPUT) {
            return ds_error_set(error, DS_FAILED, "%s waits for %s, which is in a later phase",
                                format_step(schedule, edge.from), format_step(schedule, edge.to));
        }
    }
    return true;
}

static bool verify_acyclic(const ds_schedule *schedule, const edge_array *edges, ds_error *error)
{
    ds_counts cycle = find_cycle_in_edges(schedule->ctx, edges, schedule->steps.count);

    if (cycle.count > 0) {
        g_autoptr(GString) steps = g_string_new(nullptr);

        for (size_t i = 0; i < MIN(cycle.count, MAX_REPORTED_STEPS); i++) {
            g_string_append_printf(steps, "\n  %s waits for",
                                   format_step(schedule, cycle.items[i]));
        }
        ds_error_set(error, DS_FAILED, "%zu steps form a dependency cycle:%s\n  %sthe first",
                     cycle.count, steps->str, cycle.count > MAX_REPORTED_STEPS ? "... " : "");
    }
    ds_free(schedule->ctx, cycle.items);
    return cycle.count == 0;
}

/* Only for speed: most schedules need no search. If the key (phase, queue position) never decreases
 * from an operand to its reader, then sorting by phase, block, position and step index is a
 * topological order. A step without a position inherits its operands' maximum. */
static bool has_monotonic_queue_positions(const ds_schedule *schedule)
{
    uint64_t *keys = ds_resize(schedule->ctx, nullptr, schedule->steps.count, sizeof *keys);
    bool is_monotonic = schedule->orders.count == 0;

    for (ds_val value = 0; is_monotonic && value < schedule->steps.count; value++) {
        const ds_step *step = &schedule->steps.items[value];

        if (step->kind == DS_STEP_INPUT) {
            keys[value] = 0;
            continue;
        }
        uint64_t phase_key = (uint64_t)step->phase << 32;
        uint64_t operand_key = ds_max(keys[step->a], count_operands(step) > 1 ? keys[step->b] : 0);

        keys[value] =
            step->place == DS_NONE ? ds_max(operand_key, phase_key) : phase_key | step->place;
        is_monotonic = step->kind != DS_STEP_ATTACHED && operand_key <= keys[value] &&
                       operand_key >> 32 <= step->phase;
    }
    ds_free(schedule->ctx, keys);
    return is_monotonic;
}

bool verify_dependencies(const ds_schedule *schedule, ds_error *error)
{
    if (has_monotonic_queue_positions(schedule)) {
        return true;
    }
    edge_array edges = list_wait_edges(schedule);
    bool is_valid =
        verify_phases(schedule, &edges, error) && verify_acyclic(schedule, &edges, error);

    ds_free(schedule->ctx, edges.items);
    return is_valid;
}
