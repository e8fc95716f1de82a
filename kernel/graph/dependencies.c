/* Binds each dependency to its providers, and sets components up in dependency order. */
#include "components.h"
#include "fields.h"

enum { MAX_SETUP_DEPTH = 256 };

typedef DS_BINDING(void) any_binding;

static bool set_up_component(ds_simulation *simulation, struct component *component);

static any_binding create_binding(const struct component *provider, uint32_t index,
                                  const char *interface)
{
    ds_context *ctx = get_instance(provider, index);

    return (any_binding){find_operations(provider->type, interface), ctx, get_state(ctx)};
}

static bool find_named_providers(ds_context *ctx, const ds_field *dependency, const ds_value *names,
                                 GPtrArray *found)
{
    for (size_t i = 0; i < get_list_length(names); i++) {
        const char *name = ds_as_text(get_list_item(names, i));
        struct component *provider = name ? find_component(ctx->simulation, name) : nullptr;

        if (!provider) {
            report_unknown_component(ctx->simulation, name ? name : "");
            return prefix_error_key(ds_name(ctx), dependency->name, names, ds_error_of(ctx));
        }
        if (!find_operations(provider->type, dependency->interface)) {
            return ds_refuse(ctx, dependency->name, "%s is not %s %s", name,
                             get_article(dependency->interface), dependency->interface);
        }
        g_ptr_array_add(found, provider);
    }
    return true;
}

static ds_value *create_spec(ds_context *ctx, const ds_value *type)
{
    ds_value *spec = ds_adopt(ctx, ds_new_map());

    copy_source_location(spec, type);
    ds_put(spec, "type", ds_value_copy(type));
    return spec;
}

static bool find_default_providers(ds_context *ctx, const ds_field *dependency, GPtrArray *found)
{
    ds_simulation *simulation = ctx->simulation;
    const GPtrArray *providers = find_providers(simulation, dependency->interface);
    struct component *namesake = nullptr; /* a provider that is named after the interface */

    for (unsigned i = 0; providers && i < providers->len; i++) {
        struct component *other = providers->pdata[i];

        if (other != ctx->component) {
            g_ptr_array_add(found, other);
            if (strcmp(other->name, dependency->interface) == 0) {
                namesake = other;
            }
        }
    }
    if (namesake && dependency->type == DS_FIELD_NEED) {
        g_ptr_array_set_size(found, 0);
        g_ptr_array_add(found, namesake);
    }
    if (found->len == 0 && has_default(dependency)) {
        /* Only a private component can still lack its default; it gets a private one. */
        DS_AUTO ds_value *type = ds_new_text("%s", dependency->fallback);
        g_ptr_array_add(found, add_private_component(simulation, ds_name(ctx), nullptr,
                                                     create_spec(ctx, type)));
        return found->pdata[0] != nullptr;
    }
    if (found->len == 0 && dependency->fallback == DS_REQUIRED) {
        return ds_refuse(ctx, nullptr, "needs %s %s, and the graph has none",
                         get_article(dependency->interface), dependency->interface);
    }
    return true;
}

static bool bind_provider(struct component *component, const ds_field *dependency,
                          const GPtrArray *providers)
{
    ds_context *first = get_instance(component, 0);
    const struct component *provider = providers->pdata[0];

    if (providers->len > 1) {
        return ds_refuse(first, dependency->name, "both %s and %s are %s %s; name one",
                         provider->name, ((struct component *)providers->pdata[1])->name,
                         get_article(dependency->interface), dependency->interface);
    }
    if (provider->count != 1 && provider->count != component->count) {
        return ds_refuse(first, dependency->name, "%s has %u instances; expected 1 or %u",
                         provider->name, provider->count, component->count);
    }
    for (uint32_t i = 0; i < component->count; i++) {
        any_binding binding =
            create_binding(provider, provider->count == 1 ? 0 : i, dependency->interface);
        memcpy(get_member(component, i, dependency), &binding, sizeof binding);
    }
    return true;
}

static void bind_provider_array(struct component *component, const ds_field *dependency,
                                const GPtrArray *providers)
{
    DS_ARRAY(any_binding) bindings = {};

    for (unsigned provider_index = 0; provider_index < providers->len; provider_index++) {
        const struct component *provider = providers->pdata[provider_index];

        for (uint32_t i = 0; i < provider->count; i++) {
            *DS_PUSH(get_instance(component, 0), &bindings) =
                create_binding(provider, i, dependency->interface);
        }
    }
    for (uint32_t i = 0; i < component->count; i++) {
        memcpy(get_member(component, i, dependency), &bindings, sizeof bindings);
    }
}

