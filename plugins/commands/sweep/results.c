/* results.csv has a row for each point, and results.msgpack the complete results. Both depend only
 * on the study and its records, so their bytes do not depend on how the sweep was run. */
#include "formula.h"
#include "sweep.h"

#include <assert.h>
#include <desim/file.h>
#include <math.h>
#include <msgpack.h>
#include <string.h>

enum { MAX_NOTE_COUNT = 10 };

/* Columns are ordered by group, and within a group by first appearance. */
enum column_group { LABELS, OUTCOME, FORMULAS, STATISTICS, REASON, COLUMN_GROUP_COUNT };

struct results_writer {
    const struct sweep *sweep;
    ds_value *table;
    ds_value *cells;                       /* the last row of `table` */
    ds_value *columns[COLUMN_GROUP_COUNT]; /* ordered sets, as the keys of maps */
    ds_value *notes;                       /* likewise */
    /* Maps a formula column to its first undefined identifier, or to null once it has a value. */
    ds_value *undefined_names;
    bool has_failed_point;
    msgpack_sbuffer msgpack;
};

static ds_value *create_single_line_reason(const char *reason)
{
    g_autoptr(GString) line = g_string_new(reason);

    g_string_replace(line, "\n  ", "; ", 0);
    return *reason ? ds_new_text("%s", g_strdelimit(line->str, "\n", ' ')) : nullptr;
}

/* Takes ownership of `value`. The first value of a cell stays, so a label hides a statistic of the
 * same name. */
static void set_cell(struct results_writer *writer, enum column_group group, const char *column,
                     ds_value *value)
{
    if (ds_get(writer->cells, column)) {
        ds_value_free(value);
        return;
    }
    if (!ds_get(writer->columns[group], column)) {
        ds_put(writer->columns[group], column, nullptr);
    }
    ds_put(writer->cells, column, value);
}

static void set_label_cells(struct results_writer *writer, const struct point *point)
{
    const struct study *study = &writer->sweep->study;
    const struct part *part = get_point_part(study, point);

    set_cell(writer, LABELS, "point", ds_new_integer((int64_t)ds_length(writer->table)));
    if (part->name) {
        set_cell(writer, LABELS, "part", ds_new_text("%s", part->name));
    }
    for (uint32_t i = 0; i < part->axes.count; i++) {
        set_cell(writer, LABELS, part->axes.items[i].name,
                 ds_new_text("%s", get_point_label(study, point, i)));
    }
}

/* Returns the row that has the baseline's levels and otherwise those of `row`. Returns nullptr if
 * there is no baseline, or if `row` is not on the grid. */
static const struct row *find_baseline_row(const struct part *part, const struct row *row)
{
    const struct row *baseline_row = row;

    if (!part->has_baseline || *row->point.load) {
        return nullptr;
    }
    for (size_t i = 0; i < part->axes.count; i++) {
        const struct axis *axis = &part->axes.items[i];

        if (axis->baseline_index != DS_NONE) {
            baseline_row += ((ptrdiff_t)axis->baseline_index - get_level_index(&row->point, axis)) *
                            (ptrdiff_t)axis->stride;
        }
    }
    assert(baseline_row->point.part_index == row->point.part_index);
    return baseline_row;
}

static void set_formula_cell(struct results_writer *writer, const char *column, const char *formula,
                             const struct formula_scope *scope)
{
    if (!formula || ds_get(writer->cells, column)) {
        return;
    }
    struct formula_result result = evaluate_formula(formula, scope);
    bool is_plain_word = g_str_equal(result.undefined_name, formula) && !strpbrk(formula, "._");

    /* A variable may hold a string, which is then its value. */
    if (result.is_malformed || is_plain_word) {
        set_cell(writer, FORMULAS, column, ds_new_text("%s", formula));
        return;
    }
    if (!isnan(result.value)) {
        ds_put(writer->undefined_names, column, nullptr);
    } else if (scope->result && !ds_get(writer->undefined_names, column)) {
        ds_put_text(writer->undefined_names, column, result.undefined_name);
    }
    set_cell(writer, FORMULAS, column, scope->result ? ds_new_real(result.value) : nullptr);
}

