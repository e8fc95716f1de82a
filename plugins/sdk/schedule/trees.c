/* Converts spanning trees into the steps of a schedule. */
#include "plugins/sdk/internal/arrays.h"

#include <desim/trees.h>

/* In a reduction, an edge's queue position is this minus its step, in every tree. */
constexpr uint32_t MAX_QUEUE_POSITION = UINT32_C(1) << 30;

enum direction { TO_ROOT, FROM_ROOT };

const ds_field ds_tree_fields[] = {
    DS_BOOL(ds_tree_options, barrier, "false",
            "No rank starts an all-reduce's broadcast until all have finished reducing"),
    DS_BOOL(ds_tree_options, pad, "false", "Pad every transfer to full chunks and packets"),
    DS_END,
};

void ds_tree_add(ds_context *ctx, ds_tree *tree, uint32_t parent, uint32_t child, uint32_t step,
                 const uint32_t *path, uint32_t hop_count)
{
    *DS_PUSH(ctx, &tree->branches) =
        (ds_branch){parent, child, step, (uint32_t)tree->links.count, hop_count};
    for (uint32_t i = 0; i < hop_count; i++) {
        *DS_PUSH(ctx, &tree->links) = path[i];
    }
}

void ds_tree_clear(ds_context *ctx, ds_tree *tree)
{
    FREE_ALL(ctx, tree->branches.items, tree->links.items);
    *tree = (ds_tree){.root = tree->root, .inward = tree->inward};
}

/* Prefers the same lane. Returns DS_NONE if there is no reverse link. */
static uint32_t find_reverse_link(const ds_fabric *fabric, uint32_t link_id)
{
    const ds_link *link = &fabric->links.items[link_id];
    uint32_t same_lane = ds_link_find(fabric, link->dst, link->src, link->lane);

    return same_lane != DS_NONE ? same_lane : ds_link_find(fabric, link->dst, link->src, 0);
}

/* The transfer stays routed if some link of `path` has no reverse. */
static void use_reverse_path(ds_schedule *schedule, ds_val transfer, const uint32_t *path,
                             uint32_t hop_count)
{
    uint32_t single_link = DS_NONE; /* Only for speed: most paths need no allocation. */
    uint32_t *reverse = hop_count > 1 ? DS_NEW(schedule->ctx, uint32_t, hop_count) : &single_link;
    bool is_complete = true;

    for (uint32_t i = 0; is_complete && i < hop_count; i++) {
        reverse[i] =
            find_reverse_link(&schedule->collective.network->fabric, path[hop_count - 1 - i]);
        is_complete = reverse[i] != DS_NONE;
    }
    if (is_complete) {
        ds_use_path(schedule, transfer, reverse, hop_count);
    }
    if (hop_count > 1) {
        ds_free(schedule->ctx, reverse);
    }
}

static ds_val transfer_along_edge(ds_schedule *schedule, const ds_tree *tree, const ds_branch *edge,
                                  ds_val value, enum direction direction)
{
    bool is_to_root = direction == TO_ROOT;
    ds_val transfer = ds_transfer(schedule, value, is_to_root ? edge->parent : edge->child);

    if (edge->hops > 0 && is_to_root == tree->inward) {
        ds_use_path(schedule, transfer, &tree->links.items[edge->path], edge->hops);
    } else if (edge->hops > 0) {
        use_reverse_path(schedule, transfer, &tree->links.items[edge->path], edge->hops);
    }
    if (edge->step != DS_NONE) {
        ds_queue(schedule, transfer, is_to_root ? MAX_QUEUE_POSITION - edge->step : edge->step);
    }
    return transfer;
}

/* Returns the edge indices by ascending height of the child's subtree, and then by descending
 * index. Partial sums can arrive in this order, so no addition waits for a later one. */
static uint32_t *sort_edges_by_height(const ds_schedule *schedule, const ds_tree *tree)
{
    size_t edge_count = tree->branches.count;
    uint32_t *heights = DS_NEW(schedule->ctx, uint32_t, schedule->collective.members);
    uint32_t *keys = DS_NEW(schedule->ctx, uint32_t, edge_count); /* last edge first */

    for (size_t i = 0; i < edge_count; i++) {
        const ds_branch *edge = &tree->branches.items[edge_count - 1 - i];

        keys[i] = heights[edge->child];
        heights[edge->parent] = (uint32_t)ds_max(heights[edge->parent], keys[i] + 1);
    }
    ds_adjacency sorted = ds_group_by(schedule->ctx, keys, edge_count, sizeof *keys, 0, edge_count);

    for (size_t i = 0; i < edge_count; i++) {
        sorted.ids[i] = (uint32_t)edge_count - 1 - sorted.ids[i];
    }
    FREE_ALL(schedule->ctx, heights, keys, sorted.first);
    return sorted.ids;
}

/* A member's partial sum starts as its input. That of a relay is DS_NONE until data arrives. */
static ds_val get_partial_sum(ds_schedule *schedule, const ds_val *sums, uint32_t member,
                              uint32_t piece)
{
    if (sums[member] != DS_NONE || ds_is_excluded(schedule, member)) {
        return sums[member];
    }
    return ds_input(schedule, member, piece);
}

