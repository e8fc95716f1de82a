/* Enumerates every parallelism configuration of a GPU count, and ranks those that fit in memory by
 * the time that a single run gives. A configuration that needs all ranks is slow to simulate, so it
 * gets a lower bound, and is simulated only if it can be among the best (branch and bound). */
#include "plugins/training/model/memory_footprint.h"
#include "transformer.h"
#include <glib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* If `top` is 0, this many of the best configurations get exact times. */
constexpr int DEFAULT_EXACT_COUNT = 10;

enum search_key { TP, CP, PP, DP, EP, VPP, MICRO_BATCH, SP, RECOMPUTE, SHARDING, KEY_COUNT };

static const char *const key_names[] = {SEARCH_KEY_NAMES};
static_assert(G_N_ELEMENTS(key_names) == KEY_COUNT);

const ds_field search_fields[] = {
    DS_COUNT(struct search, search_gpus, "0",
             "Instead of one step, rank the parallelism configurations of this many GPUs",
             .max = MAX_JOB_RANKS),
    DS_TEXTS(struct search, vary, "[tp, cp, pp, dp, ep, vpp, micro_batch, sp, recompute, sharding]",
             "The parameters that a search varies"),
    DS_COUNT(struct search, top, "0",
             "Configurations that a search lists; 0 is all, including those out of memory"),
    DS_STAT(struct search, candidates, "Valid configurations"),
    DS_STAT(struct search, fitting, "Those that fit in memory"),
    DS_STAT(struct search, simulated, "Those that were simulated on all ranks"),
    DS_STAT(struct search, layouts,
            "The configurations by ascending time; then those that a lower bound excludes; then "
            "those out of memory, by ascending size"),
    DS_STAT(struct search, rejected, "Why the others fail, with the smallest one or an example"),
    DS_END,
};

enum status { STATUS_TIMED, STATUS_BOUNDED, STATUS_OUT_OF_MEMORY };

static const char *const status_names[] = {"fits", "not among the best", "out of memory"};

struct candidate {
    struct training_config config;
    enum status status;
    double seconds; /* by `status`: the step time, a lower bound, or 0 */
    double bytes;
    size_t index; /* in enumeration order, which breaks ties */
};

struct rejection {
    const char *reason; /* a string constant, which is compared by address */
    uint64_t count;
    struct candidate example;
};

struct enumerator {
    ds_context *ctx;
    struct transformer *workload;
    bool is_varied[KEY_COUNT];
    ds_counts values[KEY_COUNT];
    struct job job; /* with the current configuration */
    struct machine_costs lower_bound_costs;
    struct step_plan *plan;
    DS_ARRAY(struct candidate) candidates;
    DS_ARRAY(struct rejection) rejections;
};

static void record_rejection(struct enumerator *enumerator, const char *reason,
                             struct candidate candidate)
{
    for (size_t i = 0; i < enumerator->rejections.count; i++) {
        struct rejection *rejection = &enumerator->rejections.items[i];

        if (rejection->reason == reason) {
            rejection->count++;
            if (candidate.bytes < rejection->example.bytes) {
                rejection->example = candidate;
            }
            return;
        }
    }
    *DS_PUSH(enumerator->ctx, &enumerator->rejections) = (struct rejection){reason, 1, candidate};
}

static void evaluate_config(struct enumerator *enumerator)
{
    struct transformer *workload = enumerator->workload;
    struct footprint footprint;

    find_largest_footprint(&enumerator->job, &footprint);
    struct candidate candidate = {enumerator->job.config, STATUS_TIMED, .bytes = footprint.total,
                                  .index = enumerator->candidates.count};
    if (footprint.total > get_usable_bytes(workload)) {
        candidate.status = STATUS_OUT_OF_MEMORY;
        record_rejection(enumerator, status_names[STATUS_OUT_OF_MEMORY], candidate);
    } else {
        build_step_plan(enumerator->plan, &enumerator->job, &workload->costs);
        if (needs_all_ranks(workload, enumerator->plan)) {
            candidate.status = STATUS_BOUNDED;
            build_step_plan(enumerator->plan, &enumerator->job, &enumerator->lower_bound_costs);
        }
        candidate.seconds = predict_step_time(enumerator->ctx, enumerator->plan, nullptr, nullptr);
        workload->search.fitting++;
    }
    *DS_PUSH(enumerator->ctx, &enumerator->candidates) = candidate;
}

