/* The schedule compiler and the token engine, against an interpreter of the schedule's steps. Both
 * run random schedules on a mock network with pseudorandom delays. A missing or extra dependency
 * changes a start time, so both must send the same transfers at the same times. */
#include "fixture.h"
#include "plugins/runtime/token_engine.h"

enum {
    SEED_COUNT = 300,
    MEMBER_COUNT = 4,
    PIECES_PER_SHARD = 2,
    BLOCK_COUNT = 3,
    OPERATIONS_PER_BLOCK = 24,
    MAX_ROUNDS = 3,
    PHASE_COUNT = 3,
};

static const uint32_t RANKS[MEMBER_COUNT] = {0, 1, 2, 3};

/* What a run did, as an order-independent digest. */
struct run_summary {
    uint64_t transfer_count, reduction_count;
    uint64_t transfer_digest; /* of each transfer's start, source, destination and size */
};

struct transfer_times {
    ds_time sent, delivered;
};

/* The mock network. Equal endpoints have equal latency, so a node's rounds arrive in order. */
static struct transfer_times record_transfer(struct run_summary *summary, ds_time start,
                                             uint32_t src, uint32_t dst, uint64_t bytes)
{
    uint64_t pair_hash = ds_hash(src * MEMBER_COUNT + dst + 1);
    ds_time sent = start + 1 + ds_hash(pair_hash + bytes) % 1000;

    summary->transfer_count++;
    summary->transfer_digest += ds_hash(ds_hash(pair_hash + bytes) + start);
    return (struct transfer_times){sent, sent + pair_hash % 1000};
}

/* ---- Random schedules: any dataflow, not necessarily a correct collective ---- */

static ds_val add_random_transfer(ds_schedule *schedule, ds_random *random, ds_val value,
                                  bool can_queue)
{
    uint32_t src = schedule->steps.items[value].member;
    uint32_t dst = (src + 1 + ds_random_below(random, MEMBER_COUNT - 1)) % MEMBER_COUNT;
    ds_val transfer = ds_transfer(schedule, value, dst);

    if (can_queue && ds_random_below(random, 2) == 0) {
        ds_queue(schedule, transfer, transfer); /* in step order, so it cannot deadlock */
    }
    if (schedule->steps.items[transfer - 1].member == src && ds_random_below(random, 2) == 0) {
        ds_attach(schedule, transfer, transfer - 1);
    }
    return transfer;
}

/* Returns the latest other value with the member and pieces of `value`, or a new input. */
static ds_val find_sum_operand(ds_schedule *schedule, ds_val block_start, ds_val value)
{
    ds_step step = schedule->steps.items[value];

    for (ds_val other = (ds_val)schedule->steps.count; other-- > block_start;) {
        const ds_step *candidate = &schedule->steps.items[other];

        if (other != value && candidate->member == step.member && candidate->piece == step.piece &&
            candidate->count == step.count) {
            return other;
        }
    }
    return ds_inputs(schedule, step.member, step.piece, step.count);
}

static void add_random_operation(ds_schedule *schedule, ds_random *random, ds_val block_start,
                                 bool can_queue)
{
    uint32_t value_count = (uint32_t)schedule->steps.count - block_start;
    ds_val value = block_start + ds_random_below(random, value_count);
    ds_step step = schedule->steps.items[value];
    uint32_t choice = ds_random_below(random, 10);
    ds_val result;

    if (choice < 5) {
        result = add_random_transfer(schedule, random, value, can_queue);
    } else if (choice < 8) {
        result = ds_sum(schedule, value, find_sum_operand(schedule, block_start, value));
    } else if (step.count > 1) {
        result = ds_slice(schedule, value, step.piece, 1);
    } else if (choice == 8 && step.piece % PIECES_PER_SHARD == 0) {
        result = ds_join(schedule, value, ds_input(schedule, step.member, step.piece + 1));
    } else {
        result = ds_input(schedule, ds_random_below(random, MEMBER_COUNT), step.piece);
    }
    if (ds_random_below(random, 5) == 0) {
        ds_after(schedule, result, block_start + ds_random_below(random, value_count));
    }
}

static ds_schedule *create_random_schedule(const struct fixture *fixture, ds_random *random)
{
    ds_schedule *schedule =
        ds_schedule_new(fixture->ctx, &(ds_collective){.op = DS_ALLREDUCE,
                                                       .members = MEMBER_COUNT,
                                                       .ranks = RANKS,
                                                       .elements = 100 + ds_random_below(random, 9),
                                                       .element_bytes = 1,
                                                       .network = fixture->network});

    schedule->barrier = ds_random_below(random, 2) == 0;
    ds_split(schedule, PIECES_PER_SHARD);
    for (int block = 0; block < BLOCK_COUNT; block++) {
        bool rotates = ds_random_below(random, 3) == 0;

        ds_block_begin(schedule, (ds_block){.rounds = 1 + ds_random_below(random, MAX_ROUNDS),
                                            .rotates = rotates,
                                            .order = (const uint32_t[]){2, 0, 3, 1}});
        ds_val block_start =
            ds_inputs(schedule, 0, PIECES_PER_SHARD * ds_random_below(random, MEMBER_COUNT),
                      PIECES_PER_SHARD);

        for (uint32_t i = 0; i < OPERATIONS_PER_BLOCK; i++) {
            ds_phase(schedule, i * PHASE_COUNT / OPERATIONS_PER_BLOCK);
            add_random_operation(schedule, random, block_start, !rotates);
        }
    }
    cr_assert_null(schedule->misuse, "%s", schedule->misuse);
    return schedule;
}

