/* memory/hbm: a cycle-accurate vault, which is one channel of a DRAM stack. A stack is an array of
 * them. A read completes CL + burst cycles after its command, and a write one cycle after
 * admission. Not modeled: merging accesses to one address, per-bank refresh, power-down, and any
 * crossbar.
 *
 * The channel has a local clock, so that cycles are not events. It lags the simulated time, and is
 * advanced when a request arrives or a response may be due. While a request waits for a queue
 * entry, no later one can reach the channel, so the channel may then run ahead. */
#include "device.h"
#include "plugins/common/pool.h"
#include "plugins/memory/common/statistics.h"
#include <desim/memory.h>

enum { HOST_PORT, WAKE_TIMER };

/* It lives until its last access is admitted or, if it awaits data, until its last read issues. */
struct pending_request {
    ds_memory_request request; /* the address advances as accesses are admitted */
    uint32_t peer;
    uint32_t next_waiting;
    uint32_t unadmitted_count, unread_count; /* of accesses */
};

struct issued_read {
    uint64_t end_cycle, latency_cycles;
};

struct vault {
    uint32_t preset;
    struct device device;
    struct memory_stats stats;
    uint32_t access_shift, bank_shift, row_shift; /* of an address */

    POOL(struct pending_request) requests;
    uint32_t first_waiting, last_waiting; /* the FIFO of requests with unadmitted accesses */
    uint64_t pending_response_count;
    uint64_t end_cycle;  /* the first that begins at or after the time limit */
    uint64_t wake_cycle; /* of the earliest pending timer, or DS_NEVER */
    /* A ring buffer, for removing from the statistics the reads that are in flight at the end. */
    struct issued_read *recent_reads;
    uint64_t recent_read_mask;
    double published_J;

    uint64_t activates, row_hits, refreshes;
    double energy_J;
    struct channel channel;
};

/* ---- Energy ---- */

static double compute_command_energy(const struct vault *vault)
{
    const uint64_t *counts = vault->channel.command_counts;

    return (double)counts[ACTIVATE] * vault->device.activate_energy +
           (double)counts[READ] * vault->device.read_energy +
           (double)counts[WRITE] * vault->device.write_energy;
}

/* Includes refresh. */
static double compute_background_energy(const struct vault *vault)
{
    const struct device *device = &vault->device;
    uint64_t active_cycles = count_active_cycles(&vault->channel);
    double watt_cycles = (double)active_cycles * device->active_power +
                         (double)(vault->channel.cycle - active_cycles) * device->standby_power;

    return watt_cycles * (double)device->tck / DS_SECOND +
           (double)vault->channel.refresh_count * device->refresh_energy;
}

static void publish_background_energy(ds_context *ctx, struct vault *vault, double energy_J)
{
    ds_publish(&vault->stats.observers, &(ds_activity){.kind = DS_ACTIVITY_MEMORY,
                                                       .name = "background",
                                                       .where = ds_index(ctx),
                                                       .end = ds_now(ctx),
                                                       .energy_J = energy_J});
}

/* Publishes the access of the last cycle, with the command energy since the previous access. */
static void publish_access(struct vault *vault)
{
    ds_time end = vault->channel.cycle * vault->device.tck;
    double energy_J = compute_command_energy(vault);

    aggregate_activity(&vault->stats.aggregator, &vault->stats.observers,
                       &(ds_activity){.start = end - vault->device.tck,
                                      .end = end,
                                      .bytes = vault->device.access,
                                      .energy_J = energy_J - vault->published_J});
    vault->published_J = energy_J;
}

/* ---- Requests ---- */

/* Sends the response in `cycle`, and releases the request. */
static void send_response(ds_context *ctx, struct vault *vault, uint32_t id, uint64_t cycle,
                          uint64_t data)
{
    const struct pending_request *pending = &vault->requests.items[id];

    assert(vault->pending_response_count > 0 && cycle * vault->device.tck >= ds_now(ctx));
    ds_send(ctx, HOST_PORT, pending->peer, cycle * vault->device.tck - ds_now(ctx),
            pending->request.answer, data);
    vault->pending_response_count--;
    POOL_RELEASE(&vault->requests, id);
}

/* Admits the access at request->address. `id` is DS_NONE unless the request awaits its data. */
static void admit_next_access(struct vault *vault, const ds_memory_request *request, uint32_t id)
{
    uint32_t block = (uint32_t)(request->address >> vault->bank_shift);

    admit_access(&vault->channel, block & (vault->device.channel.banks - 1),
                 request->address >> vault->row_shift, request->write, id);
    if (request->write) {
        vault->stats.writes++;
    }
}

static void complete_admission(ds_context *ctx, struct vault *vault, uint32_t id)
{
    const ds_memory_request *request = &vault->requests.items[id].request;
    const struct channel *channel = &vault->channel;

    if (request->answer == DS_MEMORY_ADMITTED) {
        send_response(
            ctx, vault, id, channel->cycle,
            ds_min(count_free_entries(channel, false), count_free_entries(channel, true)));
    } else if (request->answer == DS_MEMORY_SILENT) {
        POOL_RELEASE(&vault->requests, id);
    } else if (request->write) {
        send_response(ctx, vault, id, channel->cycle + 1, request->id);
    }
}

