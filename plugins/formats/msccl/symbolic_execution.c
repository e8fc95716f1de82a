/* Symbolic execution of an MSCCL program: its buffers hold values of the schedule instead of data.
 *
 * A thread block executes its steps in order. A receive completes when its chunks have arrived, a
 * reduction when its sum exists, and a send immediately, because FIFOs are unbounded. Each send is
 * one store-and-forward message; the real runtime's slicing of large chunks is not modeled. */
#include "read.h"

#include "plugins/common/pair_key.h"

struct sent_chunk {
    ds_val value;
    uint32_t send_step;
};

/* The chunks that one GPU sends to another on one channel. */
struct fifo {
    DS_ARRAY(struct sent_chunk) chunks;
    size_t received_count;
    uint32_t sending_block, receiving_block; /* as block_start, or DS_NONE */
    uint32_t blocked_step; /* the last step that found too few chunks, or DS_NONE */
};

struct step_state {
    struct fifo *receive_fifo, *send_fifo;
    uint32_t first_dependent, next_dependent; /* a linked list of step indices plus 1; 0 ends it */
    ds_val completion; /* a value that exists once the step has completed; DS_NONE: at time 0 */
};

struct executor {
    const struct step *steps;
    uint32_t step_count;
    struct import *import;
    struct gpu_memory *memory;
    struct happens_before_graph graph;
    struct step_state *states; /* by step */
    ds_counts worklist;        /* steps that may have become executable */
    ds_counts awaited_values;  /* see merge_awaited_values() */
};

static void await_value(struct executor *executor, ds_val value)
{
    ds_counts *awaited = &executor->awaited_values;

    if (value != DS_NONE && (awaited->count == 0 || awaited->items[0] != value)) {
        *DS_PUSH(executor->import->ctx, awaited) = value;
    }
}

/* Empties awaited_values, and returns a value that exists once they all do; DS_NONE for none. */
static ds_val merge_awaited_values(struct executor *executor)
{
    ds_schedule *schedule = executor->import->schedule;
    const ds_val *values = executor->awaited_values.items;
    size_t count = executor->awaited_values.count;

    executor->awaited_values.count = 0;
    if (count <= 1) {
        return count == 1 ? values[0] : DS_NONE;
    }
    /* A slice takes no time, so it serves as a join node. */
    ds_val merged = ds_slice(schedule, values[0], schedule->steps.items[values[0]].piece, 1);
    for (size_t i = 1; i < count; i++) {
        ds_after(schedule, merged, values[i]);
    }
    return merged;
}

/* The first chunk of a step starts `*message`, which waits for `ready`; the others are attached. */
static void send_chunk(struct executor *executor, uint32_t index, ds_val value, ds_val ready,
                       ds_val *message)
{
    ds_schedule *schedule = executor->import->schedule;
    ds_val copy = 0;

    if (*message != DS_NONE) {
        copy = ds_attach(schedule, *message, value);
    } else {
        copy = ds_transfer(schedule, value, executor->steps[index].send_peer);
        *message = copy;
        executor->import->send_count++;
        if (ready != DS_NONE && ready != value) {
            ds_after(schedule, copy, ready);
        }
    }
    *DS_PUSH(schedule->ctx, &executor->states[index].send_fifo->chunks) =
        (struct sent_chunk){copy, index};
}

