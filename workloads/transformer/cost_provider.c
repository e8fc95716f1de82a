/* Provides the cost callbacks of a step plan. An operator's time comes from the accelerator. A
 * communication operation's has a closed form on an ideal tiered cluster. On any other machine it
 * is simulated once, in isolation and without faults, with the graph's topology, algorithm and
 * network. */
#include "transformer.h"
#include <assert.h>
#include <math.h>
#include <string.h>

static double estimate_operator(void *user, const ds_operator *op)
{
    const struct transformer *workload = user;
    ds_accelerator accelerator = workload->accelerator;
    ds_work work = {.operators = op, .operator_count = 1};

    if (!accelerator.calls->accepts(accelerator.ctx, accelerator.state, &work)) {
        return 0;
    }
    double seconds =
        (double)accelerator.calls->estimate(accelerator.ctx, accelerator.state, &work) * 1e-12;
    double bandwidth = workload->memory_bandwidth;
    return bandwidth > 0 ? fmax(seconds, op->bytes / bandwidth) : seconds;
}

/* Returns the bytes per second that one rank reads from its memory. The step plan needs that to
 * decide how much communication and host time overlap with an operator. */
static double measure_memory_bandwidth(const struct transformer *workload)
{
    constexpr int READ_BYTES = 16 << 20;
    double seconds = simulate_memory_read(workload->ctx, workload->runtime.ctx, READ_BYTES);

    return seconds > 0 ? READ_BYTES / seconds : 0;
}

double simulate_config(const struct transformer *workload, const struct training_config *config)
{
    const ds_value *components = ds_get(ds_graph_of(workload->ctx), "components");
    ds_value *component = ds_value_copy(ds_get(components, ds_name(workload->ctx)));

    ds_value_free(ds_take(component, "search_gpus"));
    put_job_fields(component, training_config_fields, config);
    return simulate_workload(workload->ctx, workload->runtime.ctx, component);
}

static bool is_same_communication(const communication *a, const communication *b)
{
    return a->bytes == b->bytes && a->op == b->op && a->is_point_to_point == b->is_point_to_point &&
           a->stride == b->stride && a->group_size == b->group_size &&
           a->first_sender == b->first_sender;
}

/* Returns the cached timing of `comm`, and simulates it on a cache miss. */
static struct communication_timing get_timing(struct transformer *workload,
                                              const communication *comm)
{
    assert(comm->rank_count == workload->gpu_count);
    for (size_t i = 0; i < workload->timing_cache.count; i++) {
        if (is_same_communication(&workload->timing_cache.items[i].comm, comm)) {
            return workload->timing_cache.items[i].timing;
        }
    }
    if (ds_error_of(workload->ctx)->status != DS_OK) {
        return (struct communication_timing){};
    }
    struct cached_timing entry = {
        *comm, simulate_communication(workload->ctx, workload->runtime.ctx, comm)};
    *DS_PUSH(workload->ctx, &workload->timing_cache) = entry;
    return entry.timing;
}

/* The latency is the time of the same operation with one element per rank. */
static struct wire_time simulate_wire_time(void *user, const communication *comm)
{
    communication smallest = *comm;

    smallest.bytes = ds_min(comm->bytes, UINT64_C(2) * comm->group_size);
    double total = get_timing(user, comm).seconds;
    return (struct wire_time){total, fmin(total, get_timing(user, &smallest).seconds)};
}

/* A step waits for every rank of a stage, so the smallest mean of a stage's ranks is a lower bound.
 * Stages that share links here may not collide in the step, which can then be about 1% faster. */
static struct wire_time simulate_wire_time_bound(void *user, const communication *comm)
{
    struct transformer *workload = user;
    struct communication_timing timing = get_timing(workload, comm);
    uint32_t stage_size = count_stage_ranks(workload->search_config);
    double bound = timing.seconds;

    for (uint32_t first = 0; first < timing.end_count; first += stage_size) {
        double sum = 0;

        for (uint32_t rank = first; rank < first + stage_size; rank++) {
            sum += timing.end_seconds[rank];
        }
        bound = fmin(bound, sum / stage_size);
    }
    return (struct wire_time){.total = bound};
}

/* Returns rank 0's link in the dimension of `size` ranks that are `stride` apart, or nullptr if
 * that dimension is neither switched nor fully connected. */
static const ds_link *find_tier_link(const ds_fabric *fabric, uint32_t stride, uint32_t size)
{
    for (uint32_t i = fabric->out.first[0]; i < fabric->out.first[1]; i++) {
        const ds_link *link = &fabric->links.items[fabric->out.ids[i]];

        if (link->dst >= fabric->ranks && ds_link_count(fabric, link->dst, stride) > 0) {
            return link;
        }
    }
    for (uint32_t i = 1; i < size; i++) {
        if (ds_link_count(fabric, 0, i * stride) != 1) {
            return nullptr;
        }
    }
    return &fabric->links.items[ds_link_find(fabric, 0, stride, 0)];
}

/* Fills `tiers`. Returns whether every one is switched or fully connected. */
static bool read_tiers(const ds_fabric *fabric, struct cluster_tiers *tiers)
{
    bool has_supported_shapes = true;

    for (uint32_t i = 0, stride = 1; i < fabric->dimensions; stride *= fabric->extent[i++]) {
        if (fabric->extent[i] == 1) {
            continue;
        }
        const ds_link *link = find_tier_link(fabric, stride, fabric->extent[i]);
        struct tier *tier = &tiers->items[tiers->count++];

        tier->size = fabric->extent[i];
        if (link) {
            tier->has_switch = link->dst >= fabric->ranks;
            tier->bandwidth = link->bandwidth;
            tier->latency = (double)link->latency * 1e-12;
        } else {
            has_supported_shapes = false;
        }
    }
    return has_supported_shapes;
}

/* Whether a message takes exactly its links' latency + bytes / bandwidth, and reduction is free. */
static bool is_ideal_network(const struct transformer *workload)
{
    const ds_network_model *network = workload->network;
    const ds_router_delay no_delay = {};

    return network->editors.count == 0 && network->payload == 0 && network->header == 0 &&
           network->flit == 0 && network->injection == 0 && !workload->accelerator.calls->reduce &&
           memcmp(&network->router_delay, &no_delay, sizeof no_delay) == 0;
}

void bind_machine_costs(struct transformer *workload)
{
    const ds_fabric *fabric = &workload->network->fabric;
    struct machine_costs *costs = &workload->costs;

    workload->memory_bandwidth =
        has_memory_stalls(workload) ? measure_memory_bandwidth(workload) : 0;
    costs->user = workload;
    costs->estimate_operator = estimate_operator;
    costs->simulate_wire_time = simulate_wire_time;
    if (workload->tiered.calls && fabric->dimensions <= MAX_TIERS) {
        bool has_supported_shapes = read_tiers(fabric, &costs->tiers);

        if (has_supported_shapes && fabric->has_uniform_tiers && is_ideal_network(workload)) {
            costs->closed_form = workload->tiered.calls;
        }
    }
}

struct machine_costs create_lower_bound_costs(const struct transformer *workload)
{
    struct machine_costs costs = workload->costs;

    costs.use_lower_bound = costs.closed_form != nullptr;
    costs.simulate_wire_time = simulate_wire_time_bound;
    return costs;
}
