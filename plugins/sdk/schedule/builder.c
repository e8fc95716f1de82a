/* The schedule builder. The first invalid call stores its error in schedule->misuse, and later
 * calls add no steps, so algorithms need not check return values.
 *
 * Invariants: the blocks partition the steps in order, and a step's operands precede it in the same
 * block. */
#include "pieces.h"

#include <desim/stages.h>
#include <glib.h>
#include <inttypes.h>
#include <math.h>

constexpr uint32_t MAX_STEPS = 1 << 27;

/* Records the error unless there is an earlier one. Returns DS_NONE. */
DS_PRINTF(2, 3) static ds_val record_error(ds_schedule *schedule, const char *format, ...)
{
    va_list arguments;

    if (schedule->misuse) {
        return DS_NONE;
    }
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (schedule->label == DS_NONE) {
        schedule->misuse = ds_printf(schedule->ctx, "%s", message);
    } else {
        const char *location = schedule->spell_label(schedule->source, schedule->label);

        schedule->misuse = ds_printf(schedule->ctx, "%s: %s", location, message);
    }
    return DS_NONE;
}

const char *ds_op_name(ds_op op)
{
    static const char *const names[] = {"allreduce", "reducescatter", "allgather",
                                        "alltoall",  "broadcast",     "reduce"};

    static_assert(G_N_ELEMENTS(names) == DS_REDUCE + 1);
    return names[op];
}

ds_schedule *ds_schedule_new(ds_context *ctx, const ds_collective *collective)
{
    ds_schedule *schedule = DS_NEW(ctx, ds_schedule, 1);

    *schedule = (ds_schedule){.ctx = ctx, .collective = *collective, .parts = 1, .label = DS_NONE};
    ds_split(schedule, 1); /* checks that the piece count fits in 32 bits */
    return schedule;
}

static void free_stages(ds_context *ctx, ds_stages *stages)
{
    for (size_t i = 0; i < stages->list.count; i++) {
        ds_schedule_free(stages->list.items[i].part);
        ds_free(ctx, (void *)stages->list.items[i].members);
    }
    FREE_ALL(ctx, stages->list.items, stages->levels.members, stages);
}

void ds_schedule_free(ds_schedule *schedule)
{
    if (!schedule) {
        return;
    }
    ds_context *ctx = schedule->ctx;

    for (size_t i = 0; i < schedule->blocks.count; i++) {
        ds_free(ctx, (void *)schedule->blocks.items[i].order);
    }
    if (schedule->stages) {
        free_stages(ctx, schedule->stages);
    }
    FREE_ALL(ctx, schedule->pieces.items, schedule->blocks.items, schedule->steps.items,
             schedule->orders.items, schedule->kept.items, schedule->paths.items,
             schedule->excluded.items, schedule);
}

/* ---- Pieces and blocks ---- */

void ds_split(ds_schedule *schedule, uint32_t pieces_per_shard)
{
    double shard_count = (double)count_shards(schedule);

    if (schedule->steps.count || schedule->pieces.count) {
        record_error(schedule, "ds_split() must precede every step, and excludes ds_piece_add()");
    } else if (pieces_per_shard == 0 || shard_count * pieces_per_shard >= DS_NONE) {
        record_error(schedule,
                     "cannot split %.0f shards into %u pieces each: expected 1 to 2^32 pieces",
                     shard_count, pieces_per_shard);
    } else {
        schedule->parts = pieces_per_shard;
    }
}

uint32_t ds_piece_add(ds_schedule *schedule, uint32_t shard, double weight)
{
    size_t piece = schedule->pieces.count;
    uint32_t min_shard = piece > 0 ? schedule->pieces.items[piece - 1].shard : 0;

    if (schedule->parts && schedule->steps.count) {
        return record_error(schedule, "the first ds_piece_add() must precede every step");
    }
    schedule->parts = 0;
    if (shard < min_shard || shard >= count_shards(schedule) || !isfinite(weight) || weight <= 0) {
        return record_error(schedule,
                            "piece %zu has weight %g and shard %u; expected a positive weight, and "
                            "a shard from %u to %" PRIu64,
                            piece, weight, shard, min_shard, count_shards(schedule) - 1);
    }
    *DS_PUSH(schedule->ctx, &schedule->pieces) = (ds_piece){shard, weight};
    return (uint32_t)piece;
}

