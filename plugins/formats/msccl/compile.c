/* Compiles a schedule to MSCCL instructions. Every value has its own scratch space, so none is
 * overwritten while it is live. All thread blocks execute their instructions in one global order,
 * by phase and then by depth, so the program cannot deadlock.
 *
 * Only one round of a pipelined block is compiled, because MSCCL slices chunks itself. Its chunks
 * are equal, so a weighted piece becomes several chunks, roughly in proportion to its weight. */
#include "write.h"

constexpr uint32_t CHUNKS_PER_WEIGHTED_PIECE = 8;
constexpr int DEPTH_PHASE_SHIFT = 40;

struct value {
    /* (phase << DEPTH_PHASE_SHIFT) + the most transfers on any path to this value */
    uint64_t depth;
    ds_val index;
    ds_val next_in_message; /* or DS_NONE */
    uint32_t use_count;
    struct address address;
    uint32_t producer; /* the last instruction that writes it; DS_NONE for an input */
};

struct compiler {
    const ds_schedule *schedule;
    const ds_step *steps;
    struct compiled_program program;
    struct value *values; /* by step */
    uint32_t chunks_per_shard;
    /* By weighted piece: its range among the chunks of all shards. nullptr: piece i is chunk i. */
    uint32_t *first_chunks, *end_chunks;
};

/* ---- From pieces to chunks ---- */

/* Returns the end of the weighted pieces that are in the same shard as the piece `first`. */
static size_t find_shard_end(const ds_schedule *schedule, size_t first)
{
    const ds_piece *pieces = schedule->pieces.items;
    size_t end = first;

    while (end < schedule->pieces.count && pieces[end].shard == pieces[first].shard) {
        end++;
    }
    return end;
}

static uint32_t choose_chunks_per_shard(const ds_schedule *schedule)
{
    const ds_piece *pieces = schedule->pieces.items;
    uint32_t max_piece_count = 0;
    bool is_uniform = true;

    for (size_t first = 0, end = 0; first < schedule->pieces.count; first = end) {
        end = find_shard_end(schedule, first);
        is_uniform &= first == 0 || end - first == max_piece_count;
        for (size_t i = first; i < end; i++) {
            is_uniform &= pieces[i].weight == pieces[first].weight;
        }
        max_piece_count = MAX(max_piece_count, (uint32_t)(end - first));
    }
    return max_piece_count * (is_uniform ? 1 : CHUNKS_PER_WEIGHTED_PIECE);
}

/* Each piece gets one chunk, and the other chunks of its shard are distributed by weight. */
static void map_weighted_pieces(struct compiler *compiler)
{
    const ds_schedule *schedule = compiler->schedule;
    const ds_piece *pieces = schedule->pieces.items;

    compiler->chunks_per_shard = choose_chunks_per_shard(schedule);
    compiler->first_chunks = DS_NEW(schedule->ctx, uint32_t, schedule->pieces.count);
    compiler->end_chunks = DS_NEW(schedule->ctx, uint32_t, schedule->pieces.count);
    for (size_t first = 0, end = 0; first < schedule->pieces.count; first = end) {
        uint32_t shard_start = pieces[first].shard * compiler->chunks_per_shard;
        double total_weight = 0;
        double preceding_weight = 0;
        end = find_shard_end(schedule, first);
        for (size_t i = first; i < end; i++) {
            total_weight += pieces[i].weight;
        }
        double extra_chunks = (double)(compiler->chunks_per_shard - (end - first));
        for (size_t i = first; i < end; i++) {
            compiler->first_chunks[i] = shard_start + (uint32_t)(i - first) +
                                        (uint32_t)(extra_chunks * preceding_weight / total_weight);
            preceding_weight += pieces[i].weight;
        }
        for (size_t i = first; i + 1 < end; i++) {
            compiler->end_chunks[i] = compiler->first_chunks[i + 1];
        }
        compiler->end_chunks[end - 1] = shard_start + compiler->chunks_per_shard;
    }
}

static uint32_t get_first_chunk(const struct compiler *compiler, uint32_t piece)
{
    return compiler->first_chunks ? compiler->first_chunks[piece] : piece;
}

static uint32_t get_end_chunk(const struct compiler *compiler, uint32_t piece)
{
    return compiler->end_chunks ? compiler->end_chunks[piece] : piece + 1;
}

static uint32_t count_chunks(const struct compiler *compiler, ds_val value)
{
    const ds_step *step = &compiler->steps[value];

    return get_end_chunk(compiler, step->piece + step->count - 1) -
           get_first_chunk(compiler, step->piece);
}

