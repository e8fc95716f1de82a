/* Value trees, with their source locations, origins and snapshots. */
#include "value_internal.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MIN_INDEXED_COUNT = 24 }; /* a smaller map is searched linearly */

struct entry {
    char *key; /* nullptr in a list */
    ds_value *value;
};

struct ds_value {
    ds_value_type type : 8;
    enum value_origin origin : 8;
    uint32_t line;
    const char *source; /* interned */
    union {
        int64_t integer;
        double real;
        ds_value **snapshot; /* of a map: a reference-counted box, or nullptr */
    };
    struct entry *entries;
    size_t count, capacity;
    GHashTable *index; /* of a large map: key -> entry index + 1 */
    char text[];       /* of any scalar but null */
};

/* Reserves `length` bytes of text. calloc() would bypass the allocator's thread cache. */
static ds_value *create_value(ds_value_type type, size_t length)
{
    ds_value *value = g_malloc(sizeof *value + length + 1);

    *value = (ds_value){.type = type};
    value->text[length] = '\0';
    return value;
}

static ds_value *create_scalar(ds_value_type type, const char *text)
{
    size_t length = strlen(text);
    ds_value *value = create_value(type, length);

    memcpy(value->text, text, length);
    return value;
}

ds_value *ds_new_null(void)
{
    return create_value(DS_VALUE_NULL, 0);
}

ds_value *ds_new_bool(bool boolean)
{
    ds_value *value = create_scalar(DS_VALUE_BOOL, boolean ? "true" : "false");

    value->integer = boolean;
    return value;
}

ds_value *ds_new_integer(int64_t number)
{
    char digits[24];

    snprintf(digits, sizeof digits, "%" PRId64, number);
    ds_value *value = create_scalar(DS_VALUE_INTEGER, digits);
    value->integer = number;
    return value;
}

ds_value *ds_new_real(double number)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];

    if (!isfinite(number)) {
        return ds_new_null();
    }
    g_ascii_formatd(digits, sizeof digits, "%.15g", number);
    ds_value *value = create_scalar(DS_VALUE_REAL, digits);
    value->real = number;
    return value;
}

ds_value *ds_new_text(const char *format, ...)
{
    g_autofree char *formatted = nullptr;
    const char *text = nullptr;
    va_list arguments;

    va_start(arguments, format);
    if (strcmp(format, "%s") == 0) { /* Only for speed: most calls just copy a string. */
        text = va_arg(arguments, const char *);
    } else {
        formatted = g_strdup_vprintf(format, arguments);
        text = formatted;
    }
    va_end(arguments);
    return create_scalar(DS_VALUE_TEXT, text ? text : "");
}

ds_value *ds_new_list(void)
{
    return create_value(DS_VALUE_LIST, 0);
}

ds_value *ds_new_map(void)
{
    return create_value(DS_VALUE_MAP, 0);
}

/* Adds the entries from index `first` on to the hash table, if the map is large enough for one. */
static void update_index(ds_value *map, size_t first)
{
    if (!map->index) {
        if (map->count < MIN_INDEXED_COUNT) {
            return;
        }
        map->index = g_hash_table_new(g_str_hash, g_str_equal);
        first = 0;
    }
    for (size_t i = first; i < map->count; i++) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): GLib's way to store a number
        g_hash_table_insert(map->index, map->entries[i].key, GSIZE_TO_POINTER(i + 1));
    }
}

static ds_value *add_entry(ds_value *container, const char *key, ds_value *item)
{
    if (container->count == container->capacity) {
        container->capacity = 2 * container->capacity + 4;
        container->entries = g_renew(struct entry, container->entries, container->capacity);
    }
    container->entries[container->count++] = (struct entry){g_strdup(key), item};
    if (key) {
        update_index(container, container->count - 1);
    }
    return item;
}

static struct entry *find_entry(const ds_value *map, const char *key)
{
    if (ds_type_of(map) != DS_VALUE_MAP) {
        return nullptr;
    }
    if (map->index) {
        size_t position = GPOINTER_TO_SIZE(g_hash_table_lookup(map->index, key));
        return position ? &map->entries[position - 1] : nullptr;
    }
    for (size_t i = 0; i < map->count; i++) {
        if (*map->entries[i].key == *key && strcmp(map->entries[i].key, key) == 0) {
            return &map->entries[i];
        }
    }
    return nullptr;
}

