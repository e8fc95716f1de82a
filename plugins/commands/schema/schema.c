/* desim schema: the JSON Schema of graph files, for editors, from the plugins' field tables. It
 * requires no key, because an included file may supply any of them. */
#include "plugins/commands/common/plugin_catalog.h"

#include <desim/command.h>
#include <glib.h>
#include <string.h>

/* Turns "a|b" into the list [a, b]. */
static ds_value *split_alternatives(const char *alternatives)
{
    g_auto(GStrv) items = g_strsplit(alternatives, "|", -1);
    ds_value *list = ds_new_list();

    for (char **item = items; *item; item++) {
        ds_append(list, ds_new_text("%s", *item));
    }
    return list;
}

static ds_value *create_schema(const char *types, const char *help)
{
    ds_value *schema = ds_new_map();

    ds_put_text(schema, "description", help);
    if (types) {
        ds_put(schema, "type", split_alternatives(types));
    }
    return schema;
}

static ds_value *create_quantity_schema(const char *help)
{
    ds_value *schema = create_schema("string|integer|null", help);

    ds_put_text(schema, "pattern", "^(0|[0-9.]+([eE][-+]?[0-9]+)? *[^0-9. ].*)$");
    ds_put(schema, "maximum", ds_new_integer(0)); /* only zero needs no unit */
    return schema;
}

/* Returns the schema's new `properties` map, and forbids all other properties. */
static ds_value *add_closed_properties(ds_value *schema)
{
    ds_put(schema, "additionalProperties", ds_new_bool(false));
    return ds_put(schema, "properties", ds_new_map());
}

static void add_parameters(ds_value *properties, const ds_value *parameters);

static ds_value *create_parameter_schema(const ds_value *parameter)
{
    static const char *const quantity_types[] = {"time", "size", "rate", "quantity", nullptr};
    static const struct {
        const char *field_type, *json_types;
    } type_table[] = {
        {"bool", "boolean|null"},
        {"integer", "integer|null"},
        {"number", "number|string|null"},
        {"path", "string|null"},
        {"text", "string|number|boolean|null"},
        {"records", "array|object|null"},
    };
    const char *type = ds_text_at(parameter, "type");
    g_autofree char *help = g_strdup_printf("%s (default: %s)", ds_text_at(parameter, "help"),
                                            ds_text_at(parameter, "default"));
    const char *json_types = nullptr;

    if (g_strv_contains(quantity_types, type)) {
        return create_quantity_schema(help);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(type_table); i++) {
        if (strcmp(type, type_table[i].field_type) == 0) {
            json_types = type_table[i].json_types;
        }
    }
    ds_value *schema = create_schema(json_types, help);
    if (ds_get(parameter, "choices")) {
        ds_append(ds_put(schema, "enum", split_alternatives(ds_text_at(parameter, "choices"))),
                  nullptr);
    }
    if (ds_get(parameter, "min")) {
        ds_put(schema, "minimum", ds_value_copy(ds_get(parameter, "min")));
    }
    if (ds_get(parameter, "max")) {
        ds_put(schema, "maximum", ds_value_copy(ds_get(parameter, "max")));
    }
    if (ds_get(parameter, "parameters")) {
        add_parameters(add_closed_properties(ds_put(schema, "items", ds_new_map())),
                       ds_get(parameter, "parameters"));
    }
    return schema;
}

static void add_parameters(ds_value *properties, const ds_value *parameters)
{
    for (size_t i = 0; i < ds_length(parameters); i++) {
        ds_put(properties, ds_text_at(ds_item(parameters, i), "name"),
               create_parameter_schema(ds_item(parameters, i)));
    }
}

static ds_value *create_plugin_schema(const ds_value *plugin)
{
    ds_value *schema = create_schema(nullptr, ds_text_at(plugin, "summary"));
    ds_value *properties = add_closed_properties(schema);

    ds_put(properties, "type", create_schema("string", ds_text_at(plugin, "summary")));
    ds_put(properties, "count", create_schema("integer", "The number of instances"));
    add_parameters(properties, ds_get(plugin, "parameters"));
    add_parameters(properties, ds_get(plugin, "needs"));
    return schema;
}

/* Adds an if-then rule to the schema `component`: if its `type` is `type_name`, the schema
 * `definition` applies. */