/* Tries each recomputation and sharding, which trade time for memory. Sharding needs data-parallel
 * replicas, and ZeRO-3 is not combined with a pipeline. */
static void enumerate_memory_options(struct enumerator *enumerator)
{
    struct training_config *config = &enumerator->job.config;
    uint32_t max_sharding = config->pp > 1 ? SHARDING_ZERO1 : SHARDING_ZERO3;

    if (config->dp * config->cp == 1) {
        max_sharding = SHARDING_NONE;
    }
    for (size_t i = 0; i < enumerator->values[RECOMPUTE].count; i++) {
        for (size_t j = 0; j < enumerator->values[SHARDING].count; j++) {
            config->recompute = enumerator->values[RECOMPUTE].items[i];
            config->sharding = enumerator->values[SHARDING].items[j];
            if (!enumerator->is_varied[SHARDING] || config->sharding <= max_sharding) {
                evaluate_config(enumerator);
            }
        }
    }
}

/* Also sets balance_ends if only that makes the layers divide into the chunks. */
static bool assign_vpp(struct enumerator *enumerator, uint32_t vpp)
{
    struct training_config *config = &enumerator->job.config;
    uint32_t layer_count = enumerator->job.model.num_layers;
    uint64_t chunk_count = (uint64_t)config->pp * vpp;
    bool needs_balance = layer_count % chunk_count != 0 && (layer_count + 2) % chunk_count == 0 &&
                         chunk_count < layer_count;

    config->vpp = vpp;
    config->balance_ends = enumerator->workload->job.config.balance_ends || needs_balance;
    uint32_t slot_count = config->balance_ends ? layer_count + 2 : layer_count;
    return !enumerator->is_varied[VPP] || vpp == 1 ||
           (config->pp > 1 && slot_count % chunk_count == 0);
}

/* Sets a key before RECOMPUTE. Returns false to prune a value that is invalid or redundant. */
static bool assign_key(struct enumerator *enumerator, enum search_key key, uint32_t value)
{
    struct training_config *config = &enumerator->job.config;
    uint32_t gpu_count = enumerator->workload->gpu_count;

    switch (key) {
    case TP:
        config->tp = value;
        return true;
    case CP:
        config->cp = value;
        return gpu_count % ((uint64_t)config->tp * config->cp) == 0;
    case PP:
        config->pp = value;
        return true;
    case DP:
        config->dp = value;
        return (double)config->tp * config->cp * config->pp * config->dp == gpu_count;
    case EP:
        config->ep = value;
        return true;
    case VPP:
        return assign_vpp(enumerator, value);
    case MICRO_BATCH:
        config->micro_batch = value;
        return !enumerator->is_varied[MICRO_BATCH] || value == 1 ||
               config->global_batch % ((uint64_t)value * config->dp) == 0;
    default:
        config->sp = value != 0;
        return !enumerator->is_varied[SP] || !config->sp || config->tp > 1;
    }
}

/* Enumerates the values of `key` and of the keys after it, depth first. */
static void enumerate_keys(struct enumerator *enumerator, enum search_key key)
{
    struct training_config *config = &enumerator->job.config;

    if (key < RECOMPUTE) {
        for (size_t i = 0; i < enumerator->values[key].count; i++) {
            if (assign_key(enumerator, key, enumerator->values[key].items[i])) {
                enumerate_keys(enumerator, key + 1);
            }
        }
        return;
    }
    const char *violation = validate_job(&enumerator->job);
    if (violation) {
        config->recompute = enumerator->workload->job.config.recompute;
        config->sharding = enumerator->workload->job.config.sharding;
        record_rejection(enumerator, violation, (struct candidate){*config, .bytes = NAN});
    } else if (ds_error_of(enumerator->ctx)->status == DS_OK) {
        enumerate_memory_options(enumerator);
    }
}

