/* Rates are max-min fair if and only if no resource is overloaded and every flow has a bottleneck:
 * a saturated resource on which no other flow is faster. A rate change can therefore invalidate
 * only the resources that it overloads and those that are some flow's bottleneck. Such a resource
 * is rebalanced by water-filling: its flows get equal rates, except that a flow with a lower rate
 * at another bottleneck keeps that rate. This may invalidate further resources. Any order converges
 * to the same rates, but in ascending order of fair share, as in progressive filling, few flows
 * change twice.
 *
 * Only for speed, the inner loops use arithmetic on booleans, because branches there would be
 * unpredictable. MIN() and MAX() replace fmin() and fmax(), which are library calls. */
#include "max_min.h"

#include <glib.h>
#include <math.h>

/* The relative difference below which rates count as equal, to absorb rounding errors. */
constexpr double TOLERANCE = 1e-12;

void max_min_init(ds_context *ctx, struct max_min_solver *solver, const double *capacities,
                  size_t resource_count)
{
    solver->ctx = ctx;
    solver->resources = DS_NEW(ctx, struct resource, resource_count);
    /* add_load() writes one element past the count. */
    solver->dirty_resource_ids = (ds_counts){.items = DS_NEW(ctx, uint32_t, resource_count + 1),
                                             .capacity = resource_count + 1};
    for (size_t id = 0; id < resource_count; id++) {
        solver->resources[id] =
            (struct resource){.capacity = capacities[id], .queued_bucket = NO_BUCKET};
        solver->queue.max_key = ds_max(solver->queue.max_key, quantize_rate(capacities[id]));
    }
}

static inline bool is_different_rate(double a, double b)
{
    return fabs(a - b) > b * TOLERANCE;
}

static inline bool is_overloaded(const struct resource *resource)
{
    return resource->load > resource->capacity * (1 + TOLERANCE);
}

static inline bool may_need_rebalancing(const struct resource *resource)
{
    return (resource->bottlenecked_count > 0) | is_overloaded(resource);
}

/* Adds `rate` to the load along a flow's path, and marks resources that may need rebalancing. */
static inline void add_load(struct max_min_solver *solver, uint32_t flow_id, double rate)
{
    const uint32_t *path = max_min_get_path(solver, flow_id);
    const uint32_t path_length = solver->flows.items[flow_id].path_length;
    struct resource *resources = solver->resources;
    uint32_t *dirty_ids = solver->dirty_resource_ids.items;
    size_t dirty_count = solver->dirty_resource_ids.count;

    for (uint32_t i = 0; i < path_length; i++) {
        struct resource *resource = &resources[path[i]];

        resource->load += rate;

        bool becomes_dirty = may_need_rebalancing(resource) & !resource->is_dirty;

        resource->is_dirty |= becomes_dirty;
        dirty_ids[dirty_count] = path[i];
        dirty_count += becomes_dirty;
    }
    solver->dirty_resource_ids.count = dirty_count;
}

static inline void mark_flow_changed(struct max_min_solver *solver, uint32_t flow_id)
{
    if (!solver->flows.items[flow_id].is_changed) {
        solver->flows.items[flow_id].is_changed = true;
        *DS_PUSH(solver->ctx, &solver->changed_flow_ids) = flow_id;
    }
}

/* Makes the allocated rate the flow's current rate, and updates its completion time. */
static inline void apply_allocation(struct max_min_solver *solver, uint32_t flow_id, ds_time now)
{
    struct flow *flow = &solver->flows.items[flow_id];

    flow->remaining_bytes -= flow->rate * (double)(int64_t)(now - flow->update_time);
    flow->update_time = now;
    flow->rate = solver->allocations.items[flow_id].rate;
    assert(flow->rate >= 0); /* 0 only if it underflows, which exceeds the time limit */
    completion_heap_update(
        solver->ctx, &solver->completions, flow_id, now,
        flow->remaining_bytes > 0 ? ds_time_ceil(flow->remaining_bytes / flow->rate) : 0);
}

static inline void remove_stale_refs(const struct max_min_solver *solver, struct resource *resource)
{
    struct flow_ref *refs = resource->refs;
    const uint32_t ref_count = resource->ref_count;
    uint32_t live_count = 0;

    for (uint32_t i = 0; i < ref_count; i++) {
        struct flow_ref ref = refs[i];

        refs[live_count] = ref;
        live_count += solver->allocations.items[ref.flow_id].generation == ref.generation;
    }
    assert(live_count == resource->flow_count);
    resource->ref_count = live_count;
}

