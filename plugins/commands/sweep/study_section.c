/* Merges the sections of a part, and turns the varied keys into axes. */
#include "formula.h"
#include "plugins/common/csv_table.h"
#include "settings.h"
#include "study.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

bool check_value_type(ds_context *ctx, const ds_value *value, ds_value_type type, const char *key)
{
    static const char *const descriptions[] = {[DS_VALUE_TEXT] = "a name",
                                               [DS_VALUE_LIST] = "a list",
                                               [DS_VALUE_MAP] = "a map, as in {key: value}"};

    if (ds_type_of(value) != DS_VALUE_NULL && ds_type_of(value) != type) {
        return ds_value_refuse(value, ds_error_of(ctx), "%s: expected %s", key, descriptions[type]);
    }
    return true;
}

/* `source`, the value of `key`, is a map or a list of maps, which can combine YAML aliases. */
static bool merge_settings(ds_context *ctx, ds_value *target, const ds_value *source,
                           const char *key)
{
    if (ds_type_of(source) == DS_VALUE_LIST) {
        for (size_t i = 0; i < ds_length(source); i++) {
            if (!merge_settings(ctx, target, ds_item(source, i), key)) {
                return false;
            }
        }
        return true;
    }
    override_settings(target, source);
    return check_value_type(ctx, source, DS_VALUE_MAP, key);
}

static bool check_column_name(ds_context *ctx, const char *name, const ds_value *location)
{
    static const char *const reserved[] = {"point", "part", "status", "reason", "time_ps", nullptr};

    if (g_strv_contains(reserved, name)) {
        return ds_value_refuse(location, ds_error_of(ctx),
                               "the results have a column '%s' already; choose another name", name);
    }
    return true;
}

/* A formula column is stored as a variable. */
static bool add_formula_columns(ds_context *ctx, ds_value *settings, const ds_value *columns)
{
    if (!check_value_type(ctx, columns, DS_VALUE_MAP, "columns")) {
        return false;
    }
    for (size_t i = 0; i < ds_length(columns); i++) {
        const char *name = ds_key(columns, i);
        const ds_value *formula = ds_item(columns, i);

        if (!ds_as_text(formula) ||
            evaluate_formula(ds_as_text(formula), &(struct formula_scope){}).is_malformed) {
            return ds_value_refuse(formula, ds_error_of(ctx),
                                   "columns.%s: expected a formula, as in 2 * (time_ps + 1ns)",
                                   name);
        }
        if (!check_column_name(ctx, name, formula)) {
            return false;
        }
        ds_put(settings, ds_printf(ctx, "$%s", name), ds_value_copy(formula));
    }
    return true;
}

/* Accumulates the settings into `settings` and the varied keys into `vary`. For each other key,
 * `merged` gets the value of the last section that has one. */
static bool merge_sections(ds_context *ctx, const struct study_section *sections,
                           ds_value *settings, ds_value *vary, struct study_section *merged)
{
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        const struct study_section *section = &sections[i];

        if (!check_value_type(ctx, section->variants, DS_VALUE_MAP, "variants") ||
            !check_value_type(ctx, section->saturation, DS_VALUE_TEXT, "saturation") ||
            !add_formula_columns(ctx, settings, section->columns) ||
            !merge_settings(ctx, settings, section->set, "set")) {
            return false;
        }
        if (ds_length(section->variants)) {
            ds_put(vary, "variant", ds_value_copy(section->variants));
        }
        if (!merge_settings(ctx, vary, section->vary, "vary")) {
            return false;
        }
        merged->graph = section->graph ? section->graph : merged->graph;
        merged->baseline = section->baseline ? section->baseline : merged->baseline;
        merged->saturation = section->saturation ? section->saturation : merged->saturation;
        merged->seeds = section->seeds ? section->seeds : merged->seeds;
        merged->timeout = section->timeout ? section->timeout : merged->timeout;
    }
    return true;
}

static bool read_graph(ds_context *ctx, struct part *part, const ds_value *file_name,
                       const ds_invocation *invocation)
{
    ds_error *error = ds_error_of(ctx);

    if (!invocation->graph && invocation->operands.count == 0) {
        return ds_error_set(error, DS_BAD_INPUT, "sweep: give a study file, or -g FILE");
    }
    if (!invocation->graph && !ds_as_text(file_name)) {
        return ds_error_set(error, DS_BAD_INPUT, "%s: graph: name a graph file",
                            invocation->operands.items[0]);
    }
    g_autofree char *path =
        invocation->graph ? g_strdup(invocation->graph) : ds_value_path(file_name);

    part->graph = ds_adopt(ctx, ds_graph_read(path, &invocation->options, error));
    return part->graph != nullptr;
}

/* The load key of a saturation search gets default values, unless it is varied already. */
static bool add_load_values(ds_context *ctx, ds_value *vary, const ds_value *saturation)
{
    const char *key = ds_as_text(saturation);

    if (!ds_get(vary, key)) {
        ds_value_locate(ds_put(vary, key, ds_new_text("0.05..1:+0.05")), "saturation", 0);
    }
    if (ds_type_of(ds_get(vary, key)) == DS_VALUE_MAP) {
        return ds_value_refuse(
            saturation, ds_error_of(ctx),
            "saturation: '%s' names variants; expected the key that sets the load", key);
    }
    return true;
}

