/* The interface of collective algorithms, "collective". schedule.h includes it. */
#ifndef DESIM_ALGORITHM_H
#define DESIM_ALGORITHM_H

#include <desim/collective.h>

typedef struct ds_schedule ds_schedule;

typedef enum ds_tunable_kind {
    DS_TUNE_CHUNK_COUNT, /* an integer; a higher value gives a finer pipeline */
    DS_TUNE_CHUNK_SIZE,  /* a size; a lower value gives a finer pipeline */
} ds_tunable_kind;

/* A parameter that an autotuner may halve and double, starting from its default. It is not tuned if
 * the plugin has no parameter of this name with a default above 0. Grows into `reserved`. */
typedef struct ds_tunable {
    const char *name;
    ds_tunable_kind kind;
    uint64_t reserved[2];
} ds_tunable;

constexpr int DS_MAX_TUNABLES = 4;

/* What an autotuner needs to know about an algorithm. Grows into `reserved`. */
typedef struct ds_algorithm_traits {
    ds_tunable tunables[DS_MAX_TUNABLES]; /* tuned in this order; unused entries are zero */
    /* The integer parameter that overrides ds_collective.runs, or nullptr. A trial runs the
     * collective once, so it sets this parameter to get the schedule of the real workload. */
    const char *runs_parameter;
    uint32_t max_group_size; /* planning for more members is too slow to try; 0 is no limit */
    bool is_near_optimal;    /* simulate it first, so that its time prunes the other trials */
    bool is_autotuner;       /* it selects among the other algorithms, and is no candidate */
    uint64_t reserved[4];
} ds_algorithm_traits;

/* Grows at its end. Each call gets a collective of at least two members. */
typedef struct ds_algorithm_calls {
    /* Writes the schedule of schedule->collective, or calls ds_refuse() with the condition that the
     * collective does not meet. */
    bool (*plan)(ds_context *ctx, void *state, ds_schedule *schedule);
    /* May be nullptr. Returns whether `plan` would succeed, and otherwise records the unmet
     * condition in `error`. Provide it if that is much faster than planning. */
    bool (*supports)(ds_context *ctx, void *state, const ds_collective *collective,
                     ds_error *error);
    /* May be nullptr. The runs parameter is then `runs`, and the only tunable is `chunk` (a size)
     * or `chunks` (a count), whichever the plugin declares last. */
    ds_algorithm_traits (*get_traits)(ds_context *ctx, void *state,
                                      const ds_collective *collective);
} ds_algorithm_calls;

typedef DS_BINDING(ds_algorithm_calls) ds_algorithm;

/* Defines a plugin from a ds_algorithm_calls. The last arguments set members of ds_plugin. */
#define DS_ALGORITHM_WITH_CALLS(name, state_type, calls, ...)                           \
    static const ds_offer algorithm_offers[] = {DS_OFFER("collective", calls), DS_END}; \
    DS_PLUGIN(collective, name, state_type, .offers = algorithm_offers, __VA_ARGS__)

/* Defines a plugin that has only a `plan` function. */
#define DS_ALGORITHM(name, state_type, plan_function, ...)                       \
    static const ds_algorithm_calls algorithm_calls = {.plan = (plan_function)}; \
    DS_ALGORITHM_WITH_CALLS(name, state_type, algorithm_calls, __VA_ARGS__)

/* ---- For components that call algorithms ---- */

/* Returns a new, verified schedule; or nullptr, with the cause in the run's error. If the algorithm
 * rejects the collective, the message lists the bundled algorithms that support it. */
ds_schedule *ds_schedule_plan(ds_context *ctx, ds_algorithm algorithm,
                              const ds_collective *collective);

/* Exchanges the contents of two schedules, so that `plan` can return another algorithm's result. */
void ds_schedule_swap(ds_schedule *a, ds_schedule *b);

/* The next three calls record the cause of a failure in `error`, and the run continues. */

/* ds_instantiate() for an algorithm. */
bool ds_try_instantiate_algorithm(ds_context *ctx, const ds_value *spec, ds_algorithm *algorithm,
                                  ds_error *error);

/* Calls `plan` on an empty schedule, without verification, and returns its result, even if that is
 * true despite an error. Only exhausted memory fails the run. */
bool ds_try_plan(ds_algorithm algorithm, ds_schedule *schedule, ds_error *error);

/* Asks `supports`, or else plans a schedule that has `is_probe` set and discards it. */
bool ds_algorithm_supports(ds_context *ctx, ds_algorithm algorithm, const ds_collective *collective,
                           ds_error *error);

#endif
