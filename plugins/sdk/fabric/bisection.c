/* Bisection bandwidth: the minimum, over all splits of the ranks into two halves, of the maximum
 * flow from one half to the other. The flow (Dinic's algorithm) assigns each switch to its best
 * side.
 *
 * A small fabric is searched exhaustively. The general problem is NP-hard, so for a larger one the
 * result is an upper bound, from splits by coordinate and by distance from sample ranks.
 *
 * bounds/max_flow.c is designed for small demands near one sink. On a fat tree it needs several
 * times more arc visits for these flows. */
#include "fabric_internal.h"

#include <assert.h>
#include <math.h>
#include <string.h>

constexpr size_t MAX_EXHAUSTIVE_RANKS = 16;
constexpr size_t SAMPLE_RANK_COUNT = 16;
constexpr uint64_t MAX_ARC_VISITS = 30000000;
constexpr uint32_t MAX_LEVEL = 4096; /* limits the recursion of push_blocking_flow() */

/* Switches and failed ranks are on neither side. */
enum side : uint8_t { NO_SIDE, SOURCE_SIDE, SINK_SIDE };

struct bisection_search {
    const ds_fabric *fabric;
    ds_counts live_ranks;
    enum side *sides;       /* by node */
    double *flows;          /* by link */
    uint32_t *levels;       /* by node: its distance from the source side in the residual graph */
    uint32_t *current_arcs; /* by node: its first arc that is not yet blocked in this phase */
    uint32_t *queue;
    uint64_t arc_visits;
    ds_rate min_bandwidth;
    uint32_t split_count; /* the splits evaluated */
};

/* An outgoing link of a node (sign 1), or an incoming link whose flow can be canceled (sign -1). */
struct residual_arc {
    uint32_t link, neighbor;
    double capacity, sign;
};

static uint32_t count_residual_arcs(const ds_fabric *fabric, uint32_t node)
{
    return fabric->out.first[node + 1] - fabric->out.first[node] + fabric->in.first[node + 1] -
           fabric->in.first[node];
}

static struct residual_arc visit_residual_arc(struct bisection_search *search, uint32_t node,
                                              uint32_t index)
{
    const ds_fabric *fabric = search->fabric;
    uint32_t out_degree = fabric->out.first[node + 1] - fabric->out.first[node];
    bool is_forward = index < out_degree;
    uint32_t id = is_forward ? fabric->out.ids[fabric->out.first[node] + index]
                             : fabric->in.ids[fabric->in.first[node] + index - out_degree];
    const ds_link *link = &fabric->links.items[id];
    double capacity = is_forward ? link->bandwidth - search->flows[id] : search->flows[id];

    search->arc_visits++;
    return (struct residual_arc){
        .link = id,
        .neighbor = is_forward ? link->dst : link->src,
        .capacity = capacity > 1e-9 * link->bandwidth ? capacity : 0, /* ignores rounding errors */
        .sign = is_forward ? 1 : -1,
    };
}

/* Starts a phase of Dinic's algorithm. Returns whether the sink side is reachable. */
static bool build_level_graph(struct bisection_search *search)
{
    uint32_t tail = 0;
    bool is_sink_reachable = false;

    for (uint32_t node = 0; node < search->fabric->node_count; node++) {
        search->levels[node] = search->sides[node] == SOURCE_SIDE ? 0 : DS_NONE;
        search->current_arcs[node] = 0;
        if (search->sides[node] == SOURCE_SIDE) {
            search->queue[tail++] = node;
        }
    }
    for (uint32_t head = 0; head < tail; head++) {
        uint32_t node = search->queue[head];

        for (uint32_t i = count_residual_arcs(search->fabric, node); i-- > 0;) {
            struct residual_arc arc = visit_residual_arc(search, node, i);

            if (arc.capacity > 0 && search->sides[arc.neighbor] == SINK_SIDE) {
                is_sink_reachable = true;
            } else if (arc.capacity > 0 && search->levels[arc.neighbor] == DS_NONE) {
                search->levels[arc.neighbor] = search->levels[node] + 1;
                search->queue[tail++] = arc.neighbor;
            }
        }
        if (search->levels[node] >= MAX_LEVEL) {
            search->arc_visits = MAX_ARC_VISITS; /* ends the search */
        }
    }
    return is_sink_reachable;
}

/* Pushes up to `limit` from `node` along the level graph. Returns the flow that reaches a sink. */
static double push_blocking_flow(struct bisection_search *search, uint32_t node, double limit)
{
    double pushed = 0;

    assert(search->levels[node] < MAX_LEVEL);
    for (; search->current_arcs[node] < count_residual_arcs(search->fabric, node);
         search->current_arcs[node]++) {
        struct residual_arc arc = visit_residual_arc(search, node, search->current_arcs[node]);
        double amount = fmin(arc.capacity, limit - pushed);

        if (amount > 0 && search->sides[arc.neighbor] != SINK_SIDE) {
            amount = search->levels[arc.neighbor] == search->levels[node] + 1
                         ? push_blocking_flow(search, arc.neighbor, amount)
                         : 0;
        }
        search->flows[arc.link] += arc.sign * amount;
        pushed += amount;
        if (pushed >= limit) {
            break;
        }
    }
    return pushed;
}

