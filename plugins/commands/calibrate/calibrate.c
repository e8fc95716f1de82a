/* desim calibrate: fits the cost model to measured collectives and training runs, and reports the
 * error of the fit by k-fold cross-validation. */
#include "fit.h"
#include "plugins/training/inputs/calibration_parameters.h"
#include <desim/command.h>
#include <desim/file.h>
#include <glib.h>
#include <math.h>

constexpr int MAX_FOLDS = 10;
constexpr double ERROR_THRESHOLD = 0.15; /* of fitted_within_15_percent_fraction */

struct calibrate {
    const char *runs, *collectives, *hardware, *machines, *save;
    bool from_scratch, literal_peaks, cross_validate;
};

/* The relative errors of one measurement. */
struct run_errors {
    double initial, fitted, held_out;
    uint32_t source, fold;
};

struct dataset {
    ds_context *ctx;
    run_list runs;
    struct run_errors *errors;
    ds_texts sources;
    uint32_t fold_count;
    bool is_split_by_source;
};

static double compute_relative_error(ds_context *ctx, hardware_list *machines,
                                     const struct run *run)
{
    double predicted = predict_run_time(ctx, &machines->items[run->machine_index], run);

    return fabs(predicted / run->seconds - 1);
}

/* Sources are compared after case folding and Unicode normalization. */
static void assign_source_indices(struct dataset *dataset)
{
    g_autoptr(GHashTable) errors_by_source =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, nullptr);

    for (size_t i = 0; i < dataset->runs.count; i++) {
        g_autofree char *folded = g_utf8_casefold(dataset->runs.items[i].source, -1);
        char *key = g_utf8_normalize(folded, -1, G_NORMALIZE_ALL);
        const struct run_errors *same_source = g_hash_table_lookup(errors_by_source, key);

        dataset->errors[i].source =
            same_source ? same_source->source : (uint32_t)dataset->sources.count;
        if (!same_source) {
            *DS_PUSH(dataset->ctx, &dataset->sources) = dataset->runs.items[i].source;
        }
        g_hash_table_insert(errors_by_source, key, &dataset->errors[i]);
    }
}

/* Runs of one source have the same software stack, so with over two sources they share a fold. */
static void assign_folds(struct dataset *dataset)
{
    assign_source_indices(dataset);
    dataset->is_split_by_source = dataset->sources.count > 2;
    dataset->fold_count = (uint32_t)ds_min(
        dataset->is_split_by_source ? dataset->sources.count : dataset->runs.count, MAX_FOLDS);
    for (size_t i = 0; i < dataset->runs.count; i++) {
        dataset->errors[i].fold =
            (dataset->is_split_by_source ? dataset->errors[i].source : (uint32_t)i) % MAX_FOLDS;
    }
}

static hardware_list copy_machines(ds_context *ctx, const hardware_list *machines)
{
    hardware_list copy = {};

    for (size_t i = 0; i < machines->count; i++) {
        *DS_PUSH(ctx, &copy) = machines->items[i];
    }
    return copy;
}

static void validate_fold(struct dataset *dataset, const hardware_list *initial_machines,
                          uint32_t fold)
{
    hardware_list machines = copy_machines(dataset->ctx, initial_machines);
    run_list fitted_runs = {};

    for (size_t i = 0; i < dataset->runs.count; i++) {
        if (dataset->errors[i].fold != fold) {
            *DS_PUSH(dataset->ctx, &fitted_runs) = dataset->runs.items[i];
        }
    }
    fit_parameters(dataset->ctx, &machines, &fitted_runs);
    for (size_t i = 0; i < dataset->runs.count; i++) {
        if (dataset->errors[i].fold == fold) {
            dataset->errors[i].held_out =
                compute_relative_error(dataset->ctx, &machines, &dataset->runs.items[i]);
        }
    }
    ds_free(dataset->ctx, fitted_runs.items);
}

/* Summarizes the runs of one `source`, or of all if it is DS_NONE. */
static void put_error_summary(const struct dataset *dataset, uint32_t source, ds_value *map)
{
    struct run_errors sum = {};
    double count = 0;
    double accurate_count = 0;
    double max_error = 0;

    for (size_t i = 0; i < dataset->runs.count; i++) {
        const struct run_errors *errors = &dataset->errors[i];

        if (source == DS_NONE || source == errors->source) {
            count++;
            sum.initial += errors->initial;
            sum.fitted += errors->fitted;
            sum.held_out += errors->held_out;
            accurate_count += errors->fitted <= ERROR_THRESHOLD ? 1 : 0;
            max_error = fmax(max_error, errors->fitted);
        }
    }
    ds_put(map, "rows", ds_new_integer((int64_t)count));
    ds_put(map, "default_error_fraction", ds_new_real(sum.initial / count));
    ds_put(map, "fitted_error_fraction", ds_new_real(sum.fitted / count));
    ds_put(map, "cross_validated_error_fraction", ds_new_real(sum.held_out / count));
    ds_put(map, "worst_fitted_error_fraction", ds_new_real(max_error));
    ds_put(map, "fitted_within_15_percent_fraction", ds_new_real(accurate_count / count));
}

