/* The verifier against an exact symbolic executor, on random correct schedules and on mutants. */
#include "fixture.h"

#include <assert.h>
#include <desim/schedule.h>
#include <string.h>

enum { MAX_MEMBERS = 4, PIECES_PER_SHARD = 2, MAX_STEPS = 512 };
enum { MAX_PIECES = MAX_MEMBERS * MAX_MEMBERS * PIECES_PER_SHARD };

enum outcome { CORRECT, WRONG_DATA, LATER_PHASE, DEADLOCK, OUTCOME_COUNT };

/* ---- The reference. It reads schedules of one block, which does not rotate. ---- */

/* A multiset of contributions: how many times each member's input is included. */
struct contributions {
    uint32_t counts[MAX_MEMBERS];
};

static bool is_same_multiset(struct contributions a, struct contributions b)
{
    return memcmp(&a, &b, sizeof a) == 0;
}

/* What `member` must output for `piece`, according to MPI. Empty if nothing has to move there. */
static struct contributions get_required_output(const ds_collective *collective, uint32_t member,
                                                uint32_t piece)
{
    uint32_t shard = piece / PIECES_PER_SHARD;
    uint32_t source =
        collective->op == DS_BROADCAST ? collective->root : shard % collective->members;
    struct contributions required = {};

    if ((collective->op == DS_REDUCESCATTER && member != shard) ||
        (collective->op == DS_REDUCE && member != collective->root) ||
        (collective->op == DS_ALLTOALL && member != shard / collective->members)) {
        return required;
    }
    for (uint32_t i = 0; i < collective->members; i++) {
        required.counts[i] = ds_op_reduces(collective->op) || (i == source && i != member) ? 1 : 0;
    }
    return required;
}

static bool has_correct_outputs(const ds_schedule *schedule)
{
    struct contributions values[MAX_STEPS] = {};
    uint32_t output_counts[MAX_MEMBERS][MAX_PIECES] = {};
    bool is_correct = true;

    for (ds_val value = 0; value < schedule->steps.count; value++) {
        const ds_step *step = &schedule->steps.items[value];

        assert(value < MAX_STEPS && (step->kind == DS_STEP_INPUT || step->a < value));
        if (step->kind == DS_STEP_INPUT) {
            assert(step->member < MAX_MEMBERS);
            values[value].counts[step->member] = 1;
            continue;
        }
        values[value] = values[step->a];
        for (int i = 0; step->kind == DS_STEP_SUM && i < MAX_MEMBERS; i++) {
            values[value].counts[i] += values[step->b].counts[i];
        }
        is_correct &=
            step->kind != DS_STEP_JOIN || is_same_multiset(values[step->a], values[step->b]);
    }
    for (size_t i = 0; i < schedule->kept.count; i++) {
        const ds_step *step = &schedule->steps.items[schedule->kept.items[i]];

        for (uint32_t piece = step->piece; piece < step->piece + step->count; piece++) {
            struct contributions required =
                get_required_output(&schedule->collective, step->member, piece);

            /* A wrong output counts as two, so that the check below fails. */
            output_counts[step->member][piece] +=
                is_same_multiset(values[schedule->kept.items[i]], required) ? 1 : 2;
        }
    }
    for (uint32_t member = 0; member < schedule->collective.members; member++) {
        for (uint32_t piece = 0; piece < ds_piece_count(schedule); piece++) {
            struct contributions required =
                get_required_output(&schedule->collective, member, piece);

            is_correct &= is_same_multiset(required, (struct contributions){}) ||
                          output_counts[member][piece] == 1;
        }
    }
    return is_correct;
}

static bool is_ahead_in_queue(const ds_schedule *schedule, ds_val a, ds_val b)
{
    const ds_step *steps = schedule->steps.items;

    if (steps[a].place == DS_NONE || steps[b].place == DS_NONE ||
        steps[a].member != steps[b].member ||
        steps[steps[a].a].member != steps[steps[b].a].member) {
        return false;
    }
    if (steps[a].phase != steps[b].phase) {
        return steps[a].phase < steps[b].phase;
    }
    return steps[a].place != steps[b].place ? steps[a].place < steps[b].place : a < b;
}

