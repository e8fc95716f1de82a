/* Assigns turns to the VC layers of explicit_paths.h, greedily in the order of declaration. A turn
 * is passed as a pointer to its two link ids. */
#include "explicit_paths.h"
#include "plugins/common/pair_key.h"

static_assert((uint64_t)DS_MAX_VCS * DS_MAX_LINKS <= UINT32_MAX);

struct layer_builder {
    struct explicit_paths *paths;
    DS_ARRAY(ds_counts *) successors; /* the channel dependency graphs: by layer, then by link */
    GHashTable *rejected_turns;
    uint64_t *last_search; /* by link: the last search that reached it */
    uint64_t search_count;
    ds_counts stack;
};

static void *make_turn_key(uint32_t layer, const uint32_t *turn)
{
    return make_pair_key(layer * DS_MAX_LINKS + turn[0], turn[1]);
}

static bool is_between_routers(const struct explicit_paths *paths, uint32_t link)
{
    const ds_fabric *fabric = &paths->model->fabric;

    return ds_joins_routers(fabric, &fabric->links.items[link]);
}

/* A terminal's link has a source or a sink at one end, so it is in no dependency cycle. */
static bool is_dependency(const struct explicit_paths *paths, const uint32_t *turn)
{
    return is_between_routers(paths, turn[0]) && is_between_routers(paths, turn[1]);
}

/* Depth-first search in the dependency graph of one layer. */
static bool is_reachable(struct layer_builder *builder, uint32_t layer, uint32_t start_link,
                         uint32_t target_link)
{
    ds_context *ctx = builder->paths->model->ctx;

    builder->search_count++;
    builder->stack.count = 0;
    *DS_PUSH(ctx, &builder->stack) = start_link;
    while (builder->stack.count > 0) {
        uint32_t link = builder->stack.items[--builder->stack.count];
        const ds_counts *successors = &builder->successors.items[layer][link];

        if (link == target_link) {
            return true;
        }
        for (size_t i = 0; i < successors->count; i++) {
            if (builder->last_search[successors->items[i]] != builder->search_count) {
                builder->last_search[successors->items[i]] = builder->search_count;
                *DS_PUSH(ctx, &builder->stack) = successors->items[i];
            }
        }
    }
    return false;
}

/* Adds a turn to a layer unless it would close a cycle. Returns whether the layer permits it. */
static bool try_permit_turn(struct layer_builder *builder, uint32_t layer, const uint32_t *turn)
{
    struct explicit_paths *paths = builder->paths;
    void *key = make_turn_key(layer, turn);

    if (g_hash_table_contains(paths->permitted_turns, key)) {
        return true;
    }
    if (g_hash_table_contains(builder->rejected_turns, key) ||
        is_reachable(builder, layer, turn[1], turn[0])) {
        g_hash_table_add(builder->rejected_turns, key);
        return false;
    }
    g_hash_table_add(paths->permitted_turns, key);
    *DS_PUSH(paths->model->ctx, &builder->successors.items[layer][turn[0]]) = turn[1];
    return true;
}

static void add_path_to_layers(struct layer_builder *builder, struct explicit_path path)
{
    const struct explicit_paths *paths = builder->paths;
    ds_context *ctx = paths->model->ctx;
    uint32_t layer = 0;

    for (uint32_t i = 0; i < path.hop_count && layer < DS_MAX_VCS; i++) {
        if (i > 0 && is_dependency(paths, &path.links[i - 1]) &&
            !try_permit_turn(builder, layer, &path.links[i - 1])) {
            layer++;
        }
        if (layer == builder->successors.count && is_between_routers(paths, path.links[i])) {
            *DS_PUSH(ctx, &builder->successors) =
                DS_NEW(ctx, ds_counts, paths->model->fabric.links.count);
        }
    }
}

/* Sets permitted_turns and layer_count. */
static void assign_turns_to_layers(struct explicit_paths *paths)
{
    const ds_network_model *model = paths->model;
    ds_hop *hops = DS_NEW(model->ctx, ds_hop, model->routing_traits.max_hops + 1);
    g_autoptr(GHashTable) rejected_turns = g_hash_table_new(nullptr, nullptr);
    struct layer_builder builder = {
        .paths = paths,
        .rejected_turns = rejected_turns,
        .last_search = DS_NEW(model->ctx, uint64_t, model->fabric.links.count),
    };

    paths->permitted_turns = g_hash_table_new(nullptr, nullptr);
    for (size_t i = 0; i < paths->declared.count; i++) {
        struct explicit_path path = paths->declared.items[i];

        if (!ds_is_routed_path(model, path.links, path.hop_count, hops)) {
            add_path_to_layers(&builder, path);
        }
    }
    paths->layer_count = (uint32_t)builder.successors.count;
}

