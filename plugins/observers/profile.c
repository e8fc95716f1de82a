/* Profiles a run: the utilization of each link, mean link utilization over time, the trees of the
 * first schedule, and the critical path. desim report draws these statistics. */
#include "plugins/common/time_windows.h"

#include <desim/stages.h>
#include <desim/tasks.h>
#include <glib.h>

static const char GAP_LABEL[] = "between steps (sums, barriers, late starts)";
static const char TRANSFER_LABEL[] = "transfers, with their time in queues";

enum {
    MAX_TREES = 4,
    MAX_PIECES_SEARCHED = 64, /* for one that has transfers, and so a tree */
    MAX_STEPS = 8000000,
    MAX_LIST_LENGTH = 2000, /* of a tree's edges, and of the critical path's steps */
};

/* A transfer or a task, as a candidate for the critical path. */
struct path_step {
    ds_time start, end;
    const char *task_name; /* nullptr for a transfer */
    uint32_t cause_id;
    uint32_t src, dst; /* ranks; equal for a task */
};

struct profile {
    /* Parameters. */
    ds_time interval;
    bool detail;
    uint32_t max_links;

    const ds_network_model *network;
    time_windows busy_ps;             /* summed over the links */
    DS_ARRAY(struct path_step) steps; /* indexed by activity id */
    uint32_t last_step_id;            /* the step that ends last; in a tie, the one observed last */
    bool has_too_many_steps;

    /* Statistics. */
    ds_value *link_use, *nodes, *links, *trees, *critical_path;
};

static void put_integer(ds_value *map, const char *key, uint64_t value)
{
    ds_put(map, key, ds_new_integer((int64_t)value));
}

static double compute_serialization_ps(const ds_link *link, uint64_t bytes)
{
    return (double)bytes / link->bandwidth * 1e12;
}

static void record_step(ds_context *ctx, struct profile *profile, const ds_activity *activity)
{
    if (activity->id >= MAX_STEPS) {
        profile->has_too_many_steps = true;
        return;
    }
    while (profile->steps.count <= activity->id) {
        *DS_PUSH(ctx, &profile->steps) = (struct path_step){};
    }
    struct path_step *step = &profile->steps.items[activity->id];

    *step = (struct path_step){.start = activity->start,
                               .end = activity->end,
                               .cause_id = (uint32_t)activity->cause,
                               .src = activity->where,
                               .dst = activity->peer};
    if (activity->kind == DS_ACTIVITY_TASK) {
        step->task_name = activity->name ? activity->name : "task";
        step->dst = step->src;
        /* A task that communicates only encloses its transfers; the path runs through those. */
        if (activity->bytes > 0 || activity->task_kind == DS_TASK_RECEIVE) {
            return;
        }
    }
    if (step->end >= profile->steps.items[profile->last_step_id].end) {
        profile->last_step_id = (uint32_t)activity->id;
    }
}

static void profile_observe(ds_context *ctx, void *state, const ds_activity *activity)
{
    struct profile *profile = state;

    if (activity->kind != DS_ACTIVITY_LINK) {
        record_step(ctx, profile, activity);
        return;
    }
    const ds_link *link = &profile->network->fabric.links.items[activity->where];

    add_to_time_windows(ctx, &profile->busy_ps, profile->interval, activity->start,
                        ds_max(activity->end, activity->start + 1),
                        compute_serialization_ps(link, activity->bytes));
}

/* Returns, for each step, whether its value is later an operand of a sum. The transfers of such
 * values form the reduction tree, and the others the broadcast tree. */
static bool *find_summed_values(ds_context *ctx, const ds_schedule *schedule)
{
    bool *is_summed = DS_NEW(ctx, bool, schedule->steps.count);

    for (size_t i = schedule->steps.count; i-- > 0;) {
        const ds_step *step = &schedule->steps.items[i];

        if (step->kind == DS_STEP_SUM || (is_summed[i] && step->kind != DS_STEP_INPUT)) {
            is_summed[step->a] = true;
            if (step->kind == DS_STEP_SUM || step->kind == DS_STEP_JOIN) {
                is_summed[step->b] = true;
            }
        }
    }
    return is_summed;
}

static ds_value *list_tree_edges(const ds_schedule *schedule, const bool *is_summed, uint32_t piece)
{
    const ds_step *steps = schedule->steps.items;
    ds_value *edges = ds_new_list();

    for (size_t i = 0; i < schedule->steps.count && ds_length(edges) < MAX_LIST_LENGTH; i++) {
        const ds_step *step = &steps[i];
        bool is_sent = step->kind == DS_STEP_TRANSFER || step->kind == DS_STEP_ATTACHED;

        if (is_sent && piece >= step->piece && piece - step->piece < step->count) {
            ds_value *edge = ds_append(edges, ds_new_map());

            put_integer(edge, "src", ds_member_rank(schedule, steps[step->a].member));
            put_integer(edge, "dst", ds_member_rank(schedule, step->member));
            ds_put(edge, "summed", ds_new_bool(is_summed[i]));
        }
    }
    return edges;
}

