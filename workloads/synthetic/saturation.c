/* Samples the delay series, and applies a t-test for growth and von Neumann's ratio test to it. */
#include "saturation.h"

/* Standard errors of growth that mean saturation. The test is repeated as the series grows, so
 * all but the final one are stricter. */
constexpr double EARLY_T_STATISTIC = 6;
constexpr double FINAL_T_STATISTIC = 3;
constexpr uint32_t MIN_SAMPLE_COUNT = 16;
/* Before this, even a large overload has built no visible queue. */
constexpr double MIN_PACKET_TIMES = 200;
constexpr double BUSY_LINK_UTILIZATION = 0.9;

struct series_statistics {
    double duration_cycles, mean_delay, peak_delay;
    double growth_t_statistic; /* mean increment over its standard error */
    bool is_stationary;
    double backlog_growth;
};

void start_delay_series(struct saturation_detector *detector, uint64_t cycle,
                        uint64_t window_end_cycle)
{
    const struct synthetic_config *config = detector->senders->config;
    uint64_t min_window_cycles =
        ds_min(window_end_cycle - cycle, STEADY_PERIOD_COUNT * config->period_cycles);

    detector->interval_cycles = ds_max(1, min_window_cycles / (MAX_SAMPLE_COUNT / 2));
    detector->next_sample_cycle = detector->start_cycle = cycle;
    detector->next_sample_time = get_cycle_time(config, cycle);
}

static void append_delay_sample(struct saturation_detector *detector, struct delay_sample sample)
{
    if (detector->sample_count == MAX_SAMPLE_COUNT) {
        detector->sample_count /= 2;
        detector->interval_cycles *= 2;
        for (size_t i = 0; i < detector->sample_count; i++) {
            detector->samples[i] = detector->samples[2 * i];
        }
    }
    detector->samples[detector->sample_count++] = sample;
    detector->next_sample_cycle += detector->interval_cycles;
}

/* The length of a source queue is estimated from the wait of its first packet. */
void record_delay_samples(struct saturation_detector *detector, ds_time now)
{
    const struct senders *senders = detector->senders;
    uint64_t oldest_cycle = find_oldest_creation_cycle(senders);

    while (detector->next_sample_time <= now) {
        uint64_t cycle = detector->next_sample_cycle;
        double max_wait = 0, total_wait = 0;

        for (uint32_t i = 0; i < senders->count; i++) {
            double wait = (double)(cycle - ds_min(cycle, senders->items[i].creation_cycle));

            max_wait = fmax(max_wait, wait);
            total_wait += wait;
        }
        struct delay_sample sample = {
            .delay_cycles = (double)(cycle - ds_min(cycle, oldest_cycle)) + max_wait,
            .backlog = count_packets_in_flight(senders) +
                       total_wait * senders->config->injection_probability,
        };

        detector->max_source_wait_cycles = fmax(detector->max_source_wait_cycles, max_wait);
        append_delay_sample(detector, sample);
        detector->next_sample_time = get_cycle_time(senders->config, detector->next_sample_cycle);
    }
}

static struct series_statistics compute_statistics(const struct saturation_detector *detector)
{
    const struct delay_sample *samples = detector->samples;
    uint32_t increment_count = detector->sample_count - 1;
    double growth = samples[increment_count].delay_cycles - samples[0].delay_cycles;
    double squared_deviations = 0, squared_increments = 0;
    struct series_statistics statistics = {
        .duration_cycles = (double)detector->interval_cycles * increment_count,
        .backlog_growth = samples[increment_count].backlog - samples[0].backlog,
    };

    for (uint32_t i = 0; i < detector->sample_count; i++) {
        statistics.mean_delay += samples[i].delay_cycles / detector->sample_count;
        statistics.peak_delay = fmax(statistics.peak_delay, samples[i].delay_cycles);
    }
    for (uint32_t i = 0; i < detector->sample_count; i++) {
        squared_deviations += pow(samples[i].delay_cycles - statistics.mean_delay, 2);
        if (i > 0) {
            squared_increments += pow(samples[i].delay_cycles - samples[i - 1].delay_cycles, 2);
        }
    }
    /* At least one cycle squared, which is the resolution of the samples. */
    double growth_variance = fmax(1, squared_increments - growth * growth / increment_count);

