/* The state of one simulation, and the services of kernel/core. */
#ifndef CORE_SIMULATION_H
#define CORE_SIMULATION_H

#include "event_queue.h"
#include "plugin_type.h"

#include <desim/desim.h>
#include <glib.h>

enum {
    /* ds_event.target is the instance id, a bit for samplers, and the port index. */
    TARGET_ID_SHIFT = 8,
    TARGET_SAMPLER = MAX_PORTS,
    /* ds_event.order is the sender's instance id and the sender's sequence number. */
    ORDER_ID_SHIFT = 40,
    MAX_INSTANCES = (1 << 24) - 1,
};

static_assert(2 * TARGET_SAMPLER == 1 << TARGET_ID_SHIFT);
static_assert(MAX_INSTANCES == UINT32_MAX >> TARGET_ID_SHIFT &&
              MAX_INSTANCES == UINT64_MAX >> ORDER_ID_SHIFT);

/* The destinations of an output: the same port of `peer_count` consecutive instances. */
struct connection {
    uint32_t target; /* of the first peer */
    uint32_t peer_count;
    ds_time latency;
};

struct port {
    ds_handler *handler;
    struct connection shared;
    struct connection *connections; /* by instance; nullptr if all use `shared` */
    uint32_t flags;                 /* TARGET_SAMPLER, or 0 */
};

/* One instance of a component. The plugin's state follows it in memory, so that delivering an event
 * touches as few cache lines as possible. */
struct ds_context {
    ds_simulation *simulation;
    struct component *component;
    uint64_t order; /* of the next event that it sends */
    uint64_t fingerprint;
};

/* An array of `count` instances of one plugin type, with the same parameters. */
struct component {
    const char *name;
    struct plugin_type *type;
    const ds_value *spec; /* its settings, as given */
    ds_value *resolved;   /* the same with defaults */
    enum { SETUP_PENDING, SETUP_IN_PROGRESS, SETUP_DONE, SETUP_FAILED } setup_state;
    bool is_private; /* created by ds_instantiate() */
    bool is_command;
    uint32_t first_id, count;
    uint32_t setup_call_count; /* instances whose setup hook has been called */
    size_t stride;             /* between instances, in bytes */
    char *instances;
    DS_ARRAY(struct component *) used_components; /* bound, instantiated or connected */
    bool *is_instance_connected;                  /* nullptr if none is */
    bool is_used;
    bool has_stored_path; /* an input path comes from a stored result */
    struct port ports[];
};

struct run_settings {
    double clock;
    uint64_t seed;
    ds_time until;
};

struct arena {
    struct block *blocks;
    size_t allocated_bytes;
    size_t limit_bytes; /* 0 until the default limit is needed */
    ds_value *adopted_values;
    struct recovery_point *recovery_point; /* the innermost */
    ds_error exhaustion_error; /* running out of memory, which ds_try() does not contain */
};

struct ds_simulation {
    /* The event loop's state. */
    ds_context **contexts; /* by instance id, from 1 */
    size_t pending_sampler_count;
    uint64_t cancelled_targets; /* get_target_bit() of each cancelled event: a Bloom filter */
    GHashTable *cancelled; /* pending events that are not to be delivered; created on first use */
    struct event_queue queue;
    uint64_t event_count;
    const ds_event *deferred_event; /* popped, but due only after the pause */
    ds_error error;

    ds_context root; /* owns what no component does */
    struct arena arena;
    struct run_settings settings;
    ds_options options;
    bool are_notes_muted; /* an earlier build of this graph has printed the set-up's warnings */
    bool has_started, has_finished;
    GString *unfinished_work; /* what ds_waiting() has reported */
    size_t unfinished_work_count;

    /* Filled by kernel/graph. */
    ds_value *graph; /* a copy of the caller's, to which default components are added */
    ds_value *resolved;
    DS_ARRAY(struct component *) components;  /* sorted by name; then the private ones */
    DS_ARRAY(struct component *) setup_order; /* providers before their users */
    GHashTable *components_by_name, *providers_by_interface;
    uint32_t instance_count;
    uint32_t setup_depth;
    bool forbids_unwinding; /* a registered plugin's frames may be on the stack */
    DS_ARRAY(struct effect_report) effect_reports;
    ds_value *dropped_components;   /* names; the graph must be built again without them */
    ds_value *file_dependencies;    /* a list of the paths of modules and input files */
    ds_value *input_files;          /* a map whose keys are their paths */
    const ds_value *input_digests;  /* computed when the run starts */
    char *examples_prefix;          /* computed on first use */
    const ds_value *stored_digests; /* of the result that the graph comes from, or nullptr */
};

static inline ds_context *get_instance(const struct component *component, uint32_t index)
{
    assert(index < component->count);
    return (ds_context *)(component->instances + index * component->stride);
}

static inline void *get_state(ds_context *ctx)
{
    return ctx + 1;
}

static inline void *get_member(const struct component *component, uint32_t index,
                               const ds_field *field)
{
    return (char *)get_state(get_instance(component, index)) + field->offset;
}

static inline uint32_t get_instance_id(const ds_context *ctx)
{
    return (uint32_t)(ctx->order >> ORDER_ID_SHIFT);
}

static inline uint64_t get_target_bit(uint32_t target)
{
    return UINT64_C(1) << ((target + 8 * (target >> TARGET_ID_SHIFT)) % 64);
}

/* Returns whether `event` was cancelled, and if so removes that cancellation. */
bool consume_cancellation(ds_simulation *simulation, const ds_event *event);

/* Delivers the events before `end_time`, unless an error ends the run first. */
void deliver_events(ds_simulation *simulation, ds_time end_time);

/* Returns whether a hook succeeded: it returned true and recorded no error. If it returned false
 * without an error, this records one. */
bool check_hook_result(ds_context *ctx, bool has_succeeded);

void free_arena(struct arena *arena);

/* Calls `function`, unless the run has an error. Returns false if it fails or runs out of memory.
 * Calls into plugins must be inside such a call. */
bool call_protected(ds_simulation *simulation,
                    bool (*function)(ds_simulation *simulation, void *argument), void *argument);

#endif
