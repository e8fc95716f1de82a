/* Partitions the nodes into one range per thread, with about equally many ports. More ranges would
 * balance better, but moving their state between cores costs more than that saves. */
#include "regions.h"

#include <assert.h>

enum {
    MIN_REGION_PORTS = 64,
    REGION_WEIGHT = 8, /* 1 less for the first region, whose thread also runs the endpoints */
};

struct regions create_regions(ds_context *ctx, const ds_ports *wiring, uint32_t thread_count)
{
    uint64_t max_count = ds_min(MAX_REGION_COUNT - 1, wiring->input_count / MIN_REGION_PORTS);
    uint32_t count = (uint32_t)ds_max(1, ds_min(thread_count, max_count));
    struct region *items = align_to_cache_line(ds_alloc(ctx, count + 2, sizeof(struct region)));
    uint32_t node = 0;

    for (uint32_t i = 0; i <= count; i++) {
        uint64_t end_port = (uint64_t)wiring->input_count * (REGION_WEIGHT * (i + 1) - 1) /
                            (REGION_WEIGHT * count - 1);
        uint32_t first_node = node;

        while (node < wiring->node_count && wiring->first_input[node + 1] <= end_port) {
            node++;
        }
        items[i].shared = (ds_region){wiring, first_node, node, .wheel = &items[i].wheel.slots};
        items[i].error_key = DS_NEVER;
    }
    assert(items[count].shared.first_node == wiring->node_count);
    return (struct regions){items, count + 1, count, &items[count]};
}

struct region *find_router_region(const struct regions *regions, uint32_t node)
{
    struct region *region = regions->items;

    while (node >= region->shared.end_node) {
        region++;
    }
    return region;
}
