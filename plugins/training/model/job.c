/* The parameters of a training job, and its constraints. */
#include "job.h"
#include <string.h>

constexpr int MAX_FORWARD_PASSES = 1 << 27;

#define CONFIG struct training_config
#define BATCH .min = 1, .max = 1 << 24
#define DEGREE .min = 1, .max = MAX_JOB_RANKS

const ds_field training_config_fields[] = {
    DS_COUNT(CONFIG, tp, "1", "Tensor parallelism", DEGREE),
    DS_COUNT(CONFIG, cp, "1", "Context parallelism", DEGREE),
    DS_COUNT(CONFIG, dp, "1", "Data parallelism", DEGREE),
    DS_COUNT(CONFIG, pp, "1", "Pipeline stages", DEGREE),
    DS_COUNT(CONFIG, vpp, "1", "Model chunks per stage; more than 1 is interleaved 1F1B", DEGREE),
    DS_COUNT(CONFIG, ep, "1", "Expert parallelism; it subdivides dp * cp", DEGREE),
    DS_BOOL(CONFIG, sp, "false", "Sequence parallelism"),
    DS_COUNT(CONFIG, micro_batch, DS_OPTIONAL, "Sequences in a micro-batch", BATCH),
    DS_COUNT(CONFIG, global_batch, DS_OPTIONAL, "Sequences in a step", BATCH),
    DS_CHOICE(CONFIG, dtype, "bf16|fp16|fp8", "bf16", "Data type of the layers' GEMMs"),
    DS_CHOICE(CONFIG, recompute, "none|selective|full", "none",
              "Activation recomputation: of the attention core, or of entire layers"),
    DS_CHOICE(CONFIG, attention, "flash|fused_softmax|unfused", "flash",
              "The attention kernel; all but flash store the scores"),
    DS_CHOICE(CONFIG, sharding, "none|zero1|zero3", "none",
              "ZeRO stage: zero1 shards the optimizer state (Megatron's distributed optimizer), "
              "zero3 also the weights and gradients (FSDP)"),
    DS_CHOICE(CONFIG, cp_comm, "ring|a2a", "ring", "How context parallelism communicates"),
    DS_COUNT(CONFIG, grad_bytes, "4", "Bytes of a gradient element", .min = 1, .max = 4),
    DS_BOOL(CONFIG, balance_ends, "false",
            "Count the embedding and the output layer as a layer each when partitioning stages"),
    DS_BOOL(CONFIG, dropout, "false", "Train with dropout"),
    DS_BOOL(CONFIG, grad_sync, "true", "Reduce gradients between replicas"),
    DS_BOOL(CONFIG, tp_overlap, "false", "Overlap tensor-parallel traffic with the GEMMs"),
    DS_BOOL(CONFIG, dp_overlap, "false", "Overlap data-parallel traffic with compute"),
    DS_BOOL(CONFIG, pp_overlap, "false", "Overlap pipeline sends with compute"),
    DS_END,
};

static const char *validate_layer_sharding(const struct transformer_model *model,
                                           const struct training_config *config)
{
    if (model->num_query_groups % config->tp != 0) {
        return "tp must divide num_attention_heads and num_query_groups";
    }
    if (model->seq_length % config->cp != 0) {
        return "cp must divide seq_length";
    }
    if (config->sp && model->seq_length / config->cp % config->tp != 0) {
        return "with sp, tp * cp must divide seq_length";
    }
    if (config->cp_comm == CP_COMM_ALLTOALL &&
        model->num_attention_heads / config->tp % config->cp != 0) {
        return "with cp_comm a2a, tp * cp must divide num_attention_heads";
    }
    if (config->ep > 1 && count_moe_layers(model) == 0) {
        return "ep must divide num_experts, and no layer has experts";
    }
    if (model->num_experts % config->ep != 0) {
        return "ep must divide num_experts";
    }
    return config->dp * config->cp % config->ep != 0 ? "ep must divide dp * cp" : nullptr;
}

