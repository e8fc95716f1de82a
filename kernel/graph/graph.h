/* Graphs as values. A file (graph_read.c) and a list of settings (graph_set.c) are both merged into
 * the graph so far, by the operations of graph.c. Nothing here sets a component up.
 *
 * Each file and each list of settings is a layer. A graph retains its state before each layer as a
 * snapshot, to determine whether a setting took effect before it was overridden. */
#ifndef GRAPH_GRAPH_H
#define GRAPH_GRAPH_H

#include <desim/desim.h>

enum { MAX_KEYS = 1000 }; /* of a graph, or of a component */

#define STORED_DIGESTS_KEY "inputs" /* holds the digests in a graph that is read from a result */
#define SET_LABEL "--set"           /* the source location of a setting */

struct graph_editor {
    ds_value *graph;
    const ds_options *options;
    ds_error *error;
    unsigned file_count; /* read so far */
};

bool check_graph_version(const ds_value *graph, ds_error *error);

/* Call this before the edits of a layer. */
void begin_layer(ds_value *graph);

/* Removes a component and its connections. */
void remove_graph_component(ds_value *graph, const char *name);

/* Sets a key, or the entry that is_same_key() matches; null removes it. */
void put_setting(ds_value *map, const char *key, const ds_value *value);
/* The same, but a null for an absent key is kept, so that a typo, or "rows:4" without its space, is
 * reported. */
void put_component_setting(ds_value *map, const char *key, const ds_value *value);

/* These add a missing map, with the source location of `location`. */
ds_value *get_or_add_map(ds_value *map, const char *key, const ds_value *location);
ds_value *get_or_add_component(struct graph_editor *editor, const char *name,
                               const ds_value *location);

/* Drops the settings that only the old type has, with a warning. */
bool change_type(struct graph_editor *editor, const char *name, const ds_value *type);

/* Merges `spec` into the graph's component: `none`, a type, or a map of settings. */
bool merge_component(struct graph_editor *editor, const char *name, const ds_value *spec);
bool merge_connections(struct graph_editor *editor, const ds_value *connections);

#endif
