/* Counts parameters and FLOPs. Biases and norms count as parameters, but add no FLOPs. */
#include "job.h"

static double count_attention_matrix_elements(const struct transformer_model *model)
{
    return 2.0 * model->hidden_size * model->kv_channels *
           (model->num_attention_heads + model->num_query_groups);
}

static double count_mlp_matrix_elements(const struct transformer_model *model, uint32_t width)
{
    return (model->swiglu ? 3.0 : 2.0) * model->hidden_size * width;
}

static double count_norm_parameters(const struct transformer_model *model, double width)
{
    return model->norm_bias ? 2 * width : width;
}

/* Counts the attention and the layer's two norms, on one rank. */
static double count_attention_parameters(const struct transformer_model *model, double tp)
{
    double query_width = (double)model->num_attention_heads * model->kv_channels / tp;
    double key_width = (double)model->num_query_groups * model->kv_channels / tp;
    double count = count_attention_matrix_elements(model) / tp +
                   2 * count_norm_parameters(model, model->hidden_size);

    count += model->qkv_bias ? query_width + 2 * key_width : 0;
    count += model->projection_bias ? model->hidden_size : 0;
    count += model->attention_sinks ? model->num_attention_heads / tp : 0;
    if (model->qk_norm == QK_NORM_HEAD) {
        count += 2 * count_norm_parameters(model, model->kv_channels);
    } else if (model->qk_norm == QK_NORM_PROJECTION) {
        count += count_norm_parameters(model, query_width + key_width);
    }
    return count;
}

/* Counts one rank's parameters. The bias of the down projection is not sharded by `tp`. */
static double count_mlp_parameters(const struct transformer_model *model, uint32_t width, double tp)
{
    double biases = (model->swiglu ? 2.0 : 1.0) * width / tp + model->hidden_size;

    return count_mlp_matrix_elements(model, width) / tp +
           (model->mlp_bias && width > 0 ? biases : 0);
}

static struct weights count_layer_weights(const struct job *job, bool has_experts)
{
    const struct transformer_model *model = &job->model;
    uint32_t shared_width = model->moe_shared_expert_intermediate_size;
    double tp = job->config.tp;
    struct weights weights = {.shared = count_attention_parameters(model, tp)};

    if (!has_experts) {
        weights.shared += count_mlp_parameters(model, model->ffn_hidden_size, tp);
        return weights;
    }
    weights.shared += (model->hidden_size + (model->mlp_bias ? 1.0 : 0)) * model->num_experts;
    weights.shared += count_mlp_parameters(model, shared_width, tp);
    weights.shared += model->moe_shared_expert_gate && shared_width > 0 ? model->hidden_size : 0;
    weights.experts = count_mlp_parameters(model, model->moe_ffn_hidden_size, tp) *
                      model->num_experts / job->config.ep;
    return weights;
}

struct weights count_block_weights(const struct job *job, enum block_kind kind)
{
    const struct transformer_model *model = &job->model;
    double hidden_size = model->hidden_size;

    if (is_layer(kind)) {
        return count_layer_weights(job, is_moe_layer(kind));
    }
    double embedding = (double)ds_ceil_div(model->vocab_size, job->config.tp) * hidden_size;
    if (kind == BLOCK_EMBEDDING) {
        double positions = model->rope ? 0 : model->max_position_embeddings * hidden_size;

        return (struct weights){.shared = embedding + positions};
    }
    /* In a pipeline, the last stage holds its own copy of a tied embedding. */
    double output_layer = model->tie_word_embeddings && job->config.pp == 1 ? 0 : embedding;
    return (struct weights){.shared = count_norm_parameters(model, hidden_size) + output_layer};
}

struct weights sum_block_weights(const struct job *job, struct block_counts blocks)
{
    struct weights sum = {};

    for (enum block_kind kind = 0; kind < BLOCK_KIND_COUNT; kind++) {
        if (blocks.by_kind[kind] > 0) {
            struct weights weights = count_block_weights(job, kind);

            sum.shared += blocks.by_kind[kind] * weights.shared;
            sum.experts += blocks.by_kind[kind] * weights.experts;
        }
    }
    return sum;
}

double count_updated_weights(const struct training_config *config, struct weights weights)
{
    if (config->sharding == SHARDING_NONE) {
        return weights.shared + weights.experts;
    }
    return (weights.shared + weights.experts * config->ep) / (config->dp * config->cp);
}

double count_model_parameters(const struct transformer_model *model)
{
    struct job one_rank = {*model, {.tp = 1, .pp = 1, .vpp = 1, .ep = 1}};
    struct weights weights = sum_block_weights(&one_rank, count_stage_blocks(&one_rank, 0));

    return weights.shared + weights.experts;
}

static double count_step_tokens(const struct job *job)
{
    return (double)job->config.global_batch * job->model.seq_length;
}

/* Counts the forward FLOPs of one token, which attends to the entire sequence or to its layer's
 * window. By the MFU convention, the keys that the causal mask hides are included. */
static double count_attention_core_flops(const struct transformer_model *model)
{
    double windowed_count =
        count_layers(model, BLOCK_WINDOWED_DENSE) + count_layers(model, BLOCK_WINDOWED_MOE);
    double key_count = (model->num_layers - windowed_count) * model->seq_length +
                       windowed_count * model->sliding_window;

    return 4 * key_count * model->num_attention_heads * model->kv_channels;
}

/* Counts the forward FLOPs of one token in all layers. */
static double count_layer_flops(const struct transformer_model *model)
{
    uint32_t moe_count = count_moe_layers(model);
    double moe_weights =
        model->moe_router_topk * count_mlp_matrix_elements(model, model->moe_ffn_hidden_size) +
        count_mlp_matrix_elements(model, model->moe_shared_expert_intermediate_size) +
        (double)model->hidden_size * model->num_experts;
    double active_weights =
        model->num_layers * count_attention_matrix_elements(model) + moe_count * moe_weights +
        (model->num_layers - moe_count) * count_mlp_matrix_elements(model, model->ffn_hidden_size);

    return 2 * active_weights + count_attention_core_flops(model);
}

double count_model_flops(const struct job *job)
{
    double head_flops = 2.0 * job->model.hidden_size * job->model.vocab_size;

    return 3 * count_step_tokens(job) * (count_layer_flops(&job->model) + head_flops);
}

double count_recomputed_flops(const struct job *job)
{
    switch (job->config.recompute) {
    case RECOMPUTE_FULL:
        return count_step_tokens(job) * count_layer_flops(&job->model);
    case RECOMPUTE_SELECTIVE:
        return count_step_tokens(job) * count_attention_core_flops(&job->model);
    default:
        return 0;
    }
}
