/* Reads BookSim2's anynet format. A line is either `node <id> router <id>`, or `router <id>`
 * followed by any number of `node <id>` and `router <id> [latency in cycles]`. Each neighbor gets a
 * link in both directions, and a latency applies only to the link out of the line's router. Nodes
 * become ranks. A router's ports are its nodes and then its neighbors, each by ascending id. */
#include "readers.h"

#include <desim/file.h>
#include <desim/indices.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_BYTES = 64 << 20, MAX_LATENCY_CYCLES = 1000000 };

struct channel {
    uint32_t src, dst;
    uint32_t cycles;          /* 0: not given */
    uint32_t sequence_number; /* makes the sort stable, so that the last latency wins */
};

struct anynet_parser {
    ds_context *ctx;
    const char *path;
    uint32_t line;
    char *strtok_state;
    char *token;            /* the lookahead; nullptr at the end of the line */
    ds_counts node_routers; /* by node; DS_NONE until it is connected */
    uint32_t router_count;
    DS_ARRAY(struct channel) channels;
};

struct endpoint {
    bool is_node;
    uint32_t id;
};

DS_PRINTF(2, 3) static bool reject_line(const struct anynet_parser *parser, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return ds_error_set(ds_error_of(parser->ctx), DS_BAD_INPUT, "%s:%u: %s", parser->path,
                        parser->line, cause);
}

static bool reject_token(const struct anynet_parser *parser, const char *expected)
{
    if (!parser->token) {
        return reject_line(parser, "expected %s, but the line ends", expected);
    }
    return reject_line(parser, "expected %s, not '%.40s'", expected, parser->token);
}

/* `line` is nullptr to continue the current line, as in strtok_r(). */
static void read_token(struct anynet_parser *parser, char *line)
{
    parser->token = strtok_r(line, " \t", &parser->strtok_state);
}

static bool read_number(struct anynet_parser *parser, const char *expected, uint32_t min,
                        uint32_t max, uint32_t *result)
{
    guint64 number;

    if (!parser->token ||
        !g_ascii_string_to_unsigned(parser->token, 10, min, max, &number, nullptr)) {
        return reject_token(parser, ds_printf(parser->ctx, "%s from %u to %u", expected, min, max));
    }
    *result = (uint32_t)number;
    read_token(parser, nullptr);
    return true;
}

static bool read_endpoint(struct anynet_parser *parser, struct endpoint *endpoint)
{
    endpoint->is_node = g_ascii_strcasecmp(parser->token, "node") == 0;
    if (!endpoint->is_node && g_ascii_strcasecmp(parser->token, "router") != 0) {
        return reject_token(parser, "'router' or 'node'");
    }
    read_token(parser, nullptr);
    if (!read_number(parser, "an id", 0, DS_MAX_RANKS - 1, &endpoint->id)) {
        return false;
    }
    while (endpoint->is_node && parser->node_routers.count <= endpoint->id) {
        *DS_PUSH(parser->ctx, &parser->node_routers) = DS_NONE;
    }
    if (!endpoint->is_node) {
        parser->router_count = MAX(parser->router_count, endpoint->id + 1);
    }
    return true;
}

static bool connect_node(struct anynet_parser *parser, uint32_t node, uint32_t router)
{
    uint32_t *current_router = &parser->node_routers.items[node];

    if (parser->token && g_ascii_isdigit(*parser->token)) {
        return reject_line(parser, "a latency after node %u: only links between routers take one",
                           node);
    }
    if (*current_router != DS_NONE && *current_router != router) {
        return reject_line(parser, "node %u is already on router %u", node, *current_router);
    }
    *current_router = router;
    return true;
}

static bool connect_routers(struct anynet_parser *parser, uint32_t from, uint32_t to)
{
    uint32_t sequence_number = (uint32_t)parser->channels.count;
    uint32_t cycles = 0;

    if (from == to) {
        return reject_line(parser, "router %u is joined to itself", from);
    }
    if (parser->token && !g_ascii_isalpha(*parser->token) &&
        !read_number(parser, "a latency in cycles", 1, MAX_LATENCY_CYCLES, &cycles)) {
        return false;
    }
    *DS_PUSH(parser->ctx, &parser->channels) = (struct channel){from, to, cycles, sequence_number};
    *DS_PUSH(parser->ctx, &parser->channels) = (struct channel){to, from, 0, sequence_number};
    return true;
}

