/* Merges components, settings and connections into a graph. */
#include "graph.h"
#include "fields.h"
#include "loader.h"

enum { MAX_LAYERS = 32 }; /* that a graph retains */

ds_value *ds_graph_new(void)
{
    ds_value *graph = ds_new_map();

    ds_put(graph, "desim", ds_new_integer(DS_FORMAT_VERSION));
    ds_put(graph, "components", ds_new_map());
    return graph;
}

bool check_graph_version(const ds_value *graph, ds_error *error)
{
    const ds_value *version = find_same_key(graph, "desim");

    if (ds_type_of(graph) != DS_VALUE_MAP || ds_length(graph) > MAX_KEYS) {
        return ds_value_refuse(graph, error,
                               "expected a graph: a map with `desim: 1` and `components:`");
    }
    if (version && g_strcmp0(ds_as_text(version), G_STRINGIFY(DS_FORMAT_VERSION)) != 0) {
        return ds_value_refuse(
            version, error,
            "desim: format version '%.20s' is not known; this release reads version %d",
            ds_as_text(version) ? ds_as_text(version) : "?", DS_FORMAT_VERSION);
    }
    return true;
}

void begin_layer(ds_value *graph)
{
    size_t layer_count = 0;

    for (const ds_value *layer = graph; layer; layer = get_snapshot(layer)) {
        layer_count++;
    }
    if (ds_length(ds_get(graph, "components")) > 0) {
        push_snapshot(graph, graph, layer_count < MAX_LAYERS);
    }
}

void ds_graph_add_variant(ds_value *graph, const ds_value *variant)
{
    push_snapshot(graph, variant, true);
}

void put_setting(ds_value *map, const char *key, const ds_value *value)
{
    const ds_value *previous = find_same_key(map, key);

    for (size_t i = 0; previous && i < ds_length(map); i++) {
        if (ds_item(map, i) == previous) {
            key = ds_key(map, i);
        }
    }
    if (ds_type_of(value) == DS_VALUE_NULL) {
        ds_value_free(ds_take(map, key));
    } else {
        ds_put(map, key, ds_value_copy(value));
    }
}

void put_component_setting(ds_value *map, const char *key, const ds_value *value)
{
    if (ds_type_of(value) == DS_VALUE_NULL && !find_same_key(map, key)) {
        ds_put(map, key, ds_value_copy(value));
    } else {
        put_setting(map, key, value);
    }
}

ds_value *get_or_add_map(ds_value *map, const char *key, const ds_value *location)
{
    ds_value *inner = ds_get(map, key);

    return ds_type_of(inner) == DS_VALUE_MAP
               ? inner
               : ds_put(map, key, copy_source_location(ds_new_map(), location));
}

ds_value *get_or_add_component(struct graph_editor *editor, const char *name,
                               const ds_value *location)
{
    return get_or_add_map(get_or_add_map(editor->graph, "components", location), name, location);
}

/* Drops the settings that the old type has and the new one lacks. */
static void drop_settings(struct graph_editor *editor, const char *name, ds_value *component,
                          const struct plugin_type *old_type, const struct plugin_type *new_type)
{
    g_autoptr(GString) dropped = g_string_new(nullptr);

    for (size_t i = 0; i < ds_length(component);) {
        const char *key = ds_key(component, i);

        if (find_field(old_type->fields, key) && !find_field(new_type->fields, key) &&
            g_strcmp0(get_source_name(ds_item(component, i)), SET_LABEL) != 0) {
            g_string_append_printf(dropped, "%s%s", dropped->len ? ", " : "", key);
            ds_value_free(ds_take(component, key));
        } else {
            i++;
        }
    }
    if (dropped->len && editor->options && editor->options->note) {
        g_autofree char *note = g_strdup_printf("%s: dropped %s, which %s does not have", name,
                                                dropped->str, new_type->name);
        editor->options->note(editor->options->user, note);
    }
}