ds_value *ds_value_copy(const ds_value *value)
{
    if (!value) {
        return nullptr;
    }
    ds_value *copy = create_scalar(value->type, value->text);
    set_source_location(copy, value->source, value->line);
    copy->origin = value->origin;
    copy->integer = value->integer;
    if (get_snapshot(value)) {
        copy->snapshot = g_atomic_rc_box_acquire(value->snapshot);
    }
    copy->entries = g_new(struct entry, value->count);
    copy->capacity = value->count;
    for (size_t i = 0; i < value->count; i++) {
        add_entry(copy, value->entries[i].key, ds_value_copy(value->entries[i].value));
    }
    return copy;
}

static void free_boxed_value(void *box)
{
    ds_value_free(*(ds_value **)box);
}

static void release_snapshot(ds_value *value)
{
    if (value->type == DS_VALUE_MAP && value->snapshot) {
        g_atomic_rc_box_release_full(g_steal_pointer(&value->snapshot), free_boxed_value);
    }
}

const ds_value *get_snapshot(const ds_value *map)
{
    return ds_type_of(map) == DS_VALUE_MAP && map->snapshot ? *map->snapshot : nullptr;
}

void push_snapshot(ds_value *map, const ds_value *content, bool keeps_history)
{
    ds_value **snapshot = g_atomic_rc_box_new(ds_value *);

    g_assert(ds_type_of(map) == DS_VALUE_MAP && ds_type_of(content) == DS_VALUE_MAP);
    if (!keeps_history) {
        release_snapshot(map);
    }
    *snapshot = ds_value_copy(content);
    release_snapshot(*snapshot);
    (*snapshot)->snapshot = map->snapshot;
    map->snapshot = snapshot;
}

void ds_value_free(ds_value *value)
{
    if (!value) {
        return;
    }
    release_snapshot(value);
    for (size_t i = 0; i < value->count; i++) {
        g_free(value->entries[i].key);
        ds_value_free(value->entries[i].value);
    }
    g_clear_pointer(&value->index, g_hash_table_unref);
    g_free(value->entries);
    g_free(value);
}

ds_value *ds_append(ds_value *list, ds_value *item)
{
    g_assert(ds_type_of(list) == DS_VALUE_LIST);
    return add_entry(list, nullptr, item ? item : ds_new_null());
}

ds_value *ds_put(ds_value *map, const char *key, ds_value *item)
{
    struct entry *entry = find_entry(map, key);

    g_assert(ds_type_of(map) == DS_VALUE_MAP);
    item = item ? item : ds_new_null();
    if (!entry) {
        return add_entry(map, key, item);
    }
    ds_value_free(entry->value);
    entry->value = item;
    return item;
}

void ds_put_text(ds_value *map, const char *key, const char *text)
{
    if (text) {
        ds_put(map, key, create_scalar(DS_VALUE_TEXT, text));
    }
}

ds_value *ds_take(ds_value *map, const char *key)
{
    struct entry *entry = find_entry(map, key);

    if (!entry) {
        return nullptr;
    }
    struct entry removed = *entry;
    size_t position = (size_t)(entry - map->entries);

    if (map->index) {
        g_hash_table_remove(map->index, key);
    }
    memmove(entry, entry + 1, (--map->count - position) * sizeof *entry);
    update_index(map, position);
    g_free(removed.key);
    return removed.value;
}

ds_value_type ds_type_of(const ds_value *value)
{
    return value ? value->type : DS_VALUE_NULL;
}

size_t ds_length(const ds_value *container)
{
    return container ? container->count : 0;
}

ds_value *ds_item(const ds_value *container, size_t index)
{
    return index < ds_length(container) ? container->entries[index].value : nullptr;
}

const char *ds_key(const ds_value *map, size_t index)
{
    return index < ds_length(map) ? map->entries[index].key : nullptr;
}

ds_value *ds_get(const ds_value *map, const char *key)
{
    const struct entry *entry = find_entry(map, key);

    return entry ? entry->value : nullptr;
}

