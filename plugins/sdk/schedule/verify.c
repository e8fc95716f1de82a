/* The schedule verifier, which compares checksums instead of sets (multiset hashing).
 *
 * Contributions: each member has a 64-bit tag, a fixed hash of its number. A value's tag is the sum
 * of the tags of its contributions, so one comparison shows that an output has each exactly once.
 * Coverage: the range of pieces [a, b) has the checksum hash(b) - hash(a). These telescope, so one
 * comparison shows that a member's outputs contain each required piece exactly once.
 *
 * A wrong schedule passes only by a hash collision, with a probability of about 2^-64. The rounds
 * of a block are identical and its copies symmetric, so one of each is checked. */
#include "verify.h"

#include <desim/stages.h>
#include <string.h>

static struct postcondition get_postcondition(const ds_schedule *schedule, uint32_t member)
{
    const ds_collective *collective = &schedule->collective;
    struct postcondition all_pieces = {.result = {0, ds_piece_count(schedule)}};
    struct postcondition no_pieces = {};
    uint64_t row = (uint64_t)member * collective->members; /* its first all-to-all shard */

    switch (collective->op) {
    case DS_ALLREDUCE:
        return ds_is_excluded(schedule, member) ? no_pieces : all_pieces;
    case DS_REDUCESCATTER:
        return (struct postcondition){.result = get_shard_pieces(schedule, member, member + 1)};
    case DS_ALLGATHER:
        return (struct postcondition){all_pieces.result,
                                      get_shard_pieces(schedule, member, member + 1)};
    case DS_ALLTOALL:
        return (struct postcondition){get_shard_pieces(schedule, row, row + collective->members),
                                      get_shard_pieces(schedule, row + member, row + member + 1)};
    case DS_BROADCAST:
        return member == collective->root ? no_pieces : all_pieces;
    default:
        return member == collective->root ? all_pieces : no_pieces;
    }
}

/* After ds_piece_add(), every shard needs a piece, except all-to-all shards that do not move. */
static bool verify_shards(const ds_schedule *schedule, ds_error *error)
{
    const ds_collective *collective = &schedule->collective;

    if (schedule->parts || collective->members == 0) {
        return true;
    }
    for (uint64_t shard = 0; shard < count_shards(schedule); shard++) {
        struct piece_range pieces = get_shard_pieces(schedule, shard, shard + 1);
        uint32_t src = (uint32_t)(shard % collective->members);
        uint32_t dst = (uint32_t)(shard / collective->members);

        if (pieces.first < pieces.end) {
            continue;
        }
        if (collective->op != DS_ALLTOALL) {
            return ds_error_set(error, DS_FAILED, "shard %u has no piece", (uint32_t)shard);
        }
        if (src != dst &&
            (!collective->counts || collective->counts[(size_t)src * collective->members + dst])) {
            return ds_error_set(error, DS_FAILED, "no piece holds the data from rank %u to rank %u",
                                ds_member_rank(schedule, src), ds_member_rank(schedule, dst));
        }
    }
    return true;
}

static bool verify_exclusions(const ds_schedule *schedule, ds_error *error)
{
    for (size_t i = 0; schedule->excluded.count && i < schedule->blocks.count; i++) {
        if (schedule->blocks.items[i].rotates) {
            return ds_error_set(error, DS_FAILED,
                                "a schedule that rotates cannot exclude a member");
        }
    }
    return true;
}

static bool has_valid_path(const ds_schedule *schedule, const ds_step *transfer)
{
    const ds_fabric *fabric = &schedule->collective.network->fabric;
    uint32_t node = ds_member_rank(schedule, schedule->steps.items[transfer->a].member);

    for (uint32_t hop = 0; hop < transfer->hops; hop++) {
        uint32_t id = schedule->paths.items[transfer->path + hop];

        if (id >= fabric->links.count || fabric->links.items[id].dead ||
            fabric->links.items[id].src != node || (hop > 0 && !fabric->nodes[node].relays)) {
            return false;
        }
        node = fabric->links.items[id].dst;
    }
    return node == ds_member_rank(schedule, transfer->member);
}

static bool verify_paths(const ds_schedule *schedule, ds_error *error)
{
    if (!schedule->collective.network || schedule->paths.count == 0) {
        return true;
    }
    for (ds_val value = 0; value < schedule->steps.count; value++) {
        const ds_step *step = &schedule->steps.items[value];

        if (step->hops && !has_valid_path(schedule, step)) {
            return ds_error_set(error, DS_FAILED,
                                "%s names a link that is absent, dead, or not on a path between "
                                "these ranks",
                                format_step(schedule, value));
        }
    }
    return true;
}

/* Without reduction each piece has one possible contributor, so all tags can be 1. */
static uint64_t get_member_tag(const ds_schedule *schedule, uint32_t member)
{
    return ds_op_reduces(schedule->collective.op) ? ds_hash(member) : 1;
}

static uint64_t compute_expected_tag(const ds_schedule *schedule)
{
    uint64_t tag = 0;

    if (!ds_op_reduces(schedule->collective.op)) {
        return 1;
    }
    for (uint32_t member = 0; member < schedule->collective.members; member++) {
        tag += ds_is_excluded(schedule, member) ? 0 : get_member_tag(schedule, member);
    }
    return tag;
}

