/* Reads the header, the pieces, the blocks and the stages of a schedule in desim's format. */
#include "format.h"

#include <desim/stages.h>
#include <string.h>

constexpr uint32_t MAX_ROUNDS = 1U << 22;

/* An absent `value` is 0. */
static uint64_t read_size(struct import *import, const json_t *value, const char *name)
{
    uint64_t size = (uint64_t)json_integer_value(value);

    if (value && (!json_is_integer(value) || size > DS_SIZE_MAX)) {
        REPORT_MALFORMED(import, "%s must be an integer from 0 to 2^60", name);
    }
    return size;
}

static bool read_block(struct import *import, json_t *object, uint32_t block_index)
{
    const json_t *steps = json_object_get(object, "steps");
    uint32_t rank_count = import->schedule->collective.members;
    ds_block block = {};

    SET_LOCATION(import, ": blocks[%u]", block_index);
    expect_object(import, object, "a block");
    check_keys(import, object, KEYS("steps", "rounds", "pad_bytes", "rotates", "order"));
    block.rounds = read_optional_integer(import, object, "rounds", MAX_ROUNDS + 1, 0);
    block.pad_bytes = read_size(import, json_object_get(object, "pad_bytes"), "pad_bytes");
    block.rotates = read_flag(import, object, "rotates");
    ds_counts order = read_integer_list(import, object, "order", rank_count);
    if (order.count && (order.count != rank_count || !block.rotates)) {
        return REPORT_MALFORMED(import, "order requires rotates: true, and must list all %u ranks",
                                rank_count);
    }
    if (block.pad_bytes && !import->padded_vector_bytes) {
        return REPORT_MALFORMED(import, "pad_bytes needs size_bytes, the size that it is for");
    }
    if (!consume_entries(import, block.rotates ? rank_count : 0, "the ranks of rotating blocks") ||
        !expect_list(import, steps, "steps")) {
        return false;
    }
    block.order = order.items;
    ds_block_begin(import->schedule, block);
    return read_native_steps(import, steps, block_index);
}

static bool read_weighted_pieces(struct import *import, const json_t *pieces)
{
    uint32_t shard_count = count_shards(&import->schedule->collective);
    uint32_t previous_shard = 0;

    if (json_array_size(pieces) == 0) {
        return REPORT_MALFORMED(import, "pieces must list at least one piece");
    }
    for (uint32_t i = 0; i < json_array_size(pieces) && !import->has_failed; i++) {
        const json_t *piece = json_array_get(pieces, i);
        double weight = json_number_value(json_array_get(piece, 1));
        SET_LOCATION(import, ": pieces[%u]", i);
        if (json_array_size(piece) != 2 || !(weight > 0 && weight < 1e100)) {
            return REPORT_MALFORMED(import, "expected [shard, weight], with a weight above 0");
        }
        uint32_t shard = read_integer(import, json_array_get(piece, 0), "the shard", shard_count);
        if (shard < previous_shard) {
            return REPORT_MALFORMED(import, "pieces must be in ascending order of shard");
        }
        previous_shard = shard;
        ds_piece_add(import->schedule, shard, weight);
    }
    return consume_entries(import, shard_count, "the number of shards");
}

static bool read_pieces(struct import *import, const json_t *root)
{
    const ds_collective *collective = &import->schedule->collective;
    const json_t *pieces = json_object_get(root, "pieces");

    if (pieces && json_object_get(root, "parts")) {
        return REPORT_MALFORMED(import, "give parts or pieces, not both");
    }
    if (pieces) {
        return read_weighted_pieces(import, pieces);
    }
    uint32_t parts = read_optional_integer(import, root, "parts", NO_LIMIT, 1);
    if (parts == 0 ||
        (double)parts * MAX(count_shards(collective), collective->members) >= DS_NONE) {
        return REPORT_MALFORMED(import, "parts must be at least 1, and give under 2^32 pieces");
    }
    if (!consume_entries(import, (double)parts * collective->members, "ranks times parts")) {
        return false;
    }
    return split_vector(import, parts * collective->members);
}

