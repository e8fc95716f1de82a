/* The "download" interface. It has a module of its own because libcurl is optional, and takes
 * longer to load than a prediction takes to run. */
#ifndef INPUTS_DOWNLOAD_H
#define INPUTS_DOWNLOAD_H

#include <desim/plugin.h>

struct download_ops {
    /* Returns the response body, which the run owns, or nullptr with the cause in `error`. The
     * bearer `token` may be nullptr, and is sent only to the host of `url`. */
    const char *(*get)(ds_context *ctx, const char *url, const char *token, size_t *size,
                       ds_error *error);
};

typedef DS_BINDING(struct download_ops) downloader;

#endif
