/* Source routing for the networks that do not simulate routers: selects a message's whole path.
 *
 * Where the routing permits several hops, one is the message's default. At a rank the default
 * alternates between neighboring ranks, and at a switch it follows the digits of the destination
 * (D-mod-k routing), which balances regular traffic exactly. The message takes another hop only if
 * the load of earlier messages makes that one finish clearly sooner. A link that would finish
 * before a slower, earlier link of the path counts as idle. Where the hops from a switch
 * reconverge, as through spines or in a fat tree, the cost of each includes its merge link: the
 * link by which it rejoins the others. Short paths that involved no choice are cached. */
#include "fabric_internal.h"

#include <assert.h>
#include <glib.h>
#include <math.h>
#include <string.h>

enum { MAX_CACHED_HOPS = 5, CACHE_ENTRIES_PER_RANK = 8 };
enum { MIN_CACHE_ENTRIES = 64, MAX_CACHE_ENTRIES = 1 << 17 };

/* The default hop's cost is reduced by this fraction of the message's serialization time. */
constexpr double DEFAULT_HOP_BIAS = 0.25;
/* The same where hops reconverge. There, a load difference of less than one message is skew between
 * ranks, and a link that seems idle is about to receive its own default message. */
constexpr double MERGING_DEFAULT_HOP_BIAS = 0.9;

struct cached_path {
    uint32_t src, dst, hop_count;
    uint32_t links[MAX_CACHED_HOPS];
};

struct link_load {
    double busy_until_ps; /* the estimated finish time of the messages that selected the link */
    ds_rate bandwidth;
};

struct link_delay {
    ds_time latency;
    double flit_ps;
};

struct ds_path_selector {
    struct cached_path *cache; /* direct-mapped; a zeroed entry matches no pair of distinct ranks */
    uint32_t cache_mask;
    bool is_uniform; /* all links have the same bandwidth, and all hops the same priority */
    /* By link. These copies are more compact than ds_link, for cache locality on a large fabric. */
    uint32_t *link_dsts;
    struct link_load *loads;
    struct link_delay *delays;
    ds_hop *candidates;     /* the permitted hops from the current node */
    ds_hop *lookahead_hops; /* the permitted hops from a later node */
    uint32_t *merge_links;  /* by candidate; lane 0 of parallel links */
    ds_counts path;         /* under construction */
    ds_counts live_ranks;   /* for the random intermediate rank of an indirect routing */
    ds_random random;
};

struct ds_path_selector *create_path_selector(const ds_network_model *model)
{
    ds_context *ctx = model->ctx;
    const ds_link *links = model->fabric.links.items;
    size_t link_count = model->fabric.links.count;
    double flit_byte_ps = (double)model->flit * (double)DS_SECOND;
    uint32_t hop_capacity = model->routing_traits.max_hops + 1;
    uint32_t min_entry_count =
        CLAMP(model->fabric.ranks * CACHE_ENTRIES_PER_RANK, MIN_CACHE_ENTRIES, MAX_CACHE_ENTRIES);
    uint32_t entry_count = UINT32_C(1) << g_bit_storage(min_entry_count - 1);
    struct ds_path_selector *selector = DS_NEW(ctx, struct ds_path_selector, 1);

