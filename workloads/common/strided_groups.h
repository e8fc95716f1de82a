/* Process groups of evenly spaced ranks. */
#ifndef WORKLOADS_COMMON_STRIDED_GROUPS_H
#define WORKLOADS_COMMON_STRIDED_GROUPS_H

#include <assert.h>
#include <desim/tasks.h>

/* Partitions the first `rank_count` ranks into groups of `group_size` ranks that are `stride`
 * apart. Returns the new grouping. */
static inline uint32_t add_strided_grouping(ds_task_graph *graph, uint32_t rank_count,
                                            uint32_t stride, uint32_t group_size)
{
    uint32_t grouping = ds_grouping_add(graph);
    uint32_t *ranks = DS_NEW(graph->ctx, uint32_t, group_size);

    assert(rank_count % (stride * group_size) == 0);
    for (uint32_t base = 0; base < rank_count; base += stride * group_size) {
        for (uint32_t offset = 0; offset < stride; offset++) {
            for (uint32_t i = 0; i < group_size; i++) {
                ranks[i] = base + offset + i * stride;
            }
            ds_group_add(graph, grouping, ranks, group_size);
        }
    }
    ds_free(graph->ctx, ranks);
    return grouping;
}

#endif
