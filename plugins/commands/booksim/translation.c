/* Typed access to the configuration's keys, and located values for the graph. */
#include "translation.h"

#include <glib.h>
#include <math.h>

const char *get_config_text(const struct translation *translation, const char *key)
{
    return ds_as_text(ds_get(translation->config, key));
}

void reject_key(const struct translation *translation, const char *key, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    ds_value_refuse(ds_get(translation->config, key), ds_error_of(translation->ctx), "%s = %s: %s",
                    key, get_config_text(translation, key), reason);
}

uint32_t find_choice(const struct translation *translation, const char *key, const char *name,
                     const char *choices)
{
    g_auto(GStrv) names = g_strsplit(choices, ", ", -1);

    for (uint32_t i = 0; names[i]; i++) {
        if (g_ascii_strcasecmp(name, names[i]) == 0) {
            return i;
        }
    }
    reject_key(translation, key, "expected one that desim models here: %s", choices);
    return 0;
}

double read_real(const struct translation *translation, const char *key)
{
    g_autofree char *text = g_strdelimit(g_strdup(get_config_text(translation, key)), "{}", ' ');
    char *end = nullptr;
    double number = g_ascii_strtod(g_strstrip(text), &end);

    if (end == text || *end != '\0' || !isfinite(number)) {
        reject_key(translation, key, "expected one number");
        return 1;
    }
    return number;
}

uint32_t read_count(const struct translation *translation, const char *key, uint32_t minimum,
                    uint32_t maximum)
{
    double number = read_real(translation, key);

    if (number < minimum || number > maximum || number != floor(number)) {
        reject_key(translation, key, "expected an integer from %u to %u", minimum, maximum);
        return minimum;
    }
    return (uint32_t)number;
}

void put_value(const struct translation *translation, ds_value *map, const char *name,
               const char *key, ds_value *value)
{
    ds_value_locate(ds_put(map, name, value),
                    ds_printf(translation->ctx, "%s (%s)", translation->path, key), 0);
}
