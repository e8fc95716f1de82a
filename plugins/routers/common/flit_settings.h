/* The parameters of a router that only the flit network uses. */
#ifndef ROUTERS_COMMON_FLIT_SETTINGS_H
#define ROUTERS_COMMON_FLIT_SETTINGS_H

#include <desim/plugin.h>

#define VCS_HELP                                                                         \
    "Virtual channels on each port; by default 4, or as many more as the routing and a " \
    "schedule's paths need to keep a link busy without deadlock"
#define CREDIT_CYCLES_HELP "Cycles from the arrival of a credit until it can be used"

/* A graph file describes one machine for every network, so only an override is reported as having
 * no effect. `keys` ends in nullptr. */
static inline void report_flit_settings(ds_context *ctx, const char *const *keys, bool is_stepped)
{
    for (const char *const *key = keys; *key; key++) {
        ds_report_effect(ctx, *key, is_stepped || !ds_is_overridden(ctx, *key),
                         "this network uses only the router's delay; see network/flit");
    }
}

#endif