static void add_type_rule(ds_value *component, const char *type_name, const char *definition)
{
    if (!ds_get(component, "allOf")) {
        ds_put(ds_put(ds_put(component, "properties", ds_new_map()), "type", ds_new_map()),
               "examples", ds_new_list());
        ds_put(component, "allOf", ds_new_list());
    }
    ds_value *rule = ds_append(ds_get(component, "allOf"), ds_new_map());
    ds_value *condition = ds_put(rule, "if", ds_new_map());

    ds_append(ds_lookup(component, "properties.type.examples"), ds_new_text("%s", type_name));
    ds_put(condition, "required", split_alternatives("type"));
    ds_put_text(ds_put(ds_put(condition, "properties", ds_new_map()), "type", ds_new_map()),
                "const", type_name);
    ds_put(ds_put(rule, "then", ds_new_map()), "$ref", ds_new_text("#/definitions/%s", definition));
}

/* A component that is named after the plugin's kind may omit the kind from its `type`. */
static void add_plugin(ds_value *schema, const ds_value *plugin)
{
    const char *type = ds_text_at(plugin, "type");
    const char *slash = strchr(type, '/');
    g_autofree char *kind = g_strndup(type, (size_t)(slash - type));
    g_autofree char *definition = g_strdelimit(g_strdup(type), "/", '.');
    ds_value *components = ds_lookup(schema, "properties.components");
    ds_value *schemas_by_kind = ds_get(components, "properties");

    ds_put(ds_get(schema, "definitions"), definition, create_plugin_schema(plugin));
    if (!ds_get(schemas_by_kind, kind)) {
        ds_put(schemas_by_kind, kind, ds_new_map());
    }
    add_type_rule(ds_get(schemas_by_kind, kind), slash + 1, definition);
    add_type_rule(ds_get(ds_get(components, "patternProperties"), ""), type, definition);
}

static ds_value *create_graph_schema(void)
{
    ds_value *schema = ds_new_map();

    ds_put_text(schema, "$schema", "http://json-schema.org/draft-07/schema#");
    ds_put_text(schema, "title", "desim graph");
    ds_put_text(schema, "type", "object");

    ds_value *keys = add_closed_properties(schema);
    ds_put(ds_put(keys, "desim", create_schema(nullptr, "The format's version")), "const",
           ds_new_integer(DS_FORMAT_VERSION));
    ds_put(keys, "description", create_schema("string", "A comment"));
    ds_put(keys, "include", create_schema("string|array", "Graphs that this one builds on"));
    ds_put(keys, "clock", create_quantity_schema("The clock (default: 1GHz)"));
    ds_put(keys, "seed", create_schema("integer", "The seed of every random stream (default: 1)"));
    ds_put(keys, "until", create_quantity_schema("Only events before this time run"));

    ds_value *components =
        ds_put(keys, "components", create_schema("object", "The components, by name"));
    ds_put(components, "properties", ds_new_map());
    ds_put(ds_put(components, "patternProperties", ds_new_map()), "", ds_new_map());

    ds_value *connect =
        ds_put(keys, "connect", create_schema("array", "The connections between ports"));
    ds_value *connection_keys = add_closed_properties(ds_put(connect, "items", ds_new_map()));
    ds_put(connection_keys, "from",
           create_schema("string", "The output: name.port, name[3].port or name[*].port"));
    ds_put(connection_keys, "to", create_schema("string", "The input"));
    ds_put(connection_keys, "latency", create_quantity_schema("Added to the delay of each event"));
    ds_put(schema, "definitions", ds_new_map());
    return schema;
}

static bool schema_run(ds_context *ctx, void *, const ds_invocation *invocation)
{
    DS_AUTO ds_value *plugins = describe_plugins(nullptr, ds_error_of(ctx));
    DS_AUTO ds_value *schema = create_graph_schema();
    ds_format format = invocation->format == DS_FORMAT_TEXT ? DS_FORMAT_JSON : invocation->format;

    if (!plugins) {
        return false;
    }
    for (size_t i = 0; i < ds_length(plugins); i++) {
        if (!ds_get(ds_item(plugins, i), "usage")) { /* not a command */
            add_plugin(schema, ds_item(plugins, i));
        }
    }
    return ds_value_write(schema, format, invocation->output, ds_error_of(ctx));
}

DS_COMMAND(schema, ds_stateless, "", DS_TAKES_OUTPUT, schema_run,
           .summary = "Write the JSON Schema of graph files, for editors");
