/* libdesim for embedding programs: read a graph, change it, and run it. Simulations share no state,
 * so each thread may run its own. The caller frees every returned value. */
#ifndef DESIM_DESIM_H
#define DESIM_DESIM_H

#include <desim/units.h>
#include <desim/value.h>

#define DS_FORMAT_VERSION 1 /* of graphs and results */

typedef struct ds_simulation ds_simulation;

/* Execution options; none changes a result. nullptr, or all zero, is silent and single-threaded. */
typedef struct ds_options {
    uint32_t threads;
    void (*note)(void *user, const char *text); /* receives warnings */
    /* Called a few times per second on long runs. `fraction_done` is negative if unknown. */
    void (*progress)(void *user, double fraction_done, ds_time now, uint64_t event_count);
    void *user;
    /* In bytes. 0 is the physical memory, or the limit of the process's cgroup if that is lower. */
    size_t memory_limit;
    /* Called if an allocation exceeds memory_limit. Return true to allow it, or false to fail the
     * run. docs/embedding.md describes how the run then ends. */
    bool (*out_of_memory)(void *user, size_t requested_bytes);
    ds_simulation *parent; /* set by ds_get_nested_options() */
    void *reserved[7];     /* zero; for later members */
} ds_options;

const char *ds_version(void);

/* ---- Graphs ---- */

/* Returns a graph with no components. */
ds_value *ds_graph_new(void);

/* Reads a graph file and its includes, or the graph of a stored result. A `name` that is not in the
 * current directory is looked up among the examples. */
ds_value *ds_graph_read(const char *name, const ds_options *options, ds_error *error);

/* Applies settings as --set does: "link.latency=2ns", "topology={type: ring}", "power=none",
 * "seed=7". Changes of type are applied first. */
bool ds_graph_set(ds_value *graph, const char *const *settings, size_t count,
                  const ds_options *options, ds_error *error);

/* The same for a map from keys ("link.latency") to values, which keep their source locations. */
bool ds_graph_apply(ds_value *graph, const ds_value *settings, const ds_options *options,
                    ds_error *error);

/* Declares `variant` another use of the files that `graph` came from, such as another point of a
 * sweep. A file's setting that takes effect only there is dropped from `graph`, not rejected. */
void ds_graph_add_variant(ds_value *graph, const ds_value *variant);

/* Returns the graph with every default filled in and every path absolute. Nothing is set up. */
ds_value *ds_graph_resolve(const ds_value *graph, ds_error *error);

/* Returns what the result depends on: {graph: the resolved graph, files: modules and inputs}. */
ds_value *ds_graph_identify(const ds_value *graph, ds_error *error);

/* ---- Running in one call ---- */

/* Returns {desim, time_ps, events, fingerprint, results, graph}. */
ds_value *ds_run(const ds_value *graph, const ds_options *options, ds_error *error);

/* Sets a graph up without running it, and returns the reports of its components' check hooks. */
ds_value *ds_check(const ds_value *graph, const ds_options *options, ds_error *error);

/* The same for one component only, which skips the other components' analyses. */
ds_value *ds_check_one(const ds_value *graph, const char *component, const ds_options *options,
                       ds_error *error);

/* ---- Running in steps. The result equals that of ds_run(), wherever the run pauses. After an
 * error, every later call on the simulation reports the same error. ---- */

/* Sets a graph up. `graph` and `options` are copied. */
ds_simulation *ds_simulation_new(const ds_value *graph, const ds_options *options, ds_error *error);

/* Delivers every event before `time`, and pauses. */
bool ds_simulation_run_until(ds_simulation *simulation, ds_time time, ds_error *error);

/* The time at which the simulation has paused; once it is done, the time at which it ended. */
ds_time ds_simulation_get_time(const ds_simulation *simulation);
uint64_t ds_simulation_get_event_count(const ds_simulation *simulation);
/* Whether the run has delivered its last event, has reached the graph's `until`, or has failed. */
bool ds_simulation_is_done(const ds_simulation *simulation);

/* Delivers the remaining events, and returns the result. */
ds_value *ds_simulation_finish(ds_simulation *simulation, ds_error *error);

/* May be called at any stage of the run, and with nullptr. */
void ds_simulation_free(ds_simulation *simulation);

/* ---- Plugin types ---- */

/* Returns the sorted list of types ("topology/mesh") of one `kind`, or with nullptr of all. */
ds_value *ds_types(const char *kind);

/* Whether desim itself ships the plugin of this type. */
bool ds_is_bundled_type(const char *type);

/* Returns a plugin's tables: {type, summary, parameters, needs, provides, ports, statistics}. */
ds_value *ds_type_describe(const char *type, ds_error *error);

#endif
