/* Translates the key `traffic`, which is NAME or NAME(PARAMETERS). As in BookSim2, the parameters
 * are one value or one brace list, whose items may be nested lists:
 *   hotspot({{0,5},{1,3}})   nodes 0 and 5, with weights 1 and 3
 *   hotspot({0,5})           node 0, with weight 5
 *   background({{0,5}})      uniform over all nodes but 0 and 5
 *   tornado({k,n,xr})        likewise neighbor; each defaults to the key of that name
 *   randperm(seed) */
#include "translation.h"

#include <glib.h>
#include <math.h>
#include <string.h>

enum { MAX_NODE_COUNT = 1 << 20 };

/* Splits a brace list; any other text is one item. BookSim2 continues past the closing
 * brace, but takes an item only where a comma or an unmatched brace ends it. */
static ds_texts split_list(ds_context *ctx, const char *text, bool *has_unread_text)
{
    ds_texts items = {};
    const char *start = text + 1;
    int depth = 0;

    if (*text != '{') {
        if (*text) {
            *DS_PUSH(ctx, &items) = text;
        }
        return items;
    }
    for (const char *delimiter = strpbrk(start, "{,}"); delimiter;
         delimiter = strpbrk(delimiter + 1, "{,}")) {
        if (*delimiter == '{') {
            depth++;
        } else if (depth > 0 && *delimiter == '}') {
            depth--;
        } else if (depth == 0) {
            if (delimiter > start) {
                *DS_PUSH(ctx, &items) = ds_printf(ctx, "%.*s", (int)(delimiter - start), start);
            }
            start = delimiter + 1;
        }
    }
    *has_unread_text |= *start != '\0';
    return items;
}

struct pattern_call {
    const struct translation *translation;
    const char *name;
    ds_texts parameters;
    size_t next_index; /* of the first parameter that has not been read */
    bool has_unread_text;
};

/* As in BookSim2, the number ends at a comma. */
static int32_t parse_integer(struct pattern_call *call, const char *text, int32_t minimum)
{
    size_t length = strcspn(text, ",");
    g_autofree char *digits = g_strndup(text, length);
    gint64 number = minimum;

    call->has_unread_text |= text[length] != '\0';
    if (!g_ascii_string_to_signed(digits, 10, minimum, INT32_MAX, &number, nullptr)) {
        reject_key(call->translation, "traffic", "expected an integer of %d or more, not '%.40s'",
                   minimum, text);
    }
    return (int32_t)number;
}

/* Returns the items of the next parameter, or none after the last. */
static ds_texts read_list(struct pattern_call *call)
{
    if (call->next_index == call->parameters.count) {
        return (ds_texts){};
    }
    return split_list(call->translation->ctx, call->parameters.items[call->next_index++],
                      &call->has_unread_text);
}

/* Returns the next parameter, or the value of `key` after the last. */
static uint32_t read_parameter(struct pattern_call *call, const char *key, int32_t minimum)
{
    if (call->next_index == call->parameters.count) {
        return read_count(call->translation, key, (uint32_t)minimum, INT32_MAX);
    }
    return (uint32_t)parse_integer(call, call->parameters.items[call->next_index++], minimum);
}

static uint32_t count_nodes(const struct translation *translation)
{
    double count =
        pow(read_count(translation, "k", 1, MAX_NODE_COUNT), read_count(translation, "n", 1, 20));

    if (g_ascii_strcasecmp(get_config_text(translation, "topology"), "anynet") == 0 ||
        count > MAX_NODE_COUNT) {
        reject_key(translation, "traffic",
                   "modelled only for k^n nodes, up to 2^20; name the destinations with "
                   "hotspot({{NODE,...}})");
        return 1;
    }
    return (uint32_t)count;
}

/* A node is listed once for each unit of weight. A missing weight is the last one, and a negative
 * node is a random one. */
static ds_value *read_hotspots(struct pattern_call *call)
{
    const struct translation *translation = call->translation;
    ds_texts nodes = read_list(call), weights = read_list(call);
    ds_random random = {ds_hash(read_count(translation, "seed", 0, UINT32_MAX))};
    ds_value *list = ds_new_list();
    int64_t weight = 1;

    if (call->parameters.count == 0) {
        *DS_PUSH(translation->ctx, &nodes) = "-1";
    }
    call->has_unread_text |= weights.count > nodes.count;
    for (size_t i = 0; i < nodes.count; i++) {
        int64_t node = parse_integer(call, nodes.items[i], INT32_MIN);

        node = node < 0 ? ds_random_below(&random, count_nodes(translation)) : node;
        weight = i < weights.count ? parse_integer(call, weights.items[i], 1) : weight;
        if (nodes.count > 1 && (int64_t)ds_length(list) + weight > MAX_NODE_COUNT) {
            reject_key(translation, "traffic", "the weights add up to more than 2^20");
            break;
        }
        for (int64_t copy = 0; copy < (nodes.count > 1 ? weight : 1); copy++) {
            ds_append(list, ds_new_integer(node));
        }
    }
    if (nodes.count == 1 && weights.count == 1) {
        ds_note(translation->ctx,
                "traffic = %s is one node and its weight, as in BookSim2; two nodes are "
                "written hotspot({{0,5}})",
                get_config_text(translation, "traffic"));
    }
    return list;
}

