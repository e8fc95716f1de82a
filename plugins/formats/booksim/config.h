/* A BookSim2 configuration, as a map from keys to texts that carry their source location. */
#ifndef BOOKSIM_CONFIG_H
#define BOOKSIM_CONFIG_H

#include <desim/plugin.h>

/* Each adds `key = value;` statements to `config`. The last one for a key wins. */
bool read_booksim_config(ds_value *config, const char *path, ds_error *error);
bool override_booksim_config(ds_value *config, const char *statements, ds_error *error);

/* Rejects unknown keys, and values that are not modeled and could change the result. Then adds the
 * defaults of the modeled keys, with `path` as their location. */
bool complete_booksim_config(ds_context *ctx, ds_value *config, const char *path);

#endif
