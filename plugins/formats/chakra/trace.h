/* The reader of Chakra execution traces. A trace is one rank's dependency graph of operators. */
#ifndef CHAKRA_TRACE_H
#define CHAKRA_TRACE_H

#include <desim/plugin.h>

/* The values are those of the format's NodeType. */
enum trace_node_type {
    NODE_INVALID,
    NODE_METADATA,
    NODE_LOAD,
    NODE_STORE,
    NODE_COMPUTE,
    NODE_SEND,
    NODE_RECEIVE,
    NODE_COLLECTIVE,
};

/* The numeric attributes that are read. */
enum trace_attribute {
    COMM_TYPE,
    COMM_SIZE,
    COMM_SRC,
    COMM_DST,
    COMM_TAG,
    IS_CPU_OP,
    NUM_OPS,
    TENSOR_SIZE,
    ATTRIBUTE_COUNT,
};

constexpr uint64_t ABSENT = UINT64_MAX;
constexpr uint64_t OUT_OF_RANGE = ABSENT - 1; /* negative, or too large */

struct trace_node {
    uint64_t id, duration_us;
    const char *name;
    uint32_t type;                        /* a trace_node_type, unless the file is invalid */
    uint64_t attributes[ATTRIBUTE_COUNT]; /* a value, ABSENT or OUT_OF_RANGE */
    const char *group_name;               /* pg_name; nullptr for the group of all ranks */
    uint32_t excluded_dimensions;         /* a bit for each false entry of involved_dim */
    /* Indices into trace.dependencies: its data dependencies, then its control dependencies. */
    size_t first_dependency, first_control_dependency, end_dependency;
};

struct trace {
    const char *path;
    DS_ARRAY(struct trace_node) nodes;
    DS_ARRAY(uint64_t) dependencies;  /* node ids, until resolve_dependencies() */
    ds_texts group_definitions;       /* from metadata nodes: JSON in a Python list of one string */
    uint64_t absent_dependency_count; /* data dependencies on ids that no node has */
    bool has_control_cycle;           /* its control dependencies were therefore dropped */
};

/* Lists the files PREFIX.RANK.et and PREFIX.RANK.et.gz in `files`, indexed by rank. `path` is
 * PREFIX or one of the files. Errors are reported against the component's `path` parameter. */
bool find_trace_files(ds_context *ctx, const char *path, uint32_t max_rank_count, ds_texts *files);

/* Reads one file, which may be gzipped. The caller may ds_free() the nodes and dependencies. */
bool read_trace(ds_context *ctx, const char *path, struct trace *trace);

/* Sorts the nodes by id, and replaces each dependency by a node index, or by ABSENT if it is
 * dropped. Rejects duplicate ids and cycles of data dependencies. */
bool resolve_dependencies(ds_context *ctx, struct trace *trace);

/* Records an input error that names the file and the node. Returns false. */
bool reject_node(ds_context *ctx, const struct trace *trace, const struct trace_node *node,
                 const char *cause);

#endif
