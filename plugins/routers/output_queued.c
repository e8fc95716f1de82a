/* An ideal output-queued router: no allocator, and no contention except for the links.
 *
 * A packet is routed when its head arrives, and joins the queue of its output. In each cycle an
 * output sends one flit, of the oldest packet that has a flit, a virtual channel (VC) and a credit;
 * any number may come from one input. A flit takes `cycles` to cross. It occupies the buffer of its
 * input VC until then, so credits bound the queues. Not modeled: the cost of the switch speedup. */
#include "plugins/routers/common/flit_settings.h"

#include <assert.h>
#include <desim/flits.h>
#include <glib.h>

/* A packet in one router. */
struct queue_entry {
    uint64_t arrival_cycle; /* of its head */
    uint32_t packet_id, input_vc;
    uint32_t port, output_vc; /* output_vc is DS_NONE until the head leaves */
    uint32_t buffered_flits;
    uint32_t remaining_flits; /* that have not left */
    uint32_t next;            /* in its queue, or in the free list */
};

struct output_queue {
    uint64_t free_vc_mask; /* the VCs that no packet holds */
    uint32_t first, last;  /* entries, the oldest first; `first` is DS_NONE if it is empty */
    bool is_active;        /* it is in active_ports */
};

struct queued_router {
    uint32_t vcs, buffer, cycles, credit_cycles;
    struct queued_routers *last_region;
};

/* The routers of one region. */
struct queued_routers {
    /* The same in all regions; each accesses only its own part of the arrays. */
    const ds_ports *wiring;
    struct output_queue *queues; /* by output */
    uint32_t *newest_entries;    /* by input VC: the entry of the last head that arrived */
    uint32_t switch_cycles;

    ds_region *region;
    struct queued_routers *previous_region;
    /* A pool that is allocated with GLib, since worker threads grow it. */
    struct queue_entry *entries;
    uint32_t entry_count, entry_capacity, first_free_entry;
    ds_flit *new_heads;     /* of this cycle */
    uint32_t *active_ports; /* the outputs that may be able to send */
    size_t new_head_count, active_port_count;
};

static void activate_port(struct queued_routers *routers, uint32_t port)
{
    struct output_queue *queue = &routers->queues[port];

    if (!queue->is_active && queue->first != DS_NONE) {
        queue->is_active = true;
        routers->active_ports[routers->active_port_count++] = port;
    }
}

static void queued_receive_flits(void *state, ds_flit_kind kind, const ds_flit *flits, size_t count)
{
    struct queued_routers *routers = state;

    for (const ds_flit *flit = flits; flit < flits + count; flit++) {
        if (kind == DS_FLIT_HEAD) {
            routers->new_heads[routers->new_head_count++] = *flit;
        } else if (kind == DS_FLIT_BODY) {
            struct queue_entry *entry = &routers->entries[routers->newest_entries[flit->vc]];

            assert(entry->packet_id == flit->packet);
            entry->buffered_flits++;
            activate_port(routers, entry->port);
        } else if (routers->wiring->credits[flit->vc]++ == 0) {
            activate_port(routers, flit->vc >> routers->wiring->vc_bits);
        }
    }
}

static uint32_t acquire_entry(struct queued_routers *routers)
{
    uint32_t id = routers->first_free_entry;

    if (id != DS_NONE) {
        routers->first_free_entry = routers->entries[id].next;
        return id;
    }
    if (routers->entry_count == routers->entry_capacity) {
        routers->entry_capacity = 2 * routers->entry_capacity + 64;
        routers->entries = g_renew(struct queue_entry, routers->entries, routers->entry_capacity);
    }
    return routers->entry_count++;
}

/* Ties in the arrival cycle are broken by input VC, in an order that differs in each cycle. */
static bool is_ahead(const struct queue_entry *queued, const struct queue_entry *arriving)
{
    uint32_t hash = (uint32_t)ds_hash(arriving->arrival_cycle);

    return queued->arrival_cycle < arriving->arrival_cycle ||
           (queued->input_vc ^ hash) < (arriving->input_vc ^ hash);
}

