/* Looks points up in the journal, runs the others, and appends their records as they arrive.
 * Points with equal cache keys run once. */
#include "sweep.h"

enum { PROGRESS_BAR_INTERVAL_US = 200000, PROGRESS_NOTE_INTERVAL_US = 2000000 };

typedef DS_ARRAY(struct point) point_array;

struct progress {
    size_t done_count, total_count;
    int64_t start_us, last_report_us;
};

/* Without a progress callback, as in a batch job, the progress is logged as notes. */
static void report_progress(const struct sweep *sweep, struct progress *progress)
{
    const ds_options *options = &sweep->invocation->options;
    int64_t interval_us = options->progress ? PROGRESS_BAR_INTERVAL_US : PROGRESS_NOTE_INTERVAL_US;
    int64_t now_us = g_get_monotonic_time();

    if (now_us - progress->last_report_us < interval_us) {
        return;
    }
    double fraction = (double)progress->done_count / (double)progress->total_count;
    double elapsed_s = (double)(now_us - progress->start_us) / G_USEC_PER_SEC;

    progress->last_report_us = now_us;
    if (options->progress) {
        options->progress(options->user, fraction, 0, 0);
    } else if (fraction > 0) {
        ds_note(sweep->ctx, "%zu of %zu points, about %.0f s left", progress->done_count,
                progress->total_count, elapsed_s * (1 - fraction) / fraction);
    }
}

static bool run_points(struct sweep *sweep, const point_array *points)
{
    ds_error *error = ds_error_of(sweep->ctx);
    int64_t now_us = g_get_monotonic_time();
    struct progress progress = {
        .total_count = points->count, .start_us = now_us, .last_report_us = now_us};
    size_t submitted_count = 0;

    while (progress.done_count < points->count && error->status == DS_OK) {
        g_autoptr(GBytes) record =
            submitted_count > 0 ? executor_collect(&sweep->executor) : nullptr;

        /* Only for speed: the idle worker gets its next point before the journal is written. */
        while (submitted_count < points->count &&
               executor_submit(&sweep->executor, &points->items[submitted_count], error)) {
            submitted_count++;
        }
        if (record && journal_append(&sweep->journal, record, error)) {
            progress.done_count++;
        }
        report_progress(sweep, &progress);
    }
    return error->status == DS_OK;
}

/* Sets the row's cache key. If the point is invalid or lacks an input, sets its record instead. */
static void identify_row(struct sweep *sweep, struct row *row)
{
    const char *missing_pattern = nullptr;
    ds_error error = {};
    DS_AUTO ds_value *graph =
        create_point_graph(&sweep->study, &row->point, &missing_pattern, nullptr, &error);

    if (missing_pattern) {
        const char *hint = sweep->study.has_input_directory ? ", which --inputs lacks"
                                                            : "; give its directory with --inputs";
        g_autofree char *reason =
            g_strconcat("needs a file named ", missing_pattern, hint, nullptr);

        row->record = create_failure_record(&row->point, "skipped", reason);
    } else if (!graph || !compute_cache_key(&sweep->digests, graph, row->point.cache_key, &error)) {
        row->record = create_error_record(&row->point, &error);
    }
}

/* Appends the row's point to `queue`, unless an earlier row or the journal has its cache key. */
static void enqueue_row(struct sweep *sweep, struct row *row, point_array *queue)
{
    row->is_duplicate = !g_hash_table_add(sweep->seen_keys, g_strdup(row->point.cache_key));
    if (row->is_duplicate) {
        return;
    }
    if (journal_has_reusable_record(&sweep->journal, &row->point, &sweep->digests)) {
        sweep->reused_count++;
    } else {
        sweep->run_count++;
        *DS_PUSH(sweep->ctx, queue) = row->point;
    }
}

static bool is_rejected(const struct journal *journal, const struct point *point)
{
    DS_AUTO ds_value *record = parse_record(journal_get_record(journal, point));

    return g_str_equal(ds_text_at(record, "status"), "refused");
}

static void make_cache_key_unique(struct point *point)
{
    g_autofree char *identity =
        g_strdup_printf("%s %u %u", point->cache_key, point->part_index, point->grid_index);
    g_autofree char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA1, identity, -1);

    g_strlcpy(point->cache_key, key, sizeof point->cache_key);
}

bool dispatch_rows(struct sweep *sweep, size_t first_row)
{
    struct row *rows = sweep->rows.items;
    point_array queue = {};

    for (size_t i = first_row; i < sweep->rows.count; i++) {
        identify_row(sweep, &rows[i]);
        if (!rows[i].record) {
            enqueue_row(sweep, &rows[i], &queue);
        }
    }
    if (!run_points(sweep, &queue)) {
        return false;
    }
    /* A rejection depends on which keys a point sets, which the resolved graph does not show. So a
     * duplicate of a rejected point runs too. */
    queue.count = 0;
    for (size_t i = first_row; i < sweep->rows.count; i++) {
        if (rows[i].is_duplicate && is_rejected(&sweep->journal, &rows[i].point)) {
            make_cache_key_unique(&rows[i].point);
            enqueue_row(sweep, &rows[i], &queue);
        }
    }
    if (!run_points(sweep, &queue)) {
        return false;
    }
    for (size_t i = first_row; i < sweep->rows.count; i++) {
        if (!rows[i].record) {
            rows[i].record = g_bytes_ref(journal_get_record(&sweep->journal, &rows[i].point));
        }
    }
    return true;
}