static bool mark_varied_keys(struct enumerator *enumerator)
{
    const ds_texts *vary = &enumerator->workload->search.vary;
    const struct training_config *config = &enumerator->job.config;

    for (size_t i = 0; i < vary->count; i++) {
        size_t key = 0;

        while (key < KEY_COUNT && strcmp(key_names[key], vary->items[i]) != 0) {
            key++;
        }
        if (key == KEY_COUNT) {
            return ds_refuse(enumerator->ctx, "vary", "a search cannot vary '%s'", vary->items[i]);
        }
        enumerator->is_varied[key] = true;
    }
    if (config->global_batch == 0 ||
        (!enumerator->is_varied[MICRO_BATCH] && config->micro_batch == 0)) {
        return ds_refuse(enumerator->ctx, "global_batch",
                         "a search needs it, and micro_batch unless that is varied");
    }
    return true;
}

static void list_values(struct enumerator *enumerator)
{
    const struct job *job = &enumerator->job;
    uint32_t gpu_count = enumerator->workload->gpu_count;
    const struct {
        uint32_t fixed, min, max;
        bool must_divide_max;
    } ranges[KEY_COUNT] = {
        [TP] = {job->config.tp, 1, gpu_count, true},
        [CP] = {job->config.cp, 1, gpu_count, true},
        [PP] = {job->config.pp, 1, gpu_count, true},
        [DP] = {job->config.dp, 1, gpu_count, true},
        [EP] = {job->config.ep, 1, MAX(job->model.num_experts, 1), true},
        [VPP] = {job->config.vpp, 1, job->model.num_layers, false},
        [MICRO_BATCH] = {job->config.micro_batch, 1, job->config.global_batch, true},
        [SP] = {job->config.sp, false, true, false},
        [RECOMPUTE] = {job->config.recompute, RECOMPUTE_NONE, RECOMPUTE_FULL, false},
        [SHARDING] = {job->config.sharding, SHARDING_NONE, SHARDING_ZERO3, false},
    };

    for (enum search_key key = 0; key < KEY_COUNT; key++) {
        if (!enumerator->is_varied[key]) {
            *DS_PUSH(enumerator->ctx, &enumerator->values[key]) = ranges[key].fixed;
            continue;
        }
        for (uint32_t value = ranges[key].min; value <= ranges[key].max; value++) {
            if (!ranges[key].must_divide_max || ranges[key].max % value == 0) {
                *DS_PUSH(enumerator->ctx, &enumerator->values[key]) = value;
            }
        }
    }
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left;
    const struct candidate *b = right;

    if (a->status != b->status) {
        return a->status < b->status ? -1 : 1;
    }
    if (a->seconds != b->seconds) {
        return a->seconds < b->seconds ? -1 : 1;
    }
    if (a->bytes != b->bytes) {
        return a->bytes < b->bytes ? -1 : 1;
    }
    return a->index < b->index ? -1 : 1;
}

/* Simulates the bounded candidates by ascending bound, while one can be among the best
 * `exact_count`. Leaves the candidates sorted, and returns how many are timed. */
