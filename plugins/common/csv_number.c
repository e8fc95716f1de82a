/* Parses localized numbers in CSV cells. A point or comma is the decimal mark unless it separates
 * groups of three digits. Where it could be either, as in 1,234, the cell is rejected unless the
 * other cells of the table show that it is the decimal mark. */
#include "csv_table.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#define DIGITS "0123456789"
#define THOUSANDS_SEPARATORS ".,' "
#define MANTISSA_CHARACTERS DIGITS "+-" THOUSANDS_SEPARATORS

enum { MAX_LENGTH = 64, MINUS_SIGN = 0x2212 };
enum { GROUP_LENGTH = 4 }; /* a thousands separator and three digits */

static const char ambiguous_message[] = "could have a decimal mark or a thousands separator; write "
                                        "it without the separator, or with more or fewer decimals";
static const char non_ascii_message[] = "has a digit, space or minus sign that is not ASCII";

static bool reject_cell(const csv_table *table, const csv_row *row, uint32_t column,
                        const char *message)
{
    const csv_row *header = &table->rows.items[table->header];
    const char *name = header->line < row->line ? csv_get_cell(header, column) : "";
    const char *cell = csv_get_cell(row, column);

    if (!*name) {
        name =
            column == DS_NONE ? "a missing column" : ds_printf(table->ctx, "column %u", column + 1);
    }
    if (!*cell) {
        return csv_reject_row(table, row, "%s: the cell is empty; expected a number", name);
    }
    return csv_reject_row(table, row, "%s: '%.80s' %s", name, cell, message);
}

static bool is_point_or_comma(char character)
{
    return character == '.' || character == ',';
}

/* Counts the groups of three digits after the leading digits: 2 for 12,345,678.9. Returns 0 unless
 * the integer part is correctly grouped by one thousands separator. */
static size_t count_digit_groups(const char *digits)
{
    size_t leading_count = strspn(digits, DIGITS);
    const char *rest = digits + leading_count;
    char separator = *rest;
    size_t group_count = 0;

    if (leading_count < 1 || leading_count > 3 || *digits == '0' || !separator ||
        !strchr(THOUSANDS_SEPARATORS, separator)) {
        return 0;
    }
    for (; *rest == separator && strspn(rest + 1, DIGITS) == 3; rest += GROUP_LENGTH) {
        group_count++;
    }
    return *rest == '\0' || (*rest != separator && is_point_or_comma(*rest)) ? group_count : 0;
}

/* Returns the length of the number at the start of `text`, without its unit. */
static size_t measure_number(const char *text)
{
    size_t length = strspn(text, MANTISSA_CHARACTERS);

    if (length > 0 && g_ascii_tolower(text[length]) == 'e' &&
        strspn(text + length + 1, DIGITS "+-") > 0) {
        length += 1 + strspn(text + length + 1, DIGITS "+-");
    }
    while (length > 0 && text[length - 1] == ' ') {
        length--;
    }
    return length;
}

static bool is_unit_or_empty(const char *text)
{
    if (!*text) {
        return true;
    }
    g_autofree char *quantity = g_strconcat("1", text, nullptr);

    return *text != '/' && parse_any_quantity(quantity).unit != nullptr;
}

/* Such a number must be rejected, or a chart would take it for a label. */
static bool is_non_ascii_number(const char *cell)
{
    gunichar next = g_utf8_get_char(cell + strspn(cell, MANTISSA_CHARACTERS));

    return next > 127 && (g_unichar_isdigit(next) || g_unichar_isspace(next) || next == MINUS_SIGN);
}

/* Returns the decimal mark that an unsigned mantissa implies, or '\0' if it implies none. */
static char infer_decimal_mark(const char *digits)
{
    const char *separator = digits + strspn(digits, DIGITS);
    size_t group_count = count_digit_groups(digits);
    const char *mark = separator + GROUP_LENGTH * group_count;

    if (group_count > 1 && *mark == '\0' && is_point_or_comma(*separator)) {
        return *separator == '.' ? ',' : '.';
    }
    size_t decimal_count = is_point_or_comma(*mark) ? strspn(mark + 1, DIGITS) : 0;

    return decimal_count > 0 && mark[1 + decimal_count] == '\0' ? *mark : '\0';
}

void csv_detect_decimal_mark(csv_table *table, const char *cell)
{
    cell += strspn(cell, "+-");
    size_t length = measure_number(cell);
    char digits[MAX_LENGTH];

    if (strcspn(cell, ".,") >= length || length >= MAX_LENGTH) {
        return;
    }
    g_strlcpy(digits, cell, MIN(length, strcspn(cell, "eE")) + 1);
    char mark = infer_decimal_mark(digits);
    const char *unit = cell + length + strspn(cell + length, " ");

    if (mark == ',' && !table->decimal_comma) {
        table->decimal_comma = is_unit_or_empty(unit);
    } else if (mark == '.' && !table->decimal_point) {
        table->decimal_point = is_unit_or_empty(unit);
    }
}

