/* The stages of a run, above kernel/core and kernel/graph. */
#ifndef RUN_RUN_H
#define RUN_RUN_H

#include "kernel/core/simulation.h"

/* Builds and connects the components. On failure the simulation holds the error. */
ds_simulation *create_simulation(const ds_value *graph, const ds_options *options,
                                 bool are_notes_muted);

static inline void cleanup_simulation(ds_simulation **simulation)
{
    ds_simulation_free(*simulation);
}

#define AUTO_SIMULATION [[gnu::cleanup(cleanup_simulation)]]

/* Copies the simulation's error, if it has one, to `error`. Returns whether it has none. */
bool propagate_error(const ds_simulation *simulation, ds_error *error);

/* Call this after set-up. Returns false after an error, or with dropped_components filled. A
 * dropped setting is removed from the resolved graph, unless it comes from a stored result and
 * `keeps_stored_settings` is true: running a result again must reproduce it exactly. */
bool check_effects(ds_simulation *simulation, bool keeps_stored_settings);

/* Returns the resolved graph, such that it runs as a file: without the inputs that a run drops. */
ds_value *resolve_for_printing(const ds_value *graph, const ds_options *options, ds_error *error);

ds_value *create_result(ds_simulation *simulation);

#endif
