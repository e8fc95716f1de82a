/* desim verify: verifies a schedule file, or an algorithm on many machines. Setting a graph up
 * verifies its schedules, so each case is a graph that is set up and never run. */
#include "plugins/formats/common/schedule_file.h"

#include <desim/command.h>
#include <desim/file.h>
#include <glib.h>

#define DEFAULT_TOPOLOGIES "ring,fully-connected,switch,mesh,torus,supermesh-bi,supermesh-alter"
/* Regular expressions for the --set arguments that conflict with the generated cases. */
#define TOPOLOGY_SETTING "^ *topology(\\.(type|ranks|rows|cols))? *="
#define CASE_SETTING "^ *(workload(\\.(type|op))?|collective\\.type) *="

constexpr uint32_t MAX_FAILURES_SHOWN = 5;

struct verify_options {
    ds_counts ranks;
    ds_texts topology, op;
    uint64_t size;
};

static ds_value *create_component(const char *type)
{
    ds_value *component = ds_new_map();

    ds_put_text(component, "type", type);
    return component;
}

static ds_value *create_workload(const char *op, uint64_t size)
{
    ds_value *workload = create_component("workload/collective");

    ds_put_text(workload, "op", op);
    ds_put(workload, "size", ds_new_text("%" G_GUINT64_FORMAT "B", size));
    ds_put(workload, "bound", ds_new_bool(false));
    return workload;
}

/* Applies `components` and then the --set arguments to the graph of -g, or to an empty one. */
static ds_value *create_case_graph(const ds_invocation *invocation, const ds_value *components,
                                   ds_error *error)
{
    DS_AUTO ds_value *graph =
        invocation->graph ? ds_graph_read(invocation->graph, nullptr, error) : ds_graph_new();

    if (!graph || !ds_graph_apply(graph, components, nullptr, error) ||
        !ds_graph_set(graph, invocation->settings.items, invocation->settings.count, nullptr,
                      error)) {
        return nullptr;
    }
    return g_steal_pointer(&graph);
}

/* ---- A schedule file ---- */

static bool verify_file_on_machine(const struct import *import, uint64_t size,
                                   const ds_invocation *invocation, ds_error *error)
{
    const ds_collective *collective = &import->schedule->collective;
    DS_AUTO ds_value *components = ds_new_map();

    ds_put_text(ds_put(components, "collective", create_component("file")), "path", import->path);
    /* An uneven all-to-all needs the sizes of the graph's own workload. */
    if (!collective->counts) {
        ds_value *workload =
            ds_put(components, "workload", create_workload(ds_op_name(collective->op), size));
        if (ds_op_has_root(collective->op)) {
            ds_put(workload, "root", ds_new_integer(collective->root));
        }
    }
    DS_AUTO ds_value *graph = create_case_graph(invocation, components, error);
    DS_AUTO ds_value *report = graph ? ds_check_one(graph, "collective", nullptr, error) : nullptr;
    return report != nullptr;
}

static bool verify_file(ds_context *ctx, const struct verify_options *options,
                        const ds_invocation *invocation, const char *file_name)
{
    ds_error *error = ds_error_of(ctx);
    bool has_machine = invocation->graph || invocation->settings.count;
    g_autofree char *path = ds_file_find(file_name);
    DS_AUTO ds_value *report = ds_new_map();
    struct import import;

    if (!ds_report_effect(
            ctx, "ranks topology op", false,
            "it is for algorithms; to verify a file on a machine, give its graph with -g") ||
        !ds_report_effect(ctx, "size", has_machine,
                          "a file is verified for every size, unless -g gives a machine") ||
        !import_schedule(ctx, path, &import) ||
        !ds_report_effect(ctx, "size", !import.schedule->collective.counts,
                          "an uneven alltoall takes its sizes from the graph's workload")) {
        return false;
    }
    if (has_machine && !verify_file_on_machine(&import, options->size, invocation, error)) {
        return false;
    }
    describe_import(&import, report);
    ds_put(report, "verified", ds_new_bool(true));
    return ds_invocation_write(invocation, report, error);
}

