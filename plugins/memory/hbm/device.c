/* The presets, the parameter tables and the validation of a DRAM device. */
#include "device.h"
#include "plugins/common/presets.h"
#include <inttypes.h>

/* In the order of DEVICE_PRESETS. docs/compute.md gives the sources. */
/* clang-format off */
static const struct device presets[] = {
    { /* hbm2: one of a stack's 8 channels, 128 bits at 2 Gb/s */
        .channel = {
            .timing = {.page = OPEN_PAGE, .burst = 2, .cl = 14, .cwl = 4, .trcd = 14, .trp = 14,
                       .tras = 34, .twr = 16, .trtp = 5, .trtrs = 2, .tfaw = 30, .trfc = 260,
                       .trefi = 3900, .trrd_s = 4, .trrd_l = 6, .twtr_s = 6, .twtr_l = 8},
            .bank_groups = 4, .banks = 16, .queue = 32, .bank_queue = 8,
            .write_buffer = true, .dual_command = true},
        .tck = 1000, .access = 64, .row = 2048, .bank_interleave = 2048,
        .activate_energy = 828e-12, .read_energy = 804e-12, .write_energy = 1068e-12,
        .refresh_energy = 60840e-12, .active_power = 66e-3, .standby_power = 48e-3,
    },
    { /* hbm3: one of 32 pseudo-channels, 32 bits at 6.4 Gb/s; an access is two bursts of 32 B */
        .channel = {
            .timing = {.page = OPEN_PAGE, .burst = 4, .cl = 26, .cwl = 8, .trcd = 26, .trp = 26,
                       .tras = 48, .twr = 24, .trtp = 6, .trtrs = 2, .tfaw = 24, .trfc = 560,
                       .trefi = 6240, .trrd_s = 8, .trrd_l = 8, .twtr_s = 8, .twtr_l = 12},
            .bank_groups = 4, .banks = 16, .queue = 32, .bank_queue = 8,
            .write_buffer = true, .dual_command = true},
        .tck = 625, .access = 64, .row = 1024, .bank_interleave = 1024,
        .activate_energy = 414e-12, .read_energy = 804e-12, .write_energy = 1068e-12,
        .refresh_energy = 30420e-12, .active_power = 33e-3, .standby_power = 24e-3,
    },
    { /* hmc: one of 32 vaults, 32 bits at 2.5 Gb/s */
        .channel = {
            .timing = {.page = CLOSED_PAGE, .burst = 8, .cl = 17, .cwl = 17, .trcd = 17, .trp = 17,
                       .tras = 34, .twr = 19, .trtp = 5, .trtrs = 0, .tfaw = 27, .trfc = 420,
                       .trefi = 9364, .trrd_s = 6, .trrd_l = 6, .twtr_s = 3, .twtr_l = 3},
            .bank_groups = 1, .banks = 16, .queue = 32, .bank_queue = 8},
        .tck = 800, .access = 64, .row = 256, .bank_interleave = 64,
        .activate_energy = 228.48e-12, .read_energy = 330.24e-12, .write_energy = 307.2e-12,
        .refresh_energy = 52012.8e-12, .active_power = 25.2e-3, .standby_power = 22.8e-3,
    },
};
/* clang-format on */

#define CYCLES(member, minimum, help)                                                         \
    DS_COUNT(struct timing, member, DS_OPTIONAL, help ", in cycles of tck", .min = (minimum), \
             .max = 1e6)

static const ds_field timing_fields[] = {
    DS_CHOICE(struct timing, page, "open|closed", DS_OPTIONAL,
              "Page policy: whether a row stays open after an access"),
    CYCLES(burst, 1, "Data bus occupancy of one access"),
    CYCLES(cl, 1, "CAS latency: read to first data"),
    CYCLES(cwl, 0, "CAS write latency: write to first data"),
    CYCLES(trcd, 1, "Activate to read or write"),
    CYCLES(trp, 1, "Precharge to activate"),
    CYCLES(tras, 1, "Activate to precharge"),
    CYCLES(twr, 0, "Write recovery: end of write data to precharge"),
    CYCLES(trtp, 0, "Read to precharge"),
    CYCLES(trtrs, 0, "Bus turnaround: end of read data to write data"),
    CYCLES(tfaw, 0, "Four-activate window"),
    CYCLES(trfc, 0, "Refresh to activate"),
    CYCLES(trefi, 0, "Refresh interval (0 disables refresh)"),
    CYCLES(trrd_s, 1, "Activate to activate in another bank group"),
    CYCLES(trrd_l, 1, "Activate to activate in the same bank group"),
    CYCLES(twtr_s, 0, "End of write data to a read in another bank group"),
    CYCLES(twtr_l, 0, "End of write data to a read in the same bank group"),
    DS_END,
};

static const ds_field channel_fields[] = {
    DS_COUNT(struct channel_config, banks, DS_OPTIONAL, "Banks in the vault", .min = 1,
             .max = MAX_BANKS),
    DS_COUNT(struct channel_config, bank_groups, DS_OPTIONAL, "Bank groups in the vault", .min = 1,
             .max = MAX_BANKS),
    DS_COUNT(struct channel_config, queue, DS_OPTIONAL, "Depth of a transaction queue, in accesses",
             .min = 1, .max = 4096),
    DS_COUNT(struct channel_config, bank_queue, DS_OPTIONAL,
             "Depth of each bank's FR-FCFS command queue, in accesses", .min = 1, .max = 256),
    DS_BOOL(struct channel_config, write_buffer, DS_OPTIONAL,
            "Writes have their own transaction queue, which is drained in batches"),
    DS_BOOL(struct channel_config, dual_command, DS_OPTIONAL,
            "A row command and a column command may issue in one cycle"),
    DS_FIELDS(struct channel_config, timing, timing_fields),
    DS_END,
};

