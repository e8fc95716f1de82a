/* Sources split messages into packets, and send one flit per cycle and one packet at a time. They
 * serve connections round-robin by packet, and the messages of a connection in FIFO order. A head
 * flit takes the next virtual channel (VC) in round-robin order that has a credit. */
#ifndef FLIT_SOURCES_H
#define FLIT_SOURCES_H

#include "channels.h"
#include "plugins/common/connection_queue.h"

struct sources {
    ds_network_model *model;
    const struct wiring *wiring;
    const struct explicit_paths *paths;
    struct packet_pool *packets;
    struct region *region;
    struct port_width width;
    double cycle_ps;
    uint32_t vc_count;         /* a source uses only so many of its port's VCs */
    uint32_t min_head_credits; /* that a VC must have before a head flit may take it */

    uint64_t cycle;
    struct source *items;
    uint32_t count;
    uint64_t *ready_bitmap;   /* by source: it may be able to send */
    double *rank_free_cycles; /* by rank: the end of its reservations under `injection` */
    connection_queues connection_queues; /* by message id */
    ds_counts live_ranks;
    ds_random random;
    ds_hop *hops; /* scratch space */
};

void init_sources(struct sources *sources, const struct channels *channels,
                  const struct explicit_paths *paths, struct region *region,
                  ds_router_traits traits);

/* Queues a message at one of its rank's sources. Returns false after an error. */
bool enqueue_message(struct sources *sources, const ds_message *message);

/* `kind` is DS_FLIT_CREDIT or SOURCE_TIMER. */
void wake_sources(struct sources *sources, ds_flit_kind kind, const ds_flit *entries, size_t count);

/* Simulates one cycle. Returns whether any source may be able to send in the next. */
bool step_sources(struct sources *sources);

#endif