/* Returns the address of `piece`, or of its first chunk, within `value`. */
static struct address locate_in_value(const struct compiler *compiler, ds_val value, uint32_t piece)
{
    return offset_address(compiler->values[value].address,
                          get_first_chunk(compiler, piece) -
                              get_first_chunk(compiler, compiler->steps[value].piece));
}

/* Returns the address of a chunk of the vector in its GPU's input or output buffer. */
static struct address locate_in_buffer(const struct compiler *compiler, enum buffer buffer,
                                       uint32_t chunk)
{
    const ds_collective *collective = &compiler->schedule->collective;
    uint32_t chunks_per_shard = compiler->chunks_per_shard;

    assert(chunks_per_shard > 0);
    uint32_t shard = chunk / chunks_per_shard;
    if (collective->op == DS_ALLTOALL) { /* the input is by receiver, and the output by sender */
        shard = buffer == INPUT_BUFFER ? shard / collective->members : shard % collective->members;
    } else if (is_shard_buffer(collective->op, buffer)) {
        shard = 0;
    }
    return (struct address){buffer, shard * chunks_per_shard + chunk % chunks_per_shard};
}

/* ---- Instructions ---- */

static struct address allocate_scratch(struct compiler *compiler, uint32_t gpu,
                                       uint32_t chunk_count)
{
    struct address address = {SCRATCH_BUFFER, compiler->program.scratch_lengths[gpu]};

    compiler->program.scratch_lengths[gpu] += chunk_count;
    return address;
}

/* Returns the instruction's index. */
static uint32_t emit_instruction(struct compiler *compiler, struct instruction instruction)
{
    *DS_PUSH(compiler->schedule->ctx, &compiler->program.instructions) = instruction;
    return (uint32_t)compiler->program.instructions.count - 1;
}

/* Emits a COPY or REDUCE of the value `src` to `dst`, which waits for the value's producer. */
static uint32_t emit_local_step(struct compiler *compiler, struct thread_block block,
                                enum step_type type, ds_val src, struct address dst)
{
    const struct value *value = &compiler->values[src];

    return emit_instruction(
        compiler, (struct instruction){compiler->steps[src].member, block, type, value->address,
                                       dst, count_chunks(compiler, src), value->producer});
}

static void compile_message(struct compiler *compiler, ds_val transfer)
{
    const ds_step *step = &compiler->steps[transfer];
    struct value *values = compiler->values;
    struct instruction send = {.gpu = compiler->steps[step->a].member,
                               .block = {SENDING_BLOCK, step->member},
                               .type = SEND,
                               .src = values[step->a].address,
                               .dependency = values[step->a].producer};

    for (ds_val part = transfer; part != DS_NONE; part = values[part].next_in_message) {
        send.chunk_count += count_chunks(compiler, part);
    }
    send.dst = allocate_scratch(compiler, step->member, send.chunk_count);
    if (values[transfer].next_in_message != DS_NONE) { /* pack the values into a contiguous range */
        struct address packed = allocate_scratch(compiler, send.gpu, send.chunk_count);
        send.src = packed;
        send.dependency = DS_NONE;
        for (ds_val part = transfer; part != DS_NONE; part = values[part].next_in_message) {
            emit_local_step(compiler, send.block, COPY, compiler->steps[part].a, packed);
            packed.offset += count_chunks(compiler, part);
        }
    }
    emit_instruction(compiler, send);
    struct instruction receive = {
        step->member, {RECEIVING_BLOCK, send.gpu}, RECEIVE, send.src, send.dst, send.chunk_count,
        DS_NONE};
    uint32_t producer = emit_instruction(compiler, receive);
    for (ds_val part = transfer; part != DS_NONE; part = values[part].next_in_message) {
        values[part].address = receive.dst;
        values[part].producer = producer;
        receive.dst.offset += count_chunks(compiler, part);
    }
}

/* Whether the value has one use, and owns its memory. */
static bool can_overwrite(const struct compiler *compiler, ds_val value)
{
    ds_step_kind kind = compiler->steps[value].kind;

    return compiler->values[value].use_count == 1 && kind != DS_STEP_INPUT && kind != DS_STEP_SLICE;
}

