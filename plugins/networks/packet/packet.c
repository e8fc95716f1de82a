/* The packet network: cut-through switching, with an unbounded fair queue on each link.
 *
 * A message travels as a packet train, which costs one event per hop regardless of its length. From
 * the arrival of its head, a train needs wire bytes / bandwidth of service on a link. The link
 * serves all backlogged connections at equal rates (processor sharing, the limit of per-packet
 * round-robin). Trains of one connection are served in FIFO order, and so are single packets among
 * themselves. A train's tail leaves a link when its service ends, but not before the tail has
 * arrived. If `train` is set, messages are split into indivisible trains and every queue is FIFO.
 *
 * Not modeled: buffers and credits, and the arrival rate of a train's body. A train that an earlier
 * link slows down therefore still gets its full fair share of a later link, for a shorter time. */
#include "packet.h"

#include <math.h>

enum { PREFETCH_DISTANCE = 6 }; /* in events */

/* A message with statistics is a measured packet, as in synthetic traffic. */
static inline bool is_divisible(const struct packet_network *network, const ds_message *message,
                                uint64_t wire_bytes)
{
    return wire_bytes > network->max_indivisible_bytes &&
           (!message->statistics || network->model.payload > 0);
}

/* Checks the link for failure during a transfer, and publishes the transfer to observers. */
[[gnu::noinline]] static void monitor_link(struct packet_network *network, uint32_t link_id,
                                           ds_time start, ds_time tail_time, uint64_t wire_bytes,
                                           uint32_t src, uint32_t dst)
{
    ds_time end = ds_max(network->channels[link_id].server.free_at, tail_time);

    if (end > network->model.fabric.links.items[link_id].fails_at) {
        ds_network_report_link_failure(&network->model, link_id, src, dst);
    }
    if (network->model.observed & DS_ACTIVITY_LINK) {
        ds_publish(&network->model.observers, &(ds_activity){.kind = DS_ACTIVITY_LINK,
                                                             .start = start,
                                                             .end = end,
                                                             .where = link_id,
                                                             .bytes = wire_bytes});
    }
}

/* Adds `wire_bytes` to a link's FIFO server, and returns when their service starts. */
static inline ds_time add_link_bytes(struct packet_network *network, uint32_t link_id, ds_time now,
                                     uint64_t wire_bytes)
{
    struct channel *channel = &network->channels[link_id];

    network->model.link_wire_bytes[link_id] += wire_bytes;
    return ds_serve(&channel->server, now, (double)(int64_t)wire_bytes * channel->ps_per_byte);
}

/* Observers see the FIFO server's intervals in shared mode too: they cover the same busy periods
 * with the same bytes. */
static inline ds_time serve_link(struct packet_network *network, uint32_t link_id,
                                 ds_time head_time, ds_time tail_time, uint64_t wire_bytes,
                                 uint32_t src, uint32_t dst)
{
    ds_time start = add_link_bytes(network, link_id, head_time, wire_bytes);

    if (__builtin_expect(network->monitors_links, 0)) {
        monitor_link(network, link_id, start, tail_time, wire_bytes, src, dst);
    }
    return start;
}

/* Adds a train to a channel, whose server has just assigned it `fifo_start`. Returns when the head
 * leaves, or DS_NEVER if that is not known yet. Invalidates pointers to trains. */
static inline ds_time occupy_channel(struct packet_network *network, uint32_t channel_id,
                                     uint32_t train_id, ds_time now, ds_time fifo_start)
{
    const struct channel *channel = &network->channels[channel_id];
    struct train *train = &network->trains.items[train_id];

    if (is_revocable(channel->revocable_until, now)) {
        return join_busy_channel(network, channel_id, train_id, fifo_start);
    }
    if (train->is_divisible) {
        reserve_channel(network, channel_id, train_id, fifo_start);
    } else {
        train->tail_time = ds_max(train->tail_time, channel->server.free_at);
    }
    return fifo_start;
}

static inline ds_time enter_link(struct packet_network *network, uint32_t train_id,
                                 uint32_t link_id, ds_time now)
{
    const struct train *train = &network->trains.items[train_id];
    ds_time fifo_start = serve_link(network, link_id, now, train->tail_time, train->wire_bytes,
                                    train->src, train->dst);

    return occupy_channel(network, link_id, train_id, now, fifo_start);
}

