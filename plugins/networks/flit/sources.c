/* Queues messages at the sources, creates their packets, and injects the flits. */
#include "sources.h"

#include "route_computation.h"

/* With narrow ports, a packet has this many flits, unless they would be larger than this. */
enum { FLITS_PER_PACKET = 64, MAX_FLIT_BYTES = 256 };

struct source {
    uint32_t rank;
    /* A queue of the first message of each connection, in round-robin order. */
    uint32_t first_message, last_message;
    uint32_t packet_id, remaining_flits; /* of the packet that it is sending */
    uint32_t next_vc;                    /* 1 + the index of the VC that it used last */
    ds_flit_kind next_kind;
    bool is_active;       /* it has a message, and is not waiting for a timer */
    bool has_reservation; /* under its rank's injection limit, for its next flit */
    uint64_t backlog_bytes;
    double cycles_per_byte; /* of the slow link that it feeds, or 0 */
    double free_cycle;      /* when it may send again, if it is rate-limited */
};

static uint64_t round_down_cycles(double cycles)
{
    return round_up_cycles(cycles - 1 + 2 * CYCLE_EPSILON);
}

/* Returns the index of the source that feeds `link`, directly or through the rank's router. */
static uint32_t get_link_source(const struct wiring *wiring, uint32_t link)
{
    const ds_ports *shared = &wiring->shared;
    uint32_t port = wiring->link_outputs[link], rank = shared->outputs[port].node;

    if (port >= shared->output_count) {
        return port - shared->output_count;
    }
    return wiring->first_source[rank] + port - shared->first_output[rank];
}

/* A source that feeds a single slow link sends at the rate of that link. */
static void set_source_rates(struct sources *sources, const struct channels *channels)
{
    const ds_fabric *fabric = &sources->model->fabric;
    const struct wiring *wiring = sources->wiring;

    for (uint32_t i = 0; i < fabric->out.first[fabric->ranks]; i++) {
        uint32_t link = fabric->out.ids[i];
        bool has_router = fabric->nodes[fabric->links.items[link].src].relays;
        double cycles_per_byte =
            channels->flit_channels[wiring->link_outputs[link]].cycles_per_byte;

        if ((wiring->local_ports == PORTS_PER_LINK || !has_router) &&
            can_flit_exceed_cycle(&sources->width, cycles_per_byte)) {
            sources->items[get_link_source(wiring, link)].cycles_per_byte = cycles_per_byte;
        }
    }
}

void init_sources(struct sources *sources, const struct channels *channels,
                  const struct explicit_paths *paths, struct region *region,
                  ds_router_traits traits)
{
    ds_network_model *model = channels->model;
    ds_context *ctx = model->ctx;
    const ds_ports *wiring = &channels->wiring->shared;
    uint32_t count = channels->wiring->channel_count - wiring->output_count;

    *sources = (struct sources){
        .model = model,
        .wiring = channels->wiring,
        .paths = paths,
        .packets = channels->packets,
        .region = region,
        .width = channels->width,
        .cycle_ps = channels->cycle_ps,
        .vc_count = model->vcs,
        .min_head_credits = traits.tail_credit ? wiring->buffer_size : 1,
        .items = DS_NEW(ctx, struct source, count),
        .count = count,
        .ready_bitmap = DS_NEW(ctx, uint64_t, count / 64 + 1),
        .rank_free_cycles = DS_NEW(ctx, double, model->fabric.ranks),
        .live_ranks = ds_live_ranks(ctx, &model->fabric),
        .random = ds_random_stream(ctx, 0),
        .hops = DS_NEW(ctx, ds_hop, model->routing_traits.max_hops + CACHE_LINE_SIZE),
    };
    /* A source with more VCs than the VC class that it feeds lets packets overtake each other, and
     * they then queue unevenly at the next router. */
    if (model->has_automatic_vcs && !ds_needs_tail_credit_vcs(traits)) {
        sources->vc_count =
            (uint32_t)ds_min(model->vcs, ds_max(DS_MIN_AUTOMATIC_VCS, ds_count_class_vcs(traits)));
    }
    for (uint32_t i = 0; i < count; i++) {
        sources->items[i].rank = wiring->outputs[wiring->output_count + i].node;
        sources->items[i].first_message = DS_NONE;
    }
    set_source_rates(sources, channels);
}

static uint64_t get_source_backlog(const void *state, uint32_t link)
{
    const struct sources *sources = state;

    return sources->items[get_link_source(sources->wiring, link)].backlog_bytes;
}

