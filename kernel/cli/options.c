/* The command line: the common options that a command takes, and those of its own table. */
#include "cli.h"

#include <string.h>

enum { MAX_THREADS = 1024, MAX_CHOICES_LENGTH = 28 };

enum common_option_index {
    OPTION_GRAPH,
    OPTION_SET,
    OPTION_SEED,
    OPTION_UNTIL,
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_THREADS,
    OPTION_TRACE,
    OPTION_PRINT_GRAPH,
    OPTION_VERSION,
    COMMON_OPTION_COUNT
};

static const struct common_option {
    const char *name;
    char short_option;
    const char *value; /* nullptr for a flag */
    const char *help;
} common_options[COMMON_OPTION_COUNT] = {
    [OPTION_GRAPH] = {"graph", 'g', "FILE", "The graph file, or the name of an example"},
    [OPTION_SET] = {"set", 0, "COMPONENT.KEY=VALUE",
                    "Change a setting of the graph; may be repeated"},
    [OPTION_SEED] = {"seed", 0, "N", "The seed of every random stream"},
    [OPTION_UNTIL] = {"until", 0, "TIME", "Run only the events before this time"},
    [OPTION_FORMAT] = {"format", 0, "FORMAT",
                       "text, json, csv, msgpack or yaml; by default the extension of -o, or text"},
    [OPTION_OUTPUT] = {"output", 'o', "FILE", "Write to this file, atomically"},
    [OPTION_THREADS] = {"threads", 0, "N",
                        "Threads for models that can use them; the result is the same"},
    [OPTION_TRACE] = {"trace", 0, "FILE", "Write a timeline that Perfetto opens"},
    [OPTION_PRINT_GRAPH] = {"print-graph", 0, nullptr,
                            "Print the graph with its defaults, and do not run it"},
    [OPTION_VERSION] = {"version", 0, nullptr, "Print the version"},
};

/* What GOption fills for one option. */
struct option_value {
    char **values;
    gboolean is_enabled, is_disabled;
};

static const char *get_last_value(const struct option_value *parsed)
{
    return parsed->values ? parsed->values[g_strv_length(parsed->values) - 1] : nullptr;
}

/* Frees `text`, and returns a copy that the command line owns. */
static char *take_string(struct command_line *command_line, char *text)
{
    char *stored = text ? g_string_chunk_insert(command_line->strings, text) : nullptr;

    g_free(text);
    return stored;
}

static void add_entry(GArray *entries, GOptionEntry entry)
{
    for (unsigned i = 0; i < entries->len; i++) {
        const GOptionEntry *other = &g_array_index(entries, GOptionEntry, i);

        if (g_strcmp0(other->long_name, entry.long_name) == 0) {
            return;
        }
        if (other->short_name == entry.short_name) {
            entry.short_name = 0;
        }
    }
    g_array_append_val(entries, entry);
}

static void add_parameter(struct command_line *command_line, GArray *entries,
                          const ds_value *parameter, struct option_value *parsed)
{
    const char *name =
        take_string(command_line, g_strdelimit(g_strdup(ds_text_at(parameter, "name")), "_", '-'));
    const char *type = ds_text_at(parameter, "type");
    const char *default_value = ds_text_at(parameter, "default");
    const char *choices = ds_text_at(parameter, "choices");
    bool hides_default = strcmp(default_value, "none") == 0 || strcmp(default_value, "false") == 0;
    const char *help = ds_text_at(parameter, "help");
    char short_option = *ds_text_at(parameter, "letter");

    if (!hides_default) {
        help = take_string(command_line, g_strdup_printf("%s (%s)", help, default_value));
    }
    if (strcmp(type, "bool") == 0) {
        add_entry(entries, (GOptionEntry){name, short_option, 0, G_OPTION_ARG_NONE,
                                          &parsed->is_enabled, help, nullptr});
        add_entry(entries,
                  (GOptionEntry){take_string(command_line, g_strconcat("no-", name, nullptr)), 0,
                                 hides_default ? G_OPTION_FLAG_HIDDEN : 0, G_OPTION_ARG_NONE,
                                 &parsed->is_disabled, "The opposite", nullptr});
    } else {
        bool shows_choices = *choices && strlen(choices) < MAX_CHOICES_LENGTH;
        const char *placeholder =
            shows_choices ? choices : take_string(command_line, g_ascii_strup(type, -1));

        add_entry(entries, (GOptionEntry){name, short_option, 0, G_OPTION_ARG_FILENAME_ARRAY,
                                          &parsed->values, help, placeholder});
    }
}

static void add_common_options(GArray *entries, const char *accepted_options,
                               struct option_value *parsed)
{
    g_auto(GStrv) names = g_strsplit(accepted_options, " ", -1);

