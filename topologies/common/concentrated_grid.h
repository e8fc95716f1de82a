/* A concentrated grid: a plane of ranks in which each rectangular tile shares one router. */
#ifndef TOPOLOGIES_COMMON_CONCENTRATED_GRID_H
#define TOPOLOGIES_COMMON_CONCENTRATED_GRID_H

#include "grid_builder.h"

struct concentrated_grid {
    uint32_t rows, cols, concentration;
    double pitch;
};

extern const ds_field concentrated_grid_fields[];

/* Creates the ranks, and a two-dimensional grid of routers without links. */
bool create_concentrated_nodes(const struct concentrated_grid *parameters, ds_wiring wiring,
                               ds_fabric *fabric);

/* Attaches the ranks and sets the link lengths. Call it after adding the links between routers. */
void attach_concentrated_ranks(const struct concentrated_grid *parameters, ds_fabric *fabric);

/* Builds a complete fabric whose rows and columns of routers have the given `wiring`. */
bool build_concentrated_grid(const struct concentrated_grid *parameters, ds_wiring wiring,
                             ds_fabric *fabric);

/* Builds a complete fabric of 4x4 routers. neighbors[r] lists the neighbors of router r, one
 * hexadecimal digit each. */
bool build_4x4_design(const struct concentrated_grid *parameters, const char *const neighbors[16],
                      ds_fabric *fabric);

#endif
