/* Reads the steps of a block in desim's format. Each JSON object is one call of schedule.h. Those
 * calls accept invalid arguments, so errors are tested once at the end of each step. */
#include "format.h"

constexpr uint32_t MAX_PHASES = 1U << 16;

struct step_reader {
    struct import *import;
    ds_schedule *schedule;
    GHashTable *values_by_id; /* id -> ds_val, for the steps of this block */
};

/* Returns DS_NONE after an error. */
static ds_val find_value(const struct step_reader *reader, const json_t *id)
{
    const char *name = json_string_value(id);
    gpointer value = nullptr;

    if (!name) {
        REPORT_MALFORMED(reader->import, "a reference to a step must be its id, as a string");
    } else if (!g_hash_table_lookup_extended(reader->values_by_id, name, nullptr, &value)) {
        REPORT_INCORRECT(reader->import,
                         "it uses '%s', which no earlier step of this block defines", name);
    } else {
        return GPOINTER_TO_UINT(value);
    }
    return DS_NONE;
}

struct piece_range {
    uint32_t first, count;
};

static struct piece_range read_piece_range(struct import *import, const json_t *step,
                                           const char *key)
{
    uint32_t piece_count = ds_piece_count(import->schedule);
    uint32_t first = read_integer(import, json_object_get(step, key), "the piece", piece_count);

    return (struct piece_range){
        first, read_optional_integer(import, step, "count", piece_count - first + 1, 1)};
}

static void read_route(struct import *import, const json_t *step, ds_val transfer, uint32_t dst)
{
    const ds_schedule *schedule = import->schedule;
    const json_t *via = json_object_get(step, "via");
    const json_t *lanes = json_object_get(step, "lanes");
    size_t hop_count = via ? json_array_size(via) + 1 : 0;

    if (via && !expect_list(import, via, "via")) {
        return;
    }
    if (via && schedule->blocks.items[schedule->blocks.count - 1].rotates) {
        REPORT_MALFORMED(import, "via is not allowed in a block with rotates: true");
    }
    if (lanes && (!via || json_array_size(lanes) != hop_count)) {
        REPORT_MALFORMED(import, "lanes must list one more entry than via does");
    }
    for (size_t i = 0; i < hop_count; i++) {
        uint32_t node = dst;
        uint32_t lane = DS_NONE;
        if (i + 1 < hop_count) {
            node = read_integer(import, json_array_get(via, i), "via", DS_MAX_RANKS);
        }
        if (lanes) {
            lane = read_integer(import, json_array_get(lanes, i), "a lane", MAX_LANES);
        }
        add_route_hop(import, transfer, node, lane);
    }
}

static ds_val read_send(const struct step_reader *reader, const json_t *step,
                        const json_t *source_id)
{
    struct import *import = reader->import;
    ds_schedule *schedule = reader->schedule;
    uint32_t dst = read_required_integer(import, step, "to", schedule->collective.members);
    uint32_t lane = read_optional_integer(import, step, "lane", NO_LIMIT, DS_NONE);
    uint32_t queue_position = read_optional_integer(import, step, "place", NO_LIMIT, DS_NONE);
    ds_val source = find_value(reader, source_id);

    if (!import->has_failed && schedule->steps.items[source].member == dst) {
        REPORT_INCORRECT(import, "rank %u sends to itself", dst);
    }
    if (import->has_failed) {
        return DS_NONE;
    }
    ds_val transfer = ds_transfer(schedule, source, dst);
    import->send_count++;
    if (lane != DS_NONE) {
        ds_use_lane(schedule, transfer, lane);
    }
    if (queue_position != DS_NONE) {
        ds_queue(schedule, transfer, queue_position);
    }
    read_route(import, step, transfer, dst);
    return transfer;
}

static ds_val read_input(struct import *import, const json_t *step)
{
    uint32_t rank =
        read_required_integer(import, step, "rank", import->schedule->collective.members);
    struct piece_range range = read_piece_range(import, step, "input");

    consume_entries(import, range.count / ITERATIONS_PER_ENTRY, "count");
    return ds_inputs(import->schedule, rank, range.first, range.count);
}

static ds_val read_slice(const struct step_reader *reader, const json_t *step,
                         const json_t *source_id)
{
    struct piece_range range = read_piece_range(reader->import, step, "piece");

    return ds_slice(reader->schedule, find_value(reader, source_id), range.first, range.count);
}