/* Returns a copy of the permutation `order`, followed by its inverse. */
static const uint32_t *copy_member_order(ds_schedule *schedule, const uint32_t *order)
{
    uint32_t member_count = schedule->collective.members;
    uint32_t *copy = DS_NEW(schedule->ctx, uint32_t, 2 * (size_t)member_count);
    uint32_t *inverse = copy + member_count;

    for (uint32_t i = 0; i < member_count; i++) {
        copy[i] = order ? order[i] : i;
        inverse[copy[i] % member_count] = i;
    }
    for (uint32_t member = 0; member < member_count; member++) {
        if (copy[inverse[member]] != member) {
            record_error(schedule, "a rotating block's order lacks member %u", member);
        }
    }
    return copy;
}

void ds_block_begin(ds_schedule *schedule, ds_block block)
{
    if (block.rotates && ds_op_has_root(schedule->collective.op)) {
        record_error(schedule, "a block of an operation with a root cannot rotate");
    }
    block.rounds = MAX(block.rounds, 1);
    block.order = block.rotates ? copy_member_order(schedule, block.order) : nullptr;
    block.first = block.end = (ds_val)schedule->steps.count;
    *DS_PUSH(schedule->ctx, &schedule->blocks) = block;
    schedule->phase = 0;
}

const ds_block *find_block(const ds_schedule *schedule, ds_val value)
{
    const ds_block *blocks = schedule->blocks.items;
    size_t low = 0;
    size_t high = schedule->blocks.count - 1;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (blocks[middle].end <= value) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    assert(blocks[low].first <= value && value < blocks[low].end);
    return &blocks[low];
}

/* Returns the last block, after creating a default one if there is none. */
static ds_block *get_current_block(ds_schedule *schedule)
{
    if (schedule->blocks.count == 0) {
        *DS_PUSH(schedule->ctx, &schedule->blocks) = (ds_block){.rounds = 1};
    }
    return &schedule->blocks.items[schedule->blocks.count - 1];
}

/* ---- Argument checks ----
 * Each fails if the argument of the function `caller` is invalid or an error is already recorded.
 */

static bool check_member(ds_schedule *schedule, uint32_t member, const char *caller)
{
    if (member >= schedule->collective.members) {
        record_error(schedule, "%s() names member %u, but the group has %u members", caller, member,
                     schedule->collective.members);
    }
    return !schedule->misuse;
}

static bool check_value(ds_schedule *schedule, ds_val value, const char *caller)
{
    if (value >= schedule->steps.count) {
        record_error(schedule, "%s() was given %u, which is not a value", caller, value);
    }
    return !schedule->misuse;
}

/* Returns the step that defines an operand, or nullptr. */
static const ds_step *check_operand(ds_schedule *schedule, ds_val value, const char *caller)
{
    if (value >= schedule->steps.count || value < get_current_block(schedule)->first) {
        record_error(schedule, "%s() was given %u, which is not a value of the current block",
                     caller, value);
    }
    return schedule->misuse ? nullptr : &schedule->steps.items[value];
}

static bool check_same_member(ds_schedule *schedule, const ds_step *a, const ds_step *b,
                              const char *caller)
{
    if (a->member != b->member) {
        record_error(schedule,
                     "%s() reads piece %u at rank %u and piece %u at rank %u; transfer one first",
                     caller, a->piece, ds_member_rank(schedule, a->member), b->piece,
                     ds_member_rank(schedule, b->member));
    }
    return !schedule->misuse;
}

/* Returns the step that defines a transfer, or nullptr. */
static ds_step *check_transfer(ds_schedule *schedule, ds_val value, const char *caller)
{
    if (check_value(schedule, value, caller) &&
        schedule->steps.items[value].kind != DS_STEP_TRANSFER) {
        record_error(schedule, "%s() needs a value made by ds_transfer() between two members",
                     caller);
    }
    return schedule->misuse ? nullptr : &schedule->steps.items[value];
}

/* ---- Steps ---- */

