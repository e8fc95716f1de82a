/* A study consists of one or more parts. A part is a full factorial design: a graph and some axes,
 * with a point for every combination of one level from each axis. The last axis varies fastest. */
#ifndef SWEEP_STUDY_H
#define SWEEP_STUDY_H

#include <desim/command.h>

/* The prefix of a value that names a file under --inputs. */
#define INPUT_PREFIX "input:"

struct level {
    const char *label;
    const ds_value *settings;
};

struct axis {
    const char *name; /* of its column */
    DS_ARRAY(struct level) levels;
    uint32_t stride;         /* the distance between consecutive levels, in points */
    uint32_t baseline_index; /* into `levels`, or DS_NONE */
};

struct part {
    const char *name; /* nullptr in a study without `parts` */
    const ds_value *graph;
    ds_value *settings; /* common to all points; includes the formula columns, as "$name" */
    const ds_value *command_line_settings; /* from --set; also included in `settings` */
    DS_ARRAY(struct axis) axes;
    uint32_t point_count;
    bool has_baseline;
    uint32_t load_axis_index; /* the axis of the saturation search, or DS_NONE */
    ds_time timeout;          /* 0 for none */
};

struct figure {
    const ds_value *options; /* those of desim plot, and name, caption and unfold */
    uint32_t part_index;     /* DS_NONE for all parts */
};

struct study {
    const char *title, *description, *inputs_description;
    ds_texts input_paths; /* the files under --inputs */
    bool has_input_directory;
    bool is_overridden; /* the command line changes its graph, settings or parts */
    DS_ARRAY(struct part) parts;
    DS_ARRAY(struct figure) figures;
};

/* The command-line options that extend or replace a study file. */
struct study_options {
    ds_texts vary, baseline, only, inputs;
    uint32_t seeds;
    const char *saturation;
    ds_time timeout;
};

bool read_study(ds_context *ctx, const ds_invocation *invocation,
                const struct study_options *options, struct study *study);

/* A part is built from three sections, each of which overrides the one before: the top level of
 * the study file, the part's own entry, and the command line. */
enum { SECTION_TOP_LEVEL, SECTION_PART, SECTION_COMMAND_LINE, SECTION_COUNT };

/* The members are the keys of a study file. An absent key is zero. */
struct study_section {
    const char *name;
    const ds_value *graph, *set, *vary, *variants, *columns, *baseline, *saturation, *figures;
    uint32_t seeds;
    ds_time timeout;
};

/* Rejects the value of `key` unless it is null or has `type`: a map, a list or text. */
bool check_value_type(ds_context *ctx, const ds_value *value, ds_value_type type, const char *key);

bool build_part(ds_context *ctx, const struct study_section sections[SECTION_COUNT],
                const ds_invocation *invocation, struct part *part);

#endif
