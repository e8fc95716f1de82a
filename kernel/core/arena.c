/* The memory of a run: a list of blocks that are freed together. Their total is limited, so that a
 * run fails with a message before the system has to kill it. ds_alloc() cannot return an error, so
 * it unwinds the stack to the innermost recovery point. */
#include "simulation.h"

#include <malloc.h>
#include <setjmp.h>
#include <stdckdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

enum { HUGE_PAGE_BYTES = 2 << 20, MIN_DEFAULT_LIMIT_BYTES = 16 << 20 };

struct block {
    alignas(max_align_t) struct block *next;
    struct block **link; /* the pointer that points to this block */
    size_t size;
};

struct recovery_point {
    jmp_buf target;
    void *frame; /* of the function that called setjmp() */
    struct _Unwind_Exception exception;
    bool is_in_registered_plugin; /* no frame of the embedding program lies above it */
};

/* Returns the lowest memory.max of this process's cgroup (version 2) and of its ancestors. */
static size_t read_cgroup_limit(void)
{
    g_autofree char *membership = nullptr;
    size_t limit = SIZE_MAX;

    g_file_get_contents("/proc/self/cgroup", &membership, nullptr, nullptr);
    char *cgroup = membership ? strstr(membership, "0::/") : nullptr;

    for (char *end = cgroup ? strchr(cgroup, '\n') : nullptr; end; end = strrchr(cgroup, '/')) {
        *end = '\0';
        g_autofree char *path =
            g_strconcat("/sys/fs/cgroup", cgroup + strlen("0::"), "/memory.max", nullptr);
        g_autofree char *text = nullptr;

        if (g_file_get_contents(path, &text, nullptr, nullptr) && g_ascii_isdigit(*text)) {
            limit = MIN(limit, g_ascii_strtoull(text, nullptr, 10));
        }
    }
    return limit;
}

static size_t get_limit(struct arena *arena)
{
    if (arena->limit_bytes == 0) {
        size_t physical_bytes = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);

        arena->limit_bytes = ds_min(physical_bytes, read_cgroup_limit());
    }
    return arena->limit_bytes;
}

static bool exceeds_limit(struct arena *arena, size_t total_bytes)
{
    /* Only for speed: a small run never asks the system for the default limit. */
    if (arena->limit_bytes == 0 && total_bytes <= MIN_DEFAULT_LIMIT_BYTES) {
        return false;
    }
    return total_bytes > get_limit(arena);
}

static bool is_exhausted(const struct arena *arena)
{
    return arena->exhaustion_error.status != DS_OK;
}

static void link_block(struct arena *arena, struct block *block)
{
    block->next = arena->blocks;
    block->link = &arena->blocks;
    if (block->next) {
        block->next->link = &block->next;
    }
    arena->blocks = block;
    arena->allocated_bytes += block->size;
}

static void unlink_block(struct arena *arena, struct block *block)
{
    assert(*block->link == block && block->size <= arena->allocated_bytes);
    *block->link = block->next;
    if (block->next) {
        block->next->link = block->link;
    }
    arena->allocated_bytes -= block->size;
}

/* A result must not depend on the limit, so the runs that enclose a nested one fail with it. */
static void record_exhaustion(ds_simulation *simulation, double requested_bytes)
{
    for (; simulation; simulation = simulation->options.parent) {
        struct arena *arena = &simulation->arena;

        ds_error_set(&arena->exhaustion_error, DS_FAILED,
                     "out of memory: the run holds %s and needs %s more; the limit is %s",
                     ds_show_quantity((double)arena->allocated_bytes, "B").text,
                     ds_show_quantity(requested_bytes, "B").text,
                     ds_show_quantity((double)get_limit(arena), "B").text);
        ds_error_set(&simulation->error, DS_FAILED, "%s", arena->exhaustion_error.message);
        requested_bytes += (double)arena->allocated_bytes;
    }
}

/* The unwinder calls this for each frame, before it runs that frame's cleanups. */
static _Unwind_Reason_Code stop_at_recovery_point(int, _Unwind_Action actions,
                                                  _Unwind_Exception_Class,
                                                  struct _Unwind_Exception *,
                                                  struct _Unwind_Context *context, void *argument)
{
    struct recovery_point *recovery_point = argument;

    if ((actions & _UA_END_OF_STACK) ||
        _Unwind_GetCFA(context) > (uintptr_t)recovery_point->frame) {
        longjmp(recovery_point->target, 1);
    }
    return _URC_NO_REASON;
}

/* A forced unwind, as in thread cancellation. Unlike a bare longjmp(), it runs the cleanup
 * attributes (DS_AUTO, g_autofree) of code that is compiled with -fexceptions. */
[[noreturn]] static void unwind_stack(struct recovery_point *recovery_point)
{
    _Unwind_ForcedUnwind(&recovery_point->exception, stop_at_recovery_point, recovery_point);
    longjmp(recovery_point->target, 1); /* the unwinder has failed */
}

/* Returns if the allocation is to proceed although it exceeds the limit. */
static void handle_exceeded_limit(ds_simulation *simulation, size_t requested_bytes)
{
    const ds_options *options = &simulation->options;
    struct recovery_point *recovery_point = simulation->arena.recovery_point;

    if (!is_exhausted(&simulation->arena) && options->out_of_memory &&
        options->out_of_memory(options->user, requested_bytes)) {
        return;
    }
    record_exhaustion(simulation, (double)requested_bytes);
    /* Otherwise the error ends the run when the current hook or handler returns. */
    if (!simulation->forbids_unwinding || recovery_point->is_in_registered_plugin) {
        unwind_stack(recovery_point);
    }
}

