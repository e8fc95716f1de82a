/* Reads a study from a study file and the command line. */
#include "study.h"
#include "settings.h"

#include <desim/file.h>
#include <glib.h>
#include <string.h>

constexpr int STUDY_VERSION = 1;
constexpr int MAX_DIRECTORY_DEPTH = 4;
constexpr int MAX_INPUT_FILE_COUNT = 100000;

struct study_file {
    uint32_t study;
    const char *title, *description, *inputs;
    const ds_value *define, *parts;
    struct study_section top_level;
    const ds_value *document;
};

static const ds_field section_fields[] = {
    DS_TEXT(struct study_section, name, DS_OPTIONAL, "A part's name"),
    DS_DATA(struct study_section, graph, DS_OPTIONAL, "A graph file"),
    DS_DATA(struct study_section, set, DS_OPTIONAL, "Settings of every point"),
    DS_DATA(struct study_section, vary, DS_OPTIONAL, "Keys and their values"),
    DS_DATA(struct study_section, variants, DS_OPTIONAL, "Named groups of settings"),
    DS_DATA(struct study_section, columns, DS_OPTIONAL, "Formulas"),
    DS_DATA(struct study_section, baseline, DS_OPTIONAL, "The levels to normalize by"),
    DS_DATA(struct study_section, saturation, DS_OPTIONAL, "The key that sets the load"),
    DS_DATA(struct study_section, figures, DS_OPTIONAL, "Options of desim plot"),
    DS_COUNT(struct study_section, seeds, DS_OPTIONAL, "Seeds", .min = 1, .max = MAX_POINT_COUNT),
    DS_TIME(struct study_section, timeout, DS_OPTIONAL, "Wall-clock limit of a point"),
    DS_END,
};

static const ds_field file_fields[] = {
    DS_COUNT(struct study_file, study, DS_REQUIRED, "The format's version"),
    DS_TEXT(struct study_file, title, DS_OPTIONAL, "The report's title"),
    DS_TEXT(struct study_file, description, DS_OPTIONAL, "The report's first paragraph"),
    DS_TEXT(struct study_file, inputs, DS_OPTIONAL, "What --inputs must supply"),
    DS_DATA(struct study_file, define, DS_OPTIONAL, "Ignored; holds YAML anchors"),
    DS_DATA(struct study_file, parts, DS_OPTIONAL, "Sweeps that share one table"),
    DS_FIELDS(struct study_file, top_level, section_fields),
    DS_END,
};

static bool add_figures(ds_context *ctx, struct study *study, const ds_value *figures,
                        uint32_t part_index)
{
    if (!check_value_type(ctx, figures, DS_VALUE_LIST, "figures")) {
        return false;
    }
    for (size_t i = 0; i < ds_length(figures); i++) {
        const ds_value *options = ds_item(figures, i);
        const char *name = ds_text_at(options, "name");

        if (!*name || strchr(name, '/')) {
            return ds_value_refuse(options, ds_error_of(ctx),
                                   "figures: each needs a name for its files, without a /");
        }
        for (size_t k = 0; k < study->figures.count; k++) {
            if (strcmp(ds_text_at(study->figures.items[k].options, "name"), name) == 0) {
                return ds_value_refuse(options, ds_error_of(ctx), "two figures are named '%s'",
                                       name);
            }
        }
        *DS_PUSH(ctx, &study->figures) = (struct figure){options, part_index};
    }
    return true;
}

static bool has_part(const struct study *study, const char *name)
{
    for (size_t i = 0; i < study->parts.count; i++) {
        if (g_strcmp0(study->parts.items[i].name, name) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_part_selected(const ds_texts *only, const char *name)
{
    for (size_t i = 0; i < only->count; i++) {
        if (strcmp(only->items[i], name) == 0) {
            return true;
        }
    }
    return only->count == 0;
}

/* Reads each entry of `parts` into sections[SECTION_PART], and adds it if --only selects it. */
static bool add_parts(ds_context *ctx, struct study *study, const ds_value *parts,
                      struct study_section *sections, const ds_invocation *invocation,
                      const ds_texts *only)
{
    struct study_section *section = &sections[SECTION_PART];
    uint64_t point_count = 0;

    if (ds_length(parts) == 0) {
        return build_part(ctx, sections, invocation, DS_PUSH(ctx, &study->parts));
    }
    for (size_t i = 0; i < ds_length(parts); i++) {
        const ds_value *entry = ds_item(parts, i);
        uint32_t part_index = (uint32_t)study->parts.count;

        *section = (struct study_section){};
        if (!ds_fields_read(ctx, section_fields, entry, "parts", section)) {
            return false;
        }
        if (!section->name || has_part(study, section->name)) {
            return ds_value_refuse(entry, ds_error_of(ctx), "parts: each needs a name of its own");
        }
        if (!is_part_selected(only, section->name)) {
            continue;
        }
        struct part *part = DS_PUSH(ctx, &study->parts);

        if (!build_part(ctx, sections, invocation, part) ||
            !add_figures(ctx, study, section->figures, part_index)) {
            return false;
        }
        point_count += part->point_count;
        if (point_count > MAX_POINT_COUNT) {
            return ds_value_refuse(entry, ds_error_of(ctx), "the study has more than %d points",
                                   MAX_POINT_COUNT);
        }
    }
    return true;
}

static bool read_study_file(ds_context *ctx, const char *name, struct study_file *file)
{
    g_autofree char *path = ds_file_find(name);

    file->document = ds_adopt(ctx, ds_yaml_read(path, ds_error_of(ctx)));
    if (!file->document) {
        return false;
    }
    const ds_value *version = ds_get(file->document, "study");

    if (!ds_as_text(version)) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                            "%s: a study starts with 'study: %d'; give a graph with -g", name,
                            STUDY_VERSION);
    }
    if (g_ascii_strtod(ds_as_text(version), nullptr) != STUDY_VERSION) {
        return ds_value_refuse(
            version, ds_error_of(ctx),
            "study: format version '%.20s' is not known; this release reads version %d",
            ds_as_text(version), STUDY_VERSION);
    }
    if (!ds_fields_read(ctx, file_fields, file->document, "study", file)) {
        return false;
    }
    return check_value_type(ctx, file->parts, DS_VALUE_LIST, "parts");
}

static bool read_command_line(ds_context *ctx, const ds_invocation *invocation,
                              const struct study_options *options, struct study_section *section)
{
    section->set = parse_assignments(ctx, &invocation->settings, "--set", false);
    section->vary = parse_assignments(ctx, &options->vary, "--vary", true);
    section->seeds = options->seeds;
    section->timeout = options->timeout;
    if (options->baseline.count) {
        section->baseline = parse_assignments(ctx, &options->baseline, "--baseline", false);
    }
    if (options->saturation) {
        section->saturation = ds_adopt(ctx, ds_new_text("%s", options->saturation));
    }
    const char *trace_path = ds_as_text(ds_get(section->set, "trace.path"));

    if (trace_path && !strstr(trace_path, "${")) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                            "--trace: every point would write %s; trace one point with desim -g",
                            trace_path);
    }
    return ds_error_of(ctx)->status == DS_OK;
}

