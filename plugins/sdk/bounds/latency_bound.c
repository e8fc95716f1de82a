/* The latency bound: the maximum, over the pairs of members that must communicate, of the time that
 * the smallest packet needs. On one path that time is
 *
 *     link latencies + router delays + one flit time per link
 *       + the time of the packet's other flits on the slowest link,
 *
 * and store-and-forward at a member only adds to it. The bound minimizes the first three terms over
 * all paths (Dijkstra), and evaluates the last at a bandwidth that no path exceeds. */
#include "bound_search.h"

constexpr size_t MAX_ARC_VISITS = 20000;

/* Times are in picoseconds. */
struct latency_search {
    const ds_collective *collective;
    ds_capacity *graph; /* transposed for a reverse gather */
    double *arc_delays;
    double max_arc_delay, max_flit_time;
    ds_rate min_bandwidth;
    double body_bytes; /* of the smallest packet, after its first flit */
    /* Only if all data goes from one member to one other: the minimum cut between them, and the
     * time for which the data occupies it. Otherwise INFINITY and 0. */
    ds_rate cut_capacity;
    double cut_time;
};

struct member_pair {
    double time;
    uint32_t src, dst;
};

static double compute_transmission_time(double bytes, ds_rate rate)
{
    return bytes * (double)DS_SECOND / rate;
}

/* Router delays are rounded up to picoseconds, but a cycle-accurate network uses exact cycle times,
 * which can be up to 1 ps shorter. */
static double get_router_time(const ds_network_model *network, ds_time delay)
{
    bool is_rounded = network->vcs > 0 && fmod(DS_SECOND, ds_clock_Hz(network->ctx)) != 0;

    return (double)(is_rounded && delay > 0 ? delay - 1 : delay);
}

static void compute_arc_delays(struct latency_search *search)
{
    const ds_network_model *network = search->collective->network;
    const ds_fabric *fabric = &network->fabric;
    double crossing = get_router_time(network, network->router_delay.crossing);

    for (size_t arc = 0; arc < search->graph->arcs.count; arc++) {
        uint32_t link_id = search->graph->arcs.items[arc].link;

        if (link_id == DS_NONE) {
            continue;
        }
        const ds_link *link = &fabric->links.items[link_id];
        double flit_time = compute_transmission_time((double)network->flit, link->bandwidth);

        search->arc_delays[arc] =
            (double)link->latency + flit_time + (fabric->nodes[link->dst].relays ? crossing : 0);
        search->max_arc_delay = fmax(search->max_arc_delay, search->arc_delays[arc]);
        search->max_flit_time = fmax(search->max_flit_time, flit_time);
        search->min_bandwidth = fmin(search->min_bandwidth, link->bandwidth);
    }
}

/* The delays that no arc includes: injection, the first router, and ejection. */
static double get_endpoint_delay(const ds_network_model *network, bool src_has_router,
                                 bool dst_has_router)
{
    const ds_router_delay *router = &network->router_delay;
    double entry =
        get_router_time(network, router->injection) + get_router_time(network, router->crossing);

    return (src_has_router ? entry : 0) +
           (dst_has_router ? get_router_time(network, router->ejection) : 0);
}

static ds_rate find_max_bandwidth(const ds_fabric *fabric, ds_adjacency links, uint32_t node)
{
    ds_rate bandwidth = 0;

    for (uint32_t i = links.first[node]; i < links.first[node + 1]; i++) {
        bandwidth = fmax(bandwidth, fabric->links.items[links.ids[i]].bandwidth);
    }
    return bandwidth;
}

/* The time from rank `src` to rank `dst` in addition to the arc delays. */
static double compute_pair_overhead(const struct latency_search *search, uint32_t src, uint32_t dst,
                                    ds_rate bandwidth)
{
    const ds_network_model *network = search->collective->network;
    const ds_node *nodes = network->fabric.nodes;
    double body_time =
        compute_transmission_time(search->body_bytes, fmin(bandwidth, search->cut_capacity));
    double serialization_time = fmax(body_time, search->cut_time - search->max_flit_time);

    /* A cycle-accurate network enforces the injection limit only to within a cycle. */
    if (network->vcs > 0 && network->injection > 0) {
        serialization_time -= (double)DS_SECOND / ds_clock_Hz(network->ctx);
    }
    return get_endpoint_delay(network, nodes[src].relays, nodes[dst].relays) +
           fmax(serialization_time, 0);
}

static bool has_demand(const ds_collective *collective, uint32_t from, uint32_t to)
{
    if (collective->op == DS_ALLTOALL) {
        return get_pair_bytes(collective, from, to) > 0;
    }
    return get_member_bytes(collective, from) > 0;
}

/* Updates `slowest` with the shortest paths from the origin, which is order.items[0]. Returns the
 * next origin: the farthest member that has data to send and is not yet searched, or DS_NONE. */
