/* The parameters of a transformer, the sizes derived from them, and the kind of each layer. */
#include "transformer_model.h"
#include <glib.h>

#define MODEL struct transformer_model
#define WIDTH .min = 1, .max = 1 << 24

const ds_field transformer_model_fields[] = {
    DS_COUNT(MODEL, num_layers, DS_REQUIRED, "Layers", .min = 1, .max = MAX_LAYERS),
    DS_COUNT(MODEL, hidden_size, DS_REQUIRED, "Width of the residual stream", WIDTH),
    DS_COUNT(MODEL, num_attention_heads, DS_REQUIRED, "Query heads", WIDTH),
    DS_COUNT(MODEL, num_query_groups, DS_OPTIONAL,
             "Key and value heads; by default one for each query head", WIDTH),
    DS_COUNT(MODEL, kv_channels, DS_OPTIONAL,
             "Width of a head; by default hidden_size / num_attention_heads", WIDTH),
    DS_COUNT(MODEL, ffn_hidden_size, DS_REQUIRED, "Width of the MLP", WIDTH),
    DS_COUNT(MODEL, vocab_size, DS_REQUIRED, "Tokens in the vocabulary", WIDTH),
    DS_COUNT(MODEL, seq_length, DS_REQUIRED, "Tokens in a sequence", WIDTH),
    DS_COUNT(MODEL, max_position_embeddings, DS_OPTIONAL,
             "Rows of the position table of a model without rope; by default seq_length", WIDTH),
    DS_BOOL(MODEL, swiglu, "true", "A gated MLP: three matrices, not two"),
    DS_BOOL(MODEL, rope, "true", "Rotary positions, instead of a learned table"),
    DS_BOOL(MODEL, tie_word_embeddings, "false", "The output layer is the embedding"),
    DS_COUNT(MODEL, num_experts, "0", "Experts in a layer; 0 is a dense model", .max = 1 << 16),
    DS_COUNT(MODEL, moe_router_topk, DS_OPTIONAL, "Experts for each token; by default 2",
             .max = 1 << 16),
    DS_COUNT(MODEL, moe_ffn_hidden_size, DS_OPTIONAL,
             "Width of an expert; by default ffn_hidden_size", WIDTH),
    DS_COUNT(MODEL, moe_shared_expert_intermediate_size, "0",
             "Width of an expert that every token passes", .max = 1 << 24),
    DS_COUNT(MODEL, moe_layer_freq, "1", "One layer in this many has experts", WIDTH),
    DS_COUNTS(MODEL, moe_layer_pattern, DS_OPTIONAL,
              "Instead of moe_layer_freq: 1 for each layer with experts, else 0; the list repeats",
              .max = 1),
    DS_COUNT(MODEL, sliding_window, "0",
             "Keys that a query attends to in a windowed layer; 0 is no window"),
    DS_COUNTS(MODEL, window_layer_pattern, DS_OPTIONAL,
              "1 for each windowed layer, else 0; the list repeats; by default all are windowed",
              .max = 1),
    DS_BOOL(MODEL, qkv_bias, "false", "The query, key and value projections have biases"),
    DS_BOOL(MODEL, projection_bias, "false", "Attention's output projection has a bias"),
    DS_BOOL(MODEL, mlp_bias, "false", "MLPs, experts and routers have biases"),
    DS_BOOL(MODEL, norm_bias, "false", "Norms have biases: LayerNorm, not RMSNorm"),
    DS_CHOICE(MODEL, qk_norm, "none|head|projection", "none",
              "Norm weights for queries and keys: as wide as one head, or as the projection"),
    DS_BOOL(MODEL, attention_sinks, "false", "Each head has a learned sink logit"),
    DS_BOOL(MODEL, moe_shared_expert_gate, "false", "The shared expert has a learned gate"),
    DS_END,
};

static void set_default(uint32_t *size, uint32_t default_size)
{
    *size = *size ? *size : default_size;
}

static bool is_in_pattern(const ds_counts *pattern, uint32_t layer, bool is_in_by_default)
{
    return pattern->count > 0 ? pattern->items[layer % pattern->count] != 0 : is_in_by_default;
}