static void list_files(ds_context *ctx, const char *directory_path, int depth, ds_texts *paths)
{
    g_autoptr(GDir) directory = g_dir_open(directory_path, 0, nullptr);

    while (directory && paths->count < MAX_INPUT_FILE_COUNT) {
        const char *name = g_dir_read_name(directory);

        if (!name) {
            break;
        }
        g_autofree char *path = g_canonicalize_filename(name, directory_path);

        if (!g_file_test(path, G_FILE_TEST_IS_DIR)) {
            *DS_PUSH(ctx, paths) = ds_printf(ctx, "%s", path);
        } else if (depth < MAX_DIRECTORY_DEPTH && *name != '.') {
            list_files(ctx, path, depth + 1, paths);
        }
    }
}

static bool list_input_files(ds_context *ctx, const ds_texts *directories, struct study *study)
{
    for (size_t i = 0; i < directories->count; i++) {
        g_autofree char *directory = g_canonicalize_filename(directories->items[i], nullptr);

        if (!g_file_test(directory, G_FILE_TEST_IS_DIR)) {
            return ds_refuse(ctx, "inputs", "'%s' is not a directory", directories->items[i]);
        }
        list_files(ctx, directory, 0, &study->input_paths);
        study->has_input_directory = true;
    }
    return true;
}

static bool has_input_pattern(const ds_value *value)
{
    for (size_t i = 0; i < ds_length(value); i++) {
        if (has_input_pattern(ds_item(value, i))) {
            return true;
        }
    }
    return ds_as_text(value) && strstr(ds_as_text(value), INPUT_PREFIX);
}

/* Searches the entire file for input patterns, so that --inputs is accepted with any --only. */
static bool check_effects(ds_context *ctx, const struct study_file *file,
                          const struct study_section *command_line)
{
    bool has_pattern = has_input_pattern(file->document) || has_input_pattern(command_line->set) ||
                       has_input_pattern(command_line->vary);

    if (file->top_level.name) {
        return ds_value_refuse(ds_get(file->document, "name"), ds_error_of(ctx),
                               "name: has no effect: only a part has a name; a study has a title");
    }
    if (file->inputs && !has_pattern) {
        return ds_value_refuse(ds_get(file->document, "inputs"), ds_error_of(ctx),
                               "inputs: has no effect: no value has the form input:PATTERN");
    }
    return ds_report_effect(ctx, "inputs", has_pattern, "no value has the form input:PATTERN");
}

bool read_study(ds_context *ctx, const ds_invocation *invocation,
                const struct study_options *options, struct study *study)
{
    struct study_file file = {};
    struct study_section sections[SECTION_COUNT] = {};

    if (invocation->operands.count > 1) {
        return ds_error_set(ds_error_of(ctx), DS_BAD_INPUT,
                            "sweep: '%s' is one operand too many; write values as A,B,C",
                            invocation->operands.items[1]);
    }
    if (invocation->operands.count && !read_study_file(ctx, invocation->operands.items[0], &file)) {
        return false;
    }
    *study = (struct study){.title = file.title,
                            .description = file.description,
                            .inputs_description = file.inputs,
                            .is_overridden = invocation->graph || invocation->settings.count ||
                                             options->vary.count || options->only.count};
    sections[SECTION_TOP_LEVEL] = file.top_level;
    if (!read_command_line(ctx, invocation, options, &sections[SECTION_COMMAND_LINE]) ||
        !list_input_files(ctx, &options->inputs, study) ||
        !check_effects(ctx, &file, &sections[SECTION_COMMAND_LINE]) ||
        !add_parts(ctx, study, file.parts, sections, invocation, &options->only)) {
        return false;
    }
    for (size_t i = 0; i < options->only.count; i++) {
        if (!has_part(study, options->only.items[i])) {
            return ds_refuse(ctx, "only", "the study has no part '%s'", options->only.items[i]);
        }
    }
    if (options->only.count) {
        return true; /* the top-level figures need all parts */
    }
    return add_figures(ctx, study, file.top_level.figures, DS_NONE);
}
