/* Prints a compiled program as MSCCL XML, after grouping its instructions into thread blocks. */
#include "write.h"

/* The limits of the MSCCL runtime. */
constexpr uint32_t MAX_BLOCKS_PER_GPU = 216;
constexpr uint32_t MAX_STEPS_PER_BLOCK = 256;
constexpr uint32_t MAX_CHUNKS_PER_STEP = 71;

/* A <step> element. */
struct xml_step {
    uint64_t block_key; /* orders thread blocks by GPU, role and peer */
    uint32_t instruction;
    uint32_t gpu, block_id, step_id;
    bool has_dependents;
};

struct xml_writer {
    const struct compiled_program *program;
    string_builder *output;
    struct xml_step *steps; /* in file order */
    uint32_t *step_indices; /* by instruction: its index in `steps` */
};

static int compare_steps_by_block(const void *left, const void *right)
{
    const struct xml_step *a = left;
    const struct xml_step *b = right;

    if (a->block_key != b->block_key) {
        return ds_compare(a->block_key, b->block_key);
    }
    return ds_compare(a->instruction, b->instruction);
}

/* Returns the step of another thread block that `step` waits for, or nullptr. */
static struct xml_step *find_dependency(const struct xml_writer *writer,
                                        const struct xml_step *step)
{
    uint32_t instruction = writer->program->instructions.items[step->instruction].dependency;

    if (instruction == DS_NONE) {
        return nullptr;
    }
    struct xml_step *dependency = &writer->steps[writer->step_indices[instruction]];
    return dependency->block_key == step->block_key ? nullptr : dependency;
}

/* Fills writer->steps and step_indices. Returns whether they are within the runtime's limits. */
static bool number_steps(const struct xml_writer *writer)
{
    const struct instruction *instructions = writer->program->instructions.items;
    size_t count = writer->program->instructions.count;
    struct xml_step *steps = writer->steps;
    bool is_within_limits = true;

    static_assert(DS_MAX_RANKS <= 1U << 30);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t gpu = instructions[i].gpu;
        struct thread_block block = instructions[i].block;
        uint64_t block_key = (uint64_t)gpu << 32 | (uint64_t)block.role << 30 | block.peer;
        steps[i] = (struct xml_step){.block_key = block_key, .instruction = i, .gpu = gpu};
        is_within_limits &= instructions[i].chunk_count <= MAX_CHUNKS_PER_STEP;
    }
    qsort(steps, count, sizeof *steps, compare_steps_by_block);
    for (uint32_t i = 0; i < count; i++) {
        if (i > 0 && steps[i - 1].block_key == steps[i].block_key) {
            steps[i].block_id = steps[i - 1].block_id;
            steps[i].step_id = steps[i - 1].step_id + 1;
        } else if (i > 0 && steps[i - 1].gpu == steps[i].gpu) {
            steps[i].block_id = steps[i - 1].block_id + 1;
        }
        writer->step_indices[steps[i].instruction] = i;
        is_within_limits &=
            steps[i].block_id < MAX_BLOCKS_PER_GPU && steps[i].step_id < MAX_STEPS_PER_BLOCK;
    }
    for (uint32_t i = 0; i < count; i++) {
        struct xml_step *dependency = find_dependency(writer, &steps[i]);
        if (dependency) {
            dependency->has_dependents = true;
        }
    }
    return is_within_limits;
}

static void write_block_start(string_builder *output, uint32_t block_id, struct thread_block block)
{
    string_append_format(output, "    <tb id=\"%u\" ", block_id);
    if (block.role == SENDING_BLOCK) {
        string_append_format(output, "send=\"%u\" recv=\"-1\" chan=\"0\">\n", block.peer);
    } else if (block.role == RECEIVING_BLOCK) {
        string_append_format(output, "send=\"-1\" recv=\"%u\" chan=\"0\">\n", block.peer);
    } else {
        string_append(output, "send=\"-1\" recv=\"-1\" chan=\"0\">\n");
    }
}