/* Updates `min_bandwidth` with the split in `sides`, unless the work limit is reached first. */
static void evaluate_split(struct bisection_search *search)
{
    ds_counts ranks = search->live_ranks;
    double total_flow = 0;

    memset(search->flows, 0, search->fabric->links.count * sizeof *search->flows);
    while (total_flow < search->min_bandwidth && search->arc_visits < MAX_ARC_VISITS &&
           build_level_graph(search)) {
        for (size_t i = 0; i < ranks.count && search->arc_visits < MAX_ARC_VISITS; i++) {
            if (search->sides[ranks.items[i]] == SOURCE_SIDE) {
                total_flow += push_blocking_flow(search, ranks.items[i], INFINITY);
            }
        }
    }
    if (search->arc_visits < MAX_ARC_VISITS) {
        search->min_bandwidth = fmin(search->min_bandwidth, total_flow);
        search->split_count++;
    }
}

/* Splits the ranks at the median of keys[rank] < key_count, and evaluates both directions. */
static void evaluate_median_split(struct bisection_search *search, const uint32_t *keys,
                                  uint32_t key_count)
{
    ds_context *ctx = search->fabric->ctx;
    ds_counts ranks = search->live_ranks;
    uint32_t *live_keys = search->queue; /* unused between flows */

    for (size_t i = 0; i < ranks.count; i++) {
        live_keys[i] = keys[ranks.items[i]];
    }
    ds_adjacency sorted = ds_group_by(ctx, live_keys, ranks.count, sizeof *keys, 0, key_count);

    for (int direction = 0; direction < 2; direction++) {
        for (size_t i = 0; i < ranks.count; i++) {
            bool is_source = direction == 0 ? i < ranks.count / 2 : i >= ranks.count / 2;

            search->sides[ranks.items[sorted.ids[i]]] = is_source ? SOURCE_SIDE : SINK_SIDE;
        }
        evaluate_split(search);
    }
    ds_free(ctx, sorted.first);
    ds_free(ctx, sorted.ids);
}

static void evaluate_heuristic_splits(struct bisection_search *search)
{
    const ds_fabric *fabric = search->fabric;
    ds_counts ranks = search->live_ranks;
    uint32_t *keys = DS_NEW(fabric->ctx, uint32_t, fabric->node_count);
    uint32_t stride = fabric->ranks;

    if (fabric->grid.router_of) { /* keeps the ranks of one router on the same side */
        evaluate_median_split(search, fabric->grid.router_of, fabric->node_count);
    }
    for (uint32_t dimension = fabric->dimensions;
         dimension-- > 0 && search->arc_visits < MAX_ARC_VISITS / 4;) {
        stride = (uint32_t)ds_max(1, stride / fabric->extent[dimension]);
        for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
            keys[rank] = rank / stride % fabric->extent[dimension];
        }
        evaluate_median_split(search, keys, fabric->extent[dimension]);
    }
    for (size_t i = 0; i < SAMPLE_RANK_COUNT && search->arc_visits < MAX_ARC_VISITS / 16; i++) {
        ds_fabric_distances(fabric, ranks.items[i * ranks.count / SAMPLE_RANK_COUNT], false, keys);
        for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
            keys[rank] = (uint32_t)ds_min(keys[rank], fabric->node_count);
        }
        evaluate_median_split(search, keys, fabric->node_count + 1);
    }
}

static void evaluate_all_splits(struct bisection_search *search)
{
    uint32_t rank_count = (uint32_t)search->live_ranks.count;

    for (uint32_t source_mask = 0;
         source_mask < UINT32_C(1) << rank_count && search->arc_visits < MAX_ARC_VISITS;
         source_mask++) {
        uint32_t source_count = (uint32_t)__builtin_popcount(source_mask);

        if (source_count == rank_count / 2 || source_count == rank_count - rank_count / 2) {
            for (uint32_t i = 0; i < rank_count; i++) {
                search->sides[search->live_ranks.items[i]] =
                    source_mask >> i & 1 ? SOURCE_SIDE : SINK_SIDE;
            }
            evaluate_split(search);
        }
    }
}

void report_bisection(const ds_fabric *fabric, ds_counts live_ranks, ds_value *report)
{
    ds_context *ctx = fabric->ctx;
    struct bisection_search search = {
        .fabric = fabric,
        .live_ranks = live_ranks,
        .sides = DS_NEW(ctx, enum side, fabric->node_count),
        .flows = DS_NEW(ctx, double, fabric->links.count + 1),
        .levels = DS_NEW(ctx, uint32_t, fabric->node_count),
        .current_arcs = DS_NEW(ctx, uint32_t, fabric->node_count),
        .queue = DS_NEW(ctx, uint32_t, fabric->node_count),
        .min_bandwidth = INFINITY,
    };

    evaluate_heuristic_splits(&search);
    if (live_ranks.count <= MAX_EXHAUSTIVE_RANKS) {
        evaluate_all_splits(&search);
    }
    if (search.split_count == 0) {
        ds_put_text(report, "bisection_method", "none: the fabric is too large");
        return;
    }
    bool is_exact = live_ranks.count <= MAX_EXHAUSTIVE_RANKS && search.arc_visits < MAX_ARC_VISITS;

    ds_put(report, "bisection_Bps", ds_new_real(search.min_bandwidth));
    ds_put(report, "bisection_method",
           is_exact
               ? ds_new_text("exact")
               : ds_new_text("upper bound: the least of %u likely splits", search.split_count));
}
