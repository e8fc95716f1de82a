/* Splits a communication operation by tier, and adds the software overheads to its wire time. */
#include "communication_cost.h"
#include <math.h>

#define SOFTWARE struct software_overheads

const ds_field software_overhead_fields[] = {
    DS_COUNT(SOFTWARE, node_ranks, "0", "Ranks in a node; 0 is all"),
    DS_QUANTITY(SOFTWARE, collective_launch, "s", "0s", "Fixed cost of a collective"),
    DS_QUANTITY(SOFTWARE, node_hop, "s", "0s", "Minimum latency of an intra-node collective step"),
    DS_QUANTITY(SOFTWARE, network_hop, "s", "0s", "Minimum latency of an inter-node step"),
    DS_REAL(SOFTWARE, eager_efficiency, "1",
            "Fraction of the bandwidth that the low-latency protocol achieves", .min = 1e-6,
            .max = 1),
    DS_QUANTITY(SOFTWARE, rendezvous, "s", "0s", "Extra fixed cost of the full-bandwidth protocol"),
    DS_REAL(SOFTWARE, overlap_loss, "0",
            "Fraction of the overlap of communication and compute that is lost", .max = 1),
    DS_REAL(SOFTWARE, fsdp_passes, "1",
            "With zero3, the memory passes of an element-wise operator: PyTorch's FSDP models do "
            "not fuse them"),
    DS_QUANTITY(SOFTWARE, host_layer, "s", "0s",
                "Host time to issue a layer's pass, in eager-mode stacks without flash attention"),
    DS_QUANTITY(SOFTWARE, host_collective, "s", "0s",
                "Extra host time in those stacks for each blocking collective of a layer"),
    DS_END,
};

/* Whether some message of `comm` leaves its aligned block of `block_size` consecutive ranks. */
static bool is_crossing_blocks(const communication *comm, uint64_t block_size)
{
    if (comm->is_point_to_point) {
        uint32_t last_receiver = comm->first_sender + comm->stride + comm->group_size - 1;

        return comm->first_sender / block_size != last_receiver / block_size;
    }
    return comm->rank_count > block_size &&
           block_size % ((uint64_t)comm->stride * comm->group_size) != 0;
}

struct outermost_tier {
    uint32_t index;
    uint64_t block_size; /* the product of the sizes of the inner tiers */
};

static struct outermost_tier find_outermost_tier(const struct cluster_tiers *tiers,
                                                 const communication *comm)
{
    struct outermost_tier tier = {.index = 0, .block_size = 1};

    while (tier.index + 1 < tiers->count &&
           is_crossing_blocks(comm, tier.block_size * tiers->items[tier.index].size)) {
        tier.block_size *= tiers->items[tier.index++].size;
    }
    return tier;
}

static struct wire_time get_wire_time(const struct machine_costs *costs, const communication *part)
{
    if (!costs->closed_form) {
        return costs->simulate_wire_time(costs->user, part);
    }
    uint32_t index = find_outermost_tier(&costs->tiers, part).index;
    return costs->closed_form->estimate_wire_time(&costs->tiers.items[index], part);
}

/* Returns a lower bound on the wire time of the fastest group, if the slowest takes `wire`. */
static double bound_fastest_group(const struct cluster_tiers *tiers, const communication *part,
                                  struct wire_time wire)
{
    struct outermost_tier tier = find_outermost_tier(tiers, part);

    if (part->stride % tier.block_size == 0) {
        return wire.total;
    }
    if ((uint64_t)part->stride * (part->is_point_to_point ? 1 : part->group_size) <
        tier.block_size) {
        return 0; /* a group may lie within an inner tier */
    }
    /* Half of an all-to-all may stay in the inner tier; direct links allow a bidirectional ring. */
    bool can_halve = part->op == DS_ALLTOALL || !tiers->items[tier.index - 1].has_switch;
    return (wire.total - wire.latency) / (can_halve && !part->is_point_to_point ? 2 : 1);
}

/* Splits a collective at each tier boundary that divides its groups evenly. An outer part carries
 * only the shard of one inner rank, except in an all-to-all. */
static void split_by_tier(const struct cluster_tiers *tiers, communication outer,
                          struct communication_plan *plan)
{
    uint64_t span = (uint64_t)outer.stride * outer.group_size;
    uint64_t block_size = 1;

    for (uint32_t i = 0; !outer.is_point_to_point && i + 1 < tiers->count; i++) {
        block_size *= tiers->items[i].size;
        if (outer.stride < block_size && block_size < span && block_size % outer.stride == 0 &&
            span % block_size == 0) {
            communication *inner = &plan->parts[plan->part_count++];

            *inner = outer;
            inner->group_size = (uint32_t)(block_size / outer.stride);
            outer.stride = (uint32_t)block_size;
            outer.group_size /= inner->group_size;
            if (outer.op != DS_ALLTOALL) {
                outer.bytes = 2 * ds_ceil_div(outer.bytes / 2, inner->group_size);
            }
        }
    }
    plan->parts[plan->part_count++] = outer;
}

uint32_t find_used_tiers(const struct cluster_tiers *tiers, const communication *comm)
{
    struct communication_plan plan = {};
    uint32_t mask = 0;

    if (comm->group_size > 1) {
        split_by_tier(tiers, *comm, &plan);
    }
    for (uint32_t i = 0; i < plan.part_count; i++) {
        mask |= 1U << find_outermost_tier(tiers, &plan.parts[i]).index;
    }
    return mask;
}

void plan_communication(const struct machine_costs *costs, const communication *comm,
                        struct communication_plan *plan)
{
    const struct software_overheads *software = &costs->software;
    double step_latency = 0;
    double link_latency = 0;
    double serialization = 0;
    double lower_bound = 0;

    plan->part_count = 0;
    plan->wire = (struct wire_time){};
    plan->seconds = 0;
    if (!comm->is_point_to_point && comm->group_size == 1) {
        return;
    }
    split_by_tier(&costs->tiers, *comm, plan);
    for (uint32_t i = 0; i < plan->part_count; i++) {
        const communication *part = &plan->parts[i];
        struct wire_time wire = get_wire_time(costs, part);
        bool is_inter_node =
            software->node_ranks > 0 && is_crossing_blocks(part, software->node_ranks);

        step_latency +=
            count_ring_steps(part) * (is_inter_node ? software->network_hop : software->node_hop);
        link_latency += wire.latency;
        serialization = fmax(serialization, wire.total - wire.latency);
        plan->wire.total = fmax(plan->wire.total, wire.total);
        plan->wire.latency = fmax(plan->wire.latency, wire.latency);
        if (costs->use_lower_bound) {
            lower_bound = fmax(lower_bound, bound_fastest_group(&costs->tiers, part, wire));
        }
    }
    plan->seconds =
        software->collective_launch + fmax(step_latency, link_latency) +
        fmin(serialization / software->eager_efficiency, software->rendezvous + serialization);
    if (costs->use_lower_bound) {
        plan->seconds -= plan->wire.total - lower_bound;
    }
}
