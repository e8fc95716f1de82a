/* The GPUs' buffers during symbolic execution: the value that each chunk holds, and the steps that
 * have written and read it, which are checked for races. */
#include "read.h"

/* A zeroed chunk is uninitialized, so `writer` and list links store an index plus 1. */
struct chunk {
    bool is_initialized;
    ds_val value; /* DS_NONE: the GPU's input, which no step has read yet */
    uint32_t piece;
    uint32_t writer;    /* the step that wrote it last; 0 is none */
    uint32_t last_read; /* the list of the reads since that write; 0 is empty */
};

struct chunk_read {
    uint32_t step, previous;
};

struct chunk_buffer {
    struct chunk *chunks;
    uint32_t length;
};

struct gpu_memory {
    const struct program *program;
    struct import *import;
    struct happens_before_graph *graph;
    struct chunk_buffer (*buffers)[BUFFER_COUNT]; /* by GPU */
    DS_ARRAY(struct chunk_read) reads;
};

static const char *const buffer_names[] = {"input", "output", "scratch"};

/* Returns the piece that belongs at an address of a GPU's input or output buffer. */
static uint32_t compute_piece(const struct program *program, uint32_t gpu, struct address address)
{
    uint32_t chunks_per_shard = program->chunk_count / program->gpu_count;

    if (program->op == DS_ALLTOALL) {
        uint32_t peer = address.offset / chunks_per_shard;
        uint32_t shard = address.buffer == INPUT_BUFFER
                             ? ds_pair_shard(program->import->schedule, gpu, peer)
                             : ds_pair_shard(program->import->schedule, peer, gpu);
        return shard * chunks_per_shard + address.offset % chunks_per_shard;
    }
    return (is_shard_buffer(program->op, address.buffer) ? gpu * chunks_per_shard : 0) +
           address.offset;
}

static void initialize_buffers(struct gpu_memory *memory, uint32_t gpu)
{
    const struct program *program = memory->program;
    struct chunk_buffer *buffers = memory->buffers[gpu];
    enum buffer larger = program->op == DS_ALLGATHER ? OUTPUT_BUFFER : INPUT_BUFFER;
    enum buffer smaller = program->op == DS_ALLGATHER ? INPUT_BUFFER : OUTPUT_BUFFER;
    bool is_shard = is_shard_buffer(program->op, smaller);

    buffers[larger].length = program->chunk_count;
    buffers[smaller].length = program->chunk_count / (is_shard ? program->gpu_count : 1);
    buffers[SCRATCH_BUFFER].length = program->gpus[gpu].chunk_counts[SCRATCH_BUFFER];
    for (enum buffer buffer = INPUT_BUFFER; buffer < BUFFER_COUNT; buffer++) {
        buffers[buffer].chunks = DS_NEW(memory->import->ctx, struct chunk, buffers[buffer].length);
    }
    if (program->is_in_place) {
        size_t offset = is_shard ? (size_t)gpu * buffers[smaller].length : 0;
        buffers[smaller].chunks = buffers[larger].chunks + offset;
    }
    if (program->gpus[gpu].is_relay) {
        ds_exclude(memory->import->schedule, gpu);
    } else if (program->op != DS_BROADCAST || gpu == program->root) {
        for (uint32_t offset = 0; offset < buffers[INPUT_BUFFER].length; offset++) {
            uint32_t piece = compute_piece(program, gpu, (struct address){INPUT_BUFFER, offset});
            buffers[INPUT_BUFFER].chunks[offset] =
                (struct chunk){.is_initialized = true, .value = DS_NONE, .piece = piece};
        }
    }
}

struct gpu_memory *create_gpu_memory(const struct program *program,
                                     struct happens_before_graph *graph)
{
    ds_context *ctx = program->import->ctx;
    struct gpu_memory *memory = DS_NEW(ctx, struct gpu_memory, 1);

    *memory = (struct gpu_memory){.program = program, .import = program->import, .graph = graph};
    memory->buffers = ds_alloc(ctx, program->gpu_count, sizeof *memory->buffers);
    for (uint32_t gpu = 0; gpu < program->gpu_count; gpu++) {
        initialize_buffers(memory, gpu);
    }
    return memory;
}

static ds_val load_value(struct gpu_memory *memory, uint32_t gpu, struct chunk *chunk)
{
    if (chunk->value == DS_NONE) {
        chunk->value = ds_input(memory->import->schedule, gpu, chunk->piece);
    }
    return chunk->value;
}

static bool check_no_race(struct gpu_memory *memory, uint32_t earlier, uint32_t step,
                          struct address address)
{
    const struct step *other = &memory->program->steps.items[earlier];

