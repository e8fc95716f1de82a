/* Parses and validates parameters, and records their resolved values. */
#include "fields.h"
#include "input_files.h"

enum { MAX_LIST_INTEGERS = 1 << 22 };

static void flatten_into(GArray *flat, const ds_field *fields, size_t offset)
{
    for (const ds_field *field = fields; field && field->name; field++) {
        ds_field relocated = *field;

        relocated.offset += offset;
        if (field->type == DS_FIELD_TABLE) {
            flatten_into(flat, field->table, relocated.offset);
        } else {
            g_array_append_val(flat, relocated);
        }
    }
}

ds_field *flatten_fields(const ds_field *fields)
{
    GArray *flat = g_array_sized_new(TRUE, TRUE, sizeof(ds_field), 16);

    flatten_into(flat, fields, 0);
    return (ds_field *)g_array_free(flat, FALSE);
}

static bool is_component_key(const char *key)
{
    return is_same_key(key, "type") || is_same_key(key, "count");
}

const ds_field *find_field(const ds_field *fields, const char *key)
{
    const ds_field *match = nullptr;
    size_t match_count = 0;

    for (const ds_field *field = fields; field->name; field++) {
        if (field->is_statistic || !ds_keys_match(field->name, key)) {
            continue;
        }
        if (is_same_key(field->name, key)) {
            return field;
        }
        match = field;
        match_count++;
    }
    return match_count == 1 && !is_component_key(key) ? match : nullptr;
}

const ds_value *find_field_value(const ds_field *fields, const ds_value *map, const char *name)
{
    for (size_t i = 0; ds_key(map, i); i++) {
        const char *key = ds_key(map, i);

        if (ds_keys_match(key, name) &&
            (is_same_key(key, name) || find_field(fields, key) == find_field(fields, name))) {
            return ds_item(map, i);
        }
    }
    return nullptr;
}

const ds_value *find_setting(const struct component *component, const char *name)
{
    return find_field_value(component->type->fields, component->spec, name);
}

static ds_shown format_limit(const ds_field *field, double limit)
{
    ds_shown formatted;

    switch (field->type) {
    case DS_FIELD_TIME:
        return ds_show_time((ds_time)limit);
    case DS_FIELD_SIZE:
        return ds_show_size((uint64_t)limit);
    case DS_FIELD_RATE:
    case DS_FIELD_QUANTITY:
        return ds_show_quantity(limit, field->unit ? field->unit : "B/s");
    default:
        g_ascii_formatd(formatted.text, sizeof formatted.text, "%.15g", limit);
        return formatted;
    }
}

static bool check_range(const ds_field *field, double number, const char *text, ds_error *error)
{
    bool is_32_bit = field->type == DS_FIELD_COUNT || field->type == DS_FIELD_COUNTS;
    double max = field->max == 0 && is_32_bit ? UINT32_MAX - 1 : field->max;

    if (number < field->min) {
        return ds_error_set(error, DS_BAD_INPUT, "expected at least %s, not '%.80s'",
                            format_limit(field, field->min).text, text);
    }
    if (max != 0 && number > max) {
        return ds_error_set(error, DS_BAD_INPUT, "expected at most %s, not '%.80s'",
                            format_limit(field, max).text, text);
    }
    return true;
}

static ds_value *read_choice(const ds_field *field, const char *text, uint32_t *out,
                             ds_error *error)
{
    g_auto(GStrv) choices = g_strsplit(field->choices, "|", -1);
    size_t match_count = 0;

    for (uint32_t i = 0; choices[i]; i++) {
        if (is_same_key(choices[i], text)) {
            *out = i;
            return ds_new_text("%s", choices[i]);
        }
        if (ds_keys_match(choices[i], text)) {
            *out = i;
            match_count++;
        }
    }
    if (match_count == 1) {
        return ds_new_text("%s", choices[*out]);
    }
    g_autofree char *choice_list = g_strjoinv(", ", choices);
    ds_error_set(error, DS_BAD_INPUT, "expected one of %s; not '%.80s'", choice_list, text);
    return nullptr;
}

