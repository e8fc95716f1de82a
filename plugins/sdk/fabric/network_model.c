/* The model that all networks share: its parameters, set-up and statistics. */
#include "fabric_internal.h"

#include <math.h>

const ds_field ds_network_fields[] = {
    DS_SIZE(ds_network_model, payload, DS_OPTIONAL,
            "Maximum bytes in a packet, excluding the header; by default a message is one packet"),
    DS_SIZE(ds_network_model, header, DS_OPTIONAL, "Bytes added to each packet", .max = 1 << 30),
    DS_SIZE(ds_network_model, flit, DS_OPTIONAL,
            "Packets are rounded up to flits of this size, and are forwarded flit by flit",
            .max = 1 << 30),
    DS_RATE(ds_network_model, injection, DS_OPTIONAL,
            "Maximum rate at which one rank sends, over all its links"),
    DS_RATE(ds_network_model, total_bandwidth, DS_OPTIONAL,
            "Scales all link bandwidths to this sum, before faults, to compare topologies fairly",
            .min = 1),
    DS_BOOL(ds_network_model, list_links, "false", "Whether `desim check` lists every link"),
    DS_NEED(ds_network_model, topology, "topology", DS_REQUIRED,
            "The topology, which builds the fabric"),
    DS_NEED_ALL(ds_network_model, links, "link", "link/wire",
                "The components that assign link bandwidth and latency"),
    DS_NEED_ALL(ds_network_model, editors, "editor", DS_OPTIONAL,
                "The components that modify the fabric, such as faults"),
    DS_NEED(ds_network_model, routing, "routing", "routing/auto", "The routing function"),
    DS_NEEDS_OBSERVERS(ds_network_model, observers),
    DS_STAT(ds_network_model, messages, "Messages sent"),
    DS_STAT(ds_network_model, payload_bytes, "Bytes that ranks sent, without headers and padding"),
    DS_STAT(ds_network_model, padding_bytes, "Padding that ranks sent"),
    DS_STAT(ds_network_model, link_bytes,
            "Bytes summed over every link crossed, with headers and padding"),
    DS_STAT(ds_network_model, mean_link_use_fraction, "Mean utilization of the live links",
            .combine = DS_MEAN),
    DS_STAT(ds_network_model, busiest_link, "The link that was busy longest"),
    DS_STAT(ds_network_model, busiest_link_use_fraction, "Utilization of the busiest link",
            .combine = DS_MAX),
    DS_END,
};

static bool build_fabric(ds_network_model *model)
{
    ds_fabric *fabric = &model->fabric;
    ds_context *topology_ctx = model->topology.ctx;

    *fabric = (ds_fabric){.ctx = topology_ctx, .family = ds_type_name(topology_ctx)};
    if (!model->topology.calls->build(topology_ctx, model->topology.state, fabric) ||
        !ds_fabric_reserve(fabric, fabric->links.count)) {
        return false;
    }
    if (fabric->ranks == 0) {
        return ds_refuse(topology_ctx, nullptr,
                         "the topology created no ranks; call ds_fabric_nodes() first");
    }
    for (size_t i = 0; i < fabric->links.count; i++) {
        const ds_link *link = &fabric->links.items[i];

        if (ds_max(link->src, link->dst) >= fabric->node_count || link->src == link->dst) {
            return ds_refuse(topology_ctx, nullptr, "link %u->%u does not join two of the %u nodes",
                             link->src, link->dst, fabric->node_count);
        }
    }
    ds_fabric_index(fabric);
    return true;
}

static bool apply_editors(ds_network_model *model)
{
    for (size_t i = 0; i < model->editors.count; i++) {
        const ds_editor *editor = &model->editors.items[i];

        if (!editor->calls->edit(editor->ctx, editor->state, &model->fabric)) {
            return false;
        }
        ds_fabric_index(&model->fabric);
    }
    return true;
}

/* The remaining VCs, up to DS_MAX_VCS, are left for explicit paths. */
constexpr uint32_t MAX_TAIL_CREDIT_VCS = 48;

/* With `tail_credit`, a VC is idle for one credit round trip after each packet. Returns how many
 * packets a link can carry in that time. If `payload` is unset, a packet takes one cycle. */
static uint32_t count_packets_per_credit_loop(const ds_network_model *model,
                                              ds_router_traits traits)
{
    double cycle_ps = (double)DS_SECOND / ds_clock_Hz(model->ctx);
    double packet_bytes = model->payload ? (double)ds_packet_wire_bytes(model, model->payload) : 0;
    double packet_count = 0;

    for (size_t i = 0; i < model->fabric.links.count; i++) {
        const ds_link *link = &model->fabric.links.items[i];
        double packet_cycles = packet_bytes * (double)DS_SECOND / link->bandwidth / cycle_ps;
        double loop_cycles = 2 * (ceil((double)link->latency / cycle_ps) + DS_LOCAL_CYCLES) +
                             traits.credit_cycles + traits.max_switch_cycles;

        packet_count = fmax(packet_count, ceil(loop_cycles / fmax(packet_cycles, 1)));
    }
    return (uint32_t)fmin(packet_count, DS_MAX_VCS);
}

