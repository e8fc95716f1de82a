/* memory/plain: a fixed-latency memory. Reads and writes share one FIFO server. A request occupies
 * it for bytes / bandwidth, and completes `latency` later. The reported read latency excludes the
 * queueing delay. */
#include "plugins/memory/common/statistics.h"
#include <desim/memory.h>

enum { HOST_PORT };

/* A request counts as admitted when its remaining queueing delay is at most QUEUE_DEPTH times its
 * own service time. The response grants QUEUE_DEPTH credits. */
constexpr uint64_t QUEUE_DEPTH = 32;

struct simple_memory {
    ds_rate bandwidth;
    ds_time latency;
    double ps_per_byte;
    ds_time time_limit;
    ds_server server;
    struct memory_stats stats;
};

static bool plain_setup(ds_context *ctx, void *state)
{
    struct simple_memory *memory = state;

    memory->ps_per_byte = DS_SECOND / memory->bandwidth;
    memory->time_limit = ds_until(ctx);
    init_memory_stats(ctx, &memory->stats);
    return true;
}

static void record_request(struct memory_stats *stats, const ds_memory_request *request,
                           ds_time start, ds_time end)
{
    if (request->write) {
        stats->writes++;
        stats->written_bytes += request->bytes;
    } else {
        stats->reads++;
        stats->read_bytes += request->bytes;
        stats->read_latency_sum_ps += (double)(int64_t)(end - start);
    }
    if (stats->is_observed) {
        aggregate_activity(&stats->aggregator, &stats->observers,
                           &(ds_activity){.start = start, .end = end, .bytes = request->bytes});
    }
}

static void handle_request(ds_context *ctx, void *state, const ds_event *event)
{
    struct simple_memory *memory = state;
    ds_memory_request request = ds_memory_request_of(event);
    ds_time start = ds_serve(&memory->server, event->time, request.bytes * memory->ps_per_byte);
    ds_time end = memory->server.free_at + memory->latency;

    if (end < memory->time_limit) {
        record_request(&memory->stats, &request, start, end);
    }
    if (request.answer == DS_MEMORY_DONE) {
        ds_send(ctx, HOST_PORT, ds_sender(ctx, event), end - event->time, request.answer,
                request.id);
    } else if (request.answer == DS_MEMORY_ADMITTED) {
        ds_time queueing_delay = start - event->time;
        ds_time service_time = memory->server.free_at - start;
        ds_time delay = queueing_delay - ds_min(queueing_delay, QUEUE_DEPTH * service_time);

        ds_send(ctx, HOST_PORT, ds_sender(ctx, event), delay, request.answer, QUEUE_DEPTH);
    }
}

static void plain_stop(ds_context *, void *state)
{
    struct simple_memory *memory = state;

    flush_aggregated_activity(&memory->stats.aggregator, &memory->stats.observers);
}

static bool plain_finish(ds_context *ctx, void *state)
{
    struct simple_memory *memory = state;

    finish_memory_stats(ctx, &memory->stats, memory->bandwidth);
    return true;
}

static const ds_port ports[] = {
    [HOST_PORT] = DS_DUPLEX("host", handle_request, "Requests and responses; see desim/memory.h"),
    DS_END,
};

static const ds_field fields[] = {
    DS_RATE(struct simple_memory, bandwidth, "32GB/s", "Shared by reads and writes", .min = 1),
    DS_TIME(struct simple_memory, latency, "0ns", "Added to each request"),
    DS_FIELDS(struct simple_memory, stats, memory_stats_fields),
    DS_END,
};

DS_PLUGIN(memory, plain, struct simple_memory, .summary = "A memory with a bandwidth and a latency",
          .fields = fields, .ports = ports, .setup = plain_setup, .stop = plain_stop,
          .finish = plain_finish);
