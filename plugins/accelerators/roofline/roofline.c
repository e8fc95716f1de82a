/* A GPU for every rank, timed by the equation in plugins/training/roofline/roofline.h. The
 * reductions of a collective are free, since NCCL fuses them into the transfers. */
#include "plugins/training/roofline/roofline.h"
#include "plugins/common/presets.h"
#include <desim/accelerator.h>
#include <desim/observer.h>
#include <math.h>

struct cost {
    double compute_bound_s, memory_bound_s, flops, bytes;
};

struct roofline {
    uint32_t preset;
    double efficiency;
    ds_roofline gpu;
    ds_observers observers;

    uint32_t observed_kinds;
    DS_ARRAY(ds_server) queues; /* by rank */
    /* A one-entry cache: ranks that share a program start the same task consecutively. */
    const ds_work *last_work;
    struct cost last_cost;

    double flops, memory_bytes;
    double compute_bound_s, memory_bound_s;
    const char *limited_by;
};

#define FRACTION .min = 1e-6, .max = 1

static const ds_field gpu_fields[] = {
    DS_QUANTITY(ds_roofline, peak, "FLOP/s", DS_OPTIONAL, "Dense 16-bit matrix peak", .min = 1),
    DS_QUANTITY(ds_roofline, fp8_peak, "FLOP/s", DS_OPTIONAL, "Dense fp8 matrix peak; 0 is no fp8"),
    DS_QUANTITY(ds_roofline, vector_peak, "FLOP/s", DS_OPTIONAL, "Element-wise peak", .min = 1),
    DS_RATE(ds_roofline, bandwidth, DS_OPTIONAL, "Peak of the device memory", .min = 1),
    DS_SIZE(ds_roofline, capacity, DS_OPTIONAL, "Device memory; 0B is not known"),
    DS_QUANTITY(ds_roofline, power, "W", DS_OPTIONAL, "Board power while computing"),
    DS_QUANTITY(ds_roofline, idle_power, "W", DS_OPTIONAL, "Board power while waiting"),
    DS_REAL(ds_roofline, matrix_efficiency, DS_OPTIONAL, "Fraction of the peak in large GEMMs",
            FRACTION),
    DS_REAL(ds_roofline, attention_efficiency, DS_OPTIONAL,
            "Fraction of the peak in flash attention", FRACTION),
    DS_REAL(ds_roofline, memory_efficiency, DS_OPTIONAL, "Fraction of the bandwidth achieved",
            FRACTION),
    DS_REAL(ds_roofline, fp8_efficiency, DS_OPTIONAL,
            "Efficiency of fp8 GEMMs, relative to 16-bit ones", FRACTION),
    DS_REAL(ds_roofline, ramp, DS_OPTIONAL,
            "Fill and drain overhead of a GEMM, in elements per dimension"),
    DS_QUANTITY(ds_roofline, launch, "s", DS_OPTIONAL, "Fixed cost of each kernel"),
    DS_END,
};

/* `efficiency` sets the members from matrix_efficiency on, and `preset` sets the others. */
static void report_effects(ds_context *ctx, const struct roofline *roofline)
{
    bool inherits_data_sheet = false;
    bool inherits_efficiencies = false;

    for (const ds_field *field = gpu_fields; field->name; field++) {
        if (field->offset < offsetof(ds_roofline, matrix_efficiency)) {
            inherits_data_sheet |= !ds_is_set(ctx, field->name);
        } else {
            inherits_efficiencies |= !ds_is_set(ctx, field->name);
        }
    }
    ds_report_effect(ctx, "preset",
                     inherits_data_sheet || (inherits_efficiencies && roofline->efficiency == 0),
                     "every parameter is given; set those, or replace the component");
    ds_report_effect(ctx, "efficiency", inherits_efficiencies,
                     "every efficiency is given, with ramp and launch; set those, or replace the "
                     "component");
}

static bool roofline_setup(ds_context *ctx, void *state)
{
    struct roofline *roofline = state;
    ds_roofline defaults =
        get_gpu_preset(ds_is_set(ctx, "preset") ? roofline->preset : GPU_H100).roofline;

    if (roofline->efficiency > 0) {
        defaults.matrix_efficiency = defaults.attention_efficiency = roofline->efficiency;
        defaults.memory_efficiency = roofline->efficiency;
        defaults.fp8_efficiency = 1;
        defaults.ramp = defaults.launch = 0;
    }
    if (ds_is_set(ctx, "peak")) {
        defaults.fp8_peak *= roofline->gpu.peak / defaults.peak;
        defaults.vector_peak *= roofline->gpu.peak / defaults.peak;
    }
    apply_preset(ctx, gpu_fields, &roofline->gpu, &defaults);
    report_effects(ctx, roofline);
    roofline->observed_kinds = ds_observers_want(&roofline->observers);
    return true;
}

