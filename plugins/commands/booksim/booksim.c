/* `desim booksim`: translates a BookSim2 configuration into a graph, and runs it. The clock is
 * 1 GHz, and a link carries one flit of 16 bytes per cycle. A value of the graph has the key that
 * it came from as its source location, so that later errors name that key. */
#include "plugins/formats/booksim/config.h"
#include "translation.h"

#include <desim/command.h>
#include <desim/file.h>
#include <glib.h>
#include <math.h>
#include <string.h>

enum topology { MESH, TORUS, FAT_TREE, ANYNET };

static uint32_t read_choice(const struct translation *translation, const char *key,
                            const char *choices)
{
    return find_choice(translation, key, get_config_text(translation, key), choices);
}

static void put_count(const struct translation *translation, ds_value *map, const char *name,
                      const char *key, uint32_t minimum, uint32_t maximum)
{
    put_value(translation, map, name, key,
              ds_new_integer(read_count(translation, key, minimum, maximum)));
}

static void put_cycles(const struct translation *translation, ds_value *map, const char *name,
                       const char *key, double cycles)
{
    put_value(translation, map, name, key, ds_new_text("%.15gcycles", cycles));
}

static ds_value *add_component(const struct translation *translation, const char *name,
                               const char *type, const char *key)
{
    ds_value *component = ds_new_map();

    put_value(translation, translation->components, name, key, component);
    put_value(translation, component, "type", key, ds_new_text("%s", type));
    return component;
}

/* Returns a list of n copies of k. */
static ds_value *read_sides(const struct translation *translation)
{
    ds_value *list = ds_new_list();

    for (uint32_t i = read_count(translation, "n", 1, 20); i > 0; i--) {
        ds_append(list, ds_new_integer(read_count(translation, "k", 1, 1 << 20)));
    }
    return list;
}

/* Searches the current directory, as BookSim2 does, and then that of the configuration. */
static ds_value *find_network_file(const struct translation *translation)
{
    const char *name = get_config_text(translation, "network_file");
    g_autofree char *directory = g_path_get_dirname(translation->path);
    g_autofree char *absolute_directory = g_canonicalize_filename(directory, nullptr);
    g_autofree char *path = g_canonicalize_filename(
        name, g_file_test(name, G_FILE_TEST_EXISTS) ? nullptr : absolute_directory);

    if (*name == '\0') {
        reject_key(translation, "topology", "it needs a network_file");
    }
    return ds_new_text("%s", path);
}

static enum topology add_fabric(const struct translation *translation)
{
    static const char *const types[] = {"mesh", "torus", "fat-tree", "file"};
    enum topology kind = read_choice(translation, "topology", "mesh, torus, fattree, anynet");
    ds_value *topology = add_component(translation, "topology", types[kind], "topology");
    ds_value *link = add_component(translation, "link", "wire", "topology");
    ds_value *network = add_component(translation, "network", "flit", "topology");
    bool is_folded = kind == TORUS && read_count(translation, "use_noc_latency", 0, 1);

    if (kind == ANYNET) {
        put_value(translation, topology, "path", "network_file", find_network_file(translation));
        ds_put_text(topology, "format", "anynet");
    } else if (kind == FAT_TREE) {
        put_count(translation, topology, "arity", "k", 2, 1 << 20);
        put_count(translation, topology, "levels", "n", 1, 20);
    } else {
        put_value(translation, topology, "sides", "k, n", read_sides(translation));
    }
    ds_put_text(link, "bandwidth", "16GB/s");
    ds_put_text(link, "latency", is_folded ? "2cycles" : "1cycles");
    ds_put_text(network, "flit", "16B");
    ds_put_text(network, "ports", "one");
    return kind;
}

