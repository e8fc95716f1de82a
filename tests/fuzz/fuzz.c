/* One libFuzzer program for every reader. DESIM_FUZZ_TARGET names an entry of the file
 * DESIM_FUZZ_TARGETS; each input is saved in the current directory, and read from that file. */
#include <desim/command.h>
#include <desim/file.h>

#include <stdio.h>
#include <stdlib.h>

// NOLINTNEXTLINE(misc-use-internal-linkage): libFuzzer calls it
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const ds_value *find_target(void)
{
    static ds_value *targets;
    ds_error error = {};

    if (!targets) {
        targets = ds_yaml_read(getenv("DESIM_FUZZ_TARGETS"), &error);
    }
    const char *name = getenv("DESIM_FUZZ_TARGET");
    const ds_value *target = name ? ds_get(targets, name) : nullptr;

    if (!target) {
        fprintf(stderr, "no such target %s\n", error.message);
        abort();
    }
    return target;
}

static void read_graph(const char *file, ds_error *error)
{
    DS_AUTO ds_value *graph = ds_graph_read(file, nullptr, error);
    DS_AUTO ds_value *resolved = graph ? ds_graph_resolve(graph, error) : nullptr;

    for (ds_format format = DS_FORMAT_TEXT; graph && format <= DS_FORMAT_YAML; format++) {
        free(ds_value_format(resolved ? resolved : graph, format, nullptr));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const ds_value *target = find_target();
    const char *file = ds_text_at(target, "file");
    const char *operand = ds_as_text(ds_get(target, "operand"));
    DS_AUTO ds_value *graph = ds_value_copy(ds_get(target, "check"));
    DS_AUTO ds_value *options = ds_value_copy(ds_get(target, "options"));
    ds_error error = {};

    remove(file); /* a new file is not synced to disk */
    ds_file_write(file, data, size, &error);
    if (graph) {
        ds_value_locate(graph, "target", 0);
        ds_value_free(ds_check(graph, nullptr, &error));
    } else if (ds_get(target, "command")) {
        ds_invocation invocation = {.operands = {&operand, operand ? 1 : 0, 0},
                                    .output = "/dev/null",
                                    .print_graph = ds_get(target, "print_graph") != nullptr};

        if (options) {
            ds_value_locate(options, "target", 0);
        }
        ds_command_run(ds_text_at(target, "command"), options, &invocation, &error);
    } else {
        read_graph(file, &error);
    }
    return 0;
}
