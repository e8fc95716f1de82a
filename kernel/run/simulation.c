/* The public entry points that set a graph up, check it and run it. */
#include "kernel/graph/components.h"
#include "kernel/graph/graph.h"
#include "kernel/graph/input_files.h"
#include "kernel/value/value_internal.h"
#include "run.h"

const char *ds_version(void)
{
    return PACKAGE_VERSION;
}

/* ---- Set-up ---- */

static bool set_up_and_check_effects(ds_simulation *simulation, void *keeps_stored_settings)
{
    return set_up_components(simulation) &&
           check_effects(simulation, *(bool *)keeps_stored_settings);
}

/* If check_effects() drops components, this starts again without them. */
static ds_simulation *set_up_simulation(const ds_value *graph, const ds_options *options,
                                        bool keeps_stored_settings, ds_error *error)
{
    ds_simulation *simulation = create_simulation(graph, options, false);
    DS_AUTO ds_value *reduced_graph = nullptr;

    while (!call_protected(simulation, set_up_and_check_effects, &keeps_stored_settings)) {
        if (!propagate_error(simulation, error)) {
            ds_simulation_free(simulation);
            return nullptr;
        }
        assert(ds_length(simulation->dropped_components) > 0);
        if (!reduced_graph) {
            reduced_graph = ds_value_copy(graph);
        }
        for (size_t i = 0; i < ds_length(simulation->dropped_components); i++) {
            remove_graph_component(reduced_graph,
                                   ds_as_text(ds_item(simulation->dropped_components, i)));
        }
        ds_simulation_free(simulation);
        simulation = create_simulation(reduced_graph, options, true);
    }
    simulation->are_notes_muted = false;
    return simulation;
}

ds_simulation *ds_simulation_new(const ds_value *graph, const ds_options *options, ds_error *error)
{
    return set_up_simulation(graph, options, true, error);
}

/* ---- Running ---- */

/* Calls the start or the finish hooks, of providers before those of their users. */
static bool call_hooks_in_setup_order(ds_simulation *simulation, bool is_start)
{
    for (size_t i = 0; i < simulation->setup_order.count; i++) {
        const struct component *component = simulation->setup_order.items[i];
        auto hook = is_start ? component->type->plugin.start : component->type->plugin.finish;

        for (uint32_t index = 0; hook && index < component->count; index++) {
            ds_context *ctx = get_instance(component, index);

            if (!check_hook_result(ctx, hook(ctx, get_state(ctx)))) {
                return false;
            }
        }
    }
    return true;
}

/* Calls the stop or the waiting hooks, of users before those of their providers. */
static bool call_hooks_in_reverse_order(ds_simulation *simulation, bool is_stop)
{
    for (size_t i = simulation->setup_order.count; i-- > 0 && simulation->error.status == DS_OK;) {
        const struct component *component = simulation->setup_order.items[i];
        auto hook = is_stop ? component->type->plugin.stop : component->type->plugin.waiting;

        for (uint32_t index = 0; hook && index < component->count; index++) {
            hook(get_instance(component, index), get_state(get_instance(component, index)));
        }
    }
    return simulation->error.status == DS_OK;
}

static bool advance_simulation(ds_simulation *simulation, void *end_time)
{
    if (!simulation->has_started) {
        simulation->has_started = true;
        simulation->input_digests = ds_adopt(&simulation->root, compute_input_digests(simulation));
        if (!call_hooks_in_setup_order(simulation, true)) {
            return false;
        }
    }
    if (!simulation->has_finished) {
        deliver_events(simulation, ds_min(*(ds_time *)end_time, simulation->settings.until));
    }
    return true;
}

bool ds_simulation_run_until(ds_simulation *simulation, ds_time time, ds_error *error)
{
    call_protected(simulation, advance_simulation, &time);
    return propagate_error(simulation, error);
}

ds_time ds_simulation_get_time(const ds_simulation *simulation)
{
    return simulation->queue.now;
}

uint64_t ds_simulation_get_event_count(const ds_simulation *simulation)
{
    return simulation->event_count;
}

static bool has_reached_time_limit(const ds_simulation *simulation)
{
    return simulation->queue.now == simulation->settings.until;
}

bool ds_simulation_is_done(const ds_simulation *simulation)
{
    return simulation->error.status != DS_OK ||
           (simulation->has_started &&
            (!simulation->deferred_event || has_reached_time_limit(simulation)));
}

