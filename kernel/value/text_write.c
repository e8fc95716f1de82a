/* The human-readable writer. A key's suffix is its unit: `bound_ps: 2500` is shown as
 * "bound  2.5 ns". Lists of maps become tables. */
#include "value_internal.h"

#include <desim/units.h>
#include <math.h>
#include <string.h>

enum { MAX_INLINE_ITEMS = 16, MAX_RESULT_ROWS = 24, COLUMN_GAP = 2 };

struct text_writer {
    GString *out;
    const char *clock; /* of the graph, shown with values in cycles; or nullptr */
    size_t max_rows;
};

static const struct unit {
    const char *suffix;
    const char *symbol;
    bool takes_prefix;
} units[] = {
    {"_ps", "s", true},   {"_bytes", "B", true},     {"_Bps", "B/s", true},
    {"_J", "J", true},    {"_W", "W", true},         {"_Hz", "Hz", true},
    {"_m", "m", true},    {"_fraction", "%", false}, {"_cycles", "cycles", false},
    {"_ms", "ms", false}, {"_gb", "GB", false},      {"_ratio", "x", false},
};

/* Returns the unit of the suffix of `key`, which may be nullptr; otherwise `outer_unit`. */
static const struct unit *find_unit(const char *key, const struct unit *outer_unit)
{
    for (size_t i = 0; key && i < G_N_ELEMENTS(units); i++) {
        if (g_str_has_suffix(key, units[i].suffix)) {
            return &units[i];
        }
    }
    return outer_unit;
}

static char *create_label(const char *key)
{
    const struct unit *unit = find_unit(key, nullptr);
    /* "link bytes" and "compute cycles" need their suffix to make sense. */
    bool keeps_unit =
        !unit || strcmp(unit->symbol, "B") == 0 || strcmp(unit->symbol, "cycles") == 0;

    return g_strdelimit(g_strndup(key, strlen(key) - (keeps_unit ? 0 : strlen(unit->suffix))), "_",
                        ' ');
}

static char *format_number(double number, const char *integer_text)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];

    if (!integer_text && (fabs(number) < 1e4 || fabs(number) >= 1e15)) {
        return g_strdup(g_ascii_formatd(digits, sizeof digits, "%.4g", number));
    }
    GString *text = g_string_new(
        integer_text ? integer_text : g_ascii_formatd(digits, sizeof digits, "%.0f", number));
    gssize sign_length = number < 0 ? 1 : 0;

    for (gssize offset = (gssize)text->len - 3; offset > sign_length; offset -= 3) {
        g_string_insert_c(text, offset, ',');
    }
    return g_string_free(text, FALSE);
}

static char *format_quantity(const struct text_writer *writer, const ds_value *value,
                             const struct unit *unit)
{
    double number = ds_as_real(value);
    const char *integer_text = ds_type_of(value) == DS_VALUE_INTEGER ? ds_as_text(value) : nullptr;

    if (!unit) {
        return format_number(number, integer_text);
    }
    if (strcmp(unit->symbol, "s") == 0) {
        return g_strdup(number >= 1e12 && number < 1e19
                            ? ds_show_time((ds_time)number).text
                            : ds_show_quantity(number / 1e12, "s").text);
    }
    if (strcmp(unit->symbol, "B") == 0 && integer_text && number >= 0) {
        return g_strdup(ds_show_size((uint64_t)ds_as_integer(value)).text);
    }
    if (unit->takes_prefix) {
        return g_strdup(ds_show_quantity(number, unit->symbol).text);
    }
    if (strcmp(unit->symbol, "%") == 0) {
        g_autofree char *percent = format_number(100 * number, nullptr);
        return g_strconcat(percent, "%", nullptr);
    }
    g_autofree char *digits = format_number(number, integer_text);
    if (strcmp(unit->symbol, "cycles") == 0) {
        return writer->clock ? g_strconcat(digits, " at ", writer->clock, nullptr)
                             : g_strdup(digits);
    }
    return g_strconcat(digits, " ", unit->symbol, nullptr);
}

/* Formats any value on one line. Items without a unit inherit their container's. */
static char *format_inline(const struct text_writer *writer, const ds_value *value,
                           const struct unit *unit)
{
    switch (ds_type_of(value)) {
    case DS_VALUE_NULL:
        return g_strdup("-");
    case DS_VALUE_BOOL:
        return g_strdup(ds_as_integer(value) ? "yes" : "no");
    case DS_VALUE_TEXT:
        return g_utf8_make_valid(ds_as_text(value), -1);
    case DS_VALUE_INTEGER:
    case DS_VALUE_REAL:
        return format_quantity(writer, value, unit);
    default:
        break;
    }
    GString *text = g_string_new(nullptr);
    for (size_t i = 0; i < MIN(ds_length(value), MAX_INLINE_ITEMS); i++) {
        const char *key = ds_key(value, i);
        g_autofree char *label = key ? create_label(key) : nullptr;
        g_autofree char *item = format_inline(writer, ds_item(value, i), find_unit(key, unit));

        g_string_append_printf(text, "%s%s%s%s", i ? ", " : "", key ? label : "", key ? " " : "",
                               item);
    }
    if (ds_length(value) > MAX_INLINE_ITEMS) {
        g_string_append_printf(text, ", ... (%zu in all)", ds_length(value));
    }
    return g_string_free(text, FALSE);
}