/* ---- Arrivals and departures ---- */

uint32_t max_min_create_flow(struct max_min_solver *solver, const uint32_t *path,
                             uint32_t hop_count, uint32_t extra_resource_id)
{
    uint32_t flow_id = POOL_ACQUIRE(solver->ctx, &solver->flows);
    struct flow *flow = &solver->flows.items[flow_id];

    if (flow_id == solver->allocations.count) {
        *DS_PUSH(solver->ctx, &solver->allocations) = (struct allocation){};
        completion_heap_add_id(solver->ctx, &solver->completions);
    }
    flow->path_length = extra_resource_id == DS_NONE ? hop_count : hop_count + 1;
    if (flow->path_capacity < flow->path_length) {
        flow->path_capacity = MAX(flow->path_length, 2 * flow->path_capacity);
        flow->path_offset = solver->paths.count;
        for (uint32_t i = 0; i < flow->path_capacity; i++) {
            *DS_PUSH(solver->ctx, &solver->paths) = 0;
        }
    }
    for (uint32_t i = 0; i < flow->path_length; i++) {
        solver->paths.items[flow->path_offset + i] = i < hop_count ? path[i] : extra_resource_id;
    }
    return flow_id;
}

/* Frees an entry in a full list of flows, by compaction if most entries are stale. */
static void reserve_flow_ref(struct max_min_solver *solver, struct resource *resource)
{
    if (2 * resource->flow_count < resource->ref_capacity) {
        remove_stale_refs(solver, resource);
        return;
    }
    uint32_t capacity = 2 * resource->ref_capacity + 4;

    resource->ref_capacity = capacity;
    resource->refs = ds_resize(solver->ctx, resource->refs, capacity, sizeof *resource->refs);
    if (capacity > solver->scratch_capacity) {
        solver->scratch_capacity = capacity;
        solver->demands = ds_resize(solver->ctx, solver->demands, capacity, sizeof(double));
        solver->reallocated_flow_ids =
            ds_resize(solver->ctx, solver->reallocated_flow_ids, capacity, sizeof(uint32_t));
    }
}

/* Adds a new flow to its resources' lists. Its initial allocation is the lowest of its equal
 * shares. Returns whether it is the only flow on all of them. */
static bool attach_flow(struct max_min_solver *solver, uint32_t flow_id)
{
    const uint32_t *path = max_min_get_path(solver, flow_id);
    const uint32_t path_length = solver->flows.items[flow_id].path_length;
    struct allocation allocation = {.rate = INFINITY,
                                    .bottleneck_id = path[0],
                                    .generation = solver->allocations.items[flow_id].generation};
    bool is_alone = true;

    for (uint32_t i = 0; i < path_length; i++) {
        struct resource *resource = &solver->resources[path[i]];
        bool is_shared = resource->flow_count > 0;
        double equal_share = resource->capacity / (resource->flow_count + 1);

        /* An idle resource may have stale entries and load. */
        resource->ref_count *= is_shared;
        resource->load *= is_shared;
        if (resource->ref_count == resource->ref_capacity) {
            reserve_flow_ref(solver, resource);
        }
        resource->refs[resource->ref_count++] = (struct flow_ref){flow_id, allocation.generation};
        resource->flow_count++;
        allocation.bottleneck_id =
            equal_share < allocation.rate ? path[i] : allocation.bottleneck_id;
        allocation.rate = MIN(equal_share, allocation.rate);
        is_alone &= !is_shared;
    }

    struct resource *bottleneck = &solver->resources[allocation.bottleneck_id];

    if (bottleneck->bottlenecked_count == 0 || allocation.rate < bottleneck->fair_share) {
        bottleneck->fair_share = allocation.rate;
    }
    bottleneck->bottlenecked_count++;
    solver->allocations.items[flow_id] = allocation;
    return is_alone;
}

void max_min_start_flow(struct max_min_solver *solver, uint32_t flow_id, ds_time now, double bytes)
{
    struct flow *flow = &solver->flows.items[flow_id];
    const struct allocation *allocation = &solver->allocations.items[flow_id];

    flow->remaining_bytes = bytes;
    flow->rate = 0;
    flow->update_time = now;
    completion_heap_record_start(&solver->completions, flow_id);
    if (attach_flow(solver, flow_id)) {
        for (uint32_t i = 0; i < flow->path_length; i++) {
            solver->resources[max_min_get_path(solver, flow_id)[i]].load = allocation->rate;
        }
        apply_allocation(solver, flow_id, now);
    } else {
        add_load(solver, flow_id, allocation->rate);
        mark_flow_changed(solver, flow_id);
        solver->needs_solve = true;
    }
}

