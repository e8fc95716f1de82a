/* A rail-optimized GPU cluster. The GPUs of a server share a scale-up switch. GPU r of every server
 * in a pod connects to rail switch r of that pod through its own NIC, and every spine switch
 * connects to all rail switches. A spine link represents a bundle of links at the NIC's rate.
 *
 * With `route: direct`, the NIC is the link from the GPU to its rail switch. With `route: staged`,
 * traffic between servers crosses PCIe to the host, and again to the NIC on the destination's rail.
 * The host's memory bandwidth is not modeled. */
#include "topologies/common/grid_builder.h"

enum route { ROUTE_DIRECT, ROUTE_STAGED };

struct cluster {
    uint32_t nodes, gpus, rail_size, spines;
    double oversubscription;
    enum route route;
    ds_rate scale_up_bandwidth, nic_bandwidth, pcie_bandwidth;
    ds_time scale_up_latency, nic_latency, pcie_latency;
    /* Node ids. The ranks come first, and then these kinds in this order. */
    uint32_t first_scale_up, first_host, first_nic, first_rail, first_spine;
};

static uint32_t get_rail_switch(const struct cluster *cluster, uint32_t gpu)
{
    return cluster->first_rail + gpu / cluster->gpus / cluster->rail_size * cluster->gpus +
           gpu % cluster->gpus;
}

/* `node` is a GPU, a scale-up switch, a host or a NIC. */
static uint32_t get_next_hop_in_server(const struct cluster *cluster, uint32_t node, uint32_t dst)
{
    uint32_t dst_server = dst / cluster->gpus;

    if (node < cluster->first_scale_up) {
        if (node / cluster->gpus == dst_server) {
            return cluster->first_scale_up + dst_server;
        }
        return cluster->route == ROUTE_STAGED ? cluster->first_host + node / cluster->gpus
                                              : get_rail_switch(cluster, node);
    }
    if (node < cluster->first_host || node == cluster->first_host + dst_server) {
        return dst;
    }
    if (node < cluster->first_nic) {
        return cluster->first_nic + (node - cluster->first_host) * cluster->gpus +
               dst % cluster->gpus;
    }
    return (node - cluster->first_nic) / cluster->gpus == dst_server
               ? cluster->first_host + dst_server
               : get_rail_switch(cluster, node - cluster->first_nic);
}

static ds_guide_step get_next_hops(const void *state, uint32_t node, uint32_t dst)
{
    const struct cluster *cluster = state;

    if (node < cluster->first_rail) {
        return make_single_hop(get_next_hop_in_server(cluster, node, dst), 0);
    }
    if (node >= cluster->first_spine) {
        return make_single_hop(get_rail_switch(cluster, dst), 0);
    }
    if (node == get_rail_switch(cluster, dst)) {
        return make_single_hop(cluster->route == ROUTE_STAGED ? cluster->first_nic + dst : dst, 0);
    }
    return (ds_guide_step){.first = cluster->first_spine,
                           .last = cluster->first_spine + cluster->spines - 1};
}

static void add_cluster_links(const struct cluster *cluster, ds_fabric *fabric)
{
    struct link_attributes scale_up = {"scale_up", cluster->scale_up_bandwidth,
                                       cluster->scale_up_latency};
    struct link_attributes nic = {"nic", cluster->nic_bandwidth, cluster->nic_latency};
    struct link_attributes pcie = {"pcie", cluster->pcie_bandwidth, cluster->pcie_latency};
    double bundle_width = (double)ds_min(cluster->rail_size, cluster->nodes) / cluster->spines /
                          cluster->oversubscription;

    for (uint32_t gpu = 0; gpu < fabric->ranks; gpu++) {
        uint32_t server = gpu / cluster->gpus;

        add_terminal(fabric, gpu, cluster->first_scale_up + server, scale_up);
        if (cluster->route == ROUTE_STAGED) {
            add_edge(fabric, gpu, cluster->first_host + server, pcie);
            add_edge(fabric, cluster->first_host + server, cluster->first_nic + gpu, pcie);
        }
        add_edge(fabric, cluster->route == ROUTE_STAGED ? cluster->first_nic + gpu : gpu,
                 get_rail_switch(cluster, gpu), nic);
    }
    for (uint32_t rail = cluster->first_rail; rail < cluster->first_spine; rail++) {
        for (uint32_t spine = 0; spine < cluster->spines; spine++) {
            ds_link *pair = add_edge(fabric, rail, cluster->first_spine + spine, nic);

            pair[0].width = pair[1].width = bundle_width;
        }
    }
}