static uint32_t update_slowest_pair(const struct latency_search *search, const ds_search *paths,
                                    ds_counts order, const bool *is_searched,
                                    struct member_pair *slowest)
{
    const ds_collective *collective = search->collective;
    const ds_fabric *fabric = &collective->network->fabric;
    bool is_reversed = is_reverse_gather(collective);
    uint32_t origin = order.items[0];
    uint32_t next_origin = DS_NONE;
    ds_rate origin_bandwidth = find_max_bandwidth(fabric, is_reversed ? fabric->in : fabric->out,
                                                  collective->ranks[origin]);

    for (size_t i = 1; i < order.count; i++) {
        uint32_t node = order.items[i];

        if (node < collective->members && has_demand(collective, origin, node)) {
            struct member_pair pair = {.src = is_reversed ? node : origin,
                                       .dst = is_reversed ? origin : node};
            ds_rate bandwidth = find_max_bandwidth(fabric, is_reversed ? fabric->out : fabric->in,
                                                   collective->ranks[node]);

            pair.time =
                paths->key[node] + compute_pair_overhead(search, collective->ranks[pair.src],
                                                         collective->ranks[pair.dst],
                                                         fmin(bandwidth, origin_bandwidth));
            if (pair.time > slowest->time) {
                *slowest = pair;
            }
        }
        if (node < collective->members && !is_searched[node] &&
            (collective->counts || has_demand(collective, node, origin))) {
            next_origin = node;
        }
    }
    return next_origin;
}

/* Iterated farthest-node search, as in the double-sweep diameter heuristic, up to a work limit. */
static struct member_pair find_slowest_pair(const struct latency_search *search)
{
    const ds_capacity *graph = search->graph;
    const ds_collective *collective = search->collective;
    ds_search paths = ds_search_new(graph);
    ds_counts order = {.items = DS_NEW(graph->ctx, uint32_t, graph->nodes)};
    bool *is_searched = DS_NEW(graph->ctx, bool, graph->members);
    struct member_pair slowest = {};
    uint32_t origin = ds_op_has_root(collective->op) ? collective->root : 0;

    for (size_t search_count = 2 + MAX_ARC_VISITS / (graph->nodes + graph->arcs.count);
         search_count > 0 && origin != DS_NONE; search_count--) {
        order.count = ds_search_paths(&paths, graph, origin, search->arc_delays, order.items);
        is_searched[origin] = true;
        origin = update_slowest_pair(search, &paths, order, is_searched, &slowest);
    }
    ds_search_free(graph, &paths);
    FREE_ALL(graph->ctx, order.items, is_searched);
    return slowest;
}

static double get_min_packet_bytes(const ds_collective *collective)
{
    uint64_t payload = collective->network->payload;

    return (double)ds_packet_wire_bytes(collective->network,
                                        payload ? ds_min(payload, collective->element_bytes)
                                                : collective->element_bytes);
}

/* An upper bound on any pair's time. If the bandwidth bound exceeds it, no search is needed. */
static double compute_max_pair_time(const struct latency_search *search)
{
    ds_rate bandwidth = fmin(search->min_bandwidth, search->cut_capacity);

    return search->max_arc_delay * search->graph->nodes +
           get_endpoint_delay(search->collective->network, true, true) +
           compute_transmission_time(search->body_bytes, bandwidth) + search->cut_time;
}

void apply_latency_bound(ds_bound *bound, ds_capacity *graph, const ds_collective *collective,
                         double bandwidth_ps, ds_rate cut_capacity)
{
    bool is_point_to_point =
        collective->members == 2 && ds_op_has_root(collective->op) && cut_capacity > 0;
    struct latency_search search = {
        .collective = collective,
        .graph = graph,
        .arc_delays = DS_NEW(graph->ctx, double, graph->arcs.count + 1),
        .min_bandwidth = INFINITY,
        .body_bytes = get_min_packet_bytes(collective) - (double)collective->network->flit,
        .cut_capacity = is_point_to_point ? cut_capacity : INFINITY,
        .cut_time = is_point_to_point ? bandwidth_ps : 0,
    };
    struct member_pair slowest = {};

    compute_arc_delays(&search);
    if (compute_max_pair_time(&search) > (double)bound->time) {
        if (is_reverse_gather(collective)) {
            ds_capacity_reverse(graph);
        }
        slowest = find_slowest_pair(&search);
    }
    if (round_bound_down(slowest.time) > bound->time) {
        const char *cause =
            ds_printf(graph->ctx, "the latency from rank %u to rank %u",
                      collective->ranks[slowest.src], collective->ranks[slowest.dst]);
        bool is_cut_dominant = search.cut_time > slowest.time / 2;

        bound->time = round_bound_down(slowest.time);
        bound->cause =
            is_cut_dominant ? ds_printf(graph->ctx, "%s, and %s", bound->cause, cause) : cause;
    }
    ds_free(graph->ctx, search.arc_delays);
}
