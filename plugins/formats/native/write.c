/* Writes desim's format, with one line per step. The id of a step is its index. */
#include "format.h"

#include "plugins/formats/common/lookup_tables.h"
#include <desim/stages.h>
#include <inttypes.h>

struct step_writer {
    const ds_schedule *schedule;
    string_builder *output;
    const bool *is_output;      /* by step */
    const uint32_t *file_nodes; /* by node of the fabric */
    ds_adjacency dependencies;  /* by waiting step: indices in schedule->orders */
};

/* Writes a member of an object, other than its first, unless it has its default value. */
static void write_optional_integer(string_builder *output, const char *key, uint64_t value,
                                   uint64_t default_value)
{
    if (value != default_value) {
        string_append_format(output, ", \"%s\": %" PRIu64, key, value);
    }
}

static void write_list_item(string_builder *output, size_t index, uint64_t value)
{
    if (index > 0) {
        string_append(output, ", ");
    }
    string_append_integer(output, value);
}

static void write_list(string_builder *output, const char *prefix, const uint32_t *values,
                       size_t count)
{
    string_append_format(output, "%s[", prefix);
    for (size_t i = 0; i < count; i++) {
        write_list_item(output, i, values[i]);
    }
    string_append(output, "]");
}

static void write_path(const struct step_writer *writer, const ds_step *step)
{
    const ds_link *links = writer->schedule->collective.network->fabric.links.items;
    const uint32_t *path = &writer->schedule->paths.items[step->path];

    string_append(writer->output, ", \"via\": [");
    for (uint32_t i = 0; i + 1 < step->hops; i++) {
        write_list_item(writer->output, i, writer->file_nodes[links[path[i]].dst]);
    }
    string_append(writer->output, "], \"lanes\": [");
    for (uint32_t i = 0; i < step->hops; i++) {
        write_list_item(writer->output, i, links[path[i]].lane);
    }
    string_append(writer->output, "]");
}

static void write_operands(const struct step_writer *writer, const ds_step *step)
{
    string_builder *output = writer->output;

    switch (step->kind) {
    case DS_STEP_INPUT:
        string_append_format(output, "%u, \"rank\": %u", step->piece, step->member);
        write_optional_integer(output, "count", step->count, 1);
        break;
    case DS_STEP_TRANSFER:
        string_append_format(output, "\"%u\", \"to\": %u", step->a, step->member);
        if (step->hops) {
            write_path(writer, step);
        }
        write_optional_integer(output, "lane", step->lane, DS_NONE);
        write_optional_integer(output, "place", step->place, DS_NONE);
        break;
    case DS_STEP_SLICE:
        string_append_format(output, "\"%u\", \"piece\": %u", step->a, step->piece);
        write_optional_integer(output, "count", step->count, 1);
        break;
    case DS_STEP_ATTACHED:
        string_append_format(output, "[\"%u\", \"%u\"]", step->b, step->a);
        break;
    case DS_STEP_SUM:
    case DS_STEP_JOIN:
        string_append_format(output, "[\"%u\", \"%u\"]", step->a, step->b);
        break;
    }
}

static void write_step(const struct step_writer *writer, ds_val value)
{
    const ds_step *step = &writer->schedule->steps.items[value];
    uint32_t first = writer->dependencies.first[value];
    uint32_t end = writer->dependencies.first[value + 1];
    string_builder *output = writer->output;

    string_append_format(output, "\n  {\"id\": \"%u\", \"%s\": ", value, step_keys[step->kind][0]);
    write_operands(writer, step);
    write_optional_integer(output, "phase", step->phase, 0);
    for (uint32_t i = first; i < end; i++) {
        ds_val earlier = writer->schedule->orders.items[writer->dependencies.ids[i]].earlier;
        string_append_format(output, "%s\"%u\"%s", i == first ? ", \"after\": [" : ", ", earlier,
                             i + 1 == end ? "]" : "");
    }
    string_append(output, writer->is_output[value] ? ", \"keep\": true}" : "}");
}

static void write_block(const struct step_writer *writer, const ds_block *block)
{
    string_builder *output = writer->output;

    string_append_format(output, "\n {\"rounds\": %u", block->rounds);
    write_optional_integer(output, "pad_bytes", block->pad_bytes, 0);
    if (block->rotates) {
        write_list(output, ", \"rotates\": true, \"order\": ", block->order,
                   writer->schedule->collective.members);
    }
    string_append(output, ", \"steps\": [");
    for (ds_val value = block->first; value < block->end; value++) {
        string_append(output, value > block->first ? "," : "");
        write_step(writer, value);
    }
    string_append(output, "]}");
}