ds_value *ds_lookup(const ds_value *map, const char *dotted_path)
{
    const char *dot = strchr(dotted_path, '.');

    if (!dot) {
        return ds_get(map, dotted_path);
    }
    g_autofree char *key = g_strndup(dotted_path, (size_t)(dot - dotted_path));
    return ds_lookup(ds_get(map, key), dot + 1);
}

const char *ds_as_text(const ds_value *scalar)
{
    ds_value_type type = ds_type_of(scalar);

    return type == DS_VALUE_NULL || type == DS_VALUE_LIST || type == DS_VALUE_MAP ? nullptr
                                                                                  : scalar->text;
}

const char *ds_text_at(const ds_value *map, const char *key)
{
    const char *text = ds_as_text(ds_get(map, key));

    return text ? text : "";
}

int64_t ds_as_integer(const ds_value *value)
{
    ds_value_type type = ds_type_of(value);

    return type == DS_VALUE_INTEGER || type == DS_VALUE_BOOL ? value->integer : 0;
}

double ds_as_real(const ds_value *value)
{
    if (ds_type_of(value) == DS_VALUE_INTEGER) {
        return (double)value->integer;
    }
    return ds_type_of(value) == DS_VALUE_REAL ? value->real : NAN;
}

const char *get_source_name(const ds_value *value)
{
    return value ? value->source : nullptr;
}

uint32_t get_source_line(const ds_value *value)
{
    return value ? value->line : 0;
}

void set_source_location(ds_value *value, const char *source, uint32_t line)
{
    value->source = source;
    value->line = line;
}

ds_value *copy_source_location(ds_value *value, const ds_value *original)
{
    set_source_location(value, get_source_name(original), get_source_line(original));
    return value;
}

enum value_origin get_value_origin(const ds_value *value)
{
    return value ? value->origin : ORIGIN_FILE;
}

ds_value *set_value_origin(ds_value *value, enum value_origin origin)
{
    value->origin = origin;
    for (size_t i = 0; i < value->count; i++) {
        set_value_origin(value->entries[i].value, origin);
    }
    return value;
}

void ds_value_locate(ds_value *value, const char *source, uint32_t line)
{
    set_source_location(value, g_intern_string(source), line);
    for (size_t i = 0; i < value->count; i++) {
        ds_value_locate(value->entries[i].value, source, line);
    }
}

void ds_value_locate_at(ds_value *value, const ds_value *other)
{
    ds_value_locate(value, get_source_name(other), get_source_line(other));
}

bool prefix_error_location(const ds_value *value, ds_error *error)
{
    if (get_source_line(value)) {
        return ds_error_prefix(error, "%s:%u: ", value->source, value->line);
    }
    if (get_source_name(value)) {
        ds_error_prefix(error, "%s: ", value->source);
    }
    return false;
}

bool ds_value_refuse(const ds_value *value, ds_error *error, const char *format, ...)
{
    va_list arguments;

    if (error->status != DS_OK) {
        return false;
    }
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    ds_error_set(error, DS_BAD_INPUT, "%s", message);
    return prefix_error_location(value, error);
}

bool prefix_error_key(const char *key_path, const char *key, const ds_value *value, ds_error *error)
{
    if (key_path) {
        ds_error_prefix(error, "%s%s%.80s: ", key_path, key && *key_path ? "." : "",
                        key ? key : "");
        return prefix_error_location(value, error);
    }
    if (key) {
        g_autofree char *option = g_strdelimit(g_strdup(key), "_", '-');
        ds_error_prefix(error, "--%s: ", option);
    }
    return false;
}

size_t get_list_length(const ds_value *value)
{
    return ds_type_of(value) == DS_VALUE_LIST ? ds_length(value) : 1;
}

const ds_value *get_list_item(const ds_value *value, size_t index)
{
    return ds_type_of(value) == DS_VALUE_LIST ? ds_item(value, index) : value;
}

bool is_result(const ds_value *value)
{
    return ds_type_of(ds_get(value, "results")) == DS_VALUE_MAP &&
           ds_type_of(ds_get(value, "graph")) == DS_VALUE_MAP;
}
