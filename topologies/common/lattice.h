/* Meshes, tori and the SuperMesh family, whose border edges may be doubled by a second link.
 *
 * A node's links are added in the scan order of the SuperMesh paper: second links first, then
 * north, south, west and east. Port numbers are those of BookSim2, with second links after all
 * others. */
#ifndef TOPOLOGIES_COMMON_LATTICE_H
#define TOPOLOGIES_COMMON_LATTICE_H

#include "grid_builder.h"

enum lanes { LANES_PARALLEL, LANES_FUSED };

/* The user's parameters. */
struct lattice {
    uint32_t rows, cols;
    ds_counts sides;
    enum lanes lanes;
    double pitch;
};

/* Which border edges have a second link. */
enum doubling { DOUBLE_NONE, DOUBLE_ALL, DOUBLE_ALTERNATE, DOUBLE_CLOCKWISE };

struct lattice_variant {
    bool has_wraparound;
    enum doubling doubling;
    bool has_single_bottom; /* no edge of the bottom row is doubled */
};

extern const ds_field supermesh_fields[];
extern const ds_field lattice_fields[]; /* supermesh_fields and `sides` */

bool build_lattice(const struct lattice *lattice, struct lattice_variant variant,
                   ds_fabric *fabric);

#endif