static void set_formula_cells(struct results_writer *writer, const struct row *row,
                              const ds_value *result)
{
    const struct study *study = &writer->sweep->study;
    const struct part *part = get_point_part(study, &row->point);
    const struct row *baseline_row = find_baseline_row(part, row);
    DS_AUTO ds_value *settings = create_point_settings(study, &row->point);
    DS_AUTO ds_value *baseline_settings =
        baseline_row ? create_point_settings(study, &baseline_row->point) : nullptr;
    DS_AUTO ds_value *baseline_record = baseline_row ? parse_record(baseline_row->record) : nullptr;
    struct formula_scope baseline_scope = {baseline_settings, ds_get(baseline_record, "result"),
                                           &baseline_scope};
    struct formula_scope scope = {settings, result, &baseline_scope};

    for (size_t i = 0; i < ds_length(settings); i++) {
        const char *key = ds_key(settings, i);

        if (*key == '$') {
            set_formula_cell(writer, key + 1, ds_as_text(ds_item(settings, i)), &scope);
        }
    }
    if (part->has_baseline) {
        set_formula_cell(writer, "speedup", "baseline(time_ps) / time_ps", &scope);
    }
    if (part->load_axis_index != DS_NONE) {
        set_cell(writer, FORMULAS, "saturation",
                 row->saturation_load ? ds_new_text("%s", row->saturation_load) : nullptr);
    }
}

static void set_statistic_cells(struct results_writer *writer, const ds_value *result)
{
    const ds_value *components = ds_get(result, "results");

    set_cell(writer, STATISTICS, "events", ds_value_copy(ds_get(result, "events")));
    for (size_t i = 0; i < ds_length(components); i++) {
        const ds_value *statistics = ds_item(components, i);

        for (size_t k = 0; k < ds_length(statistics); k++) {
            ds_value_type type = ds_type_of(ds_item(statistics, k));

            if (type != DS_VALUE_MAP && type != DS_VALUE_LIST) {
                g_autofree char *column =
                    g_strconcat(ds_key(components, i), ".", ds_key(statistics, k), nullptr);

                set_cell(writer, STATISTICS, column, ds_value_copy(ds_item(statistics, k)));
            }
        }
    }
}

/* Writes the start of {desim, points: [...]}. The points are then streamed, so that only one
 * result is unpacked at a time. */
static void pack_header(msgpack_sbuffer *buffer, size_t point_count)
{
    msgpack_packer packer;

    msgpack_packer_init(&packer, buffer, msgpack_sbuffer_write);
    msgpack_pack_map(&packer, 2);
    msgpack_pack_str_with_body(&packer, "desim", strlen("desim"));
    msgpack_pack_int(&packer, DS_FORMAT_VERSION);
    msgpack_pack_str_with_body(&packer, "points", strlen("points"));
    msgpack_pack_array(&packer, point_count);
}

/* Takes ownership of `labels`, and moves the other entries out of `record`. */
static void pack_point(msgpack_sbuffer *buffer, ds_value *labels, ds_value *record)
{
    static const char *const keys[] = {"status", "reason", "notes", "result"};
    DS_AUTO ds_value *point = ds_new_map();
    size_t size = 0;

    ds_put(point, "labels", labels);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        ds_put(point, keys[i], ds_take(record, keys[i]));
    }
    g_autofree char *bytes = ds_value_format(point, DS_FORMAT_MSGPACK, &size);
    msgpack_sbuffer_write(buffer, bytes, size);
}

