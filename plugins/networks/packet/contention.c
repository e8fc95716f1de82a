/* A train that finds a channel busy queues behind its own connection, or switches the channel to
 * shared mode. Sharing can only delay a train, so a revoked finish time remains a lower bound. */
#include "packet.h"

enum { MAX_PAIR_COUNTERS = 4194301 }; /* a prime, so that regular strides do not collide */

struct channel_queue {
    /* In reserved mode: the reservations before the latest, from `first_reservation` on. */
    DS_ARRAY(struct reservation) reservations;
    size_t first_reservation;
    /* In shared mode: the first visit of each connection. */
    struct fair_queue fair_queue;
    ds_time timer_time; /* of the valid SHARED_FINISH event, or DS_NEVER; others are stale */
    /* Whether its visits are in the connection queues. Only for speed, they are added when the
     * first train with `may_have_predecessor` arrives: no other train can have to wait there. */
    bool has_connection_queues;
};

static bool is_shared(const struct packet_network *network, uint32_t channel_id)
{
    return network->channels[channel_id].revocable_until == DS_NEVER;
}

/* Returns the counter of trains from train->src to train->dst that have visits. On a large fabric
 * some pairs share a counter, which costs time but changes no result. */
static uint32_t *get_pair_counter(struct packet_network *network, const struct train *train)
{
    uint64_t rank_count = network->model.fabric.ranks;

    if (!network->pair_counters) {
        network->pair_counters = DS_NEW(network->model.ctx, uint32_t,
                                        ds_min(rank_count * rank_count, MAX_PAIR_COUNTERS));
    }
    return &network->pair_counters[(train->src * rank_count + train->dst) % MAX_PAIR_COUNTERS];
}

/* A train that crosses a link twice is its own predecessor there. Explicit paths, which have even
 * connection ids, and indirect routes can do that. */
static bool may_repeat_link(const struct packet_network *network, const struct train *train)
{
    return network->model.routing_traits.indirect || train->connection_id % 2 == 0;
}

/* Appends a visit to its connection's queue. Returns whether it is first there. */
static bool join_connection_queue(struct packet_network *network, uint32_t channel_id,
                                  struct visit *visit)
{
    ds_context *ctx = network->model.ctx;
    const struct train *train = &network->trains.items[visit->train_id];

    visit->entry_id = POOL_ACQUIRE(ctx, &network->waiting_visits);
    return connection_enqueue(ctx, &network->connection_queues, visit->entry_id,
                              (connection_key){train->connection_id, channel_id, train->dst});
}

/* Adds `work_ps` of service to a shared channel. Returns whether it starts immediately. */
static bool add_visit(struct packet_network *network, uint32_t channel_id, struct visit visit,
                      double work_ps, bool blocks_head)
{
    struct channel_queue *queue = network->channel_queues[channel_id];
    struct train *train = &network->trains.items[visit.train_id];

    if (train->visit_count == 0) {
        train->may_have_predecessor = false;
        if (train->connection_id) {
            uint32_t *counter = get_pair_counter(network, train);

            train->may_have_predecessor = *counter > 0 || may_repeat_link(network, train);
            (*counter)++;
        }
    }
    train->visit_count++;
    if (visit.hop == 0) {
        train->source_visit_count++;
    }
    train->is_referenced = true;
    if (train->may_have_predecessor && !queue->has_connection_queues) {
        queue->has_connection_queues = true;
        for (size_t i = 0; i < fair_queue_count_jobs(&queue->fair_queue); i++) {
            join_connection_queue(network, channel_id, fair_queue_get_visit(&queue->fair_queue, i));
        }
    }
    visit.entry_id = DS_NONE;
    if (queue->has_connection_queues && !join_connection_queue(network, channel_id, &visit)) {
        network->waiting_visits.items[visit.entry_id] =
            (struct waiting_visit){visit, work_ps, blocks_head};
        return false;
    }
    fair_queue_push(network->model.ctx, &queue->fair_queue, visit, work_ps);
    return true;
}

