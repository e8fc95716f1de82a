/* The verifier's error messages. After a checksum mismatch, the contributions to one piece are
 * traced exactly, to find the step that causes the error. */
#include "verify.h"

/* Contribution counts saturate at 2, which stands for any duplicate. */
constexpr uint8_t MAX_COUNT = 2;

static uint8_t add_saturating(uint8_t a, uint8_t b)
{
    return (uint8_t)ds_min((uint64_t)a + b, MAX_COUNT);
}

static bool is_transfer(const ds_step *step)
{
    return step->kind == DS_STEP_TRANSFER || step->kind == DS_STEP_ATTACHED;
}

const char *format_step(const ds_schedule *schedule, ds_val value)
{
    static const char *const kind_names[] = {
        [DS_STEP_INPUT] = "input", [DS_STEP_TRANSFER] = "transfer", [DS_STEP_ATTACHED] = "transfer",
        [DS_STEP_SUM] = "sum",     [DS_STEP_SLICE] = "use",         [DS_STEP_JOIN] = "join"};
    ds_context *ctx = schedule->ctx;
    const ds_step *step = &schedule->steps.items[value];
    const char *pieces = step->count == 1 ? ds_printf(ctx, "piece %u", step->piece)
                                          : ds_printf(ctx, "pieces %u to %u", step->piece,
                                                      step->piece + step->count - 1);
    const char *location = step->label == DS_NONE
                               ? ds_printf(ctx, "step %u", value)
                               : schedule->spell_label(schedule->source, step->label);
    const char *preposition = "at";

    if (is_transfer(step)) {
        preposition = ds_printf(ctx, "from rank %u to",
                                ds_member_rank(schedule, schedule->steps.items[step->a].member));
    }
    return ds_printf(ctx, "the %s of %s %s rank %u (%s)", kind_names[step->kind], pieces,
                     preposition, ds_member_rank(schedule, step->member), location);
}

/* ---- An output with a missing or duplicate contribution ---- */

/* The dataflow of one piece into one output. The arrays are indexed by value. */
struct piece_trace {
    const ds_schedule *schedule;
    const ds_block *block;
    uint32_t piece;
    uint8_t *use_counts;          /* how many times the output contains the value */
    bool *is_summed;              /* a path from the value to the output contains a sum */
    uint8_t *contribution_counts; /* how many times the value contains one member's input */
};

/* Fills use_counts and is_summed. */
static void trace_backward(struct piece_trace *trace, ds_val output)
{
    const ds_step *steps = trace->schedule->steps.items;

    trace->use_counts[output] = 1;
    for (ds_val value = output + 1; value-- > trace->block->first;) {
        for (unsigned i = 0; trace->use_counts[value] && i < count_operands(&steps[value]); i++) {
            ds_val operand = get_operand(&steps[value], i);

            if (has_piece(get_step_pieces(&steps[operand]), trace->piece)) {
                trace->use_counts[operand] =
                    add_saturating(trace->use_counts[operand], trace->use_counts[value]);
                trace->is_summed[operand] |=
                    trace->is_summed[value] || steps[value].kind == DS_STEP_SUM;
            }
        }
    }
}

/* Fills contribution_counts for the input of `contributor`. */
static void trace_forward(struct piece_trace *trace, uint32_t contributor)
{
    uint8_t *counts = trace->contribution_counts;

    for (ds_val value = trace->block->first; value < trace->block->end; value++) {
        const ds_step *step = &trace->schedule->steps.items[value];

        if (has_piece(get_step_pieces(step), trace->piece)) {
            counts[value] = step->kind == DS_STEP_INPUT && step->member == contributor ? 1 : 0;
            for (unsigned i = 0; i < count_operands(step); i++) {
                counts[value] = add_saturating(counts[value], counts[get_operand(step, i)]);
            }
        }
    }
}

static const char *explain_duplicate_contribution(const struct piece_trace *trace)
{
    const ds_schedule *schedule = trace->schedule;
    ds_val sum = trace->block->first;

    while (!trace->use_counts[sum] || trace->contribution_counts[sum] < MAX_COUNT) {
        sum++;
    }
    const ds_step *step = &schedule->steps.items[sum];

    assert(step->kind == DS_STEP_SUM);
    ds_val duplicate = schedule->steps.items[step->b].kind == DS_STEP_INPUT ? step->a : step->b;

    return ds_printf(schedule->ctx, "%s adds %s to a value that has it already",
                     format_step(schedule, sum), format_step(schedule, duplicate));
}

static const char *explain_missing_contribution(const struct piece_trace *trace)
{
    const ds_schedule *schedule = trace->schedule;
    ds_val last = DS_NONE; /* the last value that contains the contribution */

    for (ds_val value = trace->block->first; value < trace->block->end; value++) {
        if (trace->contribution_counts[value]) {
            last = value;
        }
    }
    if (last == DS_NONE) {
        return "no step reads it";
    }
    uint32_t holder = schedule->steps.items[last].member;

    for (ds_val value = trace->block->first; value < trace->block->end; value++) {
        const ds_step *step = &schedule->steps.items[value];

        if (is_transfer(step) && trace->is_summed[value] &&
            schedule->steps.items[step->a].member == holder) {
            return ds_printf(schedule->ctx, "%s is sent too early, without %s",
                             format_step(schedule, value), format_step(schedule, last));
        }
    }
    return ds_printf(schedule->ctx,
                     "it reaches %s, and no transfer or sum forwards it from rank %u",
                     format_step(schedule, last), ds_member_rank(schedule, holder));
}