static ds_val add_step(ds_schedule *schedule, ds_step_kind kind, uint32_t member,
                       struct piece_range pieces, ds_val a, ds_val b)
{
    ds_block *block = get_current_block(schedule);

    assert(block->end == schedule->steps.count && pieces.first < pieces.end);
    if (schedule->steps.count == MAX_STEPS) {
        return record_error(
            schedule, "it has more than the limit of %u steps; use rounds or a rotating block",
            MAX_STEPS);
    }
    if (block->rotates && (!schedule->parts || ds_piece_shard(schedule, pieces.first) !=
                                                   ds_piece_shard(schedule, pieces.end - 1))) {
        return record_error(
            schedule, "a value of a rotating block must lie in one shard, divided by ds_split()");
    }
    *DS_PUSH(schedule->ctx, &schedule->steps) = (ds_step){
        .kind = kind,
        .member = member,
        .piece = pieces.first,
        .count = pieces.end - pieces.first,
        .a = a,
        .b = b,
        .phase = schedule->phase,
        .lane = DS_NONE,
        .place = DS_NONE,
        .label = schedule->label,
    };
    return block->end++;
}

ds_val ds_inputs(ds_schedule *schedule, uint32_t member, uint32_t piece, uint32_t piece_count)
{
    struct piece_range pieces = {piece, piece + piece_count};

    if (!check_member(schedule, member, "ds_input")) {
        return DS_NONE;
    }
    if (piece_count == 0 || (uint64_t)piece + piece_count > ds_piece_count(schedule)) {
        return record_error(schedule, "ds_input() names %u pieces from piece %u, but there are %u",
                            piece_count, piece, ds_piece_count(schedule));
    }
    for (uint32_t i = piece; !ds_op_reduces(schedule->collective.op) && i < pieces.end; i++) {
        uint32_t source = get_piece_source(schedule, i);

        if (source != member) {
            return record_error(
                schedule, "rank %u does not have piece %u at the start; rank %u does",
                ds_member_rank(schedule, member), i, ds_member_rank(schedule, source));
        }
    }
    return add_step(schedule, DS_STEP_INPUT, member, pieces, DS_NONE, DS_NONE);
}

ds_val ds_input(ds_schedule *schedule, uint32_t member, uint32_t piece)
{
    return ds_inputs(schedule, member, piece, 1);
}

ds_val ds_transfer(ds_schedule *schedule, ds_val value, uint32_t dst)
{
    const ds_step *source = check_operand(schedule, value, __func__);

    if (!source || !check_member(schedule, dst, __func__)) {
        return DS_NONE;
    }
    if (source->member == dst) {
        return value;
    }
    return add_step(schedule, DS_STEP_TRANSFER, dst, get_step_pieces(source), value, DS_NONE);
}

ds_val ds_attach(ds_schedule *schedule, ds_val transfer, ds_val value)
{
    const ds_step *carrier = check_operand(schedule, transfer, __func__);
    const ds_step *source = check_operand(schedule, value, __func__);

    if (!carrier || !source) {
        return DS_NONE;
    }
    if (carrier->kind != DS_STEP_TRANSFER ||
        schedule->steps.items[carrier->a].member != source->member) {
        return record_error(schedule,
                            "ds_attach() needs a transfer from rank %u, which holds the value",
                            ds_member_rank(schedule, source->member));
    }
    ds_val copy = add_step(schedule, DS_STEP_ATTACHED, carrier->member, get_step_pieces(source),
                           value, transfer);

    if (copy != DS_NONE) {
        schedule->steps.items[copy].phase = schedule->steps.items[transfer].phase;
    }
    return copy;
}

ds_val ds_sum(ds_schedule *schedule, ds_val a, ds_val b)
{
    const ds_step *left = check_operand(schedule, a, __func__);
    const ds_step *right = check_operand(schedule, b, __func__);

    if (!left || !right || !check_same_member(schedule, left, right, __func__)) {
        return DS_NONE;
    }
    if (left->piece != right->piece || left->count != right->count) {
        return record_error(schedule, "rank %u adds pieces %u to %u to pieces %u to %u",
                            ds_member_rank(schedule, left->member), left->piece,
                            get_step_pieces(left).end - 1, right->piece,
                            get_step_pieces(right).end - 1);
    }
    return add_step(schedule, DS_STEP_SUM, left->member, get_step_pieces(left), a, b);
}