static void finish_visit(struct packet_network *network, const struct visit *visit, ds_time now)
{
    ds_context *ctx = network->model.ctx;
    struct train *train = &network->trains.items[visit->train_id];

    assert(train->visit_count > 0);
    /* The train's tail needs every remaining link until at least `now`. */
    for (uint32_t hop = visit->hop; network->has_failing_link && hop < train->hop_count; hop++) {
        uint32_t link_id = get_train_path(train)[hop];

        if (now > network->model.fabric.links.items[link_id].fails_at) {
            ds_network_report_link_failure(&network->model, link_id, train->src, train->dst);
        }
    }
    train->tail_time = ds_max(train->tail_time, now + train->path_delay - visit->path_delay);
    if (visit->hop == 0) {
        train->sent_time = ds_max(train->sent_time, now);
        if (--train->source_visit_count == 0) {
            ds_reply_at(ctx, train->sent, train->sent_time);
        }
    }
    if (--train->visit_count > 0) {
        return;
    }
    if (train->connection_id) {
        (*get_pair_counter(network, train))--;
    }
    if (train->hop == train->hop_count) {
        ds_reply_at(ctx, train->delivered, train->tail_time);
    }
}

/* Removes a finished visit from its connection's queue, and starts the next. */
static void start_successor(struct packet_network *network, uint32_t channel_id, uint32_t entry_id,
                            ds_time now)
{
    ds_context *ctx = network->model.ctx;
    uint32_t next_entry_id = connection_dequeue(&network->connection_queues, entry_id);

    POOL_RELEASE(&network->waiting_visits, entry_id);
    if (next_entry_id == DS_NONE) {
        return;
    }
    const struct waiting_visit *successor = &network->waiting_visits.items[next_entry_id];

    fair_queue_push(ctx, &network->channel_queues[channel_id]->fair_queue, successor->visit,
                    successor->work_ps);
    if (successor->blocks_head) {
        forward_head(network, successor->visit.train_id, now);
    }
}

/* Finishes the visits that are due, and returns an empty channel to reserved mode. */
static void advance_shared_channel(struct packet_network *network, uint32_t channel_id, ds_time now)
{
    struct channel_queue *queue = network->channel_queues[channel_id];
    struct visit visit;

    while (fair_queue_pop_finished(&queue->fair_queue, now, &visit)) {
        finish_visit(network, &visit, now);
        if (visit.entry_id != DS_NONE) {
            start_successor(network, channel_id, visit.entry_id, now);
        }
    }
    if (fair_queue_count_jobs(&queue->fair_queue) == 0) {
        network->channels[channel_id].revocable_until = 0;
        queue->timer_time = DS_NEVER;
        queue->has_connection_queues = false;
    }
}

/* If the timer is already set for an earlier time, its handler schedules the next finish. */
static void schedule_next_finish(struct packet_network *network, uint32_t channel_id)
{
    struct channel_queue *queue = network->channel_queues[channel_id];
    ds_time finish = fair_queue_get_next_finish(&queue->fair_queue);

    if (finish < queue->timer_time) {
        queue->timer_time = finish;
        ds_wake_at(network->model.ctx, SHARED_FINISH, finish, 0, channel_id);
    }
}

void prefetch_channel_queue(const struct packet_network *network, const struct train *train,
                            uint32_t channel_id)
{
    const struct channel_queue *queue = network->channel_queues[channel_id];

    if (queue) {
        __builtin_prefetch(queue);
        __builtin_prefetch(&queue->fair_queue.first_sorted);
        __builtin_prefetch(&queue->timer_time);
    }
    if (queue && train->may_have_predecessor) {
        connection_prefetch(&network->connection_queues,
                            (connection_key){train->connection_id, channel_id, train->dst});
    }
}

/* Returns the queue of the event `distance` positions ahead; nullptr for another timer. */
static const struct channel_queue *find_upcoming_queue(const struct packet_network *network,
                                                       const ds_event *current_event,
                                                       uint32_t distance)
{
    const ds_event *event = ds_event_ahead(network->model.ctx, distance);

    return event && event->target == current_event->target ? network->channel_queues[event->data]
                                                           : nullptr;
}

