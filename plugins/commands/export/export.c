/* desim export: sets a graph up without running it, and writes one of its schedules. A temporary
 * observer collects the schedules that the runtime verifies during set-up. */
#include "plugins/formats/common/schedule_file.h"

#include <desim/command.h>
#include <desim/observer.h>
#include <glib.h>

#define OBSERVER_NAME "exporter"

struct export_command {
    struct export_options options;
    /* These belong to the simulation of the exported graph. */
    ds_context *observer_ctx;
    schedule_list schedules;
};

/* Called again if the kernel restarts the set-up, which frees the earlier schedules. */
static bool collector_setup(ds_context *ctx, void *)
{
    struct export_command *command = ds_get_plugin_data(ctx);

    command->observer_ctx = ctx;
    command->schedules = (schedule_list){};
    return true;
}

static void collector_schedule(ds_context *ctx, void *, const ds_schedule *schedule)
{
    struct export_command *command = ds_get_plugin_data(ctx);

    *DS_PUSH(ctx, &command->schedules) = schedule;
}

static bool write_collected_schedule(void *argument)
{
    const struct export_command *command = argument;

    return export_schedule(command->observer_ctx, &command->schedules, &command->options) > 0;
}

static bool export_graph(ds_context *ctx, struct export_command *command, ds_value *graph,
                         const ds_options *options)
{
    static const ds_observer_calls observer_ops = {.schedule = collector_schedule};
    static const ds_offer offers[] = {DS_OFFER("observer", observer_ops), DS_END};
    /* The registry is shared by all threads, so each call needs its own type name. */
    const ds_plugin collector = {DS_PLUGIN_HEADER,
                                 .kind = "export",
                                 .name = ds_printf(ctx, "collector-%p", (void *)command),
                                 .state_size = sizeof(ds_stateless),
                                 .offers = offers,
                                 .setup = collector_setup,
                                 .user_data = command,
                                 .allows_unwinding = true};
    ds_value *settings = ds_adopt(ctx, ds_new_map());
    ds_error *error = ds_error_of(ctx);
    ds_simulation *simulation = nullptr;

    ds_put(ds_put(settings, OBSERVER_NAME, ds_new_map()), "type",
           ds_new_text("export/%s", collector.name));
    if (ds_plugin_register(&collector, error) && ds_graph_apply(graph, settings, options, error)) {
        simulation = ds_simulation_new(graph, options, error);
    }
    if (simulation) {
        ds_try(command->observer_ctx, write_collected_schedule, command, error);
    }
    ds_simulation_free(simulation);
    ds_plugin_unregister(&collector);
    return error->status == DS_OK;
}

/* Adds an export/schedule component, with which `desim check` does the same export. */
static bool print_equivalent_graph(ds_value *graph, const struct export_options *options,
                                   const ds_invocation *invocation, ds_error *error)
{
    DS_AUTO ds_value *settings = ds_new_map();
    ds_value *component = ds_put(settings, OBSERVER_NAME, ds_new_map());

    ds_put_text(component, "type", "export/schedule");
    ds_put_text(component, "format", options->format == EXPORT_XML ? "xml" : "json");
    ds_put(component, "plain", ds_new_bool(options->plain));
    if (options->number) {
        ds_put(component, "number", ds_new_integer(options->number));
    }
    ds_put_text(component, "path", options->path);
    if (!ds_graph_apply(graph, settings, &invocation->options, error)) {
        return false;
    }
    return ds_value_write(graph, DS_FORMAT_YAML, invocation->output, error);
}

static bool export_run(ds_context *ctx, void *state, const ds_invocation *invocation)
{
    struct export_command *command = state;
    struct export_options *options = &command->options;
    g_autofree char *lowercase_path =
        g_ascii_strdown(invocation->output ? invocation->output : "", -1);
    ds_error *error = ds_error_of(ctx);

    if (invocation->operands.count) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "export takes no '%s'; name the graph with -g, the algorithm with "
                            "--set collective.type=NAME, and the output with -o",
                            invocation->operands.items[0]);
    }
    options->path = invocation->output;
    if (!ds_is_set(ctx, "format") && g_str_has_suffix(lowercase_path, ".xml")) {
        options->format = EXPORT_XML;
    }
    if (!ds_report_effect(ctx, "plain", options->format == EXPORT_XML,
                          "the format is json, not xml")) {
        return false;
    }
    DS_AUTO ds_value *graph = ds_invocation_graph(invocation, error);
    if (!graph) {
        return false;
    }
    return invocation->print_graph ? print_equivalent_graph(graph, options, invocation, error)
                                   : export_graph(ctx, command, graph, &invocation->options);
}

static const ds_field option_fields[] = {
    DS_CHOICE(struct export_options, format, EXPORT_FORMAT_CHOICES, DS_OPTIONAL,
              "desim's own format, or MSCCL's; by default xml if -o ends in .xml"),
    DS_COUNT(struct export_options, number, DS_OPTIONAL,
             "Which schedule to write, if the graph has several", .min = 1),
    DS_BOOL(struct export_options, plain, "false",
            "MSCCL XML without the comment that holds links, queues, rounds and barriers"),
    DS_END,
};

static const ds_field fields[] = {DS_FIELDS(struct export_command, options, option_fields), DS_END};

DS_COMMAND(export, struct export_command, "-g FILE", DS_TAKES_ALL, export_run, .fields = fields,
           .summary = "Write the schedule of a graph's collective, as JSON or MSCCL XML");
