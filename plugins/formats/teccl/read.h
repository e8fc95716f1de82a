/* The JSON of TE-CCL, which describes each transfer in an English sentence. It lists them twice: as
 * "flows", and as the "chunk paths" that satisfy each demand. desim only reads this format.
 *
 * parse.c parses the sentences into flows, read.c determines the operation, and translate.c writes
 * the schedule. */
#ifndef TECCL_READ_H
#define TECCL_READ_H

#include "plugins/formats/common/formats.h"

/* One hop between two GPUs of a chunk, or of a fraction of one. Nodes have the file's numbers. */
struct flow {
    const char *text; /* the flow's sentence, or the key of its demand */
    uint32_t index;   /* in file order */
    uint32_t chunk, origin;
    uint32_t target; /* the GPU that demands the chunk; `origin` in the flow list */
    uint32_t src, dst, epoch;
    uint32_t first_switch, switch_count; /* in the set's `switches` */
    double volume;                       /* the fraction of the chunk */
    uint32_t path_start;                 /* in a chunk path: the `index` of its first hop */
};

struct flow_set {
    struct import *import;
    DS_ARRAY(struct flow) flows;
    ds_counts switches; /* those that each flow passes, concatenated */
};

bool parse_flow_list(struct flow_set *set, const json_t *sentences);
bool parse_chunk_paths(struct flow_set *set, json_t *demands);

/* Sets the text, chunk, origin and target of `demand`, and zeroes the rest. */
bool parse_demand_key(struct import *import, const char *key, struct flow *demand);

static inline void set_demand_location(struct import *import, const char *key)
{
    SET_LOCATION(import, ":");
    add_location_excerpt(import, key);
}

/* These reorder the flows. */
bool translate_allgather(struct flow_set *flow_list);
bool translate_alltoall(struct flow_set *paths, size_t demand_count);

#endif
