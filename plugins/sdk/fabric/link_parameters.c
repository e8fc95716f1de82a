/* Applies the link components: each assigns bandwidth and latency to the links of its class. */
#include "fabric_internal.h"

#include <glib.h>
#include <string.h>

enum { MAX_CLASS_LIST_LENGTH = 200 }; /* characters, in an error message */

/* The links that one link component configures. */
struct link_assignment {
    size_t link_count, unset_bandwidth_count;
    ds_link_usage usage;
};

static const char *get_link_class(const ds_link_model *component)
{
    return component->calls->class ? component->calls->class(component->state) : nullptr;
}

/* Returns the first component of exactly `class`, where nullptr is the default class. */
static const ds_link_model *find_link_component(const ds_network_model *model, const char *class)
{
    for (size_t i = 0; i < model->links.count; i++) {
        if (g_strcmp0(get_link_class(&model->links.items[i]), class) == 0) {
            return &model->links.items[i];
        }
    }
    return nullptr;
}

/* Rejects a component whose class is a duplicate or matches no link. */
static bool check_link_class(const ds_network_model *model, const ds_link_model *component)
{
    const ds_fabric *fabric = &model->fabric;
    const char *class = get_link_class(component);
    const ds_link_model *first_component = find_link_component(model, class);
    const char *class_list = "";

    if (first_component != component) {
        return ds_refuse(component->ctx, nullptr,
                         "'%s' already configures the same links; give each its own class",
                         ds_name(first_component->ctx));
    }
    if (!class || fabric->links.count == 0) {
        return true;
    }
    for (size_t i = 0; i < fabric->links.count; i++) {
        const char *link_class = fabric->links.items[i].class;

        if (strcmp(link_class, class) == 0) {
            return true;
        }
        if (!strstr(class_list, link_class) && strlen(class_list) < MAX_CLASS_LIST_LENGTH) {
            class_list = ds_printf(model->ctx, "%s %s", class_list, link_class);
        }
    }
    return ds_refuse(component->ctx, "class", "no link of this %s has the class '%s'; there are:%s",
                     fabric->family, class, class_list);
}

/* Records which values `link` lacks before its component is applied. */
static void record_link(struct link_assignment *assignment, const ds_link *link)
{
    assignment->link_count++;
    if (!(link->bandwidth > 0)) {
        assignment->unset_bandwidth_count++;
        assignment->usage.sets_bandwidth = true;
    }
    assignment->usage.sets_latency |= link->latency == DS_NEVER;
    assignment->usage.sets_length |= !(link->length_m > 0);
}

static void report_link_usage(const ds_network_model *model, const ds_link_model *component,
                              struct link_assignment assignment)
{
    assignment.usage.is_rescaled =
        model->total_bandwidth > 0 && assignment.unset_bandwidth_count == model->fabric.links.count;
    ds_report_effect(component->ctx, nullptr, assignment.link_count > 0,
                     "other link components name the class of every link");
    if (assignment.link_count > 0 && component->calls->report_usage) {
        component->calls->report_usage(component->ctx, component->state, assignment.usage);
    }
}

ds_rate sum_link_bandwidths(const ds_fabric *fabric)
{
    ds_rate total = 0;

    for (size_t i = 0; i < fabric->links.count; i++) {
        total += fabric->links.items[i].dead ? 0 : fabric->links.items[i].bandwidth;
    }
    return total;
}

bool assign_link_parameters(ds_network_model *model)
{
    const ds_link_model *default_component = find_link_component(model, nullptr);
    const ds_link_model *component = nullptr;
    const char *class = nullptr;
    struct link_assignment *assignments =
        DS_NEW(model->ctx, struct link_assignment, model->links.count);

    for (size_t i = 0; i < model->links.count; i++) {
        if (!check_link_class(model, &model->links.items[i])) {
            return false;
        }
    }
    for (size_t i = 0; i < model->fabric.links.count; i++) {
        ds_link *link = &model->fabric.links.items[i];

        if (link->class != class) {
            class = link->class;
            component = find_link_component(model, class);
            component = component ? component : default_component;
        }
        if (component) {
            record_link(&assignments[component - model->links.items], link);
            if (!component->calls->price(component->ctx, component->state, link)) {
                return false;
            }
        }
        link->bandwidth *= link->width;
        if (!(link->bandwidth > 0) || link->latency == DS_NEVER) {
            return ds_refuse(model->ctx, nullptr,
                             "links of class '%s' have no bandwidth or latency; add a link "
                             "component with that class, or with none",
                             class);
        }
    }
    for (size_t i = 0; model->fabric.links.count > 0 && i < model->links.count; i++) {
        report_link_usage(model, &model->links.items[i], assignments[i]);
    }
    if (model->total_bandwidth > 0) {
        ds_rate sum = sum_link_bandwidths(&model->fabric);

        /* Dividing first makes the result independent of a rate that all links share. */
        for (size_t i = 0; i < model->fabric.links.count; i++) {
            ds_link *link = &model->fabric.links.items[i];

            link->bandwidth = link->bandwidth / sum * model->total_bandwidth;
        }
    }
    return true;
}