static bool is_table(const ds_value *value)
{
    return ds_type_of(value) == DS_VALUE_LIST && ds_type_of(ds_item(value, 0)) == DS_VALUE_MAP;
}

static bool is_section(const ds_value *value)
{
    return is_table(value) || ds_type_of(value) == DS_VALUE_MAP;
}

static void end_line(GString *out)
{
    while (out->len && out->str[out->len - 1] == ' ') {
        g_string_truncate(out, out->len - 1);
    }
    g_string_append_c(out, '\n');
}

static void append_padded(GString *out, const char *text, long width)
{
    g_string_append_printf(out, "%s%*s", text, (int)(width - g_utf8_strlen(text, -1) + COLUMN_GAP),
                           "");
}

static void write_table(const struct text_writer *writer, const ds_value *rows, int indent)
{
    size_t row_count = MIN(ds_length(rows), writer->max_rows);
    DS_AUTO ds_value *columns = ds_new_map();

    for (size_t row = 0; row < row_count; row++) {
        for (size_t column = 0; column < ds_length(ds_item(rows, row)); column++) {
            const char *key = ds_key(ds_item(rows, row), column);
            ds_put(columns, key ? key : "", nullptr);
        }
    }
    size_t column_count = ds_length(columns);
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free); /* by column, then row */
    long *widths = g_new0(long, column_count);

    for (size_t column = 0; column < column_count; column++) {
        const char *key = ds_key(columns, column);

        for (size_t row = 0; row <= row_count; row++) { /* row 0 is the header */
            const ds_value *value = row > 0 ? ds_get(ds_item(rows, row - 1), key) : nullptr;
            char *cell =
                row > 0 ? format_inline(writer, value, find_unit(key, nullptr)) : create_label(key);

            widths[column] = MAX(widths[column], g_utf8_strlen(cell, -1));
            g_ptr_array_add(cells, cell);
        }
    }
    for (size_t row = 0; column_count > 0 && row <= row_count; row++) {
        g_string_append_printf(writer->out, "%*s", indent, "");
        for (size_t column = 0; column < column_count; column++) {
            append_padded(writer->out, cells->pdata[column * (row_count + 1) + row],
                          widths[column]);
        }
        end_line(writer->out);
    }
    g_free(widths);
    if (row_count < ds_length(rows)) {
        g_string_append_printf(writer->out, "%*s... and %zu more; --format json has all\n", indent,
                               "", ds_length(rows) - row_count);
    }
}

static void write_map(const struct text_writer *writer, const ds_value *map,
                      const struct unit *outer_unit, int indent)
{
    long width = 0;

    for (size_t i = 0; i < ds_length(map); i++) {
        g_autofree char *label = create_label(ds_key(map, i));

        if (!is_section(ds_item(map, i))) {
            width = MAX(width, g_utf8_strlen(label, -1));
        }
    }
    for (size_t i = 0; i < ds_length(map); i++) {
        const ds_value *item = ds_item(map, i);
        const struct unit *unit = find_unit(ds_key(map, i), outer_unit);
        g_autofree char *label = create_label(ds_key(map, i));

        if (!is_section(item)) {
            g_autofree char *text = format_inline(writer, item, unit);

            g_string_append_printf(writer->out, "%*s", indent, "");
            append_padded(writer->out, label, width);
            g_string_append(writer->out, text);
            end_line(writer->out);
        } else if (ds_length(item)) {
            g_string_append_printf(writer->out, "%s%*s%s\n",
                                   indent || !writer->out->len ? "" : "\n", indent, "", label);
            if (is_table(item)) {
                write_table(writer, item, indent + COLUMN_GAP);
            } else {
                write_map(writer, item, unit, indent + COLUMN_GAP);
            }
        }
    }
}

static void write_result(struct text_writer *writer, const ds_value *result)
{
    const ds_value *results = ds_get(result, "results");
    DS_AUTO ds_value *summary = ds_new_map();

    writer->clock = ds_as_text(ds_lookup(result, "graph.clock"));
    writer->max_rows = MAX_RESULT_ROWS;
    for (size_t i = 0; i < ds_length(results); i++) {
        const char *name = ds_key(results, i);
        const ds_value *component = ds_get(ds_lookup(result, "graph.components"), name);
        const char *type = ds_as_text(ds_get(component, "type"));

        g_string_append_printf(writer->out, "%s (%s)\n", name, type ? type : "?");
        write_map(writer, ds_item(results, i), nullptr, COLUMN_GAP);
        g_string_append_c(writer->out, '\n');
    }
    ds_put(summary, "simulated_time_ps", ds_value_copy(ds_get(result, "time_ps")));
    ds_put(summary, "events", ds_value_copy(ds_get(result, "events")));
    ds_put(summary, "fingerprint", ds_value_copy(ds_get(result, "fingerprint")));
    write_map(writer, summary, nullptr, 0);
}

void write_text(GString *out, const ds_value *value)
{
    struct text_writer writer = {.out = out, .max_rows = SIZE_MAX};

    if (is_result(value)) {
        write_result(&writer, value);
    } else if (is_table(value)) {
        write_table(&writer, value, 0);
    } else if (ds_type_of(value) == DS_VALUE_MAP) {
        write_map(&writer, value, nullptr, 0);
    } else {
        g_autofree char *text = format_inline(&writer, value, nullptr);
        g_string_append_printf(out, "%s\n", text);
    }
}
