/* Reads an MSCCL file: resolves the parsed program's dependencies, translates it to a schedule, and
 * replaces that by the embedded schedule if there is a valid one. */
#include "read.h"

static int compare_steps_by_position(const void *left, const void *right)
{
    const struct step *a = left;
    const struct step *b = right;

    if (a->gpu != b->gpu) {
        return ds_compare(a->gpu, b->gpu);
    }
    if (a->block_id != b->block_id) {
        return ds_compare(a->block_id, b->block_id);
    }
    return ds_compare(a->step_id, b->step_id);
}

/* Returns the step that `step` depends on; nullptr if it has no dependency or that is undefined. */
static const struct step *find_dependency(const struct program *program, const struct step *step)
{
    struct step key = {.gpu = step->gpu,
                       .block_id = step->dependency_block_id,
                       .step_id = step->dependency_step_id};

    if (step->dependency_block_id == DS_NONE) {
        return nullptr;
    }
    return bsearch(&key, program->steps.items, program->steps.count, sizeof key,
                   compare_steps_by_position);
}

/* Sorts the steps, and sets their block_start and dependency_index. */
static bool resolve_dependencies(struct program *program)
{
    struct import *import = program->import;
    struct step *steps = program->steps.items;
    bool has_warned = false;

    if (program->steps.count > 0) {
        qsort(steps, program->steps.count, sizeof *steps, compare_steps_by_position);
    }
    for (uint32_t i = 0; i < program->steps.count; i++) {
        struct step *step = &steps[i];
        const struct step *dependency = find_dependency(program, step);
        bool continues_block =
            i > 0 && steps[i - 1].gpu == step->gpu && steps[i - 1].block_id == step->block_id;
        step->block_start = continues_block ? steps[i - 1].block_start : i;
        step->dependency_index = dependency ? (uint32_t)(dependency - steps) : DS_NONE;
        if (continues_block && steps[i - 1].step_id == step->step_id) {
            set_step_location(import, step);
            return REPORT_MALFORMED(import, "line %u defines this step too", steps[i - 1].line);
        }
        if (!dependency && step->dependency_block_id != DS_NONE) {
            set_step_location(import, step);
            return REPORT_INCORRECT(import, "it waits for tb %u, step %u, which does not exist",
                                    step->dependency_block_id, step->dependency_step_id);
        }
        if (dependency && !dependency->has_dependents && !has_warned) {
            ds_note(import->ctx,
                    "%s:%u: line %u waits for this step, but its hasdep is 0; real GPUs may hang",
                    import->path, dependency->line, step->line);
            has_warned = true;
        }
    }
    return true;
}

/* Without a `root` attribute, the root is the first GPU that has an input buffer (broadcast) or an
 * output buffer (reduce). */
static uint32_t find_root(const struct program *program)
{
    enum buffer root_buffer = program->op == DS_BROADCAST ? INPUT_BUFFER : OUTPUT_BUFFER;

    if (!ds_op_has_root(program->op)) {
        return 0;
    }
    if (program->root != DS_NONE) {
        return program->root;
    }
    for (uint32_t gpu = 0; gpu < program->gpu_count; gpu++) {
        if (program->gpus[gpu].chunk_counts[root_buffer] > 0) {
            return gpu;
        }
    }
    return 0;
}

static bool translate_program(struct program *program)
{
    struct import *import = program->import;

    clear_location(import);
    for (uint32_t gpu = 0; gpu < program->gpu_count; gpu++) {
        if (!program->gpus[gpu].is_defined) {
            return REPORT_MALFORMED(import, "ngpus is %u, but gpu %u is missing",
                                    program->gpu_count, gpu);
        }
    }
    program->root = find_root(program);
    if (!begin_schedule(import, program->op, program->gpu_count, program->root) ||
        !split_vector(import, program->chunk_count) || !resolve_dependencies(program)) {
        return false;
    }
    return execute_msccl_program(program);
}

/* `marker` is where EMBEDDED_SCHEDULE_MARKER starts in the file's `text`. */
static bool read_embedded_schedule(struct import *import, const char *text, const char *marker)
{
    const char *digest = compute_program_digest(import->ctx, text, marker);
    const char *stored_digest = marker + strlen(EMBEDDED_SCHEDULE_MARKER);
    const char *end = strstr(marker, "-->");

    if (!end || !g_str_has_prefix(stored_digest, digest)) {
        ds_note(import->ctx, "%s: changed since its export, so it is timed by MSCCL's rules alone",
                import->path);
        return true;
    }
    if (!ds_schedule_verify(import->schedule, ds_error_of(import->ctx))) {
        return false;
    }
    const char *start = stored_digest + strlen(digest);
    const char *path = ds_printf(import->ctx, "%s (last comment)", import->path);
    struct import embedded = create_import(import->ctx, path, import->remaining_entries);
    json_auto_t *root = parse_json(&embedded, start, (size_t)(end - start));
    if (!root || !read_native_schedule(&embedded, root)) {
        return false;
    }
    if (!is_same_operation(&import->schedule->collective, &embedded.schedule->collective)) {
        return REPORT_MALFORMED(
            import, "its last comment is the schedule of another collective; delete the comment");
    }
    ds_schedule_free(import->schedule);
    embedded.format_name = import->format_name;
    embedded.send_count = import->send_count;
    embedded.path = import->path;
    *import = embedded;
    return true;
}

bool read_msccl_schedule(struct import *import, const char *text, size_t size)
{
    struct program program = {.import = import};
    const char *marker = strstr(text, EMBEDDED_SCHEDULE_MARKER);

    import->format_name = "MSCCL";
    if (!parse_msccl_xml(&program, text, size) || !translate_program(&program)) {
        return false;
    }
    ds_free(import->ctx, program.steps.items);
    return marker ? read_embedded_schedule(import, text, marker) : true;
}
