/* A concentrated mesh. */
#include "topologies/common/concentrated_grid.h"

static bool cmesh_build(ds_context *, void *state, ds_fabric *fabric)
{
    return build_concentrated_grid(state, DS_WIRING_LINE, fabric);
}

DS_TOPOLOGY(cmesh, struct concentrated_grid, cmesh_build, .fields = concentrated_grid_fields,
            .summary = "A mesh of routers that several ranks share");
