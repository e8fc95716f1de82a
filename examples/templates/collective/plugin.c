/* A collective algorithm: a ring. Each piece of the vector is reduced along the ring to its owner,
 * and then forwarded around the ring to the other members. The plugin only builds a schedule, which
 * desim verifies and simulates. <desim/schedule.h> documents every call. */
#include <desim/schedule.h>

struct settings {
    uint32_t rounds;
};

/* Returns the sum of all members' inputs, at the piece's owner. Member m owns piece m. */
static ds_val reduce_piece(ds_schedule *schedule, uint32_t piece)
{
    uint32_t member_count = schedule->collective.members;
    ds_val sum = ds_input(schedule, (piece + 1) % member_count, piece);

    for (uint32_t hop = 2; hop <= member_count; hop++) {
        uint32_t member = (piece + hop) % member_count;
        ds_val received = ds_transfer(schedule, sum, member);

        sum = ds_sum(schedule, received, ds_input(schedule, member, piece));
    }
    return sum;
}

static bool plan_schedule(ds_context *ctx, void *state, ds_schedule *schedule)
{
    const struct settings *settings = state;
    uint32_t member_count = schedule->collective.members;
    ds_op op = schedule->collective.op;

    if (op != DS_ALLREDUCE && op != DS_REDUCESCATTER && op != DS_ALLGATHER) {
        return ds_refuse(ctx, nullptr, "it cannot do %s", ds_op_name(op));
    }
    ds_block_begin(schedule, (ds_block){.rounds = settings->rounds});
    for (uint32_t piece = 0; piece < member_count; piece++) {
        ds_val value =
            op == DS_ALLGATHER ? ds_input(schedule, piece, piece) : reduce_piece(schedule, piece);

        ds_keep(schedule, value);
        for (uint32_t hop = 1; op != DS_REDUCESCATTER && hop < member_count; hop++) {
            value = ds_transfer(schedule, value, (piece + hop) % member_count);
            ds_keep(schedule, value);
        }
    }
    return true;
}

static const ds_field fields[] = {
    DS_COUNT(struct settings, rounds, "1", "Pipelined slices of each piece", .min = 1),
    DS_END,
};

DS_ALGORITHM(plugin_name, struct settings, plan_schedule, .summary = "My algorithm",
             .fields = fields);
