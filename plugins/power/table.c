/* power/table: constant energy per bit in links, routers, SRAMs and memories, and per
 * multiply-accumulate (MAC). Each value comes from its own parameter, else from the link or the
 * memory itself, else from a preset. docs/power.md gives the sources of the presets. */
#include "plugins/power/common/cables.h"
#include "plugins/power/common/energy_accounting.h"
#include <glib.h>

enum medium { NO_MEDIUM, ON_CHIP, UCIE_ADVANCED, UCIE_STANDARD, NVLINK_C2C, SERDES };

/* The presets, in the order of the choices of `medium`, `logic` and `dram`. ON_CHIP is per mm. */
static const double medium_pJ_per_bit[] = {0, 0.032, 0.25, 0.5, 1.3, SERDES_PJ_PER_BIT};
static const double mac_pJ[] = {0, 0.23, 4.6};
static const double sram_pJ_per_bit[] = {0, 10.0 / 64, 10.0 / 64};
static const double dram_pJ_per_bit[] = {0, 3.9};

struct table {
    struct energy_accumulator energy;
    enum medium medium;
    uint32_t logic, dram;
    double link_energy, router_energy, mac_energy, sram_energy, memory_energy, access_energy;
    uint64_t access;
    double link_static, router_static, compute_static, sram_static, memory_static;
    bool overrides_memory_energy;  /* memory_energy or access_energy is set */
    double background_J;           /* as published by the memories */
    size_t reporting_memory_count; /* memories that compute their own energy */
};

static_assert(offsetof(struct table, energy) == 0);

/* The component is rejected unless some call has `has_value`. */
static void report_component_effect(ds_context *ctx, bool has_value)
{
    ds_report_effect(ctx, nullptr, has_value,
                     "no part of this graph has an energy or power value; set a preset (medium, "
                     "logic, dram), a parameter such as link_energy, or the links' own energy");
}

/* A parameter among the space-separated `keys` that is set gives the component an effect. If the
 * parameter has none itself, the error thus names the parameter. */
static void report_key_effect(ds_context *ctx, const char *keys, bool has_effect,
                              const char *reason)
{
    g_auto(GStrv) names = g_strsplit(keys, " ", 0);

    ds_report_effect(ctx, keys, has_effect, "%s", reason);
    for (char **name = names; *name; name++) {
        report_component_effect(ctx, ds_is_set(ctx, *name));
    }
}

/* The network and the memories are set up later: set_link_energy() and add_reporting_memory()
 * complete the reports of `medium` and `dram`. */
static void report_effects(ds_context *ctx, const struct table *table)
{
    size_t accelerator_count = ds_count_components(ctx, "accelerator");
    bool has_memory = accelerator_count > 0 || ds_count_components(ctx, "memory") > 0;
    const char *no_memory = "the graph has no memory and no accelerator";

    report_key_effect(
        ctx, "link_energy link_static router_energy router_static compute_static sram_static",
        ds_count_components(ctx, "network") > 0, "the graph has no network");
    report_key_effect(ctx, "medium", false,
                      "it applies to no link: link_energy and a link's own energy override it, and "
                      "cables need nvlink-c2c or serdes");
    if (accelerator_count == 0) {
        report_key_effect(ctx, "mac_energy sram_energy logic", false,
                          "the graph has no accelerator");
    } else {
        bool has_sram = accelerator_count > ds_count_providers(ctx, "device");
        bool overrides_logic =
            ds_is_set(ctx, "mac_energy") && (ds_is_set(ctx, "sram_energy") || !has_sram);

        report_component_effect(ctx, ds_is_set(ctx, "mac_energy"));
        report_key_effect(ctx, "sram_energy", has_sram,
                          "a roofline accelerator does not model SRAM traffic");
        report_key_effect(ctx, "logic", !overrides_logic,
                          has_sram ? "mac_energy and sram_energy override it"
                                   : "mac_energy overrides it");
    }
    report_key_effect(ctx, "memory_energy access_energy memory_static", has_memory, no_memory);
    if (!has_memory || table->overrides_memory_energy) {
        report_key_effect(ctx, "dram", false,
                          has_memory ? "memory_energy or access_energy overrides it" : no_memory);
    }
    report_component_effect(ctx, table->dram > 0);
    ds_report_effect(ctx, "access", ds_is_set(ctx, "access_energy"), "access_energy is not set");
}

