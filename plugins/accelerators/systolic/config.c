/* The parameters of an array, and the reader of SCALE-Sim .cfg files that supplies those that the
 * graph does not set. */
#include "array.h"
#include "plugins/common/presets.h"
#include <desim/file.h>
#include <stdlib.h>

constexpr int MAX_DIMENSION = 65536;
constexpr int MAX_SRAM_KIB = 1 << 24;

#define SRAM_FIELD(member, contents)                                                 \
    DS_SIZE(struct array, member, DS_OPTIONAL,                                       \
            "Each array's two buffers for " contents "; by default 64KiB", .min = 2, \
            .max = 1024.0 * MAX_SRAM_KIB)

const ds_field array_fields[] = {
    DS_COUNT(struct array, rows, DS_OPTIONAL, "Rows of each array; by default 32", .min = 1,
             .max = MAX_DIMENSION),
    DS_COUNT(struct array, cols, DS_OPTIONAL, "Columns of each array; by default 32", .min = 1,
             .max = MAX_DIMENSION),
    DS_CHOICE(struct array, dataflow, "os|ws|is", DS_OPTIONAL,
              "Output-, weight- or input-stationary; by default os"),
    DS_BOOL(struct array, overlap, "false", "A fold starts while the previous one drains"),
    DS_SIZE(struct array, element, "1B", "Size of an operand's element", .min = 1, .max = 64),
    SRAM_FIELD(input_sram, "inputs"),
    SRAM_FIELD(filter_sram, "filters"),
    SRAM_FIELD(output_sram, "outputs"),
    DS_END,
};

enum setting { ROWS, COLS, DATAFLOW, INPUT_KIB, FILTER_KIB, OUTPUT_KIB, SETTING_COUNT };

static const struct {
    const char *parameter, *key, *older_key;
    uint32_t default_value, maximum;
} settings[SETTING_COUNT] = {
    [ROWS] = {"rows", "ArrayHeight", nullptr, 32, MAX_DIMENSION},
    [COLS] = {"cols", "ArrayWidth", nullptr, 32, MAX_DIMENSION},
    [DATAFLOW] = {"dataflow", "Dataflow", nullptr, OUTPUT_STATIONARY, 0},
    [INPUT_KIB] = {"input_sram", "IfmapSramSzkB", "IfmapSramSz", 64, MAX_SRAM_KIB},
    [FILTER_KIB] = {"filter_sram", "FilterSramSzkB", "FilterSramSz", 64, MAX_SRAM_KIB},
    [OUTPUT_KIB] = {"output_sram", "OfmapSramSzkB", "OfmapSramSz", 64, MAX_SRAM_KIB},
};

struct config_file {
    ds_context *ctx;
    const char *path;
    const char *unread_text;
    uint32_t line;
    uint64_t values[SETTING_COUNT];
    uint32_t value_lines[SETTING_COUNT]; /* 0 if the file does not have the key */
    bool uses_bandwidth;                 /* InterfaceBandwidth is USER */
    const char *bandwidth;               /* the value of Bandwidth, or nullptr */
    uint32_t bandwidth_line;
    ds_error error;
};

#ifdef HAVE_INIH
#include <ini.h>

constexpr int MAX_FILE_BYTES = 1 << 20;

/* The keys that change no cycle or access count in SCALE-Sim. Those after the first line take
 * effect only with one of `unmodeled_features`. */
static const char ignored_key_pattern[] =
    "^(run_name|TopologyCsvLoc|(Ifmap|Filter|Ofmap)Offset|MemoryBanks|OnChipMemoryBank(s|Ports)|"
    "(Read|Write)RequestBuffer|SparseRep|OptimizedMapping|BlockSize|RandomNumberGeneratorSeed|"
    "(Ifmap|Filter)SRAMBank(Bandwidth|Num|Port))$";

/* Keys whose value must be false or None. */
static const struct {
    const char *key, *reason;
} unmodeled_features[] = {
    {"SparsitySupport", "sparse arrays are not modelled"},
    {"IfmapCustomLayout", "conflicts between SRAM banks are not modelled"},
    {"FilterCustomLayout", "conflicts between SRAM banks are not modelled"},
    {"UseRamulatorTrace", "Ramulator's traces are not modelled; connect a memory/hbm"},
    {"TimeLinearModel", "the fit to a TPU's time is not modelled; remove the key"},
};

