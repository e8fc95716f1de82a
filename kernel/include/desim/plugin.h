/* The plugin interface. A plugin is a state struct, tables that describe it, and hooks.
 *
 * Hooks run in this order, each for every component before the next begins:
 *   setup     parameters are read, and the component's dependencies are bound and set up
 *   check     only under `desim check`, which ends here
 *   start     time is 0; send the first events
 *   (events)
 *   waiting   no event is left; report any unfinished work
 *   stop      publish any buffered activity
 *   finish    compute statistics; a component's dependencies have finished before it
 *   release   always, even after a failure; free what did not come from ds_alloc()
 * Any hook may be nullptr. One that returns false must have called ds_refuse() or ds_fail().
 *
 * docs/plugins.md states how the structs of the installed headers may change within one DS_ABI. */
#ifndef DESIM_PLUGIN_H
#define DESIM_PLUGIN_H

#include <desim/field.h>
#include <desim/random.h>

#define DS_MAGIC UINT32_C(0x6d697364)
#define DS_ABI 3

/* Events are delivered in order of time, delta cycle, sender and the sender's sequence number. An
 * event sent with zero delay belongs to the next delta cycle. The struct is frozen. */
typedef struct ds_event {
    ds_time time;
    uint64_t order;  /* private to the kernel */
    uint32_t target; /* private to the kernel */
    uint32_t tag;    /* the sender sets tag and data */
    uint64_t data;
} ds_event;

typedef void ds_handler(ds_context *ctx, void *state, const ds_event *event);

typedef enum ds_port_type {
    DS_PORT_IN,
    DS_PORT_OUT,
    DS_PORT_DUPLEX,  /* one connection joins two such ports in both directions */
    DS_PORT_TIMER,   /* not connected: for ds_wake_at() and replies */
    DS_PORT_SAMPLER, /* a daemon timer: it neither keeps the run alive nor counts as an event */
} ds_port_type;

/* Code refers to a port by its index in the table. */
typedef struct ds_port {
    const char *name;
    ds_port_type type;
    ds_handler *handler;
    const char *help;
    uint64_t reserved; /* zero; for later members */
} ds_port;

/* An interface that a plugin provides: a table of operations, which may grow at its end. */
typedef struct ds_offer {
    const char *interface;
    const void *calls;
    size_t size;
} ds_offer;

/* clang-format off */
#define DS_INPUT(name, handler, help) {name, DS_PORT_IN, handler, help, 0}
#define DS_OUTPUT(name, help) {name, DS_PORT_OUT, nullptr, help, 0}
#define DS_DUPLEX(name, handler, help) {name, DS_PORT_DUPLEX, handler, help, 0}
#define DS_TIMER(name, handler) {name, DS_PORT_TIMER, handler, nullptr, 0}
#define DS_SAMPLER(name, handler) {name, DS_PORT_SAMPLER, handler, nullptr, 0}
#define DS_OFFER(interface, calls) {interface, &(calls), sizeof(calls)}
/* clang-format on */

/* Members are only ever appended: the kernel copies `size` bytes and zeroes the rest. */
typedef struct ds_plugin {
    uint32_t magic, abi;
    size_t size;
    const char *kind, *name; /* users write an underscore in a name as a hyphen */
    size_t state_size;
    const char *summary;
    const ds_field *fields; /* each table ends in DS_END */
    const ds_port *ports;
    const ds_offer *offers;
    bool (*setup)(ds_context *ctx, void *state);
    bool (*start)(ds_context *ctx, void *state);
    void (*waiting)(ds_context *ctx, void *state);
    void (*stop)(ds_context *ctx, void *state);
    bool (*finish)(ds_context *ctx, void *state);
    void (*release)(void *state);
    bool (*check)(ds_context *ctx, void *state, ds_value *report); /* `report` is a map */
    double (*progress)(const void *state); /* the fraction of its work that is done */
    /* Part of the machine, which a workload may leave unused. Any other provider that no component
     * binds has no effect, and is rejected. */
    bool is_hardware;
    void *user_data; /* for a plugin that is registered at run time: see ds_get_plugin_data() */
    /* A registered plugin sets this if its stack frames may be unwound when memory runs out. */
    bool allows_unwinding;
} ds_plugin;

/* The state of a plugin that has none. */
typedef char ds_stateless;

#define DS_EXPORT [[gnu::visibility("default")]]

/* The first members of a descriptor that is written out for ds_plugin_register(). */
#define DS_PLUGIN_HEADER .magic = DS_MAGIC, .abi = DS_ABI, .size = sizeof(ds_plugin)

