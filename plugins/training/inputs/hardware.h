/* A GPU cluster, as `desim train` and `desim calibrate` describe it. */
#ifndef INPUTS_HARDWARE_H
#define INPUTS_HARDWARE_H

#include "plugins/training/model/communication_cost.h"
#include "plugins/training/model/job.h"
#include "plugins/training/roofline/roofline.h"

#define OTHER_GPU_FAMILY "other" /* the family of a GPU whose peak matches no preset */

enum { SHAPE_FULLY_CONNECTED, SHAPE_RING, SHAPE_SWITCH };

struct dimension {
    uint32_t shape, size;
    double bandwidth; /* of one GPU, in one direction, in GB/s */
    double latency;   /* of one link, in ns */
};

struct hardware {
    const char *name;     /* the path of a file, or a machine's name in a table */
    const char *gpu_name; /* nullptr if it is not given */
    const char *family;   /* the section of a calibration file that holds its efficiencies */
    ds_roofline roofline;
    struct software_overheads software;
    double link_efficiency, network_efficiency; /* intra-node and inter-node */
    uint32_t dimension_count;
    struct dimension dimensions[MAX_TIERS];
    const char *calibration_path; /* from calibrated_model, or nullptr */
};

typedef DS_ARRAY(struct hardware) hardware_list;

/* Counts the GPUs in the innermost `dimension_count` dimensions. */
static inline double count_gpus(const struct hardware *hardware, uint32_t dimension_count)
{
    double gpu_count = 1;

    for (uint32_t i = 0; i < dimension_count; i++) {
        gpu_count *= hardware->dimensions[i].size;
    }
    return gpu_count;
}

/* Reads SysSim's hardware file or a table of machines; exactly one of the paths must be given. */
bool read_hardware(ds_context *ctx, const char *file_path, const char *table_path,
                   bool use_literal_peaks, hardware_list *machines);

/* Returns nullptr if a job of `gpu_count` GPUs fits the hardware, or else an error message. */
const char *validate_gpu_count(ds_context *ctx, const struct hardware *hardware,
                               uint32_t gpu_count);

/* Puts a dimension's latency, and its effective bandwidth per GPU, into `map`. */
void put_dimension_rates(const struct hardware *hardware, uint32_t dimension_index, ds_value *map,
                         const char *bandwidth_key, const char *latency_key);

ds_value *create_training_graph(const struct hardware *hardware, const struct job *job,
                                uint32_t gpu_count);

/* Approximates the costs of that graph without building it. The result points into `hardware`.
 * They differ because a graph rounds parameters and times, and simulates a ring of over 3 GPUs. */
struct machine_costs create_machine_costs(struct hardware *hardware);

#endif
