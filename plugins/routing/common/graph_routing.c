/* The search graph has a group of vertices for each node, with one vertex per phase. A terminal's
 * group has only outgoing arcs. Its incoming arcs end in a second group, with the id
 * node_count + rank, so that no path passes through a terminal. */
#include "graph_routing.h"

#include "digraph.h"
#include "up_down.h"

enum { MAX_PHASES = 4, ALL_VCS_INDEX = MAX_PHASES };
enum { MAX_TABLE_BYTES = 1 << 30, MAX_PRECOMPUTED_BYTES = 1 << 26 };

/* The hop that an arc of the search graph represents. */
struct arc_label {
    uint32_t link;
    uint16_t next_phase;
    uint16_t vcs_index; /* in graph_routing.vc_masks */
};

/* The search target of a destination rank. */
struct target {
    uint32_t group; /* the rank's own, or that of the only router with a link to it */
    uint32_t index; /* in graph_routing.target_groups */
};

/* TARGETS_PER_TABLE consecutive entries of graph_routing.target_groups. */
struct target_batch {
    uint64_t *table;      /* nullptr until it is built */
    uint64_t search_cost; /* the arcs that on-demand searches have examined */
};

struct graph_routing {
    ds_context *ctx;
    const ds_fabric *fabric;
    uint32_t phase_count;
    uint8_t *link_directions;          /* from orient_links(); nullptr with one phase */
    uint64_t vc_masks[MAX_PHASES + 1]; /* by phase, and at ALL_VCS_INDEX */
    struct digraph graph;
    struct arc_label *arc_labels;
    struct target *targets; /* by rank */
    ds_counts target_groups;
    struct target_batch *batches;
    size_t batch_count;
    uint64_t table_cost; /* the arcs examined for the last table, or an estimate before the first */
    uint64_t table_bytes, total_table_bytes;
    struct bidirectional_bfs bfs;
};

uint32_t graph_routing_count_min_vcs(ds_context *ctx, const ds_fabric *fabric)
{
    return orient_links(ctx, fabric, DS_NEW(ctx, uint8_t, fabric->links.count)) ? 2 : 1;
}

uint32_t graph_routing_count_vc_classes(ds_context *ctx, const ds_fabric *fabric)
{
    return graph_routing_count_min_vcs(ctx, fabric) * MAX_PHASES / 2;
}

/* Orients the links, chooses the number of phases, and assigns each phase its VCs. */
static bool assign_phase_vcs(struct graph_routing *routing, uint32_t vc_count)
{
    routing->link_directions = DS_NEW(routing->ctx, uint8_t, routing->fabric->links.count);

    uint32_t phases_per_class =
        orient_links(routing->ctx, routing->fabric, routing->link_directions) ? 1 : 2;

    routing->phase_count = (uint32_t)ds_min((uint64_t)vc_count * phases_per_class, MAX_PHASES);
    if (routing->phase_count < 2) {
        return ds_refuse(routing->ctx, nullptr,
                         "this fabric has unidirectional links, so %s routing needs more virtual "
                         "channels to be deadlock-free; raise router.vcs",
                         ds_type_name(routing->ctx));
    }
    for (uint32_t phase = 0; phase < routing->phase_count; phase++) {
        routing->vc_masks[phase] = get_class_vcs(vc_count, phase / phases_per_class,
                                                 routing->phase_count / phases_per_class);
    }
    return true;
}

/* ---- Targets ---- */

static uint32_t find_target_group(const ds_fabric *fabric, uint32_t rank)
{
    uint32_t first = fabric->in.first[rank];

    if (fabric->nodes[rank].relays) {
        return rank;
    }
    if (fabric->in.first[rank + 1] == first + 1) {
        uint32_t predecessor = fabric->links.items[fabric->in.ids[first]].src;

        if (fabric->nodes[predecessor].relays) {
            return predecessor;
        }
    }
    return fabric->node_count + rank;
}

/* Searches breadth-first from `seed_rank` through unvisited nodes, and appends the target groups of
 * the ranks until the current batch is full. `group_slots` has 1 + each group's index, or 0. */
static void append_nearby_targets(struct graph_routing *routing, uint32_t seed_rank,
                                  bool *is_visited, uint32_t *queue, uint32_t *group_slots)
{
    const ds_fabric *fabric = routing->fabric;
    ds_counts *groups = &routing->target_groups;
    size_t batch_end = (groups->count / TARGETS_PER_TABLE + 1) * TARGETS_PER_TABLE;
    uint32_t head = 0;
    uint32_t tail = 1;

    queue[0] = seed_rank;
    is_visited[seed_rank] = true;
    for (; head < tail && groups->count < batch_end; head++) {
        uint32_t node = queue[head];

        if (node < fabric->ranks && group_slots[routing->targets[node].group] == 0) {
            *DS_PUSH(routing->ctx, groups) = routing->targets[node].group;
            group_slots[routing->targets[node].group] = (uint32_t)groups->count;
        }
        for (uint32_t i = fabric->by_dst.first[node]; i < fabric->by_dst.first[node + 1]; i++) {
            if (!is_visited[fabric->neighbours[i]]) {
                is_visited[fabric->neighbours[i]] = true;
                queue[tail++] = fabric->neighbours[i];
            }
        }
    }
    for (; head < tail; head++) {
        is_visited[queue[head]] = false;
    }
}

