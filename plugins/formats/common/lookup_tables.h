/* Lookup tables that both importing and exporting build. Each is one allocation of the run. */
#ifndef FORMATS_COMMON_LOOKUP_TABLES_H
#define FORMATS_COMMON_LOOKUP_TABLES_H

#include <desim/schedule.h>
#include <string.h>

/* Returns `count` indices, all DS_NONE. */
static inline uint32_t *create_index_table(ds_context *ctx, size_t count)
{
    static_assert(DS_NONE == UINT32_MAX);
    return memset(DS_NEW(ctx, uint32_t, count + 1), 0xff, count * sizeof(uint32_t));
}

/* Returns, by step, whether its value is an output: see ds_keep(). */
static inline bool *create_output_flags(const ds_schedule *schedule)
{
    bool *is_output = DS_NEW(schedule->ctx, bool, schedule->steps.count);

    for (size_t i = 0; i < schedule->kept.count; i++) {
        is_output[schedule->kept.items[i]] = true;
    }
    return is_output;
}

/* Returns, by node of the fabric, its number in a schedule file. The collective's members come
 * first, then the switches, then the other ranks. */
static inline uint32_t *number_file_nodes(ds_context *ctx, const ds_collective *collective)
{
    const ds_fabric *fabric = &collective->network->fabric;
    uint32_t *file_nodes = create_index_table(ctx, fabric->node_count);
    uint32_t next_number = collective->members;

    for (uint32_t member = 0; member < collective->members; member++) {
        file_nodes[collective->ranks[member]] = member;
    }
    for (uint32_t i = 0; i < fabric->node_count; i++) {
        uint32_t node = (fabric->ranks + i) % fabric->node_count;
        if (file_nodes[node] == DS_NONE) {
            file_nodes[node] = next_number++;
        }
    }
    return file_nodes;
}

#endif
