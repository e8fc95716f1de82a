/* The YAML reader. It consumes libyaml's event stream, so it can enforce its limits before deep
 * nesting or alias expansion uses any memory. libyaml detects and decodes the encoding. */
#include "value_internal.h"

#include <desim/file.h>
#include <string.h>
#include <yaml.h>

enum {
    MAX_FILE_BYTES = 64 << 20,
    MAX_DEPTH = 64,
    MAX_QUOTED_LENGTH = 100,
    MAX_ALIAS_BYTES = 64 << 20, /* the memory that anchors and aliases may copy */
    VALUE_BYTES = 128,          /* the approximate size of one value */
};

struct yaml_reader {
    yaml_parser_t parser;
    yaml_event_t event;
    const char *source;
    ds_value *anchors; /* a map, by name */
    size_t copied_bytes;
    ds_error *error;
};

static uint32_t get_event_line(const struct yaml_reader *reader)
{
    return (uint32_t)reader->event.start_mark.line + 1;
}

static bool reject_event(struct yaml_reader *reader, const char *message)
{
    return ds_error_set(reader->error, DS_BAD_INPUT, "%s:%u: %s", reader->source,
                        get_event_line(reader), message);
}

/* Quotes the line, since the cause is often a character that an editor does not show. */
static bool report_syntax_error(struct yaml_reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    const char *text = (const char *)parser->input.string.start;
    size_t size = (size_t)(parser->input.string.end - parser->input.string.start);
    /* A decoding error has a byte offset; any other error has a line. */
    bool is_decoding_error = parser->error == YAML_READER_ERROR;
    size_t end_offset = is_decoding_error ? parser->problem_offset : size;
    size_t end_line = is_decoding_error ? SIZE_MAX : parser->problem_mark.line;
    size_t line_offset = 0;
    size_t line = 0;

    for (size_t i = 0; i < MIN(end_offset, size) && line < end_line; i++) {
        if (text[i] == '\n') {
            line_offset = i + 1;
            line++;
        }
    }
    g_autofree char *quoted =
        g_strndup(text + line_offset, MIN(size - line_offset, MAX_QUOTED_LENGTH));
    quoted[strcspn(quoted, "\r\n")] = '\0';
    g_autofree char *escaped = g_strescape(quoted, "\"\\");
    const char *cause = parser->problem;

    if (quoted[strspn(quoted, " ")] == '\t') {
        cause = "found a tab, where YAML indents with spaces";
    } else if (strstr(quoted, "\xc2\xa0")) {
        cause = "found a no-break space, where YAML needs a plain one";
    } else if (is_decoding_error && !g_utf8_validate(quoted, -1, nullptr)) {
        cause = "this is not UTF-8 text; save the file as UTF-8";
    }
    return ds_error_set(reader->error, DS_BAD_INPUT, "%s:%zu: not valid YAML: %s%s%s",
                        reader->source, line + 1, cause, *escaped ? "\n  in: " : "", escaped);
}

static bool parse_next_event(struct yaml_reader *reader)
{
    yaml_event_delete(&reader->event);
    if (!yaml_parser_parse(&reader->parser, &reader->event)) {
        return report_syntax_error(reader);
    }
    return true;
}

/* Counts a value that is about to be copied to `depth` against the limits. */
static bool account_for_copy(struct yaml_reader *reader, const ds_value *value, unsigned depth)
{
    reader->copied_bytes += VALUE_BYTES + (ds_as_text(value) ? strlen(ds_as_text(value)) : 0);
    if (reader->copied_bytes > MAX_ALIAS_BYTES || depth > MAX_DEPTH) {
        return reject_event(reader, "aliases expand past the limit of 64 MiB or 64 levels");
    }
    for (size_t i = 0; i < ds_length(value); i++) {
        reader->copied_bytes += ds_key(value, i) ? strlen(ds_key(value, i)) : 0;
        if (!account_for_copy(reader, ds_item(value, i), depth + 1)) {
            return false;
        }
    }
    return true;
}

static ds_value *read_alias(struct yaml_reader *reader, unsigned depth)
{
    const ds_value *target = ds_get(reader->anchors, (const char *)reader->event.data.alias.anchor);

    if (!target) {
        reject_event(reader, "this alias names no finished anchor; quote text that starts with *");
        return nullptr;
    }
    return account_for_copy(reader, target, depth) ? ds_value_copy(target) : nullptr;
}

bool is_yaml_null(const char *text)
{
    return !*text || strcmp(text, "~") == 0 || g_ascii_strcasecmp(text, "null") == 0;
}

/* Returns the scalar, or the empty container, that `event` starts. */
static ds_value *create_node(const yaml_event_t *event)
{
    if (event->type != YAML_SCALAR_EVENT) {
        return event->type == YAML_SEQUENCE_START_EVENT ? ds_new_list() : ds_new_map();
    }
    const char *text = (const char *)event->data.scalar.value;
    bool is_plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;

    return is_plain && is_yaml_null(text) ? ds_new_null() : ds_new_text("%s", text);
}

