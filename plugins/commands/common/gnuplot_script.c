/* Generates gnuplot's input. The user's text appears in the script only within single quotes, where
 * gnuplot expands no backquote, macro or escape sequence. */
#include "page_layout.h"
#include "plugins/common/string_builder.h"

#include <math.h>
#include <string.h>

#define REFERENCE_STYLE "with points pt 2 ps 0.9 lw 1.5 lc rgb 'black'"

enum { MAX_CATEGORY_LABELS = 100, MAX_TICKS_WITH_SYMBOLS = 60, PDF_PIXELS_PER_INCH = 110 };

/* The Okabe-Ito palette, which is safe for color-blind readers. */
static const char *const colors[] = {"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                                     "#56b4e9", "#d55e00", "#777777", "#d9cc1e"};
static const int point_types[] = {7, 5, 9, 13, 11, 15, 6, 4, 8};

struct script_writer {
    const struct chart *chart;
    struct page_layout layout;
    GString *script;
};

struct error_summary summarize_errors(const struct chart *chart, uint32_t panel_index,
                                      uint32_t series_index)
{
    struct error_summary summary = {};

    for (size_t i = 0; i < chart->points.count; i++) {
        const struct data_point *point = &chart->points.items[i];
        double error = get_relative_error(point);

        if (isfinite(error) && (panel_index == DS_NONE || point->panel_index == panel_index) &&
            (series_index == DS_NONE || point->series_index == series_index)) {
            summary.point_count++;
            summary.mean += fabs(error);
            summary.worst = fabs(error) > fabs(summary.worst) ? error : summary.worst;
        }
    }
    summary.mean /= summary.point_count;
    return summary;
}

ds_value *create_single_line_text(const char *text)
{
    g_autofree char *line = g_strdelimit(g_strdup(text), "\r\n", ' ');

    return ds_new_text("%s", line);
}

static const char *quote_string(ds_context *ctx, const char *text)
{
    g_autoptr(GString) quoted = g_string_new("'");

    for (; *text; text++) {
        if (*text == '\'') {
            g_string_append(quoted, "'.\"'\".'");
        } else {
            g_string_append_c(quoted, g_ascii_iscntrl(*text) ? ' ' : *text);
        }
    }
    return ds_printf(ctx, "%s'", quoted->str);
}

static const char *get_series_color(uint32_t series_index)
{
    return colors[series_index % G_N_ELEMENTS(colors)];
}

static void write_terminal(const struct script_writer *writer)
{
    const char *name = quote_string(writer->chart->ctx, writer->chart->name);
    int width = writer->layout.width;
    int height = writer->layout.height;

    g_string_append_printf(
        writer->script,
        "if (!exists('format')) format = 'svg'\nset encoding utf8\n"
        "if (format eq 'svg') set terminal svg size %d,%d font 'Arial,13' background 'white'\n"
        "if (format eq 'png') set terminal pngcairo size %d,%d font 'Arial,10' fontscale 2 "
        "linewidth 2 pointscale 2\n"
        "if (format eq 'pdf') set terminal pdfcairo size %.2fin,%.2fin font 'Arial,13' "
        "linewidth 0.7 pointscale 0.6\n"
        "set termoption noenhanced\nset datafile separator comma\nif (!exists('data')) {\n"
        "  set output './'.%s.'.'.format\n  data = './'.%s.'.data.csv'\n}\n",
        width, height, 2 * width, 2 * height, (double)width / PDF_PIXELS_PER_INCH,
        (double)height / PDF_PIXELS_PER_INCH, name, name);
}

/* The range is a little wider than the data, so that the outermost symbols are not clipped. */
static void write_numeric_x_range(const struct script_writer *writer)
{
    bool is_logarithmic = writer->chart->options.log_x;
    double min = writer->layout.x_min;
    double max = writer->layout.x_max;
    double margin = max > min ? (max - min) / 30 : fmax(max / 2, 1);

    g_string_append_printf(writer->script, "set xrange [%.15g:%.15g]\n",
                           is_logarithmic ? min / 1.2 : min - margin,
                           is_logarithmic ? max * 1.2 : max + margin);
}

static void write_explicit_ticks(const struct script_writer *writer)
{
    const struct chart *chart = writer->chart;
    const ds_texts *ticks = &chart->ticks;
    size_t step = ds_ceil_div(ticks->count,
                              chart->is_x_numeric ? MAX_NUMERIC_TICK_LABELS : MAX_CATEGORY_LABELS);

    if (chart->is_x_numeric) {
        write_numeric_x_range(writer);
    } else {
        g_string_append_printf(writer->script, "set xrange [-0.6:%zu-0.4]\n", ticks->count);
    }
    g_string_append_printf(writer->script, "set xtics %s(",
                           writer->layout.has_rotated_tick_labels ? "rotate by 40 right " : "");
    for (size_t i = 0; i < ticks->count; i += step) {
        g_autoptr(GString) label = g_string_new(ticks->items[i]);

        g_string_replace(label, "%", "%%", 0); /* gnuplot treats a tick label as a format string */
        g_string_append_printf(writer->script, "%s%s %.15g", i ? ", " : "",
                               quote_string(chart->ctx, label->str), chart->tick_positions[i]);
    }
    g_string_append(writer->script, ")\nunset mxtics\n");
}

static void write_axes(const struct script_writer *writer)
{
    const struct chart_options *options = &writer->chart->options;
    const struct page_layout *layout = &writer->layout;
    GString *script = writer->script;

    g_string_append(script, "set border 3 lc rgb '#444444'\nset tics out nomirror scale 0.6\n"
                            "set grid ytics lt 1 lw 0.6 lc rgb '#dddddd'\n"
                            "set style fill solid 1 noborder\nset format y '%g'\n");
    g_string_append_printf(script, "set xlabel %s\nset ylabel %s\n",
                           quote_string(writer->chart->ctx, layout->x_axis.text),
                           quote_string(writer->chart->ctx, layout->y_axis.text));
    g_string_append(script, options->log_x ? "set logscale x 2\n" : "");
    g_string_append(script, options->log_y
                                ? "set logscale y\n"
                                : "set yrange [*<0:*]\nset offsets 0, 0, graph 0.03, 0\n");
    if (options->y_max > 0) {
        g_string_append_printf(script, "set yrange [:%.15g]\n",
                               options->y_max / layout->y_axis.scale);
    }
    if (layout->has_explicit_ticks) {
        write_explicit_ticks(writer);
    }
}

/* Writes the settings that all panels share. Screen coordinates are fractions of the page. */
static void write_page_settings(const struct script_writer *writer)
{
    const struct chart *chart = writer->chart;
    const struct page_layout *layout = &writer->layout;
    double width = layout->width;
    double height = layout->height;

    g_string_append_printf(
        writer->script,
        "set key at screen 0.5, screen %.4f center top vertical maxrows %d Left reverse "
        "samplen 2 width 2\n",
        layout->legend_top / height, layout->legend_row_count);
    write_axes(writer);
    if (chart->options.title) {
        g_string_append_printf(
            writer->script, "set label 1 %s at screen 0.5, screen %.4f center font 'Arial:Bold'\n",
            quote_string(chart->ctx, chart->options.title), 1 - 0.9 * LINE_HEIGHT / height);
    }
    g_string_append_printf(
        writer->script,
        "set multiplot layout %u,%u margins screen %.4f,%.4f,%.4f,%.4f "
        "spacing screen %.4f,%.4f\nset key off\n",
        layout->row_count, layout->column_count, layout->left_margin / width,
        1 - RIGHT_MARGIN / width, layout->bottom_margin / height, 1 - layout->top_margin / height,
        (layout->left_margin + RIGHT_MARGIN) / width, layout->row_spacing / height);
    g_string_append_printf(
        writer->script,
        "set boxwidth %.4f absolute\nx(n) = column(n) / %.15g\ny(n) = column(n) / %.15g\n",
        0.74 / (double)chart->series.count, layout->x_axis.scale, layout->y_axis.scale);
}

static const char *format_series_style(const struct chart *chart, uint32_t series_index)
{
    const char *color = get_series_color(series_index);
    size_t color_reuse_count = series_index / G_N_ELEMENTS(colors);

    if (chart->options.style == STYLE_BARS) {
        return ds_printf(chart->ctx, "with boxes lc rgb '%s' fs solid %.2f", color,
                         1 / (1 + (double)color_reuse_count));
    }
    if (chart->ticks.count > MAX_TICKS_WITH_SYMBOLS) {
        return ds_printf(chart->ctx, "with lines lw 2 dt %u lc rgb '%s'", 1 + series_index % 4,
                         color);
    }
    /* The first series has larger symbols, so that it is visible behind an equal series. */
    return ds_printf(chart->ctx, "with linespoints lw 2 pt %d ps %.2f lc rgb '%s'",
                     point_types[series_index % G_N_ELEMENTS(point_types)],
                     series_index == 0 ? 1.5 : 1, color);
}

/* The clauses select the segment's rows of the data file by number. They use its columns 3
 * (position), 4 (mean), 5 (minimum), 6 (maximum) and 7 (reference). */
static void write_series(const struct script_writer *writer, uint32_t panel_index,
                         uint32_t series_index)
{
    const struct chart *chart = writer->chart;
    const struct series_segment *segment = get_segment(chart, panel_index, series_index);
    const char *color = get_series_color(series_index);
    bool has_bars = chart->options.style == STYLE_BARS;
    const char *x_expression = writer->layout.x_axis.scale != 1 ? "(x(3))" : "3";

    if (has_bars) {
        double offset = 0.8 * ((series_index + 0.5) / (double)chart->series.count - 0.5);

        x_expression = ds_printf(chart->ctx, "(x(3) + %.4f)", offset);
    }
    const char *source =
        ds_printf(chart->ctx, "  data skip %zu every ::0::%zu using %s", 1 + segment->start,
                  segment->end - segment->start - 1, x_expression);

    if (segment->has_values) {
        g_string_append_printf(writer->script, "%s:(y(4)) %s notitle, \\\n", source,
                               format_series_style(chart, series_index));
    }
    if (segment->has_spread) {
        g_string_append_printf(writer->script,
                               "%s:(y(5)):(0):(y(6) - y(5)) with vectors heads size screen 0.005, "
                               "90 fixed lc rgb '%s' notitle, \\\n",
                               source, has_bars ? "#333333" : color);
    }
    if (segment->has_reference && !has_bars) { /* shows which series the crosses belong to */
        g_string_append_printf(writer->script,
                               "%s:(y(7)) with lines dt 2 lw 1.3 lc rgb '%s' notitle, \\\n", source,
                               color);
    }
    if (segment->has_reference) {
        g_string_append_printf(writer->script, "%s:(y(7)) " REFERENCE_STYLE " notitle, \\\n",
                               source);
    }
}

/* Draws a dashed vertical line at the series' saturation load, if it has one. */
static void write_saturation_line(const struct script_writer *writer,
                                  const struct series_segment *segment)
{
    for (size_t i = segment->start; i < segment->end; i++) {
        const struct data_point *point = &writer->chart->points.items[i];
        double x = point->saturation_x / writer->layout.x_axis.scale;

        if (x > 0) {
            g_string_append_printf(
                writer->script,
                "set arrow from %.15g, graph 0 to %.15g, graph 1 nohead dt 2 lc rgb '%s'\n", x, x,
                get_series_color(point->series_index));
            return;
        }
    }
}

static void write_legend_entries(const struct script_writer *writer)
{
    const struct chart *chart = writer->chart;

    for (uint32_t series_index = 0; series_index < chart->series.count; series_index++) {
        const char *name = chart->series.items[series_index];
        bool has_values = false;

        for (uint32_t panel_index = 0; panel_index < chart->panels.count; panel_index++) {
            has_values |= get_segment(chart, panel_index, series_index)->has_values;
        }
        if (!has_values) {
            name = ds_printf(chart->ctx, "%s (no data)", name);
        }
        if (*name) {
            g_string_append_printf(writer->script, "  keyentry %s title %s, \\\n",
                                   format_series_style(chart, series_index),
                                   quote_string(chart->ctx, name));
        }
    }
    if (chart->has_reference) {
        g_string_append(writer->script, "  keyentry " REFERENCE_STYLE " title 'published', \\\n");
    }
}

/* The last panel also draws the legend. */
static void write_panel(const struct script_writer *writer, uint32_t panel_index)
{
    const struct chart *chart = writer->chart;
    GString *script = writer->script;
    const char *title = chart->panels.items[panel_index];
    struct error_summary errors = summarize_errors(chart, panel_index, DS_NONE);
    bool is_last = panel_index + 1 == chart->panels.count;
    bool has_values = false;
    bool has_reference = false;

    for (uint32_t i = 0; i < chart->series.count; i++) {
        has_values |= get_segment(chart, panel_index, i)->has_values;
        has_reference |= get_segment(chart, panel_index, i)->has_reference;
    }
    if (errors.point_count) {
        title = ds_printf(chart->ctx, "%s%serror: mean %.2f%%, worst %+.2f%%", title,
                          *title ? " – " : "", 100 * errors.mean, 100 * errors.worst);
    }
    if (!has_values) {
        title = ds_printf(chart->ctx, "%s (no data)", title);
    }
    g_string_append_printf(script, "\nset title %s offset 0, -0.4\n%sunset arrow\n",
                           quote_string(chart->ctx, title), is_last ? "set key on\n" : "");
    for (uint32_t i = 0; chart->is_x_numeric && i < chart->series.count; i++) {
        write_saturation_line(writer, get_segment(chart, panel_index, i));
    }
    g_string_append(script, has_values || has_reference ? "plot \\\n"
                                                        : "plot [1:2] [1:2] NaN notitle, \\\n");
    for (uint32_t i = 0; i < chart->series.count; i++) {
        write_series(writer, panel_index, i);
    }
    if (is_last) {
        write_legend_entries(writer);
    }
    g_string_truncate(script, script->len - strlen(", \\\n"));
    g_string_append(script, "\nunset label 1\n");
}

char *format_gnuplot_script(const struct chart *chart)
{
    struct script_writer writer = {
        .chart = chart,
        .layout = compute_page_layout(chart),
        .script = g_string_new("# To draw this again: gnuplot -e \"format='pdf'\" THIS_FILE\n"),
    };

    write_terminal(&writer);
    write_page_settings(&writer);
    for (uint32_t i = 0; i < chart->panels.count; i++) {
        write_panel(&writer, i);
    }
    g_string_append(writer.script, "unset multiplot\n");
    return g_string_free(writer.script, FALSE);
}

/* Returns the lines of a one-column CSV file, so that element 1 + i is the cell of name i. */
static GStrv escape_names(const ds_texts *names)
{
    DS_AUTO ds_value *column = ds_new_list();

    for (size_t i = 0; i < names->count; i++) {
        ds_append(column, create_single_line_text(names->items[i]));
    }
    g_autofree char *csv = ds_value_format(column, DS_FORMAT_CSV, nullptr);
    return g_strsplit(csv, "\n", 0);
}

/* gnuplot needs NaN, not an empty cell, for a missing value. */
static void append_number_cell(string_builder *data, double number)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];

    if (!isfinite(number)) {
        string_append(data, "NaN");
    } else if (number >= 0 && number < 1e15 && number == floor(number)) {
        string_append_integer(data, (uint64_t)number); /* only for speed */
    } else {
        string_append(data, g_ascii_formatd(text, sizeof text, "%.15g", number));
    }
    string_append(data, ",");
}

const char *format_gnuplot_data(const struct chart *chart)
{
    g_auto(GStrv) panels = escape_names(&chart->panels);
    g_auto(GStrv) series = escape_names(&chart->series);
    g_auto(GStrv) ticks = escape_names(&chart->ticks);
    string_builder data = {.ctx = chart->ctx};

    string_append(&data, "panel_number,series_number,position,y,least,most,reference,"
                         "error_fraction,rows,panel,series,x\n");
    for (size_t i = 0; i < chart->points.count; i++) {
        const struct data_point *point = &chart->points.items[i];
        const double numbers[] = {point->x,     get_mean(point),    point->y_min,
                                  point->y_max, point->reference_y, get_relative_error(point)};

        string_append_format(&data, "%u,%u,", point->panel_index, point->series_index);
        for (size_t k = 0; k < G_N_ELEMENTS(numbers); k++) {
            append_number_cell(&data, numbers[k]);
        }
        string_append_format(&data, "%u,%s,%s,%s\n", point->row_count,
                             panels[1 + point->panel_index], series[1 + point->series_index],
                             ticks[1 + point->tick_index]);
    }
    return data.text;
}
