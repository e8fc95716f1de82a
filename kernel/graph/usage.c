/* Finds the components that nothing uses, and reports them as having no effect.
 *
 * A root is a component that acts by itself, such as a workload. A component is used if a root
 * reaches it through bindings and connections. */
#include "effect_reports.h"
#include "fields.h"

static bool has_connectable_port(const struct plugin_type *type)
{
    for (size_t i = 0; i < type->port_count; i++) {
        if (is_connectable(&type->plugin.ports[i])) {
            return true;
        }
    }
    return false;
}

/* Whether it can only respond to the events on its ports, as a memory does. */
static bool is_passive(const struct plugin_type *type)
{
    for (const ds_field *field = type->fields; field->name; field++) {
        if (field->type == DS_FIELD_NEED) {
            return false;
        }
    }
    return type->interface_count == 0 && !type->plugin.start && has_connectable_port(type);
}

static bool is_root(const struct component *component)
{
    return !component->is_private && component->type->interface_count == 0 &&
           !is_passive(component->type);
}

static void mark_used(struct component *root)
{
    g_autoptr(GPtrArray) stack = g_ptr_array_new();

    g_ptr_array_add(stack, root);
    while (stack->len > 0) {
        struct component *component = g_ptr_array_remove_index(stack, stack->len - 1);

        for (size_t i = 0; !component->is_used && i < component->used_components.count; i++) {
            g_ptr_array_add(stack, component->used_components.items[i]);
        }
        component->is_used = true;
    }
}

/* Returns a used component that needs an interface of `provider`, but binds another; or nullptr. */
static const struct component *find_bypassing_user(const ds_simulation *simulation,
                                                   const struct component *provider)
{
    for (size_t i = 0; i < simulation->components.count; i++) {
        const struct component *user = simulation->components.items[i];

        for (const ds_field *field = user->type->fields; user->is_used && field->name; field++) {
            if (is_dependency(field) && find_operations(provider->type, field->interface)) {
                return user;
            }
        }
    }
    return nullptr;
}

static void report_unused(const ds_simulation *simulation, const struct component *component)
{
    ds_context *ctx = get_instance(component, 0);
    const struct component *user = find_bypassing_user(simulation, component);
    const char *kind = component->type->plugin.kind;

    if (user) {
        ds_report_effect(ctx, nullptr, false, "%s uses another %s", user->name, kind);
    } else if (is_passive(component->type)) {
        ds_report_effect(ctx, nullptr, false, "it is connected only to unused components");
    } else {
        ds_report_effect(ctx, nullptr, false, "no component in use needs %s %s", get_article(kind),
                         kind);
    }
}

static void report_unconnected(const struct component *component)
{
    ds_context *ctx = get_instance(component, 0);
    const bool *unconnected =
        component->is_instance_connected
            ? memchr(component->is_instance_connected, false, component->count)
            : nullptr;

    if (!component->is_instance_connected) {
        ds_report_effect(ctx, nullptr, false, "no entry under `connect:` names its ports");
    } else if (unconnected) {
        ds_report_effect(ctx, "count", false, "no entry under `connect:` names %s[%td]",
                         component->name, unconnected - component->is_instance_connected);
    }
}

void report_unused_components(ds_simulation *simulation)
{
    struct component **components = simulation->components.items;
    size_t count = simulation->components.count;
    bool has_root = false;

    for (size_t i = 0; i < count; i++) {
        if (is_root(components[i])) {
            mark_used(components[i]);
            has_root = true;
        } else if (!components[i]->is_private && is_passive(components[i]->type)) {
            report_unconnected(components[i]);
        }
    }
    /* A machine without a workload can still be checked. */
    for (size_t i = 0; has_root && i < count; i++) {
        if (!components[i]->is_used && !components[i]->is_private &&
            components[i]->type->plugin.is_hardware &&
            !find_bypassing_user(simulation, components[i])) {
            mark_used(components[i]);
        }
    }
    for (size_t i = 0; has_root && i < count; i++) {
        if (!components[i]->is_used && !components[i]->is_private) {
            report_unused(simulation, components[i]);
        }
    }
}
