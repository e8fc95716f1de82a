/* Sends on serialized channels, and computes the timing of all channels before the run. */
#include "channels.h"

#include <math.h>

enum { MIN_BUFFER_SIZE = 8, MAX_FIXED_DELAY = 256 };

void publish_busy_interval(struct channels *channels, uint32_t port)
{
    struct flit_channel *channel = &channels->flit_channels[port];

    if (channel->busy_bytes > 0) {
        const ds_activity activity = {
            .kind = DS_ACTIVITY_LINK,
            .start = convert_cycles_to_time(channel->busy_start_cycle, channels->cycle_ps),
            .end = convert_cycles_to_time(channel->free_cycle, channels->cycle_ps),
            .where = channels->wiring->shared.outputs[port].link,
            .bytes = channel->busy_bytes,
        };

        ds_publish(&channels->model->observers, &activity);
        channel->busy_bytes = 0;
    }
}

/* Adds a flit to the busy interval. An idle gap of a cycle or more starts a new interval. */
static void record_link_activity(struct channels *channels, uint32_t port, double start_cycle,
                                 uint64_t bytes)
{
    struct flit_channel *channel = &channels->flit_channels[port];

    if (start_cycle > channel->free_cycle + 1 - CYCLE_EPSILON || channel->busy_bytes == 0) {
        publish_busy_interval(channels, port);
        channel->busy_start_cycle = start_cycle;
    }
    channel->busy_bytes += bytes;
}

static void send_serialized_flit(ds_region *shared, ds_flit flit, ds_flit_kind kind, bool is_tail,
                                 uint32_t delay)
{
    struct region *region = (struct region *)shared;
    struct channels *channels = region->channels;
    const ds_ports *wiring = shared->wiring;
    uint32_t port = flit.vc >> wiring->vc_bits;
    const ds_output_port *output = &wiring->outputs[port];
    struct flit_channel *channel = &channels->flit_channels[port];
    struct packet_metadata *metadata = &channels->packets->metadata.items[flit.packet];
    uint64_t bytes = is_tail ? metadata->tail_bytes : metadata->flit_bytes;
    double ready_cycle = (double)(int64_t)(shared->cycle + delay);
    double start_cycle = MAX(channel->free_cycle, ready_cycle);
    uint64_t arrival_cycle = round_up_cycles(start_cycle + channel->delay);

    if (channels->is_observed && output->link != DS_NONE) {
        record_link_activity(channels, port, start_cycle, bytes);
    }
    channel->free_cycle = start_cycle + (double)(int64_t)bytes * channel->cycles_per_byte;
    if (channel->free_cycle > channel->failure_cycle) {
        record_deferred_error(region, output->link, flit.packet);
    }
    if (kind == DS_FLIT_HEAD) {
        metadata->max_cycles_per_byte =
            MAX(channel->cycles_per_byte, metadata->max_cycles_per_byte);
    } else if (channels->width.has_slow_links || metadata->flit_bytes > channels->width.bytes) {
        arrival_cycle += channel->body_delay;
    }
    /* The flits of a VC stay in order, at least one cycle apart. */
    arrival_cycle = ds_max(arrival_cycle, channels->last_arrivals[flit.vc] + 1);
    channels->last_arrivals[flit.vc] = arrival_cycle;
    flit.vc += wiring->flit_targets[port].vc_offset;
    schedule_wheel_entry(&region->wheel, arrival_cycle,
                         get_bucket_index(channel->receiver_region, kind), flit);
}

static void send_delayed_credit(ds_region *shared, uint32_t input_vc)
{
    struct region *region = (struct region *)shared;
    uint32_t port = input_vc >> shared->wiring->vc_bits;
    const struct credit_channel *channel = &region->channels->credit_channels[port];

    schedule_wheel_entry(&region->wheel, shared->cycle + channel->delay,
                         get_bucket_index(channel->receiver_region, DS_FLIT_CREDIT),
                         (ds_flit){input_vc + shared->wiring->credit_targets[port].vc_offset, 0});
}

/* Initializes the flit channel of output `port`, and the credit channel in the opposite direction.
 * Returns the buffer size that covers their round trip. */
