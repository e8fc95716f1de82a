/* Connects ports according to `connect:`. An endpoint is `name.port`, `name[3].port` or
 * `name[*].port`. Each sender reaches every receiver, unless the receivers are `[*]`: then they are
 * partitioned among the senders in order, so arrays of equal size are connected one to one. */
#include "components.h"
#include "kernel/value/value_internal.h"

struct connection_entry {
    const char *from, *to;
    ds_time latency;
};

static const ds_field connection_fields[] = {
    DS_TEXT(struct connection_entry, from, DS_REQUIRED, "The output, as name.port"),
    DS_TEXT(struct connection_entry, to, DS_REQUIRED, "The input, as name.port"),
    DS_TIME(struct connection_entry, latency, "0ns", "Added to the delay of each event"),
    DS_END,
};

struct endpoint {
    struct component *component;
    uint32_t first, count;
    uint32_t port;
    ds_port_type type;
    bool is_partitioned;
};

static bool find_port(struct endpoint *endpoint, const char *name, ds_error *error)
{
    const struct plugin_type *type = endpoint->component->type;
    g_autoptr(GString) known = g_string_new(nullptr);

    for (uint32_t i = 0; i < type->port_count; i++) {
        const ds_port *port = &type->plugin.ports[i];

        if (!is_connectable(port)) {
            continue;
        }
        if (is_same_key(port->name, name)) {
            endpoint->port = i;
            endpoint->type = port->type;
            return true;
        }
        g_string_append_printf(known, "%s%s", known->len ? ", " : "", port->name);
    }
    return ds_error_set(error, DS_BAD_INPUT, "%s has no port '%.80s'; it has %s",
                        endpoint->component->name, name, known->len ? known->str : "none");
}

static bool parse_endpoint(ds_simulation *simulation, const char *text, struct endpoint *endpoint)
{
    ds_error *error = &simulation->error;
    g_auto(GStrv) tokens = g_strsplit_set(text, "[].", -1);
    const char *bracket = strchr(text, '[');
    bool is_indexed = g_strv_length(tokens) == 4 && bracket && strstr(bracket, "].") && !*tokens[2];
    uint64_t index = 0;

    if (!is_indexed && (g_strv_length(tokens) != 2 || !strchr(text, '.'))) {
        ds_error_set(error, DS_BAD_INPUT,
                     "expected name.port, name[3].port or name[*].port, not '%.80s'", text);
        return false;
    }
    endpoint->component = find_component(simulation, tokens[0]);
    if (!endpoint->component) {
        report_unknown_component(simulation, tokens[0]);
        return false;
    }
    endpoint->count = endpoint->component->count;
    endpoint->is_partitioned = is_indexed && strcmp(tokens[1], "*") == 0;
    if (is_indexed && !endpoint->is_partitioned) {
        if (!ds_parse_integer(tokens[1], &index, error) || index >= endpoint->count) {
            return ds_error_set(error, DS_BAD_INPUT, "%s has only %u instances", tokens[0],
                                endpoint->count);
        }
        endpoint->first = (uint32_t)index;
        endpoint->count = 1;
    }
    return find_port(endpoint, tokens[is_indexed ? 3 : 1], error);
}

static bool connect_endpoints(ds_simulation *simulation, const struct endpoint *from,
                              const struct endpoint *to, bool is_partitioned, ds_time latency)
{
    struct component *sender = from->component;
    struct port *port = &sender->ports[from->port];
    uint32_t first_target = (to->component->first_id + to->first) << TARGET_ID_SHIFT | to->port;
    struct connection connection = {first_target, to->count, latency};
    bool is_connected = port->shared.peer_count > 0;

    if (!is_connected && !port->connections && from->count == sender->count &&
        (!is_partitioned || from->count == 1)) {
        port->shared = connection;
        return true;
    }
    if (!port->connections) {
        port->connections = DS_NEW(&simulation->root, struct connection, sender->count);
    }
    for (uint32_t i = 0; i < from->count && !is_connected; i++) {
        if (is_partitioned) {
            connection.target = first_target + ((uint32_t)((uint64_t)i * to->count / from->count)
                                                << TARGET_ID_SHIFT);
            connection.peer_count = (uint32_t)ds_max(to->count / from->count, 1);
        }
        is_connected = port->connections[from->first + i].peer_count > 0;
        port->connections[from->first + i] = connection;
    }
    if (is_connected) {
        return ds_error_set(&simulation->error, DS_BAD_INPUT, "%s.%s is connected twice",
                            sender->name, sender->type->plugin.ports[from->port].name);
    }
    return true;
}

static void mark_connected(ds_simulation *simulation, const struct endpoint *endpoint,
                           struct component *peer)
{
    struct component *component = endpoint->component;

    if (!component->is_instance_connected) {
        component->is_instance_connected = DS_NEW(&simulation->root, bool, component->count);
    }
    memset(component->is_instance_connected + endpoint->first, true, endpoint->count);
    *DS_PUSH(&simulation->root, &component->used_components) = peer;
}

static bool apply_entry(ds_simulation *simulation, const struct connection_entry *entry)
{
    ds_error *error = &simulation->error;
    struct endpoint from = {};
    struct endpoint to = {};

    if (!parse_endpoint(simulation, entry->from, &from) ||
        !parse_endpoint(simulation, entry->to, &to)) {
        return false;
    }
    bool is_duplex = from.type == DS_PORT_DUPLEX && to.type == DS_PORT_DUPLEX;
    bool is_loop = from.component == to.component && from.port == to.port &&
                   from.first == to.first && from.count == to.count;

    if (!is_duplex && (from.type != DS_PORT_OUT || to.type != DS_PORT_IN)) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "expected an output and then an input, or two duplex ports");
    }
    if (to.is_partitioned && from.count % to.count != 0 && to.count % from.count != 0) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "cannot partition %u instances of %s evenly among %u of %s", to.count,
                            to.component->name, from.count, from.component->name);
    }
    mark_connected(simulation, &from, to.component);
    mark_connected(simulation, &to, from.component);
    if (!connect_endpoints(simulation, &from, &to, to.is_partitioned, entry->latency)) {
        return false;
    }
    if (is_duplex && !is_loop) {
        return connect_endpoints(simulation, &to, &from, to.is_partitioned, entry->latency);
    }
    return true;
}

bool connect_ports(ds_simulation *simulation)
{
    const ds_value *list = ds_get(simulation->graph, "connect");

    for (size_t i = 0; i < ds_length(list); i++) {
        struct connection_entry entry = {};

        if (!ds_fields_read(&simulation->root, connection_fields, ds_item(list, i), "connect",
                            &entry)) {
            return false;
        }
        if (!apply_entry(simulation, &entry)) {
            return prefix_error_key("connect", nullptr, ds_item(list, i), &simulation->error);
        }
    }
    return true;
}
