/* The incremental max-min solver, against progressive filling from scratch. */
#include "fixture.h"
#include "plugins/networks/flow/max_min.h"

#include <math.h>

enum { RESOURCE_COUNT = 12, MAX_FLOWS = 40, MAX_PATH_LENGTH = 4, STEP_COUNT = 400 };

struct reference_flow {
    bool is_active;
    uint32_t use_counts[RESOURCE_COUNT]; /* a path may use a resource more than once */
    double rate, remaining_bytes;
};

struct scenario {
    struct max_min_solver solver;
    double capacities[RESOURCE_COUNT];
    struct reference_flow flows[MAX_FLOWS]; /* by the solver's flow id */
    uint32_t active_count;
    ds_time now;
    ds_random random;
};

/* Returns the rate of the unfrozen flows (rate 0) that saturates `resource`; INFINITY if none. */
static double compute_saturating_rate(const struct scenario *scenario, uint32_t resource)
{
    double remaining_capacity = scenario->capacities[resource];
    uint32_t unfrozen_count = 0;

    for (const struct reference_flow *flow = scenario->flows; flow < scenario->flows + MAX_FLOWS;
         flow++) {
        if (flow->is_active) {
            remaining_capacity -= flow->rate * flow->use_counts[resource];
            unfrozen_count += flow->rate == 0 ? flow->use_counts[resource] : 0;
        }
    }
    return unfrozen_count > 0 ? remaining_capacity / unfrozen_count : INFINITY;
}

/* Repeatedly freezes the flows of the resource that saturates first. */
static void fill_progressively(struct scenario *scenario)
{
    for (uint32_t id = 0; id < MAX_FLOWS; id++) {
        scenario->flows[id].rate = 0;
    }
    for (int round = 0; round < RESOURCE_COUNT; round++) {
        double min_rate = INFINITY;
        uint32_t bottleneck = 0;

        for (uint32_t resource = 0; resource < RESOURCE_COUNT; resource++) {
            double rate = compute_saturating_rate(scenario, resource);

            if (rate < min_rate) {
                min_rate = rate;
                bottleneck = resource;
            }
        }
        for (uint32_t id = 0; id < MAX_FLOWS; id++) {
            if (scenario->flows[id].rate == 0 && scenario->flows[id].use_counts[bottleneck] > 0) {
                scenario->flows[id].rate = min_rate;
            }
        }
    }
}

static void start_random_flow(struct scenario *scenario)
{
    uint32_t path[MAX_PATH_LENGTH];
    uint32_t path_length = 1 + ds_random_below(&scenario->random, MAX_PATH_LENGTH);
    struct reference_flow flow = {.is_active = true,
                                  .remaining_bytes =
                                      1000.0 * (1 + ds_random_below(&scenario->random, 50))};

    for (uint32_t i = 0; i < path_length; i++) {
        path[i] = ds_random_below(&scenario->random, RESOURCE_COUNT);
        flow.use_counts[path[i]]++;
    }
    uint32_t id =
        path_length > 2
            ? max_min_create_flow(&scenario->solver, path, path_length - 1, path[path_length - 1])
            : max_min_create_flow(&scenario->solver, path, path_length, DS_NONE);

    cr_assert(id < MAX_FLOWS && !scenario->flows[id].is_active);
    max_min_start_flow(&scenario->solver, id, scenario->now, flow.remaining_bytes);
    scenario->flows[id] = flow;
    scenario->active_count++;
}

/* Advances time to the first completion, checks that time, and ends all flows that are due. */
static void complete_first_flows(struct scenario *scenario)
{
    const struct completion_heap *completions = &scenario->solver.completions;
    ds_time completion_time = completion_heap_get_first_time(completions);
    double elapsed_ps = (double)(completion_time - scenario->now);
    double expected_ps = INFINITY;

    for (struct reference_flow *flow = scenario->flows; flow < scenario->flows + MAX_FLOWS;
         flow++) {
        if (flow->is_active) {
            expected_ps = fmin(expected_ps, flow->remaining_bytes / flow->rate);
            flow->remaining_bytes -= flow->rate * elapsed_ps;
        }
    }
    cr_assert_float_eq(elapsed_ps, expected_ps, 1.001); /* rounded up to a picosecond */
    scenario->now = completion_time;
    while (completion_heap_get_first_time(completions) == completion_time) {
        uint32_t id = completion_heap_get_first_flow(completions);

        cr_assert(scenario->flows[id].is_active && scenario->flows[id].remaining_bytes < 0.01);
        max_min_end_flow(&scenario->solver, id);
        scenario->flows[id].is_active = false;
        scenario->active_count--;
    }
}

/* Few distinct capacities produce ties, and many produce long chains of rate changes. */
static void run_scenario(ds_context *ctx, uint64_t seed, uint32_t distinct_capacity_count)
{
    struct scenario *scenario = DS_NEW(ctx, struct scenario, 1);

    scenario->random = (ds_random){seed};
    for (uint32_t resource = 0; resource < RESOURCE_COUNT; resource++) {
        scenario->capacities[resource] =
            0.01 * (1 + ds_random_below(&scenario->random, distinct_capacity_count));
    }
    max_min_init(ctx, &scenario->solver, scenario->capacities, RESOURCE_COUNT);
    for (int step = 0; step < STEP_COUNT; step++) {
        uint32_t arrival_count = ds_random_below(&scenario->random, step % 100 < 50 ? 5 : 2);

        if (scenario->active_count > 0) {
            complete_first_flows(scenario);
        }
        for (; arrival_count > 0 && scenario->active_count < MAX_FLOWS; arrival_count--) {
            start_random_flow(scenario);
        }
        if (scenario->solver.needs_solve) {
            max_min_solve(&scenario->solver, scenario->now);
        }
        fill_progressively(scenario);
        for (uint32_t id = 0; id < MAX_FLOWS; id++) {
            const struct reference_flow *flow = &scenario->flows[id];

            if (flow->is_active) {
                cr_assert_float_eq(scenario->solver.flows.items[id].rate, flow->rate,
                                   1e-9 * flow->rate);
            }
        }
    }
}

Test(max_min, rates_and_completion_times_match_progressive_filling)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);

    run_scenario(fixture.ctx, 1, 1);
    run_scenario(fixture.ctx, 2, 3);
    run_scenario(fixture.ctx, 3, 100);
}
