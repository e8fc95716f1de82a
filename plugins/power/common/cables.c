/* Classifies a link as a cable by its class name, length or latency. */
#include "cables.h"
#include <glib.h>
#include <string.h>

constexpr double WAFER_DIAMETER_M = 0.3;
constexpr ds_time MIN_CABLE_LATENCY = 100 * DS_NS;

/* The classes of cluster, dragonfly and dims, and the usual names of cables in edge lists. */
static const char *const cable_class_pattern =
    "(^|[^a-z])(scale.?(up|out)|nic|pcie|global|level\\d+|nv(link|switch)|infiniband|ib|roce|"
    "eth(ernet)?|optic(s|al)?|fib(re|er)|cable|serdes|spine|rail|(inter|intra).?(node|rack))"
    "($|[^a-z])";

/* These classes are cables if the fabric has a cable class, and otherwise on-chip wires. */
static bool is_ambiguous_class(const char *class)
{
    return strcmp(class, "terminal") == 0 || strcmp(class, "local") == 0;
}

/* A switch or a fat tree may be on a chip or in a data center, and its links have no length. */
static bool has_cable_latency(const ds_fabric *fabric, const ds_link *link)
{
    return ds_max(link->src, link->dst) >= fabric->ranks && link->length_m == 0 &&
           link->latency >= MIN_CABLE_LATENCY;
}

bool *find_cables(ds_context *ctx, const ds_fabric *fabric)
{
    g_autoptr(GRegex) regex = g_regex_new(cable_class_pattern, G_REGEX_CASELESS, 0, nullptr);
    bool *is_cable = DS_NEW(ctx, bool, fabric->links.count);
    const char *class = "";
    bool is_cable_class = false;
    bool has_cable_class = false;

    for (size_t i = 0; i < fabric->links.count; i++) {
        const ds_link *link = &fabric->links.items[i];

        if (link->class != class) { /* Only for speed: consecutive links often share a class. */
            class = link->class;
            is_cable_class = g_regex_match(regex, class, 0, nullptr);
        }
        has_cable_class |= is_cable_class;
        is_cable[i] =
            is_cable_class || link->length_m > WAFER_DIAMETER_M || has_cable_latency(fabric, link);
    }
    for (size_t i = 0; has_cable_class && i < fabric->links.count; i++) {
        is_cable[i] |= is_ambiguous_class(fabric->links.items[i].class);
    }
    return is_cable;
}
