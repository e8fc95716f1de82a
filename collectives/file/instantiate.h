/* Instantiates an imported schedule for the vector size, fabric and operation of a run. */
#ifndef FILE_INSTANTIATE_H
#define FILE_INSTANTIATE_H

#include "plugins/formats/common/schedule_file.h"

/* The parameters of collective/file that have these names. */
struct instantiation_options {
    bool pad, reroute;
};

/* Writes the file's schedule, or its reversal, into the empty schedule `target`. */
bool instantiate_schedule(const struct import *import, struct instantiation_options options,
                          ds_schedule *target);

/* Whether the file's pad_bytes hold for `collective`. */
static inline bool has_own_padding(const struct import *import, const ds_collective *collective)
{
    return import->schedule->collective.op == collective->op && import->padded_vector_bytes > 0 &&
           import->padded_vector_bytes == ds_collective_bytes(collective);
}

/* ---- routes.c ---- */

enum direction { FORWARD, REVERSE };

struct route_mapper *create_route_mapper(const struct import *import, const ds_schedule *source,
                                         ds_schedule *target, bool allows_rerouting);

/* Gives `transfer` of the target the route and queue position of `source_transfer`, or their
 * reverse. Rejects a link that the fabric lacks, unless rerouting is allowed. */
bool map_route(struct route_mapper *mapper, ds_val source_transfer, ds_val transfer,
               enum direction direction);

/* ---- reverse.c ---- */

struct reversal {
    const ds_schedule *source; /* an all-gather */
    ds_schedule *target;
    struct route_mapper *routes;
    uint32_t phase_count; /* of `source` */
    bool *is_output;      /* by step of `source` */
    bool *is_input_added; /* [piece * member count + member] */
    ds_val *totals;       /* by piece: the sum of all members' inputs so far, or DS_NONE */
};

struct reversal *create_reversal(const ds_schedule *source, ds_schedule *target,
                                 struct route_mapper *routes);

/* Writes the reduce-scatter that mirrors one block of the source, and updates `totals`. */
bool reverse_block(struct reversal *reversal, const ds_block *block);

#endif
