/* Times the passes of all pipeline stages. A stage's passes have a fixed order, and each waits for
 * at most one message, so no event queue is needed: the stages advance round-robin, each as far as
 * the messages sent so far allow. Once the pipeline reaches a periodic steady state, the remaining
 * periods are extrapolated. */
#include "data_parallel.h"
#include "process_groups.h"
#include <assert.h>
#include <glib.h>
#include <math.h>
#include <string.h>

constexpr double PERIOD_TOLERANCE = 1e-10; /* relative to the duration of a period */

/* A ring buffer of the arrival times of the messages to one stage in one direction. */
struct message_queue {
    size_t offset; /* into pipeline.arrival_times */
    uint32_t sent_count, received_count;
};

/* The arrays are indexed by direction. */
struct stage {
    struct stage_schedule schedule;
    uint32_t position; /* of next_pass */
    struct pass next_pass;
    struct stage_time time; /* time.end is the stage's current time */
    double send_seconds[2];
    struct stage *receivers[2];
    double last_send_end;
    struct dp_queue dp_queue;
    struct message_queue inputs[2];
};

struct pipeline {
    const struct step_plan *plan;
    const struct training_config *config;
    const struct pass_observer *observer;
    struct stage *stages;
    double *arrival_times;     /* the storage of all message queues */
    double (*pass_seconds)[2]; /* by chunk and direction */
    uint32_t queue_mask;       /* the capacity of a message queue, minus 1 */
    uint32_t pass_count;       /* of each stage */
};

static inline double *get_arrival_time(const struct pipeline *pipeline,
                                       const struct message_queue *queue, uint32_t index)
{
    return &pipeline->arrival_times[queue->offset + (index & pipeline->queue_mask)];
}

/* Returns when the stage has finished both its compute and its sends. */
static inline double get_idle_time(const struct stage *stage)
{
    return MAX(stage->time.end, stage->last_send_end);
}

static void send_output(const struct pipeline *pipeline, struct stage *stage,
                        enum direction direction)
{
    struct message_queue *queue = &stage->receivers[direction]->inputs[direction];

    assert(queue->sent_count - queue->received_count <= pipeline->queue_mask);
    stage->last_send_end = get_idle_time(stage) + stage->send_seconds[direction];
    *get_arrival_time(pipeline, queue, queue->sent_count++) = stage->last_send_end;
    if (!pipeline->config->pp_overlap) {
        stage->time.end = stage->last_send_end;
    }
}

/* Runs passes until `end_position`, or until one lacks its input. Returns how many it has run. */
static uint32_t advance_stage(const struct pipeline *pipeline, struct stage *stage,
                              uint32_t end_position)
{
    const struct pass *pass = &stage->next_pass;
    const struct pass_observer *observer = pipeline->observer;
    struct stage_time *time = &stage->time;
    uint32_t first_position = stage->position;

    while (stage->position < end_position) {
        struct message_queue *input = &stage->inputs[pass->direction];

        if (pass->has_receive && input->received_count == input->sent_count) {
            break;
        }
        if (pass->has_dp_sync || stage->dp_queue.completed < stage->dp_queue.enqueued) {
            double exposed = advance_dp_queue(pipeline->plan, &stage->dp_queue, pass).exposed;

            if (exposed > NEGLIGIBLE_SECONDS) {
                time->end = get_idle_time(stage) + exposed;
            }
        }
        double start = time->end;
        if (pass->has_receive) {
            double arrival = *get_arrival_time(pipeline, input, input->received_count++);

            start = MAX(start, arrival);
        }
        time->stall += start - time->end;
        time->end = start + pipeline->pass_seconds[pass->chunk][pass->direction];
        if (pass->has_send) {
            send_output(pipeline, stage, pass->direction);
        }
        if (observer) {
            observer->observe_pass(observer->user, stage->schedule.stage, pass, start, time->end);
        }
        stage->next_pass = get_scheduled_pass(&stage->schedule, ++stage->position);
    }
    return stage->position - first_position;
}

/* Runs the first stage until `end_position`, and the other stages as far as they can then run. */
static void advance_pipeline(const struct pipeline *pipeline, uint32_t end_position)
{
    struct stage *stages = pipeline->stages;
    uint32_t pp = pipeline->config->pp;

    for (uint32_t run_count = 1; run_count > 0;) {
        run_count = 0;
        for (uint32_t i = 1; i < pp; i++) {
            run_count += advance_stage(pipeline, &stages[i], pipeline->pass_count);
        }
        for (uint32_t i = pp; i-- > 0;) {
            run_count +=
                advance_stage(pipeline, &stages[i], i == 0 ? end_position : pipeline->pass_count);
        }
    }
}

