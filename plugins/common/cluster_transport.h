/* The `cluster` interface: message passing between the processes (ranks) that a launcher such as
 * mpirun has started. */
#ifndef COMMON_CLUSTER_TRANSPORT_H
#define COMMON_CLUSTER_TRANSPORT_H

#include <desim/plugin.h>

struct cluster_transport_ops {
    uint32_t (*get_rank)(void *state);
    uint32_t (*get_rank_count)(void *state);
    /* May block until the destination receives the message. */
    void (*send)(void *state, uint32_t destination_rank, const void *data, size_t size);
    /* Does not block. Returns a message for the caller to g_free(), or nullptr. */
    void *(*receive)(void *state, uint32_t *source_rank, size_t *size);
};

#endif