static inline void delay_tail(struct train *train, ds_time delay)
{
    train->tail_time += delay;
    train->path_delay += delay;
}

/* Advances a train past `link_id`. Its head leaves that link at `start`, which may be DS_NEVER. */
static inline void leave_link(struct packet_network *network, uint32_t train_id, uint32_t link_id,
                              ds_time start)
{
    const struct channel *channel = &network->channels[link_id];
    struct train *train = &network->trains.items[train_id];

    if (++train->hop < train->hop_count) {
        delay_tail(train, channel->hop_delay);
        if (start != DS_NEVER) {
            forward_head(network, train_id, start);
        }
        return;
    }
    delay_tail(train, channel->ejection_delay);
    if (train->visit_count == 0) {
        ds_reply_at(network->model.ctx, train->delivered, train->tail_time);
    }
    if (train->is_referenced) {
        *DS_PUSH(network->model.ctx, &network->retired_train_ids) = train_id;
    } else {
        POOL_RELEASE(&network->trains, train_id);
    }
}

/* Sends a train over its first link. Returns when its head leaves, or now if that is unknown. */
[[gnu::noinline, gnu::flatten]] static ds_time
send_train(ds_context *ctx, struct packet_network *network, const ds_message *message,
           const uint32_t *path, uint32_t hop_count, uint64_t wire_bytes)
{
    ds_time now = ds_now(ctx);
    uint32_t link_id = path[0];
    uint32_t train_id = create_train(network, message, path, hop_count);
    struct train *train = &network->trains.items[train_id];

    train->wire_bytes = wire_bytes;
    train->tail_time = now;
    train->is_divisible = is_divisible(network, message, wire_bytes);
    if (network->model.injection > 0) {
        uint32_t channel_id = (uint32_t)network->model.fabric.links.count + message->src;
        struct channel *channel = &network->channels[channel_id];

        occupy_channel(network, channel_id, train_id, now,
                       ds_serve(&channel->server, now, (double)wire_bytes * channel->ps_per_byte));
    }
    ds_time start = enter_link(network, train_id, link_id, now);

    train = &network->trains.items[train_id];
    train->sent_time = train->tail_time;
    if (train->sent.target && train->source_visit_count == 0) {
        ds_reply_at(ctx, train->sent, train->sent_time);
    }
    delay_tail(train, network->channels[link_id].injection_delay);
    leave_link(network, train_id, link_id, start);
    return start == DS_NEVER ? now : start;
}

/* Posts the replies of a single-hop message, to which the link's server has just assigned `start`.
 * Only for speed, such a message gets no train unless another connection arrives. */
static inline void complete_single_hop(ds_context *ctx, struct packet_network *network,
                                       const ds_message *message, uint32_t link_id, ds_time start,
                                       bool needs_reservation)
{
    struct channel *channel = &network->channels[link_id];
    ds_time finish = channel->server.free_at;
    ds_time arrival = finish + channel->injection_delay + channel->ejection_delay;

    if (needs_reservation) {
        struct reservation *reservation = &network->reservations[link_id];

        reservation->start = start;
        reservation->finish = channel->revocable_until = finish;
        reservation->train_id = DS_NONE;
        reservation->connection = message->connection;
        reservation->sent = message->sent;
        reservation->delivered = message->delivered;
    }
    if (message->sent.target) {
        ds_reply_at(ctx, message->sent, finish);
    }
    ds_reply_at(ctx, message->delivered, arrival);
}

/* Equivalent to send_train(), but creates no train for an uncontended single-hop message. */
static inline ds_time start_transfer(ds_context *ctx, struct packet_network *network,
                                     const ds_message *message, const uint32_t *path,
                                     uint32_t hop_count, uint64_t wire_bytes)
{
    if (hop_count > 1 || network->model.injection > 0) {
        return send_train(ctx, network, message, path, hop_count, wire_bytes);
    }
    ds_time now = ds_now(ctx);
    bool is_queued = is_revocable(network->channels[path[0]].revocable_until, now);

    if (is_queued && !try_extend_reservations(network, path[0], message, now)) {
        return send_train(ctx, network, message, path, hop_count, wire_bytes);
    }
    ds_time start = serve_link(network, path[0], now, now, wire_bytes, message->src, message->dst);

    complete_single_hop(ctx, network, message, path[0], start,
                        is_queued || is_divisible(network, message, wire_bytes));
    return start;
}

