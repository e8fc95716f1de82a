/* The model file and the --set options of desim train. */
#ifndef TRAIN_TRAIN_H
#define TRAIN_TRAIN_H

#include "plugins/training/inputs/hardware.h"
#include <desim/command.h>

/* Reads SysSim's model file or a Hugging Face config.json. A nonzero `seq_length` replaces the
 * file's. The model is valid but unresolved, so that its derived sizes follow a later --set. */
bool read_model(ds_context *ctx, const char *path, uint32_t seq_length,
                struct transformer_model *model);

/* Applies --set to a generated graph. A replaced component inherits the values that it does not
 * set. One that would use a plugin's default rates is rejected. */
bool apply_graph_settings(ds_context *ctx, const struct hardware *hardware, uint32_t gpu_count,
                          const ds_invocation *invocation, ds_value *graph);

/* Parses JSON as Python does: the last duplicate key wins. Text that is not an object with a
 * model_type is parsed as YAML, which has line numbers. `source` names it in messages. */
ds_value *parse_config_or_yaml(const char *text, size_t size, const char *source, ds_error *error);
ds_value *read_config_or_yaml(const char *path, ds_error *error);

/* `name` is a path or Org/Name. The run owns the result, which is nullptr after an error. */
const ds_value *load_huggingface_config(ds_context *ctx, const ds_value *name);

/* Puts the sizes of the config.json `file`, and then `overrides`, into `keys`. */
bool convert_huggingface_config(ds_context *ctx, const ds_value *file, const ds_value *overrides,
                                ds_value *keys);

#endif
