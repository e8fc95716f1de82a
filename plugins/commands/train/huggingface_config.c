/* Converts a config.json to the keys of a model file. It is interpreted as its family's
 * configuration class in transformers does. */
#include "train.h"
#include <glib.h>
#include <string.h>

/* Which layers have the sliding window, in a config.json without layer_types. */
enum window_rule {
    WINDOW_IN_ALL_LAYERS,
    WINDOW_FROM_MAX_WINDOW_LAYERS,
    WINDOW_IN_EVEN_LAYERS, /* below max_window_layers, if the family has that key */
};

/* The texts are YAML maps. */
struct model_family {
    const char *model_type;
    /* Every key of config.json that changes the family's cost, with its default. A null default is
     * derived from other keys. The family's class ignores any other key. */
    const char *defaults;
    const char *fixed_keys; /* of the model file, which no key of config.json changes */
    const char *aliases; /* from the names that a config.json may use to the keys in `defaults` */
    enum window_rule window_rule;
};

/* The defaults, aliases and layer rules of the configuration classes of transformers 5. */
static const struct model_family model_families[] = {
    {.model_type = "llama",
     .defaults =
         "{vocab_size: 32000, hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32, "
         "num_attention_heads: 32, num_key_value_heads: null, max_position_embeddings: 2048, "
         "head_dim: null, tie_word_embeddings: false, attention_bias: false, mlp_bias: false}"},
    {.model_type = "mistral",
     .defaults =
         "{vocab_size: 32000, hidden_size: 4096, intermediate_size: 14336, num_hidden_layers: 32, "
         "num_attention_heads: 32, num_key_value_heads: 8, max_position_embeddings: 131072, "
         "head_dim: null, tie_word_embeddings: false, sliding_window: 4096, layer_types: null}"},
    {.model_type = "mixtral",
     .defaults =
         "{vocab_size: 32000, hidden_size: 4096, intermediate_size: 14336, num_hidden_layers: 32, "
         "num_attention_heads: 32, num_key_value_heads: 8, max_position_embeddings: 131072, "
         "head_dim: null, tie_word_embeddings: false, sliding_window: null, num_local_experts: 8, "
         "num_experts_per_tok: 2}",
     .aliases = "{num_experts: num_local_experts}"},
    {.model_type = "qwen2",
     .defaults =
         "{vocab_size: 151936, hidden_size: 4096, intermediate_size: 22016, num_hidden_layers: 32, "
         "num_attention_heads: 32, num_key_value_heads: 32, max_position_embeddings: 32768, "
         "head_dim: null, tie_word_embeddings: false, use_sliding_window: false, "
         "sliding_window: 4096, max_window_layers: 28, layer_types: null}",
     .fixed_keys = "{qkv_bias: true}",
     .window_rule = WINDOW_FROM_MAX_WINDOW_LAYERS},
    {.model_type = "qwen2_moe",
     .defaults =
         "{vocab_size: 151936, hidden_size: 2048, intermediate_size: 5632, num_hidden_layers: 24, "
         "num_attention_heads: 16, num_key_value_heads: 16, max_position_embeddings: 32768, "
         "head_dim: null, tie_word_embeddings: false, use_sliding_window: false, "
         "sliding_window: 4096, max_window_layers: 28, layer_types: null, qkv_bias: true, "
         "num_experts: 60, num_experts_per_tok: 4, moe_intermediate_size: 1408, "
         "shared_expert_intermediate_size: 5632, decoder_sparse_step: 1, mlp_only_layers: null}",
     .fixed_keys = "{moe_shared_expert_gate: true}",
     .window_rule = WINDOW_IN_EVEN_LAYERS},
    {.model_type = "qwen3",
     .defaults =
         "{vocab_size: 151936, hidden_size: 4096, intermediate_size: 22016, num_hidden_layers: 32, "
         "num_attention_heads: 32, num_key_value_heads: 32, max_position_embeddings: 32768, "
         "head_dim: 128, tie_word_embeddings: false, attention_bias: false, "
         "use_sliding_window: false, sliding_window: 4096, max_window_layers: 28, "
         "layer_types: null}",
     .fixed_keys = "{qk_norm: head}",
     .window_rule = WINDOW_FROM_MAX_WINDOW_LAYERS},
    {.model_type = "qwen3_moe",
     .defaults =
         "{vocab_size: 151936, hidden_size: 2048, intermediate_size: 6144, num_hidden_layers: 24, "
         "num_attention_heads: 32, num_key_value_heads: 4, max_position_embeddings: 32768, "
         "head_dim: null, tie_word_embeddings: false, attention_bias: false, "
         "use_sliding_window: false, sliding_window: 4096, num_experts: 128, "
         "num_experts_per_tok: 8, moe_intermediate_size: 768, decoder_sparse_step: 1, "
         "mlp_only_layers: null}",
     .fixed_keys = "{qk_norm: head}",
     .aliases = "{num_local_experts: num_experts}"},
    {.model_type = "phi3",
     .defaults =
         "{vocab_size: 32064, hidden_size: 3072, intermediate_size: 8192, num_hidden_layers: 32, "
         "num_attention_heads: 32, num_key_value_heads: null, max_position_embeddings: 4096, "
         "head_dim: null, tie_word_embeddings: false, sliding_window: null}"},
    {.model_type = "olmo2",
     .defaults =
         "{vocab_size: 50304, hidden_size: 4096, intermediate_size: 11008, num_hidden_layers: 32, "
         "num_attention_heads: 32, num_key_value_heads: null, max_position_embeddings: 2048, "
         "head_dim: null, tie_word_embeddings: false, attention_bias: false}",
     .fixed_keys = "{qk_norm: projection}"},
    {.model_type = "gemma",
     .defaults =
         "{vocab_size: 256000, hidden_size: 3072, intermediate_size: 24576, num_hidden_layers: 28, "
         "num_attention_heads: 16, num_key_value_heads: 16, max_position_embeddings: 8192, "
         "head_dim: 256, tie_word_embeddings: true, attention_bias: false, "
         "use_bidirectional_attention: null}"},
    {.model_type = "gpt_oss",
     .defaults =
         "{vocab_size: 201088, hidden_size: 2880, intermediate_size: 2880, num_hidden_layers: 36, "
         "num_attention_heads: 64, num_key_value_heads: 8, max_position_embeddings: 131072, "
         "head_dim: 64, tie_word_embeddings: false, attention_bias: true, sliding_window: 128, "
         "layer_types: null, num_local_experts: 128, num_experts_per_tok: 4}",
     .fixed_keys = "{mlp_bias: true, attention_sinks: true}",
     .aliases = "{num_experts: num_local_experts}",
     .window_rule = WINDOW_IN_EVEN_LAYERS},
    {.model_type = "gpt_neox",
     .defaults =
         "{vocab_size: 50432, hidden_size: 6144, intermediate_size: 24576, num_hidden_layers: 44, "
         "num_attention_heads: 64, max_position_embeddings: 2048, tie_word_embeddings: false, "
         "attention_bias: true}",
     .fixed_keys = "{swiglu: false, mlp_bias: true, norm_bias: true}"},
    {.model_type = "gpt2",
     .defaults = "{vocab_size: 50257, n_embd: 768, n_inner: null, n_layer: 12, n_head: 12, "
                 "n_positions: 1024, tie_word_embeddings: true, add_cross_attention: false}",
     .fixed_keys = "{swiglu: false, rope: false, qkv_bias: true, projection_bias: true, "
                   "mlp_bias: true, norm_bias: true}",
     .aliases = "{hidden_size: n_embd, num_hidden_layers: n_layer, num_attention_heads: n_head, "
                "max_position_embeddings: n_positions}"},
    {},
};

