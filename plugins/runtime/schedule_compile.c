/* The schedule compiler. Its passes find each step's consumers, choose the steps that become nodes,
 * and create the nodes and their edges. A schedule may have 10^8 steps, so the passes work on a
 * 16-byte summary of each. */
#include "compiled_schedule.h"

#include <assert.h>
#include <string.h>

enum { PREFETCH_STEP_COUNT = 32 };

/* What a step compiles to: a node_kind, or one of these. */
enum step_role {
    ROLE_FOLDED = NODE_KIND_COUNT, /* takes no time; its one consumer inherits its dependencies */
    ROLE_ACCUMULATION,             /* a folded sum, whose cost a NODE_REDUCING_TRANSFER bears */
    ROLE_OMITTED,                  /* an input without dependencies, or an attached value */
};

struct step_summary {
    ds_val operands[2]; /* the steps that produce them, or DS_NONE */
    uint32_t node;      /* or DS_NONE */
    uint8_t kind, role;
    bool has_consumer, has_multiple_consumers;
};

static_assert(sizeof(struct step_summary) == 16);

struct dependency {
    uint32_t producer; /* a node */
    struct edge edge;
};

struct compiler {
    ds_context *ctx;
    const ds_schedule *schedule;
    struct compiled_schedule *compiled;
    struct step_summary *summaries;
    ds_queues queued_transfers;
    /* Keyed by step. In most schedules both are empty. */
    ds_adjacency extra_dependencies; /* the steps that it waits for besides its operands */
    ds_adjacency attachments;        /* the values that are coalesced into its message */

    uint32_t last_attributes[NODE_KIND_COUNT]; /* the current block's latest index, or DS_NONE */
    uint32_t *last_consumers;                  /* for each step: a node id + 1, or 0 */
    ds_counts folded_steps;                    /* the stack of add_input_edges() */
    DS_ARRAY(struct dependency) dependencies;
};

/* Records that `value` has one more consumer. Returns the step that produces it. */
static ds_val add_consumer(struct compiler *compiler, ds_val value)
{
    if (compiler->summaries[value].kind == DS_STEP_ATTACHED) {
        value = ds_carrier(compiler->schedule, value);
    }
    compiler->summaries[value].has_multiple_consumers = compiler->summaries[value].has_consumer;
    compiler->summaries[value].has_consumer = true;
    return value;
}

static void summarize_steps(struct compiler *compiler)
{
    ds_context *ctx = compiler->ctx;
    const ds_schedule *schedule = compiler->schedule;
    multimap_entries extra_dependencies = {};
    multimap_entries attachments = {};

    for (ds_val value = 0; value < schedule->steps.count; value++) {
        const ds_step *step = &schedule->steps.items[value];
        struct step_summary *summary = &compiler->summaries[value];

        *summary = (struct step_summary){
            .operands = {DS_NONE, DS_NONE}, .node = DS_NONE, .kind = (uint8_t)step->kind};
        if (step->kind == DS_STEP_ATTACHED) {
            add_multimap_entry(ctx, &extra_dependencies, step->b, add_consumer(compiler, step->a));
            add_multimap_entry(ctx, &attachments, step->b, value);
        } else if (step->kind != DS_STEP_INPUT) {
            summary->operands[0] = add_consumer(compiler, step->a);
            summary->operands[1] = step->b == DS_NONE ? DS_NONE : add_consumer(compiler, step->b);
        }
    }
    for (size_t i = 0; i < schedule->orders.count; i++) {
        const ds_order *order = &schedule->orders.items[i];

        add_multimap_entry(ctx, &extra_dependencies, ds_carrier(schedule, order->later),
                           add_consumer(compiler, order->earlier));
    }
    compiler->extra_dependencies = create_multimap(ctx, extra_dependencies, schedule->steps.count);
    compiler->attachments = create_multimap(ctx, attachments, schedule->steps.count);
}

/* Whether the transfer `term` can be reduced into the member's own data as soon as it arrives,
 * regardless of the order of the other terms. */
static bool can_accumulate(const struct compiler *compiler, ds_val accumulator, ds_val term)
{
    const struct step_summary *summaries = compiler->summaries;
    uint8_t role = summaries[accumulator].role;

    return (role == ROLE_OMITTED || role == ROLE_ACCUMULATION) &&
           summaries[term].kind == DS_STEP_TRANSFER && !summaries[term].has_multiple_consumers &&
           get_values(&compiler->attachments, term).count == 0;
}