/* Only for speed: a software pipeline, in which each step prefetches the pointers that the next one
 * follows. */
static void prefetch_finishes(const struct packet_network *network, const ds_event *current_event)
{
    const struct channel_queue *queue = find_upcoming_queue(network, current_event, 12);

    if (!queue) {
        return;
    }
    __builtin_prefetch(&queue->fair_queue);
    __builtin_prefetch(&queue->timer_time);
    queue = find_upcoming_queue(network, current_event, 8);
    if (queue) {
        __builtin_prefetch(queue->fair_queue.sorted.items + queue->fair_queue.first_sorted);
    }
    queue = find_upcoming_queue(network, current_event, 4);
    if (queue && fair_queue_count_jobs(&queue->fair_queue) > 0) {
        const struct visit *visit =
            &queue->fair_queue.sorted.items[queue->fair_queue.first_sorted].visit;

        __builtin_prefetch(&network->trains.items[visit->train_id]);
        __builtin_prefetch(&network->trains.items[visit->train_id].sent);
        if (visit->entry_id != DS_NONE) {
            __builtin_prefetch(&network->connection_queues.entries.items[visit->entry_id]);
        }
    }
}

void handle_shared_finish(ds_context *, void *state, const ds_event *event)
{
    struct packet_network *network = state;
    uint32_t channel_id = (uint32_t)event->data;
    struct channel_queue *queue = network->channel_queues[channel_id];

    if (network->trains.ids.count > MAX_CACHED_TRAINS) {
        prefetch_finishes(network, event);
    }
    if (event->time != queue->timer_time) {
        return;
    }
    queue->timer_time = DS_NEVER;
    advance_shared_channel(network, channel_id, event->time);
    if (is_shared(network, channel_id)) {
        schedule_next_finish(network, channel_id);
    }
}

/* Creates a train for the single-hop message that holds `reservation`, and stores it there. */
static void create_reserved_train(struct packet_network *network, uint32_t link_id,
                                  struct reservation *reservation)
{
    const ds_link *link = &network->model.fabric.links.items[link_id];
    ds_message message = {.src = link->src,
                          .dst = link->dst,
                          .connection = reservation->connection,
                          .sent = reservation->sent,
                          .delivered = reservation->delivered};
    uint32_t train_id = create_train(network, &message, &link_id, 1);
    struct train *train = &network->trains.items[train_id];

    train->hop = 1;
    train->path_delay =
        network->channels[link_id].injection_delay + network->channels[link_id].ejection_delay;
    train->sent_time = reservation->finish;
    train->tail_time = reservation->finish + train->path_delay;
    *DS_PUSH(network->model.ctx, &network->retired_train_ids) = train_id;
    reservation->train_id = train_id;
    reservation->hop = 0;
    reservation->path_delay = 0;
}

/* Converts the unserved part of a reservation into a visit, and cancels its early replies. */
static void revoke_reservation(struct packet_network *network, uint32_t channel_id,
                               struct reservation reservation, ds_time now)
{
    ds_context *ctx = network->model.ctx;

    if (reservation.train_id == DS_NONE) {
        create_reserved_train(network, channel_id, &reservation);
    }
    const struct train *train = &network->trains.items[reservation.train_id];

    if (reservation.hop == 0 && train->source_visit_count == 0) {
        ds_cancel_reply(ctx, train->sent, train->sent_time);
    }
    if (train->hop == train->hop_count && train->visit_count == 0) {
        ds_cancel_reply(ctx, train->delivered, train->tail_time);
    }
    struct visit visit = {.path_delay = reservation.path_delay,
                          .train_id = reservation.train_id,
                          .hop = reservation.hop};

    add_visit(network, channel_id, visit,
              (double)(reservation.finish - ds_max(reservation.start, now)), false);
}

