/* A power model: energy = link_energy * bits on links + static_power * ranks * time.
 *
 * It is an observer that reads the network's counters at the end, so it does not slow the run. For
 * power over time, subscribe to activities instead. See <desim/observer.h>. */
#include <desim/network.h>

struct link_power {
    double link_energy, static_power;
    const ds_network_model *network;
    double energy_J, mean_power_W;
};

static void link_power_set_network(ds_context *, void *state, const ds_network_model *network)
{
    ((struct link_power *)state)->network = network;
}

static bool link_power_finish(ds_context *ctx, void *state)
{
    struct link_power *power = state;
    const ds_network_model *network = power->network;
    double seconds = (double)ds_now(ctx) / (double)DS_SECOND;

    if (!network) {
        return ds_refuse(ctx, nullptr, "the graph has no network");
    }
    power->energy_J = power->static_power * network->fabric.ranks * seconds;
    for (size_t link = 0; link < network->fabric.links.count; link++) {
        power->energy_J += power->link_energy * 8 * (double)network->link_wire_bytes[link];
    }
    power->mean_power_W = power->energy_J / seconds;
    return true;
}

static const ds_field fields[] = {
    DS_QUANTITY(struct link_power, link_energy, "J/bit", "1pJ/bit", "Energy per bit and link"),
    DS_QUANTITY(struct link_power, static_power, "W", "100mW", "Static power of each rank"),
    DS_STAT(struct link_power, energy_J, "Total energy"),
    DS_STAT(struct link_power, mean_power_W, "Energy divided by time"),
    DS_END,
};

static const ds_observer_calls operations = {.network = link_power_set_network};
static const ds_offer offers[] = {DS_OFFER("observer", operations), DS_END};

DS_PLUGIN(power, plugin_name, struct link_power, .summary = "My power model", .fields = fields,
          .offers = offers, .finish = link_power_finish);
