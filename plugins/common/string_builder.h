/* A growable string, for writing files of millions of lines. */
#ifndef COMMON_STRING_BUILDER_H
#define COMMON_STRING_BUILDER_H

#include <desim/plugin.h>

/* Initialize it as {.ctx = ctx}. */
typedef struct string_builder {
    ds_context *ctx; /* owns `text` */
    char *text;      /* nullptr before the first append, and then NUL-terminated */
    size_t length;   /* without the NUL */
    size_t capacity;
} string_builder;

void string_append(string_builder *builder, const char *string);
void string_append_bytes(string_builder *builder, const char *bytes, size_t length);
void string_append_integer(string_builder *builder, uint64_t number);

/* Appends what printf() would print. A `format` whose only conversions are %s, %u, %03u and PRIu64
 * is several times faster than with printf(), which would dominate the cost of writing a file. */
DS_PRINTF(2, 3) void string_append_format(string_builder *builder, const char *format, ...);

#endif