static bool is_same_word(const char *a, const char *b)
{
    return b && g_ascii_strcasecmp(a, b) == 0;
}

static bool parse_setting(enum setting setting, const char *text, uint64_t *out, ds_error *error)
{
    static const char *const dataflows[] = {"os", "ws", "is"};

    if (setting == DATAFLOW) {
        for (*out = 0; *out < G_N_ELEMENTS(dataflows); ++*out) {
            if (is_same_word(text, dataflows[*out])) {
                return true;
            }
        }
        return ds_error_set(error, DS_BAD_INPUT, "expected os, ws or is, but got '%s'", text);
    }
    if (!ds_parse_integer(text, out, error)) {
        return false;
    }
    if (*out < 1 || *out > settings[setting].maximum) {
        return ds_error_set(error, DS_BAD_INPUT, "expected 1 to %u, but got '%s'",
                            settings[setting].maximum, text);
    }
    return true;
}

static bool read_setting(struct config_file *file, enum setting setting, const char *text)
{
    uint32_t previous_line = file->value_lines[setting];
    uint64_t value = 0;

    if (!parse_setting(setting, text, &value, &file->error)) {
        return false;
    }
    if (previous_line && value != file->values[setting]) {
        return ds_error_set(&file->error, DS_BAD_INPUT, "line %u gives another value",
                            previous_line);
    }
    file->values[setting] = value;
    file->value_lines[setting] = file->line;
    return true;
}

static bool is_disabled(const char *value)
{
    bool is_enabled = true;

    return is_same_word(value, "None") ||
           (ds_parse_bool(value, &is_enabled, &(ds_error){}) && !is_enabled);
}

static bool read_entry(struct config_file *file, const char *key, const char *value)
{
    for (enum setting i = ROWS; i < SETTING_COUNT; i++) {
        if (is_same_word(key, settings[i].key) || is_same_word(key, settings[i].older_key)) {
            return read_setting(file, i, value);
        }
    }
    for (size_t i = 0; i < G_N_ELEMENTS(unmodeled_features); i++) {
        if (is_same_word(key, unmodeled_features[i].key)) {
            if (is_disabled(value)) {
                return true;
            }
            return ds_error_set(&file->error, DS_BAD_INPUT, "%s", unmodeled_features[i].reason);
        }
    }
    if (g_regex_match_simple(ignored_key_pattern, key, G_REGEX_CASELESS | G_REGEX_RAW, 0)) {
        return true;
    }
    if (is_same_word(key, "Bandwidth")) {
        file->bandwidth = ds_printf(file->ctx, "%s", value);
        file->bandwidth_line = file->line;
        return true;
    }
    if (!is_same_word(key, "InterfaceBandwidth")) {
        return ds_error_set(&file->error, DS_BAD_INPUT, "the key is unknown or not modelled");
    }
    file->uses_bandwidth = is_same_word(value, "USER");
    if (!file->uses_bandwidth && !is_same_word(value, "CALC")) {
        return ds_error_set(&file->error, DS_BAD_INPUT, "expected USER or CALC, but got '%s'",
                            value);
    }
    return true;
}

/* inih's ini_handler. */
static int handle_entry(void *user_data, const char *, const char *key, const char *value)
{
    struct config_file *file = user_data;

    if (!read_entry(file, key, value)) {
        return ds_error_prefix(&file->error, "%s:%u: %s: ", file->path, file->line, key);
    }
    return true;
}

/* inih's ini_reader. Removes # comments, and indentation, which inih parses as a continuation. */
static char *read_line(char *line, int size, void *user_data)
{
    struct config_file *file = user_data;
    const char *start = file->unread_text + strspn(file->unread_text, " \t");
    const char *end = start + strcspn(start, "\r\n");

    if (!*file->unread_text || file->error.status != DS_OK) {
        return nullptr;
    }
    g_strlcpy(line, start, (size_t)MIN(end - start + 1, size));
    line[strcspn(line, "#")] = '\0';
    if (*end == '\r') {
        end++;
    }
    file->unread_text = *end == '\n' ? end + 1 : end;
    file->line++;
    return line;
}

