/* Ring algorithms. A shard is reduced in one pass around the ring, which ends at its owner, and is
 * broadcast in a second: an all-reduce takes 2 (N - 1) steps of size / N. An all-to-all forwards
 * its shards from neighbor to neighbor, and a broadcast or reduce is one chain. Each ring and
 * direction carries an equal part of every shard. */
#include "collectives/common/planning.h"
#include "ring_embedding.h"

#include <desim/indices.h>

constexpr int MAX_ALLTOALL_MEMBERS = 1024; /* it takes N^3 / 2 transfers */

struct ring {
    struct pipeline pipeline;
    uint32_t rings;
    bool both_directions;
    struct hierarchy hierarchy;
};

struct directed_ring {
    ds_schedule *schedule;
    const uint32_t *order; /* of the members */
    uint32_t length;
    uint32_t lane; /* among parallel links; DS_NONE leaves the choice to the routing */
};

static uint32_t get_member(const struct directed_ring *ring, uint32_t index)
{
    return ring->order[index % ring->length];
}

static ds_val send_to_index(const struct directed_ring *ring, ds_val value, uint32_t index)
{
    ds_val transfer = ds_transfer(ring->schedule, value, get_member(ring, index));

    ds_use_lane(ring->schedule, transfer, ring->lane);
    return transfer;
}

/* Reduces `piece` toward its owner, broadcasts it from there, or both, depending on the op. */
static void write_piece(const struct directed_ring *ring, uint32_t owner_index, uint32_t piece)
{
    ds_schedule *schedule = ring->schedule;
    ds_op op = schedule->collective.op;
    uint32_t first = ds_op_reduces(op) ? owner_index + 1 : owner_index;
    uint32_t end = owner_index + ring->length;
    ds_val value = ds_input(schedule, get_member(ring, first), piece);

    for (uint32_t i = first + 1; ds_op_reduces(op) && i <= end; i++) {
        value = send_to_index(ring, value, i);
        value = ds_sum(schedule, value, ds_input(schedule, get_member(ring, i), piece));
    }
    ds_keep(schedule, value);
    for (uint32_t i = owner_index + 1; has_broadcast_phase(op) && i < end; i++) {
        value = send_to_index(ring, value, i);
        ds_keep(schedule, value);
    }
}

/* Forwards the shards of the ring's first member, the one with the longest distance first. */
static void write_alltoall(const struct directed_ring *ring, uint32_t part)
{
    ds_schedule *schedule = ring->schedule;

    for (uint32_t distance = ring->length - 1; distance > 0; distance--) {
        uint32_t shard = ds_pair_shard(schedule, ring->order[0], ring->order[distance]);
        ds_val value = ds_input(schedule, ring->order[0], shard * schedule->parts + part);

        for (uint32_t i = 1; i <= distance; i++) {
            value = send_to_index(ring, value, i);
        }
        ds_keep(schedule, value);
    }
}

static void write_block(const struct directed_ring *ring, uint32_t part, uint32_t round_count)
{
    ds_schedule *schedule = ring->schedule;

    if (ds_op_has_root(schedule->collective.op)) {
        uint32_t root_index = 0;

        while (ring->order[root_index] != schedule->collective.root) {
            root_index++;
        }
        ds_block_begin(schedule, (ds_block){.rounds = round_count});
        write_piece(ring, root_index, part);
        return;
    }
    ds_block_begin(schedule,
                   (ds_block){.rounds = round_count, .rotates = true, .order = ring->order});
    if (schedule->collective.op == DS_ALLTOALL) {
        write_alltoall(ring, part);
    } else {
        write_piece(ring, 0, ring->order[0] * schedule->parts + part);
    }
}

/* Embeds as many rings as the parameter `rings` asks for; or one, if it can have no effect. */
static struct ring_embedding select_rings(ds_context *ctx, struct ring *ring,
                                          const ds_collective *collective)
{
    const ds_fabric *fabric = &collective->network->fabric;

    if (ring->rings == 1) {
        return embed_rings(ctx, collective, 1, nullptr);
    }
    find_hierarchy(ctx, fabric, &ring->hierarchy);
    struct ring_embedding embedding = embed_rings(
        ctx, collective, ring->rings, ring->hierarchy.level_count ? &ring->hierarchy : nullptr);
    uint32_t distinct_count = embedding.distinct_count;
    bool has_rings = distinct_count >= (has_stated_levels(fabric) ? 2 : ring->rings);
    const char *limit =
        ds_printf(ctx, "these %u ranks have only %u distinct ring%s", collective->members,
                  distinct_count, distinct_count > 1 ? "s" : "");

    ds_report_effect(ctx, "rings", has_rings, "%s", limit);
    if (!has_rings) {
        ds_free(ctx, embedding.orders);
        return embed_rings(ctx, collective, 1, nullptr);
    }
    if (distinct_count < ring->rings) {
        embedding.description =
            ds_printf(ctx, "%s; %s, which the others repeat", embedding.description, limit);
    }
    return embedding;
}

static bool ring_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    struct ring *ring = state;
    uint32_t member_count = schedule->collective.members;
    uint32_t direction_count = ring->both_directions ? 2 : 1;

    if (schedule->collective.op == DS_ALLTOALL && member_count > MAX_ALLTOALL_MEMBERS) {
        return ds_refuse(ctx, nullptr, "ring does alltoall on at most %u ranks, not %u",
                         MAX_ALLTOALL_MEMBERS, member_count);
    }
    struct ring_embedding embedding = select_rings(ctx, ring, &schedule->collective);
    uint32_t part_count = embedding.ring_count * direction_count;

    schedule->remark = embedding.description;
    if (schedule->collective.op == DS_ALLREDUCE) {
        ds_split(schedule, part_count); /* each member owns one shard of the vector */
    } else {
        split_into_equal_parts(schedule, part_count);
    }
    for (uint32_t part = 0; part < part_count; part++) {
        uint32_t ring_index = part / direction_count;
        uint32_t *order = &embedding.orders[(size_t)ring_index * member_count];
        uint32_t lane = embedding.ring_count > 1 ? ring_index : DS_NONE;

        write_block(&(struct directed_ring){schedule, order, member_count, lane}, part,
                    ring->pipeline.chunks);
        ds_reverse(order, member_count); /* for the opposite direction */
    }
    ds_free(ctx, embedding.orders);
    return true;
}

static const ds_field fields[] = {
    DS_COUNT(struct ring, rings, "1",
             "Concurrent rings, on disjoint links where the fabric has them", .min = 1, .max = 64),
    DS_BOOL(struct ring, both_directions, "false",
            "Send half of the data in the opposite direction"),
    DS_FIELDS(struct ring, pipeline, pipeline_fields),
    DS_END,
};

PIPELINED_ALGORITHM(ring, struct ring, ring_plan, .fields = fields,
                    .summary = "Every operation, on rings embedded in the fabric's links");
