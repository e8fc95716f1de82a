/* The routing interface, which all networks use. A routing is a pure function from a node and a
 * packet's routing state to the permitted next hops, so the SDK can cache its results and build its
 * channel dependency graph to prove it deadlock-free. */
#ifndef DESIM_ROUTING_H
#define DESIM_ROUTING_H

#include <desim/fabric.h>

constexpr int DS_MAX_VCS = 64; /* virtual channels (VCs) per link */

/* The routing state in a packet's header. ABI: frozen. */
typedef struct ds_route {
    uint32_t dst;
    uint32_t via;   /* a random intermediate rank that the source selects, or DS_NONE */
    uint32_t stage; /* the routing phase, whose meaning the routing defines; 0 at the source */
} ds_route;

/* One permitted next hop. ABI: frozen. */
typedef struct ds_hop {
    uint32_t link;
    uint32_t stage;    /* the packet's routing phase after this hop */
    uint64_t vcs;      /* bit v is set if the packet may use VC v */
    uint32_t priority; /* for DS_PICK_ANY; higher is preferred */
    /* A hint that saves calls of next(), or 0: each of the following `repeats` hops must change the
     * node id by the same amount as this one. */
    uint32_t repeats;
} ds_hop;

/* The selection function: how a router chooses among several permitted hops. */
typedef enum ds_pick {
    DS_PICK_RANDOM,
    DS_PICK_LEAST_LOADED,  /* fewest outstanding credits; ties are broken at random */
    DS_PICK_BETTER_OF_TWO, /* the less loaded of two random hops */
    /* Requests all hops and takes the one that is granted (Duato's protocol). The hops of the
     * lowest priority are the escape channels. Any other VC is granted only when it is empty. */
    DS_PICK_ANY,
} ds_pick;

/* ABI: new members are taken from `reserved`. */
typedef struct ds_routing_traits {
    ds_pick pick;
    uint32_t max_hops;    /* the maximum number of hops that one call of next() returns */
    uint32_t stages;      /* the number of routing phases */
    bool indirect;        /* the source selects `via` at random from the live ranks */
    bool detours;         /* fault-tolerant: it finds a route whenever one exists */
    bool caches;          /* next() updates a cache, so it is not thread-safe */
    uint32_t reserved[4]; /* zero */
} ds_routing_traits;

typedef struct ds_routing_calls {
    /* Initializes the routing for `fabric` with `vc_count` VCs per link and fills `traits`, or
     * reports an input error. If `vc_count` is 0, buffers are unbounded and cannot deadlock. */
    bool (*prepare)(ds_context *ctx, void *state, const ds_fabric *fabric, uint32_t vc_count,
                    ds_routing_traits *traits);
    /* Fills `hops` with the permitted hops from `node` and returns their number. 0 means that the
     * packet has arrived or, at any node other than route->dst, that there is no route. */
    uint32_t (*next)(void *state, uint32_t node, const ds_route *route, ds_hop *hops);
    /* Returns the VC count per link that gives every packet `vcs_per_class` VCs at each hop. Called
     * before prepare() if router.vcs is unset. May be nullptr if every hop may use every VC. */
    uint32_t (*count_vcs)(ds_context *ctx, void *state, const ds_fabric *fabric,
                          uint32_t vcs_per_class);
} ds_routing_calls;

typedef DS_BINDING(ds_routing_calls) ds_routing;

#define DS_ROUTING(name, state_type, prepare, next, ...) \
    DS_ROUTING_WITH_VC_CLASSES(name, state_type, prepare, next, nullptr, __VA_ARGS__)

#define DS_ROUTING_WITH_VC_CLASSES(name, state_type, prepare, next, count_vcs, ...)        \
    static const ds_routing_calls routing_calls = {prepare, next, count_vcs};              \
    static const ds_offer routing_offers[] = {DS_OFFER("routing", routing_calls), DS_END}; \
    DS_PLUGIN(routing, name, state_type, .offers = routing_offers, __VA_ARGS__)

#endif
