/* Every input has an effect or is rejected. This is the policy for an ineffective input. It is:
 *   accepted  if a program generated it, or if a file merely lists the default;
 *   dropped   with a warning, if it comes from a stored result, or took effect before a later
 *             layer of overrides (kernel/graph/graph.h);
 *   rejected  otherwise. */
#include "kernel/graph/components.h"
#include "kernel/graph/effect_reports.h"
#include "kernel/value/value_internal.h"
#include "run.h"

/* ---- Earlier layers ---- */

static bool contains_setting(const ds_value *map, const char *key, const ds_value *setting)
{
    const ds_value *entry = ds_find_entry(map, key);

    if (entry && is_same_occurrence(entry, setting)) {
        return true;
    }
    for (size_t i = 0; i < ds_length(map); i++) {
        if (contains_setting(ds_item(map, i), key, setting)) {
            return true;
        }
    }
    return false;
}

static bool is_input_in_layer(const ds_value *layer, const struct effect_report *report)
{
    const char *key = report->field ? report->field->name : report->key_path;

    return contains_setting(ds_get(ds_get(layer, "components"), report->component->name),
                            key ? key : "type", report->value);
}

static bool set_up_layer(ds_simulation *simulation, void *)
{
    if (!set_up_components(simulation)) {
        return false;
    }
    report_unused_components(simulation);
    return true;
}

/* Drops the inputs that took effect in `layer`. If the layer cannot be set up by itself, that is
 * not known, and its inputs are dropped too. */
static void drop_overridden_inputs(ds_simulation *simulation, const ds_value *layer)
{
    ds_simulation *layer_simulation = nullptr;
    bool is_set_up = false;

    for (size_t i = 0; i < simulation->effect_reports.count; i++) {
        struct effect_report *report = &simulation->effect_reports.items[i];

        if (report->decision != EFFECT_REJECTED || !is_input_in_layer(layer, report)) {
            continue;
        }
        if (!layer_simulation) {
            ds_options options = ds_get_nested_options(&simulation->root);

            options.parent = nullptr; /* an override may be what makes the graph fit in memory */
            layer_simulation = create_simulation(layer, &options, true);
            is_set_up = call_protected(layer_simulation, set_up_layer, nullptr);
        }
        const struct effect_report *layer_report =
            is_set_up ? find_report(layer_simulation, report) : nullptr;

        if (!layer_report || layer_report->has_effect) {
            report->decision = EFFECT_DROPPED;
        }
    }
    ds_simulation_free(layer_simulation);
}

/* ---- The policy ---- */

static bool is_component_report(const struct effect_report *report)
{
    return !report->key_path && !report->component->is_private;
}

static void warn_of_dropped_input(const struct effect_report *report)
{
    const ds_options *options = &get_instance(report->component, 0)->simulation->options;
    g_autofree char *note =
        g_strdup_printf("%s: dropped%s%s, which has no effect: %s", report->component->name,
                        report->key_path ? " " : " this component",
                        report->key_path ? report->key_path : "", report->reason);

    if (options->note) {
        options->note(options->user, note);
    }
}

/* The setting changes nothing, so only the resolved graph needs the default restored. */
static void restore_default(const struct effect_report *report)
{
    ds_value *default_value = resolve_default(get_instance(report->component, 0), report->field);

    if (default_value) {
        ds_put(report->resolved, report->field->name, default_value);
    } else {
        ds_value_free(ds_take(report->resolved, report->field->name));
    }
}

/* Returns whether any component is dropped; the caller then builds the graph again. */
static bool drop_components(ds_simulation *simulation)
{
    for (size_t i = 0; i < simulation->effect_reports.count; i++) {
        const struct effect_report *report = &simulation->effect_reports.items[i];

        if (report->decision == EFFECT_DROPPED && is_component_report(report)) {
            ds_append(simulation->dropped_components, ds_new_text("%s", report->component->name));
            warn_of_dropped_input(report);
        }
    }
    return ds_length(simulation->dropped_components) > 0;
}

/* Components come before settings, since an unused component explains its settings. */
static bool reject_inputs(ds_simulation *simulation, bool only_components)
{
    for (size_t i = 0; i < simulation->effect_reports.count; i++) {
        const struct effect_report *report = &simulation->effect_reports.items[i];

        if (report->decision == EFFECT_REJECTED &&
            (!only_components || is_component_report(report))) {
            ds_error_set(&simulation->error, DS_BAD_INPUT, "has no effect: %s", report->reason);
            return prefix_error_key(report->component->name, report->key_path, report->value,
                                    &simulation->error);
        }
    }
    return true;
}

bool check_effects(ds_simulation *simulation, bool keeps_stored_settings)
{
    report_unused_components(simulation);
    for (size_t i = 0; i < simulation->effect_reports.count; i++) {
        struct effect_report *report = &simulation->effect_reports.items[i];

        report->decision = classify_report(report);
    }
    for (const ds_value *layer = get_snapshot(simulation->graph); layer;
         layer = get_snapshot(layer)) {
        drop_overridden_inputs(simulation, layer);
    }
    if (!reject_inputs(simulation, true) || drop_components(simulation) ||
        !reject_inputs(simulation, false)) {
        return false;
    }
    bool is_changed = false;
    for (size_t i = 0; i < simulation->effect_reports.count; i++) {
        const struct effect_report *report = &simulation->effect_reports.items[i];

        if (report->decision != EFFECT_DROPPED) {
            continue;
        }
        warn_of_dropped_input(report);
        if (report->field &&
            (!keeps_stored_settings || get_value_origin(report->value) != ORIGIN_RESULT)) {
            restore_default(report);
            is_changed = true;
        }
    }
    if (is_changed) {
        collect_resolved_components(simulation);
    }
    return true;
}
