/* Finds plugin types: registered ones, and modules in DESIM_PLUGIN_PATH or in the installation. */
#include "loader.h"
#include "fields.h"

#include <desim/desim.h>
#include <dlfcn.h>
#include <ltdl.h>
#include <sys/stat.h>

/* Like the dynamic linker's list of modules, the registry belongs to the process: nested runs and
 * sweep workers must find the same types. The lock also serializes libltdl. */
G_LOCK_DEFINE_STATIC(loader);
static GHashTable *registry; /* "kind/name" -> descriptor */

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not see that AUTO_TYPE frees

static char *normalize_type_name(const char *name)
{
    return g_strdelimit(g_ascii_strdown(name, -1), "_", '-');
}

static char *get_bundled_path(const char *qualified_name)
{
    g_autofree char *directory = get_module_directory();
    g_autofree char *name = g_strdelimit(normalize_type_name(qualified_name), "/", '-');

    return g_strdup_printf("%s/%s.so", directory, name);
}

bool ds_is_bundled_type(const char *type)
{
    g_autofree char *path = get_bundled_path(type);

    return g_file_test(path, G_FILE_TEST_EXISTS);
}

static const ds_plugin *open_module(const char *path, ds_error *error)
{
    /* libltdl binds lazily and hides why a module fails, so dlopen() is tried first. */
    if (!dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
        ds_error_set(error, DS_BAD_INPUT, "cannot load the plugin %s: %s", path, dlerror());
        return nullptr;
    }
    G_LOCK(loader);
    lt_dlhandle module = lt_dlinit() == 0 ? lt_dlopen(path) : nullptr;
    const ds_plugin *const *entry = module ? lt_dlsym(module, "ds_plugin_entry") : nullptr;
    G_UNLOCK(loader);

    if (!entry || !*entry || (*entry)->magic != DS_MAGIC) {
        ds_error_set(error, DS_BAD_INPUT,
                     "%s is not a desim plugin: it lacks the entry point ds_plugin_entry, which "
                     "DS_PLUGIN() defines",
                     path);
        return nullptr;
    }
    return *entry;
}

static void copy_interfaces(struct plugin_type *type)
{
    const ds_offer *offers = type->plugin.offers;

    while (offers && offers[type->interface_count].interface) {
        type->interface_count++;
    }
    type->interfaces = g_new0(struct provided_interface, type->interface_count);
    for (size_t i = 0; offers && i < type->interface_count; i++) {
        type->interfaces[i].name = offers[i].interface;
        memcpy(type->interfaces[i].operations, offers[i].calls,
               MIN(offers[i].size, sizeof type->interfaces[i].operations));
    }
}

/* `path` names the binary that holds the descriptor. */
static struct plugin_type *create_type(const ds_plugin *descriptor, const char *path,
                                       ds_error *error)
{
    if (descriptor->abi != DS_ABI) {
        ds_error_set(error, DS_BAD_INPUT,
                     "%s was built for plugin ABI version %u, but this desim has version %u; "
                     "build it again",
                     path, descriptor->abi, DS_ABI);
        return nullptr;
    }
    AUTO_TYPE struct plugin_type *type = g_new0(struct plugin_type, 1);

    memcpy(&type->plugin, descriptor, MIN(descriptor->size, sizeof *descriptor));
    while (type->plugin.ports && type->plugin.ports[type->port_count].name) {
        type->port_count++;
    }
    if (!type->plugin.kind || !type->plugin.name || type->port_count > MAX_PORTS) {
        ds_error_set(error, DS_BAD_INPUT, "%s: a plugin needs a kind, a name and at most %d ports",
                     path, MAX_PORTS);
        return nullptr;
    }
    g_autofree char *name = normalize_type_name(type->plugin.name);

    type->descriptor = descriptor;
    type->qualified_name = g_strconcat(type->plugin.kind, "/", name, nullptr);
    type->name = type->qualified_name + strlen(type->plugin.kind) + 1;
    type->path = g_strdup(path);
    type->fields = flatten_fields(type->plugin.fields);
    copy_interfaces(type);
    return g_steal_pointer(&type);
}

static struct plugin_type *load_file(const char *path, ds_error *error)
{
    const ds_plugin *descriptor = open_module(path, error);

    return descriptor ? create_type(descriptor, path, error) : nullptr;
}

void free_type(struct plugin_type *type)
{
    if (type) {
        g_free(type->qualified_name);
        g_free(type->path);
        g_free(type->fields);
        g_free(type->interfaces);
        g_free(type);
    }
}

