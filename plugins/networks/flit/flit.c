/* The cycle-accurate network: sources, channels with credit-based flow control, a router at every
 * node that forwards, and sinks. This file is the plugin and the cycle loop; no module calls it.
 *
 * One event simulates one cycle, and cycles in which nothing can happen are skipped. The event is
 * 1 ps into its cycle, so it follows every message that is sent at the cycle's start. What a source
 * sends reaches a router in a later cycle, so worker threads step the routers while the main thread
 * runs the sources, the sinks and the rest of the simulation. */
#include "plugins/sdk/internal/cycle_search.h"
#include "route_computation.h"
#include "sinks.h"
#include "sources.h"

enum { TICK };
enum { MAX_LISTED_CHANNELS = 32 }; /* in a deadlock report */

/* A cycle that moves fewer flits ends before a worker thread has noticed its start. */
enum { MIN_PARALLEL_FLIT_HOPS = 96 };

struct flit_network {
    ds_network_model model;
    ds_router router;
    enum local_ports ports;
    ds_router_traits traits;
    double cycle_ps;

    /* Worker threads read these four, so they are apart from what changes in each cycle. */
    struct wiring wiring;
    struct regions regions;
    struct channels channels;
    struct explicit_paths paths;

    struct thread_pool *thread_pool; /* one task for each router region */
    struct packet_pool packets;
    struct sources sources;
    struct sinks sinks;

    uint64_t next_cycle;   /* the first that is not yet simulated */
    uint64_t tick_cycle;   /* of the pending tick, or DS_NEVER; any other tick is stale */
    uint64_t router_cycle; /* the last for which the routers' tasks were forked */
    uint64_t last_cycle_flit_hops;
    uint64_t arrived_bytes; /* sinks.received_bytes before the last simulated cycle */

    uint32_t vcs;
    uint64_t flit_hops, busy_cycles;
};

static ds_time get_cycle_time(const struct flit_network *network, uint64_t cycle)
{
    return convert_cycles_to_time((double)cycle, network->cycle_ps);
}

static void step_router_region(void *state, uint32_t index)
{
    struct flit_network *network = state;
    struct region *region = &network->regions.items[index];
    const ds_router_calls *router = network->router.calls;

    region->shared.cycle = network->router_cycle;
    advance_timing_wheel(&region->wheel, network->router_cycle, router->receive_flits,
                         region->routers);
    region->is_busy = router->step_routers(region->routers);
}

static void fork_routers(struct flit_network *network, uint64_t cycle)
{
    network->router_cycle = cycle;
    fork_tasks(network->thread_pool, network->last_cycle_flit_hops >= MIN_PARALLEL_FLIT_HOPS);
}

static void join_routers(struct flit_network *network)
{
    uint64_t flit_hops = 0;

    join_tasks(network->thread_pool);
    for (uint32_t i = 0; i < network->regions.router_region_count; i++) {
        flit_hops += network->regions.items[i].shared.flit_hops;
    }
    network->last_cycle_flit_hops = flit_hops - network->flit_hops;
    network->flit_hops = flit_hops;
}

static void dispatch_endpoint_entries(void *state, ds_flit_kind kind, const ds_flit *entries,
                                      size_t count)
{
    struct flit_network *network = state;

    if (kind == DS_FLIT_HEAD || kind == DS_FLIT_BODY) {
        receive_sink_flits(&network->sinks, kind, entries, count);
    } else {
        wake_sources(&network->sources, kind, entries, count);
    }
}

static void simulate_cycle(struct flit_network *network, uint64_t cycle)
{
    struct region *endpoint_region = network->regions.endpoint_region;

    assert(cycle >= network->next_cycle);
    if (network->router_cycle != cycle) {
        fork_routers(network, cycle);
    }
    network->arrived_bytes = network->sinks.received_bytes;
    endpoint_region->shared.cycle = cycle;
    advance_timing_wheel(&endpoint_region->wheel, cycle, dispatch_endpoint_entries, network);
    deliver_packets(&network->sinks);
    endpoint_region->is_busy = step_sources(&network->sources);
    join_routers(network);
    network->next_cycle = cycle + 1;
}