/* Returns the index of the source that sends a message, or DS_NONE if there is no route. With a
 * source for each link, this also selects the message's first link. */
static uint32_t select_source(struct sources *sources, struct message_state *state)
{
    const ds_network_model *model = sources->model;
    const ds_message *message = &state->message;
    uint32_t first_source = sources->wiring->first_source[message->src];
    uint32_t source_count = sources->wiring->first_source[message->src + 1] - first_source;
    bool has_router = model->fabric.nodes[message->src].relays;
    ds_hop *hops = sources->hops;

    if (message->hops > 1 && message->path) {
        struct explicit_path path = {message->path, message->hops, false};

        state->is_layered = path.is_layered = needs_path_layers(sources->paths, path, hops);
        if (!has_router) {
            state->route.stage =
                get_explicit_hop(sources->paths, path, 0, &state->route, hops).stage;
        }
    }
    if (has_router && source_count == 1) {
        return first_source;
    }
    if (message->path) {
        return get_link_source(sources->wiring, message->path[0]);
    }
    uint32_t hop_count = list_hops(model, message->src, &state->route, hops);
    uint32_t hop_index = 0;

    if (hop_count == 0) {
        return message->src == message->dst && source_count > 0 ? first_source : DS_NONE;
    }
    if (model->routing_traits.pick == DS_PICK_RANDOM &&
        hops[0].stage != hops[hop_count - 1].stage) {
        /* The hop also decides the route, as in O1TURN, and an oblivious routing ignores load. */
        hop_index = ds_random_below(&sources->random, hop_count);
    } else if (hop_count > 1) {
        hop_index =
            select_least_loaded_hop(hops, hop_count, get_source_backlog, sources, &sources->random);
    }
    if (!has_router) {
        state->route.stage = hops[hop_index].stage;
    } else if (hop_count > 1 && model->routing_traits.pick != DS_PICK_ANY) {
        state->first_hop_index = hop_index;
    }
    return get_link_source(sources->wiring, hops[hop_index].link);
}

static void mark_ready_if_active(struct sources *sources, uint32_t index)
{
    /* Only for speed: no branch. */
    sources->ready_bitmap[index / 64] |= (uint64_t)sources->items[index].is_active << index % 64;
}

static void append_message(struct sources *sources, struct source *source, uint32_t message_id)
{
    struct message_state *messages = sources->packets->messages.items;

    messages[message_id].next = DS_NONE;
    if (source->first_message == DS_NONE) {
        source->first_message = message_id;
    } else {
        messages[source->last_message].next = message_id;
    }
    source->last_message = message_id;
}

bool enqueue_message(struct sources *sources, const ds_message *message)
{
    ds_network_model *model = sources->model;
    uint32_t message_id = POOL_ACQUIRE(model->ctx, &sources->packets->messages);
    struct message_state *state = &sources->packets->messages.items[message_id];

    /* Only for speed: a compound literal would clear the struct first. */
    state->message = *message;
    state->route = (ds_route){message->dst, DS_NONE, 0};
    state->remaining_bytes = message->bytes + message->padding;
    state->packet_count = 0;
    state->wire_bytes = ds_network_record_send(model, message);
    state->first_hop_index = DS_NONE;
    state->has_departed = state->is_layered = false;
    if (model->routing_traits.indirect) {
        const ds_counts *ranks = &sources->live_ranks;

        state->route.via = ranks->items[ds_random_below(&sources->random, (uint32_t)ranks->count)];
    }
    if (state->wire_bytes >> 32 >= sources->width.bytes) {
        return ds_refuse(model->ctx, nullptr, "a message of %s is past the limit of 2^32 flits",
                         ds_show_size(state->wire_bytes).text);
    }
    uint32_t index = select_source(sources, state);

    if (index == DS_NONE) {
        return ds_fail(model->ctx, "there is no route from rank %u to rank %u", message->src,
                       message->dst);
    }
    struct source *source = &sources->items[index];

    source->backlog_bytes += state->wire_bytes;
    if (message->connection &&
        !connection_enqueue(model->ctx, &sources->connection_queues, message_id,
                            (connection_key){message->connection, index, message->dst})) {
        return true; /* It waits for an earlier message of its connection. */
    }
    if (source->first_message == DS_NONE) {
        source->is_active = true;
        mark_ready_if_active(sources, index);
    }
    append_message(sources, source, message_id);
    return true;
}