/* Lists every (earlier, later) pair. A message waits for the data of all values that it carries. */
static size_t list_dependencies(const ds_schedule *schedule, ds_order *dependencies)
{
    size_t count = 0;

    for (ds_val value = 0; value < schedule->steps.count; value++) {
        const ds_step *step = &schedule->steps.items[value];

        if (step->a != DS_NONE) {
            dependencies[count++] = (ds_order){step->a, ds_carrier(schedule, value)};
        }
        if (step->b != DS_NONE) {
            dependencies[count++] = (ds_order){step->b, value};
        }
        for (ds_val other = 0; step->place != DS_NONE && other < schedule->steps.count; other++) {
            if (is_ahead_in_queue(schedule, other, value)) {
                dependencies[count++] = (ds_order){other, value};
            }
        }
    }
    for (size_t i = 0; i < schedule->orders.count; i++) {
        ds_order order = schedule->orders.items[i];

        dependencies[count++] = (ds_order){order.earlier, ds_carrier(schedule, order.later)};
    }
    return count;
}

static enum outcome execute_symbolically(const ds_schedule *schedule)
{
    static ds_order dependencies[MAX_STEPS * MAX_STEPS];
    const ds_step *steps = schedule->steps.items;
    size_t dependency_count = list_dependencies(schedule, dependencies);

    if (!has_correct_outputs(schedule)) {
        return WRONG_DATA;
    }
    for (size_t i = 0; i < dependency_count; i++) {
        const ds_step *earlier = &steps[dependencies[i].earlier];

        if (earlier->kind != DS_STEP_INPUT && earlier->phase > steps[dependencies[i].later].phase) {
            return LATER_PHASE;
        }
    }
    /* Runs every step that is not blocked, which removes its dependencies, until none is left. */
    while (dependency_count > 0) {
        bool is_blocked[MAX_STEPS] = {};
        size_t remaining_count = 0;

        for (size_t i = 0; i < dependency_count; i++) {
            assert(dependencies[i].later < MAX_STEPS);
            is_blocked[dependencies[i].later] = true;
        }
        for (size_t i = 0; i < dependency_count; i++) {
            if (is_blocked[dependencies[i].earlier]) {
                dependencies[remaining_count++] = dependencies[i];
            }
        }
        if (remaining_count == dependency_count) {
            return DEADLOCK;
        }
        dependency_count = remaining_count;
    }
    return CORRECT;
}

/* ---- Random schedules ---- */

/* Sends a shard either as one value, or as two slices in one message. */
static ds_val send_shard(ds_schedule *schedule, ds_random *random, ds_val value, uint32_t dst)
{
    ds_step step = schedule->steps.items[value];

    if (step.member == dst || ds_random_below(random, 8) > 0) {
        return ds_transfer(schedule, value, dst);
    }
    ds_val transfer = ds_transfer(schedule, ds_slice(schedule, value, step.piece, 1), dst);
    ds_val attached = ds_attach(schedule, transfer, ds_slice(schedule, value, step.piece + 1, 1));

    return ds_join(schedule, transfer, attached);
}

/* Reduces and broadcasts one shard over random trees. Node i of a tree is member root + i. */
static void add_shard_steps(ds_schedule *schedule, ds_random *random, uint32_t shard)
{
    ds_op op = schedule->collective.op;
    uint32_t member_count = schedule->collective.members;
    uint32_t root = ds_op_has_root(op) ? schedule->collective.root : shard % member_count;
    ds_val values[MAX_MEMBERS] = {};

    assert(member_count >= 2 && member_count <= MAX_MEMBERS);
    ds_phase(schedule, 0);
    for (uint32_t i = 0; i < (ds_op_reduces(op) ? member_count : 1); i++) {
        values[i] = ds_inputs(schedule, (root + i) % member_count, shard * PIECES_PER_SHARD,
                              PIECES_PER_SHARD);
    }
    for (uint32_t i = member_count - 1; ds_op_reduces(op) && i > 0; i--) {
        uint32_t parent = ds_random_below(random, i);
        ds_val received = send_shard(schedule, random, values[i], (root + parent) % member_count);

        values[parent] = ds_sum(schedule, values[parent], received);
    }
    ds_keep(schedule, values[0]);
    ds_phase(schedule, ds_random_below(random, 2));
    for (uint32_t i = 1; op != DS_REDUCE && op != DS_REDUCESCATTER && i < member_count; i++) {
        ds_val source = values[ds_random_below(random, i)];

        values[i] = send_shard(schedule, random, source, (root + i) % member_count);
        ds_keep(schedule, values[i]);
    }
}

