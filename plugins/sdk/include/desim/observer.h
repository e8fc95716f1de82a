/* The observer interface. Networks, accelerators, memories and the runtime publish their activity;
 * power models, traces and reports subscribe to it. An activity without a subscriber costs its
 * publisher one branch. */
#ifndef DESIM_OBSERVER_H
#define DESIM_OBSERVER_H

#include <desim/plugin.h>

struct ds_network_model;
struct ds_schedule;
enum ds_task_kind : uint32_t; /* defined in tasks.h */

typedef enum ds_activity_kind {
    DS_ACTIVITY_NONE = 0,
    DS_ACTIVITY_LINK = 1 << 0,     /* `bytes`, headers included, crossed link `where` */
    DS_ACTIVITY_TRANSFER = 1 << 1, /* the runtime sent `bytes` from rank `where` to rank `peer` */
    DS_ACTIVITY_TASK = 1 << 2,     /* rank `where` ran a task of `task_kind` on stream `peer` */
    DS_ACTIVITY_COMPUTE = 1 << 3,  /* rank `where` did `macs`, and accessed `bytes` of SRAM */
    DS_ACTIVITY_MEMORY = 1 << 4,   /* memory `where` read or wrote `bytes` */
} ds_activity_kind;

/* Activities are not published in time order, and one may aggregate many short ones.
 * ABI: new members are taken from `reserved`. */
typedef struct ds_activity {
    ds_activity_kind kind;
    ds_time start, end;
    uint32_t where, peer;
    uint64_t bytes;
    double macs;
    double energy_J;  /* as computed by the publisher itself, or 0 */
    const char *name; /* valid for the whole run; may be nullptr */
    /* Transfers and tasks have ids from 1. `cause` is the id of the one whose end let this one
     * start, or 0. Following `cause` from the last one to end gives the critical path. */
    uint64_t id, cause;
    enum ds_task_kind task_kind;
    uint32_t reserved[3]; /* zero */
} ds_activity;

/* Any callback may be nullptr. ABI: grows at the end. */
typedef struct ds_observer_calls {
    /* Returns the mask of activity kinds to subscribe to, which must not change after set-up. */
    uint32_t (*wants)(void *state);
    void (*observe)(ds_context *ctx, void *state, const ds_activity *activity);
    /* Called once the network is set up. To get totals without subscribing to link activity, keep
     * `model` and read its counters in the finish hook. */
    void (*network)(ds_context *ctx, void *state, const struct ds_network_model *model);
    /* Called for each schedule that the runtime has verified. */
    void (*schedule)(ds_context *ctx, void *state, const struct ds_schedule *schedule);
} ds_observer_calls;

typedef DS_BINDING(ds_observer_calls) ds_observer;
typedef DS_ARRAY(ds_observer) ds_observers;

#define DS_NEEDS_OBSERVERS(type, member) \
    DS_NEED_ALL(type, member, "observer", DS_OPTIONAL, "The observers that receive its activity")

/* Returns the union of the observers' subscriptions. Call it once, during set-up. */
uint32_t ds_observers_want(const ds_observers *observers);

/* Passes `activity` to each observer that subscribes to its kind. */
void ds_publish(const ds_observers *observers, const ds_activity *activity);

#endif
