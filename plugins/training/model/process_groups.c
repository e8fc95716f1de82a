/* Maps process groups and pipeline stages to ranks, and times their communication. */
#include "process_groups.h"
#include <assert.h>
#include <math.h>

static void set_size_and_time(const struct step_plan *plan, struct traffic *traffic, double bytes)
{
    struct communication_plan comm_plan;

    traffic->comm.bytes = 2 * (uint64_t)ceil(fmin(bytes, (double)DS_SIZE_MAX) / 2);
    plan_communication(plan->costs, &traffic->comm, &comm_plan);
    traffic->seconds = comm_plan.seconds;
}

static communication get_group_ranks(const struct training_config *config, enum process_group group)
{
    const struct {
        uint32_t stride, size;
    } groups[] = {
        [GROUP_TP] = {1, config->tp},
        [GROUP_CP] = {config->tp, config->cp},
        [GROUP_EP] = {config->tp, config->ep},
        [GROUP_DP] = {config->tp, config->dp * config->cp},
        [GROUP_EXPERT_DP] = {config->tp * config->ep, config->dp * config->cp / config->ep},
    };

    return (communication){.rank_count = count_job_ranks(config),
                           .stride = groups[group].stride,
                           .group_size = groups[group].size};
}

void add_traffic(const struct step_plan *plan, struct traffic_list *list, enum process_group group,
                 ds_op op, double bytes, uint32_t count)
{
    static const char *const group_names[] = {"tp", "cp", "ep", "dp", "expert dp"};
    struct traffic traffic = {group_names[group], get_group_ranks(&plan->job->config, group),
                              .count = count};

    if (traffic.comm.group_size == 1 || bytes == 0) {
        return;
    }
    traffic.comm.op = op;
    set_size_and_time(plan, &traffic, bytes);
    list->seconds += count * traffic.seconds;
    for (struct traffic *item = list->items; item < list->items + list->count; item++) {
        if (item->name == traffic.name && item->comm.op == op &&
            item->comm.bytes == traffic.comm.bytes) {
            item->count += count;
            return;
        }
    }
    assert(list->count < MAX_TRAFFIC_ITEMS);
    list->items[list->count++] = traffic;
}

void add_weight_traffic(const struct step_plan *plan, struct traffic_list *list, ds_op op,
                        struct weights weights, double element_bytes)
{
    add_traffic(plan, list, GROUP_DP, op, weights.shared * element_bytes, 1);
    add_traffic(plan, list, GROUP_EXPERT_DP, op, weights.experts * element_bytes, 1);
}

/* Returns a transfer between `stage` and the next one; the last stage's next one is the first.
 * Both directions take the same time, so the lower ranks are always described as the senders. */
static struct traffic create_stage_transfer(const struct step_plan *plan, const char *name,
                                            uint32_t stage, double bytes)
{
    const struct training_config *config = &plan->job->config;
    uint32_t stage_size = count_stage_ranks(config);
    bool is_last = stage + 1 == config->pp;
    struct traffic traffic = {
        .name = name,
        .comm = {.is_point_to_point = true,
                 .rank_count = count_job_ranks(config),
                 .group_size = stage_size,
                 .stride = is_last ? stage * stage_size : stage_size,
                 .first_sender = is_last ? 0 : stage * stage_size},
        .count = 1,
    };

    set_size_and_time(plan, &traffic, bytes);
    return traffic;
}

struct traffic get_pipeline_traffic(const struct step_plan *plan, uint32_t stage,
                                    enum direction direction)
{
    const struct training_config *config = &plan->job->config;
    struct tensor_sizes sizes = compute_tensor_sizes(plan->job);
    uint32_t earlier_stage = direction == FORWARD ? stage : get_next_stage(config, stage, BACKWARD);

    if (earlier_stage + 1 == config->pp && config->vpp == 1) {
        return (struct traffic){};
    }
    return create_stage_transfer(plan, "pp", earlier_stage,
                                 2 * sizes.tokens * sizes.hidden / config->tp);
}

struct traffic get_tied_embedding_traffic(const struct step_plan *plan)
{
    const struct training_config *config = &plan->job->config;
    struct tensor_sizes sizes = compute_tensor_sizes(plan->job);

    if (config->pp == 1 || !plan->job->model.tie_word_embeddings) {
        return (struct traffic){};
    }
    return create_stage_transfer(plan, "tied embedding", config->pp - 1,
                                 sizes.vocabulary * sizes.hidden * config->grad_bytes);
}

uint32_t find_group_tiers(const struct step_plan *plan, enum process_group group)
{
    communication comm = get_group_ranks(&plan->job->config, group);

    return find_used_tiers(&plan->costs->tiers, &comm);
}
