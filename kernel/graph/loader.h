/* Finding and loading plugins. A module stays loaded for the life of the process. */
#ifndef GRAPH_LOADER_H
#define GRAPH_LOADER_H

#include "kernel/core/plugin_type.h"

/* `type` is "kind/name", a name of `kind` (which may be nullptr), or a path that ends in .so. */
struct plugin_type *load_type(const ds_value *type, const char *kind, ds_error *error);
void free_type(struct plugin_type *type);

static inline void cleanup_type(struct plugin_type **type)
{
    free_type(*type);
}

#define AUTO_TYPE [[gnu::cleanup(cleanup_type)]]

#endif
