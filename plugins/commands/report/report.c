/* desim report: one HTML page that explains a run, or presents a sweep. */
#include "report.h"

#include <desim/file.h>

static bool report_run(ds_context *ctx, void *, const ds_invocation *invocation)
{
    g_autoptr(GString) html = g_string_new(nullptr);
    struct html_page page = {ctx, html};
    ds_error *error = ds_error_of(ctx);

    if (invocation->operands.count != (invocation->graph ? 0 : 1)) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "report: give one graph, one result, or the directory of a sweep");
    }
    const char *input_path = invocation->graph ? invocation->graph : invocation->operands.items[0];
    const char *output_path = invocation->output;

    if (g_file_test(input_path, G_FILE_TEST_IS_DIR)) {
        if (invocation->settings.count) {
            return ds_refuse(ctx, nullptr, "%s is a finished sweep, which settings cannot change",
                             input_path);
        }
        output_path = output_path ? output_path : ds_printf(ctx, "%s/report.html", input_path);
        if (!build_study_page(&page, input_path)) {
            return false;
        }
    } else if (g_str_has_suffix(input_path, ".study")) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "report: run `desim sweep %s -o DIR`, which writes DIR/report.html",
                            input_path);
    } else if (!build_run_page(&page, input_path, invocation)) {
        return false;
    }
    html_append(&page, "<p><small>Made by desim %s.</small></p></body></html>\n", ds_version());
    return ds_file_write(output_path, html->str, html->len, error);
}

DS_COMMAND(report, ds_stateless, "[GRAPH | RESULT | SWEEP_DIR] -o FILE.html",
           DS_TAKES_GRAPH DS_TAKES_SETTINGS DS_TAKES_OUTPUT_PATH, report_run,
           .summary = "Explain a run, or present a sweep, in one HTML file");
