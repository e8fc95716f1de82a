/* Builds and runs the graphs of nested simulations, and reads their results. */
#include "nested_simulation.h"

#include <desim/desim.h>
#include <glib.h>
#include <inttypes.h>
#include <string.h>

static ds_value *create_size(uint64_t bytes)
{
    return ds_new_text("%" PRIu64 "B", bytes);
}

static double convert_to_seconds(const ds_value *picoseconds)
{
    return (double)ds_as_integer(picoseconds) * 1e-12;
}

/* ---- The copy of the machine ---- */

static bool has_kind(const char *type, const char *kind)
{
    return g_str_has_prefix(type, kind) && type[strlen(kind)] == '/';
}

static bool is_component_omitted(const char *name, const ds_value *component,
                                 const char *omitted_kind)
{
    const char *type = ds_text_at(component, "type");
    g_autofree char *full_type =
        strchr(type, '/') ? g_strdup(type) : g_strconcat(name, "/", type, nullptr);
    ds_error ignored = {};
    DS_AUTO ds_value *description = ds_type_describe(full_type, &ignored);
    const ds_value *interfaces = ds_get(description, "provides");

    for (size_t i = 0; i < ds_length(interfaces); i++) {
        if (strcmp(ds_as_text(ds_item(interfaces, i)), "observer") == 0) {
            return true;
        }
    }
    type = ds_text_at(description, "type");
    return has_kind(type, "workload") || has_kind(type, "power") || has_kind(type, omitted_kind);
}

/* `endpoint` is one end of a connection, such as "memory[0].port". */
static bool has_component(const ds_value *components, const char *endpoint)
{
    g_autofree char *name = g_strndup(endpoint, strcspn(endpoint, "[."));

    return ds_get(components, name) != nullptr;
}

static void remove_dangling_connections(ds_value *graph)
{
    const ds_value *components = ds_get(graph, "components");
    DS_AUTO ds_value *old_connections = ds_take(graph, "connect");
    ds_value *connections = ds_put(graph, "connect", ds_new_list());

    for (size_t i = 0; i < ds_length(old_connections); i++) {
        const ds_value *connection = ds_item(old_connections, i);

        if (has_component(components, ds_text_at(connection, "from")) &&
            has_component(components, ds_text_at(connection, "to"))) {
            ds_append(connections, ds_value_copy(connection));
        }
    }
}

/* Also omits the components of `omitted_kind`. The caller frees the graph. */
static ds_value *copy_machine_graph(const ds_context *ctx, const char *omitted_kind)
{
    ds_value *graph = ds_value_copy(ds_graph_of(ctx));
    ds_value *components = ds_get(graph, "components");

    ds_value_free(ds_take(graph, "until"));
    for (size_t i = ds_length(components); i-- > 0;) {
        g_autofree char *name = g_strdup(ds_key(components, i));

        if (is_component_omitted(name, ds_item(components, i), omitted_kind)) {
            ds_value_free(ds_take(components, name));
        }
    }
    remove_dangling_connections(graph);
    return graph;
}

/* ---- For a collective algorithm ---- */

static ds_value *create_size_matrix(const ds_collective *collective)
{
    ds_value *matrix = ds_new_list();

    for (size_t src = 0; src < collective->members; src++) {
        ds_value *row = ds_append(matrix, ds_new_list());

        for (size_t dst = 0; dst < collective->members; dst++) {
            uint64_t element_count = collective->counts[src * collective->members + dst];

            ds_append(row, create_size(element_count * collective->element_bytes));
        }
    }
    return matrix;
}

static ds_value *create_collective_workload(const ds_collective *collective)
{
    size_t group_count = ds_collective_groups(collective);
    const uint32_t *ranks = group_count > 1 ? collective->grouping.items : collective->ranks;
    ds_value *workload = ds_new_map();

    ds_put_text(workload, "type", "collective");
    ds_put_text(workload, "op", ds_op_name(collective->op));
    ds_put(workload, "element", create_size(collective->element_bytes));
    ds_put(workload, "root", ds_new_integer(collective->root));
    ds_put(workload, "bound", ds_new_bool(false));
    ds_put(workload, "group_size", ds_new_integer(collective->members));
    ds_value *group = ds_put(workload, "group", ds_new_list());
    for (size_t i = 0; i < group_count * collective->members; i++) {
        ds_append(group, ds_new_integer(ranks[i]));
    }
    if (collective->counts) {
        ds_put(workload, "sizes", create_size_matrix(collective));
    } else {
        ds_put(workload, "size", create_size(ds_collective_bytes(collective)));
    }
    return workload;
}

