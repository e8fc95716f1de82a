/* Loads each component's type, adds the missing default providers, and reads the parameters. */
#include "components.h"
#include "fields.h"
#include "graph.h"
#include "loader.h"

enum { MAX_COMPONENTS = 10000, CACHE_LINE_BYTES = 64 };

struct graph_keys {
    struct run_settings settings;
    uint32_t desim;
    const char *description;
    const ds_value *components, *connect;
};

/* The clock precedes every time, which may be given in cycles. */
static const ds_field run_fields[] = {
    DS_QUANTITY(struct run_settings, clock, "Hz", "1GHz", "The clock", .min = 1, .max = 1e12),
    DS_INTEGER(struct run_settings, seed, "1", "The seed of every random stream"),
    DS_TIME(struct run_settings, until, DS_OPTIONAL, "Only events before this time run"),
    DS_END,
};

static const ds_field graph_fields[] = {
    DS_COUNT(struct graph_keys, desim, "1", "The format's version"),
    DS_TEXT(struct graph_keys, description, DS_OPTIONAL, "A comment"),
    DS_FIELDS(struct graph_keys, settings, run_fields),
    DS_DATA(struct graph_keys, components, DS_OPTIONAL, "The components, by name"),
    DS_DATA(struct graph_keys, connect, DS_OPTIONAL, "The connections between ports"),
    DS_END,
};

static bool read_run_settings(ds_simulation *simulation)
{
    struct graph_keys keys = {.settings.until = DS_NEVER};
    g_autofree ds_field *fields = flatten_fields(graph_fields);
    struct field_parser parser = {
        .ctx = &simulation->root, .key_path = "", .resolved = simulation->resolved};

    /* Twice, so that `until` is converted with the graph's own clock. */
    simulation->settings.clock = 1e12;
    for (int pass = 0; pass < 2; pass++) {
        if (!read_fields(&parser, fields, simulation->graph, &keys)) {
            return false;
        }
        simulation->settings = keys.settings;
    }
    ds_put(simulation->resolved, "components", ds_new_map()); /* keeps the order of the keys */
    return true;
}

struct component *find_component(const ds_simulation *simulation, const char *name)
{
    return g_hash_table_lookup(simulation->components_by_name, name);
}

const GPtrArray *find_providers(const ds_simulation *simulation, const char *interface)
{
    return g_hash_table_lookup(simulation->providers_by_interface, interface);
}

static void index_component(ds_simulation *simulation, struct component *component)
{
    g_hash_table_insert(simulation->components_by_name, (char *)component->name, component);
    for (size_t i = 0; i < component->type->interface_count; i++) {
        char *interface = (char *)component->type->interfaces[i].name;

        if (!find_providers(simulation, interface)) {
            g_hash_table_insert(simulation->providers_by_interface, interface, g_ptr_array_new());
        }
        g_ptr_array_add(g_hash_table_lookup(simulation->providers_by_interface, interface),
                        component);
    }
}

bool report_unknown_component(ds_simulation *simulation, const char *name)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (size_t i = 0; i < simulation->components.count; i++) {
        if (!simulation->components.items[i]->is_private) {
            g_ptr_array_add(names, (char *)simulation->components.items[i]->name);
        }
    }
    ds_hint hint = ds_did_you_mean(name, (const char *const *)names->pdata, names->len);
    return ds_error_set(&simulation->error, DS_BAD_INPUT, "the graph has no component '%.80s'%s",
                        name, hint.text);
}

static struct component *load_component(ds_simulation *simulation, const char *name,
                                        const char *kind, const ds_value *spec, bool is_private)
{
    const ds_value *type_name = find_same_key(spec, "type");
    AUTO_TYPE struct plugin_type *type = load_type(type_name, kind, &simulation->error);

    if (!type) {
        prefix_error_key(name, "type", type_name ? type_name : spec, &simulation->error);
        return nullptr;
    }
    struct component *component =
        ds_alloc(&simulation->root, 1, sizeof *component + type->port_count * sizeof(struct port));

    component->name = name;
    component->spec = spec;
    component->is_private = is_private;
    component->is_command = strcmp(type->plugin.kind, "command") == 0;
    for (size_t i = 0; i < type->port_count; i++) {
        component->ports[i].handler = type->plugin.ports[i].handler;
        component->ports[i].flags =
            type->plugin.ports[i].type == DS_PORT_SAMPLER ? TARGET_SAMPLER : 0;
    }
    if (type->is_registered && !type->plugin.allows_unwinding) {
        simulation->forbids_unwinding = true;
    }
    *DS_PUSH(&simulation->root, &simulation->components) = component;
    component->type = g_steal_pointer(&type);
    if (!is_private) {
        index_component(simulation, component);
    }
    return component;
}

