/* desim's own JSON schedule format, which docs/schedules.md defines. */
#ifndef NATIVE_FORMAT_H
#define NATIVE_FORMAT_H

#include "plugins/formats/common/formats.h"

constexpr uint32_t FORMAT_VERSION = 1;

/* For consume_entries(): this many iterations of a verifier loop count as one table entry. */
constexpr double ITERATIONS_PER_ENTRY = 64.0;

#define KEYS(...) ((const char *const[]){__VA_ARGS__, nullptr})
#define COMMON_STEP_KEYS "id", "phase", "after", "keep"

/* The keys that each kind of step may have, ending in nullptr. The first identifies the kind. */
static const char *const step_keys[][11] = {
    [DS_STEP_INPUT] = {"input", "rank", "count", COMMON_STEP_KEYS},
    [DS_STEP_TRANSFER] = {"send", "to", "via", "lanes", "lane", "place", COMMON_STEP_KEYS},
    [DS_STEP_ATTACHED] = {"attach", COMMON_STEP_KEYS},
    [DS_STEP_SUM] = {"sum", COMMON_STEP_KEYS},
    [DS_STEP_SLICE] = {"slice", "piece", "count", COMMON_STEP_KEYS},
    [DS_STEP_JOIN] = {"join", COMMON_STEP_KEYS},
};

/* Adds `steps` to the schedule's last block. */
bool read_native_steps(struct import *import, const json_t *steps, uint32_t block_index);

#endif
