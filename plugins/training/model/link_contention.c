/* Estimates where different kinds of traffic compete for links, from the tiers that each uses. */
#include "data_parallel.h"
#include "process_groups.h"
#include <math.h>

constexpr double OUT_OF_PHASE_PROBABILITY = 0.25;

/* Returns the mask of fully connected tiers, where only traffic between the same pair competes. */
static uint32_t find_fully_connected_tiers(const struct cluster_tiers *tiers)
{
    uint32_t mask = 0;

    for (uint32_t i = 0; i < tiers->count; i++) {
        if (!tiers->items[i].has_switch && tiers->items[i].bandwidth > 0) {
            mask |= 1U << i;
        }
    }
    return mask;
}

bool is_dp_sharing_links(const struct step_plan *plan)
{
    uint32_t layer_tiers =
        (find_group_tiers(plan, GROUP_TP) & ~find_fully_connected_tiers(&plan->costs->tiers)) |
        find_group_tiers(plan, GROUP_CP) | find_group_tiers(plan, GROUP_EP);

    return (layer_tiers & find_group_tiers(plan, GROUP_DP)) != 0;
}

/* Sums the time of the traffic in `list` that uses a tier of `tier_mask`. */
static double sum_busy_seconds(const struct step_plan *plan, const struct traffic_list *list,
                               uint32_t tier_mask)
{
    double seconds = 0;

    for (uint32_t i = 0; i < list->count; i++) {
        if (find_used_tiers(&plan->costs->tiers, &list->items[i].comm) & tier_mask) {
            seconds += (double)list->items[i].count * list->items[i].seconds;
        }
    }
    return seconds;
}

/* The values are empirical, from simulations of all ranks. Tensor-parallel traffic starts each
 * pass, so an overlapped send always collides with it, and a blocking send does if `utilization` is
 * high. Other traffic collides with a send only when the stages are out of phase. */
static double estimate_collision_probability(const struct step_plan *plan, uint32_t tier_mask,
                                             double utilization)
{
    if (!(find_group_tiers(plan, GROUP_TP) & tier_mask)) {
        return OUT_OF_PHASE_PROBABILITY;
    }
    return plan->job->config.pp_overlap ? 1 : utilization * utilization;
}

/* The estimate is the fraction of the middle chunk's two passes that the slowest transfer takes,
 * times the utilization of its links, times the probability of a collision. */
double estimate_pipeline_contention(const struct step_plan *plan)
{
    const struct training_config *config = &plan->job->config;
    uint32_t middle_chunk = config->pp * config->vpp / 2;
    struct block_counts blocks = count_chunk_blocks(plan->job, middle_chunk);
    struct traffic slowest = {};

    if (config->pp == 1) {
        return 0;
    }
    for (uint32_t stage = 0; stage < config->pp; stage++) {
        struct traffic transfer = get_pipeline_traffic(plan, stage, FORWARD);

        slowest = transfer.seconds > slowest.seconds ? transfer : slowest;
    }
    uint32_t tier_mask = find_used_tiers(&plan->costs->tiers, &slowest.comm) &
                         ~find_fully_connected_tiers(&plan->costs->tiers);
    double seconds = 2 * plan->input_gather.seconds;
    double busy_seconds = 2 * sum_busy_seconds(plan, &plan->input_gather, tier_mask);

    if (config->pp > 2 && tier_mask != 0) { /* the transfers from a stage's two neighbors */
        busy_seconds += 2 * slowest.seconds;
    }
    for (enum direction direction = FORWARD; direction <= BACKWARD; direction++) {
        for (enum block_kind kind = BLOCK_DENSE; is_layer(kind); kind++) {
            const struct block_plan *block = &plan->blocks[kind][direction];
            uint32_t count = blocks.by_kind[kind];

            seconds += count * block->seconds;
            busy_seconds += count * sum_busy_seconds(plan, &block->zero3_traffic, tier_mask);
            for (uint32_t i = 0; i < SEGMENT_COUNT; i++) {
                busy_seconds +=
                    count * sum_busy_seconds(plan, &block->segments[i].traffic, tier_mask);
            }
        }
        if (config->dp_overlap) {
            struct traffic_list list;

            list_dp_traffic(plan, middle_chunk, direction, &list);
            busy_seconds += sum_busy_seconds(plan, &list, tier_mask) / count_microbatches(config);
        }
    }
    if (busy_seconds == 0) {
        return 0;
    }
    double utilization = fmin(1, busy_seconds / seconds);
    return 2 * slowest.seconds / seconds * utilization *
           estimate_collision_probability(plan, tier_mask, utilization);
}
