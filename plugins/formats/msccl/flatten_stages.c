/* Turns a schedule of stages into one of steps, by inlining each stage. The vector is split so
 * finely that every piece of every stage is an integer number of pieces. Each dimension order
 * (ds_levels.ways) becomes one block. */
#include "inline_schedule.h"
#include "write.h"

#include <desim/stages.h>

struct flattener {
    const ds_stages *stages;
    ds_schedule *flat;
    const ds_schedule **subschedules; /* by stage, flattened; nullptr unless it has chunk 0 */
    uint32_t pieces_per_order;        /* in each shard of `flat` */
};

/* Never 0, so that the result can be a divisor. */
static uint32_t compute_gcd(uint32_t a, uint32_t b)
{
    return b ? compute_gcd(b, a % b) : MAX(a, 1);
}

/* A lower bound on the steps of an inlined stage. If the operation has shards, each value of the
 * stage becomes one value for each shard outside its group. */
static uint64_t count_inlined_steps(const ds_schedule *schedule, const ds_stage *stage,
                                    const ds_schedule *subschedule)
{
    const ds_levels *levels = &schedule->stages->levels;
    ds_op op = schedule->collective.op;
    uint64_t bundle_size = 1;

    if (op == DS_ALLTOALL) {
        bundle_size = schedule->collective.members / subschedule->collective.members;
    } else if (ds_op_has_shards(op)) {
        uint32_t position = op == DS_ALLGATHER ? levels->count - 1 - stage->turn : stage->turn;
        for (uint32_t i = position + 1; i < levels->count; i++) {
            bundle_size *= levels->extent[ds_level_after(levels, stage->way, i)];
        }
    }
    return bundle_size * count_unrolled_steps(subschedule);
}

/* Fills `subschedules`, and sets pieces_per_order to the least common multiple that they need. */
static bool prepare_subschedules(struct flattener *flattener, const ds_schedule *schedule)
{
    uint64_t step_count = 0;

    for (size_t i = 0; i < schedule->stages->list.count; i++) {
        const ds_stage *stage = &schedule->stages->list.items[i];
        if (stage->first_chunk > 0) {
            continue;
        }
        const ds_schedule *subschedule =
            stage->part->stages ? flatten_stages(stage->part) : stage->part;
        if (!subschedule) {
            return false;
        }
        if (!can_inline_schedule(subschedule)) {
            return ds_error_set(ds_error_of(schedule->ctx), DS_BAD_INPUT,
                                "a level of the schedule has unequal pieces, which MSCCL XML "
                                "cannot hold; export it as JSON");
        }
        uint32_t group_size = subschedule->collective.members;
        uint32_t piece_count = ds_piece_count(subschedule) /
                               (subschedule->collective.op == DS_ALLTOALL ? group_size : 1);
        uint32_t factor = piece_count / compute_gcd(piece_count, group_size);
        uint64_t multiple = (uint64_t)flattener->pieces_per_order /
                            compute_gcd(flattener->pieces_per_order, factor) * factor;
        step_count += count_inlined_steps(schedule, stage, subschedule);
        if (!check_step_limit(schedule->ctx,
                              ds_max(step_count, multiple * schedule->collective.members))) {
            return false;
        }
        flattener->subschedules[i] = subschedule;
        flattener->pieces_per_order = (uint32_t)multiple;
    }
    return true;
}

/* Returns the members sorted as a dimension order partitions the vector: by their coordinates, of
 * which that of the first level that it visits is the most significant. */
static uint32_t *list_shard_owners(const struct flattener *flattener, uint32_t order_index)
{
    const ds_levels *levels = &flattener->stages->levels;
    uint32_t member_count = flattener->flat->collective.members;
    uint32_t *members = DS_NEW(flattener->flat->ctx, uint32_t, member_count);

    for (uint32_t index = 0; index < member_count; index++) {
        uint32_t position = 0;
        for (uint32_t i = 0; i < levels->count; i++) {
            uint32_t level = ds_level_after(levels, order_index, i);
            position = position * levels->extent[level] + ds_level_digit(levels, index, level);
        }
        members[position] = levels->members[index];
    }
    return members;
}

static struct bundle create_input_bundle(const struct flattener *flattener,
                                         struct bundle_store *store, uint32_t order_index,
                                         const uint32_t *shard_owners, uint32_t member)
{
    ds_schedule *flat = flattener->flat;
    ds_op op = flat->collective.op;
    uint32_t member_count = flat->collective.members;
    uint32_t length = flattener->pieces_per_order;
    struct bundle bundle = {};

    if (op == DS_REDUCESCATTER || op == DS_ALLTOALL) {
        for (uint32_t i = 0; i < member_count; i++) {
            uint32_t shard =
                op == DS_ALLTOALL ? ds_pair_shard(flat, member, shard_owners[i]) : shard_owners[i];
            append_to_bundle(
                store, &bundle,
                ds_inputs(flat, member, shard * flat->parts + order_index * length, length));
        }
    } else if (op == DS_ALLGATHER) {
        append_to_bundle(
            store, &bundle,
            ds_inputs(flat, member, member * flat->parts + order_index * length, length));
    } else if (op != DS_BROADCAST || member == flat->collective.root) {
        length *= member_count;
        append_to_bundle(store, &bundle, ds_inputs(flat, member, order_index * length, length));
    }
    return bundle;
}

static void flatten_dimension_order(const struct flattener *flattener, uint32_t order_index)
{
    ds_schedule *flat = flattener->flat;
    uint32_t member_count = flat->collective.members;
    struct bundle_store store = {.schedule = flat};
    struct bundle *member_data = DS_NEW(flat->ctx, struct bundle, member_count);
    uint32_t *shard_owners = list_shard_owners(flattener, order_index);

    ds_block_begin(flat, (ds_block){});
    for (uint32_t member = 0; member < member_count; member++) {
        member_data[member] =
            create_input_bundle(flattener, &store, order_index, shard_owners, member);
    }
    for (size_t i = 0; i < flattener->stages->list.count && !flat->misuse; i++) {
        const ds_stage *stage = &flattener->stages->list.items[i];
        if (stage->way == order_index && flattener->subschedules[i]) {
            inline_schedule(&store, flattener->subschedules[i], stage->members, member_data,
                            flattener->pieces_per_order);
        }
    }
    for (uint32_t member = 0; member < member_count; member++) {
        for (uint32_t i = 0; i < member_data[member].fragment_count; i++) {
            ds_keep(flat, store.fragments.items[member_data[member].first_fragment + i].value);
        }
    }
    ds_free(flat->ctx, shard_owners);
    ds_free(flat->ctx, member_data);
    ds_free(flat->ctx, store.fragments.items);
}

const ds_schedule *flatten_stages(const ds_schedule *schedule)
{
    const ds_stages *stages = schedule->stages;
    struct flattener flattener = {
        .stages = stages,
        .flat = ds_schedule_new(schedule->ctx, &schedule->collective),
        .subschedules = DS_NEW(schedule->ctx, const ds_schedule *, stages->list.count),
        .pieces_per_order = 1,
    };

    if (!prepare_subschedules(&flattener, schedule)) {
        return nullptr;
    }
    ds_split(flattener.flat, flattener.pieces_per_order * stages->levels.ways);
    for (uint32_t order_index = 0; order_index < stages->levels.ways; order_index++) {
        flatten_dimension_order(&flattener, order_index);
    }
    return ds_schedule_verify(flattener.flat, ds_error_of(schedule->ctx)) ? flattener.flat
                                                                          : nullptr;
}