static ds_value *read_integer(const ds_field *field, const char *text, ds_context *ctx, void *out)
{
    ds_error *error = ds_error_of(ctx);
    uint64_t number = 0;
    bool is_parsed = false;

    if (field->type == DS_FIELD_TIME) {
        is_parsed = ds_parse_time(text, ds_clock_Hz(ctx), &number, error);
    } else if (field->type == DS_FIELD_SIZE) {
        is_parsed = ds_parse_size(text, &number, error);
    } else {
        is_parsed = ds_parse_integer(text, &number, error);
    }
    if (!is_parsed || !check_range(field, (double)number, text, error)) {
        return nullptr;
    }
    if (field->type == DS_FIELD_COUNT) {
        *(uint32_t *)out = (uint32_t)number;
    } else {
        *(uint64_t *)out = number;
    }
    bool has_unit = field->type == DS_FIELD_TIME || field->type == DS_FIELD_SIZE;
    return has_unit ? ds_new_text("%s", text) : ds_new_integer((int64_t)number);
}

static ds_value *read_real(const ds_field *field, const char *text, double *out, ds_error *error)
{
    bool is_parsed = false;

    if (field->type == DS_FIELD_RATE) {
        is_parsed = ds_parse_rate(text, out, error);
    } else if (field->type == DS_FIELD_REAL) {
        is_parsed = ds_parse_real(text, out, error);
    } else {
        is_parsed = ds_parse_quantity(text, field->unit, out, error);
    }
    if (!is_parsed || !check_range(field, *out, text, error)) {
        return nullptr;
    }
    /* A number stays text unless it would be read back exactly, as 1/3 would not. */
    DS_AUTO ds_value *number = ds_new_real(*out);
    bool is_exact =
        field->type == DS_FIELD_REAL && g_ascii_strtod(ds_as_text(number), nullptr) == *out;
    return is_exact ? g_steal_pointer(&number) : ds_new_text("%s", text);
}

static ds_value *read_path(const struct field_parser *parser, const ds_field *field,
                           const ds_value *value, const char **out)
{
    g_autofree char *path = nullptr;

    if (field->type == DS_FIELD_INPUT) {
        path = find_input_file(parser->ctx, value);
        if (!path) {
            return nullptr;
        }
        ds_put(parser->ctx->simulation->input_files, path, nullptr);
        if (parser->file_dependencies) {
            ds_append(parser->file_dependencies, ds_new_text("%s", path));
        }
    } else if (strcmp(ds_as_text(value), "-") == 0) {
        path = g_strdup("-");
    } else {
        g_autofree char *source_directory =
            g_path_get_dirname(get_source_line(value) ? get_source_name(value) : "");
        g_autofree char *directory = g_canonicalize_filename(source_directory, nullptr);
        path = g_canonicalize_filename(ds_as_text(value), directory);
    }
    *out = ds_printf(parser->ctx, "%s", path);
    return ds_new_text("%s", path);
}

static ds_value *read_scalar(const struct field_parser *parser, const ds_field *field,
                             const ds_value *value, void *out)
{
    ds_error *error = ds_error_of(parser->ctx);
    const char *text = ds_as_text(value);

    if (!text) {
        ds_error_set(error, DS_BAD_INPUT, "expected one value, not a list or a map");
        return nullptr;
    }
    switch (field->type) {
    case DS_FIELD_BOOL:
        return ds_parse_bool(text, out, error) ? ds_new_bool(*(bool *)out) : nullptr;
    case DS_FIELD_COUNT:
    case DS_FIELD_INTEGER:
    case DS_FIELD_TIME:
    case DS_FIELD_SIZE:
        return read_integer(field, text, parser->ctx, out);
    case DS_FIELD_REAL:
    case DS_FIELD_RATE:
    case DS_FIELD_QUANTITY:
        return read_real(field, text, out, error);
    case DS_FIELD_CHOICE:
        return read_choice(field, text, out, error);
    case DS_FIELD_INPUT:
    case DS_FIELD_OUTPUT:
        return read_path(parser, field, value, out);
    default:
        *(const char **)out = ds_printf(parser->ctx, "%s", text);
        return ds_new_text("%s", text);
    }
}

