/* Kite-Medium, as in the SuperMesh paper: every straight edge of length 2, both border edges at
 * each corner, and eight edges of length 1 around the center. */
#include "topologies/common/concentrated_grid.h"

static bool kite_medium_build(ds_context *, void *state, ds_fabric *fabric)
{
    /* In the scan order of the SuperMesh paper, which is irregular. */
    static const char *const neighbors[16] = {"1428", "0396", "035a", "217b", "056c", "4d27",
                                              "147e", "356f", "09ca", "1b8e", "28db", "39af",
                                              "4e8d", "5fca", "96cf", "b7ed"};

    return build_4x4_design(state, neighbors, fabric);
}

DS_TOPOLOGY(kite_medium, struct concentrated_grid, kite_medium_build,
            .fields = concentrated_grid_fields,
            .summary = "Kite-Medium: 4x4 routers joined mostly by edges of length 2");
