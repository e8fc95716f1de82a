/* Reports on whether the user's inputs take effect. Plugins make them during set-up, and
 * kernel/run/effect_policy.c decides what follows. */
#ifndef GRAPH_EFFECT_REPORTS_H
#define GRAPH_EFFECT_REPORTS_H

#include "kernel/core/simulation.h"

enum effect_decision { EFFECT_ACCEPTED, EFFECT_DROPPED, EFFECT_REJECTED };

/* What is known about the effect of one input that the user supplied. */
struct effect_report {
    const struct component *component;
    const char *key_path;  /* "root" or "tasks[3].root"; nullptr for the component itself */
    const ds_field *field; /* nullptr for the component and for its count */
    const ds_value *value; /* as supplied; the type, for a component */
    ds_value *resolved;    /* the resolved map that holds the key */
    const char *reason;
    bool has_effect;
    enum effect_decision decision;
};

/* The decision for this graph alone, without regard to its earlier layers. */
enum effect_decision classify_report(const struct effect_report *report);

/* Returns the report of `simulation` that is about the same input as `report`, or nullptr. */
struct effect_report *find_report(const ds_simulation *simulation,
                                  const struct effect_report *report);

/* Whether two values have the same source location and text. */
bool is_same_occurrence(const ds_value *a, const ds_value *b);

/* Returns the default as the resolved graph lists it, or nullptr if the graph omits it. */
ds_value *resolve_default(ds_context *ctx, const ds_field *field);

/* Adds a report for each component that nothing uses. */
void report_unused_components(ds_simulation *simulation);

#endif
