/* gnuplot reads anonymous files and writes to a pipe, because it does not report write errors, and
 * so that an interrupt leaves no file behind. */
#include "chart.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SCRIPT_DESCRIPTOR = 3, DATA_DESCRIPTOR = 4, MAX_QUOTED_LOG_BYTES = 300 };

struct gnuplot_process {
    GPid pid;
    int image_pipe, log_descriptor; /* its standard output and standard error */
};

int create_memory_file(ds_context *ctx, const char *text)
{
    int descriptor = memfd_create("desim", MFD_CLOEXEC);

    if (descriptor >= 0 && dprintf(descriptor, "%s", text) < 0) {
        close(descriptor);
        descriptor = -1;
    }
    if (descriptor < 0) {
        ds_fail(ctx, "cannot write the data of a figure: %s", g_strerror(errno));
    }
    return descriptor;
}

static bool start_gnuplot(ds_context *ctx, const int input_descriptors[2], const char *format,
                          struct gnuplot_process *process)
{
    static const int child_descriptors[] = {SCRIPT_DESCRIPTOR, DATA_DESCRIPTOR};
    const char *command[] = {
        "gnuplot",
        "--default-settings",
        "-e",
        ds_printf(ctx, "format='%s'; data='/proc/self/fd/%d'", format, DATA_DESCRIPTOR),
        ds_printf(ctx, "/proc/self/fd/%d", SCRIPT_DESCRIPTOR),
        nullptr};
    g_autoptr(GError) error = nullptr;

    process->log_descriptor = create_memory_file(ctx, "");
    if (process->log_descriptor < 0) {
        return false;
    }
    if (!g_spawn_async_with_pipes_and_fds(
            nullptr, command, nullptr, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, nullptr,
            nullptr, -1, -1, process->log_descriptor, input_descriptors, child_descriptors,
            G_N_ELEMENTS(child_descriptors), &process->pid, nullptr, &process->image_pipe, nullptr,
            &error)) {
        close(process->log_descriptor);
        return ds_fail(ctx, "figures need gnuplot: %s", error->message);
    }
    return true;
}

static void report_gnuplot_failure(ds_context *ctx, int log_descriptor)
{
    char tail[MAX_QUOTED_LOG_BYTES + 1] = {};
    off_t size = lseek(log_descriptor, 0, SEEK_END);
    ssize_t length =
        pread(log_descriptor, tail, MAX_QUOTED_LOG_BYTES, MAX(size - MAX_QUOTED_LOG_BYTES, 0));

    ds_fail(ctx, "gnuplot failed: %s", length > 0 ? g_strstrip(tail) : "it gave no message");
}

static void collect_image(ds_context *ctx, const struct gnuplot_process *process,
                          ds_file_content *image)
{
    g_autoptr(GIOChannel) channel = g_io_channel_unix_new(process->image_pipe);
    g_autofree char *bytes = nullptr;
    int status = 0;

    g_io_channel_set_encoding(channel, nullptr, nullptr);
    g_io_channel_read_to_end(channel, &bytes, &image->size, nullptr);
    close(process->image_pipe);
    if (waitpid(process->pid, &status, 0) < 0 || status != 0 || image->size == 0) {
        report_gnuplot_failure(ctx, process->log_descriptor);
    } else {
        image->data = memcpy(ds_alloc(ctx, image->size, 1), bytes, image->size);
    }
    close(process->log_descriptor);
}

bool run_gnuplot(ds_context *ctx, const char *script, const char *data, const ds_texts *formats,
                 ds_file_content *images)
{
    struct gnuplot_process *processes = DS_NEW(ctx, struct gnuplot_process, formats->count);
    const int input_descriptors[] = {create_memory_file(ctx, script),
                                     create_memory_file(ctx, data)};
    size_t started_count = 0;

    for (size_t i = 0; i < formats->count && ds_error_of(ctx)->status == DS_OK; i++) {
        if (start_gnuplot(ctx, input_descriptors, formats->items[i], &processes[i])) {
            started_count++;
        }
    }
    for (size_t i = 0; i < started_count; i++) {
        collect_image(ctx, &processes[i], &images[i]);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(input_descriptors); i++) {
        if (input_descriptors[i] >= 0) {
            close(input_descriptors[i]);
        }
    }
    return ds_error_of(ctx)->status == DS_OK;
}
