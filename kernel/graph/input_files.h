/* The input files of a run. A result names an installed example relative to the examples, and
 * holds a digest of each file, so that it runs again under any prefix and never on other data. */
#ifndef GRAPH_INPUT_FILES_H
#define GRAPH_INPUT_FILES_H

#include "kernel/core/simulation.h"

/* The absolute path that a value names, to g_free(); nullptr if a stored result's file changed. */
char *find_input_file(ds_context *ctx, const ds_value *value);
/* Returns a map from each input file's name, as a result stores it, to its digest. */
ds_value *compute_input_digests(ds_simulation *simulation);
/* Removes the installation prefix from the paths of examples in a resolved graph. */
void make_paths_portable(ds_simulation *simulation, ds_value *graph);

#endif
