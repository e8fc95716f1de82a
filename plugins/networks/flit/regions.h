/* The partition of the fabric among threads. A router region is a range of nodes, and one more
 * region holds all sources and sinks. Within a cycle, regions write no shared data. */
#ifndef FLIT_REGIONS_H
#define FLIT_REGIONS_H

#include "timing_wheel.h"

struct region {
    alignas(CACHE_LINE_SIZE) ds_region shared; /* first: its callbacks cast it to the region */
    struct channels *channels;                 /* the state of the send_* callbacks */
    struct route_unit *route_unit;             /* the state of compute_routes */
    void *routers;                             /* the router plugin's state */
    bool is_busy;                              /* it must be stepped in the next cycle */
    /* The error that the main thread reports at the end of the cycle, or DS_NEVER: the id of a
     * failed link, or DS_NONE plus the input VC at which a packet has no route. The lowest is
     * reported. */
    uint64_t error_key;
    uint32_t error_packet;
    struct timing_wheel wheel;
};

struct regions {
    struct region *items; /* the router regions, and then the endpoint region */
    uint32_t count, router_region_count;
    struct region *endpoint_region;
};

/* Leaves the wheels and the callbacks unset. */
struct regions create_regions(ds_context *ctx, const ds_ports *wiring, uint32_t thread_count);

struct region *find_router_region(const struct regions *regions, uint32_t node);

static inline void record_deferred_error(struct region *region, uint64_t key, uint32_t packet_id)
{
    if (key < region->error_key) {
        region->error_key = key;
        region->error_packet = packet_id;
    }
}

#endif
