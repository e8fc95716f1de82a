/* Nested simulations: a plugin times an operation by running it alone on a copy of this run's
 * machine. The copy has no time limit, workloads, observers or power models, so it writes no
 * reports. Only this module knows the graph keys and result paths of the workloads that it runs. */
#ifndef COMMON_NESTED_SIMULATION_H
#define COMMON_NESTED_SIMULATION_H

#include <desim/collective.h>

/* ---- For a collective algorithm. `ctx` is its component, which each run replaces. ---- */

/* One collective, in all of its concurrent groups. Injected faults are kept. */
struct collective_simulation {
    ds_context *ctx;
    ds_value *graph;
    const char *network_name;
};

struct collective_timing {
    ds_time time;              /* DS_NEVER if the run failed or reached its time limit */
    ds_time busiest_link_time; /* how long the busiest link was transmitting */
};

struct collective_simulation create_collective_simulation(ds_context *ctx,
                                                          const ds_collective *collective);
void free_collective_simulation(struct collective_simulation *simulation);

/* Replaces the network by the packet network. Returns false if the graph does not allow that. */
bool switch_to_packet_network(struct collective_simulation *simulation);

/* Runs `algorithm`, a component as in a graph file, for at most `time_limit` (or DS_NEVER). */
struct collective_timing run_collective_simulation(struct collective_simulation *simulation,
                                                   const ds_value *algorithm, ds_time time_limit,
                                                   ds_error *error);

/* ---- For a workload. `ctx` is its component, and `runtime_ctx` that of its runtime. ----
 * These run without injected faults. A failure is recorded in the run's error, and gives time 0. */

/* The same collective in all groups of `group_size` ranks that are `stride` apart, among the first
 * `rank_count` ranks. If `is_point_to_point`, the `group_size` ranks from `first_sender` instead
 * each send one message to the rank that is `stride` higher. */
struct strided_communication {
    ds_op op;
    bool is_point_to_point;
    uint32_t rank_count, group_size, stride, first_sender;
    uint64_t bytes;
};

struct communication_timing {
    double seconds;
    double *end_seconds; /* for each rank, or each point-to-point sender; freed with the run */
    uint32_t end_count;
};

struct communication_timing
simulate_communication(ds_context *ctx, const ds_context *runtime_ctx,
                       const struct strided_communication *communication);

/* Returns the seconds that one rank takes to read `bytes` from its memory. */
double simulate_memory_read(ds_context *ctx, const ds_context *runtime_ctx, uint64_t bytes);

/* Returns the seconds that `workload`, a component as in a graph file, takes. Frees `workload`. */
double simulate_workload(ds_context *ctx, const ds_context *runtime_ctx, ds_value *workload);

#endif
