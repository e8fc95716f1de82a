/* Parsing and formatting of numbers with units. Parsing uses long double, which represents any
 * 64-bit integer exactly. */
#include <desim/units.h>

#include <glib.h>
#include <math.h>
#include <string.h>

struct scale {
    const char *name;
    long double factor;
};

static const struct scale byte_prefixes[] = {
    {"", 1},         {"k", 1e3L},     {"K", 1e3L},     {"M", 1e6L},     {"G", 1e9L},
    {"T", 1e12L},    {"P", 1e15L},    {"Ki", 0x1p10L}, {"ki", 0x1p10L}, {"Mi", 0x1p20L},
    {"Gi", 0x1p30L}, {"Ti", 0x1p40L}, {"Pi", 0x1p50L}, {nullptr, 0},
};

static const struct scale si_prefixes[] = {
    {"a", 1e-18L}, {"f", 1e-15L}, {"p", 1e-12L}, {"n", 1e-9L}, {"u", 1e-6L}, {"m", 1e-3L},
    {"", 1},       {"k", 1e3L},   {"M", 1e6L},   {"G", 1e9L},  {"T", 1e12L}, {"P", 1e15L},
    {"E", 1e18L},  {"µ", 1e-6L},  {"μ", 1e-6L},  {"c", 1e-2L}, {nullptr, 0},
};
enum { SI_UNITY_INDEX = 6, SI_LARGEST_INDEX = 12 };

static const struct scale no_prefix[] = {{"", 1}, {nullptr, 0}};

static const struct scale size_units[] = {
    {"B", 1},        {"byte", 1},      {"bytes", 1}, {"b", 0.125L},
    {"bit", 0.125L}, {"bits", 0.125L}, {nullptr, 0},
};

static const struct scale rate_units[] = {
    {"B/s", 1}, {"Bps", 1}, {"b/s", 0.125L}, {"bps", 0.125L}, {"bit/s", 0.125L}, {nullptr, 0},
};

/* Reads an unsigned decimal number, and returns what follows it; nullptr if there is none. */
static const char *scan_number(const char *text, long double *number)
{
    char *end = nullptr;

    text += strspn(text, " ");
    if (*text == '+') {
        text++;
    }
    size_t digits = strspn(text, "0123456789");
    if ((digits == 0 && *text != '.') || g_ascii_tolower(text[digits]) == 'x') {
        return nullptr;
    }
    *number = g_ascii_strtod(text, &end);
    if (end == text || !isfinite(*number)) {
        return nullptr;
    }
    if (end == text + digits && digits < 20) {
        *number = (long double)g_ascii_strtoull(text, nullptr, 10);
    }
    return end + strspn(end, " ");
}

/* Reads a number, a prefix and a unit. Zero needs no unit. */
static bool scan_quantity(const char *text, const struct scale *prefixes, const struct scale *units,
                          long double *quantity)
{
    const char *suffix = scan_number(text, quantity);

    if (!suffix) {
        return false;
    }
    for (const struct scale *prefix = prefixes; prefix->name; prefix++) {
        size_t length = strlen(prefix->name);

        if (strncmp(suffix, prefix->name, length) != 0) {
            continue;
        }
        for (const struct scale *unit = units; unit->name; unit++) {
            if (strcmp(suffix + length, unit->name) == 0) {
                *quantity *= prefix->factor * unit->factor;
                return true;
            }
        }
    }
    return *quantity == 0 && *suffix == '\0';
}

static bool reject_text(ds_error *error, const char *expected, const char *text)
{
    return ds_error_set(error, DS_BAD_INPUT, "expected %s, not '%.80s'", expected, text);
}

bool ds_parse_bool(const char *text, bool *out, ds_error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};

    for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
        if (g_ascii_strcasecmp(text, words[i]) == 0) {
            *out = i % 2 == 1;
            return true;
        }
    }
    return reject_text(error, "true or false", text);
}

bool ds_parse_integer(const char *text, uint64_t *out, ds_error *error)
{
    long double number = 0;
    const char *rest = scan_number(text, &number);

    /* "1.000" means one thousand in many locales. */
    const char *point = strchr(text, '.');
    bool may_be_grouped = point && strlen(point + 1) == 3 && !strpbrk(point, "eE");

    if (!rest || *rest || number != floorl(number) || may_be_grouped) {
        return reject_text(error, "an integer, 0 or more", text);
    }
    if (number > (long double)INT64_MAX) {
        return reject_text(error, "a number below 2^63", text);
    }
    *out = (uint64_t)number;
    return true;
}