/* Applies a step's actions to the chunk at `offset` from its addresses. */
static bool process_chunk(struct executor *executor, uint32_t index, uint32_t offset, ds_val ready,
                          ds_val *message)
{
    const struct step *step = &executor->steps[index];
    struct gpu_memory *memory = executor->memory;
    struct address src = offset_address(step->src, offset);
    struct address dst = offset_address(step->dst, offset);
    ds_val value = DS_NONE;

    if (step->actions & RECEIVES) {
        struct fifo *fifo = executor->states[index].receive_fifo;
        assert(fifo->received_count < fifo->chunks.count);
        struct sent_chunk chunk = fifo->chunks.items[fifo->received_count++];
        value = chunk.value;
        executor->graph.matching_send[index] = chunk.send_step;
    }
    if (step->actions & READS_SRC && !accumulate_chunk(memory, index, src, ready, &value)) {
        return false;
    }
    if (step->actions & READS_DST && !accumulate_chunk(memory, index, dst, ready, &value)) {
        return false;
    }
    if (step->actions & WRITES_DST && !store_chunk(memory, index, dst, value)) {
        return false;
    }
    if (step->actions & (RECEIVES | READS_DST)) {
        await_value(executor, value);
    }
    if (step->actions & SENDS) {
        send_chunk(executor, index, value, ready, message);
    }
    return true;
}

static bool execute_step(struct executor *executor, uint32_t index)
{
    const struct step *step = &executor->steps[index];
    bool is_reduction = step->actions & READS_SRC && step->actions & (RECEIVES | READS_DST);
    ds_val message = DS_NONE;

    set_step_location(executor->import, step);
    record_step_execution(&executor->graph, index);
    if (index > step->block_start) {
        await_value(executor, executor->states[index - 1].completion);
    }
    if (step->dependency_index != DS_NONE) {
        await_value(executor, executor->states[step->dependency_index].completion);
    }
    ds_val ready = merge_awaited_values(executor);
    if (!is_reduction) { /* a sum already waits for `ready` */
        await_value(executor, ready);
    }
    for (uint32_t offset = 0; offset < step->chunk_count; offset++) {
        if (!process_chunk(executor, index, offset, ready, &message)) {
            return false;
        }
    }
    executor->states[index].completion = merge_awaited_values(executor);
    return true;
}

/* True for DS_NONE, which is no dependency. */
static bool is_executed(const struct executor *executor, uint32_t index)
{
    return index == DS_NONE || executor->graph.execution_order[index] != 0;
}

static bool is_next_in_block(const struct executor *executor, uint32_t index)
{
    return !is_executed(executor, index) &&
           (executor->steps[index].block_start == index || is_executed(executor, index - 1));
}

/* Whether the step waits for no other step of its GPU. */
static bool is_enabled(const struct executor *executor, uint32_t index)
{
    return is_next_in_block(executor, index) &&
           is_executed(executor, executor->steps[index].dependency_index);
}

static void enqueue_successors(struct executor *executor, uint32_t index)
{
    ds_context *ctx = executor->import->ctx;
    const struct step_state *state = &executor->states[index];

    if (index + 1 < executor->step_count) {
        *DS_PUSH(ctx, &executor->worklist) = index + 1;
    }
    if (state->send_fifo && state->send_fifo->blocked_step != DS_NONE) {
        *DS_PUSH(ctx, &executor->worklist) = state->send_fifo->blocked_step;
    }
    for (uint32_t link = state->first_dependent; link;
         link = executor->states[link - 1].next_dependent) {
        *DS_PUSH(ctx, &executor->worklist) = link - 1;
    }
}

static bool drain_worklist(struct executor *executor)
{
    for (size_t i = 0; i < executor->worklist.count; i++) {
        uint32_t index = executor->worklist.items[i];
        struct fifo *fifo = executor->states[index].receive_fifo;
        if (!is_enabled(executor, index)) {
            continue;
        }
        if (fifo &&
            fifo->chunks.count - fifo->received_count < executor->steps[index].chunk_count) {
            fifo->blocked_step = index;
            continue;
        }
        if (!execute_step(executor, index)) {
            return false;
        }
        enqueue_successors(executor, index);
    }
    return true;
}

/* Returns the FIFO on which `step` does `action`, SENDS or RECEIVES. Reports an error if another
 * thread block uses the same end of it. */
static struct fifo *open_fifo(struct import *import, GHashTable *fifos, const struct step *step,
                              enum step_action action)
{
    uint32_t src = action == SENDS ? step->gpu : step->receive_peer;
    uint32_t dst = action == SENDS ? step->send_peer : step->gpu;
    void *key = make_pair_key(src * import->schedule->collective.members + dst, step->channel);
    struct fifo *fifo = g_hash_table_lookup(fifos, key);

