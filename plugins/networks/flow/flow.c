/* The flow network. A message is a fluid flow that occupies all links of its path at once, at its
 * max-min fair rate, and is delivered ds_path_delay() after its last byte has left. The messages of
 * a connection are sent in FIFO order. Flows that complete at the same time do so in start order.
 *
 * Not modeled: queues, buffers, and the convergence time of congestion control. */
#include "max_min.h"

#include "plugins/common/connection_queue.h"
#include <desim/network.h>

enum flow_timer { COMPLETION, SOLVE };

/* The part of a flow's state that the solver does not need. */
struct message_state {
    ds_reply sent, delivered;
    ds_time start_time, path_delay;
    uint64_t wire_bytes;
    ds_message_statistics *statistics;
};

/* Completion times are rounded up to a picosecond. A flow that starts on the same first link at
 * that `time` is credited with the `bytes` that could have been sent meanwhile. */
struct rounding_credit {
    ds_time time;
    double bytes;
};

struct flow_network {
    ds_network_model model;
    ds_router router;
    struct max_min_solver solver;            /* resources: the links, then the injection limits */
    DS_ARRAY(struct message_state) messages; /* by flow id */
    connection_queues connection_queues;
    struct rounding_credit *rounding_credits; /* by link */
    ds_time timer_time; /* of the valid COMPLETION event, or DS_NEVER; others are stale */
    bool is_solve_scheduled;
    bool monitors_links; /* some link fails, or link activity is observed */
};

/* A stale COMPLETION event cannot lengthen the run: the bottleneck link of its flow had work until
 * that time. */
static void schedule_next_event(ds_context *ctx, struct flow_network *network)
{
    ds_time completion_time = completion_heap_get_first_time(&network->solver.completions);

    if (network->solver.needs_solve) {
        if (!network->is_solve_scheduled) {
            ds_wake_at(ctx, SOLVE, ds_now(ctx), 0, 0);
        }
        network->is_solve_scheduled = true;
    } else if (completion_time < network->timer_time) {
        network->timer_time = completion_time;
        ds_wake_at(ctx, COMPLETION, completion_time, 0, 0);
    }
}

static void handle_solve(ds_context *ctx, void *state, const ds_event *event)
{
    struct flow_network *network = state;

    network->is_solve_scheduled = false;
    max_min_solve(&network->solver, event->time);
    schedule_next_event(ctx, network);
}

/* With an injection limit, the last resource of each flow is not a link. */
static uint32_t count_hops(const struct flow_network *network, uint32_t flow_id)
{
    uint32_t path_length = network->solver.flows.items[flow_id].path_length;

    return network->model.injection > 0 ? path_length - 1 : path_length;
}

/* Checks the links of a completed flow for failure, and publishes their activity to observers. */
static void monitor_links(struct flow_network *network, uint32_t flow_id, ds_time now)
{
    ds_network_model *model = &network->model;
    const ds_link *links = model->fabric.links.items;
    const struct message_state *message = &network->messages.items[flow_id];
    const uint32_t *path = max_min_get_path(&network->solver, flow_id);
    uint32_t hop_count = count_hops(network, flow_id);

    for (uint32_t hop = 0; hop < hop_count; hop++) {
        if (now > links[path[hop]].fails_at) {
            ds_network_report_link_failure(model, path[hop], links[path[0]].src,
                                           links[path[hop_count - 1]].dst);
        }
        if (model->observed & DS_ACTIVITY_LINK) {
            ds_publish(&model->observers, &(ds_activity){.kind = DS_ACTIVITY_LINK,
                                                         .start = message->start_time,
                                                         .end = now,
                                                         .where = path[hop],
                                                         .bytes = message->wire_bytes});
        }
    }
}

static inline void start_flow(struct flow_network *network, uint32_t flow_id, ds_time now)
{
    struct message_state *message = &network->messages.items[flow_id];
    uint32_t first_link = max_min_get_path(&network->solver, flow_id)[0];
    struct rounding_credit *credit = &network->rounding_credits[first_link];
    double credited_bytes = credit->time == now ? credit->bytes : 0;

    max_min_start_flow(&network->solver, flow_id, now,
                       (double)(int64_t)message->wire_bytes - credited_bytes);
    credit->bytes = 0;
    message->start_time = now;
    if (message->statistics) {
        *message->statistics =
            (ds_message_statistics){.departed = now, .hops = count_hops(network, flow_id)};
    }
}