static bool connect_endpoints(struct anynet_parser *parser, struct endpoint from,
                              struct endpoint to)
{
    if (from.is_node && to.is_node) {
        return reject_line(parser, "a node can only be joined to a router");
    }
    if (from.is_node) {
        return connect_node(parser, from.id, to.id);
    }
    return to.is_node ? connect_node(parser, to.id, from.id)
                      : connect_routers(parser, from.id, to.id);
}

static bool read_line(struct anynet_parser *parser, char *line)
{
    struct endpoint from = {};
    struct endpoint to = {};

    line[strcspn(line, "#")] = '\0';
    read_token(parser, line);
    if (parser->token && !read_endpoint(parser, &from)) {
        return false;
    }
    while (parser->token) {
        if (!read_endpoint(parser, &to) || !connect_endpoints(parser, from, to)) {
            return false;
        }
    }
    return true;
}

static bool read_lines(struct anynet_parser *parser, char *text)
{
    for (parser->line = 1; *text; parser->line++) {
        char *line = text;
        char *end = line + strcspn(line, "\r\n");

        /* Skips the line terminator, which the last line may lack. */
        text = g_str_has_prefix(end, "\r\n") ? end + 2 : end + strnlen(end, 1);
        *end = '\0';
        if (!read_line(parser, line)) {
            return false;
        }
    }
    return true;
}

static int compare_channels_by_endpoints(const void *a, const void *b)
{
    const struct channel *left = a;
    const struct channel *right = b;

    if (left->src != right->src) {
        return ds_compare(left->src, right->src);
    }
    return left->dst != right->dst ? ds_compare(left->dst, right->dst)
                                   : ds_compare(left->sequence_number, right->sequence_number);
}

/* Adds one link per pair of routers and direction. The default latency is one cycle. */
static void add_channels(struct anynet_parser *parser, double cycle_ps, ds_fabric *fabric)
{
    struct channel *channels = parser->channels.items;
    ds_link *link = nullptr;

    qsort(channels, parser->channels.count, sizeof *channels, compare_channels_by_endpoints);
    for (size_t i = 0; i < parser->channels.count; i++) {
        uint32_t src = fabric->ranks + channels[i].src;
        uint32_t dst = fabric->ranks + channels[i].dst;

        if (!link || link->src != src || link->dst != dst) {
            link = add_link(fabric, src, dst,
                            (struct link_attributes){"default", 0, ds_time_ceil(cycle_ps)});
        }
        if (channels[i].cycles) {
            link->latency = ds_time_ceil(channels[i].cycles * cycle_ps);
        }
    }
}

bool read_anynet(ds_fabric *fabric, const char *path)
{
    struct anynet_parser parser = {.ctx = fabric->ctx, .path = path};
    g_autofree char *raw_text =
        ds_text_read(path, MAX_FILE_BYTES, nullptr, ds_error_of(parser.ctx));
    /* NFKC converts the no-break spaces of pasted text to ordinary spaces. */
    g_autofree char *text = raw_text ? g_utf8_normalize(raw_text, -1, G_NORMALIZE_NFKC) : nullptr;
    double cycle_ps = (double)DS_SECOND / ds_clock_Hz(parser.ctx);

    if (!text || !read_lines(&parser, text)) {
        return false;
    }
    if (parser.node_routers.count == 0) {
        return ds_refuse(parser.ctx, "path", "%s names no node", path);
    }
    if (!ds_fabric_nodes(fabric, parser.node_routers.count, parser.router_count)) {
        return false;
    }
    for (uint32_t node = 0; node < fabric->ranks; node++) {
        if (parser.node_routers.items[node] == DS_NONE) {
            return ds_refuse(parser.ctx, "path",
                             "%s: node %u is on no router; ids must run from 0 without gaps", path,
                             node);
        }
        add_terminal(fabric, node, fabric->ranks + parser.node_routers.items[node],
                     (struct link_attributes){"terminal", 0, ds_time_ceil(cycle_ps)});
    }
    if (parser.channels.count > 0) {
        add_channels(&parser, cycle_ps, fabric);
    }
    return true;
}