/* Whether `pipeline` equals `snapshot`, shifted by `pass_count` passes and by a constant time. */
static bool is_periodic(const struct pipeline *pipeline, const struct pipeline *snapshot,
                        uint32_t pass_count)
{
    double period = pipeline->stages[0].time.end - snapshot->stages[0].time.end;
    double drift = 0;

    for (uint32_t i = 0; i < pipeline->config->pp; i++) {
        const struct stage *stage = &pipeline->stages[i];
        const struct stage *earlier = &snapshot->stages[i];

        if (stage->position - earlier->position != pass_count ||
            earlier->dp_queue.completed < stage->dp_queue.enqueued) {
            return false;
        }
        drift = MAX(drift, fabs(stage->time.end - earlier->time.end - period));
        drift = MAX(drift, fabs(get_idle_time(stage) - get_idle_time(earlier) - period));
        for (enum direction direction = FORWARD; direction <= BACKWARD; direction++) {
            const struct message_queue *queue = &stage->inputs[direction];
            const struct message_queue *old_queue = &earlier->inputs[direction];

            for (uint32_t j = 0; j < queue->sent_count - queue->received_count; j++) {
                double shift =
                    *get_arrival_time(pipeline, queue, queue->received_count + j) -
                    *get_arrival_time(snapshot, old_queue, old_queue->received_count + j);

                drift = MAX(drift, fabs(shift - period));
            }
        }
    }
    return drift <= PERIOD_TOLERANCE * period;
}

/* Adds the change since `snapshot` another `period_count` times. */
static void skip_periods(const struct pipeline *pipeline, const struct pipeline *snapshot,
                         uint32_t period_count)
{
    uint32_t pass_count =
        period_count * (pipeline->stages[0].position - snapshot->stages[0].position);
    double seconds = period_count * (pipeline->stages[0].time.end - snapshot->stages[0].time.end);

    for (uint32_t i = 0; i < pipeline->config->pp; i++) {
        struct stage *stage = &pipeline->stages[i];

        stage->position += pass_count;
        stage->next_pass = get_scheduled_pass(&stage->schedule, stage->position);
        stage->time.stall += period_count * (stage->time.stall - snapshot->stages[i].time.stall);
        stage->time.end += seconds;
        stage->last_send_end += seconds;
        for (const struct message_queue *queue = stage->inputs; queue < stage->inputs + 2;
             queue++) {
            for (uint32_t j = queue->received_count; j != queue->sent_count; j++) {
                *get_arrival_time(pipeline, queue, j) += seconds;
            }
        }
    }
}

static size_t count_arrival_slots(const struct pipeline *pipeline)
{
    return (size_t)2 * pipeline->config->pp * (pipeline->queue_mask + 1);
}

/* The order of the passes repeats after each round of pp micro-batches. Their times may become
 * periodic later, and with a period of several rounds. As in Brent's cycle detection, each round is
 * therefore compared with a snapshot that is renewed at doubling intervals. */
static void run_steady_state(ds_context *ctx, const struct pipeline *pipeline)
{
    /* The warm-up and the cool-down are each shorter than a round, and affect one more round. */
    constexpr int TRANSIENT_ROUNDS = 4;
    const struct training_config *config = pipeline->config;
    uint32_t round_passes = 2 * config->pp * config->vpp;
    uint32_t first_position = count_warmup_passes(config, 0) + round_passes;
    uint32_t total_rounds = count_microbatches(config) / config->pp;
    size_t slot_count = count_arrival_slots(pipeline);
    struct pipeline snapshot = *pipeline;

    if (total_rounds < TRANSIENT_ROUNDS + 2) {
        return;
    }
    uint32_t round_count = total_rounds - TRANSIENT_ROUNDS;
    snapshot.stages = DS_NEW(ctx, struct stage, config->pp);
    snapshot.arrival_times = DS_NEW(ctx, double, slot_count);
    for (uint32_t round = 0, snapshot_round = 0; round < round_count; round++) {
        advance_pipeline(pipeline, first_position + round * round_passes);
        if (round > 0 &&
            is_periodic(pipeline, &snapshot, (round - snapshot_round) * round_passes)) {
            skip_periods(pipeline, &snapshot, (round_count - round) / (round - snapshot_round));
            break;
        }
        if (round >= 2 * snapshot_round) {
            snapshot_round = round;
            memcpy(snapshot.stages, pipeline->stages, config->pp * sizeof(struct stage));
            memcpy(snapshot.arrival_times, pipeline->arrival_times, slot_count * sizeof(double));
        }
    }
    ds_free(ctx, snapshot.arrival_times);
    ds_free(ctx, snapshot.stages);
}

