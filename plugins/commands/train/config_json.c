/* Parses a config.json with jansson, after rewriting the extensions that only Python accepts. */
#include "train.h"
#include <desim/file.h>
#include <glib.h>
#include <jansson.h>

constexpr size_t MAX_FILE_BYTES = 64 << 20;

/* Python also reads NaN, Infinity and unpaired surrogates, which jansson rejects. No size depends
 * on them, so they become a string and U+FFFD. */
static char *replace_python_extensions(const char *text, size_t size)
{
    /* The first alternative of each pattern consumes the text that must not match. */
    g_autoptr(GRegex) surrogate = g_regex_new(
        "\\\\\\\\(*SKIP)(*FAIL)|\\\\u[dD][89a-fA-F][[:xdigit:]]{2}", G_REGEX_RAW, 0, nullptr);
    g_autoptr(GRegex) non_finite = g_regex_new(
        "\"(?:[^\"\\\\]++|\\\\.)*+\"?(*SKIP)(*FAIL)|NaN|-?Infinity", G_REGEX_RAW, 0, nullptr);
    g_autofree char *paired =
        g_regex_replace_literal(surrogate, text, (gssize)size, 0, "\\uFFFD", 0, nullptr);

    return paired ? g_regex_replace(non_finite, paired, -1, 0, "\"\\0\"", 0, nullptr) : nullptr;
}

/* Scalars become text, as the YAML reader gives them. jansson limits the depth to 2048. */
static ds_value *convert_json(json_t *json)
{
    ds_value *container = nullptr;

    switch (json_typeof(json)) {
    case JSON_OBJECT:
        container = ds_new_map();
        for (void *entry = json_object_iter(json); entry;
             entry = json_object_iter_next(json, entry)) {
            ds_put(container, json_object_iter_key(entry),
                   convert_json(json_object_iter_value(entry)));
        }
        return container;
    case JSON_ARRAY:
        container = ds_new_list();
        for (size_t i = 0; i < json_array_size(json); i++) {
            ds_append(container, convert_json(json_array_get(json, i)));
        }
        return container;
    case JSON_STRING:
        return ds_new_text("%s", json_string_value(json));
    case JSON_NULL:
        return ds_new_null();
    case JSON_TRUE:
    case JSON_FALSE:
        return ds_new_text("%s", json_is_true(json) ? "true" : "false");
    default:
        return ds_new_text("%.17g", json_number_value(json));
    }
}

ds_value *parse_config_or_yaml(const char *text, size_t size, const char *source, ds_error *error)
{
    g_autofree char *standard_text = replace_python_extensions(text, size);
    json_auto_t *json =
        json_loads(standard_text, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, nullptr);

    if (!json_object_get(json, "model_type")) {
        return ds_yaml_parse(text, size, source, error);
    }
    ds_value *config = convert_json(json);
    ds_value_locate(config, source, 0);
    return config;
}

ds_value *read_config_or_yaml(const char *path, ds_error *error)
{
    size_t size = 0;
    g_autofree char *text = ds_text_read(path, MAX_FILE_BYTES, &size, error);

    return text ? parse_config_or_yaml(text, size, path, error) : nullptr;
}
