/* Derives the label and the scale of an axis from the unit suffix of its columns' names. */
#include "page_layout.h"

#include <string.h>

enum { MAX_LABEL_LENGTH = 40 };

struct unit_family {
    const char *suffix, *quantity;
    const char *units[6]; /* ascending by factors of 1,000 */
    double first_scale;   /* units[0], in the table's unit */
};

static const struct unit_family unit_families[] = {
    {"_ps", "time", {"ps", "ns", "µs", "ms", "s"}, 1},
    {"_ns", "time", {"ns"}, 1},
    {"_us", "time", {"µs"}, 1},
    {"_ms", "time", {"ms"}, 1},
    {"_s", "time", {"s"}, 1},
    {"_cycles", "time", {"cycles"}, 1},
    {"_Bps", "bandwidth", {"B/s", "kB/s", "MB/s", "GB/s", "TB/s"}, 1},
    {"_bytes", "size", {"B", "kB", "MB", "GB", "TB"}, 1},
    {"_GB", "size", {"GB"}, 1},
    {"_J", "energy", {"nJ", "µJ", "mJ", "J", "kJ"}, 1e-9},
    {"_W", "power", {"mW", "W", "kW"}, 1e-3},
    {"_fraction", "fraction", {"%"}, 0.01},
};

static const struct unit_family *find_unit_family(const char *column)
{
    if (g_str_has_suffix(column, "_per_s")) { /* a rate, not a time */
        return nullptr;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(unit_families); i++) {
        if (g_str_has_suffix(column, unit_families[i].suffix)) {
            return &unit_families[i];
        }
    }
    return nullptr;
}

/* Removes `suffix`, and replaces underscores and dots by spaces. */
static const char *format_column_name(ds_context *ctx, const char *column, const char *suffix)
{
    g_autofree char *name = g_strndup(column, strlen(column) - strlen(suffix));

    return ds_printf(ctx, "%s", g_strdelimit(name, "_.", ' '));
}

static const char *append_list_item(ds_context *ctx, const char *list, const char *item)
{
    return ds_printf(ctx, "%s%s%s", list, *list ? ", " : "", item);
}

struct axis_label compute_axis_label(ds_context *ctx, const ds_texts *columns,
                                     const ds_texts *extra_columns, const char *name,
                                     double max_value)
{
    const struct unit_family *family = find_unit_family(columns->items[0]);
    DS_AUTO ds_value *seen_units = ds_new_map();
    const char *unit_list = "";
    const char *column_list = "";

    for (size_t i = 0; i < columns->count + extra_columns->count; i++) {
        bool is_extra = i >= columns->count;
        const char *column =
            is_extra ? extra_columns->items[i - columns->count] : columns->items[i];
        const struct unit_family *column_family = find_unit_family(column);
        const char *unit = column_family ? column_family->suffix + 1 : "no unit";

        if (!ds_get(seen_units, unit)) {
            ds_put(seen_units, unit, nullptr);
            unit_list = append_list_item(ctx, unit_list, unit);
        }
        if (!is_extra) {
            column_list = append_list_item(ctx, column_list, format_column_name(ctx, column, ""));
        }
    }
    /* Columns with different units are not scaled. */
    if (ds_length(seen_units) > 1) {
        return (struct axis_label){ds_printf(ctx, "%s (%s)", name ? name : "value", unit_list), 1};
    }
    if (!family) {
        bool is_too_long = columns->count > 1 && strlen(column_list) > MAX_LABEL_LENGTH;
        const char *default_name = is_too_long ? "value" : column_list;

        return (struct axis_label){name ? name : default_name, 1};
    }
    if (!name) {
        name = columns->count > 1 ? family->quantity
                                  : format_column_name(ctx, columns->items[0], family->suffix);
    }
    const char *const *unit = family->units;
    double scale = family->first_scale;

    for (; unit[1] && max_value >= 2000 * scale; unit++) {
        scale *= 1000;
    }
    return (struct axis_label){ds_printf(ctx, "%s (%s)", name, *unit), scale};
}
