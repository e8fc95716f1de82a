/* Schedules the data-parallel traffic. The weight all-gather of a chunk overlaps with the passes up
 * to its first forward pass, and its gradient reduction with those from its last backward pass. The
 * traffic of one layer cannot overlap with that pass itself: it precedes the forward pass, or
 * follows the backward pass. */
#include "data_parallel.h"
#include "process_groups.h"
#include <assert.h>
#include <math.h>

void list_dp_traffic(const struct step_plan *plan, uint32_t chunk, enum direction direction,
                     struct traffic_list *list)
{
    const struct job *job = plan->job;
    const struct training_config *config = &job->config;
    bool is_zero1 = config->sharding == SHARDING_ZERO1;

    clear_traffic(list);
    if (config->dp * config->cp == 1 || config->sharding == SHARDING_ZERO3 ||
        (!config->dp_overlap && chunk >= config->pp)) {
        return;
    }
    struct weights weights = sum_block_weights(
        job, config->dp_overlap ? count_chunk_blocks(job, chunk) : count_stage_blocks(job, chunk));
    if (direction == FORWARD && is_zero1) {
        add_weight_traffic(plan, list, DS_ALLGATHER, weights, 2);
    } else if (direction == BACKWARD && config->grad_sync) {
        add_weight_traffic(plan, list, is_zero1 ? DS_REDUCESCATTER : DS_ALLREDUCE, weights,
                           config->grad_bytes);
    }
}

static double sum_dp_seconds(const struct step_plan *plan, uint32_t chunk, enum direction direction)
{
    struct traffic_list list;

    list_dp_traffic(plan, chunk, direction, &list);
    return list.seconds;
}

struct dp_queue create_dp_queue(const struct step_plan *plan, uint32_t stage)
{
    const struct training_config *config = &plan->job->config;
    struct dp_queue queue = {};

    for (uint32_t i = 0; i < config->vpp; i++) {
        queue.enqueued += sum_dp_seconds(plan, i * config->pp + stage, FORWARD);
    }
    if (config->pp_overlap && config->pp > 1) {
        queue.send_reserved = fmax(get_pipeline_traffic(plan, stage, FORWARD).seconds,
                                   get_pipeline_traffic(plan, stage, BACKWARD).seconds);
    }
    return queue;
}

/* Advances queue->completed toward `target`, and returns the increase. */
static double complete_until(struct dp_queue *queue, double target)
{
    double previous = queue->completed;

    assert(queue->completed <= queue->enqueued);
    queue->completed = fmax(previous, fmin(target, queue->enqueued));
    return queue->completed - previous;
}

struct dp_progress advance_dp_queue(const struct step_plan *plan, struct dp_queue *queue,
                                    const struct pass *pass)
{
    struct block_counts blocks = count_chunk_blocks(plan->job, pass->chunk);
    double chunk_seconds =
        pass->has_dp_sync ? sum_dp_seconds(plan, pass->chunk, pass->direction) : 0;
    uint32_t layer_count = 0;
    double window = 0;
    struct dp_progress progress = {};

    for (enum block_kind kind = 0; kind < BLOCK_KIND_COUNT; kind++) {
        layer_count += is_layer(kind) ? blocks.by_kind[kind] : 0;
        // NOLINTNEXTLINE(*.ArrayBound): there is a block for each direction
        window += blocks.by_kind[kind] * plan->blocks[kind][pass->direction].overlap_window;
    }
    window = fmax(0, window - queue->send_reserved);
    double overlappable = chunk_seconds - chunk_seconds / fmax(1, layer_count);
    if (pass->direction == FORWARD) {
        queue->required += chunk_seconds;
        progress.exposed = complete_until(queue, queue->required - fmin(overlappable, window));
        progress.overlapped = complete_until(queue, queue->completed + window);
    } else {
        double available = queue->enqueued + overlappable;

        queue->enqueued += chunk_seconds;
        progress.overlapped = complete_until(queue, fmin(available, queue->completed + window));
    }
    return progress;
}
