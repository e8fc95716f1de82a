/* A fabric from a file: an edge list or a BookSim2 anynet. The graph must be connected. */
#include "plugins/sdk/internal/arrays.h"
#include "readers.h"

#include <desim/indices.h>
#include <glib.h>

enum format { FORMAT_CSV, FORMAT_ANYNET };

struct file_topology {
    const char *path;
    enum format format;
    uint32_t endpoints;
};

/* Uses the file's own numbering. */
static const char *format_node(const struct file_topology *file, const ds_fabric *fabric,
                               uint32_t node)
{
    if (file->format == FORMAT_ANYNET && node >= fabric->ranks) {
        return ds_printf(fabric->ctx, "router %u", node - fabric->ranks);
    }
    return ds_printf(fabric->ctx, "node %u", node);
}

static bool check_connected(ds_context *ctx, const struct file_topology *file,
                            const ds_fabric *fabric)
{
    uint32_t *parents = NEW_IDENTITY(ctx, fabric->node_count);
    bool *has_link = DS_NEW(ctx, bool, fabric->node_count);

    for (size_t i = 0; i < fabric->links.count; i++) {
        const ds_link *link = &fabric->links.items[i];

        ds_unite(parents, link->src, link->dst);
        has_link[link->src] = has_link[link->dst] = true;
    }
    for (uint32_t node = 0; node < fabric->node_count; node++) {
        if (!has_link[node]) {
            return ds_refuse(ctx, "path",
                             "%s: %s has no link; numbers must run from 0 without gaps", file->path,
                             format_node(file, fabric, node));
        }
        if (ds_leader(parents, node) != ds_leader(parents, 0)) {
            return ds_refuse(ctx, "path", "%s is disconnected: nothing joins node 0 to %s",
                             file->path, format_node(file, fabric, node));
        }
    }
    return true;
}

static bool file_build(ds_context *ctx, void *state, ds_fabric *fabric)
{
    struct file_topology *file = state;
    g_autofree char *lower_path = g_ascii_strdown(file->path, -1);

    if (!ds_is_set(ctx, "format") && g_str_has_suffix(lower_path, ".anynet")) {
        file->format = FORMAT_ANYNET;
    }

    bool is_read = file->format == FORMAT_ANYNET
                       ? read_anynet(fabric, file->path)
                       : read_edge_list(fabric, file->path, file->endpoints);

    if (!is_read || !check_connected(ctx, file, fabric)) {
        return false;
    }
    if (file->endpoints && file->endpoints != fabric->ranks) {
        return ds_refuse(ctx, "endpoints", "%s has %u nodes, not %u", file->path, fabric->ranks,
                         file->endpoints);
    }
    lay_out_circle(fabric, 0, fabric->ranks);
    lay_out_circle(fabric, fabric->ranks, fabric->node_count - fabric->ranks);
    for (uint32_t node = fabric->ranks; node < fabric->node_count; node++) {
        fabric->nodes[node].x *= 0.7F;
        fabric->nodes[node].y *= 0.7F;
    }
    return true;
}

static const ds_field fields[] = {
    DS_INPUT_PATH(struct file_topology, path, DS_REQUIRED,
                  "The file: rows of src,dst[,bandwidth][,latency], one for each one-way link"),
    DS_CHOICE(struct file_topology, format, "csv|anynet", DS_OPTIONAL,
              "The file's format; by default anynet if its name ends in .anynet, otherwise csv"),
    DS_COUNT(struct file_topology, endpoints, DS_OPTIONAL,
             "Number of ranks, which precede the switches; by default every node is a rank",
             .min = 1, .max = DS_MAX_RANKS),
    DS_END,
};

DS_TOPOLOGY(file, struct file_topology, file_build, .fields = fields,
            .summary = "A fabric from an edge list or a BookSim2 anynet file");
