/* A chart has panels, each of which shows series of data points. gnuplot draws it. */
#ifndef COMMANDS_COMMON_CHART_H
#define COMMANDS_COMMON_CHART_H

#include <desim/file.h>
#include <desim/plugin.h>
#include <glib.h>

enum { MAX_PANEL_COUNT = 24, MAX_SERIES_COUNT = 24 };

enum chart_style { STYLE_AUTO, STYLE_LINES, STYLE_BARS };

/* The options of desim plot. */
struct chart_options {
    const char *x, *title, *x_label, *y_label, *reference;
    ds_texts y, also, series, panel, where, formats;
    uint32_t style; /* an enum chart_style */
    bool log_x, log_y;
    double y_max;
    uint32_t columns;
};

/* Aggregates the rows that share a panel, a series and a tick. A missing number is NaN. */
struct data_point {
    uint32_t panel_index, series_index, tick_index;
    uint32_t row_count; /* the rows that have a y value */
    double x;
    double y_sum, y_min, y_max;
    double reference_y;  /* from --reference */
    double saturation_x; /* the saturation load of a latency curve */
};

/* The data points of one series in one panel: points[start] to points[end - 1]. */
struct series_segment {
    size_t start, end;
    bool has_values, has_reference;
    bool has_spread; /* y_min < y_max in some point */
};

struct chart {
    struct chart_options options;
    ds_context *ctx;
    const char *name; /* the base name of its files */

    /* Set by read_chart(). Names are in order of first appearance; a tick is a distinct x value. */
    ds_texts panels, series, ticks;
    DS_ARRAY(struct data_point) points;
    bool has_reference;

    /* Set by compute_chart_axes(), which also sorts `points` by panel, series and x. */
    struct series_segment *segments;
    double *tick_positions;
    bool is_x_numeric; /* all ticks are quantities of one dimension; else they are categories */
    bool has_x_unit;
};

/* The relative errors of data points against their reference values. */
struct error_summary {
    uint32_t point_count;
    double mean;  /* of the absolute values */
    double worst; /* signed */
};

/* An index of DS_NONE selects all panels or all series. */
struct error_summary summarize_errors(const struct chart *chart, uint32_t panel_index,
                                      uint32_t series_index);

/* Replaces line breaks by spaces, because gnuplot reads its data line by line. */
ds_value *create_single_line_text(const char *text);

static inline struct series_segment *get_segment(const struct chart *chart, uint32_t panel_index,
                                                 uint32_t series_index)
{
    return &chart->segments[panel_index * chart->series.count + series_index];
}

static inline double get_mean(const struct data_point *point)
{
    return point->y_sum / point->row_count;
}

static inline double get_relative_error(const struct data_point *point)
{
    return get_mean(point) / point->reference_y - 1;
}

/* ---- From a table to images ---- */

/* Reads the table at `path` and the file of --reference, and computes the axes. */
bool read_chart(struct chart *chart, const char *path);

/* Resolves the automatic `style` and `log_x`, positions the ticks, and sorts the data points into
 * segments. Rejects data that a logarithmic axis cannot show. */
bool compute_chart_axes(struct chart *chart);

/* The script reads NAME.data.csv and writes NAME.FORMAT. If its variable `data` is set, it reads
 * that path instead and writes to standard output. Free it with g_free(). */
char *format_gnuplot_script(const struct chart *chart);

/* CSV with a row for each data point. The run owns it. */
const char *format_gnuplot_data(const struct chart *chart);

/* Sets the data and size of images[i] for formats[i]. The formats are rendered in parallel. */
bool run_gnuplot(ds_context *ctx, const char *script, const char *data, const ds_texts *formats,
                 ds_file_content *images);

/* Returns the descriptor of an anonymous file that holds `text`, or -1 after failing the run. */
int create_memory_file(ds_context *ctx, const char *text);

#endif
