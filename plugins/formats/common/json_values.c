/* Type-checked access to jansson's values. */
#include "json_values.h"

#include <math.h>

json_t *parse_json(struct import *import, const char *text, size_t size)
{
    json_error_t error;
    json_t *root = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);

    if (!root) {
        SET_LOCATION(import, ":%u:%u", (uint32_t)error.line, (uint32_t)error.column);
        REPORT_MALFORMED(import, "bad JSON: %s", error.text);
    }
    return root;
}

uint32_t read_integer(struct import *import, const json_t *value, const char *name, uint32_t limit)
{
    double number = json_number_value(value);

    if (!value) {
        REPORT_MALFORMED(import, "%s is missing", name);
    } else if (!json_is_number(value) || number != floor(number)) {
        REPORT_MALFORMED(import, "%s must be an integer", name);
    } else if (number < 0 || number >= limit) {
        REPORT_MALFORMED(import, "%s is %.15g, but must be from 0 to %.0f", name, number,
                         limit - 1.0);
    } else {
        return (uint32_t)number;
    }
    return 0;
}

uint32_t read_required_integer(struct import *import, const json_t *object, const char *key,
                               uint32_t limit)
{
    return read_integer(import, json_object_get(object, key), key, limit);
}

uint32_t read_optional_integer(struct import *import, const json_t *object, const char *key,
                               uint32_t limit, uint32_t default_value)
{
    const json_t *value = json_object_get(object, key);

    return !value || json_is_null(value) ? default_value : read_integer(import, value, key, limit);
}

bool expect_list(struct import *import, const json_t *value, const char *name)
{
    if (!json_is_array(value)) {
        return REPORT_MALFORMED(import, "%s %s", name, value ? "must be a list" : "is missing");
    }
    return true;
}

bool expect_object(struct import *import, const json_t *value, const char *name)
{
    if (!json_is_object(value)) {
        return REPORT_MALFORMED(import, "%s %s", name, value ? "must be an object" : "is missing");
    }
    return true;
}

bool is_square_matrix(const json_t *rows, uint32_t size)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (json_array_size(json_array_get(rows, i)) != size) {
            return false;
        }
    }
    return json_array_size(rows) == size;
}

bool check_keys(struct import *import, json_t *object, const char *const *allowed_keys)
{
    for (void *entry = json_object_iter(object); entry;
         entry = json_object_iter_next(object, entry)) {
        if (!g_strv_contains(allowed_keys, json_object_iter_key(entry))) {
            g_autofree char *key_list = g_strjoinv(", ", (char **)allowed_keys);
            return REPORT_MALFORMED(import, "unknown key '%.80s'; expected one of %s",
                                    json_object_iter_key(entry), key_list);
        }
    }
    return true;
}

bool read_flag(struct import *import, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    if (value && !json_is_boolean(value)) {
        REPORT_MALFORMED(import, "%s must be true or false", key);
    }
    return json_is_true(value);
}

ds_counts read_integer_list(struct import *import, const json_t *object, const char *key,
                            uint32_t limit)
{
    const json_t *list = json_object_get(object, key);
    ds_counts integers = {};

    if (list) {
        expect_list(import, list, key);
    }
    for (size_t i = 0; i < json_array_size(list); i++) {
        *DS_PUSH(import->ctx, &integers) =
            read_integer(import, json_array_get(list, i), key, limit);
    }
    return integers;
}
