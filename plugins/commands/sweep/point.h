/* A point of a study: one combination of the levels of a part's axes. */
#ifndef SWEEP_POINT_H
#define SWEEP_POINT_H

#include "study.h"
#include <glib.h>

enum { CACHE_KEY_SIZE = 41, LOAD_STRING_SIZE = 31 };

/* Has no pointers, so it can be sent to any process that has read the same study. */
struct point {
    uint32_t part_index;
    uint32_t grid_index; /* sum over the axes of level index * stride */
    ds_time timeout;     /* wall-clock; 0 for none */
    /* "" on the grid. A point of the saturation search has this value on the load axis. */
    char load[LOAD_STRING_SIZE];
    char cache_key[CACHE_KEY_SIZE];
};

static inline const struct part *get_point_part(const struct study *study,
                                                const struct point *point)
{
    return &study->parts.items[point->part_index];
}

static inline uint32_t get_level_index(const struct point *point, const struct axis *axis)
{
    return point->grid_index / axis->stride % (uint32_t)axis->levels.count;
}

static inline const struct level *get_level(const struct point *point, const struct axis *axis)
{
    return &axis->levels.items[get_level_index(point, axis)];
}

/* The point's value on an axis, as results.csv shows it. */
const char *get_point_label(const struct study *study, const struct point *point,
                            uint32_t axis_index);

/* The part's settings, overridden by those of the point's levels. Includes the variables. */
ds_value *create_point_settings(const struct study *study, const struct point *point);

/* Returns a copy of `settings` without the variables and with ${formula} and input:PATTERN
 * expanded, or nullptr. If no input file matches a pattern, sets `*missing_pattern` to that pattern
 * and records no error. */
ds_value *interpolate_settings(const struct study *study, const ds_value *settings,
                               const char **missing_pattern, ds_error *error);

/* Returns nullptr on an error, or with `*missing_pattern` set as by interpolate_settings(). */
ds_value *create_point_graph(const struct study *study, const struct point *point,
                             const char **missing_pattern, const ds_options *options,
                             ds_error *error);

/* Simulates the point in this process, and returns its record. */
GBytes *run_point(const struct study *study, const struct point *point, uint32_t thread_count);

#endif
