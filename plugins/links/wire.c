/* An ideal, lossless wire: a transfer takes latency + bytes / bandwidth. */
#include <desim/network.h>

struct wire {
    ds_rate bandwidth;
    ds_time latency;
    double energy;
    const char *class;
};

static const char *wire_get_class(void *state)
{
    const struct wire *wire = state;

    return wire->class;
}

static bool wire_configure_link(ds_context *, void *state, ds_link *link)
{
    const struct wire *wire = state;

    link->bandwidth = link->bandwidth > 0 ? link->bandwidth : wire->bandwidth;
    link->latency = link->latency != DS_NEVER ? link->latency : wire->latency;
    link->energy_J_bit = wire->energy;
    return true;
}

static void wire_report_usage(ds_context *ctx, void *, ds_link_usage usage)
{
    ds_report_effect(ctx, "bandwidth", usage.sets_bandwidth && !usage.is_rescaled, "%s",
                     usage.is_rescaled ? "the network's total_bandwidth rescales every link"
                                       : "the topology gives every link its own bandwidth");
    ds_report_effect(ctx, "latency", usage.sets_latency,
                     "the topology gives every link its own latency");
}

static const ds_field fields[] = {
    DS_RATE(struct wire, bandwidth, "50GB/s", "Rate of each link, in its one direction", .min = 1),
    DS_TIME(struct wire, latency, "0ns", "Delay of each link"),
    DS_QUANTITY(struct wire, energy, "J/bit", DS_OPTIONAL, "Energy per bit that crosses a link"),
    DS_TEXT(struct wire, class, DS_OPTIONAL,
            "The class of links that it configures; by default all that no other component names"),
    DS_END,
};

static const ds_link_calls link_calls = {wire_get_class, wire_configure_link, wire_report_usage};
static const ds_offer offers[] = {DS_OFFER("link", link_calls), DS_END};

DS_PLUGIN(link, wire, struct wire, .summary = "A link with a bandwidth and a latency",
          .fields = fields, .offers = offers, .is_hardware = true);