static void add_routing(const struct translation *translation, enum topology kind)
{
    static const struct {
        const char *functions, *types[6]; /* BookSim2's names, and the plugin for each */
        const char *adaptive_function;    /* the one that needs `adaptive: true` */
    } routings[] = {
        [MESH] = {"dor, dim_order, xy_yx, adaptive_xy_yx, valiant, min_adapt",
                  {"dimension-order", "dimension-order", "xy-yx", "xy-yx", "valiant",
                   "minimal-adaptive"},
                  "adaptive_xy_yx"},
        [TORUS] = {"dim_order, dor", {"dimension-order", "dimension-order"}, ""},
        [FAT_TREE] = {"nca, anca", {"nearest-ancestor", "nearest-ancestor"}, "anca"},
        [ANYNET] = {"min", {"lowest-latency"}, ""},
    };
    const char *key = "routing_function", *function = get_config_text(translation, key);
    const char *type =
        routings[kind].types[read_choice(translation, key, routings[kind].functions)];
    ds_value *routing = add_component(translation, "routing", type, key);

    if (g_ascii_strcasecmp(function, routings[kind].adaptive_function) == 0) {
        ds_put(routing, "adaptive", ds_new_bool(true));
    }
    if (kind == TORUS && read_real(translation, "num_vcs") == 1) {
        reject_key(translation, "num_vcs",
                   "a torus needs 2 virtual channels or more, or it can deadlock");
    }
    if (strcmp(type, "minimal-adaptive") == 0) {
        ds_note(translation->ctx,
                "min_adapt adapts here; BookSim2's never leaves the dimension-order path");
    }
}

static void add_allocator(const struct translation *translation, ds_value *router, const char *key,
                          const char *name, const char *iterations_name)
{
    g_autofree char *type = g_strdup(get_config_text(translation, key)); /* or TYPE(ARGUMENTS) */
    char *parenthesis = strchr(type, '(');
    const char *arguments = "";
    guint64 iteration_count = 1;

    if (parenthesis && g_str_has_suffix(type, ")")) {
        type[strlen(type) - 1] = '\0';
        *parenthesis = '\0';
        arguments = parenthesis + 1;
    }
    bool is_separable = find_choice(translation, key, type, "islip, separable_input_first") == 1;

    if (*arguments && is_separable && strcmp(arguments, "round_robin") != 0) {
        reject_key(translation, key, "only round_robin arbiters are modelled");
    }
    if (*arguments && !is_separable &&
        !g_ascii_string_to_unsigned(arguments, 10, 1, 64, &iteration_count, nullptr)) {
        reject_key(translation, key, "expected 1 to 64 iterations");
    }
    put_value(translation, router, name, key, ds_new_text(is_separable ? "separable" : "islip"));
    ds_put(router, iterations_name, ds_new_integer((int64_t)iteration_count));
}

static void add_router(const struct translation *translation)
{
    ds_value *router = add_component(translation, "router", "vc", "router");
    uint32_t switch_cycles = read_count(translation, "st_prepare_delay", 0, 64) +
                             read_count(translation, "st_final_delay", 0, 64);

    if (switch_cycles == 0) {
        reject_key(translation, "st_final_delay",
                   "with st_prepare_delay, the crossbar needs at least one cycle");
    }
    put_count(translation, router, "vcs", "num_vcs", 1, 64);
    put_count(translation, router, "buffer", "vc_buf_size", 1, 1000000000);
    put_count(translation, router, "route_cycles", "routing_delay", 0, 128);
    put_value(translation, router, "switch_cycles", "st_final_delay",
              ds_new_integer(switch_cycles));
    put_count(translation, router, "credit_cycles", "credit_delay", 0, 1000000);
    ds_put_text(router, "stages", "batched");
    add_allocator(translation, router, "vc_allocator", "vc_allocator", "vc_iterations");
    add_allocator(translation, router, "sw_allocator", "switch_allocator", "switch_iterations");
    ds_put(router, "speculative", ds_new_bool(read_count(translation, "speculative", 0, 1)));
    ds_put(router, "tail_credit",
           ds_new_bool(read_count(translation, "wait_for_tail_credit", 0, 1)));
}

/* A negative threshold disables the convergence test. The value gets no location, because BookSim2
 * also accepts a threshold that has no effect. */
static void put_threshold(const struct translation *translation, ds_value *workload,
                          const char *name, const char *key, bool is_applicable)
{
    double fraction = read_real(translation, key);

    ds_put(workload, name, ds_new_real(is_applicable && fraction >= 0 ? fraction : 1e9));
}

