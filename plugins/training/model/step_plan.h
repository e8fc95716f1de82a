/* The plan of a training step: the operators and the communication of each kind of block, with
 * their times in seconds. layer_operators.c builds it. It has two evaluators: pipeline.c times one
 * representative rank per stage, and workload/transformer writes a task graph for all ranks. */
#ifndef MODEL_STEP_PLAN_H
#define MODEL_STEP_PLAN_H

#include "communication_cost.h"
#include "pipeline_schedule.h"

constexpr int MAX_TRAFFIC_ITEMS = 16;
constexpr int MAX_SEGMENT_OPERATORS = 32;

/* `count` repetitions of one communication operation. */
struct traffic {
    const char *name; /* a string constant, which is compared by address */
    communication comm;
    uint64_t count;
    double seconds; /* of one repetition */
};

/* Traffic that runs sequentially. */
struct traffic_list {
    uint32_t count;
    double seconds;
    struct traffic items[MAX_TRAFFIC_ITEMS];
};

/* Operators, and the traffic that overlaps with them. Either may be empty. */
struct segment {
    uint32_t operator_count;
    double compute_seconds;
    ds_operator operators[MAX_SEGMENT_OPERATORS];
    double operator_seconds[MAX_SEGMENT_OPERATORS];
    struct traffic_list traffic;
};

/* SEGMENT_BLOCKING has no operators, so its traffic is exposed. */
enum segment_kind {
    SEGMENT_GEMM,
    SEGMENT_ATTENTION,
    SEGMENT_OTHER,
    SEGMENT_BLOCKING,
    SEGMENT_COUNT
};

/* One block in one direction: its segments in sequence, then host_wait and interference. */
struct block_plan {
    struct segment segments[SEGMENT_COUNT];
    /* ZeRO-3's weights and gradients. What exceeds overlap_window is exposed. */
    struct traffic_list zero3_traffic;
    double host_wait;    /* for the host to issue kernels */
    double interference; /* by which overlapped traffic slows the operators */
    /* The time in which data-parallel traffic can overlap with the block. On links of its own, that
     * is the entire block; on shared links, only the compute that no other traffic overlaps. */
    double overlap_window;
    double compute_seconds, seconds;
};

struct step_plan {
    const struct job *job;
    const struct machine_costs *costs;
    struct block_plan blocks[BLOCK_KIND_COUNT][2]; /* the second index is the direction */
    bool has_shared_dp_links; /* data-parallel traffic uses links that the layers' traffic uses */
    struct traffic_list input_gather; /* reassembles the activation that a stage has received */
};

/* Overwrites `plan`, which keeps both pointers. `job` must be valid. */
void build_step_plan(struct step_plan *plan, const struct job *job,
                     const struct machine_costs *costs);

ds_operator create_optimizer_operator(const struct job *job, uint32_t stage);

/* Whether data-parallel traffic uses a link that the traffic within a layer uses. */
bool is_dp_sharing_links(const struct step_plan *plan);

/* Returns the fraction of a step in which pipeline transfers may compete with other traffic.
 * predict_step_time() does not model that contention, so this estimates its error. */
double estimate_pipeline_contention(const struct step_plan *plan);

/* In seconds. `stall` is the time spent waiting for other stages. */
struct stage_time {
    double end, compute, stall;
};

struct pass_observer {
    void (*observe_pass)(void *user, uint32_t stage, const struct pass *pass, double start,
                         double end);
    void *user;
};

/* Returns the step's seconds, and fills pp `stage_times`. It and `observer` are optional. */
double predict_step_time(ds_context *ctx, const struct step_plan *plan,
                         struct stage_time *stage_times, const struct pass_observer *observer);

#endif
