/* workload/memory-traffic: a generator of memory requests. Request i is due at i * period. In each
 * cycle of the graph's clock, up to `width` due requests are issued in order, and one whose memory
 * is full blocks the rest. With writes = n/d in lowest terms, the last n of every d are writes.
 *
 * Flow control is credit-based: a request asks for a response only if its memory has no credit. */
#include <assert.h>
#include <desim/memory.h>
#include <math.h>

enum { MEMORY_PORT, TICK_TIMER };
enum pattern { STREAM, STRIDED, RANDOM };
constexpr uint64_t MAX_DENOMINATOR = 1000000;

struct generator {
    enum pattern pattern;
    uint64_t access, stride, span, interleave;
    double writes;
    ds_time period;
    uint32_t width;

    ds_memory_map map;
    ds_time cycle_ps;
    uint64_t block_count; /* span / access */
    uint64_t write_numerator, write_denominator;
    ds_random random;
    uint64_t *credits; /* by memory */

    /* For the next request i: i * stride mod span, i mod write_denominator, and i * period. */
    uint64_t address, write_phase;
    ds_time due_time;
    ds_time cycle_end;
    uint32_t free_slot_count; /* issue slots left in the current cycle */
    uint64_t requests;
};

/* Converts `writes` to a fraction in lowest terms. */
static void find_write_fraction(struct generator *generator)
{
    uint64_t denominator = 1;

    while (denominator < MAX_DENOMINATOR &&
           fabs(remainder(generator->writes * (double)denominator, 1)) > 1e-9) {
        denominator++;
    }
    generator->write_numerator = (uint64_t)llround(generator->writes * (double)denominator);
    generator->write_denominator = denominator;
}

static bool memory_traffic_setup(ds_context *ctx, void *state)
{
    struct generator *generator = state;
    uint32_t memory_count = ds_peers(ctx, MEMORY_PORT);

    if (memory_count == 0) {
        return ds_refuse(ctx, nullptr, "its port `memory` is not connected");
    }
    if (ds_until(ctx) == DS_NEVER) {
        return ds_refuse(ctx, nullptr, "its traffic never ends; give a time limit with --until");
    }
    if (generator->pattern == STRIDED && !ds_is_set(ctx, "stride")) {
        return ds_refuse(ctx, "pattern", "strided needs a stride, such as 2KiB");
    }
    if (generator->span < generator->access) {
        return ds_refuse(ctx, "span", "is smaller than one access");
    }
    ds_report_effect(ctx, "stride", generator->pattern != RANDOM,
                     "random addresses have no stride");
    ds_report_effect(ctx, "interleave", memory_count > 1, "only one memory is connected");
    if (memory_count > 1 && generator->interleave % generator->access != 0) {
        return ds_refuse(ctx, "interleave", "must be a multiple of the access, %s",
                         ds_show_size(generator->access).text);
    }
    if (!ds_is_set(ctx, "stride")) {
        generator->stride = generator->access;
    }
    generator->stride %= generator->span;
    generator->map = (ds_memory_map){
        .port = MEMORY_PORT, .peers = memory_count, .interleave = generator->interleave};
    generator->cycle_ps = ds_max(1, (ds_time)llround(DS_SECOND / ds_clock_Hz(ctx)));
    /* The seed is not hashed, so that another simulator can be given the same addresses. */
    generator->random.state = ds_seed(ctx) + ds_index(ctx);
    generator->credits = DS_NEW(ctx, uint64_t, memory_count);
    generator->block_count = generator->span / generator->access;
    find_write_fraction(generator);
    return true;
}

/* Returns the next address, aligned to `access`. */
static uint64_t generate_address(struct generator *generator)
{
    uint64_t address = generator->address;

    if (generator->pattern == RANDOM) {
        return ds_random_next(&generator->random) % generator->block_count * generator->access;
    }
    generator->address += generator->stride;
    if (generator->address >= generator->span) {
        generator->address -= generator->span;
    }
    return generator->stride % generator->access ? address - address % generator->access : address;
}

