/* Serializes and verifies records, loads the journal despite corrupt ones, and appends to it. */
#include "journal.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { JOURNAL_VERSION = 1, CHECKSUM_LENGTH = 32 };

static char *compute_checksum(const char *bytes, size_t size)
{
    return g_compute_checksum_for_data(G_CHECKSUM_MD5, (const guchar *)bytes,
                                       size - CHECKSUM_LENGTH);
}

static ds_value *create_record_fields(const struct point *point, const char *status)
{
    ds_value *fields = ds_new_map();

    ds_put(fields, "journal", ds_new_integer(JOURNAL_VERSION));
    ds_put_text(fields, "key", point->cache_key);
    ds_put_text(fields, "status", status);
    ds_put(fields, "timeout_ps", ds_new_integer((int64_t)point->timeout));
    return fields;
}

/* Serializes `fields` with a placeholder for the checksum, and then overwrites the placeholder. */
static GBytes *serialize_record(ds_value *fields)
{
    size_t size = 0;

    ds_put(fields, "checksum", ds_new_text("%*s", CHECKSUM_LENGTH, ""));
    char *bytes = ds_value_format(fields, DS_FORMAT_MSGPACK, &size);
    g_autofree char *checksum = compute_checksum(bytes, size);

    memcpy(bytes + size - CHECKSUM_LENGTH, checksum, CHECKSUM_LENGTH);
    return g_bytes_new_take(bytes, size);
}

GBytes *create_result_record(const struct point *point, ds_value *notes, ds_value *result)
{
    DS_AUTO ds_value *fields = create_record_fields(point, "ok");

    ds_put(fields, "notes", notes);
    ds_put(fields, "result", result);
    return serialize_record(fields);
}

GBytes *create_failure_record(const struct point *point, const char *status, const char *reason)
{
    DS_AUTO ds_value *fields = create_record_fields(point, status);

    ds_put_text(fields, "reason", reason);
    return serialize_record(fields);
}

GBytes *create_error_record(const struct point *point, const ds_error *error)
{
    return create_failure_record(point, error->status == DS_BAD_INPUT ? "refused" : "failed",
                                 error->message);
}

ds_value *parse_record(GBytes *record)
{
    size_t size = 0;
    size_t offset = 0;
    const char *bytes = g_bytes_get_data(record, &size);

    return bytes ? ds_msgpack_parse(bytes, size, &offset, &(ds_error){}) : nullptr;
}

enum record_state { RECORD_VALID, RECORD_WITHOUT_CHECKSUM, RECORD_CORRUPT, RECORD_NEWER_VERSION };

/* `fields` is the parsed content of the `size` bytes, or nullptr. */
static enum record_state verify_record(const ds_value *fields, const char *bytes, size_t size)
{
    bool has_checksum = ds_get(fields, "checksum") != nullptr;

    if (!ds_get(fields, "key")) {
        return RECORD_CORRUPT;
    }
    if (has_checksum) {
        g_autofree char *checksum =
            size > CHECKSUM_LENGTH ? compute_checksum(bytes, size) : nullptr;

        if (g_strcmp0(checksum, ds_text_at(fields, "checksum")) != 0) {
            return RECORD_CORRUPT;
        }
    }
    if (ds_as_integer(ds_get(fields, "journal")) > JOURNAL_VERSION) {
        return RECORD_NEWER_VERSION;
    }
    return has_checksum ? RECORD_VALID : RECORD_WITHOUT_CHECKSUM;
}

/* The first key of every record, in MessagePack. It follows the one-byte map header. */
static const char record_signature[] = "\xa7journal";

struct journal_entry {
    GBytes *record;
    ds_value *inputs; /* the digests in its result, or nullptr */
    bool has_result;
    ds_time exceeded_timeout; /* DS_NEVER unless the status is `timeout` */
};

static void free_entry(void *entry)
{
    g_bytes_unref(((struct journal_entry *)entry)->record);
    ds_value_free(((struct journal_entry *)entry)->inputs);
    g_free(entry);
}

static bool report_io_error(const struct journal *journal, ds_error *error)
{
    return ds_error_set(error, DS_FAILED, "%s: %s", journal->path, g_strerror(errno));
}

/* Takes ownership of `record`, whose parsed content is `fields`. */
static void index_record(struct journal *journal, GBytes *record, const ds_value *fields)
{
    const char *status = ds_text_at(fields, "status");
    struct journal_entry entry = {record, ds_value_copy(ds_lookup(fields, "result.inputs")),
                                  g_str_equal(status, "ok"), DS_NEVER};

    if (g_str_equal(status, "timeout")) {
        entry.exceeded_timeout = (ds_time)ds_as_integer(ds_get(fields, "timeout_ps"));
    }
    g_hash_table_insert(journal->entries, g_strdup(ds_text_at(fields, "key")),
                        g_memdup2(&entry, sizeof entry));
}

