/* The parameters of a DRAM device: organization, timing and energy, with their presets. */
#ifndef HBM_DEVICE_H
#define HBM_DEVICE_H

#include "channel.h"

struct device {
    struct channel_config channel;
    ds_time tck;
    uint64_t access, row, bank_interleave; /* bytes */
    double activate_energy, read_energy, write_energy, refresh_energy;
    double active_power, standby_power;
};

#define DEVICE_PRESETS "hbm2|hbm3|hmc"

extern const ds_field device_fields[];

/* Copies each unset parameter from the preset, and rejects an inconsistent device. */
bool configure_device(ds_context *ctx, struct device *device, uint32_t preset);

#endif
