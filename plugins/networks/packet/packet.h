/* The state of the packet network, and the operations on trains; packet.c describes the model.
 *
 * A channel is a link or a rank's injection limit; the links have the lower channel ids. A channel
 * is in one of two modes:
 *   reserved  It serves one connection, or only indivisible trains, in FIFO order. A train's finish
 *             time is computed on arrival and its replies are posted early, which needs no event.
 *   shared    A train of another connection has arrived. The reservations are revoked and their
 *             replies canceled; a fair queue and a timer determine each finish (contention.c).
 * Both modes are work-conserving, so `server` tracks the channel's busy periods in either. */
#ifndef PACKET_PACKET_H
#define PACKET_PACKET_H

#include "fair_queue.h"

#include "plugins/common/connection_queue.h"
#include "plugins/common/pool.h"
#include <desim/network.h>

enum packet_timer { HEAD_ARRIVAL, NEXT_TRAIN, SHARED_FINISH };
enum { MAX_INLINE_HOPS = 6, MIN_SWEEP_THRESHOLD = 32 };
enum { MAX_CACHED_TRAINS = 4096 }; /* up to this many trains need no prefetching */

struct channel {
    ds_server server;
    ds_time revocable_until; /* the finish of the latest reservation; DS_NEVER in shared mode */
    double ps_per_byte;
    ds_time flit_time;
    ds_time hop_delay;       /* link latency plus the next router, if the link is not the last */
    ds_time ejection_delay;  /* link latency plus the destination's router, if it is the last */
    ds_time injection_delay; /* the source's router, if it is the first */
};

/* A service interval that a channel has assigned to a train. A later arrival may revoke it. */
struct reservation {
    ds_time start, finish;
    uint32_t train_id; /* DS_NONE for a single-hop message, which gets a train only if revoked */
    union {
        struct { /* with a train: its members at the time of the reservation */
            uint32_t hop;
            ds_time path_delay;
        };
        struct { /* without a train: the message's members */
            uint32_t connection;
            ds_reply sent, delivered;
        };
    };
};

/* A packet train in transit, or the unsent remainder of a message that `train` splits. */
struct train {
    ds_time tail_time;  /* a lower bound on when the last flit is past the links before `hop` */
    ds_time path_delay; /* the part of `tail_time` that is the fixed delay of those links */
    uint32_t hop, hop_count;
    uint32_t visit_count; /* unfinished visits to shared channels; `delivered` waits for them */
    uint8_t source_visit_count; /* those at hop 0; `sent` waits for them */
    bool is_divisible;          /* other trains may interleave with it */
    bool is_referenced;         /* by a reservation or a visit, so it must outlive its last hop */
    bool may_have_predecessor;  /* a shared channel may hold an earlier visit of its connection */
    uint64_t wire_bytes;
    uint32_t inline_path[MAX_INLINE_HOPS];
    uint32_t *long_path; /* for a longer path; reused with the train's id */
    uint32_t long_path_capacity;
    uint32_t src, dst;
    uint64_t connection_id; /* equal for trains that stay in FIFO order; 0 if it is independent */
    ds_reply delivered, sent;
    ds_time sent_time;
};

/* A visit that waits for an earlier one of its connection. */
struct waiting_visit {
    struct visit visit;
    double work_ps;
    bool blocks_head; /* the train's head is forwarded only when the visit starts */
};

struct packet_network {
    ds_network_model model;
    ds_router router;
    uint64_t train; /* parameter: the maximum wire bytes of a train, or 0 */

    uint64_t max_indivisible_bytes;
    bool has_failing_link;
    bool monitors_links; /* some link fails, or link activity is observed */
    bool has_fast_path;  /* no link is monitored, and `train` and `injection` are unset */
    struct channel *channels;
    struct reservation *reservations;      /* by channel: the latest */
    struct channel_queue **channel_queues; /* by channel; nullptr until a train has had to wait */
    POOL(struct train) trains;
    ds_counts retired_train_ids; /* referenced trains whose heads are past their last hop */
    size_t sweep_threshold;      /* the retired count at which delivered trains are released */

    /* For shared channels. Both are indexed by visit.entry_id. */
    connection_queues connection_queues;
    POOL(struct waiting_visit) waiting_visits;
    uint32_t *pair_counters; /* by pair of ranks: its trains with visits; allocated on first use */
};

/* An overlap of one picosecond is a rounding error, not contention. */
static inline bool is_revocable(ds_time finish, ds_time now)
{
    return finish > now + 1;
}

static inline const uint32_t *get_train_path(const struct train *train)
{
    return train->hop_count > MAX_INLINE_HOPS ? train->long_path : train->inline_path;
}

/* The result is odd, and so distinct from the address of a path. */
static inline uint64_t make_connection_id(uint32_t connection, uint32_t src)
{
    return connection ? (uint64_t)connection << 32 | src << 1 | 1 : 0;
}

