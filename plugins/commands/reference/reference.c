/* desim reference: each plugin's parameters, dependencies, ports and statistics, as Markdown. */
#include "plugins/commands/common/plugin_catalog.h"

#include <desim/command.h>
#include <desim/file.h>
#include <glib.h>
#include <string.h>

static void append_escaped(GString *page, const char *text)
{
    for (; *text; text++) {
        g_string_append(page, strchr("|<*", *text) ? "\\" : "");
        g_string_append_c(page, *text);
    }
}

/* A name that starts with a hyphen is a command's option. */
static void append_parameter_rows(GString *page, const char *prefix, const ds_value *parameters)
{
    for (size_t i = 0; i < ds_length(parameters); i++) {
        const ds_value *parameter = ds_item(parameters, i);
        g_autofree char *name = g_strconcat(prefix, ds_text_at(parameter, "name"), nullptr);
        g_autofree char *member_prefix = g_strconcat(name, "[].", nullptr);
        g_autoptr(GString) type = g_string_new(ds_text_at(parameter, "choices"));

        g_string_replace(type, "|", ", ", 0);
        if (type->len == 0) {
            g_string_assign(type,
                            ds_text_at(parameter, ds_get(parameter, "unit") ? "unit" : "type"));
        }
        if (*name == '-') {
            g_strdelimit(name, "_", '-');
        }
        g_string_append_printf(page, "| `%s` | %s | %s | ", name, type->str,
                               ds_text_at(parameter, "default"));
        append_escaped(page, ds_text_at(parameter, "help"));
        g_string_append(page, " |\n");
        append_parameter_rows(page, member_prefix, ds_get(parameter, "parameters"));
    }
}

static void append_table(GString *page, const char *heading, const ds_value *entries)
{
    if (ds_length(entries)) {
        g_string_append_printf(page, "\n| %s | Meaning |\n|---|---|\n", heading);
    }
    for (size_t i = 0; i < ds_length(entries); i++) {
        const ds_value *entry = ds_item(entries, i);

        g_string_append_printf(page, "| `%s` | ", ds_text_at(entry, "name"));
        append_escaped(page, ds_text_at(entry, "help"));
        if (ds_get(entry, "interface")) {
            g_string_append_printf(page, " (interface: %s; default: %s)",
                                   ds_text_at(entry, "interface"), ds_text_at(entry, "default"));
        } else if (ds_get(entry, "direction")) {
            g_string_append_printf(page, " (%s)", ds_text_at(entry, "direction"));
        }
        g_string_append(page, " |\n");
    }
}

static void append_plugin_section(GString *page, const ds_value *plugin)
{
    const char *type = ds_text_at(plugin, "type");
    bool is_command = ds_get(plugin, "usage") != nullptr;

    g_string_append_printf(page, "\n## %s\n\n", type);
    append_escaped(page, ds_text_at(plugin, "summary"));
    g_string_append(page, ".\n");
    if (is_command) {
        g_string_append_printf(page, "\n    desim %s %s\n", strchr(type, '/') + 1,
                               ds_text_at(plugin, "usage"));
    }
    if (ds_length(ds_get(plugin, "parameters"))) {
        g_string_append_printf(page, "\n| %s | Type | Default | Meaning |\n|---|---|---|---|\n",
                               is_command ? "Option" : "Parameter");
        append_parameter_rows(page, is_command ? "--" : "", ds_get(plugin, "parameters"));
    }
    append_table(page, "Dependency", ds_get(plugin, "needs"));
    append_table(page, "Port", ds_get(plugin, "ports"));
    append_table(page, "Statistic", ds_get(plugin, "statistics"));
}

static bool reference_run(ds_context *ctx, void *, const ds_invocation *invocation)
{
    const char *kind = invocation->operands.count ? invocation->operands.items[0] : nullptr;
    DS_AUTO ds_value *plugins = describe_plugins(kind, ds_error_of(ctx));
    g_autoptr(GString) page =
        g_string_new("# Plugin reference\n\n`desim reference` writes this page from the "
                     "plugins' own tables; `desim info TYPE` shows one plugin.\n");

    if (!plugins) {
        return false;
    }
    if (invocation->format != DS_FORMAT_TEXT) {
        return ds_invocation_write(invocation, plugins, ds_error_of(ctx));
    }
    for (size_t i = 0; i < ds_length(plugins); i++) {
        append_plugin_section(page, ds_item(plugins, i));
    }
    return ds_file_write(invocation->output, page->str, page->len, ds_error_of(ctx));
}

DS_COMMAND(reference, ds_stateless, "[KIND]", DS_TAKES_OUTPUT, reference_run,
           .summary = "Describe every plugin, in Markdown");
