/* Values: trees of maps, lists and scalars. Graphs, results and reports are values.
 *
 * A container owns its items. Maps keep their order. Every accessor accepts nullptr for a missing
 * value, so lookups can be chained. A value read from a file has a source location. */
#ifndef DESIM_VALUE_H
#define DESIM_VALUE_H

#include <desim/error.h>
#include <stddef.h>
#include <stdint.h>

typedef struct ds_value ds_value;

typedef enum ds_value_type {
    DS_VALUE_NULL,
    DS_VALUE_BOOL,
    DS_VALUE_INTEGER,
    DS_VALUE_REAL,
    DS_VALUE_TEXT,
    DS_VALUE_LIST,
    DS_VALUE_MAP,
} ds_value_type;

ds_value *ds_new_null(void);
ds_value *ds_new_bool(bool boolean);
ds_value *ds_new_integer(int64_t number);
ds_value *ds_new_real(double number); /* null unless finite */
DS_PRINTF(1, 2) ds_value *ds_new_text(const char *format, ...);
ds_value *ds_new_list(void);
ds_value *ds_new_map(void);
ds_value *ds_value_copy(const ds_value *value);
void ds_value_free(ds_value *value);

static inline void ds_value_cleanup(ds_value **value)
{
    ds_value_free(*value);
}

/* Declares a value that is freed at the end of its scope: DS_AUTO ds_value *graph = ... */
#define DS_AUTO [[gnu::cleanup(ds_value_cleanup)]]

/* These take ownership of `item` and return it. ds_put() replaces an entry of the same key. */
ds_value *ds_append(ds_value *list, ds_value *item);
ds_value *ds_put(ds_value *map, const char *key, ds_value *item);
/* Stores a copy of `text`; does nothing if it is nullptr. */
void ds_put_text(ds_value *map, const char *key, const char *text);
/* Removes an entry and transfers it to the caller; nullptr if there is none. */
ds_value *ds_take(ds_value *map, const char *key);

ds_value_type ds_type_of(const ds_value *value);
size_t ds_length(const ds_value *container);
ds_value *ds_item(const ds_value *container, size_t index);
const char *ds_key(const ds_value *map, size_t index);
ds_value *ds_get(const ds_value *map, const char *key);
ds_value *ds_lookup(const ds_value *map, const char *dotted_path);

/* Compares keys that users write. It ignores letter case, and any space, hyphen or underscore that
 * is not part of a number: "in flight" is "InFlight", but neither "1-2" nor "-12" is "12". */
bool ds_keys_match(const char *a, const char *b);
/* ds_get() with that comparison. An entry that has the same separators as `key` is preferred. */
ds_value *ds_find_entry(const ds_value *map, const char *key);

const char *ds_as_text(const ds_value *scalar); /* any scalar but null; else nullptr */
int64_t ds_as_integer(const ds_value *value);   /* an integer or a bool; else 0 */
double ds_as_real(const ds_value *value);       /* an integer or a real; else NaN */

/* The scalar under `key` as a string, or "". */
const char *ds_text_at(const ds_value *map, const char *key);

/* Sets the source location of a value and its items. With line 0, `source` is a label ("--set"). */
void ds_value_locate(ds_value *value, const char *source, uint32_t line);
/* The same, with the source location of `other`. */
void ds_value_locate_at(ds_value *value, const ds_value *other);

/* Records DS_BAD_INPUT as "file:line: message". Returns false. */
DS_PRINTF(3, 4)
bool ds_value_refuse(const ds_value *value, ds_error *error, const char *format, ...);

/* The input file that a text value names: relative to the file that holds the value, else
 * among the examples. The path is absolute, may not exist, and is the caller's to free(). */
char *ds_value_path(const ds_value *value);

/* YAML, and so JSON. Scalars load as text, since only their consumer knows their type; an
 * empty or `null` one loads as null. docs/graphs.md has the limits. */
ds_value *ds_yaml_read(const char *path, ds_error *error);
ds_value *ds_yaml_parse(const char *text, size_t size, const char *source, ds_error *error);

/* Reads the object at `*offset` and advances `*offset` past it, to read a log record by record. */
ds_value *ds_msgpack_parse(const char *data, size_t size, size_t *offset, ds_error *error);

typedef enum ds_format {
    DS_FORMAT_TEXT, /* human-readable; units come from the keys' suffixes */
    DS_FORMAT_JSON,
    DS_FORMAT_CSV, /* one row per map; nested keys are dotted */
    DS_FORMAT_MSGPACK,
    DS_FORMAT_YAML,
} ds_format;

/* Returns the bytes, followed by a NUL, for the caller to free(). `size` may be nullptr. */
char *ds_value_format(const ds_value *value, ds_format format, size_t *size);

/* Writes as ds_file_write() does. */
bool ds_value_write(const ds_value *value, ds_format format, const char *path, ds_error *error);

#endif
