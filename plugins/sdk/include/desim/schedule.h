/* The schedule builder: the calls with which a collective algorithm describes its data movement.
 * A schedule is a dataflow graph in static single assignment form, and contains no times.
 *
 * The vector is divided into pieces. A value (ds_val) is a range of consecutive pieces at one
 * member. Each call reads values and returns a new one. A ring all-reduce of one piece is
 *
 *     ds_val sum = ds_input(schedule, 0, piece);
 *     for (uint32_t member = 1; member < member_count; member++)
 *         sum = ds_sum(schedule, ds_transfer(schedule, sum, member),
 *                      ds_input(schedule, member, piece));
 *     ds_keep(schedule, sum);
 *     for (uint32_t member = 0; member + 1 < member_count; member++) {
 *         sum = ds_transfer(schedule, sum, member);
 *         ds_keep(schedule, sum);
 *     }
 *
 * Return values need no checks: the first invalid call is recorded, later calls are harmless, and
 * ds_schedule_verify() reports the error. docs/concepts.md defines the terms, schedule_types.h the
 * structs, and schedule_runtime.h the calls that inspect a finished schedule. */
#ifndef DESIM_SCHEDULE_H
#define DESIM_SCHEDULE_H

#include <desim/algorithm.h>
#include <desim/schedule_runtime.h>
#include <desim/schedule_types.h>

/* ---- Pieces ----
 * The vector has one shard per member: that member's input to an all-gather, or its output from a
 * reduce-scatter. All-to-all has one shard per ordered pair of members. By default each shard is
 * one piece, so piece m belongs to member m. Sizes are rounded to integer numbers of elements.
 * Divide the vector before adding any step. */

/* The all-to-all shard that member `src` sends to member `dst`. */
static inline uint32_t ds_pair_shard(const ds_schedule *schedule, uint32_t src, uint32_t dst)
{
    return dst * schedule->collective.members + src;
}

/* Divides every shard into equal pieces, numbered shard * pieces_per_shard + index. */
void ds_split(ds_schedule *schedule, uint32_t pieces_per_shard);

/* The alternative to ds_split(): appends a piece whose fraction of `shard` is proportional to
 * `weight`, and returns its number. Add pieces in ascending order of shard. All-reduce, broadcast
 * and reduce then have only shard 0. */
uint32_t ds_piece_add(ds_schedule *schedule, uint32_t shard, double weight);

uint32_t ds_piece_count(const ds_schedule *schedule);

static inline uint32_t ds_piece_shard(const ds_schedule *schedule, uint32_t piece)
{
    return schedule->parts ? piece / schedule->parts : schedule->pieces.items[piece].shard;
}

/* ---- Steps ---- */

/* Begins a block, such as (ds_block){.rounds = 4}. Steps that are added before the first call go
 * into a block with the default options. */
void ds_block_begin(ds_schedule *schedule, ds_block block);

/* The member's input data: one piece, or `piece_count` consecutive pieces. */
ds_val ds_input(ds_schedule *schedule, uint32_t member, uint32_t piece);
ds_val ds_inputs(ds_schedule *schedule, uint32_t member, uint32_t piece, uint32_t piece_count);

/* Sends `value` to member `dst` as one message, and returns the copy at `dst`. `value` stays valid
 * at the sender. If it is already at `dst`, the result is `value` itself. */
ds_val ds_transfer(ds_schedule *schedule, ds_val value, uint32_t dst);

/* Coalesces another of the sender's values into the message of `transfer`, and returns its copy. */
ds_val ds_attach(ds_schedule *schedule, ds_val transfer, ds_val value);

/* Reduces two values that are at the same member and cover the same pieces. */
ds_val ds_sum(ds_schedule *schedule, ds_val a, ds_val b);

/* A subrange of a value's pieces. It takes no time. */
ds_val ds_slice(ds_schedule *schedule, ds_val value, uint32_t piece, uint32_t piece_count);

/* Concatenates two adjacent ranges that hold the same members' contributions. It takes no time. */
ds_val ds_join(ds_schedule *schedule, ds_val a, ds_val b);

/* Marks `value` as an output of its member. In an operation without reduction, a member's own
 * input is an output without this call. */
void ds_keep(ds_schedule *schedule, ds_val value);

/* Makes `member` a relay, which has no input and no output. Only all-reduce allows it. */
void ds_exclude(ds_schedule *schedule, uint32_t member);

static inline bool ds_is_excluded(const ds_schedule *schedule, uint32_t member)
{
    for (size_t i = 0; i < schedule->excluded.count; i++) {
        if (schedule->excluded.items[i] == member) {
            return true;
        }
    }
    return false;
}

/* ---- Routes and order ---- */

/* The member's rank in the fabric, which is also the number that messages to users show. */
static inline uint32_t ds_member_rank(const ds_schedule *schedule, uint32_t member)
{
    return schedule->collective.ranks ? schedule->collective.ranks[member] : member;
}

/* Pins a transfer to the given fabric links. Otherwise the routing chooses its path. */
void ds_use_link(ds_schedule *schedule, ds_val transfer, uint32_t link);
void ds_use_path(ds_schedule *schedule, ds_val transfer, const uint32_t *links, uint32_t hop_count);

/* Between adjacent ranks, prefers the parallel link with index `lane`, modulo their number. */
void ds_use_lane(ds_schedule *schedule, ds_val transfer, uint32_t lane);

/* Puts a transfer in the FIFO queue of its first link, or of its pair of members if it is routed.
 * A queue sends strictly in order of phase, block, round, `position` and creation, and blocks until
 * its head is ready. A transfer that is in no queue starts as soon as its data is ready. */
void ds_queue(ds_schedule *schedule, ds_val transfer, uint32_t position);

/* Adds a dependency: `later` waits until `earlier`, a value of the same block, is available. */
void ds_after(ds_schedule *schedule, ds_val later, ds_val earlier);

/* Sets the phase of the steps that follow. Each block starts in phase 0. No step may depend on a
 * step of a later phase. */
void ds_phase(ds_schedule *schedule, uint32_t phase);

#endif
