/* The parser of BookSim2's configuration syntax. It also accepts a line end in place of `;`, and
 * upper-case keys, since neither is ambiguous. */
#include "config.h"

#include <desim/file.h>
#include <glib.h>
#include <string.h>

enum { MAX_FILE_BYTES = 1 << 20, MAX_KEY_COUNT = 1000, MAX_EXCERPT_BYTES = 40 };

struct scanner {
    const char *cursor, *source_name;
    uint32_t line; /* 0 on the command line */
    ds_error *error;
};

static bool is_comment(const char *text)
{
    return (text[0] == '/' && text[1] == '/') || text[0] == '#';
}

static void skip_whitespace_and_comments(struct scanner *scanner)
{
    while (g_ascii_isspace(*scanner->cursor) || is_comment(scanner->cursor)) {
        const char *text = scanner->cursor;

        if (is_comment(text)) {
            scanner->cursor += strcspn(text, "\r\n");
            continue;
        }
        if (scanner->line > 0 && (text[0] == '\n' || (text[0] == '\r' && text[1] != '\n'))) {
            scanner->line++;
        }
        scanner->cursor++;
    }
}

static bool report_syntax_error(const struct scanner *scanner, const char *expected,
                                const char *key)
{
    DS_AUTO ds_value *location = ds_new_null();
    size_t length = ds_min(strcspn(scanner->cursor, "\r\n"), MAX_EXCERPT_BYTES);
    g_autofree char *excerpt = g_utf8_make_valid(scanner->cursor, (gssize)length);
    g_autofree char *found = length > 0 ? g_strdup_printf("'%s'", excerpt) : g_strdup("nothing");

    ds_value_locate(location, scanner->source_name, scanner->line);
    return ds_value_refuse(location, scanner->error, "expected %s%s, but found %s", expected, key,
                           found);
}

/* Whitespace ends a value, except inside brackets or quotes. The quotes are removed. */
static char *scan_value(struct scanner *scanner)
{
    GString *value = g_string_new(nullptr);
    bool is_quoted = false;

    for (int depth = 0; !strchr("\r\n", *scanner->cursor); scanner->cursor++) {
        char character = *scanner->cursor;

        if (!is_quoted && strchr(depth > 0 ? ";=" : ";= \t", character)) {
            break;
        }
        if (character == '(' || character == '{') {
            depth++;
        } else if (character == ')' || character == '}') {
            depth--;
        }
        if (character == '"') {
            is_quoted = !is_quoted;
        } else if (is_quoted || !g_ascii_isspace(character)) {
            g_string_append_c(value, character);
        }
    }
    return g_string_free(value, FALSE);
}

static bool read_statement(struct scanner *scanner, ds_value *config)
{
    const struct scanner start = *scanner;
    size_t length = 0;

    while (g_ascii_isalnum(start.cursor[length]) || start.cursor[length] == '_') {
        length++;
    }
    if (length > 0 && ds_length(config) > MAX_KEY_COUNT) {
        return report_syntax_error(&start, "at most 1000 keys", "");
    }
    scanner->cursor += length;
    skip_whitespace_and_comments(scanner);
    if (length == 0 || *scanner->cursor != '=') {
        return report_syntax_error(&start, "'key = value;'", "");
    }
    scanner->cursor++;
    skip_whitespace_and_comments(scanner);

    g_autofree char *key = g_ascii_strdown(start.cursor, (gssize)length);
    g_autofree char *value = scan_value(scanner);
    uint32_t value_line = scanner->line;

    skip_whitespace_and_comments(scanner);
    if (*value == '\0' || *scanner->cursor == '=') {
        return report_syntax_error(&start, "one value for ", key);
    }
    if (*scanner->cursor != ';' && *scanner->cursor != '\0' && scanner->line == value_line) {
        return report_syntax_error(scanner, "';' after the value of ", key);
    }
    ds_value_locate(ds_put(config, key, ds_new_text("%s", value)), start.source_name, start.line);
    return true;
}

static bool read_statements(struct scanner scanner, ds_value *config)
{
    skip_whitespace_and_comments(&scanner);
    while (*scanner.cursor) {
        if (*scanner.cursor == ';') {
            scanner.cursor++;
        } else if (!read_statement(&scanner, config)) {
            return false;
        }
        skip_whitespace_and_comments(&scanner);
    }
    return true;
}

bool read_booksim_config(ds_value *config, const char *path, ds_error *error)
{
    g_autofree char *text = ds_text_read(path, MAX_FILE_BYTES, nullptr, error);

    if (!text) {
        return false;
    }
    return read_statements((struct scanner){text, path, 1, error}, config);
}

bool override_booksim_config(ds_value *config, const char *statements, ds_error *error)
{
    return read_statements((struct scanner){statements, "the command line", 0, error}, config);
}
