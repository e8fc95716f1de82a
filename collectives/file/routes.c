/* Maps the file's routes onto the fabric. A transfer takes the file's path if the fabric has it.
 * Otherwise its two ranks must be connected by a link, or through switches only. */
#include "instantiate.h"

#include "plugins/formats/common/lookup_tables.h"

constexpr uint32_t MAX_QUEUE_POSITION = DS_NONE - 1;

/* Nodes have the file's numbers, unless they are called fabric nodes. */
struct route_mapper {
    const struct import *import;
    const ds_schedule *source;
    ds_schedule *target;
    const ds_fabric *fabric;
    bool allows_rerouting;

    /* These exist only if the file has routes. */
    uint32_t *fabric_nodes;         /* by node */
    uint32_t *round_robin_counters; /* by the first link of each set of parallel links */
    bool **reachable_nodes; /* by member, on demand: the fabric nodes that it reaches by switches */
    ds_counts path;         /* the links of the current transfer */
};

struct route_mapper *create_route_mapper(const struct import *import, const ds_schedule *source,
                                         ds_schedule *target, bool allows_rerouting)
{
    ds_context *ctx = target->ctx;
    const ds_fabric *fabric = &target->collective.network->fabric;
    struct route_mapper *mapper = DS_NEW(ctx, struct route_mapper, 1);

    *mapper =
        (struct route_mapper){import, source, target, fabric, .allows_rerouting = allows_rerouting};
    if (import->hops.count > 0) {
        uint32_t *file_nodes = number_file_nodes(ctx, &target->collective);
        mapper->fabric_nodes = DS_NEW(ctx, uint32_t, fabric->node_count);
        for (uint32_t node = 0; node < fabric->node_count; node++) {
            mapper->fabric_nodes[file_nodes[node]] = node;
        }
        ds_free(ctx, file_nodes);
        mapper->round_robin_counters = DS_NEW(ctx, uint32_t, fabric->links.count);
        mapper->reachable_nodes = DS_NEW(ctx, bool *, target->collective.members);
    }
    return mapper;
}

/* Appends a link from `src` to `dst` to the path. Returns false if the fabric has none. */
static bool append_link(struct route_mapper *mapper, uint32_t src, uint32_t dst, uint32_t lane)
{
    uint32_t lane_count = 0;

    if (src >= mapper->fabric->node_count || dst >= mapper->fabric->node_count) {
        return false;
    }
    const uint32_t *links = ds_links_between(mapper->fabric, mapper->fabric_nodes[src],
                                             mapper->fabric_nodes[dst], &lane_count);
    if (lane_count == 0) {
        return false;
    }
    if (lane == DS_NONE) {
        lane = mapper->round_robin_counters[links[0]]++;
    }
    *DS_PUSH(mapper->target->ctx, &mapper->path) = links[lane % lane_count];
    return true;
}

/* `sender` is where `route` starts in the file. Returns false if the fabric lacks a link. */
static bool build_path(struct route_mapper *mapper, uint32_t sender, struct route route,
                       enum direction direction)
{
    const struct route_hop *hops = &mapper->import->hops.items[route.first_hop];

    mapper->path.count = 0;
    for (uint32_t i = 0; i < route.hop_count; i++) {
        uint32_t hop = direction == FORWARD ? i : route.hop_count - 1 - i;
        uint32_t start = hop > 0 ? hops[hop - 1].node : sender;
        uint32_t end = hops[hop].node;
        if (!append_link(mapper, direction == FORWARD ? start : end,
                         direction == FORWARD ? end : start, hops[hop].lane)) {
            return false;
        }
    }
    return true;
}

/* Depth-first search from `start` through switches only. The result is by fabric node. */
static bool *find_reachable_nodes(ds_context *ctx, const ds_fabric *fabric, uint32_t start)
{
    bool *is_reached = DS_NEW(ctx, bool, fabric->node_count);
    ds_counts stack = {};

    *DS_PUSH(ctx, &stack) = start;
    while (stack.count > 0) {
        uint32_t node = stack.items[--stack.count];
        for (uint32_t i = fabric->out.first[node]; i < fabric->out.first[node + 1]; i++) {
            uint32_t neighbor = fabric->links.items[fabric->out.ids[i]].dst;
            if (!is_reached[neighbor] && neighbor >= fabric->ranks) {
                *DS_PUSH(ctx, &stack) = neighbor;
            }
            is_reached[neighbor] = true;
        }
    }
    ds_free(ctx, stack.items);
    return is_reached;
}

static bool is_reachable_through_switches(struct route_mapper *mapper, uint32_t src, uint32_t dst)
{
    if (!mapper->reachable_nodes[src]) {
        mapper->reachable_nodes[src] =
            find_reachable_nodes(mapper->target->ctx, mapper->fabric, mapper->fabric_nodes[src]);
    }
    return mapper->reachable_nodes[src][mapper->fabric_nodes[dst]];
}

bool map_route(struct route_mapper *mapper, ds_val source_transfer, ds_val transfer,
               enum direction direction)
{
    const ds_step *step = &mapper->source->steps.items[source_transfer];
    struct route route = get_route(mapper->import, source_transfer);
    uint32_t sender = mapper->source->steps.items[step->a].member;
    uint32_t src = direction == FORWARD ? sender : step->member;
    uint32_t dst = direction == FORWARD ? step->member : sender;

    if (step->place != DS_NONE) {
        ds_queue(mapper->target, transfer,
                 direction == FORWARD ? step->place : MAX_QUEUE_POSITION - step->place);
    }
    if (step->lane != DS_NONE) {
        ds_use_lane(mapper->target, transfer, step->lane);
    }
    if (route.hop_count == 0) {
        return true;
    }
    bool has_path = build_path(mapper, sender, route, direction);
    if (!has_path) { /* try a direct link */
        mapper->path.count = 0;
        has_path = append_link(mapper, src, dst, DS_NONE);
    }
    if (has_path) {
        ds_use_path(mapper->target, transfer, mapper->path.items, (uint32_t)mapper->path.count);
    } else if (!mapper->allows_rerouting && !is_reachable_through_switches(mapper, src, dst)) {
        return ds_refuse(
            mapper->import->ctx, "path",
            "%s: %s from rank %u to rank %u, but topology %s has no such link; use the "
            "file's own links with topology.type=schedule%s, or let the network route "
            "it with collective.reroute=true",
            mapper->target->spell_label(mapper->target->source, step->label),
            direction == FORWARD ? "it goes" : "reversed, it goes", mapper->fabric_nodes[src],
            mapper->fabric_nodes[dst], mapper->fabric->family,
            direction == FORWARD ? "" : " and topology.two_way=true");
    }
    return true;
}
