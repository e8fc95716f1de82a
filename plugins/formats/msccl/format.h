/* MSCCL XML: a program of GPUs, thread blocks and steps, as <algo>, <gpu>, <tb> and <step>.
 *
 * The format cannot express links, queue order, pipelining or barriers, so the writer can embed the
 * schedule in desim's format in a trailing comment. The reader uses the embedded schedule only if
 * the program before it verifies and has not been edited. */
#ifndef MSCCL_FORMAT_H
#define MSCCL_FORMAT_H

#include "plugins/formats/common/formats.h"

/* Each table of attribute values ends in nullptr. */

/* The values of `coll`, by ds_op, and then a second spelling of reduce-scatter. */
static const char *const collective_names[] = {"allreduce",     "reduce_scatter", "allgather",
                                               "alltoall",      "broadcast",      "reduce",
                                               "reducescatter", nullptr};

enum buffer { INPUT_BUFFER, OUTPUT_BUFFER, SCRATCH_BUFFER, BUFFER_COUNT };
static const char *const buffer_letters[] = {"i", "o", "s", nullptr};

enum step_type {
    SEND,
    RECEIVE,
    RECEIVE_COPY_SEND,
    RECEIVE_REDUCE_COPY,
    RECEIVE_REDUCE_SEND,
    RECEIVE_REDUCE_COPY_SEND,
    COPY,
    REDUCE,
    NO_OPERATION,
};
static const char *const step_type_names[] = {"s",    "r",   "rcs", "rrc", "rrs",
                                              "rrcs", "cpy", "re",  "nop", nullptr};

struct address {
    enum buffer buffer;
    uint32_t offset; /* in chunks */
};

static inline struct address offset_address(struct address address, uint32_t chunk_count)
{
    return (struct address){address.buffer, address.offset + chunk_count};
}

/* Whether `buffer` holds only the shard of its own GPU. */
static inline bool is_shard_buffer(ds_op op, enum buffer buffer)
{
    return (op == DS_ALLGATHER && buffer == INPUT_BUFFER) ||
           (op == DS_REDUCESCATTER && buffer == OUTPUT_BUFFER);
}

/* The trailing comment has this marker, the program's digest and then the embedded schedule. */
#define EMBEDDED_SCHEDULE_MARKER "<!--desim:"

/* Returns the hexadecimal SHA-256 of the text before `end`, without its white space. */
static inline const char *compute_program_digest(ds_context *ctx, const char *text, const char *end)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);

    while (text < end) {
        size_t length = ds_min(strcspn(text, " \t\r\n"), (size_t)(end - text));
        g_checksum_update(checksum, (const guchar *)text, (gssize)length);
        text += length + 1;
    }
    return ds_printf(ctx, "%s", g_checksum_get_string(checksum));
}

#endif
