/* The loader turns a workload's task graph into a loaded graph. */
#ifndef RUNTIME_LOADER_H
#define RUNTIME_LOADER_H

#include "backend.h"
#include "loaded_graph.h"

/* Validates `source` against the hardware, and plans, verifies and compiles its collectives with
 * `algorithm`. Returns false, with the run's error set, on failure. */
bool load_task_graph(struct loaded_graph *graph, const ds_task_graph *source,
                     const struct backend *backend, ds_algorithm algorithm,
                     uint32_t in_flight_limit);

/* ---- rank_usage.c. Both return false on an input error. ---- */

/* Sets graph->is_excluded for each computing rank that all of its collectives exclude, because no
 * other rank receives its results. Rejects a rank that only some of them exclude. */
bool mark_excluded_ranks(struct loaded_graph *graph, const char *algorithm_name);

/* Rejects a rank that computes for both graphs if either has delay tasks. An accelerator queues the
 * work of several workloads, but a delay task occupies no resource. */
bool validate_shared_ranks(const struct loaded_graph *graph, const struct loaded_graph *other);

#endif
