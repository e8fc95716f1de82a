/* Distinguishes cables between packages from wires within one. */
#ifndef POWER_COMMON_CABLES_H
#define POWER_COMMON_CABLES_H

#include <desim/fabric.h>

constexpr double SERDES_PJ_PER_BIT = 5.5; /* docs/power.md gives the source */

/* Returns, by link, whether it is a cable. The caller may ds_free() the array. */
bool *find_cables(ds_context *ctx, const ds_fabric *fabric);

#endif