void wake_sources(struct sources *sources, ds_flit_kind kind, const ds_flit *entries, size_t count)
{
    const ds_ports *wiring = &sources->wiring->shared;
    const uint32_t min_head_credits = sources->min_head_credits;

    for (size_t i = 0; i < count; i++) {
        uint32_t vc = entries[i].vc;

        if (kind == DS_FLIT_CREDIT) {
            uint32_t credits = ++wiring->credits[vc];

            if (credits != 1 && credits != min_head_credits) {
                continue;
            }
        }
        uint32_t index = (vc >> wiring->vc_bits) - wiring->output_count;

        if (kind != DS_FLIT_CREDIT) {
            sources->items[index].is_active = true;
        }
        mark_ready_if_active(sources, index);
    }
}

/* Creates the next packet of the source's first message. */
static void create_packet(struct sources *sources, struct source *source, uint32_t port)
{
    const struct port_width *width = &sources->width;
    struct message_state *state = &sources->packets->messages.items[source->first_message];
    const ds_message *message = &state->message;
    uint64_t payload = ds_min(state->remaining_bytes, width->max_payload);
    uint64_t wire_bytes = ds_wire_bytes(sources->model, payload);
    uint64_t flit_bytes = width->bytes;

    if (width->has_narrow_ports) {
        flit_bytes = ds_max(flit_bytes, ds_min(wire_bytes / FLITS_PER_PACKET, MAX_FLIT_BYTES));
    }
    uint32_t flit_count = (uint32_t)ds_max(1, ds_ceil_div(wire_bytes, flit_bytes));

    /* Equalizes the flits, since a short tail would idle the link until the next packet's cycle. */
    if (payload < state->remaining_bytes && flit_bytes == width->bytes) {
        flit_bytes = ds_ceil_div(wire_bytes, flit_count);
    }
    source->packet_id = acquire_packet(sources->packets);
    source->remaining_flits = flit_count;
    source->next_kind = DS_FLIT_HEAD;
    sources->packets->metadata.items[source->packet_id] = (struct packet_metadata){
        .path = {message->path, message->hops, state->is_layered},
        .first_hop_index = state->first_hop_index,
        .message_id = source->first_message,
        .flit_bytes = flit_bytes,
        .tail_bytes = wire_bytes - (flit_count - 1) * flit_bytes,
        .max_cycles_per_byte = width->min_cycles_per_byte,
    };
    ds_packet *packet = ds_get_packet(&sources->wiring->shared, source->packet_id);

    *packet = (ds_packet){
        .wire_bytes = wire_bytes,
        .flit_count = flit_count,
        .random_seed = (uint32_t)ds_random_next(&sources->random),
        .route = state->route,
        .has_fixed_hops = message->path || state->first_hop_index != DS_NONE,
    };
    ds_record_hop(&sources->wiring->shared, packet,
                  &(ds_output_candidate){.port = port, .route_stage = state->route.stage});
    if (!state->has_departed && message->statistics) {
        message->statistics->departed =
            convert_cycles_to_time((double)sources->cycle, sources->cycle_ps);
    }
    state->has_departed = true;
    state->remaining_bytes -= payload;
    state->packet_count++;
}

/* Starts the next packet, if some VC has enough credits. */
static bool try_start_packet(struct sources *sources, struct source *source, uint32_t port)
{
    const ds_ports *wiring = &sources->wiring->shared;
    const uint32_t *credits = &wiring->credits[port << wiring->vc_bits];

    assert(source->first_message != DS_NONE);
    for (uint32_t i = 0, vc_index = source->next_vc; i < sources->vc_count; i++, vc_index++) {
        vc_index = vc_index < sources->vc_count ? vc_index : 0;
        if (credits[vc_index] >= sources->min_head_credits) {
            source->next_vc = vc_index + 1;
            create_packet(sources, source, port);
            return true;
        }
    }
    return false;
}

/* If `cycle` is in the future, deactivates the source until then and returns true. */
static bool sleep_until(struct sources *sources, struct source *source, uint32_t vc, double cycle)
{
    uint64_t wake_cycle = round_down_cycles(cycle);

    if (wake_cycle <= sources->cycle) {
        return false;
    }
    struct timing_wheel *wheel = &sources->region->wheel;

    source->is_active = false;
    schedule_wheel_entry(wheel, wake_cycle, get_bucket_index(wheel->region_index, SOURCE_TIMER),
                         (ds_flit){vc, 0});
    return true;
}

