/* Fault injection: dead, slow and failing links; dead and slow nodes; late and slow ranks.
 *
 * Random faults depend only on the seed, the component's name and the fabric, so every algorithm
 * sees the same faults. Ranks that are disconnected from the largest component are an input error,
 * unless `drop_isolated` is set. */
#include "faults.h"

#include <desim/network.h>
#include <glib.h>

enum { MAX_LISTED_IDS = 64 };

struct faults {
    /* Parameters. */
    ds_texts dead_links, slow_links, failing_links;
    ds_counts dead_nodes, slow_nodes, slow_ranks, late_ranks;
    uint32_t random_dead_links, random_slow_links, random_failing_links;
    uint32_t random_dead_nodes, random_slow_nodes, random_slow_ranks, random_late_ranks;
    double slowdown;
    ds_time fail_at, lateness;
    uint64_t seed;
    bool drop_isolated;

    ds_counts dead_ids, slow_ids, failing_ids; /* the selected links */
    bool has_random_fault;                     /* some random_ parameter is requested */

    /* Statistics. */
    const char *links_killed, *links_slowed, *links_failing;
    const char *nodes_killed, *ranks_dropped, *ranks_slowed, *ranks_delayed;
};

/* A count that a sweep sets to 0 is its baseline, so the related settings stay valid. */
static bool is_requested(const ds_context *ctx, const char *key)
{
    return ds_is_set(ctx, key) || ds_is_overridden(ctx, key);
}

/* Fills the lists of link ids, and adds the randomly selected ranks to the lists of nodes. */
static bool select_faults(ds_context *ctx, struct faults *faults, const ds_fabric *fabric)
{
    const struct fault_selector selector = {ctx, fabric, faults->seed};
    const struct {
        const char *key;
        uint32_t random_count;
        ds_counts *ids;
        const ds_texts *link_names; /* nullptr for a list of nodes */
        uint32_t node_limit;
    } kinds[] = {
        {"dead_links", faults->random_dead_links, &faults->dead_ids, &faults->dead_links, 0},
        {"slow_links", faults->random_slow_links, &faults->slow_ids, &faults->slow_links, 0},
        {"failing_links", faults->random_failing_links, &faults->failing_ids,
         &faults->failing_links, 0},
        {"dead_nodes", faults->random_dead_nodes, &faults->dead_nodes, nullptr, fabric->node_count},
        {"slow_nodes", faults->random_slow_nodes, &faults->slow_nodes, nullptr, fabric->node_count},
        {"slow_ranks", faults->random_slow_ranks, &faults->slow_ranks, nullptr, fabric->ranks},
        {"late_ranks", faults->random_late_ranks, &faults->late_ranks, nullptr, fabric->ranks},
    };

    for (auto kind = kinds; kind < kinds + G_N_ELEMENTS(kinds); kind++) {
        bool is_valid = kind->link_names ? select_links(&selector, kind->key, *kind->link_names,
                                                        kind->random_count, kind->ids)
                                         : select_nodes(&selector, kind->key, kind->node_limit,
                                                        kind->random_count, kind->ids);

        if (!is_valid) {
            return false;
        }
        faults->has_random_fault |= is_requested(ctx, ds_printf(ctx, "random_%s", kind->key));
    }
    return true;
}

/* Formats `ids` as links, or as numbers if `fabric` is nullptr. An empty list gives nullptr. */
static const char *format_id_list(ds_context *ctx, const ds_fabric *fabric, ds_counts ids)
{
    const char *list = nullptr;

    for (size_t i = 0; i < ds_min(ids.count, MAX_LISTED_IDS); i++) {
        const char *name = fabric ? ds_printf(ctx, "%s", ds_show_link(fabric, ids.items[i]).text)
                                  : ds_printf(ctx, "%u", ids.items[i]);

        list = list ? ds_printf(ctx, "%s, %s", list, name) : name;
    }
    return ids.count > MAX_LISTED_IDS
               ? ds_printf(ctx, "%s and %zu more", list, ids.count - MAX_LISTED_IDS)
               : list;
}

