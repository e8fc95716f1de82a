/* Executes compiled schedules. A node's rounds are sent sequentially: the next starts when the
 * previous one has left the sender or, in a send window of one, has been delivered. An empty
 * transfer sends nothing and takes no time. Nothing happens at a member before it has joined. */
#include "token_engine.h"

/* Only for speed: an event handler is compiled as one function, without its rare paths. */
#define HOT_PATH [[gnu::flatten]]
#define RARE_PATH [[gnu::noinline]]

enum {
    MIN_PREFETCH_NODE_COUNT = 1 << 14, /* smaller schedules fit in the cache */
    PREFETCH_EVENT_DISTANCE = 4,
    MAX_PREFETCH_EDGES = 4,
};

struct token_engine create_token_engine(struct backend *backend, struct completions *completions,
                                        uint32_t in_flight_limit)
{
    const ds_fabric *fabric = &backend->model->fabric;
    uint32_t *link_ids = DS_NEW(backend->ctx, uint32_t, fabric->links.count);

    for (uint32_t link = 0; link < fabric->links.count; link++) {
        link_ids[link] = link;
    }
    return (struct token_engine){
        .backend = backend,
        .table = {.ctx = backend->ctx, .completions = completions},
        .windows = create_send_windows(backend->ctx, fabric, in_flight_limit),
        .link_ids = link_ids,
    };
}

static struct node_counters *get_counters(const struct execution *execution,
                                          const struct node *node, uint32_t shift)
{
    assert(node->counter_offset != DS_NONE);
    return (struct node_counters *)(execution->counter_words + node->counter_offset +
                                    shift * count_counter_words(node));
}

static ds_reply create_firing_reply(const struct backend *backend, enum port port,
                                    const struct execution *execution, struct firing firing)
{
    return create_reply(backend, port, execution->id, (uint64_t)firing.shift << 32 | firing.node);
}

static struct firing decode_firing(const ds_event *event)
{
    return (struct firing){(uint32_t)event->data, (uint32_t)(event->data >> 32)};
}

/* ---- Sending and reducing ---- */

/* Returns DS_NONE if no path or lane fixes the first link from rank `src` to rank `dst`. */
static inline uint32_t find_first_link(const struct token_engine *engine,
                                       const struct compiled_schedule *compiled,
                                       const struct node *node, uint32_t src, uint32_t dst)
{
    const struct node_attributes *attributes = get_attributes(compiled, node);

    if (attributes->hop_count > 0) {
        return attributes->hop_count == 1 ? node->path : compiled->source->paths.items[node->path];
    }
    if (attributes->lane == DS_NONE) {
        return DS_NONE;
    }
    const ds_fabric *fabric = &engine->backend->model->fabric;
    uint32_t link_count = ds_link_count(fabric, src, dst);

    return link_count > 0 ? ds_link_find(fabric, src, dst, attributes->lane % link_count) : DS_NONE;
}

/* The window of a rotating node depends on the shift, so it is not cached. */
RARE_PATH static struct send_window *find_node_window(struct token_engine *engine,
                                                      const struct execution *execution,
                                                      struct firing firing)
{
    const struct node *node = &execution->compiled->nodes[firing.node];
    const struct node_attributes *attributes = get_attributes(execution->compiled, node);
    uint32_t src = execution->ranks[shift_member(attributes, node->src, firing.shift)];
    uint32_t dst = execution->ranks[shift_member(attributes, node->dst, firing.shift)];
    struct send_window *window = find_send_window(
        &engine->windows, src, dst, find_first_link(engine, execution->compiled, node, src, dst));

    if (!attributes->rotation) {
        execution->schedule_state->node_windows[firing.node] = window;
    }
    return window;
}

/* Returns nullptr if transfers in flight are not limited. */
static struct send_window *get_node_window(struct token_engine *engine,
                                           const struct execution *execution, struct firing firing)
{
    if (engine->windows.link_limit == 0) {
        return nullptr;
    }
    struct send_window *window = execution->schedule_state->node_windows[firing.node];

    return window ? window : find_node_window(engine, execution, firing);
}

