/* Simulates an SRAM buffer with one bit mask per pixel, of the sectors that the buffer holds. A
 * sector is one channel, or 1/64 of a pixel that has more than 64 channels. A long simulation stops
 * early, and its miss count is extrapolated. Not modeled: the one-cycle skew between the rows of
 * the array. */
#include "array.h"

#include <assert.h>
#include <glib.h>
#include <math.h>
#include <string.h>

enum {
    MAX_SECTORS = 64,
    MAX_MASKS = 1 << 24, /* pixel indices wrap around at this count */
    /* The simulation stops at the first buffer swap that meets both minimums, or at MAX_VISITS. */
    MIN_SWAPS = 32,
    MIN_VISITS = 1 << 17,
    MAX_VISITS = 1 << 23,
    CLEARED_MASKS_PER_VISIT = 16, /* clearing this many masks takes as long as visiting a pixel */
};

constexpr uint64_t NO_PIXEL = UINT64_MAX;

/* The rows and the columns of the im2col matrix. */
enum dimension { WINDOWS, SECTORS };

struct simulation {
    const struct access_pattern *pattern;
    uint64_t sectors_per_pixel;
    uint64_t size[2];               /* of the matrix, by dimension */
    uint64_t begin[2], end[2];      /* the block of the matrix that is being read */
    uint64_t *masks;                /* by pixel */
    uint64_t first_mask, last_mask; /* all masks outside this range are zero */
    uint64_t capacity, occupancy;   /* of the buffer, in sectors */
    uint64_t miss_count, visit_count, swap_count;
};

static inline uint64_t find_pixel(const struct axis *axis, uint64_t window, uint64_t tap)
{
    uint64_t index = window * axis->stride + tap - (uint64_t)axis->padding;

    if (axis->spacing > 1) {
        index = index % axis->spacing ? NO_PIXEL : index / axis->spacing;
    }
    return index < axis->pixel_count ? index : NO_PIXEL;
}

/* Reads `count` sectors, from sector `first`, at `tap` of each window of the current block. */
static void read_tap(struct simulation *sram, uint64_t tap, uint64_t first, uint64_t count)
{
    assert(count > 0 && first + count <= MAX_SECTORS);
    const struct axis y = sram->pattern->y, x = sram->pattern->x;
    const uint64_t tap_y = tap / x.tap_count, tap_x = tap % x.tap_count;
    const uint64_t mask = UINT64_MAX >> (MAX_SECTORS - count) << first;
    uint64_t window_y = sram->begin[WINDOWS] / x.window_count;
    uint64_t window_x = sram->begin[WINDOWS] % x.window_count;
    uint64_t remaining = sram->end[WINDOWS] - sram->begin[WINDOWS];
    uint64_t miss_count = 0, first_mask = sram->first_mask, last_mask = sram->last_mask;

    sram->visit_count += remaining;
    for (; remaining > 0; window_y++, window_x = 0) {
        uint64_t pixel_y = find_pixel(&y, window_y, tap_y);
        uint64_t end_x = ds_min(x.window_count, window_x + remaining);

        remaining -= end_x - window_x;
        for (; pixel_y != NO_PIXEL && window_x < end_x; window_x++) {
            uint64_t pixel_x = find_pixel(&x, window_x, tap_x);
            uint64_t index = (pixel_y * x.pixel_count + pixel_x) % MAX_MASKS;
            uint64_t missing = pixel_x == NO_PIXEL ? 0 : mask & ~sram->masks[index];

            if (missing) {
                miss_count += missing == mask ? count : (uint64_t)__builtin_popcountll(missing);
                sram->masks[index] |= mask;
                first_mask = ds_min(first_mask, index);
                last_mask = ds_max(last_mask, index);
            }
        }
    }
    sram->first_mask = first_mask;
    sram->last_mask = last_mask;
    sram->occupancy += miss_count;
    sram->miss_count += miss_count;
}

