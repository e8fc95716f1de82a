/* Running a command plugin, and the steps that commands share. */
#include "kernel/graph/components.h"
#include "run.h"

#include <desim/command.h>

static bool apply_settings(const ds_invocation *invocation, ds_value *graph, ds_error *error)
{
    return ds_graph_set(graph, invocation->settings.items, invocation->settings.count,
                        &invocation->options, error);
}

ds_value *ds_invocation_graph(const ds_invocation *invocation, ds_error *error)
{
    if (!invocation->graph) {
        ds_error_set(error, DS_BAD_INPUT, "expected a graph file, as in -g supermesh64.graph");
        return nullptr;
    }
    DS_AUTO ds_value *graph = ds_graph_read(invocation->graph, &invocation->options, error);
    return graph && apply_settings(invocation, graph, error) ? g_steal_pointer(&graph) : nullptr;
}

bool ds_invocation_write(const ds_invocation *invocation, const ds_value *value, ds_error *error)
{
    return ds_value_write(value, invocation->format, invocation->output, error);
}

bool ds_invocation_simulate(const ds_invocation *invocation, ds_value *graph, ds_error *error)
{
    if (!apply_settings(invocation, graph, error)) {
        return false;
    }
    if (invocation->print_graph) {
        DS_AUTO ds_value *resolved = resolve_for_printing(graph, &invocation->options, error);
        ds_format format =
            invocation->format == DS_FORMAT_TEXT ? DS_FORMAT_YAML : invocation->format;

        return resolved && ds_value_write(resolved, format, invocation->output, error);
    }
    DS_AUTO ds_value *result = ds_run(graph, &invocation->options, error);
    return result && ds_invocation_write(invocation, result, error);
}

static bool call_command(ds_simulation *simulation, void *invocation)
{
    const struct component *command = find_component(simulation, "command");
    const ds_command_calls *calls = find_operations(command->type, "command");
    ds_context *ctx = get_instance(command, 0);

    if (!calls) {
        return ds_refuse(ctx, nullptr, "%s is not a command; define it with DS_COMMAND()",
                         command->type->path);
    }
    return set_up_components(simulation) &&
           check_hook_result(ctx, calls->run(ctx, get_state(ctx), invocation));
}

bool ds_command_run(const char *name, const ds_value *parameters, const ds_invocation *invocation,
                    ds_error *error)
{
    DS_AUTO ds_value *graph = ds_graph_new();
    ds_value *spec = ds_put(ds_get(graph, "components"), "command",
                            parameters ? ds_value_copy(parameters) : ds_new_map());

    ds_put_text(spec, "type", name);
    AUTO_SIMULATION ds_simulation *simulation =
        create_simulation(graph, &invocation->options, false);

    call_protected(simulation, call_command, (void *)invocation);
    return propagate_error(simulation, error);
}