static size_t simulate_best_candidates(struct enumerator *enumerator, size_t exact_count)
{
    struct candidate *candidates = enumerator->candidates.items;
    size_t count = enumerator->candidates.count;
    size_t timed_count = 0;

    qsort(candidates, count, sizeof *candidates, compare_candidates);
    for (; timed_count < count && candidates[timed_count].status != STATUS_OUT_OF_MEMORY;
         timed_count++) {
        struct candidate candidate = candidates[timed_count];
        size_t index = timed_count;

        if (candidate.status == STATUS_TIMED) {
            continue;
        }
        if ((timed_count >= exact_count &&
             candidate.seconds >= candidates[exact_count - 1].seconds) ||
            ds_error_of(enumerator->ctx)->status != DS_OK) {
            break;
        }
        candidate.status = STATUS_TIMED;
        candidate.seconds = simulate_config(enumerator->workload, &candidate.config);
        enumerator->workload->search.simulated++;
        for (; index > 0 && compare_candidates(&candidate, &candidates[index - 1]) < 0; index--) {
            candidates[index] = candidates[index - 1];
        }
        candidates[index] = candidate;
    }
    return timed_count;
}

static void put_config(ds_value *row, const struct candidate *candidate)
{
    DS_AUTO ds_value *config = ds_new_map();

    put_job_fields(config, training_config_fields, &candidate->config);
    for (size_t key = 0; key < KEY_COUNT; key++) {
        ds_put(row, key_names[key], ds_take(config, key_names[key]));
    }
    ds_put(row, "balance_ends", ds_take(config, "balance_ends"));
    ds_put(row, "peak_memory_gb", ds_new_real(candidate->bytes / 1e9));
}

static void report_candidates(const struct enumerator *enumerator, size_t listed_count)
{
    struct search *search = &enumerator->workload->search;

    search->candidates = enumerator->candidates.count;
    search->layouts = ds_new_list();
    for (size_t i = 0; i < listed_count; i++) {
        const struct candidate *candidate = &enumerator->candidates.items[i];
        struct job job = {enumerator->job.model, candidate->config};
        double seconds = candidate->status == STATUS_TIMED ? candidate->seconds : NAN;
        ds_value *row = ds_append(search->layouts, ds_new_map());

        ds_put(row, "step_time_ms", ds_new_real(seconds * 1e3));
        ds_put(row, "mfu", ds_new_real(compute_mfu(enumerator->workload, &job, seconds)));
        put_config(row, candidate);
        ds_put_text(row, "verdict", status_names[candidate->status]);
    }
    search->rejected = ds_new_list();
    for (size_t i = 0; i < enumerator->rejections.count; i++) {
        const struct rejection *rejection = &enumerator->rejections.items[i];
        ds_value *row = ds_append(search->rejected, ds_new_map());

        ds_put(row, "layouts", ds_new_integer((int64_t)rejection->count));
        put_config(row, &rejection->example);
        ds_put_text(row, "reason", rejection->reason);
    }
}

bool run_search(struct transformer *workload)
{
    ds_context *ctx = workload->ctx;
    struct search *search = &workload->search;
    struct enumerator enumerator = {ctx, workload, .job = workload->job,
                                    .lower_bound_costs = create_lower_bound_costs(workload),
                                    .plan = DS_NEW(ctx, struct step_plan, 1)};

    if (!mark_varied_keys(&enumerator)) {
        return false;
    }
    list_values(&enumerator);
    search->fitting = search->simulated = 0;
    workload->search_config = &enumerator.job.config;
    enumerate_keys(&enumerator, TP);
    workload->search_config = nullptr;
    if (enumerator.candidates.count == 0 && enumerator.rejections.count == 0) {
        return ds_refuse(ctx, "search_gpus",
                         "with the degrees that are given, tp * cp * pp * dp cannot be %u",
                         workload->gpu_count);
    }
    if (enumerator.candidates.count == 0) {
        const struct rejection *first = enumerator.rejections.items;
        struct job example = {workload->job.model, first->example.config};

        return ds_refuse(ctx, "search_gpus", "no configuration is valid; in the first, %s",
                         format_job_error(ctx, &example, first->reason));
    }
    size_t timed_count =
        simulate_best_candidates(&enumerator, search->top ? search->top : DEFAULT_EXACT_COUNT);
    report_candidates(&enumerator,
                      search->top ? ds_min(search->top, timed_count) : enumerator.candidates.count);
    return ds_error_of(ctx)->status == DS_OK;
}
