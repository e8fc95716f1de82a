/* Reads a hardware file or a table of machines. Both formats give a GPU specification, which a
 * preset or an interpolated roofline completes. */
#include "calibration_parameters.h"
#include "csv_fields.h"
#include <glib.h>
#include <math.h>

constexpr double GIB = 1073741824.0;
#define SHAPE_CHOICES "fully_connected|ring|switch"
#define POSITIVE .min = 1e-6, .max = 1e9
#define GPU_COUNT .min = 1, .max = MAX_JOB_RANKS

/* A member is 0 if its key is not given. */
struct gpu_spec {
    const char *gpu;
    double peak_tflops_mm, peak_tflops_mm_fp8, peak_tflops_math;
    double peak_memory_bandwidth_GBps, gpu_memory_GB, gpu_power_W;
    uint32_t gpus_per_node;
};

static const ds_field spec_fields[] = {
    DS_TEXT(struct gpu_spec, gpu, DS_OPTIONAL, "A preset, for the values that are not given"),
    DS_REAL(struct gpu_spec, peak_tflops_mm, DS_OPTIONAL, "Dense 16-bit matrix peak", POSITIVE),
    DS_REAL(struct gpu_spec, peak_tflops_mm_fp8, DS_OPTIONAL, "Dense fp8 matrix peak", .max = 1e9),
    DS_REAL(struct gpu_spec, peak_tflops_math, DS_OPTIONAL, "Vector peak", POSITIVE),
    DS_REAL(struct gpu_spec, peak_memory_bandwidth_GBps, DS_OPTIONAL, "Memory bandwidth", POSITIVE),
    DS_REAL(struct gpu_spec, gpu_memory_GB, DS_OPTIONAL, "Memory as sold, which is in GiB",
            POSITIVE),
    DS_REAL(struct gpu_spec, gpu_power_W, DS_OPTIONAL, "Board power", POSITIVE),
    DS_COUNT(struct gpu_spec, gpus_per_node, DS_REQUIRED, "GPUs in a node", GPU_COUNT),
    DS_END,
};

static uint32_t find_preset(const char *name)
{
    for (uint32_t i = 0; name && i < GPU_PRESET_COUNT; i++) {
        if (g_ascii_strcasecmp(get_gpu_preset(i).name, name) == 0) {
            return i;
        }
    }
    return DS_NONE;
}

static const char *find_family(double peak)
{
    for (uint32_t i = 0; i < GPU_PRESET_COUNT; i++) {
        if (fabs(peak / get_gpu_preset(i).roofline.peak - 1) < 0.01) {
            return get_gpu_preset(i).family;
        }
    }
    return OTHER_GPU_FAMILY;
}

static double scale_or_default(double given, double unit, double default_value)
{
    return given > 0 ? given * unit : default_value;
}

/* Returns nullptr, or the name of a key that is missing. */
static const char *apply_gpu_spec(const struct gpu_spec *spec, struct hardware *hardware)
{
    uint32_t preset = find_preset(spec->gpu);
    ds_roofline *gpu = &hardware->roofline;

    hardware->gpu_name = spec->gpu;
    if (preset != DS_NONE) {
        *gpu = get_gpu_preset(preset).roofline;
        hardware->family = get_gpu_preset(preset).family;
    } else if (spec->peak_tflops_mm > 0 && spec->peak_memory_bandwidth_GBps > 0) {
        *gpu = interpolate_roofline(spec->peak_tflops_mm * 1e12,
                                    spec->peak_memory_bandwidth_GBps * 1e9);
        hardware->family = find_family(gpu->peak);
    } else {
        return spec->peak_tflops_mm > 0 ? "peak_memory_bandwidth_GBps" : "peak_tflops_mm";
    }
    gpu->peak = scale_or_default(spec->peak_tflops_mm, 1e12, gpu->peak);
    gpu->fp8_peak = scale_or_default(spec->peak_tflops_mm_fp8, 1e12, gpu->fp8_peak);
    gpu->vector_peak = scale_or_default(spec->peak_tflops_math, 1e12, gpu->vector_peak);
    gpu->bandwidth = scale_or_default(spec->peak_memory_bandwidth_GBps, 1e9, gpu->bandwidth);
    gpu->capacity = (uint64_t)scale_or_default(spec->gpu_memory_GB, GIB, (double)gpu->capacity);
    gpu->idle_power *= scale_or_default(spec->gpu_power_W, 1 / gpu->power, 1);
    gpu->power = scale_or_default(spec->gpu_power_W, 1, gpu->power);
    set_default_parameters(hardware);
    hardware->software.node_ranks = spec->gpus_per_node;
    return nullptr;
}

