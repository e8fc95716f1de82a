/* The cost model of the synthesizer. With k messages in each round on the busiest arc,
 *
 *     time = rounds * k * service time + dilation * (hop delay + queueing time at a hop)
 *
 * The service time is a message's serialization time or, under in_flight, the wait for delivery.
 * More pieces balance the links better, but lengthen each round and so the pipeline fill. */
#include "chunk_selection.h"

#include <math.h>

constexpr int MAX_PARTS = 256;
constexpr int MAX_CUT_CHECKS = 48;
constexpr double MAX_CHECKED_ARCS = 4e4;   /* over all cut checks */
constexpr double MAX_PASS_WORK = 3e6;      /* arc visits in one packing pass */
constexpr double MAX_EVENTS = 5e6;         /* in one run: about half a second */
constexpr double EVENT_PENALTY = 0.006;    /* the relative cost of a million events */
constexpr int LINKS_PER_SWITCHED_EDGE = 3; /* typical of a tree edge through switches */

/* ---- Rounds ---- */

/* A transfer causes one event on each link that it crosses. */
static double count_round_events(const struct problem *problem, struct chunking chunking)
{
    double piece_events = fmax(1, problem->min_dilation / 2);

    if (problem->collective->op != DS_ALLTOALL) {
        piece_events = (problem->collective->members - 1.0) * problem->direction_count *
                       (has_switches(problem) ? LINKS_PER_SWITCHED_EDGE : 1);
    }
    return piece_events * (double)problem->shard_count * chunking.part_count;
}

/* With a source at every member, the links have other work while the pipelines fill, unless they
 * all feed one queue of a switch. */
static bool is_fill_overlapped(const struct problem *problem)
{
    return problem->shard_count > 1 && !has_switches(problem);
}

/* The fraction of a round for which a message queues at each hop, fitted to simulations. */
static double get_queueing_fraction(const struct problem *problem)
{
    if (is_fill_overlapped(problem)) {
        return problem->collective->op == DS_ALLTOALL ? 0.06 : 0.04;
    }
    return problem->collective->in_flight ? 0.16 : 0.25; /* a send window favors early rounds */
}

/* In a flit-level router, even a short message holds a virtual channel for a whole crossing. */
static double estimate_serialization_s(const struct problem *problem, uint64_t bytes)
{
    const ds_network_model *network = problem->collective->network;
    ds_time min_time = network->is_flit_level ? network->router_delay.crossing : 0;

    return fmax((double)ds_wire_bytes(network, bytes) / problem->mean_bandwidth,
                (double)min_time / DS_SECOND);
}

/* Under in_flight, a transfer occupies its first link until it is delivered. That takes several
 * hops on an explicit path through other ranks (see unpin_paths.c). */
static double estimate_service_s(const struct problem *problem, double serialization_s)
{
    const ds_fabric *fabric = &problem->collective->network->fabric;
    uint32_t in_flight = problem->collective->in_flight;
    bool is_forwarded_by_ranks = has_switches(problem) && fabric->node_count == fabric->ranks;
    double hop_count = is_forwarded_by_ranks ? problem->min_dilation : 1;
    double delivery_s = serialization_s + hop_count * problem->mean_hop_delay_s;

    return in_flight ? fmax(serialization_s, delivery_s / in_flight) : serialization_s;
}

static double estimate_cost(const struct problem *problem, struct chunking chunking,
                            double round_count, double piece_elements)
{
    uint64_t message_bytes =
        (uint64_t)ceil(piece_elements / round_count) * problem->collective->element_bytes;
    double serialization_s = estimate_serialization_s(problem, message_bytes);
    double service_s = estimate_service_s(problem, serialization_s);
    double messages_per_round = chunking.congestion * problem->mean_bandwidth;
    double messages_ahead = get_queueing_fraction(problem) * fmax(0, messages_per_round - 1);
    double busy_s = round_count * messages_per_round * service_s;
    /* A member stores and forwards a message, but a switch cuts it through. */
    double store_count =
        (has_switches(problem) ? fmax(1, chunking.dilation / 2) : chunking.dilation) - 1;
    double fill_s = chunking.dilation * problem->mean_hop_delay_s + store_count * serialization_s;
    double exposed_fraction =
        is_fill_overlapped(problem) ? 0.2 + 0.8 * fill_s / (fill_s + busy_s) : 1;
    double seconds = busy_s + exposed_fraction * fill_s + store_count * messages_ahead * service_s;
    double event_count = problem->run_count * problem->group_count *
                         count_round_events(problem, chunking) * round_count;

    /* A thousandth of the simulated time is not worth millions of events. */
    return seconds * (1 + EVENT_PENALTY * sqrt(event_count / 1e6));
}

