/* The process groups that a trace's nodes refer to, by pg_name or by involved_dim. Each is added to
 * the task graph when it is first used. */
#include "chakra.h"

#include <string.h>

static bool define_group(struct group_table *table, const char *name, const ds_value *ranks)
{
    ds_context *ctx = table->graph->ctx;

    if (g_hash_table_contains(table->named_groups, name)) {
        return true;
    }
    if (ds_type_of(ranks) != DS_VALUE_LIST) {
        return ds_value_refuse(ranks, ds_error_of(ctx), "group '%s': expected a list of ranks",
                               name);
    }
    struct process_group *group = DS_NEW(ctx, struct process_group, 1);

    *group = (struct process_group){
        .name = ds_printf(ctx, "%s", name), .grouping = DS_NONE, .validated_rank = DS_NONE};
    for (size_t i = 0; i < ds_length(ranks); i++) {
        const char *string = ds_as_text(ds_item(ranks, i));
        ds_error ignored = {};
        uint64_t rank = 0;

        if (!string || !ds_parse_integer(string, &rank, &ignored) || rank >= DS_NONE) {
            return ds_value_refuse(ranks, ds_error_of(ctx), "group '%s': item %zu is not a rank",
                                   name, i + 1);
        }
        *DS_PUSH(ctx, &group->ranks) = (uint32_t)rank;
    }
    g_hash_table_insert(table->named_groups, (char *)group->name, group);
    return true;
}

bool read_group_file(struct group_table *table, const char *path)
{
    ds_error *error = ds_error_of(table->graph->ctx);
    DS_AUTO ds_value *file = ds_yaml_read(path, error);

    if (!file) {
        return false;
    }
    if (ds_type_of(file) != DS_VALUE_MAP) {
        return ds_value_refuse(file, error, "expected a map from names to lists of ranks");
    }
    for (size_t i = 0; i < ds_length(file); i++) {
        const char *name = ds_key(file, i);

        if (!define_group(table, name, ds_item(file, i))) {
            return false;
        }
        struct process_group *group = g_hash_table_lookup(table->named_groups, name);

        group->is_from_file = true;
        if (g_str_equal(name, "0") && group->ranks.count > 0 &&
            group->ranks.count != table->rank_count) {
            return ds_value_refuse(ds_item(file, i), error,
                                   "group '0' is always all %u ranks, but this lists %zu",
                                   table->rank_count, group->ranks.count);
        }
    }
    return true;
}

bool read_group_metadata(struct group_table *table, const struct trace *trace)
{
    constexpr size_t DELIMITER_LENGTH = 2; /* the JSON is enclosed in [' and '] */

    for (size_t i = 0; i < trace->group_definitions.count; i++) {
        const char *string = trace->group_definitions.items[i];
        DS_AUTO ds_value *list =
            ds_yaml_parse(string + DELIMITER_LENGTH, strlen(string) - 2 * DELIMITER_LENGTH,
                          trace->path, ds_error_of(table->graph->ctx));

        if (!list) {
            return false;
        }
        for (size_t j = 0; j < ds_length(list); j++) {
            const char *name = ds_as_text(ds_get(ds_item(list, j), "pg_name"));
            const ds_value *ranks = ds_get(ds_item(list, j), "ranks");

            if (name && ranks && !define_group(table, name, ranks)) {
                return false;
            }
        }
    }
    return true;
}

/* Two ranks are in the same group if their coordinates agree in every excluded dimension. */
static void add_dimension_groups(struct group_table *table, struct process_group *group)
{
    const ds_fabric *fabric = table->fabric;
    ds_counts *members = DS_NEW(table->graph->ctx, ds_counts, table->rank_count);

    for (uint32_t rank = 0; rank < table->rank_count; rank++) {
        uint32_t lowest_member = 0;
        uint32_t stride = 1;

        for (uint32_t dimension = 0; dimension < fabric->dimensions; dimension++) {
            if (group->excluded_dimensions >> dimension & 1) {
                lowest_member += stride * (rank / stride % fabric->extent[dimension]);
            }
            stride *= fabric->extent[dimension];
        }
        *DS_PUSH(table->graph->ctx, &members[lowest_member]) = rank;
    }
    group->grouping = ds_grouping_add(table->graph);
    group->size = (uint32_t)members[0].count;
    for (uint32_t rank = 0; rank < table->rank_count; rank++) {
        if (members[rank].count > 0) {
            ds_group_add(table->graph, group->grouping, members[rank].items,
                         (uint32_t)members[rank].count);
        }
    }
}