static bool parse_file(struct config_file *file)
{
    ds_error *error = ds_error_of(file->ctx);
    char *text = ds_text_read(file->path, MAX_FILE_BYTES, nullptr, error);

    if (!text) {
        return false;
    }
    file->unread_text = text;
    int error_line = ini_parse_stream(read_line, file, handle_entry, file);

    free(text);
    if (file->error.status != DS_OK) {
        return ds_error_set(error, DS_BAD_INPUT, "%s", file->error.message);
    }
    if (error_line) {
        return ds_error_set(error, DS_BAD_INPUT, "%s:%d: expected [section] or Key: value",
                            file->path, error_line);
    }
    return true;
}

#else

static bool parse_file(struct config_file *file)
{
    return ds_refuse(file->ctx, "config",
                     "reading %s needs the inih library, and desim was built without it",
                     file->path);
}

#endif

/* Each setting must be in the graph or in the file. The graph takes precedence. */
static bool check_settings(const struct config_file *file)
{
    for (enum setting i = ROWS; i < SETTING_COUNT; i++) {
        bool is_in_graph = ds_is_set(file->ctx, settings[i].parameter);

        if (!is_in_graph && !file->value_lines[i]) {
            return ds_error_set(ds_error_of(file->ctx), DS_BAD_INPUT,
                                "%s: %s is missing; add it, or set %s.%s", file->path,
                                settings[i].key, ds_name(file->ctx), settings[i].parameter);
        }
        if (is_in_graph && file->value_lines[i]) {
            ds_note(file->ctx, "%s overrides %s of %s", settings[i].parameter, settings[i].key,
                    file->path);
        }
    }
    return true;
}

/* SCALE-Sim reads Bandwidth only if InterfaceBandwidth is USER. */
static bool read_bandwidth(const struct config_file *file, bool has_memory, uint64_t *out)
{
    ds_error *error = ds_error_of(file->ctx);

    if (!file->uses_bandwidth) {
        return true;
    }
    if (has_memory) {
        ds_note(file->ctx, "the connected memory overrides Bandwidth of %s", file->path);
        return true;
    }
    if (!file->bandwidth) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "%s: InterfaceBandwidth is USER, but Bandwidth is missing", file->path);
    }
    if (!ds_parse_integer(file->bandwidth, out, &(ds_error){}) || *out == 0) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "%s:%u: Bandwidth: expected 1 or more words per cycle, but got '%s'",
                            file->path, file->bandwidth_line, file->bandwidth);
    }
    return true;
}

bool configure_array(ds_context *ctx, struct array *array, const char *path, bool has_memory)
{
    struct config_file file = {.ctx = ctx, .path = path};
    uint64_t *values = file.values;

    if (path && (!parse_file(&file) || !check_settings(&file) ||
                 !read_bandwidth(&file, has_memory, &array->interface_bandwidth))) {
        return false;
    }
    bool uses_file = array->interface_bandwidth > 0;

    for (enum setting i = ROWS; i < SETTING_COUNT; i++) {
        uses_file |= !ds_is_set(ctx, settings[i].parameter);
        values[i] = path ? values[i] : settings[i].default_value;
    }
    ds_report_effect(ctx, "config", uses_file, "every value of the file is overridden");
    ds_report_effect(ctx, "output_sram", has_memory || array->interface_bandwidth > 0,
                     "no memory is connected, so outputs never wait in their buffers");
    const struct array preset = {.rows = (uint32_t)values[ROWS],
                                 .cols = (uint32_t)values[COLS],
                                 .dataflow = (enum dataflow)values[DATAFLOW],
                                 .input_sram = 1024 * values[INPUT_KIB],
                                 .filter_sram = 1024 * values[FILTER_KIB],
                                 .output_sram = 1024 * values[OUTPUT_KIB]};

    apply_preset(ctx, array_fields, array, &preset);
    return true;
}
