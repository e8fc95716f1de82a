/* Writes a step plan as a task graph. The ranks of a stage share one program. */
#include "plugins/training/model/data_parallel.h"
#include "plugins/training/model/process_groups.h"
#include "stream_builder.h"
#include "workloads/common/strided_groups.h"
#include <glib.h>
#include <math.h>

/* With more layer passes than this over all ranks, `detail: auto` merges the layers of a pass. */
constexpr int MAX_UNMERGED_LAYER_PASSES = 100000;

/* The tag of a pipeline transfer is its direction. */
enum { TAG_READY = BACKWARD + 1, TAG_TIED_EMBEDDING };

struct writer {
    ds_context *ctx;
    struct transformer *workload;
    const struct step_plan *plan;
    const struct training_config *config;
    bool is_merging;
    uint32_t pipeline_grouping;
    /* The work of each segment: a list that ends with an empty item. */
    ds_work *works[BLOCK_KIND_COUNT][2][SEGMENT_COUNT];
    struct stream_builder streams;

    uint32_t stage;
    struct dp_queue dp_queue;        /* decides when data-parallel traffic runs */
    struct traffic_queue dp_traffic; /* holds that traffic */
    double send_reserved;            /* what remains of dp_queue.send_reserved in this pass */
};

static void add_traffic_list(struct writer *writer, enum stream_group group,
                             const struct traffic_list *list, uint32_t repeat_count)
{
    for (uint32_t i = 0; i < list->count; i++) {
        struct traffic traffic = list->items[i];

        if (writer->is_merging || repeat_count > 1) {
            traffic = merge_traffic(traffic, repeat_count);
        }
        add_collective_tasks(&writer->streams, group, &traffic);
    }
}

static uint32_t find_or_add_category(struct writer *writer, struct operator_category category)
{
    auto known = &writer->workload->operator_categories;
    uint32_t index = 0;

    if (!has_memory_stalls(writer->workload)) {
        return CATEGORY_COMPUTE;
    }
    while (index < known->count && (known->items[index].phase != category.phase ||
                                    g_strcmp0(known->items[index].name, category.name) != 0)) {
        index++;
    }
    if (index == known->count) {
        *DS_PUSH(writer->ctx, known) = category;
    }
    assert(CATEGORY_FIRST_OPERATOR + index < DS_MAX_CATEGORIES);
    return CATEGORY_FIRST_OPERATOR + index;
}

static void add_compute(struct writer *writer, const ds_work *work, const char *type,
                        enum step_phase phase, uint32_t repeat_count)
{
    static const char *const phase_names[] = {"forward", "backward", "optimizer"};
    struct operator_category category = {work->operators->name, type, phase};

    add_task(&writer->streams, STREAMS_MAIN,
             (ds_task){.kind = DS_TASK_COMPUTE,
                       .category = find_or_add_category(writer, category),
                       .repeat = repeat_count,
                       .name = phase_names[phase],
                       .work = work});
}

/* Fills `seconds` of `group` with data-parallel traffic, which follows the stage's last send. */
static void add_dp_traffic(struct writer *writer, enum stream_group group, double seconds)
{
    double reserved = fmin(seconds, writer->send_reserved);

    writer->send_reserved -= reserved;
    if (seconds - reserved > NEGLIGIBLE_SECONDS) {
        wait_for_group(&writer->streams, group, STREAMS_SEND);
        add_queued_traffic(&writer->streams, group, &writer->dp_traffic, seconds - reserved);
    }
}