/* ---- The reference interpreter ---- */

struct step_times {
    ds_time ready[MEMBER_COUNT][MAX_ROUNDS]; /* when its value exists, by shift and round */
    ds_time sender_free[MEMBER_COUNT];       /* by shift; for a transfer that is not queued */
};

struct interpreter {
    const ds_schedule *schedule;
    ds_layout layout;
    struct step_times *times;
    ds_time queue_free[MEMBER_COUNT][MEMBER_COUNT];
    ds_time barrier_time, latest_time;
    struct run_summary summary;
};

/* One round of one shift of a block. An ordinary block has only shift 0. */
struct block_pass {
    const ds_block *block;
    ds_rotation rotation;
    uint32_t shift, round;
};

static ds_time get_ready_time(const struct interpreter *interpreter, const struct block_pass *pass,
                              ds_val value)
{
    if (value == DS_NONE) {
        return 0;
    }
    value = ds_carrier(interpreter->schedule, value);
    return interpreter->times[value].ready[pass->shift][pass->round];
}

/* Returns the delivery time. */
static ds_time interpret_transfer(struct interpreter *interpreter, const struct block_pass *pass,
                                  ds_val transfer, ds_time ready)
{
    const ds_step *steps = interpreter->schedule->steps.items;
    const ds_rotation *rotation = &pass->rotation;
    uint32_t src = ds_rotate_member(rotation, steps[steps[transfer].a].member, pass->shift);
    uint32_t dst = ds_rotate_member(rotation, steps[transfer].member, pass->shift);
    uint64_t elements = 0;

    for (ds_val value = transfer; value < pass->block->end; value++) {
        if (ds_carrier(interpreter->schedule, value) == transfer) {
            uint32_t piece = ds_rotate_piece(rotation, steps[value].piece, pass->shift);

            elements += ds_layout_elements(&interpreter->layout, piece, steps[value].count);
            ready = ds_max(ready, get_ready_time(interpreter, pass, steps[value].a));
        }
    }
    ds_time *sender_free = steps[transfer].place == DS_NONE
                               ? &interpreter->times[transfer].sender_free[pass->shift]
                               : &interpreter->queue_free[src][dst];
    struct transfer_times times =
        record_transfer(&interpreter->summary, ds_max(ready, *sender_free), src, dst,
                        (elements + pass->round) / pass->block->rounds);

    *sender_free = times.sent;
    return times.delivered;
}

static void interpret_pass(struct interpreter *interpreter, const struct block_pass *pass,
                           uint32_t phase)
{
    const ds_schedule *schedule = interpreter->schedule;

    for (ds_val value = pass->block->first; value < pass->block->end; value++) {
        const ds_step *step = &schedule->steps.items[value];
        ds_time ready = interpreter->barrier_time;

        if (step->phase != phase || step->kind == DS_STEP_ATTACHED) {
            continue;
        }
        if (step->kind != DS_STEP_INPUT) {
            ready = ds_max(ready, get_ready_time(interpreter, pass, step->a));
            ready = ds_max(ready, get_ready_time(interpreter, pass, step->b));
        }
        for (size_t i = 0; i < schedule->orders.count; i++) {
            ds_order order = schedule->orders.items[i];

            if (order.later == value) {
                ready = ds_max(ready, get_ready_time(interpreter, pass, order.earlier));
            }
        }
        if (step->kind == DS_STEP_TRANSFER) {
            ready = interpret_transfer(interpreter, pass, value, ready);
        } else if (step->kind == DS_STEP_SUM) {
            interpreter->summary.reduction_count++;
        }
        interpreter->times[value].ready[pass->shift][pass->round] = ready;
        interpreter->latest_time = ds_max(interpreter->latest_time, ready);
    }
}

/* The loops are in the queues' sending order: by phase, block, round and step. */
static struct run_summary interpret_schedule(const ds_schedule *schedule)
{
    struct interpreter interpreter = {
        .schedule = schedule,
        .layout = ds_layout_of(schedule),
        .times = DS_NEW(schedule->ctx, struct step_times, schedule->steps.count),
    };

