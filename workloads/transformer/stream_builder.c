/* Tracks the dependencies between stream groups, and turns traffic into tasks. */
#include "stream_builder.h"
#include "plugins/training/model/data_parallel.h"
#include "workloads/common/strided_groups.h"
#include <string.h>

static_assert(STREAM_GROUP_COUNT * MAX_TIERS <= DS_MAX_STREAMS);

void begin_program(struct stream_builder *builder)
{
    builder->program = ds_program_new(builder->graph);
    memset(builder->frontiers, 0, sizeof builder->frontiers);
}

static uint32_t get_stream(struct stream_builder *builder, enum stream_group group, uint32_t tier)
{
    if (builder->streams[group][tier] == 0) {
        builder->streams[group][tier] = ++builder->stream_count;
    }
    return builder->streams[group][tier] - 1;
}

/* Adds `task` after the frontier of `group`, and records it in `next_frontier`. */
static void add_dependent_task(struct stream_builder *builder, enum stream_group group,
                               ds_task task, struct frontier *next_frontier)
{
    const uint32_t *dependencies = builder->frontiers[group].tasks;
    uint32_t index = ds_task_add(builder->graph, builder->program, task);

    for (uint32_t stream = 0; stream < builder->stream_count; stream++) {
        if (dependencies[stream] != 0 && stream != task.stream) {
            ds_task_after(builder->graph, builder->program, index, dependencies[stream] - 1);
        }
    }
    // NOLINTNEXTLINE(*.ArrayBound): a frontier has an element for every stream
    next_frontier->tasks[task.stream] = index + 1;
}

void add_task(struct stream_builder *builder, enum stream_group group, ds_task task)
{
    struct frontier next_frontier = {};

    task.stream = get_stream(builder, group, 0);
    add_dependent_task(builder, group, task, &next_frontier);
    builder->frontiers[group] = next_frontier;
}

void wait_for_group(struct stream_builder *builder, enum stream_group group,
                    enum stream_group other)
{
    for (uint32_t stream = 0; stream < builder->stream_count; stream++) {
        uint32_t *task = &builder->frontiers[group].tasks[stream];

        *task = (uint32_t)ds_max(*task, builder->frontiers[other].tasks[stream]);
    }
}

void add_delay(struct stream_builder *builder, enum stream_group group, const char *name,
               uint32_t category, double seconds)
{
    if (seconds >= 1e-12) {
        ds_time duration = ds_time_ceil(seconds * 1e12);

        add_task(builder, group,
                 (ds_task){.name = name, .category = category, .duration = duration});
    }
}

static uint32_t find_or_add_grouping(struct stream_builder *builder, uint32_t stream,
                                     const communication *part)
{
    for (size_t i = 0; i < builder->groupings.count; i++) {
        const struct cached_grouping *grouping = &builder->groupings.items[i];

        if (grouping->stream == stream && grouping->stride == part->stride &&
            grouping->group_size == part->group_size) {
            return grouping->id;
        }
    }
    uint32_t id =
        add_strided_grouping(builder->graph, part->rank_count, part->stride, part->group_size);
    *DS_PUSH(builder->graph->ctx, &builder->groupings) =
        (struct cached_grouping){stream, part->stride, part->group_size, id};
    return id;
}

void add_collective_tasks(struct stream_builder *builder, enum stream_group group,
                          const struct traffic *traffic)
{
    struct frontier next_frontier = {};
    struct communication_plan plan;

    plan_communication(builder->costs, &traffic->comm, &plan);
    add_delay(builder, group, "library", CATEGORY_TRAFFIC,
              (double)traffic->count * (traffic->seconds - plan.wire.total));
    for (uint32_t i = 0; i < plan.part_count; i++) {
        uint32_t stream = get_stream(builder, group, i);
        ds_task task = {
            .kind = DS_TASK_COLLECTIVE,
            .stream = stream,
            .repeat = (uint32_t)traffic->count,
            .name = traffic->name,
            .op = traffic->comm.op,
            .grouping = find_or_add_grouping(builder, stream, &plan.parts[i]),
            .bytes = plan.parts[i].bytes,
            .element_bytes = 2,
        };

        add_dependent_task(builder, group, task, &next_frontier);
    }
    builder->frontiers[group] = next_frontier;
}

struct traffic merge_traffic(struct traffic traffic, uint32_t repeat_count)
{
    uint64_t count = traffic.count * repeat_count;

    traffic.comm.bytes = ds_min(traffic.comm.bytes, DS_SIZE_MAX / 2 / count * 2) * count;
    traffic.seconds *= (double)count;
    traffic.count = 1;
    return traffic;
}

void enqueue_traffic(ds_context *ctx, struct traffic_queue *queue, const struct traffic_list *list,
                     uint32_t repeat_count)
{
    for (uint32_t i = 0; i < list->count; i++) {
        *DS_PUSH(ctx, &queue->entries) = merge_traffic(list->items[i], repeat_count);
    }
}

/* Returns the bytes of `comm` that the links transfer in `seconds`. Each slice incurs their latency
 * again, so it runs at their full rate, and the software overhead is left to the last slice. */
static uint64_t count_slice_bytes(const struct machine_costs *costs, const communication *comm,
                                  double seconds)
{
    struct communication_plan plan;

    plan_communication(costs, comm, &plan);
    if (seconds >= plan.wire.total) {
        return comm->bytes;
    }
    if (seconds <= plan.wire.latency) {
        return 0;
    }
    double fraction = (seconds - plan.wire.latency) / (plan.wire.total - plan.wire.latency);
    return 2 * (uint64_t)((double)comm->bytes / 2 * fraction);
}

void add_queued_traffic(struct stream_builder *builder, enum stream_group group,
                        struct traffic_queue *queue, double seconds)
{
    while (seconds > NEGLIGIBLE_SECONDS && queue->head < queue->entries.count) {
        struct traffic *remaining = &queue->entries.items[queue->head];
        struct traffic slice = *remaining;

        if (remaining->seconds > seconds + NEGLIGIBLE_SECONDS) {
            slice.seconds = seconds;
            slice.comm.bytes = count_slice_bytes(builder->costs, &remaining->comm, seconds);
            remaining->seconds -= slice.seconds;
            remaining->comm.bytes -= slice.comm.bytes;
        } else {
            queue->head++;
        }
        if (slice.comm.bytes > 0) {
            add_collective_tasks(builder, group, &slice);
        } else {
            add_delay(builder, group, "library", CATEGORY_TRAFFIC, slice.seconds);
        }
        seconds -= slice.seconds;
    }
}