/* Returns DS_NEVER if no cycle has work. */
static uint64_t find_next_busy_cycle(const struct flit_network *network)
{
    const struct regions *regions = &network->regions;
    uint64_t cycle = DS_NEVER;

    for (uint32_t i = 0; i < regions->count; i++) {
        if (regions->items[i].is_busy) {
            return network->next_cycle;
        }
    }
    for (uint32_t i = 0; i < regions->count; i++) {
        cycle = ds_min(cycle, find_next_wheel_cycle(&regions->items[i].wheel, network->next_cycle));
    }
    return cycle;
}

/* An empty network has no events, so its last credits are returned lazily, by this function. */
static void drain_credits(struct flit_network *network, uint64_t end_cycle)
{
    for (uint64_t cycle = find_next_busy_cycle(network); cycle < end_cycle;
         cycle = find_next_busy_cycle(network)) {
        simulate_cycle(network, cycle);
    }
}

/* Fails the run and returns true if any region has recorded an error. */
static bool report_deferred_error(struct flit_network *network)
{
    const struct region *region = network->regions.endpoint_region;

    for (uint32_t i = 0; i < network->regions.router_region_count; i++) {
        if (network->regions.items[i].error_key < region->error_key) {
            region = &network->regions.items[i];
        }
    }
    if (region->error_key == DS_NEVER) {
        return false;
    }
    uint32_t message_id = network->packets.metadata.items[region->error_packet].message_id;
    const ds_message *message = &network->packets.messages.items[message_id].message;
    const ds_ports *wiring = &network->wiring.shared;
    ds_network_model *model = &network->model;

    if (region->error_key < DS_NONE) {
        ds_network_report_link_failure(model, (uint32_t)region->error_key, message->src,
                                       message->dst);
    } else {
        uint32_t node = wiring->inputs[(region->error_key - DS_NONE) >> wiring->vc_bits].node;

        ds_fail(model->ctx, "there is no route from rank %u to rank %u: it ends at %s",
                message->src, message->dst, ds_show_node(&model->fabric, node).text);
    }
    return true;
}

/* The wait-for graph. An input VC has at most one successor: the input VC at the downstream end of
 * the output VC that it waits for. */
static uint32_t get_awaited_input_vc(void *state, uint32_t input_vc, uint64_t *cursor)
{
    const struct flit_network *network = state;
    const ds_ports *wiring = &network->wiring.shared;

    if (*cursor > 0 || is_sink_vc(wiring, input_vc)) {
        return DS_NONE;
    }
    *cursor = 1;

    uint32_t node = wiring->inputs[input_vc >> wiring->vc_bits].node;
    void *routers = find_router_region(&network->regions, node)->routers;
    uint32_t output_vc = network->router.calls->find_blocking_vc(routers, input_vc);

    if (output_vc == DS_NONE) {
        return DS_NONE;
    }
    return output_vc + wiring->flit_targets[output_vc >> wiring->vc_bits].vc_offset;
}

static void report_deadlock(ds_context *ctx, struct flit_network *network)
{
    const ds_ports *wiring = &network->wiring.shared;
    uint32_t message_count = count_pending_messages(&network->packets);
    ds_counts cycle = find_cycle(ctx, network, network->wiring.channel_count << wiring->vc_bits,
                                 get_awaited_input_vc);
    g_autoptr(GString) names = g_string_new(nullptr);

    if (cycle.count == 0) {
        ds_fail(ctx, "deadlock: no flit of %u messages can move", message_count);
        return;
    }
    for (size_t i = 0; i < ds_min(cycle.count, MAX_LISTED_CHANNELS); i++) {
        uint32_t port = cycle.items[i] >> wiring->vc_bits;
        uint32_t link = wiring->outputs[wiring->inputs[port].upstream_vc >> wiring->vc_bits].link;

        g_string_append_printf(names, "%s%s vc %u", i > 0 ? ", " : "",
                               ds_show_link(&network->model.fabric, link).text,
                               cycle.items[i] - (port << wiring->vc_bits));
    }
    ds_fail(ctx,
            "deadlock: %u messages are blocked behind %zu channels, each of which waits for the "
            "next: %s%s",
            message_count, cycle.count, names->str,
            cycle.count > MAX_LISTED_CHANNELS ? ", ..." : "");
}