/* The seeds are consecutive, and start at the seed of the settings or of the graph. */
static bool add_seed_values(ds_context *ctx, const struct part *part, ds_value *vary,
                            uint32_t seed_count)
{
    const ds_value *setting = ds_get(part->settings, "seed");
    const ds_value *given = setting ? setting : ds_get(part->graph, "seed");
    uint64_t first_seed = 1;
    ds_error error = {};

    if (ds_get(vary, "seed")) {
        return ds_value_refuse(ds_get(vary, "seed"), ds_error_of(ctx),
                               "seed is varied, so seeds cannot be given too");
    }
    if (ds_as_text(given) && !ds_parse_integer(ds_as_text(given), &first_seed, &error)) {
        return ds_value_refuse(given, ds_error_of(ctx), "seed: %s", error.message);
    }
    ds_value *seeds = ds_put(vary, "seed", ds_new_list());

    for (uint32_t i = 0; i < seed_count; i++) {
        ds_append(seeds, ds_new_text("%" PRIu64, first_seed + i));
    }
    ds_value_locate(seeds, "seeds", 0);
    return true;
}

/* `spec` is either the values of `key`, or a map from the names of variants to their settings. */
static bool add_levels(ds_context *ctx, struct axis *axis, const char *key, const ds_value *spec)
{
    bool has_variants = ds_type_of(spec) == DS_VALUE_MAP;
    const ds_value *values =
        has_variants ? spec : ds_adopt(ctx, expand_values(spec, ds_error_of(ctx)));
    g_autoptr(GHashTable) seen_labels = g_hash_table_new(g_str_hash, g_str_equal);

    if (!values) {
        return false;
    }
    if (ds_length(values) == 0) {
        return ds_value_refuse(spec, ds_error_of(ctx), "%s: there are no values", key);
    }
    for (size_t i = 0; i < ds_length(values); i++) {
        ds_value *settings = ds_adopt(ctx, ds_new_map());
        const char *label =
            has_variants ? ds_key(values, i) : format_label(ctx, ds_item(values, i));

        if (!has_variants) {
            ds_put(settings, key, ds_value_copy(ds_item(values, i)));
        } else if (!merge_settings(ctx, settings, ds_item(values, i), label)) {
            return false;
        }
        if (!g_hash_table_add(seen_labels, (char *)label)) {
            return ds_value_refuse(spec, ds_error_of(ctx), "%s: '%s' is given twice", key, label);
        }
        *DS_PUSH(ctx, &axis->levels) = (struct level){label, settings};
    }
    return true;
}

/* The axis of the variable "$x" is named "x". */
static const char *get_axis_name(const char *key)
{
    return *key == '$' ? key + 1 : key;
}

static bool add_axes(ds_context *ctx, struct part *part, const ds_value *vary)
{
    uint64_t point_count = 1;

    for (size_t i = 0; i < ds_length(vary); i++) {
        const char *key = ds_key(vary, i);
        struct axis *axis = DS_PUSH(ctx, &part->axes);

        *axis = (struct axis){.name = get_axis_name(key), .baseline_index = DS_NONE};
        if (!check_column_name(ctx, axis->name, ds_item(vary, i)) ||
            !add_levels(ctx, axis, key, ds_item(vary, i))) {
            return false;
        }
        point_count *= axis->levels.count;
        if (point_count > MAX_POINT_COUNT) {
            return ds_value_refuse(ds_item(vary, i), ds_error_of(ctx),
                                   "%s: the sweep has more than %d points", key, MAX_POINT_COUNT);
        }
    }
    part->point_count = (uint32_t)point_count;
    uint32_t stride = part->point_count;

    for (size_t i = 0; i < part->axes.count; i++) {
        stride /= (uint32_t)part->axes.items[i].levels.count;
        part->axes.items[i].stride = stride;
    }
    return true;
}

static uint32_t find_axis(const struct part *part, const char *key)
{
    for (uint32_t i = 0; i < part->axes.count; i++) {
        if (strcmp(part->axes.items[i].name, get_axis_name(key)) == 0) {
            return i;
        }
    }
    return DS_NONE;
}

/* `key` is nullptr without a saturation search. The search generates loads without a unit, so the
 * given ones must have none. */
static bool set_load_axis(ds_context *ctx, struct part *part, const char *key)
{
    part->load_axis_index = key ? find_axis(part, key) : DS_NONE;
    if (part->load_axis_index == DS_NONE) {
        return true;
    }
    const struct axis *axis = &part->axes.items[part->load_axis_index];

    for (size_t i = 0; i < axis->levels.count; i++) {
        const struct level *level = &axis->levels.items[i];

        if (g_strcmp0(parse_any_quantity(level->label).unit, "") != 0) {
            return ds_value_refuse(ds_item(level->settings, 0), ds_error_of(ctx),
                                   "saturation: expected loads without a unit, but %s is '%s'",
                                   axis->name, level->label);
        }
    }
    return true;
}

