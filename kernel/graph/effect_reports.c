/* Collects the reports of plugins on the effect of inputs, and compares inputs with defaults. */
#include "effect_reports.h"
#include "fields.h"

enum {
    MAX_KEY_LENGTH = 128,
    MAX_REPORT_COUNT = 1024, /* past this, records are not reported: one rejects the graph */
};

/* ---- Defaults ---- */

ds_value *resolve_default(ds_context *ctx, const ds_field *field)
{
    ds_field table[] = {*field, DS_END};
    DS_AUTO ds_value *resolved = ds_new_map();
    any_array member = {}; /* the largest type of a parameter */

    table[0].offset = 0;
    read_fields(&(struct field_parser){.ctx = ctx, .key_path = "", .resolved = resolved}, table,
                nullptr, &member);
    return ds_take(resolved, field->name);
}

static bool is_default_value(ds_context *ctx, const ds_field *field, const ds_value *resolved)
{
    DS_AUTO ds_value *default_value = resolve_default(ctx, field);

    if (!default_value || !resolved) {
        return !default_value && !resolved;
    }
    g_autofree char *expected = ds_value_format(default_value, DS_FORMAT_JSON, nullptr);
    g_autofree char *actual = ds_value_format(resolved, DS_FORMAT_JSON, nullptr);
    return strcmp(expected, actual) == 0;
}

static bool is_default_provider(const struct component *provider)
{
    const ds_simulation *simulation = get_instance(provider, 0)->simulation;
    const char *type = provider->type->qualified_name;

    for (size_t i = 0; i < simulation->components.count; i++) {
        const ds_field *field = simulation->components.items[i]->type->fields;

        for (; field->name; field++) {
            if (is_dependency(field) && g_strcmp0(field->fallback, type) == 0) {
                return true;
            }
        }
    }
    return false;
}

/* Whether the kernel would have added the same component by itself. */
static bool is_default_component(const struct component *component)
{
    for (const ds_field *field = component->type->fields; field->name; field++) {
        const ds_value *resolved = ds_get(component->resolved, field->name);

        if (!field->is_statistic && resolved &&
            (!field->fallback || !is_default_value(get_instance(component, 0), field, resolved))) {
            return false;
        }
    }
    return is_default_provider(component);
}

static bool lists_default(const struct effect_report *report)
{
    if (!report->key_path) {
        return is_default_component(report->component);
    }
    return report->field && is_default_value(get_instance(report->component, 0), report->field,
                                             ds_get(report->resolved, report->field->name));
}

enum effect_decision classify_report(const struct effect_report *report)
{
    enum value_origin origin = get_value_origin(report->value);
    bool is_required = report->field && !report->field->fallback;

    if (report->has_effect || is_required || (origin != ORIGIN_OVERRIDE && lists_default(report))) {
        return EFFECT_ACCEPTED;
    }
    return origin == ORIGIN_RESULT ? EFFECT_DROPPED : EFFECT_REJECTED;
}

/* ---- Reports ---- */

static bool is_user_supplied(const ds_value *value)
{
    return ds_type_of(value) != DS_VALUE_NULL && get_source_name(value) &&
           get_value_origin(value) != ORIGIN_RESOLVED;
}

bool is_same_occurrence(const ds_value *a, const ds_value *b)
{
    return get_source_name(a) == get_source_name(b) && get_source_line(a) == get_source_line(b) &&
           g_strcmp0(ds_as_text(a), ds_as_text(b)) == 0;
}

/* An algorithm that runs others may instantiate one map many times, so two reports are about
 * the same input if they agree in name and location. */
static bool is_same_input(const struct effect_report *a, const struct effect_report *b)
{
    return strcmp(a->component->name, b->component->name) == 0 &&
           g_strcmp0(a->key_path, b->key_path) == 0 && is_same_occurrence(a->value, b->value);
}

struct effect_report *find_report(const ds_simulation *simulation,
                                  const struct effect_report *report)
{
    for (size_t i = 0; i < simulation->effect_reports.count; i++) {
        if (is_same_input(&simulation->effect_reports.items[i], report)) {
            return &simulation->effect_reports.items[i];
        }
    }
    return nullptr;
}

