/* Maps the ranks of a grid to the members of a group. */
#include "planning.h"

bool init_grid(ds_context *ctx, const ds_collective *collective, struct grid *grid)
{
    const ds_fabric *fabric = &collective->network->fabric;

    if (fabric->dimensions != 2 || fabric->extent[0] < 2 || fabric->extent[1] < 2) {
        return ds_refuse(ctx, nullptr,
                         "%s needs a grid of at least 2 rows and 2 columns, which "
                         "this %s is not",
                         ds_type_name(ctx), fabric->family);
    }
    if (collective->members != fabric->ranks) {
        return ds_refuse(ctx, nullptr, "%s needs all %u ranks of the grid, but %u take part",
                         ds_type_name(ctx), fabric->ranks, collective->members);
    }
    *grid = (struct grid){fabric, fabric->extent[1], fabric->extent[0],
                          DS_NEW(ctx, uint32_t, fabric->ranks)};
    for (uint32_t member = 0; member < collective->members; member++) {
        grid->members[collective->ranks[member]] = member;
    }
    return true;
}
