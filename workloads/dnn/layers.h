/* The readers of layer files. */
#ifndef DNN_LAYERS_H
#define DNN_LAYERS_H

#include <desim/layer.h>
#include <desim/plugin.h>

enum { MAX_LAYERS = 100000 };

typedef DS_ARRAY(ds_layer) layer_list;

/* Reads a table, such as a SCALE-Sim topology file. If it has no padding column and a stride does
 * not divide the input, `round_up` pads it so that one more window fits, as SCALE-Sim does. */
bool read_table_layers(ds_context *ctx, const char *path, bool round_up, layer_list *layers);

/* Reads desim's YAML layer format, which docs/compute.md describes. */
bool read_yaml_layers(ds_context *ctx, const char *path, layer_list *layers);

#endif
