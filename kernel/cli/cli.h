/* The parts of the desim command. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <desim/command.h>
#include <glib.h>

/* A parsed command line, and the memory that it owns. */
struct command_line {
    ds_invocation invocation;
    ds_value *parameters; /* the command's own options */
    bool is_version_requested;
    GPtrArray *operands, *settings;
    GStringChunk *strings;
};

/* `description` is as ds_type_describe() gives it. Under --help this prints and exits. */
bool parse_command_line(struct command_line *command_line, const char *name,
                        const ds_value *description, char **arguments, ds_error *error);
void free_command_line(struct command_line *command_line);

/* Standard error: warnings, and a progress bar on a terminal. */
struct console {
    int64_t started_us;
    bool is_bar_shown;
};

void open_console(struct console *console, ds_options *options);
void clear_progress_bar(struct console *console);

/* A user's plugin that crashes or calls exit() is named, and the exit status is 1. */
void install_plugin_fault_handlers(void);
/* For the handler of SIGINT: names a user's plugin that is on the call stack. */
void report_interrupted_plugin(void);
/* Call this before a normal exit, to skip the search of the call stack. */
void disable_plugin_fault_reports(void);

struct builtin {
    const char *name; /* nullptr ends the table */
    const char *usage, *accepted_options, *summary;
    bool (*run)(const ds_invocation *invocation, ds_error *error);
};

extern const struct builtin builtins[];

/* Returns the summary of a plugin type, or the reason why it cannot be loaded. */
ds_value *load_summary(const char *type);

#endif
