/* Translates TE-CCL's flows to a schedule. Epochs order the transfers of each link, and are not
 * barriers. A switch's multicast becomes one transfer per receiver. */
#include "read.h"

#include <math.h>

constexpr double VOLUME_TOLERANCE = 1e-3;

struct translator {
    struct import *import;
    const struct flow_set *set;
    ds_counts gpus, switches; /* the file's numbers, ascending; the index of a GPU is its rank */
};

static void add_node(ds_context *ctx, GHashTable *seen, ds_counts *nodes, uint32_t node)
{
    if (g_hash_table_add(seen, GUINT_TO_POINTER(node))) { /* NOLINT(performance-no-int-to-ptr) */
        *DS_PUSH(ctx, nodes) = node;
    }
}

/* Returns the index of `node` in `sorted`, or DS_NONE. */
static uint32_t find_node(const ds_counts *sorted, uint32_t node)
{
    const uint32_t *found = bsearch(&node, sorted->items, sorted->count, sizeof node, ds_by_number);

    return found ? (uint32_t)(found - sorted->items) : DS_NONE;
}

/* Lists the GPUs and the switches, and begins the schedule. */
static bool begin_translation(struct translator *translator, const struct flow_set *set, ds_op op)
{
    struct import *import = set->import;
    g_autoptr(GHashTable) seen = g_hash_table_new(nullptr, nullptr);
    ds_counts gpus = {};
    ds_counts switches = {};

    clear_location(import);
    if (set->flows.count == 0) {
        REPORT_MALFORMED(import, "the file lists no transfer");
        return false;
    }
    for (size_t i = 0; i < set->flows.count; i++) {
        const struct flow *flow = &set->flows.items[i];
        add_node(import->ctx, seen, &gpus, flow->origin);
        add_node(import->ctx, seen, &gpus, flow->target);
        add_node(import->ctx, seen, &gpus, flow->src);
        add_node(import->ctx, seen, &gpus, flow->dst);
    }
    assert(gpus.items);
    qsort(gpus.items, gpus.count, sizeof *gpus.items, ds_by_number);
    for (size_t i = 0; i < set->switches.count; i++) {
        add_node(import->ctx, seen, &switches, set->switches.items[i]);
        if (find_node(&gpus, set->switches.items[i]) != DS_NONE) {
            REPORT_MALFORMED(import, "node %u is both a GPU and a switch", set->switches.items[i]);
            return false;
        }
    }
    if (switches.count > 0) {
        qsort(switches.items, switches.count, sizeof *switches.items, ds_by_number);
    }
    *translator = (struct translator){import, set, gpus, switches};
    return begin_schedule(import, op, (uint32_t)gpus.count, 0);
}

static ds_val add_transfer(const struct translator *translator, const struct flow *flow,
                           ds_val value)
{
    struct import *import = translator->import;
    uint32_t dst = find_node(&translator->gpus, flow->dst);
    ds_val transfer = ds_transfer(import->schedule, value, dst);

    ds_queue(import->schedule, transfer, flow->epoch);
    for (uint32_t i = flow->first_switch; i < flow->first_switch + flow->switch_count; i++) {
        uint32_t index = find_node(&translator->switches, translator->set->switches.items[i]);
        add_route_hop(import, transfer, (uint32_t)translator->gpus.count + index, DS_NONE);
    }
    add_route_hop(import, transfer, dst, DS_NONE);
    return transfer;
}

/* ---- All-gather ---- */

struct chunk_copy {
    bool is_present;
    uint32_t ready_epoch; /* the first epoch in which it can be forwarded */
    ds_val value;
};

static int compare_flows_by_epoch(const void *left, const void *right)
{
    const struct flow *a = left;
    const struct flow *b = right;

    return a->epoch != b->epoch ? ds_compare(a->epoch, b->epoch) : ds_compare(a->index, b->index);
}