static void send_transfer(struct token_engine *engine, const struct execution *execution,
                          struct firing firing, uint64_t elements, bool needs_sent_reply)
{
    const struct compiled_schedule *compiled = execution->compiled;
    const struct node *node = &compiled->nodes[firing.node];
    const struct node_attributes *attributes = get_attributes(compiled, node);
    uint64_t bytes = elements * compiled->source->collective.element_bytes;
    ds_message message = {
        .src = execution->ranks[shift_member(attributes, node->src, firing.shift)],
        .dst = execution->ranks[shift_member(attributes, node->dst, firing.shift)],
        .bytes = bytes,
        .padding = ds_max(attributes->pad_bytes, bytes) - bytes,
        .delivered = create_firing_reply(engine->backend, PORT_DELIVERED, execution, firing),
    };

    if (needs_sent_reply) {
        message.sent = create_firing_reply(engine->backend, PORT_SENT, execution, firing);
    }
    if (attributes->hop_count > 1) {
        /* An algorithm that fixes entire paths has planned each transfer's bandwidth on their
         * links. In one connection, all transfers between two ranks would count as one flow. */
        message.path = &compiled->source->paths.items[node->path];
        message.hops = attributes->hop_count;
    } else {
        uint32_t link = find_first_link(engine, compiled, node, message.src, message.dst);

        if (link != DS_NONE) {
            message.path = &engine->link_ids[link];
            message.hops = 1;
        }
        message.connection = execution->schedule_state->connection;
    }
    send_message(engine->backend, &message);
}

/* Starts one round's reduction on the accelerator. Returns false if the reduction takes no time. */
static bool start_reduction(struct backend *backend, const struct execution *execution,
                            struct firing firing, uint32_t round)
{
    if (backend->accelerator_count == 0) {
        return false;
    }
    const struct compiled_schedule *compiled = execution->compiled;
    const struct node *node = &compiled->nodes[firing.node];
    const struct node_attributes *attributes = get_attributes(compiled, node);
    uint32_t rank = execution->ranks[shift_member(attributes, node->dst, firing.shift)];
    const ds_accelerator *accelerator = get_accelerator(backend, rank);
    uint32_t element_bytes = compiled->source->collective.element_bytes;
    uint64_t elements = count_round_elements(compiled, attributes, firing.shift, round);

    if (attributes->pad_bytes > elements * element_bytes) {
        elements = attributes->pad_bytes / element_bytes;
    }
    if (elements == 0 || !accelerator->calls->reduce) {
        return false;
    }
    ds_reply reply = create_firing_reply(backend, PORT_REDUCED, execution, firing);

    accelerator->calls->reduce(accelerator->ctx, accelerator->state, rank, elements, element_bytes,
                               attach_cause(backend, reply));
    return true;
}

/* ---- Firing ---- */

/* Starts one round of a node. `has_successor` tells whether its node or queue has more to send.
 * Returns whether that successor must wait for release_sender(). */
static bool fire_round(struct token_engine *engine, struct execution *execution,
                       struct firing firing, uint32_t round, bool has_successor)
{
    const struct compiled_schedule *compiled = execution->compiled;
    const struct node_attributes *attributes =
        get_attributes(compiled, &compiled->nodes[firing.node]);
    uint64_t elements = 0;

    if (is_transfer(attributes)) {
        elements = count_round_elements(compiled, attributes, firing.shift, round);
    } else if (attributes->kind == NODE_REDUCTION &&
               start_reduction(engine->backend, execution, firing, round)) {
        return false;
    }
    if (!is_transfer(attributes) || (elements == 0 && attributes->pad_bytes == 0)) {
        *DS_PUSH(engine->table.ctx, &engine->table.completions->firings) =
            (struct firing_completion){execution, firing};
        return false;
    }
    struct send_window *window = get_node_window(engine, execution, firing);
    bool needs_sent_reply = has_successor && !(window && window->limit == 1);

    if (window) {
        if (window->in_flight_count == window->limit) {
            *DS_PUSH(engine->table.ctx, &window->pending) =
                (struct pending_transfer){execution, firing, round, needs_sent_reply};
            return has_successor;
        }
        window->in_flight_count++;
    }
    send_transfer(engine, execution, firing, elements, needs_sent_reply);
    return has_successor;
}

