/* Reading files, and finding input files and installed data. */
#include "value_internal.h"

#include <desim/file.h>
#include <desim/units.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static bool read_stream(FILE *stream, size_t limit, GString *bytes)
{
    char block[16384];

    while (bytes->len <= limit && !feof(stream) && !ferror(stream)) {
        size_t size = fread(block, 1, sizeof block, stream);

        g_string_append_len(bytes, block, (gssize)size);
    }
    return !ferror(stream);
}

char *ds_file_read(const char *path, size_t limit, size_t *size, ds_error *error)
{
    g_autoptr(GString) bytes = g_string_new(nullptr);
    struct stat status;
    bool is_too_long = stat(path, &status) == 0 && (size_t)status.st_size > limit;
    FILE *stream = fopen(path, "rbe");
    bool was_read = stream && (is_too_long || read_stream(stream, limit, bytes));
    int saved_errno = errno;

    if (stream) {
        fclose(stream);
    }
    if (!was_read) {
        ds_error_set(error, DS_BAD_INPUT, "cannot read %s: %s", path, g_strerror(saved_errno));
        return nullptr;
    }
    if (is_too_long || bytes->len > limit) {
        ds_error_set(error, DS_BAD_INPUT, "%s is longer than the limit of %s", path,
                     ds_show_size(limit).text);
        return nullptr;
    }
    if (size) {
        *size = bytes->len;
    }
    return g_string_free(g_steal_pointer(&bytes), FALSE);
}

char *ds_text_read(const char *path, size_t limit, size_t *size, ds_error *error)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    size_t length = 0;
    g_autofree char *text = ds_file_read(path, limit, &length, error);
    const char *invalid_byte = nullptr;

    if (!text) {
        return nullptr;
    }
    if (!g_utf8_validate_len(text, length, &invalid_byte)) {
        unsigned line = 1;

        for (const char *byte = text; byte < invalid_byte; byte++) {
            if (*byte == '\n') {
                line++;
            }
        }
        ds_error_set(error, DS_BAD_INPUT, "%s:%u: this is not UTF-8 text; save the file as UTF-8",
                     path, line);
        return nullptr;
    }
    if (g_str_has_prefix(text, byte_order_mark)) {
        length -= strlen(byte_order_mark);
        memmove(text, text + strlen(byte_order_mark), length + 1);
    }
    if (size) {
        *size = length;
    }
    return g_steal_pointer(&text);
}

char *get_module_directory(void)
{
    static const char anchor = 0; /* an address inside this library */
    Dl_info library;

    dladdr(&anchor, &library);
    g_autofree char *library_directory = g_path_get_dirname(library.dli_fname);
    return g_build_filename(library_directory, "desim", nullptr);
}

char *ds_data_path(const char *name)
{
    g_autofree char *module_directory = get_module_directory();
    g_autofree char *link = g_build_filename(module_directory, "data", nullptr);
    g_autofree char *data_directory = realpath(link, nullptr);

    return g_build_filename(data_directory ? data_directory : link, name, nullptr);
}

/* Returns the absolute path of `name` in `directory`, or among the examples if it exists only
 * there. `directory` is nullptr for the current one. */
static char *search_input_file(const char *directory, const char *name)
{
    if (g_path_is_absolute(name)) {
        return g_strdup(name);
    }
    g_autofree char *path = directory ? g_build_filename(directory, name, nullptr) : g_strdup(name);

    if (!g_file_test(path, G_FILE_TEST_EXISTS)) {
        g_autofree char *examples = ds_data_path("examples");
        g_autofree char *example = g_build_filename(examples, name, nullptr);

        if (g_file_test(example, G_FILE_TEST_EXISTS)) {
            return g_steal_pointer(&example);
        }
    }
    g_autofree char *current_directory = g_get_current_dir();
    return g_path_is_absolute(path) ? g_steal_pointer(&path)
                                    : g_build_filename(current_directory, path, nullptr);
}

char *ds_file_find(const char *name)
{
    return search_input_file(nullptr, name);
}

char *ds_value_path(const ds_value *value)
{
    g_autofree char *directory =
        get_source_line(value) > 0 ? g_path_get_dirname(get_source_name(value)) : nullptr;

    return search_input_file(directory, ds_as_text(value) ? ds_as_text(value) : "");
}
