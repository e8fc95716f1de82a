/* The process groups of a job, and their traffic. Activations and weights have 2-byte elements. */
#ifndef MODEL_PROCESS_GROUPS_H
#define MODEL_PROCESS_GROUPS_H

#include "step_plan.h"

enum process_group { GROUP_TP, GROUP_CP, GROUP_EP, GROUP_DP, GROUP_EXPERT_DP };

/* Only for speed: it leaves the items uninitialized. */
static inline void clear_traffic(struct traffic_list *list)
{
    list->count = 0;
    list->seconds = 0;
}

/* Adds `count` collectives to `list`, unless the group has only one rank. */
void add_traffic(const struct step_plan *plan, struct traffic_list *list, enum process_group group,
                 ds_op op, double bytes, uint32_t count);

/* Adds one collective for the shared weights, and one for the weights of the experts. */
void add_weight_traffic(const struct step_plan *plan, struct traffic_list *list, ds_op op,
                        struct weights weights, double element_bytes);

/* Returns the activation, or its gradient, that `stage` sends in `direction`. Its count is 0 if the
 * stage sends nothing. */
struct traffic get_pipeline_traffic(const struct step_plan *plan, uint32_t stage,
                                    enum direction direction);

/* Returns the gradient of a tied embedding that the first and the last stage send to each other.
 * Its count is 0 if there is none. */
struct traffic get_tied_embedding_traffic(const struct step_plan *plan);

/* Returns find_used_tiers() of the group's collectives. */
uint32_t find_group_tiers(const struct step_plan *plan, enum process_group group);

#endif
