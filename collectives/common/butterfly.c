/* Writes the steps of a butterfly exchange. Here, `rank` is always a virtual rank. */
#include "butterfly.h"
#include "plugins/sdk/internal/arrays.h"

struct exchange {
    ds_schedule *schedule;
    const struct butterfly *butterfly;
    uint32_t step_count, rank_count, first_piece;
    uint32_t pair_count;          /* the ranks below this stand for two members */
    uint32_t *final_parts;        /* by rank: which of the P parts it holds after the halving */
    ds_val *values, *next_values; /* by rank */
};

/* The index in `member_order` of a rank's first member. */
static uint32_t get_first_index(const struct exchange *exchange, uint32_t rank)
{
    return rank + (uint32_t)ds_min(rank, exchange->pair_count);
}

/* `offset` is 0 for the member that acts as the rank, and 1 for the second of a pair. */
static uint32_t get_member(const struct exchange *exchange, uint32_t rank, uint32_t offset)
{
    uint32_t index = get_first_index(exchange, rank) + offset;

    return exchange->butterfly->member_order ? exchange->butterfly->member_order[index] : index;
}

static uint32_t get_partner(const struct exchange *exchange, uint32_t step, uint32_t rank)
{
    return exchange->butterfly->get_partner(exchange->butterfly->pattern, step, rank);
}

/* In an operation with shards, the part of a pair has two pieces. */
static uint32_t get_first_piece(const struct exchange *exchange, uint32_t part)
{
    return exchange->schedule->collective.op == DS_ALLREDUCE ? exchange->first_piece + part
                                                             : get_first_index(exchange, part);
}

/* From `step` on, `rank` keeps the lower half of the range that starts at `part`. */
static void assign_final_parts(struct exchange *exchange, uint32_t rank, uint32_t step,
                               uint32_t part)
{
    if (step == exchange->step_count) {
        exchange->final_parts[rank] = part;
        return;
    }
    assign_final_parts(exchange, rank, step + 1, part);
    assign_final_parts(exchange, get_partner(exchange, step, rank), step + 1,
                       part + (exchange->rank_count >> (step + 1)));
}

static void swap_values(struct exchange *exchange)
{
    ds_val *values = exchange->values;

    exchange->values = exchange->next_values;
    exchange->next_values = values;
}

static void load_vectors(struct exchange *exchange)
{
    ds_schedule *schedule = exchange->schedule;
    uint32_t first = get_first_piece(exchange, 0);
    uint32_t count = get_first_piece(exchange, exchange->rank_count) - first;

    for (uint32_t rank = 0; rank < exchange->rank_count; rank++) {
        uint32_t member = get_member(exchange, rank, 0);
        ds_val value = ds_inputs(schedule, member, first, count);

        if (rank < exchange->pair_count) {
            ds_val second = ds_inputs(schedule, get_member(exchange, rank, 1), first, count);

            value = ds_sum(schedule, ds_transfer(schedule, second, member), value);
        }
        exchange->values[rank] = value;
    }
}

static void load_own_shards(struct exchange *exchange)
{
    ds_schedule *schedule = exchange->schedule;

    for (uint32_t rank = 0; rank < exchange->rank_count; rank++) {
        uint32_t member = get_member(exchange, rank, 0);
        ds_val value = ds_input(schedule, member, member);

        if (rank < exchange->pair_count) {
            ds_val second = ds_input(schedule, member + 1, member + 1);

            value = ds_join(schedule, value, ds_transfer(schedule, second, member));
        }
        exchange->values[rank] = value;
    }
}

static void write_halving(struct exchange *exchange)
{
    ds_schedule *schedule = exchange->schedule;

    for (uint32_t step = 0; step < exchange->step_count; step++) {
        uint32_t part_count = exchange->rank_count >> (step + 1);

        for (uint32_t rank = 0; rank < exchange->rank_count; rank++) {
            uint32_t part = exchange->final_parts[rank] & ~(part_count - 1);
            uint32_t first = get_first_piece(exchange, part);
            uint32_t count = get_first_piece(exchange, part + part_count) - first;
            ds_val remote = exchange->values[get_partner(exchange, step, rank)];
            ds_val received = ds_transfer(schedule, ds_slice(schedule, remote, first, count),
                                          get_member(exchange, rank, 0));
            ds_val local = ds_slice(schedule, exchange->values[rank], first, count);

            exchange->next_values[rank] = ds_sum(schedule, received, local);
        }
        swap_values(exchange);
    }
}

static void write_doubling(struct exchange *exchange)
{
    ds_schedule *schedule = exchange->schedule;

    for (uint32_t step = exchange->step_count; step-- > 0;) {
        for (uint32_t rank = 0; rank < exchange->rank_count; rank++) {
            ds_val remote = exchange->values[get_partner(exchange, step, rank)];
            ds_val received = ds_transfer(schedule, remote, get_member(exchange, rank, 0));

            exchange->next_values[rank] = ds_join(schedule, exchange->values[rank], received);
        }
        swap_values(exchange);
    }
}

/* Gives each member its own shard of a reduce-scatter, or else the value of its rank. */
static void write_outputs(const struct exchange *exchange)
{
    ds_schedule *schedule = exchange->schedule;

    for (uint32_t rank = 0; rank < exchange->rank_count; rank++) {
        for (uint32_t offset = 0; offset < (rank < exchange->pair_count ? 2 : 1); offset++) {
            uint32_t member = get_member(exchange, rank, offset);
            ds_val value = exchange->values[rank];

            if (schedule->collective.op == DS_REDUCESCATTER) {
                value = ds_slice(schedule, value, member, 1);
            }
            ds_keep(schedule, ds_transfer(schedule, value, member));
        }
    }
}

void write_butterfly(ds_schedule *schedule, const struct butterfly *butterfly, uint32_t first_piece)
{
    uint32_t step_count = floor_log2(schedule->collective.members);
    uint32_t rank_count = UINT32_C(1) << step_count;
    struct exchange exchange = {
        .schedule = schedule,
        .butterfly = butterfly,
        .step_count = step_count,
        .rank_count = rank_count,
        .first_piece = first_piece,
        .pair_count = schedule->collective.members - rank_count,
        .final_parts = DS_NEW(schedule->ctx, uint32_t, rank_count),
        .values = DS_NEW(schedule->ctx, ds_val, rank_count),
        .next_values = DS_NEW(schedule->ctx, ds_val, rank_count),
    };

    if (schedule->collective.op == DS_ALLGATHER) {
        load_own_shards(&exchange);
    } else {
        assign_final_parts(&exchange, 0, 0, 0);
        load_vectors(&exchange);
        write_halving(&exchange);
    }
    if (schedule->collective.op != DS_REDUCESCATTER) {
        write_doubling(&exchange);
    }
    write_outputs(&exchange);
    FREE_ALL(schedule->ctx, exchange.final_parts, exchange.values, exchange.next_values);
}
