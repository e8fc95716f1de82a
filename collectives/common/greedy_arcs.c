/* The directed graph of members over which the greedy synthesizers grow their trees. */
#include "greedy.h"

#include <desim/indices.h>

/* Labels each node that forwards for the group with one node of its connected component, by
 * union-find. Members and terminals get DS_NONE. */
static uint32_t *find_switch_components(const struct forest *forest)
{
    const ds_fabric *fabric = forest->fabric;
    uint32_t *labels = DS_NEW(forest->ctx, uint32_t, fabric->node_count);

    for (uint32_t node = 0; node < fabric->node_count; node++) {
        labels[node] = fabric->nodes[node].relays ? node : DS_NONE;
    }
    for (uint32_t member = 0; member < forest->member_count; member++) {
        labels[forest->collective->ranks[member]] = DS_NONE;
    }
    for (uint32_t i = 0; i < fabric->out.first[fabric->node_count]; i++) {
        const ds_link *link = &fabric->links.items[fabric->out.ids[i]];

        if (labels[link->src] != DS_NONE && labels[link->dst] != DS_NONE) {
            ds_unite(labels, link->src, link->dst);
        }
    }
    for (uint32_t node = 0; node < fabric->node_count; node++) {
        labels[node] = labels[node] == DS_NONE ? DS_NONE : ds_leader(labels, node);
    }
    return labels;
}

/* Inserts `member` once into the ring of each switch component that one of its `links` touches.
 * `closing_arcs` holds, by component, the arc from the ring's last member to its first. */
static void join_switch_rings(struct forest *forest, struct arc **closing_arcs, uint32_t member,
                              const ds_adjacency *links)
{
    uint32_t rank = forest->collective->ranks[member];

    for (uint32_t i = links->first[rank]; i < links->first[rank + 1]; i++) {
        const ds_link *link = &forest->fabric->links.items[links->ids[i]];
        uint32_t component = forest->switch_components[link->src == rank ? link->dst : link->src];

        if (component == DS_NONE) {
            continue;
        }
        struct arc *previous = closing_arcs[component];

        if (previous && previous->from == member) {
            continue;
        }
        struct arc *arc = &forest->arcs.items[forest->arcs.count++];

        *arc = (struct arc){.from = member, .to = member, .link = links->ids[i], .is_routed = true};
        if (previous) {
            arc->to = previous->to;
            previous->to = member;
        }
        closing_arcs[component] = arc;
    }
}

void list_arcs(struct forest *forest, bool is_inward)
{
    const ds_fabric *fabric = forest->fabric;
    const ds_adjacency *links = is_inward ? &fabric->in : &fabric->scan;
    const uint32_t *ranks = forest->collective->ranks;
    uint32_t *node_members = NEW_NONE_IDS(forest->ctx, fabric->node_count);
    struct arc **closing_arcs = DS_NEW(forest->ctx, struct arc *, fabric->node_count);

    for (uint32_t member = 0; member < forest->member_count; member++) {
        node_members[ranks[member]] = member;
    }
    forest->arcs.count = 0;
    for (uint32_t from = 0; from < forest->member_count; from++) {
        for (uint32_t i = links->first[ranks[from]]; i < links->first[ranks[from] + 1]; i++) {
            const ds_link *link = &fabric->links.items[links->ids[i]];
            uint32_t to = node_members[is_inward ? link->src : link->dst];

            if (to != DS_NONE) {
                forest->arcs.items[forest->arcs.count++] =
                    (struct arc){.from = from, .to = to, .link = links->ids[i]};
            }
        }
        if (forest->switch_components) {
            join_switch_rings(forest, closing_arcs, from, &fabric->out);
            join_switch_rings(forest, closing_arcs, from, &fabric->in);
        }
        forest->first_arcs[from + 1] = (uint32_t)forest->arcs.count;
    }
    assert(forest->arcs.count <= fabric->links.count); /* each link gives at most one arc */
    FREE_ALL(forest->ctx, closing_arcs, node_members);
}

uint32_t compute_hop_counts(const struct forest *forest, uint32_t root, uint32_t *hop_counts,
                            uint32_t *queue)
{
    uint32_t length = 1;

    fill_with_none(hop_counts, forest->member_count);
    hop_counts[root] = 0;
    queue[0] = root;
    for (uint32_t head = 0; head < length && length < forest->member_count; head++) {
        uint32_t from = queue[head];

        for (uint32_t arc = forest->first_arcs[from]; arc < forest->first_arcs[from + 1]; arc++) {
            uint32_t to = forest->arcs.items[arc].to;

            if (hop_counts[to] == DS_NONE) {
                hop_counts[to] = hop_counts[from] + 1;
                queue[length++] = to;
            }
        }
    }
    return hop_counts[queue[length - 1]];
}

/* Lists the arcs, and returns the first member that they do not reach from member 0; or DS_NONE. */
static uint32_t find_unreachable_member(struct forest *forest, bool is_inward)
{
    uint32_t *hop_counts = DS_NEW(forest->ctx, uint32_t, 2 * (size_t)forest->member_count);
    uint32_t member = 0;

    list_arcs(forest, is_inward);
    compute_hop_counts(forest, 0, hop_counts, hop_counts + forest->member_count);
    while (member < forest->member_count && hop_counts[member] != DS_NONE) {
        member++;
    }
    ds_free(forest->ctx, hop_counts);
    return member < forest->member_count ? member : DS_NONE;
}

bool connect_members(struct forest *forest, ds_error *error)
{
    const uint32_t *ranks = forest->collective->ranks;
    uint32_t src = find_unreachable_member(forest, true);
    uint32_t dst = find_unreachable_member(forest, false);

    if (src == DS_NONE && dst == DS_NONE) {
        return true;
    }
    if (!forest->switch_components) {
        forest->switch_components = find_switch_components(forest);
        return connect_members(forest, error);
    }
    return ds_error_set(error, DS_BAD_INPUT, "%s finds no links that lead from rank %u to rank %u",
                        ds_type_name(forest->ctx), ranks[src != DS_NONE ? src : 0],
                        ranks[src != DS_NONE ? 0 : dst]);
}

bool has_symmetric_links(const struct forest *forest)
{
    const ds_link *links = forest->fabric->links.items;

    for (size_t i = 0; i < forest->arcs.count; i++) {
        const ds_link *link = &links[forest->arcs.items[i].link];
        uint32_t opposite = ds_link_find(forest->fabric, link->dst, link->src, link->lane);

        if (opposite == DS_NONE || links[opposite].bandwidth != link->bandwidth) {
            return false;
        }
    }
    return true;
}
