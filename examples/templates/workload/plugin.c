/* A workload: data-parallel training, in which every rank repeats a compute step and then an
 * all-reduce. It builds a task graph, which the runtime executes. See <desim/tasks.h>. */
#include <desim/tasks.h>

struct training_loop {
    ds_time compute;
    uint64_t size;
    uint32_t iterations;
    ds_runtime runtime;
    ds_time exposed_communication_ps;
};

static bool training_loop_setup(ds_context *ctx, void *state)
{
    const struct training_loop *loop = state;
    ds_runtime runtime = loop->runtime;
    const ds_fabric *fabric = &runtime.calls->network(runtime.state)->fabric;
    ds_task_graph *graph = ds_task_graph_new(ctx, fabric->ranks);
    ds_program *program = ds_program_new(graph);

    /* Both tasks are on stream 0, so they run in this order. */
    ds_task_add(graph, program, (ds_task){.kind = DS_TASK_DELAY, .duration = loop->compute});
    ds_task_add(graph, program,
                (ds_task){.kind = DS_TASK_COLLECTIVE, .op = DS_ALLREDUCE, .bytes = loop->size});
    program->iterations = loop->iterations;
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        graph->programs[rank] = fabric->nodes[rank].dead ? nullptr : program;
    }
    return runtime.calls->load(runtime.ctx, runtime.state, graph);
}

static bool training_loop_finish(ds_context *, void *state)
{
    struct training_loop *loop = state;
    uint32_t rank_count = loop->runtime.calls->network(loop->runtime.state)->fabric.ranks;
    uint32_t last_rank = ds_last_rank(loop->runtime, rank_count);

    loop->exposed_communication_ps = ds_account_of(loop->runtime, last_rank)->exposed;
    return true;
}

static const ds_field fields[] = {
    DS_TIME(struct training_loop, compute, "1ms", "Compute time of one iteration"),
    DS_SIZE(struct training_loop, size, "4MB", "Size of the gradients", .min = 1),
    DS_COUNT(struct training_loop, iterations, "10", "Number of iterations", .min = 1),
    DS_NEEDS_RUNTIME(struct training_loop, runtime),
    DS_STAT(struct training_loop, exposed_communication_ps, "Of the rank that ends last"),
    DS_END,
};

DS_PLUGIN(workload, plugin_name, struct training_loop, .summary = "My workload", .fields = fields,
          .setup = training_loop_setup, .finish = training_loop_finish);
