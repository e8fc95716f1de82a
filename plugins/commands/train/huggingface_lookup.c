/* Loads a config.json: from a path, or else the Hugging Face cache, or else the hub. */
#include "plugins/training/inputs/download.h"
#include "train.h"
#include <glib.h>

#define CONFIG_NAME "config.json"
#define NOT_CACHED "'%s' is neither a path nor in the Hugging Face cache, and "

/* An empty variable counts as unset. */
static const char *get_environment(const char *name, const char *default_value)
{
    const char *value = g_getenv(name);

    return value && *value ? value : default_value;
}

/* Tries `name` relative to the model file, and then to the current directory. */
static char *find_local_config(const ds_value *name)
{
    g_autofree char *resolved_name = ds_value_path(name);
    const char *candidates[] = {resolved_name, ds_as_text(name)};

    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
        char *path = g_file_test(candidates[i], G_FILE_TEST_IS_DIR)
                         ? g_build_filename(candidates[i], CONFIG_NAME, nullptr)
                         : g_strdup(candidates[i]);

        if (g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
            return path;
        }
        g_free(path);
    }
    return nullptr;
}

static char *get_cache_directory(void)
{
    const char *cache =
        get_environment("HF_HUB_CACHE", get_environment("HUGGINGFACE_HUB_CACHE", nullptr));
    const char *home = get_environment("HF_HOME", nullptr);

    if (cache) {
        return g_strdup(cache);
    }
    return home ? g_build_filename(home, "hub", nullptr)
                : g_build_filename(g_get_user_cache_dir(), "huggingface/hub", nullptr);
}

/* Finds CACHE/models--ORG--NAME/snapshots/COMMIT/config.json, for the commit in refs/main. */
static char *find_cached_config(const char *repository)
{
    g_autofree char *cache = get_cache_directory();
    g_autoptr(GString) name = g_string_new(repository);
    g_autofree char *commit = nullptr;

    g_string_replace(name, "/", "--", 0);
    g_autofree char *ref_path = g_strdup_printf("%s/models--%s/refs/main", cache, name->str);
    if (!g_file_get_contents(ref_path, &commit, nullptr, nullptr)) {
        return nullptr;
    }
    g_autofree char *path = g_strdup_printf("%s/models--%s/snapshots/%s/" CONFIG_NAME, cache,
                                            name->str, g_strstrip(commit));
    return g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_strdup(path) : nullptr;
}

static bool check_download_possible(ds_context *ctx, const ds_value *name)
{
    ds_error ignored = {};
    bool is_offline = false;

    ds_parse_bool(get_environment("HF_HUB_OFFLINE", "false"), &is_offline, &ignored);
    if (is_offline) {
        return ds_value_refuse(name, ds_error_of(ctx), NOT_CACHED "HF_HUB_OFFLINE is set",
                               ds_as_text(name));
    }
    DS_AUTO ds_value *description = ds_type_describe("download/http", &ignored);
    if (!description) {
        return ds_value_refuse(name, ds_error_of(ctx),
                               NOT_CACHED "a download needs the module download/http and libcurl; "
                                          "install those, or give the path of its config.json",
                               ds_as_text(name));
    }
    return true;
}

static ds_value *download_config(ds_context *ctx, const ds_value *name)
{
    const char *endpoint = get_environment("HF_ENDPOINT", "https://huggingface.co");
    const char *url = ds_printf(ctx, "%s%s%s/resolve/main/" CONFIG_NAME, endpoint,
                                g_str_has_suffix(endpoint, "/") ? "" : "/", ds_as_text(name));
    downloader http = {};
    ds_error cause = {};
    size_t size = 0;

    if (!check_download_possible(ctx, name) ||
        !ds_instantiate(ctx, "download", ds_adopt(ctx, ds_new_text("http")), "download", &http)) {
        return nullptr;
    }
    const char *text =
        http.calls->get(http.ctx, url, get_environment("HF_TOKEN", nullptr), &size, &cause);
    if (!text) {
        ds_value_refuse(name, ds_error_of(ctx),
                        NOT_CACHED "%s gave: %s; a gated model needs HF_TOKEN; without a network, "
                                   "give the path of its config.json",
                        ds_as_text(name), url, cause.message);
        return nullptr;
    }
    return parse_config_or_yaml(text, size, url, ds_error_of(ctx));
}

static bool is_repository_name(const char *text)
{
    return text && g_str_is_ascii(text) &&
           g_regex_match_simple("^\\w[\\w.-]*(/\\w[\\w.-]*)?\\z", text, 0, 0);
}

const ds_value *load_huggingface_config(ds_context *ctx, const ds_value *name)
{
    const char *text = ds_as_text(name);
    g_autofree char *path = text ? find_local_config(name) : nullptr;

    if (!path && !is_repository_name(text)) {
        ds_value_refuse(
            name, ds_error_of(ctx),
            "huggingface must be Org/Name, or the path of a config.json or its directory");
        return nullptr;
    }
    path = path ? path : find_cached_config(text);
    return ds_adopt(ctx, path ? read_config_or_yaml(path, ds_error_of(ctx))
                              : download_config(ctx, name));
}