static double init_channel_pair(struct channels *channels, const struct regions *regions,
                                const ds_router_traits *traits, uint32_t port)
{
    const ds_ports *wiring = &channels->wiring->shared;
    const ds_output_port *output = &wiring->outputs[port];
    const struct port_width *width = &channels->width;
    uint32_t input = output->downstream_vc >> wiring->vc_bits;
    struct flit_channel *channel = &channels->flit_channels[port];
    struct credit_channel *credit_channel = &channels->credit_channels[input];
    const struct region *sender = regions->endpoint_region, *receiver = regions->endpoint_region;
    double latency = DS_LOCAL_CYCLES - 1;

    *channel = (struct flit_channel){.delay = DS_LOCAL_CYCLES, .failure_cycle = INFINITY};
    if (output->link != DS_NONE) {
        const ds_link *link = &channels->model->fabric.links.items[output->link];

        latency = (double)link->latency / channels->cycle_ps;
        channel->cycles_per_byte = compute_cycles_per_byte(link->bandwidth, channels->cycle_ps);
        channel->delay = latency + (double)channels->model->flit * channel->cycles_per_byte;
        if (link->fails_at != DS_NEVER) {
            channel->failure_cycle = (double)link->fails_at / channels->cycle_ps + CYCLE_EPSILON;
        }
    }
    credit_channel->delay = round_up_cycles(latency) + 1;
    if (input < wiring->input_count) {
        receiver = find_router_region(regions, wiring->inputs[input].node);
        if (width->has_slow_links || width->has_narrow_ports) {
            channel->body_delay = traits->head_cycles;
        }
    } else {
        /* A sink gets a flit one cycle early, to schedule the delivery at its exact time. */
        channel->delay = fmax(channel->delay - 1, 0);
        credit_channel->delay++;
    }
    if (port < wiring->output_count) {
        sender = find_router_region(regions, output->node);
        credit_channel->delay += traits->credit_cycles;
    } else {
        /* A source has no switch delay, and the wheel needs a delay of at least one cycle. */
        channel->delay = fmax(channel->delay, 1);
    }
    channel->receiver_region = (uint32_t)(receiver - regions->items);
    credit_channel->receiver_region = (uint32_t)(sender - regions->items);

    uint64_t round_trip_cycles = round_up_cycles(channel->delay) + credit_channel->delay +
                                 traits->head_cycles + traits->max_switch_cycles;
    double flit_cycles = fmax(1, (double)width->bytes * channel->cycles_per_byte);

    return ceil((double)round_trip_cycles / flit_cycles) + 1;
}

static bool has_fixed_latency(const struct channels *channels, const struct flit_channel *channel)
{
    bool is_observed = channels->is_observed && channel->cycles_per_byte > 0;

    return !can_flit_exceed_cycle(&channels->width, channel->cycles_per_byte) &&
           channel->body_delay == 0 && !is_observed && channel->delay <= MAX_FIXED_DELAY &&
           isinf(channel->failure_cycle);
}

/* Returns a power of two above every delay, if the delays are bounded and short enough. */
static uint32_t compute_slot_count(const struct channels *channels, const ds_router_traits *traits)
{
    uint64_t max_delay = 1;

    if (channels->width.injection_cycles_per_byte > 0) {
        return MAX_SLOT_COUNT;
    }
    for (uint32_t port = 0; port < channels->wiring->channel_count; port++) {
        const struct flit_channel *channel = &channels->flit_channels[port];

        if (!has_fixed_latency(channels, channel)) {
            return MAX_SLOT_COUNT;
        }
        max_delay = ds_max(max_delay, round_up_cycles(channel->delay) + traits->max_switch_cycles);
        max_delay = ds_max(max_delay, channels->credit_channels[port].delay);
    }
    return 1U << g_bit_storage(ds_min(max_delay, MAX_SLOT_COUNT - 1));
}

static int32_t compute_bucket_offset(const struct timing_wheel *wheel, uint64_t delay,
                                     uint32_t kind)
{
    return (int32_t)((delay << wheel->slots.slot_bits) +
                     get_bucket_index(wheel->region_index, kind));
}

