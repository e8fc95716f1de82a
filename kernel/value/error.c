/* Recording errors. */
#include <desim/error.h>

#include <glib.h>

bool ds_error_set(ds_error *error, ds_status status, const char *format, ...)
{
    if (error->status == DS_OK) {
        va_list arguments;

        va_start(arguments, format);
        g_vsnprintf(error->message, sizeof error->message, format, arguments);
        va_end(arguments);
        error->status = status;
    }
    return false;
}

bool ds_error_prefix(ds_error *error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *prefix = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *message = g_strconcat(prefix, error->message, nullptr);
    g_strlcpy(error->message, message, sizeof error->message);
    return false;
}

void ds_error_clear(ds_error *error)
{
    error->status = DS_OK;
    error->message[0] = '\0';
}
