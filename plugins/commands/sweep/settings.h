/* Maps of settings, such as {topology.rows: 8, link: {type: wire}}. */
#ifndef SWEEP_SETTINGS_H
#define SWEEP_SETTINGS_H

#include <desim/plugin.h>

/* Parses the KEY=VALUE arguments of `option` into a map. With `has_value_lists`, the values stay
 * text, for expand_values(). The caller checks the context's error. */
const ds_value *parse_assignments(ds_context *ctx, const ds_texts *arguments, const char *option,
                                  bool has_value_lists);

/* Formats a value on one line, in YAML's flow style without quotes. */
const char *format_label(ds_context *ctx, const ds_value *value);

/* Maps each key that `settings` assigns to a null with the source location of the assignment.
 * {link: {type: wire}} and {link: wire} also assign link.type. */
ds_value *list_assigned_keys(const ds_value *settings);

/* Copies `overrides` into `settings`, and removes the other keys that they assign. A graph applies
 * entire components first, so an earlier topology.rows would beat a later topology: {rows: 8}. */
void override_settings(ds_value *settings, const ds_value *overrides);

/* ---- value_ranges.c: lists such as A,B,C, and ranges such as 1MiB..1GiB:x2 ---- */

constexpr int MAX_POINT_COUNT = 250000;

/* `spec` is comma-separated text or a list. Returns a list in which the ranges are expanded. */
ds_value *expand_values(const ds_value *spec, ds_error *error);

/* Parses a map, a list, a quoted string or null as YAML, and takes anything else verbatim. The
 * value gets the source location of `location`. */
ds_value *parse_literal(const char *text, const ds_value *location, ds_error *error);

#endif
