/* A ring all-reduce with one injected bug, in piece 1 and mostly at its second hop. */
#include <desim/schedule.h>

enum bug {
    BUG_NONE,
    BUG_DROPPED_CONTRIBUTION,
    BUG_DUPLICATE_CONTRIBUTION,
    BUG_PREMATURE_SEND,
    BUG_MISSING_OUTPUT,
    BUG_DUPLICATE_OUTPUT,
    BUG_CYCLE,
    BUG_ABSENT_LINK,
    BUG_REMOTE_OPERAND,
};

struct faulty_ring {
    enum bug bug;
    bool rotates;
};

/* Sends `sum` from member dst - 1 to `dst`, and returns it with the input of `dst` added. */
static ds_val add_reduction_hop(ds_schedule *schedule, ds_val sum, uint32_t dst, uint32_t piece,
                                enum bug bug)
{
    ds_val input = ds_input(schedule, dst, piece);

    if (bug == BUG_DROPPED_CONTRIBUTION) {
        return input;
    }
    if (bug == BUG_REMOTE_OPERAND) {
        return ds_sum(schedule, sum, input);
    }
    ds_val sent = bug == BUG_PREMATURE_SEND ? ds_input(schedule, dst - 1, piece) : sum;
    ds_val received = ds_transfer(schedule, sent, dst);
    ds_val total = ds_sum(schedule, received, input);

    if (bug == BUG_CYCLE) {
        ds_after(schedule, received, total);
    } else if (bug == BUG_ABSENT_LINK) {
        ds_use_link(schedule, received, 1000000);
    } else if (bug == BUG_DUPLICATE_CONTRIBUTION) {
        total = ds_sum(schedule, total, ds_transfer(schedule, sum, dst));
    }
    return total;
}

static void add_piece_allreduce(ds_schedule *schedule, uint32_t piece, enum bug bug)
{
    uint32_t member_count = schedule->collective.members;
    uint32_t receiver_count = bug == BUG_MISSING_OUTPUT ? member_count - 2 : member_count - 1;
    ds_val value = ds_input(schedule, 0, piece);

    for (uint32_t member = 1; member < member_count; member++) {
        value = add_reduction_hop(schedule, value, member, piece, member == 2 ? bug : BUG_NONE);
    }
    ds_keep(schedule, value);
    for (uint32_t member = 0; member < receiver_count; member++) {
        value = ds_transfer(schedule, value, member);
        ds_keep(schedule, value);
    }
    if (bug == BUG_DUPLICATE_OUTPUT) {
        ds_keep(schedule, ds_transfer(schedule, value, 0));
    }
}

static bool faulty_ring_plan(ds_context *, void *state, ds_schedule *schedule)
{
    const struct faulty_ring *ring = state;

    ds_block_begin(schedule, (ds_block){.rotates = ring->rotates});
    for (uint32_t piece = 0; piece < schedule->collective.members; piece++) {
        if (piece == 1) {
            add_piece_allreduce(schedule, piece, ring->bug);
        } else if (!ring->rotates) {
            add_piece_allreduce(schedule, piece, BUG_NONE);
        }
    }
    return true;
}

static const ds_field fields[] = {
    DS_CHOICE(struct faulty_ring, bug,
              "none|dropped-contribution|duplicate-contribution|premature-send|missing-output|"
              "duplicate-output|cycle|absent-link|remote-operand",
              "none", "The bug to inject"),
    DS_BOOL(struct faulty_ring, rotates, "false", "Write only piece 1, in a rotating block"),
    DS_END,
};

DS_ALGORITHM(faulty_ring, struct faulty_ring, faulty_ring_plan, .fields = fields);
