/* A collective algorithm that is read from a schedule file. */
#include "instantiate.h"

#include <desim/trees.h>
#include <string.h>

struct file_algorithm {
    const char *path;
    ds_tree_options options;
    bool reroute;
    struct import import;
    bool has_warned_about_protocol;
};

static bool file_setup(ds_context *ctx, void *state)
{
    struct file_algorithm *algorithm = state;

    return import_schedule(ctx, algorithm->path, &algorithm->import);
}

static bool has_several_phases(const ds_schedule *schedule)
{
    for (size_t i = 0; i < schedule->steps.count; i++) {
        if (schedule->steps.items[i].phase > 0) {
            return true;
        }
    }
    return false;
}

static bool has_routes(const struct import *import)
{
    for (size_t i = 0; i < import->stages.count; i++) {
        if (has_routes(&import->stages.items[i])) {
            return true;
        }
    }
    return import->hops.count > 0;
}

static void warn_about_protocol(ds_context *ctx, struct file_algorithm *algorithm,
                                const ds_network_model *network)
{
    const char *protocol = algorithm->import.ll_protocol;

    if (protocol && network->header == 0 && !algorithm->has_warned_about_protocol) {
        algorithm->has_warned_about_protocol = true;
        ds_note(ctx,
                "%s uses proto %s, whose flags are not counted; to count them, give the network %s",
                algorithm->path, protocol,
                strcmp(protocol, "LL128") == 0 ? "payload: 120B and header: 8B"
                                               : "payload: 4B and header: 4B");
    }
}

static bool file_plan(ds_context *ctx, void *state, ds_schedule *schedule)
{
    struct file_algorithm *algorithm = state;
    const struct import *import = &algorithm->import;
    struct instantiation_options options = {algorithm->options.pad, algorithm->reroute};
    bool is_reversed = import->schedule->collective.op != schedule->collective.op;
    bool has_own_barrier = import->schedule->barrier || import->schedule->stages ||
                           (import->has_barrier_key && !is_reversed);

    schedule->barrier = has_own_barrier ? import->schedule->barrier : algorithm->options.barrier;
    if (!instantiate_schedule(import, options, schedule)) {
        return false;
    }
    warn_about_protocol(ctx, algorithm, schedule->collective.network);
    ds_report_effect(ctx, "barrier", !has_own_barrier && has_several_phases(schedule), "%s %s",
                     algorithm->path,
                     has_own_barrier ? "states its own barrier" : "has only one phase");
    ds_report_effect(ctx, "pad", !has_own_padding(import, &schedule->collective),
                     "%s states its own padding for this size", algorithm->path);
    ds_report_effect(ctx, "reroute", has_routes(import), "%s names no links", algorithm->path);
    return true;
}

static bool file_check(ds_context *, void *state, ds_value *report)
{
    const struct file_algorithm *algorithm = state;

    describe_import(&algorithm->import, report);
    return true;
}

static const ds_field fields[] = {
    DS_INPUT_PATH(struct file_algorithm, path, DS_REQUIRED,
                  "The schedule: MSCCL XML, or JSON from TE-CCL, TACCL, SCCL or desim"),
    DS_FIELDS(struct file_algorithm, options, ds_tree_fields),
    DS_BOOL(struct file_algorithm, reroute, "false",
            "Where the fabric lacks a link that the file uses, route the transfer"),
    DS_END,
};

DS_ALGORITHM(file, struct file_algorithm, file_plan, .fields = fields, .setup = file_setup,
             .check = file_check,
             .summary = "A schedule from a file; an all-gather also reduces, by reversal");