/* Admits accesses in FIFO order, up to the first whose transaction queue is full. */
static void admit_waiting_requests(ds_context *ctx, struct vault *vault)
{
    while (vault->first_waiting != DS_NONE) {
        uint32_t id = vault->first_waiting;
        struct pending_request *pending = &vault->requests.items[id];
        ds_memory_request *request = &pending->request;

        if (count_free_entries(&vault->channel, request->write) == 0) {
            return;
        }
        bool awaits_data = !request->write && request->answer == DS_MEMORY_DONE;

        admit_next_access(vault, request, awaits_data ? id : DS_NONE);
        request->address += vault->device.access;
        if (--pending->unadmitted_count == 0) {
            vault->first_waiting = pending->next_waiting;
            complete_admission(ctx, vault, id);
        }
    }
}

static void enqueue_request(ds_context *ctx, struct vault *vault, struct pending_request pending)
{
    uint32_t id = POOL_ACQUIRE(ctx, &vault->requests);

    vault->requests.items[id] = pending;
    if (vault->first_waiting == DS_NONE) {
        vault->first_waiting = id;
    } else {
        vault->requests.items[vault->last_waiting].next_waiting = id;
    }
    vault->last_waiting = id;
    if (pending.request.answer != DS_MEMORY_SILENT) {
        vault->pending_response_count++;
    }
}

/* ---- The local clock ---- */

/* Returns the cycles from a read command to the end of its data. */
static uint64_t get_read_delay(const struct vault *vault)
{
    return vault->device.channel.timing.cl + vault->device.channel.timing.burst;
}

static void complete_read(ds_context *ctx, struct vault *vault, const struct access *access)
{
    uint64_t end_cycle = vault->channel.cycle - 1 + get_read_delay(vault);
    uint64_t latency_cycles = end_cycle - access->admission_cycle;

    vault->recent_reads[vault->stats.reads++ & vault->recent_read_mask] =
        (struct issued_read){end_cycle, latency_cycles};
    vault->stats.read_latency_sum_ps += (double)(int64_t)(latency_cycles * vault->device.tck);
    if (access->request_id != DS_NONE) {
        struct pending_request *pending = &vault->requests.items[access->request_id];

        if (--pending->unread_count == 0) {
            send_response(ctx, vault, access->request_id, end_cycle, pending->request.id);
        }
    }
}

static inline void step_vault(ds_context *ctx, struct vault *vault, uint64_t end_cycle)
{
    const struct access *access = step_channel(&vault->channel, end_cycle);

    if (access && access->command == READ) {
        complete_read(ctx, vault, access);
    }
    if (access && vault->stats.is_observed) {
        publish_access(vault);
    }
    admit_waiting_requests(ctx, vault);
}

/* Simulates every cycle that begins before `now`. */
static void advance_vault(ds_context *ctx, struct vault *vault, ds_time now)
{
    if (now <= vault->channel.cycle * vault->device.tck) {
        return;
    }
    uint64_t end_cycle = ds_ceil_div(now, vault->device.tck);

    while (vault->channel.cycle < end_cycle) {
        step_vault(ctx, vault, end_cycle);
    }
}

/* Runs ahead to send the responses that no later request can change, and sets the timer to the
 * earliest cycle in which any other may be due. */
static void schedule_responses(ds_context *ctx, struct vault *vault)
{
    const struct channel *channel = &vault->channel;

    while (vault->pending_response_count > 0 && vault->first_waiting != DS_NONE &&
           channel->cycle < vault->end_cycle) {
        step_vault(ctx, vault, vault->end_cycle);
    }
    if (vault->pending_response_count == 0) {
        return;
    }
    uint64_t cycle = ds_max(channel->cycle, channel->idle_until) + get_read_delay(vault);

    if (cycle < vault->wake_cycle) {
        vault->wake_cycle = cycle;
        ds_wake_at(ctx, WAKE_TIMER, cycle * vault->device.tck, 0, cycle);
    }
}

/* A timer that an earlier one superseded is ignored. */
static void handle_timer(ds_context *ctx, void *state, const ds_event *event)
{
    struct vault *vault = state;

    if (event->data == vault->wake_cycle) {
        vault->wake_cycle = DS_NEVER;
        advance_vault(ctx, vault, event->time);
        schedule_responses(ctx, vault);
    }
}