/* A sum or join runs in the thread block that produces its later operand. */
static void compile_sum_or_join(struct compiler *compiler, ds_val index)
{
    const ds_step *step = &compiler->steps[index];
    struct value *values = compiler->values;
    struct value *result = &values[index];
    /* Adding 1 wraps DS_NONE around to 0, so that an input is earlier than any instruction. */
    bool is_a_later = values[step->a].producer + 1 >= values[step->b].producer + 1;
    ds_val later = is_a_later ? step->a : step->b;
    ds_val earlier = is_a_later ? step->b : step->a;
    struct thread_block block = {LOCAL_BLOCK, 0};

    if (values[later].producer != DS_NONE) {
        assert(compiler->program.instructions.items);
        block = compiler->program.instructions.items[values[later].producer].block;
    }
    if (step->kind == DS_STEP_SUM && can_overwrite(compiler, later)) {
        result->address = values[later].address;
        result->producer = emit_local_step(compiler, block, REDUCE, earlier, result->address);
        return;
    }
    result->address = allocate_scratch(compiler, step->member, count_chunks(compiler, index));
    emit_local_step(compiler, block, COPY, step->a, result->address);
    if (step->kind == DS_STEP_SUM) {
        result->producer = emit_local_step(compiler, block, REDUCE, step->b, result->address);
    } else {
        struct address second_part =
            offset_address(result->address, count_chunks(compiler, step->a));
        result->producer = emit_local_step(compiler, block, COPY, step->b, second_part);
    }
}

/* An attached value is compiled with its transfer. */
static void compile_step(struct compiler *compiler, ds_val index)
{
    const ds_step *step = &compiler->steps[index];
    struct value *value = &compiler->values[index];

    if (step->kind == DS_STEP_INPUT) {
        value->address =
            locate_in_buffer(compiler, INPUT_BUFFER, get_first_chunk(compiler, step->piece));
    } else if (step->kind == DS_STEP_SLICE) {
        value->address = locate_in_value(compiler, step->a, step->piece);
        value->producer = compiler->values[step->a].producer;
    } else if (step->kind == DS_STEP_TRANSFER) {
        compile_message(compiler, index);
    } else if (step->kind != DS_STEP_ATTACHED) {
        compile_sum_or_join(compiler, index);
    }
}

/* Whether `piece` belongs in the output of `gpu`, and is not just a copy of its own input. */
static bool is_computed_output(const ds_schedule *schedule, uint32_t gpu, uint32_t piece)
{
    const ds_collective *collective = &schedule->collective;
    uint32_t shard = ds_piece_shard(schedule, piece);

    switch (collective->op) {
    case DS_REDUCESCATTER:
        return shard == gpu;
    case DS_ALLGATHER:
        return shard != gpu;
    case DS_ALLTOALL:
        return shard >= ds_pair_shard(schedule, 0, gpu) &&
               shard < ds_pair_shard(schedule, 0, gpu + 1) &&
               shard != ds_pair_shard(schedule, gpu, gpu);
    case DS_BROADCAST:
        return gpu != collective->root;
    case DS_REDUCE:
        return gpu == collective->root;
    default:
        return true;
    }
}

/* Copies each range of the value's pieces that its GPU needs to the output buffer. */
static void copy_value_to_output(struct compiler *compiler, ds_val value)
{
    const ds_step *step = &compiler->steps[value];
    uint32_t end = step->piece + step->count;

    for (uint32_t piece = step->piece; piece < end; piece++) {
        uint32_t first = piece;
        while (piece < end && is_computed_output(compiler->schedule, step->member, piece)) {
            piece++;
        }
        if (piece > first) {
            uint32_t chunk = get_first_chunk(compiler, first);
            emit_instruction(compiler,
                             (struct instruction){
                                 .gpu = step->member,
                                 .type = COPY,
                                 .src = locate_in_value(compiler, value, first),
                                 .dst = locate_in_buffer(compiler, OUTPUT_BUFFER, chunk),
                                 .chunk_count = get_end_chunk(compiler, piece - 1) - chunk,
                                 .dependency = compiler->values[value].producer,
                             });
        }
    }
}

/* Copies the part of a GPU's input that is also part of its result, if any. */
static void copy_input_to_output(struct compiler *compiler, uint32_t gpu)
{
    const ds_collective *collective = &compiler->schedule->collective;
    struct instruction copy = {
        .gpu = gpu, .type = COPY, .chunk_count = compiler->chunks_per_shard, .dependency = DS_NONE};
    uint32_t chunk = 0;

    if (collective->op == DS_ALLGATHER) {
        chunk = gpu * compiler->chunks_per_shard;
    } else if (collective->op == DS_ALLTOALL) {
        chunk = ds_pair_shard(compiler->schedule, gpu, gpu) * compiler->chunks_per_shard;
    } else if (collective->op == DS_BROADCAST && gpu == collective->root) {
        copy.chunk_count = compiler->program.chunk_count;
    } else {
        return;
    }
    copy.src = locate_in_buffer(compiler, INPUT_BUFFER, chunk);
    copy.dst = locate_in_buffer(compiler, OUTPUT_BUFFER, chunk);
    emit_instruction(compiler, copy);
}