static bool roofline_accepts(ds_context *ctx, void *state, const ds_work *work)
{
    const struct roofline *roofline = state;

    if (work->layer && !work->operators) {
        return ds_refuse(ctx, nullptr,
                         "a roofline times operators by their FLOPs and bytes, not layers by their "
                         "shapes; use accelerator/systolic");
    }
    for (uint32_t i = 0; i < work->operator_count; i++) {
        if (work->operators[i].bits == 8 && roofline->gpu.fp8_peak == 0) {
            return ds_refuse(ctx, "fp8_peak",
                             "the work is in fp8, but this GPU has no fp8 peak "
                             "(in a hardware file, peak_tflops_mm_fp8)");
        }
    }
    return true;
}

static struct cost estimate_cost(const struct roofline *roofline, const ds_work *work)
{
    struct cost cost = {};

    for (uint32_t i = 0; i < work->operator_count; i++) {
        const ds_operator *op = &work->operators[i];
        struct operator_time time = estimate_operator_time(&roofline->gpu, op);

        if (time.is_memory_bound) {
            cost.memory_bound_s += time.seconds;
        } else {
            cost.compute_bound_s += time.seconds;
        }
        cost.flops += op->flops;
        cost.bytes += op->bytes;
    }
    return cost;
}

static double get_total_ps(struct cost cost)
{
    return (cost.compute_bound_s + cost.memory_bound_s) * 1e12;
}

static ds_time roofline_estimate(ds_context *, void *state, const ds_work *work)
{
    return ds_time_ceil(get_total_ps(estimate_cost(state, work)));
}

static void roofline_compute(ds_context *ctx, void *state, uint32_t rank, const ds_work *work,
                             double slowdown, ds_reply done)
{
    struct roofline *roofline = state;

    if (work != roofline->last_work) {
        roofline->last_work = work;
        roofline->last_cost = estimate_cost(roofline, work);
    }
    struct cost cost = roofline->last_cost;
    while (roofline->queues.count <= rank) {
        *DS_PUSH(ctx, &roofline->queues) = (ds_server){};
    }
    ds_server *queue = &roofline->queues.items[rank];
    ds_time start = ds_serve(queue, ds_now(ctx), get_total_ps(cost) * slowdown);

    roofline->flops += cost.flops;
    roofline->memory_bytes += cost.bytes;
    roofline->compute_bound_s += cost.compute_bound_s;
    roofline->memory_bound_s += cost.memory_bound_s;
    ds_activity activity = {.start = start, .end = queue->free_at, .where = rank};
    if (roofline->observed_kinds & DS_ACTIVITY_COMPUTE) {
        activity.kind = DS_ACTIVITY_COMPUTE;
        activity.macs = cost.flops / 2;
        ds_publish(&roofline->observers, &activity);
    }
    if (roofline->observed_kinds & DS_ACTIVITY_MEMORY) {
        activity.kind = DS_ACTIVITY_MEMORY;
        activity.macs = 0;
        activity.bytes = (uint64_t)fmin(cost.bytes, (double)DS_SIZE_MAX);
        ds_publish(&roofline->observers, &activity);
    }
    ds_reply_at(ctx, done, queue->free_at);
}

static bool roofline_finish(ds_context *, void *state)
{
    struct roofline *roofline = state;

    if (roofline->queues.count > 0) {
        roofline->limited_by =
            roofline->memory_bound_s > roofline->compute_bound_s ? "memory" : "compute";
    } else {
        roofline->flops = roofline->memory_bytes = NAN;
    }
    return true;
}

static const ds_roofline *roofline_describe(void *state)
{
    return &((struct roofline *)state)->gpu;
}

static const ds_field fields[] = {
    DS_CHOICE(struct roofline, preset, GPU_PRESET_CHOICES, DS_OPTIONAL,
              "The GPU that supplies the parameters that are not given; its fp8 and vector peaks "
              "scale with `peak`; by default h100"),
    DS_REAL(struct roofline, efficiency, DS_OPTIONAL,
            "An ideal roofline: one efficiency for everything, and no launch or ramp overhead",
            FRACTION),
    DS_FIELDS(struct roofline, gpu, gpu_fields),
    DS_NEEDS_OBSERVERS(struct roofline, observers),
    DS_STAT(struct roofline, flops, "Floating-point operations of all ranks"),
    DS_STAT(struct roofline, memory_bytes, "Bytes to and from device memory, of all ranks"),
    DS_STAT(struct roofline, limited_by, "The limit for most of the time: `memory` or `compute`"),
    DS_END,
};

static const ds_accelerator_calls accelerator = {
    .accepts = roofline_accepts, .compute = roofline_compute, .estimate = roofline_estimate};
static const ds_device_calls device = {roofline_describe};
static const ds_offer offers[] = {DS_OFFER("accelerator", accelerator), DS_OFFER("device", device),
                                  DS_END};

DS_PLUGIN(accelerator, roofline, struct roofline, .fields = fields, .offers = offers,
          .is_hardware = true, .setup = roofline_setup, .finish = roofline_finish,
          .summary = "A GPU that is limited by its arithmetic or by its memory");
