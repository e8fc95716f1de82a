/* Object pools; a zeroed pool is empty. A new item is zeroed, and a reused item keeps its contents.
 * The item that was released last is reused first. Memory is freed with the run. */
#ifndef COMMON_POOL_H
#define COMMON_POOL_H

#include <assert.h>
#include <desim/plugin.h>
#include <string.h>

/* Items that are addressed by id, as items[id]. POOL_ACQUIRE() may move them. */
#define POOL(type)                                            \
    struct {                                                  \
        type *items; /* NOLINT(bugprone-macro-parentheses) */ \
        struct pool_ids ids;                                  \
    }

struct pool_ids {
    uint32_t *free_list;
    uint32_t free_count;
    uint32_t count; /* every id is below this */
    uint32_t capacity;
};

/* Appends a zeroed item and puts its id on the free list. Returns the items' new address. */
static inline void *grow_pool(ds_context *ctx, struct pool_ids *ids, void *items, size_t item_size)
{
    if (ids->count == ids->capacity) {
        ids->capacity = 2 * ids->capacity + 4;
        ids->free_list = ds_resize(ctx, ids->free_list, ids->capacity, sizeof *ids->free_list);
        items = ds_resize(ctx, items, ids->capacity, item_size);
    }
    memset((char *)items + ids->count * item_size, 0, item_size);
    ids->free_list[ids->free_count++] = ids->count++;
    return items;
}

/* Evaluates to the id of an unused item. */
#define POOL_ACQUIRE(ctx, pool)                                                           \
    ((pool)->ids.free_count == 0                                                          \
         ? (void)((pool)->items =                                                         \
                      grow_pool(ctx, &(pool)->ids, (pool)->items, sizeof *(pool)->items)) \
         : (void)0,                                                                       \
     (pool)->ids.free_list[--(pool)->ids.free_count])

static inline void release_pool_id(struct pool_ids *ids, uint32_t id)
{
    assert(id < ids->count && ids->free_count < ids->count);
    ids->free_list[ids->free_count++] = id;
}

#define POOL_RELEASE(pool, id) release_pool_id(&(pool)->ids, id)

/* Objects of one size whose addresses never change. */
typedef DS_ARRAY(void *) object_pool;

static inline void *acquire_object(ds_context *ctx, object_pool *pool, size_t size)
{
    return pool->count > 0 ? pool->items[--pool->count] : ds_alloc(ctx, 1, size);
}

static inline void release_object(ds_context *ctx, object_pool *pool, void *object)
{
    *DS_PUSH(ctx, pool) = object;
}

#endif