void max_min_end_flow(struct max_min_solver *solver, uint32_t flow_id)
{
    const uint32_t *path = max_min_get_path(solver, flow_id);
    const uint32_t path_length = solver->flows.items[flow_id].path_length;
    struct allocation *allocation = &solver->allocations.items[flow_id];
    bool was_alone = true;

    completion_heap_remove(&solver->completions, flow_id);
    POOL_RELEASE(&solver->flows, flow_id);
    allocation->generation++;
    assert(solver->resources[allocation->bottleneck_id].bottlenecked_count > 0);
    solver->resources[allocation->bottleneck_id].bottlenecked_count--;
    for (uint32_t i = 0; i < path_length; i++) {
        was_alone &= --solver->resources[path[i]].flow_count == 0;
    }
    /* attach_flow() resets the load of an idle resource. */
    if (!was_alone) {
        add_load(solver, flow_id, -allocation->rate);
        solver->needs_solve = true;
    }
}

/* ---- Solving ---- */

static inline void enqueue_resource(struct max_min_solver *solver, uint32_t resource_id,
                                    uint32_t bucket)
{
    solver->resources[resource_id].queued_bucket = bucket;
    bucket_queue_push(solver->ctx, &solver->queue, resource_id, bucket);
}

/* Queues each dirty resource at the lowest rate at which it may need rebalancing. Each of them has
 * a flow with an allocated rate of at least `known_rate`. */
static inline void enqueue_dirty_resources(struct max_min_solver *solver, double known_rate)
{
    for (size_t i = 0; i < solver->dirty_resource_ids.count; i++) {
        uint32_t resource_id = solver->dirty_resource_ids.items[i];
        struct resource *resource = &solver->resources[resource_id];
        /* Two lower bounds on the fair share of an overloaded resource: an equal split, and the
         * rate that remains if the known flow alone absorbs the overload. */
        double equal_share = resource->capacity / MAX(resource->flow_count, 1);
        double reduced_rate = known_rate - (resource->load - resource->capacity);
        uint32_t overload_bucket =
            bucket_queue_find_bucket(&solver->queue, MAX(equal_share, reduced_rate)) |
            (is_overloaded(resource) ? 0U : NO_BUCKET);
        uint32_t bottleneck_bucket =
            bucket_queue_find_bucket(&solver->queue, resource->fair_share) |
            (resource->bottlenecked_count > 0 ? 0U : NO_BUCKET);
        uint32_t bucket = MIN(overload_bucket, bottleneck_bucket);

        resource->is_dirty = false;
        if (bucket < NO_BUCKET && bucket < resource->queued_bucket) {
            enqueue_resource(solver, resource_id, bucket);
        }
    }
    solver->dirty_resource_ids.count = 0;
}

/* Fills solver->demands with the rates of the resource's flows that have another bottleneck, and
 * returns their number. It also recomputes the load, so that rounding errors do not accumulate. */
static uint32_t collect_demands(struct max_min_solver *solver, uint32_t resource_id)
{
    struct resource *resource = &solver->resources[resource_id];
    uint32_t demand_count = 0;
    double load = 0;

    if (resource->ref_count > resource->flow_count) {
        remove_stale_refs(solver, resource);
    }
    for (uint32_t i = 0; i < resource->flow_count; i++) {
        const struct allocation *allocation = &solver->allocations.items[resource->refs[i].flow_id];

        solver->demands[demand_count] = allocation->rate;
        demand_count += allocation->bottleneck_id != resource_id;
        load += allocation->rate;
    }
    /* The sum is lower if a flow crosses its bottleneck twice. */
    assert(demand_count + resource->bottlenecked_count <= resource->flow_count);
    resource->load = load;
    return demand_count;
}

/* Water-filling: returns the rate r that saturates the resource if the flows bottlenecked there get
 * r, and every other flow gets min(r, its allocated rate). INFINITY if no r saturates it. */