/* Adds `block_count` blocks as one, which overlaps with `dp_seconds` of data-parallel traffic. */
static void add_block(struct writer *writer, enum block_kind kind, enum direction direction,
                      uint32_t block_count, double dp_seconds)
{
    const struct block_plan *block = &writer->plan->blocks[kind][direction];
    struct stream_builder *streams = &writer->streams;
    enum step_phase phase = (enum step_phase)direction;

    if (!writer->plan->has_shared_dp_links) {
        wait_for_group(streams, STREAMS_DP, STREAMS_MAIN);
        add_dp_traffic(writer, STREAMS_DP, dp_seconds);
        dp_seconds = 0;
    }
    for (enum segment_kind i = 0; i < SEGMENT_COUNT; i++) {
        const struct segment *segment = &block->segments[i];
        double link_idle_seconds = fmax(0, segment->compute_seconds - segment->traffic.seconds);
        double slice = fmin(dp_seconds, block_count * link_idle_seconds);

        if (segment->operator_count == 0) {
            add_traffic_list(writer, STREAMS_MAIN, &segment->traffic, block_count);
            continue;
        }
        wait_for_group(streams, STREAMS_OVERLAP, STREAMS_MAIN);
        add_traffic_list(writer, STREAMS_OVERLAP, &segment->traffic, block_count);
        add_dp_traffic(writer, STREAMS_OVERLAP, slice);
        dp_seconds -= slice;
        for (const ds_work *work = writer->works[kind][direction][i]; work->operators; work++) {
            add_compute(writer, work, get_operator_type(i, work->operators), phase, block_count);
        }
        wait_for_group(streams, STREAMS_MAIN, STREAMS_OVERLAP);
    }
    uint32_t host =
        find_or_add_category(writer, (struct operator_category){nullptr, "host", phase});
    add_delay(streams, STREAMS_MAIN, "host", host, block_count * block->host_wait);
    wait_for_group(streams, STREAMS_MAIN, STREAMS_DP);
    add_delay(streams, STREAMS_MAIN, "interference", CATEGORY_TRAFFIC,
              block_count * block->interference);
}

/* With ZeRO-3, the queue holds only the traffic of the current block. */
static void add_zero3_block(struct writer *writer, enum block_kind kind, enum direction direction,
                            uint32_t block_count)
{
    const struct block_plan *block = &writer->plan->blocks[kind][direction];

    writer->dp_traffic.head = writer->dp_traffic.entries.count = 0;
    enqueue_traffic(writer->ctx, &writer->dp_traffic, &block->zero3_traffic, block_count);
    add_block(writer, kind, direction, block_count,
              block_count * fmin(block->overlap_window, block->zero3_traffic.seconds));
    add_queued_traffic(&writer->streams, STREAMS_MAIN, &writer->dp_traffic, INFINITY);
}

/* Layers that overlap with data-parallel traffic are merged, so that it needs few slices. */
static void add_chunk(struct writer *writer, const struct pass *pass, double dp_seconds)
{
    struct block_counts blocks = count_chunk_blocks(writer->plan->job, pass->chunk);

    for (uint32_t i = 0; i < BLOCK_KIND_COUNT; i++) {
        enum block_kind kind = pass->direction == FORWARD ? i : BLOCK_KIND_COUNT - 1 - i;
        uint32_t merged_count = writer->is_merging || dp_seconds > 0 ? blocks.by_kind[kind] : 1;
        double window = writer->plan->blocks[kind][pass->direction].overlap_window;
        double slice = fmin(dp_seconds, merged_count * window);

        for (uint32_t j = 0; j < blocks.by_kind[kind]; j += merged_count) {
            if (writer->config->sharding == SHARDING_ZERO3) {
                add_zero3_block(writer, kind, pass->direction, merged_count);
            } else {
                add_block(writer, kind, pass->direction, merged_count, slice);
            }
        }
        dp_seconds -= slice;
    }
}

static ds_task create_message_task(const struct writer *writer, ds_task_kind kind,
                                   const struct traffic *traffic, uint32_t peer, uint32_t tag)
{
    return (ds_task){.kind = kind,
                     .category = kind == DS_TASK_RECEIVE ? CATEGORY_STALL : CATEGORY_TRAFFIC,
                     .name = traffic->name,
                     .grouping = writer->pipeline_grouping,
                     .peer = peer,
                     .tag = tag,
                     .bytes = traffic->comm.bytes};
}

