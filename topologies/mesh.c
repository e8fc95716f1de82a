/* A mesh. Rank y * cols + x is in row y, counted from the top. */
#include "topologies/common/lattice.h"

static bool mesh_build(ds_context *, void *state, ds_fabric *fabric)
{
    return build_lattice(state, (struct lattice_variant){.has_wraparound = false}, fabric);
}

DS_TOPOLOGY(mesh, struct lattice, mesh_build, .fields = lattice_fields,
            .summary = "A mesh of two or more dimensions");
