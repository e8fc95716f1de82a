/* Tags collective tasks by their node's name, so that the runtime distinguishes those of one group,
 * operation and size. */
#include "chakra.h"
#include "plugins/common/intern_table.h"
#include "plugins/common/pair_key.h"

#include <string.h>

/* The names of one rank's collectives in one grouping. */
struct name_digest {
    uint64_t hash;      /* of their multiset, with each one's operation and size */
    bool is_consistent; /* every member of the group has this hash */
};

uint32_t get_name_tag(GHashTable *name_tags, const struct trace_node *node)
{
    size_t length = strlen(node->name);
    size_t stem_length = length;

    while (stem_length > 0 && g_ascii_isdigit(node->name[stem_length - 1])) {
        stem_length--;
    }
    /* Ids are local to a file, so an id at the end of a name identifies nothing on other ranks. */
    bool ends_in_id = g_ascii_strtoull(node->name + stem_length, nullptr, 10) == node->id;

    return 1 + intern_key(name_tags, node->name, ends_in_id ? stem_length : length);
}

static struct name_digest *get_name_digest(GHashTable *digests, uint32_t rank, uint32_t grouping)
{
    struct name_digest *digest = g_hash_table_lookup(digests, make_pair_key(rank, grouping));

    if (!digest) {
        digest = g_new0(struct name_digest, 1);
        g_hash_table_insert(digests, make_pair_key(rank, grouping), digest);
    }
    return digest;
}

static void add_to_digests(GHashTable *digests, uint32_t rank, const ds_program *program)
{
    for (size_t i = 0; i < program->tasks.count; i++) {
        const ds_task *task = &program->tasks.items[i];

        if (task->kind == DS_TASK_COLLECTIVE) {
            get_name_digest(digests, rank, task->grouping)->hash +=
                ds_hash(ds_hash((uint64_t)task->tag << 32 | task->op) + task->bytes);
        }
    }
}

static void compare_member_digests(GHashTable *digests, const ds_group *group)
{
    const uint32_t *ranks = group->ranks.items;

    for (size_t i = 1; i < group->ranks.count; i++) {
        if (get_name_digest(digests, ranks[i], group->grouping)->hash !=
            get_name_digest(digests, ranks[0], group->grouping)->hash) {
            return;
        }
    }
    for (size_t i = 0; i < group->ranks.count; i++) {
        get_name_digest(digests, ranks[i], group->grouping)->is_consistent = true;
    }
}

void clear_inconsistent_tags(const ds_task_graph *graph, ds_program *const *programs,
                             uint32_t rank_count)
{
    g_autoptr(GHashTable) digests = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    ds_group all_ranks = {.grouping = 0};

    for (uint32_t rank = 0; rank < rank_count; rank++) {
        add_to_digests(digests, rank, programs[rank]);
        *DS_PUSH(graph->ctx, &all_ranks.ranks) = rank;
    }
    for (size_t i = 0; i <= graph->groups.count; i++) {
        compare_member_digests(digests,
                               i < graph->groups.count ? &graph->groups.items[i] : &all_ranks);
    }
    for (uint32_t rank = 0; rank < rank_count; rank++) {
        for (size_t i = 0; i < programs[rank]->tasks.count; i++) {
            ds_task *task = &programs[rank]->tasks.items[i];

            if (task->kind == DS_TASK_COLLECTIVE &&
                !get_name_digest(digests, rank, task->grouping)->is_consistent) {
                task->tag = 0;
            }
        }
    }
    ds_free(graph->ctx, all_ranks.ranks.items);
}