/* Returns all nodes except those of the first parameter. */
static ds_value *read_background(struct pattern_call *call)
{
    const struct translation *translation = call->translation;
    ds_texts excluded = read_list(call);
    uint32_t node_count = count_nodes(translation);
    bool *is_excluded = DS_NEW(translation->ctx, bool, node_count);
    ds_value *list = ds_new_list();

    if (call->parameters.count == 0) {
        reject_key(translation, "traffic",
                   "expected the excluded nodes, as in background({{0,5}})");
    }
    for (size_t i = 0; i < excluded.count; i++) {
        uint32_t node = (uint32_t)parse_integer(call, excluded.items[i], 0);

        if (node >= node_count) {
            reject_key(translation, "traffic", "there is no node %u", node);
            break;
        }
        is_excluded[node] = true;
    }
    for (uint32_t node = 0; node < node_count; node++) {
        if (!is_excluded[node]) {
            ds_append(list, ds_new_integer(node));
        }
    }
    return list;
}

static ds_value *read_radices(struct pattern_call *call)
{
    int64_t radix = read_parameter(call, "k", 1);
    uint32_t digit_count = read_parameter(call, "n", 1);
    ds_value *list = ds_new_list();

    radix *= read_parameter(call, "xr", 1);
    if (digit_count > 20) {
        reject_key(call->translation, "traffic", "expected at most 20 dimensions");
        return list;
    }
    for (uint32_t i = 0; i < digit_count; i++) {
        ds_append(list, ds_new_integer(radix));
    }
    return list;
}

/* The key is a list with an item for each traffic class, and there is one class. */
static struct pattern_call parse_call(const struct translation *translation)
{
    struct pattern_call call = {.translation = translation};
    ds_texts classes = split_list(translation->ctx, get_config_text(translation, "traffic"),
                                  &call.has_unread_text);
    const char *text = classes.count > 0 ? classes.items[0] : "";
    const char *open_parenthesis = strchr(text, '('), *close_parenthesis = strrchr(text, ')');

    call.has_unread_text |= classes.count > 1;
    call.name = ds_printf(translation->ctx, "%.*s", (int)strcspn(text, "("), text);
    if (open_parenthesis && (!close_parenthesis || close_parenthesis < open_parenthesis ||
                             close_parenthesis[1] != '\0')) {
        reject_key(translation, "traffic", "expected NAME or NAME(PARAMETERS)");
    } else if (open_parenthesis) {
        int length = (int)(close_parenthesis - open_parenthesis - 1);

        text = ds_printf(translation->ctx, "%.*s", length, open_parenthesis + 1);
        call.parameters = split_list(translation->ctx, text, &call.has_unread_text);
    }
    return call;
}

void add_traffic_pattern(const struct translation *translation, ds_value *workload)
{
    static const char *const patterns[] = {"uniform", "transpose",  "bit-complement", "bit-reverse",
                                           "shuffle", "tornado",    "neighbour",      "hotspot",
                                           "hotspot", "permutation"};
    const char *booksim_names = "uniform, transpose, bitcomp, bitrev, shuffle, tornado, neighbor, "
                                "hotspot, background, randperm";
    struct pattern_call call = parse_call(translation);
    const char *pattern = patterns[find_choice(translation, "traffic", call.name, booksim_names)];

    put_value(translation, workload, "pattern", "traffic", ds_new_text("%s", pattern));
    ds_put(workload, "self", ds_new_bool(true));
    if (g_str_equal(pattern, "hotspot")) {
        bool is_background = g_ascii_strcasecmp(call.name, "background") == 0;

        put_value(translation, workload, "hotspots", "traffic",
                  is_background ? read_background(&call) : read_hotspots(&call));
        ds_put(workload, "hotspot_share", ds_new_integer(1));
    } else if (g_str_equal(pattern, "permutation")) {
        ds_put(workload, "permutation_seed", ds_new_integer(read_parameter(&call, "perm_seed", 0)));
        ds_note(translation->ctx,
                "randperm generates a different permutation than BookSim2 does from the same seed");
    } else if (g_str_equal(pattern, "tornado") || g_str_equal(pattern, "neighbour")) {
        put_value(translation, workload, "digits", "traffic, k, n, xr", read_radices(&call));
    }
    if (call.has_unread_text || call.next_index < call.parameters.count) {
        ds_note(translation->ctx,
                "traffic = %s has values that BookSim2 does not read, and nor does desim; "
                "parameters are one brace list, as in hotspot({{0,5},{1,3}})",
                get_config_text(translation, "traffic"));
    }
}
