/* The parameter table, and the sizes and durations that follow from it and from the network. */
#include "config.h"

enum { MAX_PERIOD_COUNT = 1000000, DEFAULT_PERIOD_COUNT = 10, MIN_WARMUP_CYCLES = 1000 };

/* For the default verdict_limit. An overload of 1% is three standard deviations of a count of
 * 90,000 packets. */
constexpr uint64_t DEFAULT_LIMIT_PACKETS = 100000;
constexpr uint64_t DEFAULT_LIMIT_CROSSINGS = 200;
constexpr uint64_t DEFAULT_LIMIT_WINDOWS = 100;

#define CONFIG struct synthetic_config
const ds_field synthetic_config_fields[] = {
    DS_FIELDS(CONFIG, traffic, traffic_fields),
    DS_REAL(CONFIG, rate, "0.1", "Flits that each rank offers in a cycle"),
    DS_COUNT(CONFIG, packet_flits, "4",
             "Flits in a packet, header included. Where the network sets no `flit`, one is what "
             "the fastest link carries in a cycle",
             .min = 1, .max = 1e9),
    DS_TIME(CONFIG, warmup, DS_OPTIONAL,
            "How long traffic runs before it is measured; by default 1000 cycles, or twice the "
            "delay across the fabric if that is longer"),
    DS_TIME(CONFIG, measure, "10000cycles", "The maximum length of the measurement window"),
    DS_TIME(CONFIG, drain, DS_OPTIONAL,
            "The maximum time that traffic continues after the window, so that the measured "
            "packets arrive under load; by default `measure`"),
    DS_TIME(CONFIG, period, DS_OPTIONAL,
            "The sample period, which is also the batch length for the confidence interval; by "
            "default a tenth of `measure`"),
    DS_TIME(CONFIG, latency_limit, DS_OPTIONAL,
            "The run ends as saturated if the mean latency is above this at the end of a period"),
    DS_TIME(CONFIG, verdict_limit, DS_OPTIONAL,
            "Traffic continues while the verdict is undecided, for at most this long from the "
            "start of the window; by default the time of 100,000 packets on one link, and at most "
            "100 times `measure`"),
    DS_REAL(CONFIG, settle_latency, DS_OPTIONAL,
            "With `settle_rate`: the warm-up continues, and shortens the window, until a period "
            "changes the latency by less than this fraction"),
    DS_REAL(CONFIG, settle_rate, DS_OPTIONAL, "As `settle_latency`, for the accepted rate"),
    DS_REAL(CONFIG, stop_latency, DS_OPTIONAL,
            "With `stop_rate`: the window ends once three consecutive periods have each changed "
            "the latency by less than this fraction"),
    DS_REAL(CONFIG, stop_rate, DS_OPTIONAL, "As `stop_latency`, for the accepted rate"),
    DS_NEEDS_NETWORK(CONFIG, network),
    DS_END,
};

static bool resolve_packet_size(ds_context *ctx, struct synthetic_config *config)
{
    const ds_network_model *model = config->model;
    uint32_t flit_count = config->packet_flits;
    double rate = config->rate, max_bandwidth = 0;

    for (size_t i = 0; i < model->fabric.links.count; i++) {
        max_bandwidth = fmax(max_bandwidth, model->fabric.links.items[i].bandwidth);
    }
    config->flit_bytes = model->flit;
    if (model->flit == 0) {
        config->flit_bytes = (uint64_t)fmax(1, ceil(max_bandwidth / ds_clock_Hz(ctx) - 1e-6));
    }
    config->packet_bytes = config->flit_bytes * flit_count;
    if (config->flit_bytes > DS_SIZE_MAX / flit_count || config->packet_bytes < model->header ||
        (model->payload && config->packet_bytes - model->header > model->payload)) {
        return ds_refuse(ctx, "packet_flits",
                         "%u flits of %s must hold the network's header, and at most its payload",
                         flit_count, ds_show_size(config->flit_bytes).text);
    }
    if (rate > flit_count) {
        return ds_refuse(ctx, "rate", "%g is more than one packet of %u flits in every cycle", rate,
                         flit_count);
    }
    config->injection_probability = rate / flit_count;
    return true;
}

/* Finds a path of about the fabric's diameter by a double-sweep breadth-first search. Returns the
 * delay of its links and routers in picoseconds. */
