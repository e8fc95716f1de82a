/* The interfaces between the files of the schedule verifier. */
#ifndef SCHEDULE_VERIFY_H
#define SCHEDULE_VERIFY_H

#include "pieces.h"

/* The pieces that a member's outputs must cover: `result` without `local`, which is the subrange
 * that the member's input already provides. */
struct postcondition {
    struct piece_range result, local;
};

static inline bool is_piece_required(struct postcondition postcondition, uint32_t piece)
{
    return has_piece(postcondition.result, piece) && !has_piece(postcondition.local, piece);
}

/* ---- verify_diagnostics.c ---- */

/* Returns "the transfer of piece 5 from rank 2 to rank 3 (step 17)". */
const char *format_step(const ds_schedule *schedule, ds_val value);

/* After a checksum mismatch, these find the exact cause, store it in `error` and return false. */
bool report_wrong_contributions(const ds_schedule *schedule, ds_val output, uint32_t piece,
                                ds_error *error);
bool report_wrong_coverage(const ds_schedule *schedule, uint32_t member,
                           struct postcondition postcondition, ds_error *error);

/* ---- verify_deadlock.c ---- */

/* Checks that there is no dependency cycle, and no dependency on a later phase. */
bool verify_dependencies(const ds_schedule *schedule, ds_error *error);

#endif
