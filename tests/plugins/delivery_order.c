/* A workload that checks delivery order. At time 0 every rank r sends one message to rank r + 2, in
 * a permuted order of ranks. */
#include <desim/network.h>

enum { RANK_STRIDE = 37 }; /* coprime to the rank count, so that each rank sends once */

struct delivery_order {
    ds_network network;
    uint64_t delivered_count, in_order_count;
};

static bool delivery_order_start(ds_context *ctx, void *state)
{
    const ds_network *network = &((struct delivery_order *)state)->network;
    uint32_t rank_count = network->calls->model(network->state)->fabric.ranks;

    for (uint32_t index = 0; index < rank_count; index++) {
        ds_message message = {.src = index * RANK_STRIDE % rank_count,
                              .dst = (index * RANK_STRIDE + 2) % rank_count,
                              .bytes = 1000,
                              .delivered = ds_reply_to(ctx, 0, index, 0)};

        network->calls->send(network->ctx, network->state, &message);
    }
    return true;
}

static void handle_delivery(ds_context *, void *state, const ds_event *event)
{
    struct delivery_order *order = state;

    if (event->tag == order->delivered_count) {
        order->in_order_count++;
    }
    order->delivered_count++;
}

static const ds_port ports[] = {DS_TIMER("delivered", handle_delivery), DS_END};

static const ds_field fields[] = {
    DS_NEEDS_NETWORK(struct delivery_order, network),
    DS_STAT(struct delivery_order, in_order_count, "Messages that were delivered in send order"),
    DS_END,
};

DS_PLUGIN(workload, delivery_order, struct delivery_order, .fields = fields, .ports = ports,
          .start = delivery_order_start, .summary = "Checks the order of delivery");
