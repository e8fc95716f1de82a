/* Completes the components that --set has replaced. Every rate in the graph comes from the hardware
 * file or from the user, never from a plugin's default. This file therefore knows the parameters of
 * the component types that it can complete. */
#include "plugins/training/inputs/calibration_parameters.h"
#include "train.h"
#include <glib.h>
#include <string.h>

struct graph_edit {
    ds_context *ctx;
    const struct hardware *hardware;
    uint32_t gpu_count;
    const ds_value *generated; /* the components before the settings */
    ds_value *components;      /* and after them */
};

static bool has_type(const ds_value *component, const char *name)
{
    const char *type = ds_text_at(component, "type");
    const char *slash = strchr(type, '/');

    return ds_keys_match(slash ? slash + 1 : type, name);
}

static void copy_missing_settings(ds_value *map, const ds_value *defaults)
{
    for (size_t i = 0; ds_type_of(map) == DS_VALUE_MAP && i < ds_length(defaults); i++) {
        if (!ds_find_entry(map, ds_key(defaults, i))) {
            ds_put(map, ds_key(defaults, i), ds_value_copy(ds_item(defaults, i)));
        }
    }
}

/* ---- The topology ---- */

/* Whether the user has added a link component that states its rate: a wire with a bandwidth, or
 * another model. With `link_class` nullptr, it must apply to every class. */
static bool has_link_rate(const struct graph_edit *edit, const char *link_class)
{
    for (size_t i = 0; i < ds_length(edit->components); i++) {
        const ds_value *component = ds_item(edit->components, i);
        const char *class = ds_as_text(ds_find_entry(component, "class"));
        bool is_link = g_str_equal(ds_key(edit->components, i), "link") ||
                       g_str_has_prefix(ds_text_at(component, "type"), "link/");
        bool is_wire = !ds_get(component, "type") || has_type(component, "wire");

        if (is_link && (!class || g_strcmp0(class, link_class) == 0) &&
            (!is_wire || ds_find_entry(component, "bandwidth"))) {
            return true;
        }
    }
    return false;
}

/* Level i takes the rates of dimension i. Levels beyond the file's dimensions get none. */
static void complete_levels(const struct graph_edit *edit, ds_value *topology)
{
    copy_missing_settings(topology, ds_get(edit->generated, "topology"));
    const ds_value *levels = ds_find_entry(topology, "levels");

    if (has_link_rate(edit, nullptr)) {
        return;
    }
    for (uint32_t i = 0; i < ds_min(ds_length(levels), edit->hardware->dimension_count); i++) {
        DS_AUTO ds_value *rates = ds_new_map();

        put_dimension_rates(edit->hardware, i, rates, "bandwidth", "latency");
        if (ds_find_entry(ds_item(levels, i), "link_bandwidth")) {
            ds_value_free(ds_take(rates, "bandwidth"));
        }
        copy_missing_settings(ds_item(levels, i), rates);
    }
}

/* The first dimension is the scale-up network, and a second one is the NICs. */
static void complete_cluster(const struct graph_edit *edit, ds_value *topology)
{
    const struct hardware *hardware = edit->hardware;
    DS_AUTO ds_value *defaults = ds_new_map();

    if (hardware->dimension_count > 2 || has_link_rate(edit, nullptr)) {
        return;
    }
    if (!ds_find_entry(topology, "gpus")) {
        uint32_t node_gpu_count = hardware->dimensions[0].size;

        ds_put(defaults, "gpus", ds_new_integer(node_gpu_count));
        ds_put(defaults, "nodes",
               ds_new_integer((int64_t)ds_ceil_div(edit->gpu_count, node_gpu_count)));
    }
    put_dimension_rates(hardware, 0, defaults, "scale_up_bandwidth", "scale_up_latency");
    if (hardware->dimension_count == 2) {
        put_dimension_rates(hardware, 1, defaults, "nic_bandwidth", "nic_latency");
    }
    copy_missing_settings(topology, defaults);
}

struct topology_probe {
    ds_context *ctx;
    const ds_value *spec;
    ds_fabric fabric;
};

static bool build_fabric(void *argument)
{
    struct topology_probe *probe = argument;
    ds_topology topology = {};

    if (!ds_instantiate(probe->ctx, "topology", probe->spec, "topology", &topology)) {
        return false;
    }
    probe->fabric = (ds_fabric){.ctx = topology.ctx, .family = ds_type_name(topology.ctx)};
    return topology.calls->build(topology.ctx, topology.state, &probe->fabric);
}