static void add_phases(const struct translation *translation, ds_value *workload)
{
    bool is_latency_run = read_choice(translation, "sim_type", "latency, throughput") == 0;
    double period_cycles = read_count(translation, "sample_period", 1, INT32_MAX);
    double warmup_count = read_count(translation, "warmup_periods", 0, 1000000);
    double period_count = read_count(translation, "max_samples", 1, 1000000);
    double latency_limit = read_real(translation, "latency_thres");

    if (period_count <= warmup_count) {
        reject_key(translation, "max_samples",
                   "it counts the warm-up periods too, and leaves none to measure");
    }
    put_cycles(translation, workload, "period", "sample_period", period_cycles);
    put_cycles(translation, workload, "warmup", "warmup_periods", warmup_count * period_cycles);
    put_cycles(translation, workload, "measure", "max_samples",
               (period_count - warmup_count) * period_cycles);
    /* BookSim2 has no limit on the drain, and may never terminate. */
    put_cycles(translation, workload, "drain", "sim_type",
               is_latency_run ? fmax(1e5, 10 * period_count * period_cycles) : 0);
    if (is_latency_run && latency_limit >= 0) {
        put_cycles(translation, workload, "latency_limit", "latency_thres",
                   fmin(fmax(1, ceil(latency_limit)), 1e12));
    }
    if (warmup_count == 0) {
        put_threshold(translation, workload, "settle_latency", "warmup_thres", is_latency_run);
        put_threshold(translation, workload, "settle_rate", "acc_warmup_thres", true);
    }
    put_threshold(translation, workload, "stop_latency", "stopping_thres", is_latency_run);
    put_threshold(translation, workload, "stop_rate", "acc_stopping_thres", true);
}

static void add_workload(const struct translation *translation)
{
    ds_value *workload = add_component(translation, "workload", "synthetic", "traffic");
    double flit_count = read_count(translation, "packet_size", 1, 1000000000);
    double rate = read_real(translation, "injection_rate");

    if (read_count(translation, "injection_rate_uses_flits", 0, 1) == 0) {
        rate *= flit_count;
    }
    if (rate < 0 || rate > flit_count) {
        reject_key(translation, "injection_rate", "expected from 0 to one packet in each cycle");
    }
    add_traffic_pattern(translation, workload);
    put_value(translation, workload, "rate", "injection_rate", ds_new_real(rate));
    put_count(translation, workload, "packet_flits", "packet_size", 1, 1000000000);
    add_phases(translation, workload);
}

static bool booksim_run(ds_context *ctx, void *, const ds_invocation *invocation)
{
    DS_AUTO ds_value *config = ds_new_map();
    DS_AUTO ds_value *graph = ds_graph_new();
    ds_error *error = ds_error_of(ctx);

    if (invocation->operands.count == 0) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "name a BookSim2 configuration: desim booksim FILE.cfg");
    }
    g_autofree char *found_path = ds_file_find(invocation->operands.items[0]);
    const char *path = ds_printf(ctx, "%s", found_path);

    if (!read_booksim_config(config, path, error)) {
        return false;
    }
    for (size_t i = 1; i < invocation->operands.count; i++) {
        if (!override_booksim_config(config, invocation->operands.items[i], error)) {
            return false;
        }
    }
    if (!complete_booksim_config(ctx, config, path)) {
        return false;
    }
    const struct translation translation = {ctx, path, config,
                                            ds_put(graph, "components", ds_new_map())};

    ds_put_text(graph, "clock", "1GHz");
    put_count(&translation, graph, "seed", "seed", 0, UINT32_MAX);
    add_routing(&translation, add_fabric(&translation));
    add_router(&translation);
    add_workload(&translation);
    if (error->status != DS_OK) {
        return false;
    }
    return ds_invocation_simulate(invocation, graph, error);
}

DS_COMMAND(booksim, ds_stateless, "FILE.cfg [KEY=VALUE]...",
           DS_TAKES_SETTINGS DS_TAKES_PRINT_GRAPH DS_TAKES_OUTPUT, booksim_run,
           .summary = "Run a BookSim2 configuration");
