/* Reads desim's YAML layer format, {desim: 1, layers: [...]}. An entry is a convolution, a GEMM or
 * a nested list of entries, and has a repeat count. */
#include "layers.h"
#include <desim/desim.h>

struct file {
    uint32_t desim;
    const ds_value *layers;
};

struct entry {
    const char *name;
    ds_counts input, filter, stride, padding, gemm;
    uint32_t filters, groups, repeat, growth;
    const ds_value *layers;
};

static const ds_field file_fields[] = {
    DS_COUNT(struct file, desim, DS_REQUIRED, "Format version", .min = 1, .max = DS_FORMAT_VERSION),
    DS_DATA(struct file, layers, DS_REQUIRED, "The entries"),
    DS_END,
};

#define DIMENSION_RANGE .min = 1, .max = INT32_MAX
#define COMMON_FIELDS                                                     \
    DS_TEXT(struct entry, name, DS_OPTIONAL, "For results and messages"), \
        DS_COUNT(struct entry, repeat, "1", "Repeat count", .min = 1, .max = MAX_LAYERS)

static const ds_field convolution_fields[] = {
    DS_COUNTS(struct entry, input, DS_REQUIRED, "Height, width and channels", DIMENSION_RANGE),
    DS_COUNT(struct entry, filters, DS_REQUIRED, "Channels of the output", DIMENSION_RANGE),
    DS_COUNTS(struct entry, filter, "1", "Height and width", DIMENSION_RANGE),
    DS_COUNTS(struct entry, stride, "1", "Vertical and horizontal", DIMENSION_RANGE),
    DS_COUNTS(struct entry, padding, "0", "On each side of the two axes", .max = INT32_MAX),
    DS_COUNT(struct entry, groups, "1", "Groups of channels", DIMENSION_RANGE),
    DS_COUNT(struct entry, growth, "0",
             "Channels added to the input at each repeat of the list that holds it", .max = 16384),
    COMMON_FIELDS,
    DS_END,
};

static const ds_field gemm_fields[] = {
    DS_COUNTS(struct entry, gemm, DS_REQUIRED, "M, N and K", DIMENSION_RANGE),
    COMMON_FIELDS,
    DS_END,
};

static const ds_field list_fields[] = {
    DS_DATA(struct entry, layers, DS_REQUIRED, "Nested entries"),
    COMMON_FIELDS,
    DS_END,
};

static bool check_shape(ds_context *ctx, const ds_value *map, const char *key,
                        const ds_counts *list, size_t min_count, size_t max_count,
                        const char *example)
{
    if (list->count >= min_count && list->count <= max_count) {
        return true;
    }
    return ds_value_refuse(map, ds_error_of(ctx),
                           "%s: expected a shape such as %s, but got %zu numbers", key, example,
                           list->count);
}

/* A list of one number applies to both axes. */
static uint32_t get_axis_value(const ds_counts *list, size_t axis)
{
    return list->items[list->count > 1 ? axis : 0];
}

static ds_slide create_axis(const struct entry *entry, size_t axis)
{
    uint32_t padding = get_axis_value(&entry->padding, axis);

    return (ds_slide){entry->input.items[axis], get_axis_value(&entry->filter, axis),
                      get_axis_value(&entry->stride, axis), padding, padding};
}

static bool create_layer(ds_context *ctx, const ds_value *map, const struct entry *entry,
                         uint32_t repetition, ds_layer *layer)
{
    if (ds_get(map, "gemm")) {
        const uint32_t *mnk = entry->gemm.items;

        if (!check_shape(ctx, map, "gemm", &entry->gemm, 3, 3, "128x1000x2048")) {
            return false;
        }
        *layer = (ds_layer){.y = {.input = mnk[0], .filter = 1, .stride = 1},
                            .x = {.input = 1, .filter = 1, .stride = 1},
                            .channels = mnk[2],
                            .filters = mnk[1],
                            .groups = 1};
        return true;
    }
    if (!check_shape(ctx, map, "input", &entry->input, 3, 3, "224x224x3") ||
        !check_shape(ctx, map, "filter", &entry->filter, 1, 2, "3 or 1x7") ||
        !check_shape(ctx, map, "stride", &entry->stride, 1, 2, "2 or 1x2") ||
        !check_shape(ctx, map, "padding", &entry->padding, 1, 2, "1 or [0, 3]")) {
        return false;
    }
    *layer = (ds_layer){.y = create_axis(entry, 0),
                        .x = create_axis(entry, 1),
                        .channels = entry->input.items[2] + repetition * entry->growth,
                        .filters = entry->filters,
                        .groups = entry->groups};
    return true;
}

static bool add_layer(ds_context *ctx, const ds_value *map, const struct entry *entry,
                      uint32_t repetition, layer_list *layers)
{
    ds_error error = {};
    ds_layer layer;

    if (!create_layer(ctx, map, entry, repetition, &layer)) {
        return false;
    }
    layer.name = entry->name ? entry->name : ds_printf(ctx, "layer %zu", layers->count + 1);
    if (!ds_layer_check(&layer, &error)) {
        return ds_value_refuse(map, ds_error_of(ctx), "%s: %s", layer.name, error.message);
    }
    if (layers->count == MAX_LAYERS) {
        return ds_value_refuse(map, ds_error_of(ctx), "more than %d layers", MAX_LAYERS);
    }
    *DS_PUSH(ctx, layers) = layer;
    return true;
}

static const ds_field *select_entry_fields(const ds_value *map)
{
    if (ds_get(map, "layers")) {
        return list_fields;
    }
    return ds_get(map, "gemm") ? gemm_fields : convolution_fields;
}

/* Adds the entries of `parent` once. `repetition` is from 0 to parent->repeat - 1. */
static bool add_entries(ds_context *ctx, const struct entry *parent, uint32_t repetition,
                        layer_list *layers)
{
    const ds_value *list = parent->layers;

    if (ds_type_of(list) != DS_VALUE_LIST || ds_length(list) == 0) {
        return ds_value_refuse(list, ds_error_of(ctx), "layers: expected a list of layers");
    }
    for (size_t i = 0; i < ds_length(list); i++) {
        const ds_value *map = ds_item(list, i);
        struct entry entry = {};

        if (!ds_fields_read(ctx, select_entry_fields(map), map, "layer", &entry)) {
            return false;
        }
        if (entry.growth > 0 && parent->repeat == 1) {
            return ds_value_refuse(map, ds_error_of(ctx),
                                   "growth: has no effect: the enclosing list does not repeat");
        }
        entry.name = entry.name ? entry.name : parent->name;
        for (uint32_t repeat = 0; repeat < entry.repeat; repeat++) {
            bool is_added = entry.layers ? add_entries(ctx, &entry, repeat, layers)
                                         : add_layer(ctx, map, &entry, repetition, layers);

            if (!is_added) {
                return false;
            }
        }
    }
    return true;
}

bool read_yaml_layers(ds_context *ctx, const char *path, layer_list *layers)
{
    ds_value *map = ds_yaml_read(path, ds_error_of(ctx));
    struct file file = {};

    if (!map || !ds_fields_read(ctx, file_fields, ds_adopt(ctx, map), "network", &file)) {
        return false;
    }
    return add_entries(ctx, &(struct entry){.layers = file.layers, .repeat = 1}, 0, layers);
}