/* May also change the role of an operand to NODE_REDUCING_TRANSFER. */
static uint8_t choose_role(struct compiler *compiler, ds_val value)
{
    struct step_summary *summaries = compiler->summaries;
    const struct step_summary *summary = &summaries[value];
    ds_val first = summary->operands[0];
    ds_val second = summary->operands[1];
    bool has_extra_dependency = get_values(&compiler->extra_dependencies, value).count > 0;
    uint8_t role = ROLE_FOLDED;

    if (summary->kind == DS_STEP_TRANSFER) {
        return NODE_TRANSFER;
    }
    if (summary->kind == DS_STEP_SUM) {
        if (!has_extra_dependency && can_accumulate(compiler, first, second)) {
            summaries[second].role = NODE_REDUCING_TRANSFER;
        } else if (!has_extra_dependency && can_accumulate(compiler, second, first)) {
            summaries[first].role = NODE_REDUCING_TRANSFER;
        } else {
            return NODE_REDUCTION;
        }
        role = ROLE_ACCUMULATION;
    } else if (!has_extra_dependency &&
               (first == DS_NONE ||
                (summary->kind == DS_STEP_SLICE && summaries[first].role == ROLE_OMITTED))) {
        return ROLE_OMITTED;
    }
    /* Folding a step that has several consumers would multiply the edges. */
    return summary->has_multiple_consumers ? NODE_JOIN : role;
}

static void assign_node_ids(struct compiler *compiler)
{
    struct compiled_schedule *compiled = compiler->compiled;

    for (size_t i = 0; i < compiler->queued_transfers.count; i++) {
        ds_val transfer = compiler->queued_transfers.items[i].transfer;

        compiler->summaries[transfer].node = compiled->node_count++;
    }
    for (ds_val value = 0; value < compiler->schedule->steps.count; value++) {
        struct step_summary *summary = &compiler->summaries[value];

        summary->role = choose_role(compiler, value);
        if (summary->role < NODE_KIND_COUNT && summary->node == DS_NONE) {
            summary->node = compiled->node_count++;
        }
    }
}

/* Sets the size in `attributes` to that of `value` and its attachments. */
static void set_node_size(struct compiler *compiler, struct node_attributes *attributes,
                          ds_val value)
{
    const ds_collective *collective = &compiler->schedule->collective;
    struct compiled_schedule *compiled = compiler->compiled;
    bool depends_on_shift = attributes->rotation &&
                            (collective->counts || collective->elements % collective->members != 0);
    struct id_span attachments = get_values(&compiler->attachments, value);
    uint64_t elements = 0;

    attributes->first_range = (uint32_t)compiled->piece_ranges.count;
    for (uint32_t i = 0; i <= attachments.count; i++) {
        const ds_step *step =
            &compiler->schedule->steps.items[i == 0 ? value : attachments.items[i - 1]];

        if (depends_on_shift) {
            *DS_PUSH(compiler->ctx, &compiled->piece_ranges) =
                (struct piece_range){step->piece, step->count};
            attributes->range_count++;
        } else {
            elements += ds_layout_elements(&compiled->layout, step->piece, step->count);
        }
    }
    attributes->round_elements = elements;
    if (attributes->round_count > 1) {
        attributes->round_elements = elements / attributes->round_count;
        attributes->longer_round_count = (uint32_t)(elements % attributes->round_count);
    }
}

/* Both are of the same kind and block. */
static bool can_share_attributes(const struct node_attributes *a, const struct node_attributes *b)
{
    return a->round_elements == b->round_elements &&
           a->longer_round_count == b->longer_round_count && a->phase == b->phase &&
           a->hop_count == b->hop_count && a->lane == b->lane && b->range_count == 0;
}

/* Completes the block's `attributes` for step `value`, and returns their index. */
static uint32_t intern_attributes(struct compiler *compiler, struct node_attributes attributes,
                                  ds_val value)
{
    const ds_step *step = &compiler->schedule->steps.items[value];
    struct compiled_schedule *compiled = compiler->compiled;

    attributes.kind = compiler->summaries[value].role;
    attributes.phase = compiler->schedule->barrier ? step->phase : 0;
    attributes.hop_count = step->hops;
    attributes.lane = step->lane;
    if (attributes.kind != NODE_JOIN) {
        set_node_size(compiler, &attributes, value);
    }
    uint32_t *index = &compiler->last_attributes[attributes.kind];

    if (*index == DS_NONE ||
        !can_share_attributes(&compiled->attributes.items[*index], &attributes)) {
        *index = (uint32_t)compiled->attributes.count;
        *DS_PUSH(compiler->ctx, &compiled->attributes) = attributes;
    }
    return *index;
}

