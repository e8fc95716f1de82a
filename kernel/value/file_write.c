/* Atomic replacement of files. Each is written without a name (O_TMPFILE), so that neither an
 * error nor a signal leaves a partial file. Once all are complete, they get temporary names and
 * are renamed over their targets. Termination signals are blocked while a temporary name exists,
 * which is from the start on a file system without O_TMPFILE, such as NFS. */
#include <desim/file.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct staged_file {
    char *target_path; /* nullptr for a stream, which is written at once */
    char *temporary_path;
    FILE *stream;
    bool is_linked; /* temporary_path exists */
};

static bool report_write_error(const char *path, ds_error *error)
{
    return ds_error_set(error, DS_FAILED, "cannot write %s: %s", path, g_strerror(errno));
}

/* `stream` is nullptr if it could not be opened. */
static bool write_content(FILE *stream, const ds_file_content *file, const char *name,
                          ds_error *error)
{
    if (!stream || (file->size > 0 && fwrite(file->data, file->size, 1, stream) != 1) ||
        fflush(stream) != 0) {
        return report_write_error(name, error);
    }
    return true;
}

static void block_termination_signals(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGQUIT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

static FILE *open_temporary_file(struct staged_file *staged)
{
    g_autofree char *directory = g_path_get_dirname(staged->target_path);
    g_autofree char *uuid = g_uuid_string_random();
    int descriptor = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);

    staged->temporary_path = g_strdup_printf("%s/.desim-%s", directory, uuid);
    if (descriptor >= 0) {
        return fdopen(descriptor, "wb");
    }
    block_termination_signals();
    FILE *stream = fopen(staged->temporary_path, "wbxe");

    staged->is_linked = stream != nullptr;
    return stream;
}

static bool stage_file(const ds_file_content *file, struct staged_file *staged, ds_error *error)
{
    struct stat status;

    if (!file->path || strcmp(file->path, "-") == 0) {
        return write_content(stdout, file, "standard output", error);
    }
    bool exists = stat(file->path, &status) == 0;

    /* A rename would replace a pipe or a device, and not write to it. */
    if (exists && !S_ISREG(status.st_mode)) {
        staged->stream = fopen(file->path, "wbe");
        return write_content(staged->stream, file, file->path, error);
    }
    g_autofree char *resolved_path = exists ? realpath(file->path, nullptr) : nullptr;

    staged->target_path = g_strdup(resolved_path ? resolved_path : file->path);
    staged->stream = open_temporary_file(staged);
    if (!write_content(staged->stream, file, file->path, error)) {
        return false;
    }
    if (exists) {
        fchmod(fileno(staged->stream), status.st_mode & 0777);
    }
    /* A power failure must not lose both versions, and NFS reports a full disk only now. */
    if ((exists || staged->is_linked) && fsync(fileno(staged->stream)) != 0) {
        return report_write_error(file->path, error);
    }
    return true;
}

static bool link_temporary_file(struct staged_file *staged)
{
    if (!staged->target_path || staged->is_linked) {
        return true;
    }
    g_autofree char *source = g_strdup_printf("/proc/self/fd/%d", fileno(staged->stream));

    staged->is_linked =
        linkat(AT_FDCWD, source, AT_FDCWD, staged->temporary_path, AT_SYMLINK_FOLLOW) == 0;
    return staged->is_linked;
}

static bool commit_files(const ds_file_content *files, struct staged_file *staged, size_t count,
                         ds_error *error)
{
    block_termination_signals();
    for (size_t i = 0; i < count; i++) {
        if (!link_temporary_file(&staged[i])) {
            return report_write_error(files[i].path, error);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (staged[i].is_linked && rename(staged[i].temporary_path, staged[i].target_path) != 0) {
            return report_write_error(files[i].path, error);
        }
        staged[i].is_linked = false;
    }
    return true;
}

static void release_staged_file(struct staged_file *staged)
{
    if (staged->stream) {
        fclose(staged->stream);
    }
    if (staged->is_linked) {
        unlink(staged->temporary_path);
    }
    g_free(staged->temporary_path);
    g_free(staged->target_path);
}

bool ds_file_write_all(const ds_file_content *files, size_t count, ds_error *error)
{
    struct staged_file *staged = g_new0(struct staged_file, count);
    sigset_t caller_signals;
    bool is_written = true;

    pthread_sigmask(SIG_BLOCK, nullptr, &caller_signals);
    for (size_t i = 0; is_written && i < count; i++) {
        is_written = stage_file(&files[i], &staged[i], error);
    }
    is_written = is_written && commit_files(files, staged, count, error);
    for (size_t i = 0; i < count; i++) {
        release_staged_file(&staged[i]);
    }
    g_free(staged);
    pthread_sigmask(SIG_SETMASK, &caller_signals, nullptr);
    return is_written;
}

bool ds_file_write(const char *path, const void *data, size_t size, ds_error *error)
{
    return ds_file_write_all(&(ds_file_content){path, data, size}, 1, error);
}
