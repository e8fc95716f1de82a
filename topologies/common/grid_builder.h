/* Helpers that the topologies share: links with attributes, grids, and node coordinates.
 *
 * To build a grid, call add_grid_axis() for each dimension, then create_grid_nodes(), and then
 * add_axis_links() for each dimension. */
#ifndef TOPOLOGIES_COMMON_GRID_BUILDER_H
#define TOPOLOGIES_COMMON_GRID_BUILDER_H

#include <desim/fabric.h>

/* If `bandwidth` is 0 or `latency` is DS_NEVER, the link component sets that attribute. */
struct link_attributes {
    const char *class;
    ds_rate bandwidth;
    ds_time latency;
};

#define CLASS_ATTRIBUTES(name) ((struct link_attributes){name, 0, DS_NEVER})

ds_link *add_link(ds_fabric *fabric, uint32_t src, uint32_t dst, struct link_attributes attributes);

/* Adds a link in each direction, and returns the pair: a -> b, then b -> a. */
ds_link *add_edge(ds_fabric *fabric, uint32_t a, uint32_t b, struct link_attributes attributes);

/* Like add_edge(), and makes `rank` a terminal: a node without a router. */
ds_link *add_terminal(ds_fabric *fabric, uint32_t rank, uint32_t router,
                      struct link_attributes attributes);

/* The result of a routing function that allows only one next hop. */
static inline ds_guide_step make_single_hop(uint32_t node, uint32_t layer)
{
    return (ds_guide_step){.first = node, .last = node, .layer = layer};
}

/* Returns min(a * b, DS_MAX_NODES + 1), without overflow. */
uint64_t multiply_saturating(uint64_t a, uint64_t b);

/* Appends an axis to fabric->grid. */
void add_grid_axis(ds_fabric *fabric, uint32_t size, ds_wiring wiring);

/* Creates the nodes and sets their coordinates. Each grid point is a rank; or, if `concentration`
 * is above 1, a router for that many ranks, which the caller attaches. */
bool create_grid_nodes(ds_fabric *fabric, uint32_t concentration);

/* Port 2 * dimension leads to the higher coordinate, and the next port to the lower. */
void add_axis_links(ds_fabric *fabric, uint32_t dimension, struct link_attributes attributes);

/* Makes `rank` a terminal of the router at `point`. */
void attach_rank_to_grid(ds_fabric *fabric, uint32_t rank, uint32_t point);

/* Builds a complete one-dimensional fabric. */
bool build_single_axis_fabric(ds_fabric *fabric, uint32_t rank_count, ds_wiring wiring);

/* ---- coordinates.c: node coordinates, in grid steps, for drawings and link lengths ---- */

/* These set the coordinates of `count` nodes, starting with node `first`: evenly along a row of the
 * given `width`, along a row `tier` levels above the row of all ranks, or on a circle. */
void lay_out_row(ds_fabric *fabric, uint32_t first, uint32_t count, float width, float y);
void lay_out_tier(ds_fabric *fabric, uint32_t first, uint32_t count, uint32_t tier);
void lay_out_circle(ds_fabric *fabric, uint32_t first, uint32_t count);

/* Sets each link's length to the Euclidean distance between its ends, at `pitch_m` meters per grid
 * step. Does nothing if `pitch_m` is 0. */
void set_link_lengths(ds_fabric *fabric, double pitch_m);

#define PITCH_FIELD(state_type)                      \
    DS_QUANTITY(state_type, pitch, "m", DS_OPTIONAL, \
                "Distance between adjacent ranks, from which each link's length is computed")

#endif
