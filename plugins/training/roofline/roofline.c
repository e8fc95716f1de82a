/* The roofline equation and the GPU presets. Peaks, memory and power are from the vendors' data
 * sheets; the other values are fitted to published runs by `desim calibrate`. */
#include "roofline.h"
#include <math.h>

constexpr uint64_t GIB = UINT64_C(1) << 30;

#define EFFICIENCIES(matrix, attention, memory)                         \
    .matrix_efficiency = (matrix), .attention_efficiency = (attention), \
    .memory_efficiency = (memory), .fp8_efficiency = 0.821, .ramp = 169, .launch = 5.9e-6
#define AMPERE EFFICIENCIES(0.853, 0.348, 0.588)
#define HOPPER EFFICIENCIES(0.641, 0.497, 0.796)
#define BLACKWELL EFFICIENCIES(0.462, 0.401, 0.567)
#define UNCALIBRATED EFFICIENCIES(0, 0, 0)

/* The columns are peak, fp8_peak, vector_peak, bandwidth, capacity, power and idle_power. */
static const struct gpu_preset presets[GPU_PRESET_COUNT] = {
    {"a100", "ampere", {312e12, 0, 19.5e12, 2039e9, 80 * GIB, 400, 60, AMPERE}},
    {"h100", "hopper", {989e12, 1979e12, 67e12, 3350e9, 80 * GIB, 700, 105, HOPPER}},
    {"gh200", "hopper", {989e12, 1979e12, 67e12, 4000e9, 96 * GIB, 700, 105, HOPPER}},
    {"b200", "blackwell", {2250e12, 4500e12, 75e12, 8000e9, 180 * GIB, 1000, 150, BLACKWELL}},
    {"mi300x", "cdna3", {1307e12, 2615e12, 163e12, 5300e9, 192 * GIB, 750, 112, UNCALIBRATED}},
};

/* Returns the position of `value` between `low` (0) and `high` (1), on a logarithmic scale. */
static double compute_log_fraction(double value, double low, double high)
{
    return fmin(1, fmax(0, log(value / low) / log(high / low)));
}

static double interpolate_linearly(double low, double high, double fraction)
{
    return low + (high - low) * fraction;
}

ds_roofline interpolate_roofline(double peak, ds_rate bandwidth)
{
    const ds_roofline *a100 = &presets[GPU_A100].roofline;
    const ds_roofline *h100 = &presets[GPU_H100].roofline;
    const ds_roofline *b200 = &presets[GPU_B200].roofline;
    const ds_roofline *low = peak > h100->peak ? h100 : a100;
    const ds_roofline *high = peak > h100->peak ? b200 : h100;
    double fraction = compute_log_fraction(peak, low->peak, high->peak);
    ds_roofline gpu = {
        .peak = peak, .vector_peak = peak / 16, .bandwidth = bandwidth, UNCALIBRATED};

    gpu.matrix_efficiency =
        interpolate_linearly(low->matrix_efficiency, high->matrix_efficiency, fraction);
    gpu.attention_efficiency =
        interpolate_linearly(low->attention_efficiency, high->attention_efficiency, fraction);
    gpu.power = interpolate_linearly(low->power, high->power, fraction);
    gpu.idle_power = interpolate_linearly(low->idle_power, high->idle_power, fraction);

    low = bandwidth > h100->bandwidth ? h100 : a100;
    high = bandwidth > h100->bandwidth ? b200 : h100;
    fraction = compute_log_fraction(bandwidth, low->bandwidth, high->bandwidth);
    gpu.memory_efficiency =
        interpolate_linearly(low->memory_efficiency, high->memory_efficiency, fraction);
    return gpu;
}

struct gpu_preset get_gpu_preset(enum gpu_model model)
{
    struct gpu_preset preset = presets[model];
    ds_roofline *gpu = &preset.roofline;

    if (gpu->matrix_efficiency == 0) {
        ds_roofline interpolated = interpolate_roofline(gpu->peak, gpu->bandwidth);

        gpu->matrix_efficiency = interpolated.matrix_efficiency;
        gpu->attention_efficiency = interpolated.attention_efficiency;
        gpu->memory_efficiency = interpolated.memory_efficiency;
    }
    return preset;
}

static double compute_flop_rate(const ds_roofline *gpu, const ds_operator *op)
{
    if (op->kind == DS_OPERATOR_MATRIX) {
        double peak = op->bits == 8 ? gpu->fp8_peak * gpu->fp8_efficiency : gpu->peak;
        double reciprocal_sum = op->m * op->k * op->n > 0 ? 1 / op->m + 1 / op->k + 1 / op->n : 0;

        return peak * gpu->matrix_efficiency / (1 + gpu->ramp * reciprocal_sum);
    }
    return op->kind == DS_OPERATOR_ATTENTION ? gpu->peak * gpu->attention_efficiency
                                             : gpu->vector_peak;
}

struct operator_time estimate_operator_time(const ds_roofline *gpu, const ds_operator *op)
{
    double arithmetic = op->flops / compute_flop_rate(gpu, op);
    double memory = op->bytes / (gpu->bandwidth * gpu->memory_efficiency);

    return (struct operator_time){
        .seconds = op->kernels * gpu->launch + (arithmetic > memory ? arithmetic : memory),
        .is_memory_bound = memory > arithmetic,
    };
}