    *selector = (struct ds_path_selector){
        .cache = DS_NEW(ctx, struct cached_path, entry_count),
        .cache_mask = entry_count - 1,
        .is_uniform = model->routing_traits.pick != DS_PICK_ANY,
        .link_dsts = DS_NEW(ctx, uint32_t, link_count),
        .loads = DS_NEW(ctx, struct link_load, link_count),
        .delays = DS_NEW(ctx, struct link_delay, link_count),
        .candidates = DS_NEW(ctx, ds_hop, hop_capacity),
        .lookahead_hops = DS_NEW(ctx, ds_hop, hop_capacity),
        .merge_links = DS_NEW(ctx, uint32_t, hop_capacity),
        .path = {DS_NEW(ctx, uint32_t, MAX_CACHED_HOPS), 0, MAX_CACHED_HOPS}};
    for (size_t i = 0; i < link_count; i++) {
        selector->link_dsts[i] = links[i].dst;
        selector->loads[i].bandwidth = links[i].bandwidth;
        selector->delays[i] =
            (struct link_delay){links[i].latency, flit_byte_ps / links[i].bandwidth};
        selector->is_uniform = selector->is_uniform && links[i].bandwidth == links[0].bandwidth;
    }
    if (model->routing_traits.indirect) {
        selector->live_ranks = ds_live_ranks(ctx, &model->fabric);
        selector->random = ds_random_stream(model->routing.ctx, 0);
    }
    return selector;
}

bool report_missing_route(const ds_network_model *model, uint32_t src, uint32_t dst, uint32_t node)
{
    return ds_refuse(model->routing.ctx, nullptr,
                     "%s routing cannot connect rank %u to rank %u: it has no next hop from %s; %s",
                     ds_type_name(model->routing.ctx), src, dst,
                     ds_show_node(&model->fabric, node).text,
                     model->routing_traits.detours
                         ? "links are unidirectional, so each edge of a file needs two rows"
                         : "routing.type=auto routes around faults");
}

static uint32_t sum_coordinates(const ds_fabric *fabric, uint32_t rank)
{
    uint32_t sum = 0;

    for (uint32_t dimension = 0; dimension < fabric->dimensions; dimension++) {
        sum += rank % fabric->extent[dimension];
        rank /= fabric->extent[dimension];
    }
    return sum;
}

/* Returns when a link would finish a new message. `byte_ps` is its wire bytes times DS_SECOND. */
static double estimate_finish_ps(const struct link_load *load, double now_ps, double byte_ps)
{
    return MAX(load->busy_until_ps, now_ps) + byte_ps / load->bandwidth;
}

static void add_link_load(ds_network_model *model, uint32_t link_id, uint64_t wire_bytes)
{
    struct link_load *load = &model->internal.path_selector->loads[link_id];

    load->busy_until_ps = estimate_finish_ps(load, (double)ds_now(model->ctx),
                                             (double)wire_bytes * (double)DS_SECOND);
}

/* Sets selector->merge_links to the links from the destinations of `hops` to `merge_node`. Returns
 * whether they all exist. */
static bool fill_merge_links(const ds_network_model *model, const ds_hop *hops, uint32_t hop_count,
                             uint32_t merge_node)
{
    const struct ds_path_selector *selector = model->internal.path_selector;

    for (uint32_t i = 0; i < hop_count; i++) {
        uint32_t lane_count;
        const uint32_t *lanes = ds_links_between(&model->fabric, selector->link_dsts[hops[i].link],
                                                 merge_node, &lane_count);

        if (lane_count == 0) {
            return false;
        }
        selector->merge_links[i] = lanes[0];
    }
    return true;
}

/* Returns whether the candidates lead through different switches to one node, and if so fills
 * selector->merge_links. */
static bool find_merge_links(const ds_network_model *model, ds_route route,
                             uint32_t candidate_count)
{
    const struct ds_path_selector *selector = model->internal.path_selector;
    const ds_routing *routing = &model->routing;
    uint32_t first_switch = selector->link_dsts[selector->candidates[0].link];

    if (first_switch < model->fabric.ranks ||
        first_switch == selector->link_dsts[selector->candidates[candidate_count - 1].link]) {
        return false;
    }
    route.stage = selector->candidates[0].stage;
    uint32_t lookahead_count =
        routing->calls->next(routing->state, first_switch, &route, selector->lookahead_hops);

    if (lookahead_count == 0) {
        return false;
    }
    uint32_t merge_node = selector->link_dsts[selector->lookahead_hops[0].link];

    if (merge_node != selector->link_dsts[selector->lookahead_hops[lookahead_count - 1].link]) {
        return false;
    }
    return fill_merge_links(model, selector->candidates, candidate_count, merge_node);
}

