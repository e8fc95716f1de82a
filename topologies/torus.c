/* A torus. In a dimension of size 2, the wraparound link is parallel to the mesh link. */
#include "topologies/common/lattice.h"

static bool torus_build(ds_context *, void *state, ds_fabric *fabric)
{
    return build_lattice(state, (struct lattice_variant){.has_wraparound = true}, fabric);
}

DS_TOPOLOGY(torus, struct lattice, torus_build, .fields = lattice_fields,
            .summary = "A mesh whose rows and columns wrap around");
