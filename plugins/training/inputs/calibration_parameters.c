/* The calibration parameters, and the reader and writer of their file. That has one section for all
 * GPUs, and one for each GPU family:
 *
 *     desim_calibration: 1
 *     all:    {overlap_loss: 0.3, ...}
 *     hopper: {matrix_efficiency: 0.6, ...}
 */
#include "calibration_parameters.h"
#include <desim/file.h>
#include <glib.h>
#include <math.h>

#define VERSION_KEY "desim_calibration"
#define FORMAT_VERSION "1"
#define ALL_FAMILIES "all"
constexpr int MAX_FILE_BYTES = 1 << 20;

#define GPU(name) #name, OWNER_ACCELERATOR, offsetof(struct hardware, roofline.name)
#define SOFTWARE(name) #name, OWNER_WORKLOAD, offsetof(struct hardware, software.name)
#define LINKS(name) #name, OWNER_LINKS, offsetof(struct hardware, name)

const struct calibration_parameter calibration_parameters[] = {
    {GPU(matrix_efficiency), "", .initial = 0.65, .max = 1, .is_per_family = true},
    {GPU(attention_efficiency), "", .initial = 0.5, .max = 1, .is_per_family = true},
    {GPU(memory_efficiency), "", .initial = 0.7, .max = 1, .is_per_family = true},
    {GPU(fp8_efficiency), "", .initial = 0.8, .max = 1},
    {GPU(ramp), "", .initial = 128, .max = 1e5},
    {GPU(launch), "s", .initial = 5e-6, .max = 1},
    {SOFTWARE(overlap_loss), "", .initial = 0.25, .max = 1},
    {SOFTWARE(fsdp_passes), "", .initial = 2, .max = 100},
    {SOFTWARE(host_layer), "s", .initial = 1e-3, .max = 1},
    {SOFTWARE(host_collective), "s", .initial = 1e-4, .max = 1},
    {LINKS(network_efficiency), "", .initial = 0.9, .max = 1},
    {LINKS(link_efficiency), "", .initial = 0.8, .max = 1, .is_for_collectives = true},
    {SOFTWARE(collective_launch), "s", .initial = 1e-5, .max = 1, .is_per_family = true,
     .is_for_collectives = true},
    {SOFTWARE(node_hop), "s", .initial = 1e-6, .max = 1, .is_for_collectives = true},
    {SOFTWARE(network_hop), "s", .initial = 5e-6, .max = 1, .is_for_collectives = true},
    {SOFTWARE(eager_efficiency), "", .initial = 0.5, .max = 1, .is_for_collectives = true},
    {SOFTWARE(rendezvous), "s", .initial = 2e-5, .max = 1, .is_for_collectives = true},
    DS_END,
};

void set_default_parameters(struct hardware *hardware)
{
    hardware->link_efficiency = 0.723;
    hardware->network_efficiency = 0.712;
    hardware->software = (struct software_overheads){
        .collective_launch = g_str_equal(hardware->family, "hopper") ? 4.5e-6 : 9.6e-6,
        .node_hop = 0.9e-6,
        .network_hop = 5e-6,
        .eager_efficiency = 0.453,
        .rendezvous = 24.4e-6,
        .overlap_loss = 0.25,
        .fsdp_passes = 2.71,
        .host_layer = 1.2e-3,
        .host_collective = 0.151e-3,
    };
}

void put_parameter(ds_value *map, const struct hardware *hardware,
                   const struct calibration_parameter *parameter)
{
    double value = *(const double *)((const char *)hardware + parameter->offset);

    ds_put(map, parameter->name,
           *parameter->unit ? ds_new_text("%.6gus", value * 1e6)
                            : ds_new_real(round(value * 1e6) / 1e6));
}

const ds_value *read_calibration(ds_context *ctx, const char *path)
{
    ds_error ignored = {};
    bool is_file = g_file_test(path, G_FILE_TEST_IS_REGULAR);
    g_autofree char *text =
        is_file ? ds_text_read(path, MAX_FILE_BYTES, nullptr, &ignored) : nullptr;

    if (!text || !strstr(text, VERSION_KEY)) {
        return nullptr;
    }
    ds_value *file = ds_adopt(ctx, ds_yaml_parse(text, strlen(text), path, ds_error_of(ctx)));
    return ds_get(file, VERSION_KEY) ? file : nullptr;
}