/* A value that is null in config.json is left to the default that the model file derives. */
static const struct key_mapping {
    const char *config_key, *model_key;
    bool is_nullable;
} key_mappings[] = {
    {"num_hidden_layers", "num_layers", false},
    {"n_layer", "num_layers", false},
    {"hidden_size", "hidden_size", false},
    {"n_embd", "hidden_size", false},
    {"num_attention_heads", "num_attention_heads", false},
    {"n_head", "num_attention_heads", false},
    {"num_key_value_heads", "num_query_groups", true},
    {"head_dim", "kv_channels", true},
    {"intermediate_size", "ffn_hidden_size", false},
    {"n_inner", "ffn_hidden_size", true},
    {"vocab_size", "vocab_size", false},
    {"max_position_embeddings", "max_position_embeddings", true},
    {"n_positions", "max_position_embeddings", false},
    {"tie_word_embeddings", "tie_word_embeddings", true},
    {"attention_bias", "qkv_bias", true},
    {"attention_bias", "projection_bias", true},
    {"qkv_bias", "qkv_bias", true},
    {"mlp_bias", "mlp_bias", true},
    {"num_local_experts", "num_experts", false},
    {"num_experts", "num_experts", false},
    {"num_experts_per_tok", "moe_router_topk", false},
    {"moe_intermediate_size", "moe_ffn_hidden_size", false},
    {"shared_expert_intermediate_size", "moe_shared_expert_intermediate_size", false},
};

