/* The description of a collective operation: its type, group, size and network. */
#ifndef DESIM_COLLECTIVE_H
#define DESIM_COLLECTIVE_H

#include <desim/network.h>

typedef enum ds_op {
    DS_ALLREDUCE,
    DS_REDUCESCATTER,
    DS_ALLGATHER,
    DS_ALLTOALL,
    DS_BROADCAST,
    DS_REDUCE,
} ds_op;

#define DS_OP_CHOICES "allreduce|reducescatter|allgather|alltoall|broadcast|reduce"

const char *ds_op_name(ds_op op);

static inline bool ds_op_has_root(ds_op op)
{
    return op == DS_BROADCAST || op == DS_REDUCE;
}

static inline bool ds_op_reduces(ds_op op)
{
    return op == DS_ALLREDUCE || op == DS_REDUCESCATTER || op == DS_REDUCE;
}

/* Whether each member's input or output is a distinct part of the vector. */
static inline bool ds_op_has_shards(ds_op op)
{
    return op == DS_ALLGATHER || op == DS_REDUCESCATTER || op == DS_ALLTOALL;
}

/* The ranks of the group are its members, numbered from 0 like the ranks of an MPI communicator.
 * Schedules use member numbers. ABI: new members of the struct are taken from `reserved`. */
typedef struct ds_collective {
    ds_op op;
    uint32_t members;      /* the group size */
    const uint32_t *ranks; /* by member: its rank in the fabric; nullptr without a network */
    uint32_t root;         /* the root member of a broadcast or reduce */
    /* The size of the full vector, as in nccl-tests: one member's buffer for all-reduce and
     * all-to-all, the output of all-gather, the input of reduce-scatter. */
    uint64_t elements;
    uint32_t element_bytes;
    const uint64_t *counts; /* uneven all-to-all: elements by [src * members + dst]; or nullptr */
    const ds_network_model *network; /* nullptr only when a file is verified without a graph */
    /* The surrounding workload, for algorithms that adapt to it. Each is zero if unknown. */
    ds_counts grouping; /* the ranks of all equal-sized groups that run concurrently, by group */
    uint64_t runs;      /* how many collectives in total one of its ranks takes part in */
    uint32_t in_flight; /* the runtime's limit on concurrent transfers per link; 0: no limit */
    uint64_t reserved[6];
} ds_collective;

/* The number of groups that run concurrently, including this one. */
static inline uint32_t ds_collective_groups(const ds_collective *collective)
{
    return (uint32_t)ds_max(collective->grouping.count / collective->members, 1);
}

static inline uint64_t ds_collective_bytes(const ds_collective *collective)
{
    return collective->elements * collective->element_bytes;
}

#endif
