/* Finds and decodes trace files. A file is a sequence of length-delimited protobuf records: a
 * varint length, then that many bytes. The first is a header, which some producers omit; the rest
 * are nodes. */
#include "plugins/formats/chakra/trace.pb-c.h"
#include "trace.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>
#include <zlib.h>

constexpr uint32_t MAX_RECORD_BYTES = 64U << 20;
constexpr uint32_t MAX_NODES = 1U << 24;

struct reader {
    ds_context *ctx;
    struct trace *trace;
    gzFile file;
    uint8_t *record;
    size_t record_size, record_capacity;
    size_t record_number; /* from 1 */
};

bool reject_node(ds_context *ctx, const struct trace *trace, const struct trace_node *node,
                 const char *cause)
{
    return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT, "%s: node %" PRIu64 " (%.60s): %s",
                        trace->path, node->id, node->name, cause);
}

static bool reject_record(const struct reader *reader, const char *cause)
{
    return ds_error_set(ds_error_of(reader->ctx), DS_BAD_INPUT, "%s: record %zu: %s",
                        reader->trace->path, reader->record_number, cause);
}

/* Returns false at the end of the file, and on an error, which it records. */
static bool read_record(struct reader *reader)
{
    static const char truncated[] = "the file is truncated or corrupt";
    uint64_t size = 0;
    int byte = 0x80;

    reader->record_number++;
    for (unsigned shift = 0; byte & 0x80; shift += 7) {
        byte = gzgetc(reader->file);
        if (byte < 0) {
            int status = Z_OK;

            gzerror(reader->file, &status);
            if (shift > 0 || status != Z_OK) {
                reject_record(reader, truncated);
            }
            return false;
        }
        size |= (uint64_t)(byte & 0x7f) << shift;
        if (size > MAX_RECORD_BYTES || shift > 28) {
            return reject_record(reader,
                                 "its length exceeds the limit of 64 MiB; is this a Chakra trace?");
        }
    }
    if (size >= reader->record_capacity) {
        reader->record_capacity = 2 * size + 1;
        reader->record = ds_resize(reader->ctx, reader->record, reader->record_capacity, 1);
    }
    reader->record_size = size;
    if (gzread(reader->file, reader->record, (unsigned)size) != (int)size) {
        return reject_record(reader, truncated);
    }
    return true;
}

static uint64_t convert_signed(int64_t value)
{
    return value < 0 ? OUT_OF_RANGE : (uint64_t)value;
}

static uint64_t convert_real(double value)
{
    return value >= 0 && value < 0x1p63 ? (uint64_t)value : OUT_OF_RANGE;
}

/* Returns ABSENT if the attribute is not numeric. Union members of one C type alias each other. */
static uint64_t get_numeric_value(const Et__Attribute *attribute)
{
    switch (attribute->value_case) {
    case ET__ATTRIBUTE__VALUE_F64:
        return convert_real(attribute->f64);
    case ET__ATTRIBUTE__VALUE_F32:
        return convert_real(attribute->f32);
    case ET__ATTRIBUTE__VALUE_I32:
    case ET__ATTRIBUTE__VALUE_S32:
    case ET__ATTRIBUTE__VALUE_SX32:
        return convert_signed(attribute->i32);
    case ET__ATTRIBUTE__VALUE_I64:
    case ET__ATTRIBUTE__VALUE_S64:
    case ET__ATTRIBUTE__VALUE_SX64:
        return convert_signed(attribute->i64);
    case ET__ATTRIBUTE__VALUE_U32:
    case ET__ATTRIBUTE__VALUE_X32:
        return attribute->u32;
    case ET__ATTRIBUTE__VALUE_U64:
    case ET__ATTRIBUTE__VALUE_X64:
        return ds_min(attribute->u64, OUT_OF_RANGE);
    case ET__ATTRIBUTE__VALUE_FLAG:
        return attribute->flag ? 1 : 0;
    default:
        return ABSENT;
    }
}

/* pg_name is a string or a number. An empty name and "0" both mean all ranks, and give nullptr. */
static const char *copy_group_name(ds_context *ctx, const Et__Attribute *attribute)
{
    if (attribute->value_case == ET__ATTRIBUTE__VALUE_TEXT) {
        bool is_all_ranks = *attribute->text == '\0' || g_str_equal(attribute->text, "0");

        return is_all_ranks ? nullptr : ds_printf(ctx, "%s", attribute->text);
    }
    uint64_t value = get_numeric_value(attribute);

    return value == ABSENT || value == 0 ? nullptr : ds_printf(ctx, "%" PRIu64, value);
}

static void add_attribute(ds_context *ctx, const Et__Attribute *attribute, struct trace_node *node)
{
    static const char *const names[ATTRIBUTE_COUNT] = {
        [COMM_TYPE] = "comm_type", [COMM_SIZE] = "comm_size",    [COMM_SRC] = "comm_src",
        [COMM_DST] = "comm_dst",   [COMM_TAG] = "comm_tag",      [IS_CPU_OP] = "is_cpu_op",
        [NUM_OPS] = "num_ops",     [TENSOR_SIZE] = "tensor_size"};
    uint64_t value = get_numeric_value(attribute);

    if (g_str_equal(attribute->name, "pg_name")) {
        node->group_name = copy_group_name(ctx, attribute);
    }
    if (attribute->value_case == ET__ATTRIBUTE__VALUE_FLAGS &&
        g_str_equal(attribute->name, "involved_dim")) {
        for (size_t dimension = 0; dimension < MIN(attribute->flags->n_values, 32); dimension++) {
            if (!attribute->flags->values[dimension]) {
                node->excluded_dimensions |= 1U << dimension;
            }
        }
    }
    for (size_t i = 0; value != ABSENT && i < ATTRIBUTE_COUNT; i++) {
        if (strcmp(attribute->name, names[i]) == 0) {
            node->attributes[i] = value;
        }
    }
}