static bool is_enabled(const struct execution *execution, const struct node *node,
                       const struct node_counters *counters)
{
    const struct node_attributes *attributes = get_attributes(execution->compiled, node);

    return counters->ready_input_count == node->input_count &&
           counters->next_round < attributes->round_count && attributes->phase <= execution->phase;
}

/* Takes one token from each input. Returns the round that they belong to. */
static uint32_t consume_tokens(const struct node *node, struct node_counters *counters)
{
    for (uint32_t input = 0; input < node->input_count; input++) {
        assert(counters->token_counts[input] > 0);
        if (--counters->token_counts[input] == 0) {
            counters->ready_input_count--;
        }
    }
    return counters->next_round++;
}

static void fire_queue(struct token_engine *engine, struct execution *execution,
                       struct queue_state *queue)
{
    const struct compiled_schedule *compiled = execution->compiled;

    while (!queue->is_busy && queue->next_node != DS_NONE) {
        uint32_t id = queue->next_node;
        const struct queue_entry *entry = &compiled->queue_entries[id];
        const struct node *node = &compiled->nodes[id];
        struct node_counters *counters = get_counters(execution, node, 0);

        if (!is_enabled(execution, node, counters)) {
            return;
        }
        uint32_t round = consume_tokens(node, counters);

        if (entry->ends_segment && round + 1 < get_attributes(compiled, node)->round_count) {
            queue->next_node = entry->segment_start;
        } else {
            queue->next_node = entry->ends_queue ? DS_NONE : id + 1;
        }
        queue->is_busy = fire_round(engine, execution, (struct firing){id, 0}, round,
                                    queue->next_node != DS_NONE);
    }
}

/* Fires the enabled rounds of a node, or of its queue. The node's sender must have joined. */
static void fire_ready_rounds(struct token_engine *engine, struct execution *execution,
                              struct firing firing)
{
    const struct node *node = &execution->compiled->nodes[firing.node];

    if (node->queue != DS_NONE) {
        fire_queue(engine, execution, &execution->queues[node->queue]);
        return;
    }
    if (node->counter_offset == DS_NONE) {
        fire_round(engine, execution, firing, 0, false);
        return;
    }
    struct node_counters *counters = get_counters(execution, node, firing.shift);

    while (!counters->is_busy && is_enabled(execution, node, counters)) {
        uint32_t round = consume_tokens(node, counters);
        bool has_successor = round + 1 < get_attributes(execution->compiled, node)->round_count;

        counters->is_busy = fire_round(engine, execution, firing, round, has_successor);
    }
}

/* Lets a node, or its queue, send its next transfer. */
static void release_sender(struct token_engine *engine, struct execution *execution,
                           struct firing firing)
{
    const struct node *node = &execution->compiled->nodes[firing.node];

    if (node->queue != DS_NONE) {
        execution->queues[node->queue].is_busy = false;
    } else if (node->counter_offset != DS_NONE) {
        get_counters(execution, node, firing.shift)->is_busy = false;
    } else {
        return;
    }
    fire_ready_rounds(engine, execution, firing);
}

/* ---- Completion ---- */

/* Stores a token if `member`, before the shift, has not joined. Returns whether it did. */
RARE_PATH static bool defer_token(struct token_engine *engine, struct execution *execution,
                                  uint32_t member, struct edge edge, uint32_t shift)
{
    const struct compiled_schedule *compiled = execution->compiled;

    member = shift_member(get_attributes(compiled, &compiled->nodes[edge.node]), member, shift);
    if (has_joined(execution, member)) {
        return false;
    }
    uint32_t index = (uint32_t)execution->deferred_tokens.count;
    uint32_t tail = execution->members[member].last_deferred;
    struct deferred_token *token = DS_PUSH(engine->table.ctx, &execution->deferred_tokens);

    *token = (struct deferred_token){edge, shift, .next = index};
    if (tail != DS_NONE) {
        token->next = execution->deferred_tokens.items[tail].next;
        execution->deferred_tokens.items[tail].next = index;
    }
    execution->members[member].last_deferred = index;
    return true;
}