static void apply_slow_links(ds_context *ctx, struct faults *faults, ds_fabric *fabric)
{
    bool *is_slow_link = DS_NEW(ctx, bool, fabric->links.count + 1);
    bool *is_slow_node = DS_NEW(ctx, bool, fabric->node_count);
    ds_counts slowed_ids = {};

    for (size_t i = 0; i < faults->slow_ids.count; i++) {
        is_slow_link[faults->slow_ids.items[i]] = true;
    }
    for (size_t i = 0; i < faults->slow_nodes.count; i++) {
        is_slow_node[faults->slow_nodes.items[i]] = true;
    }
    for (uint32_t id = 0; id < fabric->links.count; id++) {
        ds_link *link = &fabric->links.items[id];

        if (is_slow_link[id] || is_slow_node[link->src] || is_slow_node[link->dst]) {
            link->bandwidth /= faults->slowdown;
            link->latency = ds_time_ceil((double)link->latency * faults->slowdown);
            *DS_PUSH(ctx, &slowed_ids) = id;
        }
    }
    faults->links_slowed = format_id_list(ctx, fabric, slowed_ids);
}

static void inject_faults(ds_context *ctx, struct faults *faults, ds_fabric *fabric)
{
    apply_slow_links(ctx, faults, fabric);
    for (size_t i = 0; i < faults->dead_ids.count; i++) {
        fabric->links.items[faults->dead_ids.items[i]].dead = true;
    }
    for (size_t i = 0; i < faults->failing_ids.count; i++) {
        ds_link *link = &fabric->links.items[faults->failing_ids.items[i]];

        link->fails_at = ds_min(link->fails_at, faults->fail_at);
    }
    for (size_t i = 0; i < faults->dead_nodes.count; i++) {
        fabric->nodes[faults->dead_nodes.items[i]].dead = true;
    }
    for (size_t i = 0; i < faults->slow_ranks.count; i++) {
        fabric->nodes[faults->slow_ranks.items[i]].slowdown *= faults->slowdown;
    }
    for (size_t i = 0; i < faults->late_ranks.count; i++) {
        ds_node *node = &fabric->nodes[faults->late_ranks.items[i]];

        node->late = ds_max(node->late, faults->lateness);
    }
    faults->links_killed = format_id_list(ctx, fabric, faults->dead_ids);
    faults->links_failing = format_id_list(ctx, fabric, faults->failing_ids);
    faults->nodes_killed = format_id_list(ctx, nullptr, faults->dead_nodes);
    faults->ranks_slowed = format_id_list(ctx, nullptr, faults->slow_ranks);
    faults->ranks_delayed = format_id_list(ctx, nullptr, faults->late_ranks);
}

static bool handle_isolated_ranks(ds_context *ctx, struct faults *faults, ds_fabric *fabric)
{
    ds_counts live_ranks = ds_live_ranks(ctx, fabric);

    if (live_ranks.count == 0) {
        return ds_refuse(ctx, "dead_nodes", "no rank is left alive");
    }

    ds_counts isolated_ranks = find_isolated_ranks(ctx, fabric, live_ranks);
    bool is_plural = isolated_ranks.count > 1;

    faults->ranks_dropped = format_id_list(ctx, nullptr, isolated_ranks);
    if (isolated_ranks.count > 0 && !faults->drop_isolated) {
        return ds_refuse(
            ctx, nullptr, "%s %s %s isolated from the other %zu; set drop_isolated to drop %s",
            is_plural ? "ranks" : "rank", faults->ranks_dropped, is_plural ? "are" : "is",
            live_ranks.count - isolated_ranks.count, is_plural ? "them" : "it");
    }
    for (size_t i = 0; i < isolated_ranks.count; i++) {
        fabric->nodes[isolated_ranks.items[i]].dead = true;
    }
    return true;
}

/* Returns whether the parameter `key` or its random_ form is requested. */
static bool has_fault(const ds_context *ctx, const char *key)
{
    g_autofree char *random_key = g_strconcat("random_", key, nullptr);

    return is_requested(ctx, key) || is_requested(ctx, random_key);
}

static void faults_report_usage(ds_context *ctx, void *, ds_node_usage usage)
{
    ds_report_effect(ctx, "slow_ranks random_slow_ranks", usage.reads_slowdown,
                     "the workload runs no compute task on any rank; slow_nodes slows their links");
    ds_report_effect(ctx, "late_ranks random_late_ranks", usage.reads_start_delay,
                     "the workload starts no program on any rank");
    ds_report_effect(ctx, "slowdown",
                     has_fault(ctx, "slow_links") || has_fault(ctx, "slow_nodes") ||
                         (has_fault(ctx, "slow_ranks") && usage.reads_slowdown),
                     "nothing is slow; see slow_links, slow_nodes and slow_ranks");
    ds_report_effect(ctx, "lateness", has_fault(ctx, "late_ranks") && usage.reads_start_delay,
                     "no rank is late; see late_ranks");
}

