/* Reverses an all-gather into a reduce-scatter: where a piece was copied to several ranks, their
 * partial sums come back and are added. Each rank's input enters at the copy that is its output, so
 * a copy that leads to no output sends nothing back. Messages are not split, the order of phases
 * and of queues is reversed, and dependency edges are dropped. */
#include "instantiate.h"

#include "plugins/formats/common/lookup_tables.h"

/* The tables are indexed by the steps of one block of the source, counted from `first_step`. */
struct block_reversal {
    struct reversal *reversal;
    const ds_step *steps; /* of the source */
    ds_val first_step;
    size_t *sum_offsets;       /* by step: where its pieces start in `partial_sums` */
    ds_val *partial_sums;      /* what has come back to each piece of each step, or DS_NONE */
    ds_val *reverse_transfers; /* by transfer: its counterpart in the target, or DS_NONE */
};

struct reversal *create_reversal(const ds_schedule *source, ds_schedule *target,
                                 struct route_mapper *routes)
{
    struct reversal *reversal = DS_NEW(target->ctx, struct reversal, 1);
    size_t piece_count = ds_piece_count(source);

    *reversal = (struct reversal){
        .source = source,
        .target = target,
        .routes = routes,
        .is_output = create_output_flags(source),
        .is_input_added =
            ds_alloc(target->ctx, piece_count * source->collective.members, sizeof(bool)),
        .totals = create_index_table(target->ctx, piece_count),
    };
    for (size_t i = 0; i < source->steps.count; i++) {
        reversal->phase_count = MAX(reversal->phase_count, source->steps.items[i].phase + 1);
    }
    return reversal;
}

static ds_val *get_partial_sum(const struct block_reversal *block, ds_val value, uint32_t piece)
{
    assert(piece - block->steps[value].piece < block->steps[value].count);
    return &block->partial_sums[block->sum_offsets[value - block->first_step] + piece -
                                block->steps[value].piece];
}

/* `*sum` is DS_NONE before the first term. */
static void add_term(ds_schedule *target, ds_val *sum, ds_val term)
{
    if (*sum == DS_NONE || target->misuse) {
        *sum = term;
    } else {
        ds_phase(target, MAX(target->steps.items[*sum].phase, target->steps.items[term].phase));
        *sum = ds_sum(target, *sum, term);
    }
}

/* The owner's input starts a piece's total; any other starts the partial sum of an output. */
static bool add_inputs(const struct block_reversal *block, ds_val value)
{
    const struct reversal *reversal = block->reversal;
    const ds_step *step = &block->steps[value];
    ds_schedule *target = reversal->target;
    ds_val block_start = target->blocks.items[target->blocks.count - 1].first;

    for (uint32_t piece = step->piece; piece < step->piece + step->count; piece++) {
        bool *is_added =
            &reversal->is_input_added[(size_t)piece * target->collective.members + step->member];
        bool is_owner = ds_piece_shard(reversal->source, piece) == step->member;
        ds_val *total = &reversal->totals[piece];
        if (step->kind == DS_STEP_INPUT && *total != DS_NONE && *total < block_start) {
            return ds_refuse(target->ctx, "path",
                             "piece %u is sent in two blocks, so it cannot be reversed", piece);
        }
        if (!*is_added && is_owner && step->kind == DS_STEP_INPUT) {
            *total = ds_input(target, step->member, piece);
            *is_added = true;
        } else if (!*is_added && !is_owner && reversal->is_output[value]) {
            *get_partial_sum(block, value, piece) = ds_input(target, step->member, piece);
            *is_added = true;
        }
    }
    return true;
}

/* Adds the partial sum of one piece of `value` to that of the operand that the piece came from. */
static bool propagate_sum(const struct block_reversal *block, ds_val value, uint32_t piece,
                          ds_val sum)
{
    const struct reversal *reversal = block->reversal;
    const ds_step *step = &block->steps[value];
    ds_schedule *target = reversal->target;

    if (step->kind == DS_STEP_INPUT) {
        add_term(target, &reversal->totals[piece], sum);
        return true;
    }
    if (step->kind == DS_STEP_TRANSFER || step->kind == DS_STEP_ATTACHED) {
        ds_val transfer = ds_carrier(reversal->source, value);
        ds_val *message = &block->reverse_transfers[transfer - block->first_step];
        if (*message != DS_NONE) {
            sum = ds_attach(target, *message, sum);
        } else {
            ds_phase(target, reversal->phase_count - 1 - block->steps[transfer].phase);
            sum = ds_transfer(target, sum, block->steps[step->a].member);
            *message = sum;
            if (!map_route(reversal->routes, transfer, sum, REVERSE)) {
                return false;
            }
        }
    }
    bool is_in_second_operand = step->kind == DS_STEP_JOIN && piece >= block->steps[step->b].piece;
    add_term(target, get_partial_sum(block, is_in_second_operand ? step->b : step->a, piece), sum);
    return true;
}

static bool reverse_step(const struct block_reversal *block, ds_val value)
{
    const ds_step *step = &block->steps[value];

    block->reversal->target->label = step->label;
    for (uint32_t piece = step->piece; piece < step->piece + step->count; piece++) {
        ds_val sum = *get_partial_sum(block, value, piece);
        if (sum != DS_NONE && !propagate_sum(block, value, piece, sum)) {
            return false;
        }
    }
    return true;
}

bool reverse_block(struct reversal *reversal, const ds_block *block)
{
    ds_context *ctx = reversal->target->ctx;
    uint32_t step_count = block->end - block->first;
    struct block_reversal state = {
        .reversal = reversal,
        .steps = reversal->source->steps.items,
        .first_step = block->first,
        .sum_offsets = DS_NEW(ctx, size_t, step_count + 1),
        .reverse_transfers = create_index_table(ctx, step_count),
    };
    bool succeeded = true;

    for (uint32_t i = 0; i < step_count; i++) {
        state.sum_offsets[i + 1] = state.sum_offsets[i] + state.steps[block->first + i].count;
    }
    state.partial_sums = create_index_table(ctx, state.sum_offsets[step_count]);
    for (ds_val value = block->first; succeeded && value < block->end; value++) {
        succeeded = add_inputs(&state, value);
    }
    for (ds_val value = block->end; succeeded && value > block->first; value--) {
        succeeded = reverse_step(&state, value - 1);
    }
    ds_free(ctx, state.sum_offsets);
    ds_free(ctx, state.partial_sums);
    ds_free(ctx, state.reverse_transfers);
    return succeeded;
}