static void compute_pass_times(struct pipeline *pipeline)
{
    const struct step_plan *plan = pipeline->plan;
    const struct training_config *config = pipeline->config;

    for (uint32_t chunk = 0; chunk < config->pp * config->vpp; chunk++) {
        struct block_counts blocks = count_chunk_blocks(plan->job, chunk);

        for (enum direction direction = FORWARD; direction <= BACKWARD; direction++) {
            double seconds =
                has_input_transfer(&blocks, direction) ? plan->input_gather.seconds : 0;
            double compute = 0;

            for (enum block_kind kind = 0; kind < BLOCK_KIND_COUNT; kind++) {
                seconds += blocks.by_kind[kind] * plan->blocks[kind][direction].seconds;
                compute += blocks.by_kind[kind] * plan->blocks[kind][direction].compute_seconds;
            }
            pipeline->pass_seconds[chunk][direction] = seconds;
            pipeline->stages[chunk % config->pp].time.compute +=
                compute * count_microbatches(config);
        }
    }
}

static void connect_stages(struct pipeline *pipeline)
{
    size_t queue_capacity = (size_t)pipeline->queue_mask + 1;

    for (uint32_t i = 0; i < pipeline->config->pp; i++) {
        struct stage *stage = &pipeline->stages[i];
        struct stage *next = &pipeline->stages[get_next_stage(pipeline->config, i, FORWARD)];

        stage->schedule = create_stage_schedule(pipeline->config, i);
        stage->next_pass = get_scheduled_pass(&stage->schedule, 0);
        stage->dp_queue = create_dp_queue(pipeline->plan, i);
        stage->receivers[FORWARD] = next;
        next->receivers[BACKWARD] = stage;
        stage->send_seconds[FORWARD] = get_pipeline_traffic(pipeline->plan, i, FORWARD).seconds;
        next->send_seconds[BACKWARD] = stage->send_seconds[FORWARD];
        stage->inputs[FORWARD].offset = 2 * queue_capacity * i;
        stage->inputs[BACKWARD].offset = stage->inputs[FORWARD].offset + queue_capacity;
    }
}

/* Runs what follows the last pass: the remaining gradient reduction, the all-reduce of a tied
 * embedding, and the optimizer. Returns the step time. */
static double finish_step(const struct pipeline *pipeline, struct stage_time *stage_times)
{
    const struct machine_costs *costs = pipeline->plan->costs;
    uint32_t pp = pipeline->config->pp;
    struct traffic tied_embedding = get_tied_embedding_traffic(pipeline->plan);
    double tied_embedding_end = 0;
    double step_end = 0;

    for (uint32_t i = 0; i < pp; i++) {
        struct stage *stage = &pipeline->stages[i];

        assert(stage->position == pipeline->pass_count);
        stage->time.end =
            get_idle_time(stage) + stage->dp_queue.enqueued - stage->dp_queue.completed;
        if (tied_embedding.count > 0 && (i == 0 || i + 1 == pp)) {
            stage->time.end += tied_embedding.seconds;
            tied_embedding_end = MAX(tied_embedding_end, stage->time.end);
        }
    }
    for (uint32_t i = 0; i < pp; i++) {
        struct stage_time time = pipeline->stages[i].time;
        ds_operator optimizer = create_optimizer_operator(pipeline->plan->job, i);
        double optimizer_seconds = costs->estimate_operator(costs->user, &optimizer);
        double stall = i == 0 || i + 1 == pp ? MAX(0, tied_embedding_end - time.end) : 0;

        time.stall += stall;
        time.compute += optimizer_seconds;
        time.end += stall + optimizer_seconds;
        step_end = MAX(step_end, time.end);
        if (stage_times) {
            stage_times[i] = time;
        }
    }
    return step_end;
}

double predict_step_time(ds_context *ctx, const struct step_plan *plan,
                         struct stage_time *stage_times, const struct pass_observer *observer)
{
    const struct training_config *config = &plan->job->config;
    struct pipeline pipeline = {plan, config, observer, .pass_count = count_stage_passes(config)};

    /* No stage leads another by more than the warm-up of the first stage. */
    while (pipeline.queue_mask < count_warmup_passes(config, 0)) {
        pipeline.queue_mask = 2 * pipeline.queue_mask + 1;
    }
    pipeline.arrival_times =
        ds_resize(ctx, nullptr, count_arrival_slots(&pipeline), sizeof(double));
    pipeline.stages = DS_NEW(ctx, struct stage, config->pp);
    pipeline.pass_seconds = ds_alloc(ctx, (size_t)config->pp * config->vpp, sizeof(double[2]));
    compute_pass_times(&pipeline);
    connect_stages(&pipeline);
    if (!observer) {
        run_steady_state(ctx, &pipeline);
    }
    advance_pipeline(&pipeline, pipeline.pass_count);
    double seconds = finish_step(&pipeline, stage_times);
    ds_free(ctx, pipeline.pass_seconds);
    ds_free(ctx, pipeline.stages);
    ds_free(ctx, pipeline.arrival_times);
    return seconds;
}