static void write_step(const struct xml_writer *writer, size_t index)
{
    const struct xml_step *step = &writer->steps[index];
    const struct xml_step *dependency = find_dependency(writer, step);
    const struct instruction *instruction = &writer->program->instructions.items[step->instruction];
    string_builder *output = writer->output;

    if (step->step_id == 0) {
        write_block_start(output, step->block_id, instruction->block);
    }
    string_append_format(output,
                         "      <step s=\"%u\" type=\"%s\" srcbuf=\"%s\" srcoff=\"%u\" "
                         "dstbuf=\"%s\" dstoff=\"%u\" cnt=\"%u\" ",
                         step->step_id, step_type_names[instruction->type],
                         buffer_letters[instruction->src.buffer], instruction->src.offset,
                         buffer_letters[instruction->dst.buffer], instruction->dst.offset,
                         instruction->chunk_count);
    if (dependency) {
        string_append_format(output, "depid=\"%u\" deps=\"%u", dependency->block_id,
                             dependency->step_id);
    } else {
        string_append(output, "depid=\"-1\" deps=\"-1");
    }
    string_append(output, step->has_dependents ? "\" hasdep=\"1\"/>\n" : "\" hasdep=\"0\"/>\n");
    if (index + 1 == writer->program->instructions.count || writer->steps[index + 1].step_id == 0) {
        string_append(output, "    </tb>\n");
    }
}

static uint32_t compute_buffer_length(const struct compiled_program *program, uint32_t gpu,
                                      enum buffer buffer)
{
    const ds_collective *collective = &program->schedule->collective;
    bool is_root_only = collective->op == (buffer == INPUT_BUFFER ? DS_BROADCAST : DS_REDUCE);

    if (is_root_only && gpu != collective->root) {
        return 0;
    }
    return program->chunk_count /
           (is_shard_buffer(collective->op, buffer) ? collective->members : 1);
}

static void write_program(const struct xml_writer *writer)
{
    const struct compiled_program *program = writer->program;
    const ds_schedule *schedule = program->schedule;
    /* MSCCL must not use an all-reduce that excludes a rank as a complete one. */
    const char *op_attribute = schedule->excluded.count ? "coll=\"custom\" desim_coll" : "coll";
    size_t index = 0;

    string_append_format(
        writer->output,
        "<algo name=\"desim\" proto=\"Simple\" nchannels=\"1\" nchunksperloop=\"%u\" "
        "ngpus=\"%u\" %s=\"%s\" inplace=\"0\" outofplace=\"1\">\n",
        program->chunk_count, schedule->collective.members, op_attribute,
        collective_names[schedule->collective.op]);
    for (uint32_t gpu = 0; gpu < schedule->collective.members; gpu++) {
        string_append_format(
            writer->output, "  <gpu id=\"%u\" i_chunks=\"%u\" o_chunks=\"%u\" s_chunks=\"%u\"%s>\n",
            gpu, compute_buffer_length(program, gpu, INPUT_BUFFER),
            compute_buffer_length(program, gpu, OUTPUT_BUFFER), program->scratch_lengths[gpu],
            ds_is_excluded(schedule, gpu) ? " desim_relay=\"1\"" : "");
        for (; index < program->instructions.count && writer->steps[index].gpu == gpu; index++) {
            write_step(writer, index);
        }
        string_append(writer->output, "  </gpu>\n");
    }
    string_append(writer->output, "</algo>\n");
}

static void write_embedded_schedule(const ds_schedule *schedule, string_builder *output)
{
    const char *digest =
        compute_program_digest(output->ctx, output->text, output->text + output->length);

    string_append_format(output, EMBEDDED_SCHEDULE_MARKER "%s\n", digest);
    write_native_schedule(schedule, output);
    string_append(output, "-->\n");
}

bool write_msccl_schedule(const ds_schedule *schedule, bool embed_schedule, string_builder *output)
{
    ds_context *ctx = output->ctx;

    if (schedule->collective.counts) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                            "MSCCL's chunks are equal, so its XML cannot hold an all-to-all of "
                            "uneven sizes; export it as JSON");
    }
    const ds_schedule *flat = schedule->stages ? flatten_stages(schedule) : schedule;
    if (!flat || !check_step_limit(ctx, count_unrolled_steps(flat))) {
        return false;
    }
    if (count_unrolled_steps(flat) > flat->steps.count) {
        flat = ds_schedule_unrotate(flat);
    }
    struct compiled_program program = compile_msccl_program(flat);
    struct xml_writer writer = {&program, output,
                                DS_NEW(ctx, struct xml_step, program.instructions.count),
                                DS_NEW(ctx, uint32_t, program.instructions.count)};
    if (!number_steps(&writer)) {
        ds_note(ctx,
                "the program exceeds the MSCCL runtime's limits: %u thread blocks of %u steps, "
                "each of %u chunks",
                MAX_BLOCKS_PER_GPU, MAX_STEPS_PER_BLOCK, MAX_CHUNKS_PER_STEP);
    }
    write_program(&writer);
    if (embed_schedule) {
        write_embedded_schedule(schedule, output);
    }
    return true;
}
