/* Records arrivals, and ends each sample period with BookSim2's convergence tests. */
#include "measurement.h"

void record_arrival(ds_context *ctx, struct measurement *measurement, const struct packet *packet,
                    ds_time now)
{
    double latency_cycles = (double)(now - packet->creation_time) / measurement->config->cycle_ps;
    uint32_t hop_count = packet->statistics.hops;

    add_to_latency_sum(&measurement->warmup_latency, latency_cycles);
    if (packet->batch_index == DS_NONE) {
        return;
    }
    measurement->hop_sum += hop_count;
    measurement->router_sum +=
        ds_max(hop_count + 1, packet->terminal_count) - packet->terminal_count;
    if (packet->statistics.departed != DS_NEVER) {
        add_to_latency_sum(&measurement->network_latency_ps,
                           (double)(now - packet->statistics.departed));
    }
    assert(measurement->outstanding_count > 0);
    measurement->outstanding_count--;
    if (measurement->outstanding_count == 0 && measurement->phase == DRAINING) {
        measurement->phase = ENDED;
    }
    record_latency(ctx, &measurement->latencies, packet->batch_index, latency_cycles);
}

static uint64_t get_arrived_bytes(const struct measurement *measurement)
{
    const ds_network *network = &measurement->config->network;

    /* The network's counter includes the traffic of other workloads. */
    if (network->calls->arrived && ds_count_components(network->ctx, "workload") == 1) {
        return network->calls->arrived(network->state);
    }
    return measurement->senders->delivered_count * measurement->config->packet_bytes;
}

/* Returns the latencies that the running estimates are based on. */
static struct latency_sum get_running_latency(const struct measurement *measurement)
{
    return measurement->phase == WARMING_UP ? measurement->warmup_latency
                                            : measurement->latencies.total;
}

/* Tests the mean of the latencies of arrived packets and the ages of flits in flight. */
static bool is_above_latency_limit(const struct measurement *measurement, uint64_t cycle)
{
    const struct synthetic_config *config = measurement->config;
    struct latency_sum arrived = get_running_latency(measurement);
    double in_flight_count = count_packets_in_flight(measurement->senders);
    double age_sum = in_flight_count * (double)cycle - measurement->senders->creation_cycle_sum;
    double mean_cycles = (arrived.sum + age_sum * config->packet_flits) /
                         (arrived.count + in_flight_count * config->packet_flits);

    return config->latency_limit > 0 &&
           mean_cycles * config->cycle_ps > (double)config->latency_limit;
}

/* Returns whether each estimate has changed by less than its threshold, as a fraction. */
static bool update_estimates(struct measurement *measurement, uint64_t cycle,
                             double latency_threshold, double rate_threshold)
{
    double old_latency = measurement->mean_latency_cycles;
    double old_rate = measurement->accepted_flit_rate;
    double flit_count = (double)(get_arrived_bytes(measurement) - measurement->start_bytes) /
                        (double)measurement->config->flit_bytes;
    struct latency_sum arrived = get_running_latency(measurement);
    uint64_t elapsed_cycles = cycle - measurement->start_cycle;
    double latency = arrived.sum / arrived.count;
    double rate = flit_count / (double)elapsed_cycles / measurement->senders->count;

    measurement->elapsed_cycles = elapsed_cycles;
    measurement->mean_latency_cycles = latency;
    measurement->accepted_flit_rate = rate;
    return fabs(latency - old_latency) < latency_threshold * latency &&
           fabs(rate - old_rate) < rate_threshold * rate;
}

static void restart_estimates(struct measurement *measurement, uint64_t cycle)
{
    measurement->start_cycle = cycle;
    measurement->start_bytes = get_arrived_bytes(measurement);
    measurement->warmup_latency = (struct latency_sum){};
}

static void open_window(struct measurement *measurement, uint64_t cycle)
{
    measurement->phase = MEASURING;
    restart_estimates(measurement, cycle);
    start_delay_series(&measurement->detector, cycle, measurement->window_end_cycle);
}

