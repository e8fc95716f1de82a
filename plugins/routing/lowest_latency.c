/* The path of lowest latency, as BookSim2 routes an anynet; it can deadlock. Dijkstra's algorithm
 * runs from each node and records the first hop. As in BookSim2, the lower node id is settled first
 * among equal distances, and only a strictly shorter path replaces a known one. */
#include "plugins/routing/common/hops.h"
#include "plugins/sdk/internal/heap.h"

enum { MAX_NODES = 8192 };
static_assert(MAX_NODES < UINT16_MAX);

struct lowest_latency {
    const ds_fabric *fabric;
    uint64_t all_vcs;
    uint16_t *next_nodes; /* by node * ranks + destination rank; UINT16_MAX if unreachable */
};

struct heap_entry {
    ds_time distance;
    uint32_t node;
};

struct dijkstra {
    const ds_fabric *fabric;
    uint32_t source;
    ds_time *distances;      /* by node */
    uint16_t *first_nodes;   /* by node: the source's neighbor on the path to it */
    struct heap_entry *heap; /* has capacity for one entry per link, plus the source */
    size_t heap_count;
};

/* Orders by distance, then by node id. Only for speed, the comparison has no branch. */
static inline bool is_closer(const void *a, const void *b, const void *)
{
    const struct heap_entry *entry_a = a;
    const struct heap_entry *entry_b = b;

    return entry_a->distance < entry_b->distance + (entry_a->node < entry_b->node);
}

static const struct heap_order distance_order = {.item_size = sizeof(struct heap_entry),
                                                 .is_before = is_closer};

static void relax_links(struct dijkstra *dijkstra, struct heap_entry settled)
{
    const ds_fabric *fabric = dijkstra->fabric;
    const uint32_t end = fabric->by_dst.first[settled.node + 1];

    for (uint32_t i = fabric->by_dst.first[settled.node]; i < end; i++) {
        uint32_t neighbor = fabric->neighbours[i];
        /* A cost of 0 could cause routing loops, and the upper limit prevents overflow. */
        ds_time cost = ds_max(
            1, ds_min(fabric->links.items[fabric->by_dst.ids[i]].latency, DS_TIME_MAX / MAX_NODES));
        struct heap_entry entry = {settled.distance + cost, neighbor};

        if (entry.distance >= dijkstra->distances[neighbor]) {
            continue;
        }
        dijkstra->distances[neighbor] = entry.distance;
        dijkstra->first_nodes[neighbor] = settled.node == dijkstra->source
                                              ? (uint16_t)neighbor
                                              : dijkstra->first_nodes[settled.node];
        if (fabric->nodes[neighbor].relays) {
            heap_sift_up(dijkstra->heap, dijkstra->heap_count++, &entry, distance_order);
        }
    }
}

static void run_dijkstra(struct dijkstra *dijkstra, uint32_t source)
{
    size_t node_count = dijkstra->fabric->node_count;

    memset(dijkstra->distances, 0xff, node_count * sizeof *dijkstra->distances);
    memset(dijkstra->first_nodes, 0xff, node_count * sizeof *dijkstra->first_nodes);
    dijkstra->source = source;
    dijkstra->distances[source] = 0;
    dijkstra->heap[0] = (struct heap_entry){0, source};
    dijkstra->heap_count = 1;
    while (dijkstra->heap_count > 0) {
        struct heap_entry closest = dijkstra->heap[0];

        heap_remove_first(dijkstra->heap, dijkstra->heap_count--, distance_order);
        if (closest.distance == dijkstra->distances[closest.node]) {
            relax_links(dijkstra, closest);
        }
    }
}

/* A terminal with one outgoing link has no choice, so its row of the table is not filled. */
static bool has_table_row(const ds_fabric *fabric, uint32_t node)
{
    return fabric->nodes[node].relays || fabric->out.first[node + 1] - fabric->out.first[node] != 1;
}

static bool lowest_latency_prepare(ds_context *ctx, void *state, const ds_fabric *fabric,
                                   uint32_t vc_count, ds_routing_traits *traits)
{
    struct lowest_latency *routing = state;

    if (fabric->node_count > MAX_NODES) {
        return ds_refuse(ctx, nullptr,
                         "lowest-latency routing keeps a table of all pairs, for at most %d nodes, "
                         "not %u; auto and shortest-path need none",
                         MAX_NODES, fabric->node_count);
    }
    struct dijkstra dijkstra = {
        .fabric = fabric,
        .distances = DS_NEW(ctx, ds_time, fabric->node_count),
        .first_nodes = DS_NEW(ctx, uint16_t, fabric->node_count),
        .heap = DS_NEW(ctx, struct heap_entry, fabric->links.count + 1),
    };

    routing->fabric = fabric;
    routing->all_vcs = get_all_vcs(vc_count);
    routing->next_nodes = DS_NEW(ctx, uint16_t, (size_t)fabric->node_count * fabric->ranks);
    for (uint32_t node = 0; node < fabric->node_count; node++) {
        if (has_table_row(fabric, node)) {
            run_dijkstra(&dijkstra, node);
            memcpy(&routing->next_nodes[(size_t)node * fabric->ranks], dijkstra.first_nodes,
                   fabric->ranks * sizeof *dijkstra.first_nodes);
        }
    }
    traits->max_hops = find_max_out_degree(fabric);
    traits->detours = true;
    return true;
}

static uint32_t lowest_latency_next(void *state, uint32_t node, const ds_route *route, ds_hop *hops)
{
    const struct lowest_latency *routing = state;
    const ds_fabric *fabric = routing->fabric;

    if (node == route->dst) {
        return 0;
    }
    uint32_t neighbor = has_table_row(fabric, node)
                            ? routing->next_nodes[(size_t)node * fabric->ranks + route->dst]
                            : fabric->neighbours[fabric->out.first[node]];
    uint32_t lane_count = list_hops_to_neighbor(fabric, node, neighbor, 0, routing->all_vcs, hops);
    ds_time min_latency = DS_NEVER;
    uint32_t hop_count = 0;

    /* Of parallel links, only those of the lowest latency are permitted. */
    for (uint32_t i = 0; i < lane_count; i++) {
        ds_time latency = fabric->links.items[hops[i].link].latency;

        if (latency < min_latency) {
            min_latency = latency;
            hop_count = 0;
        }
        if (latency == min_latency) {
            hops[hop_count++] = hops[i];
        }
    }
    return hop_count;
}

DS_ROUTING(lowest_latency, struct lowest_latency, lowest_latency_prepare, lowest_latency_next,
           .summary = "The one path of lowest latency, as BookSim2 routes an anynet");
