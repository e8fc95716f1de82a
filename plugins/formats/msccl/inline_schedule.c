/* Copies a subschedule step by step, with a bundle for each of its values. Offsets within a bundle
 * count pieces of the outer schedule. */
#include "inline_schedule.h"

#include "plugins/formats/common/lookup_tables.h"
#include <assert.h>

struct inliner {
    struct bundle_store *store;
    const ds_schedule *subschedule; /* unrolled */
    const uint32_t *members;
    struct bundle *member_data;
    struct bundle *step_bundles; /* by step of the subschedule */
    uint32_t scale;              /* outer pieces per piece of the subschedule */
    uint32_t pieces_per_shard;   /* of the subschedule, for all-gather and all-to-all */
};

/* DS_NONE past the end, which only a builder error causes. */
static ds_val get_fragment_value(const struct bundle_store *store, struct bundle bundle,
                                 uint32_t index)
{
    return index < bundle.fragment_count
               ? store->fragments.items[bundle.first_fragment + index].value
               : DS_NONE;
}

void append_to_bundle(struct bundle_store *store, struct bundle *bundle, ds_val value)
{
    ds_schedule *schedule = store->schedule;

    if (schedule->misuse) {
        return;
    }
    ds_step step = schedule->steps.items[value];
    bundle->piece_count += step.count;
    if (bundle->fragment_count == 0) {
        bundle->first_fragment = store->fragments.count;
    } else {
        assert(bundle->first_fragment + bundle->fragment_count == store->fragments.count);
        struct fragment *last = &store->fragments.items[store->fragments.count - 1];
        const ds_step *last_step = &schedule->steps.items[last->value];
        if (last_step->piece + last_step->count == step.piece) {
            *last = (struct fragment){ds_join(schedule, last->value, value), bundle->piece_count};
            return;
        }
    }
    *DS_PUSH(schedule->ctx, &store->fragments) = (struct fragment){value, bundle->piece_count};
    bundle->fragment_count++;
}

