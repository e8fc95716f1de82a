/* Parsing JSON and type-checking its values, for the three JSON formats. A function that finds an
 * unexpected value reports it under its `name` or `key`, which sets import->has_failed, and returns
 * zero or false. */
#ifndef FORMATS_COMMON_JSON_VALUES_H
#define FORMATS_COMMON_JSON_VALUES_H

#include "import.h"

#include <jansson.h>

constexpr uint32_t NO_LIMIT = DS_NONE;
constexpr uint32_t MAX_LANES = 4096;

/* The caller owns the result, which is nullptr after a syntax error. */
json_t *parse_json(struct import *import, const char *text, size_t size);

/* These return an integer in [0, limit). An optional member may be absent or null. */
uint32_t read_integer(struct import *import, const json_t *value, const char *name, uint32_t limit);
uint32_t read_required_integer(struct import *import, const json_t *object, const char *key,
                               uint32_t limit);
uint32_t read_optional_integer(struct import *import, const json_t *object, const char *key,
                               uint32_t limit, uint32_t default_value);

bool expect_list(struct import *import, const json_t *value, const char *name);
bool expect_object(struct import *import, const json_t *value, const char *name);

/* Whether `rows` is a list of `size` lists of `size` values. It reports nothing. */
bool is_square_matrix(const json_t *rows, uint32_t size);

/* Reports a key of `object` that is not in `allowed_keys`, which ends in nullptr. */
bool check_keys(struct import *import, json_t *object, const char *const *allowed_keys);
/* An absent key is false, or an empty list. */
bool read_flag(struct import *import, const json_t *object, const char *key);
ds_counts read_integer_list(struct import *import, const json_t *object, const char *key,
                            uint32_t limit);

#endif