    for (uint32_t phase = 0; phase < PHASE_COUNT; phase++) {
        for (size_t i = 0; i < schedule->blocks.count; i++) {
            const ds_block *block = &schedule->blocks.items[i];
            struct block_pass pass = {
                .block = block,
                .rotation = block->rotates ? ds_rotation_of(schedule, block)
                                           : (ds_rotation){RANKS, RANKS, MEMBER_COUNT,
                                                           PIECES_PER_SHARD, false},
            };

            for (pass.round = 0; pass.round < block->rounds; pass.round++) {
                for (pass.shift = 0; pass.shift < ds_block_copies(schedule, block); pass.shift++) {
                    interpret_pass(&interpreter, &pass, phase);
                }
            }
        }
        interpreter.barrier_time = schedule->barrier ? interpreter.latest_time : 0;
    }
    return interpreter.summary;
}

/* ---- The compiled schedule, on a mock network and a mock accelerator ---- */

struct mock_hardware {
    ds_time now;
    DS_ARRAY(ds_event) events; /* unsorted; a target is a port + 1 */
    struct run_summary summary;
};

static void post_reply(ds_context *ctx, struct mock_hardware *mock, ds_reply reply, ds_time time)
{
    if (reply.target) {
        *DS_PUSH(ctx, &mock->events) =
            (ds_event){.time = time, .target = reply.target, .tag = reply.tag, .data = reply.data};
    }
}

static void mock_send(ds_context *ctx, void *state, const ds_message *message)
{
    struct mock_hardware *mock = state;
    struct transfer_times times =
        record_transfer(&mock->summary, mock->now, message->src, message->dst, message->bytes);

    post_reply(ctx, mock, message->sent, times.sent);
    post_reply(ctx, mock, message->delivered, times.delivered);
}

static void mock_reduce(ds_context *ctx, void *state, uint32_t, uint64_t, uint32_t, ds_reply done)
{
    struct mock_hardware *mock = state;

    mock->summary.reduction_count++;
    post_reply(ctx, mock, done, mock->now);
}

static void deliver_earliest_event(struct mock_hardware *mock, struct token_engine *engine)
{
    size_t earliest = 0;

    for (size_t i = 1; i < mock->events.count; i++) {
        if (mock->events.items[i].time < mock->events.items[earliest].time) {
            earliest = i;
        }
    }
    ds_event event = mock->events.items[earliest];

    mock->events.items[earliest] = mock->events.items[--mock->events.count];
    mock->now = event.time;
    if (event.target == PORT_DELIVERED + 1) {
        handle_transfer_delivered(engine, &event);
    } else if (event.target == PORT_SENT + 1) {
        handle_transfer_sent(engine, &event);
    } else {
        handle_reduction_done(engine, &event);
    }
}

static struct run_summary execute_schedule(const struct fixture *fixture,
                                           const ds_schedule *schedule)
{
    ds_context *ctx = fixture->ctx;
    struct mock_hardware mock = {};
    struct backend backend = {
        .ctx = ctx,
        .network = {&(ds_network_calls){.send = mock_send}, ctx, &mock},
        .model = fixture->network,
        .accelerators =
            &(ds_accelerator){&(ds_accelerator_calls){.reduce = mock_reduce}, ctx, &mock},
        .accelerator_count = 1,
        .port_targets = {PORT_DELIVERED + 1, PORT_SENT + 1, PORT_REDUCED + 1},
    };
    struct completions completions = {};
    struct token_engine engine = create_token_engine(&backend, &completions, 0);
    struct schedule_state state = {.compiled = compile_schedule(ctx, schedule)};
    struct execution *open_list = nullptr;

    for (uint32_t member = 0; member < MEMBER_COUNT; member++) {
        struct execution *execution = match_execution(&engine.table, &open_list, &state, member, 0);

        start_member_nodes(&engine, execution, member);
    }
    while (completions.firings.count > 0 || mock.events.count > 0) {
        if (completions.firings.count > 0) {
            struct firing_completion completion =
                completions.firings.items[--completions.firings.count];

            complete_firing(&engine, completion.execution, completion.firing);
        } else {
            deliver_earliest_event(&mock, &engine);
        }
    }
    cr_assert_eq(completions.tasks.count, MEMBER_COUNT, "every member finishes exactly once");
    destroy_send_windows(&engine.windows);
    return mock.summary;
}

Test(schedule_compile, transfers_start_when_the_interpreter_starts_them)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture("topology: {type: ring, ranks: 4}");

    for (unsigned seed = 1; seed <= SEED_COUNT; seed++) {
        ds_random random = {seed};
        const ds_schedule *schedule = create_random_schedule(&fixture, &random);
        struct run_summary expected = interpret_schedule(schedule);
        struct run_summary actual = execute_schedule(&fixture, schedule);

        cr_assert_gt(expected.transfer_count, 0, "seed %u", seed);
        cr_assert_eq(actual.transfer_count, expected.transfer_count, "seed %u", seed);
        cr_assert_eq(actual.reduction_count, expected.reduction_count, "seed %u", seed);
        cr_assert_eq(actual.transfer_digest, expected.transfer_digest, "seed %u", seed);
    }
}