static bool table_setup(ds_context *ctx, void *state)
{
    struct table *table = state;

    table->energy.part_count = PART_COUNT;
    table->overrides_memory_energy =
        ds_is_set(ctx, "memory_energy") || ds_is_set(ctx, "access_energy");
    if (!ds_is_set(ctx, "mac_energy")) {
        table->mac_energy = 1e-12 * mac_pJ[table->logic];
    }
    if (!ds_is_set(ctx, "sram_energy")) {
        table->sram_energy = 1e-12 * sram_pJ_per_bit[table->logic];
    }
    if (!table->overrides_memory_energy) {
        table->memory_energy = 1e-12 * dram_pJ_per_bit[table->dram];
    }
    report_effects(ctx, table);
    return true;
}

/* An in-package medium does not apply to a cable, which is then a SerDes. */
static enum medium get_link_medium(const struct table *table, bool is_cable)
{
    bool is_in_package = table->medium >= ON_CHIP && table->medium <= UCIE_STANDARD;

    return is_cable && is_in_package ? SERDES : table->medium;
}

static void set_link_energy(ds_context *ctx, struct table *table, const ds_fabric *fabric)
{
    bool *is_cable = find_cables(ctx, fabric);
    bool overrides_link_energy = ds_is_set(ctx, "link_energy");
    bool uses_medium = false;
    bool has_own_energy = false;

    for (size_t i = 0; i < fabric->links.count; i++) {
        const ds_link *link = &fabric->links.items[i];
        double J_per_bit = overrides_link_energy ? table->link_energy : link->energy_J_bit;

        has_own_energy |= link->energy_J_bit > 0;
        if (!overrides_link_energy && link->energy_J_bit == 0) {
            enum medium medium = get_link_medium(table, is_cable[i]);
            double length_mm = medium == ON_CHIP && link->length_m > 0 ? 1e3 * link->length_m : 1;

            J_per_bit = 1e-12 * medium_pJ_per_bit[medium] * length_mm;
            uses_medium |= medium == table->medium;
        }
        table->energy.link_J_per_byte[i] = 8 * J_per_bit;
        table->energy.parts[LINK].static_W += link->dead ? 0 : table->link_static * link->width;
    }
    ds_report_effect(ctx, "medium", uses_medium, "it applies to no link");
    report_component_effect(ctx, has_own_energy);
    ds_free(ctx, is_cable);
}

static void table_network(ds_context *ctx, void *state, const ds_network_model *network)
{
    struct table *table = state;
    struct energy_accumulator *energy = &table->energy;
    const ds_fabric *fabric = &network->fabric;

    if (!attach_network(ctx, energy, network)) {
        return;
    }
    set_link_energy(ctx, table, fabric);
    for (uint32_t i = 0; i < fabric->node_count; i++) {
        const ds_node *node = &fabric->nodes[i];

        if (node->relays && !node->dead) {
            energy->router_J_per_byte[i] = 8 * table->router_energy;
            energy->parts[ROUTER].static_W += table->router_static;
        }
        if (i < fabric->ranks && !node->dead) {
            energy->parts[COMPUTE].static_W += table->compute_static;
            energy->parts[SRAM].static_W += table->sram_static;
        }
    }
}

static uint32_t table_wants(void *state)
{
    return energy_wants(state) | DS_ACTIVITY_COMPUTE | DS_ACTIVITY_MEMORY;
}

static void add_reporting_memory(ds_context *ctx, struct table *table)
{
    report_component_effect(ctx, true);
    table->reporting_memory_count++;
    if (table->reporting_memory_count == ds_count_components(ctx, "memory")) {
        ds_report_effect(ctx, "dram", false, "every memory computes its own energy");
    }
}

/* A memory that computes its own energy publishes its background energy as activities of zero
 * bytes. It publishes the first of them during set-up. */