static bool call_final_hooks(ds_simulation *simulation, void *)
{
    simulation->has_finished = true;
    if (!call_hooks_in_reverse_order(simulation, false)) {
        return false;
    }
    if (simulation->unfinished_work_count > 0) {
        return ds_error_set(
            &simulation->error, DS_FAILED, "the run %s %s with work unfinished:%s",
            has_reached_time_limit(simulation) ? "reached its time limit of" : "stalled at",
            ds_show_time(simulation->queue.now).text, simulation->unfinished_work->str);
    }
    return call_hooks_in_reverse_order(simulation, true) &&
           call_hooks_in_setup_order(simulation, false);
}

ds_value *ds_simulation_finish(ds_simulation *simulation, ds_error *error)
{
    if (!simulation->has_finished) {
        call_protected(simulation, advance_simulation, &(ds_time){DS_NEVER});
        call_protected(simulation, call_final_hooks, nullptr);
    }
    return propagate_error(simulation, error) ? create_result(simulation) : nullptr;
}

ds_value *ds_run(const ds_value *graph, const ds_options *options, ds_error *error)
{
    AUTO_SIMULATION ds_simulation *simulation = ds_simulation_new(graph, options, error);

    return simulation ? ds_simulation_finish(simulation, error) : nullptr;
}

/* ---- Checking and resolving ---- */

struct check_request {
    const char *component_name; /* nullptr for all */
    ds_value *reports;
};

static bool call_check_hooks(ds_simulation *simulation, void *argument)
{
    const struct check_request *request = argument;

    for (size_t i = simulation->setup_order.count; i-- > 0;) {
        const struct component *component = simulation->setup_order.items[i];

        if (request->component_name &&
            (component->is_private || strcmp(component->name, request->component_name) != 0)) {
            continue;
        }
        ds_context *ctx = get_instance(component, 0);
        ds_value *report = component->is_private
                               ? ds_adopt(ctx, ds_new_map())
                               : ds_put(request->reports, component->name, ds_new_map());

        ds_put(report, "type", ds_value_copy(ds_get(component->resolved, "type")));
        if (component->type->plugin.check &&
            !check_hook_result(ctx, component->type->plugin.check(ctx, get_state(ctx), report))) {
            return false;
        }
    }
    return true;
}

ds_value *ds_check_one(const ds_value *graph, const char *component, const ds_options *options,
                       ds_error *error)
{
    AUTO_SIMULATION ds_simulation *simulation = ds_simulation_new(graph, options, error);
    DS_AUTO ds_value *reports = ds_new_map();

    if (!simulation) {
        return nullptr;
    }
    call_protected(simulation, call_check_hooks, &(struct check_request){component, reports});
    return propagate_error(simulation, error) ? g_steal_pointer(&reports) : nullptr;
}

ds_value *ds_check(const ds_value *graph, const ds_options *options, ds_error *error)
{
    return ds_check_one(graph, nullptr, options, error);
}

ds_value *ds_graph_identify(const ds_value *graph, ds_error *error)
{
    AUTO_SIMULATION ds_simulation *simulation = create_simulation(graph, nullptr, false);

    call_protected(simulation, list_nested_files, nullptr);
    if (!propagate_error(simulation, error)) {
        return nullptr;
    }
    ds_value *identity = ds_new_map();

    ds_put(identity, "graph", g_steal_pointer(&simulation->resolved));
    ds_put(identity, "files", g_steal_pointer(&simulation->file_dependencies));
    return identity;
}

ds_value *ds_graph_resolve(const ds_value *graph, ds_error *error)
{
    DS_AUTO ds_value *identity = ds_graph_identify(graph, error);

    return ds_take(identity, "graph");
}

ds_value *resolve_for_printing(const ds_value *graph, const ds_options *options, ds_error *error)
{
    bool may_drop_inputs =
        get_snapshot(graph) || get_value_origin(ds_get(graph, "seed")) == ORIGIN_RESULT;
    ds_error ignored = {}; /* a graph that cannot be set up is still printed */
    AUTO_SIMULATION ds_simulation *simulation =
        may_drop_inputs ? set_up_simulation(graph, options, false, &ignored) : nullptr;

    if (!simulation) {
        simulation = create_simulation(graph, nullptr, false);
    }
    if (!propagate_error(simulation, error)) {
        return nullptr;
    }
    make_paths_portable(simulation, simulation->resolved);
    return g_steal_pointer(&simulation->resolved);
}
