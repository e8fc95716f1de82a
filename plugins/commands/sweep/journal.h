/* The journal: an append-only file with the records of all sweeps in an output directory, indexed
 * by cache key. A sweep that is killed loses at most the record that it was writing. Only records
 * with a valid checksum are indexed; the others stay in the file.
 *
 * A record is the outcome of one point, as workers send it and the journal stores it: the
 * MessagePack map {journal, key, status, timeout_ps, reason, notes, result, checksum}. `journal` is
 * the format version and comes first. `checksum` comes last, and is the hexadecimal MD5 digest of
 * all preceding bytes. Records of desim 0.1.0 have no checksum. */
#ifndef SWEEP_JOURNAL_H
#define SWEEP_JOURNAL_H

#include "cache_key.h"

/* Takes ownership of `notes` and `result`. */
GBytes *create_result_record(const struct point *point, ds_value *notes, ds_value *result);
GBytes *create_failure_record(const struct point *point, const char *status, const char *reason);
/* The status is `refused` for an input error, and otherwise `failed`. */
GBytes *create_error_record(const struct point *point, const ds_error *error);

/* Returns nullptr unless `record` starts with a MessagePack object. */
ds_value *parse_record(GBytes *record);

struct journal {
    const char *path;
    int descriptor;      /* holds a write lock */
    GHashTable *entries; /* cache key -> its latest record; nullptr until journal_open() */
};

bool journal_open(struct journal *journal, ds_context *ctx, const char *path);
void journal_close(struct journal *journal);
bool journal_append(struct journal *journal, GBytes *record, ds_error *error);

/* The point must have a record. */
GBytes *journal_get_record(const struct journal *journal, const struct point *point);

/* True if the point has a result whose inputs are unchanged, or has timed out with the same
 * timeout. Any other failure may have been caused by the machine, so that point runs again. */
bool journal_has_reusable_record(const struct journal *journal, const struct point *point,
                                 struct digest_cache *digests);

#endif
