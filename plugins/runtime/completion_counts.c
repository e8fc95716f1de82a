/* The schedule compiler's last pass: lays out the nodes' counters, lists the nodes at which a
 * member or a phase starts, and counts the completions after which each member and phase has
 * finished. */
#include "compiled_schedule.h"

#include <stdlib.h>

/* Replaces each phase by its index among the distinct phases (coordinate compression). */
static void renumber_phases(ds_context *ctx, struct compiled_schedule *compiled)
{
    struct node_attributes *attributes = compiled->attributes.items;
    ds_counts phases = {};

    for (size_t i = 0; i < compiled->attributes.count; i++) {
        if (i == 0 || attributes[i].phase != attributes[i - 1].phase) {
            *DS_PUSH(ctx, &phases) = attributes[i].phase;
        }
    }
    if (!phases.items) {
        return;
    }
    qsort(phases.items, phases.count, sizeof *phases.items, ds_by_number);
    for (size_t i = 0; i < phases.count; i++) {
        if (i == 0 || phases.items[i] != phases.items[compiled->phase_count - 1]) {
            phases.items[compiled->phase_count++] = phases.items[i];
        }
    }
    for (size_t i = 0; compiled->source->barrier && i < compiled->attributes.count; i++) {
        const uint32_t *phase = bsearch(&attributes[i].phase, phases.items, compiled->phase_count,
                                        sizeof *phase, ds_by_number);

        attributes[i].phase = (uint32_t)(phase - phases.items);
    }
    ds_free(ctx, phases.items);
}

bool count_completions(ds_context *ctx, struct compiled_schedule *compiled)
{
    uint32_t member_count = get_member_count(compiled);
    uint64_t *member_counts = DS_NEW(ctx, uint64_t, member_count);
    uint64_t rotating_count = 0; /* the same for every member */
    multimap_entries source_nodes = {};
    multimap_entries phase_nodes = {};

    renumber_phases(ctx, compiled);
    compiled->phase_completion_counts = DS_NEW(ctx, uint64_t, compiled->phase_count + 1);
    for (uint32_t id = 0; id < compiled->node_count; id++) {
        struct node *node = &compiled->nodes[id];
        const struct node_attributes *attributes = get_attributes(compiled, node);
        uint64_t round_count = attributes->round_count;
        uint32_t phase = attributes->phase;

        node->counter_offset = DS_NONE;
        if (round_count > 1 || node->input_count > 1 || node->queue != DS_NONE || phase > 0) {
            node->counter_offset = (uint32_t)compiled->counter_word_count;
            compiled->counter_word_count += get_shift_count(attributes) * count_counter_words(node);
        }
        if (node->input_count == 0) {
            add_multimap_entry(ctx, &source_nodes, attributes->rotation ? member_count : node->src,
                               id);
        }
        if (phase > 0) {
            add_multimap_entry(ctx, &phase_nodes, phase, id);
        }
        if (attributes->rotation) {
            rotating_count += 2 * round_count;
        } else {
            member_counts[node->src] += round_count;
            member_counts[node->dst] += round_count;
        }
        compiled->phase_completion_counts[phase] += get_shift_count(attributes) * round_count;
    }
    for (uint32_t member = 0; member < member_count; member++) {
        member_counts[member] += rotating_count;
    }
    compiled->member_completion_counts = member_counts;
    compiled->source_nodes = create_multimap(ctx, source_nodes, member_count + 1);
    compiled->phase_nodes = create_multimap(ctx, phase_nodes, compiled->phase_count);
    if (compiled->counter_word_count >= DS_NONE) {
        return ds_refuse(ctx, nullptr,
                         "the %s of %u ranks needs more than the limit of 16 GiB of counters",
                         ds_op_name(compiled->source->collective.op), member_count);
    }
    return true;
}
