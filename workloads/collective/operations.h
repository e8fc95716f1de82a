/* The operations of a collective workload. */
#ifndef COLLECTIVE_OPERATIONS_H
#define COLLECTIVE_OPERATIONS_H

#include <desim/tasks.h>

enum { OP_SEND = DS_REDUCE + 1 };

struct operation {
    /* Parameters; see operation_fields. A piece is a sub-operation, not a piece of a schedule. */
    uint32_t op;
    uint64_t size, element;
    ds_counts group;
    uint32_t group_size, group_stride;
    uint32_t root, peer;
    const ds_value *sizes;
    uint32_t pieces, pieces_in_flight;

    /* Filled by prepare_operation(). */
    uint32_t also_index;
    ds_op collective_op;   /* a send counts as a broadcast in a group of two, the sender first */
    ds_counts ranks;       /* of all groups, concatenated */
    uint32_t member_count; /* of each group */
    uint32_t root_member;
    uint64_t *counts; /* from `sizes`, as in ds_collective */

    ds_task first_task; /* filled by build_task_graph() */
};

extern const ds_field operation_fields[];

/* Validates the parameters, reports those without effect, and forms the groups. `also_index` is the
 * operation's index in `also`, or DS_NONE for the first operation. */
bool prepare_operation(ds_context *ctx, struct operation *operation, const ds_fabric *fabric,
                       uint32_t also_index);

/* Returns a graph that runs all `operations` concurrently, or nullptr on an input error. */
ds_task_graph *build_task_graph(ds_context *ctx, uint32_t rank_count, struct operation *operations,
                                size_t operation_count);

#endif
