/* Accumulates static and dynamic energy for each part of the machine, in total and per time window.
 * A power model sets the energy per byte of each link and router, and the accumulator multiplies
 * those by the network's byte counters.
 *
 * A byte consumes energy in the router at which it is injected, in each link that it traverses, and
 * in the router at that link's destination. */
#ifndef POWER_COMMON_ENERGY_ACCOUNTING_H
#define POWER_COMMON_ENERGY_ACCOUNTING_H

#include "plugins/common/time_windows.h"
#include <desim/network.h>

enum part { ROUTER, LINK, COMPUTE, SRAM, MEMORY, PART_COUNT };

struct part_energy {
    double clock_W;    /* dynamic power that is independent of activity */
    double activity_J; /* all other dynamic energy */
    double static_W, dynamic_W, energy_J;
    time_windows windows_J; /* activity_J over time */
};

/* The first member of a power plugin's state, so the callbacks below can take that state. */
struct energy_accumulator {
    ds_time interval;
    enum part part_count; /* the model has the parts below this one */
    const ds_network_model *network;
    double *link_J_per_byte;   /* by link */
    double *router_J_per_byte; /* by node */
    struct part_energy parts[PART_COUNT];

    double static_W, dynamic_W, power_W, energy_J;
    ds_value *timeline;
};

/* The fields of every model, and the statistics of COMPUTE, SRAM and MEMORY. */
extern const ds_field energy_fields[], chip_energy_fields[];

/* Allocates the energy per byte of the links and routers, as zeros. Rejects a second network. */
bool attach_network(ds_context *ctx, struct energy_accumulator *energy,
                    const ds_network_model *network);

/* Adds dynamic energy, distributed uniformly over the activity's duration. */
void add_energy(ds_context *ctx, struct energy_accumulator *energy, enum part part,
                const ds_activity *activity, double energy_J);

/* Observer callbacks and the finish hook. Only a timeline subscribes to link activity. */
uint32_t energy_wants(void *state);
void energy_observe_link(ds_context *ctx, void *state, const ds_activity *activity);
bool energy_finish(ds_context *ctx, void *state);

#endif
