/* Route computation for the routers of one region. A packet carries its own seed, so its random
 * selections do not depend on other packets or on the thread. */
#include "route_computation.h"

/* A larger route cache would miss the CPU's cache, and take longer to fill than most runs last. */
enum { MAX_CACHE_ENTRIES = 1 << 18 };
/* The ids of cached routes. */
enum { NOT_CACHED, EJECTION_ROUTE, FIRST_LINK_ROUTE, MAX_CACHED_ROUTES = 256 };

/* Only for speed: the results of the routing that had at most one hop. */
struct route_cache {
    uint8_t *route_ids;          /* by stage, node and destination; nullptr if there is no cache */
    ds_output_candidate *routes; /* their ports are relative to the node's first output */
    uint32_t route_count;
};

struct route_unit {
    const ds_network_model *model;
    const struct wiring *wiring;
    const struct packet_pool *packets;
    const struct explicit_paths *paths;
    struct route_cache cache;
    ds_hop *hops; /* scratch space */
};

static uint64_t count_outstanding_credits(const void *state, uint32_t link)
{
    const struct wiring *wiring = state;
    const ds_ports *shared = &wiring->shared;
    const uint32_t *credits = &shared->credits[wiring->link_outputs[link] << shared->vc_bits];
    uint64_t count = 0;

    for (uint32_t i = 0; i < shared->vc_count; i++) {
        count += shared->buffer_size - credits[i];
    }
    return count;
}

/* The selection function. Returns one of the first `count` of unit->hops. */
static const ds_hop *select_hop(const struct route_unit *unit, const ds_packet *packet,
                                uint32_t count)
{
    ds_random random = {(uint64_t)packet->random_seed << 32 | packet->hop_count};
    ds_pick selection = unit->model->routing_traits.pick;

    if (selection == DS_PICK_LEAST_LOADED) {
        return &unit->hops[select_least_loaded_hop(unit->hops, count, count_outstanding_credits,
                                                   unit->wiring, &random)];
    }
    const ds_hop *first = &unit->hops[ds_random_below(&random, count)];

    if (selection == DS_PICK_BETTER_OF_TWO) {
        const ds_hop *second = &unit->hops[ds_random_below(&random, count)];

        if (count_outstanding_credits(unit->wiring, second->link) <
            count_outstanding_credits(unit->wiring, first->link)) {
            return second;
        }
    }
    return first;
}

/* A hop into a sink may use every VC. Any other is restricted to `allowed_vc_mask`. */
static inline ds_output_candidate make_candidate(const struct wiring *wiring, const ds_hop *hop,
                                                 uint64_t allowed_vc_mask)
{
    const ds_ports *shared = &wiring->shared;
    uint32_t port = wiring->link_outputs[hop->link];
    bool is_ejection = is_sink_vc(shared, shared->outputs[port].downstream_vc);

    return (ds_output_candidate){
        .vc_mask = is_ejection ? shared->all_vcs_mask : hop->vcs & allowed_vc_mask,
        .port = port,
        .route_stage = hop->stage,
        .priority = hop->priority,
    };
}

/* Makes a candidate of each of the first `count` of unit->hops. They are rotated so that an escape
 * channel comes last, where a router looks for the VC that blocks a head. */
static void set_adaptive_candidates(const struct route_unit *unit, ds_packet *packet,
                                    uint32_t count)
{
    const ds_hop *hops = unit->hops;
    uint32_t escape_priority = UINT32_MAX, escape_index = 0;

    for (uint32_t i = 0; i < count; i++) {
        if (hops[i].priority < escape_priority) {
            escape_priority = hops[i].priority;
            escape_index = i;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        const ds_hop *hop = &hops[(escape_index + 1 + i) % count];

        packet->candidates[i] = make_candidate(unit->wiring, hop, unit->paths->routing_vc_mask);
        packet->candidates[i].needs_empty_vc = hop->priority > escape_priority;
    }
    packet->candidate_count = (uint16_t)count;
}

/* Stores in unit->hops[0] the next hop of a packet that has an explicit path, or whose source has
 * chosen its first link. Returns 1, or 0 at the end of the path. */
static uint32_t list_fixed_hop(const struct route_unit *unit, uint32_t node, uint32_t packet_id)
{
    ds_packet *packet = ds_get_packet(&unit->wiring->shared, packet_id);
    const struct packet_metadata *metadata = &unit->packets->metadata.items[packet_id];
    ds_hop *hops = unit->hops;

    if (!metadata->path.links) {
        list_hops(unit->model, node, &packet->route, hops);
        hops[0] = hops[metadata->first_hop_index];
        packet->has_fixed_hops = false;
        return 1;
    }
    if (packet->hop_count == metadata->path.hop_count) {
        return 0;
    }
    hops[0] =
        get_explicit_hop(unit->paths, metadata->path, packet->hop_count, &packet->route, hops);
    return 1;
}

/* Sets the candidates of one packet without the cache. Returns the number of hops that it had. */
static uint32_t compute_route(struct region *region, ds_flit head)
{
    const struct route_unit *unit = region->route_unit;
    const ds_ports *wiring = &unit->wiring->shared;
    const ds_input_port *input = &wiring->inputs[head.vc >> wiring->vc_bits];
    ds_packet *packet = ds_get_packet(wiring, head.packet);
    ds_output_candidate *candidate = packet->candidates;
    uint32_t count = packet->has_fixed_hops
                         ? list_fixed_hop(unit, input->node, head.packet)
                         : list_hops(unit->model, input->node, &packet->route, unit->hops);
    uint64_t vc_mask = packet->has_fixed_hops ? wiring->all_vcs_mask : unit->paths->routing_vc_mask;

    packet->candidate_count = 1;
    if (count == 1) {
        *candidate = make_candidate(unit->wiring, unit->hops, vc_mask);
    } else if (count > 1 && unit->model->routing_traits.pick == DS_PICK_ANY) {
        set_adaptive_candidates(unit, packet, count);
    } else if (count > 1) {
        *candidate = make_candidate(unit->wiring, select_hop(unit, packet, count), vc_mask);
    } else if (input->node == packet->route.dst) {
        *candidate = (ds_output_candidate){wiring->all_vcs_mask, .port = input->ejection_port};
    } else {
        /* There is no route. The run ends with this cycle, so any port of the region is valid. */
        uint32_t port = (uint32_t)ds_min(wiring->first_output[input->node],
                                         wiring->first_output[region->shared.end_node] - 1);

        *candidate = (ds_output_candidate){wiring->all_vcs_mask, .port = port};
        record_deferred_error(region, (uint64_t)DS_NONE + head.vc, head.packet);
    }
    return count;
}

static void compute_uncached_routes(ds_region *shared, const ds_flit *heads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        compute_route((struct region *)shared, heads[i]);
    }
}