static void add_row(struct results_writer *writer, const struct row *row)
{
    DS_AUTO ds_value *record = parse_record(row->record);
    const ds_value *result = ds_get(record, "result");
    const ds_value *notes = ds_get(record, "notes");

    writer->has_failed_point |= result == nullptr;
    writer->cells = ds_append(writer->table, ds_new_map());
    set_label_cells(writer, &row->point);
    ds_value *labels = ds_value_copy(writer->cells);

    set_cell(writer, OUTCOME, "status", ds_value_copy(ds_get(record, "status")));
    set_cell(writer, OUTCOME, "time_ps", ds_value_copy(ds_get(result, "time_ps")));
    set_formula_cells(writer, row, result);
    set_statistic_cells(writer, result);
    set_cell(writer, REASON, "reason", create_single_line_reason(ds_text_at(record, "reason")));
    for (size_t i = 0; i < ds_length(notes) && ds_length(writer->notes) < MAX_NOTE_COUNT; i++) {
        ds_put(writer->notes, ds_as_text(ds_item(notes, i)), nullptr);
    }
    pack_point(&writer->msgpack, labels, record);
}

/* The CSV writer takes the column order from the first row, so that row gets every column. */
static void order_columns(const struct results_writer *writer)
{
    ds_value *first_row = ds_item(writer->table, 0);
    DS_AUTO ds_value *seen_columns = ds_new_map();

    for (enum column_group group = LABELS; group < COLUMN_GROUP_COUNT; group++) {
        for (size_t i = 0; i < ds_length(writer->columns[group]); i++) {
            const char *column = ds_key(writer->columns[group], i);

            if (!ds_get(seen_columns, column)) {
                ds_put(first_row, column, ds_take(first_row, column));
                ds_put(seen_columns, column, nullptr);
            }
        }
    }
}

/* A formula with an identifier that no point defines is an error. It is only a note if the cause
 * may be a command-line override or a failed point. */
static bool check_empty_columns(const struct results_writer *writer)
{
    ds_context *ctx = writer->sweep->ctx;
    bool is_complete_study = !writer->sweep->study.is_overridden && !writer->has_failed_point;

    for (size_t i = 0; i < ds_length(writer->undefined_names); i++) {
        const char *column = ds_key(writer->undefined_names, i);
        const char *name = ds_as_text(ds_item(writer->undefined_names, i));

        if (name && *name && is_complete_study) {
            return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                                "the results are written, but the column %s has no effect: %s has "
                                "no numeric value in any point",
                                column, name);
        }
        if (name) {
            ds_note(ctx, "the column %s is empty: %s has no numeric value", column,
                    *name ? name : "its formula");
        }
    }
    return true;
}

const ds_value *write_results(const struct sweep *sweep)
{
    ds_context *ctx = sweep->ctx;
    struct results_writer writer = {.sweep = sweep,
                                    .table = ds_adopt(ctx, ds_new_list()),
                                    .notes = ds_adopt(ctx, ds_new_map()),
                                    .undefined_names = ds_adopt(ctx, ds_new_map())};

    for (enum column_group group = LABELS; group < COLUMN_GROUP_COUNT; group++) {
        writer.columns[group] = ds_adopt(ctx, ds_new_map());
    }
    pack_header(&writer.msgpack, sweep->rows.count);
    for (size_t i = 0; i < sweep->rows.count; i++) {
        add_row(&writer, &sweep->rows.items[i]);
    }
    order_columns(&writer);
    for (size_t i = 0; i < ds_length(writer.notes); i++) {
        ds_note(ctx, "%s", ds_key(writer.notes, i));
    }
    size_t csv_size = 0;
    g_autofree char *csv = ds_value_format(writer.table, DS_FORMAT_CSV, &csv_size);
    const ds_file_content files[] = {
        {get_output_path(sweep, "results.msgpack"), writer.msgpack.data, writer.msgpack.size},
        {get_output_path(sweep, "results.csv"), csv, csv_size},
    };
    bool is_written = ds_file_write_all(files, G_N_ELEMENTS(files), ds_error_of(ctx));

    msgpack_sbuffer_destroy(&writer.msgpack);
    if (!is_written || !check_empty_columns(&writer)) {
        return nullptr;
    }
    return writer.table;
}