/* Connects step `producer` to the next input of `edge->node`, unless it is connected already. */
static inline void add_input_edge(struct compiler *compiler, ds_val producer, struct edge *edge)
{
    const struct step_summary *summary = &compiler->summaries[producer];

    if (summary->role == ROLE_FOLDED || summary->role == ROLE_ACCUMULATION) {
        *DS_PUSH(compiler->ctx, &compiler->folded_steps) = producer;
    } else if (summary->role != ROLE_OMITTED &&
               compiler->last_consumers[producer] != edge->node + 1) {
        compiler->last_consumers[producer] = edge->node + 1;
        *DS_PUSH(compiler->ctx, &compiler->dependencies) =
            (struct dependency){summary->node, *edge};
        edge->input++;
    }
}

/* Finds the nodes that step `value` waits for, by depth-first search through the folded steps.
 * Returns their number. */
static uint32_t add_input_edges(struct compiler *compiler, ds_val value)
{
    struct edge edge = {.node = compiler->summaries[value].node};

    for (;;) {
        const ds_val *operands = compiler->summaries[value].operands;
        struct id_span extra = get_values(&compiler->extra_dependencies, value);

        for (unsigned i = 0; i < 2 && operands[i] != DS_NONE; i++) {
            add_input_edge(compiler, operands[i], &edge);
        }
        for (uint32_t i = 0; i < extra.count; i++) {
            add_input_edge(compiler, extra.items[i], &edge);
        }
        if (compiler->folded_steps.count == 0) {
            return edge.input;
        }
        value = compiler->folded_steps.items[--compiler->folded_steps.count];
    }
}

static void add_block_nodes(struct compiler *compiler, const ds_block *block)
{
    const ds_schedule *schedule = compiler->schedule;
    const ds_step *steps = schedule->steps.items;
    struct node *nodes = compiler->compiled->nodes;
    struct node_attributes attributes = {.round_count = block->rounds,
                                         .pad_bytes = block->pad_bytes};

    assert(block->rounds > 0);
    memset(compiler->last_attributes, 0xff, sizeof compiler->last_attributes);
    if (block->rotates) {
        ds_rotation *rotation = DS_NEW(compiler->ctx, ds_rotation, 1);

        *rotation = ds_rotation_of(schedule, block);
        attributes.rotation = rotation;
    }
    for (ds_val value = block->first; value < block->end; value++) {
        const ds_step *step = &steps[value];
        uint32_t id = compiler->summaries[value].node;
        uint32_t upcoming_id =
            compiler->summaries[ds_min(value + PREFETCH_STEP_COUNT, block->end - 1)].node;

        /* Only for speed: the ids of queued nodes are not in step order. */
        __builtin_prefetch(&nodes[upcoming_id == DS_NONE ? 0 : upcoming_id]);
        if (id != DS_NONE) {
            nodes[id] = (struct node){
                .src = step->kind == DS_STEP_TRANSFER ? steps[step->a].member : step->member,
                .dst = step->member,
                .attributes_index = intern_attributes(compiler, attributes, value),
                .input_count = add_input_edges(compiler, value),
                .queue = DS_NONE,
                .path = step->hops == 1 ? schedule->paths.items[step->path] : step->path,
            };
        }
    }
}

/* Groups the edges by producer. Its consumers get their tokens in step order. */
static void build_edges(struct compiler *compiler)
{
    ds_context *ctx = compiler->ctx;
    struct compiled_schedule *compiled = compiler->compiled;
    size_t edge_count = compiler->dependencies.count;
    ds_adjacency outgoing = DS_GROUP_BY(ctx, &compiler->dependencies, struct dependency, producer,
                                        compiled->node_count);

    for (size_t id = 0; id <= compiled->node_count; id++) {
        compiled->nodes[id].first_edge = outgoing.first[id];
    }
    compiled->edges = ds_resize(ctx, nullptr, edge_count, sizeof *compiled->edges);
    for (size_t i = 0; i < edge_count; i++) {
        compiled->edges[i] = compiler->dependencies.items[outgoing.ids[i]].edge;
    }
    ds_free(ctx, outgoing.first);
    ds_free(ctx, outgoing.ids);
    ds_free(ctx, compiler->dependencies.items);
}