static void assign_targets(struct graph_routing *routing)
{
    const ds_fabric *fabric = routing->fabric;
    ds_context *ctx = routing->ctx;
    bool *is_visited = DS_NEW(ctx, bool, fabric->node_count);
    uint32_t *queue = DS_NEW(ctx, uint32_t, fabric->node_count);
    uint32_t *group_slots = DS_NEW(ctx, uint32_t, fabric->node_count + fabric->ranks);

    routing->targets = DS_NEW(ctx, struct target, fabric->ranks);
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        routing->targets[rank].group = find_target_group(fabric, rank);
    }
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        if (!is_visited[rank]) {
            append_nearby_targets(routing, rank, is_visited, queue, group_slots);
        }
        assert(group_slots[routing->targets[rank].group] > 0);
        routing->targets[rank].index = group_slots[routing->targets[rank].group] - 1;
    }
    routing->batch_count = ds_ceil_div(routing->target_groups.count, TARGETS_PER_TABLE);
    routing->batches = DS_NEW(ctx, struct target_batch, routing->batch_count);
    ds_free(ctx, is_visited);
    ds_free(ctx, queue);
    ds_free(ctx, group_slots);
}

/* ---- The search graph ---- */

static bool is_link_permitted(const struct graph_routing *routing, uint32_t link_id, uint32_t phase)
{
    return !routing->link_directions ||
           routing->link_directions[link_id] & (phase % 2 ? LINK_DOWN : LINK_UP);
}

/* Writes the arcs from `node` in `phase`, starting at index `arc`. Returns the next index. */
static uint32_t add_arcs(struct graph_routing *routing, uint32_t node, uint32_t phase, uint32_t arc)
{
    const ds_fabric *fabric = routing->fabric;
    bool has_router = fabric->nodes[node].relays;
    const ds_adjacency *links = has_router ? &fabric->by_dst : &fabric->out;

    for (uint32_t i = links->first[node]; i < links->first[node + 1]; i++) {
        uint32_t link_id = links->ids[i];
        uint32_t neighbor = has_router ? fabric->neighbours[i] : fabric->links.items[link_id].dst;
        uint32_t next_phase = is_link_permitted(routing, link_id, phase) ? phase : phase + 1;
        bool neighbor_has_router = fabric->nodes[neighbor].relays;
        uint32_t group = neighbor_has_router ? neighbor : fabric->node_count + neighbor;

        if (next_phase >= routing->phase_count ||
            !is_link_permitted(routing, link_id, next_phase)) {
            continue;
        }
        /* An arc to a terminal is needed only if that terminal is a target itself. */
        if (neighbor_has_router ||
            (neighbor < fabric->ranks && routing->targets[neighbor].group == group)) {
            routing->arc_labels[arc] = (struct arc_label){
                .link = link_id,
                .next_phase = (uint16_t)next_phase,
                .vcs_index =
                    has_router && neighbor_has_router ? (uint16_t)next_phase : ALL_VCS_INDEX};
            routing->graph.out.neighbors[arc++] = group * routing->phase_count + next_phase;
        }
    }
    return arc;
}

static void build_search_graph(struct graph_routing *routing)
{
    const ds_fabric *fabric = routing->fabric;
    struct digraph *graph = &routing->graph;
    size_t max_arc_count = fabric->links.count * routing->phase_count;

    graph->group_size = routing->phase_count;
    graph->vertex_count = (fabric->node_count + fabric->ranks) * routing->phase_count;
    graph->out = (struct arc_lists){DS_NEW(routing->ctx, uint32_t, graph->vertex_count + 1),
                                    DS_NEW(routing->ctx, uint32_t, max_arc_count)};
    routing->arc_labels = DS_NEW(routing->ctx, struct arc_label, max_arc_count);
    for (uint32_t vertex = 0; vertex < graph->vertex_count; vertex++) {
        uint32_t node = vertex / routing->phase_count;
        uint32_t phase = vertex % routing->phase_count;
        uint32_t arc = graph->out.first[vertex];
        bool can_send = node < fabric->node_count && (phase == 0 || fabric->nodes[node].relays);

        graph->out.first[vertex + 1] = can_send ? add_arcs(routing, node, phase, arc) : arc;
    }
    digraph_build_in_arcs(routing->ctx, graph);
}

static void build_table(struct graph_routing *routing, size_t batch_index)
{
    size_t first = batch_index * TARGETS_PER_TABLE;
    uint32_t count = (uint32_t)ds_min(routing->target_groups.count - first, TARGETS_PER_TABLE);
    uint64_t *table = DS_NEW(routing->ctx, uint64_t, digraph_count_arcs(&routing->graph));

    assert(!routing->batches[batch_index].table);
    routing->batches[batch_index].table = table;
    routing->total_table_bytes += routing->table_bytes;
    routing->table_cost = fill_routing_table(routing->ctx, &routing->graph,
                                             &routing->target_groups.items[first], count, table);
}

