/* Times every algorithm that supports the collective in a trial (a nested simulation), and tunes
 * its tunable parameters by hill climbing. For a flit-level network, all that is a screening on the
 * packet network, and only the candidates that could still win run again on the real one. */
#include "candidate.h"
#include "plugins/common/nested_simulation.h"

#include <desim/desim.h>
#include <desim/indices.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

constexpr int MAX_TUNING_STEPS = 10;

/* Numbers of transfers. A larger trial than the first may be pruned or stopped early. */
constexpr double MAX_UNPRUNED_TRANSFERS = 3e5;
constexpr double MAX_GROUP_TRANSFERS = 5e6; /* unless no smaller candidate has a time */
constexpr double MAX_TUNED_TRIAL_TRANSFERS = 1.2e6;
constexpr double MAX_TUNED_WORKLOAD_TRANSFERS = 2e7;

/* Multiples of the best time so far: the busy time of one link above which finer chunks cannot win,
 * and the screening time above which the flit-level network cannot make up the difference. */
constexpr double MAX_LINK_TIME_RATIO = 1.5;
constexpr double MAX_SCREENING_TIME_RATIO = 1.25;

struct autotuner {
    ds_context *ctx;
    const ds_collective *collective;
    struct collective_simulation simulation;
    bool is_screening;
    ds_time best_time;
    candidate_array candidates;
};

static double count_trial_transfers(const struct autotuner *tuner,
                                    const struct candidate *candidate)
{
    return (double)ds_schedule_transfers(candidate->schedule) *
           ds_collective_groups(tuner->collective);
}

static void simulate_candidate(struct autotuner *tuner, struct candidate *candidate,
                               ds_time time_limit)
{
    DS_AUTO ds_value *spec = create_candidate_spec(candidate, tuner->collective);
    ds_error error = {};
    struct collective_timing timing =
        run_collective_simulation(&tuner->simulation, spec, time_limit, &error);

    candidate->time = timing.time;
    candidate->busiest_link_time = timing.busiest_link_time;
    candidate->skip_reason = nullptr;
    tuner->best_time = ds_min(tuner->best_time, timing.time);
    if (time_limit != DS_NEVER && error.status == DS_FAILED) {
        candidate->skip_reason =
            ds_printf(tuner->ctx, "not done after %s", ds_show_time(time_limit).text);
    } else if (timing.time == DS_NEVER) {
        candidate->skip_reason =
            ds_printf(tuner->ctx, "failed: %.*s", (int)strcspn(error.message, "\n"), error.message);
    }
}

/* ---- Tuning ---- */

/* Doubles or halves `value`. A chunk size above one packet is rounded up to whole packets. */
static uint64_t get_next_value(const struct autotuner *tuner, ds_tunable_kind kind, uint64_t value,
                               bool is_increasing)
{
    uint64_t payload = tuner->collective->network->payload;
    uint64_t next = is_increasing ? value * 2 : value / 2;

    if (kind == DS_TUNE_CHUNK_SIZE && payload > 0 && next > payload) {
        return ds_ceil_div(next, payload) * payload;
    }
    return next;
}

static bool is_within_tuning_limits(const struct autotuner *tuner, const struct candidate *current,
                                    const struct candidate *next)
{
    double transfer_count = count_trial_transfers(tuner, next);

    return transfer_count <= MAX_TUNED_TRIAL_TRANSFERS &&
           (transfer_count * (double)tuner->collective->runs <= MAX_TUNED_WORKLOAD_TRANSFERS ||
            transfer_count <= count_trial_transfers(tuner, current));
}

/* Tries the next value of tunable `index`, and keeps it if it is faster. Returns whether it gained
 * enough for a further step to matter. */
