/* SM_Uni of the SuperMesh paper: the border has an additional one-way ring, clockwise. */
#include "topologies/common/lattice.h"

static bool supermesh_uni_build(ds_context *, void *state, ds_fabric *fabric)
{
    return build_lattice(state, (struct lattice_variant){.doubling = DOUBLE_CLOCKWISE}, fabric);
}

DS_TOPOLOGY(supermesh_uni, struct lattice, supermesh_uni_build, .fields = supermesh_fields,
            .summary = "A mesh with a one-way ring added around its border");
