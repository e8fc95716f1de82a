/* Reads an edge list: a table with one row per one-way link, src,dst[,bandwidth][,latency]. */
#include "plugins/common/csv_table.h"
#include "readers.h"

#include <glib.h>
#include <string.h>

enum column { SRC, DST, BANDWIDTH, LATENCY, CLASS, LANE, COMMENT, COLUMN_COUNT };

static const char *const column_names[COLUMN_COUNT][8] = {
    [SRC] = {"src", "source", "from"},
    [DST] = {"dst", "dest", "destination", "target", "to"},
    [BANDWIDTH] = {"bandwidth", "bw", "capacity", "rate"},
    [LATENCY] = {"latency", "delay"},
    [CLASS] = {"class", "type"},
    [LANE] = {"lane"},
    [COMMENT] = {"comment", "comments", "note", "notes", "remark", "remarks", "description"},
};

struct edge_list {
    csv_table *table;
    uint32_t columns[COLUMN_COUNT]; /* indices in the table, or DS_NONE */
    size_t first_row;
    size_t max_cell_count;
};

/* Edge lists often have spaces as separators (NetworkX writes them so), which the CSV reader does
 * not recognize. Applies only if no row has another separator. */
static void split_at_spaces(csv_table *table)
{
    for (size_t i = 0; i < table->rows.count; i++) {
        if (table->rows.items[i].cells.count > 1) {
            return;
        }
    }
    for (csv_row *row = table->rows.items; row < table->rows.items + table->rows.count; row++) {
        g_auto(GStrv) fields = g_strsplit(csv_get_cell(row, 0), " ", -1);

        row->cells = (ds_texts){};
        for (char **field = fields; *field; field++) {
            if (**field) {
                *DS_PUSH(table->ctx, &row->cells) = ds_printf(table->ctx, "%s", *field);
            }
        }
    }
}

/* Returns the index of the column whose title is one of the names of `kind`, or DS_NONE. */
static uint32_t find_column(const csv_table *table, enum column kind)
{
    uint32_t column = DS_NONE;

    for (const char *const *name = column_names[kind]; *name && column == DS_NONE; name++) {
        column = csv_find_column(table, *name);
    }
    return column;
}

static bool find_header(csv_table *table)
{
    for (const char *const *name = column_names[SRC]; *name; name++) {
        if (csv_find_header(table, *name)) {
            return true;
        }
    }
    return false;
}

/* NumPy writes the header as a comment. Inserts the comment as row 0 if it is a header. */
static bool find_commented_header(csv_table *table)
{
    if (table->commented_header.cells.count < 2) {
        return false;
    }
    *DS_PUSH(table->ctx, &table->rows) = (csv_row){};
    memmove(table->rows.items + 1, table->rows.items, (table->rows.count - 1) * sizeof(csv_row));
    table->rows.items[0] = table->commented_header;
    if (find_header(table)) {
        return true;
    }
    memmove(table->rows.items, table->rows.items + 1, --table->rows.count * sizeof(csv_row));
    return false;
}

/* A column without a name is the row index that pandas writes. */
static bool check_column_is_used(const struct edge_list *list, const csv_row *header,
                                 uint32_t column)
{
    const char *name = csv_get_cell(header, column);

    for (enum column kind = 0; kind < COLUMN_COUNT; kind++) {
        if (list->columns[kind] == column || (!*name && column == 0)) {
            return true;
        }
    }
    return csv_reject_row(list->table, header,
                          "column %u, '%s', has no effect; expected at most one each of src, dst, "
                          "bandwidth, latency, class, lane and comment, with units in the cells",
                          column + 1, name);
}

/* Without a header, the columns are src, dst, bandwidth and latency. Title rows are skipped. */
static bool use_default_columns(struct edge_list *list)
{
    csv_table *table = list->table;
    size_t first = 0;

    while (first + 1 < table->rows.count && table->rows.items[first].cells.count == 1 &&
           !g_ascii_isdigit(*csv_get_cell(&table->rows.items[first], 0))) {
        first++;
    }
    *list = (struct edge_list){.table = table,
                               .columns = {SRC, DST, BANDWIDTH, LATENCY, DS_NONE, DS_NONE, DS_NONE},
                               .first_row = first,
                               .max_cell_count = LATENCY + 1};
    if (!g_ascii_isdigit(*csv_get_cell(&table->rows.items[first], 0))) {
        return csv_reject_row(
            table, &table->rows.items[first],
            "expected the header src,dst[,bandwidth][,latency] and a row for each link");
    }
    return true;
}

static bool find_columns(struct edge_list *list)
{
    csv_table *table = list->table;

    split_at_spaces(table);
    if (!find_header(table) && !find_commented_header(table)) {
        return use_default_columns(list);
    }

    const csv_row *header = &table->rows.items[table->header];

    list->first_row = table->header + 1;
    list->max_cell_count = header->cells.count;
    for (enum column kind = 0; kind < COLUMN_COUNT; kind++) {
        list->columns[kind] = find_column(table, kind);
    }
    if (list->columns[DST] == DS_NONE) {
        return csv_reject_row(table, header, "the header has no column 'dst'");
    }
    for (uint32_t column = 0; column < header->cells.count; column++) {
        if (!check_column_is_used(list, header, column)) {
            return false;
        }
    }
    return true;
}