static void add_node(ds_context *ctx, const Et__Node *record, struct trace *trace)
{
    struct trace_node node = {
        .id = record->id,
        .duration_us = record->duration_us,
        .name = ds_printf(ctx, "%.100s", record->name),
        .type = record->type,
        .first_dependency = trace->dependencies.count,
        .first_control_dependency = trace->dependencies.count + record->n_data,
        .end_dependency = trace->dependencies.count + record->n_data + record->n_control,
    };

    for (size_t i = 0; i < ATTRIBUTE_COUNT; i++) {
        node.attributes[i] = ABSENT;
    }
    for (size_t i = 0; i < record->n_attributes; i++) {
        add_attribute(ctx, record->attributes[i], &node);
    }
    for (size_t i = 0; i < record->n_data; i++) {
        *DS_PUSH(ctx, &trace->dependencies) = record->data[i];
    }
    for (size_t i = 0; i < record->n_control; i++) {
        *DS_PUSH(ctx, &trace->dependencies) = record->control[i];
    }
    if (node.type == NODE_METADATA && record->inputs && strstr(record->inputs->values, "pg_name")) {
        *DS_PUSH(ctx, &trace->group_definitions) = ds_printf(ctx, "%s", record->inputs->values);
    }
    *DS_PUSH(ctx, &trace->nodes) = node;
}

/* A header has only fields 1 and 2, and a node without an id parses as one too. So the first record
 * is a node if it parses as one and has an id or any later field. */
static bool is_node_record(const struct reader *reader)
{
    Et__Node *node = et__node__unpack(nullptr, reader->record_size, reader->record);

    if (!node) {
        return false;
    }
    bool has_node_fields = node->id || node->type || node->duration_us || node->n_control ||
                           node->n_data || node->n_attributes;

    et__node__free_unpacked(node, nullptr);
    return has_node_fields;
}

static bool read_records(struct reader *reader)
{
    bool has_record = read_record(reader);

    if (!has_record) {
        return reject_record(reader, "the file is empty");
    }
    if (!is_node_record(reader)) {
        Et__Header *header = et__header__unpack(nullptr, reader->record_size, reader->record);

        if (!header) {
            return reject_record(reader, "this is not the header of a Chakra trace");
        }
        et__header__free_unpacked(header, nullptr);
        has_record = read_record(reader);
    }
    for (; has_record; has_record = read_record(reader)) {
        if (reader->trace->nodes.count == MAX_NODES) {
            return reject_record(reader, "the trace exceeds the limit of 2^24 nodes");
        }
        Et__Node *record = et__node__unpack(nullptr, reader->record_size, reader->record);

        if (!record) {
            return reject_record(reader, "this is not a node of a Chakra trace");
        }
        add_node(reader->ctx, record, reader->trace);
        et__node__free_unpacked(record, nullptr);
    }
    return ds_error_of(reader->ctx)->status == DS_OK;
}

bool read_trace(ds_context *ctx, const char *path, struct trace *trace)
{
    struct reader reader = {.ctx = ctx, .trace = trace, .file = gzopen(path, "rb")};

    *trace = (struct trace){.path = path};
    if (!reader.file) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT, "%s: %s", path, strerror(errno));
    }
    bool is_valid = read_records(&reader);

    gzclose(reader.file);
    ds_free(ctx, reader.record);
    return is_valid;
}

bool find_trace_files(ds_context *ctx, const char *path, uint32_t max_rank_count, ds_texts *files)
{
    g_autoptr(GRegex) pattern =
        g_regex_new("^(.*)\\.(\\d+)\\.et(\\.gz)?$", G_REGEX_RAW, 0, nullptr);
    g_autofree char *directory = g_path_get_dirname(path);
    g_autofree char *basename = g_path_get_basename(path);
    g_autofree char *prefix = g_regex_replace(pattern, basename, -1, 0, "\\1", 0, nullptr);
    g_autoptr(GDir) listing = g_dir_open(directory, 0, nullptr);

    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_auto(GStrv) captures = g_regex_split(pattern, name, 0);

        if (!captures[1] || !g_str_equal(captures[1], prefix)) {
            continue;
        }
        uint64_t rank = g_ascii_strtoull(captures[2], nullptr, 10);

        if (rank >= max_rank_count) {
            return ds_refuse(ctx, "path", "there is a trace %s, but the topology has %u ranks",
                             name, max_rank_count);
        }
        while (files->count <= rank) {
            *DS_PUSH(ctx, files) = nullptr;
        }
        if (files->items[rank]) {
            return ds_refuse(ctx, "path", "rank %s has two traces in %s", captures[2], directory);
        }
        files->items[rank] = ds_printf(ctx, "%s/%s", directory, name);
    }
    for (size_t rank = 0; rank < ds_max(files->count, 1); rank++) {
        if (rank == files->count || !files->items[rank]) {
            return ds_refuse(ctx, "path", "there is no trace %s/%s.%zu.et", directory, prefix,
                             rank);
        }
    }
    return true;
}
