/* The partition bound of an all-reduce of M bytes:
 *
 *     T >= max over partitions into p parts of 2 (p - 1) M / (capacity between the parts)
 *
 * If every node is a member, this is the strength of the graph, which is computed exactly. With
 * switches the problem is NP-hard, so each switch is merged with its nearest member, and the
 * partitions that the fabric's tiers suggest are also tried. */
#include "bound_search.h"
#include "max_flow.h"

#include <assert.h>
#include <glib.h>
#include <math.h>
#include <string.h>

enum { BANDWIDTH_THRESHOLD_COUNT = 4, TIER_THRESHOLD_COUNT = 4 };

/* `parents` is a union-find forest of the nodes. */
static bool propose_disjoint_sets(struct bound_search *search, uint32_t *parents)
{
    for (uint32_t node = 0; node < search->graph->nodes; node++) {
        parents[node] = ds_leader(parents, node);
    }
    return propose_partition(search, parents);
}

/* ---- Graph strength ----
 * For a given lambda, this finds the partition that minimizes
 *
 *     (capacity between the parts) - lambda (p - 1)
 *
 * after Baiou, Barahona and Mahjoub. The nodes are added one at a time, each with the supply
 * lambda. Every arc from the new node to an earlier one is a demand of its capacity there. If a
 * demand cannot be met, the nodes of the minimum cut have more capacity among them than separating
 * them gains, so they merge with the new node. */

static bool is_same_part(uint32_t *parents, uint32_t a, uint32_t b)
{
    return ds_leader(parents, a) == ds_leader(parents, b);
}

/* Infinite residual capacity inside the part makes it act as one node. */
static void merge_reached_nodes(struct flow_network *network, uint32_t *parents, uint32_t new_node)
{
    const ds_capacity *graph = network->graph;

    for (uint32_t i = 0; i < network->reached_count; i++) {
        ds_unite(parents, network->reached[i], new_node);
    }
    for (uint32_t i = 0; i < network->reached_count; i++) {
        uint32_t node = network->reached[i];

        for (uint32_t j = graph->out.first[node]; j < graph->out.first[node + 1]; j++) {
            size_t arc = graph->out.ids[j];
            uint32_t neighbor = graph->arcs.items[arc].to;

            if (neighbor != new_node && is_same_part(parents, neighbor, new_node)) {
                network->residual[2 * arc] = network->residual[2 * arc + 1] = INFINITY;
            }
        }
    }
}

static void add_node_to_partition(struct bound_search *search, struct flow_network *network,
                                  uint32_t *parents, uint32_t new_node)
{
    const ds_capacity *graph = network->graph;

    for (uint32_t i = graph->out.first[new_node]; i < graph->out.first[new_node + 1]; i++) {
        const ds_arc *arc = &graph->arcs.items[graph->out.ids[i]];

        assert(arc->to < new_node);
        if (is_same_part(parents, arc->to, new_node)) {
            continue;
        }
        bool is_feasible = augment_flow(network, arc->to, arc->capacity, &search->remaining_work);

        if (!is_feasible && search->remaining_work >= 0) {
            merge_reached_nodes(network, parents, new_node);
        }
    }
    for (uint32_t i = graph->out.first[new_node]; i < graph->out.first[new_node + 1]; i++) {
        size_t arc = graph->out.ids[i];
        bool is_merged = is_same_part(parents, graph->arcs.items[arc].to, new_node);

        network->residual[2 * arc] = is_merged ? INFINITY : graph->arcs.items[arc].capacity;
        network->residual[2 * arc + 1] = is_merged ? INFINITY : 0;
    }
}

/* Contracts each node into its nearest member. Two adjacent members get one arc, from the higher
 * number to the lower, with the total capacity between them in both directions. */
static ds_capacity contract_to_members(const ds_capacity *graph, const uint32_t *nearest_members)
{
    ds_context *ctx = graph->ctx;
    ds_capacity multigraph = {.ctx = ctx, .members = graph->members, .nodes = graph->members};
    ds_capacity contracted = multigraph;
    uint32_t *last_arcs = DS_NEW(ctx, uint32_t, graph->members); /* by destination: arc id + 1 */

    for (size_t i = 0; i < graph->arcs.count; i++) {
        const ds_arc *arc = &graph->arcs.items[i];
        uint32_t from = nearest_members[arc->from];
        uint32_t to = nearest_members[arc->to];

        if (from != to) {
            *DS_PUSH(ctx, &multigraph.arcs) =
                (ds_arc){.from = MAX(from, to), .to = MIN(from, to), .capacity = arc->capacity};
        }
    }
    index_capacity_graph(&multigraph);
    for (size_t i = 0; i < multigraph.arcs.count; i++) {
        ds_arc arc = multigraph.arcs.items[multigraph.out.ids[i]];
        uint32_t last = last_arcs[arc.to];

        assert(last <= contracted.arcs.count);
        if (last > 0 && contracted.arcs.items[last - 1].from == arc.from) {
            contracted.arcs.items[last - 1].capacity += arc.capacity;
        } else {
            *DS_PUSH(ctx, &contracted.arcs) = arc;
            last_arcs[arc.to] = (uint32_t)contracted.arcs.count;
        }
    }
    index_capacity_graph(&contracted);
    ds_capacity_free(&multigraph);
    ds_free(ctx, last_arcs);
    return contracted;
}