static bool try_next_value(struct autotuner *tuner, struct candidate *candidate, size_t index,
                           bool is_increasing)
{
    struct candidate next = *candidate;
    uint64_t value = get_next_value(tuner, candidate->traits.tunables[index].kind,
                                    candidate->tuned_values[index], is_increasing);

    next.tuned_values[index] = value;
    if (value == 0 || value == candidate->tuned_values[index] ||
        !instantiate_candidate(tuner->ctx, &next, tuner->collective) ||
        !plan_candidate(tuner->ctx, &next, tuner->collective)) {
        return false;
    }
    if (is_within_tuning_limits(tuner, candidate, &next)) {
        simulate_candidate(tuner, &next, candidate->time);
    }
    if (next.time >= candidate->time) {
        ds_schedule_free(next.schedule);
        return false;
    }
    ds_time gain = candidate->time - next.time;

    ds_schedule_free(candidate->schedule);
    *candidate = next;
    /* The gain from pipelining halves with each step, so all further steps gain about `gain`. Stop
     * if that is below 0.2% of the time, or below a third of the distance to the best time. */
    return gain > next.time / 500 && gain >= (next.time - tuner->best_time) / 3;
}

/* Halves the value while that helps. If the first halving does not, doubles it likewise. */
static void tune_parameter(struct autotuner *tuner, struct candidate *candidate, size_t index)
{
    uint64_t initial_value = candidate->tuned_values[index];
    bool is_higher_finer = candidate->traits.tunables[index].kind == DS_TUNE_CHUNK_COUNT;
    /* Finer chunks take no load off a link, unless the routing spreads them. */
    bool is_overloaded =
        (double)candidate->busiest_link_time > MAX_LINK_TIME_RATIO * (double)tuner->best_time;

    for (int pass = 0; pass < 2 && candidate->tuned_values[index] == initial_value; pass++) {
        bool is_increasing = pass == 1;
        bool is_promising = !is_overloaded || is_increasing != is_higher_finer;

        for (int step = 0; is_promising && step < MAX_TUNING_STEPS; step++) {
            is_promising = try_next_value(tuner, candidate, index, is_increasing);
        }
    }
}

static void tune_candidate(struct autotuner *tuner, struct candidate *candidate)
{
    for (size_t i = 0; i < DS_MAX_TUNABLES; i++) {
        if (candidate->tuned_values[i] > 0 && candidate->time != DS_NEVER) {
            tune_parameter(tuner, candidate, i);
        }
    }
}

/* ---- Ranking ---- */

static void add_candidate(struct autotuner *tuner, const char *type, ds_time plan_timeout)
{
    struct candidate candidate = {};
    bool is_bundled = ds_is_bundled_type(type);

    ds_report_effect(tuner->ctx, "plan_timeout", !is_bundled,
                     "DESIM_PLUGIN_PATH holds no collective algorithm");
    if (!init_candidate(tuner->ctx, type, tuner->collective, &candidate) ||
        candidate.traits.is_autotuner) {
        return;
    }
    uint32_t max_group_size = candidate.traits.max_group_size;

    candidate.plan_timeout = is_bundled ? 0 : plan_timeout;
    if (max_group_size > 0 && tuner->collective->members > max_group_size) {
        candidate.skip_reason = "not tried on so many ranks";
    } else if (!plan_candidate(tuner->ctx, &candidate, tuner->collective)) {
        return;
    } else if (candidate.schedule->excluded.count > 0) {
        candidate.skip_reason = "leaves a rank out";
        ds_schedule_free(candidate.schedule);
        candidate.schedule = nullptr;
    }
    *DS_PUSH(tuner->ctx, &tuner->candidates) = candidate;
}

/* Near-optimal algorithms come first, then the others by ascending cost of their trials. */
static uint64_t get_trial_order_key(const struct candidate *candidate)
{
    if (!candidate->schedule || candidate->traits.is_near_optimal) {
        return 0;
    }
    return ds_schedule_transfers(candidate->schedule) + 1;
}

static int compare_candidates_by_trial_order(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;
    int order = ds_compare(get_trial_order_key(a), get_trial_order_key(b));

    return order != 0 ? order : strcmp(a->name, b->name);
}

static int compare_candidates_by_time(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;

    return a->time != b->time ? ds_compare(a->time, b->time) : strcmp(a->name, b->name);
}