/* Reserves the next flit's time on a slow link and under the rank's injection limit. Returns false
 * if the flit must wait. */
static bool reserve_injection_time(struct sources *sources, struct source *source, uint32_t vc)
{
    if (source->has_reservation) {
        source->has_reservation = false;
        return true;
    }
    if (sleep_until(sources, source, vc, source->free_cycle)) {
        return false;
    }
    const struct packet_metadata *metadata = &sources->packets->metadata.items[source->packet_id];
    uint64_t bytes = source->remaining_flits > 1 ? metadata->flit_bytes : metadata->tail_bytes;
    double rank_cycles_per_byte = sources->width.injection_cycles_per_byte;
    double now = (double)sources->cycle;
    double start_cycle = MAX(source->free_cycle, now);

    if (rank_cycles_per_byte > 0) {
        double rank_start_cycle = MAX(sources->rank_free_cycles[source->rank], now);

        sources->rank_free_cycles[source->rank] =
            rank_start_cycle + (double)bytes * rank_cycles_per_byte;
        start_cycle = MAX(start_cycle, rank_start_cycle);
        source->has_reservation = sleep_until(sources, source, vc, start_cycle);
    }
    source->free_cycle =
        start_cycle + (double)bytes * MAX(source->cycles_per_byte, rank_cycles_per_byte);
    return !source->has_reservation;
}

/* The source has sent a tail flit, and moves on to its next connection. */
static void finish_packet(struct sources *sources, struct source *source)
{
    uint32_t message_id = source->first_message;
    const struct message_state *state = &sources->packets->messages.items[message_id];

    source->first_message = state->next;
    if (state->remaining_bytes > 0) {
        append_message(sources, source, message_id);
        return;
    }
    if (state->message.sent.target) {
        uint64_t cycle = ds_max(sources->cycle + 1, round_down_cycles(source->free_cycle));

        ds_reply_at(sources->model->ctx, state->message.sent,
                    convert_cycles_to_time((double)cycle, sources->cycle_ps));
    }
    source->backlog_bytes -= state->wire_bytes;
    if (state->message.connection) {
        uint32_t successor = connection_dequeue(&sources->connection_queues, message_id);

        if (successor != DS_NONE) {
            append_message(sources, source, successor);
        }
    }
    source->is_active = source->first_message != DS_NONE;
}

/* Returns whether the source may be able to send in the next cycle. */
static inline bool step_source(struct sources *sources, const ds_channels *channels, uint32_t index)
{
    const ds_ports *wiring = &sources->wiring->shared;
    struct source *source = &sources->items[index];
    uint32_t port = wiring->output_count + index;

    if (source->remaining_flits == 0 && !try_start_packet(sources, source, port)) {
        return false;
    }
    uint32_t vc = port << wiring->vc_bits | (source->next_vc - 1);
    bool is_rate_limited = source->cycles_per_byte + sources->width.injection_cycles_per_byte > 0;

    if (wiring->credits[vc] == 0) {
        return false;
    }
    if (is_rate_limited && !reserve_injection_time(sources, source, vc)) {
        return false;
    }
    wiring->credits[vc]--;
    source->remaining_flits--;
    ds_forward_flit(channels, (ds_flit){vc, source->packet_id}, source->next_kind,
                    source->remaining_flits == 0, 0);
    source->next_kind = DS_FLIT_BODY;
    if (source->remaining_flits == 0) {
        finish_packet(sources, source);
    }
    if (is_rate_limited && source->is_active) {
        sleep_until(sources, source, vc, source->free_cycle);
    }
    return source->is_active;
}

bool step_sources(struct sources *sources)
{
    const ds_channels channels = ds_get_channels(&sources->region->shared);
    const uint32_t word_count = sources->count / 64 + 1;
    uint64_t any_ready = 0;

    sources->cycle = sources->region->shared.cycle;
    for (uint32_t i = 0; i < word_count; i++) {
        uint64_t ready = 0;

        for (uint64_t bits = sources->ready_bitmap[i]; bits; bits &= bits - 1) {
            uint32_t bit = (uint32_t)__builtin_ctzll(bits);

            /* Only for speed: no branch. */
            ready |= (uint64_t)step_source(sources, &channels, i * 64 + bit) << bit;
        }
        sources->ready_bitmap[i] = ready;
        any_ready |= ready;
    }
    return any_ready != 0;
}
