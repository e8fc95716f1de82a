/* A dragonfly. The routers of a group are fully connected by "local" links, and each pair of groups
 * by the same number of "global" links. Any remaining global ports are unused.
 *
 * Global port j of group g is on router j / global_links, and leads to group
 * (g + 1 + j mod (groups - 1)) mod groups. Routing is minimal: local, global, local. Hops in the
 * destination group use a second layer of virtual channels, which prevents deadlock. */
#include "topologies/common/grid_builder.h"

#include <glib.h>

struct dragonfly {
    uint32_t groups, routers, concentration, global_links;
    uint32_t ranks;
    uint32_t links_per_group_pair;
};

static uint32_t get_router_node(const struct dragonfly *dragonfly, uint32_t group, uint32_t router)
{
    return dragonfly->ranks + group * dragonfly->routers + router;
}

static uint32_t get_global_neighbor(const struct dragonfly *dragonfly, uint32_t group,
                                    uint32_t port)
{
    uint32_t other_group_count = dragonfly->groups - 1;
    uint32_t group_offset = port % other_group_count + 1;
    uint32_t remote_port =
        port / other_group_count * other_group_count + other_group_count - group_offset;

    return get_router_node(dragonfly, (group + group_offset) % dragonfly->groups,
                           remote_port / dragonfly->global_links);
}

/* Selects one of the global links to the group of `dst`, for a router that has none of them.
 * `earlier_count` of those links are on lower-numbered routers. Shift traffic gives the ranks of
 * all such routers consecutive sequence numbers, so the load is as even as under uniform traffic.
 */
static uint32_t select_global_link(const struct dragonfly *dragonfly, uint32_t earlier_count,
                                   uint32_t dst)
{
    uint32_t link_count = dragonfly->links_per_group_pair;
    uint32_t linkless_router_count = dragonfly->routers - MIN(link_count, dragonfly->routers - 1);
    uint32_t sequence_number =
        dst % dragonfly->concentration * linkless_router_count + dst / dragonfly->concentration;

    return (sequence_number + link_count - MIN(earlier_count, link_count)) % link_count;
}

static ds_guide_step get_next_hops(const void *state, uint32_t node, uint32_t dst)
{
    const struct dragonfly *dragonfly = state;
    uint32_t dst_router = dragonfly->ranks + dst / dragonfly->concentration;

    if (node < dragonfly->ranks) {
        return make_single_hop(dragonfly->ranks + node / dragonfly->concentration, 0);
    }
    uint32_t group = (node - dragonfly->ranks) / dragonfly->routers;
    uint32_t dst_group = (dst_router - dragonfly->ranks) / dragonfly->routers;

    if (group == dst_group) {
        return make_single_hop(node == dst_router ? dst : dst_router, 1);
    }
    /* Ports base_port + i * stride lead to dst_group. This router has [first_port, end_port). */
    uint32_t stride = dragonfly->groups - 1;
    uint32_t base_port = (dst_group + dragonfly->groups - group) % dragonfly->groups - 1;
    uint32_t first_port = (node - dragonfly->ranks) % dragonfly->routers * dragonfly->global_links;
    uint32_t end_port =
        MIN(first_port + dragonfly->global_links, dragonfly->links_per_group_pair * stride);
    uint32_t port = first_port + (base_port + stride - first_port % stride) % stride;

    if (port < end_port) { /* this router has a global link to dst_group */
        uint32_t last_port = port + (end_port - 1 - port) / stride * stride;

        return (ds_guide_step){.first = get_global_neighbor(dragonfly, group, port),
                               .last = get_global_neighbor(dragonfly, group, last_port)};
    }
    port = select_global_link(dragonfly, port / stride, dst) * stride + base_port;
    return make_single_hop(get_router_node(dragonfly, group, port / dragonfly->global_links), 0);
}

static void add_group_links(const struct dragonfly *dragonfly, uint32_t group, ds_fabric *fabric)
{
    for (uint32_t a = 0; a < dragonfly->routers; a++) {
        for (uint32_t b = a + 1; b < dragonfly->routers; b++) {
            add_edge(fabric, get_router_node(dragonfly, group, a),
                     get_router_node(dragonfly, group, b), CLASS_ATTRIBUTES("local"));
        }
    }
    for (uint32_t port = 0; port < dragonfly->links_per_group_pair * (dragonfly->groups - 1);
         port++) {
        add_link(fabric, get_router_node(dragonfly, group, port / dragonfly->global_links),
                 get_global_neighbor(dragonfly, group, port), CLASS_ATTRIBUTES("global"));
    }
}

static bool dragonfly_build(ds_context *ctx, void *state, ds_fabric *fabric)
{
    struct dragonfly *dragonfly = state;
    uint64_t router_count = multiply_saturating(dragonfly->groups, dragonfly->routers);
    uint32_t ports_per_group = dragonfly->routers * dragonfly->global_links;

    if (dragonfly->groups > ports_per_group + 1) {
        return ds_refuse(ctx, "groups",
                         "%u routers with %u global links each can join at most %u groups, not %u",
                         dragonfly->routers, dragonfly->global_links, ports_per_group + 1,
                         dragonfly->groups);
    }
    dragonfly->ranks = (uint32_t)multiply_saturating(router_count, dragonfly->concentration);
    dragonfly->links_per_group_pair = ports_per_group / (dragonfly->groups - 1);
    if (!ds_fabric_nodes(fabric, dragonfly->ranks, router_count) ||
        !ds_fabric_reserve(fabric,
                           router_count * (2 * dragonfly->concentration + dragonfly->routers - 1 +
                                           dragonfly->global_links))) {
        return false;
    }
    for (uint32_t rank = 0; rank < dragonfly->ranks; rank++) {
        add_terminal(fabric, rank, dragonfly->ranks + rank / dragonfly->concentration,
                     CLASS_ATTRIBUTES("terminal"));
    }
    for (uint32_t group = 0; group < dragonfly->groups; group++) {
        add_group_links(dragonfly, group, fabric);
    }
    lay_out_circle(fabric, 0, dragonfly->ranks);
    for (uint32_t router = 0; router < router_count; router++) {
        const ds_node *rank = &fabric->nodes[(size_t)router * dragonfly->concentration];

        fabric->nodes[dragonfly->ranks + router].x = 0.8F * rank->x;
        fabric->nodes[dragonfly->ranks + router].y = 0.8F * rank->y;
    }
    fabric->dimensions = 3;
    fabric->extent[0] = dragonfly->concentration;
    fabric->extent[1] = dragonfly->routers;
    fabric->extent[2] = dragonfly->groups;
    fabric->guide = (ds_guide){.step = get_next_hops, .state = dragonfly, .layers = 2};
    return true;
}

static const ds_field fields[] = {
    DS_COUNT(struct dragonfly, groups, "8", "Groups of routers", .min = 2, .max = DS_MAX_RANKS),
    DS_COUNT(struct dragonfly, routers, "4", "Routers in a group", .min = 1, .max = 4096),
    DS_COUNT(struct dragonfly, concentration, "2", "Ranks on a router", .min = 1, .max = 4096),
    DS_COUNT(struct dragonfly, global_links, "2", "Ports of a router that lead to other groups",
             .min = 1, .max = 4096),
    DS_END,
};

DS_TOPOLOGY(dragonfly, struct dragonfly, dragonfly_build, .fields = fields,
            .summary = "Fully connected groups of fully connected routers");