    for (size_t i = 0; i < COMMON_OPTION_COUNT; i++) {
        const struct common_option *option = &common_options[i];

        if (i != OPTION_VERSION && !g_strv_contains((const char *const *)names, option->name)) {
            continue;
        }
        add_entry(entries,
                  (GOptionEntry){option->name, option->short_option, 0,
                                 option->value ? G_OPTION_ARG_FILENAME_ARRAY : G_OPTION_ARG_NONE,
                                 option->value ? (void *)&parsed[i].values : &parsed[i].is_enabled,
                                 option->help, option->value});
    }
}

static ds_value *create_parameter_value(const ds_value *parameter,
                                        const struct option_value *parsed, ds_error *error)
{
    const char *type = ds_text_at(parameter, "type");
    const char *text = get_last_value(parsed);

    if (!text) {
        return parsed->is_enabled || parsed->is_disabled ? ds_new_bool(!parsed->is_disabled)
                                                         : nullptr;
    }
    if (strcmp(type, "texts") == 0) {
        ds_value *list = ds_new_list();

        for (char **value = parsed->values; *value; value++) {
            ds_append(list, ds_new_text("%s", *value));
        }
        return list;
    }
    bool is_yaml =
        (strcmp(type, "data") == 0 || strcmp(type, "records") == 0) && *text && strchr("{[", *text);
    ds_value *value = is_yaml
                          ? ds_yaml_parse(text, strlen(text), ds_text_at(parameter, "name"), error)
                          : ds_new_text("%s", text);
    if (value) {
        ds_value_locate(value, "command line", 0);
    }
    return value;
}

static bool choose_format(ds_invocation *invocation, const char *name, ds_error *error)
{
    static const char *const names[] = {[DS_FORMAT_TEXT] = "text",
                                        [DS_FORMAT_JSON] = "json",
                                        [DS_FORMAT_CSV] = "csv",
                                        [DS_FORMAT_MSGPACK] = "msgpack",
                                        [DS_FORMAT_YAML] = "yaml"};
    const char *dot = invocation->output ? strrchr(invocation->output, '.') : nullptr;
    const char *extension = dot ? dot + 1 : "text";
    const char *requested = name ? name : extension;

    for (unsigned i = 0; i < G_N_ELEMENTS(names); i++) {
        if (g_ascii_strcasecmp(requested, names[i]) == 0) {
            invocation->format = (ds_format)i;
            return true;
        }
    }
    if (name) {
        return ds_error_set(error, DS_BAD_INPUT,
                            "--format: expected text, json, csv, msgpack or yaml, not '%s'", name);
    }
    return true;
}

static void add_setting(struct command_line *command_line, const char *prefix, const char *value)
{
    if (value) {
        g_ptr_array_add(command_line->settings,
                        take_string(command_line, g_strconcat(prefix, value, nullptr)));
    }
}

static bool apply_common_options(struct command_line *command_line,
                                 const struct option_value *parsed, ds_error *error)
{
    ds_invocation *invocation = &command_line->invocation;
    const char *threads = get_last_value(&parsed[OPTION_THREADS]);
    uint64_t count = 1;

    for (char **setting = parsed[OPTION_SET].values; setting && *setting; setting++) {
        add_setting(command_line, "", *setting);
    }
    add_setting(command_line, "seed=", get_last_value(&parsed[OPTION_SEED]));
    add_setting(command_line, "until=", get_last_value(&parsed[OPTION_UNTIL]));
    add_setting(command_line,
                "trace.type=", parsed[OPTION_TRACE].values ? "observer/trace" : nullptr);
    add_setting(command_line, "trace.path=", get_last_value(&parsed[OPTION_TRACE]));
    invocation->settings =
        (ds_texts){(const char **)command_line->settings->pdata, command_line->settings->len, 0};
    invocation->graph = take_string(command_line, g_strdup(get_last_value(&parsed[OPTION_GRAPH])));
    invocation->output =
        take_string(command_line, g_strdup(get_last_value(&parsed[OPTION_OUTPUT])));
    invocation->print_graph = parsed[OPTION_PRINT_GRAPH].is_enabled;
    command_line->is_version_requested = parsed[OPTION_VERSION].is_enabled;
    if (threads &&
        (!ds_parse_integer(threads, &count, error) || count < 1 || count > MAX_THREADS)) {
        ds_error_set(error, DS_BAD_INPUT, "expected 1 to %d", MAX_THREADS);
        return ds_error_prefix(error, "--threads: ");
    }
    invocation->options.threads = (uint32_t)count;
    return choose_format(invocation, get_last_value(&parsed[OPTION_FORMAT]), error);
}

