/* Expands value lists. A range is FIRST..LAST with an optional step: :+INCREMENT or :xFACTOR. */
#include "settings.h"

#include "plugins/common/csv_table.h"
#include <glib.h>
#include <math.h>
#include <string.h>

struct range {
    double first, last, step;
    bool is_geometric; /* `step` is a factor */
    const char *first_unit, *last_unit;
    bool is_in_base_units; /* the units differ, so the numbers have been converted */
};

static bool split_quantity(char *text, double *number, const char **unit)
{
    char *end = nullptr;

    *number = g_ascii_strtod(g_strstrip(text), &end);
    *unit = end + strspn(end, " ");
    return end != text && isfinite(*number);
}

/* Returns the size of `unit` in base units, or NaN if `reference_unit` has another dimension. */
static double get_unit_scale(const char *unit, const char *reference_unit)
{
    g_autofree char *text = g_strconcat("1", unit, nullptr);
    g_autofree char *reference_text = g_strconcat("1", reference_unit, nullptr);
    parsed_quantity quantity = parse_any_quantity(text);
    parsed_quantity reference = parse_any_quantity(reference_text);

    return g_strcmp0(quantity.unit, reference.unit) == 0 ? quantity.value : NAN;
}

/* `step` may be nullptr. Returns an error message, or nullptr. */
static const char *parse_range(char *first, char *last, char *step, struct range *range)
{
    const char *step_unit = "";

    *range = (struct range){.step = 1};
    if (!split_quantity(first, &range->first, &range->first_unit) ||
        !split_quantity(last, &range->last, &range->last_unit)) {
        return "both ends must be numbers";
    }
    const char *unit = range->first_unit;

    if (step) {
        step = g_strstrip(step);
        range->is_geometric = *step == 'x' || *step == 'X' || *step == '*';
        if (!split_quantity(range->is_geometric ? step + 1 : step, &range->step, &step_unit) ||
            (range->is_geometric && *step_unit)) {
            return "the step must be a factor (:x2) or an increment (:+4)";
        }
    } else if (*unit || range->first != floor(range->first)) {
        return "it needs a step, as in :x2 or :+0.1";
    }
    range->is_in_base_units = strcmp(range->last_unit, unit) != 0 ||
                              (!range->is_geometric && strcmp(step_unit, unit) != 0);
    if (range->is_in_base_units) {
        range->first *= get_unit_scale(unit, unit);
        range->last *= get_unit_scale(range->last_unit, unit);
        range->step *= range->is_geometric ? 1 : get_unit_scale(step_unit, unit);
    }
    if (isnan(range->first + range->last + range->step)) {
        return "its ends and its step need units of one kind";
    }
    if (range->last < range->first) {
        return "it must be ascending";
    }
    if (range->is_geometric ? range->step <= 1 || range->first <= 0 : range->step <= 0) {
        return "its step never reaches the end";
    }
    return nullptr;
}

/* A converted value gets the largest unit in which it is an integer: 1MiB, not 1024KiB. */
static ds_value *format_range_value(const struct range *range, double value)
{
    static const char *const binary_units[] = {"TiB", "GiB", "MiB", "KiB", "B", nullptr};
    static const char *const decimal_units[] = {"TB", "GB", "MB", "kB", "B", nullptr};
    static const char *const time_units[] = {"s", "ms", "us", "ns", "ps", nullptr};
    const char *first_unit = range->first_unit;
    const char *const *units = decimal_units;

    if (!range->is_in_base_units) {
        return ds_new_text("%.15g%s", value, first_unit);
    }
    if (isfinite(get_unit_scale("s", first_unit))) {
        units = time_units;
    } else if (strchr(first_unit, 'i') || strchr(range->last_unit, 'i')) {
        units = binary_units;
    }
    for (const char *const *unit = units; *unit; unit++) {
        double number = round(value) / get_unit_scale(*unit, first_unit);

        if (number == floor(number)) {
            return ds_new_text("%.0f%s", number, *unit);
        }
    }
    return ds_new_text("%.15g%s", value / get_unit_scale(first_unit, first_unit), first_unit);
}

