/* The traffic of the flow benchmark. In step k, rank r sends a message to rank r + k, or with
 * `ring` always to r + 1. It starts the next step when its outgoing and incoming messages have both
 * arrived; with `at-once` it starts all steps together. */
#include <desim/network.h>

enum pattern { RING, STEPWISE, AT_ONCE };

struct shift_traffic {
    enum pattern pattern;
    uint32_t steps, repeats;
    ds_network network;
    uint32_t rank_count, round_count;
    uint32_t *round;   /* by rank */
    uint32_t *arrived; /* by round and rank: messages from it and to it */
};

static uint32_t count_steps_per_round(const struct shift_traffic *traffic)
{
    return traffic->pattern == AT_ONCE ? traffic->steps : 1;
}

static void send_round(ds_context *ctx, const struct shift_traffic *traffic, uint32_t rank)
{
    uint32_t round = traffic->round[rank];

    for (uint32_t i = 0; i < count_steps_per_round(traffic); i++) {
        uint32_t step = traffic->pattern == STEPWISE ? round % traffic->steps : i;
        uint32_t dst = (rank + 1 + step) % traffic->rank_count;
        ds_message message = {.src = rank,
                              .dst = dst,
                              .bytes = 1 << 20,
                              .delivered = ds_reply_to(ctx, 0, round, (uint64_t)rank << 32 | dst)};

        traffic->network.calls->send(traffic->network.ctx, traffic->network.state, &message);
    }
}

static void shifts_handle_delivery(ds_context *ctx, void *state, const ds_event *event)
{
    struct shift_traffic *traffic = state;

    for (int shift = 0; shift <= 32; shift += 32) {
        uint32_t rank = (uint32_t)(event->data >> shift);
        uint32_t *arrived = &traffic->arrived[rank];

        arrived[(size_t)event->tag * traffic->rank_count]++;
        if (arrived[(size_t)traffic->round[rank] * traffic->rank_count] ==
            2 * count_steps_per_round(traffic)) {
            traffic->round[rank]++;
            if (traffic->round[rank] < traffic->round_count) {
                send_round(ctx, traffic, rank);
            }
        }
    }
}

static bool shifts_start(ds_context *ctx, void *state)
{
    struct shift_traffic *traffic = state;

    traffic->rank_count = traffic->network.calls->model(traffic->network.state)->fabric.ranks;
    traffic->round_count = traffic->repeats * traffic->steps / count_steps_per_round(traffic);
    traffic->round = DS_NEW(ctx, uint32_t, traffic->rank_count);
    traffic->arrived = DS_NEW(ctx, uint32_t, (size_t)traffic->round_count * traffic->rank_count);
    for (uint32_t rank = 0; rank < traffic->rank_count; rank++) {
        send_round(ctx, traffic, rank);
    }
    return true;
}

static const ds_port ports[] = {DS_TIMER("delivered", shifts_handle_delivery), DS_END};

static const ds_field fields[] = {
    DS_CHOICE(struct shift_traffic, pattern, "ring|stepwise|at-once", DS_REQUIRED,
              "The destinations and their order"),
    DS_COUNT(struct shift_traffic, steps, DS_REQUIRED, "Messages from each rank", .min = 1),
    DS_COUNT(struct shift_traffic, repeats, "1", "Repetitions of the pattern", .min = 1),
    DS_NEEDS_NETWORK(struct shift_traffic, network),
    DS_END,
};

DS_PLUGIN(workload, shifts, struct shift_traffic, .fields = fields, .ports = ports,
          .start = shifts_start, .summary = "Cyclic-shift traffic, for benchmarks");
