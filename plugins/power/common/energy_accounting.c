/* Energy totals and the power timeline; see energy_accounting.h. */
#include "energy_accounting.h"

static const char *const timeline_keys[PART_COUNT] = {"router_W", "link_W", "compute_W", "sram_W",
                                                      "memory_W"};

/* clang-format off */
#define PART_STAT(part, prefix, member, help_) \
    {.name = prefix "_" #member, .type = DS_FIELD_REAL, .is_statistic = true, .help = (help_), \
     .offset = offsetof(struct energy_accumulator, parts[part].member)}
#define PART_STATS(part, prefix, description) \
    PART_STAT(part, prefix, static_W, "Static power of " description), \
    PART_STAT(part, prefix, dynamic_W, "Mean dynamic power of " description), \
    PART_STAT(part, prefix, energy_J, "Static and dynamic energy of " description)
/* clang-format on */

const ds_field energy_fields[] = {
    DS_TIME(struct energy_accumulator, interval, DS_OPTIONAL,
            "Report power over time, in windows this long", .min = 1),
    DS_STAT(struct energy_accumulator, energy_J, "Energy of all parts over the run"),
    DS_STAT(struct energy_accumulator, power_W, "Mean power of all parts"),
    DS_STAT(struct energy_accumulator, static_W, "Static power of all parts"),
    DS_STAT(struct energy_accumulator, dynamic_W, "Mean dynamic power of all parts"),
    PART_STATS(ROUTER, "router", "the routers"),
    PART_STATS(LINK, "link", "the links"),
    DS_STAT(struct energy_accumulator, timeline, "Start time and power by part of each interval"),
    DS_END,
};

const ds_field chip_energy_fields[] = {
    PART_STATS(COMPUTE, "compute", "the accelerators' arithmetic units"),
    PART_STATS(SRAM, "sram", "the accelerators' SRAMs"),
    PART_STATS(MEMORY, "memory", "the memories"),
    DS_END,
};

bool attach_network(ds_context *ctx, struct energy_accumulator *energy,
                    const ds_network_model *network)
{
    if (energy->network) {
        return ds_refuse(ctx, nullptr,
                         "it observes both %s and %s; give each network its own power model "
                         "with the key `observers`",
                         ds_name(energy->network->ctx), ds_name(network->ctx));
    }
    energy->network = network;
    energy->link_J_per_byte = DS_NEW(ctx, double, network->fabric.links.count);
    energy->router_J_per_byte = DS_NEW(ctx, double, network->fabric.node_count);
    return true;
}

static void add_to_timeline(ds_context *ctx, struct energy_accumulator *energy, enum part part,
                            const ds_activity *activity, double energy_J)
{
    /* An activity of zero duration is assigned to the preceding picosecond, which is in the run. */
    ds_time end = ds_max(activity->end, 1);
    ds_time start = ds_min(activity->start, end - 1);

    add_to_time_windows(ctx, &energy->parts[part].windows_J, energy->interval, start, end,
                        energy_J);
}

void add_energy(ds_context *ctx, struct energy_accumulator *energy, enum part part,
                const ds_activity *activity, double energy_J)
{
    assert(part < energy->part_count);
    energy->parts[part].activity_J += energy_J;
    if (energy->interval) {
        add_to_timeline(ctx, energy, part, activity, energy_J);
    }
}

uint32_t energy_wants(void *state)
{
    const struct energy_accumulator *energy = state;

    return energy->interval ? DS_ACTIVITY_LINK : 0;
}

void energy_observe_link(ds_context *ctx, void *state, const ds_activity *activity)
{
    struct energy_accumulator *energy = state;
    const ds_link *link = &energy->network->fabric.links.items[activity->where];
    double bytes = (double)activity->bytes;

    add_to_timeline(ctx, energy, LINK, activity, bytes * energy->link_J_per_byte[activity->where]);
    add_to_timeline(ctx, energy, ROUTER, activity, bytes * energy->router_J_per_byte[link->dst]);
}

static void add_network_energy(struct energy_accumulator *energy)
{
    const ds_network_model *network = energy->network;

    for (size_t i = 0; i < network->fabric.links.count; i++) {
        double bytes = (double)network->link_wire_bytes[i];

        energy->parts[LINK].activity_J += bytes * energy->link_J_per_byte[i];
        energy->parts[ROUTER].activity_J +=
            bytes * energy->router_J_per_byte[network->fabric.links.items[i].dst];
    }
    for (uint32_t rank = 0; rank < network->fabric.ranks; rank++) {
        energy->parts[ROUTER].activity_J +=
            (double)network->injected_wire_bytes[rank] * energy->router_J_per_byte[rank];
    }
}

/* Scales the windows so that they sum to activity_J. Injection into the first router publishes no
 * activity, so its energy is thereby distributed in proportion to the link traffic. */
static void normalize_windows(struct part_energy *part, size_t window_count)
{
    double sum_J = 0;

    for (size_t i = 0; i < window_count; i++) {
        sum_J += part->windows_J.items[i];
    }
    for (size_t i = 0; i < window_count && sum_J > 0; i++) {
        part->windows_J.items[i] *= part->activity_J / sum_J;
    }
}

static bool create_timeline(ds_context *ctx, struct energy_accumulator *energy)
{
    size_t window_count = ds_ceil_div(ds_now(ctx), energy->interval);

    for (size_t i = 0; i < energy->part_count; i++) {
        if (!extend_time_windows(ctx, &energy->parts[i].windows_J, energy->interval,
                                 window_count)) {
            return false;
        }
        normalize_windows(&energy->parts[i], window_count);
    }
    energy->timeline = ds_new_list();
    for (size_t window = 0; window < window_count; window++) {
        ds_value *row = ds_append(energy->timeline, ds_new_map());
        ds_time start = window * energy->interval;
        double seconds = (double)ds_min(energy->interval, ds_now(ctx) - start) / DS_SECOND;
        double total_W = 0;

        ds_put(row, "time_ps", ds_new_integer((int64_t)start));
        for (size_t i = 0; i < energy->part_count; i++) {
            const struct part_energy *part = &energy->parts[i];
            double watts = part->static_W + part->clock_W + part->windows_J.items[window] / seconds;

            ds_put(row, timeline_keys[i], ds_new_real(watts));
            total_W += watts;
        }
        ds_put(row, "power_W", ds_new_real(total_W));
    }
    return true;
}

bool energy_finish(ds_context *ctx, void *state)
{
    struct energy_accumulator *energy = state;
    double seconds = (double)ds_now(ctx) / DS_SECOND;

    if (energy->network) {
        add_network_energy(energy);
    }
    for (size_t i = 0; i < energy->part_count; i++) {
        struct part_energy *part = &energy->parts[i];

        part->dynamic_W = part->clock_W + (seconds > 0 ? part->activity_J / seconds : 0);
        part->energy_J = (part->static_W + part->clock_W) * seconds + part->activity_J;
        energy->static_W += part->static_W;
        energy->dynamic_W += part->dynamic_W;
        energy->energy_J += part->energy_J;
    }
    energy->power_W = energy->static_W + energy->dynamic_W;
    return energy->interval ? create_timeline(ctx, energy) : true;
}