bool ds_parse_real(const char *text, double *out, ds_error *error)
{
    long double number = 0;
    long double divisor = 1;
    bool is_negative = *text == '-';
    const char *rest = scan_number(is_negative ? text + 1 : text, &number);

    if (rest && *rest == '/') {
        rest = scan_number(rest + 1, &divisor);
    } else if (rest && *rest == '%') {
        divisor = 100;
        rest++;
    }
    if (!rest || *rest || divisor == 0 || !isfinite((double)(number / divisor))) {
        return reject_text(error, "a number such as 0.5, 1/3 or 5%", text);
    }
    *out = (double)((is_negative ? -number : number) / divisor);
    return true;
}

bool ds_parse_size(const char *text, uint64_t *out, ds_error *error)
{
    long double bytes = 0;

    if (!scan_quantity(text, byte_prefixes, size_units, &bytes)) {
        return reject_text(error, "a size with its unit, such as 256B, 64MiB or 1GB", text);
    }
    if (bytes > (long double)DS_SIZE_MAX) {
        return reject_text(error, "a size of at most 2^60 bytes", text);
    }
    if (bytes < 1024 && fabsl(bytes - roundl(bytes)) > 1e-9L) {
        return reject_text(error, "an integer number of bytes", text);
    }
    *out = (uint64_t)roundl(bytes);
    return true;
}

bool ds_parse_rate(const char *text, ds_rate *out, ds_error *error)
{
    long double rate = 0;

    if (!scan_quantity(text, byte_prefixes, rate_units, &rate) || !isfinite((double)rate)) {
        return reject_text(error, "a rate with its unit, such as 50GB/s, 50GiB/s or 400Gb/s", text);
    }
    *out = (double)rate;
    return true;
}

bool ds_parse_time(const char *text, double clock_Hz, ds_time *out, ds_error *error)
{
    /* Without a clock, the table ends before the cycles. */
    long double cycle = clock_Hz > 0 ? 1e12L / clock_Hz : 0;
    const struct scale units[] = {
        {"ps", 1},        {"ns", 1e3L},
        {"us", 1e6L},     {"µs", 1e6L},
        {"μs", 1e6L},     {"ms", 1e9L},
        {"s", 1e12L},     {"min", 6e13L},
        {"h", 36e14L},    {clock_Hz > 0 ? "cycles" : nullptr, cycle},
        {"cycle", cycle}, {nullptr, 0},
    };
    long double ps = 0;

    if (!scan_quantity(text, no_prefix, units, &ps)) {
        return reject_text(error, "a time with its unit, such as 2ns, 1.5ms or 12cycles", text);
    }
    if (ps > (long double)DS_TIME_MAX || (ps > 0 && ps < 0.5L)) {
        return reject_text(error, "a time between 1 ps and 2^62 ps (53 days)", text);
    }
    *out = (ds_time)roundl(ps);
    return true;
}

bool ds_parse_quantity(const char *text, const char *unit, double *out, ds_error *error)
{
    const struct scale units[] = {{unit, 1}, {nullptr, 0}};
    long double quantity = 0;

    if (!scan_quantity(text, si_prefixes, units, &quantity) || !isfinite((double)quantity)) {
        g_autofree char *expected = g_strdup_printf("a number with the unit %s, which may have an "
                                                    "SI prefix (p, n, u, m, k, M, G, T)",
                                                    unit);
        return reject_text(error, expected, text);
    }
    *out = (double)quantity;
    return true;
}

static ds_shown format_with_unit(double number, const char *prefix, const char *unit)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    ds_shown formatted;

    g_ascii_formatd(digits, sizeof digits, fabs(number) < 1e4 ? "%.4g" : "%.0f", number);
    g_snprintf(formatted.text, sizeof formatted.text, "%s %s%s", digits, prefix, unit);
    return formatted;
}

ds_shown ds_show_quantity(double value, const char *unit)
{
    int scale = value == 0 ? SI_UNITY_INDEX : SI_LARGEST_INDEX;

    while (scale > 0 && value != 0 && fabs(value) < si_prefixes[scale].factor * 0.99995L) {
        scale--;
    }
    return format_with_unit((double)(value / si_prefixes[scale].factor), si_prefixes[scale].name,
                            unit);
}

ds_shown ds_show_time(ds_time time)
{
    double seconds = (double)time / 1e12;

    return seconds >= 1 ? format_with_unit(seconds, "", "s") : ds_show_quantity(seconds, "s");
}

ds_shown ds_show_size(uint64_t bytes)
{
    static const char *const binary_prefixes[] = {"", "Ki", "Mi", "Gi", "Ti", "Pi"};
    uint64_t scaled = bytes;
    size_t scale = 0;

    while (scaled != 0 && scaled % 1024 == 0 && scale + 1 < G_N_ELEMENTS(binary_prefixes)) {
        scaled /= 1024;
        scale++;
    }
    return scaled < 1024 && (bytes % 1000 != 0 || bytes < 1000)
               ? format_with_unit((double)scaled, binary_prefixes[scale], "B")
               : ds_show_quantity((double)bytes, "B");
}
