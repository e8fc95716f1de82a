/* power/dsent: routers and on-chip links, by polynomials fitted to DSENT at 32 nm, 0.9 V and 340 K,
 * with 4 virtual channels of 5 flits. The inputs are a router's port count, the flit width and a
 * link's length. A cable, which DSENT does not model, has the energy of a SerDes.
 *
 * Not modeled: other buffer sizes and processes, and the wires between a rank and its router. */
#include "plugins/power/common/cables.h"
#include "plugins/power/common/energy_accounting.h"
#include <math.h>

constexpr int MAX_LOW_RADIX_PORTS = 16;
constexpr int MAX_PORTS = 64; /* of the largest router that was compared with DSENT */

struct router_power {
    double flit_pJ, clock_pJ, leakage_mW;
};

struct dsent {
    struct energy_accumulator energy;
    uint32_t flit_bits, min_ports;
    double length;
    uint32_t cable_count;
};

static_assert(offsetof(struct dsent, energy) == 0);

/* A rank takes one port, and a fused pair of links two. */
static double count_ports(const ds_fabric *fabric, const ds_adjacency *adjacency, uint32_t node)
{
    double port_count = node < fabric->ranks ? 1 : 0;

    for (uint32_t i = adjacency->first[node]; i < adjacency->first[node + 1]; i++) {
        port_count += fmax(1, round(fabric->links.items[adjacency->ids[i]].width));
    }
    return port_count;
}

static double get_flit_bits(ds_context *ctx, const struct dsent *dsent,
                            const ds_network_model *network)
{
    double max_bandwidth = 0;

    if (dsent->flit_bits || network->flit) {
        return dsent->flit_bits ? dsent->flit_bits : 8 * (double)network->flit;
    }
    for (size_t i = 0; i < network->fabric.links.count; i++) {
        const ds_link *link = &network->fabric.links.items[i];

        max_bandwidth = fmax(max_bandwidth, link->bandwidth / link->width);
    }
    return fmax(1, ceil(8 * max_bandwidth / ds_clock_Hz(ctx)));
}

/* For p ports and flits of b bits. High radices have their own fit: the allocator grows as p^3. */
static struct router_power compute_router_power(double p, double b)
{
    if (p <= MAX_LOW_RADIX_PORTS) {
        return (struct router_power){
            .flit_pJ = 0.04557 * p + 0.04471 * b + 0.001548 * p * b,
            .clock_pJ = 2.239 + 6.736e-4 * p * b + 3.177e-6 * p * p * b,
            .leakage_mW = 0.0347 * p * p + 0.04432 * p * b + 0.000488 * p * p * b,
        };
    }
    return (struct router_power){
        .flit_pJ = 0.1589 + 0.01283 * p + 0.00108 * p * p + (0.04429 + 0.0016 * p) * b,
        .clock_pJ = 2.238 + 6.935e-4 * p * b,
        .leakage_mW =
            0.2 * p - 0.0121 * p * p + 0.00236 * p * p * p + (0.04393 * p + 0.00053 * p * p) * b};
}

static void set_router_energy(ds_context *ctx, struct dsent *dsent, const ds_fabric *fabric,
                              double flit_bits)
{
    for (uint32_t node = 0; node < fabric->node_count; node++) {
        if (!fabric->nodes[node].relays || fabric->nodes[node].dead) {
            continue;
        }
        double port_count = fmax(dsent->min_ports, fmax(count_ports(fabric, &fabric->in, node),
                                                        count_ports(fabric, &fabric->out, node)));
        if (port_count > MAX_PORTS) {
            ds_refuse(ctx, port_count == dsent->min_ports ? "min_ports" : "type",
                      "the router of node %u has %.0f ports, but the model holds for at most %d; "
                      "use power/table with the switch's router_energy and router_static",
                      node, port_count, MAX_PORTS);
            return;
        }
        struct router_power power = compute_router_power(port_count, flit_bits);

        dsent->energy.router_J_per_byte[node] = 1e-12 * power.flit_pJ / (flit_bits / 8);
        dsent->energy.parts[ROUTER].clock_W += 1e-12 * power.clock_pJ * ds_clock_Hz(ctx);
        dsent->energy.parts[ROUTER].static_W += 1e-3 * power.leakage_mW;
    }
}

static void set_link_energy(ds_context *ctx, struct dsent *dsent, const ds_fabric *fabric,
                            double flit_bits)
{
    constexpr double LEAKAGE_W_PER_BIT = 0.000340951e-3;
    bool *is_cable = find_cables(ctx, fabric);
    bool uses_length = false;
    uint32_t cable_count = 0;

    for (size_t i = 0; i < fabric->links.count; i++) {
        const ds_link *link = &fabric->links.items[i];
        double length_mm = 1e3 * (link->length_m > 0 ? link->length_m : dsent->length);
        double pJ_per_bit = is_cable[i] ? SERDES_PJ_PER_BIT : 0.00062211 + 0.03177367 * length_mm;

        dsent->energy.link_J_per_byte[i] =
            8 * (link->energy_J_bit > 0 ? link->energy_J_bit : 1e-12 * pJ_per_bit);
        if (is_cable[i]) {
            cable_count++;
        } else if (!link->dead) {
            dsent->energy.parts[LINK].static_W += LEAKAGE_W_PER_BIT * flit_bits * link->width;
            uses_length |= link->length_m == 0 && link->energy_J_bit == 0;
        }
    }
    ds_report_effect(ctx, "length", uses_length,
                     "every link is a cable, or has its own energy or length");
    dsent->cable_count = cable_count > 0 ? cable_count : DS_NONE;
    ds_free(ctx, is_cable);
}

static void dsent_network(ds_context *ctx, void *state, const ds_network_model *network)
{
    struct dsent *dsent = state;
    double flit_bits = get_flit_bits(ctx, dsent, network);

    if (attach_network(ctx, &dsent->energy, network)) {
        set_router_energy(ctx, dsent, &network->fabric, flit_bits);
        set_link_energy(ctx, dsent, &network->fabric, flit_bits);
    }
}

static bool dsent_start(ds_context *ctx, void *state)
{
    struct dsent *dsent = state;

    if (!dsent->energy.network) {
        return ds_refuse(ctx, nullptr, "it observes no network, and models only routers and links");
    }
    dsent->energy.part_count = LINK + 1;
    return true;
}

static const ds_observer_calls calls = {
    .wants = energy_wants, .observe = energy_observe_link, .network = dsent_network};
static const ds_offer offers[] = {DS_OFFER("observer", calls), DS_END};

static const ds_field fields[] = {
    DS_COUNT(struct dsent, min_ports, "0", "Model every router with at least this many ports",
             .max = 4096),
    DS_COUNT(struct dsent, flit_bits, DS_OPTIONAL,
             "Width of a router; by default the network's flit, or else what the fastest link "
             "carries in a cycle",
             .min = 1, .max = 1 << 20),
    DS_QUANTITY(struct dsent, length, "m", "1mm", "Default length of an on-chip link"),
    DS_FIELDS(struct dsent, energy, energy_fields),
    DS_STAT(struct dsent, cable_count, "One-way links that are cables, if any; DSENT models none"),
    DS_END,
};

DS_PLUGIN(power, dsent, struct dsent,
          .summary = "Power of routers and links by their ports, width and length",
          .fields = fields, .offers = offers, .start = dsent_start, .finish = energy_finish);
