/* Finds the input files of a run, and computes their digests. */
#include "input_files.h"
#include "kernel/value/value_internal.h"

#include <desim/file.h>
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

char *ds_file_compute_digest(const char *path)
{
    FILE *stream = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "rbe") : nullptr;
    char block[16384];

    if (!stream) {
        return nullptr;
    }
    XXH3_state_t *state = XXH3_createState();
    XXH3_128bits_reset(state);
    while (!feof(stream) && !ferror(stream)) {
        XXH3_128bits_update(state, block, fread(block, 1, sizeof block, stream));
    }
    XXH128_hash_t hash = XXH3_128bits_digest(state);
    XXH3_freeState(state);
    fclose(stream);
    return g_strdup_printf("xxh128:%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
}

/* Returns the part of `path` below the installed examples, or else `path`. */
static const char *get_portable_name(ds_simulation *simulation, const char *path)
{
    if (!simulation->examples_prefix) {
        g_autofree char *examples = ds_data_path("examples");

        simulation->examples_prefix = g_strconcat(examples, "/", nullptr);
    }
    return g_str_has_prefix(path, simulation->examples_prefix)
               ? path + strlen(simulation->examples_prefix)
               : path;
}

static bool reject_changed_file(ds_context *ctx, const char *path)
{
    return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                        "%s %s since the result was written; restore it, or name the file to use "
                        "with --set",
                        path,
                        g_file_test(path, G_FILE_TEST_EXISTS) ? "has changed" : "has been removed");
}

/* A nested component keeps its path as written, so `name` may be only the end of a stored name. */
static const char *find_stored_name(const ds_value *digests, const char *name)
{
    g_autofree char *suffix = g_strconcat("/", name, nullptr);

    if (ds_get(digests, name)) {
        return name;
    }
    for (size_t i = 0; ds_key(digests, i); i++) {
        if (g_str_has_suffix(ds_key(digests, i), suffix)) {
            return ds_key(digests, i);
        }
    }
    return nullptr;
}

/* Searches for a file with the stored digest: at the stored path, among the examples, and next to
 * the result. */
static char *find_by_digest(ds_context *ctx, const ds_value *value, const char *stored_name)
{
    const char *expected = ds_text_at(ctx->simulation->stored_digests, stored_name);
    g_autofree char *examples = ds_data_path("examples");
    g_autofree char *directory = g_path_get_dirname(get_source_name(value));
    g_autofree char *base_name = g_path_get_basename(stored_name);
    g_autofree char *sibling = g_build_filename(directory, base_name, nullptr);
    g_autofree char *stored = g_canonicalize_filename(stored_name, examples);
    g_autofree char *given = ds_value_path(value);
    g_autofree char *moved = g_canonicalize_filename(sibling, nullptr);
    const char *candidates[] = {g_path_is_absolute(stored_name) ? stored_name : stored, given,
                                moved};

    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
        g_autofree char *digest = ds_file_compute_digest(candidates[i]);

        if (g_strcmp0(digest, expected) == 0) {
            return g_strdup(candidates[i]);
        }
    }
    reject_changed_file(ctx, candidates[0]);
    return nullptr;
}

/* A result of release 0.1.0 has no digests, and names examples under its own prefix. */
static char *find_without_digest(ds_context *ctx, const ds_value *value)
{
    g_autofree char *path = ds_value_path(value);
    const char *relative = g_strrstr(path, "/examples/");
    g_autofree char *example = relative ? ds_data_path(relative + 1) : nullptr;

    if (!example || g_file_test(path, G_FILE_TEST_EXISTS) ||
        !g_file_test(example, G_FILE_TEST_EXISTS)) {
        return g_steal_pointer(&path);
    }
    ds_note(ctx, "%s does not exist; reading the installed example %s", path, example);
    return g_steal_pointer(&example);
}

char *find_input_file(ds_context *ctx, const ds_value *value)
{
    if (get_value_origin(value) != ORIGIN_RESULT) {
        return ds_value_path(value);
    }
    const char *stored_name = find_stored_name(ctx->simulation->stored_digests, ds_as_text(value));

    if (ctx->component) {
        ctx->component->has_stored_path = true;
    }
    return stored_name ? find_by_digest(ctx, value, stored_name) : find_without_digest(ctx, value);
}

void ds_record_input_file(ds_context *ctx, const char *path)
{
    ds_simulation *simulation = ctx->simulation;
    const ds_value *expected =
        ctx->component->has_stored_path
            ? ds_get(simulation->stored_digests, get_portable_name(simulation, path))
            : nullptr;
    g_autofree char *digest = expected ? ds_file_compute_digest(path) : nullptr;

    if (expected && g_strcmp0(digest, ds_as_text(expected)) != 0 &&
        simulation->error.status == DS_OK) {
        reject_changed_file(ctx, path);
        prefix_error_key(ds_name(ctx), nullptr, expected, &simulation->error);
    }
    ds_put(simulation->input_files, path, nullptr);
}

ds_value *compute_input_digests(ds_simulation *simulation)
{
    ds_value *digests = ds_new_map();

    for (size_t i = 0; i < ds_length(simulation->input_files); i++) {
        const char *path = ds_key(simulation->input_files, i);
        g_autofree char *digest = ds_file_compute_digest(path);

        ds_put_text(digests, get_portable_name(simulation, path), digest);
    }
    return digests;
}

void make_paths_portable(ds_simulation *simulation, ds_value *graph)
{
    for (size_t i = 0; ds_length(simulation->input_files) > 0 && i < ds_length(graph); i++) {
        const char *path = ds_as_text(ds_item(graph, i));

        if (path && ds_key(graph, i) && ds_get(simulation->input_files, path)) {
            ds_put_text(graph, ds_key(graph, i), get_portable_name(simulation, path));
        } else {
            make_paths_portable(simulation, ds_item(graph, i));
        }
    }
}