static bool check_link_rates(const struct graph_edit *edit, const ds_value *spec)
{
    struct topology_probe probe = {.ctx = edit->ctx, .spec = spec};
    const ds_fabric *fabric = &probe.fabric;
    ds_error ignored = {}; /* the simulation reports it, under the component's name */

    if (!ds_try(edit->ctx, build_fabric, &probe, &ignored)) {
        return true;
    }
    const char *checked_class = nullptr;
    for (size_t i = 0; i < fabric->links.count; i++) {
        const ds_link *link = &fabric->links.items[i];

        if (link->bandwidth > 0 || (checked_class && link->class == checked_class)) {
            continue;
        }
        if (!has_link_rate(edit, link->class)) {
            return ds_value_refuse(spec, ds_error_of(edit->ctx),
                                   "topology: no rate of %s applies to the '%s' links of a %s; set "
                                   "their bandwidth, as with --set 'link={type: wire, bandwidth: "
                                   "100GB/s, latency: 1us}'",
                                   edit->hardware->name, link->class, fabric->family);
        }
        checked_class = link->class;
    }
    return true;
}

static bool is_equal_value(const ds_value *a, const ds_value *b)
{
    g_autofree char *a_text = ds_value_format(a, DS_FORMAT_YAML, nullptr);
    g_autofree char *b_text = ds_value_format(b, DS_FORMAT_YAML, nullptr);

    return g_str_equal(a_text, b_text);
}

static bool complete_topology(const struct graph_edit *edit, ds_value *topology)
{
    const ds_value *generated = ds_get(edit->generated, "topology");
    const ds_value *levels = ds_get(topology, "levels");

    if (is_equal_value(topology, generated)) {
        return true;
    }
    /* A change of type keeps a key of the same name, but a fat tree's `levels` is a count. */
    if (!has_type(topology, "dims") && levels &&
        is_equal_value(levels, ds_get(generated, "levels"))) {
        ds_value_free(ds_take(topology, "levels"));
    }
    if (has_type(topology, "dims")) {
        complete_levels(edit, topology);
    } else if (has_type(topology, "cluster")) {
        complete_cluster(edit, topology);
    }
    return check_link_rates(edit, topology);
}

/* ---- The accelerator ---- */

static bool complete_accelerator(const struct graph_edit *edit, ds_value *accelerator)
{
    DS_AUTO ds_value *defaults = ds_value_copy(ds_get(edit->generated, "accelerator"));
    bool is_roofline = has_type(accelerator, "roofline");

    if (!is_roofline && ds_get(accelerator, "type") && ds_length(accelerator) == 1) {
        return ds_value_refuse(ds_item(accelerator, 0), ds_error_of(edit->ctx),
                               "accelerator: the peaks of %s do not apply to the type %s; give its "
                               "parameters",
                               edit->hardware->name, ds_text_at(accelerator, "type"));
    }
    if (!is_roofline || ds_find_entry(accelerator, "preset")) {
        if (!is_roofline || ds_length(accelerator) < ds_length(defaults)) {
            ds_note(edit->ctx, "accelerator: dropped the GPU of %s, which --set replaces",
                    edit->hardware->name);
        }
        return true;
    }
    if (ds_find_entry(accelerator, "efficiency")) { /* it replaces the calibrated parameters */
        for (auto parameter = calibration_parameters; parameter->name; parameter++) {
            ds_value_free(ds_take(defaults, parameter->name));
        }
    }
    copy_missing_settings(accelerator, defaults);
    return true;
}

bool apply_graph_settings(ds_context *ctx, const struct hardware *hardware, uint32_t gpu_count,
                          const ds_invocation *invocation, ds_value *graph)
{
    if (invocation->settings.count == 0) {
        return true;
    }
    DS_AUTO ds_value *generated = ds_value_copy(ds_get(graph, "components"));
    if (!ds_graph_set(graph, invocation->settings.items, invocation->settings.count,
                      &invocation->options, ds_error_of(ctx))) {
        return false;
    }
    struct graph_edit edit = {ctx, hardware, gpu_count, generated, ds_get(graph, "components")};
    ds_value *topology = ds_get(edit.components, "topology");
    ds_value *accelerator = ds_get(edit.components, "accelerator");
    ds_value *workload = ds_get(edit.components, "workload");

    if (!topology || !accelerator) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                            "--set: %s cannot be removed, since it holds the rates of %s",
                            topology ? "accelerator" : "topology", hardware->name);
    }
    if (has_type(workload, "transformer")) {
        copy_missing_settings(workload, ds_get(generated, "workload"));
    }
    if (!complete_topology(&edit, topology)) {
        return false;
    }
    return complete_accelerator(&edit, accelerator);
}