/* The keys that choose the kind of each layer. A default applies to a family without the key. */
struct layer_rules {
    uint32_t sliding_window, max_window_layers, decoder_sparse_step;
    bool use_sliding_window;
    ds_counts mlp_only_layers;
    ds_texts layer_types;
};

static const ds_field layer_rule_fields[] = {
    DS_BOOL(struct layer_rules, use_sliding_window, "true", "Enables sliding_window"),
    DS_COUNT(struct layer_rules, sliding_window, "0", "Keys that a query attends to"),
    DS_COUNT(struct layer_rules, max_window_layers, "4096", "See enum window_rule"),
    DS_TEXTS(struct layer_rules, layer_types, DS_OPTIONAL, "The attention of each layer"),
    DS_COUNT(struct layer_rules, decoder_sparse_step, "1", "Period of expert layers", .min = 1),
    DS_COUNTS(struct layer_rules, mlp_only_layers, DS_OPTIONAL, "Layers without experts"),
    DS_END,
};

struct conversion {
    ds_context *ctx;
    const struct model_family *family;
    const ds_value *file;
    ds_value *config; /* the keys that the family reads, with its defaults */
    struct layer_rules rules;
};

static const struct model_family *find_family(ds_context *ctx, const ds_value *file)
{
    const char *type = ds_as_text(ds_get(file, "model_type"));
    g_autoptr(GString) known_types = g_string_new(nullptr);

    for (const struct model_family *family = model_families; family->model_type; family++) {
        if (g_strcmp0(family->model_type, type) == 0) {
            return family;
        }
        g_string_append_printf(known_types, "%s%s", known_types->len ? ", " : "",
                               family->model_type);
    }
    ds_value_refuse(file, ds_error_of(ctx),
                    "model_type is %s, and not one of %s; write the sizes in a model file",
                    type ? ds_printf(ctx, "'%.80s'", type) : "missing", known_types->str);
    return nullptr;
}

/* Parses one of the family's maps, located at the file. `text` may be nullptr. */
static ds_value *parse_family_map(const struct conversion *conversion, const char *text)
{
    ds_context *ctx = conversion->ctx;
    ds_value *map = text ? ds_yaml_parse(text, strlen(text), "", ds_error_of(ctx)) : ds_new_map();

    ds_value_locate_at(map, conversion->file);
    return ds_adopt(ctx, map);
}

static void copy_entry(ds_value *map, const char *key, const ds_value *value)
{
    if (value) {
        ds_put(map, key, ds_value_copy(value));
    }
}

