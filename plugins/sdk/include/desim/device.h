/* The "device" interface: the data sheet of an accelerator. workload/transformer reads `peak` for
 * the model FLOPs utilization (MFU), `capacity` for its out-of-memory check, and `power` and
 * `idle_power` for the energy. */
#ifndef DESIM_DEVICE_H
#define DESIM_DEVICE_H

#include <desim/plugin.h>

/* The parameters of a roofline model. Plugins embed this struct, so its size is fixed: new members
 * are taken from `reserved`, which must be zero. */
typedef struct ds_roofline {
    double peak, fp8_peak, vector_peak; /* dense, in FLOP/s; fp8_peak is 0 without fp8 */
    ds_rate bandwidth;                  /* of the device memory */
    uint64_t capacity;                  /* of the device memory, in bytes; 0 if unknown */
    double power, idle_power;           /* in W */
    /* The fractions of `peak` and of `bandwidth` that large kernels achieve. */
    double matrix_efficiency, attention_efficiency, memory_efficiency;
    double fp8_efficiency; /* of fp8 GEMMs, relative to 16-bit ones */
    double ramp;           /* the fill and drain overhead of a GEMM, in elements per dimension */
    double launch;         /* the overhead of a kernel launch, in seconds */
    uint64_t reserved[11];
} ds_roofline;

/* An operations table, which may grow at its end. */
typedef struct ds_device_calls {
    /* Called after setup. The result must stay valid until the run ends. */
    const ds_roofline *(*describe)(void *state);
} ds_device_calls;

typedef DS_BINDING(ds_device_calls) ds_device;

#endif
