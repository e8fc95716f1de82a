/* workload/phold: the standard benchmark of event kernels. Each node sends `population` events at
 * time 0, and one for each that it receives, to a random node after a random delay. The delays come
 * from a table, so that any kernel can reproduce a run exactly. */
#include <desim/plugin.h>

#include <inttypes.h>
#include <math.h>

enum { IN_PORT, OUT_PORT };
enum distribution { EXPONENTIAL, CLOCKED, SKEWED };
constexpr int DELAY_COUNT = 4096;
constexpr int SEQUENCE_BITS = 40;
constexpr uint64_t FNV_PRIME = 0x100000001b3;

struct shared_config {
    uint64_t seed;
    uint32_t peer_count;
    ds_time delays[DELAY_COUNT];
};

/* An event accesses only the first four members, which share a cache line with kernel data. */
struct node {
    uint64_t next_event_id; /* node index << SEQUENCE_BITS | send count: the tie-breaking key */
    uint64_t delivery_time_sum;
    uint64_t order_hash; /* of the ids of the received events */
    const struct shared_config *config;
    enum distribution delay;
    uint32_t population;
    const char *checksum, *order_fingerprint;
};

static ds_time compute_delay(enum distribution distribution, uint64_t index)
{
    double quantile = ((double)index + 0.5) / DELAY_COUNT;

    switch (distribution) {
    case EXPONENTIAL:
        return 100 * DS_NS + (ds_time)(-1e6 * log(quantile));
    case CLOCKED:
        return DS_NS * (1 + index % 8);
    default:
        return (ds_time)(DS_NS * pow(10, 9 * quantile));
    }
}

static const struct shared_config *create_config(ds_context *ctx, enum distribution distribution)
{
    struct shared_config *config = DS_NEW(ctx, struct shared_config, 1);

    config->seed = (ds_seed(ctx) - 1) << 32; /* seed 1 gives the streams of the reference runs */
    config->peer_count = ds_peers(ctx, OUT_PORT);
    for (uint64_t i = 0; i < DELAY_COUNT; i++) {
        config->delays[i] = compute_delay(distribution, i);
    }
    return config;
}

static bool phold_setup(ds_context *ctx, void *state)
{
    struct node *node = state;
    const struct node *first = ds_element(ctx, 0);

    if (node == first) {
        node->config = create_config(ctx, node->delay);
        ds_report_effect(ctx, "delay", node->population > 0,
                         "population is 0, so no event is sent");
    }
    node->config = first->config;
    node->next_event_id = (uint64_t)ds_index(ctx) << SEQUENCE_BITS;
    if (node->config->peer_count == 0) {
        return ds_refuse(ctx, nullptr, "its port `out` is not connected");
    }
    if (ds_until(ctx) == DS_NEVER) {
        return ds_refuse(ctx, nullptr, "PHOLD never ends; give --until");
    }
    return true;
}

/* The high half of one counter-based random number selects the peer, and its low bits the delay. */
static inline void send_event(ds_context *ctx, struct node *node)
{
    const struct shared_config *config = node->config;
    ds_random stream = {ds_hash(config->seed + (node->next_event_id >> SEQUENCE_BITS))};
    uint64_t bits = ds_random_at(stream, node->next_event_id % (UINT64_C(1) << SEQUENCE_BITS));
    uint32_t peer = (uint32_t)(((bits >> 32) * config->peer_count) >> 32);

    ds_send(ctx, OUT_PORT, peer, config->delays[bits % DELAY_COUNT], 0, node->next_event_id++);
}

static bool phold_start(ds_context *ctx, void *state)
{
    struct node *node = state;

    for (uint32_t i = 0; i < node->population; i++) {
        send_event(ctx, node);
    }
    return true;
}

static void phold_receive(ds_context *ctx, void *state, const ds_event *event)
{
    struct node *node = state;

    node->delivery_time_sum += event->time;
    node->order_hash = (node->order_hash ^ event->data) * FNV_PRIME;
    send_event(ctx, node);
}

/* The first node reports for the entire array. */
static bool phold_finish(ds_context *ctx, void *state)
{
    struct node *first = state;
    uint64_t checksum = 0;
    uint64_t hash_sum = 0;

    if (ds_index(ctx) > 0) {
        return true;
    }
    for (uint32_t i = 0; i < ds_array_size(ctx); i++) {
        const struct node *node = ds_element(ctx, i);

        checksum += (i + 1) * node->delivery_time_sum;
        hash_sum += node->order_hash;
    }
    first->checksum = ds_printf(ctx, "%016" PRIx64, checksum);
    first->order_fingerprint = ds_printf(ctx, "%016" PRIx64, hash_sum);
    return true;
}

static const ds_port ports[] = {
    [IN_PORT] = DS_INPUT("in", phold_receive, "Events from any node"),
    [OUT_PORT] = DS_OUTPUT("out", "Connect it to the entire array"),
    DS_END,
};

static const ds_field fields[] = {
    DS_CHOICE(struct node, delay, "exponential|clocked|skewed", "exponential",
              "Delays: 100 ns plus a mean of 1 us; 1, 2, ... 8 ns; or 1 ns to 1 s, log-uniform"),
    DS_COUNT(struct node, population, "4", "Events that each node sends at time 0", .max = 1 << 20),
    DS_STAT(struct node, checksum, "The sum over nodes of (index + 1) x their delivery times"),
    DS_STAT(struct node, order_fingerprint, "A hash of the order of deliveries"),
    DS_END,
};

DS_PLUGIN(workload, phold, struct node, .summary = "PHOLD, the benchmark of event kernels",
          .fields = fields, .ports = ports, .setup = phold_setup, .start = phold_start,
          .finish = phold_finish);
