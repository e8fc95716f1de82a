/* Computes cache keys. Input files are hashed by content, and the installed binaries by size and
 * modification time. */
#include "cache_key.h"

#include <desim/file.h>
#include <desim/schedule.h>
#include <dirent.h>
#include <dlfcn.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static void hash_string(GChecksum *checksum, const char *string)
{
    g_checksum_update(checksum, (const guchar *)string, -1);
}

static void hash_file_metadata(GChecksum *checksum, const char *path)
{
    struct stat status = {};

    if (stat(path, &status) == 0) {
        int64_t metadata[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};

        g_checksum_update(checksum, (const guchar *)metadata, sizeof metadata);
    }
}

/* Skips the command modules, which cannot affect a simulation. */
static void hash_plugin_directory(GChecksum *checksum, const char *directory)
{
    g_autofree char *pattern = g_build_filename(directory, "*.so", nullptr);
    glob_t modules = {};

    glob(pattern, 0, nullptr, &modules);
    for (size_t i = 0; i < modules.gl_pathc; i++) {
        if (!strstr(strrchr(modules.gl_pathv[i], '/'), "/command-")) {
            hash_file_metadata(checksum, modules.gl_pathv[i]);
        }
    }
    globfree(&modules);
}

static const char *find_shared_object_path(const void *symbol)
{
    Dl_info info = {};

    return dladdr(symbol, &info) ? info.dli_fname : "";
}

/* A plugin may load others that the graph does not name, as collective/auto does. So every result
 * depends on the kernel library, the SDK library and all plugins: the bundled ones, which are in
 * the directory of this module, and those in DESIM_PLUGIN_PATH. */
static char *compute_installation_digest(void)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA1);
    const char *search_path = g_getenv("DESIM_PLUGIN_PATH");
    g_auto(GStrv) directories = g_strsplit(search_path ? search_path : "", ":", -1);
    g_autofree char *bundled_directory =
        g_path_get_dirname(find_shared_object_path((void *)compute_installation_digest));

    hash_file_metadata(checksum, find_shared_object_path((void *)ds_run));
    hash_file_metadata(checksum, find_shared_object_path((void *)ds_transfer));
    hash_plugin_directory(checksum, bundled_directory);
    for (char **directory = directories; *directory; directory++) {
        if (**directory) {
            hash_plugin_directory(checksum, *directory);
        }
    }
    return g_strdup(g_checksum_get_string(checksum));
}

static const char *get_input_digest(struct digest_cache *cache, const char *path);

/* Hashes the names and contents of the files in the directory `path`, or else of those whose paths
 * start with `path`, such as the per-rank files of a trace. */
static char *compute_file_set_digest(struct digest_cache *cache, const char *path)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA1);
    bool is_directory = g_file_test(path, G_FILE_TEST_IS_DIR);
    g_autofree char *directory = is_directory ? g_strdup(path) : g_path_get_dirname(path);
    g_autofree char *prefix = is_directory ? g_strdup("") : g_path_get_basename(path);
    struct dirent **entries = nullptr;
    int entry_count = scandir(directory, &entries, nullptr, alphasort);

    for (int i = 0; i < entry_count; i++) {
        g_autofree char *entry_path = g_build_filename(directory, entries[i]->d_name, nullptr);

        if (g_str_has_prefix(entries[i]->d_name, prefix) &&
            g_file_test(entry_path, G_FILE_TEST_IS_REGULAR)) {
            hash_string(checksum, entry_path);
            hash_string(checksum, get_input_digest(cache, entry_path));
        }
        free(entries[i]);
    }
    free(entries);
    return g_strdup(g_checksum_get_string(checksum));
}

static const char *get_input_digest(struct digest_cache *cache, const char *path)
{
    char *digest = g_hash_table_lookup(cache->file_digests, path);

    if (!digest) {
        digest = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? ds_file_compute_digest(path)
                                                           : compute_file_set_digest(cache, path);
        digest = digest ? digest : g_strdup("unreadable");
        g_hash_table_insert(cache->file_digests, g_strdup(path), digest);
    }
    return digest;
}

void digest_cache_init(struct digest_cache *cache)
{
    cache->file_digests = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    cache->installation_digest = compute_installation_digest();
    cache->examples_path = ds_data_path("examples");
}

void digest_cache_release(struct digest_cache *cache)
{
    g_clear_pointer(&cache->file_digests, g_hash_table_unref);
    g_free(cache->installation_digest);
    g_free(cache->examples_path);
}

bool compute_cache_key(struct digest_cache *cache, const ds_value *graph, char key[CACHE_KEY_SIZE],
                       ds_error *error)
{
    DS_AUTO ds_value *identity = ds_graph_identify(graph, error);
    const ds_value *paths = ds_get(identity, "files");

    if (!identity) {
        return false;
    }
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA1);
    size_t size = 0;
    g_autofree char *bytes = ds_value_format(ds_get(identity, "graph"), DS_FORMAT_MSGPACK, &size);

    g_checksum_update(checksum, (const guchar *)bytes, (gssize)size);
    hash_string(checksum, cache->installation_digest);
    for (size_t i = 0; i < ds_length(paths); i++) {
        hash_string(checksum, get_input_digest(cache, ds_as_text(ds_item(paths, i))));
    }
    g_strlcpy(key, g_checksum_get_string(checksum), CACHE_KEY_SIZE);
    return true;
}

bool are_inputs_unchanged(struct digest_cache *cache, const ds_value *inputs)
{
    for (size_t i = 0; ds_key(inputs, i); i++) {
        g_autofree char *path = g_canonicalize_filename(ds_key(inputs, i), cache->examples_path);

        if (g_strcmp0(get_input_digest(cache, path), ds_as_text(ds_item(inputs, i))) != 0) {
            return false;
        }
    }
    return true;
}
