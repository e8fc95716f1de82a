/* The architecture of a decoder-only transformer, as a sequence of blocks. */
#ifndef MODEL_TRANSFORMER_MODEL_H
#define MODEL_TRANSFORMER_MODEL_H

#include <desim/plugin.h>

constexpr int MAX_LAYERS = 4096;

enum block_kind {
    BLOCK_EMBEDDING,
    BLOCK_DENSE,          /* a layer with one MLP */
    BLOCK_MOE,            /* a mixture-of-experts layer */
    BLOCK_WINDOWED_DENSE, /* the same two, with sliding-window attention */
    BLOCK_WINDOWED_MOE,
    BLOCK_HEAD, /* the output layer and the loss */
    BLOCK_KIND_COUNT,
};

static inline bool is_layer(enum block_kind kind)
{
    return kind != BLOCK_EMBEDDING && kind != BLOCK_HEAD;
}

static inline bool is_moe_layer(enum block_kind kind)
{
    return kind == BLOCK_MOE || kind == BLOCK_WINDOWED_MOE;
}

struct block_counts {
    uint32_t by_kind[BLOCK_KIND_COUNT];
};

enum { QK_NORM_NONE, QK_NORM_HEAD, QK_NORM_PROJECTION };

/* The members have Megatron-LM's names, and are described by transformer_model_fields. */
struct transformer_model {
    uint32_t num_layers, hidden_size, num_attention_heads, num_query_groups, kv_channels;
    uint32_t ffn_hidden_size, vocab_size, seq_length, max_position_embeddings;
    bool swiglu, rope, tie_word_embeddings;
    uint32_t num_experts, moe_router_topk, moe_ffn_hidden_size;
    uint32_t moe_shared_expert_intermediate_size, moe_layer_freq;
    uint32_t sliding_window, qk_norm;
    ds_counts moe_layer_pattern, window_layer_pattern;
    bool qkv_bias, projection_bias, mlp_bias, norm_bias, attention_sinks, moe_shared_expert_gate;
    /* Set by resolve_model(): item i counts the layers before layer i. */
    const struct block_counts *layer_prefix_sums;
};

extern const ds_field transformer_model_fields[];

/* Fills in the derived sizes. Returns nullptr, or a message that names the violated constraint.
 * Every other function of the training model takes a resolved model. */
const char *resolve_model(ds_context *ctx, struct transformer_model *model);

/* Returns why the parameter `key` has no effect on `model`, or nullptr if it has one. */
const char *explain_unused_model_key(const struct transformer_model *model, const char *key);

static inline uint32_t count_layers(const struct transformer_model *model, enum block_kind kind)
{
    return model->layer_prefix_sums[model->num_layers].by_kind[kind];
}

static inline uint32_t count_moe_layers(const struct transformer_model *model)
{
    return count_layers(model, BLOCK_MOE) + count_layers(model, BLOCK_WINDOWED_MOE);
}

#endif
