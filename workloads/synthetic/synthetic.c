/* Open-loop synthetic traffic, on any network. In each cycle, each rank creates a packet with
 * probability rate / packet_flits, and its latency counts from that cycle. Traffic continues until
 * the measured packets have arrived and the saturation verdict is decided. Then the network
 * empties, which exposes any deadlock. */
#include "measurement.h"

struct synthetic_statistics {
    const char *verdict;
    bool verdict_limit_reached;
    uint64_t packets, measured_cycles;
    double offered_flit_rate, accepted_flit_rate;
    double packet_latency_cycles, packet_latency_ci95_cycles;
    double packet_latency_p50_cycles, packet_latency_p99_cycles;
    double network_latency_cycles, hops, routers_crossed;
};

struct synthetic {
    struct synthetic_config config;
    struct senders senders;
    struct measurement measurement;
    struct synthetic_statistics statistics;
};

/* A sender is free: it injects its next packet, waits for the packet's creation, or stops. */
static void handle_create_timer(ds_context *ctx, void *state, const ds_event *event)
{
    struct synthetic *synthetic = state;
    struct measurement *measurement = &synthetic->measurement;
    struct sender *sender = &synthetic->senders.items[event->tag];
    enum phase phase = measurement->phase;
    uint64_t cycle = sender->creation_cycle;

    if ((phase == ENDED || cycle >= measurement->drain_end_cycle) &&
        cycle >= measurement->detector.extension_end_cycle) {
        sender->is_stopped = true;
        return;
    }
    if (sender->creation_time > event->time) {
        ds_wake_at(ctx, CREATE_TIMER, sender->creation_time, event->tag, 0);
        return;
    }
    bool is_measured =
        (phase == MEASURING || phase == DRAINING) && cycle < measurement->window_end_cycle;

    update_delay_series(&measurement->detector, event->time);
    inject_packet(ctx, &synthetic->senders, event->tag,
                  is_measured ? measurement->batch_index : DS_NONE);
    /* After the window, a sender's last measured packet replaces the sender in the count. */
    if (is_measured &&
        (phase == MEASURING || sender->creation_cycle < measurement->window_end_cycle)) {
        measurement->outstanding_count++;
    }
}

static void handle_arrive_timer(ds_context *ctx, void *state, const ds_event *event)
{
    struct synthetic *synthetic = state;
    const struct packet *packet = synthetic->senders.packets.items[event->tag];

    update_delay_series(&synthetic->measurement.detector, event->time);
    record_arrival(ctx, &synthetic->measurement, packet, event->time);
    release_packet(&synthetic->senders, event->tag);
}

static void handle_period_timer(ds_context *ctx, void *state, const ds_event *event)
{
    end_period(ctx, &((struct synthetic *)state)->measurement, event->data);
}

static void handle_verdict_timer(ds_context *ctx, void *state, const ds_event *event)
{
    struct saturation_detector *detector = &((struct synthetic *)state)->measurement.detector;

    if (detector->verdict == UNDECIDED) {
        decide_or_extend_traffic(ctx, detector, event->data);
    }
}

static bool synthetic_setup(ds_context *ctx, void *state)
{
    return resolve_synthetic_config(ctx, &((struct synthetic *)state)->config);
}

static bool synthetic_start(ds_context *ctx, void *state)
{
    struct synthetic *synthetic = state;

    start_senders(ctx, &synthetic->senders, &synthetic->config);
    start_measurement(ctx, &synthetic->measurement, &synthetic->senders);
    return true;
}

static void synthetic_report_pending_work(ds_context *ctx, void *state)
{
    const struct synthetic *synthetic = state;
    uint32_t in_flight_count = count_packets_in_flight(&synthetic->senders);

    if (synthetic->measurement.phase != ENDED) {
        ds_waiting(ctx, "the measurement has not ended");
    } else if (synthetic->measurement.outstanding_count > 0 && in_flight_count > 0) {
        ds_waiting(ctx, "%u packets have not arrived", in_flight_count);
    }
}

