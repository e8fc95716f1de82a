/* Creates packets at geometrically distributed intervals, and sends them. */
#include "senders.h"

uint64_t find_oldest_creation_cycle(const struct senders *senders)
{
    uint64_t cycle = DS_NEVER;

    for (uint32_t id = 0; id < senders->packets.ids.count; id++) {
        cycle = ds_min(cycle, senders->packets.items[id]->creation_cycle);
    }
    return cycle;
}

/* Samples the geometric gap to the next packet, instead of one Bernoulli trial per cycle. */
static inline void sample_creation_cycle(const struct senders *senders, struct sender *sender,
                                         uint64_t first_cycle)
{
    double gap = 0;

    if (senders->config->injection_probability < 1) {
        gap = log(1 - ds_random_real(&sender->random)) * senders->gap_scale;
    }
    sender->creation_cycle = gap < 0x1p60 ? first_cycle + (uint64_t)(int64_t)gap : DS_NEVER;
    sender->creation_time = get_cycle_time(senders->config, sender->creation_cycle);
}

/* For a network that takes no message from a rank to itself: one router, and no contention. */
static void loop_back_message(ds_context *ctx, const struct synthetic_config *config,
                              const ds_message *message)
{
    ds_router_delay router = config->model->router_delay;
    ds_time sent_time = ds_now(ctx) + get_cycle_time(config, config->packet_flits);
    /* The ejection delay includes the serialization of one flit. */
    ds_time overlap = router.ejection > 0 ? get_cycle_time(config, 1) : 0;

    message->statistics->departed = ds_now(ctx);
    ds_reply_at(ctx, message->sent, sent_time);
    ds_reply_at(ctx, message->delivered,
                sent_time + router.injection + router.crossing + router.ejection - overlap);
}

void inject_packet(ds_context *ctx, struct senders *senders, uint32_t sender_index,
                   uint32_t batch_index)
{
    const struct synthetic_config *config = senders->config;
    const ds_network *network = &config->network;
    const ds_node *nodes = config->model->fabric.nodes;
    struct sender *sender = &senders->items[sender_index];
    uint32_t src = config->traffic.live_ranks.items[sender_index];
    uint32_t dst = select_destination(&config->traffic, sender_index, &sender->random);
    uint32_t id = POOL_ACQUIRE(ctx, &senders->packets);

    if (!senders->packets.items[id]) {
        senders->packets.items[id] = DS_NEW(ctx, struct packet, 1);
    }
    struct packet *packet = senders->packets.items[id];

    *packet = (struct packet){
        .statistics = {.departed = DS_NEVER},
        .creation_cycle = sender->creation_cycle,
        .creation_time = sender->creation_time,
        .batch_index = batch_index,
        .terminal_count = (nodes[src].relays ? 0U : 1U) + (nodes[dst].relays ? 0U : 1U),
    };
    senders->creation_cycle_sum += (double)packet->creation_cycle;
    sample_creation_cycle(senders, sender, packet->creation_cycle + 1);

    const ds_message message = {.src = src,
                                .dst = dst,
                                .bytes = config->packet_bytes - config->model->header,
                                .sent = ds_reply_to(ctx, CREATE_TIMER, sender_index, 0),
                                .delivered = ds_reply_to(ctx, ARRIVE_TIMER, id, 0),
                                .statistics = &packet->statistics};

    if (src != dst || config->model->loops_back) {
        network->calls->send(network->ctx, network->state, &message);
    } else {
        loop_back_message(ctx, config, &message);
    }
}

void start_senders(ds_context *ctx, struct senders *senders, const struct synthetic_config *config)
{
    const ds_counts *ranks = &config->traffic.live_ranks;

    senders->config = config;
    senders->count = (uint32_t)ranks->count;
    senders->items = DS_NEW(ctx, struct sender, ranks->count);
    senders->gap_scale = 1 / log1p(-config->injection_probability);
    for (uint32_t i = 0; i < ranks->count; i++) {
        senders->items[i] = (struct sender){.random = ds_random_stream(ctx, ranks->items[i]),
                                            .creation_cycle = DS_NEVER,
                                            .creation_time = DS_NEVER};
        if (config->rate > 0 && has_destination(&config->traffic, i)) {
            sample_creation_cycle(senders, &senders->items[i], 0);
            senders->active_count++;
            ds_wake_at(ctx, CREATE_TIMER, 0, i, 0);
        }
    }
    if (senders->active_count == 0) {
        ds_note(ctx, "no rank sends anything, so there is no latency to report");
    }
}

void resume_senders(ds_context *ctx, struct senders *senders)
{
    for (uint32_t i = 0; i < senders->count; i++) {
        if (senders->items[i].is_stopped) {
            senders->items[i].is_stopped = false;
            ds_wake_at(ctx, CREATE_TIMER, ds_now(ctx), i, 0);
        }
    }
}
