/* The state of accelerator/systolic. Each file calls only those after it in this list: systolic.c,
 * double_buffering.c, accounting.c, work_cost.c, and the files of array.h. */
#ifndef SYSTOLIC_SYSTOLIC_H
#define SYSTOLIC_SYSTOLIC_H

#include "array.h"
#include "plugins/common/activity_aggregator.h"
#include "plugins/common/pool.h"
#include <desim/accelerator.h>
#include <desim/network.h>
#include <glib.h>

enum { MEMORY_PORT, TILE_TIMER };

/* The cost of a ds_work on one rank. The members are doubles, so that work that exceeds the limits
 * can be estimated and then rejected. */
struct work_cost {
    double cycles, macs;
    double interface_stall_cycles; /* nonzero only with the bandwidth of a SCALE-Sim file */
    double sram_words[OPERAND_COUNT], dram_words[OPERAND_COUNT]; /* only for a layer */
    double sram_bytes, read_bytes, written_bytes;
    double tile_count;     /* equal parts of the work, each of which fits one buffer */
    double buffered_tiles; /* the number of tiles that two buffers hold */
};

struct job {
    const ds_work *work;
    double slowdown;
    ds_reply done;
};

/* The progress of the job that a rank with a memory is running. */
struct pipeline {
    struct work_cost cost;
    ds_time start;
    double tile_ps;
    uint64_t tile_count, buffered_tiles;
    struct {
        uint64_t requested, fetched, started, computed, stored;
    } tiles; /* the number of tiles that have reached each stage */
};

struct rank {
    ds_time reductions_end; /* when the last queued reduction ends */
    ds_server arrays;
    double busy_cycles, stall_ps;
    activity_aggregator reduction_activity;

    /* Only with a memory. */
    DS_ARRAY(struct job) jobs; /* a FIFO queue whose head is jobs.items[first_job] */
    size_t first_job;
    struct pipeline pipeline;
    uint64_t read_offset, write_offset; /* of the next transfer, within its address region */
};

struct systolic {
    /* Parameters and dependencies. */
    struct array array;
    const char *config;
    uint32_t arrays;
    ds_time reduce_latency;
    bool reduce_in_memory, list_passes;
    uint64_t interleave;
    ds_network network;
    ds_observers observers;

    double cycle_ps;
    bool publishes_compute;
    bool publishes_memory_traffic; /* false with a connected memory, which publishes its own */
    struct rank *ranks;
    uint32_t rank_count;        /* 1 in a component array, which has an instance per rank */
    uint32_t memories_per_rank; /* 0 without a memory */
    POOL(struct transfer) transfers;
    double sram_words[OPERAND_COUNT], dram_words[OPERAND_COUNT];

    /* Caches, only for speed. */
    GHashTable *pass_costs; /* by layer shape and pass; the instances of an array share it */
    const ds_work *last_work;
    struct work_cost last_cost;
    uint64_t last_reduction_elements;
    ds_time last_reduction_time;

    /* Statistics. */
    uint64_t compute_cycles, stall_cycles, reductions;
    double macs, use_fraction;
    uint64_t sram_input_reads, sram_filter_reads, sram_output_writes;
    uint64_t dram_input_reads, dram_filter_reads, dram_output_writes;
    ds_value *passes;
};

/* ---- work_cost.c ---- */

struct work_cost compute_work_cost(const struct systolic *systolic, const ds_work *work);

/* The same, cached by address: `work` must not change or be freed during the run. */
const struct work_cost *get_work_cost(struct systolic *systolic, const ds_work *work);

ds_time compute_reduction_time(const struct systolic *systolic, uint64_t element_count);

/* ---- accounting.c ---- */

/* Adds a job to the statistics, and publishes it to the observers. */
void record_job(struct systolic *systolic, struct rank *rank, const struct job *job,
                const struct work_cost *cost, ds_time start, ds_time end);

/* Publishes the reduction that `rank` queued last. */
void publish_reduction(struct systolic *systolic, struct rank *rank, uint32_t element_bytes);

bool systolic_finish(ds_context *ctx, void *state);

/* Queues a reduction whose operands are available at `ready_time`. Returns its end time. */
static inline ds_time queue_reduction(struct systolic *systolic, struct rank *rank,
                                      ds_time ready_time, uint64_t element_count,
                                      uint32_t element_bytes)
{
    if (element_count != systolic->last_reduction_elements) {
        systolic->last_reduction_elements = element_count;
        systolic->last_reduction_time = compute_reduction_time(systolic, element_count);
    }
    rank->reductions_end = ds_max(rank->reductions_end, ready_time) + systolic->last_reduction_time;
    systolic->reductions++;
    if (systolic->publishes_compute) {
        publish_reduction(systolic, rank, element_bytes);
    }
    return rank->reductions_end;
}

/* ---- double_buffering.c ---- */

void queue_tiled_job(ds_context *ctx, struct systolic *systolic, struct rank *rank, struct job job);
void start_memory_reduction(ds_context *ctx, struct systolic *systolic, struct rank *rank,
                            uint64_t element_count, uint32_t element_bytes, ds_reply done);
ds_handler handle_memory_response, handle_tile_computed;

#endif