/* `copies` is indexed [piece * rank count + rank]. */
static bool forward_chunk(const struct translator *translator, const struct flow *flow,
                          struct chunk_copy *copies)
{
    struct import *import = translator->import;
    const ds_counts *gpus = &translator->gpus;
    uint32_t piece = find_node(gpus, flow->origin) * import->schedule->parts + flow->chunk;
    const struct chunk_copy *source = &copies[piece * gpus->count + find_node(gpus, flow->src)];
    struct chunk_copy *destination = &copies[piece * gpus->count + find_node(gpus, flow->dst)];

    SET_LOCATION(import, ": flow %u,", flow->index + 1);
    add_location_excerpt(import, flow->text);
    if (flow->volume != 1) {
        return REPORT_MALFORMED(import, "a flow with a volume needs the chunk paths of all-to-all");
    }
    if (!source->is_present || source->ready_epoch > flow->epoch) {
        return REPORT_INCORRECT(import, "GPU %u sends chunk %u from %u before it has it", flow->src,
                                flow->chunk, flow->origin);
    }
    ds_val transfer = add_transfer(translator, flow, source->value);
    if (!destination->is_present) {
        *destination = (struct chunk_copy){true, flow->epoch + 1, transfer};
        ds_keep(import->schedule, transfer);
    }
    return true;
}

bool translate_allgather(struct flow_set *flow_list)
{
    struct import *import = flow_list->import;
    struct flow *flows = flow_list->flows.items;
    struct translator translator;
    uint32_t chunks_per_gpu = 1;

    if (!begin_translation(&translator, flow_list, DS_ALLGATHER)) {
        return false;
    }
    for (size_t i = 0; i < flow_list->flows.count; i++) {
        chunks_per_gpu = MAX(chunks_per_gpu, flows[i].chunk + 1);
    }
    uint32_t rank_count = (uint32_t)translator.gpus.count;
    size_t copy_count = (size_t)rank_count * rank_count * chunks_per_gpu;
    if (!consume_entries(import, (double)copy_count, "the number of chunks to deliver") ||
        !split_vector(import, rank_count * chunks_per_gpu)) {
        return false;
    }
    struct chunk_copy *copies = DS_NEW(import->ctx, struct chunk_copy, copy_count);
    for (uint32_t piece = 0; piece < rank_count * chunks_per_gpu; piece++) {
        uint32_t owner = piece / chunks_per_gpu;
        copies[(size_t)piece * rank_count + owner] =
            (struct chunk_copy){true, 0, ds_input(import->schedule, owner, piece)};
    }
    qsort(flows, flow_list->flows.count, sizeof *flows, compare_flows_by_epoch);
    for (size_t i = 0; i < flow_list->flows.count; i++) {
        if (!forward_chunk(&translator, &flows[i], copies)) {
            return false;
        }
    }
    clear_location(import);
    for (size_t i = 0; i < copy_count; i++) {
        if (!copies[i].is_present) {
            size_t rank = i % rank_count;
            size_t piece = i / rank_count;
            return REPORT_INCORRECT(import, "GPU %u (rank %zu) never gets chunk %zu from %u",
                                    translator.gpus.items[rank], rank, piece % chunks_per_gpu,
                                    translator.gpus.items[piece / chunks_per_gpu]);
        }
    }
    ds_free(import->ctx, copies);
    return true;
}

/* ---- All-to-all. Each path carries one piece, whose weight is the path's volume. ---- */

/* The order of ds_pair_shard(), and then of the file. */
static int compare_flows_by_demand(const void *left, const void *right)
{
    const struct flow *a = left;
    const struct flow *b = right;

    if (a->target != b->target) {
        return ds_compare(a->target, b->target);
    }
    return a->origin != b->origin ? ds_compare(a->origin, b->origin)
                                  : ds_compare(a->index, b->index);
}