/* Returns false if the request had no credit, and so must be admitted before the next is issued. */
static bool issue_request(ds_context *ctx, struct generator *generator)
{
    uint64_t first_write_phase = generator->write_denominator - generator->write_numerator;
    ds_memory_request request = {.bytes = (uint32_t)generator->access,
                                 .write = generator->write_phase >= first_write_phase,
                                 .answer = DS_MEMORY_ADMITTED};
    uint32_t peer =
        ds_memory_locate(&generator->map, generate_address(generator), &request.address);

    if (generator->credits[peer] > 0) {
        generator->credits[peer]--;
        request.answer = DS_MEMORY_SILENT;
    }
    if (++generator->write_phase == generator->write_denominator) {
        generator->write_phase = 0;
    }
    generator->due_time += generator->period;
    generator->requests++;
    ds_memory_send(ctx, MEMORY_PORT, peer, 0, request);
    return request.answer == DS_MEMORY_SILENT;
}

static void update_cycle(struct generator *generator, ds_time now)
{
    if (now >= generator->cycle_end) {
        generator->cycle_end = (now / generator->cycle_ps + 1) * generator->cycle_ps;
        generator->free_slot_count = generator->width;
    }
}

static void handle_tick(ds_context *ctx, void *state, const ds_event *event)
{
    struct generator *generator = state;

    update_cycle(generator, event->time);
    while (generator->free_slot_count > 0 && generator->due_time <= event->time) {
        if (!issue_request(ctx, generator)) {
            return;
        }
        generator->free_slot_count--;
    }
    ds_time next_tick = generator->cycle_end;

    if (generator->due_time > next_tick) {
        next_tick = ds_ceil_div(generator->due_time, generator->cycle_ps) * generator->cycle_ps;
    }
    ds_wake_at(ctx, TICK_TIMER, ds_min(next_tick, ds_until(ctx)), 0, 0);
}

/* The blocked request takes an issue slot of the cycle in which it is admitted. */
static void handle_admission(ds_context *ctx, void *state, const ds_event *event)
{
    struct generator *generator = state;

    generator->credits[ds_sender(ctx, event)] = event->data;
    update_cycle(generator, event->time);
    assert(generator->free_slot_count > 0);
    generator->free_slot_count--;
    handle_tick(ctx, generator, event);
}

static bool memory_traffic_start(ds_context *ctx, void *)
{
    ds_wake_at(ctx, TICK_TIMER, 0, 0, 0);
    return true;
}

static const ds_port ports[] = {
    [MEMORY_PORT] = DS_DUPLEX("memory", handle_admission, "The memories that hold its addresses"),
    [TICK_TIMER] = DS_TIMER("tick", handle_tick),
    DS_END,
};

static const ds_field fields[] = {
    DS_CHOICE(struct generator, pattern, "stream|strided|random", "stream",
              "Addresses: sequential, a stride apart, or uniform over the span"),
    DS_SIZE(struct generator, stride, DS_OPTIONAL, "Address increment; by default, one access"),
    DS_SIZE(struct generator, span, "8GiB", "Addresses wrap around at this size", .min = 1,
            .max = (double)DS_MEMORY_MAX_ADDRESS),
    DS_REAL(struct generator, writes, "0", "The fraction of requests that are writes, such as 1/3",
            .max = 1),
    DS_TIME(struct generator, period, "0ns", "Time between requests; 0 saturates the memory"),
    DS_COUNT(struct generator, width, "8", "Maximum requests per cycle", .min = 1, .max = 65536),
    DS_SIZE(struct generator, access, "64B", "Size of a request", .min = 1, .max = 1 << 20),
    DS_MEMORY_INTERLEAVE(struct generator, interleave),
    DS_STAT(struct generator, requests, "Requests issued"),
    DS_END,
};

DS_PLUGIN(workload, memory_traffic, struct generator,
          .summary = "Streaming, strided or random requests to a memory", .fields = fields,
          .ports = ports, .setup = memory_traffic_setup, .start = memory_traffic_start);