/* ---- Instruction order ---- */

/* One relaxation pass. Returns whether an attached value raised the depth of its transfer, which
 * is an earlier step, so that another pass is needed. */
static bool update_depths(struct compiler *compiler)
{
    struct value *values = compiler->values;
    bool needs_another_pass = false;

    for (ds_val index = 0; index < compiler->schedule->steps.count; index++) {
        const ds_step *step = &compiler->steps[index];
        uint64_t phase_depth = (uint64_t)step->phase << DEPTH_PHASE_SHIFT;
        if (step->kind == DS_STEP_INPUT) {
            continue;
        }
        uint64_t depth = ds_max(values[step->a].depth, phase_depth);
        if (step->kind == DS_STEP_TRANSFER) {
            depth = ds_max(depth + 1, step->place == DS_NONE ? 0 : phase_depth + step->place);
        } else if (step->kind == DS_STEP_ATTACHED) {
            needs_another_pass |= depth + 1 > values[step->b].depth;
            depth = ds_max(depth + 1, values[step->b].depth);
            values[step->b].depth = depth;
        } else if (step->kind != DS_STEP_SLICE) {
            depth = ds_max(depth, values[step->b].depth);
        }
        values[index].depth = ds_max(values[index].depth, depth);
    }
    return needs_another_pass;
}

/* Counts the uses of each value, and links the values of each message in step order. */
static struct value *create_values(const ds_schedule *schedule)
{
    struct value *values = DS_NEW(schedule->ctx, struct value, schedule->steps.count);

    for (ds_val index = 0; index < schedule->steps.count; index++) {
        values[index] =
            (struct value){.index = index, .next_in_message = DS_NONE, .producer = DS_NONE};
    }
    for (ds_val index = (ds_val)schedule->steps.count; index-- > 0;) {
        const ds_step *step = &schedule->steps.items[index];
        if (step->kind == DS_STEP_ATTACHED) {
            values[index].next_in_message = values[step->b].next_in_message;
            values[step->b].next_in_message = index;
        }
        if (step->kind != DS_STEP_INPUT) {
            values[step->a].use_count++;
        }
        if (step->kind == DS_STEP_SUM || step->kind == DS_STEP_JOIN) {
            values[step->b].use_count++;
        }
    }
    for (size_t i = 0; i < schedule->kept.count; i++) {
        values[schedule->kept.items[i]].use_count++;
    }
    return values;
}

static int compare_values_by_depth(const void *left, const void *right)
{
    const struct value *a = left;
    const struct value *b = right;

    return a->depth != b->depth ? ds_compare(a->depth, b->depth) : ds_compare(a->index, b->index);
}

struct compiled_program compile_msccl_program(const ds_schedule *schedule)
{
    uint32_t gpu_count = schedule->collective.members;
    size_t step_count = schedule->steps.count;
    bool has_one_shard = !schedule->parts && !ds_op_has_shards(schedule->collective.op);
    struct compiler compiler = {
        .schedule = schedule,
        .steps = schedule->steps.items,
        .program = {.schedule = schedule,
                    .scratch_lengths = DS_NEW(schedule->ctx, uint32_t, gpu_count)},
        .values = create_values(schedule),
        .chunks_per_shard = schedule->parts,
    };

    if (!schedule->parts) {
        map_weighted_pieces(&compiler);
    }
    compiler.program.chunk_count = compiler.chunks_per_shard * (has_one_shard ? 1 : gpu_count);
    while (update_depths(&compiler)) {
        /* Iterate to a fixed point. */
    }
    g_autofree struct value *sorted = g_memdup2(compiler.values, step_count * sizeof *sorted);
    qsort(sorted, step_count, sizeof *sorted, compare_values_by_depth);
    for (size_t i = 0; i < step_count; i++) {
        compile_step(&compiler, sorted[i].index);
    }
    for (uint32_t gpu = 0; gpu < gpu_count; gpu++) {
        copy_input_to_output(&compiler, gpu);
    }
    for (size_t i = 0; i < schedule->kept.count; i++) {
        copy_value_to_output(&compiler, schedule->kept.items[i]);
    }
    return compiler.program;
}
