/* Determines the operation of a TE-CCL file. An all-gather is read from the flow list. An
 * all-to-all is read from the chunk paths, because the flow list merges equal fractions. A fork of
 * TE-CCL writes all-to-all in unsplit chunks, with one path per demand, and names the operation in
 * "0-Collective". */
#include "read.h"

#include "plugins/common/pair_key.h"

/* TE-CCL's keys start with a number that varies between versions, as in "7-Flows". */
static json_t *find_member_by_suffix(json_t *object, const char *lowercase_suffix)
{
    for (void *entry = json_object_iter(object); entry;
         entry = json_object_iter_next(object, entry)) {
        g_autofree char *key = g_ascii_strdown(json_object_iter_key(entry), -1);
        if (g_str_has_suffix(key, lowercase_suffix)) {
            return json_object_iter_value(entry);
        }
    }
    return nullptr;
}

/* Whether a demand has a list of paths, as the fractions of an all-to-all do. */
static bool has_fractional_paths(json_t *demands)
{
    for (void *entry = json_object_iter(demands); entry;
         entry = json_object_iter_next(demands, entry)) {
        if (json_is_array(json_array_get(json_object_iter_value(entry), 0))) {
            return true;
        }
    }
    return false;
}

/* Accepts any spelling: "AllToAll", "all_to_all", "Collective.ALLTOALL". */
static ds_op parse_operation(struct import *import, const json_t *name)
{
    const char *text = json_is_string(name) ? json_string_value(name) : "";
    g_autoptr(GString) letters = g_string_new("");

    for (const char *character = text; *character; character++) {
        if (g_ascii_isalpha(*character)) {
            g_string_append_c(letters, g_ascii_tolower(*character));
        }
    }
    if (g_str_has_suffix(letters->str, "alltoall")) {
        return DS_ALLTOALL;
    }
    if (!g_str_has_suffix(letters->str, "allgather")) {
        clear_location(import);
        REPORT_MALFORMED(import, "0-Collective must be allgather or alltoall, not '%.40s'", text);
    }
    return DS_ALLGATHER;
}

/* `demanded_chunks` is a set of (origin, chunk) pairs. */
static bool are_all_flows_demanded(const struct flow_set *flow_list, GHashTable *demanded_chunks)
{
    for (size_t i = 0; i < flow_list->flows.count; i++) {
        const struct flow *flow = &flow_list->flows.items[i];
        if (!g_hash_table_contains(demanded_chunks, make_pair_key(flow->origin, flow->chunk))) {
            return false;
        }
    }
    return flow_list->flows.count > 0;
}

/* For unsplit chunks. A chunk of an all-gather has several targets, and every origin has a chunk 0;
 * a chunk of an all-to-all has one target. Only an all-gather may omit demands. */
static ds_op infer_operation(const struct flow_set *flow_list, json_t *demands)
{
    g_autoptr(GHashTable) demanded_chunks = g_hash_table_new(nullptr, nullptr);
    struct flow first = {};
    struct flow demand;
    bool has_several_origins = false;
    bool has_several_targets = false;
    bool has_shared_chunk = false;
    bool has_only_two_gpus = true;

    for (void *entry = json_object_iter(demands); entry;
         entry = json_object_iter_next(demands, entry)) {
        parse_demand_key(flow_list->import, json_object_iter_key(entry), &demand);
        if (!first.text) {
            first = demand;
        }
        has_several_origins |= demand.origin != first.origin;
        has_several_targets |= demand.target != first.target;
        has_only_two_gpus &= (demand.origin == first.origin && demand.target == first.target) ||
                             (demand.origin == first.target && demand.target == first.origin);
        if (!g_hash_table_add(demanded_chunks, make_pair_key(demand.origin, demand.chunk))) {
            has_shared_chunk = true;
        }
    }
    if (!are_all_flows_demanded(flow_list, demanded_chunks)) {
        return DS_ALLGATHER;
    }
    if (has_only_two_gpus) {
        void *lower_gpu_chunk_0 = make_pair_key(MIN(first.origin, first.target), 0);
        return g_hash_table_contains(demanded_chunks, lower_gpu_chunk_0) ? DS_ALLGATHER
                                                                         : DS_ALLTOALL;
    }
    if (!has_several_origins || !has_several_targets) {
        clear_location(flow_list->import);
        REPORT_MALFORMED(flow_list->import,
                         "all demands have one %s; expected allgather or alltoall",
                         has_several_origins ? "destination" : "origin");
    }
    return has_shared_chunk ? DS_ALLGATHER : DS_ALLTOALL;
}

