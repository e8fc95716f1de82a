/* Copies an imported schedule into the schedule of a run. An all-gather also instantiates a
 * reduce-scatter, by reversal, and an all-reduce, by reversal and then a forward copy. */
#include "instantiate.h"

#include <desim/stages.h>
#include <desim/trees.h>

/* A reversal has one value for each piece of each step of the all-gather. */
constexpr uint64_t MAX_REVERSED_VALUES = UINT64_C(1) << 26;

struct instantiation {
    const struct import *import;
    const ds_schedule *source;
    ds_schedule *target;
    struct route_mapper *routes;
    struct reversal *reversal; /* nullptr if the two operations are the same */
    ds_val *copies;            /* by step of `source`: its value in `target` */
};

static bool check_collective_matches(const struct import *import, const ds_collective *requested)
{
    const ds_collective *imported = &import->schedule->collective;
    bool is_reversible = imported->op == DS_ALLGATHER &&
                         (requested->op == DS_REDUCESCATTER || requested->op == DS_ALLREDUCE);

    if (imported->members != requested->members) {
        return ds_refuse(import->ctx, "path", "%s is a schedule for %u ranks, but %u take part",
                         import->path, imported->members, requested->members);
    }
    if (imported->op != requested->op && !is_reversible) {
        return ds_refuse(import->ctx, "path",
                         "%s is a schedule for %s, but the workload's op is %s", import->path,
                         ds_op_name(imported->op), ds_op_name(requested->op));
    }
    if (ds_op_has_root(imported->op) && imported->root != requested->root) {
        return ds_refuse(import->ctx, "path", "%s has its root at rank %u, not at rank %u",
                         import->path, imported->root, requested->root);
    }
    return true;
}

static void copy_pieces(const ds_schedule *source, ds_schedule *target)
{
    const ds_piece *pieces = source->pieces.items;
    /* The weighted pieces of an all-reduce are all in shard 0, so each shard's are normalized. */
    bool merges_shards =
        source->collective.op == DS_ALLGATHER && target->collective.op == DS_ALLREDUCE;
    double *shard_weights = DS_NEW(target->ctx, double, source->collective.members);

    if (source->parts) {
        ds_split(target, source->parts);
    }
    for (size_t i = 0; merges_shards && i < source->pieces.count; i++) {
        shard_weights[pieces[i].shard] += pieces[i].weight;
    }
    for (size_t i = 0; i < source->pieces.count; i++) {
        if (merges_shards) {
            ds_piece_add(target, 0, pieces[i].weight / shard_weights[pieces[i].shard]);
        } else {
            ds_piece_add(target, pieces[i].shard, pieces[i].weight);
        }
    }
    for (size_t i = 0; i < source->excluded.count; i++) {
        ds_exclude(target, source->excluded.items[i]);
    }
}

/* Returns the element count to which `pad` extends a piece: that of the largest equal piece, or of
 * the smallest weighted piece, so that padding does not erase the weights. */
static uint64_t compute_padded_piece_length(const ds_schedule *schedule)
{
    if (schedule->parts) {
        return ds_ceil_div(schedule->collective.elements,
                           (uint64_t)schedule->collective.members * schedule->parts);
    }
    ds_layout layout = ds_layout_of(schedule);
    uint64_t min_length = UINT64_MAX;
    for (uint32_t piece = 0; piece < ds_piece_count(schedule); piece++) {
        min_length = ds_min(min_length, ds_layout_elements(&layout, piece, 1));
    }
    ds_free(schedule->ctx, layout.starts);
    return min_length;
}

/* Returns the pad_bytes that the tree algorithms use for transfers of `element_count`. */
static uint64_t compute_pad_bytes(const ds_schedule *target, bool pad, uint64_t element_count)
{
    ds_schedule *scratch = ds_schedule_new(target->ctx, &target->collective);

    ds_tree_block(scratch, &(ds_tree_options){.pad = pad}, element_count, 0);
    uint64_t pad_bytes = scratch->blocks.items[0].pad_bytes;
    ds_schedule_free(scratch);
    return pad_bytes;
}