struct graph_routing *graph_routing_create(ds_context *ctx, const ds_fabric *fabric,
                                           uint32_t vc_count, enum path_policy policy,
                                           ds_routing_traits *traits)
{
    struct graph_routing *routing = DS_NEW(ctx, struct graph_routing, 1);

    *routing = (struct graph_routing){.ctx = ctx, .fabric = fabric, .phase_count = 1};
    routing->vc_masks[0] = routing->vc_masks[ALL_VCS_INDEX] = get_all_vcs(vc_count);
    if (policy == UP_DOWN_PATHS && vc_count > 0 && !assign_phase_vcs(routing, vc_count)) {
        return nullptr;
    }
    assign_targets(routing);
    build_search_graph(routing);
    routing->bfs = bidirectional_bfs_create(ctx, &routing->graph);
    routing->table_cost = UINT64_C(8) * digraph_count_arcs(&routing->graph);
    routing->table_bytes = digraph_count_arcs(&routing->graph) * sizeof(uint64_t);
    traits->max_hops = find_max_out_degree(fabric);
    traits->stages = routing->phase_count;
    traits->detours = true;
    /* With all tables built, lookups are read-only, so the flit network can use several threads. */
    traits->caches = vc_count == 0 || ds_threads(ctx) <= 1 ||
                     routing->batch_count * routing->table_bytes > MAX_PRECOMPUTED_BYTES;
    for (size_t i = 0; !traits->caches && i < routing->batch_count; i++) {
        build_table(routing, i);
    }
    return routing;
}

/* ---- Route lookup ---- */

/* Lists the arcs from `vertex` that start a shortest path, and returns their number. It stores
 * their indices in hops[].link. Only for speed, the loop has no branch. */
static uint32_t look_up_arcs(const struct graph_routing *routing, uint32_t vertex,
                             struct target target, ds_hop *hops)
{
    const uint64_t *table = routing->batches[target.index / TARGETS_PER_TABLE].table;
    const uint32_t end = routing->graph.out.first[vertex + 1];
    uint32_t count = 0;

    for (uint32_t arc = routing->graph.out.first[vertex]; arc < end; arc++) {
        hops[count].link = arc;
        count += table[arc] >> target.index % TARGETS_PER_TABLE & 1;
    }
    return count;
}

/* look_up_arcs() for a target whose batch has no table. It builds the table when that pays off. */
static uint32_t search_arcs(struct graph_routing *routing, uint32_t vertex, struct target target,
                            ds_hop *hops)
{
    const struct arc_lists out = routing->graph.out;
    struct bidirectional_bfs *bfs = &routing->bfs;
    struct target_batch *batch = &routing->batches[target.index / TARGETS_PER_TABLE];
    uint32_t count = 0;

    if (bidirectional_bfs_get_level(bfs, vertex, target.group) == 0) {
        batch->search_cost += bidirectional_bfs_run(bfs, vertex, target.group);
    }

    uint32_t level = bidirectional_bfs_get_level(bfs, vertex, target.group);

    for (uint32_t arc = out.first[vertex]; level > 1 && arc < out.first[vertex + 1]; arc++) {
        hops[count].link = arc;
        count += bidirectional_bfs_get_level(bfs, out.neighbors[arc], target.group) == level - 1;
    }
    if (batch->search_cost > routing->table_cost / 4 &&
        routing->total_table_bytes + routing->table_bytes <= MAX_TABLE_BYTES) {
        build_table(routing, target.index / TARGETS_PER_TABLE);
    }
    return count;
}

uint32_t graph_routing_list_hops(struct graph_routing *routing, uint32_t node, uint32_t dst,
                                 uint32_t phase, ds_hop *hops)
{
    struct target target = routing->targets[dst];
    uint32_t vertex = node * routing->phase_count + phase;
    bool has_table = routing->batches[target.index / TARGETS_PER_TABLE].table != nullptr;
    uint32_t count;

    assert(phase < routing->phase_count);
    if (node == dst) {
        return 0;
    }
    /* The last hop to a terminal is not in the graph, and an adjacent `dst` needs no search. */
    if (node == target.group || (!has_table && routing->phase_count == 1)) {
        count = list_hops_to_neighbor(routing->fabric, node, dst, phase,
                                      routing->vc_masks[ALL_VCS_INDEX], hops);
        if (count > 0) {
            return count;
        }
    }
    count = has_table ? look_up_arcs(routing, vertex, target, hops)
                      : search_arcs(routing, vertex, target, hops);
    for (uint32_t i = 0; i < count; i++) {
        struct arc_label label = routing->arc_labels[hops[i].link];

        hops[i] = (ds_hop){.link = label.link,
                           .stage = label.next_phase,
                           .vcs = routing->vc_masks[label.vcs_index]};
    }
    return count;
}