/* Binary search for the index of the fragment that contains the piece at `offset`. */
static uint32_t find_fragment(const struct bundle_store *store, struct bundle bundle,
                              uint32_t offset)
{
    uint32_t low = 0;
    uint32_t high = bundle.fragment_count;

    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (store->fragments.items[bundle.first_fragment + middle].end_offset <= offset) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

/* Appends `piece_count` pieces of `source`, starting at `offset`. */
static void append_range(struct bundle_store *store, struct bundle *bundle, struct bundle source,
                         uint32_t offset, uint32_t piece_count)
{
    ds_schedule *schedule = store->schedule;
    uint32_t end = offset + piece_count;

    for (uint32_t i = find_fragment(store, source, offset);
         offset < end && i < source.fragment_count && !schedule->misuse; i++) {
        struct fragment fragment = store->fragments.items[source.first_fragment + i];
        ds_step step = schedule->steps.items[fragment.value];
        uint32_t count = (uint32_t)ds_min(end, fragment.end_offset) - offset;
        uint32_t piece = step.piece + step.count - (fragment.end_offset - offset);
        append_to_bundle(store, bundle,
                         count == step.count ? fragment.value
                                             : ds_slice(schedule, fragment.value, piece, count));
        offset += count;
    }
}

bool can_inline_schedule(const ds_schedule *subschedule)
{
    const ds_piece *pieces = subschedule->pieces.items;
    size_t piece_count = subschedule->pieces.count;
    size_t shard_count = piece_count ? (size_t)pieces[piece_count - 1].shard + 1 : 1;

    for (size_t i = 0; i < piece_count; i++) {
        if (piece_count % shard_count != 0 || pieces[i].shard != i / (piece_count / shard_count) ||
            pieces[i].weight != pieces[0].weight) {
            return false;
        }
    }
    return subschedule->excluded.count == 0;
}

/* Returns the offset of a piece of the subschedule in the input of a member that has it. */
static uint32_t compute_input_offset(const struct inliner *inliner, uint32_t piece)
{
    const ds_collective *collective = &inliner->subschedule->collective;
    uint32_t index_in_shard = piece % inliner->pieces_per_shard;

    if (collective->op == DS_ALLGATHER) {
        return index_in_shard * inliner->scale;
    }
    if (collective->op == DS_ALLTOALL) {
        uint32_t receiver = piece / (inliner->pieces_per_shard * collective->members);
        return (receiver * inliner->pieces_per_shard + index_in_shard) * inliner->scale;
    }
    return piece * inliner->scale;
}

/* For a transfer or an attached value. */
static struct bundle inline_send(const struct inliner *inliner, const ds_step *step)
{
    struct bundle_store *store = inliner->store;
    ds_schedule *schedule = store->schedule;
    struct bundle source = inliner->step_bundles[step->a];
    struct bundle copy = {};
    ds_val message = DS_NONE;

    if (step->kind == DS_STEP_ATTACHED) {
        message = get_fragment_value(store, inliner->step_bundles[step->b], 0);
    } else {
        message = ds_transfer(schedule, get_fragment_value(store, source, 0),
                              inliner->members[step->member]);
        append_to_bundle(store, &copy, message);
        ds_use_lane(schedule, message, step->lane);
        if (step->hops > 0) {
            ds_use_path(schedule, message, &inliner->subschedule->paths.items[step->path],
                        step->hops);
        }
    }
    for (uint32_t i = copy.fragment_count; i < source.fragment_count; i++) {
        append_to_bundle(store, &copy,
                         ds_attach(schedule, message, get_fragment_value(store, source, i)));
    }
    return copy;
}

static struct bundle inline_step(const struct inliner *inliner, const ds_step *step)
{
    struct bundle_store *store = inliner->store;
    const struct bundle *bundles = inliner->step_bundles;
    uint32_t piece_count = step->count * inliner->scale;
    struct bundle result = {};

    if (step->kind == DS_STEP_INPUT) {
        append_range(store, &result, inliner->member_data[inliner->members[step->member]],
                     compute_input_offset(inliner, step->piece), piece_count);
    } else if (step->kind == DS_STEP_SLICE) {
        uint32_t skipped_count = step->piece - inliner->subschedule->steps.items[step->a].piece;
        append_range(store, &result, bundles[step->a], skipped_count * inliner->scale, piece_count);
    } else if (step->kind == DS_STEP_JOIN) {
        append_range(store, &result, bundles[step->a], 0, bundles[step->a].piece_count);
        append_range(store, &result, bundles[step->b], 0, bundles[step->b].piece_count);
    } else if (step->kind == DS_STEP_SUM) {
        for (uint32_t i = 0; i < bundles[step->a].fragment_count; i++) {
            append_to_bundle(store, &result,
                             ds_sum(store->schedule, get_fragment_value(store, bundles[step->a], i),
                                    get_fragment_value(store, bundles[step->b], i)));
        }
    } else {
        result = inline_send(inliner, step);
    }
    return result;
}

/* The range of the subschedule's pieces that one member ends with. */
struct member_result {
    uint32_t member, first_piece, piece_count;
    const ds_val *values; /* by piece from first_piece; DS_NONE where it is the member's input */
};

/* Appends the outer pieces from `offset` to before `end` of `result`. */
static void append_result_range(const struct inliner *inliner, const struct member_result *result,
                                struct bundle *bundle, uint32_t offset, uint32_t end)
{
    uint32_t scale = inliner->scale;

    while (offset < end) {
        uint32_t piece = result->first_piece + offset / scale;
        ds_val value = result->values[offset / scale];
        struct bundle source = inliner->member_data[inliner->members[result->member]];
        uint32_t source_offset = compute_input_offset(inliner, piece);
        uint32_t source_end = source_offset + scale;
        if (value != DS_NONE) {
            const ds_step *step = &inliner->subschedule->steps.items[value];
            source = inliner->step_bundles[value];
            source_offset = (piece - step->piece) * scale;
            source_end = step->count * scale;
        }
        source_offset += offset % scale;
        uint32_t count = (uint32_t)ds_min(end - offset, source_end - source_offset);
        append_range(inliner->store, bundle, source, source_offset, count);
        offset += count;
    }
}

static struct bundle create_result_bundle(const struct inliner *inliner,
                                          const struct member_result *result,
                                          uint32_t interleave_count)
{
    const ds_collective *collective = &inliner->subschedule->collective;
    uint32_t sender_count = collective->op == DS_ALLTOALL ? collective->members : 1;
    uint32_t pieces_per_sender = result->piece_count * inliner->scale / sender_count;
    uint32_t range_length = collective->op == DS_ALLTOALL ? interleave_count : pieces_per_sender;
    struct bundle bundle = {};

    if (collective->op == DS_REDUCE && result->member != collective->root) {
        return bundle;
    }
    for (uint32_t first = 0; first < pieces_per_sender; first += range_length) {
        for (uint32_t sender = 0; sender < sender_count; sender++) {
            uint32_t offset = sender * pieces_per_sender + first;
            append_result_range(inliner, result, &bundle, offset, offset + range_length);
        }
    }
    return bundle;
}

static void replace_member_data(const struct inliner *inliner, uint32_t interleave_count)
{
    const ds_schedule *subschedule = inliner->subschedule;
    ds_op op = subschedule->collective.op;
    uint32_t member_count = subschedule->collective.members;
    bool is_scattered = op == DS_REDUCESCATTER || op == DS_ALLTOALL;
    uint32_t result_length = ds_piece_count(subschedule) / (is_scattered ? member_count : 1);
    ds_val *outputs = create_index_table(subschedule->ctx, (size_t)member_count * result_length);

    for (size_t i = 0; i < subschedule->kept.count; i++) {
        ds_val value = subschedule->kept.items[i];
        const ds_step *step = &subschedule->steps.items[value];
        uint32_t first_piece = is_scattered ? step->member * result_length : 0;
        for (uint32_t piece = step->piece; piece < step->piece + step->count; piece++) {
            if (piece >= first_piece && piece - first_piece < result_length) {
                outputs[(size_t)step->member * result_length + piece - first_piece] = value;
            }
        }
    }
    for (uint32_t member = 0; member < member_count; member++) {
        struct member_result result = {member, is_scattered ? member * result_length : 0,
                                       result_length, &outputs[(size_t)member * result_length]};
        inliner->member_data[inliner->members[member]] =
            create_result_bundle(inliner, &result, interleave_count);
    }
    ds_free(subschedule->ctx, outputs);
}

void inline_schedule(struct bundle_store *store, const ds_schedule *subschedule,
                     const uint32_t *members, struct bundle *member_data, uint32_t interleave_count)
{
    const ds_collective *collective = &subschedule->collective;
    ds_schedule *unrolled = ds_schedule_unrotate(subschedule);
    bool is_gathered = collective->op == DS_ALLGATHER || collective->op == DS_ALLTOALL;
    uint32_t input_length = ds_piece_count(subschedule) / (is_gathered ? collective->members : 1);
    struct inliner inliner = {
        .store = store,
        .subschedule = unrolled,
        .members = members,
        .member_data = member_data,
        .step_bundles = DS_NEW(subschedule->ctx, struct bundle, unrolled->steps.count),
        .scale = member_data[members[collective->root]].piece_count / input_length,
        .pieces_per_shard =
            input_length / (collective->op == DS_ALLTOALL ? collective->members : 1),
    };

    for (size_t i = 0; i < unrolled->steps.count; i++) {
        inliner.step_bundles[i] = inline_step(&inliner, &unrolled->steps.items[i]);
    }
    for (size_t i = 0; i < unrolled->orders.count; i++) {
        ds_order edge = unrolled->orders.items[i];
        if (unrolled->steps.items[edge.later].kind == DS_STEP_TRANSFER) {
            ds_after(store->schedule,
                     get_fragment_value(store, inliner.step_bundles[edge.later], 0),
                     get_fragment_value(store, inliner.step_bundles[edge.earlier], 0));
        }
    }
    if (!store->schedule->misuse) {
        replace_member_data(&inliner, interleave_count);
    }
    ds_free(subschedule->ctx, inliner.step_bundles);
    ds_schedule_free(unrolled);
}