/* ---- The hardware file ---- */

struct hardware_file {
    struct gpu_spec spec;
    const ds_value *topology;
    const char *calibrated_model;
    double peak_tflops_mm_fp4, sfu_peak, inter_node_bandwidth_GBps, inter_node_latency_us;
};

static const ds_field file_fields[] = {
    DS_FIELDS(struct hardware_file, spec, spec_fields),
    DS_DATA(struct hardware_file, topology, DS_REQUIRED, "Lists: dims, size, bandwidth, latency"),
    DS_TEXT(struct hardware_file, calibrated_model, DS_OPTIONAL, "A file of `desim calibrate`"),
    DS_REAL(struct hardware_file, peak_tflops_mm_fp4, DS_OPTIONAL, "No dtype exercises it"),
    DS_REAL(struct hardware_file, sfu_peak, DS_OPTIONAL, "Rejected: not modeled"),
    DS_REAL(struct hardware_file, inter_node_bandwidth_GBps, DS_OPTIONAL, "Of a node's NIC",
            POSITIVE),
    DS_REAL(struct hardware_file, inter_node_latency_us, DS_OPTIONAL, "Of each link", .max = 1e9),
    DS_END,
};

struct topology_lists {
    const ds_value *dims, *size, *bandwidth, *latency;
    uint32_t load_balancer;
};

static const ds_field list_fields[] = {
    DS_DATA(struct topology_lists, dims, DS_REQUIRED, "Shapes"),
    DS_DATA(struct topology_lists, size, DS_REQUIRED, "Sizes"),
    DS_DATA(struct topology_lists, bandwidth, DS_REQUIRED, "GB/s"),
    DS_DATA(struct topology_lists, latency, DS_OPTIONAL, "ns"),
    DS_CHOICE(struct topology_lists, load_balancer, "ecmp_hash", DS_OPTIONAL, "SysSim's only one"),
    DS_END,
};

static const ds_field dimension_fields[] = {
    {.name = "dims",
     .type = DS_FIELD_CHOICE,
     .offset = offsetof(struct dimension, shape),
     .choices = SHAPE_CHOICES},
    DS_COUNT(struct dimension, size, DS_REQUIRED, "GPUs", GPU_COUNT),
    DS_REAL(struct dimension, bandwidth, DS_REQUIRED, "GB/s", POSITIVE),
    DS_REAL(struct dimension, latency, "0", "ns", .max = 1e12),
    DS_END,
};

static bool read_dimension(ds_context *ctx, const ds_value *topology, struct hardware *hardware)
{
    size_t count = ds_length(ds_find_entry(topology, "dims"));
    DS_AUTO ds_value *map = ds_new_map();

    for (const ds_field *field = dimension_fields; field->name; field++) {
        const ds_value *list = ds_find_entry(topology, field->name);

        if (ds_type_of(list) == DS_VALUE_NULL) {
            continue;
        }
        if (ds_type_of(list) != DS_VALUE_LIST || ds_length(list) != count) {
            return ds_value_refuse(list, ds_error_of(ctx),
                                   "topology.%s must be a list as long as topology.dims (%zu)",
                                   field->name, count);
        }
        ds_put(map, field->name, ds_value_copy(ds_item(list, hardware->dimension_count)));
    }
    return ds_fields_read(ctx, dimension_fields, map, "topology",
                          &hardware->dimensions[hardware->dimension_count++]);
}

static bool read_topology(ds_context *ctx, const ds_value *topology, struct hardware *hardware)
{
    struct topology_lists lists = {};

    if (!ds_fields_read(ctx, list_fields, topology, "topology", &lists)) {
        return false;
    }
    if (ds_length(lists.dims) == 0 || ds_length(lists.dims) > MAX_TIERS) {
        return ds_value_refuse(lists.dims, ds_error_of(ctx),
                               "topology.dims must be a list of 1 to %d kinds", MAX_TIERS);
    }
    while (hardware->dimension_count < ds_length(lists.dims)) {
        if (!read_dimension(ctx, topology, hardware)) {
            return false;
        }
    }
    return true;
}

