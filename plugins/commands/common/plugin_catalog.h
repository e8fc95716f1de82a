/* The descriptions of the installed plugins, for desim reference and desim schema. */
#ifndef COMMANDS_COMMON_PLUGIN_CATALOG_H
#define COMMANDS_COMMON_PLUGIN_CATALOG_H

#include <desim/desim.h>

/* Returns a list of ds_type_describe() for each plugin of `kind`, or for all if that is nullptr. */
static inline ds_value *describe_plugins(const char *kind, ds_error *error)
{
    DS_AUTO ds_value *types = ds_types(kind);
    ds_value *plugins = ds_new_list();

    for (size_t i = 0; i < ds_length(types); i++) {
        ds_value *plugin = ds_type_describe(ds_as_text(ds_item(types, i)), error);

        if (!plugin) {
            ds_value_free(plugins);
            return nullptr;
        }
        ds_append(plugins, plugin);
    }
    return plugins;
}

#endif
