/* Converts the hardware to a graph or to machine costs. In both conversions, links run at the
 * fraction of their bandwidth that collectives achieve. */
#include "calibration_parameters.h"
#include <desim/desim.h>

const char *validate_gpu_count(ds_context *ctx, const struct hardware *hardware, uint32_t gpu_count)
{
    double available_count = count_gpus(hardware, hardware->dimension_count);
    uint32_t node_size = hardware->software.node_ranks;

    if (gpu_count > available_count) {
        return ds_printf(ctx,
                         "the job needs %u GPUs, but the topology of %s has only %.0f; enlarge it, "
                         "or add a switch dimension between nodes",
                         gpu_count, hardware->name, available_count);
    }
    if (gpu_count > node_size && gpu_count % node_size != 0) {
        return ds_printf(ctx, "a job of %u GPUs does not fill whole nodes of %u", gpu_count,
                         node_size);
    }
    return nullptr;
}

/* Returns bytes per second, for one GPU. */
static ds_rate get_effective_bandwidth(const struct hardware *hardware, uint32_t dimension_index)
{
    bool is_intra_node = count_gpus(hardware, dimension_index) < hardware->software.node_ranks;

    return hardware->dimensions[dimension_index].bandwidth * 1e9 *
           (is_intra_node ? hardware->link_efficiency : hardware->network_efficiency);
}

void put_dimension_rates(const struct hardware *hardware, uint32_t dimension_index, ds_value *map,
                         const char *bandwidth_key, const char *latency_key)
{
    ds_put(map, bandwidth_key,
           ds_new_text("%.9gGB/s", get_effective_bandwidth(hardware, dimension_index) / 1e9));
    ds_put(map, latency_key, ds_new_text("%.9gns", hardware->dimensions[dimension_index].latency));
}

/* Omits the dimensions, and the ports of the outermost switch, that the job does not use. */
static ds_value *create_topology(const struct hardware *hardware, uint32_t gpu_count)
{
    static const char *const shape_names[] = {"fully-connected", "ring", "switch"};
    ds_value *topology = ds_new_map();

    ds_put_text(topology, "type", "dims");
    ds_value *levels = ds_put(topology, "levels", ds_new_list());
    uint64_t stride = 1;
    for (uint32_t i = 0; i < hardware->dimension_count && (i == 0 || stride < gpu_count); i++) {
        const struct dimension *dimension = &hardware->dimensions[i];
        uint64_t size = dimension->shape == SHAPE_SWITCH
                            ? ds_min(dimension->size, ds_ceil_div(gpu_count, stride))
                            : dimension->size;
        ds_value *level = ds_append(levels, ds_new_map());

        ds_put_text(level, "shape", shape_names[dimension->shape]);
        ds_put(level, "size", ds_new_integer((int64_t)size));
        put_dimension_rates(hardware, i, level, "bandwidth", "latency");
        stride *= size;
    }
    return topology;
}

static ds_value *create_accelerator(const ds_roofline *gpu)
{
    ds_value *accelerator = ds_new_map();

    ds_put_text(accelerator, "type", "roofline");
    ds_put(accelerator, "peak", ds_new_text("%.9gTFLOP/s", gpu->peak / 1e12));
    ds_put(accelerator, "fp8_peak", ds_new_text("%.9gTFLOP/s", gpu->fp8_peak / 1e12));
    ds_put(accelerator, "vector_peak", ds_new_text("%.9gTFLOP/s", gpu->vector_peak / 1e12));
    ds_put(accelerator, "bandwidth", ds_new_text("%.9gGB/s", gpu->bandwidth / 1e9));
    ds_put(accelerator, "capacity", ds_new_text("%lluB", (unsigned long long)gpu->capacity));
    ds_put(accelerator, "power", ds_new_text("%.6gW", gpu->power));
    ds_put(accelerator, "idle_power", ds_new_text("%.6gW", gpu->idle_power));
    return accelerator;
}

ds_value *create_training_graph(const struct hardware *hardware, const struct job *job,
                                uint32_t gpu_count)
{
    ds_value *graph = ds_graph_new();
    ds_value *components = ds_put(graph, "components", ds_new_map());

    ds_put(components, "topology", create_topology(hardware, gpu_count));
    ds_put_text(ds_put(components, "collective", ds_new_map()), "type", "cluster");
    /* The packet network would block a small message behind a large one (head-of-line blocking). */
    ds_put_text(ds_put(components, "network", ds_new_map()), "type", "flow");
    ds_value *accelerator =
        ds_put(components, "accelerator", create_accelerator(&hardware->roofline));
    ds_value *workload = ds_put(components, "workload", ds_new_map());

    ds_put_text(workload, "type", "transformer");
    put_job_fields(workload, transformer_model_fields, &job->model);
    put_job_fields(workload, training_config_fields, &job->config);
    ds_put(workload, "node_ranks", ds_new_integer(hardware->software.node_ranks));
    for (auto parameter = calibration_parameters; parameter->name; parameter++) {
        if (parameter->owner != OWNER_LINKS) {
            put_parameter(parameter->owner == OWNER_ACCELERATOR ? accelerator : workload, hardware,
                          parameter);
        }
    }
    return graph;
}

static double estimate_operator(void *user, const ds_operator *op)
{
    return estimate_operator_time(user, op).seconds;
}

/* A ring of more than 3 GPUs is modeled as a switch, since a bidirectional ring saturates both. */
struct machine_costs create_machine_costs(struct hardware *hardware)
{
    static const struct tiered_collective_ops closed_form = {estimate_cluster_wire_time};
    struct machine_costs costs = {.software = hardware->software,
                                  .user = &hardware->roofline,
                                  .estimate_operator = estimate_operator,
                                  .closed_form = &closed_form};

    for (uint32_t i = 0; i < hardware->dimension_count; i++) {
        const struct dimension *dimension = &hardware->dimensions[i];
        bool is_ring = dimension->shape == SHAPE_RING && dimension->size > 3;
        bool has_switch = dimension->shape == SHAPE_SWITCH || is_ring;

        if (dimension->size > 1) {
            costs.tiers.items[costs.tiers.count++] = (struct tier){
                .size = dimension->size,
                .has_switch = has_switch,
                .bandwidth =
                    get_effective_bandwidth(hardware, i) / (has_switch ? 1 : dimension->size - 1),
                .latency = dimension->latency * (is_ring ? 0.5e-9 : 1e-9),
            };
        }
    }
    return costs;
}