static bool apply_parameter(const char *name, const ds_value *value, struct hardware *hardware,
                            ds_error *error)
{
    const struct calibration_parameter *parameter = calibration_parameters;
    const char *text = ds_as_text(value) ? ds_as_text(value) : "";
    ds_error cause = {};
    double number = 0;

    while (parameter->name && !g_str_equal(parameter->name, name)) {
        parameter++;
    }
    if (!parameter->name) {
        return ds_value_refuse(value, error, "'%s' is not a parameter of the cost model", name);
    }
    bool is_valid = *parameter->unit ? ds_parse_quantity(text, parameter->unit, &number, &cause)
                                     : ds_parse_real(text, &number, &cause);
    if (!is_valid) {
        return ds_value_refuse(value, error, "%s: %s", name, cause.message);
    }
    if (number < 0 || number > parameter->max || (number == 0 && strstr(name, "efficiency"))) {
        return ds_value_refuse(value, error, "%s must lie between 0 and %g%s", name, parameter->max,
                               parameter->unit);
    }
    *locate_parameter(hardware, parameter) = number;
    return true;
}

static bool is_section_name(const char *name)
{
    for (uint32_t i = 0; i < GPU_PRESET_COUNT; i++) {
        if (g_str_equal(name, get_gpu_preset(i).family)) {
            return true;
        }
    }
    return g_str_equal(name, ALL_FAMILIES) || g_str_equal(name, OTHER_GPU_FAMILY);
}

static bool apply_section(ds_context *ctx, const ds_value *section, struct hardware *hardware)
{
    if (section && ds_type_of(section) != DS_VALUE_MAP) {
        return ds_value_refuse(section, ds_error_of(ctx), "expected a map of parameters");
    }
    for (size_t i = 0; i < ds_length(section); i++) {
        if (!apply_parameter(ds_key(section, i), ds_item(section, i), hardware, ds_error_of(ctx))) {
            return false;
        }
    }
    return true;
}

/* Validates every section, including those of other GPU families. */
static bool check_sections(ds_context *ctx, const ds_value *file)
{
    struct hardware scratch = {};

    for (size_t i = 0; i < ds_length(file); i++) {
        if (g_str_equal(ds_key(file, i), VERSION_KEY)) {
            continue;
        }
        if (!is_section_name(ds_key(file, i))) {
            return ds_value_refuse(ds_item(file, i), ds_error_of(ctx),
                                   "'%.80s' has no effect: a section is " ALL_FAMILIES
                                   ", ampere, hopper, blackwell, cdna3 or " OTHER_GPU_FAMILY,
                                   ds_key(file, i));
        }
        if (!apply_section(ctx, ds_item(file, i), &scratch)) {
            return false;
        }
    }
    return true;
}

static bool apply_file(ds_context *ctx, const char *path, const ds_value *file,
                       struct hardware *hardware)
{
    const ds_value *version = ds_get(file, VERSION_KEY);
    const ds_value *family = ds_get(file, hardware->family);

    if (g_strcmp0(ds_as_text(version), FORMAT_VERSION) != 0) {
        return ds_value_refuse(
            version, ds_error_of(ctx),
            VERSION_KEY
            ": format version '%.20s' is not known; this release reads version " FORMAT_VERSION,
            ds_text_at(file, VERSION_KEY));
    }
    if (!check_sections(ctx, file)) {
        return false;
    }
    if (!family) {
        ds_note(ctx, "%s has no efficiencies for the family '%s', so %s keeps its own", path,
                hardware->family, hardware->name);
    }
    if (!apply_section(ctx, ds_get(file, ALL_FAMILIES), hardware)) {
        return false;
    }
    return apply_section(ctx, family, hardware);
}

bool apply_calibration(ds_context *ctx, const char *path, hardware_list *machines)
{
    for (size_t i = 0; i < machines->count; i++) {
        const char *file_path = path ? path : machines->items[i].calibration_path;

        if (!file_path) {
            continue;
        }
        const ds_value *file = read_calibration(ctx, file_path);
        if (file) {
            if (!apply_file(ctx, file_path, file, &machines->items[i])) {
                return false;
            }
            continue;
        }
        const char *reason = g_file_test(file_path, G_FILE_TEST_EXISTS)
                                 ? "it is not a file of desim calibrate"
                                 : "there is no such file";
        if (path || ds_error_of(ctx)->status != DS_OK) { /* a parse error takes precedence */
            return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT, "%s: %s", file_path, reason);
        }
        ds_note(ctx, "calibrated_model %s is not used: %s; the default efficiencies apply",
                file_path, reason);
    }
    return true;
}

ds_value *create_calibration(const hardware_list *machines, const ds_value *previous)
{
    ds_value *file = previous ? ds_value_copy(previous) : ds_new_map();

    ds_put(file, VERSION_KEY, ds_new_integer(1));
    ds_value *common = ds_put(file, ALL_FAMILIES, ds_new_map());
    for (size_t i = 0; i < machines->count; i++) {
        ds_value *family = ds_put(file, machines->items[i].family, ds_new_map());

        for (auto parameter = calibration_parameters; parameter->name; parameter++) {
            put_parameter(parameter->is_per_family ? family : common, &machines->items[i],
                          parameter);
        }
    }
    return file;
}