bool report_wrong_contributions(const ds_schedule *schedule, ds_val output, uint32_t piece,
                                ds_error *error)
{
    ds_context *ctx = schedule->ctx;
    const ds_block *block = find_block(schedule, output);
    struct piece_trace trace = {
        .schedule = schedule,
        .block = block,
        .piece = piece,
        .use_counts = DS_NEW(ctx, uint8_t, block->end),
        .is_summed = DS_NEW(ctx, bool, block->end),
        .contribution_counts = DS_NEW(ctx, uint8_t, block->end),
    };
    uint8_t *counts = DS_NEW(ctx, uint8_t, schedule->collective.members);
    const char *subject =
        ds_printf(ctx, "rank %u, piece %u",
                  ds_member_rank(schedule, schedule->steps.items[output].member), piece);

    trace_backward(&trace, output);
    for (ds_val value = block->first; value < block->end; value++) {
        const ds_step *step = &schedule->steps.items[value];

        if (step->kind == DS_STEP_INPUT) {
            counts[step->member] = add_saturating(counts[step->member], trace.use_counts[value]);
        }
    }
    for (uint32_t member = 0; member < schedule->collective.members; member++) {
        uint32_t rank = ds_member_rank(schedule, member);
        bool is_expected = ds_op_reduces(schedule->collective.op)
                               ? !ds_is_excluded(schedule, member)
                               : member == get_piece_source(schedule, piece);

        if (!is_expected && counts[member] > 0) {
            return ds_error_set(error, DS_FAILED,
                                "%s has rank %u's contribution, which is excluded", subject, rank);
        }
        if (is_expected && counts[member] > 1) {
            trace_forward(&trace, member);
            return ds_error_set(error, DS_FAILED, "%s has rank %u's contribution twice: %s",
                                subject, rank, explain_duplicate_contribution(&trace));
        }
        if (is_expected && counts[member] == 0) {
            trace_forward(&trace, member);
            return ds_error_set(error, DS_FAILED, "%s lacks rank %u's contribution: %s", subject,
                                rank, explain_missing_contribution(&trace));
        }
    }
    /* Only a hash collision in an earlier check of a join leads here. */
    return ds_error_set(error, DS_FAILED, "%s has the wrong contributions", subject);
}

/* ---- A member with a missing or duplicate output ---- */

/* The pieces that `value`, or its copy in a rotating block, holds at `member`. May be empty. */
static struct piece_range get_member_pieces(const ds_schedule *schedule, ds_val value,
                                            uint32_t member)
{
    const ds_step *step = &schedule->steps.items[value];
    const ds_block *block = find_block(schedule, value);

    if (block->rotates) {
        return get_rotated_pieces(schedule, block, step, member);
    }
    return step->member == member ? get_step_pieces(step) : (struct piece_range){};
}

static const char *format_step_copy(const ds_schedule *schedule, ds_val value)
{
    return ds_printf(schedule->ctx, "%s%s",
                     find_block(schedule, value)->rotates ? "its copy of " : "",
                     format_step(schedule, value));
}

static bool report_missing_piece(const ds_schedule *schedule, uint32_t member, uint32_t piece,
                                 ds_error *error)
{
    uint32_t rank = ds_member_rank(schedule, member);
    const char *origin = "";

    if (!ds_op_reduces(schedule->collective.op)) {
        origin = ds_printf(schedule->ctx, " (from rank %u)",
                           ds_member_rank(schedule, get_piece_source(schedule, piece)));
    }
    for (ds_val value = (ds_val)schedule->steps.count; value-- > 0;) {
        if (has_piece(get_member_pieces(schedule, value, member), piece)) {
            return ds_error_set(
                error, DS_FAILED,
                "rank %u ends without piece %u%s: its last value with that piece is "
                "%s, which is not marked as an output (keep)",
                rank, piece, origin, format_step_copy(schedule, value));
        }
    }
    return ds_error_set(error, DS_FAILED,
                        "rank %u ends without piece %u%s: no transfer delivers it", rank, piece,
                        origin);
}

bool report_wrong_coverage(const ds_schedule *schedule, uint32_t member,
                           struct postcondition postcondition, ds_error *error)
{
    struct piece_range result = postcondition.result;
    ds_layout layout = ds_layout_of(schedule);
    bool *is_covered = DS_NEW(schedule->ctx, bool, result.end - result.first);

    for (size_t i = 0; i < schedule->kept.count; i++) {
        ds_val output = schedule->kept.items[i];
        struct piece_range pieces = get_member_pieces(schedule, output, member);

        for (uint32_t piece = pieces.first; piece < pieces.end; piece++) {
            if (!is_piece_required(postcondition, piece)) {
                continue;
            }
            if (is_covered[piece - result.first]) {
                return ds_error_set(
                    error, DS_FAILED, "rank %u gets piece %u twice, the second time by %s",
                    ds_member_rank(schedule, member), piece, format_step_copy(schedule, output));
            }
            is_covered[piece - result.first] = true;
        }
    }
    uint32_t piece = result.first;

    while (piece + 1 < result.end &&
           (!is_piece_required(postcondition, piece) || is_covered[piece - result.first] ||
            (schedule->collective.counts && ds_layout_elements(&layout, piece, 1) == 0))) {
        piece++;
    }
    return report_missing_piece(schedule, member, piece, error);
}
