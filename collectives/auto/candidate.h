/* A candidate is one algorithm that `auto` considers: its parameter values, schedule and time. */
#ifndef AUTO_CANDIDATE_H
#define AUTO_CANDIDATE_H

#include <desim/schedule.h>

struct candidate {
    const char *type, *name; /* "collective/ring" and "ring" */
    ds_algorithm instance;
    ds_algorithm_traits traits;
    uint64_t tuned_values[DS_MAX_TUNABLES]; /* of traits.tunables; 0 for one that is not tuned */
    ds_time plan_timeout;                   /* of a user's plugin; 0 for a bundled one */
    ds_schedule *schedule;                  /* nullptr if it is not planned */
    ds_time time;                           /* DS_NEVER if it was not measured */
    ds_time busiest_link_time;              /* how long the busiest link was transmitting */
    const char *skip_reason;                /* why `time` is DS_NEVER */
};

typedef DS_ARRAY(struct candidate) candidate_array;

/* Instantiates plugin `type` with its defaults. Returns false if they are not sufficient. */
bool init_candidate(ds_context *ctx, const char *type, const ds_collective *collective,
                    struct candidate *candidate);

/* Returns the candidate as a component of a graph file. The caller frees it. */
ds_value *create_candidate_spec(const struct candidate *candidate, const ds_collective *collective);

/* Makes a new instance with the tuned values. Returns false if the plugin rejects them. */
bool instantiate_candidate(ds_context *ctx, struct candidate *candidate,
                           const ds_collective *collective);

/* Gives the candidate a new schedule and no time. Returns false if its instance rejects the
 * collective. A user's plugin that crashes or times out also fails the run. */
bool plan_candidate(ds_context *ctx, struct candidate *candidate, const ds_collective *collective);

/* autotune.c: returns the installed algorithms that support `collective`, fastest first. The caller
 * frees the array and their schedules. */
candidate_array rank_candidates(ds_context *ctx, const ds_collective *collective,
                                ds_time plan_timeout);

/* isolated_plan.c: calls the plan function in a child process, and leaves `schedule` unchanged.
 * Fails the run if the call crashes, exits or takes longer than `timeout` of wall-clock time. */
bool check_plan_returns(ds_context *ctx, ds_algorithm algorithm, ds_schedule *schedule,
                        ds_time timeout);

/* traffic_bound.c: a lower bound on the schedule's time; 0 if simulating it is cheaper. */
ds_time compute_traffic_bound(ds_context *ctx, const ds_schedule *schedule);

#endif
