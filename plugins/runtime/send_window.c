/* Finds a transfer's send window, and chooses which pending transfer is sent next. */
#include "send_window.h"
#include "plugins/common/pair_key.h"

#include <assert.h>
#include <string.h>

struct send_windows create_send_windows(ds_context *ctx, const ds_fabric *fabric,
                                        uint32_t link_limit)
{
    size_t window_count = link_limit > 0 ? fabric->links.count : 0;
    struct send_window *link_windows = DS_NEW(ctx, struct send_window, window_count);

    for (size_t link = 0; link < window_count; link++) {
        link_windows[link].limit = link_limit;
    }
    return (struct send_windows){
        .ctx = ctx,
        .fabric = fabric,
        .link_limit = link_limit,
        .link_windows = link_windows,
        .pair_windows = g_hash_table_new(nullptr, nullptr),
        .last_pair_windows = DS_NEW(ctx, struct cached_window, link_limit > 0 ? fabric->ranks : 0),
    };
}

void destroy_send_windows(struct send_windows *windows)
{
    g_clear_pointer(&windows->pair_windows, g_hash_table_unref);
}

static struct send_window *find_pair_window(struct send_windows *windows, uint32_t src,
                                            uint32_t dst)
{
    struct send_window *window =
        g_hash_table_lookup(windows->pair_windows, make_pair_key(src, dst));

    if (window) {
        return window;
    }
    uint32_t link_count = ds_link_count(windows->fabric, src, dst);

    if (link_count == 1) {
        window = &windows->link_windows[ds_link_find(windows->fabric, src, dst, 0)];
    } else {
        window = DS_NEW(windows->ctx, struct send_window, 1);
        window->limit = windows->link_limit * MAX(link_count, 1);
    }
    g_hash_table_insert(windows->pair_windows, make_pair_key(src, dst), window);
    return window;
}

struct send_window *find_send_window(struct send_windows *windows, uint32_t src, uint32_t dst,
                                     uint32_t first_link)
{
    if (first_link != DS_NONE) {
        return &windows->link_windows[first_link];
    }
    struct cached_window *last = &windows->last_pair_windows[src];

    if (!last->window || last->dst != dst) {
        *last = (struct cached_window){dst, find_pair_window(windows, src, dst)};
    }
    return last->window;
}

struct pending_transfer pop_pending_transfer(struct send_window *window)
{
    assert(window->pending_head < window->pending.count);
    struct pending_transfer *queue = window->pending.items + window->pending_head;
    size_t queue_length = window->pending.count - window->pending_head;
    size_t chosen = 0;

    for (size_t i = 1; i < queue_length && queue[chosen].round > 0; i++) {
        if (queue[i].round < queue[chosen].round && queue[i].execution == queue[0].execution) {
            chosen = i;
        }
    }
    struct pending_transfer transfer = queue[chosen];

    memmove(queue + 1, queue, chosen * sizeof *queue);
    window->pending_head++;
    if (2 * window->pending_head >= window->pending.count) {
        memmove(window->pending.items, queue + 1, (queue_length - 1) * sizeof *queue);
        window->pending.count = queue_length - 1;
        window->pending_head = 0;
    }
    return transfer;
}