static inline void complete_flow(ds_context *ctx, struct flow_network *network, uint32_t flow_id,
                                 ds_time now)
{
    const struct flow *flow = &network->solver.flows.items[flow_id];
    const struct message_state *message = &network->messages.items[flow_id];
    uint32_t successor_id = connection_dequeue(&network->connection_queues, flow_id);

    max_min_end_flow(&network->solver, flow_id);
    network->rounding_credits[max_min_get_path(&network->solver, flow_id)[0]] =
        (struct rounding_credit){now, flow->rate * (double)(int64_t)(now - flow->update_time) -
                                          flow->remaining_bytes};
    if (network->monitors_links) {
        monitor_links(network, flow_id, now);
    }
    if (message->sent.target) {
        ds_reply_at(ctx, message->sent, now);
    }
    ds_reply_at(ctx, message->delivered, now + message->path_delay);
    if (successor_id != DS_NONE) {
        start_flow(network, successor_id, now);
    }
}

static void handle_completion(ds_context *ctx, void *state, const ds_event *event)
{
    struct flow_network *network = state;
    const struct completion_heap *completions = &network->solver.completions;

    if (event->time != network->timer_time) {
        return;
    }
    network->timer_time = DS_NEVER;
    while (completion_heap_get_first_time(completions) <= event->time) {
        complete_flow(ctx, network, completion_heap_get_first_flow(completions), event->time);
    }
    schedule_next_event(ctx, network);
}

static void flow_send(ds_context *ctx, void *state, const ds_message *message)
{
    struct flow_network *network = state;
    ds_network_model *model = &network->model;
    uint64_t wire_bytes = ds_network_record_send(model, message);
    uint32_t hop_count = message->hops;
    const uint32_t *path = message->path;

    if (!path) {
        path = ds_network_select_path(model, message->src, message->dst, wire_bytes, &hop_count);
    }
    if (!path) {
        return;
    }
    uint32_t injection_resource_id =
        model->injection > 0 ? (uint32_t)model->fabric.links.count + message->src : DS_NONE;
    uint32_t flow_id =
        max_min_create_flow(&network->solver, path, hop_count, injection_resource_id);

    if (flow_id == network->messages.count) {
        (void)DS_PUSH(ctx, &network->messages);
    }
    network->messages.items[flow_id] =
        (struct message_state){.sent = message->sent,
                               .delivered = message->delivered,
                               .path_delay = ds_path_delay(model, path, hop_count),
                               .wire_bytes = wire_bytes,
                               .statistics = message->statistics};
    for (uint32_t hop = 0; hop < hop_count; hop++) {
        model->link_wire_bytes[path[hop]] += wire_bytes;
    }
    if (connection_enqueue(ctx, &network->connection_queues, flow_id,
                           (connection_key){message->connection, path[0], message->dst})) {
        start_flow(network, flow_id, ds_now(ctx));
        schedule_next_event(ctx, network);
    }
}

static bool flow_setup(ds_context *ctx, void *state)
{
    struct flow_network *network = state;
    const ds_network_model *model = &network->model;

    if (!ds_network_setup(ctx, &network->model, network->router, 0)) {
        return false;
    }
    size_t link_count = model->fabric.links.count;
    double *capacities = DS_NEW(ctx, double, link_count + model->fabric.ranks);

    network->monitors_links = model->observed & DS_ACTIVITY_LINK;
    for (size_t id = 0; id < link_count; id++) {
        capacities[id] = model->fabric.links.items[id].bandwidth / (double)DS_SECOND;
        if (model->fabric.links.items[id].fails_at != DS_NEVER) {
            network->monitors_links = true;
        }
    }
    for (uint32_t rank = 0; rank < model->fabric.ranks; rank++) {
        capacities[link_count + rank] = model->injection / (double)DS_SECOND;
    }
    max_min_init(ctx, &network->solver, capacities, link_count + model->fabric.ranks);
    ds_free(ctx, capacities);
    network->rounding_credits = DS_NEW(ctx, struct rounding_credit, link_count);
    network->timer_time = DS_NEVER;
    return true;
}

static const ds_network_calls network_calls = {.model = ds_network_get_model, .send = flow_send};
static const ds_offer offers[] = {DS_OFFER("network", network_calls), DS_END};

static const ds_port ports[] = {
    [COMPLETION] = DS_TIMER("end", handle_completion),
    [SOLVE] = DS_TIMER("solve", handle_solve),
    DS_END,
};

static const ds_field fields[] = {
    DS_FIELDS(struct flow_network, model, ds_network_fields),
    DS_NEED(struct flow_network, router, "router", DS_OPTIONAL,
            "The router whose zero-load delay is added"),
    DS_END,
};

DS_PLUGIN(network, flow, struct flow_network,
          .summary = "Messages as flows that share links max-min fairly", .fields = fields,
          .ports = ports, .offers = offers, .is_hardware = true, .setup = flow_setup,
          .check = ds_network_check, .finish = ds_network_finish);
