/* Executes the steps of an SCCL or TACCL file symbolically. All sends of a step read the state from
 * before it. Steps order the transfers of each link, and are not barriers. */
#include "read.h"

enum receive_action { INFER_FROM_CONTRIBUTORS, ADD, OVERWRITE };

struct send {
    uint32_t index; /* in its step */
    uint32_t address, src, dst;
    uint32_t start_time, lane; /* only TACCL has them; otherwise DS_NONE */
    enum receive_action action;
};

/* What one rank holds at one address. */
struct chunk {
    bool is_present;
    ds_val value;
    size_t contributors; /* the offset in `set_words` of the bit set of the ranks summed in it */
};

struct sccl_reader {
    struct import *import;
    struct sccl_collective collective;
    struct sccl_topology topology;
    uint32_t address_count; /* after splitting */
    struct chunk *chunks;   /* [address * rank_count + rank] */
    uint32_t words_per_set; /* 0 if the operation does not reduce */
    DS_ARRAY(uint64_t) set_words;
    uint32_t next_queue_position;
};

/* ---- Chunks ---- */

static struct chunk *get_chunk(const struct sccl_reader *reader, uint32_t address, uint32_t rank)
{
    return &reader->chunks[(size_t)address * reader->collective.rank_count + rank];
}

static size_t create_empty_set(struct sccl_reader *reader)
{
    for (uint32_t i = 0; i < reader->words_per_set; i++) {
        *DS_PUSH(reader->import->ctx, &reader->set_words) = 0;
    }
    return reader->set_words.count - reader->words_per_set;
}

static size_t create_union(struct sccl_reader *reader, size_t first_set, size_t second_set)
{
    size_t result = create_empty_set(reader);
    uint64_t *words = reader->set_words.items;

    for (uint32_t i = 0; i < reader->words_per_set; i++) {
        words[result + i] = words[first_set + i] | words[second_set + i];
    }
    return result;
}

static bool is_subset(const struct sccl_reader *reader, size_t subset, size_t superset)
{
    for (uint32_t i = 0; i < reader->words_per_set; i++) {
        if (reader->set_words.items[subset + i] & ~reader->set_words.items[superset + i]) {
            return false;
        }
    }
    return true;
}

static bool load_inputs(struct sccl_reader *reader)
{
    struct import *import = reader->import;
    uint32_t rank_count = reader->collective.rank_count;
    uint32_t split_factor = reader->collective.split_factor;
    bool is_reduction = ds_op_reduces(import->schedule->collective.op);

    reader->address_count = reader->collective.address_count * split_factor;
    reader->words_per_set = is_reduction ? (uint32_t)ds_ceil_div(rank_count, 64) : 0;
    if (!consume_entries(import, (double)rank_count * reader->words_per_set,
                         "the size of the sets of ranks")) {
        return false;
    }
    reader->chunks = DS_NEW(import->ctx, struct chunk, (size_t)reader->address_count * rank_count);
    for (uint32_t rank = 0; rank < rank_count; rank++) {
        size_t singleton = create_empty_set(reader);
        if (is_reduction) {
            reader->set_words.items[singleton + rank / 64] = UINT64_C(1) << rank % 64;
        }
        for (uint32_t i = 0; i < reader->address_count; i++) {
            const struct address *address = &reader->collective.addresses[i / split_factor];
            if (is_reduction || address->src == rank) {
                ds_val input = ds_input(import->schedule, rank,
                                        address->piece * split_factor + i % split_factor);
                *get_chunk(reader, i, rank) = (struct chunk){true, input, singleton};
            }
        }
    }
    return true;
}

/* Unless the send states its action, it overwrites a partial sum that it contains, and is added to
 * any other. The verifier reports a contribution that is then counted twice. */
static void receive_chunk(struct sccl_reader *reader, const struct send *send,
                          struct chunk received)
{
    struct chunk *chunk = get_chunk(reader, send->address, send->dst);
    bool is_added = send->action == ADD;

    if (send->action == INFER_FROM_CONTRIBUTORS && chunk->is_present) {
        is_added = !is_subset(reader, chunk->contributors, received.contributors);
    }
    if (chunk->is_present && is_added) {
        chunk->contributors = create_union(reader, chunk->contributors, received.contributors);
        chunk->value = ds_sum(reader->import->schedule, chunk->value, received.value);
    } else if (!chunk->is_present || reader->words_per_set > 0) {
        *chunk = received;
    }
}

static bool mark_outputs(struct sccl_reader *reader)
{
    const struct sccl_collective *collective = &reader->collective;

    clear_location(reader->import);
    for (uint32_t i = 0; i < reader->address_count; i++) {
        const struct address *address = &collective->addresses[i / collective->split_factor];
        for (uint32_t rank = 0; rank < collective->rank_count; rank++) {
            const struct chunk *chunk = get_chunk(reader, i, rank);
            if (!address->is_sent_to_all && address->dst != rank) {
                continue;
            }
            if (!chunk->is_present) {
                return REPORT_INCORRECT(reader->import, "rank %u never gets chunk %u, from rank %u",
                                        rank, i, address->src);
            }
            ds_keep(reader->import->schedule, chunk->value);
        }
    }
    return true;
}

/* ---- Steps ---- */

