/* SM_Bi of the SuperMesh paper (MICRO 2025). */
#include "topologies/common/lattice.h"

static bool supermesh_bi_build(ds_context *, void *state, ds_fabric *fabric)
{
    return build_lattice(state, (struct lattice_variant){.doubling = DOUBLE_ALL}, fabric);
}

DS_TOPOLOGY(supermesh_bi, struct lattice, supermesh_bi_build, .fields = supermesh_fields,
            .summary = "A mesh with every border edge doubled");