/* SysSim's older keys give each node one NIC, of which each GPU gets an equal fraction here. */
static bool add_inter_node_switch(ds_context *ctx, const ds_value *yaml,
                                  const struct hardware_file *file, struct hardware *hardware)
{
    bool has_bandwidth = file->inter_node_bandwidth_GBps > 0;
    const char *key = has_bandwidth ? "inter_node_bandwidth_GBps" : "inter_node_latency_us";
    const ds_value *location = ds_find_entry(yaml, key);
    uint32_t node_gpu_count = file->spec.gpus_per_node;

    if (!has_bandwidth && file->inter_node_latency_us == 0) {
        return true;
    }
    if (count_gpus(hardware, hardware->dimension_count) != node_gpu_count ||
        hardware->dimension_count == MAX_TIERS) {
        return ds_value_refuse(location, ds_error_of(ctx),
                               "%s: has no effect: it applies only where topology describes one "
                               "node; give the links between nodes in topology alone",
                               key);
    }
    if (!has_bandwidth) {
        return ds_value_refuse(location, ds_error_of(ctx),
                               "%s: has no effect without inter_node_bandwidth_GBps", key);
    }
    hardware->dimensions[hardware->dimension_count++] = (struct dimension){
        .shape = SHAPE_SWITCH,
        .size = MAX_JOB_RANKS / node_gpu_count,
        .bandwidth = file->inter_node_bandwidth_GBps / node_gpu_count,
        .latency = file->inter_node_latency_us * 1e3,
    };
    return true;
}

/* The GPUs of SysSim's sample files whose peak_tflops_mm is not the dense 16-bit peak. The columns
 * are the preset, the matrix, fp8 and vector peaks, and the memory bandwidth. */
static const struct sample_gpu {
    struct gpu_spec spec;
    const char *peak_description;
} sample_gpus[] = {
    {{"h100", 1979, 3958, 989, 3350, .gpu_memory_GB = 80}, "the sparse peak of an H100"},
    {{"gh200", 1979, 3958, 989, 3350, .gpu_memory_GB = 96}, "the sparse peak of a GH200"},
    {{"mi300x", 653, 0, 326.5, 5200, .gpu_memory_GB = 192}, "the TF32 peak of an MI300X"},
};

static bool is_absent_or_equal(double value, double sample_value)
{
    return value == 0 || fabs(value - sample_value) < 1;
}

static bool is_sample_gpu(const struct gpu_spec *spec, const struct gpu_spec *sample)
{
    return fabs(spec->peak_tflops_mm - sample->peak_tflops_mm) < 1 &&
           fabs(spec->peak_memory_bandwidth_GBps - sample->peak_memory_bandwidth_GBps) < 1 &&
           is_absent_or_equal(spec->peak_tflops_mm_fp8, sample->peak_tflops_mm_fp8) &&
           is_absent_or_equal(spec->peak_tflops_math, sample->peak_tflops_math) &&
           is_absent_or_equal(spec->gpu_memory_GB, sample->gpu_memory_GB);
}

/* Taken literally, a sample's peak makes GEMM times wrong by a factor of 2. A file that differs
 * from the sample in any value describes another device, and is not corrected. */
static void correct_peaks(ds_context *ctx, const char *path, struct gpu_spec *spec)
{
    for (size_t i = 0; !spec->gpu && i < G_N_ELEMENTS(sample_gpus); i++) {
        if (is_sample_gpu(spec, &sample_gpus[i].spec)) {
            ds_roofline dense = get_gpu_preset(find_preset(sample_gpus[i].spec.gpu)).roofline;

            ds_note(ctx,
                    "%s: peak_tflops_mm %g is %s; taking its dense 16-bit peak, %g "
                    "(--literal-peaks keeps the file's)",
                    path, spec->peak_tflops_mm, sample_gpus[i].peak_description, dense.peak / 1e12);
            spec->peak_tflops_mm = dense.peak / 1e12;
            spec->peak_tflops_mm_fp8 = dense.fp8_peak / 1e12;
        }
    }
}

static bool read_hardware_file(ds_context *ctx, const char *path, bool use_literal_peaks,
                               struct hardware *hardware)
{
    ds_error *error = ds_error_of(ctx);
    ds_value *yaml = ds_yaml_read(path, error);
    struct hardware_file file = {};

    *hardware = (struct hardware){.name = path};
    if (!yaml || !ds_fields_read(ctx, file_fields, ds_adopt(ctx, yaml), "hardware", &file)) {
        return false;
    }
    if (file.spec.gpu && find_preset(file.spec.gpu) == DS_NONE) {
        return ds_value_refuse(ds_find_entry(yaml, "gpu"), error,
                               "gpu '%s' is not a preset; expected " GPU_PRESET_CHOICES,
                               file.spec.gpu);
    }
    if (file.sfu_peak > 0) {
        return ds_value_refuse(ds_find_entry(yaml, "sfu_peak"), error,
                               "sfu_peak: has no effect: the cost model has no separate rate for "
                               "transcendental functions; remove the key");
    }
    if (!use_literal_peaks) {
        correct_peaks(ctx, path, &file.spec);
    }
    const char *missing_key = apply_gpu_spec(&file.spec, hardware);
    if (missing_key) {
        return ds_value_refuse(yaml, error, "%s is needed, unless gpu names a preset", missing_key);
    }
    if (file.calibrated_model) {
        g_autofree char *directory = g_path_get_dirname(path);
        g_autofree char *calibration_path =
            g_canonicalize_filename(file.calibrated_model, directory);

        hardware->calibration_path = ds_printf(ctx, "%s", calibration_path);
    }
    if (!read_topology(ctx, file.topology, hardware)) {
        return false;
    }
    return add_inter_node_switch(ctx, yaml, &file, hardware);
}