static bool bind_dependency(struct component *component, const ds_field *dependency)
{
    ds_context *first = get_instance(component, 0);
    const ds_value *names = find_setting(component, dependency->name);
    g_autoptr(GPtrArray) providers = g_ptr_array_new();
    bool is_found = ds_type_of(names) != DS_VALUE_NULL
                        ? find_named_providers(first, dependency, names, providers)
                        : find_default_providers(first, dependency, providers);

    if (!is_found) {
        return false;
    }
    for (unsigned i = 0; i < providers->len; i++) {
        struct component *provider = providers->pdata[i];

        if (provider->setup_state == SETUP_IN_PROGRESS) {
            return ds_refuse(first, dependency->name, "%s and %s form a dependency cycle",
                             component->name, provider->name);
        }
        if (!set_up_component(first->simulation, provider)) {
            return false;
        }
        *DS_PUSH(first, &component->used_components) = provider;
    }
    if (dependency->type == DS_FIELD_NEED_ALL) {
        bind_provider_array(component, dependency, providers);
        return true;
    }
    return providers->len > 0 ? bind_provider(component, dependency, providers) : true;
}

static bool bind_and_set_up(struct component *component)
{
    const ds_plugin *plugin = &component->type->plugin;

    for (const ds_field *field = component->type->fields; field->name; field++) {
        if (is_dependency(field) && !bind_dependency(component, field)) {
            return false;
        }
    }
    while (component->setup_call_count < component->count) {
        ds_context *ctx = get_instance(component, component->setup_call_count++);

        if (plugin->setup && !check_hook_result(ctx, plugin->setup(ctx, get_state(ctx)))) {
            return false;
        }
    }
    return true;
}

static bool set_up_component(ds_simulation *simulation, struct component *component)
{
    if (component->setup_state == SETUP_DONE) {
        return true;
    }
    if (component->setup_state != SETUP_PENDING) {
        return ds_refuse(get_instance(component, 0), nullptr, "could not be set up");
    }
    if (simulation->setup_depth == MAX_SETUP_DEPTH) {
        return ds_refuse(get_instance(component, 0), nullptr,
                         "components are nested deeper than the limit of %d", MAX_SETUP_DEPTH);
    }
    component->setup_state = SETUP_IN_PROGRESS;
    simulation->setup_depth++;
    component->setup_state = bind_and_set_up(component) ? SETUP_DONE : SETUP_FAILED;
    simulation->setup_depth--;
    if (component->setup_state == SETUP_DONE) {
        *DS_PUSH(&simulation->root, &simulation->setup_order) = component;
    }
    return component->setup_state == SETUP_DONE;
}

bool set_up_components(ds_simulation *simulation)
{
    size_t count = simulation->components.count; /* private ones follow, and set themselves up */

    for (size_t i = 0; i < count; i++) {
        if (!set_up_component(simulation, simulation->components.items[i])) {
            return false;
        }
    }
    return true;
}

static struct component *load_nested_component(ds_context *ctx, const char *kind,
                                               const ds_value *spec)
{
    spec = ds_type_of(spec) == DS_VALUE_MAP ? ds_adopt(ctx, ds_value_copy(spec))
                                            : create_spec(ctx, spec);
    return add_private_component(ctx->simulation, ds_name(ctx), kind, spec);
}

/* Without a component_kind, it is unknown which strings of a parameter name modules or inputs. So
 * this lists every existing path, and the value of a key `path`, which may be only a prefix. */
static void list_named_files(ds_simulation *simulation, const char *key, const ds_value *value)
{
    const char *text = ds_as_text(value);
    bool is_path_key = g_strcmp0(key, "path") == 0;

    if (text && (is_path_key || strpbrk(text, "./"))) {
        g_autofree char *path = ds_value_path(value);

        if (is_path_key || g_file_test(path, G_FILE_TEST_EXISTS)) {
            ds_append(simulation->file_dependencies, ds_new_text("%s", path));
        }
    }
    for (size_t i = 0; i < ds_length(value); i++) {
        list_named_files(simulation, ds_key(value, i), ds_item(value, i));
    }
}

bool list_nested_files(ds_simulation *simulation, void *)
{
    /* Each load appends to `components`, so the loop also reaches deeper levels. */
    for (size_t i = 0; i < simulation->components.count; i++) {
        const struct component *parent = simulation->components.items[i];

        for (const ds_field *field = parent->type->fields; field->name; field++) {
            bool can_nest = field->type == DS_FIELD_DATA || field->type == DS_FIELD_RECORDS;
            const ds_value *specs = can_nest ? find_setting(parent, field->name) : nullptr;

            if (!field->component_kind || ds_type_of(specs) == DS_VALUE_NULL) {
                list_named_files(simulation, field->name, specs);
                continue;
            }
            for (size_t k = 0; k < get_list_length(specs); k++) {
                if (!load_nested_component(get_instance(parent, 0), field->component_kind,
                                           get_list_item(specs, k))) {
                    return false;
                }
            }
        }
    }
    return true;
}

bool ds_instantiate(ds_context *ctx, const char *kind, const ds_value *spec, const char *interface,
                    void *binding)
{
    struct component *child = load_nested_component(ctx, kind, spec);

    if (!child) {
        return false;
    }
    if (!find_operations(child->type, interface)) {
        return ds_refuse(get_instance(child, 0), "type", "this is not %s %s",
                         get_article(interface), interface);
    }
    if (!set_up_component(ctx->simulation, child)) {
        return false;
    }
    *DS_PUSH(ctx, &ctx->component->used_components) = child;
    any_binding created_binding = create_binding(child, 0, interface);
    memcpy(binding, &created_binding, sizeof created_binding);
    return true;
}
