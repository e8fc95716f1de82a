/* Send windows, which implement the `in_flight` parameter. A window limits the transfers that have
 * been sent and not yet delivered. Each link has one, for the transfers that start on it. A pair of
 * ranks that no single link joins has its own. */
#ifndef RUNTIME_SEND_WINDOW_H
#define RUNTIME_SEND_WINDOW_H

#include "completions.h"

#include <glib.h>

struct pending_transfer {
    const struct execution *execution;
    struct firing firing;
    uint32_t round;
    bool needs_sent_reply;
};

struct send_window {
    uint32_t in_flight_count, limit;
    DS_ARRAY(struct pending_transfer) pending; /* a queue, from pending_head; empty if count is 0 */
    size_t pending_head;
};

struct cached_window {
    uint32_t dst;
    struct send_window *window; /* or nullptr */
};

struct send_windows {
    ds_context *ctx;
    const ds_fabric *fabric;
    uint32_t link_limit;                     /* 0: there are no windows */
    struct send_window *link_windows;        /* indexed by link */
    GHashTable *pair_windows;                /* (src, dst) -> struct send_window */
    struct cached_window *last_pair_windows; /* only for speed: each source's last look-up */
};

struct send_windows create_send_windows(ds_context *ctx, const ds_fabric *fabric,
                                        uint32_t link_limit);
void destroy_send_windows(struct send_windows *windows);

/* The window of a transfer between two ranks. `first_link` is DS_NONE if the routing chooses it. */
struct send_window *find_send_window(struct send_windows *windows, uint32_t src, uint32_t dst,
                                     uint32_t first_link);

/* Removes the oldest pending transfer, or the earliest round of the same execution if one waits
 * behind it. The front of a pipeline then never queues behind senders that have run ahead. */
struct pending_transfer pop_pending_transfer(struct send_window *window);

#endif
