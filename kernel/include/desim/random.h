/* Random numbers: SplitMix64. ds_random_stream() in plugin.h gives a seeded stream. */
#ifndef DESIM_RANDOM_H
#define DESIM_RANDOM_H

#include <stdint.h>

typedef struct ds_random {
    uint64_t state;
} ds_random;

constexpr uint64_t DS_RANDOM_STEP = 0x9e3779b97f4a7c15;

static inline uint64_t ds_random_next(ds_random *random)
{
    uint64_t z = random->state += DS_RANDOM_STEP;

    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

/* The first output of the stream that starts at `key`. */
static inline uint64_t ds_hash(uint64_t key)
{
    return ds_random_next(&(ds_random){key});
}

/* The output that a stream would give after `count` others. */
static inline uint64_t ds_random_at(ds_random random, uint64_t count)
{
    return ds_hash(random.state + count * DS_RANDOM_STEP);
}

/* Uniform on 0 .. bound - 1. */
static inline uint32_t ds_random_below(ds_random *random, uint32_t bound)
{
    return (uint32_t)(((ds_random_next(random) >> 32) * bound) >> 32);
}

/* Uniform on [0, 1). */
static inline double ds_random_real(ds_random *random)
{
    return (double)(ds_random_next(random) >> 11) * 0x1p-53;
}

#endif
