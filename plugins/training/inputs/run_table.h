/* Reads CSV tables of training runs and of measured collectives. */
#ifndef INPUTS_RUN_TABLE_H
#define INPUTS_RUN_TABLE_H

#include "hardware.h"

/* One row: a training step or a collective. */
struct run {
    const char *id, *source;
    uint32_t line;
    size_t machine_index;
    struct job job;
    communication collective;       /* its group_size is 0 for a training step */
    double seconds, peak_memory_gb; /* NaN if not measured */
    double correction;              /* see compute_corrections() in `desim calibrate` */
};

typedef DS_ARRAY(struct run) run_list;

static inline bool is_collective(const struct run *run)
{
    return run->collective.group_size > 0;
}

/* With `has_machine_table`, the column `hardware` names each row's machine. Otherwise `machines`
 * has one item. */
bool read_runs(ds_context *ctx, const char *path, const hardware_list *machines,
               bool has_machine_table, run_list *runs);

/* The same for nccl-tests results, where the column `gpu` selects the first machine with that GPU.
 * Rows that span nodes are skipped with a warning. */
bool read_collectives(ds_context *ctx, const char *path, const hardware_list *machines,
                      bool has_machine_table, run_list *runs);

#endif
