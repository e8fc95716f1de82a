/* Errors. A call that can fail returns false or nullptr, and the code that detects the cause
 * describes it once, in a ds_error. */
#ifndef DESIM_ERROR_H
#define DESIM_ERROR_H

#define DS_PRINTF(format_index, first_index) [[gnu::format(printf, format_index, first_index)]]

/* These are also the exit statuses of the desim command. */
typedef enum ds_status {
    DS_OK = 0,
    DS_FAILED = 1,    /* a stall, a deadlock, a wrong schedule, a full disk */
    DS_BAD_INPUT = 2, /* invalid input, or an unsupported combination */
} ds_status;

typedef struct ds_error {
    ds_status status;
    char message[4096];
} ds_error;

/* Records an error, unless one is recorded already. Returns false. */
DS_PRINTF(3, 4) bool ds_error_set(ds_error *error, ds_status status, const char *format, ...);

/* Prepends text, typically a source location, to the recorded message. Returns false. */
DS_PRINTF(2, 3) bool ds_error_prefix(ds_error *error, const char *format, ...);

void ds_error_clear(ds_error *error);

#endif
