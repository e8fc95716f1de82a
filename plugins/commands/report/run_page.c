/* The graph is simulated twice: unchanged, which gives the result and its duration, and then with
 * an observer/profile whose sampling interval suits that duration. */
#include "plugins/commands/common/chart.h"
#include "report.h"

#include <inttypes.h>
#include <math.h>
#include <unistd.h>

#define PROFILE_NAME "report_profile"

enum { SAMPLE_COUNT = 200, MAX_LISTED_STEPS = 12, MAX_LINK_COUNT = 20000, BAR_WIDTH = 200 };

static ds_shown format_time_entry(const ds_value *map, const char *dotted_path)
{
    return ds_show_time((ds_time)ds_as_integer(ds_lookup(map, dotted_path)));
}

/* Returns the name of the component that reports power, or nullptr. */
static const char *find_power_model(const ds_value *result)
{
    const ds_value *components = ds_get(result, "results");

    for (size_t i = 0; i < ds_length(components); i++) {
        if (ds_get(ds_item(components, i), "static_W")) {
            return ds_key(components, i);
        }
    }
    return nullptr;
}

static ds_value *run_with_settings(const ds_value *graph, const char *const *settings,
                                   size_t setting_count, ds_error *error)
{
    DS_AUTO ds_value *copy = ds_value_copy(graph);
    ds_value *components = ds_get(copy, "components");

    /* Without its resolved list of observers, a component binds the added ones too. */
    for (size_t i = 0; i < ds_length(components); i++) {
        ds_value_free(ds_take(ds_item(components, i), "observers"));
    }
    if (!ds_graph_set(copy, settings, setting_count, nullptr, error)) {
        return nullptr;
    }
    /* Without a source location, the profile is not rejected where it has no effect. */
    ds_value_locate(ds_get(ds_get(copy, "components"), PROFILE_NAME), nullptr, 0);
    return ds_run(copy, nullptr, error);
}

/* Returns the statistics of the second run. If `power_model` is nullptr, power/dsent is added. The
 * run is repeated without the power setting if that does not suit the graph. */
static const ds_value *run_with_profile(ds_context *ctx, const ds_value *result,
                                        const char *power_model)
{
    const ds_value *graph = ds_get(result, "graph");
    ds_time duration = (ds_time)ds_as_integer(ds_get(result, "time_ps"));
    const char *interval =
        ds_printf(ctx, "%" PRIu64 "ps", ds_ceil_div(MAX(duration, 1), SAMPLE_COUNT));
    const char *settings[] = {
        ds_printf(ctx, PROFILE_NAME "={type: observer/profile, interval: %s, max_links: %d}",
                  interval, MAX_LINK_COUNT),
        power_model ? ds_printf(ctx, "%s.interval=%s", power_model, interval)
                    : ds_printf(ctx, "power={type: dsent, interval: %s}", interval)};
    ds_error ignored = {};
    const ds_value *profiled = ds_adopt(ctx, run_with_settings(graph, settings, 2, &ignored));

    /* DSENT models only on-chip links. */
    if (!profiled || (!power_model && ds_lookup(profiled, "results.power.cable_count"))) {
        profiled = ds_adopt(ctx, run_with_settings(graph, settings, 1, ds_error_of(ctx)));
    }
    return ds_get(profiled, "results");
}

static void append_summary(struct html_page *page, const ds_value *result)
{
    const ds_value *components = ds_lookup(result, "graph.components");

    html_append(page, "<p>Simulated time: <b>%s</b>, in %s events. Made of ",
                format_time_entry(result, "time_ps").text, ds_text_at(result, "events"));
    for (size_t i = 0; i < ds_length(components); i++) {
        html_append(page, "%s%s <code>%s</code>", i ? ", " : "", ds_key(components, i),
                    ds_text_at(ds_item(components, i), "type"));
    }
    html_append(page, ".</p>\n");
}

static void append_breakdown_row(struct html_page *page, const char *label, double time_ps,
                                 double total_ps)
{
    html_append(page,
                "<tr><td>%s</td><td class='number'>%s</td><td class='number'>%.1f%%</td>"
                "<td><span class='bar' style='width:%.0fpx'></span></td></tr>\n",
                label, ds_show_time((ds_time)fmax(time_ps, 0)).text, 100 * time_ps / total_ps,
                BAR_WIDTH * time_ps / total_ps);
}

