/* The part of kernel/value that the rest of the kernel uses and that is not installed. */
#ifndef VALUE_VALUE_INTERNAL_H
#define VALUE_VALUE_INTERNAL_H

#include <desim/value.h>
#include <glib.h>

/* A value's source location is nullptr, a file with a line from 1, or a label with line 0. */
const char *get_source_name(const ds_value *value);
uint32_t get_source_line(const ds_value *value);
/* Sets the location of `value`, but not of its items. `source` must be interned. */
void set_source_location(ds_value *value, const char *source, uint32_t line);
/* Gives `value` the location of `original`. Returns `value`. */
ds_value *copy_source_location(ds_value *value, const ds_value *original);

/* Prepends the location of `value` to the error. Returns false. */
bool prefix_error_location(const ds_value *value, ds_error *error);
/* Prepends "location: key_path.key: ", or "--key: " if `key_path` is nullptr. Returns false. */
bool prefix_error_key(const char *key_path, const char *key, const ds_value *value,
                      ds_error *error);

/* How a value entered a graph, which decides what happens if it has no effect. */
enum value_origin {
    ORIGIN_FILE,     /* or a program, if it has no source location */
    ORIGIN_OVERRIDE, /* --set, or a study */
    ORIGIN_RESULT,   /* the graph of a stored result */
    ORIGIN_RESOLVED, /* a copy in a resolved graph, which nested simulations start from */
};

enum value_origin get_value_origin(const ds_value *value);
/* Sets the origin of the value and of all that it contains. Returns the value. */
ds_value *set_value_origin(ds_value *value, enum value_origin origin);

/* A map may refer to an immutable earlier version of itself, which its copies share. */
const ds_value *get_snapshot(const ds_value *map);
/* Makes a copy of `content` the map's snapshot. The earlier ones follow it if `keeps_history`. */
void push_snapshot(ds_value *map, const ds_value *content, bool keeps_history);

/* These treat a value that is no list as a list of one item. */
size_t get_list_length(const ds_value *value);
const ds_value *get_list_item(const ds_value *value, size_t index);

/* Whether `value` has the shape that ds_run() returns. */
bool is_result(const ds_value *value);

/* Whether YAML reads `text`, unquoted, as null. */
bool is_yaml_null(const char *text);

/* Stricter than ds_keys_match(): ignores only letter case, and a hyphen for an underscore. It is
 * for keys that no table lists, where `a_b` and `ab` may be different keys. */
bool is_same_key(const char *a, const char *b);
ds_value *find_same_key(const ds_value *map, const char *key);

/* Returns "a" or "an". */
const char *get_article(const char *noun);

/* Returns the directory of the bundled modules, to g_free(). */
char *get_module_directory(void);

void write_text(GString *out, const ds_value *value);
void write_json(GString *out, const ds_value *value);
void write_csv(GString *out, const ds_value *value);
void write_msgpack(GString *out, const ds_value *value);
void write_yaml(GString *out, const ds_value *value);

#endif
