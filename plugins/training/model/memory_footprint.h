/* The peak device memory of a rank. */
#ifndef MODEL_MEMORY_FOOTPRINT_H
#define MODEL_MEMORY_FOOTPRINT_H

#include "job.h"

/* The fraction of the device memory that tensors can use. The driver, NCCL's buffers and allocator
 * fragmentation take the rest. */
constexpr double USABLE_MEMORY_FRACTION = 0.94;

struct footprint {
    double weights, gradients, optimizer, activations, total; /* in bytes */
    enum block_kind peak_block;                               /* the block that runs at the peak */
};

struct footprint compute_stage_footprint(const struct job *job, uint32_t stage);

/* Returns the first stage with the largest footprint, and stores that in `largest`. */
uint32_t find_largest_footprint(const struct job *job, struct footprint *largest);

#endif
