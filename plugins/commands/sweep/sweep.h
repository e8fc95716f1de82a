/* The state of desim sweep, and its steps. */
#ifndef SWEEP_SWEEP_H
#define SWEEP_SWEEP_H

#include "executor.h"
#include "journal.h"

struct row {
    struct point point;
    GBytes *record;              /* nullptr until dispatch_rows() */
    const char *saturation_load; /* of the point's curve, or nullptr */
    bool is_duplicate;           /* an earlier row has the same cache key */
};

struct sweep {
    struct study_options options;
    uint32_t jobs;

    ds_context *ctx;
    const ds_invocation *invocation;
    struct study study;
    /* The grid of each part in grid_index order, then the points of the saturation search. */
    DS_ARRAY(struct row) rows;
    struct executor executor;
    struct journal journal;
    struct digest_cache digests;
    GHashTable *seen_keys; /* the cache keys of the rows */
    size_t run_count, reused_count;
};

static inline const char *get_output_path(const struct sweep *sweep, const char *name)
{
    return ds_printf(sweep->ctx, "%s/%s", sweep->invocation->output, name);
}

/* Sets the record of each row from `first_row` on. It does not depend on where or when it ran. */
bool dispatch_rows(struct sweep *sweep, size_t first_row);

/* Appends and runs further rows, and sets saturation_load in each row of a saturating curve. */
bool find_saturation_loads(struct sweep *sweep);

/* Writes results.csv and results.msgpack. Returns the table of results.csv, a list with a map for
 * each row, which the context owns; or nullptr after an error. */
const ds_value *write_results(const struct sweep *sweep);

/* A figure that fails does not stop the others. */
bool write_figures_and_report(const struct sweep *sweep, const ds_value *table);

#endif
