/* The state of workload/transformer, and the functions that its files share. */
#ifndef TRANSFORMER_TRANSFORMER_H
#define TRANSFORMER_TRANSFORMER_H

#include "plugins/training/model/step_plan.h"
#include <desim/device.h>
#include <desim/tasks.h>

/* The statistics of a step, under SysSim's keys. report_fields describes them. */
struct report {
    double step_time_ms, tokens_per_second;
    double compute_ms, forward_ms, backward_ms, optimizer_ms;
    double collective_total_ms, collective_exposed_ms, bubble_ms;
    double model_flops_per_step, peak_tflops, achieved_tflops, mfu, hfu, energy_J;
    uint64_t parameters, param_bytes, grad_bytes, optimizer_state_bytes, activation_bytes;
    double peak_memory_gb;
    uint32_t gpus, simulated_ranks, reported_stage;
    const char *verdict;
    ds_value *pp_stage_memory_gb, *per_pp_rank_step_time_ms, *by_op_type_ms;
    ds_value *traffic, *bottlenecks, *stage_memory;
};

extern const ds_field report_fields[];

/* The members are described by search_fields. */
struct search {
    uint32_t search_gpus, top;
    ds_texts vary;
    uint64_t candidates, fitting, simulated;
    ds_value *layouts, *rejected;
};

extern const ds_field search_fields[];

enum { RANKS_AUTO, RANKS_STAGES, RANKS_ALL };
enum { DETAIL_AUTO, DETAIL_LAYER, DETAIL_PASS };

/* The task categories of a rank's time breakdown. */
enum { CATEGORY_TRAFFIC, CATEGORY_COMPUTE, CATEGORY_STALL, CATEGORY_FIRST_OPERATOR };

enum step_phase { PHASE_FORWARD = FORWARD, PHASE_BACKWARD = BACKWARD, PHASE_OPTIMIZER };

/* Memory stalls are not proportional to an operator's estimate. With a memory, each operator of
 * each phase therefore has a task category, and the report uses the measured times. */
struct operator_category {
    const char *name; /* nullptr for the time that waits for the host */
    const char *type; /* its key in by_op_type_ms */
    enum step_phase phase;
};

struct cached_timing {
    communication comm;
    struct communication_timing timing;
};

struct transformer {
    /* Parameters and dependencies. Setup resolves `ranks` to RANKS_STAGES or RANKS_ALL. */
    struct job job;
    struct machine_costs costs;
    uint32_t ranks, detail, max_program_passes;
    ds_runtime runtime;
    ds_accelerator accelerator;
    ds_device device;
    tiered_collective tiered;
    ds_observers observers;

    ds_context *ctx;
    const ds_network_model *network;
    const ds_roofline *data_sheet; /* nullptr without a device */
    uint32_t gpu_count;
    bool has_uniform_degree; /* every rank of the job has the same number of links */
    double memory_bandwidth; /* of one rank's memory component, measured; 0 without one */
    DS_ARRAY(struct cached_timing) timing_cache;
    const struct training_config *search_config; /* the one that a search is evaluating */
    struct step_plan *plan;
    DS_ARRAY(struct operator_category) operator_categories; /* from CATEGORY_FIRST_OPERATOR */

    struct stage_time *stage_times; /* of each stage's busiest rank */
    uint32_t *busiest_ranks;        /* by stage, with RANKS_ALL */
    double step_seconds;
    double busy_seconds; /* the compute time, summed over all ranks */

    const char *limit_reached;
    struct report report;
    struct search search;
};

/* Counts the forward and backward passes through a layer, on one rank of every stage. */
static inline double count_layer_passes(const struct job *job)
{
    return 2.0 * count_microbatches(&job->config) * job->model.num_layers;
}

static inline bool has_memory_stalls(const struct transformer *workload)
{
    ds_accelerator accelerator = workload->accelerator;

    return accelerator.calls->stalls && accelerator.calls->stalls(accelerator.state);
}

/* Returns the operator's key in by_op_type_ms. */
static inline const char *get_operator_type(enum segment_kind segment, const ds_operator *op)
{
    if (segment == SEGMENT_ATTENTION) {
        return "attention";
    }
    return op->kind == DS_OPERATOR_MATRIX ? "gemm" : "elementwise";
}

/* ---- cost_provider.c ---- */

/* Fills in workload->costs. Its callbacks record any failure in the run's error. */
void bind_machine_costs(struct transformer *workload);

/* Returns costs that give a lower bound on the step time of workload->search_config. */
struct machine_costs create_lower_bound_costs(const struct transformer *workload);

/* Returns the step time of the same model with `config`, from a nested simulation. */
double simulate_config(const struct transformer *workload, const struct training_config *config);

/* ---- evaluator_selection.c ---- */

/* Whether the graph has a fault, a memory, a power model or another workload. These need all
 * ranks, because the analytic evaluator sends no message and issues no memory request. */
bool has_per_rank_components(const struct transformer *workload);

/* Whether the first `rank_count` ranks have the same number of links. On a mesh they do not. */
bool has_uniform_degree(const ds_fabric *fabric, uint32_t rank_count);

/* Whether `ranks`, or the configuration of `plan`, requires all ranks. Sets limit_reached if only
 * max_program_passes makes the result false. */
bool needs_all_ranks(struct transformer *workload, const struct step_plan *plan);

/* The decision for workload->plan, which also considers the other components and the job's size. */
bool should_simulate_all_ranks(struct transformer *workload);

/* ---- task_graph.c ---- */

/* Whether the graph of `job` would stay within max_program_passes. */
bool is_within_pass_limit(const struct transformer *workload, const struct job *job);

/* Reports an input error and returns nullptr if the graph exceeds that limit. */
ds_task_graph *create_task_graph(struct transformer *workload);

/* ---- report.c, search.c and effects.c ---- */

/* Marks every statistic as absent. */
void clear_report(struct report *report);
void fill_report(struct transformer *workload);

/* Returns NaN without a data sheet. */
double compute_mfu(const struct transformer *workload, const struct job *job, double step_seconds);

/* Returns the device memory that tensors can use, or infinity if the capacity is unknown. */
double get_usable_bytes(const struct transformer *workload);

bool run_search(struct transformer *workload);

/* Reports those without effect. Call this after the model is resolved, and before `ranks` is. */
void report_parameter_effects(const struct transformer *workload);

#endif
