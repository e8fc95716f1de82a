/* workload/transformer: one training step, by the cost model in plugins/training/model.
 *
 * With one representative rank per stage, a communication operation takes the time that it takes
 * when all its groups run it on an otherwise idle network. With all ranks, the step is a task
 * graph, in which different kinds of traffic also compete for links. */
#include "transformer.h"
#include <glib.h>

enum { PORT_END };

static bool prepare_step(ds_context *ctx, struct transformer *workload)
{
    workload->plan = DS_NEW(ctx, struct step_plan, 1);
    workload->stage_times = DS_NEW(ctx, struct stage_time, workload->job.config.pp);
    build_step_plan(workload->plan, &workload->job, &workload->costs);
    if (!should_simulate_all_ranks(workload)) {
        if (workload->limit_reached) {
            ds_note(ctx, "the ranks of a stage differ, but the job exceeds max_program_passes; one "
                         "rank represents each stage, so the time is approximate");
        }
        workload->ranks = RANKS_STAGES;
        return ds_error_of(ctx)->status == DS_OK;
    }
    workload->ranks = RANKS_ALL;
    const ds_task_graph *graph = create_task_graph(workload);
    if (ds_error_of(ctx)->status != DS_OK) {
        return false;
    }
    return workload->runtime.calls->load(workload->runtime.ctx, workload->runtime.state, graph);
}

static bool assign_ranks(ds_context *ctx, struct transformer *workload)
{
    const ds_fabric *fabric = &workload->network->fabric;
    bool is_search = workload->search.search_gpus > 0;
    const char *violation = is_search ? nullptr : validate_job(&workload->job);

    if (violation) {
        return ds_refuse(ctx, nullptr, "%s", format_job_error(ctx, &workload->job, violation));
    }
    workload->gpu_count =
        is_search ? workload->search.search_gpus : count_job_ranks(&workload->job.config);
    if (workload->gpu_count > fabric->ranks) {
        return ds_refuse(ctx, nullptr, "the job needs %u ranks, but the topology has %u",
                         workload->gpu_count, fabric->ranks);
    }
    if (has_per_rank_components(workload) && (is_search || workload->ranks == RANKS_STAGES)) {
        return ds_refuse(
            ctx, "ranks",
            "faults, memories, power models and other workloads need every rank; remove them from "
            "a search, or from a run with 'ranks: stages'");
    }
    workload->has_uniform_degree = has_uniform_degree(fabric, workload->gpu_count);
    return true;
}

static bool transformer_setup(ds_context *ctx, void *state)
{
    struct transformer *workload = state;
    const char *violation = resolve_model(ctx, &workload->job.model);
    ds_device device = workload->device;

    workload->ctx = ctx;
    workload->network = workload->runtime.calls->network(workload->runtime.state);
    workload->data_sheet = device.calls ? device.calls->describe(device.state) : nullptr;
    clear_report(&workload->report);
    workload->search.candidates = workload->search.fitting = workload->search.simulated = DS_NEVER;
    if (violation) {
        return ds_refuse(ctx, nullptr, "%s", violation);
    }
    if (!workload->accelerator.calls->estimate) {
        return ds_refuse(ctx, "accelerator", "%s cannot estimate its work; roofline can",
                         ds_type_name(workload->accelerator.ctx));
    }
    report_parameter_effects(workload);
    bind_machine_costs(workload);
    if (!assign_ranks(ctx, workload)) {
        return false;
    }
    return workload->search.search_gpus > 0 ? true : prepare_step(ctx, workload);
}

static void publish_pass(void *user, uint32_t stage, const struct pass *pass, double start,
                         double end)
{
    const struct transformer *workload = user;
    ds_activity activity = {
        .kind = DS_ACTIVITY_TASK,
        .start = ds_time_ceil(start * 1e12),
        .end = ds_time_ceil(end * 1e12),
        .where = stage * count_stage_ranks(&workload->job.config),
        .name = pass->direction == FORWARD ? "forward" : "backward",
    };

    ds_publish(&workload->observers, &activity);
}

static bool transformer_start(ds_context *ctx, void *state)
{
    struct transformer *workload = state;
    const struct training_config *config = &workload->job.config;

    if (workload->search.search_gpus > 0) {
        return run_search(workload);
    }
    if (workload->ranks == RANKS_STAGES) {
        struct pass_observer observer = {publish_pass, workload};
        bool is_observed = ds_observers_want(&workload->observers) & DS_ACTIVITY_TASK;

        workload->step_seconds = predict_step_time(ctx, workload->plan, workload->stage_times,
                                                   is_observed ? &observer : nullptr);
        for (uint32_t stage = 0; stage < config->pp; stage++) {
            workload->busy_seconds +=
                workload->stage_times[stage].compute * count_stage_ranks(config);
        }
        ds_wake_at(ctx, PORT_END, ds_time_ceil(workload->step_seconds * 1e12), 0, 0);
    }
    return ds_error_of(ctx)->status == DS_OK;
}