#define BYTES(member, help) \
    DS_SIZE(struct device, member, DS_OPTIONAL, help, .min = 1, .max = 1 << 20)

const ds_field device_fields[] = {
    DS_TIME(struct device, tck, DS_OPTIONAL, "Period of the memory clock", .min = 1, .max = 1e9),
    BYTES(access, "Size of one read or write"),
    BYTES(row, "Size of a row, and of a bank's row buffer"),
    BYTES(bank_interleave, "Block size for interleaving addresses over the banks"),
    DS_FIELDS(struct device, channel, channel_fields),
    DS_QUANTITY(struct device, activate_energy, "J", DS_OPTIONAL, "Per activate and precharge"),
    DS_QUANTITY(struct device, read_energy, "J", DS_OPTIONAL, "Per read"),
    DS_QUANTITY(struct device, write_energy, "J", DS_OPTIONAL, "Per write"),
    DS_QUANTITY(struct device, refresh_energy, "J", DS_OPTIONAL, "Per all-bank refresh"),
    DS_QUANTITY(struct device, active_power, "W", DS_OPTIONAL, "Background power with a row open"),
    DS_QUANTITY(struct device, standby_power, "W", DS_OPTIONAL, "Background power with none open"),
    DS_END,
};

struct parameter {
    const char *key;
    uint64_t value;
};

#define PARAMETER(owner, member) {#member, (owner)->member}

static bool check_powers_of_two(ds_context *ctx, const struct device *device)
{
    const struct parameter parameters[] = {
        PARAMETER(&device->channel, banks), PARAMETER(&device->channel, bank_groups),
        PARAMETER(device, access), PARAMETER(device, row), PARAMETER(device, bank_interleave)};

    for (size_t i = 0; i < G_N_ELEMENTS(parameters); i++) {
        uint64_t value = parameters[i].value;

        if ((value & (value - 1)) != 0) {
            return ds_refuse(ctx, parameters[i].key, "must be a power of two, not %" PRIu64, value);
        }
    }
    return true;
}

static bool check_upper_bounds(ds_context *ctx, const struct device *device)
{
    const struct timing *timing = &device->channel.timing;
    const struct {
        struct parameter parameter, bound;
    } rules[] = {
        {PARAMETER(&device->channel, bank_groups), PARAMETER(&device->channel, banks)},
        {PARAMETER(device, access), PARAMETER(device, row)},
        {PARAMETER(device, access), PARAMETER(device, bank_interleave)},
        {PARAMETER(device, bank_interleave), PARAMETER(device, row)},
        {PARAMETER(timing, trcd), PARAMETER(timing, tras)},
        {PARAMETER(timing, trrd_s), PARAMETER(timing, trrd_l)},
        {PARAMETER(timing, twtr_s), PARAMETER(timing, twtr_l)},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        struct parameter parameter = rules[i].parameter;
        struct parameter bound = rules[i].bound;

        if (parameter.value > bound.value) {
            return ds_refuse(ctx, ds_is_set(ctx, parameter.key) ? parameter.key : bound.key,
                             "%s is %" PRIu64 ", which exceeds %s, %" PRIu64, parameter.key,
                             parameter.value, bound.key, bound.value);
        }
    }
    return true;
}

/* Refreshes would starve all accesses if tREFI were shorter than a refresh plus one access. */
static bool check_refresh_interval(ds_context *ctx, const struct channel_config *channel)
{
    const struct timing *timing = &channel->timing;
    uint32_t min_cycles = timing->trfc + timing->tras + timing->trp + timing->trcd + timing->cl +
                          timing->cwl + 2 * timing->burst + timing->twr + timing->trtp +
                          timing->trtrs + timing->tfaw + timing->trrd_l + timing->twtr_l +
                          channel->banks;

    if (timing->trefi > 0 && timing->trefi <= min_cycles) {
        return ds_refuse(ctx, "trefi", "%u cycles leave no time for an access; it must exceed %u",
                         timing->trefi, min_cycles);
    }
    return true;
}

bool configure_device(ds_context *ctx, struct device *device, uint32_t preset)
{
    const struct channel_config *channel = &device->channel;
    struct timing *timing = &device->channel.timing;

    apply_preset(ctx, device_fields, device, &presets[preset]);
    if (!ds_is_set(ctx, "bank_interleave")) {
        device->bank_interleave =
            ds_min(ds_max(device->bank_interleave, device->access), device->row);
    }
    if (channel->bank_groups == 1) {
        timing->trrd_s = timing->trrd_l;
        timing->twtr_s = timing->twtr_l;
    }
    ds_report_effect(ctx, "trfc refresh_energy", timing->trefi > 0,
                     "trefi is 0, so the vault never refreshes");
    ds_report_effect(ctx, "trrd_s twtr_s", channel->bank_groups > 1,
                     "the vault has one bank group; set trrd_l and twtr_l");
    ds_report_effect(ctx, "bank_interleave", channel->banks > 1, "the vault has one bank");
    if (!check_powers_of_two(ctx, device) || !check_upper_bounds(ctx, device)) {
        return false;
    }
    return check_refresh_interval(ctx, channel);
}