/* An alias wins over the key itself, since the class assigns it last. */
static ds_value *merge_with_defaults(const struct conversion *conversion)
{
    const ds_value *defaults = parse_family_map(conversion, conversion->family->defaults);
    const ds_value *aliases = parse_family_map(conversion, conversion->family->aliases);
    ds_value *config = ds_adopt(conversion->ctx, ds_value_copy(defaults));

    for (size_t i = 0; i < ds_length(defaults); i++) {
        copy_entry(config, ds_key(defaults, i), ds_get(conversion->file, ds_key(defaults, i)));
    }
    for (size_t i = 0; i < ds_length(aliases); i++) {
        copy_entry(config, ds_as_text(ds_item(aliases, i)),
                   ds_get(conversion->file, ds_key(aliases, i)));
    }
    return config;
}

static bool check_is_causal_decoder(const struct conversion *conversion)
{
    const char *key = nullptr;

    if (g_str_equal(ds_text_at(conversion->config, "add_cross_attention"), "true")) {
        key = "add_cross_attention";
    } else if (g_str_equal(ds_text_at(conversion->config, "use_bidirectional_attention"), "true")) {
        key = "use_bidirectional_attention";
    } else if (g_str_equal(ds_text_at(conversion->file, "is_causal"), "false")) {
        key = "is_causal";
    } else if (ds_length(ds_get(conversion->file, "per_layer_config")) > 0) {
        key = "per_layer_config";
    }
    if (!key) {
        return true;
    }
    return ds_value_refuse(conversion->file, ds_error_of(conversion->ctx),
                           "%s is not supported: the cost model is that of a causal "
                           "decoder whose layers have equal sizes",
                           key);
}

static uint64_t get_count(const ds_value *map, const char *key)
{
    ds_error ignored = {}; /* the reader of the model file reports it */
    uint64_t count = 0;

    return ds_parse_integer(ds_text_at(map, key), &count, &ignored) ? count : 0;
}

static bool convert_sizes(const struct conversion *conversion, ds_value *keys)
{
    const ds_value *fixed_keys = parse_family_map(conversion, conversion->family->fixed_keys);

    for (size_t i = 0; i < ds_length(fixed_keys); i++) {
        copy_entry(keys, ds_key(fixed_keys, i), ds_item(fixed_keys, i));
    }
    for (size_t i = 0; i < G_N_ELEMENTS(key_mappings); i++) {
        const struct key_mapping *mapping = &key_mappings[i];
        const ds_value *value = ds_get(conversion->config, mapping->config_key);

        if (ds_type_of(value) != DS_VALUE_NULL) {
            copy_entry(keys, mapping->model_key, value);
        } else if (value && !mapping->is_nullable) {
            return ds_value_refuse(value, ds_error_of(conversion->ctx), "%s must not be null",
                                   mapping->config_key);
        }
    }
    if (!ds_get(keys, "ffn_hidden_size")) { /* GPT-2's n_inner */
        ds_put(keys, "ffn_hidden_size", ds_new_real(4 * (double)get_count(keys, "hidden_size")));
    }
    return true;
}

