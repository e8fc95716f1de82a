/* Expands ${formula} and input:PATTERN in the settings of a point. */
#include "formula.h"
#include "plugins/common/csv_table.h"
#include "point.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

/* If `formula` is just the name of a variable or setting that holds a quantity or a non-numeric
 * string, appends that value verbatim. Returns false if `formula` has no value. */
static bool append_formula_value(GString *output, const char *formula, const ds_value *settings)
{
    g_autofree char *variable_key = g_strconcat("$", formula, nullptr);
    const ds_value *variable = ds_get(settings, variable_key);
    const char *literal = ds_as_text(variable ? variable : ds_get(settings, formula));
    double value = evaluate_formula(formula, &(struct formula_scope){.settings = settings}).value;

    if (literal && (isnan(value) || parse_any_quantity(literal).unit)) {
        g_string_append(output, literal);
        return true;
    }
    g_string_append_printf(output, "%.15g", value);
    return !isnan(value);
}

static ds_value *interpolate_string(const ds_value *value, const ds_value *settings,
                                    ds_error *error)
{
    g_autoptr(GString) output = g_string_new(nullptr);
    const char *cursor = ds_as_text(value);

    for (const char *start = strstr(cursor, "${"); start && strchr(start, '}');
         start = strstr(cursor, "${")) {
        const char *end = strchr(start, '}');
        g_autofree char *formula = g_strstrip(g_strndup(start + 2, (size_t)(end - start - 2)));

        g_string_append_len(output, cursor, start - cursor);
        if (!append_formula_value(output, formula, settings)) {
            ds_value_refuse(value, error, "${%s} has no value; a variable is set as $name",
                            formula);
            return nullptr;
        }
        cursor = end + 1;
    }
    ds_value *expanded = ds_new_text("%s%s", output->str, cursor);

    ds_value_locate_at(expanded, value);
    return expanded;
}

/* Returns the first path, in sorted order, whose base name matches `pattern`. */
static ds_value *find_input_path(const struct study *study, const char *pattern,
                                 const char **missing_pattern)
{
    const char *match = nullptr;

    for (size_t i = 0; i < study->input_paths.count; i++) {
        const char *path = study->input_paths.items[i];

        if (fnmatch(pattern, strrchr(path, '/') + 1, FNM_CASEFOLD) == 0 &&
            (!match || strcmp(path, match) < 0)) {
            match = path;
        }
    }
    if (!match) {
        *missing_pattern = g_intern_string(pattern);
        return nullptr;
    }
    return ds_new_text("%s", match);
}

static ds_value *interpolate_value(const struct study *study, const ds_value *settings,
                                   const ds_value *value, const char **missing_pattern,
                                   ds_error *error)
{
    const char *string = ds_type_of(value) == DS_VALUE_TEXT ? ds_as_text(value) : "";
    bool is_map = ds_type_of(value) == DS_VALUE_MAP;

    if (g_str_has_prefix(string, INPUT_PREFIX)) {
        DS_AUTO ds_value *expanded = interpolate_string(value, settings, error);

        if (!expanded) {
            return nullptr;
        }
        return find_input_path(study, ds_as_text(expanded) + strlen(INPUT_PREFIX), missing_pattern);
    }
    if (strstr(string, "${")) {
        return interpolate_string(value, settings, error);
    }
    if (ds_length(value) == 0) {
        return ds_value_copy(value);
    }
    DS_AUTO ds_value *copy = is_map ? ds_new_map() : ds_new_list();

    ds_value_locate_at(copy, value);
    for (size_t i = 0; i < ds_length(value); i++) {
        if (is_map && *ds_key(value, i) == '$') {
            continue;
        }
        ds_value *item =
            interpolate_value(study, settings, ds_item(value, i), missing_pattern, error);

        if (!item) {
            return nullptr;
        }
        if (is_map) {
            ds_put(copy, ds_key(value, i), item);
        } else {
            ds_append(copy, item);
        }
    }
    return g_steal_pointer(&copy);
}

ds_value *interpolate_settings(const struct study *study, const ds_value *settings,
                               const char **missing_pattern, ds_error *error)
{
    return interpolate_value(study, settings, settings, missing_pattern, error);
}