static void reset_parameters(hardware_list *machines, bool is_for_collectives)
{
    for (size_t i = 0; i < machines->count; i++) {
        for (auto parameter = calibration_parameters; parameter->name; parameter++) {
            if (parameter->is_for_collectives == is_for_collectives) {
                *locate_parameter(&machines->items[i], parameter) = parameter->initial;
            }
        }
    }
}

/* Copies the parameters of the kind that is not being fitted from the calibration at `path`. */
static bool restore_parameters(ds_context *ctx, const char *path, bool is_for_collectives,
                               hardware_list *machines)
{
    hardware_list previous = copy_machines(ctx, machines);

    if (!apply_calibration(ctx, path, &previous)) {
        return false;
    }
    for (size_t i = 0; i < machines->count; i++) {
        for (auto parameter = calibration_parameters; parameter->name; parameter++) {
            if (parameter->is_for_collectives == is_for_collectives) {
                *locate_parameter(&machines->items[i], parameter) =
                    *locate_parameter(&previous.items[i], parameter);
            }
        }
    }
    return true;
}

static ds_value *format_cross_validation(const struct dataset *dataset)
{
    if (dataset->is_split_by_source && dataset->fold_count == dataset->sources.count) {
        return ds_new_text("leave one source out");
    }
    return ds_new_text("%u folds of %s", dataset->fold_count,
                       dataset->is_split_by_source ? "sources" : "rows");
}

static ds_value *fit_dataset(const struct calibrate *calibrate, struct dataset *dataset,
                             hardware_list *machines)
{
    ds_context *ctx = dataset->ctx;
    bool is_cross_validated = calibrate->cross_validate && dataset->runs.count > 1;
    ds_value *report = ds_new_map();

    dataset->errors = DS_NEW(ctx, struct run_errors, dataset->runs.count);
    for (size_t i = 0; i < dataset->runs.count; i++) {
        dataset->errors[i].initial = compute_relative_error(ctx, machines, &dataset->runs.items[i]);
        dataset->errors[i].held_out = NAN;
    }
    if (calibrate->from_scratch) {
        reset_parameters(machines, is_collective(&dataset->runs.items[0]));
    }
    assign_folds(dataset);
    for (uint32_t fold = 0; is_cross_validated && fold < dataset->fold_count; fold++) {
        validate_fold(dataset, machines, fold);
    }
    ds_put(report, "fitted_constants",
           ds_new_integer(fit_parameters(ctx, machines, &dataset->runs)));
    for (size_t i = 0; i < dataset->runs.count; i++) {
        dataset->errors[i].fitted = compute_relative_error(ctx, machines, &dataset->runs.items[i]);
    }
    put_error_summary(dataset, DS_NONE, report);
    ds_put(report, "cross_validation",
           is_cross_validated ? format_cross_validation(dataset) : ds_new_text("none"));
    ds_value *sources =
        dataset->sources.count > 1 ? ds_put(report, "sources", ds_new_list()) : nullptr;
    for (uint32_t i = 0; sources && i < dataset->sources.count; i++) {
        ds_value *row = ds_append(sources, ds_new_map());

        ds_put_text(row, "source", dataset->sources.items[i]);
        put_error_summary(dataset, i, row);
    }
    return report;
}

static bool save_calibration(ds_context *ctx, const char *path, const ds_value *calibration)
{
    g_autofree char *directory = g_path_get_dirname(path);

    g_mkdir_with_parents(directory, 0777); /* the write reports a failure */
    return ds_value_write(calibration, DS_FORMAT_YAML, path, ds_error_of(ctx));
}

typedef bool table_reader(ds_context *ctx, const char *path, const hardware_list *machines,
                          bool has_machine_table, run_list *runs);

/* Reads the rows with a measured time from the table at `path`, unless that is nullptr. */
static bool read_dataset(const struct calibrate *calibrate, const char *path,
                         table_reader *read_table, const hardware_list *machines,
                         struct dataset *dataset)
{
    ds_context *ctx = dataset->ctx;
    run_list *runs = &dataset->runs;
    size_t measured_count = 0;

