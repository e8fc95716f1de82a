/* The fabric: a directed multigraph of ranks and switches. A topology builds it, the network
 * assigns link parameters and applies faults, and all other components only read it.
 *
 * ABI: ds_fabric takes new members from its reserved space. All other data structs here are frozen;
 * a new attribute of nodes or links becomes a parallel array in ds_fabric. */
#ifndef DESIM_FABRIC_H
#define DESIM_FABRIC_H

#include <desim/indices.h>
#include <desim/plugin.h>

constexpr int DS_MAX_DIMENSIONS = 24;
constexpr uint32_t DS_MAX_RANKS = UINT32_C(1) << 20;
constexpr uint32_t DS_MAX_NODES = UINT32_C(1) << 22;
constexpr uint32_t DS_MAX_LINKS = UINT32_C(1) << 24;

/* A rank or a switch. ABI: frozen. */
typedef struct ds_node {
    /* Whether the node has a router. A rank without one is a terminal: it forwards no traffic, and
     * its links are its injection and ejection channels. */
    bool relays;
    bool dead;       /* failed before the run */
    float x, y;      /* coordinates for drawings, in grid units */
    ds_time late;    /* the rank's start delay */
    double slowdown; /* multiplies the rank's compute time; 1 by default */
} ds_node;

/* A unidirectional link. ABI: frozen. */
typedef struct ds_link {
    uint32_t src, dst;
    uint32_t lane;               /* index among the live links from src to dst, in port order */
    uint32_t src_port, dst_port; /* sort keys of ds_fabric.out and .in; the sort is stable */
    bool dead;                   /* failed before the run */
    const char *class;           /* selects the link component */
    double length_m;             /* 0 if unknown */
    /* The number of physical links that this one represents: 2 for a fused pair. The topology or
     * the link component sets `bandwidth` for a width of 1, and the network multiplies it. */
    double width;
    ds_rate bandwidth;   /* 0 until the topology or the link component sets it */
    ds_time latency;     /* DS_NEVER until the topology or the link component sets it */
    double energy_J_bit; /* 0 unless the link component sets it */
    ds_time fails_at;    /* the time at which it fails during the run, or DS_NEVER */
} ds_link;

/* How the points along one axis of a grid are connected. */
typedef enum ds_wiring {
    DS_WIRING_LINE,
    DS_WIRING_RING,
    DS_WIRING_ONE_WAY_RING, /* toward higher coordinates */
    DS_WIRING_FOLDED_RING,  /* in the order 0, 2, 4 .. 5, 3, 1 */
    DS_WIRING_CLIQUE,
    DS_WIRING_SWITCH, /* each line of points along the axis shares one switch */
} ds_wiring;

/* One dimension of a grid. ABI: frozen. */
typedef struct ds_axis {
    uint32_t size;
    ds_wiring wiring;
    uint32_t stride;       /* the difference between the indices of adjacent points */
    uint32_t first_switch; /* for DS_WIRING_SWITCH: the node id of the first line's switch */
} ds_axis;

/* A Cartesian product of axes, least significant first. Routes on a grid are computed from
 * coordinates, without a search. ABI: frozen. */
typedef struct ds_grid {
    uint32_t axis_count; /* 0 if the fabric is not a grid */
    ds_axis axes[DS_MAX_DIMENSIONS];
    uint32_t first, points; /* point p is node first + p, for p < points */
    uint32_t *router_of;    /* by rank: the node it is attached to; nullptr if ranks are points */
} ds_grid;

/* The permitted next hops: any neighbor with a node id from `first` to `last` inclusive, on the
 * virtual channels of class `layer`. ABI: frozen. */
typedef struct ds_guide_step {
    uint32_t first, last, layer;
} ds_guide_step;

/* The routing function of a regular topology that is not a grid. It must be deadlock-free when each
 * layer has its own virtual channels. ABI: frozen. */
typedef struct ds_guide {
    /* Returns the next hops from `node` toward rank `dst`. nullptr if there is no such function. */
    ds_guide_step (*step)(const void *state, uint32_t node, uint32_t dst);
    const void *state;
    uint32_t layers; /* the number of virtual channel classes */
} ds_guide;

typedef struct ds_fabric {
    ds_context *ctx;    /* owns the memory */
    const char *family; /* the topology's type: "mesh", "supermesh-bi" */
    uint32_t ranks;     /* the rank count; ranks are nodes 0 .. ranks - 1, and switches follow */
    uint32_t node_count;
    ds_node *nodes;
    DS_ARRAY(ds_link) links;

    /* Filled by ds_fabric_index(). The adjacency lists hold the ids of live links, by node. */
    ds_adjacency out, in; /* outgoing and incoming links, in port order */
    ds_adjacency scan;    /* outgoing links in insertion order: the SuperMesh paper's scan order */
    ds_adjacency by_dst;  /* outgoing links, sorted by destination and then by lane */
    uint32_t *neighbours; /* the destination of each link in by_dst.ids */
    bool severed;         /* for some failed link, no live link joins the same two nodes */

    /* The mixed radix of rank ids, least significant first: {cols, rows} on a mesh, the levels of a
     * cluster. An unstructured fabric has one dimension. */
    uint32_t dimensions;
    uint32_t extent[DS_MAX_DIMENSIONS];

    /* A topology may set either of these, so that routing needs no graph search. */
    ds_grid grid;
    ds_guide guide;
    /* The difference between consecutive ranks on one leaf switch; 0 means 1. A load-balancing
     * hint: the default among equal-cost next hops is derived from dst / leaf_stride. */
    uint32_t leaf_stride;
    /* Set by a topology whose dimensions are independent tiers, each with identical links. The time
     * of a collective on one tier then has a closed form, which a workload may use. */
    bool has_uniform_tiers;

    uint64_t reserved[16]; /* zero */
} ds_fabric;