/* Returns whether `node` is a switch with no link to a rank. Neighbors are sorted, ranks first. */
static bool is_upper_switch(const ds_fabric *fabric, uint32_t node)
{
    return node >= fabric->ranks && fabric->neighbours[fabric->by_dst.first[node]] >= fabric->ranks;
}

/* find_merge_links() for the lower levels of a fat tree. The downward path mirrors the upward one,
 * so the merge link of candidate i is the reverse of candidate i from route.dst to `src`.
 * `last_merge_link` is that of the selection one level below, or DS_NONE at the leaf. */
static bool find_mirror_links(const ds_network_model *model, uint32_t src, ds_route route,
                              uint32_t last_merge_link, uint32_t candidate_count)
{
    const ds_fabric *fabric = &model->fabric;
    const struct ds_path_selector *selector = model->internal.path_selector;
    const uint32_t *first_in = &fabric->in.first[route.dst];

    if (!is_upper_switch(fabric, selector->link_dsts[selector->candidates[0].link]) ||
        model->routing_traits.indirect || first_in[1] - first_in[0] != 1 ||
        (last_merge_link == DS_NONE && selector->path.count != 1)) {
        return false;
    }
    uint32_t link_below = last_merge_link == DS_NONE ? fabric->in.ids[*first_in] : last_merge_link;
    uint32_t merge_node = fabric->links.items[link_below].src;

    route.dst = src;
    if (model->routing.calls->next(model->routing.state, merge_node, &route,
                                   selector->lookahead_hops) != candidate_count) {
        return false;
    }
    return fill_merge_links(model, selector->lookahead_hops, candidate_count, merge_node);
}

/* Returns the candidate of highest priority and then lowest cost, and adds the message to its load.
 * The default is candidate number `selection_key` modulo `candidate_count`. */
static const ds_hop *select_hop(ds_network_model *model, uint32_t candidate_count,
                                uint32_t selection_key, bool has_merge_links, uint64_t wire_bytes)
{
    struct ds_path_selector *selector = model->internal.path_selector;
    double now_ps = (double)ds_now(model->ctx);
    double byte_ps = (double)wire_bytes * (double)DS_SECOND;
    double earliest_ps = 0; /* when the links of selector->path would finish if they were idle */
    uint32_t index = selection_key % candidate_count;
    const ds_hop *best_hop = nullptr;
    double best_cost = 0;

    if (has_merge_links && !selector->is_uniform) {
        ds_rate bandwidth = INFINITY;

        for (size_t i = 0; i < selector->path.count; i++) {
            bandwidth = fmin(bandwidth, selector->loads[selector->path.items[i]].bandwidth);
        }
        earliest_ps = now_ps + byte_ps / bandwidth;
    }
    for (uint32_t i = 0; i < candidate_count; i++) {
        const ds_hop *hop = &selector->candidates[index];
        const struct link_load *load = &selector->loads[hop->link];
        double cost = fmax(estimate_finish_ps(load, now_ps, byte_ps), earliest_ps);
        bool is_idle = load->busy_until_ps <= now_ps;

        if (i == 0) {
            cost -= byte_ps / load->bandwidth *
                    (has_merge_links ? MERGING_DEFAULT_HOP_BIAS : DEFAULT_HOP_BIAS);
        }
        if (has_merge_links) {
            const struct link_load *merge_load = &selector->loads[selector->merge_links[index]];

            cost += fmax(estimate_finish_ps(merge_load, now_ps, byte_ps), earliest_ps);
            is_idle = is_idle && merge_load->busy_until_ps <= now_ps;
        }
        if (!best_hop || hop->priority > best_hop->priority ||
            (hop->priority == best_hop->priority && cost < best_cost)) {
            best_hop = hop;
            best_cost = cost;
        }
        if (selector->is_uniform && is_idle) {
            break; /* no later candidate can cost less */
        }
        index = index + 1 < candidate_count ? index + 1 : 0;
    }
    add_link_load(model, best_hop->link, wire_bytes);
    return best_hop;
}