struct pipelining choose_pipelining(const struct problem *problem, struct chunking chunking)
{
    uint32_t element_bytes = problem->collective->element_bytes;
    double piece_elements = ceil(problem->shard_bytes / element_bytes / chunking.part_count);
    double packet_elements = floor((double)problem->collective->network->payload / element_bytes);
    double max_round_count = fmin(piece_elements, MAX_EVENTS / problem->group_count /
                                                      count_round_events(problem, chunking));
    struct pipelining best = {1, estimate_cost(problem, chunking, 1, piece_elements)};

    for (uint32_t guess = 2; guess <= max_round_count; guess += 1 + guess / 8) {
        double round_count = guess;

        /* Add rounds until a message just fits a whole number of packets. */
        if (packet_elements > 0 && piece_elements / round_count > packet_elements) {
            double packet_count = floor(piece_elements / round_count / packet_elements);

            round_count = ceil(piece_elements / (packet_count * packet_elements));
        }
        double cost = estimate_cost(problem, chunking, round_count, piece_elements);

        if (cost < best.cost) {
            best = (struct pipelining){(uint32_t)round_count, cost};
        }
    }
    return best;
}

/* ---- Pieces ---- */

/* The bandwidth bound for pieces of one byte, so that its `seconds` is a congestion. */
static ds_bottleneck find_unit_bottleneck(const struct problem *problem, ds_capacity *graph,
                                          uint32_t part_count)
{
    ds_collective unit = *problem->collective;

    unit.elements = (uint64_t)part_count * (problem->shard_count > 1 ? unit.members : 1);
    unit.element_bytes = 1;
    return ds_bottleneck_of(graph, &unit);
}

static double compute_cut_capacity(const ds_capacity *graph, ds_counts cut)
{
    double capacity = 0;

    for (size_t i = 0; i < cut.count; i++) {
        capacity += graph->arcs.items[cut.items[i]].capacity;
    }
    return capacity;
}

/* Raises `congestion` until the arcs of `cut` have slots for `piece_count` whole pieces. */
static double raise_congestion_for_cut(const ds_capacity *graph, ds_counts cut, double piece_count,
                                       double congestion)
{
    for (;;) {
        double total_slot_count = 0;
        double next_congestion = INFINITY;

        for (size_t i = 0; i < cut.count; i++) {
            ds_rate capacity = graph->arcs.items[cut.items[i]].capacity;
            double slot_count = count_slots(congestion, capacity);

            total_slot_count += slot_count;
            next_congestion = fmin(next_congestion, (slot_count + 1) / capacity);
        }
        if (total_slot_count >= piece_count * (1 - 1e-5)) {
            return congestion;
        }
        congestion = fmax(next_congestion, congestion * 1.0005);
    }
}

/* Returns whether every cut has enough slots at the chunking's congestion. If not, raises the
 * congestion until the tightest cut has. `slot_graph` is scratch space. */
static bool check_cuts(const struct problem *problem, ds_capacity *slot_graph,
                       struct chunking *chunking)
{
    for (size_t i = 0; i < slot_graph->arcs.count; i++) {
        ds_arc *arc = &slot_graph->arcs.items[i];

        *arc = problem->graph.arcs.items[i];
        arc->capacity = count_slots(chunking->congestion, arc->capacity) + 1e-7;
    }
    ds_bottleneck bottleneck = find_unit_bottleneck(problem, slot_graph, chunking->part_count);
    bool is_feasible = bottleneck.seconds <= 1 + 1e-5;

    if (!is_feasible) {
        double piece_count = bottleneck.seconds * compute_cut_capacity(slot_graph, bottleneck.arcs);

        chunking->congestion = raise_congestion_for_cut(&problem->graph, bottleneck.arcs,
                                                        piece_count, chunking->congestion);
    }
    ds_free(problem->ctx, bottleneck.arcs.items);
    return is_feasible;
}

struct option {
    struct chunking chunking;
    double cost;
    bool is_checked; /* its congestion needs no further check_cuts() */
    bool is_removed; /* proposed already, or ruled out */
};

/* The slots of a node's arcs limit the fan-out of a tree, which sets its expected depth. */
static void estimate_option_cost(const struct problem *problem, struct option *option)
{
    const ds_capacity *graph = &problem->graph;
    double fanout = option->chunking.congestion * problem->mean_bandwidth *
                    (double)graph->arcs.count / graph->nodes;
    double depth = problem->shard_count > 1 ? 1 : log(graph->members) / log(fmax(fanout, 1.5));

    option->chunking.dilation = fmax(problem->min_dilation, depth * problem->direction_count);
    option->cost = choose_pipelining(problem, option->chunking).cost;
}