/* Newton's (Dinkelbach's) method: each partition that raises the bound sets the next lambda. */
static void search_weakest_partition(struct bound_search *search, const uint32_t *nearest_members,
                                     uint32_t *parents)
{
    ds_capacity contracted = contract_to_members(search->graph, nearest_members);
    bool is_tighter = false;

    do {
        struct flow_network network = create_flow_network(&contracted);
        double lambda =
            2 * (double)ds_collective_bytes(search->collective) / get_bound_seconds(search);

        memcpy(parents, nearest_members, search->graph->nodes * sizeof *parents);
        for (uint32_t node = 0; node < contracted.nodes && search->remaining_work >= 0; node++) {
            add_node_to_partition(search, &network, parents, node);
            network.supply[node] = lambda;
        }
        free_flow_network(&network);
        is_tighter = propose_disjoint_sets(search, parents);
    } while (is_tighter && consume_work(search, 2 * search->graph->arcs.count));
    ds_capacity_free(&contracted);
}

/* ---- Heuristics for switches ---- */

/* A breadth-first search from all members. A node's tier is its distance in hops. */
static void find_nearest_members(const ds_capacity *graph, uint32_t *nearest_members,
                                 uint32_t *tiers)
{
    uint32_t *queue = NEW_IDENTITY(graph->ctx, graph->nodes);
    uint32_t tail = graph->members;

    fill_identity(nearest_members, graph->members);
    for (uint32_t head = 0; head < tail; head++) {
        uint32_t node = queue[head];

        for (uint32_t i = graph->out.first[node]; i < graph->out.first[node + 1]; i++) {
            uint32_t neighbor = graph->arcs.items[graph->out.ids[i]].to;

            if (neighbor >= graph->members && tiers[neighbor] == 0) {
                nearest_members[neighbor] = nearest_members[node];
                tiers[neighbor] = tiers[node] + 1;
                queue[tail++] = neighbor;
            }
        }
    }
    ds_free(graph->ctx, queue);
}

/* Returns the maximum link bandwidth below `limit`, or 0. */
static ds_rate find_next_lower_bandwidth(const ds_capacity *graph, ds_rate limit)
{
    ds_rate bandwidth = 0;

    for (size_t i = 0; i < graph->arcs.count; i++) {
        const ds_arc *arc = &graph->arcs.items[i];

        if (arc->link != DS_NONE && arc->capacity < limit && arc->capacity > bandwidth) {
            bandwidth = arc->capacity;
        }
    }
    return bandwidth;
}

/* Proposes the connected components of the links above a bandwidth threshold and below a tier
 * threshold. These are the servers, leaf switches and pods of a cluster. */
static void propose_tier_partitions(struct bound_search *search, const uint32_t *tiers,
                                    uint32_t *parents)
{
    const ds_capacity *graph = search->graph;
    ds_rate min_bandwidth = INFINITY;

    for (int i = 1; min_bandwidth > 0; i++) {
        min_bandwidth =
            i < BANDWIDTH_THRESHOLD_COUNT ? find_next_lower_bandwidth(graph, min_bandwidth) : 0;
        for (uint32_t max_tier = 0; max_tier < TIER_THRESHOLD_COUNT; max_tier++) {
            if (!consume_work(search, 3 * graph->arcs.count)) {
                return;
            }
            fill_identity(parents, graph->nodes);
            for (size_t j = 0; j < graph->arcs.count; j++) {
                const ds_arc *arc = &graph->arcs.items[j];

                if (arc->link == DS_NONE ||
                    (arc->capacity >= min_bandwidth && tiers[arc->from] <= max_tier &&
                     tiers[arc->to] <= max_tier)) {
                    ds_unite(parents, arc->from, arc->to);
                }
            }
            propose_disjoint_sets(search, parents);
        }
    }
}

void search_allreduce_bound(struct bound_search *search)
{
    const ds_capacity *graph = search->graph;
    uint32_t *nearest_members = DS_NEW(search->ctx, uint32_t, graph->nodes);
    uint32_t *tiers = DS_NEW(search->ctx, uint32_t, graph->nodes);
    uint32_t *parents = DS_NEW(search->ctx, uint32_t, graph->nodes);
    double *input_bytes = DS_NEW(search->ctx, double, graph->members);

    propose_singleton_partition(search);
    find_nearest_members(graph, nearest_members, tiers);
    if (graph->nodes > graph->members) {
        propose_tier_partitions(search, tiers, parents);
    }
    if (get_bound_seconds(search) > 0 && consume_work(search, 4 * graph->arcs.count)) {
        search_weakest_partition(search, nearest_members, parents);
    }
    /* An all-reduce also contains a broadcast from member 0 and, on the transposed graph, a
     * reduction to it. */
    input_bytes[0] = get_member_bytes(search->collective, 0);
    for (int direction = 0; direction < 2; direction++) {
        search_allgather_bound(search, input_bytes);
        reverse_search_graph(search);
    }
    FREE_ALL(search->ctx, nearest_members, tiers, parents, input_bytes);
}
