/* A link model: an optical link, with
 *
 *     bandwidth = wavelengths * wavelength_rate,    latency = conversion + length * 5 ns/m.
 *
 * It only assigns parameters; the network simulates the link. See <desim/network.h>. */
#include <desim/network.h>

constexpr double FIBER_PS_PER_METER = 5000;

struct optical_link {
    uint32_t wavelengths;
    ds_rate wavelength_rate;
    ds_time conversion;
    double length;
};

static const char *optical_get_class(void *)
{
    return nullptr; /* every class of link that no other link component names */
}

/* Values that the topology has set take precedence. */
static bool optical_configure(ds_context *, void *state, ds_link *link)
{
    const struct optical_link *optical = state;
    double length_m = link->length_m > 0 ? link->length_m : optical->length;

    if (link->bandwidth == 0) {
        link->bandwidth = optical->wavelengths * optical->wavelength_rate;
    }
    if (link->latency == DS_NEVER) {
        link->latency = optical->conversion + ds_time_ceil(length_m * FIBER_PS_PER_METER);
    }
    return true;
}

static const ds_field fields[] = {
    DS_COUNT(struct optical_link, wavelengths, "8", "Wavelengths per fiber", .min = 1),
    DS_RATE(struct optical_link, wavelength_rate, "100Gb/s", "Rate of one wavelength", .min = 1),
    DS_TIME(struct optical_link, conversion, "20ns", "Delay of the transmitter and the receiver"),
    DS_QUANTITY(struct optical_link, length, "m", "2m", "Length, unless the topology gives one"),
    DS_END,
};

static const ds_link_calls operations = {.class = optical_get_class, .price = optical_configure};
static const ds_offer offers[] = {DS_OFFER("link", operations), DS_END};

DS_PLUGIN(link, plugin_name, struct optical_link, .summary = "My link", .fields = fields,
          .offers = offers, .is_hardware = true);
