/* Source locations, error reporting, resource limits and schedule construction for the readers. */
#include "import.h"

#include <inttypes.h>

constexpr uint32_t MAX_RANKS = 65535; /* so that a pair of ranks has a 32-bit index */

struct location_table {
    const char *file_name; /* without the directory */
    /* Indexed by the label of a step. The last entry is the reader's current location. */
    DS_ARRAY(struct source_location) entries;
    string_builder excerpts; /* strings from the file, each with its NUL */
};

struct import create_import(ds_context *ctx, const char *path, uint64_t max_entries)
{
    struct location_table *table = DS_NEW(ctx, struct location_table, 1);
    const char *slash = strrchr(path, '/');

    table->file_name = slash ? slash + 1 : path;
    table->excerpts.ctx = ctx;
    string_append_bytes(&table->excerpts, "", 1); /* so that no excerpt has offset 0 */
    *DS_PUSH(ctx, &table->entries) = (struct source_location){.format = ""};
    return (struct import){
        .ctx = ctx, .path = path, .locations = table, .remaining_entries = max_entries};
}

void set_location(struct import *import, struct source_location location)
{
    struct location_table *table = import->locations;
    ds_schedule *schedule = import->schedule;

    /* An entry that no step refers to is overwritten. */
    if (!schedule || schedule->steps.count == 0 ||
        schedule->steps.items[schedule->steps.count - 1].label != schedule->label) {
        table->entries.count--;
    }
    *DS_PUSH(import->ctx, &table->entries) = location;
    if (schedule) {
        schedule->label = (uint32_t)table->entries.count - 1;
    }
}

void add_location_excerpt(struct import *import, const char *excerpt)
{
    struct location_table *table = import->locations;

    table->entries.items[table->entries.count - 1].excerpt_offset = table->excerpts.length;
    string_append_bytes(&table->excerpts, excerpt, strlen(excerpt) + 1);
}

void clear_location(struct import *import)
{
    set_location(import, (struct source_location){.format = ""});
}

static const char *format_location(const struct location_table *table, const char *file_name,
                                   size_t index)
{
    assert(index < table->entries.count);
    const struct source_location *location = &table->entries.items[index];
    const uint32_t *arguments = location->arguments;
    string_builder output = {.ctx = table->excerpts.ctx};

    string_append(&output, file_name);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral" /* SET_LOCATION() has checked the format */
    string_append_format(&output, location->format, arguments[0], arguments[1], arguments[2],
                         arguments[3]);
#pragma GCC diagnostic pop
    if (location->excerpt_offset) {
        string_append_format(&output, " '%.120s'", table->excerpts.text + location->excerpt_offset);
    }
    return output.text;
}

static const char *format_label(const void *source, uint32_t label)
{
    const struct location_table *table = source;

    return format_location(table, table->file_name, label);
}

bool report_import_error(struct import *import, ds_status status, const char *format, ...)
{
    const struct location_table *locations = import->locations;
    va_list arguments;

    if (import->has_failed) {
        return false;
    }
    import->has_failed = true;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return ds_error_set(ds_error_of(import->ctx), status, "%s: %s",
                        format_location(locations, import->path, locations->entries.count - 1),
                        cause);
}

bool consume_entries(struct import *import, double entry_count, const char *field_name)
{
    if (entry_count > (double)import->remaining_entries) {
        return REPORT_MALFORMED(import,
                                "%s: %.0f table entries exceed the %" PRIu64
                                " that remain (limit: 2^21 plus 4 per byte of the file)",
                                field_name, entry_count, import->remaining_entries);
    }
    import->remaining_entries -= (uint64_t)entry_count;
    return !import->has_failed;
}

bool begin_schedule(struct import *import, ds_op op, uint32_t rank_count, uint32_t root)
{
    ds_collective collective = {.op = op, .members = rank_count, .root = root, .element_bytes = 1};

    if (rank_count < 2 || rank_count > MAX_RANKS) {
        return REPORT_MALFORMED(import, "a schedule has 2 to %u ranks, not %u", MAX_RANKS,
                                rank_count);
    }
    if (root >= rank_count) {
        return REPORT_MALFORMED(import, "the root, %u, is not one of the %u ranks", root,
                                rank_count);
    }
    import->schedule = ds_schedule_new(import->ctx, &collective);
    import->schedule->label = (uint32_t)import->locations->entries.count - 1;
    import->schedule->spell_label = format_label;
    import->schedule->source = import->locations;
    return true;
}

bool split_vector(struct import *import, uint32_t piece_count)
{
    const ds_collective *collective = &import->schedule->collective;
    bool is_divisible = piece_count % collective->members == 0;

    if (piece_count == 0 || (ds_op_has_shards(collective->op) && !is_divisible)) {
        return REPORT_MALFORMED(import, "%s cannot divide %u chunks evenly among %u ranks",
                                ds_op_name(collective->op), piece_count, collective->members);
    }
    if (is_divisible) {
        ds_split(import->schedule, piece_count / collective->members);
        return true;
    }
    for (uint32_t piece = 0; piece < piece_count; piece++) {
        ds_piece_add(import->schedule, 0, 1);
    }
    return true;
}

void add_route_hop(struct import *import, ds_val transfer, uint32_t node, uint32_t lane)
{
    while (import->routes.count <= transfer) {
        *DS_PUSH(import->ctx, &import->routes) = (struct route){(uint32_t)import->hops.count, 0};
    }
    assert(transfer == import->routes.count - 1);
    import->routes.items[transfer].hop_count++;
    *DS_PUSH(import->ctx, &import->hops) = (struct route_hop){node, lane};
}

struct route get_route(const struct import *import, ds_val transfer)
{
    return transfer < import->routes.count ? import->routes.items[transfer] : (struct route){};
}

uint32_t count_shards(const ds_collective *collective)
{
    if (collective->op == DS_ALLTOALL) {
        return collective->members * collective->members;
    }
    return ds_op_has_shards(collective->op) ? collective->members : 1;
}

bool is_same_operation(const ds_collective *a, const ds_collective *b)
{
    return a->op == b->op && a->members == b->members &&
           (!ds_op_has_root(a->op) || a->root == b->root);
}
