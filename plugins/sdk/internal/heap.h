/* A binary min-heap on an array of any item type. Every function is inlined, so with a constant
 * `order` the compiler also inlines the comparison and the copies. */
#ifndef INTERNAL_HEAP_H
#define INTERNAL_HEAP_H

#include <assert.h>
#include <desim/plugin.h>
#include <string.h>

struct heap_order {
    size_t item_size;
    bool (*is_before)(const void *a, const void *b, const void *context);
    /* Optional, for heaps whose keys change: called for each item that is stored at an index. */
    void (*set_index)(const void *item, size_t index, void *context);
    void *context;
};

[[gnu::always_inline]] static inline void heap_store(void *items, size_t index, const void *item,
                                                     struct heap_order order)
{
    memcpy((char *)items + index * order.item_size, item, order.item_size);
    if (order.set_index) {
        order.set_index(item, index, order.context);
    }
}

/* Fills the vacant `index` with `item`, moving it toward the root as far as its key requires. */
[[gnu::always_inline]] static inline void heap_sift_up(void *items, size_t index, const void *item,
                                                       struct heap_order order)
{
    for (; index > 0; index = (index - 1) / 2) {
        const char *parent = (char *)items + (index - 1) / 2 * order.item_size;

        if (!order.is_before(item, parent, order.context)) {
            break;
        }
        heap_store(items, index, parent, order);
    }
    heap_store(items, index, item, order);
}

/* The same toward the leaves of a heap of `count` items. `item` must lie outside the heap. */
[[gnu::always_inline]] static inline void heap_sift_down(void *items, size_t count, size_t index,
                                                         const void *item, struct heap_order order)
{
    assert(index < count);
    for (size_t child_index = 2 * index + 1; child_index < count; child_index = 2 * index + 1) {
        const char *left = (char *)items + child_index * order.item_size;

        if (child_index + 1 < count) {
            /* Arithmetic instead of a branch, which would be mispredicted half of the time. */
            child_index += order.is_before(left + order.item_size, left, order.context);
        }
        const char *child = (char *)items + child_index * order.item_size;

        if (!order.is_before(child, item, order.context)) {
            break;
        }
        heap_store(items, index, child, order);
        index = child_index;
    }
    heap_store(items, index, item, order);
}

/* Removes the first of `count` items. The caller then decrements its count. */
[[gnu::always_inline]] static inline void heap_remove_first(void *items, size_t count,
                                                            struct heap_order order)
{
    assert(count > 0);
    if (count > 1) {
        heap_sift_down(items, count - 1, 0, (char *)items + (count - 1) * order.item_size, order);
    }
}

/* For a heap in a DS_ARRAY, whose minimum is items[0]. `item` points to the value to insert. */
#define HEAP_ORDER(array, is_before_) \
    ((struct heap_order){.item_size = sizeof *(array)->items, .is_before = (is_before_)})
#define HEAP_PUSH(ctx, array, item, is_before) \
    ((void)DS_PUSH(ctx, array),                \
     heap_sift_up((array)->items, (array)->count - 1, item, HEAP_ORDER(array, is_before)))
#define HEAP_POP(array, is_before) \
    heap_remove_first((array)->items, (array)->count--, HEAP_ORDER(array, is_before))

#endif
