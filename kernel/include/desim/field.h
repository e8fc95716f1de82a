/* Field tables. A plugin lists the members of its state that are parameters, dependencies
 * and statistics; validation, help, results and the reference all come from that list.
 *
 * Every macro takes the struct, the member, and last a help text, after which any member of
 * ds_field may be set:
 *
 *     DS_COUNT(struct mesh, rows, "4", "Rows of the grid", .min = 1, .max = 1024)
 *
 * A member of the wrong C type does not compile. */
#ifndef DESIM_FIELD_H
#define DESIM_FIELD_H

#include <desim/units.h>
#include <desim/value.h>

typedef struct ds_context ds_context;

/* These replace a default value. An optional member stays zero; see also ds_is_set(). */
#define DS_REQUIRED nullptr
#define DS_OPTIONAL ""

typedef enum ds_field_type {
    DS_FIELD_END,
    DS_FIELD_TABLE,
    DS_FIELD_BOOL,
    DS_FIELD_COUNT,
    DS_FIELD_INTEGER,
    DS_FIELD_REAL,
    DS_FIELD_TIME,
    DS_FIELD_SIZE,
    DS_FIELD_RATE,
    DS_FIELD_QUANTITY,
    DS_FIELD_CHOICE,
    DS_FIELD_TEXT,
    DS_FIELD_INPUT,
    DS_FIELD_OUTPUT,
    DS_FIELD_COUNTS,
    DS_FIELD_TEXTS,
    DS_FIELD_RECORDS,
    DS_FIELD_DATA,
    DS_FIELD_NEED,
    DS_FIELD_NEED_ALL,
} ds_field_type;

/* How a statistic is combined over an array. For text and data, the first value is taken. */
typedef enum ds_combine { DS_SUM, DS_MEAN, DS_MAX, DS_MIN, DS_FIRST } ds_combine;

typedef struct ds_field {
    const char *name;
    ds_field_type type;
    bool is_statistic;
    char letter; /* a command's short option */
    size_t offset;
    const char *fallback; /* the default, as a user would type it; for a dependency, a type */
    const char *help;
    double min, max;              /* in base units; a max of 0 means no limit */
    const char *unit;             /* of a quantity */
    const char *choices;          /* "a|b|c" */
    const char *interface;        /* of a dependency */
    const struct ds_field *table; /* of a table or of records */
    size_t record_size;
    ds_combine combine;
    const char *weight;  /* DS_MEAN: the statistic that weights each instance */
    bool unset_is_never; /* an optional time is DS_NEVER, not 0, unless it is given */
    /* For DS_DATA that the plugin passes to ds_instantiate(), as one spec or a list of specs: the
     * `kind` argument. ds_graph_identify() then lists the files of those components too. */
    const char *component_kind;
    uint64_t reserved[2]; /* zero; for later members */
} ds_field;

#define DS_ARRAY(type)                                        \
    struct {                                                  \
        type *items; /* NOLINT(bugprone-macro-parentheses) */ \
        size_t count, capacity;                               \
    }

typedef DS_ARRAY(uint32_t) ds_counts;
typedef DS_ARRAY(const char *) ds_texts;