static inline void prefetch_link(const struct packet_network *network, uint64_t link_id)
{
    __builtin_prefetch(&network->channels[link_id]);
    __builtin_prefetch(&network->channels[link_id].injection_delay);
    __builtin_prefetch(&network->model.link_wire_bytes[link_id]);
}

/* Only for speed, when the trains and links do not fit in the CPU cache. For this purpose, an event
 * carries both the train id and the link id. */
static void prefetch_head_arrivals(const ds_context *ctx, const struct packet_network *network,
                                   const ds_event *event)
{
    const ds_event *later_event = ds_event_ahead(ctx, 2 * PREFETCH_DISTANCE);
    const ds_event *sooner_event = ds_event_ahead(ctx, PREFETCH_DISTANCE);

    if (later_event && later_event->target == event->target) {
        __builtin_prefetch(&network->trains.items[later_event->tag]);
        __builtin_prefetch(&network->trains.items[later_event->tag].long_path);
        __builtin_prefetch(&network->trains.items[later_event->tag].sent);
        __builtin_prefetch(&network->reservations[later_event->data]);
        __builtin_prefetch(&network->channel_queues[later_event->data]);
        prefetch_link(network, later_event->data);
    }
    if (sooner_event && sooner_event->target == event->target) {
        const struct train *train = &network->trains.items[sooner_event->tag];

        __builtin_prefetch(&get_train_path(train)[train->hop + 1]);
        prefetch_channel_queue(network, train, (uint32_t)sooner_event->data);
    }
}

/* Flattened only for speed. */
[[gnu::flatten]] static void handle_head_arrival(ds_context *ctx, void *state,
                                                 const ds_event *event)
{
    struct packet_network *network = state;

    if (network->trains.ids.count > MAX_CACHED_TRAINS) {
        prefetch_head_arrivals(ctx, network, event);
    }
    struct train *train = &network->trains.items[event->tag];
    uint32_t link_id = (uint32_t)event->data;

    /* With few trains in transit, the event queue gives too little lookahead for prefetching. */
    prefetch_link(network, get_train_path(train)[ds_min(train->hop + 2, train->hop_count - 1)]);
    delay_tail(train, network->channels[link_id].flit_time);
    leave_link(network, event->tag, link_id, enter_link(network, event->tag, link_id, event->time));
}

/* Sends the next train of a split message, and schedules the following one at the first link's
 * rate. The last train carries the replies. */
[[gnu::noinline]] static ds_time send_next_train(ds_context *ctx, struct packet_network *network,
                                                 uint32_t train_id)
{
    struct train remainder = network->trains.items[train_id];
    bool is_last = remainder.wire_bytes <= network->train;
    const uint32_t *path = get_train_path(&remainder);
    ds_message message = {.src = remainder.src,
                          .dst = remainder.dst,
                          .sent = is_last ? remainder.sent : (ds_reply){},
                          .delivered = is_last ? remainder.delivered : (ds_reply){}};
    ds_time start = start_transfer(ctx, network, &message, path, remainder.hop_count,
                                   ds_min(remainder.wire_bytes, network->train));

    if (is_last) {
        POOL_RELEASE(&network->trains, train_id);
    } else {
        double train_ps = (double)network->train * network->channels[path[0]].ps_per_byte;

        network->trains.items[train_id].wire_bytes -= network->train;
        ds_wake_at(ctx, NEXT_TRAIN, ds_now(ctx) + ds_time_ceil(floor(train_ps)), train_id, 0);
    }
    return start;
}

static void handle_next_train(ds_context *ctx, void *state, const ds_event *event)
{
    send_next_train(ctx, state, event->tag);
}

/* Flattened only for speed. */
[[gnu::noinline, gnu::flatten]] static void
send_message(ds_context *ctx, struct packet_network *network, const ds_message *message)
{
    uint64_t wire_bytes = ds_network_record_send(&network->model, message);
    uint32_t hop_count = message->hops;
    const uint32_t *path = message->path;
    ds_time departed;

    if (!path) {
        path = ds_network_select_path(&network->model, message->src, message->dst, wire_bytes,
                                      &hop_count);
    }
    if (!path) {
        return;
    }
    if (network->train && wire_bytes > network->train) {
        uint32_t train_id = create_train(network, message, path, hop_count);

        network->trains.items[train_id].wire_bytes = wire_bytes;
        departed = send_next_train(ctx, network, train_id);
    } else {
        departed = start_transfer(ctx, network, message, path, hop_count, wire_bytes);
    }
    if (message->statistics) {
        *message->statistics = (ds_message_statistics){.departed = departed, .hops = hop_count};
    }
}

