/* One algorithm for each level of the fabric (desim/stages.h): within a node and then between
 * nodes, or along a torus's rows and then its columns. A subgroup uses the levels that it spans. */
#include "collectives/common/multilevel.h"

struct hierarchical {
    const ds_value *levels;
    ds_counts level_sizes;
    uint32_t chunks;
    DS_ARRAY(ds_algorithm) algorithms; /* instances of `levels` */
    struct hierarchy hierarchy;        /* of the fabric */
    bool has_noted_merge;
};

static bool hierarchical_setup(ds_context *ctx, void *state)
{
    struct hierarchical *hierarchical = state;
    bool is_list = ds_type_of(hierarchical->levels) == DS_VALUE_LIST;
    size_t count = is_list ? ds_length(hierarchical->levels) : 1;

    if (count == 0 || count > DS_MAX_DIMENSIONS) {
        return ds_refuse(ctx, "levels", "expected 1 to %d algorithms, not %zu", DS_MAX_DIMENSIONS,
                         count);
    }
    for (size_t i = 0; i < count; i++) {
        const ds_value *spec = is_list ? ds_item(hierarchical->levels, i) : hierarchical->levels;

        if (!ds_instantiate(ctx, "collective", spec, "collective",
                            DS_PUSH(ctx, &hierarchical->algorithms))) {
            return false;
        }
    }
    return true;
}

/* If the product of `level_sizes` is below the rank count, the quotient is one more level. */
static bool apply_level_sizes(ds_context *ctx, struct hierarchical *hierarchical,
                              const ds_fabric *fabric)
{
    struct hierarchy hierarchy = {.fabric = fabric};
    uint32_t outer_size = fabric->ranks;

    if (hierarchical->level_sizes.count >= DS_MAX_DIMENSIONS) {
        return ds_refuse(ctx, "level_sizes", "expected fewer than %d levels, not %zu",
                         DS_MAX_DIMENSIONS, hierarchical->level_sizes.count);
    }
    for (size_t i = 0; i < hierarchical->level_sizes.count; i++) {
        uint32_t size = hierarchical->level_sizes.items[i];

        if (outer_size % size != 0) {
            return ds_refuse(ctx, "level_sizes",
                             "the product of the sizes must divide the fabric's %u ranks",
                             fabric->ranks);
        }
        outer_size /= size;
        hierarchy.extent[hierarchy.level_count++] = size;
    }
    if (outer_size > 1) {
        hierarchy.extent[hierarchy.level_count++] = outer_size;
    }
    hierarchical->hierarchy = hierarchy;
    return true;
}

static bool select_hierarchy(ds_context *ctx, struct hierarchical *hierarchical,
                             const ds_fabric *fabric)
{
    if (hierarchical->level_sizes.count == 0) {
        find_hierarchy(ctx, fabric, &hierarchical->hierarchy);
    } else if (!apply_level_sizes(ctx, hierarchical, fabric)) {
        return false;
    }
    if (hierarchical->hierarchy.level_count == 0) {
        return ds_refuse(ctx, nullptr,
                         "hierarchical finds no levels in this %s: its links do not divide the %u "
                         "ranks into equal groups; state the levels in level_sizes, as [4, 2]",
                         fabric->family, fabric->ranks);
    }
    if (hierarchical->algorithms.count > hierarchical->hierarchy.level_count) {
        return ds_refuse(ctx, "levels", "there are %zu algorithms, but this %s has only %u levels",
                         hierarchical->algorithms.count, fabric->family,
                         hierarchical->hierarchy.level_count);
    }
    return true;
}

static const char *describe_levels(ds_context *ctx, const struct group_hierarchy *group)
{
    const char *sizes = ds_printf(ctx, "%u", group->extent[0]);

    for (uint32_t level = 1; level < group->level_count; level++) {
        sizes = ds_printf(ctx, "%s x %u", sizes, group->extent[level]);
    }
    return ds_printf(
        ctx, "%s of %s ranks%s", group->level_count == 1 ? "one level" : "levels", sizes,
        group->has_merged_level ? ", because the group fills a level of the fabric unevenly" : "");
}

static bool hierarchical_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    struct hierarchical *hierarchical = state;

    if (!select_hierarchy(ctx, hierarchical, &schedule->collective.network->fabric)) {
        return false;
    }
    struct multilevel multilevel = {
        .ctx = ctx,
        .group = compute_group_hierarchy(ctx, &schedule->collective, &hierarchical->hierarchy),
        .order_count = 1,
        .chunk_count = hierarchical->chunks,
    };
    const struct group_hierarchy *group = &multilevel.group;
    const char *description = describe_levels(ctx, group);

    for (uint32_t level = 0; level < group->level_count; level++) {
        size_t index = ds_min(group->fabric_levels[level], hierarchical->algorithms.count - 1);

        multilevel.algorithms[level] = hierarchical->algorithms.items[index];
    }
    /* A schedule that another component owns is a candidate or a dry run, and needs no note. */
    if (group->has_merged_level && schedule->ctx == ctx && !hierarchical->has_noted_merge) {
        hierarchical->has_noted_merge = true;
        ds_note(ctx, "hierarchical runs %s", description);
    }
    if (!plan_levels(&multilevel, schedule)) {
        return false;
    }
    schedule->remark =
        schedule->remark ? ds_printf(ctx, "%s: %s", description, schedule->remark) : description;
    return true;
}

static const ds_field fields[] = {
    DS_DATA(struct hierarchical, levels, "ring",
            "An algorithm for each level, innermost first, as [direct, {type: ring, rings: 2}]; "
            "the last also serves any further levels",
            .component_kind = "collective"),
    DS_COUNTS(struct hierarchical, level_sizes, DS_OPTIONAL,
              "The ranks in a group of each level, innermost first, as [8, 4], counted in the "
              "order of their numbers; by default the topology's, or else found from the links",
              .min = 2, .max = DS_MAX_RANKS),
    DS_COUNT(struct hierarchical, chunks, "1", "Pipeline chunks that pass through the levels",
             .min = 1, .max = DS_MAX_CHUNKS),
    DS_END,
};

PIPELINED_ALGORITHM(hierarchical, struct hierarchical, hierarchical_plan, .fields = fields,
                    .setup = hierarchical_setup,
                    .summary = "Every operation, with one algorithm for each level of the fabric");
