/* The standard traffic patterns. Each but uniform and hotspot is a table of destinations. */
#include "patterns.h"

#include <math.h>

#define PATTERNS \
    "uniform|transpose|bit-complement|bit-reverse|shuffle|tornado|neighbour|hotspot|permutation"

const ds_field traffic_fields[] = {
    DS_CHOICE(struct traffic, pattern, PATTERNS, "uniform", "The traffic pattern"),
    DS_BOOL(struct traffic, self, "false",
            "Whether ranks send to themselves too, as in BookSim2; if not, one that the pattern "
            "maps to itself sends nothing"),
    DS_COUNTS(struct traffic, digits, DS_OPTIONAL,
              "The radices of a rank's coordinates for tornado and neighbour, least significant "
              "first; by default the topology's",
              .min = 1),
    DS_COUNTS(struct traffic, hotspots, "0",
              "The hotspot ranks; one that is listed twice has twice the weight"),
    DS_REAL(struct traffic, hotspot_share, "20%",
            "The fraction of packets that go to a hotspot; the rest are uniform", .max = 1),
    DS_INTEGER(struct traffic, permutation_seed, DS_OPTIONAL,
               "Fixes the permutation; without it, each seed of the run has its own"),
    DS_END,
};

static uint32_t shift_coordinates(const struct traffic *traffic, uint32_t rank)
{
    uint32_t destination = 0;

    for (uint32_t i = 0, stride = 1; i < traffic->digits.count; i++) {
        uint32_t radix = traffic->digits.items[i];
        uint32_t offset = traffic->pattern == TORNADO ? (radix + 1) / 2 - 1 : 1;

        destination += (rank / stride % radix + offset) % radix * stride;
        stride *= radix;
    }
    return destination;
}

static uint32_t reverse_bits(uint32_t rank, uint32_t rank_count)
{
    uint32_t reversed = 0;

    for (uint32_t bit = 1; bit < rank_count; bit *= 2) {
        reversed = 2 * reversed + rank / bit % 2;
    }
    return reversed;
}

static uint32_t compute_destination(const struct traffic *traffic, uint32_t rank,
                                    uint32_t rank_count)
{
    uint32_t side = (uint32_t)sqrt(rank_count);

    switch (traffic->pattern) {
    case TRANSPOSE:
        return rank % side * side + rank / side;
    case BIT_COMPLEMENT:
        return rank_count - 1 - rank;
    case BIT_REVERSE:
        return reverse_bits(rank, rank_count);
    case SHUFFLE:
        return 2 * rank % rank_count + 2 * rank / rank_count;
    case TORNADO:
    case NEIGHBOR:
        return shift_coordinates(traffic, rank);
    default:
        return rank;
    }
}

/* A Fisher-Yates shuffle of the live ranks. Without `self` it is Sattolo's algorithm, whose result
 * is a single cycle and so has no fixed point. */
static void shuffle_destinations(ds_context *ctx, struct traffic *traffic)
{
    const uint32_t *ranks = traffic->live_ranks.items;
    ds_random random = ds_is_set(ctx, "permutation_seed") ? (ds_random){traffic->permutation_seed}
                                                          : ds_random_stream(ctx, UINT64_MAX);

    for (uint32_t i = 1; i < traffic->live_ranks.count; i++) {
        uint32_t other = ranks[ds_random_below(&random, traffic->self ? i + 1 : i)];
        uint32_t destination = traffic->destinations[ranks[i]];

        traffic->destinations[ranks[i]] = traffic->destinations[other];
        traffic->destinations[other] = destination;
    }
}