/* Appends the numbers of "4x4" or "0-3,7". */
static bool read_integer_ranges(ds_context *ctx, const ds_field *field, const char *text,
                                ds_counts *out)
{
    ds_error *error = ds_error_of(ctx);
    g_auto(GStrv) ranges = g_strsplit_set(text, ",xX", -1);

    for (char **range = ranges; *range; range++) {
        g_auto(GStrv) ends = g_strsplit(*range, "-", 2);
        uint64_t first = 0;
        uint64_t last = 0;

        if (!ds_parse_integer(ends[0] ? ends[0] : "", &first, error) ||
            !ds_parse_integer(ends[1] ? ends[1] : ends[0], &last, error) ||
            !check_range(field, (double)first, *range, error) ||
            !check_range(field, (double)last, *range, error)) {
            return false;
        }
        if (last < first || out->count + (last - first) >= MAX_LIST_INTEGERS) {
            return ds_error_set(
                error, DS_BAD_INPUT,
                "expected an ascending range, and at most %d numbers in all, not %.80s",
                MAX_LIST_INTEGERS, *range);
        }
        for (uint64_t number = first; number <= last; number++) {
            *DS_PUSH(ctx, out) = (uint32_t)number;
        }
    }
    return true;
}

/* Gives equal output for a list from a file and from a command, for reproducible results. */
static ds_value *normalize_list(const ds_field *field, const ds_value *value)
{
    const char *text = ds_as_text(value);
    uint64_t number = 0;

    if (text) {
        bool is_number = field->type == DS_FIELD_COUNTS &&
                         g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX, &number, nullptr);
        return is_number ? ds_new_integer((int64_t)number) : ds_new_text("%s", text);
    }
    ds_value *list = ds_new_list();
    for (size_t i = 0; i < ds_length(value); i++) {
        ds_append(list, normalize_list(field, ds_item(value, i)));
    }
    return list;
}

static ds_value *read_list(ds_context *ctx, const ds_field *field, const ds_value *value, void *out)
{
    for (size_t i = 0; i < get_list_length(value); i++) {
        const char *text = ds_as_text(get_list_item(value, i));

        if (!text) {
            ds_error_set(ds_error_of(ctx), DS_BAD_INPUT, "expected a list of scalars");
            return nullptr;
        }
        if (field->type == DS_FIELD_TEXTS) {
            *DS_PUSH(ctx, (ds_texts *)out) = ds_printf(ctx, "%s", text);
        } else if (!read_integer_ranges(ctx, field, text, out)) {
            return nullptr;
        }
    }
    return normalize_list(field, value);
}

static bool read_records(const struct field_parser *parser, const ds_field *field,
                         const ds_value *value, any_array *out)
{
    g_autofree ds_field *fields = flatten_fields(field->table);
    ds_value *list = ds_put(parser->resolved, field->name, ds_new_list());
    const char *outer_path = parser->key_path ? parser->key_path : "";

    out->count = out->capacity = get_list_length(value);
    out->items = ds_alloc(parser->ctx, out->count, field->record_size);
    for (size_t i = 0; i < out->count; i++) {
        g_autofree char *key_path =
            g_strdup_printf("%s%s%s[%zu]", outer_path, *outer_path ? "." : "", field->name, i);
        struct field_parser inner = {.ctx = parser->ctx,
                                     .key_path = key_path,
                                     .file_dependencies = parser->file_dependencies,
                                     .resolved = ds_append(list, ds_new_map())};

        if (!read_fields(&inner, fields, get_list_item(value, i),
                         (char *)out->items + i * field->record_size)) {
            return false;
        }
    }
    return true;
}

static const ds_value *parse_default(ds_context *ctx, const ds_field *field)
{
    const char *text = field->fallback;

    return ds_adopt(ctx, strchr("[{", *text)
                             ? ds_yaml_parse(text, strlen(text), "default", ds_error_of(ctx))
                             : ds_new_text("%s", text));
}