static void add_send(struct writer *writer, enum stream_group group, const struct traffic *traffic,
                     uint32_t peer, uint32_t tag)
{
    struct communication_plan plan;

    plan_communication(writer->plan->costs, &traffic->comm, &plan);
    wait_for_group(&writer->streams, group, STREAMS_MAIN);
    add_delay(&writer->streams, group, "library", CATEGORY_TRAFFIC, plan.seconds - plan.wire.total);
    add_task(&writer->streams, group,
             create_message_task(writer, DS_TASK_SEND, traffic, peer, tag));
}

static void add_receive(struct writer *writer, const struct traffic *traffic, uint32_t peer,
                        uint32_t tag)
{
    add_task(&writer->streams, STREAMS_MAIN,
             create_message_task(writer, DS_TASK_RECEIVE, traffic, peer, tag));
}

static void add_pass(struct writer *writer, const struct pass *pass)
{
    const struct training_config *config = writer->config;
    enum direction direction = pass->direction;
    struct dp_progress dp = advance_dp_queue(writer->plan, &writer->dp_queue, pass);

    writer->send_reserved = 0;
    add_dp_traffic(writer, STREAMS_MAIN, dp.exposed);
    if (pass->has_receive) {
        uint32_t sender = get_next_stage(config, writer->stage, reverse_direction(direction));
        struct traffic input = get_pipeline_traffic(writer->plan, sender, direction);

        add_receive(writer, &input, sender, direction);
        add_traffic_list(writer, STREAMS_MAIN, &writer->plan->input_gather, 1);
    }
    writer->send_reserved = dp.overlapped > 0 ? writer->dp_queue.send_reserved : 0;
    add_chunk(writer, pass, writer->send_reserved + dp.overlapped);
    if (pass->has_send) {
        struct traffic output = get_pipeline_traffic(writer->plan, writer->stage, direction);

        add_send(writer, config->pp_overlap ? STREAMS_SEND : STREAMS_MAIN, &output,
                 get_next_stage(config, writer->stage, direction), direction);
    }
}

/* An all-reduce starts when both ranks are ready, which a handshake of empty messages models. */
static void add_tied_embedding_allreduce(struct writer *writer, const struct traffic *gradient,
                                         uint32_t peer)
{
    struct traffic ready = {.name = gradient->name};

    add_task(&writer->streams, STREAMS_MAIN,
             create_message_task(writer, DS_TASK_SEND, &ready, peer, TAG_READY));
    add_receive(writer, &ready, peer, TAG_READY);
    add_send(writer, STREAMS_MAIN, gradient, peer, TAG_TIED_EMBEDDING);
    add_receive(writer, gradient, peer, TAG_TIED_EMBEDDING);
}

static void add_step_end(struct writer *writer)
{
    ds_operator *optimizer = DS_NEW(writer->ctx, ds_operator, 1);
    ds_work *work = DS_NEW(writer->ctx, ds_work, 1);
    struct traffic tied_embedding = get_tied_embedding_traffic(writer->plan);
    uint32_t last_stage = writer->config->pp - 1;

    wait_for_group(&writer->streams, STREAMS_MAIN, STREAMS_SEND);
    add_queued_traffic(&writer->streams, STREAMS_MAIN, &writer->dp_traffic, INFINITY);
    if (tied_embedding.count > 0 && (writer->stage == 0 || writer->stage == last_stage)) {
        add_tied_embedding_allreduce(writer, &tied_embedding, last_stage - writer->stage);
    }
    *optimizer = create_optimizer_operator(writer->plan->job, writer->stage);
    *work = (ds_work){.operators = optimizer, .operator_count = 1};
    add_compute(writer, work, "optimizer", PHASE_OPTIMIZER, 1);
}

