/* A component's queries about itself and its run, and its errors and warnings. */
#include "kernel/value/value_internal.h"
#include "simulation.h"

enum { MAX_UNFINISHED_WORK_LINES = 16 };

const char *ds_name(const ds_context *ctx)
{
    return ctx->component->name;
}

const char *ds_type_name(const ds_context *ctx)
{
    return ctx->component->type->name;
}

uint32_t ds_index(const ds_context *ctx)
{
    return get_instance_id(ctx) - ctx->component->first_id;
}

uint32_t ds_array_size(const ds_context *ctx)
{
    return ctx->component->count;
}

void *ds_element(const ds_context *ctx, uint32_t index)
{
    return get_state(get_instance(ctx->component, index));
}

size_t ds_count_components(const ds_context *ctx, const char *kind)
{
    size_t count = 0;

    for (size_t i = 0; i < ctx->simulation->components.count; i++) {
        const struct component *component = ctx->simulation->components.items[i];

        if (strcmp(component->type->plugin.kind, kind) == 0) {
            count += component->count;
        }
    }
    return count;
}

size_t ds_count_providers(const ds_context *ctx, const char *interface)
{
    size_t count = 0;

    for (size_t i = 0; i < ctx->simulation->components.count; i++) {
        const struct component *component = ctx->simulation->components.items[i];

        if (find_operations(component->type, interface)) {
            count += component->count;
        }
    }
    return count;
}

void *ds_get_plugin_data(const ds_context *ctx)
{
    return ctx->component->type->plugin.user_data;
}

void *ds_get_sibling_state(const ds_context *ctx, size_t index)
{
    for (size_t i = 0; i < ctx->simulation->components.count; i++) {
        const struct component *component = ctx->simulation->components.items[i];

        if (component->type->descriptor != ctx->component->type->descriptor) {
            continue;
        }
        if (index < component->count) {
            return get_state(get_instance(component, (uint32_t)index));
        }
        index -= component->count;
    }
    return nullptr;
}

double ds_clock_Hz(const ds_context *ctx)
{
    return ctx->simulation->settings.clock;
}

ds_time ds_until(const ds_context *ctx)
{
    return ctx->simulation->settings.until;
}

uint32_t ds_threads(const ds_context *ctx)
{
    return MAX(ctx->simulation->options.threads, 1);
}

bool ds_is_silent(const ds_context *ctx)
{
    return !ctx->simulation->options.note;
}

uint64_t ds_seed(const ds_context *ctx)
{
    return ctx->simulation->settings.seed;
}

ds_random ds_random_stream(const ds_context *ctx, uint64_t stream)
{
    uint64_t key = ds_hash(ds_seed(ctx));

    for (const char *character = ds_name(ctx); *character; character++) {
        key = ds_hash(key ^ (unsigned char)*character);
    }
    return (ds_random){ds_hash(ds_hash(key + ds_index(ctx)) ^ stream)};
}

const ds_value *ds_graph_of(const ds_context *ctx)
{
    return ctx->simulation->resolved;
}

ds_error *ds_error_of(ds_context *ctx)
{
    return &ctx->simulation->error;
}

/* Returns the name of this instance in messages, to g_free(); nullptr for a command. */
static char *create_label(const ds_context *ctx)
{
    const struct component *component = ctx->component;

    if (!component || component->is_command) {
        return nullptr;
    }
    if (component->is_private) {
        return g_strdup_printf("%s (%s)", component->name, component->type->name);
    }
    return component->count > 1 ? g_strdup_printf("%s[%u]", component->name, ds_index(ctx))
                                : g_strdup(component->name);
}

/* Returns the value whose source location an input error cites. */
static const ds_value *find_error_location(const ds_value *spec, const char *key)
{
    const ds_value *setting = key ? ds_find_entry(spec, key) : nullptr;
    const ds_value *type = ds_find_entry(spec, "type");

    if (setting) {
        return setting;
    }
    return get_source_name(type) ? type : spec;
}

DS_PRINTF(4, 0)
static bool record_error(ds_context *ctx, ds_status status, const char *key, const char *format,
                         va_list arguments)
{
    ds_error *error = ds_error_of(ctx);

    if (error->status != DS_OK) {
        return false;
    }
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    g_autofree char *label = create_label(ctx);
    const ds_value *location =
        status == DS_BAD_INPUT && label ? find_error_location(ctx->component->spec, key) : nullptr;

    ds_error_set(error, status, "%s", message);
    return prefix_error_key(label, key, location, error);
}

bool ds_refuse(ds_context *ctx, const char *key, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    record_error(ctx, DS_BAD_INPUT, key, format, arguments);
    va_end(arguments);
    return false;
}

bool ds_fail(ds_context *ctx, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    record_error(ctx, DS_FAILED, nullptr, format, arguments);
    va_end(arguments);
    return false;
}

bool check_hook_result(ds_context *ctx, bool has_succeeded)
{
    if (!has_succeeded) {
        ds_fail(ctx, "returned false without recording an error");
    }
    return ds_error_of(ctx)->status == DS_OK;
}

void ds_waiting(ds_context *ctx, const char *format, ...)
{
    ds_simulation *simulation = ctx->simulation;
    va_list arguments;

    if (simulation->unfinished_work_count++ < MAX_UNFINISHED_WORK_LINES) {
        g_autofree char *label = create_label(ctx);

        g_string_append_printf(simulation->unfinished_work, "\n  %s: ", label);
        va_start(arguments, format);
        g_string_append_vprintf(simulation->unfinished_work, format, arguments);
        va_end(arguments);
    } else if (simulation->unfinished_work_count == MAX_UNFINISHED_WORK_LINES + 1) {
        g_string_append(simulation->unfinished_work, "\n  and more");
    }
}

void ds_note(ds_context *ctx, const char *format, ...)
{
    const ds_options *options = &ctx->simulation->options;
    va_list arguments;

    if (options->note && !ctx->simulation->are_notes_muted) {
        g_autofree char *label = create_label(ctx);
        g_autoptr(GString) text = g_string_new(label);

        g_string_append(text, label ? ": " : "");
        va_start(arguments, format);
        g_string_append_vprintf(text, format, arguments);
        va_end(arguments);
        options->note(options->user, text->str);
    }
}
