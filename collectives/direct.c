/* Every shard is sent directly to each member that needs it, and is reduced there. Each member
 * takes its peers in cyclic order, so that the senders do not all start with the same receiver. */
#include "collectives/common/planning.h"

struct direct {
    uint32_t window;
    struct pipeline pipeline;
};

struct sender {
    ds_schedule *schedule;
    uint32_t window;
    ds_val *transfers; /* of the current phase, by the cyclic distance from source to destination */
};

static ds_val send_within_window(const struct sender *sender, uint32_t distance, ds_val value,
                                 uint32_t dst)
{
    ds_val transfer = ds_transfer(sender->schedule, value, dst);

    sender->transfers[distance] = transfer;
    if (sender->window > 0 && distance > sender->window) {
        ds_after(sender->schedule, transfer, sender->transfers[distance - sender->window]);
    }
    return transfer;
}

/* Writes the sends of member 0. The rotating block repeats them for the others. */
static void write_alltoall(const struct sender *sender)
{
    ds_schedule *schedule = sender->schedule;

    for (uint32_t dst = 1; dst < schedule->collective.members; dst++) {
        ds_val input = ds_input(schedule, 0, ds_pair_shard(schedule, 0, dst));

        ds_keep(schedule, send_within_window(sender, dst, input, dst));
    }
}

/* Reduces piece 0 at `owner`, broadcasts it from there, or both, depending on the operation. */
static void write_reduce_and_broadcast(const struct sender *sender, uint32_t owner)
{
    ds_schedule *schedule = sender->schedule;
    ds_op op = schedule->collective.op;
    uint32_t member_count = schedule->collective.members;
    ds_val value = ds_input(schedule, owner, 0);

    for (uint32_t distance = 1; ds_op_reduces(op) && distance < member_count; distance++) {
        ds_val input = ds_input(schedule, (owner + member_count - distance) % member_count, 0);

        value = ds_sum(schedule, send_within_window(sender, distance, input, owner), value);
    }
    ds_keep(schedule, value);
    for (uint32_t distance = 1; has_broadcast_phase(op) && distance < member_count; distance++) {
        uint32_t dst = (owner + distance) % member_count;

        ds_keep(schedule, send_within_window(sender, distance, value, dst));
    }
}

static bool direct_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    const struct direct *direct = state;
    const ds_collective *collective = &schedule->collective;
    bool has_root = ds_op_has_root(collective->op);
    struct sender sender = {schedule, direct->window, DS_NEW(ctx, ds_val, collective->members)};
    uint32_t peer_count = collective->members - 1;

    ds_report_effect(ctx, "window", direct->window < peer_count,
                     "a rank has only %u peer%s, so the window never limits it", peer_count,
                     peer_count > 1 ? "s" : "");
    if (has_root) {
        split_into_equal_parts(schedule, 1);
    }
    ds_block_begin(schedule, (ds_block){.rounds = direct->pipeline.chunks, .rotates = !has_root});
    if (collective->op == DS_ALLTOALL) {
        write_alltoall(&sender);
    } else {
        write_reduce_and_broadcast(&sender, has_root ? collective->root : 0);
    }
    ds_free(ctx, sender.transfers);
    return true;
}

static const ds_field fields[] = {
    DS_COUNT(struct direct, window, "0", "Peers that a rank sends to concurrently; 0 is all"),
    DS_FIELDS(struct direct, pipeline, pipeline_fields),
    DS_END,
};

PIPELINED_ALGORITHM(direct, struct direct, direct_plan, .fields = fields,
                    .summary = "Every operation, by direct messages between all pairs");