static void profile_schedule(ds_context *ctx, void *state, const ds_schedule *schedule)
{
    struct profile *profile = state;

    if (!profile->detail || profile->trees) {
        return;
    }
    bool has_stages = schedule->stages != nullptr;

    while (schedule->stages) {
        schedule = schedule->stages->list.items[0].part;
    }
    bool *is_summed = find_summed_values(ctx, schedule);
    uint32_t piece_count = ds_piece_count(schedule);

    profile->trees = ds_new_list();
    for (uint32_t piece = 0;
         piece < MIN(piece_count, MAX_PIECES_SEARCHED) && ds_length(profile->trees) < MAX_TREES;
         piece++) {
        DS_AUTO ds_value *edges = list_tree_edges(schedule, is_summed, piece);

        if (ds_length(edges) > 0) {
            ds_value *tree = ds_append(profile->trees, ds_new_map());

            put_integer(tree, "piece", piece);
            put_integer(tree, "pieces", piece_count);
            ds_put(tree, "first_stage_only", ds_new_bool(has_stages));
            ds_put(tree, "edges", g_steal_pointer(&edges));
        }
    }
    ds_free(ctx, is_summed);
}

static void report_fabric(struct profile *profile, ds_time run_time)
{
    const ds_fabric *fabric = &profile->network->fabric;

    if (profile->max_links && fabric->links.count > profile->max_links) {
        profile->links =
            ds_new_text("The fabric has more than %u links, too many to show.", profile->max_links);
        return;
    }
    profile->nodes = ds_new_list();
    for (uint32_t i = 0; i < fabric->node_count; i++) {
        ds_value *entry = ds_append(profile->nodes, ds_new_map());

        ds_put(entry, "x", ds_new_real(fabric->nodes[i].x));
        ds_put(entry, "y", ds_new_real(fabric->nodes[i].y));
        ds_put(entry, "is_rank", ds_new_bool(i < fabric->ranks));
        ds_put(entry, "dead", ds_new_bool(fabric->nodes[i].dead));
    }
    profile->links = ds_new_list();
    for (size_t i = 0; i < fabric->links.count; i++) {
        const ds_link *link = &fabric->links.items[i];
        ds_value *entry = ds_append(profile->links, ds_new_map());
        uint64_t bytes = profile->network->link_wire_bytes[i];

        put_integer(entry, "src", link->src);
        put_integer(entry, "dst", link->dst);
        put_integer(entry, "lane", link->lane);
        put_integer(entry, "bytes", bytes);
        ds_put(entry, "dead", ds_new_bool(link->dead));
        ds_put(entry, "use_fraction",
               ds_new_real(bytes ? compute_serialization_ps(link, bytes) / (double)run_time : 0));
    }
}

static void report_link_utilization(struct profile *profile, ds_time run_time)
{
    const ds_fabric *fabric = &profile->network->fabric;
    double live_link_count = 0;

    for (size_t i = 0; i < fabric->links.count; i++) {
        if (!fabric->links.items[i].dead) {
            live_link_count++;
        }
    }
    profile->link_use = ds_new_list();
    for (size_t i = 0; i * profile->interval < run_time && i < MAX_WINDOW_COUNT; i++) {
        ds_value *window = ds_append(profile->link_use, ds_new_map());
        ds_time start = i * profile->interval;
        ds_time duration = ds_min(profile->interval, run_time - start);
        double busy_ps = i < profile->busy_ps.count ? profile->busy_ps.items[i] : 0;

        put_integer(window, "start_ps", start);
        ds_put(window, "use_fraction", ds_new_real(busy_ps / live_link_count / (double)duration));
    }
}

static void add_to_total(ds_value *totals, const char *label, ds_time duration)
{
    put_integer(totals, label, (uint64_t)ds_as_integer(ds_get(totals, label)) + duration);
}

static ds_value *describe_step(const struct path_step *step, ds_time start, ds_time end)
{
    ds_value *entry = ds_new_map();

    put_integer(entry, "start_ps", start);
    put_integer(entry, "end_ps", end);
    ds_put(entry, "what",
           step->task_name ? ds_new_text("%s on rank %u", step->task_name, step->src)
                           : ds_new_text("transfer from rank %u to %u", step->src, step->dst));
    put_integer(entry, "src", step->src);
    put_integer(entry, "dst", step->dst);
    return entry;
}