/* In an all-reduce by reversal, the inputs of the all-gather are the reduce-scatter's totals. */
static ds_val copy_input(const struct instantiation *instance, const ds_step *step)
{
    if (!instance->reversal) {
        return ds_inputs(instance->target, step->member, step->piece, step->count);
    }
    const ds_val *totals = &instance->reversal->totals[step->piece];
    ds_val joined = totals[0];
    for (uint32_t i = 1; i < step->count; i++) {
        joined = ds_join(instance->target, joined, totals[i]);
    }
    return joined;
}

static ds_val copy_step(const struct instantiation *instance, const ds_step *step)
{
    ds_schedule *target = instance->target;
    const ds_val *copies = instance->copies;

    switch (step->kind) {
    case DS_STEP_INPUT:
        return copy_input(instance, step);
    case DS_STEP_TRANSFER:
        return ds_transfer(target, copies[step->a], step->member);
    case DS_STEP_ATTACHED:
        return ds_attach(target, copies[step->b], copies[step->a]);
    case DS_STEP_SUM:
        return ds_sum(target, copies[step->a], copies[step->b]);
    case DS_STEP_SLICE:
        return ds_slice(target, copies[step->a], step->piece, step->count);
    default:
        return ds_join(target, copies[step->a], copies[step->b]);
    }
}

/* For an all-reduce by reversal. A member's own shard is already an output, as a total. */
static void mark_received_pieces(const struct instantiation *instance, const ds_step *step,
                                 ds_val copy)
{
    for (uint32_t piece = step->piece; piece < step->piece + step->count; piece++) {
        if (ds_piece_shard(instance->source, piece) != step->member) {
            ds_keep(instance->target,
                    step->count == 1 ? copy : ds_slice(instance->target, copy, piece, 1));
        }
    }
}

static bool copy_block(const struct instantiation *instance, const ds_block *block)
{
    const struct reversal *reversal = instance->reversal;
    uint32_t first_phase = reversal ? reversal->phase_count : 0;

    for (ds_val value = block->first; value < block->end; value++) {
        const ds_step *step = &instance->source->steps.items[value];
        instance->target->label = step->label;
        ds_phase(instance->target, first_phase + (step->kind == DS_STEP_INPUT ? 0 : step->phase));
        ds_val copy = copy_step(instance, step);
        instance->copies[value] = copy;
        if (reversal && reversal->is_output[value]) {
            mark_received_pieces(instance, step, copy);
        }
        if (step->kind == DS_STEP_TRANSFER && !map_route(instance->routes, value, copy, FORWARD)) {
            return false;
        }
    }
    return true;
}

static bool instantiate_blocks(const struct instantiation *instance, bool pad)
{
    const ds_schedule *source = instance->source;
    ds_schedule *target = instance->target;
    bool has_forward_copy = !instance->reversal || target->collective.op == DS_ALLREDUCE;
    uint64_t piece_length = compute_padded_piece_length(target);

    for (size_t i = 0; i < source->blocks.count; i++) {
        ds_block block = source->blocks.items[i];
        if (!has_own_padding(instance->import, &target->collective)) {
            block.pad_bytes =
                compute_pad_bytes(target, pad, ds_ceil_div(piece_length, block.rounds));
        }
        ds_block_begin(target, block);
        if (instance->reversal && !reverse_block(instance->reversal, &block)) {
            return false;
        }
        if (has_forward_copy && !copy_block(instance, &block)) {
            return false;
        }
    }
    for (size_t i = 0; has_forward_copy && i < source->orders.count; i++) {
        ds_order edge = source->orders.items[i];
        ds_after(target, instance->copies[edge.later], instance->copies[edge.earlier]);
    }
    if (instance->reversal) {
        for (uint32_t piece = 0; piece < ds_piece_count(source); piece++) {
            ds_keep(target, instance->reversal->totals[piece]);
        }
    } else {
        for (size_t i = 0; i < source->kept.count; i++) {
            ds_keep(target, instance->copies[source->kept.items[i]]);
        }
    }
    return true;
}

