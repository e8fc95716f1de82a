/* The string builder, and its fast conversion of unsigned integers to decimal. */
#include "string_builder.h"

#include <assert.h>
#include <glib.h>
#include <inttypes.h>

constexpr size_t MAX_DIGITS = 20;
/* The output of an integer conversion is at most this many times as long as its specifier. */
constexpr size_t MAX_EXPANSION = MAX_DIGITS / 2;

/* Returns the end of the string, with capacity after it for `length` bytes and a NUL. */
static inline char *reserve_capacity(string_builder *builder, size_t length)
{
    if (builder->capacity - builder->length <= length) {
        builder->capacity = 2 * builder->capacity + length + 1;
        builder->text = ds_resize(builder->ctx, builder->text, builder->capacity, 1);
    }
    return builder->text + builder->length;
}

static inline void terminate_string(string_builder *builder, char *end)
{
    builder->length = (size_t)(end - builder->text);
    assert(builder->length < builder->capacity);
    *end = '\0';
}

void string_append_bytes(string_builder *builder, const char *bytes, size_t length)
{
    terminate_string(builder, mempcpy(reserve_capacity(builder, length), bytes, length));
}

void string_append(string_builder *builder, const char *string)
{
    string_append_bytes(builder, string, strlen(string));
}

/* Returns the end of the digits. */
static inline char *write_decimal(char *output, uint64_t number, size_t min_digits)
{
    size_t digit_count = 1;

    for (uint64_t quotient = number; quotient >= 10; quotient /= 10) {
        digit_count++;
    }
    digit_count = MAX(digit_count, min_digits);
    for (size_t i = digit_count; i-- > 0; number /= 10) {
        output[i] = (char)('0' + number % 10);
    }
    return output + digit_count;
}

void string_append_integer(string_builder *builder, uint64_t number)
{
    terminate_string(builder, write_decimal(reserve_capacity(builder, MAX_DIGITS), number, 1));
}

void string_append_format(string_builder *builder, const char *format, ...)
{
    size_t max_length = MAX_EXPANSION * strlen(format);
    char *end = reserve_capacity(builder, max_length);
    va_list arguments;

    va_start(arguments, format);
    while (*format) {
        if (*format != '%') {
            *end++ = *format++;
        } else if (format[1] == 'u') {
            end = write_decimal(end, va_arg(arguments, unsigned), 1);
            format += strlen("%u");
        } else if (format[1] == 's') {
            const char *string = va_arg(arguments, const char *);
            size_t length = strlen(string);
            terminate_string(builder, end);
            end = mempcpy(reserve_capacity(builder, length + max_length), string, length);
            format += strlen("%s");
        } else if (strncmp(format + 1, PRIu64, strlen(PRIu64)) == 0) {
            end = write_decimal(end, va_arg(arguments, uint64_t), 1);
            format += strlen("%" PRIu64);
        } else if (strncmp(format + 1, "03u", strlen("03u")) == 0) {
            end = write_decimal(end, va_arg(arguments, unsigned), 3);
            format += strlen("%03u");
        } else {
            g_autofree char *remainder = g_strdup_vprintf(format, arguments);
            terminate_string(builder, end);
            end = stpcpy(reserve_capacity(builder, strlen(remainder)), remainder);
            break;
        }
    }
    va_end(arguments);
    terminate_string(builder, end);
}
