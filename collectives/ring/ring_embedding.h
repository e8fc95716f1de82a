/* Embeds rings in the fabric: orders of the members that are Hamiltonian cycles if possible. */
#ifndef RING_RING_EMBEDDING_H
#define RING_RING_EMBEDDING_H

#include "collectives/common/hierarchy.h"

struct ring_embedding {
    uint32_t *orders; /* the members of each ring in sequence; the caller frees it with ds_free() */
    uint32_t ring_count;
    uint32_t distinct_count; /* rings that differ from the earlier ones, or can use other links */
    const char *description; /* of the first ring's gaps */
};

/* Minimizes each ring's gaps: steps that have no direct link, or only links that earlier rings use
 * in either direction. `hierarchy` is as for compute_group_hierarchy(). */
struct ring_embedding embed_rings(ds_context *ctx, const ds_collective *collective,
                                  uint32_t ring_count, const struct hierarchy *hierarchy);

#endif