/* Finds or adds a route. Returns its id, or NOT_CACHED if the cache is full. */
static uint8_t intern_route(struct route_cache *cache, ds_output_candidate route,
                            uint32_t first_output)
{
    route.port -= first_output;
    for (uint32_t id = FIRST_LINK_ROUTE; id < MAX_CACHED_ROUTES; id++) {
        const ds_output_candidate *cached = &cache->routes[id];

        if (id == cache->route_count) {
            cache->routes[cache->route_count++] = route;
        }
        /* Only for speed: one branch instead of four. */
        if ((cached->port == route.port) & (cached->vc_mask == route.vc_mask) &
            (cached->route_stage == route.route_stage) & (cached->priority == route.priority)) {
            return (uint8_t)id;
        }
    }
    return NOT_CACHED;
}

[[gnu::noinline]] static void handle_cache_miss(struct region *region, ds_flit head, uint32_t node,
                                                uint8_t *route_id)
{
    const ds_ports *wiring = region->shared.wiring;
    const ds_packet *packet = ds_get_packet(wiring, head.packet);
    bool is_cacheable = !packet->has_fixed_hops;
    uint32_t hop_count = compute_route(region, head);

    if (is_cacheable && hop_count == 1) {
        *route_id = intern_route(&region->route_unit->cache, packet->candidates[0],
                                 wiring->first_output[node]);
    } else if (is_cacheable && hop_count == 0 && node == packet->route.dst) {
        *route_id = EJECTION_ROUTE;
    }
}

static void compute_cached_routes(ds_region *shared, const ds_flit *heads, size_t count)
{
    struct region *region = (struct region *)shared;
    const ds_ports wiring = *shared->wiring;
    const struct route_cache cache = region->route_unit->cache;
    const size_t rank_count = region->route_unit->model->fabric.ranks;
    const size_t node_count = shared->end_node - shared->first_node;

    for (const ds_flit *head = heads; head < heads + count; head++) {
        const ds_input_port *input = &wiring.inputs[head->vc >> wiring.vc_bits];
        ds_packet *packet = ds_get_packet(&wiring, head->packet);
        /* The stage of a packet with fixed hops may be a layer, for which the cache has no row. */
        size_t stage = packet->has_fixed_hops ? 0 : packet->route.stage;
        size_t row = stage * node_count + input->node - shared->first_node;
        uint8_t *route_id = &cache.route_ids[row * rank_count + packet->route.dst];

        if (__builtin_expect(*route_id == NOT_CACHED || packet->has_fixed_hops, 0)) {
            handle_cache_miss(region, *head, input->node, route_id);
            continue;
        }
        const ds_output_candidate *route = &cache.routes[*route_id];
        uint32_t link_port = wiring.first_output[input->node] + route->port;
        /* Only for speed: selects the ejection port without a branch to mispredict. */
        uint32_t ejection_mask = -(uint32_t)(*route_id == EJECTION_ROUTE);
        uint32_t port = link_port ^ ((link_port ^ input->ejection_port) & ejection_mask);

        packet->candidates[0] = *route;
        packet->candidates[0].port = port;
        packet->candidate_count = 1;
    }
}

void create_route_unit(struct region *region, const ds_network_model *model,
                       const struct wiring *wiring, const struct packet_pool *packets,
                       const struct explicit_paths *paths)
{
    const ds_routing_traits *routing = &model->routing_traits;
    struct route_unit *unit = DS_NEW(model->ctx, struct route_unit, 1);
    uint64_t entries_per_node = (uint64_t)model->fabric.ranks * ds_max(1, routing->stages);
    uint32_t node_count = region->shared.end_node - region->shared.first_node;
    /* The padding prevents false sharing with the next region's scratch space. */
    ds_hop *hops = DS_NEW(model->ctx, ds_hop, routing->max_hops + CACHE_LINE_SIZE);

    *unit = (struct route_unit){model, wiring, packets, paths, .hops = hops};
    region->route_unit = unit;
    if (routing->indirect || entries_per_node > MAX_CACHE_ENTRIES / model->fabric.node_count) {
        region->shared.compute_routes = compute_uncached_routes;
        return;
    }
    region->shared.compute_routes = compute_cached_routes;
    unit->cache = (struct route_cache){
        .route_ids = ds_alloc(model->ctx, entries_per_node * node_count + 1, sizeof(uint8_t)),
        .routes = DS_NEW(model->ctx, ds_output_candidate, MAX_CACHED_ROUTES),
        .route_count = FIRST_LINK_ROUTE,
    };
    unit->cache.routes[EJECTION_ROUTE].vc_mask = wiring->shared.all_vcs_mask;
}