static void close_window(ds_context *ctx, struct measurement *measurement, uint64_t cycle)
{
    const struct senders *senders = measurement->senders;

    measurement->window_end_cycle = cycle;
    measurement->drain_end_cycle = cycle + measurement->config->drain_cycles;
    for (uint32_t i = 0; i < senders->count; i++) {
        if (senders->items[i].creation_cycle < cycle) {
            measurement->outstanding_count++;
        }
    }
    bool needs_drain = measurement->outstanding_count > 0 && measurement->config->drain > 0;

    measurement->phase = needs_drain ? DRAINING : ENDED;
    decide_or_extend_traffic(ctx, &measurement->detector, cycle);
}

static void end_warmup_period(struct measurement *measurement, uint64_t cycle)
{
    const struct synthetic_config *config = measurement->config;
    bool has_converged =
        update_estimates(measurement, cycle, config->settle_latency, config->settle_rate);
    bool is_last_period_next = cycle + config->period_cycles >= measurement->window_end_cycle;

    measurement->warmup_period_count++;
    if (cycle >= config->warmup_cycles &&
        (has_converged || !has_settle_thresholds(config) || is_last_period_next)) {
        open_window(measurement, cycle);
    } else if (measurement->warmup_period_count % 2 == 0) {
        restart_estimates(measurement, cycle);
    }
}

static void end_window_period(ds_context *ctx, struct measurement *measurement, uint64_t cycle)
{
    const struct synthetic_config *config = measurement->config;
    bool is_steady = update_estimates(measurement, cycle, config->stop_latency, config->stop_rate);

    measurement->steady_period_count = is_steady ? measurement->steady_period_count + 1 : 0;
    if (measurement->steady_period_count == STEADY_PERIOD_COUNT ||
        cycle >= measurement->window_end_cycle) {
        close_window(ctx, measurement, cycle);
    } else {
        measurement->batch_index++;
    }
}

/* The event is 1 ps before its cycle, so that it precedes everything in that cycle. */
static void schedule_period_end(ds_context *ctx, const struct measurement *measurement,
                                uint64_t cycle)
{
    const struct synthetic_config *config = measurement->config;
    uint64_t phase_end_cycle = measurement->drain_end_cycle;

    if (cycle < config->warmup_cycles) {
        phase_end_cycle = config->warmup_cycles;
    } else if (cycle < measurement->window_end_cycle) {
        phase_end_cycle = measurement->window_end_cycle;
    }
    uint64_t end_cycle = ds_min(cycle + config->period_cycles, phase_end_cycle);

    ds_wake_at(ctx, PERIOD_TIMER, get_cycle_time(config, end_cycle) - 1, 0, end_cycle);
}

void end_period(ds_context *ctx, struct measurement *measurement, uint64_t cycle)
{
    enum phase phase = measurement->phase;
    bool is_above_limit = phase != ENDED && is_above_latency_limit(measurement, cycle);

    if (phase == WARMING_UP && is_above_limit) {
        update_estimates(measurement, cycle, 0, 0);
    } else if (phase == WARMING_UP) {
        end_warmup_period(measurement, cycle);
    } else if (phase == MEASURING) {
        end_window_period(ctx, measurement, cycle);
    } else if (phase == DRAINING && cycle >= measurement->drain_end_cycle) {
        measurement->phase = ENDED;
    }
    if (is_above_limit) {
        set_verdict(&measurement->detector, SATURATED);
        measurement->phase = ENDED;
    }
    if (measurement->phase != ENDED) {
        schedule_period_end(ctx, measurement, cycle);
    }
}

void start_measurement(ds_context *ctx, struct measurement *measurement, struct senders *senders)
{
    const struct synthetic_config *config = senders->config;

    *measurement = (struct measurement){
        .config = config,
        .senders = senders,
        .detector = {.senders = senders, .next_sample_time = DS_NEVER},
        .window_end_cycle = config->warmup_cycles + config->measure_cycles,
        .drain_end_cycle = config->warmup_cycles + config->measure_cycles + config->drain_cycles,
    };
    if (config->warmup_cycles == 0 && !has_settle_thresholds(config)) {
        open_window(measurement, 0);
    }
    schedule_period_end(ctx, measurement, 0);
}