/* Fills options[i] for i + 1 pieces in each shard. Returns the number of options. */
static uint32_t list_options(struct problem *problem, struct option options[MAX_PARTS])
{
    const ds_collective *collective = problem->collective;
    ds_bottleneck bottleneck = find_unit_bottleneck(problem, &problem->graph, 1);
    double max_part_count =
        fmin(problem->shard_bytes / collective->element_bytes,
             MAX_PASS_WORK / problem->group_count / estimate_routing_work(problem));
    uint32_t option_count = (uint32_t)fmax(1, fmin(max_part_count, MAX_PARTS));
    /* These two are for one piece in each shard. Uneven sizes count relative to the largest. */
    double congestion = collective->counts
                            ? bottleneck.seconds * collective->element_bytes / problem->shard_bytes
                            : bottleneck.seconds;
    double cut_piece_count = congestion * compute_cut_capacity(&problem->graph, bottleneck.arcs);

    for (uint32_t part_count = 1; part_count <= option_count; part_count++) {
        struct option *option = &options[part_count - 1];
        double target = fmax(part_count * congestion, 1e-3 / problem->mean_bandwidth);

        if (!collective->counts) {
            target = raise_congestion_for_cut(&problem->graph, bottleneck.arcs,
                                              part_count * cut_piece_count, target);
        }
        *option = (struct option){.chunking = {.part_count = part_count, .congestion = target}};
        estimate_option_cost(problem, option);
        /* check_cuts() is too slow for all-to-all. Assume that rounding wastes half a slot. */
        if (collective->op == DS_ALLTOALL) {
            option->is_checked = true;
            option->cost *= 1 + 0.5 / (target * problem->mean_bandwidth);
        }
    }
    ds_free(problem->ctx, bottleneck.arcs.items);
    return option_count;
}

static struct option *find_cheapest_option(struct option *options, uint32_t option_count)
{
    struct option *best = nullptr;

    for (struct option *option = options; option < options + option_count; option++) {
        if (!option->is_removed && (!best || option->cost < best->cost)) {
            best = option;
        }
    }
    return best;
}

/* Behind switches, an all-reduce with fewer trees than members has deep trees, whose reductions and
 * broadcasts delay each other far more than estimate_cost() predicts. Fewer trees are better only
 * if a piece would otherwise be smaller than 8 headers. */
static double get_min_part_count(const struct problem *problem)
{
    double header_bytes = (double)problem->collective->network->header;
    double member_count = problem->collective->members;

    if (problem->collective->op != DS_ALLREDUCE || !has_switches(problem)) {
        return 1;
    }
    return header_bytes > 0 ? fmin(member_count, problem->shard_bytes / (8 * header_bytes))
                            : member_count;
}

/* Best-first search with lazy evaluation: only the cheapest option has its cuts checked. */
size_t propose_chunkings(struct problem *problem, struct chunking chunkings[MAX_CHUNKINGS])
{
    struct option options[MAX_PARTS] = {};
    uint32_t option_count = list_options(problem, options);
    ds_capacity slot_graph = problem->graph;
    size_t remaining_checks = ds_min(
        MAX_CUT_CHECKS, (size_t)(MAX_CHECKED_ARCS / problem->group_count) / slot_graph.arcs.count);
    uint32_t member_count = problem->collective->members;
    size_t count = 0;

    slot_graph.arcs.items = DS_NEW(problem->ctx, ds_arc, slot_graph.arcs.count);
    if (problem->collective->op == DS_ALLTOALL) { /* one path for each pair is often enough */
        options[0].is_removed = true;
        chunkings[count++] = options[0].chunking;
    }
    for (uint32_t i = 1; i < option_count && i < get_min_part_count(problem); i++) {
        options[i - 1].is_removed = true;
    }
    while (count < MAX_CHUNKINGS - 1) {
        struct option *option = find_cheapest_option(options, option_count);

        if (!option) {
            break;
        }
        if (option->is_checked || remaining_checks == 0) {
            option->is_removed = true;
            chunkings[count++] = option->chunking;
        } else {
            remaining_checks--;
            option->is_checked = check_cuts(problem, &slot_graph, &option->chunking);
            estimate_option_cost(problem, option);
        }
    }
    /* One root at every member gives the shallowest trees. */
    if (problem->collective->op == DS_ALLREDUCE && member_count <= option_count &&
        !options[member_count - 1].is_removed) { // NOLINT(*.ArrayBound): a group has members
        chunkings[count++] = options[member_count - 1].chunking;
    }
    ds_free(problem->ctx, slot_graph.arcs.items);
    return count;
}
