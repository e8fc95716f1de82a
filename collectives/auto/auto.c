/* The algorithm `auto`: ranks the other algorithms for each collective (autotune.c), and returns
 * the schedule of the fastest. Concurrent groups share one selection. */
#include "candidate.h"

#include <inttypes.h>

struct cached_selection {
    ds_collective collective;
    struct candidate best;
};

struct selector {
    ds_time plan_timeout;
    DS_ARRAY(struct cached_selection) cache; /* for collectives with concurrent groups */
    const char *chosen;
    ds_value *ranking;
    uint64_t ranked_bytes; /* the size of the collective that `chosen` and `ranking` describe */
};

static ds_value *create_ranking(ds_context *ctx, candidate_array candidates)
{
    ds_value *ranking = ds_new_list();

    for (size_t i = 0; i < candidates.count; i++) {
        const struct candidate *candidate = &candidates.items[i];
        ds_value *row = ds_append(ranking, ds_new_map());

        ds_put_text(row, "algorithm", candidate->name);
        if (candidate->time == DS_NEVER) {
            ds_put_text(row, "note", candidate->skip_reason);
            continue;
        }
        ds_put(row, "time_ps", ds_new_integer((int64_t)candidate->time));
        for (size_t k = 0; k < DS_MAX_TUNABLES; k++) {
            const ds_tunable *tunable = &candidate->traits.tunables[k];
            const char *suffix = tunable->kind == DS_TUNE_CHUNK_SIZE ? "_bytes" : "";

            if (candidate->tuned_values[k] > 0) {
                ds_put(row, ds_printf(ctx, "%s%s", tunable->name, suffix),
                       ds_new_integer((int64_t)candidate->tuned_values[k]));
            }
        }
    }
    return ranking;
}

/* Moves the steps of `best` into the empty `schedule`. The remark starts with the algorithm's name
 * and tuned values, such as "ring, chunks 4". */
static void adopt_schedule(ds_context *ctx, ds_schedule *schedule, const struct candidate *best)
{
    const char *title = best->name;

    for (size_t i = 0; i < DS_MAX_TUNABLES; i++) {
        const ds_tunable *tunable = &best->traits.tunables[i];
        uint64_t value = best->tuned_values[i];

        if (value > 0 && tunable->kind == DS_TUNE_CHUNK_SIZE) {
            title = ds_printf(ctx, "%s, %s %s", title, tunable->name, ds_show_size(value).text);
        } else if (value > 0) {
            title = ds_printf(ctx, "%s, %s %" PRIu64, title, tunable->name, value);
        }
    }
    ds_schedule_swap(schedule, best->schedule);
    schedule->remark = schedule->remark ? ds_printf(ctx, "%s: %s", title, schedule->remark) : title;
}

static bool are_concurrent_groups(const ds_collective *a, const ds_collective *b)
{
    return a->grouping.items == b->grouping.items && a->op == b->op && a->root == b->root &&
           a->elements == b->elements && a->element_bytes == b->element_bytes &&
           a->counts == b->counts;
}

/* Returns whether the selection of a concurrent group could plan `schedule`. */
static bool plan_from_cache(ds_context *ctx, const struct selector *selector, ds_schedule *schedule)
{
    for (size_t i = 0; i < selector->cache.count; i++) {
        struct candidate best = selector->cache.items[i].best;

        if (are_concurrent_groups(&selector->cache.items[i].collective, &schedule->collective) &&
            instantiate_candidate(ctx, &best, &schedule->collective) &&
            plan_candidate(ctx, &best, &schedule->collective)) {
            adopt_schedule(ctx, schedule, &best);
            ds_schedule_free(best.schedule);
            return true;
        }
    }
    return false;
}

static void record_selection(ds_context *ctx, struct selector *selector,
                             const ds_collective *collective, candidate_array candidates,
                             const struct candidate *best)
{
    uint64_t bytes = ds_collective_bytes(collective);

    if (ds_collective_groups(collective) > 1) {
        *DS_PUSH(ctx, &selector->cache) = (struct cached_selection){*collective, *best};
    }
    if (!selector->ranking || bytes > selector->ranked_bytes) {
        ds_value_free(selector->ranking);
        selector->ranking = create_ranking(ctx, candidates);
        selector->chosen = best->name;
        selector->ranked_bytes = bytes;
    }
}

static bool auto_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    struct selector *selector = state;
    const ds_collective *collective = &schedule->collective;

    if (plan_from_cache(ctx, selector, schedule)) {
        return true;
    }
    candidate_array candidates = rank_candidates(ctx, collective, selector->plan_timeout);
    bool is_planned = false;

    /* The first schedule is taken even if every trial failed, as when a link fails midway. The real
     * run then reports the cause. */
    for (size_t i = 0; i < candidates.count; i++) {
        if (!is_planned && candidates.items[i].schedule) {
            is_planned = true;
            record_selection(ctx, selector, collective, candidates, &candidates.items[i]);
            adopt_schedule(ctx, schedule, &candidates.items[i]);
        }
        ds_schedule_free(candidates.items[i].schedule);
    }
    ds_free(ctx, candidates.items);
    if (!is_planned) {
        return ds_refuse(ctx, nullptr, "no algorithm can do this %s on %u ranks",
                         ds_op_name(collective->op), collective->members);
    }
    return true;
}

/* Some bundled algorithm supports every collective. */
static bool auto_supports(ds_context *, void *, const ds_collective *, ds_error *)
{
    return true;
}

static ds_algorithm_traits auto_get_traits(ds_context *, void *, const ds_collective *)
{
    return (ds_algorithm_traits){.is_autotuner = true};
}

static const ds_field fields[] = {
    DS_TIME(struct selector, plan_timeout, "10s",
            "Wall-clock time after which an algorithm from DESIM_PLUGIN_PATH that is still "
            "planning fails the run",
            .min = 1),
    DS_STAT(struct selector, chosen, "The algorithm that runs the workload's largest collective"),
    DS_STAT(struct selector, ranking, "The candidates for that collective, fastest first"),
    DS_END,
};

static const ds_algorithm_calls calls = {
    .plan = auto_plan, .supports = auto_supports, .get_traits = auto_get_traits};

DS_ALGORITHM_WITH_CALLS(
    auto, struct selector, calls, .fields = fields,
    .summary = "Simulates and tunes the applicable algorithms, and runs the fastest");