/* The names of variables and components are exact. A graph normalizes all other keys. */
static const char *find_key_owner(const ds_value *key_owners, const char *key)
{
    const char *dot = strchr(key, '.');
    size_t exact_length = dot ? (size_t)(dot - key) + 1 : 0;

    for (size_t i = 0; *key != '$' && i < ds_length(key_owners); i++) {
        const char *other_key = ds_key(key_owners, i);

        if (strncmp(key, other_key, exact_length) == 0 && ds_keys_match(key, other_key)) {
            return ds_as_text(ds_item(key_owners, i));
        }
    }
    return ds_as_text(ds_get(key_owners, key));
}

/* Rejects a key that an axis sets if --set or another axis sets it too, because the level's label
 * would then be wrong. With `seeds`, --set may give the first seed. */
static bool check_key_conflicts(ds_context *ctx, const struct part *part, bool has_seeds)
{
    DS_AUTO ds_value *key_owners = ds_new_map();

    for (size_t i = 0; i < ds_length(part->command_line_settings); i++) {
        const char *key = ds_key(part->command_line_settings, i);

        if (!has_seeds || strcmp(key, "seed") != 0) {
            ds_put_text(key_owners, key, "--set");
        }
    }
    for (size_t i = 0; i < part->axes.count; i++) {
        const struct axis *axis = &part->axes.items[i];

        for (size_t level_index = 0; level_index < axis->levels.count; level_index++) {
            DS_AUTO ds_value *keys = list_assigned_keys(axis->levels.items[level_index].settings);

            for (size_t k = 0; k < ds_length(keys); k++) {
                const char *owner = find_key_owner(key_owners, ds_key(keys, k));

                if (!owner) {
                    ds_put_text(key_owners, ds_key(keys, k), axis->name);
                } else if (strcmp(owner, axis->name) != 0) {
                    return ds_value_refuse(ds_item(keys, k), ds_error_of(ctx),
                                           "%s is varied here, and also set by %s", ds_key(keys, k),
                                           owner);
                }
            }
        }
    }
    return true;
}

/* Compares quantities by value, so that 1MiB equals 1024KiB. */
static bool is_same_label(const char *first, const char *second)
{
    parsed_quantity first_quantity = parse_any_quantity(first);
    parsed_quantity second_quantity = parse_any_quantity(second);

    return strcmp(first, second) == 0 || (first_quantity.value == second_quantity.value &&
                                          strcmp(first_quantity.unit, second_quantity.unit) == 0);
}

static bool set_baseline_level(ds_context *ctx, struct part *part, const char *key,
                               const ds_value *value)
{
    uint32_t axis_index = find_axis(part, key);
    const char *label = format_label(ctx, value);

    if (axis_index == DS_NONE) {
        return ds_value_refuse(value, ds_error_of(ctx), "baseline: '%s' is not varied", key);
    }
    struct axis *axis = &part->axes.items[axis_index];

    for (uint32_t i = 0; i < axis->levels.count; i++) {
        if (is_same_label(axis->levels.items[i].label, label)) {
            axis->baseline_index = i;
            part->has_baseline = true;
            return true;
        }
    }
    return ds_value_refuse(value, ds_error_of(ctx), "baseline: %s is never '%s'", key, label);
}

/* `baseline` is the name of a variant, or a map from varied keys to values. */
static bool set_baseline(ds_context *ctx, struct part *part, const ds_value *baseline)
{
    if (ds_as_text(baseline)) {
        return set_baseline_level(ctx, part, "variant", baseline);
    }
    if (!check_value_type(ctx, baseline, DS_VALUE_MAP, "baseline")) {
        return false;
    }
    for (size_t i = 0; i < ds_length(baseline); i++) {
        if (!set_baseline_level(ctx, part, ds_key(baseline, i), ds_item(baseline, i))) {
            return false;
        }
    }
    return true;
}

bool build_part(ds_context *ctx, const struct study_section sections[SECTION_COUNT],
                const ds_invocation *invocation, struct part *part)
{
    ds_value *vary = ds_adopt(ctx, ds_new_map());
    struct study_section merged = {};

    *part = (struct part){.name = sections[SECTION_PART].name,
                          .settings = ds_adopt(ctx, ds_new_map()),
                          .command_line_settings = sections[SECTION_COMMAND_LINE].set};
    if (!merge_sections(ctx, sections, part->settings, vary, &merged) ||
        !read_graph(ctx, part, merged.graph, invocation)) {
        return false;
    }
    const char *load_key = ds_as_text(merged.saturation);

    part->timeout = merged.timeout;
    if (load_key && !add_load_values(ctx, vary, merged.saturation)) {
        return false;
    }
    if (merged.seeds && !add_seed_values(ctx, part, vary, merged.seeds)) {
        return false;
    }
    if (!add_axes(ctx, part, vary) || !set_load_axis(ctx, part, load_key) ||
        !check_key_conflicts(ctx, part, merged.seeds > 0)) {
        return false;
    }
    return set_baseline(ctx, part, merged.baseline);
}