    if (!is_ordered_before(memory->graph, earlier, step)) {
        return REPORT_INCORRECT(
            memory->import,
            "a race for %s chunk %u: nothing orders this step and tb %u, step %u (line %u)",
            buffer_names[address.buffer], address.offset, other->block_id, other->step_id,
            other->line);
    }
    return true;
}

/* Returns nullptr if `address` is out of bounds, or if `step` races with the last write to it. */
static struct chunk *access_chunk(struct gpu_memory *memory, uint32_t step, struct address address)
{
    uint32_t gpu = memory->program->steps.items[step].gpu;
    const struct chunk_buffer *buffer = &memory->buffers[gpu][address.buffer];

    if (address.offset >= buffer->length) {
        REPORT_MALFORMED(memory->import, "the %s has %u chunks, so there is no chunk %u",
                         buffer_names[address.buffer], buffer->length, address.offset);
        return nullptr;
    }
    struct chunk *chunk = &buffer->chunks[address.offset];
    if (chunk->writer && !check_no_race(memory, chunk->writer - 1, step, address)) {
        return nullptr;
    }
    return chunk;
}

bool accumulate_chunk(struct gpu_memory *memory, uint32_t step, struct address address,
                      ds_val ready, ds_val *value)
{
    ds_schedule *schedule = memory->import->schedule;
    uint32_t gpu = memory->program->steps.items[step].gpu;
    struct chunk *chunk = access_chunk(memory, step, address);

    if (!chunk) {
        return false;
    }
    if (!chunk->is_initialized) {
        return REPORT_INCORRECT(memory->import,
                                "rank %u reads %s chunk %u before any step writes it", gpu,
                                buffer_names[address.buffer], address.offset);
    }
    *DS_PUSH(schedule->ctx, &memory->reads) = (struct chunk_read){step, chunk->last_read};
    chunk->last_read = (uint32_t)memory->reads.count;
    if (*value == DS_NONE) {
        *value = load_value(memory, gpu, chunk);
        return true;
    }
    if (schedule->steps.items[*value].piece != chunk->piece) {
        return REPORT_INCORRECT(memory->import, "rank %u adds chunk %u of the vector to chunk %u",
                                gpu, schedule->steps.items[*value].piece, chunk->piece);
    }
    *value = ds_sum(schedule, *value, load_value(memory, gpu, chunk));
    if (ready != DS_NONE) {
        ds_after(schedule, *value, ready);
    }
    return true;
}

bool store_chunk(struct gpu_memory *memory, uint32_t step, struct address address, ds_val value)
{
    struct chunk *chunk = access_chunk(memory, step, address);

    if (!chunk) {
        return false;
    }
    for (uint32_t link = chunk->last_read; link; link = memory->reads.items[link - 1].previous) {
        if (!check_no_race(memory, memory->reads.items[link - 1].step, step, address)) {
            return false;
        }
    }
    *chunk = (struct chunk){.is_initialized = true,
                            .value = value,
                            .piece = memory->import->schedule->steps.items[value].piece,
                            .writer = step + 1};
    return true;
}

static bool mark_output_buffer(struct gpu_memory *memory, uint32_t gpu)
{
    const struct chunk_buffer *output = &memory->buffers[gpu][OUTPUT_BUFFER];
    struct import *import = memory->import;

    for (uint32_t offset = 0; offset < output->length; offset++) {
        struct chunk *chunk = &output->chunks[offset];
        if (!chunk->is_initialized) {
            return REPORT_INCORRECT(import, "rank %u never gets output chunk %u", gpu, offset);
        }
        if (chunk->piece !=
            compute_piece(memory->program, gpu, (struct address){OUTPUT_BUFFER, offset})) {
            if (chunk->writer) {
                set_step_location(import, &memory->program->steps.items[chunk->writer - 1]);
            }
            return REPORT_INCORRECT(import, "rank %u ends with the wrong data in output chunk %u",
                                    gpu, offset);
        }
        ds_keep(import->schedule, load_value(memory, gpu, chunk));
    }
    return true;
}

bool mark_output_buffers(struct gpu_memory *memory)
{
    const struct program *program = memory->program;

    clear_location(memory->import);
    for (uint32_t gpu = 0; gpu < program->gpu_count; gpu++) {
        bool has_output =
            !program->gpus[gpu].is_relay && (program->op != DS_REDUCE || gpu == program->root);
        if (has_output && !mark_output_buffer(memory, gpu)) {
            return false;
        }
    }
    return true;
}
