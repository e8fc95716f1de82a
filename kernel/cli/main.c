/* The desim command: runs the requested subcommand, and maps its error to an exit status. */
#include "cli.h"

#include <desim/file.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void handle_interrupt(int signal_number)
{
    static const char message[] = "\ndesim: interrupted; earlier results are untouched\n";

    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    // NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): see plugin_faults.c
    report_interrupted_plugin();
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static char *create_overview(void)
{
    DS_AUTO ds_value *types = ds_types("command");
    GString *text =
        g_string_new("A discrete-event simulator for accelerators and their networks. Try:\n"
                     "  desim -g supermesh64.graph\n\n"
                     "Commands (desim COMMAND --help):");

    for (const struct builtin *builtin = builtins; builtin->name; builtin++) {
        g_string_append_printf(text, "\n  %-10s %s", builtin->name, builtin->summary);
    }
    for (size_t i = 0; i < ds_length(types); i++) {
        const char *type = ds_as_text(ds_item(types, i));
        DS_AUTO ds_value *summary = load_summary(type);

        g_string_append_printf(text, "\n  %-10s %s", strchr(type, '/') + 1, ds_as_text(summary));
    }
    return g_string_free(text, FALSE);
}

static ds_value *describe_command(const char *name, ds_error *error)
{
    DS_AUTO ds_value *types = ds_types("command");
    g_autofree char *type = g_strconcat("command/", name, nullptr);
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (size_t i = 0; i < ds_length(types); i++) {
        if (strcmp(ds_as_text(ds_item(types, i)), type) == 0) {
            return ds_type_describe(type, error);
        }
        g_ptr_array_add(names, strchr(ds_as_text(ds_item(types, i)), '/') + 1);
    }
    for (const struct builtin *builtin = builtins; builtin->name; builtin++) {
        g_ptr_array_add(names, (char *)builtin->name);
    }
    ds_hint hint = ds_did_you_mean(name, (const char *const *)names->pdata, names->len);
    ds_error_set(error, DS_BAD_INPUT, "there is no command '%s'%s", name,
                 *hint.text ? hint.text : "; see desim --help");
    return nullptr;
}

static ds_value *describe_builtin(const struct builtin *builtin, bool is_overview_requested)
{
    ds_value *description = ds_new_map();
    g_autofree char *summary =
        is_overview_requested ? create_overview() : g_strdup(builtin->summary);

    ds_put_text(description, "usage", builtin->usage);
    ds_put_text(description, "common_options", builtin->accepted_options);
    ds_put_text(description, "summary", summary);
    return description;
}

static bool print_version(ds_error *error)
{
    g_autofree char *text = g_strdup_printf("desim %s (file format %d, plugin ABI %d)\n",
                                            ds_version(), DS_FORMAT_VERSION, DS_ABI);
    return ds_file_write(nullptr, text, strlen(text), error);
}

static void run_command(char **arguments, ds_error *error)
{
    /* An argument with a dot is a graph file. */
    const char *name = *arguments[1] != '-' && !strchr(arguments[1], '.') ? arguments[1] : nullptr;
    const struct builtin *builtin = builtins;

    while (name && builtin->name && strcmp(builtin->name, name) != 0) {
        builtin++;
    }
    bool is_overview_requested =
        !name && (g_strv_contains((const char *const *)arguments, "--help") ||
                  g_strv_contains((const char *const *)arguments, "-h"));
    DS_AUTO ds_value *description = builtin->name ? describe_builtin(builtin, is_overview_requested)
                                                  : describe_command(name, error);
    g_autofree char *title = g_strjoin(" ", "desim", name, nullptr);
    struct command_line command_line;
    struct console console;

    if (!description) {
        return;
    }
    if (!parse_command_line(&command_line, title, description, name ? arguments + 1 : arguments,
                            error)) {
        free_command_line(&command_line);
        return;
    }
    open_console(&console, &command_line.invocation.options);
    if (command_line.is_version_requested) {
        print_version(error);
    } else if (builtin->name) {
        builtin->run(&command_line.invocation, error);
    } else {
        ds_command_run(name, command_line.parameters, &command_line.invocation, error);
    }
    clear_progress_bar(&console);
    free_command_line(&command_line);
}

int main(int argument_count, char **arguments)
{
    bool is_help_requested = argument_count < 2 || strcmp(arguments[1], "help") == 0;
    char *help[] = {"desim", argument_count > 2 ? arguments[2] : "--help", "--help", nullptr};
    ds_error error = {};

    setlocale(LC_CTYPE, "");
    signal(SIGINT, handle_interrupt);
    install_plugin_fault_handlers();
    /* A closed pipe and a file size limit become write errors, which are reported. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    run_command(is_help_requested ? help : arguments, &error);
    if (error.status != DS_OK) {
        fprintf(stderr, "desim: %s\n", error.message);
    }
    disable_plugin_fault_reports();
    return (int)error.status;
}