ds_val ds_slice(ds_schedule *schedule, ds_val value, uint32_t piece, uint32_t piece_count)
{
    const ds_step *source = check_operand(schedule, value, __func__);

    if (!source) {
        return DS_NONE;
    }
    struct piece_range available = get_step_pieces(source);

    if (piece_count == 0 || piece < available.first ||
        (uint64_t)piece + piece_count > available.end) {
        return record_error(
            schedule, "ds_slice() asks for %u pieces from piece %u, of a value of pieces %u to %u",
            piece_count, piece, available.first, available.end - 1);
    }
    return add_step(schedule, DS_STEP_SLICE, source->member,
                    (struct piece_range){piece, piece + piece_count}, value, DS_NONE);
}

ds_val ds_join(ds_schedule *schedule, ds_val a, ds_val b)
{
    const ds_step *left = check_operand(schedule, a, __func__);
    const ds_step *right = check_operand(schedule, b, __func__);

    if (!left || !right || !check_same_member(schedule, left, right, __func__)) {
        return DS_NONE;
    }
    if (get_step_pieces(right).end == left->piece) {
        return ds_join(schedule, b, a);
    }
    if (get_step_pieces(left).end != right->piece) {
        return record_error(
            schedule, "ds_join() needs adjacent ranges, but piece %u does not follow piece %u",
            right->piece, get_step_pieces(left).end - 1);
    }
    return add_step(schedule, DS_STEP_JOIN, left->member,
                    (struct piece_range){left->piece, get_step_pieces(right).end}, a, b);
}

void ds_keep(ds_schedule *schedule, ds_val value)
{
    if (check_value(schedule, value, __func__)) {
        *DS_PUSH(schedule->ctx, &schedule->kept) = value;
    }
}

void ds_exclude(ds_schedule *schedule, uint32_t member)
{
    if (schedule->collective.op != DS_ALLREDUCE) {
        record_error(schedule, "only an all-reduce can exclude a member");
    } else if (check_member(schedule, member, __func__)) {
        *DS_PUSH(schedule->ctx, &schedule->excluded) = member;
    }
}

/* ---- Routes and order ---- */

void ds_use_path(ds_schedule *schedule, ds_val transfer, const uint32_t *links, uint32_t hop_count)
{
    ds_step *step = check_transfer(schedule, transfer, __func__);

    if (!step) {
        return;
    }
    if (find_block(schedule, transfer)->rotates) {
        record_error(schedule, "a transfer of a rotating block cannot name links");
        return;
    }
    step->path = (uint32_t)schedule->paths.count;
    step->hops = hop_count;
    for (uint32_t i = 0; i < hop_count; i++) {
        *DS_PUSH(schedule->ctx, &schedule->paths) = links[i];
    }
}

void ds_use_link(ds_schedule *schedule, ds_val transfer, uint32_t link)
{
    ds_use_path(schedule, transfer, &link, 1);
}

void ds_use_lane(ds_schedule *schedule, ds_val transfer, uint32_t lane)
{
    ds_step *step = check_transfer(schedule, transfer, __func__);

    if (step) {
        step->lane = lane;
    }
}

void ds_queue(ds_schedule *schedule, ds_val transfer, uint32_t position)
{
    ds_step *step = check_transfer(schedule, transfer, __func__);

    if (step) {
        step->place = position;
    }
}

void ds_after(ds_schedule *schedule, ds_val later, ds_val earlier)
{
    if (!check_value(schedule, later, __func__) || !check_value(schedule, earlier, __func__)) {
        return;
    }
    if (find_block(schedule, later) != find_block(schedule, earlier)) {
        record_error(schedule, "ds_after() needs two values of one block");
        return;
    }
    *DS_PUSH(schedule->ctx, &schedule->orders) = (ds_order){earlier, later};
}

void ds_phase(ds_schedule *schedule, uint32_t phase)
{
    schedule->phase = phase;
}