struct collective_simulation create_collective_simulation(ds_context *ctx,
                                                          const ds_collective *collective)
{
    ds_value *graph = copy_machine_graph(ctx, "collective");

    ds_put(ds_get(graph, "components"), "workload", create_collective_workload(collective));
    return (struct collective_simulation){ctx, graph, ds_name(collective->network->ctx)};
}

void free_collective_simulation(struct collective_simulation *simulation)
{
    ds_value_free(simulation->graph);
}

bool switch_to_packet_network(struct collective_simulation *simulation)
{
    const char *setting =
        ds_printf(simulation->ctx, "%s.type=network/packet", simulation->network_name);
    ds_error ignored = {};

    return ds_graph_set(simulation->graph, &setting, 1, nullptr, &ignored);
}

struct collective_timing run_collective_simulation(struct collective_simulation *simulation,
                                                   const ds_value *algorithm, ds_time time_limit,
                                                   ds_error *error)
{
    ds_value *graph = simulation->graph;

    /* Random streams depend on the component's name. Under the caller's name, the algorithm draws
     * the same random numbers as in the outer run. */
    ds_put(ds_get(graph, "components"), ds_name(simulation->ctx), ds_value_copy(algorithm));
    ds_value_free(ds_take(graph, "until"));
    if (time_limit != DS_NEVER) {
        ds_put(graph, "until", ds_new_text("%" PRIu64 "ps", time_limit + 1));
    }
    ds_options options = ds_get_nested_options(simulation->ctx);
    DS_AUTO ds_value *result = ds_run(graph, &options, error);

    if (!result) {
        return (struct collective_timing){.time = DS_NEVER};
    }
    const ds_value *network = ds_get(ds_get(result, "results"), simulation->network_name);
    double utilization = ds_as_real(ds_get(network, "busiest_link_use_fraction"));
    ds_time time = (ds_time)ds_as_integer(ds_lookup(result, "results.workload.time_ps"));

    return (struct collective_timing){
        .time = time,
        .busiest_link_time = utilization > 0 ? ds_time_ceil(utilization * (double)time) : 0,
    };
}

/* ---- For a workload ---- */

/* Frees `workload`. Returns the result for the caller to free, or nullptr on failure. */
static ds_value *run_workload(ds_context *ctx, const ds_context *runtime_ctx, ds_value *workload)
{
    DS_AUTO ds_value *graph = copy_machine_graph(ctx, "faults");
    ds_options options = ds_get_nested_options(ctx);

    ds_put_text(workload, "runtime", ds_name(runtime_ctx));
    ds_put(ds_get(graph, "components"), ds_name(ctx), workload);
    return ds_run(graph, &options, ds_error_of(ctx));
}

double simulate_workload(ds_context *ctx, const ds_context *runtime_ctx, ds_value *workload)
{
    DS_AUTO ds_value *result = run_workload(ctx, runtime_ctx, workload);

    return convert_to_seconds(ds_get(result, "time_ps"));
}

double simulate_memory_read(ds_context *ctx, const ds_context *runtime_ctx, uint64_t bytes)
{
    ds_value *workload = ds_new_map();
    ds_value *task = ds_append(ds_put(workload, "tasks", ds_new_list()), ds_new_map());

    ds_put_text(workload, "type", "workload/tasks");
    ds_put(workload, "ranks", ds_new_integer(1));
    ds_put_text(task, "op", "compute");
    ds_put(task, "size", create_size(bytes));
    return simulate_workload(ctx, runtime_ctx, workload);
}

struct communication_timing
simulate_communication(ds_context *ctx, const ds_context *runtime_ctx,
                       const struct strided_communication *communication)
{
    ds_value *workload = ds_new_map();

    ds_put_text(workload, "type", "workload/exchange");
    ds_put_text(workload, "op", ds_op_name(communication->op));
    ds_put(workload, "size", create_size(communication->bytes));
    ds_put(workload, "members", ds_new_integer(communication->group_size));
    ds_put(workload, "stride", ds_new_integer(communication->stride));
    ds_put(workload, "ranks", ds_new_integer(communication->rank_count));
    ds_put(workload, "hop", ds_new_bool(communication->is_point_to_point));
    ds_put(workload, "first", ds_new_integer(communication->first_sender));

    DS_AUTO ds_value *result = run_workload(ctx, runtime_ctx, workload);
    const ds_value *end_times = ds_get(ds_get(ds_get(result, "results"), ds_name(ctx)), "end_ps");
    struct communication_timing timing = {
        .seconds = convert_to_seconds(ds_get(result, "time_ps")),
        .end_seconds = DS_NEW(ctx, double, ds_length(end_times)),
        .end_count = (uint32_t)ds_length(end_times),
    };

    for (uint32_t i = 0; i < timing.end_count; i++) {
        timing.end_seconds[i] = convert_to_seconds(ds_item(end_times, i));
    }
    return timing;
}