/* Moves the latest reservation to the channel's queue, and drops those that have finished. */
static void enqueue_latest_reservation(struct packet_network *network, uint32_t channel_id,
                                       ds_time now)
{
    struct channel_queue *queue = network->channel_queues[channel_id];

    if (!queue) {
        queue = DS_NEW(network->model.ctx, struct channel_queue, 1);
        queue->timer_time = DS_NEVER;
        network->channel_queues[channel_id] = queue;
    }
    *DS_PUSH(network->model.ctx, &queue->reservations) = network->reservations[channel_id];
    struct reservation *items = queue->reservations.items;

    assert(is_revocable(network->reservations[channel_id].finish, now));
    while (!is_revocable(items[queue->first_reservation].finish, now)) {
        queue->first_reservation++;
    }
    if (2 * queue->first_reservation >= queue->reservations.count) {
        queue->reservations.count -= queue->first_reservation;
        memmove(items, items + queue->first_reservation, queue->reservations.count * sizeof *items);
        queue->first_reservation = 0;
    }
}

/* Switches to shared mode. All reservations must be in the channel's queue. Indivisible trains
 * ahead of them keep their intervals. */
static void enter_shared_mode(struct packet_network *network, uint32_t channel_id, ds_time now)
{
    struct channel_queue *queue = network->channel_queues[channel_id];
    const struct reservation *items = queue->reservations.items;

    fair_queue_reset(&queue->fair_queue, ds_max(now, items[queue->first_reservation].start));
    for (size_t i = queue->first_reservation; i < queue->reservations.count; i++) {
        revoke_reservation(network, channel_id, items[i], now);
    }
    queue->reservations.count = queue->first_reservation = 0;
    network->channels[channel_id].revocable_until = DS_NEVER;
}

/* Returns whether the channel's latest reservation belongs to this connection and destination. */
static bool is_reserved_by_connection(const struct packet_network *network, uint32_t channel_id,
                                      uint64_t connection_id, uint32_t dst)
{
    const struct reservation *latest = &network->reservations[channel_id];

    if (connection_id == 0) {
        return false;
    }
    if (latest->train_id == DS_NONE) {
        const ds_link *link = &network->model.fabric.links.items[channel_id];

        return dst == link->dst &&
               connection_id == make_connection_id(latest->connection, link->src);
    }
    const struct train *holder = &network->trains.items[latest->train_id];

    return dst == holder->dst && connection_id == holder->connection_id;
}

bool try_extend_reservations(struct packet_network *network, uint32_t link_id,
                             const ds_message *message, ds_time now)
{
    uint64_t connection_id = make_connection_id(message->connection, message->src);

    if (is_shared(network, link_id) ||
        !is_reserved_by_connection(network, link_id, connection_id, message->dst)) {
        return false;
    }
    enqueue_latest_reservation(network, link_id, now);
    return true;
}

static ds_time join_shared_channel(struct packet_network *network, uint32_t channel_id,
                                   uint32_t train_id)
{
    const struct train *train = &network->trains.items[train_id];
    bool is_link = channel_id < network->model.fabric.links.count;
    struct visit visit = {.path_delay = train->path_delay, .train_id = train_id, .hop = train->hop};
    double work_ps = (double)(int64_t)train->wire_bytes * network->channels[channel_id].ps_per_byte;
    bool blocks_head = is_link && train->hop + 1 < train->hop_count;
    bool is_first = add_visit(network, channel_id, visit, work_ps, blocks_head);

    schedule_next_finish(network, channel_id);
    return is_first ? network->channel_queues[channel_id]->fair_queue.clock : DS_NEVER;
}

ds_time join_busy_channel(struct packet_network *network, uint32_t channel_id, uint32_t train_id,
                          ds_time fifo_start)
{
    const struct train *train = &network->trains.items[train_id];
    ds_time now = ds_now(network->model.ctx);

    if (is_shared(network, channel_id)) {
        advance_shared_channel(network, channel_id, now);
    } else {
        enqueue_latest_reservation(network, channel_id, now);
        if (!is_reserved_by_connection(network, channel_id, train->connection_id, train->dst)) {
            enter_shared_mode(network, channel_id, now);
        }
    }
    if (is_shared(network, channel_id)) {
        return join_shared_channel(network, channel_id, train_id);
    }
    reserve_channel(network, channel_id, train_id, fifo_start);
    return fifo_start;
}
