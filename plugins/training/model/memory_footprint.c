/* The tensors that a rank holds at its peak: the model state, the activations of the micro-batches
 * in flight, and the working set of the running block. No value here is calibrated. */
#include "memory_footprint.h"
#include "pipeline_schedule.h"
#include <math.h>

constexpr double WEIGHT_BYTES = 2;
constexpr double ADAM_BYTES = 12; /* an fp32 master weight and two moments */

/* Returns the MLP width on one rank, summed over the experts that a token is routed to. */
static double compute_mlp_width(const struct job *job, enum block_kind kind)
{
    const struct transformer_model *model = &job->model;
    double moe_width = (double)model->moe_router_topk * model->moe_ffn_hidden_size +
                       model->moe_shared_expert_intermediate_size;

    return (is_moe_layer(kind) ? moe_width : model->ffn_hidden_size) / job->config.tp;
}

/* Counts the activations that a layer's backward pass reads, except the attention scores. */
static double count_activation_bytes(const struct job *job, const struct tensor_sizes *sizes,
                                     enum block_kind kind)
{
    const struct training_config *config = &job->config;
    /* Without flash attention, the keys and values are expanded to every query head. */
    double key_width = config->attention == ATTENTION_FLASH ? sizes->key_width : sizes->query_width;
    bool has_cp_alltoall = config->cp > 1 && config->cp_comm == CP_COMM_ALLTOALL;
    double cp_buffer = has_cp_alltoall ? 2 * sizes->query_width : 0;
    double routed = is_moe_layer(kind) ? 2 * sizes->hidden * job->model.moe_router_topk : 0;
    double mlp = 2 * (1 + sizes->up_matrix_count) * compute_mlp_width(job, kind);

    return (config->dropout ? 10 : 8) * sizes->residual +
           sizes->tokens * (4 * sizes->query_width + 4 * key_width + cp_buffer + routed + mlp);
}

struct layer_bytes {
    double saved;   /* held from the forward pass until the backward pass */
    double working; /* held in addition during the backward pass */
};

static struct layer_bytes count_layer_bytes(const struct job *job, const struct tensor_sizes *sizes,
                                            enum block_kind kind)
{
    double activations = count_activation_bytes(job, sizes, kind);
    double scores = (job->config.dropout ? 5 : 2) * sizes->scores;
    double gradients = 4 * sizes->scores;

    if (job->config.attention == ATTENTION_FLASH) {
        scores = 0;
        gradients = 2 * sizes->up_matrix_count * sizes->tokens * compute_mlp_width(job, kind);
    }
    switch (job->config.recompute) {
    case RECOMPUTE_FULL:
        return (struct layer_bytes){2 * sizes->residual, activations + scores + gradients};
    case RECOMPUTE_SELECTIVE:
        return (struct layer_bytes){activations, scores + gradients};
    default:
        return (struct layer_bytes){activations + scores, gradients};
    }
}

static void add_activations(const struct job *job, uint32_t stage, struct block_counts blocks,
                            struct footprint *footprint)
{
    const struct training_config *config = &job->config;
    struct tensor_sizes sizes = compute_tensor_sizes(job);
    double in_flight_count = fmin(count_warmup_passes(config, stage) + 1,
                                  (double)count_microbatches(config) * config->vpp);
    double working = 0;

    /* A sliding window changes no tensor's size. */
    blocks.by_kind[BLOCK_DENSE] += blocks.by_kind[BLOCK_WINDOWED_DENSE];
    blocks.by_kind[BLOCK_MOE] += blocks.by_kind[BLOCK_WINDOWED_MOE];
    for (enum block_kind kind = BLOCK_DENSE; kind <= BLOCK_MOE; kind++) {
        struct layer_bytes layer = count_layer_bytes(job, &sizes, kind);

        footprint->activations +=
            layer.saved * blocks.by_kind[kind] * in_flight_count / config->vpp;
        if (blocks.by_kind[kind] > 0 && layer.working > working) {
            working = layer.working;
            footprint->peak_block = kind;
        }
    }
    /* Software stacks with flash attention also have a fused loss. */
    double logits =
        (config->attention == ATTENTION_FLASH ? 4 : 6) * sizes.tokens * sizes.vocabulary;
    if (stage + 1 == config->pp && logits > working) {
        working = logits;
        footprint->peak_block = BLOCK_HEAD;
    }
    footprint->activations += working;
}

/* Counts the 16-bit weight gradients that exist before they are accumulated. There is one buffer
 * for each matrix shape: those of one `layer`, of one expert and of the output layer. */
static double count_scratch_bytes(const struct job *job, uint32_t stage, struct weights layer)
{
    const struct transformer_model *model = &job->model;
    double expert = model->num_experts ? layer.experts * job->config.ep / model->num_experts : 0;
    bool has_head = stage + 1 == job->config.pp;
    double head = has_head ? compute_tensor_sizes(job).vocabulary * model->hidden_size : 0;

    return WEIGHT_BYTES * (layer.shared + expert + head);
}

struct footprint compute_stage_footprint(const struct job *job, uint32_t stage)
{
    const struct training_config *config = &job->config;
    struct block_counts blocks = count_stage_blocks(job, stage);
    struct weights weights = sum_block_weights(job, blocks);
    struct weights layer =
        count_block_weights(job, job->model.num_experts ? BLOCK_MOE : BLOCK_DENSE);
    double updated = count_updated_weights(config, weights);
    /* ZeRO-3 holds a shard, and the gathered weights of the current and the next layer. */
    bool is_sharded = config->sharding == SHARDING_ZERO3 && config->dp * config->cp > 1;
    double resident = is_sharded ? updated : weights.shared + weights.experts;
    double gathered = is_sharded ? layer.shared + layer.experts : 0;
    struct footprint footprint = {
        .weights = WEIGHT_BYTES * (resident + 2 * gathered),
        .gradients = config->grad_bytes * (resident + gathered),
        .optimizer = ADAM_BYTES * updated,
        .activations = count_scratch_bytes(job, stage, layer),
    };

    add_activations(job, stage, blocks, &footprint);
    footprint.total =
        footprint.weights + footprint.gradients + footprint.optimizer + footprint.activations;
    return footprint;
}

uint32_t find_largest_footprint(const struct job *job, struct footprint *largest)
{
    uint32_t largest_stage = 0;

    *largest = compute_stage_footprint(job, 0);
    for (uint32_t stage = 1; stage < job->config.pp; stage++) {
        struct footprint footprint = compute_stage_footprint(job, stage);

        if (footprint.total > largest->total) {
            *largest = footprint;
            largest_stage = stage;
        }
    }
    return largest_stage;
}
