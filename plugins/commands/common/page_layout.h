/* The axis labels and the geometry of a chart's page. Lengths are in pixels of the SVG. */
#ifndef COMMANDS_COMMON_PAGE_LAYOUT_H
#define COMMANDS_COMMON_PAGE_LAYOUT_H

#include "chart.h"

struct axis_label {
    const char *text;
    double scale; /* the displayed unit, in the table's unit */
};

/* Turns time_ps into "time (ms)", with the unit that suits `max_value`. `extra_columns` share the
 * axis but do not name it. `name` replaces the columns' names, unless it is nullptr. */
struct axis_label compute_axis_label(ds_context *ctx, const ds_texts *columns,
                                     const ds_texts *extra_columns, const char *name,
                                     double max_value);

constexpr int LINE_HEIGHT = 19;
constexpr int RIGHT_MARGIN = 24;
constexpr int MAX_NUMERIC_TICK_LABELS = 16;

struct page_layout {
    struct axis_label x_axis, y_axis;
    double x_min, x_max;          /* of the data points */
    bool has_explicit_ticks;      /* the x axis shows the table's cells, not gnuplot's numbers */
    bool has_rotated_tick_labels; /* they are too long to be horizontal */
    uint32_t column_count, row_count; /* of the grid of panels */
    int width, height;
    int left_margin, top_margin, bottom_margin; /* around the grid */
    int row_spacing;
    int legend_top; /* above the bottom of the page */
    int legend_row_count;
};

struct page_layout compute_page_layout(const struct chart *chart);

#endif