static bool read_instance_count(ds_simulation *simulation, struct component *component)
{
    const ds_value *given = find_same_key(component->spec, "count");
    ds_error *error = &simulation->error;
    uint64_t count = 1;

    if (given && !ds_parse_integer(ds_as_text(given) ? ds_as_text(given) : "", &count, error)) {
        return prefix_error_key(component->name, "count", given, error);
    }
    if (count == 0 || count > MAX_INSTANCES - simulation->instance_count) {
        ds_error_set(error, DS_BAD_INPUT, "expected at least 1, and at most %d in the whole graph",
                     MAX_INSTANCES);
        return prefix_error_key(component->name, "count", given, error);
    }
    if (given) {
        ds_put(component->resolved, "count", ds_new_integer((int64_t)count));
    }
    component->count = (uint32_t)count;
    return true;
}

static void allocate_instances(ds_simulation *simulation, struct component *component)
{
    component->stride =
        ds_ceil_div(sizeof(ds_context) + component->type->plugin.state_size, CACHE_LINE_BYTES) *
        CACHE_LINE_BYTES;
    char *block = ds_alloc(&simulation->root, (size_t)component->count + 1, component->stride);
    component->instances = block + -(uintptr_t)block % CACHE_LINE_BYTES;
    component->first_id = simulation->instance_count + 1;
    simulation->instance_count += component->count;
    simulation->contexts = ds_resize(&simulation->root, simulation->contexts,
                                     (size_t)simulation->instance_count + 1, sizeof(ds_context *));
    for (uint32_t i = 0; i < component->count; i++) {
        uint64_t id = component->first_id + i;

        simulation->contexts[id] = get_instance(component, i);
        *simulation->contexts[id] = (ds_context){simulation, component, id << ORDER_ID_SHIFT, 0};
    }
}

/* Reads the parameters once, and gives each instance a copy. */
static bool read_parameters(ds_simulation *simulation, struct component *component)
{
    const struct plugin_type *type = component->type;
    const char *type_name =
        is_same_key(component->name, type->plugin.kind) ? type->name : type->qualified_name;

    component->resolved = ds_adopt(&simulation->root, ds_new_map());
    ds_put_text(component->resolved, "type", type->is_named_by_path ? type->path : type_name);
    if (!read_instance_count(simulation, component)) {
        return false;
    }
    allocate_instances(simulation, component);

    ds_context *first = get_instance(component, 0);
    struct field_parser parser = {.ctx = first,
                                  .key_path = component->is_command ? nullptr : component->name,
                                  .type_name = type->qualified_name,
                                  .resolved = component->resolved,
                                  .file_dependencies = simulation->file_dependencies};

    ds_append(simulation->file_dependencies, ds_new_text("%s", type->path));
    if (!read_fields(&parser, type->fields, component->spec, get_state(first))) {
        return false;
    }
    for (uint32_t i = 1; i < component->count; i++) {
        memcpy(get_state(get_instance(component, i)), get_state(first), type->plugin.state_size);
    }
    return true;
}

struct component *add_private_component(ds_simulation *simulation, const char *name,
                                        const char *kind, const ds_value *spec)
{
    struct component *component = load_component(simulation, name, kind, spec, true);

    if (!component) {
        return nullptr;
    }
    if (!read_parameters(simulation, component)) {
        component->setup_state = SETUP_FAILED;
        return nullptr;
    }
    return component;
}

static bool has_other_provider(const ds_simulation *simulation, const struct component *user,
                               const char *interface)
{
    const GPtrArray *providers = find_providers(simulation, interface);

    return providers && (providers->len > 1 || providers->pdata[0] != user);
}

/* The provider is named after its kind, and receives any settings under that name. */
static bool add_default_provider(ds_simulation *simulation, const struct component *user,
                                 const ds_field *dependency)
{
    const char *name = ds_printf(&simulation->root, "%.*s", (int)strcspn(dependency->fallback, "/"),
                                 dependency->fallback);
    ds_value *components = ds_get(simulation->graph, "components");
    ds_value *spec = ds_get(components, name);

    if (find_component(simulation, name)) {
        return ds_value_refuse(
            spec, &simulation->error, "%s: %s needs %s %s, which this type does not provide", name,
            user->name, get_article(dependency->interface), dependency->interface);
    }
    if (!spec) {
        spec = ds_put(components, name, ds_new_map());
    }
    ds_put_text(spec, "type", dependency->fallback);
    return load_component(simulation, name, name, spec, false) != nullptr;
}