/* Only for speed: appends up to `repeat_count` hops from `node` that each add `stride` to the node
 * id, and returns the node reached. It stops at parallel links, which need a selection. Since the
 * nodes are known in advance, the CPU overlaps the lookups' cache misses. */
static inline uint32_t append_repeated_hops(ds_network_model *model, uint32_t node, uint32_t stride,
                                            uint32_t repeat_count)
{
    for (; repeat_count > 0; repeat_count--, node += stride) {
        uint32_t lane_count;
        const uint32_t *lanes = ds_links_between(&model->fabric, node, node + stride, &lane_count);

        if (lane_count != 1) {
            break;
        }
        *DS_PUSH(model->ctx, &model->internal.path_selector->path) = lanes[0];
    }
    return node;
}

/* Fills selector->path, and clears *is_cacheable if any node had several candidates. */
static bool build_path(ds_network_model *model, uint32_t src, ds_route *route, uint64_t wire_bytes,
                       bool *is_cacheable)
{
    const ds_fabric *fabric = &model->fabric;
    const ds_routing *routing = &model->routing;
    struct ds_path_selector *selector = model->internal.path_selector;
    uint64_t max_hop_count = (uint64_t)fabric->node_count * model->routing_traits.stages;
    uint32_t dst_digits = route->dst / (uint32_t)ds_max(1, fabric->leaf_stride);
    uint32_t merge_link = DS_NONE;    /* of the last selection */
    uint32_t pending_merge_count = 0; /* merge links that are selected and not yet in the path */
    uint32_t node = src;
    uint32_t count;

    selector->path.count = 0;
    while ((count = routing->calls->next(routing->state, node, route, selector->candidates)) > 0) {
        const ds_hop *hop = selector->candidates;

        assert(count <= model->routing_traits.max_hops);
        if (count > 1) {
            uint32_t selection_key = dst_digits;
            bool has_merge_links = false;

            if (node < fabric->ranks) {
                selection_key = sum_coordinates(fabric, node);
            } else {
                dst_digits /= count;
                has_merge_links = find_merge_links(model, *route, count) ||
                                  find_mirror_links(model, src, *route, merge_link, count);
            }
            hop = select_hop(model, count, selection_key, has_merge_links, wire_bytes);
            merge_link =
                has_merge_links ? selector->merge_links[hop - selector->candidates] : DS_NONE;
            pending_merge_count = has_merge_links ? pending_merge_count + 1 : 0;
            *is_cacheable = false;
        } else if (pending_merge_count > 0) {
            add_link_load(model, hop->link, wire_bytes);
            pending_merge_count--;
        }
        if (selector->path.count > max_hop_count) {
            return ds_fail(routing->ctx, "the route from rank %u to rank %u has a routing loop",
                           src, route->dst);
        }
        uint32_t next_node = selector->link_dsts[hop->link];

        *DS_PUSH(model->ctx, &selector->path) = hop->link;
        route->stage = hop->stage;
        node = append_repeated_hops(model, next_node, next_node - node, hop->repeats);
    }
    if (node != route->dst) {
        return report_missing_route(model, src, route->dst, node);
    }
    return true;
}

/* Not inlined, so that a cache hit needs no saved registers. */
[[gnu::noinline]] static const uint32_t *select_uncached_path(ds_network_model *model, uint32_t src,
                                                              uint32_t dst, uint64_t wire_bytes,
                                                              uint32_t *hop_count,
                                                              struct cached_path *entry)
{
    struct ds_path_selector *selector = model->internal.path_selector;
    ds_route route = {.dst = dst, .via = DS_NONE};
    bool is_cacheable = !model->routing_traits.indirect;