/* Returns the imported schedule with its rotating blocks unrolled; nullptr if it cannot be
 * reversed. Unrolling renumbers the steps, by which the routes of the other blocks are indexed. */
static const ds_schedule *unroll_for_reversal(const struct import *import, ds_context *ctx)
{
    const ds_schedule *schedule = import->schedule;
    uint64_t value_count = 0;
    bool has_rotating_step = false;

    for (size_t i = 0; i < schedule->blocks.count; i++) {
        const ds_block *block = &schedule->blocks.items[i];
        for (ds_val value = block->first; value < block->end; value++) {
            value_count +=
                (uint64_t)schedule->steps.items[value].count * ds_block_copies(schedule, block);
            has_rotating_step |= block->rotates;
        }
    }
    if (has_rotating_step && import->hops.count > 0) {
        ds_refuse(ctx, "path", "%s cannot be reversed: it rotates, and names links too",
                  import->path);
        return nullptr;
    }
    if (value_count > MAX_REVERSED_VALUES) {
        ds_refuse(ctx, "path", "%s cannot be reversed: its steps have more than 2^26 pieces",
                  import->path);
        return nullptr;
    }
    return has_rotating_step ? ds_schedule_unrotate(schedule) : schedule;
}

/* The state of a private algorithm that plans each stage from the next of the file's stages. */
struct stage_iterator {
    const struct import *next_stage;
    struct instantiation_options options;
};

static bool instantiate_next_stage(ds_context *, void *state, ds_schedule *target)
{
    struct stage_iterator *iterator = state;
    const struct import *stage = iterator->next_stage++;

    target->barrier = stage->schedule->barrier;
    return instantiate_schedule(stage, iterator->options, target);
}

static ds_schedule *plan_stage(void *user, uint32_t, const ds_collective *group)
{
    static const ds_algorithm_calls algorithm_ops = {.plan = instantiate_next_stage};
    ds_context *ctx = ((const struct stage_iterator *)user)->next_stage->ctx;

    return ds_schedule_plan(ctx, (ds_algorithm){.calls = &algorithm_ops, .ctx = ctx, .state = user},
                            group);
}

bool instantiate_schedule(const struct import *import, struct instantiation_options options,
                          ds_schedule *target)
{
    const ds_stages *stages = import->schedule->stages;
    bool is_reversed = import->schedule->collective.op != target->collective.op;

    if (!check_collective_matches(import, &target->collective)) {
        return false;
    }
    if (stages && is_reversed) {
        return ds_refuse(import->ctx, "path",
                         "%s is made of stages, which cannot be reversed; export the %s itself",
                         import->path, ds_op_name(target->collective.op));
    }
    target->remark = import->schedule->remark;
    if (stages) {
        return ds_plan_stages(target, &stages->levels, plan_stage,
                              &(struct stage_iterator){import->stages.items, options});
    }
    const ds_schedule *source =
        is_reversed ? unroll_for_reversal(import, target->ctx) : import->schedule;
    if (!source) {
        return false;
    }
    struct route_mapper *routes = create_route_mapper(import, source, target, options.reroute);
    struct instantiation instance = {
        .import = import,
        .source = source,
        .target = target,
        .routes = routes,
        .reversal = is_reversed ? create_reversal(source, target, routes) : nullptr,
        .copies = DS_NEW(target->ctx, ds_val, source->steps.count),
    };
    target->spell_label = import->schedule->spell_label;
    target->source = import->schedule->source;
    copy_pieces(source, target);
    bool succeeded = instantiate_blocks(&instance, options.pad);
    ds_free(target->ctx, instance.copies);
    return succeeded;
}
