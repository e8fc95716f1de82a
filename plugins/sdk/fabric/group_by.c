/* Counting sort of array indices into compressed sparse row (CSR) lists. */
#include <assert.h>
#include <desim/indices.h>
#include <string.h>

static uint32_t read_key(const char *items, size_t offset)
{
    uint32_t key;

    memcpy(&key, items + offset, sizeof key);
    return key;
}

/* The count of each key is stored at first[key + 2]. After the prefix sum, first[key + 1] is its
 * insertion index, and the insertions advance that to the start of the next key. */
ds_adjacency ds_group_by(ds_context *ctx, const void *items, size_t item_count, size_t item_size,
                         size_t key_offset, size_t key_count)
{
    uint32_t *first = DS_NEW(ctx, uint32_t, key_count + 2);
    uint32_t *ids = DS_NEW(ctx, uint32_t, item_count + 1);

    for (size_t i = 0; i < item_count; i++) {
        uint32_t key = read_key(items, i * item_size + key_offset);

        if (key != DS_NONE) {
            assert(key < key_count);
            first[key + 2]++;
        }
    }
    for (size_t key = 0; key < key_count; key++) {
        first[key + 2] += first[key + 1];
    }
    for (size_t i = 0; i < item_count; i++) {
        uint32_t key = read_key(items, i * item_size + key_offset);

        if (key != DS_NONE) {
            ids[first[key + 1]++] = (uint32_t)i;
        }
    }
    return (ds_adjacency){first, ids};
}