/* In the order of struct dp_queue: weights by ascending chunk, gradients by descending chunk. */
static void enqueue_dp_traffic(struct writer *writer)
{
    const struct training_config *config = writer->config;
    struct traffic_list list;

    writer->dp_queue = create_dp_queue(writer->plan, writer->stage);
    writer->dp_traffic.head = writer->dp_traffic.entries.count = 0;
    for (enum direction direction = FORWARD; direction <= BACKWARD; direction++) {
        for (uint32_t i = 0; i < config->vpp; i++) {
            uint32_t local_chunk = direction == FORWARD ? i : config->vpp - 1 - i;

            list_dp_traffic(writer->plan, local_chunk * config->pp + writer->stage, direction,
                            &list);
            enqueue_traffic(writer->ctx, &writer->dp_traffic, &list, 1);
        }
    }
}

static void write_stage(struct writer *writer, uint32_t stage)
{
    struct stage_schedule schedule = create_stage_schedule(writer->config, stage);
    uint32_t stage_size = count_stage_ranks(writer->config);

    writer->stage = stage;
    begin_program(&writer->streams);
    enqueue_dp_traffic(writer);
    for (uint32_t position = 0; position < count_stage_passes(writer->config); position++) {
        struct pass pass = get_scheduled_pass(&schedule, position);

        add_pass(writer, &pass);
    }
    add_step_end(writer);
    for (uint32_t rank = stage * stage_size; rank < (stage + 1) * stage_size; rank++) {
        writer->streams.graph->programs[rank] = writer->streams.program;
    }
}

/* With a memory, each operator is a task of its own, so that it waits for its own bytes. */
static ds_work *create_segment_works(const struct writer *writer, const struct segment *segment)
{
    uint32_t operator_count = has_memory_stalls(writer->workload) ? 1 : segment->operator_count;
    ds_work *works = DS_NEW(writer->ctx, ds_work, segment->operator_count + 1);

    for (uint32_t i = 0; i < segment->operator_count; i += operator_count) {
        works[i] = (ds_work){.operators = &segment->operators[i], .operator_count = operator_count};
    }
    return works;
}

static bool should_merge_layers(const struct transformer *workload, const struct job *job)
{
    if (workload->detail != DETAIL_AUTO) {
        return workload->detail == DETAIL_PASS;
    }
    return count_layer_passes(job) * count_stage_ranks(&job->config) > MAX_UNMERGED_LAYER_PASSES;
}

static double count_program_passes(const struct transformer *workload, const struct job *job)
{
    return should_merge_layers(workload, job)
               ? (double)count_stage_passes(&job->config) * job->config.pp
               : count_layer_passes(job);
}

bool is_within_pass_limit(const struct transformer *workload, const struct job *job)
{
    return count_program_passes(workload, job) <= workload->max_program_passes;
}

ds_task_graph *create_task_graph(struct transformer *workload)
{
    const struct job *job = &workload->job;

    if (!is_within_pass_limit(workload, job)) {
        ds_refuse(workload->ctx, "ranks", "%.0f passes exceed max_program_passes, which is %u",
                  count_program_passes(workload, job), workload->max_program_passes);
        return nullptr;
    }
    ds_task_graph *graph = ds_task_graph_new(workload->ctx, workload->network->fabric.ranks);
    struct writer writer = {
        .ctx = workload->ctx,
        .workload = workload,
        .plan = workload->plan,
        .config = &job->config,
        .is_merging = should_merge_layers(workload, job),
        .pipeline_grouping = add_strided_grouping(graph, workload->gpu_count,
                                                  count_stage_ranks(&job->config), job->config.pp),
        .streams = {graph, .costs = &workload->costs},
    };
    for (enum block_kind kind = 0; kind < BLOCK_KIND_COUNT; kind++) {
        for (enum direction direction = FORWARD; direction <= BACKWARD; direction++) {
            for (uint32_t i = 0; i < SEGMENT_COUNT; i++) {
                writer.works[kind][direction][i] = create_segment_works(
                    &writer, &writer.plan->blocks[kind][direction].segments[i]);
            }
        }
    }
    for (uint32_t stage = 0; stage < job->config.pp; stage++) {
        write_stage(&writer, stage);
    }
    return graph;
}
