/* SM_Alter of the SuperMesh paper: counting clockwise along each side, the first, third, fifth...
 * edges are doubled. */
#include "topologies/common/lattice.h"

static bool supermesh_alter_build(ds_context *, void *state, ds_fabric *fabric)
{
    return build_lattice(state, (struct lattice_variant){.doubling = DOUBLE_ALTERNATE}, fabric);
}

DS_TOPOLOGY(supermesh_alter, struct lattice, supermesh_alter_build, .fields = supermesh_fields,
            .summary = "A mesh with every other border edge doubled");
