/* Reading parameters according to a field table. */
#ifndef GRAPH_FIELDS_H
#define GRAPH_FIELDS_H

#include "kernel/core/simulation.h"
#include "kernel/value/value_internal.h"

/* The layout of every DS_ARRAY. */
typedef DS_ARRAY(void) any_array;

/* Returns a copy in which each nested table is replaced by its fields, to g_free(). */
ds_field *flatten_fields(const ds_field *fields);

/* Returns the parameter or dependency of a flattened table that a user's `key` names, or nullptr.
 * With other separators than the field's name has, `key` must match no second field. */
const ds_field *find_field(const ds_field *fields, const char *key);
/* These return the entry, of `map` or of the component's spec, whose key names the field `name`. */
const ds_value *find_field_value(const ds_field *fields, const ds_value *map, const char *name);
const ds_value *find_setting(const struct component *component, const char *name);

static inline bool is_dependency(const ds_field *field)
{
    return field->type == DS_FIELD_NEED || field->type == DS_FIELD_NEED_ALL;
}

static inline bool has_default(const ds_field *field)
{
    return field->fallback && *field->fallback;
}

struct field_parser {
    ds_context *ctx;
    const char *key_path;        /* names the map in messages; nullptr for a command's options */
    const char *type_name;       /* of a component, whose map may also hold `type` and `count` */
    ds_value *resolved;          /* receives every setting, defaults included */
    ds_value *file_dependencies; /* receives the paths of input files; or nullptr */
};

/* Fills `out` according to a flattened table. Dependencies are only copied to `resolved`. */
bool read_fields(const struct field_parser *parser, const ds_field *fields, const ds_value *map,
                 void *out);

#endif