/* Connects the wheels at the two ends of output `port`, and sets the targets in both directions. */
static void connect_channel_pair(struct channels *channels, const struct regions *regions,
                                 uint32_t port)
{
    ds_ports *wiring = &channels->wiring->shared;
    uint32_t input_vc = wiring->outputs[port].downstream_vc, output_vc = port << wiring->vc_bits;
    uint32_t input = input_vc >> wiring->vc_bits;
    const struct flit_channel *channel = &channels->flit_channels[port];
    const struct credit_channel *credit_channel = &channels->credit_channels[input];
    struct timing_wheel *downstream = &regions->items[channel->receiver_region].wheel;
    struct timing_wheel *upstream = &regions->items[credit_channel->receiver_region].wheel;

    connect_timing_wheels(downstream, upstream);
    connect_timing_wheels(upstream, downstream);
    wiring->flit_targets[port] = (ds_channel_target){input_vc - output_vc, -1};
    wiring->credit_targets[input] = (ds_channel_target){output_vc - input_vc, -1};
    if (has_fixed_latency(channels, channel)) {
        wiring->flit_targets[port].bucket_offset =
            compute_bucket_offset(downstream, round_up_cycles(channel->delay), DS_FLIT_HEAD);
    } else if (!channels->last_arrivals) {
        channels->last_arrivals = DS_NEW(channels->model->ctx, uint64_t,
                                         channels->wiring->channel_count << wiring->vc_bits);
    }
    if (credit_channel->delay < upstream->slot_count) {
        wiring->credit_targets[input].bucket_offset =
            compute_bucket_offset(upstream, credit_channel->delay, DS_FLIT_CREDIT);
    }
}

void init_channels(struct channels *channels, const struct regions *regions,
                   const ds_router_traits *traits)
{
    ds_context *ctx = channels->model->ctx;
    ds_ports *wiring = &channels->wiring->shared;
    uint32_t channel_count = channels->wiring->channel_count;
    double buffer_size = MIN_BUFFER_SIZE;

    channels->is_observed = channels->model->observed & DS_ACTIVITY_LINK;
    channels->flit_channels = DS_NEW(ctx, struct flit_channel, channel_count);
    channels->credit_channels = DS_NEW(ctx, struct credit_channel, channel_count);
    for (uint32_t port = 0; port < channel_count; port++) {
        buffer_size = fmax(buffer_size, init_channel_pair(channels, regions, traits, port));
    }
    wiring->buffer_size = traits->buffer ? traits->buffer : (uint32_t)fmin(buffer_size, 1e9);
    wiring->credits = DS_NEW(ctx, uint32_t, channel_count << wiring->vc_bits);
    for (uint32_t vc = 0; vc < channel_count << wiring->vc_bits; vc++) {
        wiring->credits[vc] = wiring->buffer_size;
    }
    uint32_t slot_count = compute_slot_count(channels, traits);

    for (uint32_t i = 0; i < regions->count; i++) {
        struct region *region = &regions->items[i];
        /* Only for speed: on one thread, one set of buckets makes for fewer and fuller ones. */
        bool shares_buckets = i > 0 && regions->router_region_count == 1;

        init_timing_wheel(ctx, &region->wheel, i, regions->count, slot_count,
                          shares_buckets ? &regions->items[0].wheel : nullptr);
        region->channels = channels;
        region->shared.send_serialized_flit = send_serialized_flit;
        region->shared.send_delayed_credit = send_delayed_credit;
    }
    wiring->flit_targets = DS_NEW(ctx, ds_channel_target, channel_count);
    wiring->credit_targets = DS_NEW(ctx, ds_channel_target, channel_count);
    for (uint32_t port = 0; port < channel_count; port++) {
        connect_channel_pair(channels, regions, port);
    }
}

void check_credit_conservation(const struct channels *channels)
{
    const ds_ports *wiring = &channels->wiring->shared;

    for (uint32_t vc = 0; vc < channels->wiring->channel_count << wiring->vc_bits; vc++) {
        if (wiring->credits[vc] != wiring->buffer_size) {
            uint32_t node = wiring->outputs[vc >> wiring->vc_bits].node;

            ds_fail(channels->model->ctx,
                    "the router has not conserved credits: a channel of %s ends with %u of %u",
                    ds_show_node(&channels->model->fabric, node).text, wiring->credits[vc],
                    wiring->buffer_size);
            return;
        }
    }
}