static void add_token(struct token_engine *engine, struct execution *execution, struct edge edge,
                      uint32_t shift)
{
    const struct node *node = &execution->compiled->nodes[edge.node];

    if (execution->unjoined_count > 0 && defer_token(engine, execution, node->src, edge, shift)) {
        return;
    }
    if (node->counter_offset != DS_NONE) {
        struct node_counters *counters = get_counters(execution, node, shift);

        if (++counters->token_counts[edge.input] > 1) {
            return;
        }
        if (++counters->ready_input_count < node->input_count) {
            return;
        }
    }
    fire_ready_rounds(engine, execution, (struct firing){edge.node, shift});
}

/* Releases the barrier at the end of the current phase. */
RARE_PATH static void start_next_phase(struct token_engine *engine, struct execution *execution)
{
    const struct compiled_schedule *compiled = execution->compiled;
    struct id_span ids = get_values(&compiled->phase_nodes, ++execution->phase);

    execution->phase_remaining_count = compiled->phase_completion_counts[execution->phase];
    for (uint32_t i = 0; i < ids.count; i++) {
        const struct node *node = &compiled->nodes[ids.items[i]];
        const struct node_attributes *attributes = get_attributes(compiled, node);

        for (uint32_t shift = 0; shift < get_shift_count(attributes); shift++) {
            if (has_joined(execution, shift_member(attributes, node->src, shift))) {
                fire_ready_rounds(engine, execution, (struct firing){ids.items[i], shift});
            }
        }
    }
}

/* A member that has not joined is finished when it joins. */
static void count_member_completion(struct token_engine *engine, struct execution *execution,
                                    uint32_t member)
{
    assert(execution->members[member].remaining_count > 0);
    if (--execution->members[member].remaining_count == 0 && has_joined(execution, member)) {
        finish_member(&engine->table, execution, member);
    }
}

HOT_PATH void complete_firing(struct token_engine *engine, struct execution *execution,
                              struct firing firing)
{
    const struct compiled_schedule *compiled = execution->compiled;
    const struct node *node = &compiled->nodes[firing.node];
    const struct node_attributes *attributes = get_attributes(compiled, node);
    uint32_t sender = shift_member(attributes, node->src, firing.shift);
    uint32_t receiver = shift_member(attributes, node->dst, firing.shift);

    assert(attributes->phase == execution->phase);
    for (uint32_t i = node[0].first_edge; i < node[1].first_edge; i++) {
        add_token(engine, execution, compiled->edges[i], firing.shift);
    }
    if (--execution->phase_remaining_count == 0 && execution->phase + 1 < compiled->phase_count) {
        start_next_phase(engine, execution);
    }
    count_member_completion(engine, execution, sender);
    count_member_completion(engine, execution, receiver);
}

static void receive_transfer(struct token_engine *engine, struct execution *execution,
                             struct firing firing)
{
    const struct node *node = &execution->compiled->nodes[firing.node];
    const struct node_attributes *attributes = get_attributes(execution->compiled, node);
    struct edge arrival = {firing.node, DS_NONE};

    if (execution->unjoined_count > 0 &&
        defer_token(engine, execution, node->dst, arrival, firing.shift)) {
        return;
    }
    /* Rounds differ by at most one element, so each is reduced in the time of the last. */
    if (attributes->kind == NODE_REDUCING_TRANSFER &&
        start_reduction(engine->backend, execution, firing, attributes->round_count - 1)) {
        return;
    }
    complete_firing(engine, execution, firing);
}

/* ---- Events ---- */

RARE_PATH static void send_pending_transfer(struct token_engine *engine, struct send_window *window)
{
    struct pending_transfer transfer = pop_pending_transfer(window);
    const struct compiled_schedule *compiled = transfer.execution->compiled;
    const struct node_attributes *attributes =
        get_attributes(compiled, &compiled->nodes[transfer.firing.node]);

    window->in_flight_count++;
    send_transfer(engine, transfer.execution, transfer.firing,
                  count_round_elements(compiled, attributes, transfer.firing.shift, transfer.round),
                  transfer.needs_sent_reply);
}

/* Returns the node of the event `distance` after `current`, if its port and tag are the same. */
static const struct node *peek_event_node(const ds_context *ctx, const struct node *nodes,
                                          const ds_event *current, uint32_t distance)
{
    const ds_event *event = ds_event_ahead(ctx, distance);

    if (!event || event->target != current->target || event->tag != current->tag) {
        return nullptr;
    }
    return &nodes[decode_firing(event).node];
}