/* ---- An algorithm ---- */

struct case_runner {
    ds_context *ctx;
    const struct verify_options *options;
    const ds_invocation *invocation;
    const char *algorithm;
    ds_value *report; /* a list with one map for each report_row */
    uint32_t passed_count, failed_count;
    string_builder failure_messages;
    const char *first_rejection;
};

/* The cases of one operation on one topology. */
struct report_row {
    const char *topology; /* a type, a YAML map, or nullptr for the topology of the user's graph */
    const char *op;
    string_builder verified_sizes, rejected_sizes;
    const char *last_rejection;
};

static const char *get_topology_label(const struct report_row *row)
{
    return row->topology ? row->topology : "the graph's topology";
}

static bool is_yaml_map(const char *argument)
{
    return argument[0] == '{';
}

static ds_value *describe_plugin(const char *kind, const char *type, ds_error *error)
{
    bool is_qualified = strchr(type, '/') || g_str_has_suffix(type, ".so");
    g_autofree char *qualified_type =
        is_qualified ? g_strdup(type) : g_strdup_printf("%s/%s", kind, type);

    return ds_type_describe(qualified_type, error);
}

static bool has_parameter(const ds_value *description, const char *name)
{
    const ds_value *parameters = ds_get(description, "parameters");

    for (size_t i = 0; i < ds_length(parameters); i++) {
        if (strcmp(ds_text_at(ds_item(parameters, i), "name"), name) == 0) {
            return true;
        }
    }
    return false;
}

/* A grid is as square as `rank_count` allows. */
static ds_value *create_topology(const char *type, bool is_grid, uint32_t rank_count)
{
    ds_value *topology = create_component(type);
    uint32_t row_count = 1;

    if (!is_grid) {
        ds_put(topology, "ranks", ds_new_integer(rank_count));
        return topology;
    }
    for (uint32_t divisor = 2; divisor * divisor <= rank_count; divisor++) {
        if (rank_count % divisor == 0) {
            row_count = divisor;
        }
    }
    ds_put(topology, "rows", ds_new_integer(row_count));
    ds_put(topology, "cols", ds_new_integer(rank_count / row_count));
    return topology;
}

/* Takes ownership of `topology`; nullptr keeps that of the user's graph. Returns false only if the
 * case's graph cannot be built. */
static bool run_case(struct case_runner *runner, struct report_row *row, ds_value *topology,
                     const char *size_label)
{
    DS_AUTO ds_value *components = ds_new_map();
    ds_error error = {};

    if (topology) {
        ds_put(components, "topology", topology);
    }
    ds_put(components, "collective", create_component(runner->algorithm));
    ds_put(components, "workload", create_workload(row->op, runner->options->size));
    DS_AUTO ds_value *graph =
        create_case_graph(runner->invocation, components, ds_error_of(runner->ctx));
    if (!graph) {
        return false;
    }
    DS_AUTO ds_value *report = ds_check_one(graph, "collective", nullptr, &error);
    if (report) {
        string_append_format(&row->verified_sizes, " %s", size_label);
        runner->passed_count++;
    } else if (error.status == DS_BAD_INPUT) {
        string_append_format(&row->rejected_sizes, " %s", size_label);
        row->last_rejection = ds_printf(runner->ctx, "%s", error.message);
        if (!runner->first_rejection) {
            runner->first_rejection = row->last_rejection;
        }
    } else if (++runner->failed_count <= MAX_FAILURES_SHOWN) {
        string_append_format(&runner->failure_messages, "\n  %s on %s (ranks: %s): %s", row->op,
                             get_topology_label(row), size_label, error.message);
    }
    return true;
}

