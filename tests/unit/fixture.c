#include "fixture.h"

#include <glib.h>
#include <string.h>

struct fixture_state {
    ds_network network;
};

static bool fixture_setup(ds_context *ctx, void *state)
{
    const ds_network *network = &((struct fixture_state *)state)->network;
    struct fixture *fixture = ds_get_plugin_data(ctx);

    fixture->ctx = ctx;
    fixture->network = network->calls ? network->calls->model(network->state) : nullptr;
    return true;
}

struct fixture create_fixture(const char *components)
{
    static const ds_field network_fields[] = {DS_NEEDS_NETWORK(struct fixture_state, network),
                                              DS_END};
    static struct fixture fixture;
    static ds_plugin plugin = {DS_PLUGIN_HEADER,       .kind = "workload",
                               .name = "fixture",      .state_size = sizeof(struct fixture_state),
                               .setup = fixture_setup, .user_data = &fixture};
    g_autofree char *yaml = g_strdup_printf(
        "{desim: 1, components: {workload: {type: fixture}, %s}}", components ? components : "");
    ds_error error = {};
    DS_AUTO ds_value *graph = ds_yaml_parse(yaml, strlen(yaml), "fixture", &error);

    plugin.fields = components ? network_fields : nullptr;
    cr_assert(graph && ds_plugin_register(&plugin, &error), "%s", error.message);
    fixture.simulation = ds_simulation_new(graph, nullptr, &error);
    cr_assert_not_null(fixture.simulation, "%s", error.message);
    return fixture;
}

void destroy_fixture(struct fixture *fixture)
{
    ds_simulation_free(fixture->simulation);
}
