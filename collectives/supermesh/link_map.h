/* The links of a SuperMesh that no tree has claimed yet. A SuperMesh is a mesh with a second lane
 * on some border edges. Orientation 0, 1, 2 or 3 is the grid rotated so that its top, right, bottom
 * or left side is on top. */
#ifndef SUPERMESH_LINK_MAP_H
#define SUPERMESH_LINK_MAP_H

#include "collectives/common/planning.h"

constexpr uint32_t ORIENTATION_COUNT = 4;

enum direction { NORTH, SOUTH, WEST, EAST, DIRECTION_COUNT };
enum lane { BASE_LANE, ADDED_LANE, LANE_COUNT };

/* Which border links are doubled: all, every other one, or those that run clockwise. */
enum wiring { WIRING_BI, WIRING_ALTER, WIRING_UNI };

/* Coordinates in one orientation. */
struct cell {
    uint32_t y, x;
};

/* One lane from a rank to its neighbor. A fused link serves as both lanes. */
struct output_link {
    uint32_t from, to;
    uint32_t link; /* DS_NONE if it is absent or claimed */
};

struct link_map {
    struct grid grid;
    enum wiring wiring;
    bool is_partial;             /* the bottom side has no added links */
    struct output_link *outputs; /* by rank, direction and lane */
};

/* Infers the wiring from the fabric's links. Rejects a grid whose border is not doubled. The
 * caller frees `outputs` and `grid.members`. */
bool init_link_map(ds_context *ctx, const ds_collective *collective, struct link_map *map);

/* Makes every link unclaimed. If `is_inward`, each output holds the link from `to` to `from`. */
void reset_link_map(struct link_map *map, bool is_inward);

uint32_t get_cell_rank(const struct link_map *map, uint32_t orientation, struct cell cell);
struct cell get_rank_cell(const struct link_map *map, uint32_t orientation, uint32_t rank);
bool is_interior_rank(const struct link_map *map, uint32_t rank);

/* The cell in the last row and column. */
static inline struct cell get_last_cell(const struct link_map *map, uint32_t orientation)
{
    return orientation % 2 ? (struct cell){map->grid.cols - 1, map->grid.rows - 1}
                           : (struct cell){map->grid.rows - 1, map->grid.cols - 1};
}

static inline struct output_link *get_output(const struct link_map *map, uint32_t rank,
                                             enum direction direction, enum lane lane)
{
    return &map->outputs[((size_t)rank * DIRECTION_COUNT + direction) * LANE_COUNT + lane];
}

#endif