static bool cluster_build(ds_context *ctx, void *state, ds_fabric *fabric)
{
    struct cluster *cluster = state;
    bool is_staged = cluster->route == ROUTE_STAGED;
    uint32_t rank_count = (uint32_t)multiply_saturating(cluster->nodes, cluster->gpus);
    uint32_t rail_count = (uint32_t)multiply_saturating(
        ds_ceil_div(cluster->nodes, cluster->rail_size), cluster->gpus);

    ds_report_effect(ctx, "pcie_bandwidth pcie_latency", is_staged,
                     "only `route: staged` has PCIe links");
    cluster->first_scale_up = rank_count;
    cluster->first_host = cluster->first_scale_up + cluster->nodes;
    cluster->first_nic = cluster->first_host + (is_staged ? cluster->nodes : 0);
    cluster->first_rail = cluster->first_nic + (is_staged ? rank_count : 0);
    cluster->first_spine = cluster->first_rail + rail_count;
    if (!ds_fabric_nodes(fabric, rank_count, cluster->first_spine + cluster->spines - rank_count) ||
        !ds_fabric_reserve(fabric, (uint64_t)rank_count * (is_staged ? 8 : 4) +
                                       UINT64_C(2) * rail_count * cluster->spines)) {
        return false;
    }
    add_cluster_links(cluster, fabric);
    lay_out_tier(fabric, 0, rank_count, 0);
    lay_out_row(fabric, cluster->first_scale_up, cluster->nodes, (float)rank_count, 2);
    lay_out_tier(fabric, cluster->first_host, cluster->first_nic - cluster->first_host, 1);
    lay_out_tier(fabric, cluster->first_nic, cluster->first_rail - cluster->first_nic, 2);
    lay_out_tier(fabric, cluster->first_rail, rail_count, 3);
    lay_out_tier(fabric, cluster->first_spine, cluster->spines, 4);
    fabric->dimensions = 2;
    fabric->extent[0] = cluster->gpus;
    fabric->extent[1] = cluster->nodes;
    fabric->guide = (ds_guide){.step = get_next_hops, .state = cluster, .layers = 1};
    fabric->leaf_stride = cluster->gpus;
    return true;
}

#define DEFAULT_HELP "; by default the link component's"

static const ds_field fields[] = {
    DS_COUNT(struct cluster, nodes, "8", "Servers", .min = 1, .max = DS_MAX_RANKS),
    DS_COUNT(struct cluster, gpus, "8", "GPUs per server; each is a rank with its own NIC",
             .min = 1, .max = DS_MAX_RANKS),
    DS_COUNT(struct cluster, rail_size, "32", "Servers on one rail switch", .min = 1),
    DS_COUNT(struct cluster, spines, "1", "Spine switches, which share the rails' uplink bandwidth",
             .min = 1, .max = 4096),
    DS_REAL(struct cluster, oversubscription, "1",
            "Ratio of a rail switch's bandwidth to NICs to its bandwidth to spines", .min = 1,
            .max = 1e6),
    DS_CHOICE(struct cluster, route, "direct|staged", "direct",
              "Whether traffic goes from GPU to NIC directly, or over PCIe through the host"),
    DS_RATE(struct cluster, scale_up_bandwidth, DS_OPTIONAL,
            "Rate between a GPU and its server's switch" DEFAULT_HELP, .min = 1),
    DS_TIME(struct cluster, scale_up_latency, DS_OPTIONAL,
            "Latency of a scale-up link" DEFAULT_HELP, .unset_is_never = true),
    DS_RATE(struct cluster, nic_bandwidth, DS_OPTIONAL, "Rate of a NIC" DEFAULT_HELP, .min = 1),
    DS_TIME(struct cluster, nic_latency, DS_OPTIONAL,
            "Latency of a rail or spine link" DEFAULT_HELP, .unset_is_never = true),
    DS_RATE(struct cluster, pcie_bandwidth, DS_OPTIONAL,
            "Rate between the host and a GPU or NIC" DEFAULT_HELP, .min = 1),
    DS_TIME(struct cluster, pcie_latency, DS_OPTIONAL, "Latency of a PCIe link" DEFAULT_HELP,
            .unset_is_never = true),
    DS_END,
};

DS_TOPOLOGY(cluster, struct cluster, cluster_build, .fields = fields,
            .summary = "A rail-optimized cluster of GPU servers");
