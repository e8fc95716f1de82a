/* Builds the capacity graph of a group from the fabric. */
#include "bound_search.h"

/* The graph nodes at which a fabric node's outgoing links start and its incoming links end. */
struct attachment {
    enum { UNVISITED, EXCLUDED, ATTACHED } state;
    uint32_t sender, receiver;
};

void index_capacity_graph(ds_capacity *graph)
{
    graph->out = DS_GROUP_BY(graph->ctx, &graph->arcs, ds_arc, from, graph->nodes);
    graph->in = DS_GROUP_BY(graph->ctx, &graph->arcs, ds_arc, to, graph->nodes);
}

static ds_rate sum_link_bandwidths(const ds_fabric *fabric, ds_adjacency links, uint32_t node)
{
    ds_rate total = 0;

    for (uint32_t i = links.first[node]; i < links.first[node + 1]; i++) {
        total += fabric->links.items[links.ids[i]].bandwidth;
    }
    return total;
}

static uint32_t add_node(ds_capacity *graph, uint32_t fabric_node)
{
    graph->places[graph->nodes] = fabric_node;
    return graph->nodes++;
}

/* The injection limit applies to a rank's own traffic and not to what it forwards, so a rank that
 * it constrains is split into a member node and a router node. */
static struct attachment attach_member(ds_capacity *graph, const ds_network_model *network,
                                       uint32_t member)
{
    const ds_fabric *fabric = &network->fabric;
    uint32_t rank = graph->places[member];

    if (network->injection == 0 ||
        network->injection >= sum_link_bandwidths(fabric, fabric->out, rank)) {
        return (struct attachment){ATTACHED, member, member};
    }
    uint32_t router = add_node(graph, rank);

    *DS_PUSH(graph->ctx, &graph->arcs) = (ds_arc){member, router, DS_NONE, network->injection, 0};
    if (!fabric->nodes[rank].relays) {
        return (struct attachment){ATTACHED, .sender = router, .receiver = member};
    }
    ds_rate ejection = sum_link_bandwidths(fabric, fabric->in, rank);

    *DS_PUSH(graph->ctx, &graph->arcs) = (ds_arc){router, member, DS_NONE, ejection, 0};
    return (struct attachment){ATTACHED, router, router};
}

ds_capacity ds_capacity_of(ds_context *ctx, const ds_collective *collective,
                           ds_counts excluded_ranks)
{
    const ds_network_model *network = collective->network;
    const ds_fabric *fabric = &network->fabric;
    ds_capacity graph = {.ctx = ctx, .members = collective->members};
    struct attachment *attachments = DS_NEW(ctx, struct attachment, fabric->node_count);

    graph.places = DS_NEW(ctx, uint32_t, (size_t)fabric->node_count + graph.members);
    for (size_t i = 0; i < excluded_ranks.count; i++) {
        attachments[excluded_ranks.items[i]].state = EXCLUDED;
    }
    for (uint32_t member = 0; member < graph.members; member++) {
        add_node(&graph, collective->ranks[member]);
    }
    for (uint32_t member = 0; member < graph.members; member++) {
        attachments[collective->ranks[member]] = attach_member(&graph, network, member);
    }
    for (uint32_t i = 0; i < fabric->node_count; i++) {
        if (attachments[i].state == UNVISITED && fabric->nodes[i].relays &&
            !fabric->nodes[i].dead) {
            uint32_t node = add_node(&graph, i);

            attachments[i] = (struct attachment){ATTACHED, node, node};
        }
    }
    for (uint32_t link_id = 0; link_id < fabric->links.count; link_id++) {
        const ds_link *link = &fabric->links.items[link_id];
        struct attachment src = attachments[link->src];
        struct attachment dst = attachments[link->dst];

        if (!link->dead && src.state == ATTACHED && dst.state == ATTACHED &&
            link->src != link->dst) {
            ds_time crossing = fabric->nodes[link->dst].relays ? network->router_delay.crossing : 0;

            *DS_PUSH(ctx, &graph.arcs) = (ds_arc){src.sender, dst.receiver, link_id,
                                                  link->bandwidth, link->latency + crossing};
        }
    }
    ds_free(ctx, attachments);
    index_capacity_graph(&graph);
    return graph;
}

void ds_capacity_reverse(ds_capacity *graph)
{
    ds_adjacency out = graph->out;

    graph->out = graph->in;
    graph->in = out;
    for (size_t i = 0; i < graph->arcs.count; i++) {
        ds_arc *arc = &graph->arcs.items[i];
        uint32_t from = arc->from;

        arc->from = arc->to;
        arc->to = from;
    }
}

void ds_capacity_free(ds_capacity *graph)
{
    FREE_ALL(graph->ctx, graph->arcs.items, graph->out.first, graph->out.ids, graph->in.first,
             graph->in.ids, graph->places);
}
