/* An ordered pair of integers as the key of a GHashTable with direct hashing. */
#ifndef COMMON_PAIR_KEY_H
#define COMMON_PAIR_KEY_H

#include <desim/random.h>
#include <glib.h>

static inline void *make_pair_key(uint32_t first, uint32_t second)
{
    /* g_direct_hash() reads only the low 32 bits. ds_hash() is a bijection that mixes all 64. */
    return GSIZE_TO_POINTER(ds_hash((uint64_t)first << 32 | second)); /* NOLINT(performance-*) */
}

#endif