static bool read_field(const struct field_parser *parser, const ds_field *field,
                       const ds_value *map, const ds_value *value, void *out)
{
    ds_error *error = ds_error_of(parser->ctx);
    ds_value *resolved = nullptr;

    if (ds_type_of(value) == DS_VALUE_NULL) {
        if (field->unset_is_never) {
            *(ds_time *)out = DS_NEVER;
        }
        if (is_dependency(field) || (field->fallback && !has_default(field))) {
            return true;
        }
        if (!field->fallback) {
            ds_error_set(error, DS_BAD_INPUT, "must be given (%s)", field->help);
            return prefix_error_key(parser->key_path, field->name, value ? value : map, error);
        }
        value = parse_default(parser->ctx, field);
    }
    if (field->type == DS_FIELD_RECORDS) {
        return read_records(parser, field, value, out);
    }
    if (field->type == DS_FIELD_DATA) {
        *(const ds_value **)out = value;
    }
    if (field->type == DS_FIELD_DATA || is_dependency(field)) {
        resolved = set_value_origin(ds_value_copy(value), ORIGIN_RESOLVED);
    } else if (field->type == DS_FIELD_COUNTS || field->type == DS_FIELD_TEXTS) {
        *(any_array *)out = (any_array){};
        resolved = read_list(parser->ctx, field, value, out);
    } else {
        resolved = read_scalar(parser, field, value, out);
    }
    if (!resolved) {
        return prefix_error_key(parser->key_path, field->name, value, error);
    }
    ds_put(parser->resolved, field->name, resolved);
    return true;
}

static bool reject_unknown_key(const struct field_parser *parser, const ds_field *fields,
                               const char *key, const ds_value *value)
{
    ds_error *error = ds_error_of(parser->ctx);
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (const ds_field *field = fields; field->name; field++) {
        if (!field->is_statistic && !is_dependency(field)) {
            g_ptr_array_add(names, (char *)field->name);
        }
    }
    ds_hint hint = ds_did_you_mean(key, (const char *const *)names->pdata, names->len);
    g_ptr_array_add(names, nullptr);
    g_autofree char *known = g_strjoinv(", ", (char **)names->pdata);

    ds_error_set(error, DS_BAD_INPUT, "unknown key%s\n  %s%s: %s", hint.text,
                 parser->type_name ? parser->type_name : "expected",
                 parser->type_name ? " accepts" : " one of", *known ? known : "nothing");
    return prefix_error_key(parser->key_path, key, value, error);
}

bool read_fields(const struct field_parser *parser, const ds_field *fields, const ds_value *map,
                 void *out)
{
    ds_error *error = ds_error_of(parser->ctx);

    if (ds_type_of(map) != DS_VALUE_MAP && ds_type_of(map) != DS_VALUE_NULL) {
        return ds_value_refuse(map, error, "%s%sexpected a map of `key: value`",
                               parser->key_path ? parser->key_path : "",
                               parser->key_path && *parser->key_path ? ": " : "");
    }
    for (size_t i = 0; i < ds_length(map); i++) {
        const char *key = ds_key(map, i);

        if (!find_field(fields, key) && !(parser->type_name && is_component_key(key))) {
            return reject_unknown_key(parser, fields, key, ds_item(map, i));
        }
        if (find_field_value(fields, map, key) != ds_item(map, i)) {
            ds_error_set(error, DS_BAD_INPUT, "given twice, in different spellings");
            return prefix_error_key(parser->key_path, key, ds_item(map, i), error);
        }
    }
    for (const ds_field *field = fields; field->name; field++) {
        if (!field->is_statistic &&
            !read_field(parser, field, map, find_field_value(fields, map, field->name),
                        (char *)out + field->offset)) {
            return false;
        }
    }
    return true;
}

bool ds_fields_read(ds_context *ctx, const ds_field *fields, const ds_value *map,
                    const char *key_path, void *out)
{
    g_autofree ds_field *flat = flatten_fields(fields);
    DS_AUTO ds_value *resolved = ds_new_map();

    return read_fields(&(struct field_parser){.ctx = ctx,
                                              .key_path = key_path ? key_path : "",
                                              .resolved = resolved},
                       flat, map, out);
}

bool ds_is_set(const ds_context *ctx, const char *key)
{
    const ds_field *field = find_field(ctx->component->type->fields, key);
    const ds_value *given = find_setting(ctx->component, key);

    /* A result's graph lists the defaults, and must run as the original did. */
    bool is_default = field && !ctx->component->is_command && has_default(field) &&
                      g_strcmp0(ds_as_text(given), field->fallback) == 0;
    return ds_type_of(given) != DS_VALUE_NULL && !is_default;
}

bool ds_is_overridden(const ds_context *ctx, const char *key)
{
    return get_value_origin(find_setting(ctx->component, key)) == ORIGIN_OVERRIDE;
}