    statistics.growth_t_statistic = growth / sqrt(growth_variance);
    /* Von Neumann's ratio is 2 for independent samples. For a random walk of 32 samples or more it
     * is below 1 with a probability of 99%. */
    statistics.is_stationary = fmax(1, squared_increments) >= squared_deviations;
    return statistics;
}

/* A network with finite buffers may update link_wire_bytes only at the end of the run. There, the
 * queue of a busy link reaches back to the sources, so the series shows it anyway. */
static bool has_busy_link(const struct synthetic_config *config, uint64_t cycle)
{
    const ds_network_model *model = config->model;
    double loaded_s =
        ((double)cycle - config->crossing_cycles) * config->cycle_ps / (double)DS_SECOND;

    for (size_t i = 0; i < model->fabric.links.count; i++) {
        if ((double)model->link_wire_bytes[i] >
            BUSY_LINK_UTILIZATION * model->fabric.links.items[i].bandwidth * loaded_s) {
            return true;
        }
    }
    return false;
}

static bool is_underloaded(const struct saturation_detector *detector,
                           const struct series_statistics *statistics, uint64_t cycle)
{
    const struct synthetic_config *config = detector->senders->config;
    double packet_cycles = config->packet_flits; /* on the fastest link */
    /* The standard deviation of the delay that a fully loaded link accumulates. */
    double critical_delay = sqrt(statistics->duration_cycles * packet_cycles);
    bool has_short_queues = statistics->peak_delay <= 2 * config->crossing_cycles &&
                            detector->max_source_wait_cycles <= 8 * packet_cycles;

    if ((double)cycle < 2 * config->crossing_cycles + MIN_PACKET_TIMES * packet_cycles) {
        return false;
    }
    /* The latency of a long path could hide the queue of a busy link on a short one. */
    if (has_busy_link(config, cycle)) {
        return statistics->is_stationary && statistics->mean_delay <= critical_delay;
    }
    return statistics->is_stationary || has_short_queues;
}

void set_verdict(struct saturation_detector *detector, enum verdict verdict)
{
    assert(verdict != UNDECIDED);
    detector->verdict = verdict;
    detector->next_sample_time = DS_NEVER;
    detector->extension_end_cycle = 0;
}

void evaluate_verdict(struct saturation_detector *detector, uint64_t cycle, bool is_final)
{
    const struct synthetic_config *config = detector->senders->config;
    bool has_samples = detector->sample_count >= MIN_SAMPLE_COUNT;
    struct series_statistics statistics =
        has_samples ? compute_statistics(detector) : (struct series_statistics){};
    /* Delay and backlog also grow while the first packets cross the fabric. */
    double t_statistic =
        (double)cycle < 4 * config->crossing_cycles ? 0 : statistics.growth_t_statistic;
    /* The standard deviation of the number of packets that a fully loaded link is offered. */
    double arrival_deviation = sqrt(statistics.duration_cycles / config->packet_flits);

    if (t_statistic > EARLY_T_STATISTIC &&
        statistics.backlog_growth > EARLY_T_STATISTIC * arrival_deviation) {
        set_verdict(detector, SATURATED);
    } else if (detector->senders->active_count == 0 ||
               (has_samples && is_underloaded(detector, &statistics, cycle))) {
        set_verdict(detector, STABLE);
    } else if (is_final) {
        detector->has_reached_limit = true;
        set_verdict(detector, t_statistic > FINAL_T_STATISTIC ? SATURATED : STABLE);
    }
}

void decide_or_extend_traffic(ds_context *ctx, struct saturation_detector *detector, uint64_t cycle)
{
    const struct synthetic_config *config = detector->senders->config;
    uint64_t limit_cycle = detector->start_cycle + config->verdict_limit_cycles;

    update_delay_series(detector, get_cycle_time(config, cycle));
    evaluate_verdict(detector, cycle, cycle >= limit_cycle);
    if (detector->verdict != UNDECIDED) {
        return;
    }
    uint64_t extension_cycles = ds_max(MAX_SAMPLE_COUNT, (cycle - detector->start_cycle) / 2);
    uint64_t end_cycle = ds_min(cycle + extension_cycles, limit_cycle);

    detector->extension_end_cycle = end_cycle;
    ds_wake_at(ctx, VERDICT_TIMER, get_cycle_time(config, end_cycle) - 1, 0, end_cycle);
    resume_senders(ctx, detector->senders);
}
