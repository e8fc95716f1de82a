/* The double butterfly. Each row of routers is a path. Row r also connects to row r xor 2 between
 * the outer pairs of columns, and to row r xor 1 between the inner pair. */
#include "topologies/common/concentrated_grid.h"

static bool double_butterfly_build(ds_context *, void *state, ds_fabric *fabric)
{
    /* In the scan order of the SuperMesh paper, which is irregular. */
    static const char *const neighbors[16] = {"19",   "0286", "135b", "2a",   "5d",   "46c2",
                                              "571f", "6e",   "19",   "08ae", "39bd", "2a",
                                              "5d",   "4ace", "97df", "6e"};

    return build_4x4_design(state, neighbors, fabric);
}

DS_TOPOLOGY(double_butterfly, struct concentrated_grid, double_butterfly_build,
            .fields = concentrated_grid_fields,
            .summary = "4x4 routers joined as two mirrored butterflies");
