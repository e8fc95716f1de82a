/* libdesim as an embedding program uses it. */
#include <criterion/criterion.h>
#include <desim/desim.h>
#include <desim/schedule.h>
#include <glib.h>

static ds_value *read_graph(const char *name, const char *setting)
{
    ds_error error = {};
    ds_value *graph = ds_graph_read(name, nullptr, &error);
    const char *settings[] = {"workload.size=256KiB", setting};

    if (!graph || !ds_graph_set(graph, settings, G_N_ELEMENTS(settings), nullptr, &error)) {
        g_error("%s", error.message); /* criterion's assertions are for the main thread only */
    }
    return graph;
}

/* Returns the JSON result of the default example with one more setting. */
static void *run_example(void *setting)
{
    DS_AUTO ds_value *graph = read_graph("supermesh64.graph", setting);
    DS_AUTO ds_value *result = ds_run(graph, nullptr, &(ds_error){});

    return result ? ds_value_format(result, DS_FORMAT_JSON, nullptr) : nullptr;
}

Test(embedding, concurrent_runs_equal_sequential_runs)
{
    char *settings[] = {"workload.size=2MiB", "collective.type=tacos", "network.type=flow",
                        "collective.type=direct"};
    GThread *threads[G_N_ELEMENTS(settings)];

    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        threads[i] = g_thread_new("run", run_example, settings[i]);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autofree char *concurrent = g_thread_join(threads[i]);
        g_autofree char *sequential = run_example(settings[i]);

        cr_assert_not_null(sequential);
        cr_assert_str_eq(concurrent, sequential);
    }
}

Test(embedding, pausing_does_not_change_the_result)
{
    char *settings[] = {"seed=1", "network.type=flow", "collective.type=direct"};

    for (size_t i = 0; i < G_N_ELEMENTS(settings); i++) {
        DS_AUTO ds_value *graph = read_graph("supermesh64.graph", settings[i]);
        ds_error error = {};
        ds_simulation *simulation = ds_simulation_new(graph, nullptr, &error);
        ds_random random = {i};
        int pause_count = 0;

        /* Multiples of 1 ns often coincide with the time of an event. */
        for (ds_time time = 0; !ds_simulation_is_done(simulation); pause_count++) {
            cr_assert(ds_simulation_run_until(simulation, time, &error), "%s", error.message);
            cr_assert(ds_simulation_is_done(simulation) ||
                      ds_simulation_get_time(simulation) == time);
            time += ds_random_below(&random, 20) * DS_NS;
        }
        DS_AUTO ds_value *result = ds_simulation_finish(simulation, &error);
        g_autofree char *actual = ds_value_format(result, DS_FORMAT_JSON, nullptr);
        g_autofree char *expected = run_example(settings[i]);

        cr_assert_gt(pause_count, 100);
        cr_assert_str_eq(actual, expected);
        cr_assert_eq(ds_simulation_get_event_count(simulation),
                     (uint64_t)ds_as_integer(ds_get(result, "events")));
        ds_simulation_free(simulation);
    }
}

Test(embedding, run_until_stops_at_the_time_limit_of_the_graph)
{
    DS_AUTO ds_value *graph = read_graph("supermesh64.graph", "until=1us");
    ds_error error = {};
    ds_simulation *simulation = ds_simulation_new(graph, nullptr, &error);

    cr_assert(ds_simulation_run_until(simulation, DS_MS, &error));
    cr_assert(ds_simulation_is_done(simulation) && ds_simulation_get_time(simulation) == DS_US);
    cr_assert_null(ds_simulation_finish(simulation, &error));
    cr_assert_not_null(strstr(error.message, "time limit"));
    cr_assert_not(ds_simulation_run_until(simulation, DS_MS, &(ds_error){}));
    ds_simulation_free(simulation);
}

/* What the registered algorithm does, and what it observes. */
struct plan_behavior {
    size_t allocation_bytes;
    bool uses_try;
    int call_count, return_count;
    bool has_allocated;
};

static bool allocate_memory(void *ctx)
{
    struct plan_behavior *behavior = ds_get_plugin_data(ctx);

    behavior->has_allocated = ds_alloc(ctx, 1, behavior->allocation_bytes) != nullptr;
    return true;
}