/* The verifier needs the element counts of an uneven all-to-all to skip the pairs that have 0. */
static void read_element_counts(struct import *import, const json_t *rows)
{
    ds_collective *collective = &import->schedule->collective;
    uint32_t rank_count = collective->members;
    uint64_t total = 0;

    if (collective->op != DS_ALLTOALL || !is_square_matrix(rows, rank_count)) {
        REPORT_MALFORMED(import, "elements is for alltoall, and needs %u lists of %u numbers",
                         rank_count, rank_count);
        return;
    }
    uint64_t *counts = DS_NEW(import->ctx, uint64_t, count_shards(collective));
    for (uint32_t pair = 0; pair < count_shards(collective); pair++) {
        const json_t *row = json_array_get(rows, pair / rank_count);
        counts[pair] =
            read_size(import, json_array_get(row, pair % rank_count), "each of elements");
        total += counts[pair];
        if (total > DS_SIZE_MAX) {
            REPORT_MALFORMED(import, "elements add up to more than 2^60");
        }
    }
    collective->counts = counts;
}

static ds_op read_operation(struct import *import, const json_t *name)
{
    for (ds_op op = DS_ALLREDUCE; json_is_string(name) && op <= DS_REDUCE; op++) {
        if (g_ascii_strcasecmp(json_string_value(name), ds_op_name(op)) == 0) {
            return op;
        }
    }
    REPORT_MALFORMED(import, "op must be one of " DS_OP_CHOICES);
    return DS_ALLREDUCE;
}

static bool read_header(struct import *import, json_t *root)
{
    const char *remark = json_string_value(json_object_get(root, "remark"));
    const json_t *element_counts = json_object_get(root, "elements");
    ds_op op = read_operation(import, json_object_get(root, "op"));
    uint32_t rank_count = read_required_integer(import, root, "ranks", NO_LIMIT);
    uint32_t root_rank = read_optional_integer(import, root, "root", NO_LIMIT, 0);
    ds_counts relays = read_integer_list(import, root, "relays", rank_count);

    import->padded_vector_bytes =
        read_size(import, json_object_get(root, "size_bytes"), "size_bytes");
    if (import->has_failed || !begin_schedule(import, op, rank_count, root_rank)) {
        return false;
    }
    import->schedule->remark = remark ? ds_printf(import->ctx, "%s", remark) : nullptr;
    import->schedule->barrier = read_flag(import, root, "barrier");
    import->has_barrier_key = json_object_get(root, "barrier") != nullptr;
    for (size_t i = 0; i < relays.count; i++) {
        ds_exclude(import->schedule, relays.items[i]);
    }
    if (element_counts) {
        read_element_counts(import, element_counts);
    }
    return consume_entries(import, (double)relays.count * rank_count / ITERATIONS_PER_ENTRY,
                           "relays times ranks");
}

/* Rotating blocks are unrolled if a transfer has a queue position. Otherwise the verifier iterates
 * over their copies only if there are several blocks or the all-to-all is uneven. */
static bool consume_rotation_entries(struct import *import)
{
    const ds_schedule *schedule = import->schedule;
    double unrolled_step_count = 0;
    bool has_queue = false;

    for (size_t i = 0; i < schedule->blocks.count; i++) {
        const ds_block *block = &schedule->blocks.items[i];
        for (ds_val value = block->first; block->rotates && value < block->end; value++) {
            unrolled_step_count += schedule->collective.members;
            has_queue |= schedule->steps.items[value].place != DS_NONE;
        }
    }
    if (!has_queue && schedule->blocks.count == 1 && !schedule->collective.counts) {
        return true;
    }
    clear_location(import);
    return consume_entries(import, unrolled_step_count / (has_queue ? 1 : ITERATIONS_PER_ENTRY),
                           "the unrolled steps of rotating blocks");
}

struct stage_reader {
    struct import *import;
    const json_t *stages;
};

