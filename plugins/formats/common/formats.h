/* The reader and the writer of each schedule format, among which schedule_file.c selects. */
#ifndef FORMATS_COMMON_FORMATS_H
#define FORMATS_COMMON_FORMATS_H

#include "json_values.h"

bool read_native_schedule(struct import *import, json_t *root);
void write_native_schedule(const ds_schedule *schedule, string_builder *output);

bool read_msccl_schedule(struct import *import, const char *text, size_t size);
/* Rejects a schedule that the format cannot express. `output` must be empty. */
bool write_msccl_schedule(const ds_schedule *schedule, bool embed_schedule, string_builder *output);

bool read_sccl_schedule(struct import *import, json_t *root);

bool is_teccl_schedule(json_t *root);
bool read_teccl_schedule(struct import *import, json_t *root);

#endif