static void observe_memory(ds_context *ctx, struct table *table, const ds_activity *activity)
{
    if (activity->bytes == 0) {
        if (activity->end == 0) {
            add_reporting_memory(ctx, table);
        }
        table->background_J += activity->energy_J;
    } else if (activity->energy_J > 0 && !table->overrides_memory_energy) {
        add_energy(ctx, &table->energy, MEMORY, activity, activity->energy_J);
    } else {
        double J_per_byte = 8 * table->memory_energy + table->access_energy / (double)table->access;

        add_energy(ctx, &table->energy, MEMORY, activity, (double)activity->bytes * J_per_byte);
    }
}

static void table_observe(ds_context *ctx, void *state, const ds_activity *activity)
{
    struct table *table = state;

    if (activity->kind == DS_ACTIVITY_LINK) {
        energy_observe_link(ctx, state, activity);
    } else if (activity->kind == DS_ACTIVITY_MEMORY) {
        observe_memory(ctx, table, activity);
    } else if (activity->kind == DS_ACTIVITY_COMPUTE) {
        add_energy(ctx, &table->energy, COMPUTE, activity, activity->macs * table->mac_energy);
        add_energy(ctx, &table->energy, SRAM, activity,
                   8 * (double)activity->bytes * table->sram_energy);
    }
}

static bool table_finish(ds_context *ctx, void *state)
{
    struct table *table = state;
    const ds_network_model *network = table->energy.network;
    struct part_energy *memory = &table->energy.parts[MEMORY];

    if (ds_is_set(ctx, "memory_static")) {
        size_t rank_count = network ? ds_live_ranks(ctx, &network->fabric).count : 1;

        memory->static_W = table->memory_static * (double)rank_count;
    } else if (ds_now(ctx) > 0) {
        memory->static_W = table->background_J * DS_SECOND / (double)ds_now(ctx);
    }
    return energy_finish(ctx, state);
}

static const ds_observer_calls calls = {
    .wants = table_wants, .observe = table_observe, .network = table_network};
static const ds_offer offers[] = {DS_OFFER("observer", calls), DS_END};

#define QUANTITY(member, unit, help) DS_QUANTITY(struct table, member, unit, DS_OPTIONAL, help)

static const ds_field fields[] = {
    DS_CHOICE(struct table, medium, "none|on-chip|ucie-advanced|ucie-standard|nvlink-c2c|serdes",
              "none", "Preset for links that have no energy of their own"),
    DS_CHOICE(struct table, logic, "none|int8-45nm|fp32-45nm", "none", "Preset for MACs and SRAM"),
    DS_CHOICE(struct table, dram, "none|hbm2", "none",
              "Preset for memories that do not compute their own energy"),
    QUANTITY(link_energy, "J/bit", "Per bit on a link"),
    QUANTITY(router_energy, "J/bit", "Per bit through a router"),
    QUANTITY(mac_energy, "J", "Per multiply-accumulate, or addition in a reduction"),
    QUANTITY(sram_energy, "J/bit", "Per bit read from or written to an accelerator's SRAM"),
    QUANTITY(memory_energy, "J/bit", "Per bit read from or written to a memory"),
    QUANTITY(access_energy, "J", "Per memory access, in addition to memory_energy"),
    DS_SIZE(struct table, access, "64B", "Size of one access, for access_energy", .min = 1),
    QUANTITY(link_static, "W", "Per one-way link"),
    QUANTITY(router_static, "W", "Per router"),
    QUANTITY(compute_static, "W", "Per rank, for its arithmetic units"),
    QUANTITY(sram_static, "W", "Per rank, for its SRAMs"),
    QUANTITY(memory_static, "W", "Per rank; by default the memories' own background power"),
    DS_FIELDS(struct table, energy, energy_fields),
    DS_FIELDS(struct table, energy, chip_energy_fields),
    DS_END,
};

DS_PLUGIN(power, table, struct table,
          .summary = "Power of network, compute and memory from energy per bit and per MAC",
          .fields = fields, .offers = offers, .setup = table_setup, .finish = table_finish);
