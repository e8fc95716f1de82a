/* Applies settings to a graph, as --set does. */
#include "graph.h"
#include "kernel/value/value_internal.h"

#include <string.h>

enum { MAX_KEY_DEPTH = 16 };

static bool is_run_setting(const char *key)
{
    return is_same_key(key, "seed") || is_same_key(key, "until") || is_same_key(key, "clock");
}

static bool apply_setting(struct graph_editor *editor, char **path, const ds_value *value)
{
    if (!path[1] && is_run_setting(path[0])) {
        put_setting(editor->graph, path[0], value);
        return true;
    }
    if (!path[1] && is_same_key(path[0], "connect")) {
        ds_value_free(ds_take(editor->graph, "connect"));
        return merge_connections(editor, value);
    }
    if (!path[1]) {
        if (ds_type_of(value) == DS_VALUE_MAP) {
            ds_value *components = get_or_add_map(editor->graph, "components", value);
            ds_put(components, path[0], copy_source_location(ds_new_map(), value));
        }
        return merge_component(editor, path[0], value);
    }
    if (!path[2] && is_same_key(path[1], "type")) {
        return change_type(editor, path[0], value);
    }
    ds_value *map = get_or_add_component(editor, path[0], value);
    for (path++; path[1]; path++) {
        if (ds_type_of(ds_get(map, *path)) == DS_VALUE_LIST) {
            return ds_value_refuse(value, editor->error, "%s is a list; set the entire list",
                                   *path);
        }
        map = get_or_add_map(map, *path, value);
    }
    put_component_setting(map, *path, value);
    return true;
}

/* Settings are applied in this order. */
enum pass { PASS_COMPONENTS, PASS_TYPES, PASS_PARAMETERS, PASS_COUNT };

static enum pass get_pass(char **path)
{
    if (!path[1]) {
        return PASS_COMPONENTS;
    }
    return !path[2] && is_same_key(path[1], "type") ? PASS_TYPES : PASS_PARAMETERS;
}

bool ds_graph_apply(ds_value *graph, const ds_value *overrides, const ds_options *options,
                    ds_error *error)
{
    struct graph_editor editor = {graph, options, error, 0};

    if (ds_length(overrides) == 0) {
        return true;
    }
    DS_AUTO ds_value *settings = set_value_origin(ds_value_copy(overrides), ORIGIN_OVERRIDE);
    begin_layer(graph);
    for (enum pass pass = 0; pass < PASS_COUNT; pass++) {
        for (size_t i = 0; ds_key(settings, i); i++) {
            g_auto(GStrv) path = g_strsplit(ds_key(settings, i), ".", MAX_KEY_DEPTH);

            if (!path[0] || g_strv_contains((const char *const *)path, "")) {
                return ds_value_refuse(ds_item(settings, i), error,
                                       "expected COMPONENT.KEY, not '%s'", ds_key(settings, i));
            }
            if (get_pass(path) == pass && !apply_setting(&editor, path, ds_item(settings, i))) {
                return false;
            }
        }
    }
    return true;
}

static bool parse_setting(ds_value *settings, const char *setting, ds_error *error)
{
    g_auto(GStrv) sides = g_strsplit(setting, "=", 2);

    if (!sides[0] || !sides[1] || !*g_strstrip(sides[1])) {
        return ds_error_set(error, DS_BAD_INPUT, "%s: expected COMPONENT.KEY=VALUE, not '%s'",
                            SET_LABEL, setting);
    }
    const char *text = sides[1];
    ds_value *value = strchr("{[", *text) || strcmp(text, "null") == 0
                          ? ds_yaml_parse(text, strlen(text), SET_LABEL, error)
                          : ds_new_text("%s", text);

    if (value) {
        ds_value_locate(ds_put(settings, g_strstrip(sides[0]), value), SET_LABEL, 0);
    }
    return value != nullptr;
}

bool ds_graph_set(ds_value *graph, const char *const *settings, size_t count,
                  const ds_options *options, ds_error *error)
{
    DS_AUTO ds_value *parsed = ds_new_map();

    for (size_t i = 0; i < count; i++) {
        if (!parse_setting(parsed, settings[i], error)) {
            return false;
        }
    }
    return ds_graph_apply(graph, parsed, options, error);
}
