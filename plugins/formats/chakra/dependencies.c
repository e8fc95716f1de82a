/* Resolves a trace's dependencies from node ids to indices, and checks them for cycles.
 *
 * A dependency on an absent node, or on the node itself, is dropped. Traces converted from PyTorch
 * give each operator its caller as a control dependency, which opposes the data dependencies. If
 * the two kinds together form a cycle, all control dependencies are dropped. */
#include "plugins/sdk/internal/cycle_search.h"
#include "trace.h"

#include <desim/indices.h>
#include <stdlib.h>

static int compare_nodes_by_id(const void *left, const void *right)
{
    const struct trace_node *a = left;
    const struct trace_node *b = right;

    return ds_compare(a->id, b->id);
}

static void resolve_node_dependencies(struct trace *trace, const struct trace_node *node)
{
    for (size_t i = node->first_dependency; i < node->end_dependency; i++) {
        struct trace_node key = {.id = trace->dependencies.items[i]};
        const struct trace_node *found =
            bsearch(&key, trace->nodes.items, trace->nodes.count, sizeof key, compare_nodes_by_id);

        if (!found && i < node->first_control_dependency) {
            trace->absent_dependency_count++;
        }
        trace->dependencies.items[i] =
            found && found != node ? (uint64_t)(found - trace->nodes.items) : ABSENT;
    }
}

static uint32_t get_next_dependency(void *graph, uint32_t node_index, uint64_t *cursor)
{
    const struct trace *trace = graph;
    const struct trace_node *node = &trace->nodes.items[node_index];

    while (node->first_dependency + *cursor < node->end_dependency) {
        uint64_t dependency = trace->dependencies.items[node->first_dependency + (*cursor)++];

        if (dependency != ABSENT) {
            return (uint32_t)dependency;
        }
    }
    return DS_NONE;
}

/* Returns nullptr if the dependencies are acyclic. */
static const struct trace_node *find_node_on_cycle(ds_context *ctx, struct trace *trace)
{
    ds_counts cycle = find_cycle(ctx, trace, trace->nodes.count, get_next_dependency);
    const struct trace_node *node = cycle.count > 0 ? &trace->nodes.items[cycle.items[0]] : nullptr;

    ds_free(ctx, cycle.items);
    return node;
}

bool resolve_dependencies(ds_context *ctx, struct trace *trace)
{
    struct trace_node *nodes = trace->nodes.items;

    if (trace->nodes.count == 0) {
        return true;
    }
    qsort(nodes, trace->nodes.count, sizeof *nodes, compare_nodes_by_id);
    for (size_t i = 0; i < trace->nodes.count; i++) {
        if (i > 0 && nodes[i].id == nodes[i - 1].id) {
            return reject_node(ctx, trace, &nodes[i], "another node has the same id");
        }
        resolve_node_dependencies(trace, &nodes[i]);
    }
    if (!find_node_on_cycle(ctx, trace)) {
        return true;
    }
    trace->has_control_cycle = true;
    for (size_t i = 0; i < trace->nodes.count; i++) {
        nodes[i].end_dependency = nodes[i].first_control_dependency;
    }
    const struct trace_node *node = find_node_on_cycle(ctx, trace);

    if (node) {
        return reject_node(ctx, trace, node, "its data dependencies form a cycle");
    }
    return true;
}
