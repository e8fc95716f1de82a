/* Orients links by breadth-first spanning forests: see up_down.h. */
#include "up_down.h"

enum traversal { BIDIRECTIONAL_EDGES, OUTGOING_LINKS, INCOMING_LINKS };

struct spanning_forest {
    uint32_t *visit_order; /* by node, from 1; 0 for a terminal */
    uint32_t *roots;       /* by node */
};

/* Roots are tried from the highest node id down: in a tree of switches, that is a top-level one. */
static struct spanning_forest build_spanning_forest(ds_context *ctx, const ds_fabric *fabric,
                                                    enum traversal traversal)
{
    const ds_adjacency *links = traversal == INCOMING_LINKS ? &fabric->in : &fabric->out;
    struct spanning_forest forest = {DS_NEW(ctx, uint32_t, fabric->node_count),
                                     DS_NEW(ctx, uint32_t, fabric->node_count)};
    uint32_t *queue = DS_NEW(ctx, uint32_t, fabric->node_count);
    uint32_t head = 0;
    uint32_t tail = 0;

    for (uint32_t root = fabric->node_count; root-- > 0;) {
        if (forest.visit_order[root] == 0 && fabric->nodes[root].relays) {
            queue[tail++] = root;
            forest.visit_order[root] = tail;
        }
        for (; head < tail; head++) {
            uint32_t node = queue[head];

            forest.roots[node] = root;
            for (uint32_t i = links->first[node]; i < links->first[node + 1]; i++) {
                const ds_link *link = &fabric->links.items[links->ids[i]];
                uint32_t neighbor = traversal == INCOMING_LINKS ? link->src : link->dst;

                if (forest.visit_order[neighbor] == 0 && fabric->nodes[neighbor].relays &&
                    (traversal != BIDIRECTIONAL_EDGES ||
                     ds_link_count(fabric, neighbor, node) > 0)) {
                    queue[tail++] = neighbor;
                    forest.visit_order[neighbor] = tail;
                }
            }
        }
    }
    ds_free(ctx, queue);
    return forest;
}

static bool has_link_between_trees(const ds_fabric *fabric, struct spanning_forest forest)
{
    for (size_t i = 0; i < fabric->links.count; i++) {
        const ds_link *link = &fabric->links.items[i];

        if (!link->dead && ds_joins_routers(fabric, link) &&
            forest.roots[link->src] != forest.roots[link->dst]) {
            return true;
        }
    }
    return false;
}

bool orient_links(ds_context *ctx, const ds_fabric *fabric, uint8_t *directions)
{
    struct spanning_forest up = build_spanning_forest(ctx, fabric, BIDIRECTIONAL_EDGES);
    struct spanning_forest down = up;
    bool needs_two_forests = has_link_between_trees(fabric, up);

    if (needs_two_forests) {
        up = build_spanning_forest(ctx, fabric, INCOMING_LINKS);
        down = build_spanning_forest(ctx, fabric, OUTGOING_LINKS);
    }
    for (size_t i = 0; i < fabric->links.count; i++) {
        const ds_link *link = &fabric->links.items[i];

        directions[i] = LINK_UP | LINK_DOWN; /* a terminal's link is in no cycle */
        if (ds_joins_routers(fabric, link)) {
            directions[i] =
                (up.visit_order[link->dst] < up.visit_order[link->src] ? LINK_UP : 0) |
                (down.visit_order[link->dst] > down.visit_order[link->src] ? LINK_DOWN : 0);
        }
    }
    return needs_two_forests;
}