/* A topology type is sized as a user would size it: by `ranks`, or by `rows` and `cols`. */
static bool run_row_cases(struct case_runner *runner, struct report_row *row)
{
    ds_error *error = ds_error_of(runner->ctx);

    if (!row->topology) {
        return run_case(runner, row, nullptr, "all");
    }
    if (is_yaml_map(row->topology)) {
        ds_value *topology =
            ds_yaml_parse(row->topology, strlen(row->topology), "--topology", error);
        return topology ? run_case(runner, row, topology, "all") : false;
    }
    DS_AUTO ds_value *description = describe_plugin("topology", row->topology, error);
    bool is_grid = has_parameter(description, "rows") && has_parameter(description, "cols");
    if (!is_grid && !has_parameter(description, "ranks")) {
        return ds_error_set(
            error, DS_BAD_INPUT,
            "--topology: '%s' has neither ranks nor rows and cols to vary; give all "
            "its parameters, as '{type: %s, ...}'",
            row->topology, row->topology);
    }
    for (size_t i = 0; i < runner->options->ranks.count; i++) {
        uint32_t rank_count = runner->options->ranks.items[i];
        if (!run_case(runner, row, create_topology(row->topology, is_grid, rank_count),
                      ds_printf(runner->ctx, "%u", rank_count))) {
            return false;
        }
    }
    return true;
}

static bool add_report_row(struct case_runner *runner, const char *topology, const char *op)
{
    struct report_row row = {topology, op, {.ctx = runner->ctx}, {.ctx = runner->ctx}, ""};

    if (!run_row_cases(runner, &row)) {
        return false;
    }
    ds_value *map = ds_append(runner->report, ds_new_map());
    int first_line_length = (int)strcspn(row.last_rejection, "\n");
    ds_put_text(map, "topology", get_topology_label(&row));
    ds_put_text(map, "op", op);
    ds_put_text(map, "verified_ranks",
                row.verified_sizes.text ? g_strchug(row.verified_sizes.text) : "");
    ds_put_text(map, "refused_ranks",
                row.rejected_sizes.text ? g_strchug(row.rejected_sizes.text) : "");
    ds_put(map, "last_refusal", ds_new_text("%.*s", first_line_length, row.last_rejection));
    return true;
}

/* Splits the arguments of a repeatable option at ',' and '|'. A YAML map is not split. */
static ds_texts split_arguments(ds_context *ctx, ds_texts arguments, const char *default_argument)
{
    ds_texts values = {};

    for (size_t i = 0; i < MAX(arguments.count, 1); i++) {
        const char *argument =
            arguments.count && *arguments.items[i] ? arguments.items[i] : default_argument;
        g_auto(GStrv) parts = g_strsplit_set(argument, ",|", is_yaml_map(argument) ? 1 : -1);
        for (char **part = parts; *part; part++) {
            *DS_PUSH(ctx, &values) = ds_printf(ctx, "%s", g_strstrip(*part));
        }
    }
    return values;
}

static bool has_setting(const ds_invocation *invocation, const char *pattern)
{
    for (size_t i = 0; i < invocation->settings.count; i++) {
        if (g_regex_match_simple(pattern, invocation->settings.items[i], 0, 0)) {
            return true;
        }
    }
    return false;
}

static bool validate_arguments(ds_context *ctx, ds_texts topologies, ds_texts ops)
{
    g_auto(GStrv) op_names = g_strsplit(DS_OP_CHOICES, "|", 0);
    bool has_topology_type = false;

    for (size_t i = 0; i < ops.count; i++) {
        g_autofree char *op = g_ascii_strdown(ops.items[i], -1);
        if (!g_strv_contains((const char *const *)op_names, op)) {
            return ds_refuse(ctx, "op", "expected one of " DS_OP_CHOICES ", not '%s'",
                             ops.items[i]);
        }
    }
    for (size_t i = 0; i < topologies.count; i++) {
        has_topology_type |= !is_yaml_map(topologies.items[i]);
    }
    return ds_report_effect(ctx, "ranks", has_topology_type,
                            "each --topology is given in full, with its own size");
}

