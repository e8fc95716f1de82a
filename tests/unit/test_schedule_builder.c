/* The schedule builder against a model in which a value is a member and a bit set of pieces. */
#include "fixture.h"

#include <desim/schedule.h>

enum { MEMBER_COUNT = 3, PIECES_PER_SHARD = 2, PIECE_COUNT = MEMBER_COUNT * PIECES_PER_SHARD };
enum { MAX_CALLS = 60 };

struct model_value {
    ds_step_kind kind;
    uint32_t member, sender, block;
    uint32_t pieces; /* a bit set; empty in the result of an invalid call */
};

struct model {
    ds_op op;
    uint32_t block, value_count;
    struct model_value values[MAX_CALLS];
};

/* The arguments of one builder call, which may be out of range. */
struct call {
    ds_step_kind kind;
    uint32_t member, piece, piece_count;
    ds_val a, b;
};

static uint32_t make_piece_set(uint32_t first, uint32_t count)
{
    return ((UINT32_C(1) << count) - 1) << first;
}

static struct model_value get_operand(const struct model *model, ds_val value)
{
    bool is_readable = value < model->value_count && model->values[value].block == model->block;

    return is_readable ? model->values[value] : (struct model_value){};
}

static struct model_value evaluate_call(const struct model *model, struct call call)
{
    struct model_value a = get_operand(model, call.a);
    struct model_value b = get_operand(model, call.b);
    struct model_value result = {call.kind, a.member, a.member, model->block, a.pieces};
    uint32_t range = make_piece_set(call.piece, call.piece_count);
    uint32_t input = model->op == DS_ALLGATHER
                         ? make_piece_set(call.member * PIECES_PER_SHARD, PIECES_PER_SHARD)
                         : make_piece_set(0, PIECE_COUNT);
    bool is_valid = false;

    switch (call.kind) {
    case DS_STEP_INPUT:
        result.member = call.member;
        result.pieces = range;
        is_valid = call.member < MEMBER_COUNT && (range & ~input) == 0;
        break;
    case DS_STEP_TRANSFER:
        result.member = call.member;
        is_valid = call.member < MEMBER_COUNT;
        break;
    case DS_STEP_ATTACHED:
        result.member = b.member;
        is_valid = b.pieces && b.kind == DS_STEP_TRANSFER && b.sender == a.member;
        break;
    case DS_STEP_SUM:
        is_valid = a.member == b.member && a.pieces == b.pieces;
        break;
    case DS_STEP_SLICE:
        result.pieces = range;
        is_valid = (range & ~a.pieces) == 0;
        break;
    case DS_STEP_JOIN:
        result.pieces |= b.pieces;
        is_valid = a.member == b.member && (a.pieces & b.pieces) == 0 &&
                   ((a.pieces << 1 | a.pieces >> 1) & b.pieces) != 0;
        break;
    }
    return is_valid ? result : (struct model_value){};
}

static ds_val call_builder(ds_schedule *schedule, struct call call)
{
    switch (call.kind) {
    case DS_STEP_INPUT:
        return ds_inputs(schedule, call.member, call.piece, call.piece_count);
    case DS_STEP_TRANSFER:
        return ds_transfer(schedule, call.a, call.member);
    case DS_STEP_ATTACHED:
        return ds_attach(schedule, call.b, call.a);
    case DS_STEP_SUM:
        return ds_sum(schedule, call.a, call.b);
    case DS_STEP_SLICE:
        return ds_slice(schedule, call.a, call.piece, call.piece_count);
    default:
        return ds_join(schedule, call.a, call.b);
    }
}

static struct call generate_call(ds_random *random, const struct model *model)
{
    struct call call = {.kind = ds_random_below(random, DS_STEP_JOIN + 1)};

    call.member = ds_random_below(random, MEMBER_COUNT + 1);
    call.piece = ds_random_below(random, PIECE_COUNT + 1);
    call.piece_count = ds_random_below(random, 4);
    call.a = ds_random_below(random, model->value_count + 1);
    call.b = ds_random_below(random, model->value_count + 1);
    return call;
}

static void check_valid_call(ds_schedule *schedule, struct model *model, struct call call)
{
    struct model_value expected = evaluate_call(model, call);
    ds_val value = call_builder(schedule, call);

    cr_assert_null(schedule->misuse, "%s", schedule->misuse);
    if (call.kind == DS_STEP_TRANSFER && expected.member == expected.sender) {
        cr_assert_eq(value, call.a);
        return;
    }
    const ds_step *step = &schedule->steps.items[value];

    cr_assert(value == model->value_count && step->kind == expected.kind &&
              step->member == expected.member &&
              make_piece_set(step->piece, step->count) == expected.pieces);
    model->values[model->value_count++] = expected;
}

