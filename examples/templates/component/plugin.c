/* A component that communicates through ports: a relay that forwards a token after `delay`,
 * until the token has made `hops` hops. See <desim/plugin.h>. */
#include <desim/plugin.h>

enum { IN, OUT };

struct relay {
    ds_time delay;
    uint32_t hops;
    uint64_t received;
};

static bool relay_start(ds_context *ctx, void *state)
{
    const struct relay *relay = state;

    if (ds_index(ctx) == 0) {
        ds_send(ctx, OUT, 0, relay->delay, 0, 1);
    }
    return true;
}

/* The event's data counts the token's hops. */
static void relay_receive(ds_context *ctx, void *state, const ds_event *event)
{
    struct relay *relay = state;

    relay->received++;
    if (event->data < relay->hops) {
        uint32_t next = (ds_index(ctx) + 1) % ds_peers(ctx, OUT);

        ds_send(ctx, OUT, next, relay->delay, 0, event->data + 1);
    }
}

static const ds_port ports[] = {
    [IN] = DS_INPUT("in", relay_receive, "Receives the token"),
    [OUT] = DS_OUTPUT("out", "Sends the token"),
    DS_END,
};

static const ds_field fields[] = {
    DS_TIME(struct relay, delay, "10ns", "Delay before it forwards the token"),
    DS_COUNT(struct relay, hops, "100", "Total number of hops", .min = 1),
    DS_STAT(struct relay, received, "Tokens received"),
    DS_END,
};

DS_PLUGIN(component, plugin_name, struct relay, .summary = "My component", .fields = fields,
          .ports = ports, .start = relay_start);
