/* Reads a graph file with its includes, or the graph of a result. */
#include "graph.h"
#include "kernel/value/value_internal.h"

#include <desim/file.h>

enum { MAX_INCLUDE_DEPTH = 16, MAX_INCLUDES = 256, MAX_RESULT_BYTES = 1 << 28 };

static bool merge_components(struct graph_editor *editor, const ds_value *components)
{
    if (ds_type_of(components) != DS_VALUE_MAP && ds_type_of(components) != DS_VALUE_NULL) {
        return ds_value_refuse(components, editor->error, "components: expected a map, by name");
    }
    for (size_t i = 0; i < ds_length(components); i++) {
        if (!merge_component(editor, ds_key(components, i), ds_item(components, i))) {
            return false;
        }
    }
    return true;
}

static bool merge_file(struct graph_editor *editor, const char *path, unsigned depth);

static bool merge_includes(struct graph_editor *editor, const ds_value *includes, unsigned depth)
{
    if (!includes || ds_type_of(includes) == DS_VALUE_LIST) {
        for (size_t i = 0; i < ds_length(includes); i++) {
            if (!merge_includes(editor, ds_item(includes, i), depth)) {
                return false;
            }
        }
        return true;
    }
    if (!ds_as_text(includes)) {
        return ds_value_refuse(includes, editor->error, "include: expected a file name");
    }
    if (depth == MAX_INCLUDE_DEPTH || editor->file_count >= MAX_INCLUDES) {
        return ds_value_refuse(
            includes, editor->error,
            "include: exceeds the limit of %d levels or %d files; does a graph include itself?",
            MAX_INCLUDE_DEPTH, MAX_INCLUDES);
    }
    g_autofree char *path = ds_value_path(includes);
    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        return ds_value_refuse(includes, editor->error, "include: there is no file %s", path);
    }
    return merge_file(editor, path, depth + 1);
}

static bool merge_graph(struct graph_editor *editor, const ds_value *file, unsigned depth)
{
    if (!check_graph_version(file, editor->error) ||
        !merge_includes(editor, find_same_key(file, "include"), depth)) {
        return false;
    }
    begin_layer(editor->graph);
    copy_source_location(editor->graph, file);
    for (size_t i = 0; i < ds_length(file); i++) {
        const char *key = ds_key(file, i);
        const ds_value *value = ds_item(file, i);

        if (find_same_key(file, key) != value) {
            return ds_value_refuse(value, editor->error, "%s: given twice, in different spellings",
                                   key);
        }
        if (is_same_key(key, "components")) {
            merge_components(editor, value);
        } else if (is_same_key(key, "connect")) {
            merge_connections(editor, value);
        } else if (!is_same_key(key, "include") && !is_same_key(key, "desim")) {
            put_setting(editor->graph, key, value);
        }
    }
    return editor->error->status == DS_OK;
}

static ds_value *read_msgpack(const char *path, ds_error *error)
{
    size_t size = 0;
    size_t offset = 0;
    g_autofree char *bytes = ds_file_read(path, MAX_RESULT_BYTES, &size, error);
    ds_value *value = bytes ? ds_msgpack_parse(bytes, size, &offset, error) : nullptr;

    if (value) {
        ds_value_locate(value, path, 0);
    } else if (bytes) {
        ds_error_prefix(error, "%s: ", path);
    }
    return value;
}

static bool merge_file(struct graph_editor *editor, const char *path, unsigned depth)
{
    DS_AUTO ds_value *file = g_str_has_suffix(path, ".msgpack") ? read_msgpack(path, editor->error)
                                                                : ds_yaml_read(path, editor->error);

    if (!file) {
        return false;
    }
    editor->file_count++;
    if (!is_result(file)) {
        return merge_graph(editor, file, depth);
    }
    set_value_origin(file, ORIGIN_RESULT);
    if (ds_get(file, "inputs")) {
        ds_put(ds_get(file, "graph"), STORED_DIGESTS_KEY, ds_take(file, "inputs"));
    }
    return merge_graph(editor, ds_get(file, "graph"), depth);
}

ds_value *ds_graph_read(const char *name, const ds_options *options, ds_error *error)
{
    DS_AUTO ds_value *graph = ds_graph_new();
    g_autofree char *found = ds_file_find(name);
    bool is_used_as_given =
        g_file_test(name, G_FILE_TEST_EXISTS) || !g_file_test(found, G_FILE_TEST_EXISTS);
    struct graph_editor editor = {graph, options, error, 0};

    return merge_file(&editor, is_used_as_given ? name : found, 0) ? g_steal_pointer(&graph)
                                                                   : nullptr;
}