/* Follows the causes back from the last step. Each step's interval is clipped to lie between the
 * end of its cause and the start of its successor. The remaining time is reported as gaps, so the
 * totals add up to `run_time`. */
static ds_value *describe_critical_path(const struct profile *profile, ds_time run_time)
{
    const struct path_step *steps = profile->steps.items;
    ds_value *path = ds_new_map();
    ds_value *totals = ds_put(path, "totals", ds_new_map());
    ds_value *last_steps = ds_put(path, "last_steps", ds_new_list());
    uint64_t step_count = 0;
    ds_time successor_start = run_time;

    for (uint32_t id = profile->last_step_id;
         id != 0 && id < profile->steps.count && step_count < MAX_STEPS; id = steps[id].cause_id) {
        const struct path_step *step = &steps[id];
        ds_time cause_end = step->cause_id < profile->steps.count ? steps[step->cause_id].end : 0;
        ds_time end = ds_min(step->end, successor_start);
        ds_time start = ds_min(ds_max(step->start, cause_end), end);

        add_to_total(totals, GAP_LABEL, successor_start - end);
        add_to_total(totals, step->task_name ? step->task_name : TRANSFER_LABEL, end - start);
        if (step_count < MAX_LIST_LENGTH) {
            ds_append(last_steps, describe_step(step, start, end));
        }
        successor_start = start;
        step_count++;
    }
    add_to_total(totals, GAP_LABEL, successor_start);
    put_integer(path, "steps", step_count);
    return path;
}

static bool profile_finish(ds_context *ctx, void *state)
{
    struct profile *profile = state;

    if (profile->network && profile->interval) {
        report_link_utilization(profile, ds_now(ctx));
    }
    if (profile->network && profile->detail) {
        report_fabric(profile, ds_now(ctx));
    }
    if (profile->has_too_many_steps) {
        profile->critical_path = ds_new_text(
            "The run has more than %d transfers and tasks, too many to follow.", MAX_STEPS);
    } else if (profile->last_step_id) {
        profile->critical_path = describe_critical_path(profile, ds_now(ctx));
    }
    return true;
}

static uint32_t profile_wants(void *state)
{
    const struct profile *profile = state;

    return (profile->interval ? DS_ACTIVITY_LINK : 0U) |
           (profile->detail ? DS_ACTIVITY_TRANSFER | DS_ACTIVITY_TASK : 0U);
}

static bool profile_setup(ds_context *ctx, void *state)
{
    const struct profile *profile = state;

    /* profile_network() overrides the first two reports. */
    ds_report_effect(ctx, "interval", false, "no network is observed");
    ds_report_effect(ctx, "max_links", false, "%s",
                     profile->detail ? "no network is observed" : "detail is false");
    ds_report_effect(ctx, nullptr, profile->detail || profile->interval > 0,
                     "with detail: false and no interval it reports nothing");
    return true;
}

static void profile_network(ds_context *ctx, void *state, const ds_network_model *model)
{
    struct profile *profile = state;

    profile->network = model;
    ds_report_effect(ctx, profile->detail ? "interval max_links" : "interval", true,
                     "a network is observed");
}

static const ds_field fields[] = {
    DS_TIME(struct profile, interval, DS_OPTIONAL,
            "Report link utilization over time, in windows of this length", .min = 1),
    DS_BOOL(struct profile, detail, "true", "Report the fabric, the trees and the critical path"),
    DS_COUNT(struct profile, max_links, "0",
             "Omit a fabric with more links than this; 0 is no limit"),
    DS_STAT(struct profile, link_use,
            "Each window's start, and the mean utilization of the live links"),
    DS_STAT(struct profile, nodes, "Each node's coordinates"),
    DS_STAT(struct profile, links, "Each link's endpoints, bytes and utilization"),
    DS_STAT(struct profile, trees, "The transfers of the first pieces of the first schedule"),
    DS_STAT(struct profile, critical_path, "Its time breakdown, and its last steps, latest first"),
    DS_END,
};

static const ds_observer_calls observer_ops = {.wants = profile_wants,
                                               .observe = profile_observe,
                                               .network = profile_network,
                                               .schedule = profile_schedule};
static const ds_offer offers[] = {DS_OFFER("observer", observer_ops), DS_END};

DS_PLUGIN(observer, profile, struct profile, .fields = fields, .offers = offers,
          .setup = profile_setup, .finish = profile_finish,
          .summary = "Link utilization, trees and the critical path of a run, for desim report");
