/* From a graph to components that are ready to run, in three steps: build_components(),
 * connect_ports() and set_up_components(). */
#ifndef GRAPH_COMPONENTS_H
#define GRAPH_COMPONENTS_H

#include "kernel/core/simulation.h"

/* Loads the components of simulation->graph and reads their parameters. */
bool build_components(ds_simulation *simulation);
/* Connects ports according to the graph's `connect` list. */
bool connect_ports(ds_simulation *simulation);
/* Binds dependencies, and calls the setup hooks of providers before those of their users. */
bool set_up_components(ds_simulation *simulation);
/* For call_protected(). Adds the files of nested components to simulation->file_dependencies. It
 * loads, without set-up, the components that fields with a component_kind specify. */
bool list_nested_files(ds_simulation *simulation, void *);

/* A private component has its parent's name. `spec` must outlive the run. */
struct component *add_private_component(ds_simulation *simulation, const char *name,
                                        const char *kind, const ds_value *spec);
struct component *find_component(const ds_simulation *simulation, const char *name);
/* Returns the components, other than private ones, that provide `interface`; or nullptr. */
const GPtrArray *find_providers(const ds_simulation *simulation, const char *interface);
/* Records that no component has this name, with a suggestion. Returns false. */
bool report_unknown_component(ds_simulation *simulation, const char *name);

/* Copies each component's resolved settings into the resolved graph. */
void collect_resolved_components(ds_simulation *simulation);

#endif
