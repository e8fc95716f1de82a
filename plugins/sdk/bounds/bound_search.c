/* Evaluates proposed cuts and partitions, and formats the best one as the bound's cause. */
#include "bound_search.h"

#include <glib.h>

constexpr uint32_t MAX_LISTED_RANGES = 4;

/* Which arcs of a part are in the cut. */
enum cut_direction { INCOMING, OUTGOING };

void reverse_search_graph(struct bound_search *search)
{
    ds_capacity_reverse(search->graph);
    search->is_reversed = !search->is_reversed;
}

/* Returns "rank 3", "ranks 0-3, 8-11" or "32 ranks (0-3, 8-11, ...)". g_free() the result. */
static char *format_ranks(const ds_capacity *graph, const bool *is_inside)
{
    const uint32_t *ranks = graph->places;
    g_autoptr(GString) ranges = g_string_new("");
    uint32_t rank_count = 0;
    uint32_t range_count = 0;

    for (uint32_t last = 0; last < graph->members; last++) {
        uint32_t first = last;

        if (!is_inside[first]) {
            continue;
        }
        while (last + 1 < graph->members && is_inside[last + 1] &&
               ranks[last + 1] == ranks[last] + 1) {
            last++;
        }
        rank_count += last + 1 - first;
        if (++range_count <= MAX_LISTED_RANGES) {
            g_string_append_printf(ranges, range_count > 1 ? ", %u" : "%u", ranks[first]);
            if (last > first) {
                g_string_append_printf(ranges, "-%u", ranks[last]);
            }
        }
    }
    if (range_count > MAX_LISTED_RANGES) {
        return g_strdup_printf("%u ranks (%s, ...)", rank_count, ranges->str);
    }
    return g_strdup_printf("rank%s %s", rank_count > 1 ? "s" : "", ranges->str);
}

/* Returns "the 4 links" or "the injection cap and the one link". g_free() the result. */
static char *format_cut_arcs(const struct bound_search *search)
{
    size_t link_count = 0;

    for (size_t i = 0; i < search->cut_arcs.count; i++) {
        if (search->graph->arcs.items[search->cut_arcs.items[i]].link != DS_NONE) {
            link_count++;
        }
    }
    if (link_count == 0) {
        return g_strdup("the injection cap on traffic");
    }
    const char *injection = link_count < search->cut_arcs.count ? "the injection cap and " : "";

    return link_count == 1 ? g_strdup_printf("%sthe one link", injection)
                           : g_strdup_printf("%sthe %zu links", injection, link_count);
}

/* Nodes with parts[node] == DS_NONE are in no part. */
static bool is_cut_arc(const ds_arc *arc, const uint32_t *parts, enum cut_direction direction)
{
    return parts[arc->from] != parts[arc->to] &&
           parts[direction == OUTGOING ? arc->from : arc->to] != DS_NONE;
}

static bool update_best_cut(struct bound_search *search, const uint32_t *parts,
                            enum cut_direction direction, double bytes)
{
    const ds_capacity *graph = search->graph;
    double capacity = 0;

    for (uint32_t arc = 0; arc < graph->arcs.count; arc++) {
        if (is_cut_arc(&graph->arcs.items[arc], parts, direction)) {
            capacity += graph->arcs.items[arc].capacity;
        }
    }
    if (!is_tighter_bound(search, bytes, capacity)) {
        return false;
    }
    search->bytes = bytes;
    search->capacity = capacity;
    search->cut_arcs.count = 0;
    for (uint32_t arc = 0; arc < graph->arcs.count; arc++) {
        if (is_cut_arc(&graph->arcs.items[arc], parts, direction)) {
            *DS_PUSH(search->ctx, &search->cut_arcs) = arc;
        }
    }
    return true;
}

bool propose_cut(struct bound_search *search, const bool *is_inside, double bytes)
{
    uint32_t *parts = DS_NEW(search->ctx, uint32_t, search->graph->nodes);

    for (uint32_t node = 0; node < search->graph->nodes; node++) {
        parts[node] = is_inside[node] ? 0 : DS_NONE;
    }
    bool is_tighter = update_best_cut(search, parts, INCOMING, bytes);

    if (is_tighter) {
        g_autofree char *arcs = format_cut_arcs(search);
        g_autofree char *ranks = format_ranks(search->graph, is_inside);

        g_snprintf(search->cause, sizeof search->cause, "%s %s %s", arcs,
                   search->is_reversed ? "out of" : "into", ranks);
    }
    ds_free(search->ctx, parts);
    return is_tighter;
}

void propose_member_cuts(struct bound_search *search, const double *bytes)
{
    const ds_capacity *graph = search->graph;
    bool *is_inside = DS_NEW(search->ctx, bool, graph->nodes);
    uint32_t slowest = 0;
    double max_seconds = 0;

    for (uint32_t member = 0; member < graph->members; member++) {
        double capacity = 0;

        for (uint32_t i = graph->in.first[member]; i < graph->in.first[member + 1]; i++) {
            capacity += graph->arcs.items[graph->in.ids[i]].capacity;
        }
        if (bytes[member] > max_seconds * capacity * (1 + TOLERANCE)) {
            slowest = member;
            max_seconds = bytes[member] / capacity;
        }
    }
    for (uint32_t node = 0; node < graph->nodes; node++) {
        /* With the member's router inside, the cut is its links; without, its injection limit. */
        is_inside[node] =
            search->is_reversed ? node == slowest : graph->places[node] == graph->places[slowest];
    }
    propose_cut(search, is_inside, bytes[slowest]);
    ds_free(search->ctx, is_inside);
}

/* A broadcast to p parts, or a reduction from them, sends each element between parts p - 1 times.
 * An all-reduce sends it 2 (p - 1) times, by the gossip theorem for one-way calls. */
bool propose_partition(struct bound_search *search, const uint32_t *parts)
{
    const ds_capacity *graph = search->graph;
    bool *has_member = DS_NEW(search->ctx, bool, graph->nodes);
    uint32_t *member_parts = DS_NEW(search->ctx, uint32_t, graph->nodes);
    uint32_t part_count = 0;

    for (uint32_t member = 0; member < graph->members; member++) {
        if (!has_member[parts[member]]) {
            has_member[parts[member]] = true;
            part_count++;
        }
    }
    for (uint32_t node = 0; node < graph->nodes; node++) {
        member_parts[node] = has_member[parts[node]] ? parts[node] : DS_NONE;
    }
    double bytes = (search->collective->op == DS_ALLREDUCE ? 2.0 : 1.0) * (part_count - 1) *
                   (double)ds_collective_bytes(search->collective);
    bool is_tighter = update_best_cut(search, member_parts, OUTGOING, bytes);

    is_tighter |= update_best_cut(search, member_parts, INCOMING, bytes);
    if (is_tighter) {
        g_autofree char *arcs = format_cut_arcs(search);

        g_snprintf(search->cause, sizeof search->cause,
                   part_count == graph->members ? "%s between the %u ranks"
                                                : "%s between %u groups of ranks",
                   arcs, part_count);
    }
    FREE_ALL(search->ctx, has_member, member_parts);
    return is_tighter;
}

void propose_singleton_partition(struct bound_search *search)
{
    uint32_t *parts = NEW_IDENTITY(search->ctx, search->graph->nodes);

    propose_partition(search, parts);
    ds_free(search->ctx, parts);
}
