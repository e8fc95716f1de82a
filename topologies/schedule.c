/* The fabric of a schedule file: the topology that it states, or else the links that it uses. */
#include "plugins/formats/common/schedule_file.h"

struct schedule_topology {
    const char *path;
    bool two_way;
};

static void add_used_link(struct import *import, uint32_t src, struct route_hop hop)
{
    uint32_t lane_count = hop.lane == DS_NONE ? 1 : hop.lane + 1;

    *DS_PUSH(import->ctx, &import->links) = (struct imported_link){src, hop.node, lane_count, 1};
}

static bool collect_used_links(struct import *import)
{
    const ds_schedule *schedule = import->schedule;

    if (schedule->stages) {
        return REPORT_MALFORMED(import, "a schedule of stages names no fabric");
    }
    for (size_t i = 0; i < schedule->blocks.count; i++) {
        if (schedule->blocks.items[i].rotates) {
            return REPORT_MALFORMED(import,
                                    "a schedule that rotates fits any fabric, and names none");
        }
    }
    for (ds_val value = 0; value < schedule->steps.count; value++) {
        const ds_step *step = &schedule->steps.items[value];
        struct route route = get_route(import, value);
        if (step->kind != DS_STEP_TRANSFER) {
            continue;
        }
        uint32_t node = schedule->steps.items[step->a].member;
        if (route.hop_count == 0) {
            add_used_link(import, node, (struct route_hop){step->member, DS_NONE});
        }
        for (uint32_t i = route.first_hop; i < route.first_hop + route.hop_count; i++) {
            add_used_link(import, node, import->hops.items[i]);
            node = import->hops.items[i].node;
        }
    }
    return true;
}

/* By src, then by dst, then by descending lane_count. */
static int compare_links_by_endpoints(const void *left, const void *right)
{
    const struct imported_link *a = left;
    const struct imported_link *b = right;

    if (a->src != b->src) {
        return ds_compare(a->src, b->src);
    }
    return a->dst != b->dst ? ds_compare(a->dst, b->dst) : ds_compare(b->lane_count, a->lane_count);
}

/* Of the links between each ordered pair of nodes, keeps the one with the most lanes. */
static void remove_duplicate_links(struct import *import)
{
    struct imported_link *links = import->links.items;
    size_t unique_count = 1;

    if (import->links.count == 0) {
        return;
    }
    qsort(links, import->links.count, sizeof *links, compare_links_by_endpoints);
    for (size_t i = 1; i < import->links.count; i++) {
        if (links[i].src != links[unique_count - 1].src ||
            links[i].dst != links[unique_count - 1].dst) {
            links[unique_count++] = links[i];
        }
    }
    import->links.count = unique_count;
}

static bool add_links_to_fabric(struct import *import, ds_fabric *fabric)
{
    const struct imported_link *links = import->links.items;
    uint32_t rank_count = import->schedule->collective.members;
    uint32_t node_count = rank_count;

    for (size_t i = 0; i < import->links.count; i++) {
        consume_entries(import, links[i].lane_count, "the number of links");
        node_count = MAX(node_count, MAX(links[i].src, links[i].dst) + 1);
    }
    if (import->has_failed || !ds_fabric_nodes(fabric, rank_count, node_count - rank_count)) {
        return false;
    }
    for (size_t i = 0; i < import->links.count; i++) {
        for (uint32_t lane = 0; lane < links[i].lane_count; lane++) {
            ds_link_add(fabric, links[i].src, links[i].dst)->width = links[i].width;
        }
    }
    return true;
}

static bool schedule_build(ds_context *ctx, void *state, ds_fabric *fabric)
{
    const struct schedule_topology *topology = state;
    /* The default is documented as this graph key, for any type of collective. Binding that
     * component would count as a use of it, which would hide that a collective has no effect. */
    const char *default_path =
        ds_as_text(ds_lookup(ds_graph_of(ctx), "components.collective.path"));
    struct import import;

    if (!topology->path && !default_path) {
        return ds_refuse(ctx, "path", "name a schedule file, here or in collective.path");
    }
    if (!import_schedule(ctx, topology->path ? topology->path : default_path, &import)) {
        return false;
    }
    clear_location(&import);
    if (import.topology_error) {
        return REPORT_MALFORMED(&import, "its topology cannot be a fabric: %s",
                                import.topology_error);
    }
    if (import.links.count == 0 && !collect_used_links(&import)) {
        return false;
    }
    for (size_t i = import.links.count; topology->two_way && i > 0; i--) {
        struct imported_link reversed = reverse_link(import.links.items[i - 1]);
        *DS_PUSH(ctx, &import.links) = reversed;
    }
    remove_duplicate_links(&import);
    bool succeeded = add_links_to_fabric(&import, fabric);
    ds_schedule_free(import.schedule);
    return succeeded;
}

static const ds_field fields[] = {
    DS_INPUT_PATH(struct schedule_topology, path, DS_OPTIONAL,
                  "The schedule file; by default that of collective.path"),
    DS_BOOL(struct schedule_topology, two_way, "false",
            "Add the reverse of every link, which reversing an all-gather needs"),
    DS_END,
};

DS_TOPOLOGY(schedule, struct schedule_topology, schedule_build, .fields = fields,
            .summary = "The topology that a schedule file states, or the links that it uses");
