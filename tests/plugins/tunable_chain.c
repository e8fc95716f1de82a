/* A pipelined broadcast along a chain of the members. With DECLARES_TRAITS, it declares `slices`
 * tunable and a limit of 6 members. Without, it has only `plan`, and `chunks` is its last parameter
 * of a tunable name. With RECORDS_ERROR, `plan` records an error but returns true. */
#include <desim/schedule.h>

#ifndef DECLARES_TRAITS
#define slices chunks
#endif

struct chain {
    uint64_t chunk, runs;
    uint32_t slices;
};

static bool chain_plan(ds_context *, void *state, ds_schedule *schedule)
{
#ifdef RECORDS_ERROR
    ds_fail(schedule->ctx, "injected error");
#endif
    ds_piece_add(schedule, 0, 1);
    ds_block_begin(schedule, (ds_block){.rounds = ((const struct chain *)state)->slices});
    ds_val value = ds_input(schedule, 0, 0);

    for (uint32_t member = 1; member < schedule->collective.members; member++) {
        value = ds_transfer(schedule, value, member);
        ds_keep(schedule, value);
    }
    return true;
}

static const ds_field fields[] = {
    DS_SIZE(struct chain, chunk, "1KiB", "Unused"),
    DS_COUNT(struct chain, slices, "1", "Pipeline rounds", .min = 1, .max = 8),
    DS_INTEGER(struct chain, runs, DS_REQUIRED, "Unused"),
    DS_END,
};

#ifdef DECLARES_TRAITS
static ds_algorithm_traits chain_get_traits(ds_context *, void *, const ds_collective *)
{
    return (ds_algorithm_traits){.tunables = {{.name = "slices", .kind = DS_TUNE_CHUNK_COUNT}},
                                 .runs_parameter = "runs",
                                 .max_group_size = 6};
}

static const ds_algorithm_calls calls = {.plan = chain_plan, .get_traits = chain_get_traits};

DS_ALGORITHM_WITH_CALLS(chain, struct chain, calls, .fields = fields);
#else
DS_ALGORITHM(chain, struct chain, chain_plan, .fields = fields);
#endif