/* Splits the time into the lower bound, the busiest link's busy time beyond it, and the rest. */
static void append_bound_section(struct html_page *page, const ds_value *result)
{
    const ds_value *statistics = ds_get(result, "results");
    double total_ps = lookup_real(result, "time_ps");
    double bound_ps = lookup_real(statistics, "workload.bound_ps");
    double busy_ps = total_ps * lookup_real(statistics, "network.busiest_link_use_fraction");

    if (!(bound_ps > 0 && total_ps >= bound_ps)) {
        return;
    }
    html_append(page,
                "<h2>Distance from the bound</h2><p>No algorithm can finish before <b>%s</b>. The "
                "bottleneck: %s. This run takes <b>%.1f%%</b> longer.</p>\n<table>",
                format_time_entry(statistics, "workload.bound_ps").text,
                ds_text_at(ds_get(statistics, "workload"), "bound_cause"),
                100 * (total_ps / bound_ps - 1));
    append_breakdown_row(page, "The bound", bound_ps, total_ps);
    if (busy_ps > bound_ps) {
        const char *label = ds_printf(
            page->ctx, "Load beyond that on the busiest link (%s): uneven trees, detours, padding",
            ds_text_at(ds_get(statistics, "network"), "busiest_link"));

        append_breakdown_row(page, label, busy_ps - bound_ps, total_ps);
    }
    append_breakdown_row(page, "Waiting beyond that: pipeline fill, latency, barriers and sums",
                         total_ps - fmax(busy_ps, bound_ps), total_ps);
    html_append(page, "</table>\n");
}

static void append_tree_section(struct html_page *page, const ds_value *profile)
{
    const ds_value *trees = ds_get(profile, "trees");

    if (ds_length(trees) == 0 || !ds_get(profile, "nodes")) {
        return;
    }
    html_append(
        page,
        "<h2>The algorithm's trees</h2><p>How the first pieces of the vector travel. "
        "Orange arrows, further out, carry partial sums; blue ones carry finished data.</p>\n");
    for (size_t i = 0; i < ds_length(trees); i++) {
        const ds_value *tree = ds_item(trees, i);
        bool is_first_stage_only = ds_as_integer(ds_get(tree, "first_stage_only"));

        draw_transfers(page, profile, ds_get(tree, "edges"),
                       ds_printf(page->ctx, "Piece %s of %s%s", ds_text_at(tree, "piece"),
                                 ds_text_at(tree, "pieces"),
                                 is_first_stage_only ? ", in one group of the first stage" : ""));
    }
}

/* Plots every other column of `rows` against `time_column`. */
static bool append_timeline(struct html_page *page, const ds_value *rows, const char *time_column,
                            const char *y_label)
{
    ds_context *ctx = page->ctx;
    struct chart chart = {{.x = time_column, .x_label = "Time", .y_label = y_label, .columns = 1},
                          ctx,
                          .name = "chart"};
    const ds_value *first_row = ds_item(rows, 0);
    g_autofree char *csv = ds_value_format(rows, DS_FORMAT_CSV, nullptr);
    int csv_descriptor = create_memory_file(ctx, csv);
    ds_file_content image = {};

    if (csv_descriptor < 0) {
        return false;
    }
    for (size_t i = 0; i < ds_length(first_row); i++) {
        if (!g_str_equal(ds_key(first_row, i), time_column)) {
            *DS_PUSH(ctx, &chart.options.y) = ds_key(first_row, i);
        }
    }
    *DS_PUSH(ctx, &chart.options.formats) = "svg";
    if (read_chart(&chart, ds_printf(ctx, "/proc/self/fd/%d", csv_descriptor))) {
        g_autofree char *script = format_gnuplot_script(&chart);
        const char *data = format_gnuplot_data(&chart);

        if (run_gnuplot(ctx, script, data, &chart.options.formats, &image)) {
            html_append_svg(page, image.data, image.size, y_label);
        }
    }
    close(csv_descriptor);
    return ds_error_of(ctx)->status == DS_OK;
}

