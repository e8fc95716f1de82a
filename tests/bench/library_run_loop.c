/* Usage: library_run_loop GRAPH COUNT. Calls ds_run() COUNT times, with ascending sizes. */
#include <desim/desim.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    ds_error error = {};
    DS_AUTO ds_value *graph = argc == 3 ? ds_graph_read(argv[1], nullptr, &error) : nullptr;
    long count = graph ? strtol(argv[2], nullptr, 10) : 0;

    for (long i = 1; i <= count && error.status == DS_OK; i++) {
        DS_AUTO ds_value *size = ds_new_text("workload.size=%ldKiB", i);
        const char *setting = ds_as_text(size);

        if (ds_graph_set(graph, &setting, 1, nullptr, &error)) {
            ds_value_free(ds_run(graph, nullptr, &error));
        }
    }
    fputs(error.message, stderr);
    return graph ? (int)error.status : EXIT_FAILURE;
}