bool build_path_layers(struct explicit_paths *paths, const ds_network_model *model,
                       ds_router_traits traits)
{
    uint32_t available_vcs = DS_MAX_VCS - model->vcs;

    paths->model = model;
    paths->routing_vc_mask = UINT64_MAX >> available_vcs;
    if (model->has_automatic_vcs && paths->declared.count > 0) {
        assign_turns_to_layers(paths);
    }
    if (paths->layer_count == 0) {
        return true;
    }
    if (paths->layer_count > available_vcs) {
        return ds_refuse(
            model->ctx, nullptr,
            "to be free of deadlock, the schedule's paths need at least %u virtual "
            "channels in addition to the routing's %u, and the limit is %d in all; set "
            "router.vcs to run without that guarantee",
            paths->layer_count, model->vcs, DS_MAX_VCS);
    }
    uint32_t class_vcs = ds_needs_tail_credit_vcs(traits) ? model->vcs : ds_count_class_vcs(traits);

    paths->vcs_per_layer = (uint32_t)ds_min(class_vcs, available_vcs / paths->layer_count);
    return true;
}

bool needs_path_layers(const struct explicit_paths *paths, struct explicit_path path, ds_hop *hops)
{
    return paths->layer_count > 0 && path.hop_count > 1 &&
           !ds_is_routed_path(paths->model, path.links, path.hop_count, hops);
}

static ds_hop get_layered_hop(const struct explicit_paths *paths, struct explicit_path path,
                              uint32_t index, uint32_t layer)
{
    const uint32_t *link = &path.links[index];

    /* Only a path that was not declared can need a layer above the last. */
    if (index > 0 && layer + 1 < paths->layer_count && is_dependency(paths, link - 1) &&
        !g_hash_table_contains(paths->permitted_turns, make_turn_key(layer, link - 1))) {
        layer++;
    }
    uint64_t first_layer_mask = (UINT64_MAX >> (DS_MAX_VCS - paths->vcs_per_layer))
                                << paths->model->vcs;

    return (ds_hop){
        .link = *link, .stage = layer, .vcs = first_layer_mask << layer * paths->vcs_per_layer};
}

ds_hop get_explicit_hop(const struct explicit_paths *paths, struct explicit_path path,
                        uint32_t index, const ds_route *route, ds_hop *hops)
{
    const ds_network_model *model = paths->model;
    ds_hop hop = {.link = path.links[index], .vcs = UINT64_MAX, .priority = UINT32_MAX};
    uint32_t count = 0;

    if (path.is_layered) {
        return get_layered_hop(paths, path, index, route->stage);
    }
    if (path.hop_count > 1 && !model->routing_traits.indirect) {
        count = model->routing.calls->next(model->routing.state,
                                           model->fabric.links.items[hop.link].src, route, hops);
    }
    /* Of the routing's hops on this link, the lowest priority is the escape channel. */
    for (uint32_t i = 0; i < count; i++) {
        if (hops[i].link == hop.link && hops[i].priority < hop.priority) {
            hop = hops[i];
        }
    }
    hop.vcs &= paths->routing_vc_mask;
    return hop;
}

bool check_explicit_paths(const struct explicit_paths *paths, ds_value *report)
{
    const ds_network_model *model = paths->model;
    ds_hop *hops = DS_NEW(model->ctx, ds_hop, model->routing_traits.max_hops + 1);
    DS_ARRAY(ds_channel_dependency) dependencies = {};

    for (size_t i = 0; i < paths->declared.count; i++) {
        struct explicit_path path = paths->declared.items[i];
        ds_route route = {.dst = model->fabric.links.items[path.links[path.hop_count - 1]].dst,
                          .via = DS_NONE};
        ds_hop held = {};

        path.is_layered = needs_path_layers(paths, path, hops);
        for (uint32_t index = 0; index < path.hop_count; index++) {
            ds_hop requested = get_explicit_hop(paths, path, index, &route, hops);

            if (index > 0 && is_dependency(paths, &path.links[index - 1])) {
                *DS_PUSH(model->ctx, &dependencies) =
                    (ds_channel_dependency){held.link, requested.link, held.vcs, requested.vcs};
            }
            held = requested;
            route.stage = requested.stage;
        }
    }
    return ds_network_check_dependencies(model->ctx, model, dependencies.items, dependencies.count,
                                         report);
}