static void handle_request(ds_context *ctx, void *state, const ds_event *event)
{
    struct vault *vault = state;
    ds_memory_request request = ds_memory_request_of(event);
    uint64_t last_access = (request.address + request.bytes - 1) >> vault->access_shift;
    uint32_t access_count = (uint32_t)(last_access - (request.address >> vault->access_shift)) + 1;

    advance_vault(ctx, vault, event->time);
    if (request.answer == DS_MEMORY_SILENT && access_count == 1 &&
        vault->first_waiting == DS_NONE && count_free_entries(&vault->channel, request.write) > 0) {
        admit_next_access(vault, &request, DS_NONE); /* Only for speed: it bypasses the FIFO. */
    } else {
        enqueue_request(ctx, vault,
                        (struct pending_request){.request = request,
                                                 .peer = ds_sender(ctx, event),
                                                 .next_waiting = DS_NONE,
                                                 .unadmitted_count = access_count,
                                                 .unread_count = access_count});
        admit_waiting_requests(ctx, vault);
    }
    schedule_responses(ctx, vault);
}

/* ---- Hooks ---- */

static bool hbm_setup(ds_context *ctx, void *state)
{
    struct vault *vault = state;
    const struct device *device = &vault->device;
    const struct timing *timing = &device->channel.timing;

    if (!configure_device(ctx, &vault->device, vault->preset)) {
        return false;
    }
    init_memory_stats(ctx, &vault->stats);
    /* This tells a power model that the vault computes its own energy. */
    publish_background_energy(ctx, vault, 0);
    init_channel(ctx, &vault->channel, &device->channel);
    vault->access_shift = count_trailing_zeros(device->access);
    vault->bank_shift = count_trailing_zeros(device->bank_interleave);
    vault->row_shift = count_trailing_zeros(device->row * device->channel.banks);
    vault->first_waiting = DS_NONE;
    vault->wake_cycle = DS_NEVER;
    vault->end_cycle = ds_ceil_div(ds_min(ds_until(ctx), DS_TIME_MAX), device->tck);
    while (vault->recent_read_mask <= timing->cl / timing->burst) {
        vault->recent_read_mask = 2 * vault->recent_read_mask + 1;
    }
    vault->recent_reads = DS_NEW(ctx, struct issued_read, vault->recent_read_mask + 1);
    return true;
}

static void hbm_stop(ds_context *ctx, void *state)
{
    struct vault *vault = state;

    advance_vault(ctx, vault, ds_now(ctx));
    vault->energy_J = compute_command_energy(vault) + compute_background_energy(vault);
    flush_aggregated_activity(&vault->stats.aggregator, &vault->stats.observers);
    publish_background_energy(ctx, vault, vault->energy_J - vault->published_J);
}

static bool hbm_finish(ds_context *ctx, void *state)
{
    struct vault *vault = state;
    struct memory_stats *stats = &vault->stats;
    const struct device *device = &vault->device;
    const struct channel *channel = &vault->channel;
    ds_time burst_time = device->channel.timing.burst * device->tck;

    for (uint64_t i = 0; i <= vault->recent_read_mask; i++) {
        const struct issued_read *read = &vault->recent_reads[i];
        ds_time end = read->end_cycle * device->tck;

        if (read->latency_cycles > 0 && (end > ds_now(ctx) || end >= ds_until(ctx))) {
            stats->reads--;
            stats->read_latency_sum_ps -= (double)(read->latency_cycles * device->tck);
        }
    }
    stats->read_bytes = stats->reads * device->access;
    stats->written_bytes = stats->writes * device->access;
    finish_memory_stats(ctx, stats, (double)device->access * DS_SECOND / (double)burst_time);
    /* A write completes on admission, but uses the data bus only once it is issued. */
    if (stats->writes > 0) {
        stats->use_fraction *= (double)(stats->reads + channel->command_counts[WRITE]) /
                               (double)(stats->reads + stats->writes);
    }
    vault->activates = channel->command_counts[ACTIVATE];
    vault->row_hits = channel->row_hit_count;
    vault->refreshes = channel->refresh_count;
    return true;
}

static const ds_port ports[] = {
    [HOST_PORT] = DS_DUPLEX("host", handle_request, "Requests and responses; see desim/memory.h"),
    [WAKE_TIMER] = DS_TIMER("wake", handle_timer),
    DS_END,
};

static const ds_field fields[] = {
    DS_CHOICE(struct vault, preset, DEVICE_PRESETS, "hbm2",
              "Values for all unset parameters. A stack has 8 vaults of hbm2, or 32 of the others"),
    DS_FIELDS(struct vault, device, device_fields),
    DS_FIELDS(struct vault, stats, memory_stats_fields),
    DS_STAT(struct vault, activates, "Activate commands"),
    DS_STAT(struct vault, row_hits, "Row-buffer hits: accesses after the first to an open row"),
    DS_STAT(struct vault, refreshes, "All-bank refresh commands"),
    DS_STAT(struct vault, energy_J, "Command, refresh and background energy"),
    DS_END,
};

DS_PLUGIN(memory, hbm, struct vault, .summary = "A DRAM vault with banks, a scheduler and refresh",
          .fields = fields, .ports = ports, .setup = hbm_setup, .stop = hbm_stop,
          .finish = hbm_finish);
