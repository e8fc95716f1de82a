/* Sinks consume every flit at once, check its order, and deliver a message with the tail of its
 * last packet. They receive a flit one cycle before its arrival. */
#ifndef FLIT_SINKS_H
#define FLIT_SINKS_H

#include "channels.h"

struct sinks {
    const struct channels *channels;
    struct packet_pool *packets;
    struct region *region;
    struct sink_vc *vcs;
    uint64_t *tail_bitmap; /* by sink VC: it has received a tail in this cycle */
    size_t tail_count;
    uint64_t received_bytes; /* headers included */
};

void init_sinks(struct sinks *sinks, const struct channels *channels, struct region *region);
void receive_sink_flits(struct sinks *sinks, ds_flit_kind kind, const ds_flit *flits, size_t count);

/* Completes the packets whose tails were received in this cycle. */
void deliver_packets(struct sinks *sinks);

#endif
