/* Validates the parameters of an operation, and forms its groups. */
#include "operations.h"

#include <inttypes.h>

constexpr int MAX_PIECES = 65536;

const ds_field operation_fields[] = {
    DS_CHOICE(struct operation, op, DS_OP_CHOICES "|send", "allreduce",
              "The operation; send is one message from root to peer"),
    DS_SIZE(struct operation, size, "1MiB",
            "The size of the vector: one rank's buffer for allreduce and alltoall, the output of "
            "allgather, the input of reducescatter"),
    DS_SIZE(struct operation, element, "4B", "Size of an element, which is never split", .min = 1,
            .max = 1 << 20),
    DS_COUNTS(struct operation, group, DS_OPTIONAL,
              "The ranks that take part, as 0-3,7; by default all that are alive"),
    DS_COUNT(struct operation, group_size, DS_OPTIONAL,
             "Splits those ranks into groups of this size, each of which runs the operation"),
    DS_COUNT(struct operation, group_stride, "1",
             "The distance between a group's ranks; for a mesh's columns it is cols", .min = 1),
    DS_COUNT(struct operation, root, "0",
             "The source of a broadcast or send, or the destination of a reduce: an index into "
             "the group"),
    DS_COUNT(struct operation, peer, "1", "The destination of a send: an index into the group"),
    DS_DATA(struct operation, sizes, DS_OPTIONAL,
            "An uneven alltoall, instead of size: a row for each sender, with a size for each "
            "receiver"),
    DS_COUNT(struct operation, pieces, "1", "Splits the operation into this many sub-operations",
             .min = 1, .max = MAX_PIECES),
    DS_COUNT(struct operation, pieces_in_flight, "1",
             "How many sub-operations a rank runs concurrently", .min = 1, .max = DS_MAX_STREAMS),
    DS_END,
};

/* The parameter that an error in `key` is reported against. */
static const char *get_error_key(const struct operation *operation, const char *key)
{
    return operation->also_index == DS_NONE ? key : "also";
}

static bool has_uneven_sizes(const struct operation *operation)
{
    return operation->op == DS_ALLTOALL && ds_type_of(operation->sizes) != DS_VALUE_NULL;
}

static void report_effects(ds_context *ctx, const struct operation *operation)
{
    bool is_send = operation->op == OP_SEND;
    const struct {
        const char *key;
        bool has_effect;
        const char *reason;
    } effects[] = {
        {"root", ds_op_has_root(operation->collective_op),
         "only op broadcast, reduce and send have a root"},
        {"peer", is_send, "only op send has a peer"},
        {"element", !is_send, "op send moves bytes, not elements"},
        {"sizes", operation->op == DS_ALLTOALL, "it is for op alltoall"},
        {"size", !has_uneven_sizes(operation), "sizes gives the size of every pair"},
        {"group_stride", operation->group_size > 1, "it needs a group_size of 2 or more"},
        {"pieces_in_flight", operation->pieces > 1, "pieces is 1"},
    };

    for (size_t i = 0; i < sizeof effects / sizeof *effects; i++) {
        if (operation->also_index == DS_NONE) {
            ds_report_effect(ctx, effects[i].key, effects[i].has_effect, "%s", effects[i].reason);
        } else {
            ds_report_record_effect(ctx, "also", operation->also_index, effects[i].key,
                                    effects[i].has_effect, "%s", effects[i].reason);
        }
    }
}

static bool validate_group(ds_context *ctx, const struct operation *operation,
                           const ds_fabric *fabric)
{
    const ds_counts *group = &operation->group;
    const char *key = get_error_key(operation, "group");
    bool *is_listed = DS_NEW(ctx, bool, fabric->ranks);

    for (size_t i = 0; i < group->count; i++) {
        uint32_t rank = group->items[i];

        if (rank >= fabric->ranks) {
            return ds_refuse(ctx, key, "rank %u is not in the fabric, which has %u ranks", rank,
                             fabric->ranks);
        }
        if (is_listed[rank] || fabric->nodes[rank].dead) {
            return ds_refuse(ctx, key, "rank %u is %s", rank,
                             is_listed[rank] ? "in the group twice" : "dead");
        }
        is_listed[rank] = true;
    }
    ds_free(ctx, is_listed);
    return true;
}

static bool split_into_groups(ds_context *ctx, struct operation *operation, ds_counts ranks)
{
    uint32_t size = operation->group_size ? operation->group_size : (uint32_t)ranks.count;
    uint64_t stride = operation->group_size > 1 ? operation->group_stride : 1;

    if (size == 0 || ranks.count % (size * stride) != 0) {
        return ds_refuse(ctx, get_error_key(operation, "group_size"),
                         "%zu ranks do not divide into groups of %u with a stride of %" PRIu64,
                         ranks.count, size, stride);
    }
    operation->member_count = size;
    for (size_t group = 0; group < ranks.count / size; group++) {
        for (uint32_t member = 0; member < size; member++) {
            *DS_PUSH(ctx, &operation->ranks) =
                ranks.items[(group / stride * size + member) * stride + group % stride];
        }
    }
    return true;
}