static double compute_fair_share(struct max_min_solver *solver, uint32_t resource_id)
{
    double *demands = solver->demands;
    uint32_t demand_count = collect_demands(solver, resource_id);
    uint32_t unsatisfied_count = solver->resources[resource_id].flow_count;
    double remaining_capacity = solver->resources[resource_id].capacity;
    double fair_share = 0;
    uint32_t previous_count;

    do {
        if (unsatisfied_count == 0) {
            return INFINITY;
        }
        fair_share = MAX(fair_share, remaining_capacity / unsatisfied_count);
        previous_count = demand_count;
        demand_count = 0;
        for (uint32_t i = 0; i < previous_count; i++) {
            double demand = demands[i];
            bool is_satisfied = demand < fair_share * (1 - TOLERANCE);

            remaining_capacity -= demand * is_satisfied;
            demands[demand_count] = demand;
            demand_count += !is_satisfied;
        }
        unsatisfied_count -= previous_count - demand_count;
    } while (demand_count < previous_count);
    return fair_share;
}

/* Fills solver->reallocated_flow_ids with the resource's flows whose rates a new `fair_share`
 * changes, and returns their number. */
static uint32_t collect_reallocated_flows(struct max_min_solver *solver, uint32_t resource_id,
                                          double fair_share)
{
    const struct resource *resource = &solver->resources[resource_id];
    const uint32_t flow_count = resource->flow_count;
    uint32_t count = 0;

    for (uint32_t i = 0; i < flow_count; i++) {
        uint32_t flow_id = resource->refs[i].flow_id;
        const struct allocation *allocation = &solver->allocations.items[flow_id];

        solver->reallocated_flow_ids[count] = flow_id;
        count += is_different_rate(fair_share, allocation->rate) &
                 ((allocation->bottleneck_id == resource_id) | (allocation->rate > fair_share));
    }
    for (uint32_t i = 0; i < count; i++) {
        __builtin_prefetch(max_min_get_path(solver, solver->reallocated_flow_ids[i]));
    }
    return count;
}

static void set_fair_share(struct max_min_solver *solver, uint32_t resource_id, double fair_share)
{
    struct resource *resource = &solver->resources[resource_id];
    uint32_t count = collect_reallocated_flows(solver, resource_id, fair_share);

    resource->fair_share = fair_share;
    resource->is_dirty = true; /* so that add_load() does not list this resource */
    for (uint32_t i = 0; i < count; i++) {
        uint32_t flow_id = solver->reallocated_flow_ids[i];
        struct allocation *allocation = &solver->allocations.items[flow_id];

        solver->resources[allocation->bottleneck_id].bottlenecked_count--;
        resource->bottlenecked_count++;
        add_load(solver, flow_id, fair_share - allocation->rate);
        allocation->bottleneck_id = resource_id;
        allocation->rate = fair_share;
        mark_flow_changed(solver, flow_id);
    }
    resource->is_dirty = false;
    enqueue_dirty_resources(solver, fair_share);
}

static void rebalance_resource(struct max_min_solver *solver, uint32_t resource_id)
{
    const struct resource *resource = &solver->resources[resource_id];
    double fair_share = compute_fair_share(solver, resource_id);
    double lowest_rate = fair_share;

    if (resource->bottlenecked_count > 0) {
        lowest_rate = MIN(fair_share, resource->fair_share);
    }
    uint32_t bucket = bucket_queue_find_bucket(&solver->queue, lowest_rate);

    /* Defer it behind any resource with a lower fair share, which may reduce its load. */
    if (bucket_queue_find_lowest(&solver->queue) < bucket) {
        enqueue_resource(solver, resource_id, bucket);
    } else {
        set_fair_share(solver, resource_id, fair_share);
    }
}

void max_min_solve(struct max_min_solver *solver, ds_time now)
{
    uint32_t bucket;

    enqueue_dirty_resources(solver, 0);
    while ((bucket = bucket_queue_find_lowest(&solver->queue)) != NO_BUCKET) {
        uint32_t resource_id = bucket_queue_pop(&solver->queue, bucket);
        struct resource *resource = &solver->resources[resource_id];
        /* An item is stale if its resource was queued again in a lower bucket. */
        bool is_current = resource->queued_bucket == bucket;

        resource->queued_bucket = is_current ? NO_BUCKET : resource->queued_bucket;
        if (is_current & may_need_rebalancing(resource)) {
            rebalance_resource(solver, resource_id);
        }
    }
    for (size_t i = 0; i < solver->changed_flow_ids.count; i++) {
        uint32_t flow_id = solver->changed_flow_ids.items[i];
        struct flow *flow = &solver->flows.items[flow_id];

        flow->is_changed = false;
        if (is_different_rate(solver->allocations.items[flow_id].rate, flow->rate)) {
            apply_allocation(solver, flow_id, now);
        }
    }
    solver->queue.items.count = 0;
    solver->changed_flow_ids.count = 0;
    solver->needs_solve = false;
}
