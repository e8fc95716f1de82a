/* Time, sizes and rates, with their parsers and formatters. */
#ifndef DESIM_UNITS_H
#define DESIM_UNITS_H

#include <desim/error.h>
#include <stdint.h>

typedef uint64_t ds_time; /* picoseconds */
typedef double ds_rate;   /* bytes per second */

constexpr ds_time DS_NS = 1000;
constexpr ds_time DS_US = 1000000;
constexpr ds_time DS_MS = 1000000000;
constexpr ds_time DS_SECOND = 1000000000000;

/* The limits of times (53 days) and sizes. The sum of a few such values cannot overflow. */
constexpr ds_time DS_TIME_MAX = UINT64_C(1) << 62;
constexpr uint64_t DS_SIZE_MAX = UINT64_C(1) << 60;

constexpr ds_time DS_NEVER = UINT64_MAX; /* no time; as a statistic, no value */
constexpr uint32_t DS_NONE = UINT32_MAX; /* no index; as a statistic, no value */

static inline uint64_t ds_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t ds_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t ds_ceil_div(uint64_t a, uint64_t b)
{
    return a / b + (a % b != 0);
}

/* Rounds picoseconds up, with a tolerance of 0.001 ps for floating-point error. A time that is too
 * large becomes DS_TIME_MAX + 1, which the kernel rejects. */
static inline ds_time ds_time_ceil(double ps)
{
    return ps < (double)DS_TIME_MAX ? (ds_time)(int64_t)(ps + 0.999) : DS_TIME_MAX + 1;
}

/* A FIFO server of one job at a time. It carries fractions of a picosecond from one job to the
 * next, so rounding errors do not accumulate. Zeroed, it is idle. */
typedef struct ds_server {
    ds_time free_at;
    double slack; /* free_at minus the last job's exact end time; below 1 ps */
} ds_server;

/* Queues a job of `ps` that arrives at `now`. Returns its start time; it ends at free_at. */
static inline ds_time ds_serve(ds_server *server, ds_time now, double ps)
{
    ds_time start = ds_max(now, server->free_at);
    double exact_ps = now > server->free_at ? ps : ps - server->slack;
    ds_time rounded_ps = ds_time_ceil(exact_ps);

    server->slack = (double)(int64_t)rounded_ps - exact_ps;
    server->free_at = ds_min(start + rounded_ps, DS_TIME_MAX + 1);
    return start;
}

/* Parsers. Errors are DS_BAD_INPUT and state what was expected, without a location. */
bool ds_parse_bool(const char *text, bool *out, ds_error *error);
bool ds_parse_integer(const char *text, uint64_t *out, ds_error *error);
bool ds_parse_real(const char *text, double *out, ds_error *error);   /* 0.5, 1/3, 5% */
bool ds_parse_size(const char *text, uint64_t *out, ds_error *error); /* 4KiB, 1.5GB, 64b */
bool ds_parse_rate(const char *text, ds_rate *out, ds_error *error);  /* 50GB/s, 400Gb/s */
/* 12ns, or 12cycles if clock_Hz is not 0. */
bool ds_parse_time(const char *text, double clock_Hz, ds_time *out, ds_error *error);
/* A number, an SI prefix and `unit`: 1.75pJ/bit for "J/bit", 2mm for "m". */
bool ds_parse_quantity(const char *text, const char *unit, double *out, ds_error *error);

/* Formatted with four significant digits. Use as ds_show_time(t).text within one expression. */
typedef struct ds_shown {
    char text[48];
} ds_shown;

ds_shown ds_show_time(ds_time time);
ds_shown ds_show_size(uint64_t bytes);
ds_shown ds_show_quantity(double value, const char *unit); /* 12.8 GB/s for "B/s" */

#endif
