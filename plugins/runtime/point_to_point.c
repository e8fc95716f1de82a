/* Matches sends with receives, through a hash table of FIFO queues. */
#include "point_to_point.h"

/* The unmatched messages of one source, destination and tag: only sends, or only receives. */
struct match_queue {
    uint32_t src, dst, tag;
    bool holds_sends;
    uint32_t head, tail; /* message ids */
};

static unsigned hash_match_queue(const void *key)
{
    const struct match_queue *queue = key;

    return (unsigned)ds_hash(((uint64_t)queue->src << 32 | queue->dst) + ds_hash(queue->tag));
}

static int is_same_match_queue(const void *left, const void *right)
{
    const struct match_queue *a = left;
    const struct match_queue *b = right;

    return a->src == b->src && a->dst == b->dst && a->tag == b->tag;
}

struct point_to_point create_point_to_point(struct backend *backend,
                                            struct completions *completions,
                                            const struct loaded_graph *graph)
{
    return (struct point_to_point){
        .backend = backend,
        .completions = completions,
        .graph = graph,
        .match_queues = g_hash_table_new(hash_match_queue, is_same_match_queue),
    };
}

void destroy_point_to_point(struct point_to_point *p2p)
{
    g_clear_pointer(&p2p->match_queues, g_hash_table_unref);
}

/* Returns the id of the oldest message that awaits a task like the one that `key` describes. If
 * there is none, it queues a new message. */
static uint32_t match_message(struct point_to_point *p2p, struct match_queue key)
{
    ds_context *ctx = p2p->graph->ctx;
    struct match_queue *queue = g_hash_table_lookup(p2p->match_queues, &key);

    if (queue && queue->holds_sends != key.holds_sends) {
        uint32_t id = queue->head;

        queue->head = p2p->messages.items[id].next_unmatched;
        if (queue->head == DS_NONE) {
            g_hash_table_remove(p2p->match_queues, queue);
            release_object(ctx, &p2p->idle_queues, queue);
        }
        return id;
    }
    uint32_t id = POOL_ACQUIRE(ctx, &p2p->messages);

    p2p->messages.items[id] = (struct message){
        .send = {key.src, DS_NONE}, .receive = {key.dst, DS_NONE}, .next_unmatched = DS_NONE};
    if (queue) {
        p2p->messages.items[queue->tail].next_unmatched = id;
    } else {
        queue = acquire_object(ctx, &p2p->idle_queues, sizeof *queue);
        *queue = key;
        queue->head = id;
        g_hash_table_add(p2p->match_queues, queue);
    }
    queue->tail = id;
    return id;
}

static void finish_receive(struct point_to_point *p2p, uint32_t message_id)
{
    const struct loaded_graph *graph = p2p->graph;
    const struct message *message = &p2p->messages.items[message_id];
    uint64_t expected_bytes = get_task(graph, message->receive)->bytes; /* 0 accepts any size */

    if (expected_bytes > 0 && expected_bytes != get_task(graph, message->send)->bytes) {
        ds_fail(graph->ctx, "sizes disagree: rank %u's %s matches rank %u's %s", message->send.rank,
                format_task(graph, message->send), message->receive.rank,
                format_task(graph, message->receive));
    }
    *DS_PUSH(graph->ctx, &p2p->completions->tasks) = message->receive;
    POOL_RELEASE(&p2p->messages, message_id);
}

void handle_message_arrived(struct point_to_point *p2p, uint32_t message_id)
{
    struct message *message = &p2p->messages.items[message_id];

    assert(!message->has_arrived && message->send.task != DS_NONE);
    message->has_arrived = true;
    *DS_PUSH(p2p->graph->ctx, &p2p->completions->tasks) = message->send;
    if (message->receive.task != DS_NONE) {
        finish_receive(p2p, message_id);
    }
}

void start_send(struct point_to_point *p2p, struct task_ref ref)
{
    const ds_task *task = get_task(p2p->graph, ref);
    uint32_t dst = get_membership(p2p->graph, ref)->group->ranks.items[task->peer];
    uint32_t id = match_message(
        p2p,
        (struct match_queue){.src = ref.rank, .dst = dst, .tag = task->tag, .holds_sends = true});

    p2p->messages.items[id].send = ref;
    if (task->bytes == 0 || dst == ref.rank) {
        handle_message_arrived(p2p, id);
        return;
    }
    ds_message message = {.src = ref.rank,
                          .dst = dst,
                          .bytes = task->bytes,
                          .delivered = create_reply(p2p->backend, PORT_MESSAGE_ARRIVED, id, 0)};

    send_message(p2p->backend, &message);
}

void start_receive(struct point_to_point *p2p, struct task_ref ref)
{
    const ds_task *task = get_task(p2p->graph, ref);
    uint32_t src = get_membership(p2p->graph, ref)->group->ranks.items[task->peer];
    uint32_t id =
        match_message(p2p, (struct match_queue){.src = src, .dst = ref.rank, .tag = task->tag});

    p2p->messages.items[id].receive = ref;
    if (p2p->messages.items[id].has_arrived) {
        finish_receive(p2p, id);
    }
}