static int compare_flows_by_hop(const void *left, const void *right)
{
    const struct flow *a = left;
    const struct flow *b = right;
    const uint32_t a_keys[] = {a->origin, a->chunk, a->epoch, a->src, a->dst};
    const uint32_t b_keys[] = {b->origin, b->chunk, b->epoch, b->src, b->dst};
    int order = 0;

    for (size_t i = 0; order == 0 && i < G_N_ELEMENTS(a_keys); i++) {
        order = ds_compare(a_keys[i], b_keys[i]);
    }
    return order;
}

/* Unsplit chunks are never merged, so the flow list must hold exactly the hops of the paths. */
static bool check_flows_match_paths(struct flow_set *flow_list, struct flow_set *paths)
{
    struct import *import = paths->import;

    qsort(flow_list->flows.items, flow_list->flows.count, sizeof(struct flow),
          compare_flows_by_hop);
    qsort(paths->flows.items, paths->flows.count, sizeof(struct flow), compare_flows_by_hop);
    for (size_t i = 0; i < paths->flows.count; i++) {
        const struct flow *hop = &paths->flows.items[i];
        if (!bsearch(hop, flow_list->flows.items, flow_list->flows.count, sizeof *hop,
                     compare_flows_by_hop)) {
            set_demand_location(import, hop->text);
            return REPORT_INCORRECT(import, "no flow carries the chunk over %u->%u in epoch %u",
                                    hop->src, hop->dst, hop->epoch);
        }
    }
    if (flow_list->flows.count != paths->flows.count) {
        clear_location(import);
        return REPORT_MALFORMED(import,
                                "the file lists %zu flows, but its chunk paths have %zu hops",
                                flow_list->flows.count, paths->flows.count);
    }
    return true;
}

static bool read_alltoall(struct flow_set *flow_list, json_t *demands)
{
    struct flow_set paths = {.import = flow_list->import};

    if (json_object_size(demands) == 0) {
        clear_location(paths.import);
        return REPORT_MALFORMED(paths.import,
                                "an all-to-all needs its demands, under 8-Chunk paths");
    }
    if (!parse_chunk_paths(&paths, demands) ||
        !translate_alltoall(&paths, json_object_size(demands))) {
        return false;
    }
    if (has_fractional_paths(demands) || flow_list->flows.count == 0) {
        return true;
    }
    return check_flows_match_paths(flow_list, &paths);
}

bool is_teccl_schedule(json_t *root)
{
    return find_member_by_suffix(root, "flows") || find_member_by_suffix(root, "chunk paths");
}

bool read_teccl_schedule(struct import *import, json_t *root)
{
    const json_t *sentences = find_member_by_suffix(root, "flows");
    const json_t *op_name = find_member_by_suffix(root, "collective");
    json_t *demands = find_member_by_suffix(root, "chunk paths");
    struct flow_set flow_list = {.import = import};
    ds_op op = DS_ALLTOALL;

    import->format_name = "TE-CCL";
    import->send_count = json_array_size(sentences);
    if (!expect_list(import, sentences, "7-Flows") || !parse_flow_list(&flow_list, sentences)) {
        return false;
    }
    if (op_name) {
        op = parse_operation(import, op_name);
    } else if (!has_fractional_paths(demands)) {
        op = infer_operation(&flow_list, demands);
    }
    if (import->has_failed) {
        return false;
    }
    return op == DS_ALLTOALL ? read_alltoall(&flow_list, demands) : translate_allgather(&flow_list);
}