/* Adds the pieces of one shard, whose flows start at `*cursor`, and advances past those flows. */
static bool add_shard_pieces(const struct translator *translator, uint32_t shard,
                             uint32_t chunks_per_pair, size_t *cursor)
{
    struct import *import = translator->import;
    uint32_t origin = translator->gpus.items[shard % translator->gpus.count];
    uint32_t target = translator->gpus.items[shard / translator->gpus.count];
    double total_volume = 0;

    for (; *cursor < translator->set->flows.count; ++*cursor) {
        const struct flow *flow = &translator->set->flows.items[*cursor];
        if (flow->origin != origin || flow->target != target) {
            break;
        }
        if (flow->index == flow->path_start) {
            ds_piece_add(import->schedule, shard, flow->volume);
            total_volume += flow->volume;
        }
    }
    if (origin == target && total_volume > 0) {
        return REPORT_INCORRECT(import, "GPU %u demands a chunk of its own", origin);
    }
    if (origin == target) {
        ds_piece_add(import->schedule, shard, 1);
    } else if (fabs(total_volume - chunks_per_pair) >= VOLUME_TOLERANCE * chunks_per_pair) {
        return REPORT_INCORRECT(import,
                                "the paths from GPU %u to GPU %u carry %g of their %u chunks",
                                origin, target, total_volume, chunks_per_pair);
    }
    return true;
}

/* Sends `piece` along the path that starts at `*cursor`, and advances past that path. */
static bool send_along_path(const struct translator *translator, uint32_t piece, size_t *cursor)
{
    struct import *import = translator->import;
    const struct flow *flows = translator->set->flows.items;
    const struct flow *first = &flows[*cursor];
    uint32_t gpu = first->origin;
    uint32_t ready_epoch = 0;

    set_demand_location(import, first->text);
    ds_val value = ds_input(import->schedule, find_node(&translator->gpus, gpu), piece);
    for (; *cursor < translator->set->flows.count && flows[*cursor].path_start == first->path_start;
         ++*cursor) {
        const struct flow *flow = &flows[*cursor];
        if (flow->src != gpu || flow->epoch < ready_epoch) {
            return REPORT_INCORRECT(import, "GPU %u sends the chunk in epoch %u, before it has it",
                                    flow->src, flow->epoch);
        }
        if (fabs(flow->volume - first->volume) > VOLUME_TOLERANCE) {
            return REPORT_INCORRECT(import, "a path's volume changes from %g to %g at GPU %u",
                                    first->volume, flow->volume, gpu);
        }
        value = add_transfer(translator, flow, value);
        gpu = flow->dst;
        ready_epoch = flow->epoch + 1;
    }
    if (gpu != first->target) {
        return REPORT_INCORRECT(import, "a path ends at GPU %u", gpu);
    }
    ds_keep(import->schedule, value);
    return true;
}

bool translate_alltoall(struct flow_set *paths, size_t demand_count)
{
    struct translator translator;
    size_t cursor = 0;

    if (!begin_translation(&translator, paths, DS_ALLTOALL)) {
        return false;
    }
    uint32_t rank_count = (uint32_t)translator.gpus.count;
    uint32_t chunks_per_pair =
        (uint32_t)ds_ceil_div(demand_count, (uint64_t)rank_count * (rank_count - 1));
    qsort(paths->flows.items, paths->flows.count, sizeof(struct flow), compare_flows_by_demand);
    for (uint32_t shard = 0; shard < rank_count * rank_count; shard++) {
        if (!add_shard_pieces(&translator, shard, chunks_per_pair, &cursor)) {
            return false;
        }
    }
    cursor = 0;
    for (uint32_t piece = 0; cursor < paths->flows.count; piece++) {
        uint32_t shard = ds_piece_shard(paths->import->schedule, piece);
        bool is_local = shard / rank_count == shard % rank_count;
        if (!is_local && !send_along_path(&translator, piece, &cursor)) {
            return false;
        }
    }
    return true;
}