static ds_schedule *generate_schedule(ds_context *ctx, ds_random *random)
{
    ds_collective collective = {.op = ds_random_below(random, DS_REDUCE + 1)};

    collective.members = 2 + ds_random_below(random, MAX_MEMBERS - 1);
    collective.root = ds_random_below(random, collective.members);
    ds_schedule *schedule = ds_schedule_new(ctx, &collective);
    bool rotates = !ds_op_has_root(collective.op) && ds_random_below(random, 3) == 0;
    uint32_t shard_count = ds_piece_count(schedule) / (rotates ? collective.members : 1);

    ds_split(schedule, PIECES_PER_SHARD);
    ds_block_begin(schedule, (ds_block){.rotates = rotates});
    for (uint32_t shard = 0; shard < shard_count; shard++) {
        add_shard_steps(schedule, random, shard);
    }
    return schedule;
}

/* Replaces an operand by the first value from a random start that has its member and pieces. */
static void replace_operand(ds_schedule *schedule, ds_random *random, ds_val value)
{
    ds_step *steps = schedule->steps.items;
    const ds_step *operand = &steps[steps[value].a];

    for (ds_val other = ds_random_below(random, value); other < value; other++) {
        if (steps[other].member == operand->member && steps[other].piece == operand->piece &&
            steps[other].count == operand->count) {
            steps[value].a = other;
            return;
        }
    }
}

/* A mutant need not be wrong. It always satisfies the builder's invariants. */
static void mutate_schedule(ds_schedule *schedule, ds_random *random)
{
    uint32_t step_count = (uint32_t)schedule->steps.count;
    ds_val value = ds_random_below(random, step_count);
    uint32_t output = ds_random_below(random, (uint32_t)schedule->kept.count);
    uint32_t mutation = ds_random_below(random, 8);

    if (mutation == 0) {
        schedule->kept.items[output] = value;
    } else if (mutation == 1) {
        ds_keep(schedule, value);
    } else if (mutation <= 3 && schedule->steps.items[value].kind != DS_STEP_INPUT) {
        replace_operand(schedule, random, value);
    } else if (mutation <= 5 || schedule->blocks.items[0].rotates) {
        ds_after(schedule, value, ds_random_below(random, step_count));
    } else {
        for (ds_val transfer = 0; transfer < step_count; transfer++) {
            if (schedule->steps.items[transfer].kind == DS_STEP_TRANSFER) {
                ds_queue(schedule, transfer, ds_random_below(random, 3) << 10);
            }
        }
    }
}

static enum outcome run_verifier(const ds_schedule *schedule)
{
    ds_error error = {};

    if (ds_schedule_verify(schedule, &error)) {
        return CORRECT;
    }
    if (strstr(error.message, "dependency cycle")) {
        return DEADLOCK;
    }
    return strstr(error.message, "later phase") ? LATER_PHASE : WRONG_DATA;
}

Test(verifier, agrees_with_symbolic_execution)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    uint32_t outcome_counts[OUTCOME_COUNT] = {};
    ds_random random = {1};

    for (int trial = 0; trial < 1500; trial++) {
        ds_schedule *schedule = generate_schedule(fixture.ctx, &random);
        enum outcome expected = CORRECT;

        for (int mutation_count = 0; mutation_count < 5 && expected == CORRECT; mutation_count++) {
            ds_schedule *unrolled = ds_schedule_unrotate(schedule);

            cr_assert(!schedule->misuse && unrolled->steps.count <= MAX_STEPS);
            expected = execute_symbolically(unrolled);
            cr_assert(mutation_count > 0 || expected == CORRECT, "trial %d", trial);
            cr_assert_eq(run_verifier(schedule), expected, "trial %d", trial);
            outcome_counts[expected]++;
            mutate_schedule(schedule, &random);
            ds_schedule_free(unrolled);
        }
        ds_schedule_free(schedule);
    }
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
        cr_assert_gt(outcome_counts[outcome], 50, "outcome %d is rarely tested", outcome);
    }
}