static struct plugin_type *create_registered_type(const ds_plugin *descriptor, ds_error *error)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", nullptr);
    struct plugin_type *type = create_type(descriptor, program ? program : "this program", error);

    if (type) {
        type->is_registered = true;
    }
    return type;
}

bool ds_plugin_register(const ds_plugin *plugin, ds_error *error)
{
    if (!plugin || plugin->magic != DS_MAGIC) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "ds_plugin_register: the descriptor must start with DS_PLUGIN_HEADER");
    }
    AUTO_TYPE struct plugin_type *type = create_registered_type(plugin, error);

    if (!type) {
        return false;
    }
    if (ds_is_bundled_type(type->qualified_name)) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "ds_plugin_register: %s is the name of a bundled plugin",
                            type->qualified_name);
    }
    G_LOCK(loader);
    if (!registry) {
        registry = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    }
    g_hash_table_insert(registry, normalize_type_name(type->qualified_name), (void *)plugin);
    G_UNLOCK(loader);
    return true;
}

static gboolean has_descriptor(void *, void *descriptor, void *expected)
{
    return descriptor == expected;
}

void ds_plugin_unregister(const ds_plugin *plugin)
{
    G_LOCK(loader);
    if (registry) {
        g_hash_table_foreach_remove(registry, has_descriptor, (void *)plugin);
    }
    G_UNLOCK(loader);
}

