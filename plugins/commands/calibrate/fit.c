/* Levenberg-Marquardt on the logarithms of the parameters, with iteratively reweighted least
 * squares. It minimizes
 *
 *     sum over runs of huber(log(predicted / measured))
 *         + PRIOR_WEIGHT / 2 * sum over parameters of log(value / initial value)^2
 *
 * The Huber loss is nearly the absolute error, so an outlier has little influence. */
#include "fit.h"
#include "plugins/training/inputs/calibration_parameters.h"
#include "plugins/training/model/step_plan.h"
#include <assert.h>
#include <desim/desim.h>
#include <math.h>
#include <string.h>

constexpr double HUBER_DELTA = 0.02;
constexpr double PRIOR_WEIGHT = 0.5;
constexpr double DIFFERENCE_STEP = 1e-3; /* of a logarithm, for a forward difference */
constexpr double MIN_RELATIVE_GAIN = 1e-4;
constexpr int MAX_ITERATIONS = 50;
constexpr int MAX_DAMPING_ATTEMPTS = 7;
constexpr int COORDINATE_SWEEPS = 500;
constexpr int MAX_VARIABLES = 32; /* at most 8 common parameters, and 3 for each of 5 families */

struct variable {
    const struct calibration_parameter *parameter;
    const char *family; /* nullptr if it is common to all */
    double initial_log;
};

struct vector {
    double items[MAX_VARIABLES];
};

struct fit {
    ds_context *ctx;
    hardware_list *machines;
    const run_list *runs;
    size_t variable_count;
    struct variable variables[MAX_VARIABLES];
    double gradient[MAX_VARIABLES];
    double hessian[MAX_VARIABLES][MAX_VARIABLES]; /* Gauss-Newton, without the prior */
};

double predict_run_time(ds_context *ctx, struct hardware *machine, const struct run *run)
{
    struct machine_costs costs = create_machine_costs(machine);

    if (is_collective(run)) {
        struct communication_plan plan;

        plan_communication(&costs, &run->collective, &plan);
        return plan.seconds;
    }
    struct step_plan *plan = ds_resize(ctx, nullptr, 1, sizeof *plan);
    build_step_plan(plan, &run->job, &costs);
    double seconds = predict_step_time(ctx, plan, nullptr, nullptr);
    ds_free(ctx, plan);
    return seconds * run->correction;
}

bool compute_corrections(ds_context *ctx, const char *path, hardware_list *machines, run_list *runs)
{
    for (struct run *run = runs->items; run < runs->items + runs->count; run++) {
        struct hardware *machine = &machines->items[run->machine_index];
        DS_AUTO ds_value *graph =
            create_training_graph(machine, &run->job, count_job_ranks(&run->job.config));
        DS_AUTO ds_value *result = ds_run(graph, nullptr, ds_error_of(ctx));

        if (!result) {
            return ds_error_prefix(ds_error_of(ctx), "%s:%u: ", path, run->line);
        }
        run->correction *=
            ds_as_real(ds_get(result, "time_ps")) * 1e-12 / predict_run_time(ctx, machine, run);
    }
    return true;
}

static bool is_variable_used(const struct variable *variable, const struct hardware *machine)
{
    return !variable->family || strcmp(variable->family, machine->family) == 0;
}

/* Adds a variable for `parameter` of `machine`, unless it has one or its logarithm is undefined. */
static void add_variable(struct fit *fit, const struct calibration_parameter *parameter,
                         struct hardware *machine)
{
    double value = *locate_parameter(machine, parameter);

    for (size_t i = 0; i < fit->variable_count; i++) {
        if (fit->variables[i].parameter == parameter &&
            is_variable_used(&fit->variables[i], machine)) {
            return;
        }
    }
    if (value > 0) {
        assert(fit->variable_count < MAX_VARIABLES);
        fit->variables[fit->variable_count++] = (struct variable){
            parameter, parameter->is_per_family ? machine->family : nullptr, log(value)};
    }
}

static void set_parameters(const struct fit *fit, const struct vector *point)
{
    for (size_t i = 0; i < fit->machines->count; i++) {
        struct hardware *machine = &fit->machines->items[i];

        for (size_t j = 0; j < fit->variable_count; j++) {
            if (is_variable_used(&fit->variables[j], machine)) {
                *locate_parameter(machine, fit->variables[j].parameter) = exp(point->items[j]);
            }
        }
    }
}

static double compute_residual(const struct fit *fit, struct hardware *machine,
                               const struct run *run)
{
    return log(predict_run_time(fit->ctx, machine, run) / run->seconds);
}