/* A ds_stage_planner: reads the next stage, which must be a schedule for `group`. */
static ds_schedule *read_stage(void *user, uint32_t level, const ds_collective *group)
{
    const struct stage_reader *reader = user;
    struct import *parent = reader->import;
    size_t index = parent->stages.count;
    json_t *object = json_array_get(reader->stages, index);

    if (!object) {
        REPORT_MALFORMED(parent, "stages ends after %zu, but level %u needs more", index,
                         level + 1);
        return nullptr;
    }
    struct import *stage = DS_PUSH(parent->ctx, &parent->stages);
    const char *path = ds_printf(parent->ctx, "%s: stages[%zu]", parent->path, index);
    *stage = create_import(parent->ctx, path, parent->remaining_entries);
    if (!expect_object(stage, object, "a stage") || !read_native_schedule(stage, object)) {
        return nullptr;
    }
    parent->remaining_entries = stage->remaining_entries;
    if (!is_same_operation(&stage->schedule->collective, group)) {
        clear_location(stage);
        REPORT_MALFORMED(stage, "expected %s on %u ranks, with root %u", ds_op_name(group->op),
                         group->members, group->root);
        return nullptr;
    }
    /* The stage is verified against the parent's element counts, not against its own. */
    stage->schedule->collective.counts = group->counts;
    return stage->schedule;
}

static bool read_levels(struct import *import, const json_t *root, ds_levels *levels)
{
    uint32_t rank_count = import->schedule->collective.members;
    ds_counts extents = read_integer_list(import, root, "levels", rank_count + 1);
    ds_counts order = read_integer_list(import, root, "order", rank_count);
    ds_error error = {};

    levels->ways = read_optional_integer(import, root, "ways", NO_LIMIT, 1);
    levels->chunks = read_optional_integer(import, root, "chunks", NO_LIMIT, 1);
    if (extents.count == 0 || extents.count > DS_MAX_DIMENSIONS || order.count != rank_count) {
        return REPORT_MALFORMED(import, "stages need 1 to %d levels, and an order of all %u ranks",
                                DS_MAX_DIMENSIONS, rank_count);
    }
    levels->members = order.items;
    levels->count = (uint32_t)extents.count;
    memcpy(levels->extent, extents.items, extents.count * sizeof *extents.items);
    if (!ds_levels_check(levels, rank_count, &error)) {
        return REPORT_MALFORMED(import, "%s", error.message);
    }
    return !import->has_failed;
}

/* Each stage is an import of its own. */
static bool read_stages(struct import *import, json_t *root)
{
    struct stage_reader reader = {import, json_object_get(root, "stages")};
    ds_levels levels = {};

    if (!expect_list(import, reader.stages, "stages") || !read_levels(import, root, &levels) ||
        !ds_plan_stages(import->schedule, &levels, read_stage, &reader)) {
        return false;
    }
    if (import->stages.count != json_array_size(reader.stages)) {
        return REPORT_MALFORMED(import, "stages has %zu, but the levels need only %zu",
                                json_array_size(reader.stages), import->stages.count);
    }
    return true;
}

bool read_native_schedule(struct import *import, json_t *root)
{
    const json_t *blocks = json_object_get(root, "blocks");
    bool has_stages = json_object_get(root, "stages") != nullptr;
    uint32_t version = read_optional_integer(import, root, "desim_schedule", NO_LIMIT, 0);

    import->format_name = "desim";
    if (version != FORMAT_VERSION) {
        return REPORT_MALFORMED(import,
                                "format version '%u' is not known; this release reads version %u",
                                version, FORMAT_VERSION);
    }
    check_keys(import, root,
               has_stages
                   ? KEYS("desim_schedule", "op", "ranks", "root", "elements", "remark", "levels",
                          "order", "ways", "chunks", "stages")
                   : KEYS("desim_schedule", "op", "ranks", "root", "parts", "pieces", "elements",
                          "relays", "barrier", "size_bytes", "remark", "blocks"));
    if (!read_header(import, root)) {
        return false;
    }
    if (has_stages) {
        return read_stages(import, root);
    }
    if (!expect_list(import, blocks, "blocks") || !read_pieces(import, root)) {
        return false;
    }
    for (uint32_t i = 0; i < json_array_size(blocks); i++) {
        if (!read_block(import, json_array_get(blocks, i), i)) {
            return false;
        }
    }
    return consume_rotation_entries(import);
}
