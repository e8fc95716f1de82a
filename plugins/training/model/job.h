/* A training job: a model, its parallelism configuration and the options of the software stack.
 * Ranks are numbered with tp varying fastest, then cp, dp and pp; ep subdivides cp * dp. */
#ifndef MODEL_JOB_H
#define MODEL_JOB_H

#include "transformer_model.h"

constexpr int MAX_JOB_RANKS = 1 << 20;

enum { DTYPE_BF16, DTYPE_FP16, DTYPE_FP8 };
enum { RECOMPUTE_NONE, RECOMPUTE_SELECTIVE, RECOMPUTE_FULL };
enum { ATTENTION_FLASH, ATTENTION_FUSED_SOFTMAX, ATTENTION_UNFUSED };
enum { SHARDING_NONE, SHARDING_ZERO1, SHARDING_ZERO3 };
enum { CP_COMM_RING, CP_COMM_ALLTOALL };

/* The members are described by training_config_fields. */
struct training_config {
    uint32_t tp, cp, dp, pp, vpp, ep, micro_batch, global_batch;
    uint32_t dtype, recompute, attention, sharding, cp_comm, grad_bytes;
    bool sp, balance_ends, dropout, grad_sync, tp_overlap, dp_overlap, pp_overlap;
};

extern const ds_field training_config_fields[];

/* The members of struct training_config that a search can vary. */
#define SEARCH_KEY_NAMES \
    "tp", "cp", "pp", "dp", "ep", "vpp", "micro_batch", "sp", "recompute", "sharding"

struct job {
    struct transformer_model model;
    struct training_config config;
};

/* Returns nullptr, or a string constant that names the violated constraint. */
const char *validate_job(const struct job *job);

/* Returns `violation`, followed by the values that the constraints refer to. */
const char *format_job_error(ds_context *ctx, const struct job *job, const char *violation);

/* Puts the members of a model or a configuration into `map`, except counts of 0 and empty lists. */
void put_job_fields(ds_value *map, const ds_field *fields, const void *object);

static inline uint32_t count_stage_ranks(const struct training_config *config)
{
    return config->tp * config->cp * config->dp;
}

static inline uint32_t count_job_ranks(const struct training_config *config)
{
    return count_stage_ranks(config) * config->pp;
}

static inline uint32_t count_microbatches(const struct training_config *config)
{
    return config->global_batch / (config->micro_batch * config->dp);
}

/* The model is partitioned into pp * vpp chunks (virtual stages), and chunk i runs on stage
 * i % pp. With balance_ends, the embedding and the head each occupy the slot of one layer. */
static inline struct block_counts count_chunk_blocks(const struct job *job, uint32_t chunk)
{
    uint32_t chunk_count = job->config.pp * job->config.vpp;
    uint32_t end_slots = job->config.balance_ends ? 1 : 0;
    uint32_t slot_count = (job->model.num_layers + 2 * end_slots) / chunk_count;
    bool is_last = chunk + 1 == chunk_count;
    uint32_t first_layer = chunk == 0 ? 0 : chunk * slot_count - end_slots;
    uint32_t end_layer = is_last ? job->model.num_layers : (chunk + 1) * slot_count - end_slots;
    const uint32_t *before = job->model.layer_prefix_sums[first_layer].by_kind;
    const uint32_t *after = job->model.layer_prefix_sums[end_layer].by_kind;

    return (struct block_counts){{
        [BLOCK_EMBEDDING] = chunk == 0 ? 1 : 0,
        [BLOCK_DENSE] = after[BLOCK_DENSE] - before[BLOCK_DENSE],
        [BLOCK_MOE] = after[BLOCK_MOE] - before[BLOCK_MOE],
        [BLOCK_WINDOWED_DENSE] = after[BLOCK_WINDOWED_DENSE] - before[BLOCK_WINDOWED_DENSE],
        [BLOCK_WINDOWED_MOE] = after[BLOCK_WINDOWED_MOE] - before[BLOCK_WINDOWED_MOE],
        [BLOCK_HEAD] = is_last ? 1 : 0,
    }};
}

struct block_counts count_stage_blocks(const struct job *job, uint32_t stage);

/* The tensor sizes of one micro-batch on one rank, in elements. */
struct tensor_sizes {
    double tokens, hidden, vocabulary;
    double residual;               /* the activation between layers, which sp shards */
    double query_width, key_width; /* the values are as wide as the keys */
    double scores;                 /* the attention matrices of all heads */
    double up_matrix_count;        /* 2 in a gated MLP, else 1 */
};

static inline struct tensor_sizes compute_tensor_sizes(const struct job *job)
{
    const struct transformer_model *model = &job->model;
    const struct training_config *config = &job->config;
    double tokens = (double)config->micro_batch * model->seq_length / config->cp;
    double tp = config->tp;

    return (struct tensor_sizes){
        .tokens = tokens,
        .hidden = model->hidden_size,
        .vocabulary = (double)ds_ceil_div(model->vocab_size, config->tp),
        .residual = tokens * model->hidden_size / (config->sp ? tp : 1),
        .query_width = (double)model->num_attention_heads * model->kv_channels / tp,
        .key_width = (double)model->num_query_groups * model->kv_channels / tp,
        .scores = tokens * model->seq_length * model->num_attention_heads / tp,
        .up_matrix_count = model->swiglu ? 2 : 1,
    };
}

/* Parameter counts on one rank. */
struct weights {
    double shared;  /* replicated over all dp * cp ranks */
    double experts; /* replicated over dp * cp / ep ranks */
};

struct weights count_block_weights(const struct job *job, enum block_kind kind);
struct weights sum_block_weights(const struct job *job, struct block_counts blocks);

/* Returns how many of `weights` the rank's optimizer updates. */
double count_updated_weights(const struct training_config *config, struct weights weights);

double count_model_parameters(const struct transformer_model *model);

/* The FLOPs of one step on all ranks as MFU counts them, and those that recomputation adds. */
double count_model_flops(const struct job *job);
double count_recomputed_flops(const struct job *job);

#endif
