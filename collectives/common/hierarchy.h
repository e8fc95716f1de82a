/* The levels of a fabric: those that its topology states, or else those found from its links. */
#ifndef COLLECTIVES_COMMON_HIERARCHY_H
#define COLLECTIVES_COMMON_HIERARCHY_H

#include "plugins/sdk/internal/arrays.h"

#include <desim/collective.h>

/* A rank's position is a number with one digit for each level, least significant first. */
struct hierarchy {
    const ds_fabric *fabric;
    uint32_t level_count; /* 0: the topology states no levels, and the links show none */
    uint32_t extent[DS_MAX_DIMENSIONS];
    const uint32_t *positions; /* by rank; nullptr if a rank's position is its number */
};

static inline bool has_stated_levels(const ds_fabric *fabric)
{
    return fabric->dimensions > 1 || fabric->grid.axis_count > 0 || fabric->guide.step;
}

/* The digits of the fabric's rank numbers. A fabric without structure has one level. */
struct hierarchy get_stated_hierarchy(const ds_fabric *fabric);

/* Fills `hierarchy`, unless it already describes `fabric`. Takes O(L log L) for L links. */
void find_hierarchy(ds_context *ctx, const ds_fabric *fabric, struct hierarchy *hierarchy);

static inline uint32_t get_rank_position(const struct hierarchy *hierarchy, uint32_t rank)
{
    return hierarchy->positions ? hierarchy->positions[rank] : rank;
}

/* The levels of a group (group_hierarchy.c): those levels of the fabric that the group fills
 * evenly.
 *
 * A rank's position in the fabric has one digit for each level: column and row, or GPU, node and
 * rack. If the group has the same number of members in each row or node that it occupies, that is
 * one of its levels. If not, the level merges with the next. Every group has at least one level. */
struct group_hierarchy {
    uint32_t level_count;
    uint32_t extent[DS_MAX_DIMENSIONS];        /* innermost first, each at least 2 */
    uint32_t fabric_levels[DS_MAX_DIMENSIONS]; /* the outermost fabric level of each level */
    uint32_t *members; /* by ascending position; the caller frees it with ds_free() */
    bool has_merged_level;
};

/* `hierarchy` must have at least one level. nullptr selects the one that the topology states. */
struct group_hierarchy compute_group_hierarchy(ds_context *ctx, const ds_collective *collective,
                                               const struct hierarchy *hierarchy);

#endif
