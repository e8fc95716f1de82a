/* A workload for the sweep's tests. It logs each run, and then succeeds or fails as `behavior`
 * selects. It reports saturation above a load of 0.37. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#endif

#include <desim/plugin.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#ifndef FACTOR
#define FACTOR 1
#endif

enum behavior { SUCCEED, REJECT, FAIL, CRASH, EXIT, HANG };

struct failing_workload {
    uint32_t behavior, number, product;
    double load;
    ds_time delay;
    const char *log, *verdict;
};

static bool failing_start(ds_context *ctx, void *state)
{
    struct failing_workload *workload = state;
    FILE *log = workload->log ? fopen(workload->log, "a") : nullptr;

    if (log) {
        fprintf(log, "%u\n", workload->number);
        fclose(log);
    }
    usleep((useconds_t)(workload->delay / DS_US));
    workload->product = FACTOR * workload->number;
    workload->verdict = workload->load > 0.37 ? "saturated" : "stable";
    switch (workload->behavior) {
    case REJECT:
        return ds_refuse(ctx, "behavior", "injected rejection");
    case FAIL:
        return ds_fail(ctx, "injected failure");
    case CRASH:
        return raise(SIGSEGV) == 0;
    case EXIT:
        _exit(3);
    case HANG:
        return pause() == 0;
    default:
        return true;
    }
}

static const ds_field fields[] = {
    DS_CHOICE(struct failing_workload, behavior, "succeed|reject|fail|crash|exit|hang", "succeed",
              "How the run ends"),
    DS_COUNT(struct failing_workload, number, "0", "The number to log"),
    DS_REAL(struct failing_workload, load, "0", "The offered load"),
    DS_TIME(struct failing_workload, delay, "0s", "The wall-clock time to sleep"),
    DS_TEXT(struct failing_workload, log, DS_OPTIONAL, "The file to append the number to"),
    DS_STAT(struct failing_workload, product, "FACTOR times the number"),
    DS_STAT(struct failing_workload, verdict, "stable or saturated"),
    DS_END,
};

DS_PLUGIN(workload, failing, struct failing_workload, .fields = fields, .start = failing_start,
          .summary = "Fails on request");