static bool validate_member(ds_context *ctx, const struct operation *operation, const char *key,
                            uint32_t member)
{
    if (member >= operation->member_count) {
        return ds_refuse(ctx, get_error_key(operation, key), "%s is %u, but the group has %u ranks",
                         key, member, operation->member_count);
    }
    return true;
}

/* Reduces each group of a send to its sender and its receiver, in that order. */
static bool select_send_pairs(ds_context *ctx, struct operation *operation)
{
    ds_counts pairs = {};

    if (!validate_member(ctx, operation, "peer", operation->peer)) {
        return false;
    }
    if (operation->peer == operation->root) {
        return ds_refuse(ctx, get_error_key(operation, "peer"), "root and peer are both %u",
                         operation->peer);
    }
    for (size_t start = 0; start < operation->ranks.count; start += operation->member_count) {
        *DS_PUSH(ctx, &pairs) = operation->ranks.items[start + operation->root];
        *DS_PUSH(ctx, &pairs) = operation->ranks.items[start + operation->peer];
    }
    operation->ranks = pairs;
    operation->member_count = 2;
    operation->root_member = 0;
    operation->element = 1;
    return true;
}

static bool read_size_entry(ds_context *ctx, const struct operation *operation,
                            const ds_value *entry, uint64_t *bytes)
{
    ds_error cause = {};
    const char *string = ds_as_text(entry);

    if (!ds_parse_size(string ? string : "", bytes, &cause)) {
        return ds_value_refuse(entry, ds_error_of(ctx), "sizes: %s", cause.message);
    }
    if (*bytes % operation->element != 0) {
        return ds_value_refuse(entry, ds_error_of(ctx),
                               "sizes: '%s' is not a multiple of the element size, %" PRIu64
                               " bytes",
                               string, operation->element);
    }
    return true;
}

static bool is_list_with_length(const ds_value *value, size_t length)
{
    return ds_type_of(value) == DS_VALUE_LIST && ds_length(value) == length;
}

/* Reads the matrix `sizes` into `counts`, and sets `size` to the largest row sum. */
static bool read_sizes(ds_context *ctx, struct operation *operation)
{
    const char *key = get_error_key(operation, "sizes");
    size_t member_count = operation->member_count;
    bool is_square = is_list_with_length(operation->sizes, member_count);
    uint64_t total_bytes = 0;

    for (size_t src = 0; is_square && src < member_count; src++) {
        is_square = is_list_with_length(ds_item(operation->sizes, src), member_count);
    }
    if (!is_square) {
        return ds_refuse(ctx, key, "sizes needs %zu lists of %zu sizes", member_count,
                         member_count);
    }
    operation->counts = ds_alloc(ctx, member_count * member_count, sizeof(uint64_t));
    operation->size = 0;
    for (size_t src = 0; src < member_count; src++) {
        uint64_t row_bytes = 0;

        for (size_t dst = 0; dst < member_count; dst++) {
            uint64_t bytes = 0;

            if (!read_size_entry(ctx, operation, ds_item(ds_item(operation->sizes, src), dst),
                                 &bytes)) {
                return false;
            }
            operation->counts[src * member_count + dst] = bytes / operation->element;
            row_bytes += bytes;
            total_bytes += bytes;
            if (total_bytes > DS_SIZE_MAX) {
                return ds_refuse(ctx, key, "the sizes add up to more than %s",
                                 ds_show_size(DS_SIZE_MAX).text);
            }
        }
        operation->size = ds_max(operation->size, row_bytes);
    }
    return true;
}

bool prepare_operation(ds_context *ctx, struct operation *operation, const ds_fabric *fabric,
                       uint32_t also_index)
{
    ds_counts ranks = operation->group.count > 0 ? operation->group : ds_live_ranks(ctx, fabric);

    operation->also_index = also_index;
    operation->collective_op = operation->op == OP_SEND ? DS_BROADCAST : (ds_op)operation->op;
    operation->root_member = ds_op_has_root(operation->collective_op) ? operation->root : 0;
    report_effects(ctx, operation);
    if (!validate_group(ctx, operation, fabric) || !split_into_groups(ctx, operation, ranks) ||
        !validate_member(ctx, operation, "root", operation->root_member)) {
        return false;
    }
    if (operation->op == OP_SEND) {
        return select_send_pairs(ctx, operation);
    }
    if (has_uneven_sizes(operation)) {
        return read_sizes(ctx, operation);
    }
    if (operation->size % operation->element != 0) {
        return ds_refuse(ctx, get_error_key(operation, "size"),
                         "%" PRIu64 " bytes are not a multiple of the element size, %" PRIu64
                         " bytes; change size or element",
                         operation->size, operation->element);
    }
    return true;
}