static uint32_t count_prefetch_edges(const struct node *node)
{
    return node ? MIN(node[1].first_edge - node[0].first_edge, MAX_PREFETCH_EDGES) : 0;
}

/* Only for speed: software-pipelined prefetching. A delivery reads its node, the node's edges,
 * their consumers, and those nodes' counters. Each is prefetched for a nearer event than the one
 * before. */
RARE_PATH static void prefetch_deliveries(const ds_context *ctx, const struct execution *execution,
                                          const ds_event *current)
{
    const struct node *nodes = execution->compiled->nodes;
    const struct edge *edges = execution->compiled->edges;
    const struct node *node = peek_event_node(ctx, nodes, current, 4 * PREFETCH_EVENT_DISTANCE);

    __builtin_prefetch(node);
    node = peek_event_node(ctx, nodes, current, 3 * PREFETCH_EVENT_DISTANCE);
    if (node) {
        __builtin_prefetch(&edges[node->first_edge]);
        __builtin_prefetch(node + 1);
    }
    node = peek_event_node(ctx, nodes, current, 2 * PREFETCH_EVENT_DISTANCE);
    for (uint32_t i = 0; i < count_prefetch_edges(node); i++) {
        __builtin_prefetch(&nodes[edges[node->first_edge + i].node]);
    }
    node = peek_event_node(ctx, nodes, current, PREFETCH_EVENT_DISTANCE);
    for (uint32_t i = 0; i < count_prefetch_edges(node); i++) {
        uint32_t offset = nodes[edges[node->first_edge + i].node].counter_offset;

        __builtin_prefetch(execution->counter_words + (offset == DS_NONE ? 0 : offset));
    }
}

HOT_PATH void handle_transfer_delivered(struct token_engine *engine, const ds_event *event)
{
    struct execution *execution = engine->table.executions.items[event->tag];
    struct firing firing = decode_firing(event);
    struct send_window *window = get_node_window(engine, execution, firing);

    if (execution->compiled->node_count > MIN_PREFETCH_NODE_COUNT) {
        prefetch_deliveries(engine->table.ctx, execution, event);
    }
    if (window) {
        assert(window->in_flight_count > 0);
        window->in_flight_count--;
        if (window->pending.count > 0) {
            send_pending_transfer(engine, window);
        }
        if (window->limit == 1) {
            release_sender(engine, execution, firing);
        }
    }
    receive_transfer(engine, execution, firing);
}

HOT_PATH void handle_transfer_sent(struct token_engine *engine, const ds_event *event)
{
    release_sender(engine, engine->table.executions.items[event->tag], decode_firing(event));
}

void handle_reduction_done(struct token_engine *engine, const ds_event *event)
{
    complete_firing(engine, engine->table.executions.items[event->tag], decode_firing(event));
}

/* In the order in which they were deferred. */
static void deliver_deferred_tokens(struct token_engine *engine, struct execution *execution,
                                    uint32_t tail)
{
    uint32_t index = tail;

    do {
        index = execution->deferred_tokens.items[index].next;
        struct deferred_token token = execution->deferred_tokens.items[index];

        if (token.edge.input == DS_NONE) {
            receive_transfer(engine, execution, (struct firing){token.edge.node, token.shift});
        } else {
            add_token(engine, execution, token.edge, token.shift);
        }
    } while (index != tail);
}

void start_member_nodes(struct token_engine *engine, struct execution *execution, uint32_t member)
{
    const struct compiled_schedule *compiled = execution->compiled;
    struct id_span fixed = get_values(&compiled->source_nodes, member);
    struct id_span rotating = get_values(&compiled->source_nodes, get_member_count(compiled));

    for (uint32_t i = 0; i < fixed.count; i++) {
        fire_ready_rounds(engine, execution, (struct firing){fixed.items[i], 0});
    }
    for (uint32_t i = 0; i < rotating.count; i++) {
        const struct node *node = &compiled->nodes[rotating.items[i]];
        uint32_t shift =
            ds_copy_moving(get_attributes(compiled, node)->rotation, node->src, member);

        fire_ready_rounds(engine, execution, (struct firing){rotating.items[i], shift});
    }
    if (execution->members[member].last_deferred != DS_NONE) {
        deliver_deferred_tokens(engine, execution, execution->members[member].last_deferred);
    }
}