/* An all-gather in which every member sends its shard to every other. */
static bool registered_plan(ds_context *ctx, void *, ds_schedule *schedule)
{
    struct plan_behavior *behavior = ds_get_plugin_data(ctx);
    uint32_t member_count = schedule->collective.members;

    behavior->call_count++;
    if (behavior->uses_try) {
        ds_try(ctx, allocate_memory, ctx, &(ds_error){});
    } else {
        allocate_memory(ctx);
    }
    for (uint32_t source = 0; source < member_count; source++) {
        for (uint32_t offset = 1; offset < member_count; offset++) {
            ds_keep(schedule, ds_transfer(schedule, ds_input(schedule, source, source),
                                          (source + offset) % member_count));
        }
    }
    behavior->return_count++;
    return true;
}

static const ds_algorithm_calls registered_operations = {.plan = registered_plan};
static const ds_offer registered_offers[] = {DS_OFFER("collective", registered_operations), DS_END};

/* Runs an all-gather of 4 kB on a clique, with collective/registered available. */
static ds_value *run_with_registered_plugin(const char *algorithm, struct plan_behavior *behavior,
                                            const ds_options *options, ds_error *error)
{
    ds_plugin plugin = {DS_PLUGIN_HEADER, .kind = "collective", .name = "registered",
                        .offers = registered_offers, .user_data = behavior};
    const char *settings[] = {"topology={type: fully-connected, ranks: 4}",
                              "link={type: wire, bandwidth: 1GB/s, latency: 1us}",
                              "workload={type: collective, op: allgather, size: 4kB}", algorithm};
    DS_AUTO ds_value *graph = ds_graph_new();

    cr_assert(ds_plugin_register(&plugin, error) &&
                  ds_graph_set(graph, settings, G_N_ELEMENTS(settings), nullptr, error),
              "%s", error->message);
    ds_value *result = ds_run(graph, options, error);

    ds_plugin_unregister(&plugin);
    cr_assert_null(ds_type_describe("collective/registered", &(ds_error){}));
    return result;
}

Test(embedding, registered_algorithm_runs_directly_and_under_auto)
{
    struct plan_behavior behavior = {};
    ds_error error = {};
    DS_AUTO ds_value *result =
        run_with_registered_plugin("collective=registered", &behavior, nullptr, &error);

    cr_assert_eq(ds_as_integer(ds_get(result, "time_ps")), 2 * DS_US, "%s", error.message);
    DS_AUTO ds_value *tuned =
        run_with_registered_plugin("collective=auto", &behavior, nullptr, &error);
    g_autofree char *ranking =
        ds_value_format(ds_lookup(tuned, "results.collective"), DS_FORMAT_JSON, nullptr);

    cr_assert_not_null(strstr(ranking, "registered"), "%s%s", ranking, error.message);
}

Test(embedding, registration_rejects_a_bundled_name_and_a_missing_header)
{
    cr_assert_not(ds_plugin_register(
        &(ds_plugin){DS_PLUGIN_HEADER, .kind = "topology", .name = "fat_tree"}, &(ds_error){}));
    cr_assert_not(
        ds_plugin_register(&(ds_plugin){.kind = "topology", .name = "mine"}, &(ds_error){}));
}

Test(embedding, memory_limit_fails_the_run)
{
    DS_AUTO ds_value *graph = read_graph("supermesh64.graph", "seed=1");

    /* Each limit is reached at a different point of the set-up or of the run. */
    for (size_t limit = 1; limit < 1 << 18; limit *= 2) {
        ds_error error = {};

        cr_assert_null(ds_run(graph, &(ds_options){.memory_limit = limit}, &error));
        cr_assert(error.status == DS_FAILED && strstr(error.message, "out of memory"), "%s",
                  error.message);
    }
}

Test(embedding, out_of_memory_never_unwinds_through_a_registered_plugin)
{
    for (int i = 0; i < 4; i++) {
        const char *algorithm = i < 2 ? "collective=registered" : "collective=auto";
        struct plan_behavior behavior = {.allocation_bytes = 32 << 20, .uses_try = i % 2 == 1};
        ds_error error = {};

        cr_assert_null(run_with_registered_plugin(algorithm, &behavior,
                                                  &(ds_options){.memory_limit = 16 << 20}, &error));
        cr_assert_not_null(strstr(error.message, "out of memory"), "%s", error.message);
        cr_assert(behavior.call_count == 1 && behavior.return_count == 1);
        cr_assert_eq(behavior.has_allocated, !behavior.uses_try);
    }
}