static bool reject_option(const GArray *entries, const char *argument, ds_error *error)
{
    g_autofree const char **names = g_new(const char *, entries->len);
    g_autofree char *option_name = g_strndup(argument, strcspn(argument, "="));

    for (unsigned i = 0; i < entries->len; i++) {
        names[i] = g_array_index(entries, GOptionEntry, i).long_name;
    }
    const char *suggestion =
        ds_suggest(option_name + strspn(option_name, "-"), names, entries->len);
    for (size_t i = 0; i < COMMON_OPTION_COUNT; i++) {
        if (strcmp(option_name + 1, (char[]){common_options[i].short_option, 0}) == 0 ||
            (option_name[1] == '-' && strcmp(option_name + 2, common_options[i].name) == 0)) {
            return ds_error_set(error, DS_BAD_INPUT, "%s does not apply to %s", option_name,
                                g_get_prgname());
        }
    }
    return ds_error_set(error, DS_BAD_INPUT, "unknown option %s; %s%s%s", option_name,
                        suggestion ? "did you mean --" : "see --help", suggestion ? suggestion : "",
                        suggestion ? "?" : "");
}

static bool collect_operands(struct command_line *command_line, const GArray *entries,
                             char **remaining, ds_error *error)
{
    bool are_options_ended = false;

    for (char **argument = remaining; *argument; argument++) {
        if (!are_options_ended && strcmp(*argument, "--") == 0) {
            are_options_ended = true;
        } else if (are_options_ended || **argument != '-' || !(*argument)[1]) {
            g_ptr_array_add(command_line->operands, take_string(command_line, g_strdup(*argument)));
        } else {
            return reject_option(entries, *argument, error);
        }
    }
    command_line->invocation.operands =
        (ds_texts){(const char **)command_line->operands->pdata, command_line->operands->len, 0};
    return true;
}

/* GOption does not accept a value that is attached to a short option, as in -j2. */
static char **split_short_options(char **arguments)
{
    g_autoptr(GStrvBuilder) remaining = g_strv_builder_new();

    for (char **argument = arguments; *argument; argument++) {
        bool is_joined =
            **argument == '-' && g_ascii_isalpha((*argument)[1]) && g_ascii_isdigit((*argument)[2]);
        g_autofree char *head = g_strndup(*argument, is_joined ? 2 : strlen(*argument));

        g_strv_builder_add(remaining, head);
        if (is_joined) {
            g_strv_builder_add(remaining, *argument + 2);
        }
    }
    return g_strv_builder_end(remaining);
}

static bool parse_arguments(struct command_line *command_line, const GArray *entries,
                            const char *name, const ds_value *description, char **arguments,
                            ds_error *error)
{
    g_autoptr(GOptionContext) context = g_option_context_new(ds_text_at(description, "usage"));
    g_auto(GStrv) remaining = split_short_options(arguments);
    g_autoptr(GError) parse_error = nullptr;

    g_set_prgname(name);
    g_option_context_set_summary(context, ds_text_at(description, "summary"));
    g_option_context_set_ignore_unknown_options(context, TRUE);
    g_option_context_add_main_entries(context, (const GOptionEntry *)entries->data, nullptr);
    if (!g_option_context_parse_strv(context, &remaining, &parse_error)) {
        return ds_error_set(error, DS_BAD_INPUT, "%s", parse_error->message);
    }
    return collect_operands(command_line, entries, remaining + 1, error);
}

bool parse_command_line(struct command_line *command_line, const char *name,
                        const ds_value *description, char **arguments, ds_error *error)
{
    const ds_value *parameters = ds_get(description, "parameters");
    size_t count = COMMON_OPTION_COUNT + ds_length(parameters);
    g_autofree struct option_value *parsed = g_new0(struct option_value, count);
    g_autoptr(GArray) entries = g_array_new(TRUE, TRUE, sizeof(GOptionEntry));

    *command_line = (struct command_line){.parameters = ds_new_map(),
                                          .operands = g_ptr_array_new(),
                                          .settings = g_ptr_array_new(),
                                          .strings = g_string_chunk_new(1024)};
    for (size_t i = 0; i < ds_length(parameters); i++) {
        add_parameter(command_line, entries, ds_item(parameters, i),
                      &parsed[COMMON_OPTION_COUNT + i]);
    }
    add_common_options(entries, ds_text_at(description, "common_options"), parsed);
    bool is_parsed = parse_arguments(command_line, entries, name, description, arguments, error) &&
                     apply_common_options(command_line, parsed, error);

    for (size_t i = 0; is_parsed && i < ds_length(parameters); i++) {
        ds_value *value =
            create_parameter_value(ds_item(parameters, i), &parsed[COMMON_OPTION_COUNT + i], error);

        if (value) {
            ds_put(command_line->parameters, ds_text_at(ds_item(parameters, i), "name"), value);
        }
    }
    for (size_t i = 0; i < count; i++) {
        g_strfreev(parsed[i].values);
    }
    return error->status == DS_OK;
}

void free_command_line(struct command_line *command_line)
{
    ds_value_free(command_line->parameters);
    g_ptr_array_unref(command_line->operands);
    g_ptr_array_unref(command_line->settings);
    g_string_chunk_free(command_line->strings);
}
