/* The port width: the bytes that a router port moves per cycle, and so the size of a simulated
 * flit. It is the parameter `flit`, or the multiple of it that keeps the fastest link busy.
 *
 * If `flit` is unset and the width is only a few bytes, the ports are narrow: a long packet then
 * gets larger flits, each of which occupies a link for several cycles. If a link carries several
 * packets per cycle, that many packets of one message are simulated as one, unless the router sets
 * `buffer`, which counts simulated flits. */
#include "channels.h"

#include <math.h>

enum { MIN_WIDE_PORT_BYTES = 8 };

static bool is_slow_link(const struct port_width *width, double cycles_per_byte)
{
    return (double)width->bytes * cycles_per_byte > 1 + CYCLE_EPSILON;
}

bool can_flit_exceed_cycle(const struct port_width *width, double cycles_per_byte)
{
    return is_slow_link(width, cycles_per_byte) || (width->has_narrow_ports && cycles_per_byte > 0);
}

/* Sets max_payload, and widens the ports so that a full packet takes no more cycles in a router
 * than on a link of `max_bandwidth`. */
static void fit_width_to_packet(struct port_width *width, const ds_network_model *model,
                                ds_rate max_bandwidth, bool is_buffer_set)
{
    uint64_t granularity = ds_max(1, model->flit);
    uint64_t packet_bytes = ds_packet_wire_bytes(model, model->payload);
    double bytes_per_cycle = fmin(1 / width->min_cycles_per_byte, 0x1p60);
    uint64_t packets_per_cycle = ds_max(1, round_up_cycles(bytes_per_cycle / (double)packet_bytes));

    if (packets_per_cycle > 1 && is_buffer_set) {
        ds_note(model->ctx,
                "routers pass one packet a cycle, which is less than links of %s carry; "
                "raise the clock or the payload, or leave router.buffer unset",
                ds_show_quantity(max_bandwidth, "B/s").text);
        packets_per_cycle = 1;
    }
    width->max_payload = packets_per_cycle * model->payload;
    packet_bytes *= packets_per_cycle;

    double link_cycles = (double)packet_bytes * width->min_cycles_per_byte + CYCLE_EPSILON;
    uint64_t min_bytes = ds_ceil_div(packet_bytes, ds_max(1, (uint64_t)fmin(link_cycles, 0x1p60)));

    width->bytes = ds_max(width->bytes, ds_ceil_div(min_bytes, granularity) * granularity);
}

struct port_width compute_port_width(const ds_network_model *model, double cycle_ps,
                                     bool is_buffer_set)
{
    ds_rate max_bandwidth = 0, min_bandwidth = INFINITY;
    uint64_t granularity = ds_max(1, model->flit);
    struct port_width width = {.max_payload = UINT64_MAX,
                               .min_cycles_per_byte = 1.0 / (double)granularity};

    for (size_t i = 0; i < model->fabric.links.count; i++) {
        const ds_link *link = &model->fabric.links.items[i];

        if (!link->dead) {
            max_bandwidth = fmax(max_bandwidth, link->bandwidth);
            min_bandwidth = fmin(min_bandwidth, link->bandwidth);
        }
    }
    if (max_bandwidth > 0) {
        width.min_cycles_per_byte = compute_cycles_per_byte(max_bandwidth, cycle_ps);
    }
    if (model->injection > 0) {
        width.injection_cycles_per_byte = compute_cycles_per_byte(model->injection, cycle_ps);
        min_bandwidth = fmin(min_bandwidth, model->injection);
    }
    width.bytes = ds_max(1, round_up_cycles(1 / width.min_cycles_per_byte / (double)granularity)) *
                  granularity;
    if (model->payload > 0) {
        fit_width_to_packet(&width, model, max_bandwidth, is_buffer_set);
    }
    width.has_slow_links = is_slow_link(&width, compute_cycles_per_byte(min_bandwidth, cycle_ps));
    width.has_narrow_ports = model->flit == 0 && width.bytes < MIN_WIDE_PORT_BYTES;
    return width;
}
