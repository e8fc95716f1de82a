/* A plugin with an explicit descriptor of an older, smaller size. Macros can make it invalid. */
#include <desim/plugin.h>

#ifndef ABI
#define ABI DS_ABI
#endif
#ifndef NAME
#define NAME "stub"
#endif
#ifndef VALUE
#define VALUE 1
#endif

struct stub {
    uint32_t value;
};

/* Not static: two plugins may export the same symbol. */
uint32_t get_internal_value(void); // NOLINT(misc-use-internal-linkage)
uint32_t missing_function(void);

uint32_t get_internal_value(void)
{
    return VALUE;
}

static bool stub_setup(ds_context *, void *state)
{
    ((struct stub *)state)->value = get_internal_value();
    return true;
}

/* Lies past the end of the old descriptor, so it must never be called. */
static bool stub_finish(ds_context *ctx, void *)
{
    return ds_fail(ctx, "a hook past the descriptor's size was called");
}

static const ds_field fields[] = {DS_STAT(struct stub, value, "The result of get_internal_value()"),
                                  DS_END};

static const ds_plugin descriptor = {
    .magic = DS_MAGIC,
    .abi = ABI,
    .size = offsetof(ds_plugin, start),
    .kind = "topology",
    .name = NAME,
    .state_size = sizeof(struct stub),
    .fields = fields,
    .setup = stub_setup,
    .finish = stub_finish,
};

#ifdef NO_ENTRY
DS_EXPORT const ds_plugin *const misnamed_entry = &descriptor;
#else
DS_EXPORT const ds_plugin *const ds_plugin_entry = &descriptor;
#endif
