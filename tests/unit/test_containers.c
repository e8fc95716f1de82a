/* The shared heap, pools and cycle search, each against a brute-force reference. */
#include "fixture.h"
#include "plugins/common/pool.h"
#include "plugins/sdk/internal/cycle_search.h"
#include "plugins/sdk/internal/heap.h"

enum { NODE_COUNT = 12, OPERATION_COUNT = 20000, KEY_COUNT = 50 };

static bool is_smaller(const void *a, const void *b, const void *)
{
    return *(const uint32_t *)a < *(const uint32_t *)b;
}

Test(heap, first_item_is_the_minimum)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    uint32_t occurrences[KEY_COUNT] = {};
    ds_counts heap = {};
    ds_random random = {1};

    for (int i = 0; i < OPERATION_COUNT; i++) {
        if (heap.count == 0 || ds_random_below(&random, 100) < 52) {
            uint32_t key = ds_random_below(&random, KEY_COUNT);

            HEAP_PUSH(fixture.ctx, &heap, &key, is_smaller);
            occurrences[key]++;
            continue;
        }
        uint32_t expected = 0;

        while (occurrences[expected] == 0) {
            expected++;
        }
        cr_assert_eq(heap.items[0], expected);
        HEAP_POP(&heap, is_smaller);
        occurrences[expected]--;
    }
}

struct indexed_heap {
    uint32_t ids[KEY_COUNT], keys[KEY_COUNT];
    size_t indices[KEY_COUNT];
};

static bool has_smaller_key(const void *a, const void *b, const void *context)
{
    const struct indexed_heap *heap = context;

    return heap->keys[*(const uint32_t *)a] < heap->keys[*(const uint32_t *)b];
}

static void set_index(const void *item, size_t index, void *context)
{
    ((struct indexed_heap *)context)->indices[*(const uint32_t *)item] = index;
}

Test(heap, indices_follow_key_changes)
{
    struct indexed_heap heap = {};
    struct heap_order order = {sizeof(uint32_t), has_smaller_key, set_index, &heap};
    ds_random random = {2};

    for (uint32_t id = 0; id < KEY_COUNT; id++) {
        heap_sift_up(heap.ids, id, &id, order);
    }
    for (int i = 0; i < OPERATION_COUNT / 10; i++) {
        uint32_t changed = ds_random_below(&random, KEY_COUNT);

        heap.keys[changed] = ds_random_below(&random, 1000);
        heap_sift_up(heap.ids, heap.indices[changed], &changed, order);
        heap_sift_down(heap.ids, KEY_COUNT, heap.indices[changed], &changed, order);
        for (uint32_t id = 0; id < KEY_COUNT; id++) {
            cr_assert(heap.ids[heap.indices[id]] == id && heap.keys[heap.ids[0]] <= heap.keys[id]);
        }
    }
}

Test(pool, live_items_keep_their_contents_and_ids_stay_below_the_peak)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    POOL(uint64_t) pool = {};
    ds_counts live_ids = {};
    size_t peak_count = 0;
    ds_random random = {3};

    for (int i = 0; i < OPERATION_COUNT; i++) {
        if (live_ids.count == 0 || ds_random_below(&random, 100) < 52) {
            uint32_t id = POOL_ACQUIRE(fixture.ctx, &pool);

            *DS_PUSH(fixture.ctx, &live_ids) = id;
            peak_count = ds_max(peak_count, live_ids.count);
            cr_assert(id < peak_count && pool.items[id] == 0);
            pool.items[id] = id + 1;
            continue;
        }
        uint32_t *id = &live_ids.items[ds_random_below(&random, (uint32_t)live_ids.count)];

        cr_assert_eq(pool.items[*id], *id + 1);
        pool.items[*id] = 0;
        POOL_RELEASE(&pool, *id);
        *id = live_ids.items[--live_ids.count];
    }
}

Test(pool, last_released_object_is_reused_first)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    object_pool pool = {};
    int *first = acquire_object(fixture.ctx, &pool, sizeof *first);
    int *second = acquire_object(fixture.ctx, &pool, sizeof *second);

    cr_assert(first != second && *first == 0);
    release_object(fixture.ctx, &pool, first);
    release_object(fixture.ctx, &pool, second);
    cr_assert_eq(acquire_object(fixture.ctx, &pool, sizeof *second), second);
    cr_assert_eq(acquire_object(fixture.ctx, &pool, sizeof *first), first);
}

/* `graph` is an adjacency matrix with one bit mask for each node. */
static uint32_t get_next_successor(void *graph, uint32_t node, uint64_t *cursor)
{
    for (const uint32_t *masks = graph; *cursor < NODE_COUNT;) {
        uint32_t successor = (uint32_t)(*cursor)++;

        if (masks[node] >> successor & 1) {
            return successor;
        }
    }
    return DS_NONE;
}

/* Warshall's transitive closure. */
static bool has_cycle(const uint32_t *masks)
{
    uint32_t reachable[NODE_COUNT];
    bool is_cyclic = false;

    memcpy(reachable, masks, sizeof reachable);
    for (int via = 0; via < NODE_COUNT; via++) {
        for (int node = 0; node < NODE_COUNT; node++) {
            reachable[node] |= reachable[node] >> via & 1 ? reachable[via] : 0;
            is_cyclic = is_cyclic || (reachable[node] >> node & 1);
        }
    }
    return is_cyclic;
}

Test(cycle_search, agrees_with_the_transitive_closure)
{
    AUTO_FIXTURE struct fixture fixture = create_fixture(nullptr);
    ds_random random = {4};
    int cyclic_count = 0;

    for (int trial = 0; trial < 2000; trial++) {
        uint32_t masks[NODE_COUNT] = {};

        for (int edge = 0; edge < 9; edge++) {
            uint32_t source = ds_random_below(&random, NODE_COUNT);

            masks[source] |= 1U << ds_random_below(&random, NODE_COUNT);
        }
        ds_counts cycle = find_cycle(fixture.ctx, masks, NODE_COUNT, get_next_successor);

        cr_assert_eq(cycle.count > 0, has_cycle(masks));
        for (size_t i = 0; i < cycle.count; i++) {
            cr_assert(masks[cycle.items[i]] >> cycle.items[(i + 1) % cycle.count] & 1);
        }
        cyclic_count += cycle.count > 0;
    }
    cr_assert(cyclic_count > 200 && cyclic_count < 1800, "both outcomes must be covered");
}
