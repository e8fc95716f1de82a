/* A loaded plugin: the kernel's own copy of a descriptor and its tables. */
#ifndef CORE_PLUGIN_TYPE_H
#define CORE_PLUGIN_TYPE_H

#include <desim/plugin.h>
#include <string.h>

enum { MAX_OPERATIONS = 64, MAX_PORTS = 128 };

struct provided_interface {
    const char *name;
    void *operations[MAX_OPERATIONS]; /* nullptr for those that an older plugin lacks */
};

struct plugin_type {
    ds_plugin plugin;            /* zeroed past the size of the module's descriptor */
    const ds_plugin *descriptor; /* the original, which identifies the type */
    char *qualified_name;        /* "kind/name", with hyphens */
    const char *name;            /* the part after the slash */
    char *path;                  /* of the binary that holds the plugin */
    bool is_named_by_path;       /* the graph names the file instead of the type */
    bool is_registered;          /* by ds_plugin_register() */
    ds_field *fields;            /* flattened; ends in DS_END */
    size_t port_count;
    struct provided_interface *interfaces;
    size_t interface_count;
};

static inline bool is_connectable(const ds_port *port)
{
    return port->type != DS_PORT_TIMER && port->type != DS_PORT_SAMPLER;
}

/* Returns the operations table of `interface`, or nullptr if the type does not provide it. */
static inline const void *find_operations(const struct plugin_type *type, const char *interface)
{
    for (size_t i = 0; i < type->interface_count; i++) {
        if (strcmp(type->interfaces[i].name, interface) == 0) {
            return type->interfaces[i].operations;
        }
    }
    return nullptr;
}

#endif