/* ---- Construction, for topologies ---- */

/* Creates the nodes, each with a router. Call it first. Reports an input error and returns false if
 * a count exceeds its limit. */
bool ds_fabric_nodes(ds_fabric *fabric, uint64_t rank_count, uint64_t switch_count);

/* Reserves capacity for `link_count` links in total. Reports an input error and returns false if
 * that exceeds DS_MAX_LINKS. */
bool ds_fabric_reserve(ds_fabric *fabric, uint64_t link_count);

/* Adds a link of class "default" and width 1. The pointer is valid until another link is added. */
ds_link *ds_link_add(ds_fabric *fabric, uint32_t src, uint32_t dst);

/* Adds a link in each direction. Returns an array of the two, a -> b first. */
ds_link *ds_edge_add(ds_fabric *fabric, uint32_t a, uint32_t b);

/* Assigns lanes and rebuilds the adjacency lists. The network calls it after the topology and after
 * each editor. */
void ds_fabric_index(ds_fabric *fabric);

typedef struct ds_topology_calls {
    bool (*build)(ds_context *ctx, void *state, ds_fabric *fabric);
} ds_topology_calls;

typedef DS_BINDING(ds_topology_calls) ds_topology;

#define DS_TOPOLOGY(name, state_type, build, ...)                                             \
    static const ds_topology_calls topology_calls = {build};                                  \
    static const ds_offer topology_offers[] = {DS_OFFER("topology", topology_calls), DS_END}; \
    DS_PLUGIN(topology, name, state_type, .offers = topology_offers, .is_hardware = true,     \
              __VA_ARGS__)

/* ---- Queries ---- */

/* Binary search (lower bound): returns the index in by_dst.ids of the first link of `src` whose
 * destination is at least `dst`. */
static inline uint32_t ds_neighbour_place(const ds_fabric *fabric, uint32_t src, uint32_t dst)
{
    uint32_t low = fabric->by_dst.first[src];
    uint32_t count = fabric->by_dst.first[src + 1] - low;

    /* Only for speed: the neighbors of a high-radix switch usually have consecutive ids. */
    if (count > 8) {
        uint32_t offset = dst - fabric->neighbours[low];

        if (offset == 0 || (offset < count && fabric->neighbours[low + offset] == dst &&
                            fabric->neighbours[low + offset - 1] != dst)) {
            return low + offset;
        }
    }
    /* Only for speed: branch-free, because the comparisons are unpredictable. */
    for (; count > 1; count -= count / 2) {
        low += fabric->neighbours[low + count / 2 - 1] < dst ? count / 2 : 0;
    }
    return low + (count > 0 && fabric->neighbours[low] < dst);
}

/* Returns whether both ends of `link` have a router. */
static inline bool ds_joins_routers(const ds_fabric *fabric, const ds_link *link)
{
    return fabric->nodes[link->src].relays && fabric->nodes[link->dst].relays;
}

/* Returns the ids of the live links from `src` to `dst`, indexed by lane, and sets *count. */
static inline const uint32_t *ds_links_between(const ds_fabric *fabric, uint32_t src, uint32_t dst,
                                               uint32_t *count)
{
    uint32_t first = ds_neighbour_place(fabric, src, dst);
    uint32_t end = first;

    while (end < fabric->by_dst.first[src + 1] && fabric->neighbours[end] == dst) {
        end++;
    }
    *count = end - first;
    return &fabric->by_dst.ids[first];
}

/* Returns the id of the live link from `src` to `dst` with this `lane`, or DS_NONE. */
uint32_t ds_link_find(const ds_fabric *fabric, uint32_t src, uint32_t dst, uint32_t lane);

/* Returns the number of live links from `src` to `dst`. */
uint32_t ds_link_count(const ds_fabric *fabric, uint32_t src, uint32_t dst);

/* Returns the ranks that have not failed, in ascending order, allocated from `ctx`. */
ds_counts ds_live_ranks(ds_context *ctx, const ds_fabric *fabric);

/* Breadth-first search through nodes that have a router. Fills `distances`, by node, with the hop
 * count from `origin` (to it, if `is_backward`), or DS_NONE if there is no path. Returns the
 * farthest rank reached. */
uint32_t ds_fabric_distances(const ds_fabric *fabric, uint32_t origin, bool is_backward,
                             uint32_t *distances);

/* Format ids for messages: "rank 3" or "switch 70"; "3->4" or "3->4 lane 1". */
ds_shown ds_show_node(const ds_fabric *fabric, uint32_t node);
ds_shown ds_show_link(const ds_fabric *fabric, uint32_t link_id);

#endif