    if (!path) {
        return true;
    }
    if (!read_table(ctx, path, machines, calibrate->machines != nullptr, runs)) {
        return false;
    }
    for (size_t i = 0; i < runs->count; i++) {
        if (!isnan(runs->items[i].seconds)) {
            runs->items[measured_count++] = runs->items[i];
        }
    }
    if (measured_count == 0) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                            "%s: no row has a measured time to fit to", path);
    }
    if (measured_count < runs->count) {
        ds_note(ctx, "%s: %zu rows have no step_ms, and are skipped", path,
                runs->count - measured_count);
    }
    runs->count = measured_count;
    return true;
}

static bool calibrate_run(ds_context *ctx, void *state, const ds_invocation *invocation)
{
    const struct calibrate *calibrate = state;
    size_t operand_count = invocation->operands.count;
    const char *runs_name = operand_count > 0 ? invocation->operands.items[0] : calibrate->runs;
    g_autofree char *found_path = runs_name ? ds_file_find(runs_name) : nullptr;
    const char *runs_path = found_path ? found_path : runs_name;
    struct dataset collectives = {.ctx = ctx};
    struct dataset steps = {.ctx = ctx};
    hardware_list machines = {};

    if (operand_count > (calibrate->runs ? 0 : 1) || (!runs_path && !calibrate->collectives)) {
        return ds_refuse(ctx, nullptr,
                         "give one table of measured runs, or --collectives, or both");
    }
    if (!read_hardware(ctx, calibrate->hardware, calibrate->machines, calibrate->literal_peaks,
                       &machines) ||
        !read_dataset(calibrate, calibrate->collectives, read_collectives, &machines,
                      &collectives) ||
        !read_dataset(calibrate, runs_path, read_runs, &machines, &steps)) {
        return false;
    }
    const char *save_path = calibrate->save ? calibrate->save : machines.items[0].calibration_path;
    const ds_value *previous = save_path ? read_calibration(ctx, save_path) : nullptr;
    if (save_path && !previous && g_file_test(save_path, G_FILE_TEST_EXISTS)) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                            "%s is not a file of desim calibrate, and is left as it is; name "
                            "another with --save or calibrated_model",
                            save_path);
    }
    bool is_partial_fit = !runs_path || !calibrate->collectives;
    if (previous && is_partial_fit &&
        !restore_parameters(ctx, save_path, !calibrate->collectives, &machines)) {
        return false;
    }
    DS_AUTO ds_value *report = ds_new_map();
    if (calibrate->collectives) {
        ds_put(report, "collectives", fit_dataset(calibrate, &collectives, &machines));
    }
    if (runs_path) {
        if (!compute_corrections(ctx, runs_path, &machines, &steps.runs)) {
            return false;
        }
        ds_put(report, "runs", fit_dataset(calibrate, &steps, &machines));
    }
    const ds_value *calibration =
        ds_put(report, "calibration", create_calibration(&machines, previous));
    ds_put_text(report, "saved", save_path);
    if (!save_path) {
        ds_note(ctx, "nothing is saved: give --save, or calibrated_model in the hardware file");
    } else if (!save_calibration(ctx, save_path, calibration)) {
        return false;
    }
    return ds_invocation_write(invocation, report, ds_error_of(ctx));
}

static const ds_field fields[] = {
    DS_INPUT_PATH(struct calibrate, runs, DS_OPTIONAL, "The table of runs, with step_ms"),
    DS_INPUT_PATH(struct calibrate, collectives, DS_OPTIONAL,
                  "A table of nccl-tests times, to fit the collectives' parameters to"),
    DS_INPUT_PATH(struct calibrate, hardware, DS_OPTIONAL, "SysSim's hardware file"),
    DS_INPUT_PATH(struct calibrate, machines, DS_OPTIONAL, "Or a table of the runs' machines"),
    DS_OUTPUT_PATH(struct calibrate, save, DS_OPTIONAL,
                   "The file to write, instead of the hardware's calibrated_model"),
    DS_BOOL(struct calibrate, from_scratch, "false",
            "Start from round numbers instead of the default parameters"),
    DS_BOOL(struct calibrate, cross_validate, "true", "Also report the cross-validated error"),
    DS_BOOL(struct calibrate, literal_peaks, "false", "As for `desim train`"),
    DS_END,
};

DS_COMMAND(calibrate, struct calibrate, "[RUNS.csv]", DS_TAKES_OUTPUT, calibrate_run,
           .fields = fields, .summary = "Fit the training model's efficiencies to measured runs");