/* The branch is only for speed: most transfers of a schedule name one link and find it idle. */
[[gnu::flatten]] static void packet_send(ds_context *ctx, void *state, const ds_message *message)
{
    struct packet_network *network = state;

    if (message->hops == 1 && message->path && !message->statistics && network->has_fast_path) {
        ds_time now = ds_now(ctx);
        uint32_t link_id = message->path[0];

        if (!is_revocable(network->channels[link_id].revocable_until, now)) {
            uint64_t wire_bytes = ds_network_record_send(&network->model, message);

            complete_single_hop(ctx, network, message, link_id,
                                add_link_bytes(network, link_id, now, wire_bytes),
                                wire_bytes > network->max_indivisible_bytes);
            return;
        }
    }
    send_message(ctx, network, message);
}

static bool packet_setup(ds_context *ctx, void *state)
{
    struct packet_network *network = state;
    const ds_network_model *model = &network->model;
    const ds_fabric *fabric = &model->fabric;

    if (!ds_network_setup(ctx, &network->model, network->router, 0)) {
        return false;
    }
    ds_router_delay router = model->router_delay;
    size_t channel_count = fabric->links.count + (model->injection > 0 ? fabric->ranks : 0);

    network->max_indivisible_bytes =
        network->train ? UINT64_MAX : ds_wire_bytes(model, model->payload);
    network->channels = DS_NEW(ctx, struct channel, channel_count);
    network->reservations = DS_NEW(ctx, struct reservation, channel_count);
    network->channel_queues = DS_NEW(ctx, struct channel_queue *, channel_count);
    for (size_t id = fabric->links.count; id < channel_count; id++) {
        network->channels[id].ps_per_byte = (double)DS_SECOND / model->injection;
    }
    for (size_t id = 0; id < fabric->links.count; id++) {
        const ds_link *link = &fabric->links.items[id];
        double ps_per_byte = (double)DS_SECOND / link->bandwidth;

        network->channels[id] = (struct channel){
            .ps_per_byte = ps_per_byte,
            .flit_time = model->flit ? ds_time_ceil((double)model->flit * ps_per_byte) : 0,
            .hop_delay = link->latency + router.crossing,
            .ejection_delay =
                link->latency +
                (fabric->nodes[link->dst].relays ? router.crossing + router.ejection : 0),
            .injection_delay =
                fabric->nodes[link->src].relays ? router.injection + router.crossing : 0,
        };
        if (link->fails_at != DS_NEVER) {
            network->has_failing_link = true;
        }
    }
    network->monitors_links = network->has_failing_link || (model->observed & DS_ACTIVITY_LINK);
    network->has_fast_path = !network->monitors_links && !network->train && !(model->injection > 0);
    return true;
}

static const ds_network_calls network_calls = {.model = ds_network_get_model, .send = packet_send};
static const ds_offer offers[] = {DS_OFFER("network", network_calls), DS_END};

static const ds_port ports[] = {
    [HEAD_ARRIVAL] = DS_TIMER("head", handle_head_arrival),
    [NEXT_TRAIN] = DS_TIMER("train", handle_next_train),
    [SHARED_FINISH] = DS_TIMER("finish", handle_shared_finish),
    DS_END,
};

static const ds_field fields[] = {
    DS_FIELDS(struct packet_network, model, ds_network_fields),
    DS_SIZE(struct packet_network, train, DS_OPTIONAL,
            "Split longer messages into trains of this size, which are served in FIFO order; "
            "by default contending messages share a link equally"),
    DS_NEED(struct packet_network, router, "router", DS_OPTIONAL,
            "The router whose zero-load delay is added"),
    DS_END,
};

DS_PLUGIN(network, packet, struct packet_network,
          .summary = "Cut-through packets, with a fair queue on each link", .fields = fields,
          .ports = ports, .offers = offers, .is_hardware = true, .setup = packet_setup,
          .check = ds_network_check, .finish = ds_network_finish);