/* ---- The table of machines ---- */

static const struct column machine_columns[] = {
    {"hardware", .synonyms = "machine cluster system"},
    {"gpu", .synonyms = "gpu_type"},
    {"dense_16bit_tflops", "peak_tflops_mm", "bf16_tflops fp16_tflops"},
    {"dense_fp8_tflops", "peak_tflops_mm_fp8", "fp8_tflops"},
    {"hbm_GBps", "peak_memory_bandwidth_GBps", "hbm_bandwidth_GBps memory_bandwidth_GBps"},
    {"hbm_GiB", "gpu_memory_GB", "hbm_GB memory_GB memory_GiB"},
    {"intra_GBps", .synonyms = "intra_node_GBps nvlink_GBps"},
    {"inter_GBps", .synonyms = "inter_node_GBps"},
    DS_END,
};

struct machine_links {
    const char *hardware;
    uint32_t intra_kind;
    double intra_GBps, inter_GBps;
};

static const ds_field link_fields[] = {
    DS_TEXT(struct machine_links, hardware, DS_REQUIRED, "The machine's name"),
    DS_CHOICE(struct machine_links, intra_kind, SHAPE_CHOICES, "switch", "How a node is linked"),
    DS_REAL(struct machine_links, intra_GBps, DS_REQUIRED, "One GPU's links in the node", POSITIVE),
    DS_REAL(struct machine_links, inter_GBps, DS_OPTIONAL, "One GPU's link between nodes",
            POSITIVE),
    DS_END,
};

static bool read_machine(const csv_table *table, const csv_row *row, hardware_list *machines)
{
    struct gpu_spec spec = {};
    struct machine_links links = {};

    if (!read_row_fields(table, row, spec_fields, machine_columns, &spec) ||
        !read_row_fields(table, row, link_fields, nullptr, &links)) {
        return false;
    }
    for (size_t i = 0; i < machines->count; i++) {
        if (g_ascii_strcasecmp(machines->items[i].name, links.hardware) == 0) {
            return csv_reject_row(table, row, "'%s' is listed twice", links.hardware);
        }
    }
    struct hardware *hardware = DS_PUSH(table->ctx, machines);
    *hardware = (struct hardware){
        .name = links.hardware,
        .dimension_count = links.inter_GBps > 0 ? 2 : 1,
        .dimensions = {{links.intra_kind, spec.gpus_per_node, links.intra_GBps, 0},
                       {SHAPE_SWITCH, MAX_JOB_RANKS / spec.gpus_per_node, links.inter_GBps, 0}},
    };
    if (apply_gpu_spec(&spec, hardware) != nullptr) {
        return csv_reject_row(
            table, row,
            "dense_16bit_tflops and hbm_GBps are needed, unless gpu is one of " GPU_PRESET_CHOICES);
    }
    return true;
}

bool read_hardware(ds_context *ctx, const char *file_path, const char *table_path,
                   bool use_literal_peaks, hardware_list *machines)
{
    static const struct table_format format = {
        "hardware", machine_columns, {spec_fields, link_fields}};

    if ((file_path && table_path) || (!file_path && !table_path)) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                            "give either --hardware FILE.yaml or --machines TABLE.csv");
    }
    struct hardware *hardware = file_path ? DS_PUSH(ctx, machines) : nullptr;
    if (hardware && !read_hardware_file(ctx, file_path, use_literal_peaks, hardware)) {
        return false;
    }
    bool can_replace_peaks = hardware && !hardware->gpu_name;
    if (!ds_report_effect(ctx, "literal_peaks", !use_literal_peaks || can_replace_peaks,
                          "peaks are replaced only in a hardware file without `gpu`")) {
        return false;
    }
    if (hardware) {
        return true;
    }
    const csv_table *table = open_table(ctx, table_path, &format);
    if (!table) {
        return false;
    }
    for (size_t i = table->header + 1; i < table->rows.count; i++) {
        if (!read_machine(table, &table->rows.items[i], machines)) {
            return false;
        }
    }
    return true;
}
