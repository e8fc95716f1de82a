/* Packet injection. Each live rank has a sender, which is a Bernoulli process. A sender gives the
 * network one packet at a time, labeled with the cycle of its creation, which models an unbounded
 * source queue in constant memory. */
#ifndef SYNTHETIC_SENDERS_H
#define SYNTHETIC_SENDERS_H

#include "config.h"
#include "plugins/common/pool.h"

struct sender {
    ds_random random;
    uint64_t creation_cycle; /* of its next packet; DS_NEVER if it sends nothing */
    ds_time creation_time;
    bool is_stopped; /* it has no pending event */
};

struct packet {
    ds_message_statistics statistics;
    uint64_t creation_cycle; /* DS_NEVER while the packet is unused */
    ds_time creation_time;
    uint32_t batch_index;    /* DS_NONE if it is not measured */
    uint32_t terminal_count; /* how many of its two ranks have no router */
};

struct senders {
    const struct synthetic_config *config;
    struct sender *items;
    uint32_t count;
    uint32_t active_count;         /* those that send anything */
    double gap_scale;              /* 1 / ln(1 - injection_probability) */
    POOL(struct packet *) packets; /* they cannot move, since the network points into them */
    uint64_t delivered_count;
    double creation_cycle_sum; /* of the packets in flight */
};

/* Each sender gets CREATE_TIMER events, with its index as the tag, whenever it can inject. */
void start_senders(ds_context *ctx, struct senders *senders, const struct synthetic_config *config);
void resume_senders(ds_context *ctx, struct senders *senders);

/* Sends the next packet of a sender. It arrives as an ARRIVE_TIMER event with its id as the tag. */
void inject_packet(ds_context *ctx, struct senders *senders, uint32_t sender_index,
                   uint32_t batch_index);

/* Of the packets in flight; DS_NEVER if there are none. */
uint64_t find_oldest_creation_cycle(const struct senders *senders);

static inline uint32_t count_packets_in_flight(const struct senders *senders)
{
    return senders->packets.ids.count - senders->packets.ids.free_count;
}

static inline void release_packet(struct senders *senders, uint32_t id)
{
    struct packet *packet = senders->packets.items[id];

    assert(packet->creation_cycle != DS_NEVER);
    senders->delivered_count++;
    senders->creation_cycle_sum -= (double)packet->creation_cycle;
    packet->creation_cycle = DS_NEVER;
    POOL_RELEASE(&senders->packets, id);
}

#endif