/* Fills `tags`, by value, and checks the tag of each output that contains a required piece. */
static bool verify_contributions(const ds_schedule *schedule,
                                 const struct postcondition *postconditions, uint64_t *tags,
                                 ds_error *error)
{
    uint64_t expected_tag = compute_expected_tag(schedule);

    for (ds_val value = 0; value < schedule->steps.count; value++) {
        const ds_step *step = &schedule->steps.items[value];

        assert(step->kind == DS_STEP_INPUT || step->a < value);
        if (step->kind == DS_STEP_INPUT) {
            tags[value] = get_member_tag(schedule, step->member);
        } else if (step->kind == DS_STEP_SUM) {
            tags[value] = tags[step->a] + tags[step->b];
        } else if (step->kind == DS_STEP_JOIN && tags[step->a] != tags[step->b]) {
            return ds_error_set(error, DS_FAILED, "%s joins pieces with different contributions",
                                format_step(schedule, value));
        } else {
            tags[value] = tags[step->a];
        }
    }
    for (size_t i = 0; i < schedule->kept.count; i++) {
        ds_val output = schedule->kept.items[i];
        const ds_step *step = &schedule->steps.items[output];

        if (tags[output] == expected_tag) {
            continue;
        }
        for (uint32_t piece = step->piece; piece < step->piece + step->count; piece++) {
            if (is_piece_required(postconditions[step->member], piece)) {
                return report_wrong_contributions(schedule, output, piece, error);
            }
        }
    }
    return true;
}

/* Returns the checksum of the intersection of `a` and `b`. In an uneven all-to-all, `starts` maps
 * pieces to element offsets, so that empty pieces do not count; otherwise it is nullptr. */
static uint64_t hash_intersection(const uint64_t *starts, struct piece_range a,
                                  struct piece_range b)
{
    uint64_t first = ds_max(a.first, b.first);
    uint64_t end = ds_min(a.end, b.end);

    if (first >= end) {
        return 0;
    }
    return starts ? ds_hash(starts[end]) - ds_hash(starts[first]) : ds_hash(end) - ds_hash(first);
}

static uint64_t hash_required_pieces(const uint64_t *starts, struct postcondition postcondition,
                                     struct piece_range pieces)
{
    return hash_intersection(starts, postcondition.result, pieces) -
           hash_intersection(starts, postcondition.local, pieces);
}

/* Whether all blocks rotate in the same order, so that member 0 represents every member. */
static bool is_rank_symmetric(const ds_schedule *schedule)
{
    const ds_block *blocks = schedule->blocks.items;
    size_t order_bytes = schedule->collective.members * sizeof(uint32_t);

    for (size_t i = 0; i < schedule->blocks.count; i++) {
        if (!blocks[i].rotates || memcmp(blocks[i].order, blocks[0].order, order_bytes) != 0) {
            return false;
        }
    }
    return schedule->blocks.count > 0 && !schedule->collective.counts;
}

static bool verify_coverage(const ds_schedule *schedule, const struct postcondition *postconditions,
                            ds_error *error)
{
    uint32_t checked_count = is_rank_symmetric(schedule) ? 1 : schedule->collective.members;
    uint64_t *starts = schedule->collective.counts ? ds_layout_of(schedule).starts : nullptr;
    uint64_t *checksums = DS_NEW(schedule->ctx, uint64_t, checked_count);
    bool is_valid = true;

    for (size_t i = 0; i < schedule->kept.count; i++) {
        const ds_step *step = &schedule->steps.items[schedule->kept.items[i]];
        const ds_block *block = find_block(schedule, schedule->kept.items[i]);

        if (!block->rotates) {
            checksums[step->member] +=
                hash_required_pieces(starts, postconditions[step->member], get_step_pieces(step));
            continue;
        }
        for (uint32_t member = 0; member < checked_count; member++) {
            checksums[member] += hash_required_pieces(
                starts, postconditions[member], get_rotated_pieces(schedule, block, step, member));
        }
    }
    for (uint32_t member = 0; is_valid && member < checked_count; member++) {
        struct postcondition required = postconditions[member];

        if (checksums[member] != hash_required_pieces(starts, required, required.result)) {
            is_valid = report_wrong_coverage(schedule, member, required, error);
        }
    }
    FREE_ALL(schedule->ctx, starts, checksums);
    return is_valid;
}

/* ds_plan_stages() derives each stage's collective from the parent's, so correct stages compose to
 * a correct schedule. */
static bool verify_stages(const ds_schedule *schedule, ds_error *error)
{
    if (schedule->steps.count || schedule->excluded.count) {
        return ds_error_set(error, DS_FAILED, "a schedule of stages can have no steps or relays");
    }
    for (size_t i = 0; i < schedule->stages->list.count; i++) {
        if (!ds_schedule_verify(schedule->stages->list.items[i].part, error)) {
            return ds_error_prefix(error, "stage %zu: ", i);
        }
    }
    return true;
}

bool ds_schedule_verify(const ds_schedule *schedule, ds_error *error)
{
    ds_context *ctx = schedule->ctx;
    uint32_t member_count = schedule->collective.members;

    if (schedule->misuse) {
        return ds_error_set(error, DS_FAILED, "%s", schedule->misuse);
    }
    if (schedule->stages) {
        return verify_stages(schedule, error);
    }
    struct postcondition *postconditions = DS_NEW(ctx, struct postcondition, member_count);
    uint64_t *tags = ds_resize(ctx, nullptr, schedule->steps.count, sizeof *tags);

    for (uint32_t member = 0; member < member_count; member++) {
        postconditions[member] = get_postcondition(schedule, member);
    }
    bool is_valid = verify_shards(schedule, error) && verify_exclusions(schedule, error) &&
                    verify_paths(schedule, error) &&
                    verify_contributions(schedule, postconditions, tags, error) &&
                    verify_coverage(schedule, postconditions, error);

    FREE_ALL(ctx, postconditions, tags);
    return is_valid && verify_dependencies(schedule, error);
}