ds_val ds_tree_reduce(ds_schedule *schedule, const ds_tree *tree, uint32_t piece)
{
    uint32_t *edge_order = sort_edges_by_height(schedule, tree);
    ds_val *sums = NEW_NONE_IDS(schedule->ctx, schedule->collective.members);

    for (size_t i = 0; i < tree->branches.count; i++) {
        const ds_branch *edge = &tree->branches.items[edge_order[i]];
        ds_val child_sum = get_partial_sum(schedule, sums, edge->child, piece);

        if (child_sum != DS_NONE) {
            ds_val received = transfer_along_edge(schedule, tree, edge, child_sum, TO_ROOT);
            ds_val local = get_partial_sum(schedule, sums, edge->parent, piece);

            sums[edge->parent] = local == DS_NONE ? received : ds_sum(schedule, received, local);
        }
    }
    ds_val total = get_partial_sum(schedule, sums, tree->root, piece);

    FREE_ALL(schedule->ctx, edge_order, sums);
    return total;
}

void ds_tree_broadcast(ds_schedule *schedule, const ds_tree *tree, ds_val value)
{
    ds_val *copies = NEW_NONE_IDS(schedule->ctx, schedule->collective.members);

    copies[tree->root] = value;
    if (!ds_is_excluded(schedule, tree->root)) {
        ds_keep(schedule, value);
    }
    for (size_t i = 0; i < tree->branches.count; i++) {
        const ds_branch *edge = &tree->branches.items[i];

        copies[edge->child] =
            transfer_along_edge(schedule, tree, edge, copies[edge->parent], FROM_ROOT);
        if (!ds_is_excluded(schedule, edge->child)) {
            ds_keep(schedule, copies[edge->child]);
        }
    }
    ds_free(schedule->ctx, copies);
}

void ds_tree_run(ds_schedule *schedule, const ds_tree *tree, uint32_t piece)
{
    ds_phase(schedule, 0);
    if (!ds_op_reduces(schedule->collective.op)) {
        ds_tree_broadcast(schedule, tree, ds_input(schedule, tree->root, piece));
        return;
    }
    ds_val total = ds_tree_reduce(schedule, tree, piece);

    if (schedule->collective.op == DS_ALLREDUCE) {
        ds_phase(schedule, 1);
        ds_tree_broadcast(schedule, tree, total);
    } else {
        ds_keep(schedule, total);
    }
}

bool ds_tree_block(ds_schedule *schedule, const ds_tree_options *options, uint64_t piece_elements,
                   uint64_t chunk_bytes)
{
    const ds_collective *collective = &schedule->collective;
    uint64_t chunk_elements =
        chunk_bytes ? chunk_bytes / collective->element_bytes : piece_elements;
    uint64_t round_count = ds_ceil_div(piece_elements, ds_max(chunk_elements, 1));
    ds_block block = {.rounds = (uint32_t)round_count};

    if (round_count >= DS_NONE) {
        return ds_refuse(schedule->ctx, nullptr, "%s in chunks of %s is more than %u rounds",
                         ds_show_size(ds_collective_bytes(collective)).text,
                         ds_show_size(chunk_bytes).text, DS_NONE - 1);
    }
    if (options->pad && collective->elements > 0) {
        uint64_t payload = collective->network ? collective->network->payload : 0;

        block.pad_bytes = chunk_bytes ? chunk_bytes : piece_elements * collective->element_bytes;
        if (payload > 0) {
            block.pad_bytes = ds_ceil_div(block.pad_bytes, payload) * payload;
        }
    }
    schedule->barrier = options->barrier;
    ds_block_begin(schedule, block);
    return true;
}

void ds_unpin_off_route_paths(ds_schedule *schedule)
{
    const ds_network_model *network = schedule->collective.network;
    ds_hop *hops = DS_NEW(schedule->ctx, ds_hop, network->routing_traits.max_hops + 1);
    size_t unpinned_count = 0;

    for (size_t i = 0; i < schedule->steps.count; i++) {
        ds_step *step = &schedule->steps.items[i];

        if (step->hops > 1 &&
            !ds_is_routed_path(network, &schedule->paths.items[step->path], step->hops, hops)) {
            step->hops = 0;
            unpinned_count++;
        }
    }
    ds_free(schedule->ctx, hops);
    if (unpinned_count > 0) {
        const char *prefix =
            schedule->remark ? ds_printf(schedule->ctx, "%s; ", schedule->remark) : "";

        schedule->remark =
            ds_printf(schedule->ctx, "%s%zu paths that could deadlock are left to the routing",
                      prefix, unpinned_count);
    }
}

void ds_report_barrier_effect(ds_context *ctx, ds_op op)
{
    ds_report_effect(ctx, "barrier", op == DS_ALLREDUCE,
                     "it separates the two phases of allreduce, and %s has one", ds_op_name(op));
}