static bool faults_edit(ds_context *ctx, void *state, ds_fabric *fabric)
{
    struct faults *faults = state;

    if (!select_faults(ctx, faults, fabric)) {
        return false;
    }
    if (faults->failing_ids.count > 0 && !ds_is_set(ctx, "fail_at")) {
        return ds_refuse(ctx, "fail_at", "must be given, since there are failing links");
    }
    if (faults->late_ranks.count > 0 && !ds_is_set(ctx, "lateness")) {
        return ds_refuse(ctx, "lateness", "must be given, since there are late ranks");
    }
    /* The workload reports its usage later, if it reads any node attribute. */
    faults_report_usage(ctx, faults, (ds_node_usage){});
    ds_report_effect(ctx, "fail_at", has_fault(ctx, "failing_links"),
                     "no link fails; see failing_links");
    ds_report_effect(ctx, "drop_isolated",
                     has_fault(ctx, "dead_links") || has_fault(ctx, "dead_nodes"),
                     "no link or node is dead");
    ds_report_effect(ctx, "seed", faults->has_random_fault, "no fault is drawn at random");
    inject_faults(ctx, faults, fabric);
    if (faults->dead_ids.count + faults->dead_nodes.count == 0) {
        return true;
    }
    ds_fabric_index(fabric);
    return handle_isolated_ranks(ctx, faults, fabric);
}

#define RANDOM_COUNT_FIELD(member, noun) \
    DS_COUNT(struct faults, member, "0", "Number of additional " noun ", selected at random")

static const ds_field fields[] = {
    DS_TEXTS(struct faults, dead_links, DS_OPTIONAL,
             "Failed links: 5-6 for both directions, 5->6 for one, 5-6/1 for one lane"),
    RANDOM_COUNT_FIELD(random_dead_links, "dead edges between routers"),
    DS_COUNTS(struct faults, dead_nodes, DS_OPTIONAL,
              "Failed ranks or switches; their links fail too"),
    RANDOM_COUNT_FIELD(random_dead_nodes, "dead ranks"),
    DS_BOOL(
        struct faults, drop_isolated, "false",
        "Whether to run without the ranks that faults disconnect, instead of rejecting the input"),
    DS_TEXTS(struct faults, slow_links, DS_OPTIONAL,
             "Links whose latency is multiplied, and bandwidth divided, by slowdown"),
    RANDOM_COUNT_FIELD(random_slow_links, "slow edges between routers"),
    DS_COUNTS(struct faults, slow_nodes, DS_OPTIONAL, "Ranks or switches whose links are all slow"),
    RANDOM_COUNT_FIELD(random_slow_nodes, "ranks with slow links"),
    DS_COUNTS(struct faults, slow_ranks, DS_OPTIONAL, "Ranks that take longer to compute"),
    RANDOM_COUNT_FIELD(random_slow_ranks, "slow ranks"),
    DS_REAL(struct faults, slowdown, "2", "Slowdown factor of the slow links, nodes and ranks",
            .min = 1, .max = 1e9),
    DS_TEXTS(struct faults, failing_links, DS_OPTIONAL, "Links that fail during the run"),
    RANDOM_COUNT_FIELD(random_failing_links, "failing edges between routers"),
    DS_TIME(struct faults, fail_at, DS_OPTIONAL, "Time at which the failing links fail"),
    DS_COUNTS(struct faults, late_ranks, DS_OPTIONAL, "Ranks that start late"),
    RANDOM_COUNT_FIELD(random_late_ranks, "late ranks"),
    DS_TIME(struct faults, lateness, DS_OPTIONAL, "Start delay of the late ranks"),
    DS_INTEGER(struct faults, seed, DS_OPTIONAL,
               "Seed of the random faults; by default the graph's seed"),
    DS_STAT(struct faults, links_killed, "The dead links"),
    DS_STAT(struct faults, links_slowed, "The slow links"),
    DS_STAT(struct faults, links_failing, "The links that fail during the run"),
    DS_STAT(struct faults, nodes_killed, "The dead nodes"),
    DS_STAT(struct faults, ranks_dropped, "The isolated ranks that were dropped"),
    DS_STAT(struct faults, ranks_slowed, "The ranks that compute slowly"),
    DS_STAT(struct faults, ranks_delayed, "The ranks that start late"),
    DS_END,
};

static const ds_editor_calls editor_calls = {faults_edit, faults_report_usage};
static const ds_offer offers[] = {DS_OFFER("editor", editor_calls), DS_END};

DS_PLUGIN(faults, faults, struct faults,
          .summary = "Dead, slow and failing links and nodes; late and slow ranks",
          .fields = fields, .offers = offers);
