/* The lower bound of a collective: the maximum of its bandwidth bound and its latency bound. */
#include "bound_search.h"

#include <assert.h>

constexpr int64_t MAX_ARC_VISITS = 4000000; /* about 20 ms */

/* All-gather, broadcast, and their reverses. */
static void search_one_phase_bound(struct bound_search *search)
{
    const ds_collective *collective = search->collective;
    double *input_bytes = DS_NEW(search->ctx, double, collective->members);

    for (uint32_t member = 0; member < collective->members; member++) {
        input_bytes[member] = get_member_bytes(collective, member);
    }
    if (is_reverse_gather(collective)) {
        reverse_search_graph(search);
    }
    search_allgather_bound(search, input_bytes);
    if (search->is_reversed) {
        reverse_search_graph(search);
    }
    propose_singleton_partition(search);
    ds_free(search->ctx, input_bytes);
}

static struct bound_search search_bandwidth_bound(ds_capacity *graph,
                                                  const ds_collective *collective)
{
    struct bound_search search = {.ctx = graph->ctx,
                                  .collective = collective,
                                  .graph = graph,
                                  .remaining_work = MAX_ARC_VISITS};

    if (collective->op == DS_ALLTOALL) {
        search.is_exact = search_alltoall_bound(&search);
    } else if (collective->op == DS_ALLREDUCE) {
        search_allreduce_bound(&search);
        search.is_exact = search.remaining_work >= 0;
    } else {
        search_one_phase_bound(&search);
        search.is_exact = search.remaining_work >= 0;
    }
    assert(!search.is_reversed);
    return search;
}

ds_bottleneck ds_bottleneck_of(ds_capacity *graph, const ds_collective *collective)
{
    struct bound_search search = search_bandwidth_bound(graph, collective);

    return (ds_bottleneck){.seconds = get_bound_seconds(&search), .arcs = search.cut_arcs};
}

/* The minimum wire bytes for `payload_bytes`, over all divisions into messages. The most efficient
 * packet is either the largest, or the largest that fills its last flit. */
static double compute_min_wire_bytes(const ds_network_model *network, double payload_bytes)
{
    uint64_t payload = network->payload;
    double ratio = payload ? (double)ds_packet_wire_bytes(network, payload) / (double)payload : 1;

    if (payload && network->flit) {
        uint64_t aligned_bytes = (payload + network->header) / network->flit * network->flit;

        if (aligned_bytes > network->header) {
            ratio = fmin(ratio, (double)aligned_bytes / (double)(aligned_bytes - network->header));
        }
    }
    return fmax(payload_bytes * ratio, payload_bytes + (double)network->header);
}

ds_bound ds_bound_of(ds_context *ctx, const ds_collective *collective)
{
    ds_bound bound = {0, "no data has to move"};

    if (!collective->network || collective->members < 2 ||
        (collective->elements == 0 && !collective->counts)) {
        return bound;
    }
    if (collective->op == DS_ALLTOALL && !collective->counts &&
        collective->elements < collective->members) {
        return (ds_bound){0, "not worked out, as some ranks get no element"};
    }
    ds_capacity graph = ds_capacity_of(ctx, collective, (ds_counts){});
    struct bound_search search = search_bandwidth_bound(&graph, collective);
    double bandwidth_ps = 0;

    if (get_bound_seconds(&search) > 0) {
        bandwidth_ps =
            compute_min_wire_bytes(collective->network, search.bytes) / search.capacity * DS_SECOND;
        bound.time = round_bound_down(bandwidth_ps);
        bound.cause = ds_printf(ctx, "%s%s%s", search.cause,
                                search.is_solver_missing ? "; solver/clp is not available" : "",
                                search.is_exact ? "" : " (a tighter cut may exist)");
    }
    apply_latency_bound(&bound, &graph, collective, bandwidth_ps, search.capacity);
    ds_free(ctx, search.cut_arcs.items);
    ds_capacity_free(&graph);
    return bound;
}