static bool validate_pattern(ds_context *ctx, const struct traffic *traffic,
                             const ds_fabric *fabric)
{
    uint32_t rank_count = fabric->ranks, side = (uint32_t)sqrt(rank_count);
    enum pattern pattern = traffic->pattern;
    double radix_product = 1;

    if ((pattern == BIT_REVERSE || pattern == SHUFFLE) && (rank_count & (rank_count - 1)) != 0) {
        return ds_refuse(ctx, "pattern", "needs a power of two of ranks, and there are %u",
                         rank_count);
    }
    if (pattern == TRANSPOSE && side * side != rank_count) {
        return ds_refuse(ctx, "pattern", "needs a square number of ranks, and there are %u",
                         rank_count);
    }
    for (size_t i = 0; i < traffic->digits.count; i++) {
        radix_product *= traffic->digits.items[i];
    }
    if ((pattern == TORNADO || pattern == NEIGHBOR) && radix_product != rank_count) {
        return ds_refuse(ctx, "digits",
                         "the radices multiply to %g, but there are %u ranks; give some that "
                         "multiply to that, such as [%u]",
                         radix_product, rank_count, rank_count);
    }
    if (pattern == HOTSPOT && traffic->hotspots.count == 0) {
        return ds_refuse(ctx, "hotspots", "name at least one rank");
    }
    for (size_t i = 0; pattern == HOTSPOT && i < traffic->hotspots.count; i++) {
        uint32_t rank = traffic->hotspots.items[i];

        if (rank >= rank_count || fabric->nodes[rank].dead) {
            return ds_refuse(ctx, "hotspots", "%u is not one of the live ranks", rank);
        }
    }
    return true;
}

static void report_pattern_effects(ds_context *ctx, const struct traffic *traffic)
{
    enum pattern pattern = traffic->pattern;

    ds_report_effect(ctx, "digits", pattern == TORNADO || pattern == NEIGHBOR,
                     "only the patterns tornado and neighbour use it");
    ds_report_effect(ctx, "permutation_seed", pattern == PERMUTATION,
                     "only the pattern permutation uses it");
    ds_report_effect(ctx, "hotspot_share", pattern == HOTSPOT, "only the pattern hotspot uses it");
    ds_report_effect(ctx, "hotspots", pattern == HOTSPOT && traffic->hotspot_share > 0, "%s",
                     pattern == HOTSPOT ? "hotspot_share is 0"
                                        : "only the pattern hotspot uses it");
}

bool init_traffic(ds_context *ctx, struct traffic *traffic, const ds_fabric *fabric)
{
    report_pattern_effects(ctx, traffic);
    if (traffic->digits.count == 0) {
        for (uint32_t i = 0; i < fabric->dimensions; i++) {
            *DS_PUSH(ctx, &traffic->digits) = fabric->extent[i];
        }
    }
    if (!validate_pattern(ctx, traffic, fabric)) {
        return false;
    }
    traffic->live_ranks = ds_live_ranks(ctx, fabric);
    if (traffic->pattern == UNIFORM || traffic->pattern == HOTSPOT) {
        return true;
    }
    traffic->destinations = DS_NEW(ctx, uint32_t, fabric->ranks);
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        uint32_t destination = compute_destination(traffic, rank, fabric->ranks);

        traffic->destinations[rank] = fabric->nodes[destination].dead ? DS_NONE : destination;
    }
    if (traffic->pattern == PERMUTATION) {
        shuffle_destinations(ctx, traffic);
    }
    return true;
}

bool has_destination(const struct traffic *traffic, uint32_t sender_index)
{
    uint32_t rank = traffic->live_ranks.items[sender_index];

    if (!traffic->destinations) {
        return traffic->self || traffic->live_ranks.count > 1;
    }
    return traffic->destinations[rank] != DS_NONE &&
           (traffic->self || traffic->destinations[rank] != rank);
}

uint32_t select_destination(const struct traffic *traffic, uint32_t sender_index, ds_random *random)
{
    const uint32_t *ranks = traffic->live_ranks.items;
    uint32_t rank_count = (uint32_t)traffic->live_ranks.count;

    if (traffic->destinations) {
        return traffic->destinations[ranks[sender_index]];
    }
    if (traffic->pattern == HOTSPOT && ds_random_real(random) < traffic->hotspot_share) {
        const ds_counts *hotspots = &traffic->hotspots;
        uint32_t hotspot = hotspots->items[ds_random_below(random, (uint32_t)hotspots->count)];

        if (traffic->self || hotspot != ranks[sender_index]) {
            return hotspot;
        }
    }
    if (traffic->self) {
        return ranks[ds_random_below(random, rank_count)];
    }
    uint32_t index = ds_random_below(random, rank_count - 1);

    return ranks[index < sender_index ? index : index + 1];
}