static uint32_t choose_vc_count(const ds_network_model *model, ds_router router)
{
    const ds_routing *routing = &model->routing;
    ds_router_traits traits = router.calls->get_traits(router.state);
    uint32_t vcs_per_class = ds_count_class_vcs(traits);

    if (ds_needs_tail_credit_vcs(traits)) {
        vcs_per_class += count_packets_per_credit_loop(model, traits);
    }
    uint32_t vc_count = vcs_per_class;

    if (routing->calls->count_vcs) {
        vc_count =
            routing->calls->count_vcs(routing->ctx, routing->state, &model->fabric, vcs_per_class);
    }
    if (ds_needs_tail_credit_vcs(traits) && vc_count > MAX_TAIL_CREDIT_VCS) {
        ds_note(model->ctx,
                "with router.tail_credit, short packets need more than %u virtual channels to keep "
                "every link busy; raise the payload",
                MAX_TAIL_CREDIT_VCS);
        return MAX_TAIL_CREDIT_VCS;
    }
    return (uint32_t)ds_min(ds_max(vc_count, DS_MIN_AUTOMATIC_VCS), DS_MAX_VCS);
}

static bool prepare_routing(ds_network_model *model, ds_router router)
{
    const ds_routing *routing = &model->routing;

    if (model->has_automatic_vcs) {
        model->vcs = choose_vc_count(model, router);
    }
    if (model->vcs > DS_MAX_VCS) {
        return ds_refuse(model->ctx, nullptr, "%u virtual channels exceed the limit of %d",
                         model->vcs, DS_MAX_VCS);
    }
    model->routing_traits = (ds_routing_traits){.max_hops = 1, .stages = 1};
    if (!routing->calls->prepare(routing->ctx, routing->state, &model->fabric, model->vcs,
                                 &model->routing_traits)) {
        return false;
    }
    if (model->fabric.severed && !model->routing_traits.detours) {
        return check_routes_exist(model);
    }
    return true;
}

bool ds_network_setup(ds_context *ctx, ds_network_model *model, ds_router router, uint32_t vc_count)
{
    model->ctx = ctx;
    model->vcs = vc_count;
    model->has_automatic_vcs = vc_count == DS_NONE;
    model->internal.cached_wire_bytes = ds_wire_bytes(model, 0);
    if (!build_fabric(model) || !assign_link_parameters(model) || !apply_editors(model) ||
        !prepare_routing(model, router)) {
        return false;
    }
    if (router.calls) {
        model->router_delay = router.calls->get_delay(router.ctx, router.state);
        if (router.calls->report_usage) {
            router.calls->report_usage(router.ctx, router.state, model->vcs > 0);
        }
    }
    model->internal.path_selector = create_path_selector(model);
    model->link_wire_bytes = DS_NEW(ctx, uint64_t, model->fabric.links.count + 1);
    model->injected_wire_bytes = DS_NEW(ctx, uint64_t, model->fabric.ranks);
    model->observed = ds_observers_want(&model->observers);
    for (size_t i = 0; i < model->observers.count; i++) {
        const ds_observer *observer = &model->observers.items[i];

        if (observer->calls->network) {
            observer->calls->network(observer->ctx, observer->state, model);
        }
    }
    return ds_error_of(ctx)->status == DS_OK;
}

void ds_network_report_node_usage(const ds_network_model *model, ds_node_usage usage)
{
    for (size_t i = 0; i < model->editors.count; i++) {
        const ds_editor *editor = &model->editors.items[i];

        if (editor->calls->report_usage) {
            editor->calls->report_usage(editor->ctx, editor->state, usage);
        }
    }
}

const ds_network_model *ds_network_get_model(void *state)
{
    return state;
}

static const char *describe_link(const ds_network_model *model, uint32_t id)
{
    const ds_fabric *fabric = &model->fabric;
    const ds_link *link = &fabric->links.items[id];

    return ds_printf(model->ctx, "%s to %s%s, which carried %s",
                     ds_show_node(fabric, link->src).text, ds_show_node(fabric, link->dst).text,
                     link->lane ? ds_printf(model->ctx, ", lane %u", link->lane) : "",
                     ds_show_size(model->link_wire_bytes[id]).text);
}

bool ds_network_finish(ds_context *ctx, void *state)
{
    ds_network_model *model = state;
    const ds_fabric *fabric = &model->fabric;
    double run_s = (double)ds_now(ctx) / (double)DS_SECOND;
    double total_busy_s = 0;
    double max_busy_s = 0;
    uint32_t busiest_id = DS_NONE;

    model->link_bytes = 0;
    for (uint32_t id = 0; id < fabric->links.count; id++) {
        double link_busy_s = (double)model->link_wire_bytes[id] / fabric->links.items[id].bandwidth;

        if (ckd_add(&model->link_bytes, model->link_bytes, model->link_wire_bytes[id]) ||
            model->link_bytes > INT64_MAX) {
            return ds_refuse(
                ctx, nullptr,
                "the links carried more than 2^63 - 1 bytes, which overflows link_bytes");
        }
        total_busy_s += link_busy_s;
        if (link_busy_s > max_busy_s) {
            max_busy_s = link_busy_s;
            busiest_id = id;
        }
    }
    if (busiest_id != DS_NONE && run_s > 0) {
        model->busiest_link = describe_link(model, busiest_id);
        model->busiest_link_use_fraction = max_busy_s / run_s;
        model->mean_link_use_fraction =
            total_busy_s / run_s / fabric->out.first[fabric->node_count];
    }
    return true;
}

void ds_network_report_link_failure(ds_network_model *model, uint32_t link, uint32_t src,
                                    uint32_t dst)
{
    ds_fail(model->ctx,
            "link %s failed at %s, and a message from rank %u to rank %u needs it; to route "
            "around the link from the start, list it under dead_links",
            ds_show_link(&model->fabric, link).text,
            ds_show_time(model->fabric.links.items[link].fails_at).text, src, dst);
}