bool change_type(struct graph_editor *editor, const char *name, const ds_value *type)
{
    ds_value *component = get_or_add_component(editor, name, type);
    const ds_value *old_name = find_same_key(component, "type");
    ds_error ignored = {}; /* the old type need not exist any more */
    AUTO_TYPE struct plugin_type *old_type =
        old_name ? load_type(old_name, name, &ignored) : nullptr;

    if (old_type) {
        AUTO_TYPE struct plugin_type *new_type =
            load_type(type, old_type->plugin.kind, editor->error);

        if (!new_type) {
            return prefix_error_key(name, "type", type, editor->error);
        }
        drop_settings(editor, name, component, old_type, new_type);
        if (!new_type->is_named_by_path && !is_same_key(name, new_type->plugin.kind)) {
            DS_AUTO ds_value *qualified_name = ds_new_text("%s", new_type->qualified_name);
            set_value_origin(qualified_name, get_value_origin(type));
            put_setting(component, "type", copy_source_location(qualified_name, type));
            return true;
        }
    }
    put_setting(component, "type", type);
    return true;
}

static void add_connection(ds_value *graph, const ds_value *connection)
{
    ds_value *list = ds_get(graph, "connect");

    ds_append(list ? list : ds_put(graph, "connect", ds_new_list()), ds_value_copy(connection));
}

static bool is_endpoint_of_component(const ds_value *endpoint, const char *name)
{
    const char *text = ds_as_text(endpoint);

    return text && strcspn(text, ".[") == strlen(name) && g_str_has_prefix(text, name);
}

void remove_graph_component(ds_value *graph, const char *name)
{
    DS_AUTO ds_value *connections = ds_take(graph, "connect");

    ds_value_free(ds_take(ds_get(graph, "components"), name));
    for (size_t i = 0; i < ds_length(connections); i++) {
        const ds_value *connection = ds_item(connections, i);

        if (!is_endpoint_of_component(ds_find_entry(connection, "from"), name) &&
            !is_endpoint_of_component(ds_find_entry(connection, "to"), name)) {
            add_connection(graph, connection);
        }
    }
}

/* `power=none` is valid in a graph without power, so that a sweep can include that case. Any other
 * absent name is a typo. */
static bool remove_component(struct graph_editor *editor, const char *name, const ds_value *spec)
{
    if (!ds_get(ds_get(editor->graph, "components"), name) &&
        get_value_origin(spec) == ORIGIN_OVERRIDE) {
        DS_AUTO ds_value *types = ds_types(name);

        if (ds_length(types) == 0) {
            return ds_value_refuse(spec, editor->error,
                                   "%.80s: has no effect: the graph has no such component", name);
        }
    }
    remove_graph_component(editor->graph, name);
    return true;
}

bool merge_component(struct graph_editor *editor, const char *name, const ds_value *spec)
{
    const char *text = ds_as_text(spec);

    if (ds_type_of(spec) == DS_VALUE_NULL || (text && is_same_key(text, "none"))) {
        return remove_component(editor, name, spec);
    }
    if (text) {
        return change_type(editor, name, spec);
    }
    if (ds_type_of(spec) != DS_VALUE_MAP || ds_length(spec) > MAX_KEYS) {
        return ds_value_refuse(
            spec, editor->error,
            "%s: expected a type, or a map of at most %d settings such as {type: mesh, rows: 4}",
            name, MAX_KEYS);
    }
    if (find_same_key(spec, "type") && !change_type(editor, name, find_same_key(spec, "type"))) {
        return false;
    }
    for (size_t i = 0; i < ds_length(spec); i++) {
        if (find_same_key(spec, ds_key(spec, i)) != ds_item(spec, i)) {
            return ds_value_refuse(ds_item(spec, i), editor->error,
                                   "%s.%s: given twice, in different spellings", name,
                                   ds_key(spec, i));
        }
        /* change_type() has set the type, unless it is null, which must be reported. */
        if (!is_same_key(ds_key(spec, i), "type") ||
            ds_type_of(ds_item(spec, i)) == DS_VALUE_NULL) {
            put_component_setting(get_or_add_component(editor, name, spec), ds_key(spec, i),
                                  ds_item(spec, i));
        }
    }
    return true;
}

bool merge_connections(struct graph_editor *editor, const ds_value *connections)
{
    if (ds_type_of(connections) != DS_VALUE_LIST && ds_type_of(connections) != DS_VALUE_NULL) {
        return ds_value_refuse(connections, editor->error,
                               "connect: expected a list of {from, to}");
    }
    for (size_t i = 0; i < ds_length(connections); i++) {
        add_connection(editor->graph, ds_item(connections, i));
    }
    return true;
}
