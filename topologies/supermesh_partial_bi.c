/* Partial SM_Bi of the SuperMesh paper, for a package that has no space for links on one side. */
#include "topologies/common/lattice.h"

static bool supermesh_partial_bi_build(ds_context *, void *state, ds_fabric *fabric)
{
    return build_lattice(
        state, (struct lattice_variant){.doubling = DOUBLE_ALL, .has_single_bottom = true}, fabric);
}

DS_TOPOLOGY(supermesh_partial_bi, struct lattice, supermesh_partial_bi_build,
            .fields = supermesh_fields,
            .summary = "supermesh-bi without doubled edges on the bottom side");
