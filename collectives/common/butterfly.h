/* Recursive halving and doubling (Rabenseifner's algorithm). In each of log2 P steps, partners
 * exchange halves of their data and reduce them. In reverse order, they then exchange copies.
 *
 * P, the number of virtual ranks, is the largest power of two that is at most the group size N. The
 * first 2 (N - P) members form pairs that act as one virtual rank each: the second of a pair sends
 * its input to the first, and gets the result from it. */
#ifndef COLLECTIVES_COMMON_BUTTERFLY_H
#define COLLECTIVES_COMMON_BUTTERFLY_H

#include <desim/schedule.h>

struct butterfly {
    const uint32_t *member_order; /* nullptr is 0, 1, 2... */
    /* Virtual ranks that hold the same range must have their later partners among each other. */
    uint32_t (*get_partner)(const void *pattern, uint32_t step, uint32_t virtual_rank);
    const void *pattern;
};

static inline uint32_t floor_log2(uint32_t value)
{
    return 31 - (uint32_t)__builtin_clz(value);
}

/* Writes an all-reduce of the P pieces from `first_piece`, or a reduce-scatter or all-gather. For
 * those two, the distance between partners must halve with each step. */
void write_butterfly(ds_schedule *schedule, const struct butterfly *butterfly,
                     uint32_t first_piece);

#endif
