/* The 1F1B pipeline schedule, interleaved if vpp > 1, as in Megatron-LM. A pass takes one
 * micro-batch through one chunk. Each stage runs its warm-up forward passes, then alternates
 * forward and backward passes, and then runs the remaining backward passes. */
#ifndef MODEL_PIPELINE_SCHEDULE_H
#define MODEL_PIPELINE_SCHEDULE_H

#include "job.h"

enum direction { FORWARD, BACKWARD };

static inline enum direction reverse_direction(enum direction direction)
{
    return direction == FORWARD ? BACKWARD : FORWARD;
}

/* Whether a chunk with these `blocks` receives its input in `direction` from another stage. */
static inline bool has_input_transfer(const struct block_counts *blocks, enum direction direction)
{
    return blocks->by_kind[direction == FORWARD ? BLOCK_EMBEDDING : BLOCK_HEAD] == 0;
}

struct pass {
    enum direction direction;
    uint32_t chunk;
    bool has_receive, has_send;
    bool has_dp_sync; /* it is the chunk's first forward pass or its last backward pass */
};

struct stage_schedule {
    uint32_t stage, pp, vpp, microbatch_count, warmup_count;
};

static inline uint32_t count_stage_passes(const struct training_config *config)
{
    return 2 * count_microbatches(config) * config->vpp;
}

static inline uint32_t count_warmup_passes(const struct training_config *config, uint32_t stage)
{
    uint32_t later_stages = config->pp - 1 - stage;
    uint32_t count =
        config->vpp == 1 ? later_stages : 2 * later_stages + (config->vpp - 1) * config->pp;

    return (uint32_t)ds_min(count, (uint64_t)count_microbatches(config) * config->vpp);
}

/* Returns the stage that `stage` sends to. The stages form a ring, which interleaving closes. */
static inline uint32_t get_next_stage(const struct training_config *config, uint32_t stage,
                                      enum direction direction)
{
    return (direction == FORWARD ? stage + 1 : stage + config->pp - 1) % config->pp;
}

static inline struct stage_schedule create_stage_schedule(const struct training_config *config,
                                                          uint32_t stage)
{
    return (struct stage_schedule){stage, config->pp, config->vpp, count_microbatches(config),
                                   count_warmup_passes(config, stage)};
}

/* The result is meaningful if `position` is below count_stage_passes(). */
static inline struct pass get_scheduled_pass(const struct stage_schedule *schedule,
                                             uint32_t position)
{
    uint32_t forward_count = schedule->microbatch_count * schedule->vpp;
    uint32_t warmup_count = schedule->warmup_count;
    bool is_forward = true;
    uint32_t index = position; /* among the stage's passes in the same direction */

    if (position >= 2 * forward_count - warmup_count) {
        is_forward = false;
        index = position - forward_count;
    } else if (position >= warmup_count) {
        is_forward = (position - warmup_count) % 2 == 0;
        index = (position - warmup_count) / 2 + (is_forward ? warmup_count : 0);
    }
    uint32_t microbatch = index;
    uint32_t local_chunk = 0;
    if (schedule->vpp > 1) { /* the stage moves to its next chunk after pp micro-batches */
        uint32_t group = index / schedule->pp;

        local_chunk = group % schedule->vpp;
        microbatch = group / schedule->vpp * schedule->pp + index % schedule->pp;
    }
    uint32_t last_chunk = schedule->pp * schedule->vpp - 1;
    if (is_forward) {
        uint32_t chunk = local_chunk * schedule->pp + schedule->stage;

        return (struct pass){FORWARD, chunk, .has_receive = chunk != 0,
                             .has_send = chunk != last_chunk, .has_dp_sync = microbatch == 0};
    }
    uint32_t chunk = (schedule->vpp - 1 - local_chunk) * schedule->pp + schedule->stage;
    return (struct pass){BACKWARD, chunk, .has_receive = chunk != last_chunk,
                         .has_send = chunk != 0,
                         .has_dp_sync = microbatch == schedule->microbatch_count - 1};
}

#endif
