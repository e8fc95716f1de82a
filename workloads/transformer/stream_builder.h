/* Writes tasks onto stream groups, which run concurrently. A group has one stream per tier, so that
 * the parts of a collective overlap. Software overheads are delay tasks before the collective. */
#ifndef TRANSFORMER_STREAM_BUILDER_H
#define TRANSFORMER_STREAM_BUILDER_H

#include "transformer.h"

enum stream_group {
    STREAMS_MAIN,    /* compute and blocking communication */
    STREAMS_OVERLAP, /* communication that overlaps with a segment */
    STREAMS_DP,      /* data-parallel traffic on links of its own */
    STREAMS_SEND,    /* overlapped pipeline sends */
    STREAM_GROUP_COUNT,
};

/* The dependencies of a group's next task. For each stream: a task's index plus 1, or 0. */
struct frontier {
    uint32_t tasks[STREAM_GROUP_COUNT * MAX_TIERS];
};

/* Collectives on different streams have no fixed order, so each stream needs its own groupings. */
struct cached_grouping {
    uint32_t stream, stride, group_size, id;
};

struct stream_builder {
    ds_task_graph *graph;
    const struct machine_costs *costs;
    DS_ARRAY(struct cached_grouping) groupings;
    uint32_t streams[STREAM_GROUP_COUNT][MAX_TIERS]; /* the index plus 1; 0 until first used */
    uint32_t stream_count;
    ds_program *program;
    struct frontier frontiers[STREAM_GROUP_COUNT];
};

void begin_program(struct stream_builder *builder);

void add_task(struct stream_builder *builder, enum stream_group group, ds_task task);
void add_delay(struct stream_builder *builder, enum stream_group group, const char *name,
               uint32_t category, double seconds);

/* Makes the next task of `group` depend on all tasks that `other` has so far. */
void wait_for_group(struct stream_builder *builder, enum stream_group group,
                    enum stream_group other);

/* Adds traffic->count collectives, each of which takes traffic->seconds without contention. */
void add_collective_tasks(struct stream_builder *builder, enum stream_group group,
                          const struct traffic *traffic);

/* Returns one collective with the bytes and the time of `repeat_count` times `traffic`. */
struct traffic merge_traffic(struct traffic traffic, uint32_t repeat_count);

/* A FIFO queue of collectives that run in slices. An item holds its remaining bytes and time. */
struct traffic_queue {
    DS_ARRAY(struct traffic) entries;
    size_t head;
};

void enqueue_traffic(ds_context *ctx, struct traffic_queue *queue, const struct traffic_list *list,
                     uint32_t repeat_count);

/* Adds as much of the queue as takes `seconds`. */
void add_queued_traffic(struct stream_builder *builder, enum stream_group group,
                        struct traffic_queue *queue, double seconds);

#endif