/* Messages without a connection that share an explicit path are the rounds of one schedule step, so
 * the path's address identifies their connection. */
static inline uint64_t get_connection_id(const ds_message *message)
{
    if (message->connection == 0 && message->hops > 1) {
        return (uintptr_t)message->path;
    }
    return make_connection_id(message->connection, message->src);
}

/* Releases the retired trains that have been delivered, in amortized constant time per train. */
[[gnu::noinline]] static void sweep_retired_trains(struct packet_network *network)
{
    ds_time now = ds_now(network->model.ctx);
    ds_counts *retired_ids = &network->retired_train_ids;
    size_t remaining_count = 0;

    for (size_t i = 0; i < retired_ids->count; i++) {
        uint32_t train_id = retired_ids->items[i];
        const struct train *train = &network->trains.items[train_id];

        if (train->visit_count == 0 && train->tail_time <= now) {
            POOL_RELEASE(&network->trains, train_id);
        } else {
            retired_ids->items[remaining_count++] = train_id;
        }
    }
    retired_ids->count = remaining_count;
    network->sweep_threshold = remaining_count + remaining_count / 2 + MIN_SWEEP_THRESHOLD;
}

/* Returns the id of a train at hop 0 of `path`. Invalidates pointers to trains. */
static inline uint32_t create_train(struct packet_network *network, const ds_message *message,
                                    const uint32_t *path, uint32_t hop_count)
{
    if (network->trains.ids.free_count == 0 &&
        network->retired_train_ids.count >= network->sweep_threshold) {
        sweep_retired_trains(network);
    }
    uint32_t train_id = POOL_ACQUIRE(network->model.ctx, &network->trains);
    struct train *train = &network->trains.items[train_id];
    uint32_t *path_copy = train->inline_path;

    assert(train->visit_count == 0 && train->source_visit_count == 0);
    if (hop_count > MAX_INLINE_HOPS) {
        if (hop_count > train->long_path_capacity) {
            train->long_path =
                ds_resize(network->model.ctx, train->long_path, hop_count, sizeof *path);
            train->long_path_capacity = hop_count;
        }
        path_copy = train->long_path;
    }
    for (uint32_t i = 0; i < hop_count; i++) {
        path_copy[i] = path[i];
    }
    train->hop = 0;
    train->hop_count = hop_count;
    train->src = message->src;
    train->dst = message->dst;
    train->sent = message->sent;
    train->delivered = message->delivered;
    train->connection_id = get_connection_id(message);
    train->path_delay = 0;
    train->is_referenced = false;
    return train_id;
}

/* Records the interval from `start` that the channel's server has just assigned to the train. */
static inline void reserve_channel(struct packet_network *network, uint32_t channel_id,
                                   uint32_t train_id, ds_time start)
{
    struct channel *channel = &network->channels[channel_id];
    struct reservation *reservation = &network->reservations[channel_id];
    struct train *train = &network->trains.items[train_id];

    reservation->start = start;
    reservation->finish = channel->revocable_until = channel->server.free_at;
    reservation->train_id = train_id;
    reservation->hop = train->hop;
    reservation->path_delay = train->path_delay;
    train->tail_time = ds_max(train->tail_time, reservation->finish);
    train->is_referenced = true;
}

/* Schedules the head's arrival at link number train->hop. It left the previous one at `start`. */
static inline void forward_head(struct packet_network *network, uint32_t train_id, ds_time start)
{
    const struct train *train = &network->trains.items[train_id];
    const uint32_t *next_link = &get_train_path(train)[train->hop];

    assert(train->hop > 0 && train->hop < train->hop_count);
    const struct channel *channel = &network->channels[next_link[-1]];
    ds_time delay =
        channel->flit_time + channel->hop_delay + (train->hop == 1 ? channel->injection_delay : 0);

    ds_wake_at(network->model.ctx, HEAD_ARRIVAL, start + delay, train_id, *next_link);
}

/* ---- contention.c: channels that are busy, that is, shared or revocably reserved ---- */

/* Adds a train to a busy channel, whose server has just assigned it `fifo_start`. Returns when the
 * head leaves, or DS_NEVER if it will be forwarded later. Invalidates pointers to trains. */
ds_time join_busy_channel(struct packet_network *network, uint32_t channel_id, uint32_t train_id,
                          ds_time fifo_start);

/* For a single-hop `message` on a busy link. If the message's connection holds the link, frees the
 * link's entry in network->reservations for it and returns true. */
bool try_extend_reservations(struct packet_network *network, uint32_t link_id,
                             const ds_message *message, ds_time now);

/* Only for speed: prefetches what `train` will read if it finds the channel busy. */
void prefetch_channel_queue(const struct packet_network *network, const struct train *train,
                            uint32_t channel_id);

/* Handles the SHARED_FINISH timer, whose event data is the channel id. */
void handle_shared_finish(ds_context *ctx, void *state, const ds_event *event);

#endif