DS_PRINTF(3, 0)
static void append_report(ds_context *ctx, struct effect_report report, const char *format,
                          va_list arguments)
{
    va_list copy;

    va_copy(copy, arguments);
    g_autofree char *reason = g_strdup_vprintf(format, copy);
    va_end(copy);
    report.reason = ds_printf(ctx, "%s", reason);
    *DS_PUSH(ctx, &ctx->simulation->effect_reports) = report;
}

/* Copies the first of the space-separated `*keys` to `key`, and advances `*keys`. */
static bool take_next_key(const char **keys, char key[static MAX_KEY_LENGTH])
{
    *keys += strspn(*keys, " ");
    size_t length = strcspn(*keys, " ");

    g_strlcpy(key, *keys, MIN(length + 1, MAX_KEY_LENGTH));
    *keys += length;
    return length > 0;
}

/* `key` is nullptr for the component itself. */
DS_PRINTF(4, 0)
static bool report_key(ds_context *ctx, const char *key, bool has_effect, const char *format,
                       va_list arguments)
{
    const struct component *component = ctx->component;
    const ds_field *field = key ? find_field(component->type->fields, key) : nullptr;
    struct effect_report report = {
        .component = component,
        .key_path = field ? field->name : g_intern_string(key),
        .field = field,
        .value = find_setting(component, key ? key : "type"),
        .resolved = component->resolved,
        .has_effect = has_effect,
    };

    if (key && !field && strcmp(key, "count") != 0) {
        return ds_fail(ctx, "ds_report_effect: the plugin has no parameter '%s'", key);
    }
    if (component->is_command && !has_effect && report.value) {
        g_autofree char *reason = g_strdup_vprintf(format, arguments);

        return ds_refuse(ctx, key, "has no effect: %s", reason);
    }
    if (component->is_command || !is_user_supplied(report.value)) {
        return true;
    }
    struct effect_report *earlier = find_report(ctx->simulation, &report);
    if (earlier) {
        earlier->has_effect = earlier->has_effect || has_effect;
    } else {
        append_report(ctx, report, format, arguments);
    }
    return true;
}

bool ds_report_effect(ds_context *ctx, const char *keys, bool has_effect, const char *format, ...)
{
    char key[MAX_KEY_LENGTH];
    bool is_accepted = true;
    va_list arguments;

    va_start(arguments, format);
    if (!keys) {
        is_accepted = report_key(ctx, nullptr, has_effect, format, arguments);
    } else if (strcmp(keys, "*") == 0) {
        for (const ds_field *field = ctx->component->type->fields; is_accepted && field->name;
             field++) {
            if (!field->is_statistic && !is_dependency(field)) {
                is_accepted = report_key(ctx, field->name, has_effect, format, arguments);
            }
        }
    } else {
        while (is_accepted && take_next_key(&keys, key)) {
            is_accepted = report_key(ctx, key, has_effect, format, arguments);
        }
    }
    va_end(arguments);
    return is_accepted;
}

void ds_report_record_effect(ds_context *ctx, const char *list_key, size_t record_index,
                             const char *keys, bool has_effect, const char *format, ...)
{
    const struct component *component = ctx->component;
    const ds_value *list = has_effect ? nullptr : find_setting(component, list_key);
    const ds_value *record = get_list_item(list, record_index);
    char key[MAX_KEY_LENGTH];
    va_list arguments;

    va_start(arguments, format);
    while (record && take_next_key(&keys, key) &&
           ctx->simulation->effect_reports.count < MAX_REPORT_COUNT) {
        if (!is_user_supplied(ds_find_entry(record, key))) {
            continue;
        }
        g_autofree ds_field *table =
            flatten_fields(find_field(component->type->fields, list_key)->table);
        struct effect_report report = {
            .component = component,
            .key_path = key,
            .field = find_field(table, key),
            .value = find_field_value(table, record, key),
            .resolved = ds_item(ds_get(component->resolved, list_key), record_index),
        };
        if (is_user_supplied(report.value) && classify_report(&report) != EFFECT_ACCEPTED) {
            report.key_path = ds_printf(ctx, "%s[%zu].%s", list_key, record_index, key);
            report.field = memcpy(DS_NEW(ctx, ds_field, 1), report.field, sizeof(ds_field));
            append_report(ctx, report, format, arguments);
        }
    }
    va_end(arguments);
}