static bool append_range(ds_value *list, const char *text, const ds_value *location,
                         ds_error *error)
{
    g_auto(GStrv) first_and_rest = g_strsplit(text, "..", 2);
    /* g_strsplit() would return no element for an empty string. */
    g_auto(GStrv) last_and_step = g_strsplit(*first_and_rest[1] ? first_and_rest[1] : " ", ":", 2);
    struct range range;
    const char *message =
        parse_range(first_and_rest[0], last_and_step[0], last_and_step[1], &range);

    if (message) {
        return ds_value_refuse(location, error, "the range '%s': %s", text, message);
    }
    double step_count = range.is_geometric ? log(range.last / range.first) / log(range.step)
                                           : (range.last - range.first) / range.step;

    if (step_count + (double)ds_length(list) >= MAX_POINT_COUNT) {
        return ds_value_refuse(location, error, "the range '%s' has more than %d values", text,
                               MAX_POINT_COUNT);
    }
    /* The tolerance keeps the last value if step_count was rounded down. */
    for (int i = 0; i <= (int)(step_count + 1e-9); i++) {
        double value =
            range.is_geometric ? range.first * pow(range.step, i) : range.first + range.step * i;

        ds_value_locate_at(ds_append(list, format_range_value(&range, value)), location);
    }
    return true;
}

/* A range starts with a number. "/.." marks a path. */
static bool is_range(const char *text)
{
    if (!text) {
        return false;
    }
    const char *digits = *text == '-' || *text == '.' ? text + 1 : text;

    return g_ascii_isdigit(*digits) && strstr(text, "..") && !strstr(text, "/..");
}

ds_value *parse_literal(const char *text, const ds_value *location, ds_error *error)
{
    bool is_yaml = (*text && strchr("{[\"'", *text)) || strcmp(text, "null") == 0;
    ds_value *value =
        is_yaml ? ds_yaml_parse(text, strlen(text), text, error) : ds_new_text("%s", text);

    if (value) {
        ds_value_locate_at(value, location);
    }
    return value;
}

/* Returns the end of `text`, or its first comma outside brackets and a leading quoted string. */
static const char *find_item_end(const char *text)
{
    const char *cursor = text + strspn(text, " ");

    if ((*cursor == '"' || *cursor == '\'') && strchr(cursor + 1, *cursor)) {
        cursor = strchr(cursor + 1, *cursor) + 1;
    }
    for (int depth = 0; *cursor && (*cursor != ',' || depth > 0); cursor++) {
        if (*cursor == '{' || *cursor == '[') {
            depth++;
        } else if (*cursor == '}' || *cursor == ']') {
            depth--;
        }
    }
    return cursor;
}

static bool append_comma_separated_items(ds_value *list, const ds_value *spec, ds_error *error)
{
    for (const char *cursor = ds_as_text(spec); *cursor;) {
        const char *end = find_item_end(cursor);
        g_autofree char *item = g_strstrip(g_strndup(cursor, (size_t)(end - cursor)));

        cursor = *end ? end + 1 : end;
        if (is_range(item)) {
            if (!append_range(list, item, spec, error)) {
                return false;
            }
        } else if (*item) {
            ds_value *value = parse_literal(item, spec, error);

            if (!value) {
                return false;
            }
            ds_append(list, value);
        }
    }
    return true;
}

ds_value *expand_values(const ds_value *spec, ds_error *error)
{
    DS_AUTO ds_value *list = ds_new_list();

    if (ds_as_text(spec) && !append_comma_separated_items(list, spec, error)) {
        return nullptr;
    }
    for (size_t i = 0; i < ds_length(spec); i++) {
        const ds_value *item = ds_item(spec, i);

        if (!is_range(ds_as_text(item))) {
            ds_append(list, ds_value_copy(item));
        } else if (!append_range(list, ds_as_text(item), item, error)) {
            return nullptr;
        }
    }
    return g_steal_pointer(&list);
}