static void swap_buffers(struct simulation *sram)
{
    assert(sram->first_mask <= sram->last_mask);
    uint64_t count = sram->last_mask - sram->first_mask + 1;

    memset(sram->masks + sram->first_mask, 0, count * sizeof *sram->masks);
    sram->visit_count += count / CLEARED_MASKS_PER_VISIT;
    sram->first_mask = MAX_MASKS;
    sram->last_mask = sram->occupancy = 0;
    sram->swap_count++;
}

/* Returns false if the simulation is to stop. */
static bool read_block(struct simulation *sram)
{
    for (uint64_t sector = sram->begin[SECTORS]; sector < sram->end[SECTORS];) {
        uint64_t first = sector % sram->sectors_per_pixel;
        uint64_t count = ds_min(sram->end[SECTORS] - sector, sram->sectors_per_pixel - first);

        read_tap(sram, sector / sram->sectors_per_pixel, first, count);
        sector += count;
    }
    if (sram->occupancy >= sram->capacity) {
        swap_buffers(sram);
        if (sram->swap_count >= MIN_SWAPS && sram->visit_count >= MIN_VISITS) {
            return false;
        }
    }
    return sram->visit_count < MAX_VISITS;
}

/* Reads a band in blocks, each of which fits the buffer's free space even if every access misses.
 * Returns false if the simulation is to stop. */
static bool read_band(struct simulation *sram, enum dimension inner, uint64_t width)
{
    for (sram->end[inner] = 0; sram->end[inner] < sram->size[inner];) {
        assert(sram->occupancy < sram->capacity);
        uint64_t free_sectors = ds_min(sram->capacity - sram->occupancy, MAX_VISITS);

        sram->begin[inner] = sram->end[inner];
        sram->end[inner] =
            ds_min(sram->size[inner], sram->begin[inner] + ds_max(1, free_sectors / width));
        if (!read_block(sram)) {
            return false;
        }
    }
    return true;
}

/* Divides the dimension `outer` into bands. Returns the number of sweeps simulated, which is
 * fractional if the simulation stops early. */
static double read_sweeps(struct simulation *sram, enum dimension outer, double band_width)
{
    const enum dimension inner = outer == WINDOWS ? SECTORS : WINDOWS;
    uint64_t *begin = &sram->begin[outer], *end = &sram->end[outer], size = sram->size[outer];

    for (uint64_t sweep = 0; sweep < sram->pattern->sweep_count; sweep++) {
        *end = 0;
        for (uint64_t band_count = 1; *end < size; band_count++) {
            *begin = *end;
            *end = ds_min(size, (uint64_t)llround((double)band_count * band_width));
            if (!read_band(sram, inner, *end - *begin)) {
                double band_fraction = (double)sram->end[inner] / (double)sram->size[inner];

                return (double)sweep +
                       ((double)*begin + band_fraction * (double)(*end - *begin)) / (double)size;
            }
        }
    }
    return (double)sram->pattern->sweep_count;
}

double simulate_sram_misses(const struct access_pattern *pattern)
{
    const struct axis *y = &pattern->y, *x = &pattern->x;
    uint64_t sector_count = ds_min(pattern->channel_count, MAX_SECTORS);
    double sector_words = (double)pattern->channel_count / (double)sector_count;
    uint64_t *masks = g_new0(uint64_t, ds_min(y->pixel_count * x->pixel_count, MAX_MASKS));
    struct simulation sram = {
        .pattern = pattern,
        .sectors_per_pixel = sector_count,
        .size = {y->window_count * x->window_count, y->tap_count * x->tap_count * sector_count},
        .masks = masks,
        .first_mask = MAX_MASKS,
        .capacity = (uint64_t)ceil((double)pattern->buffer_words / sector_words),
    };
    double simulated_sweeps =
        pattern->has_row_bands
            ? read_sweeps(&sram, WINDOWS, (double)pattern->band_width)
            : read_sweeps(&sram, SECTORS, fmax(1, (double)pattern->band_width / sector_words));

    g_free(masks);
    return (double)sram.miss_count * sector_words * (double)pattern->sweep_count / simulated_sweeps;
}
