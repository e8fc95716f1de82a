/* Draws the fabric as inline SVG. Each link is offset to the right of its direction, so that both
 * directions are visible. */
#include "report.h"

#include <math.h>

#define FAILED_COLOR "#d55e00"
#define IDLE_COLOR "#dcdcdc"
#define PARTIAL_SUM_COLOR "#e69f00"
#define DATA_COLOR "#0072b2"

constexpr double GRID_MARGIN = 0.7; /* in grid units */
constexpr int COLOR_BAR_STEP_COUNT = 20;

struct canvas {
    struct html_page *page;
    const ds_value *nodes;
    double left, top; /* in grid units */
    double scale;     /* pixels per grid unit */
    double node_radius;
    bool is_on_grid; /* all node coordinates are integers */
};

struct vector {
    double x, y;
};

static bool is_flag_set(const ds_value *map, const char *key)
{
    return ds_as_integer(ds_get(map, key)) != 0;
}

/* Opens a <figure> and an <svg> of at most `max_size` pixels on each side. */
static struct canvas begin_canvas(struct html_page *page, const ds_value *nodes, double max_size,
                                  const char *label)
{
    struct canvas canvas = {page, nodes, .left = INFINITY, .top = INFINITY, .is_on_grid = true};
    double right = -INFINITY;
    double bottom = -INFINITY;

    for (size_t i = 0; i < ds_length(nodes); i++) {
        double x = lookup_real(ds_item(nodes, i), "x");
        double y = lookup_real(ds_item(nodes, i), "y");

        canvas.left = fmin(canvas.left, x - GRID_MARGIN);
        canvas.top = fmin(canvas.top, y - GRID_MARGIN);
        right = fmax(right, x + GRID_MARGIN);
        bottom = fmax(bottom, y + GRID_MARGIN);
        canvas.is_on_grid &= x == floor(x) && y == floor(y);
    }
    canvas.scale = fmin(max_size / fmax(right - canvas.left, bottom - canvas.top), 110);
    canvas.node_radius = fmin(0.19 * canvas.scale, 15);
    double width = (right - canvas.left) * canvas.scale;
    double height = (bottom - canvas.top) * canvas.scale;

    html_append(page,
                "<figure><svg role='img' aria-label='%s' width='%.0f' height='%.0f' "
                "viewBox='0 0 %.0f %.0f' fill='none' text-anchor='middle'>\n",
                label, width, height, width, height);
    return canvas;
}

static struct vector get_node_position(const struct canvas *canvas, size_t node_index)
{
    const ds_value *node = ds_item(canvas->nodes, node_index);

    return (struct vector){(lookup_real(node, "x") - canvas->left) * canvas->scale,
                           (lookup_real(node, "y") - canvas->top) * canvas->scale};
}

/* Draws an arrow with half a head. `lane` separates parallel arrows. An arrow that would cross
 * other nodes of its row or column is curved. */
static void draw_arrow(const struct canvas *canvas, const ds_value *edge, const char *color,
                       double lane, const char *tooltip)
{
    struct vector start = get_node_position(canvas, (size_t)lookup_real(edge, "src"));
    struct vector end = get_node_position(canvas, (size_t)lookup_real(edge, "dst"));
    double length = hypot(end.x - start.x, end.y - start.y);
    double radius = canvas->node_radius;

    if (length <= 2 * radius) {
        return;
    }
    double dx = (end.x - start.x) / length;
    double dy = (end.y - start.y) / length;
    double width = CLAMP(canvas->scale / 19, 0.6, 4);
    double offset = width * (0.75 + 1.9 * lane);
    bool is_curved = canvas->is_on_grid && length > 1.5 * canvas->scale &&
                     (start.x == end.x || start.y == end.y);
    double bulge = is_curved ? 0.7 * canvas->scale : 0;

    start.x += dx * radius - dy * offset;
    start.y += dy * radius + dx * offset;
    end.x += -dx * radius - dy * offset;
    end.y += -dy * radius + dx * offset;
    html_append(canvas->page,
                "<path d='M%.1f %.1fQ%.1f %.1f %.1f %.1fl%.1f %.1f' stroke='%s' "
                "stroke-width='%.1f' stroke-linejoin='round'%s><title>%s</title></path>\n",
                start.x, start.y, (start.x + end.x) / 2 - dy * bulge,
                (start.y + end.y) / 2 + dx * bulge, end.x, end.y, width * (-2.4 * dx - 1.2 * dy),
                width * (-2.4 * dy + 1.2 * dx), color, width,
                is_flag_set(edge, "dead") ? " stroke-dasharray=3" : "", tooltip);
}

/* Draws the nodes on top of the arrows, and closes the <svg>. */
static void finish_canvas(const struct canvas *canvas)
{
    double radius = canvas->node_radius;

    for (size_t i = 0; i < ds_length(canvas->nodes); i++) {
        const ds_value *node = ds_item(canvas->nodes, i);
        struct vector center = get_node_position(canvas, i);

        html_append(canvas->page,
                    "<rect x='%.1f' y='%.1f' width='%.1f' height='%.1f' rx='%.1f' fill='%s' "
                    "stroke='#444' stroke-width='%.1f'/>",
                    center.x - radius, center.y - radius, 2 * radius, 2 * radius,
                    is_flag_set(node, "is_rank") ? radius : 0,
                    is_flag_set(node, "dead") ? FAILED_COLOR : "#fff", radius / 12);
        if (radius >= 8) {
            html_append(canvas->page,
                        "<text x='%.1f' y='%.1f' font-size='%.1f' fill='#222'>%zu</text>\n",
                        center.x, center.y + 0.37 * radius, (i < 100 ? 1.05 : 0.85) * radius, i);
        }
    }
    html_append(canvas->page, "</svg>");
}