static bool read_send(struct sccl_reader *reader, const json_t *fields, struct send *send)
{
    struct import *import = reader->import;
    uint32_t rank_count = reader->collective.rank_count;
    size_t field_count = json_array_size(fields);
    const json_t *action = json_array_get(fields, 5);

    if (field_count < 3 || field_count > 6 ||
        (action && !json_is_null(action) && g_strcmp0(json_string_value(action), "rrc") != 0)) {
        return REPORT_MALFORMED(import, "a send is [address, src, dst], which TACCL follows with "
                                        "a time, a link, and \"rrc\" or null");
    }
    send->address =
        read_integer(import, json_array_get(fields, 0), "the address", reader->address_count);
    send->src = read_integer(import, json_array_get(fields, 1), "the sender", rank_count);
    send->dst = read_integer(import, json_array_get(fields, 2), "the receiver", rank_count);
    send->start_time = field_count > 3
                           ? read_integer(import, json_array_get(fields, 3), "the time", NO_LIMIT)
                           : DS_NONE;
    send->lane = field_count > 4
                     ? read_integer(import, json_array_get(fields, 4), "the link", NO_LIMIT)
                     : DS_NONE;
    send->action = INFER_FROM_CONTRIBUTORS;
    if (action) {
        send->action = json_is_null(action) ? OVERWRITE : ADD;
    }
    return consume_entries(import, reader->words_per_set, "the size of the sets of ranks");
}

/* TACCL's sends with equal time, ranks and link are one message. Every SCCL send is its own. */
static int compare_messages(const struct send *a, const struct send *b)
{
    if (a->start_time != b->start_time) {
        return ds_compare(a->start_time, b->start_time);
    }
    if (a->start_time == DS_NONE) {
        return ds_compare(a->index, b->index);
    }
    if (a->src != b->src) {
        return ds_compare(a->src, b->src);
    }
    return a->dst != b->dst ? ds_compare(a->dst, b->dst) : ds_compare(a->lane, b->lane);
}

static int compare_sends_by_message(const void *left, const void *right)
{
    const struct send *a = left;
    const struct send *b = right;
    int order = compare_messages(a, b);

    return order != 0 ? order : ds_compare(a->index, b->index);
}

/* A message between two ranks of the same switch goes through that switch. */
static ds_val start_message(struct sccl_reader *reader, const struct send *send, ds_val value)
{
    struct import *import = reader->import;
    ds_val transfer = ds_transfer(import->schedule, value, send->dst);
    uint32_t switch_node = reader->topology.switches[send->src];

    ds_queue(import->schedule, transfer, reader->next_queue_position++);
    if (switch_node != DS_NONE && switch_node == reader->topology.switches[send->dst]) {
        add_route_hop(import, transfer, switch_node, send->lane);
    }
    add_route_hop(import, transfer, send->dst, send->lane);
    return transfer;
}

static void set_send_location(struct import *import, uint32_t step, const struct send *send)
{
    SET_LOCATION(import, ": steps[%u].sends[%u]", step, send->index);
}

static bool execute_sends(struct sccl_reader *reader, uint32_t step, const struct send *sends,
                          size_t send_count)
{
    struct import *import = reader->import;
    size_t rank_count = reader->collective.rank_count;
    struct chunk *in_flight = DS_NEW(import->ctx, struct chunk, send_count);
    ds_val message = DS_NONE;

    for (size_t i = 0; i < send_count; i++) {
        const struct send *send = &sends[i];
        set_send_location(import, step, send);
        in_flight[i] = *get_chunk(reader, send->address, send->src);
        if (reader->topology.lane_counts[send->src * rank_count + send->dst] == 0) {
            return REPORT_INCORRECT(import,
                                    "the file's topology has no link from rank %u to rank %u",
                                    send->src, send->dst);
        }
        if (!in_flight[i].is_present) {
            return REPORT_INCORRECT(import, "rank %u sends chunk %u before it has it", send->src,
                                    send->address);
        }
        if (i > 0 && compare_messages(&sends[i - 1], send) == 0) {
            in_flight[i].value = ds_attach(import->schedule, message, in_flight[i].value);
        } else {
            message = start_message(reader, send, in_flight[i].value);
            in_flight[i].value = message;
        }
    }
    for (size_t i = 0; i < send_count; i++) {
        set_send_location(import, step, &sends[i]);
        receive_chunk(reader, &sends[i], in_flight[i]);
    }
    ds_free(import->ctx, in_flight);
    return true;
}

static bool read_step(struct sccl_reader *reader, uint32_t step, const json_t *send_list)
{
    struct import *import = reader->import;
    size_t send_count = json_array_size(send_list);
    struct send *sends = DS_NEW(import->ctx, struct send, send_count + 1);

    SET_LOCATION(import, ": steps[%u]", step);
    if (!expect_list(import, send_list, "sends")) {
        return false;
    }
    for (uint32_t i = 0; i < send_count; i++) {
        sends[i].index = i;
        set_send_location(import, step, &sends[i]);
        if (!read_send(reader, json_array_get(send_list, i), &sends[i])) {
            return false;
        }
    }
    import->send_count += send_count;
    qsort(sends, send_count, sizeof *sends, compare_sends_by_message);
    bool succeeded = execute_sends(reader, step, sends, send_count);
    ds_free(import->ctx, sends);
    return succeeded;
}

bool read_sccl_schedule(struct import *import, json_t *root)
{
    const json_t *steps = json_object_get(root, "steps");
    const json_t *topology = json_object_get(root, "topology");
    struct sccl_reader reader = {.import = import};

    import->format_name = json_object_get(topology, "node_links") ? "TACCL" : "SCCL";
    if (!expect_list(import, steps, "steps") || !expect_object(import, topology, "topology") ||
        !read_sccl_collective(import, root, &reader.collective) || !load_inputs(&reader) ||
        !read_sccl_topology(import, topology, &reader.topology)) {
        return false;
    }
    for (uint32_t i = 0; i < json_array_size(steps); i++) {
        if (!read_step(&reader, i, json_object_get(json_array_get(steps, i), "sends"))) {
            return false;
        }
    }
    return mark_outputs(&reader);
}