static ds_val read_binary_step(const struct step_reader *reader, const json_t *ids,
                               ds_val (*add_step)(ds_schedule *schedule, ds_val a, ds_val b))
{
    if (json_array_size(ids) != 2) {
        REPORT_MALFORMED(reader->import, "expected a list of two ids");
    }
    ds_val first = find_value(reader, json_array_get(ids, 0));
    ds_val second = find_value(reader, json_array_get(ids, 1));
    return add_step(reader->schedule, first, second);
}

/* Adds the step to the schedule according to its kind, and returns its value. */
static ds_val read_step_value(const struct step_reader *reader, json_t *step)
{
    for (ds_step_kind kind = DS_STEP_INPUT; kind < G_N_ELEMENTS(step_keys); kind++) {
        const json_t *operand = json_object_get(step, step_keys[kind][0]);
        if (!operand) {
            continue;
        }
        check_keys(reader->import, step, step_keys[kind]);
        switch (kind) {
        case DS_STEP_INPUT:
            return read_input(reader->import, step);
        case DS_STEP_TRANSFER:
            return read_send(reader, step, operand);
        case DS_STEP_SLICE:
            return read_slice(reader, step, operand);
        case DS_STEP_ATTACHED:
            return read_binary_step(reader, operand, ds_attach);
        case DS_STEP_SUM:
            return read_binary_step(reader, operand, ds_sum);
        case DS_STEP_JOIN:
            return read_binary_step(reader, operand, ds_join);
        }
    }
    REPORT_MALFORMED(reader->import, "a step is an object with one of the keys input, send, "
                                     "attach, sum, slice and join");
    return DS_NONE;
}

static bool read_step(const struct step_reader *reader, json_t *step)
{
    struct import *import = reader->import;
    const json_t *id = json_object_get(step, "id");

    if (id && !json_is_string(id)) {
        return REPORT_MALFORMED(import, "id must be a string");
    }
    ds_phase(reader->schedule, read_optional_integer(import, step, "phase", MAX_PHASES, 0));
    bool is_output = read_flag(import, step, "keep");
    ds_val value = read_step_value(reader, step);
    if (import->has_failed) {
        return false;
    }
    if (reader->schedule->misuse) { /* the verifier reports the builder's error */
        return ds_schedule_verify(reader->schedule, ds_error_of(import->ctx));
    }
    if (is_output) {
        ds_keep(reader->schedule, value);
    }
    if (id && !g_hash_table_insert(reader->values_by_id, (gpointer)json_string_value(id),
                                   GUINT_TO_POINTER(value))) { /* NOLINT(performance-*) */
        return REPORT_MALFORMED(import, "an earlier step has the same id");
    }
    return true;
}

static void read_dependencies(const struct step_reader *reader, const json_t *step,
                              const json_t *after)
{
    const json_t *id = json_object_get(step, "id");

    if (!id) {
        REPORT_MALFORMED(reader->import, "a step with after needs an id");
    }
    expect_list(reader->import, after, "after");
    ds_val value = find_value(reader, id);
    for (size_t i = 0; i < json_array_size(after); i++) {
        ds_after(reader->schedule, value, find_value(reader, json_array_get(after, i)));
    }
}

static void set_step_location(struct import *import, uint32_t block_index, uint32_t step_index,
                              const json_t *step)
{
    const char *id = json_string_value(json_object_get(step, "id"));

    if (id) {
        SET_LOCATION(import, ": blocks[%u], step", block_index);
        add_location_excerpt(import, id);
    } else {
        SET_LOCATION(import, ": blocks[%u].steps[%u]", block_index, step_index);
    }
}

bool read_native_steps(struct import *import, const json_t *steps, uint32_t block_index)
{
    g_autoptr(GHashTable) values_by_id = g_hash_table_new(g_str_hash, g_str_equal);
    struct step_reader reader = {import, import->schedule, values_by_id};

    for (uint32_t i = 0; i < json_array_size(steps); i++) {
        set_step_location(import, block_index, i, json_array_get(steps, i));
        if (!read_step(&reader, json_array_get(steps, i))) {
            return false;
        }
    }
    /* `after` may name a later step, so it needs a second pass. */
    for (uint32_t i = 0; i < json_array_size(steps) && !import->has_failed; i++) {
        const json_t *step = json_array_get(steps, i);
        const json_t *after = json_object_get(step, "after");
        if (after) {
            set_step_location(import, block_index, i, step);
            read_dependencies(&reader, step, after);
        }
    }
    return !import->has_failed;
}
