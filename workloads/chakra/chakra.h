/* The parts of the Chakra workload that chakra.c calls. */
#ifndef CHAKRA_CHAKRA_H
#define CHAKRA_CHAKRA_H

#include "plugins/formats/chakra/trace.h"

#include <desim/tasks.h>
#include <glib.h>

/* ---- groups.c ---- */

struct process_group {
    uint32_t size;
    uint32_t grouping; /* DS_NONE until it is used */

    const char *name;        /* nullptr for a group of involved_dim */
    ds_counts ranks;         /* of a named group; empty means all ranks */
    uint32_t validated_rank; /* the last rank that was found to be a member */
    bool is_from_file;

    uint32_t excluded_dimensions; /* of an unnamed group */
};

struct group_table {
    ds_task_graph *graph;
    const ds_fabric *fabric;
    uint32_t rank_count;      /* of the replay */
    GHashTable *named_groups; /* name -> struct process_group */
    DS_ARRAY(struct process_group) unnamed_groups;
    bool is_file_used; /* a node has used a group of read_group_file() */
    /* Each grouping costs the runtime memory for every rank, so disjoint named groups share one. */
    ds_counts shared_groupings;
    uint64_t *grouping_masks; /* for each rank: bit i is set if it is in shared_groupings[i] */
};

/* Both define named groups; the first definition of a name stands. The file is a JSON map from
 * names to lists of ranks. */
bool read_group_file(struct group_table *table, const char *path);
bool read_group_metadata(struct group_table *table, const struct trace *trace);

/* Returns the group of a node of `rank`, valid until the next call; nullptr on an error. */
const struct process_group *find_node_group(struct group_table *table, const struct trace *trace,
                                            const struct trace_node *node, uint32_t rank);

/* ---- tags.c ---- */

/* Equal names get equal tags, from 1. `name_tags` is an intern table. */
uint32_t get_name_tag(GHashTable *name_tags, const struct trace_node *node);

/* Sets the tags to 0 in each group whose members name their collectives differently, as when a
 * producer writes the rank into the name. `programs` is indexed by rank. */
void clear_inconsistent_tags(const ds_task_graph *graph, ds_program *const *programs,
                             uint32_t rank_count);

#endif