static void schedule_tick(ds_context *ctx, struct flit_network *network, uint64_t cycle)
{
    network->tick_cycle = cycle;
    ds_wake_at(ctx, TICK, get_cycle_time(network, cycle) + 1, 0, cycle);
}

static void handle_tick(ds_context *ctx, void *state, const ds_event *event)
{
    struct flit_network *network = state;

    if (event->data != network->tick_cycle) {
        return;
    }
    simulate_cycle(network, event->data);
    network->busy_cycles++;
    network->tick_cycle = DS_NEVER;
    if (report_deferred_error(network) || count_pending_messages(&network->packets) == 0) {
        return;
    }
    uint64_t cycle = find_next_busy_cycle(network);

    if (cycle == DS_NEVER) {
        report_deadlock(ctx, network);
        return;
    }
    if (cycle == network->next_cycle) {
        fork_routers(network, cycle);
    }
    schedule_tick(ctx, network, cycle);
}

static void flit_send(ds_context *ctx, void *state, const ds_message *message)
{
    struct flit_network *network = state;

    if (network->tick_cycle == network->next_cycle) {
        enqueue_message(&network->sources, message);
        return;
    }
    ds_time now = ds_now(ctx);
    uint64_t cycle = ds_max(network->next_cycle, (uint64_t)((double)now / network->cycle_ps));

    while (get_cycle_time(network, cycle) + 1 < now) {
        cycle++;
    }
    if (count_pending_messages(&network->packets) == 0) {
        drain_credits(network, cycle);
    }
    if (enqueue_message(&network->sources, message) && cycle < network->tick_cycle) {
        schedule_tick(ctx, network, cycle);
    }
}

/* The flits that the sinks received in the last simulated cycle arrive at its end. */
static uint64_t flit_get_arrived_bytes(void *state)
{
    const struct flit_network *network = state;
    bool has_cycle_ended =
        get_cycle_time(network, network->next_cycle) <= ds_now(network->model.ctx);

    return has_cycle_ended ? network->sinks.received_bytes : network->arrived_bytes;
}

static void flit_declare_path(ds_context *ctx, void *state, const uint32_t *path,
                              uint32_t hop_count)
{
    struct flit_network *network = state;

    *DS_PUSH(ctx, &network->paths.declared) = (struct explicit_path){path, hop_count, false};
}

static bool flit_setup(ds_context *ctx, void *state)
{
    struct flit_network *network = state;
    const ds_router *router = &network->router;

    if (!router->calls->step_routers) {
        return ds_refuse(ctx, "router", "%s has only a delay, and cannot be stepped",
                         ds_type_name(router->ctx));
    }
    if (router->calls->flits_abi != DS_FLITS_ABI) {
        return ds_refuse(ctx, "router", "%s was built with DS_FLITS_ABI %u, not %u; rebuild it",
                         ds_type_name(router->ctx), router->calls->flits_abi, DS_FLITS_ABI);
    }
    network->traits = router->calls->get_traits(router->state);
    network->cycle_ps = (double)DS_SECOND / ds_clock_Hz(ctx);
    network->tick_cycle = network->router_cycle = DS_NEVER;
    if (network->cycle_ps < 4) {
        return ds_refuse(ctx, nullptr, "the flit network needs a clock of at most 250 GHz");
    }
    network->model.is_flit_level = true;
    if (!ds_network_setup(ctx, &network->model, *router,
                          network->traits.vcs ? network->traits.vcs : DS_NONE)) {
        return false;
    }
    if (network->traits.needs_single_output && network->model.routing_traits.pick == DS_PICK_ANY) {
        return ds_refuse(ctx, "routing",
                         "%s offers a packet several outputs at once, which the "
                         "router %s cannot use; the router vc can",
                         ds_type_name(network->model.routing.ctx), ds_type_name(router->ctx));
    }
    return true;
}

