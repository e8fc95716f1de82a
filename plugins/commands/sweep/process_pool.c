/* Each worker has a socket pair. The parent sends a struct point, and the worker replies with the
 * size and the bytes of the record. A worker enforces the point's timeout on itself, by SIGALRM. */
#include "process_pool.h"
#include "journal.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

struct worker {
    pid_t pid; /* 0 if it is not running */
    int socket;
    bool is_busy;
    struct point point; /* the one that it runs while it is busy */
};

static bool send_bytes(int socket, const void *data, size_t size)
{
    for (size_t offset = 0; offset < size;) {
        ssize_t sent_size = send(socket, (const char *)data + offset, size - offset, MSG_NOSIGNAL);

        if (sent_size < 0 && errno != EINTR) {
            return false;
        }
        offset += (size_t)MAX(sent_size, 0);
    }
    return true;
}

static bool receive_bytes(int socket, void *data, size_t size)
{
    for (size_t offset = 0; offset < size;) {
        ssize_t received_size = recv(socket, (char *)data + offset, size - offset, MSG_WAITALL);

        if (received_size == 0 || (received_size < 0 && errno != EINTR)) {
            return false;
        }
        offset += (size_t)MAX(received_size, 0);
    }
    return true;
}

/* A `timeout` of 0 disarms the timer. */
static void set_timeout(ds_time timeout)
{
    long timeout_us = (long)ds_ceil_div(timeout, DS_US);
    struct itimerval timer = {
        .it_value = {timeout_us / G_USEC_PER_SEC, timeout_us % G_USEC_PER_SEC}};

    setitimer(ITIMER_REAL, &timer, nullptr);
}

[[noreturn]] static void run_worker(const struct process_pool *pool, int socket, pid_t parent_pid)
{
    static const int fatal_signals[] = {SIGALRM, SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGILL};
    struct point point;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (size_t i = 0; i < G_N_ELEMENTS(fatal_signals); i++) {
        signal(fatal_signals[i], SIG_DFL); /* MPI installs handlers for these */
    }
    dup2(STDERR_FILENO, STDOUT_FILENO); /* keeps a plugin's output out of the sweep's */
    while (getppid() == parent_pid && receive_bytes(socket, &point, sizeof point)) {
        set_timeout(point.timeout);
        g_autoptr(GBytes) record = run_point(pool->study, &point, pool->thread_count);
        size_t size = g_bytes_get_size(record);

        set_timeout(0);
        fflush(nullptr);
        if (!send_bytes(socket, &size, sizeof size) ||
            !send_bytes(socket, g_bytes_get_data(record, nullptr), size)) {
            break;
        }
    }
    _exit(0);
}

static bool start_worker(const struct process_pool *pool, struct worker *worker)
{
    int sockets[2];
    pid_t parent_pid = getpid();

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) {
        return false;
    }
    fflush(nullptr);
    pid_t pid = fork();
    if (pid == 0) {
        close(sockets[0]);
        run_worker(pool, sockets[1], parent_pid);
    }
    close(sockets[1]);
    if (pid < 0) {
        close(sockets[0]);
        return false;
    }
    *worker = (struct worker){.pid = pid, .socket = sockets[0]};
    return true;
}

/* Returns the wait status. A worker that is already terminating keeps its own status. */
static int stop_worker(struct worker *worker)
{
    int status = 0;

    assert(worker->pid > 0);
    kill(worker->pid, SIGKILL);
    waitpid(worker->pid, &status, 0);
    close(worker->socket);
    worker->pid = 0;
    return status;
}

void process_pool_init(struct process_pool *pool, ds_context *ctx, const struct study *study,
                       uint32_t worker_count, uint32_t thread_count)
{
    *pool = (struct process_pool){.study = study,
                                  .thread_count = thread_count,
                                  .worker_count = worker_count,
                                  .workers = DS_NEW(ctx, struct worker, worker_count),
                                  .poll_entries = DS_NEW(ctx, struct pollfd, worker_count)};
}

void process_pool_stop(struct process_pool *pool)
{
    for (uint32_t i = 0; i < pool->worker_count; i++) {
        if (pool->workers[i].pid) {
            stop_worker(&pool->workers[i]);
        }
    }
}

bool process_pool_submit(struct process_pool *pool, const struct point *point, ds_error *error)
{
    struct worker *worker = pool->workers;

    assert(pool->busy_count < pool->worker_count);
    while (worker->is_busy) {
        worker++;
    }
    if (!worker->pid && !start_worker(pool, worker)) {
        return ds_error_set(error, DS_FAILED, "cannot start a worker: %s", g_strerror(errno));
    }
    worker->is_busy = true;
    worker->point = *point;
    pool->busy_count++;
    send_bytes(worker->socket, point, sizeof *point); /* receive_record() detects a failure */
    return true;
}

static GBytes *create_termination_record(const struct point *point, int wait_status)
{
    const char *status = "crashed";
    g_autofree char *reason = nullptr;

    if (!WIFSIGNALED(wait_status)) {
        reason =
            g_strdup_printf("a plugin ended the process with status %d", WEXITSTATUS(wait_status));
    } else if (point->timeout && WTERMSIG(wait_status) == SIGALRM) {
        status = "timeout";
        reason = g_strdup_printf("timed out after %s", ds_show_time(point->timeout).text);
    } else {
        reason = g_strdup_printf("crashed with signal %d (%s)", WTERMSIG(wait_status),
                                 g_strsignal(WTERMSIG(wait_status)));
    }
    return create_failure_record(point, status, reason);
}

static GBytes *receive_record(struct process_pool *pool, struct worker *worker)
{
    size_t size = 0;

    assert(worker->is_busy && pool->busy_count > 0);
    worker->is_busy = false;
    pool->busy_count--;
    if (receive_bytes(worker->socket, &size, sizeof size)) {
        g_autofree char *bytes = g_try_malloc(size);

        if (bytes && receive_bytes(worker->socket, bytes, size)) {
            return g_bytes_new_take(g_steal_pointer(&bytes), size);
        }
    }
    return create_termination_record(&worker->point, stop_worker(worker));
}

GBytes *process_pool_collect(struct process_pool *pool, long timeout_us)
{
    struct timespec timeout = {timeout_us / G_USEC_PER_SEC, timeout_us % G_USEC_PER_SEC * 1000};
    struct worker *ready_worker = nullptr;

    for (uint32_t i = 0; i < pool->worker_count; i++) {
        const struct worker *worker = &pool->workers[i];

        pool->poll_entries[i] =
            (struct pollfd){.fd = worker->is_busy ? worker->socket : -1, .events = POLLIN};
    }
    ppoll(pool->poll_entries, pool->worker_count, &timeout, nullptr);
    /* The earliest point is collected first, so that no worker starves. */
    for (uint32_t i = 0; i < pool->worker_count; i++) {
        struct worker *worker = &pool->workers[i];

        if (pool->poll_entries[i].revents &&
            (!ready_worker || worker->point.grid_index < ready_worker->point.grid_index)) {
            ready_worker = worker;
        }
    }
    return ready_worker ? receive_record(pool, ready_worker) : nullptr;
}