/* The event only advances the simulated time to the end of the predicted step. */
static void handle_step_end(ds_context *, void *, const ds_event *)
{
}

static void transformer_waiting(ds_context *ctx, void *state)
{
    const struct transformer *workload = state;
    ds_time end = ds_time_ceil(workload->step_seconds * 1e12);

    if (end >= ds_until(ctx)) {
        ds_waiting(ctx, "the step ends at %s", ds_show_time(end).text);
    }
}

static void collect_rank_times(struct transformer *workload)
{
    workload->busiest_ranks = DS_NEW(workload->ctx, uint32_t, workload->job.config.pp);
    for (uint32_t rank = 0; rank < workload->gpu_count; rank++) {
        const ds_rank_account *breakdown = ds_account_of(workload->runtime, rank);
        uint32_t stage = rank / count_stage_ranks(&workload->job.config);
        struct stage_time *time = &workload->stage_times[stage];
        ds_time compute_ps = breakdown->category[CATEGORY_COMPUTE];

        for (uint32_t i = CATEGORY_FIRST_OPERATOR; i < DS_MAX_CATEGORIES; i++) {
            compute_ps += breakdown->category[i];
        }
        double compute = (double)compute_ps * 1e-12;
        if (compute > time->compute) {
            workload->busiest_ranks[stage] = rank;
            time->compute = compute;
            time->stall = (double)(breakdown->start + breakdown->category[CATEGORY_STALL]) * 1e-12;
        }
        time->end = MAX(time->end, (double)breakdown->end * 1e-12);
        workload->step_seconds = MAX(workload->step_seconds, time->end);
        workload->busy_seconds += compute;
    }
}

static bool transformer_finish(ds_context *ctx, void *state)
{
    struct transformer *workload = state;

    if (workload->search.search_gpus > 0) {
        return true;
    }
    if (workload->ranks == RANKS_ALL) {
        collect_rank_times(workload);
    }
    fill_report(workload);
    return ds_error_of(ctx)->status == DS_OK;
}

static const ds_port ports[] = {[PORT_END] = DS_TIMER("end", handle_step_end), DS_END};

static const ds_field fields[] = {
    DS_FIELDS(struct transformer, job.model, transformer_model_fields),
    DS_FIELDS(struct transformer, job.config, training_config_fields),
    DS_FIELDS(struct transformer, costs.software, software_overhead_fields),
    DS_CHOICE(struct transformer, ranks, "auto|stages|all", "auto",
              "Simulate one representative rank per stage, or all ranks; `auto` simulates all if "
              "there are faults or observers, or if the ranks of a stage differ"),
    DS_CHOICE(struct transformer, detail, "auto|layer|pass", "auto",
              "With all ranks: simulate each collective of each layer, or merge those of a pass "
              "into one with the same bytes and time; `auto` merges in large jobs"),
    DS_COUNT(struct transformer, max_program_passes, "1048576",
             "Maximum passes in the task graph; above it, `ranks: auto` simulates one rank per "
             "stage even if the ranks differ",
             .min = 1, .max = 1 << 24),
    DS_NEEDS_RUNTIME(struct transformer, runtime),
    DS_NEED(struct transformer, accelerator, "accelerator", "accelerator/roofline",
            "The cost model of the operators"),
    DS_NEED(struct transformer, device, "device", DS_OPTIONAL,
            "The data sheet for MFU, energy and the out-of-memory check"),
    DS_NEED(struct transformer, tiered, "tiered-collective", DS_OPTIONAL,
            "An algorithm for which collectives are split by the fabric's dimensions"),
    DS_NEEDS_OBSERVERS(struct transformer, observers),
    DS_STAT(struct transformer, limit_reached,
            "`max_program_passes`, if that limit made any step time approximate"),
    DS_FIELDS(struct transformer, report, report_fields),
    DS_FIELDS(struct transformer, search, search_fields),
    DS_END,
};

DS_PLUGIN(workload, transformer, struct transformer, .fields = fields, .ports = ports,
          .setup = transformer_setup, .start = transformer_start, .waiting = transformer_waiting,
          .finish = transformer_finish,
          .summary = "A training step of a language model, in any parallelism configuration");
