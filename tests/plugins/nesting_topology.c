/* A topology that delegates to a nested one, and does not declare a component_kind. The nested
 * topology is `inner`, or else the edge list at `prefix` + ".csv". */
#include <desim/fabric.h>

struct nesting {
    const ds_value *inner;
    const char *prefix;
    ds_topology topology;
};

static bool nesting_setup(ds_context *ctx, void *state)
{
    struct nesting *nesting = state;

    if (!nesting->inner) {
        ds_value *spec = ds_adopt(ctx, ds_new_map());

        ds_put_text(spec, "type", "file");
        ds_put(spec, "path", ds_new_text("%s.csv", nesting->prefix));
        nesting->inner = spec;
    }
    return ds_instantiate(ctx, "topology", nesting->inner, "topology", &nesting->topology);
}

static bool nesting_build(ds_context *, void *state, ds_fabric *fabric)
{
    ds_topology topology = ((struct nesting *)state)->topology;

    return topology.calls->build(topology.ctx, topology.state, fabric);
}

static const ds_field fields[] = {
    DS_DATA(struct nesting, inner, DS_OPTIONAL, "The nested topology"),
    DS_TEXT(struct nesting, prefix, DS_OPTIONAL, "The path of an edge list, without .csv"),
    DS_END,
};

static const ds_topology_calls ops = {.build = nesting_build};
static const ds_offer offers[] = {DS_OFFER("topology", ops), DS_END};

DS_PLUGIN(topology, nesting, struct nesting, .fields = fields, .offers = offers,
          .setup = nesting_setup, .summary = "Delegates to a nested topology");