/* Without a pattern, layer 0 and every moe_layer_freq-th after it has experts, as in Megatron. */
static enum block_kind get_layer_kind(const struct transformer_model *model, uint32_t layer)
{
    bool has_experts = model->num_experts > 0 && is_in_pattern(&model->moe_layer_pattern, layer,
                                                               layer % model->moe_layer_freq == 0);
    bool has_window = model->sliding_window > 0 && model->sliding_window < model->seq_length &&
                      is_in_pattern(&model->window_layer_pattern, layer, true);

    if (has_window) {
        return has_experts ? BLOCK_WINDOWED_MOE : BLOCK_WINDOWED_DENSE;
    }
    return has_experts ? BLOCK_MOE : BLOCK_DENSE;
}

static const struct block_counts *create_prefix_sums(ds_context *ctx,
                                                     const struct transformer_model *model)
{
    struct block_counts *sums = DS_NEW(ctx, struct block_counts, model->num_layers + 1);

    for (uint32_t layer = 0; layer < model->num_layers; layer++) {
        sums[layer + 1] = sums[layer];
        sums[layer + 1].by_kind[get_layer_kind(model, layer)]++;
    }
    return sums;
}

const char *resolve_model(ds_context *ctx, struct transformer_model *model)
{
    if (model->kv_channels == 0 && model->hidden_size % model->num_attention_heads != 0) {
        return "num_attention_heads must divide hidden_size, unless kv_channels is given";
    }
    set_default(&model->num_query_groups, model->num_attention_heads);
    set_default(&model->kv_channels, model->hidden_size / model->num_attention_heads);
    set_default(&model->max_position_embeddings, model->seq_length);
    if (model->num_attention_heads % model->num_query_groups != 0) {
        return "num_query_groups must divide num_attention_heads";
    }
    model->layer_prefix_sums = create_prefix_sums(ctx, model);
    if (model->num_experts == 0) {
        return nullptr;
    }
    set_default(&model->moe_router_topk, (uint32_t)ds_min(2, model->num_experts));
    set_default(&model->moe_ffn_hidden_size, model->ffn_hidden_size);
    if (model->moe_router_topk > model->num_experts) {
        return "moe_router_topk must not exceed num_experts";
    }
    return nullptr;
}

static bool has_any_layer(const ds_counts *pattern, uint32_t layer_count)
{
    for (size_t i = 0; i < ds_min(pattern->count, layer_count); i++) {
        if (pattern->items[i] != 0) {
            return true;
        }
    }
    return pattern->count == 0;
}

static const char *explain_unused_expert_key(const struct transformer_model *model, const char *key)
{
    if (g_str_equal(key, "moe_router_topk") && model->moe_router_topk <= 1) {
        return nullptr; /* a dense layer has one MLP for each token */
    }
    if (model->num_experts == 0) {
        return "num_experts is 0";
    }
    if (g_str_equal(key, "moe_layer_freq") && model->moe_layer_pattern.count > 0) {
        return "moe_layer_pattern overrides it";
    }
    if (g_str_equal(key, "moe_shared_expert_gate") &&
        model->moe_shared_expert_intermediate_size == 0) {
        return "moe_shared_expert_intermediate_size is 0";
    }
    return nullptr;
}

const char *explain_unused_model_key(const struct transformer_model *model, const char *key)
{
    if (g_str_has_prefix(key, "moe_")) {
        return explain_unused_expert_key(model, key);
    }
    if (g_str_equal(key, "window_layer_pattern") && model->sliding_window == 0) {
        return "sliding_window is 0";
    }
    if (g_str_equal(key, "sliding_window") &&
        !has_any_layer(&model->window_layer_pattern, model->num_layers)) {
        return "window_layer_pattern selects no layer";
    }
    if (g_str_equal(key, "num_experts") &&
        !has_any_layer(&model->moe_layer_pattern, model->num_layers)) {
        return "moe_layer_pattern selects no layer";
    }
    return nullptr;
}
