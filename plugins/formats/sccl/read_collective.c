/* Infers the operation of an SCCL file from the ranks that hold each chunk at the start (`pre`) and
 * that need it at the end (`post`). */
#include "read.h"

static bool read_chunk(struct import *import, struct sccl_collective *collective,
                       const json_t *chunk, uint32_t chunk_count)
{
    const json_t *pre = json_object_get(chunk, "pre");
    const json_t *post = json_object_get(chunk, "post");
    uint32_t index = read_required_integer(import, chunk, "addr", chunk_count);
    uint32_t src = read_integer(import, json_array_get(pre, 0), "pre", collective->rank_count);
    uint32_t first_dst =
        read_integer(import, json_array_get(post, 0), "post", collective->rank_count);
    bool is_sent_to_all = json_array_size(post) == collective->rank_count;
    uint32_t dst = is_sent_to_all ? 0 : first_dst;
    struct address *address = &collective->addresses[index];

    if (json_array_size(pre) != 1 || (!is_sent_to_all && json_array_size(post) != 1) ||
        (address->term_count &&
         (address->is_sent_to_all != is_sent_to_all || address->dst != dst))) {
        return REPORT_MALFORMED(import, "pre must list one rank, and post one rank or all; chunks "
                                        "with the same addr must have the same post");
    }
    *address = (struct address){address->term_count + 1, src, dst, is_sent_to_all, 0};
    collective->address_count = MAX(collective->address_count, index + 1);
    return !import->has_failed;
}

/* TACCL stores its collective already split into instance.chunks parts, and msccl-tools does not.
 * Only the addresses in input_map distinguish the two. */
static bool read_split_factor(struct import *import, json_t *root,
                              struct sccl_collective *collective)
{
    json_t *input_map = json_object_get(root, "input_map");
    double max_address = -1;

    SET_LOCATION(import, ": instance");
    uint32_t factor =
        read_optional_integer(import, json_object_get(root, "instance"), "chunks", NO_LIMIT, 1);
    for (void *entry = json_object_iter(input_map); entry;
         entry = json_object_iter_next(input_map, entry)) {
        const json_t *addresses = json_object_iter_value(entry);
        for (size_t i = 0; i < json_array_size(addresses); i++) {
            max_address = MAX(max_address, json_number_value(json_array_get(addresses, i)));
        }
    }
    consume_entries(import, factor, "chunks");
    collective->split_factor =
        max_address >= 0 && max_address < collective->address_count ? 1 : factor;
    return consume_entries(import,
                           (double)collective->address_count * collective->split_factor *
                               collective->rank_count,
                           "addresses times ranks");
}

static bool begin_inferred_schedule(struct import *import, const struct sccl_collective *collective)
{
    const struct address *first = &collective->addresses[0];
    uint32_t rank_count = collective->rank_count;
    bool has_one_src = true;
    bool has_one_dst = true;

    for (uint32_t i = 0; i < collective->address_count; i++) {
        const struct address *address = &collective->addresses[i];
        if (address->term_count != first->term_count ||
            address->is_sent_to_all != first->is_sent_to_all ||
            (address->term_count != 1 && address->term_count != rank_count)) {
            return REPORT_MALFORMED(import, "address %u does not fit one of " DS_OP_CHOICES, i);
        }
        has_one_src &= address->src == first->src;
        has_one_dst &= address->dst == first->dst;
    }
    if (first->term_count > 1 && first->is_sent_to_all) {
        return begin_schedule(import, DS_ALLREDUCE, rank_count, 0);
    }
    if (first->term_count > 1) {
        return has_one_dst ? begin_schedule(import, DS_REDUCE, rank_count, first->dst)
                           : begin_schedule(import, DS_REDUCESCATTER, rank_count, 0);
    }
    if (first->is_sent_to_all) {
        return has_one_src ? begin_schedule(import, DS_BROADCAST, rank_count, first->src)
                           : begin_schedule(import, DS_ALLGATHER, rank_count, 0);
    }
    if (has_one_src || has_one_dst) {
        return REPORT_MALFORMED(import, "gather and scatter are not among " DS_OP_CHOICES);
    }
    return begin_schedule(import, DS_ALLTOALL, rank_count, 0);
}

static uint32_t find_shard(const ds_schedule *schedule, const struct address *address)
{
    switch (schedule->collective.op) {
    case DS_ALLGATHER:
        return address->src;
    case DS_REDUCESCATTER:
        return address->dst;
    case DS_ALLTOALL:
        return ds_pair_shard(schedule, address->src, address->dst);
    default:
        return 0;
    }
}

static bool assign_pieces(struct import *import, struct sccl_collective *collective)
{
    ds_op op = import->schedule->collective.op;
    uint32_t shard_count = count_shards(&import->schedule->collective);
    uint32_t pieces_per_shard = collective->address_count / shard_count;
    uint32_t *assigned_counts = DS_NEW(import->ctx, uint32_t, pieces_per_shard ? shard_count : 1);
    uint32_t piece_count = collective->address_count * collective->split_factor;

    for (uint32_t i = 0; i < collective->address_count; i++) {
        uint32_t shard = find_shard(import->schedule, &collective->addresses[i]);
        if (pieces_per_shard == 0 || assigned_counts[shard] == pieces_per_shard) {
            return REPORT_MALFORMED(import, "the ranks of this %s have unequal numbers of chunks",
                                    ds_op_name(op));
        }
        collective->addresses[i].piece = shard * pieces_per_shard + assigned_counts[shard]++;
    }
    return split_vector(import, piece_count / (op == DS_ALLTOALL ? collective->rank_count : 1));
}

bool read_sccl_collective(struct import *import, json_t *root, struct sccl_collective *collective)
{
    const json_t *description = json_object_get(root, "collective");
    const json_t *chunks = json_object_get(description, "chunks");
    uint32_t chunk_count = (uint32_t)json_array_size(chunks);

    expect_object(import, description, "collective");
    SET_LOCATION(import, ": collective");
    collective->rank_count = read_required_integer(import, description, "nodes", NO_LIMIT);
    if (chunk_count == 0) {
        return REPORT_MALFORMED(import, "chunks must list at least one chunk");
    }
    collective->addresses = DS_NEW(import->ctx, struct address, chunk_count);
    for (uint32_t i = 0; i < chunk_count; i++) {
        SET_LOCATION(import, ": collective.chunks[%u]", i);
        if (!read_chunk(import, collective, json_array_get(chunks, i), chunk_count)) {
            return false;
        }
    }
    if (!read_split_factor(import, root, collective)) {
        return false;
    }
    SET_LOCATION(import, ": collective");
    if (!begin_inferred_schedule(import, collective)) {
        return false;
    }
    return assign_pieces(import, collective);
}
