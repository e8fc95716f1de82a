/* Parses TE-CCL's sentences, ignoring letter case and leading spaces. Each scan_ function advances
 * `*cursor` past what it matches. */
#include "read.h"

static bool scan_literal(const char **cursor, const char *literal)
{
    size_t length = strlen(literal);

    while (**cursor == ' ') {
        ++*cursor;
    }
    if (strncasecmp(*cursor, literal, length) != 0) {
        return false;
    }
    *cursor += length;
    return true;
}

static bool scan_integer(const char **cursor, const char *prefix, uint32_t *value)
{
    char *end = nullptr;

    if (!scan_literal(cursor, prefix)) {
        return false;
    }
    while (**cursor == ' ') {
        ++*cursor;
    }
    if (!g_ascii_isdigit(**cursor)) {
        return false;
    }
    uint64_t number = g_ascii_strtoull(*cursor, &end, 10);
    *cursor = end;
    *value = (uint32_t)number;
    return number < DS_NONE;
}

/* Parses "SRC->DST [with volume V] in epoch E [via switches A->B...]". */
static bool parse_hop(struct flow_set *set, const char *text, struct flow *flow)
{
    if (!scan_integer(&text, "", &flow->src) || !scan_integer(&text, "->", &flow->dst)) {
        return false;
    }
    flow->volume = 1;
    if (scan_literal(&text, "with volume")) {
        char *end = nullptr;
        flow->volume = g_ascii_strtod(text, &end);
        text = end;
    }
    if (!(flow->volume > 0 && flow->volume < 1e9) ||
        !scan_integer(&text, "in epoch", &flow->epoch)) {
        return false;
    }
    flow->first_switch = (uint32_t)set->switches.count;
    while (text[strspn(text, " ")] != '\0') {
        const char *prefix = flow->switch_count == 0 ? "via switches" : "->";
        if (!scan_integer(&text, prefix, DS_PUSH(set->import->ctx, &set->switches))) {
            return false;
        }
        flow->switch_count++;
    }
    return true;
}

static bool add_flow(struct flow_set *set, const char *hop, struct flow flow)
{
    if (!hop || !parse_hop(set, hop, &flow)) {
        return REPORT_MALFORMED(set->import,
                                "expected a hop like '0->1 [with volume 0.5] in epoch 2 [via "
                                "switches 4]', not '%.100s'",
                                hop ? hop : "");
    }
    if (flow.src == flow.dst) {
        return REPORT_INCORRECT(set->import, "GPU %u sends to itself", flow.src);
    }
    flow.index = (uint32_t)set->flows.count;
    *DS_PUSH(set->import->ctx, &set->flows) = flow;
    return true;
}

bool parse_flow_list(struct flow_set *set, const json_t *sentences)
{
    for (uint32_t i = 0; i < json_array_size(sentences); i++) {
        const char *text = json_string_value(json_array_get(sentences, i));
        struct flow flow = {.text = text};
        SET_LOCATION(set->import, ": flow %u", i + 1);
        if (!text || !scan_integer(&text, "Chunk", &flow.chunk) ||
            !scan_integer(&text, "from", &flow.origin) || !scan_literal(&text, "traveled over")) {
            return REPORT_MALFORMED(
                set->import,
                "expected a string like 'Chunk 0 from 1 traveled over 1->2 in epoch 0'");
        }
        flow.target = flow.origin;
        if (!add_flow(set, text, flow)) {
            return false;
        }
    }
    return true;
}

bool parse_demand_key(struct import *import, const char *key, struct flow *demand)
{
    *demand = (struct flow){.text = key};
    set_demand_location(import, key);
    if (!scan_integer(&key, "Demand at", &demand->target) ||
        !scan_integer(&key, "for chunk", &demand->chunk) ||
        !scan_integer(&key, "from", &demand->origin)) {
        return REPORT_MALFORMED(import, "expected a key like 'Demand at 1 for chunk 1 from 0'");
    }
    return true;
}

/* Each hop of `path` is a sentence, or [epoch, sentence]. */
static void parse_path(struct flow_set *set, const json_t *path, struct flow demand)
{
    expect_list(set->import, path, "a path");
    demand.path_start = (uint32_t)set->flows.count;
    for (size_t i = 0; i < json_array_size(path); i++) {
        const json_t *hop = json_array_get(path, i);
        add_flow(set, json_string_value(json_is_array(hop) ? json_array_get(hop, 1) : hop), demand);
    }
}

/* The value of a demand is one path of sentences, or a list of paths. */
bool parse_chunk_paths(struct flow_set *set, json_t *demands)
{
    for (void *entry = json_object_iter(demands); entry;
         entry = json_object_iter_next(demands, entry)) {
        const json_t *paths = json_object_iter_value(entry);
        struct flow demand;
        if (!parse_demand_key(set->import, json_object_iter_key(entry), &demand) ||
            !expect_list(set->import, paths, "a demand")) {
            return false;
        }
        if (json_is_string(json_array_get(paths, 0))) {
            parse_path(set, paths, demand);
            continue;
        }
        for (size_t i = 0; i < json_array_size(paths); i++) {
            parse_path(set, json_array_get(paths, i), demand);
        }
    }
    return !set->import->has_failed;
}
