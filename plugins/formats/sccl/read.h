/* The JSON of SCCL (msccl-tools) and of TACCL, which extends it: a topology, a collective, and
 * steps of sends. Each send moves the chunk at one address. desim only reads this format. */
#ifndef SCCL_READ_H
#define SCCL_READ_H

#include "plugins/formats/common/formats.h"

/* The file's chunks that have the same address are summed. */
struct address {
    uint32_t term_count;
    uint32_t src, dst; /* of the last of those chunks; dst is 0 if is_sent_to_all */
    bool is_sent_to_all;
    uint32_t piece; /* its position in the vector, before splitting */
};

struct sccl_collective {
    uint32_t rank_count;
    struct address *addresses;
    uint32_t address_count;
    uint32_t split_factor; /* a send's address a is part of addresses[a / split_factor] */
};

/* Also begins the import's schedule. */
bool read_sccl_collective(struct import *import, json_t *root, struct sccl_collective *collective);

struct sccl_topology {
    uint32_t *lane_counts; /* [src * rank_count + dst] */
    uint32_t *switches;    /* by rank: the node of its switch, or DS_NONE */
};

/* Also fills import->links. */
bool read_sccl_topology(struct import *import, const json_t *description,
                        struct sccl_topology *topology);

#endif
