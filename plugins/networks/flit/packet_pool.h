/* The messages and packets in flight. Only the main thread acquires and releases them. */
#ifndef FLIT_PACKET_POOL_H
#define FLIT_PACKET_POOL_H

#include "explicit_paths.h"
#include "plugins/common/pool.h"
#include "thread_pool.h"

#include <desim/flits.h>

/* A message, from its submission to its delivery. */
struct message_state {
    ds_message message;
    ds_route route;
    uint64_t remaining_bytes; /* not yet in any packet */
    uint64_t packet_count;    /* in flight */
    uint64_t wire_bytes;
    uint32_t first_hop_index; /* among the routing's hops at the source, or DS_NONE if left open */
    uint32_t next;            /* in its source's queue */
    bool has_departed;
    bool is_layered; /* of its explicit path */
};

/* The part of a packet that routers do not see. */
struct packet_metadata {
    struct explicit_path path;
    uint32_t first_hop_index, message_id;
    uint64_t flit_bytes, tail_bytes; /* of each flit but the last, and of the last */
    double max_cycles_per_byte;      /* of the links crossed so far */
};

struct packet_pool {
    POOL(struct message_state) messages;
    POOL(struct packet_metadata) metadata; /* its ids also index wiring->packets */
    ds_context *ctx;
    ds_ports *wiring;
    struct thread_pool *readers; /* the threads that read packets concurrently */
    void *packet_block;          /* the allocation that holds wiring->packets */
};

/* Also sets wiring->packet_size. */
void init_packet_pool(struct packet_pool *pool, const ds_network_model *model, ds_ports *wiring,
                      struct thread_pool *readers);

/* Joins pool->readers if the packets must move. */
uint32_t acquire_packet(struct packet_pool *pool);

static inline uint32_t count_pending_messages(const struct packet_pool *pool)
{
    return pool->messages.ids.count - pool->messages.ids.free_count;
}

#endif
