/* The head, the style sheet and the escaping of a report. */
#include "report.h"

static const char style_sheet[] =
    "body{font:16px/1.5 system-ui,sans-serif;color:#1a1a1a;background:#fff;max-width:70rem;"
    "margin:2rem auto;padding:0 1rem}"
    "h2{margin-top:2.5rem;border-bottom:1px solid #ddd}"
    "img,svg{max-width:100%;height:auto}"
    "figure{display:inline-block;margin:.5rem 1rem .5rem 0;vertical-align:top}"
    "figcaption{color:#555;font-size:.9rem;max-width:30rem}"
    "table{border-collapse:collapse;margin:.8rem 0;font-variant-numeric:tabular-nums}"
    "th,td{padding:.2rem .8rem;border-bottom:1px solid #e4e4e4;text-align:left}"
    "th{background:#f4f4f4}.number{text-align:right;white-space:nowrap}"
    ".wide,pre{overflow:auto;max-height:40rem;font-size:.85rem}.wide td{white-space:nowrap}"
    ".bar{display:inline-block;height:.8rem;background:#0072b2}"
    "summary{cursor:pointer;font-weight:600;margin:.5rem 0}";

void html_append(struct html_page *page, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *markup = g_markup_vprintf_escaped(format, arguments);
    va_end(arguments);
    g_string_append(page->html, markup ? markup : "");
}

void html_begin_page(struct html_page *page, const char *title)
{
    html_append(page,
                "<!DOCTYPE html>\n<html lang='en'><head><meta charset='utf-8'>\n"
                "<meta http-equiv='Content-Security-Policy' "
                "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
                "<meta name='viewport' content='width=device-width'>"
                "<link rel='icon' href='data:,'>\n"
                "<title>%s</title><style>%s</style></head>\n<body><h1>%s</h1>\n",
                title, style_sheet, title);
}

void html_append_svg(struct html_page *page, const void *svg, size_t size, const char *alt_text)
{
    g_autofree char *encoded = g_base64_encode(svg, size);

    html_append(page, "<p><img alt='%s' src='data:image/svg+xml;base64,%s'></p>\n", alt_text,
                encoded);
}
