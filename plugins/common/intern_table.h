/* Interning: gives distinct keys consecutive ids from 0, in order of first use. */
#ifndef COMMON_INTERN_TABLE_H
#define COMMON_INTERN_TABLE_H

#include <desim/plugin.h>
#include <glib.h>

static inline GHashTable *create_intern_table(void)
{
    return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
                                 nullptr);
}

/* Returns the id of the `size` bytes at `key`. */
static inline uint32_t intern_key(GHashTable *table, const void *key, size_t size)
{
    g_autoptr(GBytes) bytes = g_bytes_new(key, size);
    void *id = nullptr;

    if (!g_hash_table_lookup_extended(table, bytes, nullptr, &id)) {
        id = GUINT_TO_POINTER(g_hash_table_size(table)); /* NOLINT(performance-no-int-to-ptr) */
        g_hash_table_insert(table, g_steal_pointer(&bytes), id);
    }
    return GPOINTER_TO_UINT(id);
}

/* Returns the id of the pair of `label` and `list`. */
static inline uint32_t intern_labeled_list(GHashTable *table, uint32_t label, const ds_counts *list)
{
    g_autoptr(GArray) key = g_array_new(false, false, sizeof(uint32_t));

    g_array_append_val(key, label);
    g_array_append_vals(key, list->items, (unsigned)list->count);
    return intern_key(table, key->data, key->len * sizeof(uint32_t));
}

#endif
