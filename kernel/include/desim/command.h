/* Commands. `desim NAME ...` sets up the plugin command/NAME and calls it. Its parameters
 * are its options: `micro_batch` is --micro-batch, and a bool is --flag and --no-flag. */
#ifndef DESIM_COMMAND_H
#define DESIM_COMMAND_H

#include <desim/desim.h>
#include <desim/plugin.h>

/* A command's operands and common options. A parameter of the same name hides a common option. */
typedef struct ds_invocation {
    ds_texts operands;
    const char *graph;  /* -g, or nullptr */
    ds_texts settings;  /* --set, and the equivalents of --seed, --until and --trace */
    const char *output; /* -o, or nullptr */
    ds_format format;
    bool print_graph;
    ds_options options; /* --threads; notes and progress go to standard error */
    bool is_nested;     /* another command runs this one, on input that it generated */
    void *reserved[4];  /* zero; for later members */
} ds_invocation;

/* A command lists the common options that it accepts by concatenating these. */
#define DS_TAKES_GRAPH " graph"
#define DS_TAKES_SETTINGS " set seed until trace threads"
#define DS_TAKES_PRINT_GRAPH " print-graph"
#define DS_TAKES_OUTPUT " format output"
#define DS_TAKES_OUTPUT_PATH " output" /* for output that has one format */
#define DS_TAKES_ALL DS_TAKES_GRAPH DS_TAKES_SETTINGS DS_TAKES_PRINT_GRAPH DS_TAKES_OUTPUT

typedef struct ds_command_calls {
    const char *usage; /* the operands, for --help: "FILE.cfg [KEY=VALUE]..." */
    const char *takes;
    bool (*run)(ds_context *ctx, void *state, const ds_invocation *invocation);
} ds_command_calls;

#define DS_COMMAND(name, state_type, usage, takes, run, ...)                               \
    static const ds_command_calls command_calls = {usage, takes, run};                     \
    static const ds_offer command_offers[] = {DS_OFFER("command", command_calls), DS_END}; \
    DS_PLUGIN(command, name, state_type, .offers = command_offers, __VA_ARGS__)

/* Reads the graph of -g and applies the settings. */
ds_value *ds_invocation_graph(const ds_invocation *invocation, ds_error *error);

/* Applies the settings to a graph that the command built. With --print-graph it then prints the
 * graph; otherwise it runs it and writes the result. */
bool ds_invocation_simulate(const ds_invocation *invocation, ds_value *graph, ds_error *error);

/* Writes a value in the format of --format to the destination of -o. */
bool ds_invocation_write(const ds_invocation *invocation, const ds_value *value, ds_error *error);

/* Runs command/NAME with a map of parameters, which may be nullptr. */
bool ds_command_run(const char *name, const ds_value *parameters, const ds_invocation *invocation,
                    ds_error *error);

#endif