static const char *validate_pipeline(const struct transformer_model *model,
                                     const struct training_config *config)
{
    uint64_t chunk_count = (uint64_t)config->pp * config->vpp;

    if (config->balance_ends && (model->num_layers + 2) % chunk_count != 0) {
        return "with balance_ends, pp * vpp must divide num_layers + 2";
    }
    if (!config->balance_ends && model->num_layers % chunk_count != 0) {
        return "pp * vpp must divide num_layers (or, with balance_ends, num_layers + 2)";
    }
    if (config->global_batch % ((uint64_t)config->micro_batch * config->dp) != 0) {
        return "micro_batch * dp must divide global_batch";
    }
    if (config->vpp > 1 && config->pp == 1) {
        return "vpp needs more than one pipeline stage";
    }
    if (config->vpp > 1 && count_microbatches(config) % config->pp != 0) {
        return "with vpp, pp must divide the micro-batches, global_batch / (micro_batch * dp)";
    }
    if ((double)chunk_count * count_microbatches(config) > MAX_FORWARD_PASSES) {
        return "pp * vpp * micro-batches is past the limit of 2^27";
    }
    return nullptr;
}

const char *validate_job(const struct job *job)
{
    const struct training_config *config = &job->config;

    if (config->micro_batch == 0 || config->global_batch == 0) {
        return "micro_batch and global_batch are needed";
    }
    if ((double)config->tp * config->cp * config->dp * config->pp > MAX_JOB_RANKS) {
        return "tp * cp * dp * pp is past the limit of 2^20 ranks";
    }
    const char *violation = validate_layer_sharding(&job->model, config);
    return violation ? violation : validate_pipeline(&job->model, config);
}

const char *format_job_error(ds_context *ctx, const struct job *job, const char *violation)
{
    const struct transformer_model *model = &job->model;
    const struct training_config *config = &job->config;

    return ds_printf(ctx,
                     "%s (tp %u, cp %u, dp %u, pp %u, vpp %u, ep %u, micro_batch %u, global_batch "
                     "%u; %u layers, %u heads in %u groups, %u experts, seq_length %u)",
                     violation, config->tp, config->cp, config->dp, config->pp, config->vpp,
                     config->ep, config->micro_batch, config->global_batch, model->num_layers,
                     model->num_attention_heads, model->num_query_groups, model->num_experts,
                     model->seq_length);
}

static ds_value *create_choice_name(const char *choices, uint32_t index)
{
    for (; index > 0; index--) {
        choices += strcspn(choices, "|") + 1;
    }
    return ds_new_text("%.*s", (int)strcspn(choices, "|"), choices);
}

static void put_counts(ds_value *map, const char *key, const ds_counts *counts)
{
    ds_value *list = counts->count > 0 ? ds_put(map, key, ds_new_list()) : nullptr;

    for (size_t i = 0; i < counts->count; i++) {
        ds_append(list, ds_new_integer(counts->items[i]));
    }
}

void put_job_fields(ds_value *map, const ds_field *fields, const void *object)
{
    for (const ds_field *field = fields; field->name; field++) {
        const void *member = (const char *)object + field->offset;

        if (field->type == DS_FIELD_BOOL) {
            ds_put(map, field->name, ds_new_bool(*(const bool *)member));
        } else if (field->type == DS_FIELD_CHOICE) {
            ds_put(map, field->name, create_choice_name(field->choices, *(const uint32_t *)member));
        } else if (field->type == DS_FIELD_COUNTS) {
            put_counts(map, field->name, member);
        } else if (*(const uint32_t *)member != 0) {
            ds_put(map, field->name, ds_new_integer(*(const uint32_t *)member));
        }
    }
}

struct block_counts count_stage_blocks(const struct job *job, uint32_t stage)
{
    struct block_counts sum = {};

    for (uint32_t i = 0; i < job->config.vpp; i++) {
        struct block_counts blocks = count_chunk_blocks(job, i * job->config.pp + stage);

        for (enum block_kind kind = 0; kind < BLOCK_KIND_COUNT; kind++) {
            sum.by_kind[kind] += blocks.by_kind[kind];
        }
    }
    return sum;
}
