/* Creating and destroying a simulation. */
#include "kernel/graph/components.h"
#include "kernel/graph/loader.h"
#include "run.h"

static bool build_simulation(ds_simulation *simulation, void *)
{
    return build_components(simulation) && connect_ports(simulation);
}

ds_simulation *create_simulation(const ds_value *graph, const ds_options *options,
                                 bool are_notes_muted)
{
    ds_simulation *simulation = g_new0(ds_simulation, 1);

    simulation->root.simulation = simulation;
    simulation->queue.owner = &simulation->root;
    simulation->options = options ? *options : (ds_options){};
    simulation->are_notes_muted = are_notes_muted;
    simulation->arena.limit_bytes = simulation->options.memory_limit;
    simulation->arena.adopted_values = ds_new_list();
    simulation->graph = ds_adopt(&simulation->root, ds_value_copy(graph));
    simulation->resolved = ds_new_map();
    simulation->file_dependencies = ds_new_list();
    simulation->input_files = ds_adopt(&simulation->root, ds_new_map());
    simulation->dropped_components = ds_adopt(&simulation->root, ds_new_list());
    simulation->unfinished_work = g_string_new(nullptr);
    simulation->components_by_name = g_hash_table_new(g_str_hash, g_str_equal);
    simulation->providers_by_interface =
        g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, (GDestroyNotify)g_ptr_array_unref);
    call_protected(simulation, build_simulation, nullptr);
    return simulation;
}

bool propagate_error(const ds_simulation *simulation, ds_error *error)
{
    if (simulation->error.status != DS_OK) {
        return ds_error_set(error, simulation->error.status, "%s", simulation->error.message);
    }
    return true;
}

static void release_component(struct component *component)
{
    while (component->setup_call_count > 0) {
        char *state = get_state(get_instance(component, --component->setup_call_count));

        if (component->type->plugin.release) {
            component->type->plugin.release(state);
        }
        for (const ds_field *field = component->type->fields; field->name; field++) {
            if (field->is_statistic && field->type == DS_FIELD_DATA) {
                ds_value_free(*(ds_value **)(state + field->offset));
            }
        }
    }
}

void ds_simulation_free(ds_simulation *simulation)
{
    if (!simulation) {
        return;
    }
    /* Users before their providers: those whose set-up failed, then the rest in reverse order. */
    for (size_t i = 0; i < simulation->components.count; i++) {
        if (simulation->components.items[i]->setup_state != SETUP_DONE) {
            release_component(simulation->components.items[i]);
        }
    }
    for (size_t i = simulation->setup_order.count; i-- > 0;) {
        release_component(simulation->setup_order.items[i]);
    }
    for (size_t i = 0; i < simulation->components.count; i++) {
        free_type(simulation->components.items[i]->type);
    }
    free_arena(&simulation->arena);
    g_clear_pointer(&simulation->cancelled, g_hash_table_unref);
    g_hash_table_unref(simulation->components_by_name);
    g_hash_table_unref(simulation->providers_by_interface);
    g_string_free(simulation->unfinished_work, TRUE);
    ds_value_free(simulation->resolved);
    ds_value_free(simulation->file_dependencies);
    g_free(simulation->examples_prefix);
    g_free(simulation);
}
