/* An imported schedule file, and the functions with which the readers build it. The schedule
 * belongs to no fabric: the routes and links that the file names are stored next to it, and
 * collectives/file instantiates it for a run. */
#ifndef FORMATS_COMMON_IMPORT_H
#define FORMATS_COMMON_IMPORT_H

#include "plugins/common/string_builder.h"

#include <assert.h>
#include <desim/schedule.h>
#include <glib.h>
#include <stdio.h>

/* Every step has a location and few are ever shown, so it is formatted on demand. */
struct source_location {
    const char *format; /* with only %u conversions: ": steps[%u].sends[%u]" */
    uint32_t arguments[4];
    size_t excerpt_offset; /* see add_location_excerpt(); 0 is none */
};

/* Node numbers are those of the file: its ranks, then its switches. */
struct route_hop {
    uint32_t node; /* where the hop ends */
    uint32_t lane; /* DS_NONE: parallel links are used round-robin */
};

struct route {
    uint32_t first_hop; /* index in the import's `hops` */
    uint32_t hop_count; /* 0: the network routes the transfer */
};

struct imported_link {
    uint32_t src, dst, lane_count;
    double width; /* as ds_link.width */
};

static inline struct imported_link reverse_link(struct imported_link link)
{
    return (struct imported_link){link.dst, link.src, link.lane_count, link.width};
}

struct import {
    ds_context *ctx;
    const char *path, *format_name;
    struct location_table *locations;
    uint64_t remaining_entries; /* see consume_entries() */
    bool has_failed;            /* an error has been reported */

    ds_schedule *schedule;
    DS_ARRAY(struct import) stages; /* parallel to schedule->stages->list */
    uint64_t send_count;            /* as the format counts sends */
    DS_ARRAY(struct route) routes;  /* by step, up to the last step that has a route */
    DS_ARRAY(struct route_hop) hops;
    DS_ARRAY(struct imported_link) links; /* the topology, if the file states one */
    const char *topology_error;           /* why that topology cannot be a fabric, or nullptr */
    bool has_barrier_key;
    const char *ll_protocol;      /* MSCCL's "LL" or "LL128", which send flags with the data */
    uint64_t padded_vector_bytes; /* the vector size for which the blocks' pad_bytes hold, or 0 */
};

struct import create_import(ds_context *ctx, const char *path, uint64_t max_entries);

/* Sets the source location that error messages name, including the verifier's. It takes a printf
 * format with up to four %u conversions; the unevaluated printf() makes the compiler check them. */
#define SET_LOCATION(import, format, ...)                     \
    ((void)sizeof(printf(format __VA_OPT__(, ) __VA_ARGS__)), \
     set_location(import, (struct source_location){format, {__VA_ARGS__}, 0}))
void set_location(struct import *import, struct source_location location);

/* Adds a string from the file to the current location: ": flow 3, 'Chunk 0 from...'". */
void add_location_excerpt(struct import *import, const char *excerpt);

/* Makes error messages name only the file. */
void clear_location(struct import *import);

/* These record an error at the current location, set has_failed and return false. Only the first
 * error is kept, so a reader may parse several values and then test has_failed once. */
#define REPORT_MALFORMED(import, ...) report_import_error(import, DS_BAD_INPUT, __VA_ARGS__)
#define REPORT_INCORRECT(import, ...) report_import_error(import, DS_FAILED, __VA_ARGS__)
DS_PRINTF(3, 4)
bool report_import_error(struct import *import, ds_status status, const char *format, ...);

/* Counts table entries or loop iterations that `field_name` asks for against a limit that is linear
 * in the file's length, so that time and memory are too. Returns !has_failed. */
bool consume_entries(struct import *import, double entry_count, const char *field_name);

/* Creates the import's empty schedule. */
bool begin_schedule(struct import *import, ds_op op, uint32_t rank_count, uint32_t root);

/* Splits the vector (of one sender, in an all-to-all) into equal pieces. If the operation has
 * shards, `piece_count` must be a multiple of the rank count. */
bool split_vector(struct import *import, uint32_t piece_count);

/* Appends a hop to the route of `transfer`. No later transfer may have a route yet. */
void add_route_hop(struct import *import, ds_val transfer, uint32_t node, uint32_t lane);
struct route get_route(const struct import *import, ds_val transfer);

/* The number of shards; 1 for an operation that reduces or copies the entire vector. */
uint32_t count_shards(const ds_collective *collective);

/* Whether the operations, the rank counts and the roots, if any, are equal. */
bool is_same_operation(const ds_collective *a, const ds_collective *b);

#endif