static void sort_candidates(struct autotuner *tuner, int (*compare)(const void *, const void *))
{
    qsort(tuner->candidates.items, tuner->candidates.count, sizeof(struct candidate), compare);
}

/* A large trial is skipped if its lower bound exceeds the best time, and stops at that time. During
 * screening it runs in full, because the final evaluation needs its time. */
static void simulate_or_prune_candidate(struct autotuner *tuner, struct candidate *candidate)
{
    uint64_t transfer_count = ds_schedule_transfers(candidate->schedule);
    bool is_large = tuner->best_time != DS_NEVER &&
                    count_trial_transfers(tuner, candidate) > MAX_UNPRUNED_TRANSFERS;

    if (is_large && (double)transfer_count > MAX_GROUP_TRANSFERS) {
        candidate->skip_reason =
            ds_printf(tuner->ctx, "not tried: %" PRIu64 " transfers", transfer_count);
        return;
    }
    if (!is_large || tuner->is_screening) {
        simulate_candidate(tuner, candidate, DS_NEVER);
        return;
    }
    ds_time lower_bound = compute_traffic_bound(tuner->ctx, candidate->schedule);

    if (lower_bound > tuner->best_time) {
        candidate->skip_reason =
            ds_printf(tuner->ctx, "its traffic needs at least %s", ds_show_time(lower_bound).text);
    } else {
        simulate_candidate(tuner, candidate, tuner->best_time);
    }
}

static void evaluate_all_candidates(struct autotuner *tuner)
{
    sort_candidates(tuner, compare_candidates_by_trial_order);
    for (size_t i = 0; i < tuner->candidates.count; i++) {
        if (tuner->candidates.items[i].schedule) {
            simulate_or_prune_candidate(tuner, &tuner->candidates.items[i]);
        }
    }
    for (size_t i = 0; i < tuner->candidates.count; i++) {
        tune_candidate(tuner, &tuner->candidates.items[i]);
    }
    sort_candidates(tuner, compare_candidates_by_time);
}

/* Takes the candidates in the order of their screening times. */
static void evaluate_screened_candidates(struct autotuner *tuner)
{
    tuner->best_time = DS_NEVER;
    for (size_t i = 0; i < tuner->candidates.count; i++) {
        struct candidate *candidate = &tuner->candidates.items[i];

        if (candidate->time == DS_NEVER) {
            break;
        }
        if ((double)candidate->time > MAX_SCREENING_TIME_RATIO * (double)tuner->best_time) {
            candidate->skip_reason = ds_printf(tuner->ctx, "takes %s on the packet network",
                                               ds_show_time(candidate->time).text);
            candidate->time = DS_NEVER;
        } else {
            simulate_candidate(tuner, candidate, DS_NEVER);
            tune_candidate(tuner, candidate);
        }
    }
    sort_candidates(tuner, compare_candidates_by_time);
}

static void release_tuner(struct autotuner *tuner)
{
    free_collective_simulation(&tuner->simulation);
}

candidate_array rank_candidates(ds_context *ctx, const ds_collective *collective,
                                ds_time plan_timeout)
{
    DS_AUTO ds_value *types = ds_types("collective");
    [[gnu::cleanup(release_tuner)]] struct autotuner tuner = {
        .ctx = ctx, .collective = collective, .best_time = DS_NEVER};

    for (size_t i = 0; i < ds_length(types); i++) {
        add_candidate(&tuner, ds_as_text(ds_item(types, i)), plan_timeout);
    }
    if (tuner.candidates.count == 0 || ds_error_of(ctx)->status != DS_OK) {
        return tuner.candidates;
    }
    tuner.simulation = create_collective_simulation(ctx, collective);
    if (collective->network->is_flit_level) {
        tuner.is_screening = switch_to_packet_network(&tuner.simulation);
    }
    evaluate_all_candidates(&tuner);
    if (tuner.is_screening) {
        free_collective_simulation(&tuner.simulation);
        tuner.simulation = create_collective_simulation(ctx, collective);
        evaluate_screened_candidates(&tuner);
    }
    return tuner.candidates;
}