Test(schedule_builder, accepts_exactly_the_calls_that_the_model_accepts)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    ds_random random = {1};

    for (int trial = 0; trial < 1000; trial++) {
        struct model model = {.op = trial % 2 ? DS_ALLGATHER : DS_ALLREDUCE};
        ds_schedule *schedule =
            ds_schedule_new(fixture.ctx, &(ds_collective){.op = model.op, .members = MEMBER_COUNT});
        struct call invalid_call = {.kind = DS_STEP_INPUT};

        ds_split(schedule, PIECES_PER_SHARD);
        for (int i = 0; i < MAX_CALLS; i++) {
            struct call call = generate_call(&random, &model);

            if (ds_random_below(&random, MAX_CALLS) == 0) {
                ds_block_begin(schedule, (ds_block){});
                model.block++;
            } else if (evaluate_call(&model, call).pieces) {
                check_valid_call(schedule, &model, call);
            } else {
                invalid_call = call;
            }
        }
        if (!evaluate_call(&model, invalid_call).pieces) {
            cr_assert_eq(call_builder(schedule, invalid_call), DS_NONE);
            const char *first_error = schedule->misuse;

            cr_assert_not_null(first_error);
            cr_assert_eq(ds_input(schedule, 0, 0), DS_NONE);
            ds_keep(schedule, DS_NONE);
            cr_assert(schedule->misuse == first_error &&
                      schedule->steps.count == model.value_count);
        }
        ds_schedule_free(schedule);
    }
}

/* Deals `total` items to `count` bins, round-robin, and returns the size of bin `index`. */
static uint64_t deal_items(uint64_t total, uint64_t count, uint64_t index)
{
    uint64_t size = 0;

    for (uint64_t item = index; item < total; item += count) {
        size++;
    }
    return size;
}

Test(schedule_builder, even_pieces_tile_the_vector)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    ds_random random = {2};

    for (int trial = 0; trial < 200; trial++) {
        ds_collective collective = {.op = trial % 2 ? DS_ALLTOALL : DS_ALLGATHER};
        uint32_t parts = 1 + ds_random_below(&random, 4);
        uint64_t offset = 0;

        collective.members = 2 + ds_random_below(&random, 4);
        collective.elements = ds_random_below(&random, 100);
        ds_schedule *schedule = ds_schedule_new(fixture.ctx, &collective);

        ds_split(schedule, parts);
        ds_layout layout = ds_layout_of(schedule);

        for (uint32_t piece = 0; piece < ds_piece_count(schedule); piece++) {
            uint32_t owner =
                piece / parts / (collective.op == DS_ALLTOALL ? collective.members : 1);
            uint64_t shard_size = deal_items(collective.elements, collective.members, owner);

            cr_assert_eq(ds_layout_start(&layout, piece), offset);
            offset += deal_items(shard_size, parts, piece % parts);
        }
        cr_assert_eq(ds_layout_elements(&layout, 0, ds_piece_count(schedule)), offset);
    }
}

Test(schedule_builder, weighted_pieces_are_within_one_element_of_their_fraction)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    ds_collective collective = {.op = DS_ALLREDUCE, .members = 2, .elements = 100003};
    ds_schedule *schedule = ds_schedule_new(fixture.ctx, &collective);
    ds_random random = {3};
    double total_weight = 0;

    for (uint32_t piece = 0; piece < 50; piece++) {
        cr_assert_eq(ds_piece_add(schedule, 0, 0.01 + ds_random_real(&random)), piece);
        total_weight += schedule->pieces.items[piece].weight;
    }
    ds_layout layout = ds_layout_of(schedule);

    for (uint32_t piece = 0; piece < 50; piece++) {
        double expected = schedule->pieces.items[piece].weight / total_weight * 100003;

        cr_assert_float_eq((double)ds_layout_elements(&layout, piece, 1), expected, 1);
    }
    cr_assert_eq(ds_layout_elements(&layout, 0, 50), collective.elements);
}

Test(schedule_builder, unrolled_block_equals_its_shifted_copies)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    static const uint32_t order[] = {2, 0, 3, 1};
    ds_collective collective = {.op = DS_ALLTOALL, .members = 4};
    ds_schedule *rotating = ds_schedule_new(fixture.ctx, &collective);
    ds_schedule *expected = ds_schedule_new(fixture.ctx, &collective);

    ds_block_begin(rotating, (ds_block){.rotates = true, .order = order});
    ds_keep(rotating,
            ds_transfer(rotating, ds_input(rotating, 2, ds_pair_shard(rotating, 2, 1)), 1));
    for (uint32_t copy = 0; copy < 4; copy++) {
        uint32_t src = order[copy];
        uint32_t dst = order[(copy + 3) % 4];
        ds_val input = ds_input(expected, src, ds_pair_shard(expected, src, dst));

        ds_keep(expected, ds_transfer(expected, input, dst));
    }
    ds_schedule *unrolled = ds_schedule_unrotate(rotating);

    cr_assert(unrolled->steps.count == 8 && unrolled->kept.count == 4);
    cr_assert_arr_eq(unrolled->steps.items, expected->steps.items, 8 * sizeof(ds_step));
    cr_assert_arr_eq(unrolled->kept.items, expected->kept.items, 4 * sizeof(ds_val));
    cr_assert_eq(ds_schedule_transfers(rotating), 4);
}
