/* A curve is the set of points that differ only on the load axis. Its saturation point lies
 * between the lowest load whose `verdict` statistic is "saturated" and the highest stable load
 * below that. Bisection narrows this interval to 1%, for all curves in parallel. */
#include "plugins/common/csv_table.h"
#include "sweep.h"

#include <math.h>
#include <stdio.h>

constexpr int MAX_ITERATION_COUNT = 12;
constexpr double RELATIVE_TOLERANCE = 0.01;
constexpr double MAX_LOAD = 1; /* a load is a fraction of the injection bandwidth */

struct curve {
    uint32_t first_row; /* has level 0 on the load axis */
    const struct axis *load_axis;
    double stable_load, saturated_load; /* the interval; initially 0 and infinity */
    DS_ARRAY(size_t) probe_rows;        /* the rows that the search has added */
    bool is_probe_pending;              /* the last of them has not been evaluated */
};

enum load_status { LOAD_UNKNOWN, LOAD_STABLE, LOAD_SATURATED };

static enum load_status get_load_status(const struct row *row)
{
    DS_AUTO ds_value *record = parse_record(row->record);
    const ds_value *components = ds_lookup(record, "result.results");

    for (size_t i = 0; i < ds_length(components); i++) {
        const char *status = ds_text_at(ds_item(components, i), "verdict");

        if (g_str_equal(status, "saturated")) {
            return LOAD_SATURATED;
        }
        if (g_str_equal(status, "stable")) {
            return LOAD_STABLE;
        }
    }
    return LOAD_UNKNOWN;
}

static struct row *get_grid_row(const struct sweep *sweep, const struct curve *curve,
                                size_t level_index)
{
    return &sweep->rows.items[curve->first_row + level_index * curve->load_axis->stride];
}

/* Sets the interval from the points of the grid. */
static void bracket_saturation(const struct sweep *sweep, struct curve *curve)
{
    const struct axis *axis = curve->load_axis;

    for (size_t i = 0; i < axis->levels.count; i++) {
        double load = parse_any_quantity(axis->levels.items[i].label).value;

        if (load > 0 && get_load_status(get_grid_row(sweep, curve, i)) == LOAD_SATURATED) {
            curve->saturated_load = fmin(curve->saturated_load, load);
        }
    }
    for (size_t i = 0; i < axis->levels.count; i++) {
        double load = parse_any_quantity(axis->levels.items[i].label).value;

        if (load < curve->saturated_load &&
            get_load_status(get_grid_row(sweep, curve, i)) == LOAD_STABLE) {
            curve->stable_load = fmax(curve->stable_load, load);
        }
    }
}

/* Appends a row for the next load, unless the search has converged. The load doubles until one
 * is saturated. */
static void add_probe_row(struct sweep *sweep, struct curve *curve)
{
    double low = curve->stable_load;
    double high = curve->saturated_load;
    double load = isinf(high) ? fmin(2 * low, MAX_LOAD) : (low + high) / 2;
    struct row row = {.point = sweep->rows.items[curve->first_row].point};

    if (load > low && high - low > RELATIVE_TOLERANCE * low) {
        snprintf(row.point.load, sizeof row.point.load, "%.4g", load);
        curve->is_probe_pending = true;
        *DS_PUSH(sweep->ctx, &curve->probe_rows) = sweep->rows.count;
        *DS_PUSH(sweep->ctx, &sweep->rows) = row;
    }
}

/* A probe without a status ends the search of its curve. */
static void narrow_interval(struct sweep *sweep, struct curve *curve)
{
    size_t row_index = curve->probe_rows.items[curve->probe_rows.count - 1];
    const struct row *row = &sweep->rows.items[row_index];
    enum load_status status = get_load_status(row);

    curve->is_probe_pending = false;
    if (status == LOAD_UNKNOWN) {
        return;
    }
    if (status == LOAD_SATURATED) {
        curve->saturated_load = parse_any_quantity(row->point.load).value;
    } else {
        curve->stable_load = parse_any_quantity(row->point.load).value;
    }
    add_probe_row(sweep, curve);
}

static void store_saturation_load(const struct sweep *sweep, const struct curve *curve)
{
    if (isinf(curve->saturated_load)) {
        ds_note(sweep->ctx, "the curve of point %u has no load that is reported as saturated",
                curve->first_row + 1);
        return;
    }
    const char *load = ds_printf(sweep->ctx, "%.15g", curve->stable_load);

    for (size_t i = 0; i < curve->load_axis->levels.count; i++) {
        get_grid_row(sweep, curve, i)->saturation_load = load;
    }
    for (size_t i = 0; i < curve->probe_rows.count; i++) {
        sweep->rows.items[curve->probe_rows.items[i]].saturation_load = load;
    }
}

/* Rejects the search if the part has results, but none of them has a load status. */
static bool check_search_effect(const struct sweep *sweep, uint32_t part_index)
{
    const struct part *part = &sweep->study.parts.items[part_index];
    bool has_result = false;

    for (size_t i = 0; i < sweep->rows.count; i++) {
        const struct row *row = &sweep->rows.items[i];

        if (row->point.part_index != part_index) {
            continue;
        }
        if (get_load_status(row) != LOAD_UNKNOWN) {
            return true;
        }
        DS_AUTO ds_value *record = parse_record(row->record);
        has_result |= ds_get(record, "result") != nullptr;
    }
    if (has_result) {
        return ds_error_set(ds_error_of(sweep->ctx), DS_BAD_INPUT,
                            "saturation: has no effect on %s: no result has the verdict stable or "
                            "saturated, as those of workload/synthetic do",
                            part->axes.items[part->load_axis_index].name);
    }
    return true;
}

bool find_saturation_loads(struct sweep *sweep)
{
    DS_ARRAY(struct curve) curves = {};
    size_t dispatched_count = sweep->rows.count;

    for (uint32_t i = 0; i < dispatched_count; i++) {
        struct point point = sweep->rows.items[i].point;
        const struct part *part = get_point_part(&sweep->study, &point);

        if (part->load_axis_index == DS_NONE) {
            continue;
        }
        if (point.grid_index == 0 && !check_search_effect(sweep, point.part_index)) {
            return false;
        }
        const struct axis *axis = &part->axes.items[part->load_axis_index];

        if (get_level_index(&point, axis) == 0) {
            struct curve curve = {.first_row = i, .load_axis = axis, .saturated_load = INFINITY};

            bracket_saturation(sweep, &curve);
            add_probe_row(sweep, &curve);
            *DS_PUSH(sweep->ctx, &curves) = curve;
        }
    }
    for (int iteration = 0; dispatched_count < sweep->rows.count; iteration++) {
        if (!dispatch_rows(sweep, dispatched_count)) {
            return false;
        }
        dispatched_count = sweep->rows.count;
        for (size_t i = 0; iteration < MAX_ITERATION_COUNT && i < curves.count; i++) {
            if (curves.items[i].is_probe_pending) {
                narrow_interval(sweep, &curves.items[i]);
            }
        }
    }
    for (size_t i = 0; i < curves.count; i++) {
        store_saturation_load(sweep, &curves.items[i]);
    }
    return true;
}
