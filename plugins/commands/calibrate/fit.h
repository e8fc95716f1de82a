/* Fits the cost model's parameters to measurements. */
#ifndef CALIBRATE_FIT_H
#define CALIBRATE_FIT_H

#include "plugins/training/inputs/run_table.h"

/* Returns the seconds that `run` takes with the parameters of `machine`. */
double predict_run_time(ds_context *ctx, struct hardware *machine, const struct run *run);

/* For speed, predict_run_time() uses no graph and one rank per stage. This simulates the graph of
 * each run once, and sets run->correction to the ratio of the two times. `path` is for messages. */
bool compute_corrections(ds_context *ctx, const char *path, hardware_list *machines,
                         run_list *runs);

/* Minimizes the mean error of `runs`, which are all collectives or all steps, over the parameters
 * of that kind. A poorly constrained parameter stays near its current value. Returns how many
 * parameters the runs depend on. */
uint32_t fit_parameters(ds_context *ctx, hardware_list *machines, const run_list *runs);

#endif
