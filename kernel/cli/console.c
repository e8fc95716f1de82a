/* Warnings and the progress bar, on standard error. */
#include "cli.h"

#include <stdio.h>
#include <unistd.h>

constexpr int BAR_WIDTH = 24;
constexpr int BAR_DELAY_US = 700000;

void clear_progress_bar(struct console *console)
{
    if (console->is_bar_shown) {
        fputs("\r\033[K", stderr);
        console->is_bar_shown = false;
    }
}

static void print_note(void *console, const char *text)
{
    clear_progress_bar(console);
    fprintf(stderr, "note: %s\n", text);
}

static void draw_progress_bar(void *user, double fraction_done, ds_time now, uint64_t event_count)
{
    struct console *console = user;
    int64_t elapsed_us = g_get_monotonic_time() - console->started_us;
    g_autoptr(GString) line = g_string_new("\r");

    if (elapsed_us < BAR_DELAY_US) {
        return;
    }
    if (fraction_done > 0) {
        fraction_done = MIN(fraction_done, 1);
        for (int i = 0; i < BAR_WIDTH; i++) {
            g_string_append_c(line, i < fraction_done * BAR_WIDTH ? '#' : '.');
        }
        g_string_append_printf(line, " %3.0f%%, %.0f s left", 100 * fraction_done,
                               (double)elapsed_us / 1e6 * (1 - fraction_done) / fraction_done);
    }
    if (event_count > 0) {
        g_string_append_printf(line, "%s%s simulated, %.3g M events", fraction_done > 0 ? ", " : "",
                               ds_show_time(now).text, (double)event_count / 1e6);
    }
    fprintf(stderr, "%s\033[K", line->str);
    console->is_bar_shown = true;
}

void open_console(struct console *console, ds_options *options)
{
    *console = (struct console){.started_us = g_get_monotonic_time()};
    options->note = print_note;
    options->progress = isatty(STDERR_FILENO) ? draw_progress_bar : nullptr;
    options->user = console;
}
