/* `auto` runs every algorithm in DESIM_PLUGIN_PATH, even one under development. Each first plans in
 * a child process, so that a crash, an exit or an endless loop fails the run and names it. */
#include "candidate.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* Writes one byte to `pipe_fd` if the plan call returns. */
static void plan_in_child(ds_algorithm algorithm, ds_schedule *schedule, ds_time timeout,
                          int pipe_fd)
{
    uint64_t timeout_us = ds_max(timeout / (DS_SECOND / G_USEC_PER_SEC), 1);
    struct itimerval timer = {.it_value = {(time_t)(timeout_us / G_USEC_PER_SEC),
                                           (suseconds_t)(timeout_us % G_USEC_PER_SEC)}};
    int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (null_fd >= 0) {
        dup2(null_fd, STDOUT_FILENO); /* a plugin that exits would flush the parent's buffer */
    }
    signal(SIGALRM, SIG_DFL);
    setitimer(ITIMER_REAL, &timer, nullptr);
    ds_try_plan(algorithm, schedule, &(ds_error){}); /* out of memory must not unwind past this */
    (void)!write(pipe_fd, "", 1);
    _exit(0);
}

static const char *describe_termination(ds_context *ctx, int status, ds_time timeout)
{
    if (!WIFSIGNALED(status)) {
        return ds_printf(ctx, "exited with status %d", WEXITSTATUS(status));
    }
    if (WTERMSIG(status) == SIGALRM) {
        return ds_printf(ctx, "did not return within plan_timeout (%s)",
                         ds_show_time(timeout).text);
    }
    return ds_printf(ctx, "crashed with SIG%s", sigabbrev_np(WTERMSIG(status)));
}

bool check_plan_returns(ds_context *ctx, ds_algorithm algorithm, ds_schedule *schedule,
                        ds_time timeout)
{
    int pipe_fds[2];
    int status = 0;
    char byte;

    if (pipe2(pipe_fds, O_CLOEXEC | O_NONBLOCK) != 0) {
        return ds_fail(ctx, "cannot create a pipe: %s", g_strerror(errno));
    }
    pid_t child = fork();
    if (child == 0) {
        plan_in_child(algorithm, schedule, timeout, pipe_fds[1]);
    }
    if (child < 0) {
        ds_fail(ctx, "cannot create a process: %s", g_strerror(errno));
    }
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    bool has_returned = read(pipe_fds[0], &byte, 1) == 1;
    close(pipe_fds[0]);
    close(pipe_fds[1]);
    if (has_returned) {
        return true;
    }
    return ds_fail(ctx, "the plan function of the plugin collective/%s, from DESIM_PLUGIN_PATH, %s",
                   ds_type_name(algorithm.ctx), describe_termination(ctx, status, timeout));
}
