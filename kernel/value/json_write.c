/* The JSON writer. JSON input goes through the YAML reader. */
#include "value_internal.h"

#include <jansson.h>
#include <stdlib.h>

static json_t *convert_to_json(const ds_value *value)
{
    json_t *json = nullptr;

    switch (ds_type_of(value)) {
    case DS_VALUE_NULL:
        return json_null();
    case DS_VALUE_BOOL:
        return json_boolean(ds_as_integer(value));
    case DS_VALUE_INTEGER:
        return json_integer(ds_as_integer(value));
    case DS_VALUE_REAL:
        return json_real(ds_as_real(value));
    case DS_VALUE_TEXT: {
        g_autofree char *valid = g_utf8_make_valid(ds_as_text(value), -1);
        return json_string(valid);
    }
    case DS_VALUE_LIST:
        json = json_array();
        for (size_t i = 0; i < ds_length(value); i++) {
            json_array_append_new(json, convert_to_json(ds_item(value, i)));
        }
        break;
    case DS_VALUE_MAP:
        json = json_object();
        for (size_t i = 0; i < ds_length(value); i++) {
            g_autofree char *key = g_utf8_make_valid(ds_key(value, i), -1);
            json_object_set_new(json, key, convert_to_json(ds_item(value, i)));
        }
        break;
    }
    return json;
}

void write_json(GString *out, const ds_value *value)
{
    json_t *json = convert_to_json(value);
    char *text = json_dumps(json, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));

    g_string_append(out, text);
    g_string_append_c(out, '\n');
    free(text);
    json_decref(json);
}