static void build_queues(struct compiler *compiler)
{
    struct compiled_schedule *compiled = compiler->compiled;
    ds_queues queued = compiler->queued_transfers;
    uint32_t segment_start = 0;

    compiled->queue_entries = DS_NEW(compiler->ctx, struct queue_entry, queued.count);
    for (uint32_t id = 0; id < queued.count; id++) {
        const ds_queued *current = &queued.items[id];
        const ds_queued *next = current + 1;
        bool ends_queue = id + 1 == queued.count || next->queue != current->queue;
        bool ends_segment =
            ends_queue || next->phase != current->phase || next->block != current->block;

        if (id == 0 || compiled->queue_entries[id - 1].ends_queue) {
            *DS_PUSH(compiler->ctx, &compiled->queue_heads) = id;
        }
        compiled->queue_entries[id] = (struct queue_entry){segment_start, ends_segment, ends_queue};
        compiled->nodes[id].queue = (uint32_t)compiled->queue_heads.count - 1;
        if (ends_segment) {
            segment_start = id + 1;
        }
    }
    ds_free(compiler->ctx, queued.items);
}

static void compile_steps(ds_context *ctx, struct compiled_schedule *compiled)
{
    const ds_schedule *schedule = compiled->source;
    struct compiler compiler = {
        .ctx = ctx,
        .schedule = schedule,
        .compiled = compiled,
        .queued_transfers = ds_schedule_queues(schedule),
        .summaries = ds_resize(ctx, nullptr, schedule->steps.count, sizeof(struct step_summary)),
        .last_consumers = DS_NEW(ctx, uint32_t, schedule->steps.count),
    };

    summarize_steps(&compiler);
    assign_node_ids(&compiler);
    compiled->nodes = ds_resize(ctx, nullptr, compiled->node_count + 1UL, sizeof(struct node));
    for (size_t i = 0; i < schedule->blocks.count; i++) {
        add_block_nodes(&compiler, &schedule->blocks.items[i]);
    }
    /* Freed before the edges are allocated, to lower the peak memory use. */
    ds_free(ctx, compiler.summaries);
    ds_free(ctx, compiler.last_consumers);
    ds_free(ctx, compiler.folded_steps.items);
    ds_free(ctx, compiler.extra_dependencies.first);
    ds_free(ctx, compiler.extra_dependencies.ids);
    ds_free(ctx, compiler.attachments.first);
    ds_free(ctx, compiler.attachments.ids);
    build_queues(&compiler);
    build_edges(&compiler);
}

static bool compile_stages(ds_context *ctx, struct compiled_schedule *compiled)
{
    const ds_stages *stages = compiled->source->stages;

    compiled->stage_schedules = DS_NEW(ctx, const struct compiled_schedule *, stages->list.count);
    compiled->stage_slots = DS_NEW(ctx, struct stage_slot, count_stage_slots(compiled->source));
    for (size_t i = 0; i < stages->list.count; i++) {
        const ds_stage *stage = &stages->list.items[i];

        compiled->stage_schedules[i] = compile_schedule(ctx, stage->part);
        if (!compiled->stage_schedules[i]) {
            return false;
        }
        for (uint32_t member = 0; member < stage->part->collective.members; member++) {
            uint32_t parent_member = stage->members[member];
            size_t slot = get_stage_slot(stages, parent_member, stage->way, stage->turn);
            struct stage_membership membership = {stage, member};

            if (stage->first_chunk == 0) {
                compiled->stage_slots[slot].first_chunks = membership;
            } else {
                compiled->stage_slots[slot].longer_chunks = membership;
            }
            compiled->member_completion_counts[parent_member] += stage->chunks;
        }
    }
    return true;
}

const struct compiled_schedule *compile_schedule(ds_context *ctx, const ds_schedule *schedule)
{
    struct compiled_schedule *compiled = DS_NEW(ctx, struct compiled_schedule, 1);

    compiled->source = schedule;
    compiled->layout = ds_layout_of(schedule);
    compile_steps(ctx, compiled);
    if (!count_completions(ctx, compiled)) {
        return nullptr;
    }
    if (schedule->stages && !compile_stages(ctx, compiled)) {
        return nullptr;
    }
    return compiled;
}