static bool synthetic_finish(ds_context *ctx, void *state)
{
    static const char *const verdicts[] = {[STABLE] = "stable", [SATURATED] = "saturated"};
    struct synthetic *synthetic = state;
    const struct synthetic_config *config = &synthetic->config;
    const struct measurement *measurement = &synthetic->measurement;
    const struct latency_statistics *latencies = &measurement->latencies;
    struct latency_sum network_latency = measurement->network_latency_ps;
    struct saturation_detector *detector = &synthetic->measurement.detector;

    /* This happens only if the time limit `until` has ended the run. */
    if (detector->verdict == UNDECIDED && measurement->phase != WARMING_UP) {
        evaluate_verdict(detector, round_to_cycles(config, ds_now(ctx)), true);
    }
    if (detector->has_reached_limit) {
        ds_note(ctx, "the load is too close to saturation for a certain verdict in a run of this "
                     "length; a larger verdict_limit lengthens it");
    }
    if (measurement->phase == ENDED && measurement->outstanding_count > 0 && config->drain > 0 &&
        detector->verdict != SATURATED) {
        ds_note(ctx, "drain ended before all measured packets were sent, so latency is too low");
    }
    synthetic->statistics = (struct synthetic_statistics){
        .verdict = verdicts[detector->verdict],
        .verdict_limit_reached = detector->has_reached_limit,
        .packets = (uint64_t)latencies->total.count,
        .measured_cycles = measurement->elapsed_cycles,
        .offered_flit_rate =
            config->rate * synthetic->senders.active_count / synthetic->senders.count,
        .accepted_flit_rate = measurement->accepted_flit_rate,
        .packet_latency_cycles = latencies->total.sum / latencies->total.count,
        .packet_latency_ci95_cycles = compute_confidence_half_width(latencies),
        .packet_latency_p50_cycles = compute_latency_percentile(latencies, 0.5),
        .packet_latency_p99_cycles = compute_latency_percentile(latencies, 0.99),
        .network_latency_cycles = network_latency.sum / network_latency.count / config->cycle_ps,
        .hops = (double)measurement->hop_sum / latencies->total.count,
        .routers_crossed = (double)measurement->router_sum / latencies->total.count,
    };
    return true;
}

#define STATISTIC(...) DS_STAT(struct synthetic_statistics, __VA_ARGS__)
static const ds_field statistic_fields[] = {
    STATISTIC(verdict, "stable, or saturated: the latency of some source grows with the run"),
    STATISTIC(verdict_limit_reached,
              "The load is so close to saturation that the verdict is uncertain"),
    STATISTIC(offered_flit_rate, "Flits offered per rank and cycle"),
    STATISTIC(accepted_flit_rate, "Flits that arrived per rank and cycle of the window"),
    STATISTIC(packet_latency_cycles, "Mean time from a packet's creation to its tail's arrival"),
    STATISTIC(packet_latency_ci95_cycles, "Half the width of its 95% confidence interval"),
    STATISTIC(packet_latency_p50_cycles, "Median latency"),
    STATISTIC(packet_latency_p99_cycles, "99th percentile of latency"),
    STATISTIC(network_latency_cycles, "Mean latency without the wait at the source"),
    STATISTIC(hops, "Mean links crossed"),
    STATISTIC(routers_crossed, "Mean routers crossed, which BookSim2 calls hops"),
    STATISTIC(packets, "Packets measured"),
    STATISTIC(measured_cycles, "Length of the window"),
    DS_END,
};

static const ds_field fields[] = {
    DS_FIELDS(struct synthetic, config, synthetic_config_fields),
    DS_FIELDS(struct synthetic, statistics, statistic_fields),
    DS_END,
};

static const ds_port ports[] = {
    [CREATE_TIMER] = DS_TIMER("create", handle_create_timer),
    [ARRIVE_TIMER] = DS_TIMER("arrive", handle_arrive_timer),
    [PERIOD_TIMER] = DS_TIMER("period", handle_period_timer),
    [VERDICT_TIMER] = DS_TIMER("verdict", handle_verdict_timer),
    DS_END,
};

DS_PLUGIN(workload, synthetic, struct synthetic,
          .summary = "Random packets in a pattern, at a steady rate", .fields = fields,
          .ports = ports, .setup = synthetic_setup, .start = synthetic_start,
          .waiting = synthetic_report_pending_work, .finish = synthetic_finish);
