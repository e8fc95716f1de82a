/* A schedule compiled into a dataflow graph (a marked graph, in Petri net terms). A node fires once
 * per round, when it has a token on each input, and on completion puts a token on each outgoing
 * edge. Steps that take no time are folded into the edges. A node of a rotating block stands for
 * one instance per cyclic shift of the members.
 *
 * A compiled schedule is immutable, and is shared by all of its executions. */
#ifndef RUNTIME_COMPILED_SCHEDULE_H
#define RUNTIME_COMPILED_SCHEDULE_H

#include "multimap.h"

#include <desim/stages.h>

enum node_kind {
    NODE_TRANSFER,
    NODE_REDUCING_TRANSFER, /* on arrival, it is reduced into an accumulator at its destination */
    NODE_REDUCTION,
    NODE_JOIN, /* takes no time */
    NODE_KIND_COUNT,
};

struct edge {
    uint32_t node, input; /* the consumer, and which of its inputs gets the token */
};

struct piece_range {
    uint32_t first_piece, piece_count;
};

/* Consecutive nodes mostly share their attributes, which keeps struct node small. */
struct node_attributes {
    enum node_kind kind;
    uint32_t round_count;
    uint64_t round_elements;
    uint32_t longer_round_count; /* this many final rounds have one element more */
    uint32_t phase;              /* renumbered without gaps; 0 if the schedule has no barrier */
    uint64_t pad_bytes;
    const ds_rotation *rotation; /* nullptr unless the block rotates */
    uint32_t hop_count, lane;
    /* If the size depends on the shift, these piece_ranges replace round_elements. */
    uint32_t first_range, range_count;
};

struct node {
    uint32_t src, dst; /* members; equal unless it is a transfer */
    uint32_t attributes_index;
    uint32_t input_count;
    uint32_t counter_offset; /* in words; DS_NONE if it fires once, on its only token */
    uint32_t first_edge;     /* its outgoing edges end at the next node's first_edge */
    uint32_t queue;          /* or DS_NONE */
    uint32_t path;           /* the link if hop_count is 1; else an index into the source's paths */
};

static_assert(sizeof(struct node) == 32, "two nodes fill a cache line");

/* The layout of what an execution stores for each shift of a node, from counter_offset. */
struct node_counters {
    uint32_t next_round;
    uint32_t ready_input_count; /* inputs that hold a token */
    uint32_t is_busy;           /* the previous round has not yet left the sender */
    uint32_t token_counts[];    /* indexed by input */
};

/* Queued nodes have the lowest ids, in sending order, so a queue reads memory sequentially. A
 * segment is a queue's nodes of one block and phase; it is traversed once per round. */
struct queue_entry {
    uint32_t segment_start;
    bool ends_segment, ends_queue;
};

struct stage_membership {
    const ds_stage *stage; /* nullptr if the member takes no part */
    uint32_t member;       /* its index in stage->part */
};

/* What one member runs at one position of one dimension order: see get_stage_slot(). */
struct stage_slot {
    struct stage_membership first_chunks, longer_chunks;
};

struct compiled_schedule {
    const ds_schedule *source;
    ds_layout layout;
    struct node *nodes; /* followed by a sentinel that ends the edges */
    uint32_t node_count;
    DS_ARRAY(struct node_attributes) attributes;
    struct edge *edges;
    DS_ARRAY(struct piece_range) piece_ranges;
    struct queue_entry *queue_entries; /* indexed by node id */
    ds_counts queue_heads;             /* each queue's first node */

    /* Filled by count_completions(). */
    size_t counter_word_count;
    /* Nodes without inputs, keyed by sender; rotating ones have the member count as their key. */
    ds_adjacency source_nodes;
    /* For each member: the firings that it sends or receives, or its chunks of all stages. */
    uint64_t *member_completion_counts;
    uint32_t phase_count;
    ds_adjacency phase_nodes; /* keyed by phase, from 1: the nodes behind each barrier */
    uint64_t *phase_completion_counts;

    /* Only for a schedule of stages, which has no nodes of its own. */
    const struct compiled_schedule **stage_schedules; /* indexed like source->stages->list */
    struct stage_slot *stage_slots;
};

/* Returns nullptr, with an input error, if the counters exceed the size limit. */
const struct compiled_schedule *compile_schedule(ds_context *ctx, const ds_schedule *schedule);

/* The last pass of compile_schedule(). */
bool count_completions(ds_context *ctx, struct compiled_schedule *compiled);

static inline const struct node_attributes *get_attributes(const struct compiled_schedule *compiled,
                                                           const struct node *node)
{
    return &compiled->attributes.items[node->attributes_index];
}

static inline uint32_t get_member_count(const struct compiled_schedule *compiled)
{
    return compiled->source->collective.members;
}

static inline bool is_transfer(const struct node_attributes *attributes)
{
    return attributes->kind == NODE_TRANSFER || attributes->kind == NODE_REDUCING_TRANSFER;
}

static inline uint32_t get_shift_count(const struct node_attributes *attributes)
{
    return attributes->rotation ? attributes->rotation->members : 1;
}

static inline uint32_t shift_member(const struct node_attributes *attributes, uint32_t member,
                                    uint32_t shift)
{
    return attributes->rotation ? ds_rotate_member(attributes->rotation, member, shift) : member;
}

static inline size_t count_counter_words(const struct node *node)
{
    return sizeof(struct node_counters) / sizeof(uint32_t) + node->input_count;
}

/* The shorter rounds come first. An empty round takes no time, so behind a round in flight it would
 * overtake that round and release the consumers early. */
static inline uint64_t count_round_elements(const struct compiled_schedule *compiled,
                                            const struct node_attributes *attributes,
                                            uint32_t shift, uint32_t round)
{
    uint64_t elements = attributes->round_elements;
    uint64_t longer_round_count = attributes->longer_round_count;

    for (uint32_t i = 0; i < attributes->range_count; i++) {
        struct piece_range range = compiled->piece_ranges.items[attributes->first_range + i];
        uint32_t piece = ds_rotate_piece(attributes->rotation, range.first_piece, shift);

        elements += ds_layout_elements(&compiled->layout, piece, range.piece_count);
    }
    if (attributes->range_count > 0 && attributes->round_count > 1) {
        longer_round_count = elements % attributes->round_count;
        elements /= attributes->round_count;
    }
    return attributes->round_count - round <= longer_round_count ? elements + 1 : elements;
}

/* An index into stage_slots. `order` and `position` are ds_stage's `way` and `turn`. */
static inline size_t get_stage_slot(const ds_stages *stages, uint32_t member, uint32_t order,
                                    uint32_t position)
{
    return ((size_t)member * stages->levels.ways + order) * stages->turns + position;
}

static inline size_t count_stage_slots(const ds_schedule *schedule)
{
    return get_stage_slot(schedule->stages, schedule->collective.members, 0, 0);
}

#endif
