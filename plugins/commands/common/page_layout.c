/* Sizes a chart's page. gnuplot cannot measure text before it draws, so the widths of labels are
 * estimated from their lengths. */
#include "page_layout.h"

#include <math.h>
#include <string.h>

constexpr int PANEL_WIDTH = 440;
constexpr int PANEL_HEIGHT = 270;
constexpr int CHARACTER_WIDTH = 7;
constexpr int DIGIT_WIDTH = 10; /* in the tick labels of the y axis */
constexpr int Y_LABEL_WIDTH = 44;
constexpr int MIN_LEFT_MARGIN = 84;
constexpr int TICK_LABEL_GAP = 8;
constexpr int LEGEND_SYMBOL_WIDTH = 50;
constexpr long MAX_NAME_LENGTH = 60; /* longer names get no more space */

static long get_max_name_length(const ds_texts *names)
{
    long max_length = 0;

    for (size_t i = 0; i < names->count; i++) {
        max_length = MAX(max_length, g_utf8_strlen(names->items[i], -1));
    }
    return MIN(max_length, MAX_NAME_LENGTH);
}

static void compute_axes(const struct chart *chart, struct page_layout *layout)
{
    const struct chart_options *options = &chart->options;
    const char *x_column = options->x;
    double y_max = 0;

    layout->x_min = INFINITY;
    for (size_t i = 0; i < chart->points.count; i++) {
        const struct data_point *point = &chart->points.items[i];

        layout->x_min = fmin(layout->x_min, point->x);
        layout->x_max = fmax(layout->x_max, point->x);
        y_max = fmax(y_max, fmax(point->y_max, point->reference_y));
    }
    layout->has_explicit_ticks = !chart->is_x_numeric || chart->has_x_unit ||
                                 (options->log_x && chart->ticks.count <= MAX_NUMERIC_TICK_LABELS);
    if (layout->has_explicit_ticks) {
        layout->x_axis = (struct axis_label){options->x_label ? options->x_label : x_column, 1};
    } else {
        layout->x_axis = compute_axis_label(chart->ctx, &(ds_texts){.items = &x_column, .count = 1},
                                            &(ds_texts){}, options->x_label, layout->x_max);
    }
    layout->y_axis = compute_axis_label(chart->ctx, &options->y, &options->also, options->y_label,
                                        options->y_max > 0 ? options->y_max : y_max);
}

/* Returns an upper bound on the length of the tick labels of an axis that ends near 10^exponent. */
static int estimate_tick_label_length(int exponent, bool is_logarithmic)
{
    const double mantissas[] = {is_logarithmic ? 1 : 1.1, is_logarithmic ? 10 : 0.2};
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    size_t length = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(mantissas); i++) {
        g_ascii_formatd(text, sizeof text, "%g", mantissas[i] * pow(10, exponent));
        length = MAX(length, strlen(text));
    }
    return (int)length;
}

/* gnuplot puts the y label left of the longest tick label, and omits it if that is off the page. */
static int compute_left_margin(const struct chart *chart, double y_scale)
{
    const struct chart_options *options = &chart->options;
    double min_magnitude = options->y_max > 0 ? options->y_max : INFINITY;
    double max_magnitude = options->y_max;
    int sign_length = 0;
    int length = 0;

    for (size_t i = 0; i < chart->points.count; i++) {
        const struct data_point *point = &chart->points.items[i];
        const double values[] = {point->y_min, point->y_max, point->reference_y};

        for (size_t k = 0; k < G_N_ELEMENTS(values); k++) {
            if (fabs(values[k]) > 0) {
                min_magnitude = fmin(min_magnitude, fabs(values[k]));
            }
            max_magnitude = fmax(max_magnitude, fabs(values[k]));
            sign_length = values[k] < 0 ? 1 : sign_length;
        }
    }
    if (max_magnitude == 0) {
        return MIN_LEFT_MARGIN;
    }
    /* The largest value sets the ticks of a linear axis, but each panel has its own axis. */
    if (!options->log_y && chart->panels.count == 1 && options->y_max == 0) {
        min_magnitude = max_magnitude;
    }
    for (int exponent = (int)floor(log10(min_magnitude) - log10(y_scale));
         exponent <= log10(max_magnitude) - log10(y_scale) + 1e-9; exponent++) {
        length = MAX(length, estimate_tick_label_length(exponent, options->log_y));
    }
    return MAX(MIN_LEFT_MARGIN, Y_LABEL_WIDTH + DIGIT_WIDTH * (length + sign_length));
}

static int count_legend_rows(const struct chart *chart, int page_width)
{
    size_t entry_count = chart->series.count + (chart->has_reference ? 1 : 0);
    long label_length = MAX(get_max_name_length(&chart->series) + 4, 14);
    long entry_width = (CHARACTER_WIDTH + 1) * label_length + LEGEND_SYMBOL_WIDTH;

    return (int)ds_ceil_div(entry_count, (uint64_t)MAX(page_width / entry_width, 1));
}

struct page_layout compute_page_layout(const struct chart *chart)
{
    struct page_layout layout = {};
    size_t panel_count = chart->panels.count;
    int panel_width = panel_count == 1 ? PANEL_WIDTH * 3 / 2 : PANEL_WIDTH;
    long tick_label_width = CHARACTER_WIDTH * get_max_name_length(&chart->ticks);

    compute_axes(chart, &layout);
    layout.has_rotated_tick_labels =
        layout.has_explicit_ticks &&
        (tick_label_width + TICK_LABEL_GAP) * (long)chart->ticks.count > panel_width;
    layout.column_count = (uint32_t)MIN(panel_count, chart->options.columns);
    layout.row_count = (uint32_t)ds_ceil_div(panel_count, layout.column_count);
    layout.left_margin = compute_left_margin(chart, layout.y_axis.scale);
    layout.width = (int)layout.column_count * (panel_width + layout.left_margin + RIGHT_MARGIN);
    layout.legend_row_count = count_legend_rows(chart, layout.width);
    layout.legend_top = layout.legend_row_count * LINE_HEIGHT + LINE_HEIGHT / 2;

    int panel_title_height = (panel_count > 1 || chart->has_reference ? 2 : 1) * LINE_HEIGHT;
    int x_axis_height =
        7 * LINE_HEIGHT / 2 + (layout.has_rotated_tick_labels ? (int)tick_label_width * 6 / 10 : 0);

    layout.row_spacing = panel_title_height + x_axis_height;
    layout.top_margin = (chart->options.title ? 3 * LINE_HEIGHT / 2 : 0) + panel_title_height;
    layout.bottom_margin = x_axis_height + layout.legend_top;
    layout.height = layout.top_margin + layout.bottom_margin +
                    (int)layout.row_count * PANEL_HEIGHT +
                    ((int)layout.row_count - 1) * layout.row_spacing;
    return layout;
}