Test(embedding, memory_limit_never_changes_the_choice_of_auto)
{
    const char *settings[] = {"topology={type: mesh, rows: 3, cols: 3}", "collective={type: auto}"};
    DS_AUTO ds_value *graph = read_graph("supermesh64.graph", "seed=1");

    cr_assert(ds_graph_set(graph, settings, G_N_ELEMENTS(settings), nullptr, &(ds_error){}));
    DS_AUTO ds_value *unlimited = ds_run(graph, nullptr, &(ds_error){});
    g_autofree char *expected = ds_value_format(unlimited, DS_FORMAT_JSON, nullptr);

    for (size_t limit = 1 << 16;; limit += limit / 4) {
        ds_error error = {};
        DS_AUTO ds_value *result = ds_run(graph, &(ds_options){.memory_limit = limit}, &error);

        if (result) {
            g_autofree char *actual = ds_value_format(result, DS_FORMAT_JSON, nullptr);
            cr_assert_str_eq(actual, expected);
            break;
        }
        cr_assert_not_null(strstr(error.message, "out of memory"), "%s", error.message);
    }
}

static bool allow_allocation(void *largest_request, size_t requested_bytes)
{
    *(size_t *)largest_request = MAX(*(size_t *)largest_request, requested_bytes);
    return true;
}

Test(embedding, out_of_memory_handler_may_allow_the_allocation)
{
    struct plan_behavior behavior = {.allocation_bytes = 32 << 20};
    size_t largest_request = 0;
    ds_options options = {
        .user = &largest_request, .memory_limit = 16 << 20, .out_of_memory = allow_allocation};
    DS_AUTO ds_value *result =
        run_with_registered_plugin("collective=registered", &behavior, &options, &(ds_error){});

    cr_assert(result && largest_request == behavior.allocation_bytes);
}

struct similar_keys {
    uint32_t a_b, ab, count_, mode, in_flight;
};

/* Applies two layers of settings, and returns the resolved parameters as one CSV row; or the error.
 */
static char *resolve_similar_keys(const char *first, const char *second)
{
    static const ds_field fields[] = {
        DS_COUNT(struct similar_keys, a_b, "0", ""),
        DS_COUNT(struct similar_keys, ab, "0", ""),
        DS_COUNT(struct similar_keys, count_, "0", ""),
        DS_CHOICE(struct similar_keys, mode, "x-y|xy|12", "12", ""),
        DS_COUNT(struct similar_keys, in_flight, "0", ""),
        DS_END,
    };
    static const ds_plugin plugin = {DS_PLUGIN_HEADER, .kind = "c", .name = "keys",
                                     .state_size = sizeof(struct similar_keys), .fields = fields};
    DS_AUTO ds_value *graph = ds_graph_new();
    ds_error error = {};

    cr_assert(ds_plugin_register(&plugin, &error) &&
              ds_graph_set(graph, (const char *[]){"c=keys", first}, 2, nullptr, &error) &&
              ds_graph_set(graph, &second, 1, nullptr, &error));
    DS_AUTO ds_value *resolved = ds_graph_resolve(graph, &error);

    return resolved ? ds_value_format(ds_lookup(resolved, "components.c"), DS_FORMAT_CSV, nullptr)
                    : g_strdup(error.message);
}

Test(embedding, key_with_the_same_separators_takes_precedence)
{
    static const struct {
        const char *first, *second, *expected;
    } cases[] = {
        {"c.a_b=1", "c.ab=2", "keys,1,2,0,12,0\n"},
        {"c.AB=2", "c.mode=xy", "keys,0,2,0,xy,0\n"},
        {"c.A-B=1", "c.mode=X_Y", "keys,1,0,0,x-y,0\n"},
        {"c.count_=3", "c.In Flight=4", "keys,0,0,3,12,4\n"},
        {"c.count=3", "c.ab=2", "keys,3,0,2,0,12,0\n"},
        {"c.ab=2", "c.a b=1", "c.a b: unknown key"},
        {"c.ab=2", "c.mode=x y", "expected one of"},
        {"c.ab=2", "c.mode=1-2", "expected one of"},
        {"c.in_flight=1", "c.inflight=2", "given twice"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *actual = resolve_similar_keys(cases[i].first, cases[i].second);

        cr_assert_not_null(strstr(actual, cases[i].expected), "case %zu: %s", i, actual);
    }
}
