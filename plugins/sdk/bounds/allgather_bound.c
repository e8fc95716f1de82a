/* The exact cut bound of all-gather and broadcast:
 *
 *     T >= max over node sets S with a member of (input bytes outside S) / (capacity into S)
 *
 * A candidate T is the maximum if, with arc capacities scaled by T, a flow can carry all inputs to
 * each member. Otherwise the minimum cut gives a larger T. A member that passes then becomes an
 * infinite source, because every cut around it has been checked. This keeps later augmenting paths
 * short, as in the Hao-Orlin algorithm. */
#include "bound_search.h"
#include "max_flow.h"

#include <math.h>

/* Members 0 .. checked_count - 1 have passed. */
static void reset_flow(struct flow_network *network, const double *input_bytes,
                       uint32_t checked_count, double seconds)
{
    for (size_t arc = 0; arc < network->graph->arcs.count; arc++) {
        network->residual[2 * arc] = network->graph->arcs.items[arc].capacity * seconds;
        network->residual[2 * arc + 1] = 0;
    }
    for (uint32_t member = 0; member < network->graph->members; member++) {
        network->supply[member] = member < checked_count ? INFINITY : input_bytes[member];
    }
}

/* Proposes the minimum cut of a failed augment_flow(), unless the work limit is exceeded. */
static bool propose_minimum_cut(struct bound_search *search, const struct flow_network *network,
                                const double *input_bytes)
{
    if (!consume_work(search, 2 * search->graph->arcs.count)) {
        return false;
    }
    bool *is_inside = DS_NEW(search->ctx, bool, search->graph->nodes);
    double bytes = 0;

    for (uint32_t i = 0; i < network->reached_count; i++) {
        is_inside[network->reached[i]] = true;
    }
    for (uint32_t member = 0; member < search->graph->members; member++) {
        bytes += is_inside[member] ? 0 : input_bytes[member];
    }
    bool is_tighter = propose_cut(search, is_inside, bytes);

    ds_free(search->ctx, is_inside);
    return is_tighter;
}

void search_allgather_bound(struct bound_search *search, const double *input_bytes)
{
    uint32_t member_count = search->graph->members;
    double *received_bytes = DS_NEW(search->ctx, double, member_count);
    struct flow_network network = create_flow_network(search->graph);
    double total_bytes = 0;

    for (uint32_t member = 0; member < member_count; member++) {
        total_bytes += input_bytes[member];
    }
    for (uint32_t member = 0; member < member_count; member++) {
        received_bytes[member] = total_bytes - input_bytes[member];
    }
    propose_member_cuts(search, received_bytes);
    reset_flow(&network, input_bytes, 0, get_bound_seconds(search));
    for (uint32_t member = 0; member < member_count && search->remaining_work >= 0;) {
        bool is_feasible = augment_flow(&network, member, total_bytes, &search->remaining_work);

        if (!is_feasible && propose_minimum_cut(search, &network, input_bytes)) {
            reset_flow(&network, input_bytes, member, get_bound_seconds(search));
        } else {
            network.supply[member++] = INFINITY;
        }
    }
    free_flow_network(&network);
    ds_free(search->ctx, received_bytes);
}
