/* The adjacency lists of a fabric, and the lookup of links by their endpoints. */
#include <desim/fabric.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_INSERTION_SORT_COUNT = 32 };

/* Returns the uint32_t member at `offset` in a link. */
static uint32_t read_link_member(const ds_fabric *fabric, uint32_t link_id, size_t offset)
{
    uint32_t key;

    memcpy(&key, (const char *)&fabric->links.items[link_id] + offset, sizeof key);
    return key;
}

/* Groups the live links, in insertion order, by the node id at `offset` in ds_link. */
static ds_adjacency group_links(const ds_fabric *fabric, size_t offset)
{
    size_t count = fabric->links.count;
    uint32_t *nodes = ds_resize(fabric->ctx, nullptr, count + 1, sizeof *nodes);

    for (uint32_t link_id = 0; link_id < count; link_id++) {
        nodes[link_id] =
            fabric->links.items[link_id].dead ? DS_NONE : read_link_member(fabric, link_id, offset);
    }
    ds_adjacency links =
        ds_group_by(fabric->ctx, nodes, count, sizeof *nodes, 0, fabric->node_count);

    ds_free(fabric->ctx, nodes);
    return links;
}

static int compare_keys(const void *a, const void *b)
{
    return ds_compare(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Only for speed: most lists are short or already sorted. With qsort() alone, setting up a large
 * fabric takes 20% to 80% more instructions. */
static void sort_keys(uint64_t *keys, uint32_t count)
{
    for (uint32_t i = 1; i < count; i++) {
        uint64_t key = keys[i];
        uint32_t index = i;

        if (count > MAX_INSERTION_SORT_COUNT && key < keys[i - 1]) {
            qsort(keys, count, sizeof *keys, compare_keys);
            return;
        }
        for (; index > 0 && keys[index - 1] > key; index--) {
            keys[index] = keys[index - 1];
        }
        keys[index] = key;
    }
}

/* Returns a copy of `adjacency` in which each node's links are stably sorted by the member at
 * `offset` in ds_link. The copy shares `first` with the original. */
static ds_adjacency sort_adjacency(const ds_fabric *fabric, ds_adjacency adjacency, size_t offset)
{
    uint32_t *ids = DS_NEW(fabric->ctx, uint32_t, fabric->links.count + 1);
    uint64_t *keys = ds_resize(fabric->ctx, nullptr, fabric->links.count + 1, sizeof *keys);

    for (uint32_t node = 0; node < fabric->node_count; node++) {
        uint32_t first = adjacency.first[node];
        uint32_t count = adjacency.first[node + 1] - first;

        for (uint32_t i = 0; i < count; i++) {
            keys[i] = (uint64_t)read_link_member(fabric, adjacency.ids[first + i], offset) << 32 |
                      (first + i);
        }
        sort_keys(keys, count);
        for (uint32_t i = 0; i < count; i++) {
            ids[first + i] = adjacency.ids[(uint32_t)keys[i]];
        }
    }
    ds_free(fabric->ctx, keys);
    return (ds_adjacency){adjacency.first, ids};
}

static void assign_lanes(ds_fabric *fabric)
{
    const ds_link *previous = nullptr;

    fabric->neighbours = DS_NEW(fabric->ctx, uint32_t, fabric->links.count + 1);
    for (uint32_t i = 0; i < fabric->by_dst.first[fabric->node_count]; i++) {
        ds_link *link = &fabric->links.items[fabric->by_dst.ids[i]];
        bool is_parallel = previous && previous->src == link->src && previous->dst == link->dst;

        link->lane = is_parallel ? previous->lane + 1 : 0;
        fabric->neighbours[i] = link->dst;
        previous = link;
    }
}

void ds_fabric_index(ds_fabric *fabric)
{
    uint32_t *old_arrays[] = {fabric->scan.first, fabric->scan.ids, fabric->out.ids,
                              fabric->by_dst.ids, fabric->in.first, fabric->in.ids,
                              fabric->neighbours};
    bool has_dead_link = false;

    for (size_t i = 0; fabric->neighbours && i < G_N_ELEMENTS(old_arrays); i++) {
        ds_free(fabric->ctx, old_arrays[i]);
    }
    for (size_t i = 0; i < fabric->links.count; i++) {
        ds_link *link = &fabric->links.items[i];

        link->dead = link->dead || fabric->nodes[link->src].dead || fabric->nodes[link->dst].dead;
        has_dead_link = has_dead_link || link->dead;
    }

    ds_adjacency incoming = group_links(fabric, offsetof(ds_link, dst));

    fabric->in = sort_adjacency(fabric, incoming, offsetof(ds_link, dst_port));
    ds_free(fabric->ctx, incoming.ids);
    fabric->scan = group_links(fabric, offsetof(ds_link, src));
    fabric->out = sort_adjacency(fabric, fabric->scan, offsetof(ds_link, src_port));
    fabric->by_dst = sort_adjacency(fabric, fabric->out, offsetof(ds_link, dst));
    assign_lanes(fabric);

    fabric->severed = false;
    for (size_t i = 0; has_dead_link && !fabric->severed && i < fabric->links.count; i++) {
        const ds_link *link = &fabric->links.items[i];

        fabric->severed = link->dead && ds_link_count(fabric, link->src, link->dst) == 0;
    }
}

uint32_t ds_link_find(const ds_fabric *fabric, uint32_t src, uint32_t dst, uint32_t lane)
{
    uint32_t count;
    const uint32_t *links = ds_links_between(fabric, src, dst, &count);

    return lane < count ? links[lane] : DS_NONE;
}

uint32_t ds_link_count(const ds_fabric *fabric, uint32_t src, uint32_t dst)
{
    uint32_t count;

    ds_links_between(fabric, src, dst, &count);
    return count;
}
