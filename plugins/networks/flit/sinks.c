/* Reassembles packets at the sinks, and computes the delivery times of messages. */
#include "sinks.h"

/* The packet that a sink VC is receiving, or has received last. */
struct sink_vc {
    uint32_t packet_id, remaining_flits;
    uint64_t flit_bytes;
};

void init_sinks(struct sinks *sinks, const struct channels *channels, struct region *region)
{
    const struct wiring *wiring = channels->wiring;
    uint32_t sink_count = wiring->channel_count - wiring->shared.input_count;
    uint32_t vc_count = sink_count << wiring->shared.vc_bits;

    *sinks = (struct sinks){
        .channels = channels,
        .packets = channels->packets,
        .region = region,
        .vcs = DS_NEW(channels->model->ctx, struct sink_vc, vc_count),
        .tail_bitmap = DS_NEW(channels->model->ctx, uint64_t, vc_count / 64 + 1),
    };
}

void receive_sink_flits(struct sinks *sinks, ds_flit_kind kind, const ds_flit *flits, size_t count)
{
    const ds_channels channels = ds_get_channels(&sinks->region->shared);
    const ds_ports *wiring = sinks->region->shared.wiring;
    uint32_t first_vc = wiring->input_count << wiring->vc_bits;
    uint64_t *tail_bitmap = sinks->tail_bitmap, bytes = 0, tail_count = 0;

    for (const ds_flit *flit = flits; flit < flits + count; flit++) {
        uint32_t index = flit->vc - first_vc;
        struct sink_vc *vc = &sinks->vcs[index];
        bool is_expected =
            kind == DS_FLIT_HEAD
                ? vc->remaining_flits == 0 && !(tail_bitmap[index / 64] >> index % 64 & 1)
                : vc->remaining_flits > 0 && vc->packet_id == flit->packet;

        if (!is_expected) {
            ds_fail(sinks->channels->model->ctx,
                    "the router has lost, duplicated or reordered a flit");
            break;
        }
        if (kind == DS_FLIT_HEAD) {
            *vc = (struct sink_vc){flit->packet, ds_get_packet(wiring, flit->packet)->flit_count,
                                   sinks->packets->metadata.items[flit->packet].flit_bytes};
        }
        uint64_t is_tail = --vc->remaining_flits == 0; /* Only for speed: no branch. */

        tail_bitmap[index / 64] |= is_tail << index % 64;
        tail_count += is_tail;
        bytes += vc->flit_bytes;
        ds_return_credit(&channels, flit->vc);
    }
    sinks->tail_count += tail_count;
    sinks->received_bytes += bytes;
}

/* A simulated flit is forwarded as soon as its first `flit` bytes have arrived, so the message is
 * complete only when the rest of the tail has followed over the slowest link. */
static ds_time compute_delivery_time(const struct sinks *sinks, const struct packet_metadata *last)
{
    const struct channels *channels = sinks->channels;
    double cycles_per_byte =
        MAX(channels->width.injection_cycles_per_byte, last->max_cycles_per_byte);
    double remaining_cycles = (double)last->tail_bytes * cycles_per_byte -
                              (double)channels->model->flit * last->max_cycles_per_byte;
    double cycle = (double)(sinks->region->shared.cycle + 1);

    if (remaining_cycles > CYCLE_EPSILON) {
        cycle += remaining_cycles;
    }
    return convert_cycles_to_time(cycle, channels->cycle_ps);
}

static void deliver_packet(struct sinks *sinks, uint32_t packet_id)
{
    struct packet_pool *packets = sinks->packets;
    const struct packet_metadata *metadata = &packets->metadata.items[packet_id];
    struct message_state *state = &packets->messages.items[metadata->message_id];

    assert(state->packet_count > 0);
    sinks->received_bytes -= metadata->flit_bytes - metadata->tail_bytes;
    state->packet_count--;
    if (state->packet_count == 0 && state->remaining_bytes == 0) {
        if (state->message.statistics) {
            state->message.statistics->hops = ds_get_packet(packets->wiring, packet_id)->hop_count;
        }
        ds_reply_at(packets->ctx, state->message.delivered, compute_delivery_time(sinks, metadata));
        POOL_RELEASE(&packets->messages, metadata->message_id);
    }
    POOL_RELEASE(&packets->metadata, packet_id);
}

/* The order is that of the sinks, since the order of arrival depends on the number of threads. */
void deliver_packets(struct sinks *sinks)
{
    for (size_t i = 0; sinks->tail_count > 0; i++) {
        for (uint64_t bits = sinks->tail_bitmap[i]; bits; bits &= bits - 1) {
            deliver_packet(sinks, sinks->vcs[i * 64 + (size_t)__builtin_ctzll(bits)].packet_id);
            sinks->tail_count--;
        }
        sinks->tail_bitmap[i] = 0;
    }
}