static bool add_default_providers(ds_simulation *simulation)
{
    for (size_t i = 0; i < simulation->components.count; i++) {
        const struct component *component = simulation->components.items[i];

        for (const ds_field *field = component->type->fields; field->name; field++) {
            if (is_dependency(field) && has_default(field) &&
                !find_setting(component, field->name) &&
                !has_other_provider(simulation, component, field->interface) &&
                !add_default_provider(simulation, component, field)) {
                return false;
            }
        }
    }
    return true;
}

static bool load_typed_components(ds_simulation *simulation, const ds_value *components)
{
    if (ds_type_of(components) != DS_VALUE_MAP || ds_length(components) == 0 ||
        ds_length(components) > MAX_COMPONENTS) {
        return ds_value_refuse(simulation->graph, &simulation->error,
                               "components: expected a map of 1 to %d components", MAX_COMPONENTS);
    }
    for (size_t i = 0; i < ds_length(components); i++) {
        const char *name = ds_key(components, i);
        const ds_value *spec = ds_item(components, i);

        if (!*name || strpbrk(name, ".[]=") || ds_type_of(spec) != DS_VALUE_MAP) {
            return ds_value_refuse(
                spec, &simulation->error,
                "'%.80s': expected a name without . [ ] or =, and a map of settings", name);
        }
        if (find_same_key(spec, "type") && !load_component(simulation, name, name, spec, false)) {
            return false;
        }
    }
    return true;
}

static bool reject_untyped_components(ds_simulation *simulation, const ds_value *components)
{
    for (size_t i = 0; i < ds_length(components); i++) {
        const ds_value *spec = ds_item(components, i);

        if (find_same_key(spec, "type")) {
            continue;
        }
        if (get_source_line(spec)) {
            return ds_value_refuse(spec, &simulation->error,
                                   "%s: expected a `type`; `desim list` shows them",
                                   ds_key(components, i));
        }
        report_unknown_component(simulation, ds_key(components, i));
        return prefix_error_location(spec, &simulation->error);
    }
    return true;
}

static int compare_components_by_name(const void *a, const void *b)
{
    return strcmp((*(struct component *const *)a)->name, (*(struct component *const *)b)->name);
}

void collect_resolved_components(ds_simulation *simulation)
{
    const ds_value *components = ds_get(simulation->graph, "components");
    ds_value *graph = ds_value_copy(simulation->resolved);
    ds_value *resolved = ds_put(graph, "components", ds_new_map());

    for (size_t i = 0; i < ds_length(components); i++) {
        const char *name = ds_key(components, i);

        ds_put(resolved, name, ds_value_copy(find_component(simulation, name)->resolved));
    }
    /* A plugin may still point into what ds_graph_of() gave it. */
    ds_adopt(&simulation->root, g_steal_pointer(&simulation->resolved));
    simulation->resolved = graph;
}

bool build_components(ds_simulation *simulation)
{
    const ds_value *components = ds_get(simulation->graph, "components");

    if (get_value_origin(ds_get(simulation->graph, STORED_DIGESTS_KEY)) == ORIGIN_RESULT) {
        simulation->stored_digests =
            ds_adopt(&simulation->root, ds_take(simulation->graph, STORED_DIGESTS_KEY));
    }
    if (!check_graph_version(simulation->graph, &simulation->error) ||
        !read_run_settings(simulation) || !load_typed_components(simulation, components) ||
        !add_default_providers(simulation) || !reject_untyped_components(simulation, components)) {
        return false;
    }
    /* Instance ids follow the names, so that the order of a file cannot change a result. */
    qsort(simulation->components.items, simulation->components.count, sizeof(struct component *),
          compare_components_by_name);
    g_hash_table_remove_all(simulation->providers_by_interface);
    for (size_t i = 0; i < simulation->components.count; i++) {
        index_component(simulation, simulation->components.items[i]);
        if (!read_parameters(simulation, simulation->components.items[i])) {
            return false;
        }
    }
    collect_resolved_components(simulation);
    return true;
}
