/* Partial SM_Alter of the SuperMesh paper, for a package with no space for links on one side. */
#include "topologies/common/lattice.h"

static bool supermesh_partial_alter_build(ds_context *, void *state, ds_fabric *fabric)
{
    return build_lattice(
        state, (struct lattice_variant){.doubling = DOUBLE_ALTERNATE, .has_single_bottom = true},
        fabric);
}

DS_TOPOLOGY(supermesh_partial_alter, struct lattice, supermesh_partial_alter_build,
            .fields = supermesh_fields,
            .summary = "supermesh-alter without doubled edges on the bottom side");
