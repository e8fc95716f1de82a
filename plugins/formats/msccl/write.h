/* The parts of the MSCCL writer. flatten_stages.c turns a schedule of stages into one of steps,
 * compile.c compiles that to an out-of-place program, and write.c prints the program. */
#ifndef MSCCL_WRITE_H
#define MSCCL_WRITE_H

#include "format.h"

/* A GPU has one thread block for copies to its output, and one to and one from each peer. */
enum block_role { LOCAL_BLOCK, SENDING_BLOCK, RECEIVING_BLOCK };

struct thread_block {
    enum block_role role;
    uint32_t peer; /* 0 for LOCAL_BLOCK */
};

/* A step of the MSCCL program, as opposed to a step of the schedule. */
struct instruction {
    uint32_t gpu;
    struct thread_block block;
    enum step_type type;
    struct address src, dst;
    uint32_t chunk_count;
    uint32_t dependency; /* the index of the instruction that it waits for, or DS_NONE */
};

struct compiled_program {
    const ds_schedule *schedule;
    uint32_t chunk_count;                      /* nchunksperloop */
    uint32_t *scratch_lengths;                 /* by GPU, in chunks */
    DS_ARRAY(struct instruction) instructions; /* in topological order */
};

/* `schedule` has no stages and no rotating block. */
struct compiled_program compile_msccl_program(const ds_schedule *schedule);

/* Returns the same dataflow as steps, with the stages' chunks merged; nullptr after an error. */
const ds_schedule *flatten_stages(const ds_schedule *schedule);

/* Counts every copy of a rotating block. */
static inline uint64_t count_unrolled_steps(const ds_schedule *schedule)
{
    uint64_t step_count = 0;

    for (size_t i = 0; i < schedule->blocks.count; i++) {
        const ds_block *block = &schedule->blocks.items[i];
        step_count += (uint64_t)(block->end - block->first) * ds_block_copies(schedule, block);
    }
    return step_count;
}

static inline bool check_step_limit(ds_context *ctx, uint64_t step_count)
{
    if (step_count > UINT64_C(1) << 22) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                            "the schedule has over 2^22 steps, too many for MSCCL XML; its JSON "
                            "may be far shorter");
    }
    return true;
}

#endif