    if (model->routing_traits.indirect) {
        uint32_t index = ds_random_below(&selector->random, (uint32_t)selector->live_ranks.count);

        route.via = selector->live_ranks.items[index];
    }
    if (!build_path(model, src, &route, wire_bytes, &is_cacheable)) {
        return nullptr;
    }
    *hop_count = (uint32_t)selector->path.count;
    if (is_cacheable && *hop_count <= MAX_CACHED_HOPS) {
        assert(selector->path.capacity >= MAX_CACHED_HOPS);
        *entry = (struct cached_path){.src = src, .dst = dst, .hop_count = *hop_count};
        memcpy(entry->links, selector->path.items, sizeof entry->links);
    }
    return selector->path.items;
}

const uint32_t *ds_network_select_path(ds_network_model *model, uint32_t src, uint32_t dst,
                                       uint64_t wire_bytes, uint32_t *hop_count)
{
    const struct ds_path_selector *selector = model->internal.path_selector;
    /* Consecutive sources with the same dst - src use consecutive entries. */
    uint32_t hash = src + ((dst - src) * UINT32_C(0x9e3779b1) >> 15);
    struct cached_path *entry = &selector->cache[hash & selector->cache_mask];

    if (entry->src == src && entry->dst == dst) {
        *hop_count = entry->hop_count;
        return entry->links;
    }
    return select_uncached_path(model, src, dst, wire_bytes, hop_count, entry);
}

ds_time ds_path_delay(const ds_network_model *model, const uint32_t *path, uint32_t hop_count)
{
    if (hop_count == 0) {
        return 0;
    }

    const ds_fabric *fabric = &model->fabric;
    ds_time src_delay = model->router_delay.injection + model->router_delay.crossing;
    ds_time dst_delay = model->router_delay.crossing + model->router_delay.ejection;
    ds_time delay = 0;
    double total_flit_ps = 0;
    double max_flit_ps = 0;

    /* The two ranks' own routers, if any. Only for speed, a delay of 0 skips the node's lookup. */
    if (src_delay > 0 && fabric->nodes[fabric->links.items[path[0]].src].relays) {
        delay += src_delay;
    }
    if (dst_delay > 0 && fabric->nodes[fabric->links.items[path[hop_count - 1]].dst].relays) {
        delay += dst_delay;
    }
    /* The delay saturates just above DS_TIME_MAX, so that it cannot overflow. */
    for (uint32_t i = 0; i < hop_count; i++) {
        const struct link_delay *link = &model->internal.path_selector->delays[path[i]];

        delay = ds_min(delay, DS_TIME_MAX + 1) + link->latency +
                (i > 0 ? model->router_delay.crossing : 0);
        total_flit_ps += link->flit_ps;
        max_flit_ps = MAX(link->flit_ps, max_flit_ps);
    }
    return ds_min(delay + ds_time_ceil(total_flit_ps - max_flit_ps), DS_TIME_MAX + 1);
}

bool ds_is_routed_path(const ds_network_model *model, const uint32_t *path, uint32_t hop_count,
                       ds_hop *hops)
{
    const ds_link *links = model->fabric.links.items;
    const ds_routing *routing = &model->routing;
    ds_route route = {.dst = links[path[hop_count - 1]].dst, .via = DS_NONE};

    if (model->routing_traits.indirect) {
        return false;
    }
    for (uint32_t i = 0; i < hop_count; i++) {
        uint32_t count = routing->calls->next(routing->state, links[path[i]].src, &route, hops);
        uint32_t escape_priority = find_lowest_priority(hops, count);
        uint32_t index = 0;

        while (index < count &&
               (hops[index].link != path[i] || hops[index].priority != escape_priority)) {
            index++;
        }
        if (index == count) {
            return false;
        }
        route.stage = hops[index].stage;
    }
    return true;
}
