/* Calls into collective algorithms: planning with verification, and queries that may fail without
 * ending the run. */
#include <desim/desim.h>
#include <desim/stages.h>
#include <glib.h>
#include <string.h>

/* Above this group size, a rejection lists no alternatives: their dry runs would be too slow. */
constexpr uint32_t MAX_DRY_RUN_GROUP_SIZE = 1024;

/* ---- Queries ---- */

struct instantiate_call {
    ds_context *ctx;
    const ds_value *spec;
    ds_algorithm *algorithm;
};

static bool call_instantiate(void *argument)
{
    const struct instantiate_call *call = argument;

    return ds_instantiate(call->ctx, "collective", call->spec, "collective", call->algorithm);
}

bool ds_try_instantiate_algorithm(ds_context *ctx, const ds_value *spec, ds_algorithm *algorithm,
                                  ds_error *error)
{
    return ds_try(ctx, call_instantiate, &(struct instantiate_call){ctx, spec, algorithm}, error);
}

struct plan_call {
    ds_algorithm algorithm;
    ds_schedule *schedule;
    bool result;
};

static bool call_plan(void *argument)
{
    struct plan_call *call = argument;
    ds_algorithm algorithm = call->algorithm;

    call->result = algorithm.calls->plan(algorithm.ctx, algorithm.state, call->schedule);
    return call->result;
}

bool ds_try_plan(ds_algorithm algorithm, ds_schedule *schedule, ds_error *error)
{
    struct plan_call call = {.algorithm = algorithm, .schedule = schedule};

    ds_try(schedule->ctx, call_plan, &call, error);
    return call.result;
}

bool ds_algorithm_supports(ds_context *ctx, ds_algorithm algorithm, const ds_collective *collective,
                           ds_error *error)
{
    if (algorithm.calls->supports) {
        return algorithm.calls->supports(algorithm.ctx, algorithm.state, collective, error);
    }
    ds_schedule *schedule = ds_schedule_new(ctx, collective);

    schedule->is_probe = true;
    bool is_supported = ds_try_plan(algorithm, schedule, error);

    ds_schedule_free(schedule);
    return is_supported;
}

/* ---- Planning ---- */

void ds_schedule_swap(ds_schedule *a, ds_schedule *b)
{
    ds_schedule saved = *a;

    *a = *b;
    *b = saved;
}

/* Appends to the run's error the bundled algorithms that support `collective`. Users' plugins are
 * left out, because they run only in a graph that selects them. */
static void append_alternatives(ds_context *ctx, const char *rejecting_name,
                                const ds_collective *collective)
{
    DS_AUTO ds_value *types = ds_types("collective");
    ds_error *run_error = ds_error_of(ctx);
    const char *separator = "\n  algorithms that fit: ";

    for (size_t i = 0; i < ds_length(types); i++) {
        const char *type = ds_as_text(ds_item(types, i));
        const char *name = strchr(type, '/') + 1;
        ds_algorithm algorithm = {};
        ds_error ignored = {};

        if (strcmp(name, rejecting_name) != 0 && ds_is_bundled_type(type) &&
            ds_try_instantiate_algorithm(ctx, ds_item(types, i), &algorithm, &ignored) &&
            ds_algorithm_supports(ctx, algorithm, collective, &ignored)) {
            g_strlcat(run_error->message, separator, sizeof run_error->message);
            g_strlcat(run_error->message, name, sizeof run_error->message);
            separator = ", ";
        }
    }
}

/* Whether planning stopped at a stage for which the stage planner returned no schedule. */
static bool has_rejected_stage(const ds_schedule *schedule)
{
    const ds_stages *stages = schedule->stages;

    return stages && stages->list.count > 0 && !stages->list.items[stages->list.count - 1].part;
}

static void report_rejection(ds_context *ctx, ds_algorithm algorithm, const ds_schedule *schedule)
{
    const ds_collective *collective = &schedule->collective;

    /* This has no effect if the algorithm has recorded a cause. */
    ds_refuse(algorithm.ctx, nullptr, "cannot do this %s, and does not say why",
              ds_op_name(collective->op));
    /* The error of a rejected stage already lists the alternatives for that stage. */
    if (ds_error_of(ctx)->status == DS_BAD_INPUT && !ds_is_silent(ctx) && collective->network &&
        collective->members <= MAX_DRY_RUN_GROUP_SIZE && !has_rejected_stage(schedule)) {
        append_alternatives(ctx, ds_type_name(algorithm.ctx), collective);
    }
}

static bool has_queue_in_rotating_block(const ds_schedule *schedule)
{
    for (size_t i = 0; i < schedule->blocks.count; i++) {
        const ds_block *block = &schedule->blocks.items[i];

        for (ds_val value = block->first; block->rotates && value < block->end; value++) {
            if (schedule->steps.items[value].place != DS_NONE) {
                return true;
            }
        }
    }
    return false;
}

ds_schedule *ds_schedule_plan(ds_context *ctx, ds_algorithm algorithm,
                              const ds_collective *collective)
{
    ds_error *error = ds_error_of(ctx);
    ds_schedule *schedule = ds_schedule_new(algorithm.ctx, collective);

    if (!algorithm.calls->plan(algorithm.ctx, algorithm.state, schedule) ||
        error->status != DS_OK) {
        report_rejection(ctx, algorithm, schedule);
        ds_schedule_free(schedule);
        return nullptr;
    }
    /* The copies of a rotating block share their queues, so such a block must be unrolled. */
    if (!schedule->misuse && has_queue_in_rotating_block(schedule)) {
        ds_schedule *unrolled = ds_schedule_unrotate(schedule);

        ds_schedule_free(schedule);
        schedule = unrolled;
    }
    if (!ds_schedule_verify(schedule, error)) {
        ds_error_prefix(
            error, "%s: the %s schedule of %s on %u ranks is wrong: ", ds_name(algorithm.ctx),
            ds_op_name(collective->op), ds_type_name(algorithm.ctx), collective->members);
        ds_schedule_free(schedule);
        return nullptr;
    }
    return schedule;
}
