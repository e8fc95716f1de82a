/* The state and the helpers of the translation from a BookSim2 configuration to a graph. */
#ifndef BOOKSIM_TRANSLATION_H
#define BOOKSIM_TRANSLATION_H

#include <desim/plugin.h>

/* After an error, the readers return a valid placeholder and the translation continues. Only the
 * first error is reported. */
struct translation {
    ds_context *ctx;
    const char *path;
    const ds_value *config;
    ds_value *components;
};

const char *get_config_text(const struct translation *translation, const char *key);
DS_PRINTF(3, 4)
void reject_key(const struct translation *translation, const char *key, const char *format, ...);

/* Returns the index of `name` in `choices`, which is "a, b, c", or else rejects `key`. */
uint32_t find_choice(const struct translation *translation, const char *key, const char *name,
                     const char *choices);

/* The number may be in braces, as a list for the one traffic class. */
double read_real(const struct translation *translation, const char *key);
uint32_t read_count(const struct translation *translation, const char *key, uint32_t minimum,
                    uint32_t maximum);

/* Sets map[name], with the configuration's `key` as the location that errors name. */
void put_value(const struct translation *translation, ds_value *map, const char *name,
               const char *key, ds_value *value);

/* Translates the key `traffic`; in traffic_pattern.c. */
void add_traffic_pattern(const struct translation *translation, ds_value *workload);

#endif