/* Defines the descriptor. Its symbol holds the kind and the name, so no two plugins share one;
 * the loader reaches it through ds_plugin_entry. */
#define DS_PLUGIN(kind_, name_, state_type, ...)                                               \
    DS_EXPORT const ds_plugin ds_plugin_##kind_##_##name_ = {                                  \
        DS_MAGIC, DS_ABI, sizeof(ds_plugin), #kind_, #name_, sizeof(state_type), __VA_ARGS__}; \
    DS_EXPORT [[gnu::weak]] const ds_plugin *const ds_plugin_entry = &ds_plugin_##kind_##_##name_

/* ---- The component and its run ---- */

const char *ds_name(const ds_context *ctx);
const char *ds_type_name(const ds_context *ctx); /* without the kind */
uint32_t ds_index(const ds_context *ctx);        /* of this instance in its array */
uint32_t ds_array_size(const ds_context *ctx);
/* The state of another instance in the same array. Instances are set up and finish in order. */
void *ds_element(const ds_context *ctx, uint32_t index);
bool ds_is_set(const ds_context *ctx, const char *key); /* given, and not as its default */
/* Whether --set or a study gave `key`, even as its default, as the baseline of a sweep does. */
bool ds_is_overridden(const ds_context *ctx, const char *key);
double ds_clock_Hz(const ds_context *ctx);
ds_time ds_until(const ds_context *ctx); /* the time limit, or DS_NEVER */
uint32_t ds_threads(const ds_context *ctx);
bool ds_is_silent(const ds_context *ctx); /* its warnings are discarded, as in a nested run */
uint64_t ds_seed(const ds_context *ctx);

/* A stream that depends only on the seed, the component's name and index, and `stream`. */
ds_random ds_random_stream(const ds_context *ctx, uint64_t stream);

/* ---- Events. A time in the past or beyond DS_TIME_MAX fails the run. ---- */

ds_time ds_now(const ds_context *ctx);

/* For prefetching only: a pending event about `distance` positions ahead in the queue, for any
 * target; or nullptr. No result may depend on it. */
const ds_event *ds_event_ahead(const ds_context *ctx, uint32_t distance);

/* The number of instances that an output reaches; 0 if it is not connected. */
uint32_t ds_peers(const ds_context *ctx, uint32_t port);

/* Sends to one of them. The event arrives after `delay` plus the connection's latency. */
void ds_send(ds_context *ctx, uint32_t port, uint32_t peer, ds_time delay, uint32_t tag,
             uint64_t data);

/* The peer index of the sender of an event that arrived on a duplex port. */
uint32_t ds_sender(const ds_context *ctx, const ds_event *event);

void ds_wake_at(ds_context *ctx, uint32_t port, ds_time time, uint32_t tag, uint64_t data);

/* A completion event, which an operation that takes simulated time posts when it is done. */
typedef struct ds_reply {
    uint32_t target; /* 0: no reply is requested */
    uint32_t tag;
    uint64_t data;
} ds_reply;

/* A reply to one of the caller's timers. It may be stored, and its tag and data changed. */
ds_reply ds_reply_to(const ds_context *ctx, uint32_t port, uint32_t tag, uint64_t data);
void ds_reply_at(ds_context *ctx, ds_reply reply, ds_time time);
/* Cancels one pending event that ds_reply_at() posted with the same `reply` and `time`. It is not
 * delivered and not counted, but the run still lasts until `time`. */
void ds_cancel_reply(ds_context *ctx, ds_reply reply, ds_time time);

/* ---- Errors and warnings. The first error ends the run. ---- */

/* Rejects input (status 2) as "file:line: component.key: message". `key` may be nullptr.
 * Returns false. */
DS_PRINTF(3, 4) bool ds_refuse(ds_context *ctx, const char *key, const char *format, ...);
/* Fails the run (status 1). Returns false. */
DS_PRINTF(2, 3) bool ds_fail(ds_context *ctx, const char *format, ...);
/* The run's error, to pass to calls that take one. */
ds_error *ds_error_of(ds_context *ctx);
/* Calls `function` so that its error goes to `error` and does not end the run. Returns true if it
 * returned true and recorded no error. Running out of memory still ends the run, but the stack is
 * unwound only as far as this call, and later calls fail at once. `ctx` is the caller's own. */
