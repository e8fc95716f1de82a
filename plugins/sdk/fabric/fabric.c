/* Fabric construction, breadth-first search, and the formatting of node and link ids. */
#include <desim/fabric.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool ds_fabric_nodes(ds_fabric *fabric, uint64_t rank_count, uint64_t switch_count)
{
    if (rank_count == 0 || rank_count > DS_MAX_RANKS) {
        return ds_refuse(fabric->ctx, nullptr, "a fabric has 1 to %u ranks, but this one has %s",
                         DS_MAX_RANKS, rank_count > 0 ? "more" : "none");
    }
    if (switch_count > DS_MAX_NODES - rank_count) {
        return ds_refuse(fabric->ctx, nullptr, "%" PRIu64 " switches exceed the limit of %u nodes",
                         switch_count, DS_MAX_NODES);
    }
    fabric->ranks = (uint32_t)rank_count;
    fabric->node_count = (uint32_t)(rank_count + switch_count);
    fabric->nodes = DS_NEW(fabric->ctx, ds_node, fabric->node_count);
    for (uint32_t node = 0; node < fabric->node_count; node++) {
        fabric->nodes[node] = (ds_node){.relays = true, .slowdown = 1};
    }
    fabric->dimensions = 1;
    fabric->extent[0] = fabric->ranks;
    return true;
}

bool ds_fabric_reserve(ds_fabric *fabric, uint64_t link_count)
{
    if (link_count > DS_MAX_LINKS) {
        return ds_refuse(fabric->ctx, nullptr, "%" PRIu64 " links exceed the limit of %u",
                         link_count, DS_MAX_LINKS);
    }
    if (link_count > fabric->links.capacity) {
        fabric->links.items =
            ds_resize(fabric->ctx, fabric->links.items, link_count, sizeof(ds_link));
        fabric->links.capacity = link_count;
    }
    return true;
}

ds_link *ds_link_add(ds_fabric *fabric, uint32_t src, uint32_t dst)
{
    ds_link *link = DS_PUSH(fabric->ctx, &fabric->links);

    *link = (ds_link){.src = src,
                      .dst = dst,
                      .class = "default",
                      .width = 1,
                      .latency = DS_NEVER,
                      .fails_at = DS_NEVER};
    return link;
}

ds_link *ds_edge_add(ds_fabric *fabric, uint32_t a, uint32_t b)
{
    ds_link_add(fabric, a, b);
    return ds_link_add(fabric, b, a) - 1;
}

ds_counts ds_live_ranks(ds_context *ctx, const ds_fabric *fabric)
{
    ds_counts live_ranks = {DS_NEW(ctx, uint32_t, fabric->ranks), 0, fabric->ranks};

    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        if (!fabric->nodes[rank].dead) {
            live_ranks.items[live_ranks.count++] = rank;
        }
    }
    return live_ranks;
}

uint32_t ds_fabric_distances(const ds_fabric *fabric, uint32_t origin, bool is_backward,
                             uint32_t *distances)
{
    const uint32_t *first = is_backward ? fabric->in.first : fabric->by_dst.first;
    uint32_t *queue = ds_resize(fabric->ctx, nullptr, fabric->node_count, sizeof *queue);
    uint32_t tail = 1;
    uint32_t farthest_rank = origin;

    memset(distances, 0xff, fabric->node_count * sizeof *distances); /* DS_NONE */
    distances[origin] = 0;
    queue[0] = origin;
    for (uint32_t head = 0; head < tail; head++) {
        uint32_t node = queue[head];

        if (node < fabric->ranks) {
            farthest_rank = node;
        }
        if (head > 0 && !fabric->nodes[node].relays) {
            continue;
        }
        for (uint32_t i = first[node]; i < first[node + 1]; i++) {
            uint32_t neighbor =
                is_backward ? fabric->links.items[fabric->in.ids[i]].src : fabric->neighbours[i];

            if (distances[neighbor] == DS_NONE) {
                distances[neighbor] = distances[node] + 1;
                queue[tail++] = neighbor;
            }
        }
    }
    ds_free(fabric->ctx, queue);
    return farthest_rank;
}

ds_shown ds_show_node(const ds_fabric *fabric, uint32_t node)
{
    ds_shown formatted;

    snprintf(formatted.text, sizeof formatted.text, "%s %u",
             node < fabric->ranks ? "rank" : "switch", node);
    return formatted;
}

ds_shown ds_show_link(const ds_fabric *fabric, uint32_t link_id)
{
    const ds_link *link = &fabric->links.items[link_id];
    ds_shown formatted;
    int length = snprintf(formatted.text, sizeof formatted.text, "%u->%u", link->src, link->dst);

    if (link->lane > 0) {
        snprintf(formatted.text + length, sizeof formatted.text - (size_t)length, " lane %u",
                 link->lane);
    }
    return formatted;
}