/* Returns the offset of the first record that starts after `offset`, or `size`. */
static size_t find_next_record(const char *bytes, size_t size, size_t offset)
{
    size_t start = MIN(offset + 2, size);
    const char *match =
        memmem(bytes + start, size - start, record_signature, strlen(record_signature));

    return match ? (size_t)(match - bytes) - 1 : size;
}

/* Indexes the valid records, and truncates the file after the last intact one. Only the length of
 * a valid record is trusted, so a corrupt record cannot hide the records that follow it. */
static bool load_records(struct journal *journal, ds_context *ctx, GBytes *content)
{
    size_t size = 0;
    const char *bytes = g_bytes_get_data(content, &size);
    size_t intact_size = 0;
    bool has_corruption = false;

    for (size_t start = 0; start < size;) {
        size_t end = start;
        DS_AUTO ds_value *fields = ds_msgpack_parse(bytes, size, &end, &(ds_error){});
        enum record_state state = verify_record(fields, bytes + start, end - start);

        if (state == RECORD_NEWER_VERSION) {
            return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                                "%s: a later desim wrote this; choose another output directory",
                                journal->path);
        }
        if (state == RECORD_CORRUPT) {
            has_corruption = true;
        } else {
            intact_size = MAX(intact_size, end);
        }
        if (state == RECORD_VALID) {
            index_record(journal, g_bytes_new_from_bytes(content, start, end - start), fields);
            start = end;
        } else {
            start = find_next_record(bytes, size, start);
        }
    }
    if (has_corruption) {
        ds_note(ctx, "%s has corrupt records, which are not reused", journal->path);
    }
    if (ftruncate(journal->descriptor, (off_t)intact_size) != 0) {
        return report_io_error(journal, ds_error_of(ctx));
    }
    return true;
}

bool journal_open(struct journal *journal, ds_context *ctx, const char *path)
{
    /* Unlike flock(), an fcntl() lock is not inherited by workers, so it ends with the sweep. */
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};

    journal->path = path;
    journal->descriptor = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (journal->descriptor < 0) {
        return report_io_error(journal, ds_error_of(ctx));
    }
    journal->entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_entry);
    if (fcntl(journal->descriptor, F_SETLK, &lock) != 0 && (errno == EACCES || errno == EAGAIN)) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                            "%s: another sweep is writing to this directory", path);
    }
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(journal->descriptor, FALSE, nullptr);
    if (!file) {
        return report_io_error(journal, ds_error_of(ctx));
    }
    g_autoptr(GBytes) content = g_mapped_file_get_bytes(file);
    return load_records(journal, ctx, content);
}

void journal_close(struct journal *journal)
{
    if (journal->entries) {
        g_hash_table_unref(journal->entries);
        close(journal->descriptor);
    }
}

GBytes *journal_get_record(const struct journal *journal, const struct point *point)
{
    const struct journal_entry *entry = g_hash_table_lookup(journal->entries, point->cache_key);

    assert(entry);
    return entry->record;
}

bool journal_has_reusable_record(const struct journal *journal, const struct point *point,
                                 struct digest_cache *digests)
{
    const struct journal_entry *entry = g_hash_table_lookup(journal->entries, point->cache_key);

    return entry && (entry->has_result || entry->exceeded_timeout == point->timeout) &&
           are_inputs_unchanged(digests, entry->inputs);
}

bool journal_append(struct journal *journal, GBytes *record, ds_error *error)
{
    DS_AUTO ds_value *fields = parse_record(record);
    size_t size = 0;
    const char *bytes = g_bytes_get_data(record, &size);

    if (verify_record(fields, bytes, size) != RECORD_VALID) {
        return ds_error_set(error, DS_FAILED, "a worker sent a corrupt record");
    }
    index_record(journal, g_bytes_ref(record), fields);
    off_t previous_size = lseek(journal->descriptor, 0, SEEK_END);

    for (size_t offset = 0; offset < size;) {
        ssize_t written_size = write(journal->descriptor, bytes + offset, size - offset);

        if (written_size < 0) {
            report_io_error(journal, error);
            /* If this fails too, the next journal_open() removes the partial record. */
            (void)!ftruncate(journal->descriptor, previous_size);
            return false;
        }
        offset += (size_t)written_size;
    }
    return true;
}
