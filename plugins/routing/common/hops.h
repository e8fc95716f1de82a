/* Helpers for all routings: classes of virtual channels (VCs), and lists of hops. */
#ifndef ROUTING_COMMON_HOPS_H
#define ROUTING_COMMON_HOPS_H

#include <assert.h>
#include <desim/routing.h>

/* Returns the mask of all `vc_count` VCs. 0 means unbounded buffers, which permit every VC. */
static inline uint64_t get_all_vcs(uint32_t vc_count)
{
    assert(vc_count <= DS_MAX_VCS);
    return vc_count == 0 ? UINT64_MAX : UINT64_MAX >> (DS_MAX_VCS - vc_count);
}

/* Divides the VCs into `class_count` equal ranges, and returns the mask of range `vc_class`. If
 * there are fewer VCs than classes, every class has all of them. */
static inline uint64_t get_class_vcs(uint32_t vc_count, uint32_t vc_class, uint32_t class_count)
{
    if (vc_count < class_count) {
        return get_all_vcs(vc_count);
    }
    uint32_t first = vc_class * vc_count / class_count;
    uint32_t end = (vc_class + 1) * vc_count / class_count;

    return get_all_vcs(end - first) << first;
}

/* Writes one hop for each live link from `node` to `neighbor`, and returns their number. */
static inline uint32_t list_hops_to_neighbor(const ds_fabric *fabric, uint32_t node,
                                             uint32_t neighbor, uint32_t phase, uint64_t vcs,
                                             ds_hop *hops)
{
    uint32_t count;
    const uint32_t *links = ds_links_between(fabric, node, neighbor, &count);

    for (uint32_t i = 0; i < count; i++) {
        hops[i] = (ds_hop){.link = links[i], .stage = phase, .vcs = vcs};
    }
    return count;
}

/* Returns the highest out-degree of any node, and at least 1. */
static inline uint32_t find_max_out_degree(const ds_fabric *fabric)
{
    uint64_t max_degree = 1;

    for (uint32_t node = 0; node < fabric->node_count; node++) {
        max_degree = ds_max(max_degree, fabric->out.first[node + 1] - fabric->out.first[node]);
    }
    return (uint32_t)max_degree;
}

#endif