static bool read_link_timing(const struct edge_list *list, const csv_row *row,
                             struct link_attributes *attributes)
{
    const char *bandwidth = csv_get_cell(row, list->columns[BANDWIDTH]);
    const char *latency = csv_get_cell(row, list->columns[LATENCY]);
    ds_error error = {};

    if (*bandwidth && !ds_parse_rate(bandwidth, &attributes->bandwidth, &error)) {
        return csv_reject_row(list->table, row, "bandwidth: %s", error.message);
    }
    if (*bandwidth && attributes->bandwidth < 1) {
        return csv_reject_row(list->table, row, "bandwidth: expected at least 1B/s, not '%s'",
                              bandwidth);
    }
    if (*latency &&
        !ds_parse_time(latency, ds_clock_Hz(list->table->ctx), &attributes->latency, &error)) {
        return csv_reject_row(list->table, row, "latency: %s", error.message);
    }
    return true;
}

static bool read_link(const struct edge_list *list, const csv_row *row, ds_fabric *fabric)
{
    const char *class = csv_get_cell(row, list->columns[CLASS]);
    struct link_attributes attributes = CLASS_ATTRIBUTES(*class ? class : "default");
    uint64_t src;
    uint64_t dst;
    uint64_t lane = 0;

    if (row->cells.count > list->max_cell_count) {
        return csv_reject_row(list->table, row, "expected at most %zu cells, not %zu",
                              list->max_cell_count, row->cells.count);
    }
    if (!csv_parse_integer(list->table, row, list->columns[SRC], &src) ||
        !csv_parse_integer(list->table, row, list->columns[DST], &dst) ||
        (*csv_get_cell(row, list->columns[LANE]) &&
         !csv_parse_integer(list->table, row, list->columns[LANE], &lane)) ||
        !read_link_timing(list, row, &attributes)) {
        return false;
    }
    if (ds_max(src, dst) >= DS_MAX_NODES) {
        return csv_reject_row(list->table, row, "expected node numbers below %u", DS_MAX_NODES);
    }
    if (src == dst) {
        return csv_reject_row(list->table, row, "a link from node %u to itself", (uint32_t)src);
    }
    ds_link *link = add_link(fabric, (uint32_t)src, (uint32_t)dst, attributes);
    link->src_port = link->dst_port = (uint32_t)ds_min(lane, DS_MAX_LINKS);
    return true;
}

/* The fabric numbers parallel links in port order, and each port is its row's `lane`. Checks that
 * the two numberings agree. */
static bool check_lanes(const struct edge_list *list, ds_fabric *fabric)
{
    ds_fabric_index(fabric);
    for (size_t i = 0; i < fabric->links.count; i++) {
        const csv_row *row = &list->table->rows.items[list->first_row + i];
        const ds_link *link = &fabric->links.items[i];

        if (*csv_get_cell(row, list->columns[LANE]) && link->lane != link->src_port) {
            return csv_reject_row(list->table, row,
                                  "lane: expected %u, not %u; the lanes from node %u to node %u "
                                  "must be numbered from 0, without gaps or repeats",
                                  link->lane, link->src_port, link->src, link->dst);
        }
    }
    return true;
}

/* A rank whose only links lead to and from one switch is a terminal: it needs no router. */
static void mark_terminals(ds_fabric *fabric)
{
    for (uint32_t rank = 0; rank < fabric->ranks; rank++) {
        uint32_t out = fabric->out.first[rank];
        uint32_t in = fabric->in.first[rank];

        if (fabric->out.first[rank + 1] == out + 1 && fabric->in.first[rank + 1] == in + 1) {
            uint32_t neighbor = fabric->links.items[fabric->out.ids[out]].dst;

            fabric->nodes[rank].relays =
                neighbor < fabric->ranks || fabric->links.items[fabric->in.ids[in]].src != neighbor;
        }
    }
}

bool read_edge_list(ds_fabric *fabric, const char *path, uint32_t rank_count)
{
    struct edge_list list = {.table = csv_read_table(fabric->ctx, path)};
    uint64_t node_count = rank_count;

    if (!list.table || !find_columns(&list)) {
        return false;
    }
    for (size_t i = list.first_row; i < list.table->rows.count; i++) {
        if (!read_link(&list, &list.table->rows.items[i], fabric)) {
            return false;
        }

        const ds_link *link = &fabric->links.items[fabric->links.count - 1];

        node_count = ds_max(node_count, ds_max(link->src, link->dst) + 1);
    }
    if (fabric->links.count == 0) {
        return ds_refuse(fabric->ctx, "path", "%s lists no link", path);
    }
    if (!ds_fabric_nodes(fabric, rank_count ? rank_count : node_count,
                         rank_count ? node_count - rank_count : 0)) {
        return false;
    }
    if (fabric->node_count > fabric->ranks) {
        ds_fabric_index(fabric);
        mark_terminals(fabric);
    }
    return list.columns[LANE] == DS_NONE || check_lanes(&list, fabric);
}
