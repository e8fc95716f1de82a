/* Selects the evaluator. One rank represents its stage if all ranks of the stage see the same links
 * and little contention. */
#include "transformer.h"
#include <glib.h>

/* Above this estimate_pipeline_contention(), the analytic step time can be 1% too short. */
constexpr double MAX_CONTENTION = 0.009;
/* Up to this many layer passes over all ranks, the simulation takes under 0.1 s. Such a small job
 * therefore has a lower threshold. */
constexpr int MAX_SMALL_JOB_PASSES = 32768;
constexpr double MAX_SMALL_JOB_CONTENTION = 0.0015;

bool has_per_rank_components(const struct transformer *workload)
{
    return workload->network->editors.count > 0 || has_memory_stalls(workload) ||
           ds_count_components(workload->ctx, "workload") > 1 ||
           ds_count_components(workload->ctx, "power") > 0;
}

bool has_uniform_degree(const ds_fabric *fabric, uint32_t rank_count)
{
    const uint32_t *offsets = fabric->out.first;

    for (uint32_t rank = 1; rank < rank_count; rank++) {
        if (offsets[rank + 1] - offsets[rank] != offsets[1] - offsets[0]) {
            return false;
        }
    }
    return true;
}

/* If process groups are not aligned with the tier boundaries, the messages of different ranks and
 * stages cross different tiers, and stages share links. */
static bool has_unaligned_groups(const struct transformer *workload,
                                 const struct training_config *config)
{
    const struct cluster_tiers *tiers = &workload->costs.tiers;
    uint32_t spans[] = {config->tp, config->tp * config->cp, config->tp * config->ep,
                        count_stage_ranks(config)};
    uint32_t block_size = 1;

    for (uint32_t tier = 0; tier + 1 < tiers->count; tier++) {
        block_size *= tiers->items[tier].size;
        for (size_t i = 0; block_size < workload->gpu_count && i < G_N_ELEMENTS(spans); i++) {
            if (spans[i] % block_size != 0 && block_size % spans[i] != 0) {
                return true;
            }
        }
    }
    return false;
}

bool needs_all_ranks(struct transformer *workload, const struct step_plan *plan)
{
    const struct training_config *config = &plan->job->config;

    if (workload->ranks != RANKS_AUTO) {
        return workload->ranks == RANKS_ALL;
    }
    if (!has_unaligned_groups(workload, config) &&
        (config->pp == 1 || workload->has_uniform_degree) &&
        estimate_pipeline_contention(plan) <= MAX_CONTENTION) {
        return false;
    }
    if (!is_within_pass_limit(workload, plan->job)) {
        workload->limit_reached = "max_program_passes";
        return false;
    }
    return true;
}

bool should_simulate_all_ranks(struct transformer *workload)
{
    uint32_t stage_size = count_stage_ranks(&workload->job.config);

    if (needs_all_ranks(workload, workload->plan)) {
        return true;
    }
    if (workload->ranks != RANKS_AUTO) {
        return false;
    }
    /* Observers record the traffic on each link. */
    if (has_per_rank_components(workload) || workload->observers.count > 0) {
        return true;
    }
    return count_layer_passes(&workload->job) * stage_size <= MAX_SMALL_JOB_PASSES &&
           (stage_size == 1 ||
            estimate_pipeline_contention(workload->plan) > MAX_SMALL_JOB_CONTENTION);
}
