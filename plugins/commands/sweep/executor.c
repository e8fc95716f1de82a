/* Rank 0 sends a struct point to another rank, which replies with the record. A message of any
 * other size ends that rank. MPI and the workers' sockets cannot be waited for in one call, so a
 * rank polls both, with exponential backoff. */
#include "executor.h"

#include "journal.h"

#include <assert.h>

enum { MIN_POLL_INTERVAL_US = 50, MAX_POLL_INTERVAL_US = 5000, SINGLE_RANK_TIMEOUT_US = 200000 };

/* Reads the environment of mpirun or srun. Returns 1 without a launcher. */
static uint32_t get_launched_rank_count(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS", "PMI_SIZE"};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (g_getenv(names[i])) {
            return (uint32_t)g_ascii_strtoull(g_getenv(names[i]), nullptr, 10);
        }
    }
    return 1;
}

bool executor_init(struct executor *executor, ds_context *ctx, const struct study *study,
                   uint32_t worker_count, uint32_t thread_count)
{
    uint32_t launched_count = get_launched_rank_count();

    *executor = (struct executor){.rank_count = 1, .poll_interval_us = MIN_POLL_INTERVAL_US};
    if (launched_count > 1) {
        const ds_value *type = ds_adopt(ctx, ds_new_text("mpi"));

        if (!ds_instantiate(ctx, "cluster", type, "cluster", &executor->transport)) {
            return ds_error_prefix(ds_error_of(ctx),
                                   "%u ranks need a desim built with Open MPI: ", launched_count);
        }
        executor->rank = executor->transport.calls->get_rank(executor->transport.state);
        executor->rank_count = executor->transport.calls->get_rank_count(executor->transport.state);
    }
    if (executor->rank_count < launched_count) {
        return ds_fail(ctx, "%u ranks were launched, but MPI joined %u; try srun --mpi=pmix",
                       launched_count, executor->rank_count);
    }
    if (worker_count == 0) {
        worker_count = executor->rank_count > 1 ? 1 : g_get_num_processors();
    }
    executor->in_flight_counts = DS_NEW(ctx, uint32_t, executor->rank_count);
    process_pool_init(&executor->pool, ctx, study, worker_count, thread_count);
    return true;
}

static void send_message(const struct executor *executor, uint32_t destination_rank,
                         const void *data, size_t size)
{
    executor->transport.calls->send(executor->transport.state, destination_rank, data, size);
}

/* Does not block. Returns nullptr if no message has arrived. */
static GBytes *receive_message(struct executor *executor)
{
    uint32_t source_rank = 0;
    size_t size = 0;
    void *data = executor->transport.calls->receive(executor->transport.state, &source_rank, &size);

    if (!data) {
        return nullptr;
    }
    if (executor->rank == 0) {
        assert(executor->in_flight_counts[source_rank] > 0);
        executor->in_flight_counts[source_rank]--;
    }
    return g_bytes_new_take(data, size);
}

static void update_poll_interval(struct executor *executor, bool has_activity)
{
    long increased_us = MIN(executor->poll_interval_us * 5 / 4, MAX_POLL_INTERVAL_US);

    executor->poll_interval_us = has_activity ? MIN_POLL_INTERVAL_US : increased_us;
}

bool executor_submit(struct executor *executor, const struct point *point, ds_error *error)
{
    if (executor->pool.busy_count < executor->pool.worker_count) {
        return process_pool_submit(&executor->pool, point, error);
    }
    for (uint32_t rank = 1; rank < executor->rank_count; rank++) {
        if (executor->in_flight_counts[rank] < executor->pool.worker_count) {
            executor->in_flight_counts[rank]++;
            send_message(executor, rank, point, sizeof *point);
            return true;
        }
    }
    return false;
}

GBytes *executor_collect(struct executor *executor)
{
    if (executor->rank_count == 1) {
        return process_pool_collect(&executor->pool, SINGLE_RANK_TIMEOUT_US);
    }
    GBytes *record = receive_message(executor);

    if (!record) {
        record = process_pool_collect(&executor->pool, executor->poll_interval_us);
    }
    update_poll_interval(executor, record != nullptr);
    return record;
}

void executor_serve(struct executor *executor)
{
    while (true) {
        g_autoptr(GBytes) message = receive_message(executor);
        g_autoptr(GBytes) record = nullptr;
        ds_error error = {};

        if (!message) {
            record = process_pool_collect(&executor->pool, executor->poll_interval_us);
        } else if (g_bytes_get_size(message) != sizeof(struct point)) {
            return;
        } else if (!process_pool_submit(&executor->pool, g_bytes_get_data(message, nullptr),
                                        &error)) {
            record = create_error_record(g_bytes_get_data(message, nullptr), &error);
        }
        if (record) {
            send_message(executor, 0, g_bytes_get_data(record, nullptr), g_bytes_get_size(record));
        }
        update_poll_interval(executor, message || record);
    }
}

void executor_shut_down(struct executor *executor)
{
    for (uint32_t rank = 1; rank < executor->rank_count; rank++) {
        /* A rank that is blocked in a send cannot receive, so its records are drained first. */
        while (executor->in_flight_counts[rank] > 0) {
            g_autoptr(GBytes) record = receive_message(executor);

            if (!record) {
                g_usleep(MAX_POLL_INTERVAL_US);
            }
        }
        send_message(executor, rank, "", 1);
    }
    process_pool_stop(&executor->pool);
}
