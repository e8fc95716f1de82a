/* Helpers for the temporary arrays that graph algorithms allocate with ds_alloc(). */
#ifndef INTERNAL_ARRAYS_H
#define INTERNAL_ARRAYS_H

#include <desim/plugin.h>
#include <string.h>

/* Calls ds_free() for each argument after `ctx`. */
#define FREE_ALL(ctx, ...)                                                \
    do {                                                                  \
        const void *blocks_[] = {__VA_ARGS__};                            \
        for (size_t i_ = 0; i_ < sizeof blocks_ / sizeof(void *); i_++) { \
            ds_free(ctx, (void *)blocks_[i_]);                            \
        }                                                                 \
    } while (false)

/* Sets ids[i] to DS_NONE. Returns `ids`. */
static inline uint32_t *fill_with_none(uint32_t *ids, size_t count)
{
    static_assert(DS_NONE == UINT32_MAX);
    return memset(ids, 0xff, count * sizeof *ids);
}

/* Sets ids[i] to i. Returns `ids`. */
static inline uint32_t *fill_identity(uint32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ids[i] = (uint32_t)i;
    }
    return ids;
}

#define NEW_NONE_IDS(ctx, count) fill_with_none(DS_NEW(ctx, uint32_t, count), count)
#define NEW_IDENTITY(ctx, count) fill_identity(DS_NEW(ctx, uint32_t, count), count)

#endif