/* Huge pages halve the time of a run that fills or scatters over hundreds of megabytes. The advice
 * covers the block's outer pages too: a mapping that it split could no longer grow in place. */
static void advise_huge_pages(struct block *block)
{
    size_t page_offset = (uintptr_t)block % (size_t)sysconf(_SC_PAGESIZE);

    madvise((char *)block - page_offset, page_offset + malloc_usable_size(block), MADV_HUGEPAGE);
}

/* Resizes `old_data`, or with nullptr allocates a block. */
static void *allocate_block(ds_simulation *simulation, void *old_data, size_t count, size_t size,
                            bool is_zeroed)
{
    struct arena *arena = &simulation->arena;
    struct block *old_block = old_data ? (struct block *)old_data - 1 : nullptr;
    size_t other_bytes = arena->allocated_bytes - (old_block ? old_block->size : 0);
    size_t bytes = 0;

    if (ckd_mul(&bytes, count, size) || bytes > DS_SIZE_MAX) {
        bytes = DS_SIZE_MAX; /* the system allocator fails below */
    }
    if (exceeds_limit(arena, other_bytes + bytes) || is_exhausted(arena)) {
        handle_exceeded_limit(simulation, bytes);
    }
    if (old_block) {
        unlink_block(arena, old_block);
    }
    struct block *block =
        is_zeroed ? calloc(1, sizeof *block + bytes) : realloc(old_block, sizeof *block + bytes);

    if (!block) {
        if (old_block) {
            link_block(arena, old_block);
        }
        record_exhaustion(simulation, (double)count * (double)size);
        unwind_stack(arena->recovery_point);
    }
    if (bytes >= HUGE_PAGE_BYTES) {
        advise_huge_pages(block);
    }
    block->size = bytes;
    link_block(arena, block);
    return block + 1;
}

void *ds_alloc(ds_context *ctx, size_t count, size_t size)
{
    return allocate_block(ctx->simulation, nullptr, count, size, true);
}

void *ds_resize(ds_context *ctx, void *block, size_t count, size_t size)
{
    return allocate_block(ctx->simulation, block, count, size, false);
}

void ds_free(ds_context *ctx, void *block)
{
    if (block) {
        unlink_block(&ctx->simulation->arena, (struct block *)block - 1);
        free((struct block *)block - 1);
    }
}

const char *ds_printf(ds_context *ctx, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    size_t size = (size_t)g_vsnprintf(nullptr, 0, format, arguments) + 1;
    va_end(arguments);

    char *text = ds_resize(ctx, nullptr, size, 1);
    va_start(arguments, format);
    g_vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

ds_value *ds_adopt(ds_context *ctx, ds_value *value)
{
    ds_append(ctx->simulation->arena.adopted_values, value);
    return value;
}

void free_arena(struct arena *arena)
{
    ds_value_free(arena->adopted_values);
    for (struct block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
}

ds_options ds_get_nested_options(const ds_context *ctx)
{
    const struct arena *arena = &ctx->simulation->arena;
    ds_options options = {.user = ctx->simulation->options.user,
                          .out_of_memory = ctx->simulation->options.out_of_memory,
                          .parent = ctx->simulation};

    if (arena->limit_bytes > 0) {
        options.memory_limit =
            arena->limit_bytes - ds_min(arena->allocated_bytes, arena->limit_bytes - 1);
    }
    return options;
}

bool call_protected(ds_simulation *simulation,
                    bool (*function)(ds_simulation *simulation, void *argument), void *argument)
{
    struct recovery_point recovery_point = {.frame = __builtin_frame_address(0)};
    volatile bool has_succeeded = false;

    assert(!simulation->arena.recovery_point);
    simulation->arena.recovery_point = &recovery_point;
    if (simulation->error.status == DS_OK) {
        if (setjmp(recovery_point.target) == 0) {
            has_succeeded = function(simulation, argument);
        }
    }
    simulation->arena.recovery_point = nullptr;
    return has_succeeded && simulation->error.status == DS_OK;
}

bool ds_try(ds_context *ctx, bool (*function)(void *argument), void *argument, ds_error *error)
{
    struct arena *arena = &ctx->simulation->arena;
    struct recovery_point *outer = arena->recovery_point;
    struct recovery_point inner = {.frame = __builtin_frame_address(0),
                                   .is_in_registered_plugin = ctx->component->type->is_registered};
    ds_error *run_error = &ctx->simulation->error;
    ds_error saved_error = *run_error;

    if (is_exhausted(arena)) { /* an earlier call may have left a data structure inconsistent */
        *error = arena->exhaustion_error;
        return false;
    }
    ds_error_clear(run_error);
    arena->recovery_point = &inner;
    if (setjmp(inner.target) == 0) {
        check_hook_result(ctx, function(argument));
    }
    arena->recovery_point = outer;
    *error = *run_error;
    *run_error = saved_error.status != DS_OK ? saved_error : arena->exhaustion_error;
    return error->status == DS_OK;
}
