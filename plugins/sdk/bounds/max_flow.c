/* Maximum flow by shortest augmenting paths, as in Edmonds-Karp. Each iteration searches breadth
 * first backward from the sink, only until it has found enough supply, and then augments along all
 * paths of the search tree at once. A demand that nearby nodes can meet therefore takes little time
 * in a graph of any size. */
#include "max_flow.h"
#include "plugins/sdk/internal/arrays.h"

#include <assert.h>
#include <glib.h>
#include <math.h>

/* A demand counts as met once this fraction of it remains. */
constexpr double DEMAND_TOLERANCE = 1e-9;

struct flow_tree_node {
    uint32_t parent;   /* an index in the tree */
    uint32_t edge;     /* the index in `residual` of the edge to the parent */
    double bottleneck; /* the minimum residual capacity on the path to the sink */
    double amount;     /* first what the subtree can supply, and then what it still has to */
};

struct flow_network create_flow_network(const ds_capacity *graph)
{
    return (struct flow_network){
        .graph = graph,
        .supply = DS_NEW(graph->ctx, double, graph->nodes),
        .residual = DS_NEW(graph->ctx, double, 2 * graph->arcs.count + 1),
        .reached = DS_NEW(graph->ctx, uint32_t, graph->nodes),
        .tree = DS_NEW(graph->ctx, struct flow_tree_node, graph->nodes),
        .is_visited = DS_NEW(graph->ctx, bool, graph->nodes),
    };
}

void free_flow_network(struct flow_network *network)
{
    FREE_ALL(network->graph->ctx, network->supply, network->residual, network->reached,
             network->tree, network->is_visited);
}

/* Adds `node` to the tree if `edge` is not saturated. Returns how much its path could supply. */
static double visit_node(struct flow_network *network, uint32_t node, uint32_t parent,
                         uint32_t edge, double epsilon)
{
    if (network->is_visited[node] || network->residual[edge] <= epsilon) {
        return 0;
    }
    double bottleneck = MIN(network->residual[edge], network->tree[parent].bottleneck);

    network->is_visited[node] = true;
    network->reached[network->reached_count] = node;
    network->tree[network->reached_count++] =
        (struct flow_tree_node){parent, edge, bottleneck, network->supply[node]};
    return MIN(bottleneck, network->supply[node]);
}

/* Returns the number of arcs visited, plus one. */
static uint64_t build_search_tree(struct flow_network *network, uint32_t sink, double demand,
                                  double epsilon)
{
    const ds_capacity *graph = network->graph;
    double found_supply = network->supply[sink];
    uint64_t work = 1;

    network->is_visited[sink] = true;
    network->reached[0] = sink;
    network->reached_count = 1;
    network->tree[0] = (struct flow_tree_node){.bottleneck = INFINITY, .amount = found_supply};
    for (uint32_t head = 0; head < network->reached_count && found_supply < demand - epsilon;
         head++) {
        uint32_t node = network->reached[head];

        for (uint32_t i = graph->in.first[node]; i < graph->in.first[node + 1]; i++, work++) {
            uint32_t arc = graph->in.ids[i];

            found_supply +=
                visit_node(network, graph->arcs.items[arc].from, head, 2 * arc, epsilon);
        }
        for (uint32_t i = graph->out.first[node]; i < graph->out.first[node + 1]; i++, work++) {
            uint32_t arc = graph->out.ids[i];

            found_supply +=
                visit_node(network, graph->arcs.items[arc].to, head, 2 * arc + 1, epsilon);
        }
    }
    for (uint32_t i = 0; i < network->reached_count; i++) {
        network->is_visited[network->reached[i]] = false;
    }
    return work;
}

/* Sends as much of `demand` as the tree allows. Returns the amount that arrives at the sink. */
static double augment_along_tree(struct flow_network *network, double demand)
{
    struct flow_tree_node *tree = network->tree;

    for (uint32_t i = network->reached_count - 1; i > 0; i--) {
        tree[i].amount = MIN(tree[i].amount, network->residual[tree[i].edge]);
        tree[tree[i].parent].amount += tree[i].amount;
    }
    double total = MIN(tree[0].amount, demand);

    tree[0].amount = total;
    for (uint32_t i = 0; i < network->reached_count; i++) {
        double *supply = &network->supply[network->reached[i]];

        if (i > 0) {
            tree[i].amount = MIN(tree[i].amount, tree[tree[i].parent].amount);
            tree[tree[i].parent].amount -= tree[i].amount;
            network->residual[tree[i].edge] -= tree[i].amount;
            network->residual[tree[i].edge ^ 1] += tree[i].amount;
            assert(network->residual[tree[i].edge] >= 0);
        }
        double injected = MIN(tree[i].amount, *supply);

        *supply -= injected;
        tree[i].amount -= injected;
    }
    return total;
}

bool augment_flow(struct flow_network *network, uint32_t sink, double demand,
                  int64_t *remaining_work)
{
    double tolerance = demand * DEMAND_TOLERANCE;
    double epsilon = tolerance / 1024; /* smaller residual capacities count as 0 */

    while (demand > tolerance) {
        *remaining_work -= (int64_t)build_search_tree(network, sink, demand, epsilon);
        if (*remaining_work < 0) {
            return false;
        }
        double amount = augment_along_tree(network, demand);

        if (amount <= epsilon) {
            return false;
        }
        demand -= amount;
    }
    return true;
}
