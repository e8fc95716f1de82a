/* Chooses a numeric or a categorical x axis, and a linear or a logarithmic one. */
#include "chart.h"

#include "plugins/common/csv_table.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

static int compare_points_by_position(const void *first_item, const void *second_item)
{
    const struct data_point *first = first_item;
    const struct data_point *second = second_item;

    if (first->panel_index != second->panel_index) {
        return first->panel_index < second->panel_index ? -1 : 1;
    }
    if (first->series_index != second->series_index) {
        return first->series_index < second->series_index ? -1 : 1;
    }
    if (first->x != second->x) {
        return first->x < second->x ? -1 : 1;
    }
    return (int)first->tick_index - (int)second->tick_index;
}

/* True if the positions span a factor of 16 or more, and at least half of them are at or below the
 * geometric mean of the extremes, as in 1, 2, 4, 8, 16. */
static bool is_geometric(const double *positions, size_t count)
{
    double min = INFINITY;
    double max = 0;
    size_t low_count = 0;

    for (size_t i = 0; i < count; i++) {
        min = fmin(min, positions[i]);
        max = fmax(max, positions[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (positions[i] <= sqrt(min * max) * 1.001) {
            low_count++;
        }
    }
    return min > 0 && max >= 16 * min && 2 * low_count >= count;
}

/* A single non-numeric cell makes the axis categorical, which the user may not expect. */
static void report_mixed_ticks(const struct chart *chart)
{
    const ds_texts *ticks = &chart->ticks;
    const char *first_quantity = nullptr;
    const char *first_unit = nullptr;
    const char *mismatch = nullptr;

    for (size_t i = 0; i < ticks->count; i++) {
        const char *unit = parse_any_quantity(ticks->items[i]).unit;

        if (unit && !first_quantity) {
            first_quantity = ticks->items[i];
            first_unit = unit;
        } else if (!mismatch && (!unit || strcmp(unit, first_unit) != 0)) {
            mismatch = ticks->items[i];
        }
    }
    if (first_quantity && mismatch) {
        ds_note(chart->ctx,
                "%s: %s is drawn as categories, because '%s' is not a quantity like '%s'",
                chart->name, chart->options.x, mismatch, first_quantity);
    }
}

static void compute_tick_positions(struct chart *chart)
{
    struct chart_options *options = &chart->options;
    const ds_texts *ticks = &chart->ticks;
    const char *unit = parse_any_quantity(ticks->items[0]).unit;

    chart->tick_positions = DS_NEW(chart->ctx, double, ticks->count);
    chart->is_x_numeric = unit && options->style != STYLE_BARS;
    chart->has_x_unit = unit && *unit;
    for (size_t i = 0; chart->is_x_numeric && i < ticks->count; i++) {
        parsed_quantity quantity = parse_any_quantity(ticks->items[i]);

        chart->tick_positions[i] = quantity.value;
        chart->is_x_numeric = g_strcmp0(quantity.unit, unit) == 0;
    }
    for (size_t i = 0; !chart->is_x_numeric && i < ticks->count; i++) {
        chart->tick_positions[i] = (double)i;
    }
    if (!chart->is_x_numeric && options->style != STYLE_BARS) {
        report_mixed_ticks(chart);
    }
    if (options->style == STYLE_AUTO) {
        options->style = chart->is_x_numeric ? STYLE_LINES : STYLE_BARS;
    }
    if (!ds_is_set(chart->ctx, "log_x")) {
        options->log_x = is_geometric(chart->tick_positions, ticks->count);
    }
    options->log_x &= chart->is_x_numeric;
}

static void build_segments(struct chart *chart)
{
    struct data_point *points = chart->points.items;

    for (size_t i = 0; i < chart->points.count; i++) {
        points[i].x = chart->tick_positions[points[i].tick_index];
    }
    qsort(points, chart->points.count, sizeof *points, compare_points_by_position);
    chart->segments =
        DS_NEW(chart->ctx, struct series_segment, chart->panels.count * chart->series.count);
    for (size_t i = 0; i < chart->points.count; i++) {
        struct series_segment *segment =
            get_segment(chart, points[i].panel_index, points[i].series_index);

        if (segment->end == 0) {
            segment->start = i;
        }
        segment->end = i + 1;
        segment->has_values |= points[i].row_count > 0;
        segment->has_reference |= !isnan(points[i].reference_y);
        segment->has_spread |= points[i].y_max > points[i].y_min;
    }
}

static bool check_logarithmic_axes(const struct chart *chart)
{
    bool has_positive_value = false;
    size_t nonpositive_count = 0;

    for (size_t i = 0; i < chart->points.count; i++) {
        const struct data_point *point = &chart->points.items[i];

        if (chart->options.log_x && point->x <= 0) {
            return ds_refuse(chart->ctx, "log_x", "a logarithmic axis cannot show '%s'",
                             chart->ticks.items[point->tick_index]);
        }
        has_positive_value |= get_mean(point) > 0 || point->reference_y > 0;
        if (get_mean(point) <= 0) {
            nonpositive_count++;
        }
    }
    if (chart->options.log_y && !has_positive_value) {
        return ds_refuse(chart->ctx, "log_y", "a logarithmic axis needs a value above 0");
    }
    if (chart->options.log_y && nonpositive_count > 0) {
        ds_note(chart->ctx,
                "%s: %zu data points of 0 or less are omitted from the logarithmic axis",
                chart->name, nonpositive_count);
    }
    return true;
}

bool compute_chart_axes(struct chart *chart)
{
    compute_tick_positions(chart);
    build_segments(chart);
    return check_logarithmic_axes(chart);
}
