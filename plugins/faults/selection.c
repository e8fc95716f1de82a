/* Parses link names, and samples links and ranks without replacement. */
#include "faults.h"

#include <glib.h>

enum { SRC_GROUP = 1, ARROW_GROUP, DST_GROUP, LANE_GROUP }; /* of the link name pattern */
constexpr int64_t ALL_LANES = -1;

/* Returns the number in a capture group, or ALL_LANES if that optional group did not match. A
 * number that is too large becomes DS_NONE, which is no valid node or lane. */
static int64_t parse_capture(const GMatchInfo *match, int group)
{
    g_autofree char *digits = g_match_info_fetch(match, group);

    return digits && *digits ? (int64_t)ds_min(g_ascii_strtoull(digits, nullptr, 10), DS_NONE)
                             : ALL_LANES;
}

static void append_links(ds_context *ctx, const ds_fabric *fabric, uint32_t src, uint32_t dst,
                         int64_t lane, ds_counts *link_ids)
{
    uint32_t lane_count;
    const uint32_t *lanes = ds_links_between(fabric, src, dst, &lane_count);

    for (uint32_t i = 0; i < lane_count; i++) {
        if (lane == ALL_LANES || lane == i) {
            *DS_PUSH(ctx, link_ids) = lanes[i];
        }
    }
}

static bool select_named_link(ds_context *ctx, const ds_fabric *fabric, const char *key,
                              const GRegex *pattern, const char *name, ds_counts *link_ids)
{
    g_autoptr(GMatchInfo) match = nullptr;
    size_t previous_count = link_ids->count;

    if (!g_regex_match(pattern, name, 0, &match)) {
        return ds_refuse(
            ctx, key, "expected a link as 5-6 (both directions), 5->6 or 5-6/LANE, not '%s'", name);
    }

    uint32_t src = (uint32_t)parse_capture(match, SRC_GROUP);
    uint32_t dst = (uint32_t)parse_capture(match, DST_GROUP);
    g_autofree char *arrow = g_match_info_fetch(match, ARROW_GROUP);
    int64_t lane = parse_capture(match, LANE_GROUP);

    if (ds_max(src, dst) >= fabric->node_count) {
        return ds_refuse(ctx, key, "'%s': this %s has only the nodes 0 to %u", name, fabric->family,
                         fabric->node_count - 1);
    }
    append_links(ctx, fabric, src, dst, lane, link_ids);
    if (!g_str_equal(arrow, "->")) {
        append_links(ctx, fabric, dst, src, lane, link_ids);
    }
    if (link_ids->count == previous_count) {
        return ds_refuse(ctx, key, "this %s has no link '%s'", fabric->family, name);
    }
    return true;
}

/* Each kind of fault has its own stream, which the text of its `key` seeds. */
static ds_random create_random_stream(const struct fault_selector *selector, const char *key)
{
    uint64_t stream = g_str_hash(key);

    return ds_is_set(selector->ctx, "seed")
               ? (ds_random){ds_hash(selector->seed) ^ ds_hash(~stream)}
               : ds_random_stream(selector->ctx, stream);
}

/* Performs step `draw_index` of a Fisher-Yates shuffle, and returns the selected candidate. */
static uint32_t draw_candidate(ds_counts *candidates, uint32_t draw_index, ds_random *random)
{
    uint32_t index = draw_index + ds_random_below(random, (uint32_t)candidates->count - draw_index);
    uint32_t drawn = candidates->items[index];

    candidates->items[index] = candidates->items[draw_index];
    return drawn;
}

bool select_links(const struct fault_selector *selector, const char *key, ds_texts names,
                  uint32_t random_count, ds_counts *link_ids)
{
    ds_context *ctx = selector->ctx;
    const ds_fabric *fabric = selector->fabric;
    g_autoptr(GRegex) pattern =
        g_regex_new("^([0-9]+) *(->|-|<->) *([0-9]+)(?:/([0-9]+))?$", 0, 0, nullptr);
    ds_random random = create_random_stream(selector, key);
    ds_counts edges = {};

    *link_ids = (ds_counts){};
    for (size_t i = 0; i < names.count; i++) {
        g_auto(GStrv) parts = g_strsplit(names.items[i], ",", -1);

        for (char **part = parts; *part; part++) {
            g_strstrip(*part);
            if (**part && !select_named_link(ctx, fabric, key, pattern, *part, link_ids)) {
                return false;
            }
        }
    }
    /* One link represents each edge: the one from the lower node, or the only one. */
    for (uint32_t id = 0; random_count > 0 && id < fabric->links.count; id++) {
        const ds_link *link = &fabric->links.items[id];

        if (!link->dead && ds_joins_routers(fabric, link) &&
            (link->src < link->dst ||
             ds_link_find(fabric, link->dst, link->src, link->lane) == DS_NONE)) {
            *DS_PUSH(ctx, &edges) = id;
        }
    }
    if (random_count > edges.count) {
        return ds_refuse(ctx, ds_printf(ctx, "random_%s", key),
                         "cannot draw %u of the %zu edges between routers of this %s", random_count,
                         edges.count, fabric->family);
    }
    for (uint32_t i = 0; i < random_count; i++) {
        const ds_link *link = &fabric->links.items[draw_candidate(&edges, i, &random)];

        append_links(ctx, fabric, link->src, link->dst, link->lane, link_ids);
        append_links(ctx, fabric, link->dst, link->src, link->lane, link_ids);
    }
    return true;
}

bool select_nodes(const struct fault_selector *selector, const char *key, uint32_t node_limit,
                  uint32_t random_count, ds_counts *nodes)
{
    ds_context *ctx = selector->ctx;
    const ds_fabric *fabric = selector->fabric;
    ds_random random = create_random_stream(selector, key);
    bool *is_listed = DS_NEW(ctx, bool, node_limit);
    ds_counts candidates = {};
    ds_counts selected = {};

    for (size_t i = 0; i < nodes->count; i++) {
        if (nodes->items[i] >= node_limit) {
            return ds_refuse(ctx, key, "expected numbers from 0 to %u on this %s, not %u",
                             node_limit - 1, fabric->family, nodes->items[i]);
        }
        is_listed[nodes->items[i]] = true;
    }
    for (uint32_t node = 0; node < node_limit; node++) {
        if (is_listed[node]) {
            *DS_PUSH(ctx, &selected) = node;
        } else if (random_count > 0 && node < fabric->ranks && !fabric->nodes[node].dead) {
            *DS_PUSH(ctx, &candidates) = node;
        }
    }
    if (random_count > candidates.count) {
        return ds_refuse(ctx, ds_printf(ctx, "random_%s", key), "cannot draw %u of %zu ranks",
                         random_count, candidates.count);
    }
    for (uint32_t i = 0; i < random_count; i++) {
        *DS_PUSH(ctx, &selected) = draw_candidate(&candidates, i, &random);
    }
    *nodes = selected;
    return true;
}
