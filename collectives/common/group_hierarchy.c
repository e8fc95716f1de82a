/* Sorts a group's members by position, and counts them in each domain of the fabric. */
#include "hierarchy.h"

#include <assert.h>
#include <desim/indices.h>
#include <stdlib.h>

static int compare_members_by_position(const void *a, const void *b, void *context)
{
    const uint32_t *positions = context;

    return ds_compare(positions[*(const uint32_t *)a], positions[*(const uint32_t *)b]);
}

/* Returns the number of members in each occupied domain, or 0 if those numbers differ. */
static uint32_t count_members_per_domain(const uint32_t *members, const uint32_t *positions,
                                         uint32_t member_count, uint64_t domain_size)
{
    uint32_t count = 0;
    uint32_t first = 0;

    for (uint32_t i = 1; i <= member_count; i++) {
        if (i == member_count ||
            positions[members[i]] / domain_size != positions[members[first]] / domain_size) {
            if (count != 0 && count != i - first) {
                return 0;
            }
            count = i - first;
            first = i;
        }
    }
    return count;
}

struct group_hierarchy compute_group_hierarchy(ds_context *ctx, const ds_collective *collective,
                                               const struct hierarchy *hierarchy)
{
    struct hierarchy stated = get_stated_hierarchy(&collective->network->fabric);
    uint32_t member_count = collective->members;
    struct group_hierarchy group = {.members = NEW_IDENTITY(ctx, member_count)};
    uint32_t *positions = DS_NEW(ctx, uint32_t, member_count);
    uint64_t domain_size = 1;
    uint32_t inner_count = 1;

    hierarchy = hierarchy ? hierarchy : &stated;
    for (uint32_t member = 0; member < member_count; member++) {
        positions[member] = get_rank_position(hierarchy, collective->ranks[member]);
    }
    qsort_r(group.members, member_count, sizeof *group.members, compare_members_by_position,
            positions);
    for (uint32_t level = 0; level < hierarchy->level_count; level++) {
        domain_size *= hierarchy->extent[level];
        uint32_t count =
            level + 1 == hierarchy->level_count
                ? member_count
                : count_members_per_domain(group.members, positions, member_count, domain_size);

        if (count == 0) {
            group.has_merged_level = true;
        } else if (count > inner_count) {
            group.fabric_levels[group.level_count] = level;
            group.extent[group.level_count++] = count / inner_count;
            inner_count = count;
        }
    }
    assert(inner_count == member_count);
    ds_free(ctx, positions);
    return group;
}