static void write_remark(string_builder *output, const char *remark)
{
    json_auto_t *value = json_string(remark);
    g_autofree char *quoted = json_dumps(value, JSON_ENCODE_ANY);
    g_autoptr(GString) escaped = g_string_new(quoted ? quoted : "\"\"");

    /* The schedule may be embedded in an XML comment, where "--" is not allowed. */
    g_string_replace(escaped, "--", "-\\u002d", 0);
    string_append_format(output, ",\n \"remark\": %s", escaped->str);
}

static void write_weighted_pieces(const ds_schedule *schedule, string_builder *output)
{
    char weight[G_ASCII_DTOSTR_BUF_SIZE];

    string_append(output, ",\n \"pieces\": [");
    for (size_t i = 0; i < schedule->pieces.count; i++) {
        const ds_piece *piece = &schedule->pieces.items[i];
        string_append_format(output, "%s[%u, %s]", i > 0 ? ", " : "", piece->shard,
                             g_ascii_dtostr(weight, sizeof weight, piece->weight));
    }
    string_append(output, "]");
}

static void write_element_counts(const ds_collective *collective, string_builder *output)
{
    for (size_t src = 0; src < collective->members; src++) {
        string_append(output, src > 0 ? "],\n  [" : ",\n \"elements\": [\n  [");
        for (size_t dst = 0; dst < collective->members; dst++) {
            write_list_item(output, dst, collective->counts[src * collective->members + dst]);
        }
    }
    string_append(output, "]]");
}

static void write_header(const ds_schedule *schedule, string_builder *output)
{
    const ds_collective *collective = &schedule->collective;

    string_append_format(output, "{\"desim_schedule\": %u, \"op\": \"%s\", \"ranks\": %u",
                         FORMAT_VERSION, ds_op_name(collective->op), collective->members);
    write_optional_integer(output, "root", collective->root, 0);
    if (!schedule->stages) {
        write_optional_integer(output, "parts", schedule->parts, 0);
        write_optional_integer(output, "size_bytes", ds_collective_bytes(collective), 0);
        string_append_format(output, ", \"barrier\": %s", schedule->barrier ? "true" : "false");
    }
    if (schedule->excluded.count) {
        write_list(output, ", \"relays\": ", schedule->excluded.items, schedule->excluded.count);
    }
    if (schedule->remark) {
        write_remark(output, schedule->remark);
    }
    if (schedule->pieces.count) {
        write_weighted_pieces(schedule, output);
    }
    if (collective->counts) {
        write_element_counts(collective, output);
    }
}

static void write_blocks(const ds_schedule *schedule, string_builder *output)
{
    ds_context *ctx = schedule->ctx;
    struct step_writer writer = {
        .schedule = schedule,
        .output = output,
        .is_output = create_output_flags(schedule),
        .file_nodes =
            schedule->paths.count ? number_file_nodes(ctx, &schedule->collective) : nullptr,
        .dependencies = DS_GROUP_BY(ctx, &schedule->orders, ds_order, later, schedule->steps.count),
    };

    string_append(output, ",\n \"blocks\": [");
    for (size_t i = 0; i < schedule->blocks.count; i++) {
        string_append(output, i > 0 ? "," : "");
        write_block(&writer, &schedule->blocks.items[i]);
    }
}

static void write_stages(const ds_schedule *schedule, string_builder *output)
{
    const ds_levels *levels = &schedule->stages->levels;

    write_list(output, ",\n \"levels\": ", levels->extent, levels->count);
    string_append_format(output, ", \"ways\": %u, \"chunks\": %u", levels->ways, levels->chunks);
    write_list(output, ", \"order\": ", levels->members, schedule->collective.members);
    string_append(output, ",\n \"stages\": [\n");
    for (size_t i = 0; i < schedule->stages->list.count; i++) {
        string_append(output, i > 0 ? "," : "");
        write_native_schedule(schedule->stages->list.items[i].part, output);
    }
}

void write_native_schedule(const ds_schedule *schedule, string_builder *output)
{
    write_header(schedule, output);
    if (schedule->stages) {
        write_stages(schedule, output);
    } else {
        write_blocks(schedule, output);
    }
    string_append(output, "]}\n");
}
