/* An algorithm whose plan function fails in the mode that the variable PLAN_FAULT names. */
#include <desim/schedule.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool broken_plan(ds_context *ctx, void *, ds_schedule *)
{
    const char *variable = getenv("PLAN_FAULT");
    const char *failure_mode = variable ? variable : "";

    if (strcmp(failure_mode, "crash") == 0) {
        raise(SIGSEGV);
    } else if (strcmp(failure_mode, "abort") == 0) {
        abort();
    } else if (strcmp(failure_mode, "exit") == 0) {
        exit(0);
    } else if (strcmp(failure_mode, "interrupt") == 0) {
        raise(SIGINT);
    }
    while (strcmp(failure_mode, "loop") == 0) {
        pause();
    }
    return ds_refuse(ctx, nullptr, "supports no collective");
}

DS_ALGORITHM(broken_plan, ds_stateless, broken_plan, .summary = "Fails on request");