static void enqueue_packet(struct queued_routers *routers, ds_flit head)
{
    const ds_packet *packet = ds_get_packet(routers->wiring, head.packet);
    uint32_t id = acquire_entry(routers), port = packet->candidates[0].port;
    struct queue_entry *entries = routers->entries, *entry = &entries[id];
    struct output_queue *queue = &routers->queues[port];
    uint32_t *link = &queue->first;

    *entry = (struct queue_entry){
        .arrival_cycle = routers->region->cycle,
        .packet_id = head.packet,
        .input_vc = head.vc,
        .port = port,
        .output_vc = DS_NONE,
        .buffered_flits = 1,
        .remaining_flits = packet->flit_count,
    };
    routers->newest_entries[head.vc] = id;
    if (queue->first != DS_NONE && is_ahead(&entries[queue->last], entry)) {
        link = &entries[queue->last].next;
    }
    while (*link != DS_NONE && is_ahead(&entries[*link], entry)) {
        link = &entries[*link].next;
    }
    entry->next = *link;
    *link = id;
    if (entry->next == DS_NONE) {
        queue->last = id;
    }
    activate_port(routers, port);
}

/* Allocates the free VC with the most credits. Returns false if none has a credit. */
static bool try_allocate_vc(const struct queued_routers *routers, struct output_queue *queue,
                            struct queue_entry *entry)
{
    const ds_ports *wiring = routers->wiring;
    ds_packet *packet = ds_get_packet(wiring, entry->packet_id);
    uint32_t first_vc = entry->port << wiring->vc_bits, max_credits = 0;

    for (uint64_t mask = packet->candidates[0].vc_mask & queue->free_vc_mask; mask;
         mask &= mask - 1) {
        uint32_t vc = first_vc + (uint32_t)__builtin_ctzll(mask);

        if (wiring->credits[vc] > max_credits) {
            max_credits = wiring->credits[vc];
            entry->output_vc = vc;
        }
    }
    if (max_credits == 0) {
        return false;
    }
    queue->free_vc_mask &= ~(UINT64_C(1) << (entry->output_vc - first_vc));
    ds_record_hop(wiring, packet, &packet->candidates[0]);
    return true;
}

static void dequeue_packet(struct queued_routers *routers, struct output_queue *queue, uint32_t id,
                           uint32_t previous_id)
{
    struct queue_entry *entry = &routers->entries[id];
    uint32_t first_vc = entry->port << routers->wiring->vc_bits;

    queue->free_vc_mask |= UINT64_C(1) << (entry->output_vc - first_vc);
    if (previous_id == DS_NONE) {
        queue->first = entry->next;
    } else {
        routers->entries[previous_id].next = entry->next;
    }
    if (queue->last == id) {
        queue->last = previous_id;
    }
    entry->next = routers->first_free_entry;
    routers->first_free_entry = id;
}

static bool try_send_flit(struct queued_routers *routers, const ds_channels *channels,
                          struct output_queue *queue)
{
    uint32_t *credits = routers->wiring->credits;

    for (uint32_t id = queue->first, previous_id = DS_NONE; id != DS_NONE;
         previous_id = id, id = routers->entries[id].next) {
        struct queue_entry *entry = &routers->entries[id];
        bool is_head = entry->output_vc == DS_NONE;
        bool can_send = is_head ? try_allocate_vc(routers, queue, entry)
                                : entry->buffered_flits > 0 && credits[entry->output_vc] > 0;

        if (!can_send) {
            continue;
        }
        credits[entry->output_vc]--;
        entry->buffered_flits--;
        entry->remaining_flits--;
        ds_forward_flit(channels, (ds_flit){entry->output_vc, entry->packet_id},
                        is_head ? DS_FLIT_HEAD : DS_FLIT_BODY, entry->remaining_flits == 0,
                        routers->switch_cycles);
        ds_return_credit(channels, entry->input_vc);
        if (entry->remaining_flits == 0) {
            dequeue_packet(routers, queue, id, previous_id);
        }
        return true;
    }
    return false;
}

static bool queued_step_routers(void *state)
{
    struct queued_routers *routers = state;
    const ds_channels channels = ds_get_channels(routers->region);
    size_t active_count = 0;

    routers->region->compute_routes(routers->region, routers->new_heads, routers->new_head_count);
    for (size_t i = 0; i < routers->new_head_count; i++) {
        enqueue_packet(routers, routers->new_heads[i]);
    }
    routers->new_head_count = 0;
    for (size_t i = 0; i < routers->active_port_count; i++) {
        struct output_queue *queue = &routers->queues[routers->active_ports[i]];
        bool has_sent = try_send_flit(routers, &channels, queue);

        queue->is_active = has_sent && queue->first != DS_NONE;
        /* Only for speed: counts and filters without branches. */
        routers->region->flit_hops += has_sent;
        routers->active_ports[active_count] = routers->active_ports[i];
        active_count += queue->is_active;
    }
    routers->active_port_count = active_count;
    return active_count > 0;
}