static bool verify_algorithm(ds_context *ctx, const struct verify_options *options,
                             const ds_invocation *invocation, const char *algorithm)
{
    ds_error *error = ds_error_of(ctx);
    struct case_runner runner = {.ctx = ctx,
                                 .options = options,
                                 .invocation = invocation,
                                 .algorithm = algorithm,
                                 .report = ds_adopt(ctx, ds_new_list()),
                                 .failure_messages.ctx = ctx};
    ds_texts topologies = split_arguments(ctx, options->topology, DEFAULT_TOPOLOGIES);
    ds_texts ops = split_arguments(ctx, options->op, DS_OP_CHOICES);
    bool varies_topology = options->topology.count || ds_is_set(ctx, "ranks");
    bool sets_topology = has_setting(invocation, TOPOLOGY_SETTING);
    DS_AUTO ds_value *description = describe_plugin("collective", algorithm, error);

    if (!description || !validate_arguments(ctx, topologies, ops)) {
        return false;
    }
    if (has_setting(invocation, CASE_SETTING) || (varies_topology && sets_topology)) {
        return ds_error_set(
            error, DS_BAD_INPUT,
            "--set would override the cases; choose them with --topology, --ranks and --op");
    }
    if (!varies_topology && (invocation->graph || sets_topology)) {
        topologies.items[0] = nullptr;
        topologies.count = 1;
    }
    for (size_t topology = 0; topology < topologies.count; topology++) {
        for (size_t op = 0; op < ops.count; op++) {
            if (!add_report_row(&runner, topologies.items[topology], ops.items[op])) {
                return false;
            }
        }
    }
    if (runner.failed_count > 0) {
        return ds_error_set(error, DS_FAILED, "%s is wrong in %u of %u cases:%s", algorithm,
                            runner.failed_count, runner.failed_count + runner.passed_count,
                            runner.failure_messages.text);
    }
    if (runner.passed_count == 0) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "nothing is verified: every case was rejected, the first with: %s",
                            runner.first_rejection);
    }
    return ds_invocation_write(invocation, runner.report, error);
}

static bool is_algorithm_name(const char *operand)
{
    if (g_str_has_suffix(operand, ".so")) {
        return true;
    }
    if (g_file_test(operand, G_FILE_TEST_IS_REGULAR) || strchr(operand, '.')) {
        return false;
    }
    return !strchr(operand, '/') || g_str_has_prefix(operand, "collective/");
}

static bool verify_run(ds_context *ctx, void *state, const ds_invocation *invocation)
{
    if (invocation->operands.count != 1) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                            "verify takes one schedule file, algorithm type or .so file");
    }
    const char *operand = invocation->operands.items[0];
    return is_algorithm_name(operand) ? verify_algorithm(ctx, state, invocation, operand)
                                      : verify_file(ctx, state, invocation, operand);
}

static const ds_field fields[] = {
    DS_COUNTS(struct verify_options, ranks, "2-9,12,15,16,24",
              "The rank counts to try an algorithm on", .min = 2, .max = 65536),
    DS_TEXTS(struct verify_options, topology, DS_OPTIONAL,
             "Topology types to try it on, or one in full as {type: ...}; by "
             "default " DEFAULT_TOPOLOGIES),
    DS_TEXTS(struct verify_options, op, DS_OPTIONAL, "The operations to try; by default all"),
    DS_SIZE(struct verify_options, size, "1MiB", "The size of the vector"),
    DS_END,
};

DS_COMMAND(verify, struct verify_options, "FILE | ALGORITHM | PLUGIN.so",
           DS_TAKES_GRAPH DS_TAKES_SETTINGS DS_TAKES_OUTPUT, verify_run, .fields = fields,
           .summary = "Verify a schedule file or a collective algorithm");