static double compute_loss(const struct fit *fit, const struct vector *point)
{
    double loss = 0;

    set_parameters(fit, point);
    for (size_t i = 0; i < fit->runs->count; i++) {
        const struct run *run = &fit->runs->items[i];
        double error = fabs(compute_residual(fit, &fit->machines->items[run->machine_index], run));

        loss += error > HUBER_DELTA ? error - HUBER_DELTA / 2 : error * error / (2 * HUBER_DELTA);
    }
    for (size_t i = 0; i < fit->variable_count; i++) {
        loss += PRIOR_WEIGHT / 2 * pow(point->items[i] - fit->variables[i].initial_log, 2);
    }
    return loss;
}

static void add_run_derivatives(struct fit *fit, const struct run *run)
{
    struct hardware *machine = &fit->machines->items[run->machine_index];
    double residual = compute_residual(fit, machine, run);
    double weight = 1 / fmax(fabs(residual), HUBER_DELTA);
    double jacobian[MAX_VARIABLES] = {};

    for (size_t i = 0; i < fit->variable_count; i++) {
        if (is_variable_used(&fit->variables[i], machine)) {
            struct hardware perturbed = *machine;

            *locate_parameter(&perturbed, fit->variables[i].parameter) *= exp(DIFFERENCE_STEP);
            jacobian[i] = (compute_residual(fit, &perturbed, run) - residual) / DIFFERENCE_STEP;
        }
    }
    for (size_t i = 0; i < fit->variable_count; i++) {
        fit->gradient[i] += weight * residual * jacobian[i];
        for (size_t j = 0; j < fit->variable_count; j++) {
            fit->hessian[i][j] += weight * jacobian[i] * jacobian[j];
        }
    }
}

static void compute_derivatives(struct fit *fit, const struct vector *point)
{
    memset(fit->hessian, 0, sizeof fit->hessian);
    set_parameters(fit, point);
    for (size_t i = 0; i < fit->variable_count; i++) {
        fit->gradient[i] = PRIOR_WEIGHT * (point->items[i] - fit->variables[i].initial_log);
    }
    for (size_t i = 0; i < fit->runs->count; i++) {
        add_run_derivatives(fit, &fit->runs->items[i]);
    }
}

/* Minimizes the damped quadratic model by coordinate descent, within the parameters' maxima. */
static struct vector minimize_quadratic(const struct fit *fit, const struct vector *point,
                                        double damping)
{
    struct vector next = *point;

    for (int sweep = 0; sweep < COORDINATE_SWEEPS; sweep++) {
        for (size_t i = 0; i < fit->variable_count; i++) {
            double slope =
                fit->gradient[i] + (PRIOR_WEIGHT + damping) * (next.items[i] - point->items[i]);

            for (size_t j = 0; j < fit->variable_count; j++) {
                slope += fit->hessian[i][j] * (next.items[j] - point->items[j]);
            }
            next.items[i] =
                fmin(next.items[i] - slope / (fit->hessian[i][i] + PRIOR_WEIGHT + damping),
                     log(fit->variables[i].parameter->max));
        }
    }
    return next;
}

/* Raises the damping until a step lowers `loss`. Returns the decrease, or 0 if no step does. */
static double take_step(const struct fit *fit, struct vector *point, double *loss)
{
    for (int attempt = 0; attempt < MAX_DAMPING_ATTEMPTS; attempt++) {
        struct vector next = minimize_quadratic(fit, point, pow(10, attempt - 2));
        double gain = *loss - compute_loss(fit, &next);

        if (gain > 0) {
            *point = next;
            *loss -= gain;
            return gain;
        }
    }
    return 0;
}

uint32_t fit_parameters(ds_context *ctx, hardware_list *machines, const run_list *runs)
{
    struct fit fit = {.ctx = ctx, .machines = machines, .runs = runs};
    struct vector point = {};
    uint32_t fitted_count = 0;

    for (size_t i = 0; i < runs->count; i++) {
        for (auto parameter = calibration_parameters; parameter->name; parameter++) {
            if (parameter->is_for_collectives == is_collective(&runs->items[i])) {
                add_variable(&fit, parameter, &machines->items[runs->items[i].machine_index]);
            }
        }
    }
    for (size_t i = 0; i < fit.variable_count; i++) {
        point.items[i] = fit.variables[i].initial_log;
    }
    double loss = compute_loss(&fit, &point);
    for (int iteration = 0; iteration < MAX_ITERATIONS; iteration++) {
        compute_derivatives(&fit, &point);
        double gain = take_step(&fit, &point, &loss);
        if (gain <= MIN_RELATIVE_GAIN * loss) {
            break;
        }
    }
    set_parameters(&fit, &point);
    for (size_t i = 0; i < fit.variable_count; i++) {
        fitted_count += fit.hessian[i][i] > 0 ? 1 : 0;
    }
    return fitted_count;
}
