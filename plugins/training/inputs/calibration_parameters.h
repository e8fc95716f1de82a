/* The parameters of the cost model that are fitted to measurements, and the calibration file. */
#ifndef INPUTS_CALIBRATION_PARAMETERS_H
#define INPUTS_CALIBRATION_PARAMETERS_H

#include "hardware.h"

enum parameter_owner { OWNER_ACCELERATOR, OWNER_WORKLOAD, OWNER_LINKS };

struct calibration_parameter {
    const char *name;
    enum parameter_owner owner; /* the part of a graph that it configures */
    size_t offset;              /* of a double in struct hardware */
    const char *unit;           /* "s" or "" */
    double initial, max;        /* `initial` is the start of a fit with --from-scratch */
    bool is_per_family;
    bool is_for_collectives; /* fitted to measured collectives, not to training steps */
};

extern const struct calibration_parameter calibration_parameters[]; /* ends with DS_END */

static inline double *locate_parameter(struct hardware *hardware,
                                       const struct calibration_parameter *parameter)
{
    return (double *)((char *)hardware + parameter->offset);
}

/* Puts the parameter's value in `hardware` into `map`, rounded. */
void put_parameter(ds_value *map, const struct hardware *hardware,
                   const struct calibration_parameter *parameter);

/* Sets the parameters of the links and the software. hardware->family must be set. */
void set_default_parameters(struct hardware *hardware);

/* Returns the file, which the run owns, or nullptr if `desim calibrate` did not write it. If such a
 * file cannot be parsed, it also records an error. */
const ds_value *read_calibration(ds_context *ctx, const char *path);

/* Applies the calibration file at `path`. With nullptr it applies each machine's calibrated_model,
 * where a missing or foreign file gives only a warning. */
bool apply_calibration(ds_context *ctx, const char *path, hardware_list *machines);

/* Returns a file with the parameters of `machines`, and the other GPU families of `previous`, which
 * may be nullptr. */
ds_value *create_calibration(const hardware_list *machines, const ds_value *previous);

#endif
