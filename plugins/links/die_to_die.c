/* A die-to-die link. Its raw bandwidth is lanes * rate, and its latency is that of the two
 * interfaces plus the time of flight over its length.
 *
 * A flit of b bits is corrupted with probability p = 1 - (1 - bit_error_rate)^b, and is
 * retransmitted with all flits that followed it (go-back-N), where N = 1 + round-trip time / flit
 * time. The efficiency (1 - p) / (1 + (N - 1) p) multiplies the bandwidth and divides the energy
 * per bit. These are expected values: individual errors are not simulated, so retransmissions add
 * no jitter. */
#include <desim/network.h>
#include <math.h>

constexpr double FLIGHT_PS_PER_M = 6700.0; /* in a dielectric of relative permittivity 4 */
constexpr double MAX_FLIT_ERROR_FRACTION = 0.999;

enum preset { UCIE_STANDARD, UCIE_ADVANCED };

struct die_to_die {
    enum preset preset;
    uint32_t lanes;
    ds_rate rate;
    ds_time latency;
    double length, reach, energy, bit_error_rate;
    uint64_t flit;
    const char *class;
    double flit_error_fraction, efficiency_fraction;
};

static bool die_to_die_setup(ds_context *ctx, void *state)
{
    static const struct package {
        uint32_t lanes;
        double reach_m, energy_J_bit;
    } packages[] = {
        [UCIE_STANDARD] = {.lanes = 16, .reach_m = 25e-3, .energy_J_bit = 0.5e-12},
        [UCIE_ADVANCED] = {.lanes = 64, .reach_m = 2e-3, .energy_J_bit = 0.25e-12},
    };
    struct die_to_die *die_to_die = state;
    const struct package *package = &packages[die_to_die->preset];

    die_to_die->lanes = die_to_die->lanes ? die_to_die->lanes : package->lanes;
    die_to_die->reach = ds_is_set(ctx, "reach") ? die_to_die->reach : package->reach_m;
    die_to_die->energy = ds_is_set(ctx, "energy") ? die_to_die->energy : package->energy_J_bit;
    die_to_die->flit_error_fraction =
        -expm1(8 * (double)die_to_die->flit * log1p(-die_to_die->bit_error_rate));
    die_to_die->efficiency_fraction = 1;
    if (die_to_die->flit_error_fraction >= MAX_FLIT_ERROR_FRACTION) {
        return ds_refuse(ctx, "bit_error_rate",
                         "at %g, at least %g%% of the flits of %s would be corrupted",
                         die_to_die->bit_error_rate, 100 * MAX_FLIT_ERROR_FRACTION,
                         ds_show_size(die_to_die->flit).text);
    }
    return true;
}

static const char *die_to_die_get_class(void *state)
{
    const struct die_to_die *die_to_die = state;

    return die_to_die->class;
}

static bool die_to_die_configure_link(ds_context *ctx, void *state, ds_link *link)
{
    struct die_to_die *die_to_die = state;

    link->length_m = link->length_m > 0 ? link->length_m : die_to_die->length;
    if (link->length_m > die_to_die->reach * (1 + 1e-6)) {
        return ds_refuse(ctx, "reach", "link %u->%u is %s long, but this package reaches %s",
                         link->src, link->dst, ds_show_quantity(link->length_m, "m").text,
                         ds_show_quantity(die_to_die->reach, "m").text);
    }
    if (link->latency == DS_NEVER) {
        link->latency = die_to_die->latency + ds_time_ceil(link->length_m * FLIGHT_PS_PER_M);
    }

    ds_rate raw_bandwidth =
        link->bandwidth > 0 ? link->bandwidth : die_to_die->lanes * die_to_die->rate;
    double round_trip_flits =
        2 * (double)link->latency / (double)DS_SECOND * raw_bandwidth / (double)die_to_die->flit;
    double efficiency = (1 - die_to_die->flit_error_fraction) /
                        (1 + round_trip_flits * die_to_die->flit_error_fraction);

    link->bandwidth = raw_bandwidth * efficiency;
    link->energy_J_bit = die_to_die->energy / efficiency;
    die_to_die->efficiency_fraction = fmin(die_to_die->efficiency_fraction, efficiency);
    return true;
}

static void die_to_die_report_usage(ds_context *ctx, void *state, ds_link_usage usage)
{
    const struct die_to_die *die_to_die = state;
    bool has_errors = die_to_die->bit_error_rate > 0;
    /* Retransmissions make the energy and the efficiency depend on the raw rate. */
    bool uses_rate = usage.sets_bandwidth && (!usage.is_rescaled || has_errors);

    ds_report_effect(ctx, "lanes rate", uses_rate, "%s",
                     usage.is_rescaled ? "the network's total_bandwidth rescales every link"
                                       : "the topology gives every link its own bandwidth");
    ds_report_effect(ctx, "latency", usage.sets_latency,
                     "the topology gives every link its own latency");
    ds_report_effect(ctx, "length", usage.sets_length,
                     "the topology gives every link its own length");
    ds_report_effect(ctx, "flit", has_errors || ds_is_overridden(ctx, "bit_error_rate"),
                     "it is the unit of retry, and bit_error_rate is 0");
    ds_report_effect(ctx, "preset",
                     (uses_rate && !ds_is_set(ctx, "lanes")) || !ds_is_set(ctx, "reach") ||
                         !ds_is_set(ctx, "energy"),
                     "its lanes, reach and energy are all overridden");
}

static const ds_field fields[] = {
    DS_CHOICE(struct die_to_die, preset, "ucie-standard|ucie-advanced", "ucie-standard",
              "The package: 16 lanes, 25 mm and 0.5 pJ/bit; or 64 lanes, 2 mm and 0.25 pJ/bit"),
    DS_COUNT(struct die_to_die, lanes, DS_OPTIONAL,
             "Data lanes in each direction; by default the preset's", .min = 1),
    DS_RATE(struct die_to_die, rate, "32Gb/s", "Rate of one lane", .min = 1),
    DS_TIME(struct die_to_die, latency, "2ns", "Delay of the two interfaces together"),
    DS_QUANTITY(struct die_to_die, length, "m", "2mm",
                "Length of a link whose topology gives it none"),
    DS_QUANTITY(struct die_to_die, reach, "m", DS_OPTIONAL,
                "Longest link allowed; by default the preset's"),
    DS_QUANTITY(struct die_to_die, energy, "J/bit", DS_OPTIONAL,
                "Energy per transmitted bit; by default the preset's"),
    DS_REAL(struct die_to_die, bit_error_rate, "0", "Probability that a bit is corrupted",
            .max = 1),
    DS_SIZE(struct die_to_die, flit, "256B", "The unit of error detection and retransmission",
            .min = 1),
    DS_TEXT(struct die_to_die, class, DS_OPTIONAL,
            "The class of links that it configures; by default all that no other component names"),
    DS_STAT(struct die_to_die, flit_error_fraction, "Fraction of flits that are corrupted",
            .combine = DS_MAX),
    DS_STAT(struct die_to_die, efficiency_fraction,
            "Fraction of the bandwidth left after retransmissions, on the worst link",
            .combine = DS_MIN),
    DS_END,
};

static const ds_link_calls link_calls = {die_to_die_get_class, die_to_die_configure_link,
                                         die_to_die_report_usage};
static const ds_offer offers[] = {DS_OFFER("link", link_calls), DS_END};

DS_PLUGIN(link, die_to_die, struct die_to_die,
          .summary = "A UCIe-style link of lanes, with bit errors and retry", .fields = fields,
          .offers = offers, .is_hardware = true, .setup = die_to_die_setup);
