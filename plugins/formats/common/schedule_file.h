/* Reading and writing a schedule file of any format: the entry points for plugins. */
#ifndef FORMATS_COMMON_SCHEDULE_FILE_H
#define FORMATS_COMMON_SCHEDULE_FILE_H

#include "import.h"

/* Reads the file at `path`, whose content identifies its format, and verifies its schedule. An
 * incorrect schedule is DS_FAILED, and a malformed file DS_BAD_INPUT. */
bool import_schedule(ds_context *ctx, const char *path, struct import *import);

/* Adds the file's format, operation and counts to the map `report`. */
void describe_import(const struct import *import, ds_value *report);

enum export_format { EXPORT_JSON, EXPORT_XML };
#define EXPORT_FORMAT_CHOICES "json|xml"

/* The members are named as the parameters of export/schedule. */
struct export_options {
    const char *path; /* nullptr: standard output */
    enum export_format format;
    uint32_t number; /* the schedule to write, counted from 1; 0 requires that there is only one */
    bool plain;      /* omit the embedded schedule from MSCCL XML */
};

typedef DS_ARRAY(const ds_schedule *) schedule_list;

/* Writes one of a graph's verified `schedules`. Returns the file's size, or 0 after an error. */
size_t export_schedule(ds_context *ctx, const schedule_list *schedules,
                       const struct export_options *options);

#endif
