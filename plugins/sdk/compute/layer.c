/* Validation of layer shapes, and the sizes that follow from them. */
#include <desim/layer.h>
#include <inttypes.h>

constexpr double MAX_MACS = 0x1p56;

static uint64_t get_padded_size(const ds_slide *axis)
{
    return (uint64_t)axis->input + axis->pad_before + axis->pad_after;
}

static bool check_axis(const ds_slide *axis, const char *name, ds_error *error)
{
    if (axis->input == 0 || axis->filter == 0 || axis->stride == 0) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "the input's %s, the filter's %s and the stride must be at least 1",
                            name, name);
    }
    if (axis->filter > get_padded_size(axis)) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "the filter's %s, %u, exceeds the input's, %" PRIu64, name,
                            axis->filter, get_padded_size(axis));
    }
    return true;
}

bool ds_layer_check(const ds_layer *layer, ds_error *error)
{
    if (!check_axis(&layer->y, "height", error) || !check_axis(&layer->x, "width", error)) {
        return false;
    }
    if (layer->channels == 0 || layer->filters == 0 || layer->groups == 0) {
        return ds_error_set(error, DS_BAD_INPUT, "channels, filters and groups must be at least 1");
    }
    if (layer->channels % layer->groups || layer->filters % layer->groups) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "%u groups do not divide both %u channels and %u filters",
                            layer->groups, layer->channels, layer->filters);
    }
    uint32_t group_channels = layer->channels / layer->groups;
    double mac_bound = (double)get_padded_size(&layer->y) * (double)get_padded_size(&layer->x) *
                       layer->y.filter * layer->x.filter * group_channels * layer->filters;
    if (mac_bound > MAX_MACS) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "input pixels times parameters is %.3g, past the limit of 2^56",
                            mac_bound);
    }
    return true;
}

uint64_t ds_slide_outputs(const ds_slide *axis)
{
    return (get_padded_size(axis) - axis->filter) / axis->stride + 1;
}

/* Counts the pixels that a filter window covers among the first `length` of the padded input. */
static uint64_t count_covered_prefix(const ds_slide *axis, uint64_t length)
{
    uint64_t end = ds_min(length, (ds_slide_outputs(axis) - 1) * axis->stride + axis->filter);
    uint64_t width = ds_min(axis->filter, axis->stride);

    return end / axis->stride * width + ds_min(end % axis->stride, width);
}

uint64_t ds_slide_covered(const ds_slide *axis)
{
    return count_covered_prefix(axis, (uint64_t)axis->pad_before + axis->input) -
           count_covered_prefix(axis, axis->pad_before);
}

uint64_t ds_layer_parameters(const ds_layer *layer)
{
    return ds_pass_product(layer, DS_PASS_FORWARD).k * layer->filters;
}

uint64_t ds_layer_macs(const ds_layer *layer)
{
    return ds_pass_product(layer, DS_PASS_FORWARD).m * ds_layer_parameters(layer);
}

ds_product ds_pass_product(const ds_layer *layer, ds_pass_kind pass)
{
    uint64_t output_count = ds_slide_outputs(&layer->y) * ds_slide_outputs(&layer->x);
    uint64_t tap_count = (uint64_t)layer->y.filter * layer->x.filter;
    uint64_t channels = layer->channels / layer->groups;
    uint64_t filters = layer->filters / layer->groups;

    switch (pass) {
    case DS_PASS_INPUT_GRADIENT:
        return (ds_product){(uint64_t)layer->y.input * layer->x.input, tap_count * filters,
                            channels};
    case DS_PASS_WEIGHT_GRADIENT:
        return (ds_product){tap_count * channels, output_count, filters};
    default:
        return (ds_product){output_count, tap_count * channels, filters};
    }
}

const char *ds_pass_name(ds_pass_kind pass)
{
    static const char *const names[] = {"forward", "input gradient", "weight gradient"};

    return names[pass];
}
