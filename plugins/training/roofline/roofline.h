/* The roofline cost model of a GPU, and the GPU presets. An operator takes
 *
 *     kernels * launch + max(FLOPs / (peak * efficiency), bytes / (bandwidth * efficiency))
 *
 * where the FLOPs of a GEMM are scaled by 1 + ramp * (1/m + 1/k + 1/n). Caches, tile quantization
 * and clock throttling are not modeled; the efficiencies absorb them. */
#ifndef ROOFLINE_ROOFLINE_H
#define ROOFLINE_ROOFLINE_H

#include <desim/device.h>
#include <desim/operator.h>

/* GPUs of one family have the same efficiencies. */
struct gpu_preset {
    const char *name, *family;
    ds_roofline roofline;
};

enum gpu_model { GPU_A100, GPU_H100, GPU_GH200, GPU_B200, GPU_MI300X, GPU_PRESET_COUNT };
#define GPU_PRESET_CHOICES "a100|h100|gh200|b200|mi300x"

struct gpu_preset get_gpu_preset(enum gpu_model model);

/* Returns a GPU without fp8 and of unknown capacity. Its efficiencies and power are interpolated
 * between those of the calibrated presets, so the time is monotonic in both arguments. */
ds_roofline interpolate_roofline(double peak, ds_rate bandwidth);

struct operator_time {
    double seconds;
    bool is_memory_bound;
};

struct operator_time estimate_operator_time(const ds_roofline *gpu, const ds_operator *op);

#endif
