/* A recursive-descent evaluator for this grammar:
 *
 *     sum     = product {("+" | "-") product}
 *     product = factor {("*" | "/") factor}
 *     factor  = ("-" factor | "(" sum ")" | operand) ["^" factor]
 *     operand = quantity | identifier | ("ceil" | "floor" | "baseline") "(" sum ")"
 */
#include "formula.h"

#include "plugins/common/csv_table.h"
#include <glib.h>
#include <math.h>
#include <string.h>

/* These limits stop variables that refer to each other cyclically or expand exponentially. */
enum { MAX_DEPTH = 64, MAX_FACTOR_COUNT = 10000 };

struct parser {
    const char *cursor;
    const struct formula_scope *scope;
    struct formula_result result;
    int depth, factor_count;
};

static double parse_sum(struct parser *parser, char terminator);

/* Skips white space, and consumes the next character if it is `symbol`. */
static bool accept_symbol(struct parser *parser, char symbol)
{
    while (g_ascii_isspace(*parser->cursor)) {
        parser->cursor++;
    }
    if (*parser->cursor != symbol) {
        return false;
    }
    if (symbol != '\0') {
        parser->cursor++;
    }
    return true;
}

static double evaluate_identifier(struct parser *parser, const char *name)
{
    const struct formula_scope *scope = parser->scope;
    g_autofree char *variable_key = g_strconcat("$", name, nullptr);
    const char *definition = ds_as_text(ds_get(scope->settings, variable_key));

    if (definition) {
        const char *saved_cursor = parser->cursor;

        parser->cursor = definition;
        double value = parse_sum(parser, '\0');
        parser->cursor = saved_cursor;
        return value;
    }
    const ds_value *candidates[] = {ds_lookup(ds_get(scope->result, "results"), name),
                                    ds_get(scope->result, name),
                                    ds_lookup(ds_lookup(scope->result, "graph.components"), name),
                                    ds_get(scope->settings, name)};

    for (size_t i = 0; i < G_N_ELEMENTS(candidates); i++) {
        double value = ds_type_of(candidates[i]) == DS_VALUE_TEXT
                           ? parse_any_quantity(ds_as_text(candidates[i])).value
                           : ds_as_real(candidates[i]);

        if (!isnan(value)) {
            return value;
        }
    }
    if (!*parser->result.undefined_name) {
        g_strlcpy(parser->result.undefined_name, name, sizeof parser->result.undefined_name);
    }
    return NAN;
}

/* The cursor is after the opening parenthesis. */
static double parse_call(struct parser *parser, const char *function_name)
{
    static const struct formula_scope empty_scope = {};
    const struct formula_scope *scope = parser->scope;

    if (strcmp(function_name, "baseline") == 0) {
        parser->scope = scope->baseline ? scope->baseline : &empty_scope;
        double value = parse_sum(parser, ')');
        parser->scope = scope;
        return value;
    }
    if (strcmp(function_name, "ceil") == 0) {
        return ceil(parse_sum(parser, ')'));
    }
    parser->result.is_malformed |= strcmp(function_name, "floor") != 0;
    return floor(parse_sum(parser, ')'));
}

static double parse_operand(struct parser *parser)
{
    const char *start = parser->cursor;
    bool is_quantity = g_ascii_isdigit(*start) || *start == '.';
    char *end = (char *)start;

    if (is_quantity) {
        g_ascii_strtod(start, &end);
    }
    while (g_ascii_isalnum(*end) || *end == '_' || *end == '.') {
        end++;
    }
    /* The slash in a rate such as 1GB/s is not a division. */
    if (is_quantity && g_ascii_tolower(end[-1]) == 'b' && g_str_has_prefix(end, "/s") &&
        !g_ascii_isalnum(end[2])) {
        end += strlen("/s");
    }
    g_autofree char *token = g_strndup(start, (size_t)(end - start));

    parser->cursor = end;
    if (is_quantity || !*token) {
        double value = parse_any_quantity(token).value;

        parser->result.is_malformed |= isnan(value);
        return value;
    }
    if (accept_symbol(parser, '(')) {
        return parse_call(parser, token);
    }
    return evaluate_identifier(parser, token);
}

static double parse_factor(struct parser *parser)
{
    double value = NAN;

    if (parser->depth == MAX_DEPTH || parser->factor_count > MAX_FACTOR_COUNT) {
        parser->result.is_malformed = true;
        return NAN;
    }
    parser->factor_count++;
    parser->depth++;
    if (accept_symbol(parser, '-')) {
        value = -parse_factor(parser);
    } else if (accept_symbol(parser, '(')) {
        value = parse_sum(parser, ')');
    } else {
        value = parse_operand(parser);
    }
    if (accept_symbol(parser, '^')) {
        value = pow(value, parse_factor(parser));
    }
    parser->depth--;
    return value;
}

static double parse_product(struct parser *parser)
{
    for (double value = parse_factor(parser);;) {
        if (accept_symbol(parser, '*')) {
            value *= parse_factor(parser);
        } else if (accept_symbol(parser, '/')) {
            value /= parse_factor(parser);
        } else {
            return value;
        }
    }
}

/* Also consumes `terminator`, which must follow the sum. */
static double parse_sum(struct parser *parser, char terminator)
{
    for (double value = parse_product(parser);;) {
        if (accept_symbol(parser, '+')) {
            value += parse_product(parser);
        } else if (accept_symbol(parser, '-')) {
            value -= parse_product(parser);
        } else {
            parser->result.is_malformed |= !accept_symbol(parser, terminator);
            return value;
        }
    }
}

struct formula_result evaluate_formula(const char *formula, const struct formula_scope *scope)
{
    struct parser parser = {.cursor = formula, .scope = scope};
    double value = parse_sum(&parser, '\0');

    parser.result.value = parser.result.is_malformed || !isfinite(value) ? NAN : value;
    return parser.result;
}
