/* The happens-before relation of an MSCCL program. Its edges are program order within a thread
 * block, dependencies and messages. Two unordered accesses to a chunk, one a write, are a race.
 *
 * Nearly every query is about a direct dependency, which a hash table answers. The others take a
 * backward breadth-first search; the visits of all searches are limited to keep the time linear. */
#include "read.h"

#include "plugins/common/pair_key.h"

constexpr uint64_t BASE_VISIT_LIMIT = 10000000;
constexpr uint64_t VISITS_PER_STEP = 256;

struct happens_before_graph create_happens_before_graph(const struct program *program)
{
    ds_context *ctx = program->import->ctx;
    size_t step_count = program->steps.count;

    return (struct happens_before_graph){
        .program = program,
        .execution_order = DS_NEW(ctx, uint32_t, step_count),
        .matching_send = DS_NEW(ctx, uint32_t, step_count),
        .last_search = DS_NEW(ctx, uint32_t, step_count),
        .search_queue = DS_NEW(ctx, uint32_t, step_count),
        .remaining_visits = BASE_VISIT_LIMIT + VISITS_PER_STEP * step_count,
        .known_predecessors = g_hash_table_new(nullptr, nullptr),
    };
}

void destroy_happens_before_graph(struct happens_before_graph *graph)
{
    const struct import *import = graph->program->import;

    if (graph->remaining_visits == 0) {
        ds_note(
            import->ctx,
            "%s: the search for races between thread blocks reached its limit, and is incomplete",
            import->path);
    }
    g_hash_table_unref(graph->known_predecessors);
}

static void *make_block_pair_key(const struct happens_before_graph *graph, uint32_t earlier,
                                 uint32_t later)
{
    const struct step *steps = graph->program->steps.items;

    return make_pair_key(steps[earlier].block_start, steps[later].block_start);
}

static bool is_known_predecessor(const struct happens_before_graph *graph, uint32_t earlier,
                                 uint32_t later)
{
    void *key = make_block_pair_key(graph, earlier, later);

    return earlier < GPOINTER_TO_UINT(g_hash_table_lookup(graph->known_predecessors, key));
}

static void record_predecessor(struct happens_before_graph *graph, uint32_t earlier, uint32_t later)
{
    if (!is_known_predecessor(graph, earlier, later)) {
        g_hash_table_insert(graph->known_predecessors, make_block_pair_key(graph, earlier, later),
                            GUINT_TO_POINTER(earlier + 1)); /* NOLINT(performance-no-int-to-ptr) */
    }
}

void record_step_execution(struct happens_before_graph *graph, uint32_t step)
{
    uint32_t dependency = graph->program->steps.items[step].dependency_index;

    assert(graph->execution_order[step] == 0);
    graph->execution_order[step] = ++graph->executed_count;
    graph->matching_send[step] = DS_NONE;
    if (dependency != DS_NONE) {
        record_predecessor(graph, dependency, step);
    }
}

bool is_ordered_before(struct happens_before_graph *graph, uint32_t earlier, uint32_t current)
{
    const struct step *steps = graph->program->steps.items;
    uint32_t queue_length = 0;

    assert(graph->execution_order[current] == graph->executed_count);
    if (steps[earlier].block_start == steps[current].block_start ||
        is_known_predecessor(graph, earlier, current)) {
        return true;
    }
    graph->search_queue[queue_length++] = current;
    graph->last_search[current] = ++graph->search_count;
    for (uint32_t head = 0; head < queue_length; head++) {
        uint32_t step = graph->search_queue[head];
        uint32_t predecessors[] = {steps[step].dependency_index, graph->matching_send[step],
                                   steps[step].block_start == step ? DS_NONE : step - 1};
        if (graph->remaining_visits == 0 || steps[step].block_start == steps[earlier].block_start) {
            record_predecessor(graph, earlier, current);
            return true;
        }
        graph->remaining_visits--;
        for (size_t i = 0; i < G_N_ELEMENTS(predecessors); i++) {
            uint32_t predecessor = predecessors[i];
            /* A step that was executed before `earlier` cannot be ordered after it. */
            if (predecessor != DS_NONE &&
                graph->execution_order[predecessor] >= graph->execution_order[earlier] &&
                graph->last_search[predecessor] != graph->search_count) {
                graph->last_search[predecessor] = graph->search_count;
                graph->search_queue[queue_length++] = predecessor;
            }
        }
    }
    return false;
}
