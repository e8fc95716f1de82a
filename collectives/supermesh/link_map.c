/* Coordinates in the four orientations of a SuperMesh, and detection of its wiring. */
#include "link_map.h"

uint32_t get_cell_rank(const struct link_map *map, uint32_t orientation, struct cell cell)
{
    struct cell last = get_last_cell(map, 0);
    const struct cell unrotated[ORIENTATION_COUNT] = {cell,
                                                      {cell.x, last.x - cell.y},
                                                      {last.y - cell.y, last.x - cell.x},
                                                      {last.y - cell.x, cell.y}};

    return unrotated[orientation].y * map->grid.cols + unrotated[orientation].x;
}

struct cell get_rank_cell(const struct link_map *map, uint32_t orientation, uint32_t rank)
{
    struct cell last = get_last_cell(map, 0);
    uint32_t y = rank / map->grid.cols;
    uint32_t x = rank % map->grid.cols;
    const struct cell rotated[ORIENTATION_COUNT] = {
        {y, x}, {last.x - x, y}, {last.y - y, last.x - x}, {x, last.y - y}};

    return rotated[orientation];
}

bool is_interior_rank(const struct link_map *map, uint32_t rank)
{
    struct cell last = get_last_cell(map, 0);
    struct cell cell = get_rank_cell(map, 0, rank);

    return cell.y > 0 && cell.x > 0 && cell.y < last.y && cell.x < last.x;
}

/* Returns DS_NONE beyond the border. */
static uint32_t get_neighbor(const struct grid *grid, uint32_t rank, enum direction direction)
{
    switch (direction) {
    case NORTH:
        return rank >= grid->cols ? rank - grid->cols : DS_NONE;
    case SOUTH:
        return rank / grid->cols + 1 < grid->rows ? rank + grid->cols : DS_NONE;
    case WEST:
        return rank % grid->cols > 0 ? rank - 1 : DS_NONE;
    default:
        return rank % grid->cols + 1 < grid->cols ? rank + 1 : DS_NONE;
    }
}

static uint32_t find_lane_link(const ds_fabric *fabric, uint32_t from, uint32_t to, enum lane lane)
{
    uint32_t link = ds_link_find(fabric, from, to, lane);

    if (link == DS_NONE && lane == ADDED_LANE) {
        link = ds_link_find(fabric, from, to, BASE_LANE);
        return link != DS_NONE && fabric->links.items[link].width >= 2 ? link : DS_NONE;
    }
    return link;
}

/* Counts the doubled links along the top side of an orientation, in one direction. */
static uint32_t count_doubled_links(const struct link_map *map, uint32_t orientation,
                                    bool is_clockwise)
{
    uint32_t count = 0;

    for (uint32_t x = 0; x < get_last_cell(map, orientation).x; x++) {
        uint32_t from = get_cell_rank(map, orientation, (struct cell){0, is_clockwise ? x : x + 1});
        uint32_t to = get_cell_rank(map, orientation, (struct cell){0, is_clockwise ? x + 1 : x});

        if (find_lane_link(map->grid.fabric, from, to, ADDED_LANE) != DS_NONE) {
            count++;
        }
    }
    return count;
}

static enum wiring detect_wiring(const struct link_map *map)
{
    if (count_doubled_links(map, 0, false) == 0) {
        return WIRING_UNI;
    }
    bool has_single_links = count_doubled_links(map, 0, true) + 1 < map->grid.cols ||
                            count_doubled_links(map, 1, true) + 1 < map->grid.rows;

    return has_single_links ? WIRING_ALTER : WIRING_BI;
}

bool init_link_map(ds_context *ctx, const ds_collective *collective, struct link_map *map)
{
    if (!init_grid(ctx, collective, &map->grid)) {
        return false;
    }
    if (count_doubled_links(map, 0, true) == 0) {
        ds_free(ctx, map->grid.members);
        return ds_refuse(ctx, nullptr,
                         "supermesh needs doubled links on the grid's border, and this %s has none",
                         map->grid.fabric->family);
    }
    map->wiring = detect_wiring(map);
    map->is_partial = count_doubled_links(map, 2, true) == 0;
    map->outputs =
        DS_NEW(ctx, struct output_link, (size_t)collective->members * DIRECTION_COUNT * LANE_COUNT);
    return true;
}

void reset_link_map(struct link_map *map, bool is_inward)
{
    const ds_fabric *fabric = map->grid.fabric;

    for (uint32_t from = 0; from < fabric->ranks; from++) {
        for (enum direction direction = 0; direction < DIRECTION_COUNT; direction++) {
            uint32_t to = get_neighbor(&map->grid, from, direction);
            uint32_t src = is_inward ? to : from;
            uint32_t dst = is_inward ? from : to;

            for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
                uint32_t link = to == DS_NONE ? DS_NONE : find_lane_link(fabric, src, dst, lane);

                *get_output(map, from, direction, lane) = (struct output_link){from, to, link};
            }
        }
    }
}