/* Interpolates the reversed viridis color map. Its lightness is monotonic, so it is readable
 * without color vision. */
static const char *format_heat_color(ds_context *ctx, double fraction)
{
    static const double stops[][3] = {
        {253, 231, 37}, {94, 201, 98}, {33, 145, 140}, {59, 82, 139}, {68, 1, 84}};
    double position = fmin(fmax(fraction, 0), 0.9999) * (G_N_ELEMENTS(stops) - 1);
    const double *low = stops[(int)position];
    const double *high = stops[(int)position + 1];
    double weight = position - floor(position);

    return ds_printf(ctx, "rgb(%.0f,%.0f,%.0f)", low[0] + weight * (high[0] - low[0]),
                     low[1] + weight * (high[1] - low[1]), low[2] + weight * (high[2] - low[2]));
}

static void draw_color_bar(struct html_page *page)
{
    html_append(page, "<br><svg role='img' aria-label='Color scale' width='420' height='40' "
                      "font-size='13' text-anchor='middle'>");
    for (int i = 0; i < COLOR_BAR_STEP_COUNT; i++) {
        html_append(page, "<rect x='%d' width='18' height='14' fill='%s'/>", 30 + 18 * i,
                    format_heat_color(page->ctx, (i + 0.5) / COLOR_BAR_STEP_COUNT));
    }
    for (int i = 0; i <= 4; i++) {
        html_append(page, "<text x='%d' y='30'>%d%%</text>", 30 + 90 * i, 25 * i);
    }
    html_append(page, "</svg>");
}

void draw_link_heat_map(struct html_page *page, const ds_value *profile)
{
    const ds_value *links = ds_get(profile, "links");

    if (ds_as_text(links)) { /* the reason why the profile lists no links */
        html_append(page, "<p>%s</p>", ds_as_text(links));
        return;
    }
    struct canvas canvas =
        begin_canvas(page, ds_get(profile, "nodes"), 680, "Utilization of each link");

    for (size_t i = 0; i < ds_length(links); i++) {
        const ds_value *link = ds_item(links, i);
        double utilization = lookup_real(link, "use_fraction");
        const char *color =
            utilization > 0 ? format_heat_color(page->ctx, utilization) : IDLE_COLOR;
        g_autofree char *tooltip =
            g_strdup_printf("%s to %s, lane %s: %.1f%%, %s", ds_text_at(link, "src"),
                            ds_text_at(link, "dst"), ds_text_at(link, "lane"), 100 * utilization,
                            ds_show_size((uint64_t)ds_as_integer(ds_get(link, "bytes"))).text);

        draw_arrow(&canvas, link, is_flag_set(link, "dead") ? FAILED_COLOR : color,
                   lookup_real(link, "lane"), tooltip);
    }
    finish_canvas(&canvas);
    draw_color_bar(page);
    html_append(page, "<figcaption>The fraction of the run in which each link carries data. Gray "
                      "links are idle, and dashed ones have failed. Squares are switches. Hover "
                      "over a link for its numbers.</figcaption></figure>\n");
}

/* If all ranks are in one row, the arrows between them would overlap. Returns the ranks in a
 * circular layout then, and otherwise `nodes`. */
static const ds_value *choose_rank_layout(ds_context *ctx, const ds_value *nodes)
{
    size_t rank_count = 0;

    for (; is_flag_set(ds_item(nodes, rank_count), "is_rank"); rank_count++) {
        if (lookup_real(ds_item(nodes, rank_count), "y") != lookup_real(ds_item(nodes, 0), "y")) {
            return nodes;
        }
    }
    ds_value *circular_nodes = ds_adopt(ctx, ds_new_list());
    double radius = fmax((double)rank_count / (3 * G_PI), 1);

    for (size_t i = 0; i < rank_count; i++) {
        ds_value *node = ds_append(circular_nodes, ds_value_copy(ds_item(nodes, i)));
        double angle = 2 * G_PI * (double)i / (double)rank_count;

        ds_put(node, "x", ds_new_real(radius * sin(angle)));
        ds_put(node, "y", ds_new_real(-radius * cos(angle)));
    }
    return circular_nodes;
}

void draw_transfers(struct html_page *page, const ds_value *profile, const ds_value *transfers,
                    const char *caption)
{
    const ds_value *nodes = ds_get(profile, "nodes");

    if (!nodes) {
        return;
    }
    struct canvas canvas = begin_canvas(page, choose_rank_layout(page->ctx, nodes), 480, caption);
    g_autoptr(GHashTable) seen_tooltips =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);

    for (size_t i = 0; i < ds_length(transfers); i++) {
        const ds_value *transfer = ds_item(transfers, i);
        bool is_partial_sum = is_flag_set(transfer, "summed");
        char *tooltip = g_strdup_printf("%s from %s to %s", is_partial_sum ? "partial sum" : "data",
                                        ds_text_at(transfer, "src"), ds_text_at(transfer, "dst"));

        if (g_hash_table_add(seen_tooltips, tooltip)) {
            draw_arrow(&canvas, transfer, is_partial_sum ? PARTIAL_SUM_COLOR : DATA_COLOR,
                       is_partial_sum ? 0.6 : 0, tooltip);
        }
    }
    finish_canvas(&canvas);
    html_append(page, "<figcaption>%s</figcaption></figure>\n", caption);
}