static uint32_t queued_find_blocking_vc(void *state, uint32_t input_vc)
{
    const struct queued_routers *routers = state;
    const ds_ports *wiring = routers->wiring;
    uint32_t node = wiring->inputs[input_vc >> wiring->vc_bits].node;

    for (uint32_t port = wiring->first_output[node]; port < wiring->first_output[node + 1];
         port++) {
        for (uint32_t id = routers->queues[port].first; id != DS_NONE;
             id = routers->entries[id].next) {
            const struct queue_entry *entry = &routers->entries[id];

            if (entry->input_vc != input_vc || entry->buffered_flits == 0) {
                continue;
            }
            if (entry->output_vc != DS_NONE) {
                return entry->output_vc;
            }
            uint64_t vc_mask = ds_get_packet(wiring, entry->packet_id)->candidates[0].vc_mask;

            return port << wiring->vc_bits | ds_select_round_robin(vc_mask, 0);
        }
    }
    return DS_NONE;
}

static void *queued_create_routers(ds_context *ctx, void *state, ds_region *region)
{
    struct queued_router *router = state;
    const ds_ports *wiring = region->wiring;
    uint32_t first_port = wiring->first_output[region->first_node];
    uint32_t end_port = wiring->first_output[region->end_node];
    size_t input_count =
        wiring->first_input[region->end_node] - wiring->first_input[region->first_node];
    struct queued_routers *routers = DS_NEW(ctx, struct queued_routers, 1);

    *routers = (struct queued_routers){
        .wiring = wiring,
        .switch_cycles = router->cycles,
        .region = region,
        .previous_region = router->last_region,
        .first_free_entry = DS_NONE,
        .new_heads = DS_NEW(ctx, ds_flit, input_count * wiring->vc_count),
        .active_ports = DS_NEW(ctx, uint32_t, end_port - first_port),
    };
    if (router->last_region) {
        routers->queues = router->last_region->queues;
        routers->newest_entries = router->last_region->newest_entries;
    } else {
        routers->queues = DS_NEW(ctx, struct output_queue, wiring->output_count);
        routers->newest_entries = DS_NEW(ctx, uint32_t, wiring->input_count << wiring->vc_bits);
    }
    for (uint32_t port = first_port; port < end_port; port++) {
        routers->queues[port] = (struct output_queue){wiring->all_vcs_mask, .first = DS_NONE};
    }
    router->last_region = routers;
    return routers;
}

static ds_router_delay queued_get_delay(ds_context *ctx, void *state)
{
    return ds_compute_router_delay(ctx, ((const struct queued_router *)state)->cycles);
}

static ds_router_traits queued_get_traits(void *state)
{
    const struct queued_router *router = state;

    return (ds_router_traits){
        .vcs = router->vcs,
        .buffer = router->buffer,
        .credit_cycles = router->credit_cycles,
        .max_switch_cycles = router->cycles,
        .needs_single_output = true,
    };
}

static void queued_release(void *state)
{
    const struct queued_router *router = state;

    for (struct queued_routers *routers = router->last_region; routers;
         routers = routers->previous_region) {
        g_free(routers->entries);
    }
}

static void queued_report_usage(ds_context *ctx, void *, bool is_stepped)
{
    static const char *const keys[] = {"vcs", "buffer", "credit_cycles", nullptr};

    report_flit_settings(ctx, keys, is_stepped);
}

static const ds_field fields[] = {
    DS_COUNT(struct queued_router, vcs, DS_OPTIONAL, VCS_HELP, .min = 1, .max = DS_MAX_VCS),
    DS_COUNT(struct queued_router, buffer, DS_OPTIONAL,
             "Flits that each input virtual channel may have queued; by default 8, or as many "
             "more as the longest credit loop needs to keep its link busy",
             .min = 1, .max = 1e9),
    DS_COUNT(struct queued_router, cycles, "3", "Cycles to cross the router", .min = 1, .max = 512),
    DS_COUNT(struct queued_router, credit_cycles, "0", CREDIT_CYCLES_HELP, .max = 1e6),
    DS_END,
};

static const ds_router_calls calls = {
    DS_FLITS_ABI,         queued_get_delay,    queued_get_traits,       queued_create_routers,
    queued_receive_flits, queued_step_routers, queued_find_blocking_vc, queued_report_usage};
static const ds_offer offers[] = {DS_OFFER("router", calls), DS_END};

DS_PLUGIN(router, output_queued, struct queued_router,
          .summary = "Ideal output-queued router with oldest-first arbitration", .fields = fields,
          .offers = offers, .is_hardware = true, .release = queued_release);