static const struct process_group *find_unnamed_group(struct group_table *table,
                                                      const struct trace *trace,
                                                      const struct trace_node *node)
{
    ds_context *ctx = table->graph->ctx;
    uint32_t all_dimensions = (1U << table->fabric->dimensions) - 1;
    uint32_t excluded_dimensions = node->excluded_dimensions & all_dimensions;
    const struct process_group *world = g_hash_table_lookup(table->named_groups, "0");

    if (excluded_dimensions == all_dimensions) {
        reject_node(ctx, trace, node,
                    ds_printf(ctx, "involved_dim excludes every dimension of this %s, which has %u",
                              table->fabric->family, table->fabric->dimensions));
        return nullptr;
    }
    table->is_file_used |= world && world->is_from_file;
    for (size_t i = 0; i < table->unnamed_groups.count; i++) {
        if (table->unnamed_groups.items[i].excluded_dimensions == excluded_dimensions) {
            return &table->unnamed_groups.items[i];
        }
    }
    struct process_group *group = DS_PUSH(ctx, &table->unnamed_groups);

    *group = (struct process_group){.excluded_dimensions = excluded_dimensions,
                                    .size = table->rank_count};
    if (excluded_dimensions != 0) {
        add_dimension_groups(table, group);
    }
    return group;
}

/* First fit: returns the first shared grouping that has none of `ranks`, or a new grouping. */
static uint32_t allocate_grouping(struct group_table *table, const ds_counts *ranks)
{
    uint64_t occupied_mask = 0;

    for (size_t i = 0; i < ranks->count; i++) {
        occupied_mask |= table->grouping_masks[ranks->items[i]];
    }
    if (occupied_mask == UINT64_MAX) {
        return ds_grouping_add(table->graph);
    }
    size_t index = (size_t)__builtin_ctzll(~occupied_mask);

    for (size_t i = 0; i < ranks->count; i++) {
        table->grouping_masks[ranks->items[i]] |= UINT64_C(1) << index;
    }
    if (index == table->shared_groupings.count) {
        *DS_PUSH(table->graph->ctx, &table->shared_groupings) = ds_grouping_add(table->graph);
    }
    return table->shared_groupings.items[index];
}

/* Returns why `rank` cannot use the named `group`, or nullptr if it can. */
static const char *validate_membership(const struct group_table *table,
                                       const struct process_group *group, uint32_t rank)
{
    ds_context *ctx = table->graph->ctx;
    size_t occurrence_count = 0;

    for (size_t i = 0; i < group->ranks.count; i++) {
        if (group->ranks.items[i] >= table->rank_count) {
            return ds_printf(ctx, "its group '%s' has rank %u, but there are traces for %u ranks",
                             group->name, group->ranks.items[i], table->rank_count);
        }
        if (group->ranks.items[i] == rank) {
            occurrence_count++;
        }
    }
    if (group->ranks.count > 0 && occurrence_count != 1) {
        return ds_printf(ctx, "rank %u is %s in its group '%s'", rank,
                         occurrence_count > 0 ? "twice" : "not", group->name);
    }
    return nullptr;
}

const struct process_group *find_node_group(struct group_table *table, const struct trace *trace,
                                            const struct trace_node *node, uint32_t rank)
{
    ds_context *ctx = table->graph->ctx;

    if (!node->group_name) {
        return find_unnamed_group(table, trace, node);
    }
    struct process_group *group = g_hash_table_lookup(table->named_groups, node->group_name);
    const char *cause = nullptr;

    if (!group) {
        cause = ds_printf(ctx, "its group '%s' is not defined; set groups", node->group_name);
    } else if (group->validated_rank != rank) {
        cause = validate_membership(table, group, rank);
    }
    if (!group || cause) {
        reject_node(ctx, trace, node, cause);
        return nullptr;
    }
    group->validated_rank = rank;
    table->is_file_used |= group->is_from_file;
    if (group->ranks.count == 0) {
        group->size = table->rank_count;
        group->grouping = 0;
    } else if (group->grouping == DS_NONE) {
        group->size = (uint32_t)group->ranks.count;
        group->grouping = allocate_grouping(table, &group->ranks);
        ds_group_add(table->graph, group->grouping, group->ranks.items, group->size);
    }
    return group;
}
