/* Instantiates an algorithm with the autotuner's parameter values, and has it plan. */
#include "candidate.h"

#include <desim/desim.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>

/* Returns the default of a parameter, or nullptr if the plugin has none of this name. */
static const char *find_default(const ds_value *parameters, const char *name)
{
    for (size_t i = 0; name && i < ds_length(parameters); i++) {
        if (strcmp(ds_text_at(ds_item(parameters, i), "name"), name) == 0) {
            return ds_text_at(ds_item(parameters, i), "default");
        }
    }
    return nullptr;
}

/* Returns false unless the tunable is a parameter whose default is a number of its kind. */
static bool parse_default(const ds_value *parameters, ds_tunable tunable, uint64_t *value)
{
    const char *text = find_default(parameters, tunable.name);
    auto parse = tunable.kind == DS_TUNE_CHUNK_SIZE ? ds_parse_size : ds_parse_integer;
    ds_error ignored = {};

    return text && parse(text, value, &ignored);
}

/* The traits of an algorithm without get_traits, as desim/algorithm.h states them. */
static ds_algorithm_traits get_default_traits(const ds_value *parameters)
{
    static const ds_tunable tunables[] = {{.name = "chunk", .kind = DS_TUNE_CHUNK_SIZE},
                                          {.name = "chunks", .kind = DS_TUNE_CHUNK_COUNT}};
    ds_algorithm_traits traits = {.runs_parameter = "runs"};
    uint64_t value = 0;

    for (size_t i = 0; i < ds_length(parameters); i++) {
        for (size_t k = 0; k < sizeof tunables / sizeof *tunables; k++) {
            if (strcmp(ds_text_at(ds_item(parameters, i), "name"), tunables[k].name) == 0 &&
                parse_default(parameters, tunables[k], &value)) {
                traits.tunables[0] = tunables[k];
            }
        }
    }
    return traits;
}

static void set_traits(struct candidate *candidate, ds_algorithm_traits traits,
                       const ds_value *parameters)
{
    candidate->traits = traits;
    if (!find_default(parameters, traits.runs_parameter)) {
        candidate->traits.runs_parameter = nullptr;
    }
    for (size_t i = 0; i < DS_MAX_TUNABLES; i++) {
        if (!parse_default(parameters, traits.tunables[i], &candidate->tuned_values[i])) {
            candidate->tuned_values[i] = 0;
        }
    }
}

bool init_candidate(ds_context *ctx, const char *type, const ds_collective *collective,
                    struct candidate *candidate)
{
    ds_error ignored = {};
    DS_AUTO ds_value *description = ds_type_describe(type, &ignored);
    const ds_value *parameters = ds_get(description, "parameters");
    const ds_algorithm *instance = &candidate->instance;

    *candidate = (struct candidate){.type = ds_printf(ctx, "%s", type), .time = DS_NEVER};
    candidate->name = strchr(candidate->type, '/') + 1;
    set_traits(candidate, get_default_traits(parameters), parameters);
    if (!instantiate_candidate(ctx, candidate, collective)) {
        return false;
    }
    const char *runs_parameter = candidate->traits.runs_parameter;

    if (instance->calls->get_traits) {
        set_traits(candidate,
                   instance->calls->get_traits(instance->ctx, instance->state, collective),
                   parameters);
    }
    if (g_strcmp0(runs_parameter, candidate->traits.runs_parameter) != 0) {
        return instantiate_candidate(ctx, candidate, collective);
    }
    return true;
}

ds_value *create_candidate_spec(const struct candidate *candidate, const ds_collective *collective)
{
    ds_value *spec = ds_new_map();

    ds_put_text(spec, "type", candidate->type);
    for (size_t i = 0; i < DS_MAX_TUNABLES; i++) {
        const ds_tunable *tunable = &candidate->traits.tunables[i];
        const char *unit = tunable->kind == DS_TUNE_CHUNK_SIZE ? "B" : "";
        uint64_t value = candidate->tuned_values[i];

        if (value > 0) {
            ds_put(spec, tunable->name, ds_new_text("%" PRIu64 "%s", value, unit));
        }
    }
    if (candidate->traits.runs_parameter && collective->runs > 0) {
        ds_put(spec, candidate->traits.runs_parameter, ds_new_integer((int64_t)collective->runs));
    }
    return spec;
}

bool instantiate_candidate(ds_context *ctx, struct candidate *candidate,
                           const ds_collective *collective)
{
    DS_AUTO ds_value *spec = create_candidate_spec(candidate, collective);
    ds_error ignored = {};

    if (ds_error_of(ctx)->status != DS_OK) {
        return false;
    }
    return ds_try_instantiate_algorithm(ctx, spec, &candidate->instance, &ignored);
}

bool plan_candidate(ds_context *ctx, struct candidate *candidate, const ds_collective *collective)
{
    ds_schedule *schedule = ds_schedule_new(ctx, collective);
    ds_error ignored = {};
    bool is_safe = candidate->plan_timeout == 0 ||
                   check_plan_returns(ctx, candidate->instance, schedule, candidate->plan_timeout);

    /* If the plan returns true but records an error, the trial reports that error. */
    if (!is_safe || !ds_try_plan(candidate->instance, schedule, &ignored)) {
        ds_schedule_free(schedule);
        return false;
    }
    candidate->schedule = schedule;
    candidate->time = DS_NEVER;
    return true;
}