bool ds_try(ds_context *ctx, bool (*function)(void *argument), void *argument, ds_error *error);
/* In the waiting hook: describes one item of unfinished work, which fails the run. */
DS_PRINTF(2, 3) void ds_waiting(ds_context *ctx, const char *format, ...);
/* A warning for standard error. */
DS_PRINTF(2, 3) void ds_note(ds_context *ctx, const char *format, ...);

/* ---- Every input has an effect or is rejected ----
 * During set-up, a plugin reports each parameter that takes effect only in some graphs. `keys` is
 * one parameter name, several separated by spaces, "*" for all, or nullptr for the component
 * itself. A key is ineffective if it was reported and no report had `has_effect`; `format` states
 * why. When set-up ends, the kernel rejects an ineffective setting that the user supplied, or drops
 * it with a note if a later override made it so. A default value needs no special case. */

/* For a command, an ineffective option is rejected at once, and the result is then false. */
DS_PRINTF(4, 5)
bool ds_report_effect(ds_context *ctx, const char *keys, bool has_effect, const char *format, ...);
/* The same for keys of one record of a DS_RECORDS parameter. One report decides. */
DS_PRINTF(6, 7)
void ds_report_record_effect(ds_context *ctx, const char *list_key, size_t record_index,
                             const char *keys, bool has_effect, const char *format, ...);
/* Records a file that the result depends on and that no DS_INPUT_PATH parameter names in full,
 * such as one of a numbered series. The result stores its digest. */
void ds_record_input_file(ds_context *ctx, const char *path);

/* ---- Memory that is freed with the run ----
 * These never return nullptr: a run that exceeds its memory limit is unwound, and fails with a
 * message. Call them only on the thread that runs the hooks. */

void *ds_alloc(ds_context *ctx, size_t count, size_t size);               /* zeroed */
void *ds_resize(ds_context *ctx, void *block, size_t count, size_t size); /* not zeroed */
void ds_free(ds_context *ctx, void *block);                               /* optional */
DS_PRINTF(2, 3) const char *ds_printf(ds_context *ctx, const char *format, ...);
/* Transfers a value to the run, which frees it when it ends. Returns the value. */
ds_value *ds_adopt(ds_context *ctx, ds_value *value);

#define DS_NEW(ctx, type, count) ((type *)ds_alloc(ctx, count, sizeof(type)))

/* Appends to a DS_ARRAY and evaluates to the new item's address: *DS_PUSH(ctx, &list) = item. */
#define DS_PUSH(ctx, array)                                                              \
    ((array)->count == (array)->capacity                                                 \
         ? (void)((array)->items =                                                       \
                      ds_resize(ctx, (array)->items, 2 * (array)->capacity + 4,          \
                                sizeof *(array)->items), /* NOLINT(bugprone-sizeof-*) */ \
                  (array)->capacity = 2 * (array)->capacity + 4)                         \
         : (void)0,                                                                      \
     &(array)->items[(array)->count++])

/* ---- Other plugins; desim.h lists their types and runs nested simulations ---- */

/* Sets up a private component and binds its `interface` into the DS_BINDING at `binding`.
 * `spec` is a type, or a map as in a graph file; a bare type is of `kind`. Call this before
 * the run starts. The component gets every hook, but is omitted from the result. */
bool ds_instantiate(ds_context *ctx, const char *kind, const ds_value *spec, const char *interface,
                    void *binding);

/* The number of component instances of `kind`, such as "workload". */
size_t ds_count_components(const ds_context *ctx, const char *kind);
/* The number of component instances that provide `interface`. */
size_t ds_count_providers(const ds_context *ctx, const char *interface);
/* The state of instance `index` among all of the caller's own plugin type, the caller included;
 * nullptr past the last. An instance that is not set up yet has only its parameters. */
void *ds_get_sibling_state(const ds_context *ctx, size_t index);

/* This run's resolved graph, to copy and change. */
const ds_value *ds_graph_of(const ds_context *ctx);

/* The options for a nested simulation on this thread: silent, and limited to this run's remaining
 * memory. If it runs out of memory, this run fails too. */
struct ds_options ds_get_nested_options(const ds_context *ctx);

/* ---- Plugins without a module, for embedding programs and language bindings ---- */

/* Adds a plugin type to this process, as if its module were installed. It replaces an earlier
 * registration of the same kind and name. The descriptor and its tables must stay valid until it is
 * unregistered or replaced, and its simulations are freed. */
bool ds_plugin_register(const ds_plugin *plugin, ds_error *error);
void ds_plugin_unregister(const ds_plugin *plugin);
/* The descriptor's `user_data`. */
void *ds_get_plugin_data(const ds_context *ctx);

#endif