    if (!fifo) {
        fifo = DS_NEW(import->ctx, struct fifo, 1);
        fifo->sending_block = fifo->receiving_block = fifo->blocked_step = DS_NONE;
        g_hash_table_insert(fifos, key, fifo);
    }
    uint32_t *owner = action == SENDS ? &fifo->sending_block : &fifo->receiving_block;
    if (*owner != DS_NONE && *owner != step->block_start) {
        set_step_location(import, step);
        REPORT_MALFORMED(import, "another tb of this gpu has the same peer on channel %u",
                         step->channel);
    }
    *owner = step->block_start;
    return fifo;
}

static bool initialize_step_states(struct executor *executor)
{
    g_autoptr(GHashTable) fifos = g_hash_table_new(nullptr, nullptr);
    struct step_state *states = executor->states;

    for (uint32_t i = 0; i < executor->step_count; i++) {
        const struct step *step = &executor->steps[i];
        if (step->actions & SENDS) {
            states[i].send_fifo = open_fifo(executor->import, fifos, step, SENDS);
        }
        if (step->actions & RECEIVES) {
            states[i].receive_fifo = open_fifo(executor->import, fifos, step, RECEIVES);
        }
        if (step->dependency_index != DS_NONE) {
            states[i].next_dependent = states[step->dependency_index].first_dependent;
            states[step->dependency_index].first_dependent = i + 1;
        }
        if (step->block_start == i) {
            *DS_PUSH(executor->import->ctx, &executor->worklist) = i;
        }
    }
    return !executor->import->has_failed;
}

/* Reports a deadlock or an unmatched send. A blocked receive comes first, because the other blocked
 * steps usually wait for it. */
static bool check_termination(struct executor *executor)
{
    struct import *import = executor->import;
    const struct step *steps = executor->steps;

    for (uint32_t i = 0; i < executor->step_count; i++) {
        if (is_enabled(executor, i)) {
            set_step_location(import, &steps[i]);
            return REPORT_INCORRECT(import,
                                    "rank %u waits forever for a chunk from rank %u on channel %u",
                                    steps[i].gpu, steps[i].receive_peer, steps[i].channel);
        }
    }
    for (uint32_t i = 0; i < executor->step_count; i++) {
        if (!is_executed(executor, i)) {
            set_step_location(import, &steps[i]);
            return REPORT_INCORRECT(import, "it waits for tb %u, step %u, in a dependency cycle",
                                    steps[i].dependency_block_id, steps[i].dependency_step_id);
        }
    }
    for (uint32_t i = 0; i < executor->step_count; i++) {
        const struct fifo *fifo = executor->states[i].send_fifo;
        if (fifo && fifo->received_count < fifo->chunks.count) {
            set_step_location(import, &steps[fifo->chunks.items[fifo->received_count].send_step]);
            return REPORT_INCORRECT(import, "rank %u never receives this send", steps[i].send_peer);
        }
    }
    return true;
}

static void destroy_executor(struct executor *executor)
{
    destroy_happens_before_graph(&executor->graph);
    ds_free(executor->import->ctx, executor->states);
}

bool execute_msccl_program(const struct program *program)
{
    ds_context *ctx = program->import->ctx;
    [[gnu::cleanup(destroy_executor)]] struct executor executor = {
        .steps = program->steps.items,
        .step_count = (uint32_t)program->steps.count,
        .import = program->import,
        .graph = create_happens_before_graph(program),
        .states = DS_NEW(ctx, struct step_state, program->steps.count),
    };

    executor.memory = create_gpu_memory(program, &executor.graph);
    if (!initialize_step_states(&executor) || !drain_worklist(&executor) ||
        !check_termination(&executor)) {
        return false;
    }
    return mark_output_buffers(executor.memory);
}