static double estimate_longest_path(ds_context *ctx, const struct synthetic_config *config,
                                    uint32_t *hop_count)
{
    const ds_fabric *fabric = &config->model->fabric;
    uint32_t *distances = DS_NEW(ctx, uint32_t, fabric->node_count);
    uint32_t origin =
        ds_fabric_distances(fabric, config->traffic.live_ranks.items[0], false, distances);
    uint32_t node = ds_fabric_distances(fabric, origin, false, distances);
    double delay_ps = 0;

    *hop_count = distances[node];
    while (node != origin) {
        const uint32_t *link_id = &fabric->in.ids[fabric->in.first[node]];

        while (distances[fabric->links.items[*link_id].src] != distances[node] - 1) {
            link_id++;
        }
        delay_ps +=
            (double)(fabric->links.items[*link_id].latency + config->model->router_delay.crossing);
        node = fabric->links.items[*link_id].src;
    }
    return delay_ps;
}

static void report_threshold_effects(ds_context *ctx, const struct synthetic_config *config)
{
    bool has_stop_thresholds = config->stop_latency > 0 && config->stop_rate > 0;
    bool can_stop_early = config->measure_cycles > STEADY_PERIOD_COUNT * config->period_cycles;

    ds_report_effect(ctx, "settle_latency settle_rate", has_settle_thresholds(config),
                     "settle_latency and settle_rate must both be above 0");
    ds_report_effect(ctx, "stop_latency stop_rate", has_stop_thresholds && can_stop_early, "%s",
                     has_stop_thresholds ? "measure is not longer than three periods"
                                         : "stop_latency and stop_rate must both be above 0");
}

static uint64_t compute_default_verdict_limit(const struct synthetic_config *config)
{
    double required_cycles = fmax((double)(DEFAULT_LIMIT_PACKETS * config->packet_flits),
                                  DEFAULT_LIMIT_CROSSINGS * config->crossing_cycles);
    double max_cycles = fmin(DEFAULT_LIMIT_WINDOWS * (double)config->measure_cycles,
                             (double)DS_TIME_MAX / config->cycle_ps);

    return (uint64_t)fmin(required_cycles, max_cycles);
}

static bool resolve_durations(ds_context *ctx, struct synthetic_config *config)
{
    uint32_t hop_count = 0;
    double path_delay_ps = estimate_longest_path(ctx, config, &hop_count);

    config->crossing_cycles = path_delay_ps / config->cycle_ps + hop_count + config->packet_flits;
    config->measure_cycles = round_to_cycles(config, config->measure);
    if (config->measure_cycles == 0) {
        return ds_refuse(ctx, "measure", "must be at least one cycle");
    }
    if (!ds_is_set(ctx, "drain")) {
        config->drain = config->measure;
    }
    config->drain_cycles = round_to_cycles(config, config->drain);
    config->period_cycles = config->period
                                ? ds_max(1, round_to_cycles(config, config->period))
                                : ds_ceil_div(config->measure_cycles, DEFAULT_PERIOD_COUNT);
    report_threshold_effects(ctx, config);
    /* Until the links have filled, the accepted rate is too low. */
    config->warmup_cycles =
        ds_is_set(ctx, "warmup")
            ? round_to_cycles(config, config->warmup)
            : ds_max(MIN_WARMUP_CYCLES, round_to_cycles(config, ds_time_ceil(2 * path_delay_ps)));
    config->verdict_limit_cycles = ds_is_set(ctx, "verdict_limit")
                                       ? round_to_cycles(config, config->verdict_limit)
                                       : compute_default_verdict_limit(config);
    if ((config->warmup_cycles + config->measure_cycles) / config->period_cycles >
        MAX_PERIOD_COUNT) {
        return ds_refuse(ctx, "period", "the run is past the limit of %d periods; set a longer one",
                         MAX_PERIOD_COUNT);
    }
    return true;
}

bool resolve_synthetic_config(ds_context *ctx, struct synthetic_config *config)
{
    config->model = config->network.calls->model(config->network.state);
    config->cycle_ps = (double)DS_SECOND / ds_clock_Hz(ctx);
    if (!resolve_packet_size(ctx, config) ||
        !init_traffic(ctx, &config->traffic, &config->model->fabric)) {
        return false;
    }
    return resolve_durations(ctx, config);
}
