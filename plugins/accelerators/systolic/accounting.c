/* The statistics of the arrays, and the activities that they publish to observers. */
#include "systolic.h"
#include <math.h>

static double compute_utilization(const struct systolic *systolic, double macs, double cycles)
{
    double peak_macs = cycles * systolic->arrays * systolic->array.rows * systolic->array.cols;

    return cycles > 0 ? macs / peak_macs : 0;
}

static void record_pass(struct systolic *systolic, const ds_layer_pass *pass,
                        const struct work_cost *cost, double stall_ps)
{
    static const char *const sram_keys[] = {"sram_input_reads", "sram_filter_reads",
                                            "sram_output_writes"};
    static const char *const dram_keys[] = {"dram_input_reads", "dram_filter_reads",
                                            "dram_output_writes"};
    ds_value *row = ds_append(systolic->passes, ds_new_map());
    double stall_cycles = round(stall_ps / systolic->cycle_ps);

    ds_put_text(row, "layer", pass->layer->name);
    ds_put_text(row, "pass", ds_pass_name(pass->pass));
    ds_put(row, "compute_cycles", ds_new_integer(llround(cost->cycles)));
    ds_put(row, "stall_cycles", ds_new_integer(llround(stall_cycles)));
    ds_put(row, "use_fraction",
           ds_new_real(compute_utilization(systolic, cost->macs, cost->cycles + stall_cycles)));
    for (enum operand i = INPUT; i < OPERAND_COUNT; i++) {
        ds_put(row, sram_keys[i], ds_new_integer(llround(cost->sram_words[i])));
    }
    for (enum operand i = INPUT; i < OPERAND_COUNT; i++) {
        ds_put(row, dram_keys[i], ds_new_integer(llround(cost->dram_words[i])));
    }
}

void record_job(struct systolic *systolic, struct rank *rank, const struct job *job,
                const struct work_cost *cost, ds_time start, ds_time end)
{
    const ds_layer_pass *pass = job->work->layer;
    double cycles = cost->cycles * job->slowdown;
    bool can_stall = systolic->memories_per_rank > 0 || cost->interface_stall_cycles > 0;
    double stall_ps = can_stall ? fmax(0, (double)(end - start) - cycles * systolic->cycle_ps) : 0;
    ds_activity activity = {.start = start,
                            .end = end,
                            .where = rank->reduction_activity.sum.where,
                            .name = pass ? pass->layer->name : nullptr};

    rank->busy_cycles += cycles;
    rank->stall_ps += stall_ps;
    systolic->macs += cost->macs;
    for (enum operand i = INPUT; i < OPERAND_COUNT; i++) {
        systolic->sram_words[i] += cost->sram_words[i];
        systolic->dram_words[i] += cost->dram_words[i];
    }
    if (systolic->passes && pass && rank == systolic->ranks) {
        record_pass(systolic, pass, cost, stall_ps);
    }
    if (systolic->publishes_memory_traffic) {
        activity.kind = DS_ACTIVITY_MEMORY;
        activity.bytes =
            (uint64_t)fmin(cost->read_bytes + cost->written_bytes, (double)DS_SIZE_MAX);
        ds_publish(&systolic->observers, &activity);
    }
    if (systolic->publishes_compute) {
        activity.kind = DS_ACTIVITY_COMPUTE;
        activity.bytes = (uint64_t)fmin(cost->sram_bytes, (double)DS_SIZE_MAX);
        activity.macs = cost->macs;
        ds_publish(&systolic->observers, &activity);
    }
}

/* Each addition counts as one MAC, two SRAM reads and one SRAM write. */
void publish_reduction(struct systolic *systolic, struct rank *rank, uint32_t element_bytes)
{
    ds_activity activity = {.start = rank->reductions_end - systolic->last_reduction_time,
                            .end = rank->reductions_end,
                            .bytes = 3 * systolic->last_reduction_elements * element_bytes,
                            .macs = (double)systolic->last_reduction_elements};

    aggregate_activity(&rank->reduction_activity, &systolic->observers, &activity);
}

/* Returns DS_NEVER, which omits the statistic, if no layer has run or `words` overflows. */
static uint64_t convert_word_count(const struct systolic *systolic, double words)
{
    return systolic->sram_words[INPUT] > 0 && words < 0x1p63 ? (uint64_t)words : DS_NEVER;
}

bool systolic_finish(ds_context *, void *state)
{
    struct systolic *systolic = state;
    double occupied_cycles = 0;

    for (uint32_t i = 0; i < systolic->rank_count; i++) {
        double busy = systolic->ranks[i].busy_cycles;
        double stalled = round(systolic->ranks[i].stall_ps / systolic->cycle_ps);

        systolic->compute_cycles = ds_max(systolic->compute_cycles, (uint64_t)round(busy));
        systolic->stall_cycles = ds_max(systolic->stall_cycles, (uint64_t)stalled);
        occupied_cycles += busy + stalled;
    }
    systolic->use_fraction = compute_utilization(systolic, systolic->macs, occupied_cycles);
    if (occupied_cycles == 0) {
        systolic->compute_cycles = systolic->stall_cycles = DS_NEVER;
        systolic->macs = systolic->use_fraction = NAN;
    }
    systolic->sram_input_reads = convert_word_count(systolic, systolic->sram_words[INPUT]);
    systolic->sram_filter_reads = convert_word_count(systolic, systolic->sram_words[FILTER]);
    systolic->sram_output_writes = convert_word_count(systolic, systolic->sram_words[OUTPUT]);
    systolic->dram_input_reads = convert_word_count(systolic, systolic->dram_words[INPUT]);
    systolic->dram_filter_reads = convert_word_count(systolic, systolic->dram_words[FILTER]);
    systolic->dram_output_writes = convert_word_count(systolic, systolic->dram_words[OUTPUT]);
    return true;
}
