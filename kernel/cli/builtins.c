/* The commands that need no plugin: run, check, list and info. */
#include "cli.h"

#include <string.h>

/* The graph may follow -g, or be the only operand. */
static ds_value *read_graph(const ds_invocation *original, ds_error *error)
{
    ds_invocation invocation = *original;

    if (original->operands.count > (original->graph ? 0 : 1)) {
        const char *extra = original->operands.items[original->graph ? 0 : 1];

        ds_error_set(error, DS_BAD_INPUT, "unexpected argument '%s'%s", extra,
                     strchr(extra, '=') ? "; each setting needs its own --set" : "");
        return nullptr;
    }
    invocation.graph = original->operands.count ? original->operands.items[0] : original->graph;
    return ds_invocation_graph(&invocation, error);
}

static bool run_graph(const ds_invocation *original, ds_error *error)
{
    DS_AUTO ds_value *graph = read_graph(original, error);
    ds_invocation invocation = *original;

    invocation.settings.count = 0; /* read_graph() has applied them */
    return graph && ds_invocation_simulate(&invocation, graph, error);
}

static bool check_graph(const ds_invocation *invocation, ds_error *error)
{
    DS_AUTO ds_value *graph = read_graph(invocation, error);
    DS_AUTO ds_value *report = graph ? ds_check(graph, &invocation->options, error) : nullptr;

    return report && ds_invocation_write(invocation, report, error);
}

ds_value *load_summary(const char *type)
{
    ds_error error = {};
    DS_AUTO ds_value *description = ds_type_describe(type, &error);

    return description ? ds_take(description, "summary") : ds_new_text("%s", error.message);
}

static bool list_plugins(const ds_invocation *invocation, ds_error *error)
{
    const char *kind = invocation->operands.count ? invocation->operands.items[0] : nullptr;
    DS_AUTO ds_value *types = ds_types(kind);
    DS_AUTO ds_value *rows = ds_new_list();

    if (ds_length(types) == 0) {
        return ds_error_set(error, DS_BAD_INPUT, "there are no plugins%s%s",
                            kind ? " of kind " : "", kind ? kind : "");
    }
    for (size_t i = 0; i < ds_length(types); i++) {
        ds_value *row = ds_append(rows, ds_new_map());

        ds_put(row, "type", ds_value_copy(ds_item(types, i)));
        ds_put(row, "summary", load_summary(ds_as_text(ds_item(types, i))));
    }
    return ds_invocation_write(invocation, rows, error);
}

/* A name without its kind is enough, if only one plugin has it. */
static char *qualify_type_name(const char *name)
{
    DS_AUTO ds_value *types = ds_types(nullptr);
    const char *match = name;
    size_t match_count = 0;

    for (size_t i = 0; i < ds_length(types); i++) {
        const char *type = ds_as_text(ds_item(types, i));

        if (strcmp(strchr(type, '/') + 1, name) == 0) {
            match = type;
            match_count++;
        }
    }
    return g_strdup(match_count == 1 ? match : name);
}

/* Adds a row of four columns for each parameter, and for each key of its records. */
static void add_parameter_rows(ds_value *rows, const char *prefix, const ds_value *parameters)
{
    for (size_t i = 0; i < ds_length(parameters); i++) {
        const ds_value *parameter = ds_item(parameters, i);
        const ds_value *unit = ds_get(parameter, "unit");
        const char *name = ds_text_at(parameter, "name");
        const char *choices = ds_as_text(ds_get(parameter, "choices"));
        ds_value *row = ds_append(rows, ds_new_map());
        g_autofree char *inner = g_strconcat(prefix, name, "[].", nullptr);

        ds_put(row, "name", ds_new_text("%s%s", prefix, name));
        ds_put(row, "type", ds_value_copy(unit ? unit : ds_get(parameter, "type")));
        ds_put(row, "default", ds_value_copy(ds_get(parameter, "default")));
        ds_put(row, "help",
               ds_new_text("%s%s%s%s", ds_text_at(parameter, "help"), choices ? " [" : "",
                           choices ? choices : "", choices ? "]" : ""));
        add_parameter_rows(rows, inner, ds_get(parameter, "parameters"));
    }
}

static void tabulate_description(ds_value *description)
{
    ds_value *rows = ds_new_list();

    add_parameter_rows(rows, "", ds_get(description, "parameters"));
    ds_put(description, "parameters", rows);
    for (size_t i = ds_length(description); i-- > 0;) {
        if (ds_type_of(ds_item(description, i)) == DS_VALUE_LIST &&
            !ds_length(ds_item(description, i))) {
            ds_value_free(ds_take(description, ds_key(description, i)));
        }
    }
}

static bool show_plugin_info(const ds_invocation *invocation, ds_error *error)
{
    if (invocation->operands.count != 1) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "expected one plugin type, as in `desim info topology/mesh`");
    }
    g_autofree char *type = qualify_type_name(invocation->operands.items[0]);
    DS_AUTO ds_value *description = ds_type_describe(type, error);

    if (description && invocation->format == DS_FORMAT_TEXT) {
        tabulate_description(description);
    }
    return description && ds_invocation_write(invocation, description, error);
}

const struct builtin builtins[] = {
    {"run", "-g FILE", DS_TAKES_ALL, "Run a graph; the default command", run_graph},
    {"check", "-g FILE", DS_TAKES_GRAPH DS_TAKES_SETTINGS DS_TAKES_OUTPUT,
     "Set a graph up and report on it, without running it", check_graph},
    {"list", "[KIND]", DS_TAKES_OUTPUT, "List the plugins", list_plugins},
    {"info", "TYPE", DS_TAKES_OUTPUT, "Show a plugin's parameters, ports and statistics",
     show_plugin_info},
    {},
};
