/* Counts the ports of each node, and connects each output to its input. */
#include "wiring.h"

#include <assert.h>
#include <glib.h>

enum { MAX_FABRIC_VCS = 1 << 28, MAX_ROUTER_VCS = 1 << 20 };

static uint32_t get_degree(const ds_adjacency *links, uint32_t node)
{
    return links->first[node + 1] - links->first[node];
}

/* Counts the sources of a node if `links` is fabric->out, and its sinks if it is fabric->in. */
static uint32_t count_endpoints(const struct wiring *wiring, const ds_fabric *fabric,
                                const ds_adjacency *links, uint32_t node)
{
    if (node >= fabric->ranks) {
        return 0;
    }
    if (!fabric->nodes[node].relays) {
        return get_degree(links, node);
    }
    return wiring->local_ports == PORTS_ONE ? 1 : (uint32_t)ds_max(1, get_degree(links, node));
}

static bool count_ports(ds_context *ctx, struct wiring *wiring, const ds_fabric *fabric)
{
    ds_ports *shared = &wiring->shared;

    shared->first_input = DS_NEW(ctx, uint32_t, fabric->node_count + 1);
    shared->first_output = DS_NEW(ctx, uint32_t, fabric->node_count + 1);
    wiring->first_source = DS_NEW(ctx, uint32_t, fabric->node_count + 1);
    for (uint32_t node = 0; node < fabric->node_count; node++) {
        uint32_t source_count = count_endpoints(wiring, fabric, &fabric->out, node);
        uint32_t sink_count = count_endpoints(wiring, fabric, &fabric->in, node);
        bool has_router = fabric->nodes[node].relays;
        uint32_t input_count = has_router ? get_degree(&fabric->in, node) + source_count : 0;
        uint32_t output_count = has_router ? get_degree(&fabric->out, node) + sink_count : 0;

        if (ds_max(input_count, output_count) << shared->vc_bits >= MAX_ROUTER_VCS) {
            return ds_refuse(ctx, nullptr,
                             "the router of %s is past the limit of %d virtual channels",
                             ds_show_node(fabric, node).text, MAX_ROUTER_VCS);
        }
        shared->input_count += input_count;
        shared->output_count += output_count;
        shared->first_input[node + 1] = shared->input_count;
        shared->first_output[node + 1] = shared->output_count;
        wiring->first_source[node + 1] = wiring->first_source[node] + source_count;
    }
    wiring->channel_count = shared->output_count + wiring->first_source[fabric->node_count];
    if ((uint64_t)wiring->channel_count << shared->vc_bits >= MAX_FABRIC_VCS) {
        return ds_refuse(ctx, nullptr, "the fabric is past the limit of %d virtual channels",
                         MAX_FABRIC_VCS);
    }
    return true;
}

static void connect_ports(ds_ports *shared, uint32_t output, uint32_t input, const ds_link *link,
                          uint32_t link_id)
{
    shared->outputs[output] = (ds_output_port){
        .downstream_vc = input << shared->vc_bits, .node = link->src, .link = link_id};
    shared->inputs[input] = (ds_input_port){
        .upstream_vc = output << shared->vc_bits, .node = link->dst, .ejection_port = DS_NONE};
}

/* Connects a rank to its own router. A packet from input i is ejected to sink i mod sink_count. */
static void connect_local_ports(struct wiring *wiring, const ds_fabric *fabric, uint32_t rank,
                                uint32_t first_sink)
{
    ds_ports *shared = &wiring->shared;
    const ds_link local_link = {.src = rank, .dst = rank};
    uint32_t sink_count = count_endpoints(wiring, fabric, &fabric->in, rank);
    uint32_t first_ejection_port = shared->first_output[rank + 1] - sink_count;
    uint32_t first_input = shared->first_input[rank];
    uint32_t input = first_input + get_degree(&fabric->in, rank);

    for (uint32_t i = wiring->first_source[rank]; i < wiring->first_source[rank + 1]; i++) {
        connect_ports(shared, shared->output_count + i, input++, &local_link, DS_NONE);
    }
    for (uint32_t i = 0; i < sink_count; i++) {
        connect_ports(shared, first_ejection_port + i, first_sink + i, &local_link, DS_NONE);
    }
    for (uint32_t i = first_input; i < input; i++) {
        shared->inputs[i].ejection_port = first_ejection_port + (i - first_input) % sink_count;
    }
}

static void connect_all_ports(struct wiring *wiring, ds_network_model *model)
{
    const ds_fabric *fabric = &model->fabric;
    ds_ports *shared = &wiring->shared;
    uint32_t sink = shared->input_count;

    shared->inputs = DS_NEW(model->ctx, ds_input_port, wiring->channel_count);
    shared->outputs = DS_NEW(model->ctx, ds_output_port, wiring->channel_count);
    wiring->link_outputs = DS_NEW(model->ctx, uint32_t, fabric->links.count);
    for (uint32_t node = 0; node < fabric->node_count; node++) {
        uint32_t output = fabric->nodes[node].relays
                              ? shared->first_output[node]
                              : shared->output_count + wiring->first_source[node];

        for (uint32_t i = fabric->out.first[node]; i < fabric->out.first[node + 1]; i++) {
            wiring->link_outputs[fabric->out.ids[i]] = output++;
        }
    }
    model->loops_back = true;
    for (uint32_t node = 0; node < fabric->node_count; node++) {
        bool has_router = fabric->nodes[node].relays;
        uint32_t input = has_router ? shared->first_input[node] : sink;

        for (uint32_t i = fabric->in.first[node]; i < fabric->in.first[node + 1]; i++) {
            uint32_t link_id = fabric->in.ids[i];
            const ds_link *link = &fabric->links.items[link_id];

            connect_ports(shared, wiring->link_outputs[link_id], input++, link, link_id);
            if (!has_router && !fabric->nodes[link->src].relays) {
                model->loops_back = false;
            }
        }
        if (has_router && node < fabric->ranks) {
            connect_local_ports(wiring, fabric, node, sink);
        }
        sink += count_endpoints(wiring, fabric, &fabric->in, node);
    }
    assert(sink == wiring->channel_count);
}

bool build_wiring(struct wiring *wiring, ds_network_model *model, enum local_ports local_ports,
                  uint32_t vc_count)
{
    wiring->local_ports = local_ports;
    wiring->shared = (ds_ports){
        .vc_count = vc_count,
        .vc_bits = vc_count > 1 ? g_bit_storage(vc_count - 1) : 0,
        .all_vcs_mask = UINT64_MAX >> (DS_MAX_VCS - vc_count),
        .node_count = model->fabric.node_count,
    };
    if (!count_ports(model->ctx, wiring, &model->fabric)) {
        return false;
    }
    connect_all_ports(wiring, model);
    return true;
}