/* A bound interface, called as x.calls->verb(x.ctx, x.state, ...). If unbound, it is zero. */
#define DS_BINDING(calls_type)   \
    struct {                     \
        const calls_type *calls; \
        ds_context *ctx;         \
        void *state;             \
    }

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* clang-format off */
#define DS_MEMBER(S, m, C) _Generic(((S *)0)->m, C: offsetof(S, m))
#define DS_PARAMETER(T, offset_, m, default_, ...) \
    {.name = #m, .type = T, .offset = offset_, .fallback = default_, .help = __VA_ARGS__}

/* Parameters: (struct, member, default, help, ...). */
#define DS_BOOL(S, m, ...)    DS_PARAMETER(DS_FIELD_BOOL, DS_MEMBER(S, m, bool), m, __VA_ARGS__)
#define DS_COUNT(S, m, ...)   DS_PARAMETER(DS_FIELD_COUNT, DS_MEMBER(S, m, uint32_t), m, __VA_ARGS__)
#define DS_INTEGER(S, m, ...) DS_PARAMETER(DS_FIELD_INTEGER, DS_MEMBER(S, m, uint64_t), m, __VA_ARGS__)
#define DS_REAL(S, m, ...)    DS_PARAMETER(DS_FIELD_REAL, DS_MEMBER(S, m, double), m, __VA_ARGS__)
#define DS_TIME(S, m, ...)    DS_PARAMETER(DS_FIELD_TIME, DS_MEMBER(S, m, ds_time), m, __VA_ARGS__)
#define DS_SIZE(S, m, ...)    DS_PARAMETER(DS_FIELD_SIZE, DS_MEMBER(S, m, uint64_t), m, __VA_ARGS__)
#define DS_RATE(S, m, ...)    DS_PARAMETER(DS_FIELD_RATE, DS_MEMBER(S, m, ds_rate), m, __VA_ARGS__)
#define DS_TEXT(S, m, ...)    DS_PARAMETER(DS_FIELD_TEXT, DS_MEMBER(S, m, const char *), m, __VA_ARGS__)
/* Absolute paths, of a file to read and of one to write. */
#define DS_INPUT_PATH(S, m, ...)  DS_PARAMETER(DS_FIELD_INPUT, DS_MEMBER(S, m, const char *), m, __VA_ARGS__)
#define DS_OUTPUT_PATH(S, m, ...) DS_PARAMETER(DS_FIELD_OUTPUT, DS_MEMBER(S, m, const char *), m, __VA_ARGS__)
/* Integers, as [4, 4], 4x4 or 0-3,7. The range applies to each. */
#define DS_COUNTS(S, m, ...)  DS_PARAMETER(DS_FIELD_COUNTS, DS_MEMBER(S, m, ds_counts), m, __VA_ARGS__)
/* One string or a list; for a command, an option that repeats. */
#define DS_TEXTS(S, m, ...)   DS_PARAMETER(DS_FIELD_TEXTS, DS_MEMBER(S, m, ds_texts), m, __VA_ARGS__)
/* Any value, for the plugin to read. */
#define DS_DATA(S, m, ...)    DS_PARAMETER(DS_FIELD_DATA, DS_MEMBER(S, m, const ds_value *), m, __VA_ARGS__)

/* (struct, member, "unit", default, help, ...): a double in base units. */
#define DS_QUANTITY(S, m, unit_, ...) \
    DS_PARAMETER(DS_FIELD_QUANTITY, DS_MEMBER(S, m, double), m, __VA_ARGS__, .unit = unit_)
/* (struct, member, "a|b|c", default, help, ...): an enum or uint32_t, the choice's index. */
#define DS_CHOICE(S, m, choices_, ...) \
    DS_PARAMETER(DS_FIELD_CHOICE, DS_MEMBER(S, m, uint32_t), m, __VA_ARGS__, .choices = choices_)
/* (struct, member, table, default, help, ...): a list of maps, into a DS_ARRAY of structs. */
#define DS_RECORDS(S, m, table_, ...) \
    DS_PARAMETER(DS_FIELD_RECORDS, offsetof(S, m), m, __VA_ARGS__, .table = table_, \
                 .record_size = sizeof *((S *)0)->m.items)

/* (struct, member, "interface", default type, help): a dependency, in a DS_BINDING. The user may name
 * the provider under the member's name. DS_NEED_ALL fills a DS_ARRAY of bindings. */
#define DS_NEED(S, m, interface_, ...) \
    DS_PARAMETER(DS_FIELD_NEED, offsetof(S, m.calls), m, __VA_ARGS__, .interface = interface_)
#define DS_NEED_ALL(S, m, interface_, ...) \
    DS_PARAMETER(DS_FIELD_NEED_ALL, offsetof(S, m.items), m, __VA_ARGS__, .interface = interface_)

/* (struct, member, help, ...). The name ends in its unit: _ps, _cycles, _bytes, _Bps, _J, _W,
 * _fraction. DS_NEVER, DS_NONE, NaN and nullptr are omitted from the result. The kernel frees a
 * ds_value. */
#define DS_STAT(S, m, ...) \
    {.name = #m, .is_statistic = true, .offset = offsetof(S, m), \
     .type = _Generic(((S *)0)->m, bool: DS_FIELD_BOOL, uint32_t: DS_FIELD_COUNT, \
                      uint64_t: DS_FIELD_INTEGER, double: DS_FIELD_REAL, \
                      const char *: DS_FIELD_TEXT, ds_value *: DS_FIELD_DATA), \
     .help = __VA_ARGS__}

/* Includes the table of a nested struct, with its field names unchanged. */
#define DS_FIELDS(S, m, table_) {.name = #m, .type = DS_FIELD_TABLE, .offset = offsetof(S, m), .table = table_}

#define DS_END {}
/* clang-format on */
/* NOLINTEND(bugprone-macro-parentheses) */

/* Fills `out` from a map by a table, as the kernel does for a component: defaults, units,
 * ranges, unknown keys. `key_path` names the map in messages. The map must outlive DS_DATA. */
bool ds_fields_read(ds_context *ctx, const ds_field *fields, const ds_value *map,
                    const char *key_path, void *out);

/* Returns the name with the smallest edit distance to `word`; nullptr if none is close. */
const char *ds_suggest(const char *word, const char *const *names, size_t count);

/* The same for a message: "; did you mean X?", or "". Use its text within one expression. */
typedef struct ds_hint {
    char text[96];
} ds_hint;

ds_hint ds_did_you_mean(const char *word, const char *const *names, size_t count);

#endif