static bool read_layer_rules(struct conversion *conversion)
{
    ds_value *map = ds_adopt(conversion->ctx, ds_new_map());
    const ds_texts *types = &conversion->rules.layer_types;

    for (const ds_field *field = layer_rule_fields; field->name; field++) {
        copy_entry(map, field->name, ds_get(conversion->config, field->name));
    }
    const ds_value *use_window = ds_get(map, "use_sliding_window");
    if (use_window && ds_type_of(use_window) == DS_VALUE_NULL) {
        ds_put(map, "use_sliding_window", ds_new_bool(false));
    }
    if (!ds_fields_read(conversion->ctx, layer_rule_fields, map, "", &conversion->rules)) {
        return false;
    }
    for (size_t i = 0; i < types->count; i++) {
        if (!g_str_equal(types->items[i], "full_attention") &&
            !g_str_equal(types->items[i], "sliding_attention")) {
            return ds_value_refuse(conversion->file, ds_error_of(conversion->ctx),
                                   "layer_types: expected full_attention or sliding_attention, "
                                   "not '%.80s'",
                                   types->items[i]);
        }
    }
    uint64_t layer_count = get_count(conversion->config, "num_hidden_layers");
    if (types->count == 0 || types->count == layer_count) {
        return true;
    }
    return ds_value_refuse(conversion->file, ds_error_of(conversion->ctx),
                           "layer_types has %zu entries, but num_hidden_layers is %llu",
                           types->count, (unsigned long long)layer_count);
}

/* layer_types repeats if an override adds layers. */
static bool has_window(const struct conversion *conversion, uint32_t layer)
{
    const struct layer_rules *rules = &conversion->rules;

    if (rules->layer_types.count > 0) {
        return g_str_equal(rules->layer_types.items[layer % rules->layer_types.count],
                           "sliding_attention");
    }
    switch (conversion->family->window_rule) {
    case WINDOW_FROM_MAX_WINDOW_LAYERS:
        return layer >= rules->max_window_layers;
    case WINDOW_IN_EVEN_LAYERS:
        return layer % 2 == 0 && layer < rules->max_window_layers;
    default:
        return true;
    }
}

static bool has_experts(const struct conversion *conversion, uint32_t layer)
{
    const struct layer_rules *rules = &conversion->rules;

    for (size_t i = 0; i < rules->mlp_only_layers.count; i++) {
        if (rules->mlp_only_layers.items[i] == layer) {
            return false;
        }
    }
    return (layer + 1) % rules->decoder_sparse_step == 0;
}

/* Puts the shortest list that gives every layer's flag when it repeats, unless all are set. */
static void put_pattern(const struct conversion *conversion, ds_value *keys, const char *key,
                        bool (*get_flag)(const struct conversion *, uint32_t layer))
{
    size_t layer_count = ds_min(get_count(keys, "num_layers"), MAX_LAYERS);
    bool flags[MAX_LAYERS] = {true};
    size_t period = 1;

    for (uint32_t layer = 0; layer < layer_count; layer++) {
        flags[layer] = get_flag(conversion, layer);
    }
    while (period < layer_count && memcmp(flags, flags + period, layer_count - period) != 0) {
        period++;
    }
    if (period > 1 || !flags[0]) {
        ds_value *pattern = ds_put(keys, key, ds_new_list());

        for (size_t i = 0; i < period; i++) {
            ds_append(pattern, ds_new_integer(flags[i]));
        }
    }
}

bool convert_huggingface_config(ds_context *ctx, const ds_value *file, const ds_value *overrides,
                                ds_value *keys)
{
    struct conversion conversion = {.ctx = ctx, .family = find_family(ctx, file), .file = file};

    if (!conversion.family) {
        return false;
    }
    conversion.config = merge_with_defaults(&conversion);
    if (!check_is_causal_decoder(&conversion) || !convert_sizes(&conversion, keys) ||
        !read_layer_rules(&conversion)) {
        return false;
    }
    copy_entry(keys, "num_layers", ds_get(overrides, "num_layers"));
    if (conversion.rules.use_sliding_window && conversion.rules.sliding_window > 0) {
        ds_put(keys, "sliding_window", ds_new_integer(conversion.rules.sliding_window));
        put_pattern(&conversion, keys, "window_layer_pattern", has_window);
    }
    if (!ds_get(overrides, "moe_layer_freq")) {
        put_pattern(&conversion, keys, "moe_layer_pattern", has_experts);
    }
    for (size_t i = 0; i < ds_length(overrides); i++) {
        copy_entry(keys, ds_key(overrides, i), ds_item(overrides, i));
    }
    return true;
}