static bool append_timeline_sections(struct html_page *page, const ds_value *statistics,
                                     const char *power_model)
{
    const ds_value *utilization = ds_lookup(statistics, PROFILE_NAME ".link_use");
    const ds_value *power =
        ds_get(ds_get(statistics, power_model ? power_model : "power"), "timeline");

    if (!isnan(lookup_real(ds_item(utilization, 0), "use_fraction"))) {
        html_append(page, "<h2>Link utilization over time</h2>");
        if (!append_timeline(page, utilization, "start_ps", "Mean link utilization")) {
            return false;
        }
    }
    if (ds_length(power) == 0) {
        return true;
    }
    html_append(page, "<h2>Power over time</h2><p>%s</p>",
                power_model
                    ? ""
                    : "The graph has no power model, so this is power/dsent with its defaults.");
    return append_timeline(page, power, "time_ps", "Power");
}

static void append_critical_path_section(struct html_page *page, const ds_value *profile,
                                         double total_ps)
{
    const ds_value *path = ds_get(profile, "critical_path");
    const ds_value *totals = ds_get(path, "totals");
    const ds_value *steps = ds_get(path, "last_steps"); /* in reverse order */

    if (!path || !(total_ps > 0)) {
        return;
    }
    html_append(page, "<h2>Critical path</h2>");
    if (ds_as_text(path)) { /* the reason why the profile has no path */
        html_append(page, "<p>%s</p>\n", ds_as_text(path));
        return;
    }
    html_append(page, "<p>%s steps, each of which waited for the one before.</p><table>",
                ds_text_at(path, "steps"));
    for (size_t i = 0; i < ds_length(totals); i++) {
        if (ds_as_real(ds_item(totals, i)) > 0) {
            append_breakdown_row(page, ds_key(totals, i), ds_as_real(ds_item(totals, i)), total_ps);
        }
    }
    html_append(page, "</table>");
    draw_transfers(
        page, profile, steps,
        ds_printf(page->ctx, "The transfers among its last %zu steps", ds_length(steps)));
    html_append(page, "<figure><table><tr><th>Last steps</th><th>Start</th><th>Length</th></tr>");
    for (size_t i = MIN(ds_length(steps), MAX_LISTED_STEPS); i-- > 0;) {
        const ds_value *step = ds_item(steps, i);
        double duration_ps = lookup_real(step, "end_ps") - lookup_real(step, "start_ps");

        html_append(page,
                    "<tr><td>%s</td><td class='number'>%s</td><td class='number'>%s</td></tr>\n",
                    ds_text_at(step, "what"), format_time_entry(step, "start_ps").text,
                    ds_show_time((ds_time)duration_ps).text);
    }
    html_append(page, "</table></figure>\n");
}

static void append_collapsed_value(struct html_page *page, const char *heading,
                                   const ds_value *value, ds_format format)
{
    g_autofree char *text = ds_value_format(value, format, nullptr);

    html_append(page, "<details><summary>%s</summary><pre>%s</pre></details>\n", heading, text);
}

bool build_run_page(struct html_page *page, const char *path, const ds_invocation *invocation)
{
    ds_context *ctx = page->ctx;
    ds_invocation graph_invocation = *invocation;
    g_autofree char *title = g_filename_display_basename(path);

    graph_invocation.graph = path;
    const ds_value *graph = ds_adopt(ctx, ds_invocation_graph(&graph_invocation, ds_error_of(ctx)));
    const ds_value *result =
        graph ? ds_adopt(ctx, ds_run(graph, &invocation->options, ds_error_of(ctx))) : nullptr;
    const char *power_model = find_power_model(result);
    const ds_value *statistics = result ? run_with_profile(ctx, result, power_model) : nullptr;
    const ds_value *profile = ds_get(statistics, PROFILE_NAME);

    if (!statistics) {
        return false;
    }
    html_begin_page(page, title);
    append_summary(page, result);
    append_bound_section(page, result);
    if (ds_get(profile, "links")) {
        html_append(page, "<h2>Links</h2>");
        draw_link_heat_map(page, profile);
    }
    append_tree_section(page, profile);
    if (!append_timeline_sections(page, statistics, power_model)) {
        return false;
    }
    append_critical_path_section(page, profile, lookup_real(result, "time_ps"));
    html_append(page, "<h2>In full</h2>");
    append_collapsed_value(page, "Statistics", ds_get(result, "results"), DS_FORMAT_TEXT);
    append_collapsed_value(page, "The resolved graph", ds_get(result, "graph"), DS_FORMAT_YAML);
    return true;
}