/* Runs after all set-up hooks, since the number of VCs depends on the declared paths. */
static bool build_channels(ds_context *ctx, struct flit_network *network)
{
    ds_network_model *model = &network->model;
    struct wiring *wiring = &network->wiring;
    /* Observers, and a routing that caches, are not thread-safe. */
    bool is_serial = model->routing_traits.caches || (model->observed & DS_ACTIVITY_LINK);

    if (!build_path_layers(&network->paths, model, network->traits)) {
        return false;
    }
    network->vcs = model->vcs + network->paths.layer_count * network->paths.vcs_per_layer;
    if (!build_wiring(wiring, model, network->ports, network->vcs)) {
        return false;
    }
    network->regions = create_regions(ctx, &wiring->shared, is_serial ? 1 : ds_threads(ctx));
    network->channels = (struct channels){
        .model = model,
        .wiring = wiring,
        .packets = &network->packets,
        .width = compute_port_width(model, network->cycle_ps, network->traits.buffer > 0),
        .cycle_ps = network->cycle_ps,
    };
    init_channels(&network->channels, &network->regions, &network->traits);
    return true;
}

static bool flit_check(ds_context *ctx, void *state, ds_value *report)
{
    struct flit_network *network = state;

    if (!build_channels(ctx, network)) {
        return false;
    }
    return check_explicit_paths(&network->paths, report);
}

static bool flit_start(ds_context *ctx, void *state)
{
    struct flit_network *network = state;
    ds_network_model *model = &network->model;
    const ds_router *router = &network->router;
    const struct regions *regions = &network->regions;

    if (!build_channels(ctx, network)) {
        return false;
    }
    network->thread_pool =
        create_thread_pool(ctx, regions->router_region_count, step_router_region, network);
    init_packet_pool(&network->packets, model, &network->wiring.shared, network->thread_pool);
    init_sources(&network->sources, &network->channels, &network->paths, regions->endpoint_region,
                 network->traits);
    init_sinks(&network->sinks, &network->channels, regions->endpoint_region);
    for (uint32_t i = 0; i < regions->router_region_count; i++) {
        struct region *region = &regions->items[i];

        create_route_unit(region, model, &network->wiring, &network->packets, &network->paths);
        region->routers =
            router->calls->create_routers(router->ctx, router->state, &region->shared);
    }
    return true;
}

static void flit_stop(ds_context *, void *state)
{
    struct flit_network *network = state;

    join_routers(network);
    if (count_pending_messages(&network->packets) == 0) {
        drain_credits(network, DS_NEVER);
        check_credit_conservation(&network->channels);
    }
    for (uint32_t port = 0; port < network->wiring.channel_count; port++) {
        const ds_output_port *output = &network->wiring.shared.outputs[port];

        if (output->link != DS_NONE) {
            network->model.link_wire_bytes[output->link] = output->wire_bytes;
            publish_busy_interval(&network->channels, port);
        }
    }
}

static void flit_release(void *state)
{
    struct flit_network *network = state;

    g_clear_pointer(&network->thread_pool, destroy_thread_pool);
    g_clear_pointer(&network->paths.permitted_turns, g_hash_table_unref);
    for (uint32_t i = 0; i < network->regions.count; i++) {
        destroy_timing_wheel(&network->regions.items[i].wheel);
    }
}

static const ds_field fields[] = {
    DS_FIELDS(struct flit_network, model, ds_network_fields),
    DS_NEED(struct flit_network, router, "router", "router/vc", "The router of every node"),
    DS_CHOICE(struct flit_network, ports, "per-link|one", "per-link",
              "Injection and ejection ports between a rank and its own router: a pair for each "
              "link, so that it drives all links at once, or one pair, as in BookSim2"),
    DS_STAT(struct flit_network, vcs, "Virtual channels on each port", .combine = DS_MAX),
    DS_STAT(struct flit_network, flit_hops, "Flits times the routers that they crossed"),
    DS_STAT(struct flit_network, busy_cycles, "Cycles that had work, and were not skipped"),
    DS_END,
};

static const ds_port ports[] = {[TICK] = DS_TIMER("tick", handle_tick), DS_END};
static const ds_network_calls calls = {.model = ds_network_get_model,
                                       .send = flit_send,
                                       .arrived = flit_get_arrived_bytes,
                                       .declare_path = flit_declare_path};
static const ds_offer offers[] = {DS_OFFER("network", calls), DS_END};

DS_PLUGIN(network, flit, struct flit_network,
          .summary = "Cycle-accurate network of routers, virtual channels and credits",
          .fields = fields, .ports = ports, .offers = offers, .is_hardware = true,
          .setup = flit_setup, .start = flit_start, .stop = flit_stop, .finish = ds_network_finish,
          .release = flit_release, .check = flit_check);
