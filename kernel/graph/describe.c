/* A plugin's tables as a value, for `desim info`, the reference and the schema. */
#include "fields.h"
#include "loader.h"

#include <desim/command.h>

static const char *const type_names[] = {
    [DS_FIELD_BOOL] = "bool",       [DS_FIELD_COUNT] = "integer",
    [DS_FIELD_INTEGER] = "integer", [DS_FIELD_REAL] = "number",
    [DS_FIELD_TIME] = "time",       [DS_FIELD_SIZE] = "size",
    [DS_FIELD_RATE] = "rate",       [DS_FIELD_QUANTITY] = "quantity",
    [DS_FIELD_CHOICE] = "choice",   [DS_FIELD_TEXT] = "text",
    [DS_FIELD_INPUT] = "path",      [DS_FIELD_OUTPUT] = "path",
    [DS_FIELD_COUNTS] = "integers", [DS_FIELD_TEXTS] = "texts",
    [DS_FIELD_RECORDS] = "records", [DS_FIELD_DATA] = "data",
};

static const char *describe_default(const ds_field *field)
{
    if (field->fallback == DS_REQUIRED) {
        return "required";
    }
    return has_default(field) ? field->fallback : "none";
}

static ds_value *describe_parameter(const ds_field *field)
{
    ds_value *entry = ds_new_map();
    bool is_seconds = g_strcmp0(field->unit, "s") == 0; /* a time that is stored as a double */

    ds_put_text(entry, "name", field->name);
    ds_put_text(entry, "type", type_names[is_seconds ? DS_FIELD_TIME : field->type]);
    ds_put_text(entry, "default", describe_default(field));
    ds_put_text(entry, "help", field->help);
    ds_put_text(entry, "unit", is_seconds ? nullptr : field->unit);
    ds_put_text(entry, "choices", field->choices);
    if (field->min != 0) {
        ds_put(entry, "min", ds_new_real(field->min));
    }
    if (field->max != 0) {
        ds_put(entry, "max", ds_new_real(field->max));
    }
    if (field->letter) {
        ds_put(entry, "letter", ds_new_text("%c", field->letter));
    }
    if (field->type == DS_FIELD_RECORDS) {
        g_autofree ds_field *inner = flatten_fields(field->table);
        ds_value *list = ds_put(entry, "parameters", ds_new_list());

        for (const ds_field *member = inner; member->name; member++) {
            ds_append(list, describe_parameter(member));
        }
    }
    return entry;
}

static void describe_fields(ds_value *description, const ds_field *fields)
{
    ds_value *parameters = ds_put(description, "parameters", ds_new_list());
    ds_value *dependencies = ds_put(description, "needs", ds_new_list());
    ds_value *statistics = ds_put(description, "statistics", ds_new_list());

    for (const ds_field *field = fields; field->name; field++) {
        if (!field->is_statistic && !is_dependency(field)) {
            ds_append(parameters, describe_parameter(field));
            continue;
        }
        ds_value *entry = ds_append(field->is_statistic ? statistics : dependencies, ds_new_map());
        ds_put_text(entry, "name", field->name);
        ds_put_text(entry, "interface", field->interface);
        ds_put_text(entry, "default", field->is_statistic ? nullptr : describe_default(field));
        ds_put_text(entry, "help", field->help);
    }
}

static ds_value *describe_ports(const struct plugin_type *type)
{
    static const char *const directions[] = {
        [DS_PORT_IN] = "in", [DS_PORT_OUT] = "out", [DS_PORT_DUPLEX] = "duplex"};
    ds_value *ports = ds_new_list();

    for (size_t i = 0; i < type->port_count; i++) {
        const ds_port *port = &type->plugin.ports[i];

        if (is_connectable(port)) {
            ds_value *entry = ds_append(ports, ds_new_map());

            ds_put_text(entry, "name", port->name);
            ds_put_text(entry, "direction", directions[port->type]);
            ds_put_text(entry, "help", port->help);
        }
    }
    return ports;
}

ds_value *ds_type_describe(const char *type, ds_error *error)
{
    DS_AUTO ds_value *name = ds_new_text("%s", type);
    AUTO_TYPE struct plugin_type *loaded = load_type(name, nullptr, error);

    if (!loaded) {
        return nullptr;
    }
    const ds_command_calls *command = find_operations(loaded, "command");
    ds_value *description = ds_new_map();

    ds_put_text(description, "type", loaded->qualified_name);
    ds_put_text(description, "summary", loaded->plugin.summary ? loaded->plugin.summary : "");
    ds_put_text(description, "usage", command ? command->usage : nullptr);
    ds_put_text(description, "common_options",
                command ? command->takes + strspn(command->takes, " ") : nullptr);
    ds_value *provides = ds_put(description, "provides", ds_new_list());
    for (size_t i = 0; i < loaded->interface_count; i++) {
        ds_append(provides, ds_new_text("%s", loaded->interfaces[i].name));
    }
    describe_fields(description, loaded->fields);
    ds_put(description, "ports", describe_ports(loaded));
    return description;
}