/* Returns the paths of the shared objects in the directories of DESIM_PLUGIN_PATH. */
static GPtrArray *list_user_modules(void)
{
    const char *variable = g_getenv("DESIM_PLUGIN_PATH");
    g_auto(GStrv) directories = g_strsplit(variable ? variable : "", ":", -1);
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

    for (char **directory = directories; *directory; directory++) {
        g_autoptr(GDir) listing = **directory ? g_dir_open(*directory, 0, nullptr) : nullptr;
        g_autofree char *absolute = g_canonicalize_filename(*directory, nullptr);

        for (const char *file; listing && (file = g_dir_read_name(listing));) {
            if (g_str_has_suffix(file, ".so")) {
                g_ptr_array_add(paths, g_build_filename(absolute, file, nullptr));
            }
        }
    }
    return paths;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;

    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Stores the plugin at `path` in `*found` if it has this name. A second such plugin is an error. */
static bool try_module(const char *path, const char *qualified_name, struct plugin_type **found,
                       ds_error *error)
{
    if (*found && is_same_file(path, (*found)->path)) {
        return true;
    }
    AUTO_TYPE struct plugin_type *type = load_file(path, error);

    if (!type || strcmp(type->qualified_name, qualified_name) != 0) {
        return type != nullptr;
    }
    if (*found) {
        return ds_error_set(error, DS_BAD_INPUT, "two plugins are named %s: %s and %s; rename one",
                            qualified_name, (*found)->path, path);
    }
    *found = g_steal_pointer(&type);
    return true;
}

/* A plugin's module is KIND-NAME.so, or in a user's directory also NAME.so. */
static bool search_modules(const char *qualified_name, struct plugin_type **found, ds_error *error)
{
    g_autoptr(GPtrArray) paths = list_user_modules();
    g_autofree char *bundled_path = get_bundled_path(qualified_name);
    const char *long_name = strrchr(bundled_path, '/') + 1;
    const char *short_name = long_name + strcspn(qualified_name, "/") + 1;

    for (unsigned i = 0; i < paths->len; i++) {
        g_autofree char *file = normalize_type_name(strrchr(paths->pdata[i], '/') + 1);

        if ((strcmp(file, long_name) == 0 || strcmp(file, short_name) == 0) &&
            !try_module(paths->pdata[i], qualified_name, found, error)) {
            return false;
        }
    }
    if (!g_file_test(bundled_path, G_FILE_TEST_EXISTS)) {
        return true;
    }
    return try_module(bundled_path, qualified_name, found, error);
}

static void report_unknown_type(const char *qualified_name, ds_error *error)
{
    DS_AUTO ds_value *types = ds_types(nullptr);
    const char *name = strchr(qualified_name, '/') + 1;
    g_autofree char *directory = get_module_directory();
    g_autoptr(GPtrArray) same_kind = g_ptr_array_new();
    g_autoptr(GString) same_name = g_string_new(nullptr);
    const char *user_path = g_getenv("DESIM_PLUGIN_PATH");

    for (size_t i = 0; i < ds_length(types); i++) {
        const char *type = ds_as_text(ds_item(types, i));
        const char *other_name = strchr(type, '/') + 1;

        if (strncmp(type, qualified_name, (size_t)(name - qualified_name)) == 0) {
            g_ptr_array_add(same_kind, (char *)other_name);
        } else if (strcmp(other_name, name) == 0) {
            g_string_append_printf(same_name, "%s%s", same_name->len ? " or " : "", type);
        }
    }
    ds_hint hint = ds_did_you_mean(name, (const char *const *)same_kind->pdata, same_kind->len);
    g_ptr_array_add(same_kind, nullptr);
    g_autofree char *known = g_strjoinv(", ", (char **)same_kind->pdata);

    if (!*hint.text && same_name->len > 0) {
        g_snprintf(hint.text, sizeof hint.text, "; did you mean %s?", same_name->str);
    }
    ds_error_set(error, DS_BAD_INPUT, "there is no plugin '%.200s'%s\n  searched: %s%s%s%s%s",
                 qualified_name, hint.text, user_path ? user_path : "", user_path ? ":" : "",
                 directory, *known ? "\n  of this kind: " : "", known);
}

static struct plugin_type *load_by_name(const char *text, const char *default_kind, ds_error *error)
{
    g_autofree char *with_kind = g_strconcat(default_kind ? default_kind : "", "/", text, nullptr);
    g_autofree char *qualified_name = normalize_type_name(strchr(text, '/') ? text : with_kind);

    G_LOCK(loader);
    const ds_plugin *registered =
        registry ? g_hash_table_lookup(registry, qualified_name) : nullptr;
    G_UNLOCK(loader);
    AUTO_TYPE struct plugin_type *type =
        registered ? create_registered_type(registered, error) : nullptr;

    if (!search_modules(qualified_name, &type, error)) {
        return nullptr;
    }
    if (!type) {
        report_unknown_type(qualified_name, error);
    }
    return g_steal_pointer(&type);
}

struct plugin_type *load_type(const ds_value *type, const char *kind, ds_error *error)
{
    const char *text = ds_as_text(type);

    if (!text) {
        ds_error_set(error, DS_BAD_INPUT, "expected a plugin type; `desim list` shows them");
        return nullptr;
    }
    if (!g_str_has_suffix(text, ".so")) {
        return load_by_name(text, kind, error);
    }
    g_autofree char *path = ds_value_path(type);
    AUTO_TYPE struct plugin_type *loaded = load_file(path, error);

    /* The search only detects another module of the same name. */
    if (!loaded || !search_modules(loaded->qualified_name, &loaded, error)) {
        return nullptr;
    }
    loaded->is_named_by_path = true;
    return g_steal_pointer(&loaded);
}

static void add_registered_name(void *name, void *, void *names)
{
    g_hash_table_add(names, g_strdup(name));
}

ds_value *ds_types(const char *kind)
{
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);
    g_autoptr(GPtrArray) paths = list_user_modules();
    g_autofree char *directory = get_module_directory();
    g_autoptr(GDir) listing = g_dir_open(directory, 0, nullptr);
    ds_value *types = ds_new_list();

    for (const char *file; listing && (file = g_dir_read_name(listing));) {
        if (g_str_has_suffix(file, ".so") && strchr(file, '-')) {
            char *name = g_strndup(file, strlen(file) - strlen(".so"));

            *strchr(name, '-') = '/';
            g_hash_table_add(names, name);
        }
    }
    for (unsigned i = 0; i < paths->len; i++) {
        ds_error ignored = {}; /* a broken module is reported when a graph names it */
        AUTO_TYPE struct plugin_type *type = load_file(paths->pdata[i], &ignored);

        if (type) {
            g_hash_table_add(names, g_strdup(type->qualified_name));
        }
    }
    G_LOCK(loader);
    if (registry) {
        g_hash_table_foreach(registry, add_registered_name, names);
    }
    G_UNLOCK(loader);
    g_autoptr(GList) sorted = g_list_sort(g_hash_table_get_keys(names), (GCompareFunc)strcmp);
    for (const GList *node = sorted; node; node = node->next) {
        const char *name = node->data;

        if (!kind || (g_str_has_prefix(name, kind) && name[strlen(kind)] == '/')) {
            ds_append(types, ds_new_text("%s", name));
        }
    }
    return types;
}
// NOLINTEND(clang-analyzer-unix.Malloc)
