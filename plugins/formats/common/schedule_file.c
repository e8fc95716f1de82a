/* Selects the reader or writer of a schedule file. */
#include "schedule_file.h"
#include "formats.h"

#include <desim/file.h>
#include <desim/stages.h>

constexpr size_t MAX_FILE_BYTES = (size_t)256 << 20;
constexpr uint64_t BASE_ENTRY_LIMIT = UINT64_C(1) << 21;
constexpr uint64_t ENTRIES_PER_FILE_BYTE = 4;

static bool read_json_file(struct import *import, const char *text, size_t size)
{
    json_auto_t *root = parse_json(import, text, size);

    if (!root) {
        return false;
    }
    if (json_object_get(root, "desim_schedule")) {
        return read_native_schedule(import, root);
    }
    if (json_object_get(root, "sccl_type") || json_object_get(root, "msccl_type")) {
        return read_sccl_schedule(import, root);
    }
    if (is_teccl_schedule(root)) {
        return read_teccl_schedule(import, root);
    }
    return REPORT_MALFORMED(import, "not a schedule: it has none of the keys desim_schedule, "
                                    "sccl_type, msccl_type and 7-Flows");
}

static bool read_file(ds_context *ctx, const char *path, struct import *import)
{
    size_t size = 0;
    g_autofree char *text = ds_text_read(path, MAX_FILE_BYTES, &size, ds_error_of(ctx));

    if (!text) {
        return false;
    }
    *import = create_import(ctx, path, BASE_ENTRY_LIMIT + ENTRIES_PER_FILE_BYTE * size);
    switch (text[strspn(text, " \t\r\n")]) {
    case '<':
        return read_msccl_schedule(import, text, size);
    case '{':
        return read_json_file(import, text, size);
    case '\0':
        return REPORT_MALFORMED(import, "the file is empty");
    default:
        return REPORT_MALFORMED(import, "not a schedule; expected MSCCL XML, or a JSON object from "
                                        "TE-CCL, TACCL, SCCL or desim");
    }
}

bool import_schedule(ds_context *ctx, const char *path, struct import *import)
{
    if (!read_file(ctx, path, import)) {
        return false;
    }
    return ds_schedule_verify(import->schedule, ds_error_of(ctx));
}

static uint64_t count_sent_pieces(const ds_schedule *schedule)
{
    uint64_t piece_count = 0;

    for (size_t i = 0; i < schedule->blocks.count; i++) {
        const ds_block *block = &schedule->blocks.items[i];
        for (ds_val value = block->first; value < block->end; value++) {
            const ds_step *step = &schedule->steps.items[value];
            if (step->kind == DS_STEP_TRANSFER || step->kind == DS_STEP_ATTACHED) {
                piece_count += (uint64_t)step->count * ds_block_copies(schedule, block);
            }
        }
    }
    return piece_count;
}

void describe_import(const struct import *import, ds_value *report)
{
    const ds_schedule *schedule = import->schedule;
    const ds_collective *collective = &schedule->collective;

    ds_put_text(report, "format", import->format_name);
    ds_put_text(report, "op", ds_op_name(collective->op));
    ds_put(report, "ranks", ds_new_integer(collective->members));
    if (ds_op_has_root(collective->op)) {
        ds_put(report, "root", ds_new_integer(collective->root));
    }
    if (schedule->excluded.count) {
        ds_put(report, "ranks_that_only_relay", ds_new_integer((int64_t)schedule->excluded.count));
    }
    if (collective->counts) {
        ds_put(report, "uneven", ds_new_bool(true));
    }
    if (schedule->stages) {
        ds_put(report, "stages", ds_new_integer((int64_t)schedule->stages->list.count));
    } else {
        ds_put(report, "pieces", ds_new_integer(ds_piece_count(schedule)));
        ds_put(report, "sends", ds_new_integer((int64_t)import->send_count));
    }
    ds_put(report, "messages", ds_new_integer((int64_t)ds_schedule_transfers(schedule)));
    if (!schedule->stages) {
        ds_put(report, "pieces_sent", ds_new_integer((int64_t)count_sent_pieces(schedule)));
    }
}

/* `number` is as in export_options. Returns nullptr after an error, which lists the schedules. */
static const ds_schedule *select_schedule(ds_context *ctx, const schedule_list *schedules,
                                          uint32_t number)
{
    string_builder listing = {.ctx = ctx};

    if (schedules->count == 0) {
        ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                     "the graph runs no collective among two or more ranks");
        return nullptr;
    }
    if (number == 0 && schedules->count == 1) {
        return schedules->items[0];
    }
    if (number > 0 && number <= schedules->count) {
        return schedules->items[number - 1];
    }
    for (size_t i = 0; i < schedules->count; i++) {
        const ds_collective *collective = &schedules->items[i]->collective;
        string_append_format(
            &listing, "\n  %zu: %s of %s on %u ranks", i + 1, ds_op_name(collective->op),
            ds_show_size(ds_collective_bytes(collective)).text, collective->members);
    }
    ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                 "choose one of the graph's schedules with --number:%s", listing.text);
    return nullptr;
}

size_t export_schedule(ds_context *ctx, const schedule_list *schedules,
                       const struct export_options *options)
{
    const ds_schedule *schedule = select_schedule(ctx, schedules, options->number);
    string_builder output = {.ctx = ctx};

    if (!schedule) {
        return 0;
    }
    if (options->format == EXPORT_JSON) {
        write_native_schedule(schedule, &output);
    } else if (!write_msccl_schedule(schedule, !options->plain, &output)) {
        return 0;
    }
    if (!ds_file_write(options->path, output.text, output.length, ds_error_of(ctx))) {
        return 0;
    }
    return output.length;
}
