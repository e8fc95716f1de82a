/* Builds the graph of a point, and runs it. The settings are applied in two layers: first the study
 * file's `set`, then the overrides, which are the point's levels and --set. The kernel drops a
 * setting of the first layer that the second makes ineffective, and rejects any other such one. */
#include "point.h"

#include "journal.h"
#include "settings.h"
#include <string.h>

enum { MAX_NEIGHBOR_COUNT = 32, MAX_NOTE_COUNT = 20 };

const char *get_point_label(const struct study *study, const struct point *point,
                            uint32_t axis_index)
{
    const struct part *part = get_point_part(study, point);

    if (axis_index == part->load_axis_index && *point->load) {
        return point->load;
    }
    return get_level(point, &part->axes.items[axis_index])->label;
}

ds_value *create_point_settings(const struct study *study, const struct point *point)
{
    const struct part *part = get_point_part(study, point);
    ds_value *settings = ds_value_copy(part->settings);

    for (uint32_t i = 0; i < part->axes.count; i++) {
        const struct level *level = get_level(point, &part->axes.items[i]);

        override_settings(settings, level->settings);
        if (i == part->load_axis_index && *point->load) {
            ds_put_text(settings, ds_key(level->settings, 0), point->load);
        }
    }
    return settings;
}

/* Returns the value that a level of the point or --set gives to `key`, or nullptr. */
static const ds_value *find_override(const struct part *part, const struct point *point,
                                     const char *key)
{
    for (size_t i = 0; i < part->axes.count; i++) {
        const ds_value *value = ds_get(get_level(point, &part->axes.items[i])->settings, key);

        if (value) {
            return value;
        }
    }
    return ds_get(part->command_line_settings, key);
}

/* Returns the second layer, and sets `*base_settings` to the first. If an override replaces a
 * component by a map, that component's settings stay in the second layer, to apply on top. */
static ds_value *create_overrides(const struct study *study, const struct point *point,
                                  ds_value **base_settings, const char **missing_pattern,
                                  ds_error *error)
{
    const struct part *part = get_point_part(study, point);
    DS_AUTO ds_value *settings = create_point_settings(study, point);
    ds_value *overrides = interpolate_settings(study, settings, missing_pattern, error);

    *base_settings = ds_new_map();
    for (size_t i = 0; i < ds_length(part->settings); i++) {
        const char *key = ds_key(part->settings, i);
        g_autofree char *component_name = g_strndup(key, strcspn(key, "."));

        if (ds_get(overrides, key) && !find_override(part, point, key) &&
            ds_type_of(find_override(part, point, component_name)) != DS_VALUE_MAP) {
            ds_put(*base_settings, key, ds_take(overrides, key));
        }
    }
    return overrides;
}

static ds_value *apply_layers(const struct part *part, const ds_value *base_settings,
                              const ds_value *overrides, const ds_options *options, ds_error *error)
{
    DS_AUTO ds_value *graph = ds_value_copy(part->graph);

    if (!overrides || !ds_graph_apply(graph, base_settings, options, error) ||
        !ds_graph_apply(graph, overrides, options, error)) {
        return nullptr;
    }
    return g_steal_pointer(&graph);
}

ds_value *create_point_graph(const struct study *study, const struct point *point,
                             const char **missing_pattern, const ds_options *options,
                             ds_error *error)
{
    DS_AUTO ds_value *base_settings = nullptr;
    DS_AUTO ds_value *overrides =
        create_overrides(study, point, &base_settings, missing_pattern, error);

    return apply_layers(get_point_part(study, point), base_settings, overrides, options, error);
}

/* Adds the graph of `point`, without the override `omitted_key` (or nullptr), as a variant of
 * `graph`. Returns false if that graph is invalid. */
static bool add_variant(ds_value *graph, const struct study *study, const struct point *point,
                        const char *omitted_key)
{
    const struct part *part = get_point_part(study, point);
    const char *missing_pattern = nullptr;
    ds_error ignored = {};
    DS_AUTO ds_value *base_settings = nullptr;
    DS_AUTO ds_value *overrides =
        create_overrides(study, point, &base_settings, &missing_pattern, &ignored);

    if (overrides && omitted_key) {
        ds_value_free(ds_take(overrides, omitted_key));
    }
    /* The kernel never drops a value without a source location, and a varied key must stay. */
    for (size_t i = 0; i < part->axes.count; i++) {
        ds_value *varied_value = ds_get(overrides, part->axes.items[i].name);

        if (varied_value) {
            ds_value_locate(varied_value, nullptr, 0);
        }
    }
    DS_AUTO ds_value *variant = apply_layers(part, base_settings, overrides, nullptr, &ignored);
    DS_AUTO ds_value *resolved = variant ? ds_graph_resolve(variant, &ignored) : nullptr;

    if (resolved) {
        ds_graph_add_variant(graph, variant);
    }
    return resolved != nullptr;
}

/* A setting of the study file may be meant for other points, or for a plugin type that `point`
 * replaces. So the variants are the points that differ from it on one axis, lowest levels first,
 * and the point itself without each of its type overrides. Returns true if any was added. */
static bool add_related_variants(ds_value *graph, const struct study *study,
                                 const struct point *point)
{
    const struct part *part = get_point_part(study, point);
    uint32_t neighbor_count = 0;
    bool has_variant = false;

    for (uint32_t level_index = 0; level_index < MAX_NEIGHBOR_COUNT; level_index++) {
        for (size_t i = 0; i < part->axes.count && neighbor_count < MAX_NEIGHBOR_COUNT; i++) {
            const struct axis *axis = &part->axes.items[i];
            struct point neighbor = *point;

            if (level_index != get_level_index(point, axis) && level_index < axis->levels.count) {
                neighbor.grid_index += (level_index - get_level_index(point, axis)) * axis->stride;
                has_variant |= add_variant(graph, study, &neighbor, nullptr);
                neighbor_count++;
            }
        }
    }
    for (size_t i = 0; i < part->axes.count; i++) {
        const ds_value *settings = get_level(point, &part->axes.items[i])->settings;

        for (size_t k = 0; k < ds_length(settings); k++) {
            if (g_str_has_suffix(ds_key(settings, k), ".type")) {
                has_variant |= add_variant(graph, study, point, ds_key(settings, k));
            }
        }
    }
    return has_variant;
}

static void collect_note(void *notes, const char *note)
{
    if (ds_length(notes) < MAX_NOTE_COUNT) {
        ds_append(notes, ds_new_text("%s", note));
    }
}

GBytes *run_point(const struct study *study, const struct point *point, uint32_t thread_count)
{
    DS_AUTO ds_value *notes = ds_new_list();
    ds_options options = {.threads = thread_count, .note = collect_note, .user = notes};
    ds_error error = {};
    const char *missing_pattern = nullptr;
    DS_AUTO ds_value *graph = create_point_graph(study, point, &missing_pattern, &options, &error);

    if (missing_pattern) {
        return create_failure_record(point, "refused",
                                     "an input is missing on the machine that ran it");
    }
    ds_value *result = graph ? ds_run(graph, &options, &error) : nullptr;

    /* Only for speed: the variants are built only after a rejection. */
    if (graph && error.status == DS_BAD_INPUT && add_related_variants(graph, study, point)) {
        ds_error_clear(&error);
        result = ds_run(graph, &options, &error);
    }
    if (!result) {
        return create_error_record(point, &error);
    }
    return create_result_record(point, g_steal_pointer(&notes), result);
}
