/* Parses, formats and merges settings. */
#include "settings.h"

#include <glib.h>
#include <string.h>

const ds_value *parse_assignments(ds_context *ctx, const ds_texts *arguments, const char *option,
                                  bool has_value_lists)
{
    ds_value *settings = ds_adopt(ctx, ds_new_map());
    ds_error *error = ds_error_of(ctx);

    for (size_t i = 0; i < arguments->count; i++) {
        g_auto(GStrv) sides = g_strsplit(arguments->items[i], "=", 2);

        if (g_strv_length(sides) < 2 || !*g_strstrip(sides[0])) {
            ds_error_set(error, DS_BAD_INPUT, "%s %s: expected KEY=%s", option, arguments->items[i],
                         has_value_lists ? "A,B,C" : "VALUE");
        } else if (has_value_lists && ds_get(settings, sides[0])) {
            ds_error_set(error, DS_BAD_INPUT, "%s: %s is given twice", option, sides[0]);
        } else {
            DS_AUTO ds_value *text = ds_new_text("%s", g_strstrip(sides[1]));

            ds_value_locate(text, option, 0);
            ds_put(settings, sides[0],
                   has_value_lists ? ds_value_copy(text) : parse_literal(sides[1], text, error));
        }
    }
    return settings;
}

static void append_label(GString *label, const ds_value *value)
{
    bool is_map = ds_type_of(value) == DS_VALUE_MAP;

    if (!is_map && ds_type_of(value) != DS_VALUE_LIST) {
        g_string_append(label, ds_as_text(value) ? ds_as_text(value) : "null");
        return;
    }
    g_string_append_c(label, is_map ? '{' : '[');
    for (size_t i = 0; i < ds_length(value); i++) {
        g_string_append(label, i ? ", " : "");
        if (is_map) {
            g_string_append_printf(label, "%s: ", ds_key(value, i));
        }
        append_label(label, ds_item(value, i));
    }
    g_string_append_c(label, is_map ? '}' : ']');
}

const char *format_label(ds_context *ctx, const ds_value *value)
{
    g_autoptr(GString) label = g_string_new(nullptr);

    append_label(label, value);
    return ds_printf(ctx, "%s", label->str);
}

/* Adds "KEY.MEMBER", or only `key` if `member` is nullptr. */
static void add_key(ds_value *keys, const char *key, const char *member, const ds_value *location)
{
    g_autofree char *dotted_key = g_strjoin(".", key, member, nullptr);

    ds_value_locate_at(ds_put(keys, dotted_key, nullptr), location);
}

ds_value *list_assigned_keys(const ds_value *settings)
{
    ds_value *keys = ds_new_map();

    for (size_t i = 0; i < ds_length(settings); i++) {
        const char *key = ds_key(settings, i);
        const ds_value *value = ds_item(settings, i);

        add_key(keys, key, nullptr, value);
        if (ds_as_text(value) && !strchr(key, '.')) {
            add_key(keys, key, "type", value);
        }
        for (size_t k = 0; ds_key(value, k); k++) {
            add_key(keys, key, ds_key(value, k), value);
        }
    }
    return keys;
}

void override_settings(ds_value *settings, const ds_value *overrides)
{
    DS_AUTO ds_value *keys = list_assigned_keys(overrides);

    for (size_t i = 0; i < ds_length(keys); i++) {
        if (!ds_get(overrides, ds_key(keys, i))) {
            ds_value_free(ds_take(settings, ds_key(keys, i)));
        }
    }
    for (size_t i = 0; i < ds_length(overrides); i++) {
        ds_put(settings, ds_key(overrides, i), ds_value_copy(ds_item(overrides, i)));
    }
}
