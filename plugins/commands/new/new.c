/* desim new KIND NAME: copies a template from the examples into the directory NAME. */
#include <desim/command.h>
#include <desim/file.h>

#include <dlfcn.h>
#include <errno.h>
#include <glib.h>
#include <glib/gstdio.h>
#include <string.h>

enum { MAX_TEMPLATE_BYTES = 1 << 16 };

/* Each has a directory in examples/templates. */
#define TEMPLATE_KINDS "collective|topology|routing|link|power|workload|component"

struct scaffold {
    ds_context *ctx;
    const char *kind, *directory, *name;
};

static char *get_library_directory(void)
{
    Dl_info library;

    dladdr(ds_version(), &library);
    g_autofree char *path = realpath(library.dli_fname, nullptr);
    return g_path_get_dirname(path);
}

static void substitute_make_path(GString *text, const char *placeholder, const char *path)
{
    g_autoptr(GString) escaped = g_string_new(path);

    g_string_replace(escaped, "$", "$$", 0);
    g_string_replace(escaped, "#", "\\#", 0);
    g_string_replace(text, placeholder, escaped->str, 0);
}

static bool expand_template(const struct scaffold *scaffold, const char *template_name,
                            const char *file_name, ds_file_content *file)
{
    ds_error *error = ds_error_of(scaffold->ctx);
    g_autofree char *source =
        ds_data_path(ds_printf(scaffold->ctx, "examples/templates/%s", template_name));
    g_autofree char *template = ds_text_read(source, MAX_TEMPLATE_BYTES, nullptr, error);

    if (!template) {
        return false;
    }
    g_autoptr(GString) text = g_string_new(template);
    g_autofree char *identifier = g_strdelimit(g_strdup(scaffold->name), "-", '_');
    g_autofree char *library_directory = get_library_directory();
    g_autofree char *program = g_file_read_link("/proc/self/exe", nullptr);
    g_autofree char *target = g_build_filename(scaffold->directory, file_name, nullptr);

    g_string_replace(text, "@NAME@", scaffold->name, 0);
    g_string_replace(text, "plugin_name", identifier, 0);
    substitute_make_path(text, "@LIBDIR@", library_directory);
    substitute_make_path(text, "@DESIM@", program ? program : "desim");
    *file = (ds_file_content){ds_printf(scaffold->ctx, "%s", target),
                              ds_printf(scaffold->ctx, "%s", text->str), text->len};
    return true;
}

/* Creates the directory with all of its files, or leaves nothing. */
static bool write_directory(const struct scaffold *scaffold, const ds_file_content *files,
                            size_t count)
{
    ds_context *ctx = scaffold->ctx;

    if (g_mkdir(scaffold->directory, 0777) != 0) {
        if (errno == EEXIST) {
            return ds_refuse(ctx, nullptr, "%s exists already; nothing was written",
                             scaffold->directory);
        }
        return ds_fail(ctx, "cannot create the directory %s: %s", scaffold->directory,
                       g_strerror(errno));
    }
    if (!ds_file_write_all(files, count, ds_error_of(ctx))) {
        g_rmdir(scaffold->directory);
        return false;
    }
    return true;
}

static bool check_name(const struct scaffold *scaffold)
{
    DS_AUTO ds_value *types = ds_types(scaffold->kind);
    g_autofree char *hyphenated_name = g_strdelimit(g_strdup(scaffold->name), "_", '-');

    if (!g_regex_match_simple("^[a-z][a-z0-9_-]{0,62}$", scaffold->name, G_REGEX_DOLLAR_ENDONLY,
                              0)) {
        return ds_refuse(scaffold->ctx, nullptr,
                         "expected a name of lower-case letters, digits, - and _ that "
                         "starts with a letter, not '%.80s'",
                         scaffold->name);
    }
    for (size_t i = 0; i < ds_length(types); i++) {
        if (strcmp(strchr(ds_as_text(ds_item(types, i)), '/') + 1, hyphenated_name) == 0) {
            return ds_refuse(scaffold->ctx, nullptr,
                             "there is a plugin %s already; choose another name",
                             ds_as_text(ds_item(types, i)));
        }
    }
    return true;
}

static bool new_run(ds_context *ctx, void *, const ds_invocation *invocation)
{
    g_auto(GStrv) kinds = g_strsplit(TEMPLATE_KINDS, "|", -1);

    if (invocation->operands.count != 2 ||
        !g_strv_contains((const char *const *)kinds, invocation->operands.items[0])) {
        return ds_refuse(ctx, nullptr,
                         "expected `desim new KIND NAME`, where KIND is " TEMPLATE_KINDS);
    }
    g_autofree char *name = g_path_get_basename(invocation->operands.items[1]);
    struct scaffold scaffold = {ctx, invocation->operands.items[0], invocation->operands.items[1],
                                name};

    if (!check_name(&scaffold)) {
        return false;
    }
    ds_file_content files[4];

    if (!expand_template(&scaffold, ds_printf(ctx, "%s/plugin.c", scaffold.kind),
                         ds_printf(ctx, "%s.c", name), &files[0]) ||
        !expand_template(&scaffold, ds_printf(ctx, "%s/graph.yaml", scaffold.kind),
                         ds_printf(ctx, "%s.graph", name), &files[1]) ||
        !expand_template(&scaffold, ds_printf(ctx, "%s/test.bash", scaffold.kind), "test.bash",
                         &files[2]) ||
        !expand_template(&scaffold, "plugin.mk", "Makefile", &files[3]) ||
        !write_directory(&scaffold, files, G_N_ELEMENTS(files))) {
        return false;
    }
    ds_note(ctx, "wrote %s/%s.c; now try: make -C %s check && desim -g %s/%s.graph",
            scaffold.directory, name, scaffold.directory, scaffold.directory, name);
    return true;
}

DS_COMMAND(new, ds_stateless, TEMPLATE_KINDS " NAME", "", new_run,
           .summary = "Write a small working plugin, with its Makefile, graph and test");
