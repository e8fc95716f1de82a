/* A report is a self-contained HTML page: it has no script, and its images are embedded. */
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include <desim/command.h>
#include <glib.h>

struct html_page {
    ds_context *ctx;
    GString *html;
};

/* `format` is markup. Every argument is HTML-escaped. */
DS_PRINTF(2, 3) void html_append(struct html_page *page, const char *format, ...);
void html_begin_page(struct html_page *page, const char *title);
/* Embeds the SVG as an <img>, so that nothing in it can act on the page. */
void html_append_svg(struct html_page *page, const void *svg, size_t size, const char *alt_text);

static inline double lookup_real(const ds_value *map, const char *dotted_path)
{
    return ds_as_real(ds_lookup(map, dotted_path));
}

/* `profile` holds the statistics of observer/profile. */
void draw_link_heat_map(struct html_page *page, const ds_value *profile);

/* `transfers` is a list of maps with src, dst and optionally summed. */
void draw_transfers(struct html_page *page, const ds_value *profile, const ds_value *transfers,
                    const char *caption);

/* Simulates the graph or result at `path`, with the settings and options of `invocation`. */
bool build_run_page(struct html_page *page, const char *path, const ds_invocation *invocation);

/* `directory` is the output directory of desim sweep. */
bool build_study_page(struct html_page *page, const char *directory);

#endif
