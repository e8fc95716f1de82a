/* The network report of `desim check`: topology metrics and the result of the deadlock proof. */
#include "fabric_internal.h"

enum { MAX_DISTANCE_STEPS = 100000000 };

static ds_value *list_links(const ds_fabric *fabric)
{
    ds_value *list = ds_new_list();

    for (uint32_t i = 0; i < fabric->scan.first[fabric->node_count]; i++) {
        const ds_link *link = &fabric->links.items[fabric->scan.ids[i]];
        ds_value *row = ds_append(list, ds_new_map());

        ds_put(row, "src", ds_new_integer(link->src));
        ds_put(row, "dst", ds_new_integer(link->dst));
        ds_put(row, "lane", ds_new_integer(link->lane));
        ds_put_text(row, "class", link->class);
        ds_put(row, "bandwidth_Bps", ds_new_real(link->bandwidth));
        ds_put(row, "latency_ps", ds_new_integer((int64_t)link->latency));
    }
    return list;
}

/* Reports the out-degree of live nodes with a router, including parallel links and links to
 * terminals. */
static void report_degrees(const ds_fabric *fabric, ds_value *report)
{
    uint64_t min_degree = UINT64_MAX;
    uint64_t max_degree = 0;

    for (uint32_t node = 0; node < fabric->node_count; node++) {
        uint32_t degree = fabric->out.first[node + 1] - fabric->out.first[node];

        if (fabric->nodes[node].relays && !fabric->nodes[node].dead) {
            min_degree = ds_min(min_degree, degree);
            max_degree = ds_max(max_degree, degree);
        }
    }
    ds_put(report, "min_degree", ds_new_integer((int64_t)ds_min(min_degree, max_degree)));
    ds_put(report, "max_degree", ds_new_integer((int64_t)max_degree));
}

/* On a large fabric, reports only a lower bound on the diameter, by a double sweep: one
 * breadth-first search from the first rank, and one from the farthest rank that it finds. */
static void report_distances(const ds_fabric *fabric, ds_counts live_ranks, ds_value *report)
{
    uint32_t *distances = DS_NEW(fabric->ctx, uint32_t, fabric->node_count);
    uint64_t diameter = 0;

    if (live_ranks.count * fabric->links.count > MAX_DISTANCE_STEPS) {
        uint32_t farthest_rank = live_ranks.items[0];

        for (int sweep = 0; sweep < 2; sweep++) {
            farthest_rank = ds_fabric_distances(fabric, farthest_rank, false, distances);
            diameter = ds_max(diameter, distances[farthest_rank]);
        }
        ds_put(report, "diameter_at_least", ds_new_integer((int64_t)diameter));
        return;
    }
    uint64_t pair_count = live_ranks.count * (live_ranks.count - 1);
    uint64_t connected_count = 0;
    uint64_t distance_sum = 0;

    for (size_t i = 0; i < live_ranks.count; i++) {
        uint32_t farthest_rank = ds_fabric_distances(fabric, live_ranks.items[i], false, distances);

        diameter = ds_max(diameter, distances[farthest_rank]);
        for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
            if (distances[rank] != DS_NONE && distances[rank] > 0) {
                distance_sum += distances[rank];
                connected_count++;
            }
        }
    }
    ds_put(report, "diameter", ds_new_integer((int64_t)diameter));
    if (connected_count > 0) {
        ds_put(report, "mean_distance",
               ds_new_real((double)distance_sum / (double)connected_count));
    }
    if (connected_count < pair_count) {
        ds_put(report, "pairs_without_a_path",
               ds_new_integer((int64_t)(pair_count - connected_count)));
    }
}

bool ds_network_check(ds_context *ctx, void *state, ds_value *report)
{
    return ds_network_check_dependencies(ctx, state, nullptr, 0, report);
}

bool ds_network_check_dependencies(ds_context *ctx, const ds_network_model *model,
                                   const ds_channel_dependency *dependencies,
                                   size_t dependency_count, ds_value *report)
{
    const ds_fabric *fabric = &model->fabric;
    ds_counts live_ranks = ds_live_ranks(ctx, fabric);
    const char *deadlock_status = model->vcs
                                      ? prove_deadlock_free(model, dependencies, dependency_count)
                                      : "yes: this network's buffers are unbounded";
    int64_t switch_count = 0;

    if (!deadlock_status) {
        return false;
    }
    for (uint32_t node = fabric->ranks; node < fabric->node_count; node++) {
        if (!fabric->nodes[node].dead) {
            switch_count++;
        }
    }
    ds_put(report, "ranks", ds_new_integer((int64_t)live_ranks.count));
    ds_put(report, "switches", ds_new_integer(switch_count));
    ds_put(report, "links", ds_new_integer(fabric->out.first[fabric->node_count]));
    ds_put(report, "total_bandwidth_Bps", ds_new_real(sum_link_bandwidths(fabric)));
    report_degrees(fabric, report);
    if (live_ranks.count > 1) {
        report_distances(fabric, live_ranks, report);
        report_bisection(fabric, live_ranks, report);
    }
    ds_put_text(report, "deadlock_free", deadlock_status);
    if (model->list_links) {
        ds_put(report, "link_list", list_links(fabric));
    }
    return true;
}
