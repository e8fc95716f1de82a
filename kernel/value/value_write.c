/* Writes a value in any of the output formats. */
#include "value_internal.h"

#include <desim/file.h>

char *ds_value_format(const ds_value *value, ds_format format, size_t *size)
{
    static void (*const writers[])(GString *, const ds_value *) = {
        [DS_FORMAT_TEXT] = write_text, [DS_FORMAT_JSON] = write_json,
        [DS_FORMAT_CSV] = write_csv,   [DS_FORMAT_MSGPACK] = write_msgpack,
        [DS_FORMAT_YAML] = write_yaml,
    };
    GString *out = g_string_new(nullptr);

    writers[format](out, value);
    if (size) {
        *size = out->len;
    }
    return g_string_free(out, FALSE);
}

bool ds_value_write(const ds_value *value, ds_format format, const char *path, ds_error *error)
{
    size_t size = 0;
    g_autofree char *bytes = ds_value_format(value, format, &size);

    return ds_file_write(path, bytes, size, error);
}