/* Whether `mark` may be a thousands separator in a number such as 1,234 or 1.234. Locales that
 * separate cells by semicolons group digits by points. */
static bool is_ambiguous(const csv_table *table, char mark, bool expects_integer)
{
    if (mark == ',') {
        return !table->decimal_comma || table->decimal_point;
    }
    return table->decimal_comma ||
           (table->separator == ';' && (expects_integer || !table->decimal_point));
}

/* Copies `cell` to `out` with a decimal point and no thousands separators. Returns an error
 * message, or nullptr. */
static const char *normalize_number(const csv_table *table, const char *cell, bool expects_integer,
                                    char out[static MAX_LENGTH])
{
    if (strlen(cell) >= MAX_LENGTH || cell[strspn(cell, MANTISSA_CHARACTERS "eE")]) {
        return is_non_ascii_number(cell) ? non_ascii_message : "is not a number";
    }
    const char *digits = cell + strspn(cell, "+-");
    const char *separator = digits + strspn(digits, DIGITS);
    size_t group_count = count_digit_groups(digits);

    if (group_count == 1 && separator[GROUP_LENGTH] == '\0' && is_point_or_comma(*separator)) {
        if (is_ambiguous(table, *separator, expects_integer)) {
            return ambiguous_message;
        }
        group_count = 0;
    }
    for (; *cell; cell++) {
        if (group_count == 0 || *cell != *separator) {
            *out++ = (char)(*cell == ',' ? '.' : *cell);
        }
    }
    *out = '\0';
    return nullptr;
}

static bool parse_finite(const char *text, double *out)
{
    char *end = nullptr;

    *out = g_ascii_strtod(text, &end);
    return end != text && *end == '\0' && isfinite(*out);
}

bool csv_parse_real(const csv_table *table, const csv_row *row, uint32_t column, double *out)
{
    char number[MAX_LENGTH];
    const char *message = normalize_number(table, csv_get_cell(row, column), false, number);

    if (message) {
        return reject_cell(table, row, column, message);
    }
    if (!parse_finite(number, out)) {
        return reject_cell(table, row, column, "is not a number");
    }
    return true;
}

bool csv_parse_integer(const csv_table *table, const csv_row *row, uint32_t column, uint64_t *out)
{
    char number[MAX_LENGTH];
    const char *message = normalize_number(table, csv_get_cell(row, column), true, number);
    guint64 integer = 0;
    double real = 0;

    if (message) {
        return reject_cell(table, row, column, message);
    }
    if (g_ascii_string_to_unsigned(number, 10, 0, UINT64_MAX, &integer, nullptr)) {
        *out = integer;
        return true;
    }
    if (!parse_finite(number, &real) || real < 0 || real != floor(real)) {
        return reject_cell(table, row, column, "is not a non-negative integer");
    }
    if (real > 0x1p53) {
        return reject_cell(table, row, column, "is too large");
    }
    *out = (uint64_t)real;
    return true;
}

const char *csv_normalize_cell(const csv_table *table, const csv_row *row, uint32_t column)
{
    const char *cell = csv_get_cell(row, column);
    size_t length = measure_number(cell);
    const char *unit = cell + length + strspn(cell + length, " ");
    char digits[MAX_LENGTH];
    char number[MAX_LENGTH];
    double value = 0;

    if (is_non_ascii_number(cell)) {
        reject_cell(table, row, column, non_ascii_message);
        return nullptr;
    }
    if (length == 0 || length >= MAX_LENGTH || !is_unit_or_empty(unit)) {
        return cell;
    }
    g_strlcpy(digits, cell, length + 1);
    const char *message = normalize_number(table, digits, false, number);

    if (message == ambiguous_message) {
        reject_cell(table, row, column, message);
        return nullptr;
    }
    if (message || !parse_finite(number, &value) || strcmp(number, digits) == 0) {
        return cell;
    }
    return ds_printf(table->ctx, "%s%s", number, unit);
}

parsed_quantity parse_any_quantity(const char *text)
{
    ds_error ignored;
    double real = 0;
    uint64_t integer = 0;

    ds_error_clear(&ignored);
    if (!text || !*text || !strchr(DIGITS "+-.", *text)) {
        return (parsed_quantity){NAN, nullptr};
    }
    if (ds_parse_real(text, &real, &ignored)) {
        return (parsed_quantity){real, ""};
    }
    if (ds_parse_size(text, &integer, &ignored)) {
        return (parsed_quantity){(double)integer, "B"};
    }
    if (ds_parse_time(text, 0, &integer, &ignored)) {
        return (parsed_quantity){(double)integer, "ps"};
    }
    if (ds_parse_rate(text, &real, &ignored)) {
        return (parsed_quantity){real, "B/s"};
    }
    if (ds_parse_quantity(text, "Hz", &real, &ignored)) {
        return (parsed_quantity){real, "Hz"};
    }
    return (parsed_quantity){NAN, nullptr};
}