static ds_value *read_value(struct yaml_reader *reader, unsigned depth);

static bool read_items(struct yaml_reader *reader, ds_value *list, unsigned depth)
{
    while (parse_next_event(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT) {
            return true;
        }
        ds_value *item = read_value(reader, depth + 1);
        if (!item) {
            return false;
        }
        ds_append(list, item);
    }
    return false;
}

/* The merge key `<<`: copies the missing keys from `source`, a map or a list of maps. */
static void merge_missing_keys(ds_value *map, const ds_value *source)
{
    for (size_t i = 0; i < ds_length(source); i++) {
        if (!ds_key(source, i)) {
            merge_missing_keys(map, ds_item(source, i));
        } else if (!ds_get(map, ds_key(source, i))) {
            ds_put(map, ds_key(source, i), ds_value_copy(ds_item(source, i)));
        }
    }
}

static bool read_entry(struct yaml_reader *reader, ds_value *map, unsigned depth)
{
    if (reader->event.type != YAML_SCALAR_EVENT) {
        return reject_event(reader, "expected a scalar as the key");
    }
    g_autofree char *key = g_strdup((const char *)reader->event.data.scalar.value);
    uint32_t line = get_event_line(reader);

    if (ds_get(map, key)) {
        g_autofree char *message =
            g_strdup_printf("'%.80s' is given twice; the first is on line %u", key,
                            get_source_line(ds_get(map, key)));
        return reject_event(reader, message);
    }
    ds_value *item = parse_next_event(reader) ? read_value(reader, depth + 1) : nullptr;
    if (item) {
        set_source_location(ds_put(map, key, item), reader->source, line);
    }
    return item != nullptr;
}

static bool read_entries(struct yaml_reader *reader, ds_value *map, unsigned depth)
{
    while (parse_next_event(reader)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT) {
            DS_AUTO ds_value *merged = ds_take(map, "<<");
            merge_missing_keys(map, merged);
            return true;
        }
        if (!read_entry(reader, map, depth)) {
            return false;
        }
    }
    return false;
}

static char *copy_event_anchor(const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return g_strdup((const char *)event->data.scalar.anchor);
    case YAML_SEQUENCE_START_EVENT:
        return g_strdup((const char *)event->data.sequence_start.anchor);
    default:
        return g_strdup((const char *)event->data.mapping_start.anchor);
    }
}

/* Reads the value that starts with the current event. */
static ds_value *read_value(struct yaml_reader *reader, unsigned depth)
{
    yaml_event_type_t type = reader->event.type;

    if (depth > MAX_DEPTH) {
        reject_event(reader, "nested past the limit of 64 levels");
        return nullptr;
    }
    if (type == YAML_ALIAS_EVENT) {
        return read_alias(reader, depth);
    }
    g_autofree char *anchor = copy_event_anchor(&reader->event);
    ds_value *value = create_node(&reader->event);

    set_source_location(value, reader->source, get_event_line(reader));
    if ((type == YAML_SEQUENCE_START_EVENT && !read_items(reader, value, depth)) ||
        (type == YAML_MAPPING_START_EVENT && !read_entries(reader, value, depth)) ||
        (anchor && !account_for_copy(reader, value, depth))) {
        ds_value_free(value);
        return nullptr;
    }
    if (anchor) {
        ds_put(reader->anchors, anchor, ds_value_copy(value));
    }
    return value;
}

static ds_value *read_stream(struct yaml_reader *reader)
{
    DS_AUTO ds_value *root = ds_new_null();

    set_source_location(root, reader->source, 1);
    while (parse_next_event(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT) {
            return g_steal_pointer(&root);
        }
        if (reader->event.type != YAML_DOCUMENT_START_EVENT) {
            continue;
        }
        DS_AUTO ds_value *document = parse_next_event(reader) ? read_value(reader, 0) : nullptr;
        if (!document) {
            return nullptr;
        }
        if (ds_type_of(document) == DS_VALUE_NULL) {
            continue;
        }
        if (ds_type_of(root) != DS_VALUE_NULL) {
            ds_value_refuse(document, reader->error, "a second YAML document; expected one");
            return nullptr;
        }
        ds_value_free(root);
        root = g_steal_pointer(&document);
    }
    return nullptr;
}

ds_value *ds_yaml_parse(const char *text, size_t size, const char *source, ds_error *error)
{
    DS_AUTO ds_value *anchors = ds_new_map();
    struct yaml_reader reader = {
        .source = g_intern_string(source), .anchors = anchors, .error = error};

    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text, size);
    ds_value *root = read_stream(&reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    return root;
}

ds_value *ds_yaml_read(const char *path, ds_error *error)
{
    size_t size = 0;
    g_autofree char *text = ds_file_read(path, MAX_FILE_BYTES, &size, error);

    return text ? ds_yaml_parse(text, size, path, error) : nullptr;
}
